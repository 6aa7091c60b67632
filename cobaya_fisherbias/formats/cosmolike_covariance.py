"""CosmoLike's covariance files, which list one entry a row."""

from pathlib import Path

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError
from ..limits import check_limit
from ..survey.covariance import Covariance
from ..survey.layout import Layout
from ..survey.statistics import ARCMIN
from .tables import read_table

# A file lists all entries or only the non-zero ones. One that lists more than this share, but not all, has lost some.
_NEARLY_ALL = 0.9


def read_covariance(path: Path, what: str, layout: Layout, mask: Array) -> dict[str, Covariance]:
    """Rows of i, j and the total (3 columns), or the Gaussian and non-Gaussian parts in the last two (4 or 10)."""
    size, where = len(layout), f"{what}: '{path}'"
    check_limit("data points with a dense covariance", size, what)
    values = read_table(path, what).values
    if values.shape[1] not in (3, 4, 10):
        raise FisherBiasError(f"{where} has {values.shape[1]} columns; a CosmoLike covariance has 3, 4 or 10.")
    index = values[:, :2]
    if not np.all((index >= 0) & (index < size) & (index == np.round(index))):
        raise FisherBiasError(
            f"{what}: the indices in '{path}' run from {index.min():g} to {index.max():g}, but there are {size} "
            "data points, counted from 0. The two sizes must agree."
        )
    i, j = index.astype(int).T
    listed = np.zeros((size, size), bool)
    listed[i, j] = listed[j, i] = True
    if mask.any():
        _require_complete(listed[np.ix_(mask, mask)], layout.select(mask), where)
    if values.shape[1] == 10:
        _require_same_scales(values[:, 2], i, layout, where)
    columns = {"file": 2} if values.shape[1] == 3 else {"gaussian": -2, "non_gaussian": -1}
    return {name: _matrix(i, j, values[:, column], size, where) for name, column in columns.items()}


def _matrix(i: Array, j: Array, entries: Array, size: int, where: str) -> Covariance:
    matrix = np.zeros((size, size))
    matrix[j, i] = entries
    matrix[i, j] = entries
    if not (agree := np.isclose(matrix[i, j], entries, rtol=1e-3, atol=0, equal_nan=True)).all():
        row = np.argmin(agree)
        raise FisherBiasError(f"{where} lists the entry ({i[row]}, {j[row]}) twice, with different values. Keep one.")
    return Covariance.from_dense(matrix)


def _require_complete(listed: Array, layout: Layout, where: str) -> None:
    """Refuse a file that has lost its end, or one of the blocks from which such files are joined.

    `listed`, shape (points, points), marks its entries. A block is all that couples two spectra.
    """
    cut_off = f"{where} lacks entries for the {len(layout)} data points in use. Is the file cut off?"
    if not listed.diagonal().all():
        raise FisherBiasError(cut_off)
    spectra = [key[:3] for key in layout.keys()]  # noqa: SIM118
    starts = np.array([index for index, each in enumerate(spectra) if index == 0 or each != spectra[index - 1]])
    sizes = np.diff(starts, append=len(layout))
    counts = np.array([np.add.reduceat(rows.sum(axis=0), starts) for rows in np.split(listed, starts[1:])])
    full = np.outer(sizes, sizes)
    expected = (counts > 0) | ~_may_vanish(layout.select(starts))
    # A file that lists little more than the variances is sparse by design.
    cross = ~np.eye(len(starts), dtype=bool)
    lists_blocks = np.any(cross & (counts >= np.maximum.outer(sizes, sizes))) or np.any((counts == full) & (full > 4))
    if lists_blocks and (missing := expected & (counts == 0)).any():
        one, other = (layout.label(int(starts[index])).split(" at ")[0] for index in np.argwhere(missing)[0])
        raise FisherBiasError(
            f"{where} lacks {missing.sum() // 2} whole blocks, such as that of {one} with {other}. Is the file cut "
            "off, or was a part left out in joining it? If those entries are zero, list them."
        )
    if _NEARLY_ALL < counts.sum() / full[expected].sum() < 1:
        raise FisherBiasError(cut_off)


def _may_vanish(spectra: Layout) -> Array:
    """The blocks that are zero for lens bins that do not overlap: one bin's clustering with another's spectra."""
    with_lens, clustering = spectra.kinds[:, 0] == "lens", spectra.probe == "clustering"
    vanishes = np.outer(clustering, with_lens) & (spectra.first[:, None] != spectra.first)
    return vanishes | vanishes.T


def _require_same_scales(scales: Array, points: Array, layout: Layout, where: str) -> None:
    """The third of ten columns is the point's ℓ, or its angle in radians or arcmin. Some writers leave it constant."""
    readings = (scales / ARCMIN, scales) if layout.real else (scales,)
    low, high = layout.low[points] * (1 - 1e-3), layout.high[points] * (1 + 1e-3)
    outside = [(each < low) | (each > high) for each in readings]
    if np.ptp(scales) > 0 and all(each.any() for each in outside):
        row = np.argmax(outside[0])
        raise FisherBiasError(
            f"{where} is for other scale bins: it has point {points[row]} at {readings[0][row]:.4g}, but that is "
            f"{layout.label(points[row])}. Give the covariance of these bins."
        )
