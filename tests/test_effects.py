"""Effects from outside the package. The four main ones are those of the manual, taken from its text."""

import importlib
import re
import sys

import cobaya
import numpy as np
import pyccl as ccl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm
from support import (
    ROOT,
    TWO_POINT,
    ccl_cosmology,
    delta_chi2,
    flat,
    gaussian_whitener,
    mock_model,
    normal,
    quick,
    run,
    tables_of,
    toy,
    transformed,
)

import cobaya_fisherbias as fb
import yaml
from cobaya_fisherbias import Effect, FisherBiasError, Parameter
from cobaya_fisherbias.systematics.catalogue import default_catalogue

BLOCKS = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "effects.md").read_text(encoding="utf-8"), re.DOTALL)
EXAMPLES = [block for block in BLOCKS if "(Effect)" in block]
SMALL = {"preset": "lsst_y1", "source": {"bins": 3}, "ell": {"min": 50, "max": 2000, "bins": 8}}
# Each example's true values, which shift the fit by several σ.
TRUTHS = {
    "RedAlignments": {"A_red": 0.8},
    "Boost": {"A_boost": 0.15},
    "AdditiveShear": {"c_add": 1.5},
    "Outliers": {f"f_out_{i}": 0.03 for i in (1, 2, 3)},
}


@pytest.fixture
def mine(tmp_path, monkeypatch):
    """The manual's examples as a user's file in the current folder, which is not on Python's path."""
    (tmp_path / "my_effects.py").write_text("\n\n".join(EXAMPLES), encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        module = importlib.import_module("my_effects")
    del sys.modules["my_effects"]
    yield module
    sys.modules.pop("my_effects", None)


def with_effect(name, params=None, **options):
    return quick(params, survey=SMALL, effects=[f"my_effects.{name}"], **options)


def test_the_manuals_examples_are_short():
    assert len(EXAMPLES) == 4
    assert max(len(block.splitlines()) for block in EXAMPLES) <= 20


@pytest.mark.parametrize("name", TRUTHS)
def test_an_effect_is_fitted(mine, name):
    truth = TRUTHS[name]
    assert fb.predict(with_effect(name, truth=truth)).chi2 > 20
    found = fb.fit(with_effect(name, {each: flat(0, 0.8 if "boost" in each else 3) for each in truth}, truth=truth))
    assert found.chi2 < 1e-3
    assert all(abs(found.best_fit[each] - value) < 0.02 * found.sigma[each] for each, value in truth.items())


@pytest.mark.parametrize("name", TRUTHS)
def test_an_effect_is_marginalised(mine, name):
    effect, names = getattr(mine, name), list(TRUTHS[name])
    sigma, model = effect.parameters[0].sigma, fb.Model(with_effect(name))
    # By hand: one amplitude moves all its parameters, and its prior adds to the Fisher matrix.
    steps = {"As_1e9": {"As_1e9": 2.1}, "ns": {"ns": 0.965}, "own": dict.fromkeys(names, 0.0)}
    slopes = np.array(
        [
            np.diff(model(**{p: v + np.array([-1e-3, 1e-3]) for p, v in step.items()}), axis=0)[0] / 2e-3
            for step in steps.values()
        ]
    )
    fisher = slopes @ np.linalg.solve(model.covariance, slopes.T) + np.diag([0, 0, sigma**-2])
    expected, plain = np.sqrt(np.linalg.inv(fisher).diagonal()), fb.forecast(quick(survey=SMALL))
    tied = {names[0]: normal(0, sigma)} | dict.fromkeys(names[1:], f"lambda {names[0]}: {names[0]}")
    found = fb.forecast(with_effect(name, tied))
    assert [found.sigma[each] for each in found.sampled] == pytest.approx(expected, rel=0.005)
    assert max(found.sigma[each] / plain.sigma[each] for each in plain.sampled) > 1.02
    # As a `systematic`, each bin has its own amplitude.
    apart = fb.forecast(with_effect(name, dict.fromkeys(names, normal(0, sigma))))
    assert dict(fb.forecast(quick(survey=SMALL), systematic=effect).sigma) == pytest.approx(
        dict(apart.sigma), rel=0.005
    )


@pytest.mark.parametrize("name", TRUTHS)
def test_explain_recovers_an_effect(mine, name, tmp_path):
    truth = TRUTHS[name]
    in_input = fb.explain(with_effect(name, truth=truth))
    fb.predict(with_effect(name, truth=truth), save=tmp_path / "mock.fits")
    from_file = quick(data=str(tmp_path / "mock.fits"), survey=None)
    as_candidate = fb.explain(from_file, candidates=[getattr(mine, name)])
    for found in (in_input, as_candidate):
        assert found.tension_sigma > 2
        best = found.candidates[0]
        assert (best.name, best.status) == (name, "explains")
        assert all(abs(best.value[each] - value) < 0.03 * best.error[each] for each, value in truth.items())
    assert len(as_candidate.candidates) == len(in_input.candidates) > 10


def test_the_bias_of_a_candidate_is_that_of_the_same_truth(mine):
    expected = fb.forecast(with_effect("Boost", truth={"A_boost": -0.02}))
    found = fb.forecast(quick(survey=SMALL), systematic=mine.Boost, true_values={"A_boost": -0.02})
    assert abs(expected.bias["ns"]) > 0.3 * expected.sigma["ns"]
    # The first takes its covariance at the truth.
    assert dict(found.bias) == pytest.approx(dict(expected.bias), rel=0.01)


def test_an_effect_under_cobaya_run_and_nested_sampling(mine, tmp_path):
    info = with_effect("Boost", {"A_boost": flat(0, 0.8)}, truth={"A_boost": -0.1})
    forecast = fb.forecast(info)
    info["theory"] = {"cobaya_fisherbias.Surrogate": info["theory"]["camb"]}
    info["sampler"] = {"cobaya_fisherbias.Nautilus": {"n_live": 200, "n_networks": 0, "n_eff": 1000, "seed": 1}}
    (tmp_path / "run.yaml").write_text(yaml.safe_dump(info, sort_keys=False))
    done = run("cobaya-run", "run.yaml", "-o", "chain", cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    chain = cobaya.load_samples(str(tmp_path / "chain"), to_getdist=True)
    assert chain.mean("A_boost") == pytest.approx(-0.1, abs=0.2 * forecast.sigma["A_boost"])
    assert chain.std("A_boost") == pytest.approx(forecast.sigma["A_boost"], rel=0.1)


def test_the_examples_match_pyccl(mine):
    model, noise = mock_model(SMALL, probes=["shear"])
    model = model.with_effects([mine.RedAlignments(), mine.Boost(), mine.Outliers(1.5)])
    cosmo, shares = ccl_cosmology(), [0.05, 0.0, 0.1]
    values = {"A_red": 1.5, "A_boost": 0.3, "m_2": 0.05} | {f"f_out_{i}": f for i, f in enumerate(shares, 1)}
    z, k, a = np.linspace(0, 4, 2001), np.geomspace(1e-4, 300, 500), np.linspace(0.18, 1, 60)
    tracers = [
        ccl.WeakLensingTracer(
            cosmo,
            dndz=(z, (1 - f) * each.n / each.norm + f * norm.pdf(z, 1.5, 0.2)),
            ia_bias=(z, 1.5 * np.exp(-((z / 0.6) ** 2))),
            n_samples=1024,
        )
        for each, f in zip(model.bins("source"), shares, strict=True)
    ]
    boosted = cosmo.nonlin_matter_power(k, a) * (1 + 0.3 * k**2 / (1 + k**2) * a[:, None])
    power, m = ccl.Pk2D(a_arr=a, lk_arr=np.log(k), pk_arr=np.log(boosted)), [1, 1.05, 1]
    spectra = [
        m[i] * m[j] * ccl.angular_cl(cosmo, tracers[i], tracers[j], model.transform.ell, p_of_k_a=power)
        for i, j in model.transform.pairs
    ]
    cosmology = tables_of(cosmo, model.grid)
    whiten, ours = gaussian_whitener(model, noise, cosmology, values), model.vector(cosmology, values)
    assert delta_chi2(whiten, ours, transformed(model.transform, spectra)) < 0.05
    assert delta_chi2(whiten, ours, model.vector(cosmology, {})) > 1000


class Everything(Effect):
    """Acts through every method, and differently in each bin."""

    tracer = "source"
    parameters = (Parameter("e_z", per_bin=True), Parameter("e_n"), Parameter("e_w", per_bin=True), Parameter("e_p"))

    def remap(self, z, bins, p):
        return z * (1 + p["e_z"] * bins.number)

    def redshifts(self, n, bins, p):
        return n * np.exp(p["e_n"] * (bins.z - bins.mean))

    def kernel(self, kernel, bins, p):
        return kernel * (1 + p["e_w"] * bins.z)

    def power(self, power, k, z, cosmology, p):
        return power * k ** p["e_p"]

    def vector(self, theory, points, p):
        return theory * (1 + p["e_w"][:, np.minimum(points["bin1"], 3) - 1])


@pytest.fixture(scope="module", params=[True, False], ids=["Limber", "beyond"])
def everything(request):
    survey = SMALL | {"lens": {"edges": [0.2, 0.5, 0.8]}}
    model = mock_model(survey, limber=request.param, cross_clustering=True)[0].with_effects([Everything()])
    return model, tables_of(ccl_cosmology(), model.grid)


@given(seed=st.integers(0, 10**6), size=st.integers(2, 70), density=st.sampled_from([0.02, 0.2, 1.0]))
def test_a_batch_equals_its_points_one_by_one(everything, seed, size, density):
    (model, cosmology), generator = everything, np.random.default_rng(seed)
    shape = (size, len(model.neutral))
    table = model.table([{"A_IA": 0.5}]) + generator.choice([-0.01, 0.02], shape) * (generator.random(shape) < density)
    batch = model.vectors(cosmology, table)
    for row in generator.integers(size, size=3):
        single = model.vectors(cosmology, table[row, None])[0]
        assert np.abs(batch[row] - single).max() < 1e-12 * np.abs(single).max()


def test_the_lenses_follow_the_sources_if_they_are_the_sources(mine):
    biases = {f"b_{i}": 1.5 for i in (1, 2, 3)}
    nz = fb.Model(with_effect("Outliers", biases, probes=None, lens_is_source=True, limber=True)).nz(
        f_out_2=0.2, dz_2=0.05
    )
    assert nz["lens", 2].equals(nz["source", 2])
    assert nz["lens", 2].loc[1.95:2.05].max() == pytest.approx(0.2 * norm.pdf(0, 0, 0.2), rel=0.02)


def test_effects_of_several_surveys(mine):
    info = quick({"A_boost": 0.1, "des_f_out_1": 0.05})
    like = {"class": TWO_POINT, "survey": SMALL, "probes": ["shear"], "effects": [mine.Boost, mine.Outliers()]}
    info["likelihood"] = {name: like | {"input_params_prefix": f"{name}_"} for name in ("des", "kids")}
    des, kids = np.split(fb.Model(info)(), 2)
    alone = fb.Model(quick({"A_boost": 0.1}, survey=SMALL, effects=like["effects"]))
    assert (des, kids) == (pytest.approx(alone(f_out_1=0.05), rel=1e-9, abs=0), pytest.approx(alone(), rel=1e-9, abs=0))
    names = {entry.name for entry in default_catalogue(fb.Model(info))}
    assert names >= {"Boost", "des_Outliers", "kids_Outliers_per_bin"}


def test_an_edit_of_an_effect_is_another_input(mine, tmp_path):
    fb.predict(with_effect("Boost"), output="run")
    fb.predict(with_effect("Boost"), output="run")
    source = tmp_path / "my_effects.py"
    source.write_text(source.read_text(encoding="utf-8").replace("/ (1 + z))", "/ (1 + z) ** 2)"), encoding="utf-8")
    del sys.modules["my_effects"]
    with pytest.raises(FisherBiasError, match="other inputs"):
        fb.predict(with_effect("Boost"), output="run")


def made(**members):
    return type("Mine", (Effect,), {"parameters": [Parameter("x", sigma=0.1)]} | members)


def scale_in_place(self, n, bins, p):
    n *= 2
    return n


@pytest.mark.parametrize(
    ("effect", "message"),
    [
        ("nowhere.Mine", "neither installed nor in"),
        ("my_effects.Bost", "Did you mean 'Boost'"),
        ("my_effects.py", "expected MODULE.CLASS"),
        ("my_effects.np", "expected a subclass"),
        ({"class": "my_effects.Outliers", "z": 1}, "Outliers could not be made: TypeError"),
        ({"class": "my_effects.Outliers", "z_outliers": 4.7}, "f_out = 0.1, moves galaxies"),
        (made(), "Mine changes nothing"),
        (made(kernel=lambda self, kernel, bins, p: kernel), "expected 'source' or 'lens'"),
        (made(tracer="lens", kernel=lambda self, kernel, bins, p: kernel), "lens bins, and the data use none"),
        (made(parameters=["x"], vector=lambda self, theory, points, p: theory), "expected a list of `Parameter`s"),
        (
            made(parameters=[Parameter("A_IA")], vector=lambda self, theory, points, p: theory),
            "both have a parameter A_IA",
        ),
        (made(vector=lambda self, theory, points, p: theory[0]), r"Mine.vector returned float64 of shape \(48,\)"),
        (made(vector=lambda self, theory, points, p: None), "Mine.vector returned NoneType"),
        (made(power=lambda self, power, k, z, cosmology, p: power * p["y"]), "Mine.power raised KeyError: 'y'"),
        (made(power=lambda self, power, k, z, cosmology, p: -power), "Mine may return NaN"),
        (
            made(tracer="source", redshifts=scale_in_place),
            "Mine.redshifts raised .* read-only, at line .* test_effects.py",
        ),
        (made(vector=lambda self, theory, points, p: points["scale"].__imul__(2)), "read-only"),
        (made(power=lambda self, power, k, z, cosmology, p: cosmology.ln_linear.__imul__(2)), "read-only"),
        (made(tracer="source", kernel=lambda self, kernel, bins, p: bins.growth.__imul__(2)), "read-only"),
        (made(vector=lambda self, theory, points, p: theory, kernal=lambda self: 0), "Rename it to `kernel`"),
        (made(tracer="source", kernels=lambda self, k, bins, p: k | {"b2": k["matter"]}), "any of ta, tt"),
        (made(tracer="source", kernel=lambda self, kernel, bins, p: kernel / kernel.sum()), "in a batch than alone"),
        (made(vector=lambda self, theory, points, p: theory * (1 + p["x"][0])), "in a batch than alone"),
    ],
)
def test_a_faulty_effect_gets_a_message(mine, effect, message):
    params = {"f_out_1": 0.1} if "z_outliers" in str(effect) else {}
    with pytest.raises(FisherBiasError, match=message):
        fb.predict(quick(params, survey=SMALL, effects=[effect]))


def test_a_candidate_must_do_nothing_at_its_neutral_values():
    effect = made(vector=lambda self, theory, points, p: theory * (1.01 + p["x"]))
    with pytest.raises(FisherBiasError, match="even at its neutral values"):
        fb.forecast(quick(survey=SMALL), systematic=effect)
    assert fb.explain(quick(survey=SMALL), candidates=[effect])["Mine"].status == "failed"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sigma": 0}, "sigma: got 0"),
        ({"range": (1, 2)}, "around 0"),
        ({"range": (-1, 1), "reach": (-1, 1)}, "Keep one"),
    ],
)
def test_a_faulty_parameter_gets_a_message(arguments, message):
    with pytest.raises(FisherBiasError, match=message):
        Parameter("x", **arguments)


def test_a_systematic_in_a_forecast_against_linear_algebra():
    x = np.linspace(-1, 1, 9)
    info = toy(lambda a, b: a + b * x, np.zeros(9), {"a": flat(0), "b": flat(0)})
    bend = fb.Systematic("bend", function=lambda theory, points, amplitude: theory + amplitude * x**2, sigma=0.5)
    tilt = fb.Systematic("tilt", vector=x**3, sigma=2)
    design = np.column_stack([x**0, x, x**2, x**3])
    covariance = np.linalg.inv(design.T @ design + np.diag([0, 0, 4, 0.25]))
    found = fb.forecast(info, systematic=[bend, tilt])
    assert found.marginal(["a", "b", "bend", "tilt"]) == pytest.approx(covariance, abs=1e-6)
    biased = fb.forecast(info, systematic=bend, true_values={"bend": 0.3})
    assert dict(biased.bias) == pytest.approx({"a": 0.3 * np.mean(x**2), "b": 0}, abs=1e-6)


def test_a_catalogue_entry_in_a_forecast_is_its_parameter_under_its_prior():
    found = fb.forecast(quick(survey=SMALL), systematic=["alignment_amplitude", "shear_calibration_per_bin"])
    priors = {"A_IA": normal(0.5, 1, ref=0)} | {f"m_{i}": normal(0, 0.02) for i in (1, 2, 3)}
    expected = fb.forecast(quick(priors, survey=SMALL))
    assert dict(found.sigma) == pytest.approx(dict(expected.sigma), rel=0.005)
    with pytest.raises(FisherBiasError, match="samples A_IA already"):
        fb.forecast(quick(priors, survey=SMALL), systematic="alignment_amplitude")


class TwoTemplates(Effect):
    parameters = (Parameter("white", sigma=1.0), Parameter("tilted"))

    def vector(self, theory, points, p):
        return theory + 1e-11 * (p["white"] + p["tilted"] * 100 / points["scale"])


def test_any_parameter_of_a_candidate_can_have_a_true_value(mine):
    for effect, truth, fitted in (
        (TwoTemplates, {"tilted": 2.0}, {"white": normal(0, 1)}),
        (mine.Outliers, {"f_out_1": 0.02}, {"f_out_2": normal(0, 0.03), "f_out_3": normal(0, 0.03)}),
    ):
        expected = fb.forecast(quick(fitted, survey=SMALL, effects=[effect]), true_values=truth)
        found = fb.forecast(quick(survey=SMALL), systematic=effect, true_values=truth)
        assert max(abs(expected.bias[name] / expected.sigma[name]) for name in expected.sampled) > 0.1
        assert all(abs(found.bias[n] - expected.bias[n]) < 0.01 * expected.sigma[n] for n in expected.sampled)


def template_named(name):
    class Template(Effect):
        parameters = (Parameter(name, sigma=0.1),)

        def vector(self, theory, points, p):
            return theory * np.sqrt(1 + p[name])

    return Template


@pytest.mark.parametrize("name", ["nrun", "r", "w", "ns", "n_s", "omega_cdm", "pivot_scalar"])
def test_a_parameter_may_not_take_a_name_of_the_cosmology(name):
    with pytest.raises(FisherBiasError, match=f"{name} belongs to the cosmology"):
        fb.Model(quick(survey=SMALL, effects=[template_named(name)]))
    with pytest.raises(FisherBiasError, match=f"{name} belongs to the cosmology"):
        fb.forecast(quick(survey=SMALL), systematic=template_named(name))


def test_a_candidate_may_not_take_the_name_of_another_input():
    info = quick({"x": flat(0) | {"drop": True}, "A_IA": "lambda x: x"}, survey=SMALL)
    with pytest.raises(FisherBiasError, match="x belongs to another parameter"):
        fb.forecast(info, systematic=template_named("x"))


def test_a_parameter_can_follow_the_cosmology_and_a_nan_names_its_effect():
    model = fb.Model(quick({"tilt": "lambda ns: ns"}, survey=SMALL, effects=[template_named("tilt")]))
    assert model(ns=0.9) == pytest.approx(1.9**0.5 * fb.Model(quick(survey=SMALL))(ns=0.9), rel=1e-12)
    with pytest.raises(FisherBiasError, match="Template may return NaN"), np.errstate(invalid="ignore"):
        model(tilt=-2)


@pytest.mark.parametrize("z_outliers", [1.5, 2.0, 3.0])
def test_outliers_above_the_nodes_are_refused_until_z_max_is_raised(mine, z_outliers):
    z = np.linspace(0, 4, 801)
    n, outliers = norm.pdf(z, 0.5, 0.12)[None], norm.pdf(z, z_outliers, 0.2)
    survey = {"preset": "lsst_y1", "ell": SMALL["ell"]}
    info = quick(survey=survey, effects=[mine.Outliers(z_outliers)])
    with pytest.raises(FisherBiasError, match="raise TwoPoint's `z_max`"):
        fb.Model(info, nz=(z, n))(f_out_1=0.05)
    info["likelihood"][TWO_POINT]["z_max"] = 4.5
    model, explicit = fb.Model(info, nz=(z, n)), fb.Model(quick(survey=survey), nz=(z, 0.95 * n + 0.05 * outliers))
    assert (
        delta_chi2(model.whiten, model(f_out_1=0.05), explicit()) < 0.01 < delta_chi2(model.whiten, model(), explicit())
    )
    with pytest.raises(FisherBiasError, match="need at least"):
        fb.Model(quick(z_max=1))


def test_an_effect_can_add_a_one_loop_field():
    class Torquing(Effect):
        tracer = "source"
        parameters = (Parameter("torque"),)

        def kernels(self, kernels, bins, p):
            return kernels | {"tt": p["torque"] * 5 * 0.013877 * bins.cosmology.omegam / bins.growth**2 * bins.density}

    info, ours = (
        quick({"torque": 0.7}, survey=SMALL, effects=[Torquing], truth={"torque": 0}),
        fb.Model(quick(survey=SMALL)),
    )
    assert delta_chi2(ours.whiten, fb.Model(info)(), ours(A2_IA=0.7)) < 1e-4
    assert -2 * cobaya.get_model(info).loglike([2.1, 0.965])[0] == pytest.approx(
        delta_chi2(ours.whiten, ours(), ours(A2_IA=0.7)), rel=1e-3
    )


def test_two_objects_of_one_class_can_be_named(mine):
    near, far = mine.Outliers(1.0), mine.Outliers(2.0)
    near.name = "near"
    found = fb.explain(quick(survey=SMALL, truth={"A_IA": 0.3}), candidates=[near, far])
    assert found["near"].value["f_out_1"] != found["Outliers"].value["f_out_1"]
