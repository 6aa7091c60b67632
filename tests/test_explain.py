"""`explain` on mocks with a known systematic."""

import json
import re

import numpy as np
import pytest
from support import TWO_POINT, example, flat, normal, quick, toy

import cobaya_fisherbias as fb
from cobaya_fisherbias import FisherBiasError, Systematic
from cobaya_fisherbias.tension import explaining

SURVEY = {
    "preset": "lsst_y1",
    "source": {"bins": 3},
    "lens": {"edges": [0.2, 0.5, 0.8, 1.1]},
    "ell": {"min": 50, "max": 2000, "bins": 8},
}
NUISANCE = (
    {f"b_{i}": flat(1.6, 1.2) for i in (1, 2, 3)} | {f"dz_{i}": normal(0, 0.002) for i in (1, 2, 3)} | {"A_IA": 0.5}
)


def mock(truth=None, **options):
    info = quick(NUISANCE, survey=SURVEY, probes=None, limber=True, truth=truth, **options)
    info["theory"]["camb"]["extra_args"]["halofit_version"] = "takahashi"
    return info


def each(stem, *values):
    return {f"{stem}_{i}": value for i, value in enumerate(values, 1)}


@pytest.mark.parametrize(
    ("name", "truth"),
    [
        ("alignment_amplitude", {"A_IA": 1.2}),
        ("tidal_torquing", {"A2_IA": -1.0}),
        ("baryonic_feedback", {"HMCode_logT_AGN": 8.1, "baryons": {"model": "hmcode"}}),
        ("photo_z_shift", each("dz", 0.03, 0.03, 0.03)),
        ("shear_calibration_per_bin", each("m", 0.05, -0.03, 0.04)),
        ("nonlinear_bias", each("b2", 0.3, 0.3, 0.3)),
    ],
)
def test_an_injected_systematic_comes_first_with_its_value(name, truth):
    found = fb.explain(mock(truth))
    values = {key: value for key, value in truth.items() if key != "baryons"}
    assert found.candidates[0].family == found[name].family
    assert dict(found[name].value) == pytest.approx(values, rel=0.02)
    assert found[name].tension_left_sigma < 0.3


def test_the_deeper_of_two_minima_is_found_in_each_bin():
    truth = each("b2", 0.65, -0.35, 0.3, -0.6, 0.5)
    info = example("lsst_y1_3x2pt", truth=truth, limber=True)
    info["params"] |= {
        "omegam": {"value": 0.3156, "drop": True},
        "omegab": {"value": 0.0492, "drop": True},
        "H0": 67.27,
    }
    (found,) = fb.explain(info, systematic="nonlinear_bias_per_bin").candidates
    assert dict(found.value) == pytest.approx(truth, rel=0.02)


def test_a_clean_mock_has_no_tension_and_an_absorbed_entry_no_response():
    info = mock()
    info["params"]["A_IA"] = flat(0.5, 5)
    found = fb.explain(info)
    assert found.tension_sigma < 0.1
    assert str(found).startswith("There is no significant tension")
    assert found["alignment_amplitude"].status == "no_response"
    assert found["alignment_amplitude"].value["A_IA"] is None
    assert all(candidate.ln_evidence < 0.01 for candidate in found.candidates if candidate.ln_evidence is not None)


def test_a_tension_that_nothing_plausible_explains_is_said_first():
    found = fb.explain(quick(), reference={"sigma8": (0.5, 0.003)}, best_fits=True)
    assert str(found).startswith("Nothing plausible explains")


def test_intervals_cover_the_truth():
    truth = each("m", 0.04, -0.03, 0.05)
    found = [
        fb.explain(mock(truth, noise_seed=seed), systematic="shear_calibration_per_bin").candidates[0]
        for seed in range(16)
    ]
    pulls = np.array([[(c.value[name] - value) / c.error[name] for name, value in truth.items()] for c in found])
    assert np.sqrt(np.mean(pulls**2)) == pytest.approx(1, abs=0.3)


def test_refitting_with_the_value_found_leaves_the_tension_predicted():
    reference = {"sigma8": (0.79, 0.004), "ns": (0.965, 0.004)}
    found = fb.explain(mock(noise_seed=1), reference=reference, systematic="m_3").candidates[0]
    refit = mock({"m_3": 0}, noise_seed=1)
    refit["params"]["m_3"] = found.value["m_3"]
    assert (
        1
        < found.tension_left_sigma
        == pytest.approx(fb.explain(refit, reference=reference, systematic="m_1").tension_sigma, abs=0.05)
    )


def test_users_own_candidates(tmp_path):
    def additive(theory, points, amplitude):
        return theory + 1e-11 * amplitude * (points["statistic"] == "shear")

    clean = fb.predict(mock(), save=tmp_path / "clean.fits")
    import sacc

    file = sacc.Sacc.load_fits(str(tmp_path / "clean.fits"))
    file.mean = additive(clean.theory, {"statistic": np.array(clean.points["statistic"])}, 1.5)
    file.save_fits(str(tmp_path / "dirty.fits"))
    np.savetxt(tmp_path / "psf.txt", clean.theory + 3 * (file.mean - clean.theory))
    info = quick(NUISANCE, data=str(tmp_path / "dirty.fits"), survey=None, probes=None, limber=True)
    own = Systematic("a|b $x_1 & <i>", function=additive, sigma=2)
    found = fb.explain(
        info,
        candidates=[own, Systematic("m", parameters="m_1", sigma=0.02) + own],
        contaminated=[tmp_path / "psf.txt"],
        output=tmp_path / "own",
    )
    assert found[own.name].value[own.name] == pytest.approx(1.5, rel=1e-3)
    assert found["psf"].value["psf"] == pytest.approx(1 / 3, rel=1e-3)
    assert dict(found[f"m+{own.name}"].value) == pytest.approx({"m_1": 0, own.name: 1.5}, abs=2e-3)
    assert {candidate.name for candidate in found.candidates[:3]} == {own.name, "psf", f"m+{own.name}"}
    assert r"a\|b $x\_1 &amp; &lt;i&gt;" in (tmp_path / "own.explain.md").read_text()
    assert r"a\textbar{}b \$x\_1 \&" in (tmp_path / "own.explain.tex").read_text()
    assert "<i>" not in found._repr_html_()


def test_blind_output_holds_no_absolute_cosmology(tmp_path):
    seen = fb.explain(mock({"A_IA": 1.0}), systematic="A_IA")
    found = fb.explain(mock({"A_IA": 1.0}), systematic="A_IA", blind=True, output=tmp_path / "blind")
    assert dict(found.shift) == dict(seen.shift)
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".json", ".md", ".png", ".tex"]
    text = (
        str(found)
        + found._repr_html_()
        + "".join(path.read_text() for path in tmp_path.iterdir() if path.suffix != ".png")
    )
    numbers = np.array(re.findall(r"\d+\.\d{3,}", text), float)
    for value in (*seen.observed["values"].values(), *seen.reference["values"].values()):
        assert np.abs(numbers - value).min() > 6e-4
    assert "values" not in json.loads((tmp_path / "blind.explain.json").read_text())["observed"]


def product(a, b, psi):
    """Only a b is measured well, so the posterior is a banana whose mean lies far from the truth."""
    return [30 * (a * b + psi), 2 * a]


def banana(psi=0.0):
    info = toy(
        product,
        product(1, 1, psi),
        {"a": {"prior": {"min": 0.2, "max": 3}, "ref": 1}, "b": {"prior": {"min": 0.2, "max": 6}, "ref": 1}, "psi": 0},
    )
    a, b = np.random.default_rng(0).uniform([0.2, 0.2], [3, 6], (3_000_000, 2)).T
    keep = np.random.default_rng(1).random(len(a)) < np.exp(
        -0.5 * np.sum((np.transpose(product(a, b, 0)) - product(1, 1, psi)) ** 2, axis=1)
    )
    from getdist import MCSamples

    return info, MCSamples(samples=np.column_stack([a[keep], b[keep]]), names=["a", "b"])


def test_a_projection_effect_is_not_blamed_on_a_systematic():
    info, chain = banana()
    assert chain.mean("b") - 1 > 0.4 * chain.std("b")
    found = fb.explain(info, observed=chain, systematic="psi", on=["b"])
    assert found.tension_sigma < 0.1
    assert abs(found.candidates[0].value["psi"]) < 0.1 * found.candidates[0].error["psi"]
    same = fb.explain(info, observed=chain, reference=chain, systematic="psi", on=["b"], best_fits=True)
    assert (same.tension_sigma, same.candidates[0].value["psi"]) == pytest.approx((0, 0), abs=1e-3)
    sampled = fb.explain(info, observed=chain, reference=chain, systematic="psi", on=["b"])
    assert sampled.tension_sigma < 0.01
    assert abs(sampled["psi"].value["psi"]) < 3 * sampled["psi"].monte_carlo["value"]["psi"]


def test_a_prior_that_both_sides_use_counts_once(tmp_path):
    rng = np.random.default_rng(0)
    # Their data alone give 3 ± 1 and ours 0 ± 1; both use the prior 0 ± 1.
    draws = rng.normal(size=40000)
    np.savetxt(tmp_path / "theirs.1.txt", np.column_stack([np.ones(40000), 1.5 + 0.5**0.5 * draws]), header="weight a")
    (tmp_path / "theirs.updated.yaml").write_text("params:\n  a: {prior: {dist: norm, loc: 0, scale: 1}}\n")
    info = toy(lambda a, psi: [a + psi], [0.0], {"a": normal(0, 1), "psi": 0})
    found = fb.explain(info, reference=tmp_path / "theirs", systematic="psi", on=["a"])
    assert found.tension_sigma == pytest.approx(3 / 1.5**0.5, rel=0.02)
    assert found.candidates[0].value["psi"] == pytest.approx(-1.5, rel=0.02)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"systematic": "A_AI"}, "Did you mean 'A_IA'"),
        ({"systematic": "eta_IA"}, "eta_IA has no effect"),
        ({"systematic": "sigma8"}, "derived parameter"),
        ({"systematic": "m_1", "shift": {"sigma_9": 0.1}}, "sigma_9 does not vary"),
        ({"systematic": "m_1", "shift": {"ns": 0.965}}, "outside what this analysis's priors allow"),
        ({"systematic": "m_1", "on": ["As_1e9", "ns", "sigma8"]}, "not independent"),
        ({"systematic": "m_1", "reference": "nowhere/chain"}, "There is no chain"),
        ({"systematic": "m_1", "reference": {"S8": (0.8, 0.0)}}, "error of S8"),
        ({"systematic": ["m_1", "shear_calibration"]}, "m_1 is part of two"),
    ],
)
def test_mistakes_get_a_message_that_names_them(arguments, message):
    with pytest.raises(FisherBiasError, match=message):
        fb.explain(quick(), **arguments)


def test_the_saved_surrogate_is_used_only_for_identical_inputs(tmp_path, monkeypatch):
    trained, train_for = [], explaining.train_for
    monkeypatch.setattr(explaining, "train_for", lambda *arguments: trained.append(1) or train_for(*arguments))
    info, runs = quick({"omch2": {"prior": {"min": 0.08, "max": 0.16}, "ref": 0.12}}), []
    for s8, change in ((0.83, None), (0.825, None), (0.825, {"A_IA": 0.01})):
        info["likelihood"][TWO_POINT]["truth"] = change
        settings = {"systematic": "m_5", "output": tmp_path / "run", "force": True, "best_fits": True}
        fb.explain(info, reference={"S8": (s8, 0.005)}, **settings)
        runs.append(len(trained) - sum(runs))
    assert runs == [1, 0, 1]


def test_the_track_of_a_pair_with_feedback_starts_at_the_assumed_calibration():
    found = fb.explain(quick(truth={"m_5": 0.05}), systematic=["m_5", "baryonic_feedback"]).candidates[0]
    assert found.track_values[0] == pytest.approx({"m_5": 0, "HMCode_logT_AGN": 7})
