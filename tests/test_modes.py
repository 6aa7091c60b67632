"""Several modes in `fit` and `sample`, against analytic posteriors."""

import json

import getdist
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from support import flat, normal, quick, run, toy

import cobaya_fisherbias as fb
import yaml
from cobaya_fisherbias.inference.importance import ImportanceSampler
from cobaya_fisherbias.inference.least_squares import Objective, minimise
from cobaya_fisherbias.inference.mixture import Mixture
from cobaya_fisherbias.inference.prior import Prior
from cobaya_fisherbias.inference.transport import Transport
from cobaya_fisherbias.sampling.nested import NestedRun

SHARES, CENTRES, WIDTHS = np.array([0.3, 0.7]), np.array([[-3.0, 1, 0], [2.5, -2, 1]]), np.array([0.15, 0.4])


def two_gaussians(x, y, z):
    squares = np.sum((np.array([x, y, z]) - CENTRES) ** 2, axis=1) / WIDTHS**2
    return np.logaddexp.reduce(np.log(SHARES) - squares / 2 - 3 * np.log(WIDTHS * np.sqrt(2 * np.pi)))


TWO_MODES = {
    "likelihood": {"both": two_gaussians},
    "params": {name: {"prior": {"min": -6, "max": 6}, "ref": ref} for name, ref in zip("xyz", CENTRES[1], strict=True)},
}


@settings(max_examples=10)
@given(st.floats(0.5, 4), st.floats(0.15, 0.6), st.sampled_from([-1, 1]))
def test_fit_returns_the_better_of_two_signs_from_either(size, pull, sign):
    info = toy(
        lambda a, b: [10 * (a / size) ** 2, pull * a / size, b], [10, pull, 1], {"a": flat(0, 6), "b": flat(0, 6)}
    )
    fit = fb.fit(info, start={"a": sign * size})
    assert fit.best_fit["a"] == pytest.approx(size, abs=0.02 * fit.sigma["a"])
    (rival,) = fit.rivals
    assert rival["behind"] == pytest.approx(4 * pull**2, abs=0.01)
    assert rival["best_fit"]["a"] < 0
    assert "1 rival mode" in fit.headline()
    assert np.sign(fb.fit(info, start={"a": sign * size}, starts=1).best_fit["a"]) == sign


def test_a_flat_curved_valley_has_no_rivals():
    info = toy(lambda a, b: [10 * (b - a**2), 0.01 * a], [0, 0], {"a": flat(0, 2), "b": flat(2, 3)})
    fit = fb.fit(info)
    assert (fit.rivals, fit.starts) == ((), 9)


def test_decade_is_fitted_in_its_deepest_mode(case):
    fit = fb.fit(case("decade_ngc"))
    assert fit.converged
    assert fit.chi2 < 263


def test_sample_weighs_two_modes_of_unlike_widths():
    result = fb.sample(TWO_MODES)
    mean = SHARES @ CENTRES
    sigma = np.sqrt(SHARES @ ((CENTRES - mean) ** 2 + WIDTHS[:, None] ** 2))
    assert result.guided
    assert (np.array(list(result.mean.values())) - mean) / sigma == pytest.approx(0, abs=0.05)
    assert list(result.sigma.values()) == pytest.approx(sigma, rel=0.03)
    assert result.ln_evidence == pytest.approx(-3 * np.log(12), abs=3 * result.ln_evidence_error)


def test_sample_follows_a_thin_ridge_into_a_bound():
    params = {
        "a": {"prior": {"min": 0.05, "max": 1}, "ref": 0.3},
        "b": {"prior": {"min": 1, "max": 10}, "ref": 1 / 0.3},
    }
    result = fb.sample(toy(lambda a, b: [np.log(a * b) / 0.01], [0], params))
    # Along the ridge b = 1/a the density is 1/a, from a = 0.1 to 1.
    assert result.mean["a"] == pytest.approx(0.9 / np.log(10), abs=0.05 * result.sigma["a"])
    evidence = 0.01 * np.sqrt(2 * np.pi) * np.log(10) / (0.95 * 9)
    assert result.ln_evidence == pytest.approx(np.log(evidence), abs=3 * result.ln_evidence_error)


def gaussian_map(centre, width, ends=None):
    points = np.random.default_rng(0).normal(centre, width, (4000, 2))
    bounds = np.array([[-10.0, -10], [10, 10]])
    return Transport(
        points, np.ones(4000), *bounds, np.arange(2), np.zeros((0, 0)), ends=bounds if ends is None else ends
    )


def test_a_mixtures_density_is_that_of_its_draws_and_it_can_be_saved():
    open_ends = np.array([[-10, -np.inf], [10, np.inf]])
    mixture = Mixture([gaussian_map([-2, 0], 0.7), gaussian_map([1, 1], 1, open_ends)], np.array([1.0, 2]))
    unit = np.random.default_rng(1).random((40000, 3))
    points, _, ln_density = Mixture.from_arrays(mixture.arrays).draw(unit)
    assert ln_density == pytest.approx(mixture.draw(unit)[2])
    assert np.mean(stats.norm.pdf(points, scale=0.8).prod(axis=1) / np.exp(ln_density)) == pytest.approx(1, rel=0.03)


def test_a_guide_that_misses_the_posterior_is_widened():
    model = fb.Model(toy(lambda a, b: [a, b], [0, 0], {"a": flat(0, 10), "b": flat(0, 10)}))
    nested = NestedRun(
        model, Mixture([gaussian_map([2.2, 0], [0.35, 1])], np.ones(1)), seed=0, n_live=100, n_networks=0
    )
    outcome = nested.run(n_eff=1000, f_live=1)
    assert len(nested.guide.parts) > 1
    assert np.average(outcome.points, axis=0, weights=outcome.weights) == pytest.approx(0, abs=0.12)
    assert outcome.summary["logZ"] == pytest.approx(np.log(2 * np.pi / 400), abs=0.12)


def test_the_command_saves_a_chain_that_getdist_reweight_and_explain_read(tmp_path):
    info, prefix = quick(noise_seed=3), tmp_path / "run"
    (path := tmp_path / "input.yaml").write_text(yaml.safe_dump(info))
    printed = json.loads(run("fisherbias", "sample", path, "--samples", 1500, "-o", prefix, "--json").stdout)
    fit = fb.fit(info, exact=True)
    assert printed["effective_samples"] >= 1500
    for name, sigma in fit.sigma.items():
        assert printed["mean"][name] == pytest.approx(fit.best_fit[name], abs=0.15 * sigma)
        assert printed["sigma"][name] == pytest.approx(sigma, rel=0.07)
    assert getdist.loadMCSamples(f"{prefix}.sample", no_cache=True).mean("ns") == pytest.approx(printed["mean"]["ns"])
    assert fb.load_result(f"{prefix}.sample.json").to_dict() == printed
    assert fb.reweight(info, f"{prefix}.sample", points=8).passed
    explained = fb.explain(info, reference=f"{prefix}.sample.json", systematic="A_IA")
    assert explained.reference["values"]["ns"] == pytest.approx(printed["mean"]["ns"])


@pytest.mark.parametrize(("settings", "message"), [({"samples": 5}, "samples"), ({"guided": "no"}, "guided: got 'no'")])
def test_sample_refuses_bad_settings(settings, message):
    with pytest.raises(fb.FisherBiasError, match=message):
        fb.sample(TWO_MODES, **settings)


def test_both_signs_are_found_under_a_gaussian_prior():
    info = toy(lambda a, b: [5 * a * a, b], [5, 0], {"a": normal(0, 2, ref=0.8), "b": flat(0.0)})
    result = fb.sample(info, samples=2000)
    assert result.mean["a"] == pytest.approx(0, abs=0.08)


def test_a_guides_far_tail_may_lie_where_the_model_refuses():
    model = fb.Model(
        quick({"As_1e9": {"value": 2.1, "drop": True}, "ns": 0.965, "dz_1": normal(0, 0.01), "m_1": normal(0, 0.01)})
    )
    bounds = np.array([[-np.inf] * 2, [np.inf] * 2])
    points = np.random.default_rng(0).normal(0, 0.3, (500, 2))
    wide = Mixture([Transport(points, np.ones(500), *bounds, np.arange(2), np.zeros((0, 0)), ends=bounds)], np.ones(1))
    values = NestedRun(model, wide, seed=0).evaluate(np.array([[1e-4, 0.5], [0.5, 0.5]]))[0]
    assert np.isfinite(values).tolist() == [False, True]


@pytest.mark.parametrize("seed", range(6))
def test_a_guide_covers_a_ridge_that_bends_away_in_its_tail(seed):
    """The efficiency is measured on exact samples, so a tail that the guide misses counts in full."""

    def ridge(a):
        return np.log1p(a) + 0.05 * np.maximum(a - 7, 0) ** 2

    prior = Prior(("a", "b"), np.array([0.0, -1]), np.array([12.0, 5]), np.zeros(2), np.full(2, np.inf), np.ones(2))
    objective = Objective(lambda p: np.column_stack([(p[:, 0] - 3) / 2, (p[:, 1] - ridge(p[:, 0])) / 0.02]), prior)
    start = minimise(objective, np.array([3, 1.4]))
    sampler = ImportanceSampler(objective, [start], np.ones(2, bool), np.random.default_rng(seed))
    sampler.sample(400)
    generator = np.random.default_rng(0)
    a = stats.truncnorm.rvs(-1.5, 4.5, 3, 2, 100000, random_state=generator)
    exact = np.column_stack([a, ridge(a) + 0.02 * generator.normal(size=len(a))])
    ln_density = -objective.evaluate(exact)[1] / 2 - np.log(2 * np.pi * 2 * 0.02 * stats.norm.sf(-1.5))
    assert 1 / np.mean(np.exp(ln_density - sampler.guide().ln_density(exact)[1])) > 0.5
