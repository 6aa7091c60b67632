"""Priors of every kind in forecasts and fits, against quadrature, rejection sampling and SciPy's minimisers."""

from dataclasses import replace
from inspect import getfullargspec

import numpy as np
import pytest
from cobaya.theory import Theory
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats
from support import Toy, flat, normal, quick, toy

import cobaya_fisherbias as fb
from cobaya_fisherbias import FisherBiasError
from cobaya_fisherbias.inference.least_squares import Objective, laplace, minimise
from cobaya_fisherbias.inference.posterior import posterior_moments
from cobaya_fisherbias.inference.prior import Prior
from cobaya_fisherbias.inference.region import Wall
from cobaya_fisherbias.inference.weighting import Gaussian
from cobaya_fisherbias.sampling.guides import guide_for
from cobaya_fisherbias.sampling.nested import NestedRun

COVARIANCE = np.array([[1.0, -1.4, 0.3], [-1.4, 4.0, -0.5], [0.3, -0.5, 1.0]])
PARAMS = {"a": flat(0, 40), "b": flat(0, 40), "c": flat(0, 40)}


class Sharing(Toy):
    """It takes its parameters even if another component does too."""

    def get_can_support_params(self):
        return getfullargspec(self.function).args


def direct(data=(0, 0, 0), params=None, allowed=lambda a, b: True, **blocks):
    """Data that measure a, b and c themselves. The model stops the run if it is asked where it is not `allowed`."""

    def model(a, b, c, **_):
        assert allowed(a, b)
        return [a, b, c]

    info = toy(model, data, PARAMS | (params or {}), COVARIANCE, **blocks)
    info["likelihood"]["toy"] |= {"external": Sharing, "stop_at_error": True}
    return info


def weighted(ln_prior, data=(0, 0, 0)):
    """Means and errors of a million draws of the likelihood, weighted by a prior on (a, b)."""
    draws = np.random.default_rng(1).multivariate_normal(data, COVARIANCE, 1_000_000)
    weights = np.exp(ln_prior(draws[:, 0], draws[:, 1]))
    return np.average(draws, axis=0, weights=weights), np.sqrt(np.cov(draws.T, aweights=weights).diagonal())


def values(by_name):
    return np.array([by_name[name] for name in "abc"])


def assert_matches(forecast, expected):
    mean, sigma = expected
    assert values(forecast.sigma) == pytest.approx(sigma, rel=0.015)
    assert (values(forecast.fiducial) + values(forecast.prior_pull) - mean) / sigma == pytest.approx(0, abs=0.02)


def wall(allowed, smooth=lambda a, b: 0.0):
    return lambda a, b: np.where(allowed(a, b), smooth(a, b), -np.inf)


WALLS = {
    "flat": lambda a, b: a + b < 0.5,
    "at the refs": lambda a, b: a + b <= 0,
    "disc": lambda a, b: a**2 + b**2 < 2,
    "hole": lambda a, b: (a - 1.2) ** 2 + (b - 1) ** 2 > 2,
    "wedge": lambda a, b: (a + b < 0.3) & (a - b < 0.3),
    "slab": lambda a, b: np.abs(a - b) < 0.08,
}
SHAPES = {name: wall(allowed) for name, allowed in WALLS.items()} | {
    "wall and slope": wall(WALLS["flat"], lambda a, b: -0.5 * (a - 1) ** 2 + 0.3 * b),
    "soft wall": lambda a, b: -np.logaddexp(0, 20 * (a + b - 1)),
    "two modes": lambda a, b: np.logaddexp(-0.5 * (a / 0.1) ** 2, -0.5 * ((a - 1.5) / 0.1) ** 2),
}


@pytest.mark.parametrize("name", SHAPES)
def test_a_forecast_is_the_likelihood_times_an_external_prior(name):
    info = direct(allowed=WALLS.get(name, lambda a, b: True), prior={"cut": SHAPES[name]})
    assert_matches(fb.forecast(info), weighted(SHAPES[name]))
    assert fb.Model(info).prior.has_walls == (name not in ("soft wall", "two modes"))


def test_a_wall_may_be_a_likelihood_or_act_on_a_defined_input_and_combines_with_bounds():
    bounded = {"a": {"prior": {"min": -1, "max": 9}, "ref": 0}}
    expected = weighted(wall(lambda a, b: (a + b < 0.5) & (a > -1)))
    total = {"total": {"value": "lambda a, b: a + b", "drop": True}}
    by_input = direct(params=bounded | total, prior={"cut": "lambda total: 0 if total < 0.5 else -np.inf"})
    by_likelihood = direct(params=bounded)
    by_likelihood["likelihood"]["cut"] = "lambda a, b: 0 if a + b < 0.5 else -np.inf"
    for info in (by_input, by_likelihood):
        assert_matches(fb.forecast(info), expected)
    by_likelihood["likelihood"]["toy"]["data"] = np.array([2.0, 2, 0])
    fit = fb.fit(by_likelihood)
    assert fit.converged
    assert fit.best_fit["a"] + fit.best_fit["b"] == pytest.approx(0.5, abs=1e-3)


@pytest.mark.parametrize("shift", [0.02, 1.5, 300])
def test_a_wall_holds_a_bias_back(shift):
    forecast = fb.forecast(
        direct(
            (shift, 0, 0),
            {name: flat(0, 900) for name in "abc"} | {"total": {"derived": "lambda a, b: a + b"}},
            prior={"cut": wall(lambda a, b: a + b < 0.5)},
        )
    )
    sigma = np.sqrt(COVARIANCE[:2, :2].sum())
    clean, biased = (stats.truncnorm(-np.inf, (0.5 - m) / sigma, m, sigma).mean() for m in (0, shift))
    assert forecast.bias["total"] == pytest.approx(biased - clean, rel=0.02)
    assert any("against a wall" in notice for notice in forecast.notices) == (shift > 1)


@pytest.mark.parametrize(
    ("prior", "ref"),
    [
        ({"dist": "loguniform", "a": 1e-6, "b": 10}, 0.5),
        ({"dist": "halfnorm", "scale": 0.7}, 0.2),
        ({"dist": "expon", "scale": 2}, 0),
        ({"dist": "beta", "a": 0.5, "b": 3, "min": 0, "max": 4}, 1),
        ({"dist": "laplace", "scale": 0.5}, 0),
        ({"dist": "cauchy", "scale": 0.05}, 0),
        ({"dist": "lognorm", "s": 1.5}, 0.3),
        ({"dist": "truncnorm", "loc": 1, "scale": 2, "min": 0, "max": 2}, 0.2),
        ({"dist": "truncnorm", "loc": 1, "scale": 2, "a": -0.5, "b": 0.5}, 0.2),
    ],
    ids=lambda value: value["dist"] if isinstance(value, dict) else "",
)
def test_the_shape_of_a_one_dimensional_prior_reaches_errors_and_means(prior, ref):
    info = direct((ref, 0, 0), {"a": {"prior": prior, "ref": ref}})
    quantiles = fb.Model(info).cobaya.prior.pdf[0].ppf((np.arange(100_000) + 0.5) / 100_000)
    weights = stats.norm.pdf(quantiles, ref)
    mean, variance = np.average(quantiles, weights=weights), np.cov(quantiles, aweights=weights)
    slope = COVARIANCE[0]
    sigma = np.sqrt(COVARIANCE.diagonal() + slope**2 * (variance - 1))
    assert_matches(fb.forecast(info), (np.array([ref, 0, 0]) + slope * (mean - ref), sigma))
    assert values(fb.fit(info).sigma) == pytest.approx(sigma, rel=0.02)


def test_many_bounds_at_the_refs_halve_their_gaussians():
    names = [f"p{i}" for i in range(10)]
    params = {name: {"prior": {"min": 0, "max": 50}, "ref": 0} for name in names}
    forecast = fb.forecast(toy(lambda **p: [p[name] for name in names], np.zeros(10), params))
    assert list(forecast.sigma.values()) == pytest.approx([stats.halfnorm.std()] * 10, rel=0.015)


def test_a_wall_among_many_correlated_parameters_near_their_bounds():
    rng = np.random.default_rng(2)
    design = rng.normal(size=(30, 50)) * 10 ** rng.uniform(-1, 1.7, (30, 1))
    likelihood = Gaussian(design.T @ design + 1e-3 * np.eye(50), np.zeros(50), np.zeros(50))
    box = Prior.flat(tuple(map(str, range(50))), -np.ones(50), np.ones(50))
    halved = replace(box, walls=(Wall(lambda x: x[:, 0] + x[:, 1] <= 0, np.arange(2)),))
    mean, covariance = posterior_moments(likelihood, halved)
    # A plane through the centre of a symmetric distribution leaves its second moments as they are.
    whole = posterior_moments(likelihood, box)[1]
    assert np.sqrt(covariance.diagonal() + mean**2) == pytest.approx(np.sqrt(whole.diagonal()), rel=0.04)
    assert mean[0] + mean[1] < -0.7 * np.sqrt(whole[:2, :2].sum())


def test_many_shaped_priors_and_open_ranges_at_once():
    names = [f"p{i}" for i in range(16)]
    params = {name: {"prior": {"dist": "rayleigh"}, "ref": 0.5} for name in names[:8]}
    params |= {name: flat(0.5, 0.5) for name in names[8:]}
    forecast = fb.forecast(toy(lambda **p: [p[name] for name in names], np.full(16, 0.5), params))
    x = np.linspace(0, 8, 4001)
    shaped = np.sqrt(np.cov(x, aweights=stats.rayleigh.pdf(x) * stats.norm.pdf(x, 0.5), ddof=0))
    expected = [shaped] * 8 + [stats.truncnorm(-0.5, 0.5).std()] * 8
    assert list(forecast.sigma.values()) == pytest.approx(expected, rel=0.025)


@pytest.mark.parametrize("maximise", ["posterior", "likelihood"])
@pytest.mark.parametrize("name", ["flat", "at the refs", "disc", "hole", "wedge"])
def test_a_fit_slides_along_walls_to_the_constrained_optimum(name, maximise):
    margins = {
        "flat": lambda x: 0.5 - x[0] - x[1],
        "at the refs": lambda x: -x[0] - x[1],
        "disc": lambda x: 2 - x[0] ** 2 - x[1] ** 2,
        "hole": lambda x: (x[0] - 1.2) ** 2 + (x[1] - 1) ** 2 - 2,
        "wedge": lambda x: [0.3 - x[0] - x[1], 0.3 - x[0] + x[1]],
    }
    data = np.array([1.0, 0.8, 1] if name == "hole" else [6.0, -1, 1])

    def cost(x):
        return (x - data) @ np.linalg.solve(COVARIANCE, x - data) + (maximise == "posterior") * (x[1] / 3) ** 2

    prior = {"cut": wall(WALLS[name], lambda a, b: -0.5 * (b / 3) ** 2)}
    fit = fb.fit(direct(data, allowed=WALLS[name], prior=prior), maximise=maximise)
    expected = optimize.minimize(cost, np.zeros(3), constraints={"type": "ineq", "fun": margins[name]}, tol=1e-10)
    assert fit.converged
    assert cost(values(fit.best_fit)) == pytest.approx(expected.fun, abs=0.005)
    assert fit.at_wall == ("a", "b")


@settings(max_examples=8)
@given(seed=st.integers(0, 1000), noisy=st.booleans())
def test_minimise_agrees_with_slsqp_among_planes_a_ball_and_bounds(seed, noisy):
    rng = np.random.default_rng(seed)
    matrix, data, planes = rng.normal(size=(8, 4)), 8 * rng.normal(size=8), rng.normal(size=(2, 4))

    def margins(x):
        return np.column_stack([0.5 - x @ planes.T, 2 - np.sum(x[:, :3] ** 2, axis=1)])

    def residuals(x):
        assert np.all(margins(x) >= 0)
        assert np.all(np.abs(x) <= 1)
        return (x + 0.05 * x**2) @ matrix.T - data

    cut = Wall(lambda x: np.all(margins(x) >= 0, axis=1), np.arange(4))
    prior = Prior(tuple("abcd"), -np.ones(4), np.ones(4), np.zeros(4), np.full(4, np.inf), np.full(4, 0.58), (), (cut,))
    found = minimise(Objective(residuals, prior, noisy=noisy), np.zeros(4))
    expected = optimize.minimize(
        lambda x: np.sum(((x + 0.05 * x**2) @ matrix.T - data) ** 2),
        np.zeros(4),
        bounds=[(-1, 1)] * 4,
        constraints={"type": "ineq", "fun": lambda x: margins(x[None])[0]},
        tol=1e-10,
    )
    assert found.converged
    assert found.value == pytest.approx(expected.fun, abs=0.005)


def test_the_laplace_approximation_respects_walls():
    analysis = fb.Model(direct((1, 1, 0), prior={"cut": SHAPES["flat"]}))
    mean, covariance = laplace(minimise(analysis.objective(), np.zeros(3)), analysis.prior)
    expected, sigma = weighted(SHAPES["flat"], (1, 1, 0))
    assert (mean - expected) / sigma == pytest.approx(0, abs=0.04)
    assert np.sqrt(covariance.diagonal()) == pytest.approx(sigma, rel=0.03)


@pytest.mark.parametrize("distance", [0.01, 2, 30])
@pytest.mark.parametrize("by_wall", [False, True])
def test_a_fit_at_a_bound_or_a_wall_gives_a_one_sided_limit(distance, by_wall):
    params = {"minus": {"derived": "lambda a: -a"}, "b": flat(0, 400), "c": flat(0, 400)}
    blocks = {"prior": {"cut": "lambda a: 0 if a >= 0 else -np.inf"}} if by_wall else {}
    params |= {} if by_wall else {"a": {"prior": {"min": 0, "max": 40}, "ref": 1}}
    fit = fb.fit(direct((-distance, 0, 0), params, **blocks))
    limit = stats.truncnorm(distance, np.inf, -distance).ppf(0.95)
    assert set(fit.limits) == {"a", "minus"}
    assert fit.to_dict()["limits"]["a"] == pytest.approx({"upper": limit, "level": 0.95}, rel=0.02)
    assert fit.limits["minus"]["lower"] == pytest.approx(-limit, rel=0.02)
    assert str(fit).count("±") == fit._repr_html_().count("±") == 2


def test_a_forecast_says_when_the_bias_pushes_a_parameter_against_its_bound():
    forecast = fb.forecast(direct((-10, 0, 0), {"a": {"prior": {"min": -5, "max": 40}, "ref": 0}}))
    (notice,) = forecast.notices
    assert f"a < {stats.truncnorm(5, np.inf, -10).ppf(0.95):.2f} (95%)" in notice


def test_a_periodic_parameter_has_no_bounds():
    def circle(phase):
        assert 0 <= phase <= 2 * np.pi
        return [10 * np.cos(phase), 10 * np.sin(phase)]

    params = {"phase": {"prior": {"min": 0, "max": 2 * np.pi}, "ref": 0.02, "periodic": True}}
    info = toy(circle, circle(2 * np.pi - 0.05), params)
    forecast, fit = fb.forecast(info), fb.fit(info)
    assert (forecast.sigma["phase"], fit.sigma["phase"]) == pytest.approx((0.1, 0.1), rel=1e-3)
    assert forecast.centre["phase"] == pytest.approx(-0.05, abs=1e-3)
    assert fit.best_fit["phase"] == pytest.approx(2 * np.pi - 0.05, abs=1e-3)
    assert not fit.limits


def test_guided_sampling_passes_the_ends_of_a_periodic_range():
    params = {"phase": {"prior": {"min": 0, "max": 2 * np.pi}, "ref": 0.02, "periodic": True}}
    model = fb.Model(toy(lambda phase: [10 * np.cos(phase), 10 * np.sin(phase)], [10, 0.2], params))
    outcome = NestedRun(model, guide_for(model), seed=0, n_live=100, n_networks=0).run(n_eff=1000)
    phase = outcome.points[:, 0]
    assert np.all((phase >= 0) & (phase <= 2 * np.pi))
    # The posterior is 0.02 ± 0.1.
    assert np.average(phase > np.pi, weights=outcome.weights) == pytest.approx(stats.norm.cdf(-0.2), abs=0.06)
    assert outcome.summary["logZ"] == pytest.approx(np.log(0.1 / np.sqrt(2 * np.pi)), abs=0.1)


@pytest.mark.parametrize("block", ["prior", "likelihood"])
def test_an_unknown_name_in_a_lambda_is_explained(block):
    info = direct()
    info["likelihood"]["toy"]["input_params"] = list(PARAMS)
    info.setdefault(block, {})["slip"] = "lambda a: norm.logpdf(a)"
    with pytest.raises(FisherBiasError, match=r"at the refs: NameError: name 'norm' is not defined\. A lambda"):
        fb.forecast(info)


@pytest.mark.parametrize("command", [fb.forecast, fb.fit])
def test_a_prior_that_is_zero_at_the_refs_is_refused(command):
    with pytest.raises(FisherBiasError, match="`cut` has the log-density -inf at the refs"):
        command(direct(prior={"cut": "lambda a: 0 if a > 1 else -np.inf"}))
    with pytest.raises(FisherBiasError, match="prior of a has the log-density -inf"):
        command(direct(params={"a": {"prior": {"dist": "beta", "a": 2, "b": 2}, "ref": 0}}))


def test_a_truth_or_a_start_beyond_a_wall_is_refused():
    info = direct(prior={"cut": SHAPES["flat"]})
    with pytest.raises(FisherBiasError, match="true point lies beyond a wall"):
        fb.forecast(info, true_values={"a": 2})
    with pytest.raises(FisherBiasError, match="zero at the fit's starting point"):
        fb.fit(info, start={"a": 2})


@pytest.mark.parametrize("command", [fb.forecast, fb.fit])
def test_the_range_of_a_derived_parameter_is_refused_only_where_it_would_cut_the_posterior(command):
    with pytest.raises(FisherBiasError, match=r"derived parameter total reaches .* no prior"):
        command(direct(params={"total": {"derived": "lambda a, b: a + b", "max": 1}}))
    harmless = {
        "total": {"derived": "lambda a, b: a + b", "min": -20, "max": 20},
        "square": {"derived": "lambda a: (a + 0.5)**2", "min": 0},
    }
    assert command(direct(params=harmless)).sigma["a"] == pytest.approx(1, rel=1e-4)


class Sum(Theory):
    params = {"a": None, "b": None, "total": {"derived": True}}  # noqa: RUF012

    def calculate(self, state, want_derived=True, **values):
        state["derived"] = {"total": values["a"] + values["b"]}


@pytest.mark.parametrize("command", [fb.forecast, fb.fit])
def test_a_wall_on_the_output_of_a_theory_is_refused_where_it_cuts_the_posterior(command):
    def with_wall(place):
        info = direct(theory={"sum": Sum})
        cut = f"lambda _self: 0 if _self.provider.get_param('total') < {place} else -np.inf"
        info["likelihood"]["cut"] = {"external": cut, "requires": ["total"]}
        return info

    with pytest.raises(FisherBiasError, match="likelihood cut is zero in a part"):
        command(with_wall(2.5))
    assert command(with_wall(20)).sigma["a"] == pytest.approx(1, rel=1e-4)


def test_the_real_data_of_every_likelihood_count_once():
    info = toy(lambda a, psi: [a + psi], [0.7], {"a": normal(0, 1), "psi": 0})
    info["likelihood"]["toy"]["external"] = Sharing
    info["likelihood"]["without_psi"] = "lambda a: -0.5 * (a - 2)**2"
    info["likelihood"]["with_psi"] = "lambda a, psi: -0.5 * (a + 2 * psi - 0.5)**2"
    assert fb.forecast(info).bias["a"] == pytest.approx((0.7 + 2 + 0.5) / 4, abs=1e-6)
    assert fb.forecast(info, true_values={"a": 0.3}).centre["a"] == pytest.approx((0.7 + 2 + 0.5) / 4, abs=1e-6)
    supposed = fb.forecast(info, true_values={"psi": 0.1})
    assert supposed.bias["a"] == pytest.approx((0.1 + 2 + 0.2) / 4, abs=1e-6)
    assert "data of toy, with_psi" in supposed.notices[0]


def test_real_data_beside_a_mock_are_not_given_the_mock_s_systematic_as_well():
    info = quick({"ns": 0.965, "A_IA": 0, "m_1": normal(0, 0.01)}, truth={"A_IA": 0.05})
    real = toy(lambda m_1, A_IA: [100 * m_1 + 20 * A_IA], [0.5], {})["likelihood"]["toy"]
    info["likelihood"]["real"] = real | {"external": Sharing}
    forecast, fit = fb.forecast(info), fb.fit(info)
    assert forecast.centre["m_1"] == pytest.approx(fit.best_fit["m_1"], abs=0.02 * fit.sigma["m_1"])


def test_explain_fits_along_a_wall():
    x = np.linspace(0, 1, 12)

    def model(a, b, psi):
        return 20 * (a + b * x + psi * x**3)

    info = toy(model, model(0, 0, 0.4), {"a": flat(0), "b": flat(0), "psi": 0})
    info["prior"] = {"cut": "lambda a, b: 0 if a + b < 0.1 else -np.inf"}
    shift = fb.fit(info).best_fit
    assert shift["a"] + shift["b"] == pytest.approx(0.1, abs=1e-4)
    (candidate,) = fb.explain(info, systematic="psi").candidates
    assert candidate.value["psi"] == pytest.approx(0.4, abs=0.05 * candidate.error["psi"])
