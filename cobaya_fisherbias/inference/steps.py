"""The minimum of a quadratic model of Q within bounds and walls."""

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.optimize import lsq_linear, nnls

from ..arrays import Array
from .gaussian import inverse
from .region import Region

_DEPTH = 0.01  # in σ: how far from the current point walls are looked at from, so that their tangents are local
_MARGIN = 1e-4  # of that distance: steps end this far before a wall, which rounding then cannot put them beyond
_MOST_PLANES = 40


def bounded_step(precision: Array, gradient: Array, lower: Array, upper: Array) -> Array:
    """The step between bounds that minimises 2 gradientᵀΔ + Δᵀ precision Δ."""
    step, free = np.zeros(len(gradient)), upper > lower
    if not free.any():
        return step
    scale, factor = _scaled_root(precision, free)
    target, low, high = -gradient[free] / scale, lower[free] * scale, upper[free] * scale
    solution = cho_solve((factor, True), target, check_finite=False)
    if np.any(solution < low) or np.any(solution > high):
        solution = lsq_linear(factor.T, solve_triangular(factor, target, lower=True), (low, high), method="bvls").x
    step[free] = solution / scale
    return np.clip(step, lower, upper)


def walled_step(precision: Array, gradient: Array, x: Array, region: Region) -> tuple[Array, Array]:
    """The same step from `x` within a region, and the outward normals (walls, parameters) of the walls that stop it.

    By cutting planes: each trial that ends beyond a wall adds the wall's tangent plane to the constraints. A flat wall
    takes one plane, and a curved one a few.
    """
    lower, upper = region.lower - x, region.upper - x
    step, normals, offsets = bounded_step(precision, gradient, lower, upper), np.zeros((0, len(x))), np.zeros(0)
    if not region.walls or region.allows((x + step)[None])[0]:
        return step, normals

    def change(step: Array) -> float:
        return step @ (2 * gradient + precision @ step)

    sigma = np.sqrt(inverse(precision + 1e-12 * np.diag(precision.diagonal())).diagonal())
    radius = _DEPTH * np.minimum(sigma, upper - lower)
    anchor, best = region.inner_point(x, radius), np.zeros(len(x))
    for _ in range(_MOST_PLANES):
        edge = anchor + region.allowed_share(anchor, (x + step)[None], halvings=40)[0] * (x + step - anchor)
        best = min(best, edge + 1e-9 * (anchor - edge) - x, key=change)
        if len(normals) and change(best) - change(step) < 1e-6 - 1e-4 * change(step):
            break
        normal = _tangent(region, anchor, edge, radius)
        normals, offsets = np.vstack([normals, normal]), np.append(offsets, normal @ (edge - x) - _MARGIN)
        step, active = _step_behind_planes(precision, gradient, lower, upper, normals, offsets)
        if region.allows((x + step)[None])[0]:
            return step, normals[active]
    return (best if region.allows((x + best)[None])[0] else 0 * best), normals[active]


def _tangent(region: Region, anchor: Array, edge: Array, radius: Array) -> Array:
    """The normal n of the wall at its point `edge`, with nᵀ(edge − anchor) = 1, from rays that pass beside it."""
    index, bracket = region.walled, 1e-2
    nudges = 1e-5 * radius * np.where(region.upper - edge > edge - region.lower, 1, -1)
    rays = np.vstack([np.zeros_like(edge), np.diag(nudges)[index]]) + edge - anchor
    share = region.allowed_share(anchor + (1 - bracket) * rays, anchor + (1 + bracket) * rays, halvings=36)
    lengths = 1 + bracket * (2 * share - 1)
    normal = np.zeros(len(edge))
    normal[index] = (1 / lengths[1:] - 1 / lengths[0]) / nudges[index]
    return normal


def _step_behind_planes(
    precision: Array, gradient: Array, lower: Array, upper: Array, normals: Array, offsets: Array
) -> tuple[Array, Array]:
    """The bounded step with normals @ step ≤ offsets, and the mask of planes that it ends on.

    In whitened coordinates this is the least-distance problem, which non-negative least squares solves.
    """
    free = upper > lower
    scale, factor = _scaled_root(precision, free)
    unit = np.eye(len(scale))
    rows = np.vstack([normals[:, free], -unit, unit]) / scale
    limits = np.concatenate([offsets, -lower[free], upper[free]])
    unconstrained = cho_solve((factor, True), -gradient[free] / scale)
    used = np.isfinite(limits) & rows.any(axis=1)
    directions = solve_triangular(factor, rows[used].T, lower=True)
    lengths = np.linalg.norm(directions, axis=0)
    excess = (rows[used] @ unconstrained - limits[used]) / lengths
    size = max(excess.max(initial=0), 1.0)
    system, target = np.vstack([-directions / lengths, excess / size]), np.append(np.zeros(len(scale)), 1)
    forces = np.zeros(len(limits))
    forces[used] = nnls(system, target, maxiter=100 * len(limits))[0] if used.any() else 0
    misfit = system @ forces[used] - target
    moved = solve_triangular(factor.T, size * misfit[:-1] / max(-misfit[-1], 1e-300))
    on_plane, at_lower, at_upper = np.split(forces > 0, [len(offsets), len(offsets) + len(scale)])
    step = np.zeros(len(gradient))
    step[free] = np.select([at_lower, at_upper], [lower[free], upper[free]], (unconstrained + moved) / scale)
    return np.clip(step, lower, upper), on_plane


def _scaled_root(precision: Array, free: Array) -> tuple[Array, Array]:
    """The scale that gives the free block a unit diagonal, and the Cholesky factor of the scaled block."""
    scale = np.sqrt(precision.diagonal()[free])
    scaled = precision[np.ix_(free, free)] / np.outer(scale, scale)
    return scale, np.linalg.cholesky(scaled + 1e-13 * np.eye(len(scale)))
