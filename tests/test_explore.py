"""`explore` against forecasts of the changed inputs themselves."""

from typing import ClassVar

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import TWO_POINT, Toy, flat, normal, quick

import cobaya_fisherbias as fb
import yaml
from cobaya_fisherbias import FisherBiasError
from cobaya_fisherbias.studies.scale_cuts import _rules
from cobaya_fisherbias.survey.cuts import kept_by_cuts
from cobaya_fisherbias.survey.layout import Scales, full_layout

SURVEY = {"preset": "lsst_y1", "source": {"bins": 3}, "lens": {"edges": [0.2, 0.5, 0.8]}}
ON = ["sigma8", "ns"]


def mock(params=None, **options):
    nuisance = (
        {f"b_{i}": flat(1.6, 1.5) for i in (1, 2)} | {f"m_{i}": normal(0, 0.01) for i in (1, 2, 3)} | {"A_IA": 0.5}
    )
    return quick(
        nuisance | (params or {}),
        **{"survey": SURVEY | {"ell": {"min": 50, "max": 3000, "bins": 8}}, "probes": None, "limber": True} | options,
    )


def merit(info):
    return fb.forecast(info).figure_of_merit(*ON)


@pytest.fixture(scope="module")
def explored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("explore")
    return fb.explore(mock(), on=ON, studies=["all"], choices={"=mine": "m_*"}, output=folder / "x"), folder


def row(result, study, **match):
    (found,) = (
        r
        for r in result.studies[study]
        if all(r.get(k) == v for k, v in {"probes": "shear+ggl+clustering", "choice": "B"}.__or__(match).items())
    )
    return found


def test_subsets_and_choices_equal_forecasts_of_the_changed_input(explored):
    result, _ = explored
    shear = mock(probes=["shear"])
    del shear["params"]["b_1"], shear["params"]["b_2"]
    assert row(result, "probes", probes="shear")["fom2"] == pytest.approx(merit(shear), rel=2e-3)
    assert row(result, "probes", choice="=mine")["fom2"] == pytest.approx(
        merit(mock({f"m_{i}": 0 for i in (1, 2, 3)})), rel=2e-3
    )
    assert row(result, "probes", choice="W")["fom2"] == pytest.approx(
        merit(mock({f"m_{i}": flat(0, 1) for i in (1, 2, 3)})), rel=2e-3
    )
    scales = sorted({r["scale"] for r in result.studies["scales"]})
    assert row(result, "scales", selection="up_to", scale=scales[5])["fom2"] == pytest.approx(
        merit(mock(cuts={"max": scales[5] + 1})), rel=2e-3
    )
    without = mock(
        {"b_2": 1.6}, cuts=[{"statistic": "clustering", "bins": [2, 2], "max": 1}], ggl_exclude=[[1, 0], [1, 1], [1, 2]]
    )
    assert row(result, "bins", sample="lens", selection="without", bin=2)["fom2"] == pytest.approx(
        merit(without), rel=2e-3
    )


def test_rescaled_and_correlated_priors_equal_forecasts_with_those_priors(explored):
    result, _ = explored
    assert row(result, "prior_widths", scaled="m_3", factor=3.0)["fom2"] == pytest.approx(
        merit(mock({"m_3": normal(0, 0.03)})), rel=2e-3
    )
    precision = np.linalg.inv(1e-4 * np.array([[1, 0.4, 0], [0.4, 1, 0.4], [0, 0.4, 1]]))
    info = mock({f"m_{i}": flat(0, 1) for i in (1, 2, 3)}) | {
        "prior": {"m": lambda m_1, m_2, m_3: -0.5 * ([m_1, m_2, m_3] @ precision @ [m_1, m_2, m_3])}
    }
    assert row(result, "prior_correlations", pairs="adjacent", rho=0.4)["fom2"] == pytest.approx(merit(info), rel=2e-3)


def test_a_tolerated_value_biases_by_the_threshold(explored):
    (found,) = (r for r in explored[0].studies["tolerances"] if r["systematic"] == "tidal_torquing")
    fit = fb.fit(mock(truth={"A2_IA": found["highest"]}))
    fiducial = explored[0].forecast.fiducial
    assert max(abs(fit.best_fit[name] - fiducial[name]) / fit.sigma[name] for name in ("As_1e9", *ON)) == pytest.approx(
        0.3, abs=0.02
    )


def test_fits_the_log_posterior_and_the_covariance_term(explored):
    result, _ = explored
    assert all(
        abs(r["map"] - r["map_from_ml"]) + abs(r["ml"] - r["fiducial"]) < 0.01 * r["map_sigma"]
        for r in result.studies["fits"]
    )
    table = result.table("log_posterior")
    assert np.median(np.abs(table["fisher"] / table["full"] - 1)) < 0.05
    assert all(-0.2 < r["change"] < 0 for r in result.studies["covariance_term"])


def test_the_covariance_term_of_one_noiseless_spectrum():
    # C ∝ A and Cov = 2C²/modes, so F = Σ modes/2A² and the term adds 2/A² a point.
    info = quick(
        {"ns": 0.965, "m_1": flat(0, 0.9), "As_1e9": {"value": 2.1, "drop": True}},
        survey={"preset": "lsst_y1", "area_deg2": 10, "n_source": 1e9, "source": {"bins": 1}},
    )
    found = fb.explore(info, on=["m_1"], studies=["covariance_term"])
    plain = found.forecast.fisher["matrix"][0, 0]
    assert found.studies["covariance_term"][0]["sigma_with_term"] == pytest.approx(
        (plain + 4 * 2 * 15) ** -0.5, rel=5e-3
    )


def test_tables_and_figures_are_saved(explored):
    result, folder = explored
    assert str(fb.load_result(folder / "x.explore.json")) == str(result)
    assert ",'=mine," in (folder / "x.explore.probes.csv").read_text()
    assert len(list(folder.glob("*.pdf"))) == 11
    assert "'non_gaussian' was left out" in str(result)


@pytest.mark.parametrize(
    "scales", [{"ell": {"min": 50, "max": 3000, "bins": 10}}, {"theta": {"min": 3, "max": 200, "bins": 8}}]
)
def test_proposed_cuts_pass_a_full_refit(scales):
    info = mock(survey=SURVEY | scales, truth={"baryons": {"model": "schneider15"}})
    result = fb.explore(info, on=ON, studies=["scale_cuts"])
    assert result.studies["scale_cuts"][-1]["largest_bias_sigma"] > 1
    info["likelihood"][TWO_POINT] |= yaml.safe_load(result.cuts_yaml())
    fit = fb.fit(info)
    assert fit.points == result.with_cuts["points"]
    assert all(
        abs(fit.best_fit[name] - result.forecast.fiducial[name]) < 0.3 * fit.sigma[name] for name in ("As_1e9", *ON)
    )
    single = [r["fom2"] for r in result.studies["scale_cuts"][:3] if (r["largest_bias_sigma"] or 1) < 0.27]
    assert result.with_cuts["fom2"] >= max(single, default=0)


def test_the_non_gaussian_terms_only_cost_information():
    result = fb.explore(mock(covariance="full"), on=ON, studies=["non_gaussian"])
    merits = [
        r["fom2"] for r in result.studies["non_gaussian"] if (r["probes"], r["choice"]) == ("shear+ggl+clustering", "B")
    ]
    assert merits[0] == pytest.approx(merit(mock()), rel=2e-3)
    assert np.all(np.diff(merits) < 0)


def test_what_has_no_answer_gets_a_message_and_no_number():
    with pytest.raises(FisherBiasError, match=r"-0\.9 between all pairs of 3 bins is not positive definite"):
        fb.explore(mock(), on=ON, studies=["prior_correlations"], correlations=[-0.9])
    with pytest.raises(FisherBiasError, match="no figure of merit in sigma8, omegam"):
        fb.explore(mock())
    result = fb.explore(mock(), on=["b_1", "ns"], studies=["probes"])
    assert row(result, "probes", probes="shear")["fom1"] is None
    assert "shear, choice B: no fom1: these data do not constrain b_1." in result.notices


def shear(params=None, **options):
    """A mock that is quick to refit."""
    survey = {"preset": "lsst_y1", "source": {"bins": 3}, "ell": {"min": 50, "max": 2000, "bins": 8}}
    return quick(params, **{"survey": survey, "k_max": 3} | options)


def refit_bias(info):
    """The largest bias of a full fit, in σ."""
    fit, fiducial = fb.fit(info), {"As_1e9": 2.1, "ns": 0.965, **fb.predict(info).derived}
    return max(abs(fit.best_fit[name] - fiducial[name]) / fit.sigma[name] for name in ("As_1e9", *ON))


def tolerance(info, parameter):
    rows = fb.explore(info, on=ON, studies=["tolerances"]).studies["tolerances"]
    return next(r for r in rows if r["parameter"] == parameter)


@pytest.mark.parametrize(
    "params", [{"A_IA": normal(0.5, 1)}, {"a": flat(0.25, 5) | {"drop": True}, "A_IA": "lambda a: 2 * a"}]
)
def test_what_the_data_set_has_no_tolerance(params):
    found = tolerance(shear(params), "A_IA")
    assert (found["kind"], found.get("lowest"), found.get("highest")) == ("absorbed", None, None)
    assert found["note"].startswith("the fit absorbs it")
    assert refit_bias(shear(params, truth={next(iter(params)): 1.5})) < 0.1


@pytest.mark.parametrize(("name", "centre", "width"), [("m_3", 0, 0.003), ("A_IA", 0.5, 0.01)])
def test_an_offset_from_a_tight_prior_biases_a_refit_by_the_threshold(name, centre, width):
    params = {name: normal(centre, width)}
    found = tolerance(shear(params), name)
    assert found["kind"] == "prior"
    assert "prior's centre" in found["note"]
    for end in ("lowest", "highest"):
        assert refit_bias(shear(params, truth={name: centre + found[end]})) == pytest.approx(0.3, abs=0.015)


@pytest.mark.parametrize("simulations", [None, {"number": 60, "correction": "hartlap"}])
def test_the_proposed_block_replaces_the_inputs_cuts(tmp_path, simulations):
    ini = tmp_path / "my: cuts.ini"
    ini.write_text("[2pt_like]\nangle_range_shear_cl_3_3 = 150 5000\n")
    own = [{"min": 70}, ini]
    info = shear(cuts=own, truth={"baryons": {"model": "schneider15"}}, simulations=simulations)
    result = fb.explore(info, on=ON, studies=["scale_cuts"])
    block = yaml.safe_load(result.cuts_yaml())
    assert block["cuts"][:2] == [own[0], str(ini)]
    assert len(block["cuts"]) > 2
    info["likelihood"][TWO_POINT] |= block
    assert len(fb.predict(info).data) == result.with_cuts["points"]
    forecast = fb.forecast(info)
    free, rows = forecast.unbounded, [forecast.covariance["names"].index(name) for name in ON]
    assert np.linalg.det(free["matrix"][np.ix_(rows, rows)]) ** -0.5 == pytest.approx(
        result.with_cuts["fom2"], rel=2e-3
    )
    assert free["bias"]["ns"] / free["sigma"]["ns"] == pytest.approx(result.with_cuts["bias_ns_sigma"], abs=5e-3)


@given(real=st.booleans(), ratio=st.floats(1.00001, 2), kept=st.lists(st.integers(0, 4), min_size=10, max_size=10))
def test_rules_keep_exactly_the_points_chosen(real, ratio, kept):
    layout = full_layout(Scales.from_edges(100 * ratio ** np.arange(5), real=real), 2, 1)
    from_large_scales = np.arange(4)[::-1] if real else np.arange(4)
    keep = np.concatenate([from_large_scales < count for count in kept])[: len(layout)]
    assert np.array_equal(kept_by_cuts(layout, _rules(layout, keep)), keep)


def test_a_mocks_noise_is_no_systematic():
    truth = {"baryons": {"model": "schneider15"}}
    clean, noisy = (
        fb.explore(shear(truth=truth, noise_seed=seed), on=ON, studies=["scale_cuts"]).table("scale_cuts")
        for seed in (None, 1)
    )
    assert noisy["bias_ns_sigma"].tolist() == pytest.approx(clean["bias_ns_sigma"].tolist(), abs=0.01)


class Tilt(Toy):
    params: ClassVar = {"ns": None, "A_IA": None}

    def get_allow_agnostic(self):
        return False


class OpaqueTilt(Tilt):
    fisherbias_vector = False


def with_tilt(info, kind=Tilt, measured=0.97):
    """Beside the survey, a measurement of n_s to ±0.004 that alignments disturb."""
    like = {"function": lambda ns, A_IA: [ns + 0.05 * (A_IA - 0.5)], "data": np.array([measured])}
    return info | {"likelihood": info["likelihood"] | {"tilt": {"external": kind, "covariance": [[0.004**2]], **like}}}


def test_rows_say_whether_they_hold_the_other_likelihoods():
    result = fb.explore(with_tilt(mock()), on=ON, studies=["probes", "bins"])
    alone = mock(probes=["shear"])
    del alone["params"]["b_1"], alone["params"]["b_2"]
    assert row(result, "probes", probes="shear")["fom2"] == pytest.approx(merit(alone), rel=2e-3)
    assert row(result, "probes", probes="shear+tilt")["fom2"] == pytest.approx(merit(with_tilt(alone)), rel=2e-3)
    assert all(r["probes"].endswith("+tilt") for r in result.studies["bins"])
    assert "include tilt" in result.headline()


@pytest.mark.parametrize("kind", [Tilt, OpaqueTilt])
def test_a_true_value_biases_every_likelihood_and_moves_no_figure_of_merit(kind):
    info = with_tilt(shear({"A_IA": 0.5}), kind)
    plain = fb.explore(info, on=ON, studies=["probes"])
    result = fb.explore(info, on=ON, studies=["probes", "scale_cuts"], true_values={"A_IA": 0.6})
    assert result.table("probes").equals(plain.table("probes"))
    fit = fb.fit(with_tilt(shear({"A_IA": 0.5}, truth={"A_IA": 0.6}), kind, measured=0.965 + 0.05 * 0.1))
    expected = (fit.best_fit["ns"] - 0.965) / fit.sigma["ns"]
    assert result.studies["scale_cuts"][-1]["bias_ns_sigma"] == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"studies": ["bins"], "choices": {"mine": "ns"}}, "--choice acts only on the study probes"),
        ({"studies": ["probes"], "correlations": [0.3]}, "--correlation acts only"),
        ({"studies": ["tolerances"], "true_values": {"A_IA": 1}}, "--true acts only"),
        ({"studies": ["probes"], "contaminated": "vector.txt"}, "--contaminated acts only"),
        ({"studies": ["probes"], "threshold": 1}, "--threshold acts only"),
        ({"studies": ["prior_widths"], "chain": {"ns": (0.96, 0.01)}}, "needs an output prefix"),
        ({"true_values": {"ns": 0.9}}, "the input samples ns"),
        ({"correlations": [0.3]}, "'prior_correlations' cannot run"),
        ({"choices": {"B": "ns"}}, "such as my_B"),
        ({"choices": {"mine": {"priors": "false"}}}, "expected True or False"),
    ],
)
def test_an_option_takes_effect_or_is_refused(arguments, message):
    with pytest.raises(FisherBiasError, match=message):
        fb.explore(shear(), on=ON, **arguments)


def test_a_prefix_changes_no_table(explored):
    info = mock(input_params_prefix="des_")
    info["params"] = {"des_" * (name[:2] in ("b_", "m_")) + name: each for name, each in info["params"].items()}
    result = fb.explore(info, on=ON, studies=["probes", "prior_widths"])
    assert result.choices["N"]["fixed"] == ("des_m_1", "des_m_2", "des_m_3")
    for study in result.studies:
        expected = [r["fom2"] for r in explored[0].studies[study] if r["choice"] != "=mine"]
        assert [r["fom2"] for r in result.studies[study]] == pytest.approx(expected, rel=1e-6)


@pytest.fixture(params=["bound", "wall"])
def limited(request):
    """Makes inputs with n_s > 0.964."""
    if request.param == "bound":
        return lambda **options: shear({"ns": {"prior": {"min": 0.964, "max": 1.2}, "ref": 0.965}}, **options)
    return lambda **options: shear(**options) | {"prior": {"wall": "lambda ns: 0 if ns > 0.964 else -np.inf"}}


def test_bounds_and_walls_that_matter_are_named(limited):
    info = limited()
    result = fb.explore(info, on=ON, studies=["probes"])
    assert row(result, "probes", probes="shear")["fom2"] == pytest.approx(merit(shear()), rel=2e-3)
    assert any("leave out the priors' bounds and walls" in notice and "σ(ns)" in notice for notice in result.notices)


def test_a_fit_at_a_bound_or_wall_has_no_error_bar(limited):
    result = fb.explore(limited(truth={"baryons": {"model": "schneider15"}}), on=ON, studies=["fits"])
    amplitude, tilt = result.to_dict()["studies"]["fits"]
    assert tilt["map"] == pytest.approx(0.964, abs=1e-4)
    assert (tilt["map_sigma"], tilt["map_from_ml"], tilt["note"]) == (None, None, "at a bound or wall")
    assert amplitude["map_sigma"] > 0


def test_the_promise_holds_where_the_cuts_change_the_baryonic_modes(tmp_path):
    log_k, tables = np.linspace(-3, 2, 60), [str(tmp_path / f"{index}.dat") for index in range(3)]
    for path, knee in zip(tables, (0.0, 0.5, -0.3), strict=True):
        drop = -0.03 * 10**knee / (1 + 10 ** (-6 * (log_k - knee)))
        np.savetxt(path, np.column_stack([log_k, drop / 3, drop]), header="logk z300 z000", comments="")
    info = shear(baryons={"marginalise": tables, "components": 1}, truth={"baryons": {"model": "schneider15"}})
    result = fb.explore(info, on=ON, studies=["scale_cuts"])
    info["likelihood"][TWO_POINT] |= yaml.safe_load(result.cuts_yaml())
    assert result.cuts
    pasted = fb.explore(info, on=ON, studies=["probes"])
    assert row(pasted, "probes", probes="shear")["fom2"] == pytest.approx(result.with_cuts["fom2"], rel=2e-3)
