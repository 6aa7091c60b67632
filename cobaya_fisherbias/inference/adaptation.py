"""Refitting a `Mixture` to weighted points, and giving it more parts where one cannot follow the posterior."""

import numpy as np
from scipy.optimize import brentq

from ..arrays import Array
from .mixture import Mixture
from .transport import Transport

MOST_PARTS = 8
_EVEN_SHARE = 0.15  # of the draws goes evenly to all parts, so that a light one keeps enough points to learn from
_WEIGHTLESS = 5e-4  # a part with less of the posterior changes no mean by 0.01σ, even from 20σ away
_WORTH_REORDERING = 0.1  # in nats, which is about the share of evaluations that it saves
_FEWEST_TO_SPLIT = 150  # effective points; each half must fit its own regressions
_MOST_REORDERED = 8


def effective_size(weights: Array) -> float:
    """Kish's effective number of samples."""
    return float(weights.sum() ** 2 / np.sum(weights**2))


def tempered(weights: Array, wanted: float, membership: Array | float = 1.0) -> Array:
    """`membership` times the highest power ≤ 1 of the weights that leaves `wanted` effective points."""
    counts = membership * (weights > 0)
    wanted = min(wanted, effective_size(counts) / 2)
    if effective_size(counts * weights) >= wanted:
        return counts * weights
    return counts * weights ** brentq(lambda power: effective_size(counts * weights**power) - wanted, 1e-9, 1)


def refitted(mixture: Mixture, points: Array, weights: Array, wanted: float, *, prune: bool) -> Mixture:
    """One step of expectation and maximisation. Weights that leave under `wanted` effective points are tempered.

    With `prune`, parts that hold next to nothing of the posterior are dropped.
    """
    memberships = mixture.memberships(points)
    masses = memberships @ weights / weights.sum()
    kept = np.flatnonzero((masses > _WEIGHTLESS * prune) & ((memberships * (weights > 0)).sum(axis=1) > 10))
    parts = []
    for index in kept:
        own = tempered(weights, max(wanted * mixture.shares[index], _FEWEST_TO_SPLIT / 2), memberships[index])
        part = mixture.parts[index].refitted(points, own)
        parts.append(_reordered(part, points, own))
    return Mixture(parts, _shares(masses[kept]))


def _shares(masses: Array) -> Array:
    return (1 - _EVEN_SHARE) * masses / masses.sum() + _EVEN_SHARE / len(masses)


def _reordered(part: Transport, points: Array, weights: Array) -> Transport:
    """A parameter can bend only around those before it, so each is also tried in last place."""
    order = part.order
    orders = (np.append(np.delete(order, i), order[i]) for i in range(min(len(order) - 1, _MOST_REORDERED)))
    best = min((part.refitted(points, weights, each) for each in orders), key=lambda t: t.entropy, default=part)
    return best if best.entropy < part.entropy - _WORTH_REORDERING else part


def split(mixture: Mixture, points: Array, weights: Array, wanted: float) -> Mixture:
    """The mixture with each part cut in two, at the median of one parameter, if two maps fit its points better."""
    parts, shares, room = list[Transport](), list[float](), MOST_PARTS - len(mixture.parts)
    memberships = mixture.memberships(points)
    for index in np.argsort(-mixture.shares):
        part, share = mixture.parts[index], mixture.shares[index]
        own = tempered(weights, wanted * share, memberships[index])
        pieces = _halves(part, points, own) if room and effective_size(own) > _FEWEST_TO_SPLIT else [part]
        parts, shares, room = parts + pieces, shares + [share / len(pieces)] * len(pieces), room + 1 - len(pieces)
    return Mixture(parts, np.array(shares))


def _halves(part: Transport, points: Array, weights: Array) -> list[Transport]:
    def cut_in(index: int) -> list[Transport]:
        below = points[:, index] < np.quantile(points[:, index], 0.5, weights=weights, method="inverted_cdf")
        sides = (weights * below, weights * ~below)
        return [part.refitted(points, side) for side in sides] if min(map(np.count_nonzero, sides)) > 10 else [part]

    def entropy(pieces: list[Transport]) -> float:
        return float(np.mean([piece.entropy for piece in pieces]) + np.log(len(pieces)))

    # The halves of a Gaussian have 0.19 nats more than the whole, so a tie is already a gain.
    return min([[part.refitted(points, weights)], *map(cut_in, part.order)], key=entropy)
