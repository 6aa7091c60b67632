"""All the deep minima of an objective, from descents that start throughout the prior."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError
from ..parallel import parallel_map
from .least_squares import Minimum, Objective, minimise
from .prior import Prior
from .region import fixed_points

# In χ² above the best. A mode this far down holds a thousandth of the posterior if it is 20 times as wide.
DEEPEST = 20.0
MOST_STARTS = 64
_AT_A_TIME = 4  # not the number of cores, on which no result may depend
# The search ends once the basins that it has not seen are expected to fill less than this share of the prior.
_UNSEEN = 0.17
_ROUGH = 0.02  # the gain in χ² at which a descent ends
_SAME = 1.0  # in χ²: two points that are this near, or have no higher pass between them, belong to one mode
_MOST_JOINED = 3  # a flat valley has any number
_INSIDE = 0.9  # of a flat prior's width: models often fail at its very ends


class Modes(NamedTuple):
    """The `minima` of the modes that so many `starts` have found, from the best on.

    `landmarks` holds those, and then some other minima that a low pass joins to one of them.
    """

    minima: list[Minimum]
    landmarks: list[Minimum]
    starts: int


def find_modes(
    objective: Objective, first: Minimum, least: int, most: int = MOST_STARTS, max_iterations: int = 60
) -> Modes:
    """The minima within `DEEPEST` of the best, from `least` to `most` starts, of which one has led to `first`.

    With w modes from n starts, the unseen share is w(w + 1)/n(n − 1) (Boender & Rinnooy Kan 1987).
    """
    starts, tried = _starts(objective.prior)[: most - 1], 1
    local = minima = [first]
    while len(starts) and (tried < max(least, 2) or len(minima) * (len(minima) + 1) > _UNSEEN * tried * (tried - 1)):
        now, starts = np.split(starts, [_AT_A_TIME])
        ends = parallel_map(
            partial(_descend, objective, known=local, max_iterations=max_iterations), list(now), "Other starts"
        )
        if any(ends):
            local = landmarks_among(objective.prior, [*local, *filter(None, ends)])
            minima = distinct(objective, local)
        tried += len(now)
    joined = [each for each in local if each not in minima]
    return Modes(minima, [*minima, *joined[:_MOST_JOINED]], tried)


def distinct(objective: Objective, minima: Sequence[Minimum]) -> list[Minimum]:
    """The lowest of each mode among `minima`, from the best on, as far as they lie within `DEEPEST`."""
    kept: list[Minimum] = []
    for each in landmarks_among(objective.prior, minima):
        if not any(_is_joined(objective, each, other) for other in kept):
            kept.append(each)
    return kept


def landmarks_among(prior: Prior, minima: Sequence[Minimum]) -> list[Minimum]:
    """The best of the `minima`, and the other converged ones that lie within `DEEPEST` and apart from each other."""
    best, *others = sorted(minima, key=lambda each: each.value)
    kept = [best]
    for each in others:
        if each.converged and each.value < best.value + DEEPEST and not any(_is_near(prior, each.x, k) for k in kept):
            kept.append(each)
    return kept


def _starts(prior: Prior) -> Array:
    """Points that fill the prior, the same on every call. Without two bounds they reach 1.5σ."""
    unit = _INSIDE * (fixed_points(4 * MOST_STARTS, len(prior.names)) - 0.5)
    is_boxed = np.isfinite(prior.upper - prior.lower) & np.isinf(prior.sigma)
    low, high = np.where(is_boxed, [prior.lower, prior.upper], prior.mean + np.outer([-0.5, 0.5], prior.width))
    points = np.clip((low + high) / 2 + unit * (high - low), prior.lower, prior.upper)
    return points[prior.region.allows(points)]


def _descend(objective: Objective, start: Array, known: Sequence[Minimum], max_iterations: int) -> Minimum | None:
    """The minimum below `start`; None if the model fails there, or if it is one of those `known`."""

    def has_arrived(found: Minimum) -> bool:
        return any(found.value > each.value and _is_near(objective.prior, found.x, each) for each in known)

    try:
        found = minimise(objective, start, tolerance=_ROUGH, max_iterations=max_iterations, watch=has_arrived)
    except FisherBiasError, np.linalg.LinAlgError:
        return None  # a prior may reach where the model does not
    return None if has_arrived(found) else found


def _apart(prior: Prior, x: Array, origin: Array) -> Array:
    """x − origin, the short way round in a periodic parameter."""
    step, index = x - origin, prior.periodic
    step[index] = (step[index] + (period := (prior.upper - prior.lower)[index]) / 2) % period - period / 2
    return step


def _is_near(prior: Prior, x: Array, minimum: Minimum) -> bool:
    step = _apart(prior, x, minimum.x)
    return bool(step @ minimum.precision @ step + np.sum((step / prior.spread) ** 2) < _SAME)


def _is_joined(objective: Objective, worse: Minimum, better: Minimum) -> bool:
    """Whether the way between two minima, however curved, stays within `_SAME` of the worse one where it is halved."""
    prior = objective.prior
    step = _apart(prior, worse.x, better.x)
    middle = prior.wrap(better.x + step / 2)
    if not prior.region.allows(middle[None])[0] or not np.isfinite(objective.evaluate(middle[None])[1][0]):
        return False
    # A stiff residual keeps the search in the plane that halves the way.
    normal = 100 * step / prior.width**2 / np.sum((step / prior.width) ** 2)

    def residuals(points: Array) -> Array:
        return np.column_stack([objective.residuals(points), (points - middle) @ normal])

    def is_low(found: Minimum) -> bool:
        return found.value < worse.value + _SAME

    return is_low(minimise(replace(objective, residuals=residuals), middle, tolerance=_SAME / 10, watch=is_low))
