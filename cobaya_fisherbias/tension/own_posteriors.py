"""The two posteriors without a systematic: of the input's own data, and of those together with the reference."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError
from ..formats.posteriors import Posterior
from ..inference.draws import Sample, Trailing
from ..inference.following import Follower
from ..inference.gaussian import inverse, significance
from ..inference.gaussian_mixture import GaussianMixture
from ..inference.importance import ImportanceSampler, sample_all
from ..inference.least_squares import Minimum, Objective, laplace, minimise
from ..inference.mixture import Mixture
from ..inference.modes import find_modes, landmarks_among
from ..inference.prior import Prior
from ..inference.proposal import weighted_moments
from ..inference.tension_measures import gaussian_shift, mean_chi2, parameter_shift_error, suspiciousness
from ..parallel import side_by_side
from ..starts import least_starts
from ..surrogate.emulation import Emulation
from ..surrogate.training import MAPPED, train_on
from ..systematics.emulating import span_systematics
from .bases import Base, Target, ln_at_zero, ln_integral, sharing_of
from .centring import off_the_edges
from .densities import Measured, Side, Tension, ln_bound, pooled_effective, shift_between
from .from_data import problem_from_data
from .problems import DataProblem, Sides, Start
from .ties import reference_likelihood, root_precision

# Effective samples of the data alone, which give means to 0.02σ, and of the joint posterior, which gives one evidence.
_OWN, _JOINT = 2000, 1000
_FEWEST = 200  # effective samples, with which a tension is still good to 0.15σ
_TOLERANCE = 0.1  # the surrogate's rms error in χ², which moves a tension of 2σ by under 0.03σ
_MOST_RUNS = 600
_TO_FIND_PEAK = 4096  # points for each of a mixture's components


@dataclass(frozen=True, eq=False)
class OwnPosteriors:
    """The posterior of the data `alone`, the `joint` one, their best fits' `problem`, and the `tension`."""

    alone: Base
    joint: Base
    problem: DataProblem
    tension: Tension


def own_posteriors(emulation: Emulation, sides: Sides, start: Start, seed: int) -> OwnPosteriors:
    """Find the modes of both, map them, train the surrogate on them, and sample them."""
    assert sides.reference is not None
    model, generator = emulation.on_surrogate(emulation.model), np.random.default_rng(seed)
    starts, of_data = least_starts(model, for_posterior=True), model.objective()
    own = find_modes(of_data, minimise(of_data, model.centre if start.observed is None else start.observed), starts)
    problem = problem_from_data(model, sides, replace(start, observed=own.minima[0].x, has_tried_modes=True))
    reference = reference_likelihood(model.prior, problem.frame.names, sides.reference)
    together = _joint_minima(problem, reference.density, starts)
    targets, assumed = (Target(problem, None), Target(problem, reference.density)), problem.frame.assumed
    alone = [
        _with_rows(each, len(problem.shift)) for each in landmarks_among(model.prior, [problem.own, *own.landmarks])
    ]
    samplers = [
        ImportanceSampler(
            target.objective(assumed, assumed.search), minima, model.is_cosmological, drawing, sharing_of(model)
        )
        for target, minima, drawing in zip(targets, (alone, together), generator.spawn(2), strict=True)
    ]
    try:
        _map(emulation, samplers, generator)
    except FisherBiasError as error:
        raise FisherBiasError(f"The posteriors could not be sampled. {error} --best-fits needs no samples.") from error
    if emulation.active:
        span_systematics(emulation, together[0].x)
    problem = problem_from_data(model, sides, replace(problem.start, reference=together[0].x))
    trained, sizes = [replace(each, problem=problem) for each in targets], (_OWN, _JOINT)
    sampled = side_by_side(lambda side: _sampled(trained[side], samplers[side], sizes[side], seed), range(2))
    own_base, joint_base = (_base(trained[side], samplers[side].trailing, *sampled[side]) for side in range(2))
    return OwnPosteriors(
        own_base, joint_base, problem, _tension(problem, own_base.sample, joint_base.sample, reference)
    )


def _map(emulation: Emulation, samplers: Sequence[ImportanceSampler], generator: np.random.Generator) -> None:
    """Let the samplers learn their proposals, and any surrogate their posteriors."""
    if emulation.active:
        train_on(emulation, samplers, _TOLERANCE, _MOST_RUNS, generator)
    else:
        sample_all(samplers, MAPPED)


def _with_rows(minimum: Minimum, count: int) -> Minimum:
    """A minimum of the data alone, with the reference's residuals as further ones that are always 0."""
    return replace(minimum, jacobian=np.pad(minimum.jacobian, [(0, count), (0, 0)]))


def _joint_minima(problem: DataProblem, reference: GaussianMixture, starts: int) -> list[Minimum]:
    """Where the joint posterior has its modes: those with the reference as one Gaussian, and with each of its own."""
    assumed = problem.frame.assumed

    def tied_to(centre: Array, root: Array) -> Objective:
        return replace(problem.tie, centre=centre, root=root).objective(
            problem.frame, assumed, problem.data, assumed.search
        )

    found = find_modes(tied_to(problem.tie.centre, problem.tie.root), problem.joint, starts).landmarks
    if len(reference.weights) == 1:
        return found
    exact = Target(problem, reference).objective(assumed, assumed.search)
    for mean, covariance in zip(reference.means, reference.covariances, strict=True):
        found.append(minimise(tied_to(mean, root_precision(inverse(covariance))), problem.joint.x))
    values = exact.evaluate(np.array([each.x for each in found]))[1]
    return landmarks_among(exact.prior, [replace(each, value=q) for each, q in zip(found, values, strict=True)])


def _sampled(target: Target, sampler: ImportanceSampler, effective: float, seed: int) -> tuple[Sample, Mixture]:
    """A sample on the trained surrogate, with the compared parameters as its records, and a map of it."""
    assumed = target.problem.frame.assumed
    objective, sharing = target.objective(assumed, assumed.search), sharing_of(assumed.model, is_mapped=True)
    follower = Follower(objective, target.recording(assumed), sampler.proposal, sampler.trailing, sharing, seed)
    if (sample := follower.sample(effective)).effective < _FEWEST:
        raise FisherBiasError(
            f"A posterior without any systematic has only {sample.effective:.0f} effective samples. Try another "
            "--seed, narrow the widest priors, or use --best-fits."
        )
    return sample, follower.best_map()


def _base(target: Target, trailing: Trailing, sample: Sample, proposal: Mixture) -> Base:
    problem, assumed, prior = target.problem, target.problem.frame.assumed, target.problem.tie.prior
    tie = replace(problem.tie if target.reference else problem.tie.untied(prior), centred=True)
    largest = proposal.parts[proposal.shares.argmax()].arrays
    start = off_the_edges(prior, prior.wrap(np.average(largest["points"], axis=0, weights=largest["weights"])))
    centred = tie.objective(problem.frame, assumed, problem.data, assumed.search)
    is_possible = np.isfinite(centred.evaluate(start[None])[1][0])
    fit = minimise(centred, start if is_possible else prior.wrap(sample.points[sample.costs.argmin()]))
    centred_problem = replace(problem, tie=tie, joint=fit, before=fit.value)
    return Base(target, proposal, trailing, sample, centred_problem, laplace(fit, prior)[0])


def _tension(problem: DataProblem, alone: Sample, joint: Sample, reference: Side) -> Tension:
    prior, names = problem.tie.prior, tuple(problem.frame.names)
    observed, is_felt = Side.of_records(alone), alone.weights > 0
    gaussian = gaussian_shift(*observed.density.minus(reference.density).moments())
    own_part = mean_chi2(reference.density, reference.density) + 2 * ln_bound(reference.density)
    gap = _mean_chi2(joint, prior).minus(_mean_chi2(alone, prior)).minus(Measured(own_part, 0))
    low, suspicious, high = (suspiciousness(gap.value + sign * gap.error, problem.dof) for sign in (-1, 0, 1))
    measures = {
        "parameter_shift": shift_between(
            observed, reference, ln_at_zero(ln_integral(joint), ln_integral(alone), reference)
        ),
        "gaussian": Measured(gaussian, parameter_shift_error(gaussian, pooled_effective(observed, reference))),
        "best_fit": Measured(_by_best_fits(problem, joint, reference.density), 0.0),
        "suspiciousness": Measured(suspicious, (high - low) / 2),
    }
    points, weights = alone.records[is_felt], alone.weights[is_felt]
    moments = weighted_moments(points, weights)
    shown = Posterior("posterior", names, *moments, {}, frozenset(names), samples=points, weights=weights)
    return Tension(measures, observed, reference, shown)


def _by_best_fits(problem: DataProblem, joint: Sample, reference: GaussianMixture) -> float:
    """The problem's tension, which takes the reference as one Gaussian, or else that with its true density."""
    if len(reference.weights) == 1:
        return problem.tension
    assumed, best = problem.frame.assumed, problem.tie.prior.wrap(joint.points[joint.costs.argmin()])
    together = minimise(Target(problem, reference).objective(assumed, assumed.search), best).value
    own_least = 2 * (ln_bound(reference) - reference.ln_density(reference.points(_TO_FIND_PEAK)[0]).max())
    return significance(together - problem.floor - own_least, problem.dof)


def _mean_chi2(sample: Sample, prior: Prior) -> Measured:
    """⟨−2 ln L⟩, without the prior."""
    is_felt = sample.weights > 0
    weights, chi2 = sample.weights[is_felt], sample.costs[is_felt] - prior.cost(prior.wrap(sample.points[is_felt]))
    mean = weights @ chi2
    return Measured(float(mean), float(np.linalg.norm(weights * (chi2 - mean))))
