"""Redshift distributions from tables of cells, of which a table may give the lower edge, centre and upper edge."""

import numpy as np
from scipy.interpolate import PchipInterpolator

from ..arrays import Array
from ..errors import FisherBiasError
from .redshifts import RedshiftBin, check_heights, sampled_bins

# Edges or widths that differ by less than this share of a cell are equal but for the rounding of a text file.
ROUNDING = 0.1
# Samples a cell at which the n(z) of uneven cells is stored. Each cell then keeps its galaxies to about 1e-3.
SAMPLES_A_CELL = 8


def cell_bins(
    heights: Array, where: str, *, low: Array | None = None, mid: Array | None = None, high: Array | None = None
) -> tuple[RedshiftBin, ...]:
    """Bins from the densities dn/dz in `heights`, shape (rows, bins), and one or more of the redshift columns.

    - With `mid` alone, or with cells that overlap, the heights are samples at `mid`, as CosmoSIS reads them.
    - Even cells that adjoin are samples at their centres, continued to the outer edges.
    - Uneven cells each keep their number of galaxies, height × width.
    """
    given = [column for column in (low, mid, high) if column is not None]
    if mid is not None and len(given) == 1:
        return sampled_bins(mid, heights, where)
    check_heights(given[0], heights, where)
    if not all(np.isfinite(column).all() and np.all(np.diff(column) > 0) for column in given):
        raise FisherBiasError(f"{where}: the redshifts of the cells must be finite, and rise from row to row.")
    low, high = _edges(low, mid, high)
    centre = (low + high) / 2 if mid is None else mid
    if (faulty := (low > centre) | (centre > high)).any():
        row = int(np.argmax(faulty))
        raise FisherBiasError(
            f"{where}: row {row + 1} has the edges {low[row]:g} and {high[row]:g} and the centre {centre[row]:g}. "
            "Expected lower edge ≤ centre ≤ upper edge. Check the names of the columns."
        )
    width, gap = high - low, low[1:] - high[:-1]
    slack = ROUNDING * np.minimum(width[1:], width[:-1])
    occupied = np.count_nonzero(heights, axis=1) > 0
    between_galaxies = occupied[1:] & occupied[:-1]
    if mid is not None and (np.any(gap < -slack) or not width.any()):
        return sampled_bins(mid, heights, where)
    if (faulty := (gap < -slack) | ((gap > slack) & between_galaxies)).any():
        row = int(np.argmax(faulty))
        raise FisherBiasError(
            f"{where}: the cell in row {row + 1} ends at z = {high[row]:g}, but the next starts at {low[row + 1]:g}. "
            "Make the cells adjoin, with rows of zeros where there are no galaxies; or, if the values are samples of "
            "n(z), keep only a column z_mid."
        )
    # An empty cell takes up any gap beside it.
    edges = np.concatenate([low[:1], np.where(occupied[1:], low[1:], high[:-1]), high[-1:]])
    if np.ptp(np.diff(edges)) <= ROUNDING * np.diff(edges).max():
        return _even_cells(edges, centre, heights, where)
    return _uneven_cells(edges, heights, where)


def _edges(low: Array | None, mid: Array | None, high: Array | None) -> tuple[Array, Array]:
    """Both edges of each cell. Where one is not given, the cells adjoin."""
    if low is None:
        assert high is not None
        first = 2 * high[0] - high[1] if mid is None else 2 * mid[0] - high[0]
        low = np.append(first, high[:-1])
    if high is None:
        last = 2 * low[-1] - low[-2] if mid is None else 2 * mid[-1] - low[-1]
        high = np.append(low[1:], last)
    return low, high


def _even_cells(edges: Array, centre: Array, heights: Array, where: str) -> tuple[RedshiftBin, ...]:
    z = np.concatenate([[min(max(edges[0], 0), centre[0])], centre, edges[-1:]])
    distinct = np.append(True, np.diff(z) > 0)
    return sampled_bins(z[distinct], np.pad(heights, ((1, 1), (0, 0)), mode="edge")[distinct], where)


def _uneven_cells(edges: Array, heights: Array, where: str) -> tuple[RedshiftBin, ...]:
    """n(z) as the slope of a monotonic spline through the cumulative counts at the edges."""
    edges = np.append(max(edges[0], 0) if edges[1] > 0 else edges[0], edges[1:])
    counts = np.cumsum(heights * np.diff(edges)[:, None], axis=0)
    cumulative = PchipInterpolator(edges, np.pad(counts, ((1, 0), (0, 0))))
    rows = np.arange(len(edges))
    z = np.interp(np.linspace(0, rows[-1], SAMPLES_A_CELL * rows[-1] + 1), rows, edges)
    return sampled_bins(z, cumulative(z, nu=1), where)
