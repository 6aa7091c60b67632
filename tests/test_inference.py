"""Derivatives, Fisher biases, fits and inversions on models whose answers are known exactly."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import least_squares, lsq_linear
from support import flat, normal, toy

import cobaya_fisherbias as fb
from cobaya_fisherbias import FisherBiasError
from cobaya_fisherbias.inference.gaussian import significance
from cobaya_fisherbias.inference.importance import ImportanceSampler
from cobaya_fisherbias.inference.inversion import invert_linear
from cobaya_fisherbias.inference.least_squares import Objective, minimise
from cobaya_fisherbias.inference.linear_fit import LinearFit
from cobaya_fisherbias.inference.posterior import posterior_moments
from cobaya_fisherbias.inference.prior import Prior
from cobaya_fisherbias.inference.subsets import growing, leaving_out
from cobaya_fisherbias.inference.weighting import Gaussian
from cobaya_fisherbias.surrogate.emulator import Emulator

X = np.linspace(0, 1, 12)


def cubic(a, b, c, psi):
    return 5 * (a + b * X + c * X**2 + psi * X**3)


DESIGN = 5 * np.column_stack([X**0, X, X**2])


@given(seed=st.integers(0, 100), order=st.permutations("abc"))
def test_a_linear_bias_is_the_exact_shift_under_tight_off_centre_and_correlated_priors(seed, order):
    rng = np.random.default_rng(seed)
    root, psi = rng.normal(size=(12, 30)), rng.normal()
    covariance, centre = root @ root.T / 30, rng.normal(scale=0.1, size=3)
    params = {"a": normal(centre[0], 0.01, ref=0), "b": flat(0), "c": flat(0)}
    db, dc = f"(b - {centre[1]})", f"(c - {centre[2]})"
    link = f"lambda b, c: -0.5 * ({db}**2 + {dc}**2 + {db} * {dc}) / 0.2**2"
    data = cubic(0, 0, 0, psi)
    info = toy(cubic, data, {name: params[name] for name in order} | {"psi": 0}, covariance, prior={"link": link})
    precision = np.array([[1e4, 0, 0], [0, 25, 12.5], [0, 12.5, 25]])
    total = DESIGN.T @ np.linalg.solve(covariance, DESIGN) + precision
    expected = np.linalg.solve(total, DESIGN.T @ np.linalg.solve(covariance, data) + precision @ centre)
    sigma = np.sqrt(np.linalg.inv(total).diagonal())
    forecast, fit = fb.forecast(info, true_values={"psi": psi}), fb.fit(info)
    for name, shift, error in zip("abc", expected, sigma, strict=True):
        assert forecast.sigma[name] == pytest.approx(error, rel=1e-6)
        assert forecast.bias[name] + forecast.prior_pull[name] == pytest.approx(shift, abs=1e-5 * error)
        assert fit.best_fit[name] == pytest.approx(shift, abs=1e-4 * error)


def line(**params):
    return toy(cubic, np.zeros(12), {"a": flat(0), "b": flat(0), "c": 0, "psi": 0} | params)


def test_a_contaminated_vector_gives_the_same_bias_as_its_parameter():
    by_vector, by_value = (
        fb.forecast(line(), contaminated=cubic(0, 0, 0, 0.3)),
        fb.forecast(line(), true_values={"psi": 0.3}),
    )
    assert dict(by_vector.bias) == pytest.approx(dict(by_value.bias))
    assert by_value.offsets["psi"] == pytest.approx(-0.3)


def test_units_do_not_matter_and_derived_parameters_follow_the_chain_rule():
    def model(amplitude, b):
        return 20 * (amplitude * 1e9) * (1 + X) ** b

    derived = {"both": {"derived": "lambda amplitude, b: 1e9 * amplitude * b**0.5"}}
    raw = {"amplitude": {"prior": {"min": 0, "max": 5e-9}, "ref": 2e-9}}
    scaled = {"s": {"prior": {"min": 0, "max": 5}, "ref": 2, "drop": True}, "amplitude": "lambda s: 1e-9 * s"}
    one, other = (
        fb.forecast(toy(model, X, p | {"b": flat(1.5, 1)} | derived), contaminated=model(2.02e-9, 1.49))
        for p in (raw, scaled)
    )
    assert 1e9 * one.sigma["amplitude"] == pytest.approx(other.sigma["s"], rel=1e-8)
    assert 1e9 * one.bias["amplitude"] == pytest.approx(other.bias["s"], rel=1e-8)
    assert other.bias["both"] == pytest.approx(1.5**0.5 * other.bias["s"] + other.bias["b"] / 1.5**0.5, rel=1e-6)
    chain = np.array([[1.5**0.5, 1 / 1.5**0.5], [0, 1]])
    assert chain.T @ other.in_basis(["both", "b"]) @ chain == pytest.approx(other.fisher["matrix"], rel=1e-6)
    with pytest.raises(FisherBiasError, match="not independent"):
        other.in_basis(["both", "b", "s"])


def test_degenerate_parameters_are_named():
    with pytest.raises(FisherBiasError, match=r"degenerate.*: a, b\."):
        fb.forecast(toy(lambda a, b, c: a + 2 * b + c * X, X, {"a": flat(0), "b": flat(0), "c": flat(0)}))


@pytest.mark.parametrize("command", [fb.forecast, fb.fit])
def test_a_parameter_without_effect_is_named_even_under_a_gaussian_prior(command):
    with pytest.raises(FisherBiasError, match="idle has no effect"):
        command(toy(lambda a, idle: a * X, X, {"a": flat(1), "idle": normal(0, 1)}))


def test_a_jump_is_reported_by_name():
    with pytest.raises(FisherBiasError, match="respect to b does not converge"):
        fb.forecast(toy(lambda a, b: a + 5 * X * (b + 0.5 * (b > 0)), X, {"a": flat(0), "b": flat(0)}))


def test_steps_are_refined_where_the_model_bends_within_one_sigma():
    forecast = fb.forecast(toy(lambda a: 0.05 * np.sin(6 * a) * np.ones(12), X, {"a": flat(0)}))
    assert forecast.sigma["a"] == pytest.approx(1 / (0.3 * 12**0.5), rel=0.01)


def test_a_failed_stencil_point_is_named_and_a_bound_makes_the_stencil_one_sided():
    def model(mass):
        return 10 * (mass + mass**2) * np.ones(12) if mass >= 0 else np.full(12, np.nan)

    with pytest.raises(FisherBiasError, match=r"fails at mass = -0\.0"):
        fb.forecast(toy(model, X, {"mass": flat(0, 1)}))
    forecast, sigma = (
        fb.forecast(toy(model, X, {"mass": {"prior": {"min": 0, "max": 1}, "ref": 0}})),
        1 / (10 * 12**0.5),
    )
    assert forecast.unbounded["sigma"]["mass"] == pytest.approx(sigma, rel=1e-8)
    assert forecast.sigma["mass"] == pytest.approx(sigma * stats.halfnorm.std(), rel=1e-5)


@given(seed=st.integers(0, 50))
def test_bounded_moments_match_rejection_sampling(seed):
    rng = np.random.default_rng(seed)
    root, mean = rng.normal(size=(4, 7)), rng.normal(scale=0.5, size=4)
    covariance = root @ root.T / 7
    lower, upper = np.array([-1, -0.5, -np.inf, -np.inf]), np.array([1, np.inf, 1.0, np.inf])
    draws = rng.multivariate_normal(mean, covariance, 200_000)
    draws = draws[np.all((draws > lower) & (draws < upper), axis=1)]
    likelihood = Gaussian(np.linalg.inv(covariance), np.linalg.solve(covariance, mean), np.zeros(4))
    found = posterior_moments(
        likelihood, Prior(tuple("abcd"), lower, upper, np.zeros(4), np.full(4, np.inf), np.ones(4))
    )
    assert np.abs((found[0] - draws.mean(axis=0)) / draws.std(axis=0)).max() < 0.04
    assert np.sqrt(found[1].diagonal()) == pytest.approx(draws.std(axis=0), rel=0.025)


def test_significance_has_no_ceiling():
    assert [significance(x**2, 1) for x in (0, 0.5, 3, 30, 300)] == pytest.approx([0, 0.5, 3, 30, 300], rel=1e-6)
    assert significance(11.83, 2) == pytest.approx(3, abs=0.01)


@given(seed=st.integers(0, 100))
def test_the_fit_respects_bounds(seed):
    rng = np.random.default_rng(seed)
    matrix, data = rng.normal(size=(9, 4)), 3 * rng.normal(size=9)
    found = minimise(
        Objective(lambda x: x @ matrix.T - data, Prior.flat(tuple("abcd"), -np.ones(4), np.ones(4))), np.zeros(4)
    )
    assert found.converged
    assert found.x == pytest.approx(lsq_linear(matrix, data, (-1, 1), tol=1e-12).x, abs=1e-4)


def valley(a, b):
    return [100 * (b - a**2), 1 - a]


def test_the_fit_follows_a_curved_valley_and_admits_when_it_has_not_arrived():
    info = toy(valley, [0, 0], {"a": flat(-1.2, 5), "b": flat(1, 5)})
    fit = fb.fit(info)
    assert fit.converged
    assert fit.chi2 < 1e-4
    early = fb.fit(info, max_iterations=1, starts=1)
    assert not early.converged
    assert "NOT CONVERGED" in str(early)


def counted_fit(residuals, lower, upper, start, **options):
    """The minimum, and the number of Jacobians that it took. The model refuses points outside the bounds."""
    batches = []

    def watched(points):
        assert np.all((points >= lower) & (points <= upper))
        batches.append(len(points))
        return residuals(points)

    prior = Prior.flat(tuple(f"p{i}" for i in range(len(start))), lower, upper)
    found = minimise(Objective(watched, prior, **options), np.array(start, float))
    return found, sum(size > 1 for size in batches)


def test_the_brown_dennis_problem_takes_few_jacobians():
    t = np.arange(1, 21) / 5

    def residuals(x):
        return (x[:, :1] + t * x[:, 1:2] - np.exp(t)) ** 2 + (x[:, 2:3] + x[:, 3:] * np.sin(t) - np.cos(t)) ** 2

    found, jacobians = counted_fit(residuals, [-50] * 4, [50] * 4, [25, 5, -5, -1])
    assert found.converged
    assert found.value == pytest.approx(85822.2016, abs=2e-3)
    assert jacobians <= 14
    assert found.precision == pytest.approx(found.jacobian.T @ found.jacobian)


def test_the_fit_converges_where_the_slope_of_a_quadratic_amplitude_vanishes():
    found, jacobians = counted_fit(lambda x: 5 * (x[:, :1] + (x[:, 1:] ** 2 + 0.5) * X**2), [-5, -5], [5, 5], [1, 1])
    assert found.converged
    assert found.value == pytest.approx(12 * np.var(2.5 * X**2), abs=1e-3)
    assert jacobians <= 8


@pytest.mark.parametrize("noisy", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_the_fit_converges_on_noisy_data_with_loose_quadratic_alignments(seed, noisy):
    rng = np.random.default_rng(seed)
    z, u = rng.uniform(0.6, 1.5, 200), rng.uniform(-1, 1, 200)
    templates = 0.1 * np.cos(np.outer(rng.uniform(0, 2, 8), u) + rng.uniform(0, 1, (8, 1)))

    def model(x):
        sigma8, omegam, tilt, a1, a2, eta1, eta2, b = x.T[:, :, None]
        one, two = a1 * z**eta1, a2 * z**eta2
        terms = [-5 * one, one**2, b * one**2, (b * one) ** 2, two, two**2, one * two, b * one * two]
        alignments = 0.3 * sum(term * template for term, template in zip(terms, templates, strict=True))
        return 12 * (sigma8 * z) ** 2 * omegam ** (1 + 0.3 * u) * np.exp(tilt * u) + alignments

    lower, upper = [0.4, 0.1, -0.1, -5, -5, -5, -5, 0], [1.4, 0.9, 0.1, 5, 5, 5, 5, 2]
    truth = np.array([0.8, 0.3, 0, 0.5, -0.5, 0, 0, 1])
    data = model(truth[None])[0] + rng.normal(size=200)
    found, jacobians = counted_fit(lambda x: model(x) - data, lower, upper, truth, noisy=noisy)
    polished = least_squares(lambda x: model(x[None])[0] - data, found.x, bounds=(lower, upper), max_nfev=100)
    assert found.converged
    assert found.value - 2 * polished.cost < 0.01
    assert jacobians <= 25


def test_a_model_that_fails_beside_a_bound_is_not_tried_beyond_it():
    with pytest.raises(FisherBiasError, match="fails on both sides"):
        counted_fit(lambda x: np.where(x == 0, x - 1, np.nan), [0], [1], [0])


def test_maximum_likelihood_ignores_a_gaussian_prior_but_not_a_bound():
    info = toy(
        cubic,
        cubic(1, 1, 0, 0),
        {"a": normal(0, 0.05), "b": {"prior": {"min": -1, "max": 0.9}, "ref": 0}, "c": 0, "psi": 0},
    )
    fit = fb.fit(info, maximise="likelihood")
    assert fit.at_bound == ("b",)
    assert fit.best_fit["a"] == pytest.approx(1.05)
    assert fb.fit(info).best_fit["a"] < 0.6


def test_the_linear_inversion_in_its_three_cases():
    response, covariance = np.array([[1.0, 0], [2, 1], [0, 3]]), np.diag([1.0, 4, 9])
    shift = response @ [0.5, -1]
    assert invert_linear(shift[:2], covariance[:2, :2], response[:2], "pq").change == pytest.approx([0.5, -1])
    assert invert_linear(shift, covariance, response, "pq").chi2_after == pytest.approx(0, abs=1e-12)
    single = invert_linear(np.array([1.0, 4.0]), covariance[:2, :2], response[:2, :1], "p")
    assert (single.change[0], single.covariance[0, 0], *single.by_parameter) == pytest.approx((1.5, 0.5, 1, 2))
    with pytest.raises(FisherBiasError, match="no unique answer"):
        invert_linear(shift[:1], covariance[:1, :1], response[:1], "pq")
    assert invert_linear(np.ones(1), np.eye(1), response[:1], "pq", (np.zeros(2), np.ones(2))).change == pytest.approx(
        [0.5, 0]
    )


def curved(a, b, psi, phi):
    return 30 * (a * (1 + X) ** b + psi * X**2 + psi**2 * X + phi * np.cos(5 * X))


def curved_info(psi, phi=0.0):
    return toy(curved, curved(1, 1, psi, phi), {"a": flat(1, 3), "b": flat(1, 3), "psi": 0, "phi": 0})


@pytest.mark.parametrize("psi", [0.02, 0.6])
def test_the_exact_inversion_recovers_a_non_linear_systematic_from_data_and_from_the_shift(psi):
    info = curved_info(psi)
    shift = {name: value - 1 for name, value in fb.fit(info).best_fit.items()}
    for found in (fb.explain(info, systematic="psi"), fb.explain(curved_info(0.0), systematic="psi", shift=shift)):
        (candidate,) = found.candidates
        assert candidate.value["psi"] == pytest.approx(psi, abs=0.02 * candidate.error["psi"])
        assert candidate.tension_left_sigma < 0.05
        assert (candidate.linear_value["psi"] == pytest.approx(psi, rel=0.05)) == (psi < 0.1)


def test_more_systematics_than_compared_parameters_need_priors():
    settings = {"systematic": ["psi", "phi"], "shift": {"b": 0.05}}
    with pytest.raises(FisherBiasError, match="no unique answer"):
        fb.explain(curved_info(0.0), **settings)
    (candidate,) = fb.explain(curved_info(0.0), prior={"psi": (0, 1), "phi": (0, 1e-4)}, **settings).candidates
    alone = fb.explain(curved_info(0.0), systematic="psi", shift={"b": 0.05}).candidates[0]
    assert candidate.uses_prior
    assert candidate.value["psi"] == pytest.approx(alone.value["psi"], abs=0.05 * alone.error["psi"])


def test_the_evidence_and_tension_of_a_linear_model_are_exact():
    data, reference = cubic(0, 0, 0, 1.0), {"b": (0.0, 0.1)}
    info = toy(cubic, data, {"a": flat(0, 500), "b": flat(0, 500), "c": 0, "psi": 0})
    found = fb.explain(info, reference=reference, systematic="psi", prior={"psi": (0.2, 0.5)}, best_fits=True)
    template = 5 * X**3
    # With a and b marginalised, the data are Gaussian with these covariances.
    without = np.eye(12) + 1e6 * np.outer(DESIGN[:, 0], DESIGN[:, 0]) + 0.01 * np.outer(DESIGN[:, 1], DESIGN[:, 1])
    with_it = stats.multivariate_normal(0.2 * template, without + 0.25 * np.outer(template, template))
    assert found.candidates[0].ln_evidence == pytest.approx(
        with_it.logpdf(data) - stats.multivariate_normal(None, without).logpdf(data), abs=1e-3
    )
    covariance = np.linalg.inv(DESIGN[:, :2].T @ DESIGN[:, :2])
    assert found.tension_sigma == pytest.approx(
        (covariance @ DESIGN[:, :2].T @ data)[1] / np.sqrt(covariance[1, 1] + 0.01), abs=1e-3
    )
    # The error of ψ, from the data and the reference together, adds to the prior's 0.5 in quadrature.
    distance = (1 - 0.2) / np.sqrt(0.25 + 1 / (template @ np.linalg.solve(without, template)))
    assert found.candidates[0].prior_distance_sigma == pytest.approx(distance, abs=1e-3)


def test_a_likelihood_without_a_vector_takes_part_through_its_hessian():
    def opaque(psi_true):
        data = curved(1, 1, psi_true, 0)
        like = {"external": lambda a, b, psi: -0.5 * np.sum((curved(a, b, psi, 0) - data) ** 2)}
        return {"likelihood": {"opaque": like}, "params": {"a": flat(1, 3), "b": flat(1, 3), "psi": 0}}

    assert dict(fb.forecast(opaque(0.0)).sigma) == pytest.approx(dict(fb.forecast(curved_info(0.0)).sigma), rel=1e-3)
    fit, expected = fb.fit(opaque(0.02)), fb.fit(curved_info(0.02))
    assert fit.converged
    assert dict(fit.best_fit) == pytest.approx(dict(expected.best_fit), abs=0.01 * expected.sigma["a"])
    assert fb.explain(opaque(0.02), systematic="psi").candidates[0].value["psi"] == pytest.approx(0.02, rel=0.01)
    from_shift = fb.explain(
        opaque(0.0), systematic="psi", shift={name: value - 1 for name, value in fit.best_fit.items()}
    )
    assert from_shift.candidates[0].value["psi"] == pytest.approx(0.02, rel=0.05)


def test_importance_sampling_maps_a_banana_with_trailing_parameters():
    def residuals(x):
        return np.column_stack([x[:, 0], (x[:, 1] - x[:, 0] ** 2) / 0.1, (x[:, 2] - x[:, 1]) / 0.01])

    objective = Objective(residuals, Prior.flat(tuple("abc"), [-8, -5, -50], [8, 60, 100]))
    sampler = ImportanceSampler(
        objective, [minimise(objective, np.ones(3))], np.array([True, True, False]), np.random.default_rng(0)
    )
    sample = sampler.sample(5000)
    assert np.all(np.abs(sample.weights @ sample.points - [0, 1, 1]) < 0.1 * np.sqrt([1, 2, 2]))
    assert np.sqrt(sample.weights @ sample.points[:, 0] ** 2) == pytest.approx(1, rel=0.06)


def test_the_emulator_learns_a_smooth_function_and_knows_where_it_has_not_been():
    def function(x):
        return np.sin(x @ np.array([[1.0, 0.5, -1], [0.3, -1, 2]]))

    runs, fresh = np.split(np.random.default_rng(0).uniform(-0.5, 0.5, (90, 2)), [60])
    emulator = Emulator(runs, function(runs))
    assert np.abs(emulator(fresh) - function(fresh)).max() < 2e-4
    assert emulator.uncertainty(np.array([[4.0, 4.0]]))[0] > 100 * emulator.uncertainty(fresh).max()
    assert emulator.most_informative(np.vstack([fresh, [[2.0, 2.0]]]), 1) == [30]


@given(seed=st.integers(0, 100))
def test_subset_information_equals_a_direct_inverse(seed):
    rng = np.random.default_rng(seed)
    root, columns, keys, keep = (
        rng.normal(size=(14, 30)),
        rng.normal(size=(14, 3)),
        rng.integers(4, size=14) * 1.0,
        rng.random(14) < 0.8,
    )
    rows = np.split(rng.permutation(14), [6])
    covariance = root @ root.T * (np.isin(np.arange(14), rows[0]) == np.isin(np.arange(14), rows[0])[:, None])
    blocks = [(each, covariance[np.ix_(each, each)]) for each in rows]

    def direct(mask):
        return columns[mask].T @ np.linalg.solve(covariance[np.ix_(mask, mask)], columns[mask])

    assert growing(blocks, columns, keys, [0, 1, 2]) == pytest.approx(
        np.array([direct(keys <= t) for t in (0, 1, 2)]), abs=1e-10
    )
    left = leaving_out(blocks, columns, keep, [keys == t for t in range(4)])
    assert left == pytest.approx(np.array([direct(keep & (keys != t)) for t in range(4)]), abs=1e-10)


def test_a_degeneracy_among_other_parameters_does_no_harm():
    jacobian = np.column_stack([X, np.ones(12), 2 * np.ones(12)])
    covariance = LinearFit.from_precision(jacobian.T @ jacobian, np.eye(3)[:1], ["slope"], np.ones(3, bool)).covariance
    assert covariance[0, 0] == pytest.approx(1 / np.sum((X - X.mean()) ** 2))
    with pytest.raises(FisherBiasError, match="do not constrain offset"):
        LinearFit.from_precision(jacobian.T @ jacobian, np.eye(3)[1:2], ["offset"], np.ones(3, bool))


@pytest.mark.filterwarnings("error")
def test_a_parameter_that_no_point_sees_is_named():
    with pytest.raises(FisherBiasError, match=r"do not constrain unseen$"):
        LinearFit.from_precision(np.diag([4.0, 0.0]), np.eye(2), ["seen", "unseen"], np.ones(2, bool))
