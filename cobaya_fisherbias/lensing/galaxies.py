"""Redshift distributions on the nodes, and the choice of those nodes."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import correlate1d

from ..arrays import Array
from ..cosmology.grids import RedshiftGrid
from ..errors import FisherBiasError
from ..survey.redshifts import RedshiftBin
from .tracers import Tracer

_NODE_COUNTS = (96, 128, 160, 192, 256, 320, 384, 512, 768, 1024, 1536, 2048, 3072, 4096)
_TABLE_STEP = 4e-4
# Sixth-order weights that turn cell averages into values at the cells' centres.
_SHARPEN = np.array([3 / 640, -29 / 480, 1067 / 960, -29 / 480, 3 / 640])
# A grid must resolve n(z) however it falls between the nodes, so it is tried at these shifts.
_TRIAL_SHIFTS = (0, 0.0013, 0.0047)


class Galaxies:
    """The cumulative distributions of several bins, as one table of cubics through four neighbouring samples."""

    def __init__(self, bins: Sequence[RedshiftBin]):
        # The table is flat at both ends, so its continuation is too.
        z = np.arange(-4, max(each.z[-1] for each in bins) / _TABLE_STEP + 5) * _TABLE_STEP
        table = np.array([each.cumulative(z) for each in bins])
        a, b, c, d = table[:, :-3], table[:, 1:-2], table[:, 2:-1], table[:, 3:]
        square, cube = (a + c) / 2 - b, (d - a) / 6 + (b - c) / 2
        self._cubics = np.stack([cube, square, c - b - square - cube, b], axis=-1).reshape(-1, 4)
        self._start, self._cells = z[1], b.shape[1]
        self.means = np.array([each.mean for each in bins])

    def cumulative(self, bins: Array, z: Array) -> Array:
        """The share of galaxies below `z`, shape (rows, redshifts), with each row in the bin that `bins` gives it."""
        position = np.minimum(np.maximum((z - self._start) / _TABLE_STEP, 0), self._cells - 1)
        cell = position.astype(np.intp)
        position -= cell
        cubic = self._cubics.take(cell + (bins * self._cells)[:, None], axis=0, mode="clip")
        return ((cubic[..., 0] * position + cubic[..., 1]) * position + cubic[..., 2]) * position + cubic[..., 3]


def shares_between(cumulative: Array) -> Array:
    """n dz at the nodes, from the `cumulative` distribution at the edges of their cells. Each row adds up to 1.

    Galaxies below z = 0 are dropped. Differencing keeps the result smooth in a shift even where n(z) ends abruptly.
    """
    shares = correlate1d(cumulative[:, 1:] - cumulative[:, :-1], _SHARPEN, mode="constant")
    return shares / shares.sum(axis=1, keepdims=True)


def choose_grid(tracers: Sequence[Tracer], accuracy: float, z_max: float | None = None) -> RedshiftGrid:
    """The coarsest grid that resolves ∫n² dz of every bin to its tracer's tolerance, refined by `accuracy`.

    By default it ends where the bins still have room to be shifted and stretched.
    """
    bins = [each for tracer in tracers for each in tracer.bins]
    wanted, worst = np.array([tracer.tolerance for tracer in tracers for _ in tracer.bins]).T
    galaxies, needed = Galaxies(bins), 1.1 * max(each.z_top for each in bins) + 0.3
    if z_max is not None and z_max < needed:
        raise FisherBiasError(
            f"z_max: got {z_max:g}, but these n(z) need at least {needed:.3f}. Raise it, or remove it."
        )
    top = z_max or needed

    def squares(size: int) -> Array:
        grid, every = RedshiftGrid(top, size), np.arange(len(bins))
        shares = [shares_between(galaxies.cumulative(every, grid.edges[None] - shift)) for shift in _TRIAL_SHIFTS]
        return np.square(shares) @ (1 / grid.dz)

    exact = squares(2 * _NODE_COUNTS[-1])
    for size in _NODE_COUNTS:
        errors = np.abs(squares(size) / exact - 1).max(axis=0)
        if np.all(errors < wanted):
            break
    if np.any(errors > worst):
        raise FisherBiasError("A lens n(z) has features narrower than about 0.002 in z. Smooth or rebin it.")
    return RedshiftGrid(top, round(size * accuracy), round((8 + 9 * np.log1p(top)) * accuracy))
