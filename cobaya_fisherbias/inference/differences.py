"""Finite differences: the one routine behind every Jacobian in the package. Hessians are in `curvature`."""

from collections.abc import Callable, Sequence

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError
from .region import Region

# Points (k, parameters) to outputs (k, outputs), with NaN where the model fails.
type Function = Callable[[Array], Array]

# By order: the multiples of the step at which to evaluate, and their weights on the changes from the centre.
_Stencils = dict[int, tuple[list[float], list[float]]]
_CENTRAL: _Stencils = {
    1: ([1], [1]),
    2: ([1, -1], [1 / 2, -1 / 2]),
    4: ([1, -1, 2, -2], [2 / 3, -2 / 3, -1 / 12, 1 / 12]),
}
_ONE_SIDED: _Stencils = {1: ([1], [1]), 2: ([1, 2], [2, -1 / 2]), 4: ([1, 2, 3, 4], [4, -3, 4 / 3, -1 / 4])}
# A relative change below this is rounding, which differs with a point's place in a batch. It counts as none.
ROUNDING = 1e-13


def finite_differences(
    function: Function, centres: Array, moves: Array, central: Array, order: int, noise: float = ROUNDING
) -> Array:
    """Slopes (outputs, moves) of accuracy `order` (1, 2 or 4), from one batch. A column is NaN if its stencil fails.

    Each of the `moves` (moves, parameters) is one signed step along one axis, from its row of `centres`. The stencil
    lies on both sides where the mask `central` is true, and otherwise on the side of the step.
    """
    multiples, weights = np.where(central[:, None, None], _CENTRAL[order], _ONE_SIDED[order]).transpose(1, 0, 2)
    apart = (centres != centres[0]).any(axis=1)
    stencils = centres[:, None] + multiples[:, :, None] * moves[:, None]
    outputs = function(np.vstack([centres[0], centres[apart], stencils.reshape(-1, moves.shape[1])]))
    at_centres, around = np.split(outputs, [1 + apart.sum()])
    at_centres = at_centres[np.cumsum(apart) * apart, None] if apart.any() else at_centres[None]
    changes = around.reshape(len(moves), order, -1) - at_centres
    np.copyto(changes, 0, where=np.abs(changes) <= noise * np.abs(at_centres))
    return ((weights / moves.sum(axis=1, keepdims=True))[:, None] @ changes)[:, 0].T


def jacobian_within(
    region: Region,
    function: Function,
    point: Array,
    steps: Array,
    names: Sequence[str],
    *,
    order: int = 2,
    columns: Array | None = None,
    noise: float = ROUNDING,
) -> Array:
    """∂function/∂parameters at `point`, shape (outputs, `columns`), by default for all parameters.

    No stencil leaves the `region`. Where the function fails on one side, the stencil moves to the other.
    """
    columns = np.arange(len(point)) if columns is None else columns
    reach = max(order, 2)
    steps = np.minimum(steps, (region.upper - region.lower) / (2 * reach))
    above, below = region.upper - point >= reach / 2 * steps, point - region.lower >= reach / 2 * steps
    for index in region.walled if region.walls else ():
        line = np.outer(np.arange(1, reach + 1), np.diag(steps)[index])
        above[index], below[index] = region.contains(point + line).all(), region.contains(point - line).all()
    above, below, moves = above[columns], below[columns], np.diag(steps)[columns]
    centres = np.tile(point, (len(columns), 1))
    if (cornered := ~above & ~below).any():
        # Walls block these parameters both ways, so their slopes are taken just inside the corner.
        room = moves[cornered] * reach / 8
        centres[cornered], factor = region.room_for(point, np.vstack([room, -room]))
        moves[cornered] *= factor / 4
        above[cornered] = below[cornered] = True

    def slopes(chosen: Array, sign: Array, central: Array) -> Array:
        def inside(points: Array) -> Array:
            return function(np.clip(points, region.lower, region.upper))

        return finite_differences(inside, centres[chosen], (sign * moves.T).T[chosen], central[chosen], order, noise)

    central = above & below
    jacobian = slopes(np.arange(len(columns)), np.where(above, 1, -1), central)
    # At half the step, a one-sided stencil has the room that the central one had.
    for side in (-0.5, 0.5):
        if (failed := np.isnan(jacobian).any(axis=0) & central).any():
            jacobian[:, failed] = slopes(failed, np.full(len(columns), side), ~central)
    if (failed := np.isnan(jacobian).any(axis=0)).any():
        raise FisherBiasError(
            f"The model fails on both sides of the current {names[columns[failed][0]]}, so it has no derivative there. "
            "Narrow that parameter's prior."
        )
    return jacobian
