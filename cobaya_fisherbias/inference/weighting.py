"""The moments of a Gaussian times walls and priors of any shape, by importance sampling on fixed points.

Only the parameters that these priors or nearby bounds touch are sampled. The others follow by Gaussian algebra.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import eigh
from scipy.special import ndtri, softmax
from scipy.stats import uniform

from ..arrays import Array
from ..errors import FisherBiasError
from .gaussian import draw_between, inverse
from .prior import Marginal, Prior
from .proposal import Proposal, weighted_moments
from .region import fixed_points

Moments = tuple[Array, Array]  # a mean and a covariance

_NEAR = 4.5  # in σ: a bound further away changes no error by 1e-4
_NEGLIGIBLE = 0.02  # a departure of −2 ln p from a quadratic, over the whole posterior, that moves nothing by 0.01σ
_BROAD = 8  # one point in this many is drawn as widely as the likelihood allows, to find a prior's other modes
_ROUNDS = 30


@dataclass(frozen=True, eq=False)
class Gaussian:
    """exp(−Δᵀ precision Δ/2 + pullᵀΔ), with Δ = x − origin. The precision may be singular."""

    precision: Array
    pull: Array
    origin: Array

    def cost(self, points: Array) -> Array:
        """−2 ln of it at points (k, parameters)."""
        moves = points - self.origin
        return np.sum(moves * (moves @ self.precision - 2 * self.pull), axis=1)


def scatter(prior: Prior, mean: Array, covariance: Array) -> Array:
    """Points that reach about 4σ of a Gaussian in the parameters that costs or walls touch, clipped to the bounds."""
    index, points = np.flatnonzero(prior.is_shaped), np.tile(mean, (256, 1))
    block = covariance[np.ix_(index, index)]
    root = np.linalg.cholesky(block + 1e-12 * np.diag(block.diagonal()))
    points[:, index] += 1.5 * ndtri(fixed_points(256, len(index))) @ root.T
    return np.clip(points, prior.lower, prior.upper)


def departs(prior: Prior, stand_in: Gaussian, near: Array, far: Array) -> bool:
    """Whether the costs and walls differ from their `stand_in` at the points `near`, or allow more at those `far`."""
    points = np.vstack([near, far])
    excess = prior.shape_cost(points) - stand_in.cost(points)
    here, away = np.split(excess, [len(near)])
    return not (np.isfinite(here).all() and np.ptp(here) < _NEGLIGIBLE and np.all(away > here[0] - _NEGLIGIBLE))


def sampled_moments(
    gaussian: Gaussian, prior: Prior, start: Moments, broad: Moments, effective: int
) -> tuple[Array, Array, float]:
    """Mean and covariance of the `gaussian` times the prior's costs, within its bounds and walls.

    `start` holds an allowed point near the mode and a rough covariance, and `broad` the moments without costs or walls.
    The third value is the effective number of points, which is at least `effective` unless the posterior is contorted.
    """
    sampled = prior.is_shaped | near_bounds(prior, *start)
    while True:
        mean, covariance, reached = _moments_on(sampled, gaussian, prior, start, broad, effective)
        wider = sampled | near_bounds(prior, mean, covariance)
        if np.array_equal(wider, sampled):
            return mean, covariance, reached
        sampled = wider


def near_bounds(prior: Prior, mean: Array, covariance: Array, *, reach: float = _NEAR) -> Array:
    """The mask of parameters whose mean lies within `reach` σ of a bound."""
    return np.minimum(mean - prior.lower, prior.upper - mean) < reach * np.sqrt(covariance.diagonal())


def _moments_on(
    sampled: Array, gaussian: Gaussian, prior: Prior, start: Moments, broad: Moments, effective: int
) -> tuple[Array, Array, float]:
    """Sample the parameters in the mask, with the others marginalised as if they had no bounds."""
    distributions = {int(cost.indices[0]): cost.distribution for cost in prior.costs if isinstance(cost, Marginal)}
    # Parameters with a prior of their own shape come first, so that the others can follow them into its tails.
    shaped = np.array(sorted(np.flatnonzero(prior.is_shaped), key=lambda i: i not in distributions), int)
    index = np.append(shaped, np.flatnonzero(sampled & ~prior.is_shaped))
    rest, origin = np.flatnonzero(~sampled), gaussian.origin
    conditional = np.zeros_like(gaussian.precision)
    conditional[np.ix_(rest, rest)] = inverse(gaussian.precision[np.ix_(rest, rest)])
    follow = (np.eye(len(origin)) - conditional @ gaussian.precision)[:, index]
    marginal = Gaussian(follow.T @ gaussian.precision @ follow, follow.T @ gaussian.pull, origin[index])

    target = _Target(marginal, prior, index, len(shaped), start[0])
    if shaped.size:
        first, wide = (_proposal(moments, shaped, prior, distributions) for moments in (start, broad))
        weigh: Callable[[int], tuple[Array, Array]] = partial(
            target.weigh_mixture, _settle(target, first, wide, effective), wide
        )
    else:
        weigh = target.weigh_bounded
    for count in (2 * effective, 8 * effective, 32 * effective):
        points, ln_weights = weigh(count)
        if not np.isfinite(ln_weights).any():
            names = ", ".join(np.take(prior.names, shaped))
            raise FisherBiasError(f"The walls of the prior on {names} leave no posterior. Widen them.")
        # Bounds alone come only here to refine an estimate, which is not worth a larger sample.
        if _effective(weights := softmax(ln_weights)) >= (effective if shaped.size else effective / 8):
            break
    mean, covariance = weighted_moments(points, weights)
    shift = conditional @ gaussian.pull + follow @ (mean - origin[index])
    return origin + shift, conditional + follow @ covariance @ follow.T, _effective(weights)


def _proposal(moments: Moments, index: Array, prior: Prior, distributions: Mapping[int, Any]) -> Proposal:
    """One with these moments in the parameters at `index`, and a few draws from their own priors."""
    span = prior.upper - prior.lower
    known = {i: uniform(prior.lower[i], span[i]) for i in index if np.isfinite(span[i])} | dict(distributions)
    priors = {axis: known[i] for axis, i in enumerate(index) if i in known}
    mean, covariance = moments[0][index], moments[1][np.ix_(index, index)]
    shares = dict.fromkeys(priors, 0.5 / len(index))
    return Proposal(mean, covariance, prior.lower[index], prior.upper[index], priors, shares)


@dataclass(frozen=True, eq=False)
class _Target:
    """The posterior of the parameters at `index`: the first `lead` have costs or walls, and the others only bounds.

    `gaussian` is over those parameters. The allowed point `inside` fills in the rest for the prior.
    """

    gaussian: Gaussian
    prior: Prior
    index: Array
    lead: int
    inside: Array

    def weigh_bounded(self, count: int) -> tuple[Array, Array]:
        """Points and ln weights, if no parameter leads."""
        return self._complete(np.zeros((count, 0)), fixed_points(count, len(self.index)))

    def weigh_mixture(self, proposal: Proposal, wide: Proposal, count: int) -> tuple[Array, Array]:
        """Points whose leading parameters come from both proposals, and their ln weights against the mixture."""
        unit, few = fixed_points(count, len(self.index)), count // _BROAD
        leading = np.vstack([proposal.draw(unit[:, : self.lead]), wide.draw(unit[:few, : self.lead])])
        ln_density = np.logaddexp(proposal.ln_density(leading), wide.ln_density(leading) - np.log(_BROAD))
        points, ln_weights = self._complete(leading, np.vstack([unit, unit[:few]])[:, self.lead :])
        whole = np.tile(self.inside, (len(points), 1))
        whole[:, self.index] = points
        with np.errstate(invalid="ignore"):
            ln_weights = ln_weights - self.prior.shape_cost(whole) / 2 - ln_density
        return points, np.where(np.isfinite(ln_weights), ln_weights, -np.inf)

    def _complete(self, leading: Array, unit: Array) -> tuple[Array, Array]:
        """Draw the bounded parameters, given the `leading` ones. The ln weights are the Gaussian's over that draw's."""
        gaussian, lead = self.gaussian, self.lead
        origin, bounded = gaussian.origin[lead:], self.index[lead:]
        offsets, coupling = leading - gaussian.origin[:lead], gaussian.precision[:lead, lead:]
        pulls, typical = (gaussian.pull[lead:] - each @ coupling for each in (offsets, np.median(offsets, axis=0)))
        bounds = (self.prior.lower[bounded] - origin, self.prior.upper[bounded] - origin)
        moves, ln_density = draw_between(gaussian.precision[lead:, lead:], pulls, typical, *bounds, unit)
        points = np.hstack([leading, origin + moves])
        return points, -gaussian.cost(points) / 2 - ln_density


def _settle(target: _Target, proposal: Proposal, wide: Proposal, effective: int) -> Proposal:
    """Refit the proposal to its own weighted points until it stops changing."""
    trial = 2 ** int(np.log2(max(effective / 2, 400 * target.lead)))
    enough = trial // 20
    for _ in range(_ROUNDS):
        points, ln_weights = target.weigh_mixture(proposal, wide, trial)
        if np.isfinite(ln_weights).sum() < enough:
            proposal = replace(proposal, covariance=proposal.covariance / 10)
            continue
        # A few points must not decide the next proposal, so while they would, the largest weights are levelled.
        is_even = _effective(softmax(ln_weights)) >= enough
        levelled = ln_weights if is_even else np.minimum(ln_weights, np.sort(ln_weights)[-enough])
        before, proposal = proposal, proposal.fitted(points[:, : target.lead], softmax(levelled))
        growth = eigh(proposal.covariance, before.covariance + 1e-12 * np.diag(before.covariance.diagonal()))[0]
        if is_even and 0.4 < growth.min() <= growth.max() < 1.7:
            break
    return proposal


def _effective(weights: Array) -> float:
    return float(1 / np.sum(weights**2))
