"""A Jacobian from steps that are chosen beforehand, and so from at most two batches."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Array
from .differences import Function, jacobian_within
from .prior import Prior
from .region import Region

# Each as (step, order), with the step as a share of the parameter's scale. Our own model is smooth, so a short central
# step is exact to 1e-8. A theory code has noise, and gets five points further apart.
_SMOOTH_STENCIL, _NOISY_STENCIL = (1e-4, 2), (5e-3, 4)
# That scale is its prior's width, but at most this many of its typical changes: a prior may be far wider than the
# range over which the model is linear.
_LINEAR_RANGE = 10


def fixed_step_jacobian(
    function: Function,
    point: Array,
    names: Sequence[str],
    columns: Array,
    *,
    typical: Array,
    is_noisy: Array,
    prior: Prior | None,
) -> Array:
    """∂function/∂parameters at `point`, shape (outputs, `columns`).

    `typical` changes and the mask `is_noisy` have one entry a parameter. `prior` covers the first parameters, whose
    stencils keep to its bounds.
    """
    lower, upper = np.full(len(point), -np.inf), np.full(len(point), np.inf)
    scales = _LINEAR_RANGE * typical
    if prior is not None:
        # Beyond its prior a parameter is not bounded at all.
        size = len(prior.names)
        inside = np.flatnonzero((point[:size] >= prior.lower) & (point[:size] <= prior.upper))
        lower[inside], upper[inside] = prior.lower[inside], prior.upper[inside]
        scales[:size] = np.minimum(scales[:size], prior.width)
    region, noisy = Region(lower, upper), is_noisy[columns]

    def slopes(chosen: Array, share: float, order: int) -> Array:
        return jacobian_within(region, function, point, share * scales, names, order=order, columns=chosen)

    if noisy.all() or not noisy.any():
        return slopes(columns, *(_NOISY_STENCIL if noisy.any() else _SMOOTH_STENCIL))
    both = np.hstack([slopes(columns[~noisy], *_SMOOTH_STENCIL), slopes(columns[noisy], *_NOISY_STENCIL)])
    return both[:, np.argsort(np.argsort(noisy, kind="stable"))]
