"""Best fits that a bound or a wall stops, and the one-sided limits that take the place of their errors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import orth
from scipy.stats import gamma

from ..arrays import Array
from .least_squares import Minimum, pressed_walls
from .prior import Prior

_LEVEL = 0.95
_TOUCHING = 1e-3  # in σ: a best fit this near a bound is at it
_UNRESOLVED = 0.05  # in σ: a fit's tolerance does not tell a point this near a bound from the bound
_ACROSS = 0.95  # a parameter has a hard edge if this share of its variance lies across the bounds and walls
_ASIDE = 0.75  # in σ: the mean of a one-sided distribution lies 1 to 1.7σ from its edge, and a two-sided one's nearer


@dataclass(frozen=True, eq=False)
class Edges:
    """Masks of the sampled parameters `at_bound` and `at_wall`, and of all whose best fit is an end of their range."""

    at_bound: Array
    at_wall: Array
    one_sided: Array


def find_edges(minimum: Minimum, prior: Prior, mean: Array, covariance: Array, chain: Array) -> Edges:
    """From the posterior's `mean` and `covariance`. `chain` holds the gradients of sampled, then derived parameters."""
    sigma = np.sqrt(covariance.diagonal())
    clearance = np.minimum(minimum.x - prior.lower, prior.upper - minimum.x) / sigma
    clearance[prior.periodic] = np.inf
    walls = pressed_walls(minimum, prior)
    tilts = np.abs(walls * sigma)
    at_wall = np.any(tilts > 1e-3 * tilts.max(axis=1, keepdims=True), axis=0)
    normals = np.vstack([np.eye(len(mean))[clearance < _UNRESOLVED], walls])
    one_sided = _ends_at(normals, chain, mean - minimum.x, covariance)
    one_sided[: len(mean)] |= clearance < _TOUCHING
    return Edges(clearance < _TOUCHING, at_wall, one_sided)


def _ends_at(normals: Array, chain: Array, shift: Array, covariance: Array) -> Array:
    """The mask of quantities that vary across the edges with these `normals`, and whose mean lies to one side."""
    normals = normals[normals.any(axis=1)]
    if not len(normals):
        return np.zeros(len(chain), bool)
    root = np.linalg.cholesky(covariance + 1e-12 * np.diag(covariance.diagonal()))
    normals, gradients = normals @ root, chain @ root
    # The tangents that follow one curved wall are nearly parallel, and count as one.
    across = orth((normals / np.linalg.norm(normals, axis=1, keepdims=True)).T, rcond=0.05)
    variance = np.sum(gradients**2, axis=1)
    lies_across = np.sum((gradients @ across) ** 2, axis=1) > _ACROSS * variance
    return lies_across & ((chain @ shift) ** 2 > _ASIDE**2 * variance)


def one_sided_limit(edge: float, shift: float, sigma: float, bounds: tuple[float, float]) -> dict[str, float]:
    """The `upper` or `lower` limit, and its `level`, of a posterior whose mean lies `shift` from its `edge`.

    It is that of the gamma distribution with this mean and `sigma`, within the `bounds`. That is exact for the
    exponential that a far Gaussian leaves at an edge, and within 1% for half a Gaussian.
    """
    limit = edge + gamma.ppf(_LEVEL, (shift / sigma) ** 2) * sigma**2 / shift
    return {"upper" if shift > 0 else "lower": float(np.clip(limit, *bounds)), "level": _LEVEL}


def limits_of(
    names: Sequence[str], one_sided: Array, values: Array, shift: Array, covariance: Array, prior: Prior
) -> dict[str, dict[str, float]]:
    """The `one_sided_limit` of each quantity in the mask, from its best-fit value and the shift to its mean."""
    ranges = dict(zip(prior.names, zip(prior.lower, prior.upper, strict=True), strict=True))
    return {
        name: one_sided_limit(values[i], shift[i], np.sqrt(covariance[i, i]), ranges.get(name, (-np.inf, np.inf)))
        for i, name in enumerate(names)
        if one_sided[i]
    }
