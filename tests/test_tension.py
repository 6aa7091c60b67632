"""`explain` against another experiment, on posteriors whose answers are known in closed form or by brute force."""

import json

import numpy as np
import pytest
from getdist import MCSamples
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.ndimage import gaussian_filter
from support import flat, quick, toy

import cobaya_fisherbias as fb
import yaml
from cobaya_fisherbias import FisherBiasError, Systematic
from cobaya_fisherbias.inference.draws import Draws, Sharing, Trailing
from cobaya_fisherbias.inference.gaussian_mixture import GaussianMixture, fit_mixture
from cobaya_fisherbias.inference.least_squares import Objective
from cobaya_fisherbias.inference.marginals import marginal
from cobaya_fisherbias.inference.mixture import Mixture
from cobaya_fisherbias.inference.prior import Prior
from cobaya_fisherbias.inference.tension_measures import measures_of_densities, parameter_shift
from cobaya_fisherbias.inference.transport import Transport
from cobaya_fisherbias.output.summaries import read_posterior
from cobaya_fisherbias.tension.candidate import Candidate

MEASURES = ("parameter_shift", "gaussian", "best_fit", "suspiciousness")
# Rows of the data: a and b are measured, and the last two see only the candidates.
DESIGN = np.array([[1, 0.5, 1, 0, 0.8], [0, 1, 0, 0, 0], [0, 0, 0.3, 0, 0], [0, 0, 0, 1, 0]])
NAMES = ("a", "b", "psi", "misfit", "other")
OWN = np.linalg.inv(DESIGN[:, :2].T @ DESIGN[:, :2])


def linear(data):
    def model(a, b, psi, misfit, other):
        return DESIGN @ [a, b, psi, misfit, other]

    return toy(model, data, {"a": flat(0, 300), "b": flat(0, 300), "psi": 0, "misfit": 0, "other": 0})


def as_sigma(chi2, dof):
    return stats.norm.isf(stats.chi2.sf(chi2, dof) / 2)


def chain(mean, covariance, names, size=20000):
    """Samples with exactly these moments."""
    unit = np.random.default_rng(0).normal(size=(size, len(mean)))
    unit = (unit - unit.mean(axis=0)) @ np.linalg.inv(np.linalg.cholesky(np.atleast_2d(np.cov(unit.T, ddof=0)))).T
    return MCSamples(samples=mean + unit @ np.linalg.cholesky(covariance).T, names=list(names), sampler="nested")


@pytest.mark.parametrize("sigma", [0.5, 2, 3.5, 8])
@pytest.mark.parametrize("size", [1, 2])
def test_all_four_measures_of_gaussians_equal_the_closed_form(sigma, size):
    names, errors = NAMES[:size], np.array([0.6, 0.3])[:size]
    both, direction = OWN[:size, :size] + np.diag(errors**2), np.array([1.0, -0.4])[:size]
    chi2 = stats.chi2.isf(2 * stats.norm.sf(sigma), size)
    means = direction * np.sqrt(chi2 / (direction @ np.linalg.solve(both, direction)))
    reference = {name: pair for name, *pair in zip(names, means, errors, strict=True)}
    for observed in (None, chain(np.zeros(2), OWN, "ab")):
        found = fb.explain(linear(np.zeros(4)), observed=observed, reference=reference, on=names, systematic="a")
        assert dict(found.tension) == pytest.approx(dict.fromkeys(MEASURES, sigma), abs=0.03)
        assert found.tension_sigma == found.tension["parameter_shift"]
        assert not found.disagreements


def ln_evidence(data, reference, priors):
    """That of the linear model under flat a and b, by the Gaussian of the data and the reference together."""
    design, noise = DESIGN, np.ones(4)
    if reference:
        design, data, noise = (
            np.vstack([design, np.eye(5)[0]]),
            np.append(data, reference[0]),
            np.append(noise, reference[1]),
        )
    sigma = np.array([1e3, 1e3, *(priors.get(name, 0) for name in NAMES[2:])])
    return stats.multivariate_normal.logpdf(data, None, np.diag(noise**2) + (design * sigma**2) @ design.T)


@pytest.fixture(scope="module")
def three_candidates():
    data, reference, priors = np.array([4.0, 0, 0.6, 5]), (0.0, 0.5), {"psi": 2.5, "misfit": 3.0, "other": 0.9}
    own = [Systematic(name, parameters=name, sigma=sigma, family=name) for name, sigma in priors.items()]
    return data, reference, priors, fb.explain(linear(data), reference={"a": reference}, on=["a"], candidates=own)


@pytest.mark.parametrize("name", NAMES[2:])
def test_every_number_of_a_linear_candidate_equals_the_closed_form(three_candidates, name):
    data, reference, priors, result = three_candidates
    found, columns = result[name], [0, 1, NAMES.index(name)]
    design = DESIGN[:, columns]

    def posterior(tied, prior):
        covariance = np.linalg.inv(design.T @ design + np.diag([tied / reference[1] ** 2, 0, prior]))
        return covariance @ design.T @ data, covariance

    (mean, covariance), (freed, freed_covariance) = posterior(1, 0), posterior(0, priors[name] ** -2)
    value, error = mean[2], covariance[2, 2] ** 0.5
    assert found.value[name] == pytest.approx(value, abs=0.05 * error)
    assert found.error[name] == pytest.approx(error, rel=0.04)
    assert found.prior_distance_sigma == pytest.approx(abs(value) / np.hypot(error, priors[name]), abs=0.05)
    fixed = (OWN @ DESIGN[:, :2].T @ (data - design[:, 2] * value))[0]
    assert found.tension_left_sigma == pytest.approx(abs(fixed) / np.sqrt(OWN[0, 0] + 0.25), abs=0.07)
    assert found.tension_marginalised_sigma == pytest.approx(
        freed[0] / np.sqrt(freed_covariance[0, 0] + 0.25), abs=0.07
    )
    both, alone = (ln_evidence(data, r, {name: priors[name]}) - ln_evidence(data, r, {}) for r in (reference, None))
    assert (found.ln_evidence, found.ln_evidence_data) == pytest.approx((both, alone), abs=0.03)
    assert found.relief == pytest.approx(both - alone, abs=0.03)
    assert all(0 < found.monte_carlo[key] < 0.2 for key in ("tension_marginalised_sigma", "ln_evidence", "relief"))
    assert found.track[-1] == pytest.approx([4 - fixed], abs=0.07)


def test_a_better_fit_without_relief_comes_after_what_explains_and_what_helps(three_candidates):
    found = three_candidates[-1]
    assert [(each.name, each.status) for each in found.candidates] == [
        ("psi", "explains"),
        ("other", "partial"),
        ("misfit", "fails"),
    ]
    assert found["misfit"].ln_evidence > found["psi"].ln_evidence
    assert "not the tension" in found["misfit"].verdict
    assert "best of 3 candidates" in found.headline()


def test_a_pair_is_tried_where_none_suffices_alone():
    own = [Systematic(n, parameters=n, sigma=sigma) for n, sigma in (("psi", 1.0), ("other", 1.2))]
    settings = {"reference": {"a": (0, 0.5)}, "on": ["a"], "candidates": own}
    found = fb.explain(linear([3.4, 0, 0.3, 0]), **settings)
    assert found.candidates[0].name in ("psi+other", "other+psi")
    assert [each.status for each in found.candidates] == ["explains", "partial", "partial"]
    blind = fb.explain(linear([3.4, 0, 0.3, 0]), blind=True, **settings)
    assert len(blind.candidates) == 2
    assert not any(char.isdigit() for char in json.dumps([blind.to_dict()[key] for key in ("tension", "monte_carlo")]))


def test_a_small_share_of_a_large_tension_is_no_help():
    own = [Systematic(n, parameters=n, sigma=sigma, family=n) for n, sigma in (("psi", 0.2), ("other", 1.0))]
    found = fb.explain(linear([40, 0, 0, 0]), reference={"a": (0, 0.5)}, on=["a"], candidates=own)
    assert found.headline().startswith("Nothing plausible explains")
    assert found["psi"].relief > 5
    assert (found["psi"].status, found["other"].status) == ("fails", "partial")


def test_bins_that_move_together_take_one_line_also_in_a_pair():
    values = {"m_1": 0.1, "m_2": 0.1, "dz_1": 0.1, "dz_2": 0.2, "A_IA": 0.1, "A_mod": 0.1}
    words = dict.fromkeys(("name", "family", "status", "verdict", "source"), "")
    pair = Candidate(value=values, error=dict.fromkeys(values, 0.05), linear_value={}, tension_left_sigma=0, **words)
    assert [line.split()[0] for line in pair.value_text().splitlines()] == ["m_1..2", "dz_1", "dz_2", "A_IA", "A_mod"]


def test_draws_that_share_a_parameter_give_the_evidence_and_its_error():
    """Most of the weights' scatter comes from the shared parameter, so a group is worth about one point."""
    centre, prior = np.array([0.8, 0.1]), Prior.unbounded(("costly", "cheap"), np.zeros(2))
    unit, ends = np.random.default_rng(0).normal(size=(4000, 2)), (prior.lower, prior.upper)
    part = Transport(unit, np.ones(4000), *ends, np.arange(2), np.zeros((0, 0)), ends=np.array(ends))
    trailing, samples = Trailing(np.zeros(0, int), np.zeros((2, 0)), np.zeros((0, 0))), []
    for seed in range(100):
        draws = Draws(Objective(lambda points: points - centre, prior), trailing, Sharing(8, (0,)))
        draws.add(Mixture([part], np.ones(1)), np.random.default_rng(seed).random((800, 2)), 1.0)
        samples.append(draws.sample())
    assert [len(set(column)) for column in samples[0].points.T] == [100, 800]
    assert len(set(samples[0].draw(30, np.random.default_rng(0))[:, 0])) == 30
    integrals = [each.ln_integral for each in samples]
    assert np.mean(integrals) == pytest.approx(np.log(2 * np.pi), abs=0.03)
    assert np.std(integrals) == pytest.approx(np.mean([each.ln_integral_error for each in samples]), rel=0.25)


def test_a_chain_as_the_observed_side_has_the_closed_form_too():
    found = fb.explain(
        linear(np.zeros(4)),
        observed=chain(np.array([4.0, 0]), OWN, "ab"),
        reference={"a": (0, 0.5)},
        on=["a"],
        systematic="other",
        prior={"other": (0, 2)},
    ).candidates[0]
    variance = OWN[0, 0] + 0.25
    assert (found.value["other"], found.error["other"]) == pytest.approx((5, variance**0.5 / 0.8), rel=0.02)
    assert found.tension_marginalised_sigma == pytest.approx(4 / np.sqrt(variance + 1.6**2), abs=0.03)
    expected = stats.norm.logpdf(4, 0, np.sqrt(variance + 1.6**2)) - stats.norm.logpdf(4, 0, variance**0.5)
    assert (found.ln_evidence, found.relief, found.ln_evidence_data) == pytest.approx((expected, expected, 0), abs=0.02)
    assert found.tension_left_sigma < 0.05


def counted(density, cell):
    """The tension from a density of the difference on a grid whose middle is zero."""
    return stats.norm.isf(density[density < density[cell]].sum() / density.sum() / 2)


def test_a_banana_has_the_tension_that_a_grid_gives():
    info = toy(lambda a, b, psi: [a, 3 * (b - a**2 + psi)], [0, 0], {"a": flat(0, 6), "b": flat(10, 30), "psi": 0})
    found = fb.explain(info, reference={"a": (0, 0.15), "b": (1.1, 0.15)}, on=["a", "b"], systematic="a")

    a, b = np.meshgrid(np.linspace(-5, 5, 401), np.linspace(-3.9, 26.1, 1201), indexing="ij")
    density = gaussian_filter(np.exp(-(a**2) / 2 - 4.5 * (b - a**2) ** 2), 0.15 / 0.025)
    assert found.tension_sigma == pytest.approx(counted(density, (200, 200)), abs=0.15)
    assert found.tension["gaussian"] < 0.2
    assert "not Gaussian" in found.disagreements["gaussian"]
    assert "means and covariances differs" in str(found)


@pytest.mark.parametrize("is_data", [True, False])
def test_a_reference_with_two_modes_is_not_taken_as_a_gaussian(is_data):
    draws = np.random.default_rng(1).normal(size=30000) * 0.5 + np.repeat([-4.0, 4.0], 15000)
    reference = MCSamples(samples=draws[:, None], names=["a"], sampler="nested")
    observed = None if is_data else chain(np.zeros(2), OWN, "ab")
    found = fb.explain(linear(np.zeros(4)), observed=observed, reference=reference, on=["a"], systematic="a")
    x = np.linspace(-14, 14, 28001)
    density = sum(stats.norm.pdf(x, centre, np.sqrt(OWN[0, 0] + 0.25)) for centre in (-4, 4))
    assert found.tension_sigma == pytest.approx(counted(density, 14000), abs=0.15)
    assert found.tension["gaussian"] < 0.1


def test_a_few_hundred_samples_of_a_skewed_posterior_give_its_tension_with_a_measured_density():
    x, skewed = np.linspace(1e-3, 60, 60000), stats.gamma(12)
    exact = counted(skewed.pdf(x), np.searchsorted(x, 15.5))
    gaussian = GaussianMixture.single(np.array([skewed.mean() - 15.5]), np.array([[skewed.var()]]))
    assert abs(parameter_shift(gaussian) - exact) > 0.15
    assert parameter_shift(gaussian, skewed.logpdf(15.5)) == pytest.approx(exact, abs=0.05)


def test_an_amplitude_that_enters_squared_has_both_values():
    info = toy(lambda a, psi: [a + psi**2, 0.1 * psi], [4, 0.02], {"a": flat(0, 100), "psi": 0})
    found = fb.explain(info, reference={"a": (0, 0.1)}, systematic="psi", prior={"psi": (0, 2)}).candidates[0]
    psi = np.linspace(-8, 8, 16001)
    likelihood = stats.norm.pdf(4 - psi**2, 0, 1.01**0.5) * stats.norm.pdf(0.02 - 0.1 * psi)
    expected = np.log(np.trapezoid(likelihood * stats.norm.pdf(psi, 0, 2), psi) / likelihood[8000])
    assert found.ln_evidence == pytest.approx(expected, abs=0.1)
    assert sorted([found.value["psi"], found.second_value["psi"]]) == pytest.approx([-2, 2], abs=0.1)


@pytest.mark.parametrize("count", [1, 4])
def test_a_candidate_may_have_a_posterior_of_quite_another_shape(count):
    """Without psi the data pin `count` parameters a hundred times more tightly than with it."""

    def model(a, b, c, d, e, psi):
        factors = np.where(np.arange(4) < count, 100 / (1 + 4 * psi**2), 1)
        return [a + psi, psi, *factors * [b, c, d, e]]

    info = toy(model, [5, 5, 0, 0, 0, 0], {name: flat(0, 50) for name in "abcde"} | {"psi": 0})
    found = fb.explain(info, reference={"a": (0, 0.1)}, on=["a"], systematic="psi", prior={"psi": (0, 2)})
    psi = np.linspace(-10, 10, 20001)
    likelihood = stats.norm.pdf(5 - psi, 0, 1.01**0.5) * stats.norm.pdf(5 - psi) * (1 + 4 * psi**2) ** count
    expected = np.log(np.trapezoid(likelihood * stats.norm.pdf(psi, 0, 2), psi) / likelihood[10000])
    assert found["psi"].ln_evidence == pytest.approx(expected, abs=0.15)
    alone = stats.norm.pdf(5 - psi) * (1 + 4 * psi**2) ** count
    expected = np.log(np.trapezoid(alone * stats.norm.pdf(psi, 0, 2), psi) / alone[10000])
    assert found["psi"].ln_evidence_data == pytest.approx(expected, abs=0.15)


def test_the_reference_may_be_a_second_input(tmp_path):
    other = {"likelihood": {"theirs": "lambda a: -0.5 * ((a - 3) / 0.5) ** 2"}, "params": {"a": flat(0, 20)}}
    (path := tmp_path / "theirs.yaml").write_text(yaml.safe_dump(other))
    found = fb.explain(linear(np.zeros(4)), reference=path, on=["a"], systematic="a")
    assert found.reference["label"] == "theirs"
    assert found.tension_sigma == pytest.approx(3 / np.sqrt(OWN[0, 0] + 0.25), abs=0.07)


@pytest.mark.parametrize(
    ("text", "mean"),
    [
        ("#a\ttheirs\n8\t2\n2\t1\n", 0),
        ("#a\ttheirs\n#sampler=fisher\n#mu_0=1.0\n#mu_1=7\n8\t2\n2\t1\n", 1),
        ("# MU_1 = 7,\n# mu_0 = 1.0,\n,a,theirs\na,8,2\ntheirs,2,1", 1),
        ("Forecast of 2027\na 8 2\ntheirs 2 1\n", 0),
    ],
)
def test_the_reference_may_be_a_fisher_matrix(tmp_path, text, mean):
    fisher = np.array([[8.0, 2], [2, 1]])
    (path := tmp_path / "fisher.txt").write_text(text)
    found = fb.explain(linear([3, 0, 0, 0]), reference=path, on=["a"], systematic="a")
    assert found.tension_sigma == pytest.approx((3 - mean) / np.sqrt(OWN[0, 0] + np.linalg.inv(fisher)[0, 0]), abs=0.03)
    assert any("fiducial point" in notice for notice in found.notices) == (not mean)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# omegam ns\n1e-4 0\n0 1e-5\n", "entries of a covariance"),
        ("# a b\n4 1\n1 3\n", "could be a Fisher matrix or a covariance"),
        ("4 1\n1 3\n", "without names"),
        ("# omegam ns\n#mu_1=0.3\n#mu_2=1\n400 1\n1 300\n", "from #mu_0=VALUE to #mu_1=VALUE"),
        ("# omegam ns\n#mu_0=0.3\n400 1\n1 300\n", "one line for each column"),
        ("# omegam ns\n#mu_0=0.3\n#mu_1=0.8.5\n400 1\n1 300\n", "mu_1"),
        ("# omegam ns\n400 90\n0 300\n", "not symmetric"),
        ("# omegam ns\n400 0\n0 0\n", "diagonal entry for ns"),
        (",omegam,ns\nns,400,1\nomegam,1,300\n", "Make them agree"),
        ("# omegam ns\n4 9\n9 3\n", "negative eigenvalue"),
        ("# omegam ns\n4 4\n4 4\n", "cannot be inverted"),
        ("# omegam ns\n400 1\n1 300\n", "none of this analysis's parameters"),
    ],
)
def test_a_matrix_that_may_not_be_a_fisher_matrix_is_refused(tmp_path, text, message):
    (path := tmp_path / "matrix.txt").write_text(text)
    with pytest.raises(FisherBiasError, match=message):
        fb.explain(linear(np.zeros(4)), reference=path, systematic="a")


@pytest.mark.parametrize("seed", range(3))
def test_a_response_that_saturates_gives_a_limit(seed):
    info = toy(lambda x, a: [x + 4 * np.tanh(a)], [5], {"x": flat(0, 50), "a": 0})
    found = fb.explain(info, reference={"x": (0, 1)}, systematic="a", prior={"a": (0, 2)}, seed=seed)["a"]
    a = np.linspace(-10, 10, 20001)
    below = np.cumsum(stats.norm.pdf(5 - 4 * np.tanh(a), 0, 2**0.5))
    assert np.interp(found.limits["a"]["lower"], a, below / below[-1]) == pytest.approx(0.32, abs=0.08)
    chi2 = (5 - 4 * np.tanh(a)) ** 2 / 2
    assert found.prior_distance_sigma == pytest.approx(np.sqrt(np.min(chi2 + a**2 / 4) - chi2.min()), abs=0.05)


def test_a_wide_prior_on_a_parameter_without_a_range_is_not_cut():
    info = toy(lambda x, a: [x + 0.2 * a], [5], {"x": flat(0, 200), "a": 0})
    found = fb.explain(info, reference={"x": (0, 1)}, systematic="a", prior={"a": (0, 20)})["a"]
    assert found.tension_marginalised_sigma == pytest.approx(5 / 18**0.5, abs=0.07)
    assert found.ln_evidence == pytest.approx(np.diff(stats.norm.logpdf(5, 0, np.sqrt([2, 18])))[0], abs=0.05)


@pytest.mark.parametrize("observed", [None, {"x": (2, 0.5**0.5), "y": (0, 0.5**0.5)}])
def test_a_prior_that_a_second_input_shares_counts_once(observed):
    """The reference knows y from that prior alone, so it cannot disagree in it."""
    normal = {"prior": {"dist": "norm", "loc": 0, "scale": 1}, "ref": 0}
    ours = toy(lambda x, y, psi: [x + psi, y], [4, 0], {"x": normal, "y": normal, "psi": 0})
    theirs = {"likelihood": {"theirs": "lambda x, y: -0.5 * (x + 2) ** 2"}, "params": {"x": normal, "y": normal}}
    found = fb.explain(ours, observed=observed, reference=theirs, on=["x", "y"], systematic="psi", seed=1)
    assert dict(found.tension_by_parameter) == pytest.approx({"x": 4 / 1.5**0.5, "y": 0}, abs=0.15)


@pytest.mark.parametrize("is_reference", [True, False])
def test_the_tail_of_a_skewed_chain_has_an_honest_error_and_its_own_best_fit(is_reference):
    skewed = MCSamples(samples=stats.gamma(3).rvs((20000, 1), random_state=0), names=["x"], sampler="nested")

    def against(value):
        sides = {"reference": skewed} if is_reference else {"observed": skewed, "reference": {"x": (value, 0.3)}}
        info = toy(lambda x: [x], [value], {"x": flat(5, 50)}, np.array([[0.09]]))
        return fb.explain(info, **sides, on=["x"], systematic="x")

    x = np.linspace(1e-3, 30, 30000)
    far, near = against(14), against(10)
    exact = counted(gaussian_filter(stats.gamma(3).pdf(x), 300, mode="constant"), 13999)
    assert abs(far.tension_sigma - exact) < 2 * far.monte_carlo["tension"]["parameter_shift"] < 1.5
    assert [any("beyond the last samples" in n for n in each.notices) for each in (far, near)] == [True, False]
    chi2 = -2 * stats.gamma(3).logpdf(x)
    assert near.tension["best_fit"] == pytest.approx(np.sqrt(np.min(chi2 + (x - 10) ** 2 / 0.09) - chi2.min()), abs=0.2)


def chain_under_prior(folder, mean, sigma, prior, rows):
    """A Cobaya chain of x with exactly these moments, sampled under the Gaussian `prior`."""
    x = stats.norm.ppf((np.random.default_rng(0).permutation(rows) + 0.5) / rows)
    np.savetxt(
        folder / "c.1.txt", np.c_[np.ones(rows), x**2, mean + sigma * x / x.std()], header="weight minuslogpost x"
    )
    given = {
        "params": {"x": {"prior": {"dist": "norm", "loc": prior[0], "scale": prior[1]}}},
        "sampler": {"mcmc": None},
    }
    (folder / "c.updated.yaml").write_text(yaml.safe_dump(given))
    return folder / "c"


@pytest.mark.parametrize("best_fits", [False, True])
def test_weak_data_that_lie_far_off_stay_when_a_shared_prior_is_taken_out(tmp_path, best_fits):
    variance = 1 / (1 + 2.2**-2)
    theirs = chain_under_prior(tmp_path, -10 * variance / 2.2**2, variance**0.5, (0, 1), 400)
    ours = toy(lambda x: [x / 0.5], [4], {"x": {"prior": {"dist": "norm", "loc": 0, "scale": 1}, "ref": 0}})
    found = fb.explain(ours, reference=theirs, burn_in=0, on=["x"], systematic="x", best_fits=best_fits)
    assert found.tension_sigma == pytest.approx(11.6 / np.sqrt(0.2 + 2.2**2), abs=0.1)
    assert any("counts once" in notice for notice in found.notices)


def test_priors_on_a_tiny_parameter_are_shared_only_if_they_are_equal(tmp_path):
    theirs = chain_under_prior(tmp_path, 2.5e-9, 0.05e-9, (2e-9, 1e-9), 400)
    prior = {"prior": {"dist": "norm", "loc": 2.1e-9, "scale": 0.12e-9}, "ref": 2.1e-9}
    ours = toy(lambda x: [x / 0.12e-9], [17.5], {"x": prior})
    found = fb.explain(ours, reference=theirs, burn_in=0, on=["x"], systematic="x")
    assert found.tension_sigma == pytest.approx(0.4 / np.sqrt(0.12**2 / 2 + 0.05**2), abs=0.05)


def test_a_parameter_without_tension_does_not_hide_an_extrapolated_tail():
    draws = np.c_[stats.gamma(3).rvs(20000, random_state=0), stats.norm(0, 0.1).rvs(20000, random_state=1)]
    info = toy(lambda x, y: [x, y], [0, 0], {"x": flat(5, 50), "y": flat(0, 50)})
    observed = MCSamples(samples=draws, names=["x", "y"], sampler="nested")
    found = fb.explain(info, observed=observed, reference={"x": (18, 0.3), "y": (0, 1)}, on=["x", "y"], systematic="x")
    assert abs(found.tension_sigma - 4.35) < 2 * found.monte_carlo["tension"]["parameter_shift"]


def test_a_peak_near_the_end_of_the_range_keeps_its_mode_and_its_distance_from_the_prior():
    info = toy(lambda x, a: [x + a / 2], [4.25], {"x": flat(0, 50), "a": 0})
    found = fb.explain(info, reference={"x": (0, 0.01)}, systematic="a", prior={"a": (0, 2)})["a"]
    assert found.limits["a"]
    assert found.value["a"] == pytest.approx(8.5, abs=0.4)
    assert found.prior_distance_sigma == pytest.approx(8.5 / 8**0.5, abs=0.05)


def test_blinding_covers_the_data_of_a_second_input():
    theirs = {"likelihood": {"theirs": "lambda a: -0.5 * (a - 3) ** 2"}, "params": {"a": flat(0, 20)}}
    settings = {"shift": {"a": 1.0}, "systematic": "a", "blind": True}
    assert not fb.explain(linear(np.zeros(4)), reference={"a": (3, 1)}, **settings).withheld
    assert fb.explain(linear(np.zeros(4)), reference=theirs, **settings).withheld


def test_planck_has_its_published_derived_parameters():
    planck = read_posterior("Planck2018")
    mean, covariance = planck.marginal(["S8", "omch2"])
    assert mean == pytest.approx([0.832, 0.1200], abs=6e-4)
    assert np.sqrt(covariance.diagonal()) == pytest.approx([0.013, 0.0012], rel=0.04)
    assert np.linalg.eigvalsh(planck.marginal(["omegam", "H0", "ombh2", "sigma8", "ns", "logA", "tau"])[1]).min() > 0
    assert "1807.06209" in planck.notices[0]


def test_a_result_keeps_its_numbers_when_saved_and_best_fits_remain(tmp_path):
    settings = {"reference": {"a": (0, 0.5), "b": (0, 1)}, "systematic": "psi", "prior": {"psi": (0, 3)}}
    found = fb.explain(linear([4, 0, 1, 0]), output=tmp_path / "run", **settings)
    (saved,) = tmp_path.glob("*.json")
    assert fb.load_result(saved).to_dict() == found.to_dict()
    assert str(fb.load_result(saved)) == str(found)
    assert saved.with_suffix(".md").read_text().startswith(f"The tension is {found.tension_sigma:.1f}σ in a, b.")
    fitted = fb.explain(linear([4, 0, 1, 0]), best_fits=True, **settings)
    assert (fitted.method, fitted.candidates[0].relief) == ("best_fit", None)
    assert fitted.candidates[0].ln_evidence == pytest.approx(found.candidates[0].ln_evidence, abs=0.03)
    assert "from best fits" in fitted.headline()


def test_without_a_surrogate_the_result_says_that_it_is_from_best_fits():
    found = fb.explain(quick(), reference={"sigma8": (0.8, 0.01)}, systematic="m_5", exact=True)
    assert found.method == "best_fit"
    assert "from best fits" in found.headline()
    assert "--observed" in found.notices[0]


@given(st.integers(0, 10**6), st.integers(1, 4))
def test_measures_do_not_depend_on_the_basis_or_on_which_side_is_which(seed, size):
    generator = np.random.default_rng(seed)
    roots, means = generator.normal(size=(3, size, size)) + 3 * np.eye(size), 6 * generator.normal(size=(2, size))
    sides = [
        [
            GaussianMixture.single(change @ mean, change @ r @ r.T @ change.T)
            for mean, r in zip(means, roots, strict=False)
        ]
        for change in (np.eye(size), roots[2])
    ]
    expected = measures_of_densities(*sides[0])["gaussian"]
    assert measures_of_densities(*sides[1][::-1]) == pytest.approx(dict.fromkeys(MEASURES, expected), abs=1e-3)


@pytest.mark.parametrize("sigma", [0.5, 1.5, 2.5, 4, 8])
def test_counting_gives_a_gaussian_in_two_halves_its_closed_form(sigma):
    means = np.tile([np.sqrt(stats.chi2.isf(2 * stats.norm.sf(sigma), 2)), 0], (2, 1))
    halves = GaussianMixture(np.full(2, 0.5), means, np.array([np.eye(2)] * 2))
    assert parameter_shift(halves) == pytest.approx(sigma, abs=0.03)


@given(st.integers(0, 1000))
def test_weighted_samples_of_a_gaussian_stay_one_gaussian(seed):
    points = 1.5 * np.random.default_rng(seed).normal(size=(1500, 2))
    assert len(fit_mixture(points, np.exp(-np.sum(points**2, axis=1) * (1 - 1 / 2.25) / 2)).weights) == 1


@pytest.mark.parametrize(
    ("distribution", "ends", "expected"),
    [
        (stats.norm(2, 3), (-100, 100), (2, -1, 5)),
        (stats.gamma(5), (0, 100), (4, 2.32, 6.35)),
        (stats.halfnorm(), (0, 100), (0, 0, 1)),
        (stats.uniform(1, 2), (1, 3), (None, 1, 3)),
    ],
)
def test_a_marginal_has_its_mode_and_its_interval_of_highest_density(distribution, ends, expected):
    values = distribution.ppf((np.arange(2000) + 0.5) / 2000)
    found = marginal(values, np.ones(2000), *ends, 2000)
    assert (found.low, found.high) == pytest.approx(expected[1:], abs=0.12 * distribution.std())
    assert expected[0] is None or found.mode == pytest.approx(expected[0], abs=0.2 * distribution.std())
