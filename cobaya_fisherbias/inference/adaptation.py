"""Refitting a `Mixture` to weighted points, and giving it more parts where one cannot follow the posterior."""

import numpy as np
from scipy.optimize import brentq

from ..arrays import Array
from ..parallel import parallel_map
from .mixture import Mixture
from .proposal import effective_size
from .transport import Transport

MOST_PARTS = 8
_EVEN_SHARE = 0.15  # of the draws goes evenly to all parts, so that a light one keeps enough points to learn from
_WEIGHTLESS = 5e-4  # a part with less of the posterior changes no mean by 0.01σ, even from 20σ away
_WORTH_REORDERING = 0.05  # in nats, which is about the share of evaluations that it saves
_FEWEST_TO_SPLIT = 150  # effective points; each half must fit its own regressions
_MOST_REORDERED = 4  # of the last parameters, which are the tightest
_TO_COMPARE, _TO_FIT = 1000, 5000  # points


def tempered(weights: Array, wanted: float, membership: Array | float = 1.0) -> Array:
    """`membership` times the highest power ≤ 1 of the weights that leaves `wanted` effective points."""
    counts = membership * (weights > 0)
    wanted = min(wanted, effective_size(counts) / 2)
    if effective_size(counts * weights) >= wanted:
        return counts * weights
    return counts * weights ** brentq(lambda power: effective_size(counts * weights**power) - wanted, 1e-9, 1)


def refitted(
    mixture: Mixture, points: Array, weights: Array, wanted: float, *, prune: bool, reorder: bool = True
) -> Mixture:
    """One step of expectation and maximisation. Weights that leave under `wanted` effective points are tempered.

    With `prune`, parts that hold next to nothing of the posterior are dropped. To `reorder` the parameters
    of each takes most of the time.
    """
    memberships = mixture.memberships(points)
    masses = memberships @ weights / weights.sum()
    kept = np.flatnonzero((masses > _WEIGHTLESS * prune) & ((memberships * (weights > 0)).sum(axis=1) > 10))

    def refit(index: int) -> Transport:
        own = tempered(weights, max(wanted * mixture.shares[index], _FEWEST_TO_SPLIT / 2), memberships[index])
        typical = thinned(points, own, _TO_FIT)
        part = mixture.parts[index].refitted(*typical)
        return _reordered(part, *typical) if reorder else part

    return Mixture(parallel_map(refit, kept.tolist()), _shares(masses[kept]))


def _shares(masses: Array) -> Array:
    return (1 - _EVEN_SHARE) * masses / masses.sum() + _EVEN_SHARE / len(masses)


def _reordered(part: Transport, points: Array, weights: Array) -> Transport:
    """A parameter can bend only around those before it, so each is also tried in last place.

    There it mostly follows a ridge, which runs straight into its bounds. So it is tried without them too, and by its
    logarithm if it is positive.
    """
    order, trials = part.order, []
    for place in range(max(len(order) - _MOST_REORDERED, 0), len(order)):
        last, ends = order[place], np.array([part.lower, part.upper])
        trials.append({"order": np.append(np.delete(order, place), last), "ends": ends.copy()})
        if np.isfinite(ends[:, last]).all() and "starts" not in part.arrays:
            ends[:, last] = 0 if part.lower[last] > 0 else -np.inf, np.inf
            trials.append(trials[-1] | {"ends": ends})
    current, *entropies = (part.refitted(*thinned(points, weights), **trial).entropy for trial in ({}, *trials))
    if min(entropies) < current - _WORTH_REORDERING:
        return part.refitted(points, weights, **trials[int(np.argmin(entropies))])
    return part


def thinned(points: Array, weights: Array, count: int = _TO_COMPARE) -> tuple[Array, Array]:
    """At most `count` weighted points that stand for all, by systematic resampling."""
    rows = np.searchsorted(np.cumsum(weights), (np.arange(count) + 0.5) / count * weights.sum())
    rows, repeats = np.unique(rows, return_counts=True)
    return points[rows], repeats.astype(float)


def with_umbrella(mixture: Mixture, points: Array, weights: Array) -> Mixture:
    """The mixture with one more part over all the weighted points, which covers its tails and the gaps in it."""
    typical = thinned(points, np.sqrt(weights), _TO_FIT)
    umbrella = _reordered(mixture.parts[0].refitted(*typical), *typical)
    return Mixture([*mixture.parts, umbrella], np.append(mixture.shares, _EVEN_SHARE))


def covering(mixture: Mixture, points: Array, weights: Array) -> Mixture:
    """The mixture with one more part, for the few of its own draws that have turned out to carry much weight."""
    first = mixture.parts[0]
    # These are draws and not conditional modes, so their own scatter is the trailing parameters' spread.
    own = tempered(weights / weights.max(), 2 * _FEWEST_TO_SPLIT)
    part = first.refitted(points, own, spread=0 * first.arrays["spread"], ends=np.array([first.lower, first.upper]))
    return Mixture([*mixture.parts, part], np.append(mixture.shares, 0.3))


def split(mixture: Mixture, points: Array, weights: Array, wanted: float) -> Mixture:
    """The mixture with each part cut in two, at the median of one parameter, if two maps fit its points better."""
    memberships = mixture.memberships(points)

    def pieces_of(index: int) -> list[Transport]:
        own, part = tempered(weights, wanted * mixture.shares[index], memberships[index]), mixture.parts[index]
        return _halves(part, *thinned(points, own, _TO_FIT)) if effective_size(own) > _FEWEST_TO_SPLIT else [part]

    # The largest parts come first, and may use up the room.
    order, room = np.argsort(-mixture.shares).tolist(), max(MOST_PARTS - len(mixture.parts), 0)
    pieces = parallel_map(pieces_of, order[:room]) + [[mixture.parts[index]] for index in order[room:]]
    shares = [mixture.shares[index] / len(some) for index, some in zip(order, pieces, strict=True) for _ in some]
    return Mixture([part for some in pieces for part in some], np.array(shares))


def _halves(part: Transport, points: Array, weights: Array) -> list[Transport]:
    def cut_in(index: int, points: Array, weights: Array) -> list[Transport]:
        below = points[:, index] < np.quantile(points[:, index], 0.5, weights=weights, method="inverted_cdf")
        sides = (weights * below, weights * ~below)
        return [part.refitted(points, side) for side in sides] if min(map(np.count_nonzero, sides)) > 10 else [part]

    def entropy(pieces: list[Transport]) -> float:
        return float(np.mean([piece.entropy for piece in pieces]) + np.log(len(pieces)))

    # The halves of a Gaussian have 0.19 nats more than the whole, so a tie is already a gain.
    few = thinned(points, weights)
    best = min(part.order, key=lambda index: entropy(cut_in(index, *few)))
    return min([part.refitted(points, weights)], cut_in(best, points, weights), key=entropy)
