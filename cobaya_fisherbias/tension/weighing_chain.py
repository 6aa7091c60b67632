"""A candidate's posteriors where the observed side is somebody's result, which the systematic moves as a whole.

With D the density of observed minus reference, and s(ψ) the shift that ψ causes, ψ has the likelihood D(s(ψ)).
"""

from collections.abc import Sequence

import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.stats import truncnorm

from ..arrays import Array
from ..inference.draws import NO_SHARING, Sample
from ..inference.following import Follower
from ..inference.gaussian_mixture import GaussianMixture
from ..inference.importance import ImportanceSampler
from ..inference.least_squares import Minimum, Objective
from ..inference.prior import Prior
from ..inference.region import fixed_points
from ..inference.tension_measures import measures_of_densities, parameter_shift_error
from .densities import Measured, Side, Tension, as_residuals, ln_bound, pooled_effective, shift_between
from .estimates import Estimate
from .problems import ShiftProblem, Sides
from .shifts import Shifter
from .ties import reference_likelihood
from .weighing import Freed, Needed, Weighing, ln_norm

# Fits at which s(ψ) is known, over the amplitudes' prior and again around the value needed: for one amplitude, and for
# more. They are drawn this many times wider, so that they enclose the samples.
_NODES, _WIDENED = (4, 8, 16), 2.0
_SAME_NODE = 0.02  # of the distance over which nodes are drawn: fits that are nearer would only interpolate their noise
_CHEAP = 8  # so many times more samples are taken than were asked for, since they need no model
_POINTS = 4096


def tension_of_summaries(problem: ShiftProblem, sides: Sides) -> Tension:
    """The tension between a given result, or a given shift, and the reference."""
    assert sides.reference is not None
    names = problem.frame.names
    reference = reference_likelihood(problem.frame.assumed.model.prior, names, sides.reference)
    given = GaussianMixture.single(problem.reference_values + problem.shift, problem.observed_covariance)
    observed = Side.of(sides.observed, names) if sides.observed else Side(given)
    effective, found = pooled_effective(observed, reference), measures_of_densities(observed.density, reference.density)
    measures = {name: Measured(sigma, parameter_shift_error(sigma, effective)) for name, sigma in found.items()}
    return Tension(measures, observed, reference, sides.observed)


class ChainWeigher:
    """The `Weigher` whose s(ψ) is interpolated between fits to noiseless vectors. `found` holds the first answer."""

    def __init__(self, problem: ShiftProblem, tension: Tension, shifter: Shifter, found: Estimate, seed: int):
        self._problem, self._tension, self._shifter, self._seed = problem, tension, shifter, seed
        self._difference, hypothesis = tension.observed.density.minus(tension.reference.density), shifter.hypothesis
        self._interpolate(found)
        self._freed = self._follower(hypothesis.prior, found.under_prior) if hypothesis.prior else None
        self._range = hypothesis.term_priors if found.uses_prior else hypothesis.search
        self._needed = self._freed if self._freed and found.uses_prior else self._follower(self._range, found.free)

    def _interpolate(self, found: Estimate) -> None:
        hypothesis, size = self._shifter.hypothesis, len(found.amplitudes)
        search, unit = hypothesis.search, fixed_points(_NODES[min(size, len(_NODES)) - 1] << (size // 8), size)
        sigma = np.minimum(np.sqrt(found.covariance.diagonal()), search.upper - search.lower)
        regions = [(each.x, sigma) for each in (found.under_prior if found.uses_prior else found.free)]
        regions += [(prior.mean, prior.sigma)] if (prior := hypothesis.prior) else []
        self._scale, nodes = np.max([width for _, width in regions], axis=0), [found.amplitudes]
        for centre, width in regions:
            for node in (centre, *_between(search, centre, _WIDENED * width, unit)):
                if np.linalg.norm((nodes - node) / width, axis=1).min() > _SAME_NODE:
                    nodes.append(node)
        shifts = np.array([self._problem.caused_shift(self._shifter, node).shift for node in nodes])
        is_known = np.isfinite(shifts).all(axis=1)
        self._spline = RBFInterpolator(np.array(nodes)[is_known] / self._scale, shifts[is_known], kernel="cubic")

    def _shift(self, amplitudes: Array) -> Array:
        return self._spline(amplitudes / self._scale)

    def _follower(self, amplitudes: Prior, minima: Sequence[Minimum]) -> Follower:
        objective = Objective(lambda points: as_residuals(self._difference, self._shift(points)), amplitudes)
        sampler = ImportanceSampler(
            objective, minima, np.ones(len(amplitudes.names), bool), np.random.default_rng(self._seed)
        )
        sampler.sample(0)
        return Follower(objective, None, sampler.proposal, sampler.trailing, NO_SHARING, self._seed)

    def __call__(self, effective: float) -> Weighing:
        observed, reference = self._tension.observed, self._tension.reference
        needed = Needed.of(sample := self._needed.sample(_CHEAP * effective), self._range)
        caused = self._problem.caused_shift(self._shifter, needed.amplitudes)
        return Weighing(
            needed=needed,
            freed=self._marginalised(self._freed.sample(_CHEAP * effective)) if self._freed else None,
            left=shift_between(Side(observed.density.shifted(-caused.shift), observed.effective), reference),
            misfit=0.0,
            shift=caused.shift,
            effective=sample.effective,
            visited=[np.append(self._problem.frame.reference, needed.amplitudes)],
            fitted=[caused.fit],
        )

    def _marginalised(self, sample: Sample) -> Freed:
        prior, observed = self._shifter.hypothesis.term_priors, self._tension.observed
        size, parts = observed.density.size, len(observed.density.weights)
        amplitudes = _between(prior, prior.mean, prior.sigma, fixed_points(_POINTS, size + len(prior.names))[:, size:])
        points, weights = observed.density.points(_POINTS, size + len(prior.names))
        widened = Side.of_samples(points - np.tile(self._shift(amplitudes), (parts, 1)), weights)
        at_zero = Measured(sample.ln_integral + ln_bound(self._difference), sample.ln_integral_error).minus(
            ln_norm(prior)
        )
        without = Measured(self._difference.ln_density(np.zeros((1, size)))[0], 0.0)
        tension = shift_between(Side(widened.density, observed.effective), self._tension.reference, at_zero)
        # A summary cannot say how well its data were fitted.
        return Freed(tension, at_zero.minus(without), Measured(0.0, 0.0))


def _between(bounds: Prior, mean: Array, sigma: Array, unit: Array) -> Array:
    """The quantiles `unit` of independent Gaussians that are cut at the `bounds`."""
    return truncnorm.ppf(unit, (bounds.lower - mean) / sigma, (bounds.upper - mean) / sigma, mean, sigma)
