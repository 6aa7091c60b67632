"""A posterior that differs little from one that is mapped already: its map, moved, serves as the proposal."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import entr, softmax
from scipy.stats import qmc

from ..arrays import Array
from ..errors import FisherBiasError
from .adaptation import refitted, thinned
from .draws import Draws, Recording, Sample, Sharing, Trailing
from .gaussian import draw_between, inverse
from .importance import NARROWEST, ImportanceSampler
from .least_squares import Minimum, Objective, laplace, unrolled
from .mixture import Mixture
from .prior import Prior
from .proposal import effective_size, weighted_moments
from .transport import Transport

_WIDER = 1.15  # the further parameters' first draws, against Laplace's errors, which may be too small
_TO_FIT = 2000  # points of each moved part
_LEAST_POINTS, _LEAST_GROUPS, _MOST_GROUPS = 512, 128, 4096  # in a round; powers of 2, as quasi-random points need
_MOST_DRAWN = 100  # groups, for each effective one that is wanted
_MOST_PROPOSALS = 30  # each is evaluated at every point, and a posterior that can be followed needs ten at most
# A proposal is off if a mean lies this many σ from its own, or a width is larger by this share. Each is allowed so many
# of its own sampling errors too.
_SHIFTED, _GROWN, _SAMPLING_ERRORS = 0.4, 0.15, 2.5
_OUTGROWN = 0.3  # no sample is final while a width is larger than every proposal's by this share
_HOPELESS = 0.03  # of the draws: a proposal whose perplexity stays lower after a refit is of another posterior
_COST_OF_A_MAP = 4000  # groups: a proposal that is as poor after so many will not mend
_GOOD_ENOUGH = 0.5  # of the draws: with so many effective ones, a refit is more often worse than better
_WORTH_A_TRIAL = 4  # least rounds that must still lie ahead
_MORE_KNOWN, _MORE_DRAWN = 2, 1.5  # the factors by which the effective points, or all, grow before the next change
_LOST = 10  # effective groups: with fewer, a proposal is refitted after every round
_TEMPERED = 150  # effective groups, up to which uneven weights are tempered for a refit


def moved_map(
    base: Mixture, origin: Array, minima: Sequence[Minimum], prior: Prior, sharing: Sharing, seed: int
) -> Mixture:
    """The map `base`, moved as its central fit `origin` is moved to each of the `minima`.

    Those may have further parameters after the base's own. The others follow them as in the Gaussian around each
    minimum. `prior` is that of all.
    """
    generator, size, parts, shares = np.random.default_rng(seed), len(origin), [], []
    gaussians = [laplace(each, prior) for each in minima]
    ln_masses = [np.linalg.slogdet(c)[1] / 2 - each.value / 2 for each, (_, c) in zip(minima, gaussians, strict=True)]
    # A Gaussian can misjudge a mode's mass by far, so the shares start nearer to even.
    for (mean, covariance), mass in zip(gaussians, softmax(np.array(ln_masses) / 2) + 0.1, strict=True):
        precision = inverse(covariance[size:, size:])
        response = covariance[:size, size:] @ precision
        ends = np.array([prior.lower, prior.upper])[:, size:]
        low, high = ends - mean[size:]
        for part, share in zip(base.parts, base.shares, strict=True):
            points, weights = thinned(part.arrays["points"], part.arrays["weights"], _TO_FIT)
            pulls, unit = np.zeros((len(points), len(precision))), generator.random((len(points), len(precision)))
            offsets = draw_between(precision / _WIDER**2, pulls, pulls[0], low, high, unit)[0]
            moved = part.moved(points, origin, mean[:size], offsets @ response.T)
            parts.append(_extended(part, np.hstack([moved, mean[size:] + offsets]), weights, ends, sharing))
            shares.append(share * mass)
    return Mixture(parts, np.array(shares))


def _extended(part: Transport, points: Array, weights: Array, ends: Array, sharing: Sharing) -> Transport:
    """A part fitted to points that have further parameters, with the bounds `ends` (2, further).

    Those come first in its order, after any that a group shares.
    """
    further = np.arange(len(part.lower), points.shape[1])
    changed = {
        "lower": np.append(part.lower, ends[0]),
        "upper": np.append(part.upper, ends[1]),
        "ends": np.hstack([part.ends, ends]),
        "order": np.insert(part.order, sharing.prefix(part.order), further),
    }
    if "starts" in part.arrays:
        changed["starts"] = np.append(part.arrays["starts"], np.full(len(further), np.nan))
    return part.refitted(points, weights, **changed)


class Follower:
    """Quasi-random importance sampling of an objective, from a `proposal` that is changed only where it proves off.

    A map that is fitted to a few hundred points can be worse than the one that drew them, so each gets a trial, and the
    closest goes on. If they find next to nothing, the posterior is mapped by the sampler from `afresh`.
    """

    def __init__(
        self,
        objective: Objective,
        recording: Recording | None,
        proposal: Mixture,
        trailing: Trailing,
        sharing: Sharing,
        seed: int,
        afresh: Callable[[], ImportanceSampler] | None = None,
    ):
        wrap = objective.prior.wrap
        self._objective, self._recording = objective, (lambda points: recording(wrap(points))) if recording else None
        self._sharing, self._afresh, self._generator = sharing, afresh, np.random.default_rng(seed)
        self._least_round = max(_LEAST_POINTS // sharing.group, _LEAST_GROUPS)
        self._begin(proposal, trailing)

    def _begin(self, proposal: Mixture, trailing: Trailing) -> None:
        first = proposal.parts[0]
        with np.errstate(invalid="ignore"):  # only the middle of a periodic parameter counts
            objective = unrolled(self._objective, (first.lower + first.upper) / 2)
        self.proposal, self._draws = proposal, Draws(objective, trailing, self._sharing, self._recording)
        self._waiting, self._known_at_change, self._drawn_at_change = [proposal], 0.0, 0
        self._closeness: dict[Mixture, list[float]] = {}

    def sample(self, effective: float) -> Sample:
        """At least `effective` points, those of earlier calls included; fewer only if the posterior defies the map."""
        while (drawn := len(self._draws)) < _MOST_DRAWN * effective and len(self._closeness) < _MOST_PROPOSALS:
            if self._waiting:
                self._draw(self._waiting.pop(), self._least_round)
            elif (known := self._draws.sample().effective) < effective:
                needed = min((effective / known - 1) * drawn, drawn / 2, _MOST_GROUPS)
                self._draw(self.proposal, max(self._least_round, 1 << int(np.log2(max(needed, 1)))))
            else:
                break
            if self._afresh and self._is_hopeless():
                sampler, self._afresh = self._afresh(), None
                sampler.sample(0)
                self._begin(sampler.proposal, sampler.trailing)
            elif not self._waiting:
                self._consider_changes(effective)
        if self._waiting and self._is_outgrown(*self._draws.for_refit()):
            raise FisherBiasError("A posterior kept growing beyond its samples. Narrow the widest priors.")
        return self._draws.sample()

    def best_map(self) -> Mixture:
        """The proposal refitted to all draws. With thousands of effective ones, that is closer than any before."""
        return refitted(self.proposal, *self._draws.for_refit(), _TEMPERED * self._sharing.group, prune=False)

    def _is_hopeless(self) -> bool:
        if (drawn := len(self._draws)) > _COST_OF_A_MAP:
            return self._draws.sample().effective < _HOPELESS * drawn
        return len(self._closeness) > 1 and max(map(max, self._closeness.values())) < _HOPELESS

    def _is_outgrown(self, points: Array, weights: Array) -> bool:
        known = effective_size(self._draws.of_groups(weights))
        return all(_mismatch(each, points, weights, known)[1] > _OUTGROWN for each in self._closeness)

    def _draw(self, proposal: Mixture, size: int) -> None:
        unit = qmc.Sobol(proposal.dimensions, seed=self._generator).random(size * self._sharing.group)
        weights = self._draws.add(proposal, unit, NARROWEST)
        # The weights' perplexity scatters far less than their effective size does.
        self._closeness.setdefault(proposal, []).append(float(np.exp(entr(weights).sum()) / size))
        self.proposal = max(self._closeness, key=lambda each: np.mean(self._closeness[each]))

    def _consider_changes(self, effective: float) -> None:
        """Put a better proposal up for trial, if this one is off or slow and more is known than at the last change."""
        points, weights = self._draws.for_refit()
        known = effective_size(self._draws.of_groups(weights))
        shift, growth = _mismatch(self.proposal, points, weights, known)
        is_off = shift > _SHIFTED or growth > _GROWN
        ahead = (effective / known - 1) * len(self._draws)
        is_slow = known < _GOOD_ENOUGH * len(self._draws) and ahead > _WORTH_A_TRIAL * self._least_round
        # Draws from far too narrow a proposal can look enough, and miss most of the posterior.
        is_lost = known < _LOST or self._is_outgrown(points, weights)
        # A rare heavy point sets `known` back, and only a proposal that covers its place takes that weight down again.
        is_due = known > _MORE_KNOWN * self._known_at_change or len(self._draws) > _MORE_DRAWN * self._drawn_at_change
        if not is_lost and not ((is_off or is_slow) and is_due):
            return
        self._known_at_change, self._drawn_at_change = known, len(self._draws)
        wanted = _TEMPERED * self._sharing.group
        self._waiting.append(refitted(self.proposal, points, weights, wanted, prune=False, reorder=False))


def _mismatch(proposal: Mixture, points: Array, weights: Array, effective: float) -> tuple[float, float]:
    """How far the weighted points lie beside those that the proposal was made for, in σ, and by what share they spread
    further, each in the worst parameter. What sampling could cause counts as 0.
    """
    leading = proposal.parts[0].order
    centre, width = (each[leading] for each in proposal.moments())
    mean, covariance = weighted_moments(points[:, leading], weights)
    found = np.max([np.abs(mean - centre) / width, np.sqrt(covariance.diagonal()) / width - 1], axis=1)
    shift, growth = found * (found > _SAMPLING_ERRORS / np.sqrt(effective))
    return shift, growth
