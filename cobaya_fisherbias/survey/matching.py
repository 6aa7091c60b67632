"""Finds the points of one data vector in another."""

from collections import defaultdict

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError
from .layout import Layout

# Relative difference within which two scales are the same: above the rounding of a file, and below any bin's width.
_SAME_SCALE = 1e-4


def matching_rows(layout: Layout, kept: Array, other: Layout, where: str) -> Array:
    """The row in `other` of each of the points `kept` of `layout`.

    Points match by statistic, tomographic bins and the edges of their scale bin; by their scale if either lacks edges.
    """
    wanted = layout.select(kept)
    for kind in ("source", "lens"):
        if wanted.bin_count(kind) and other.bin_count(kind) > layout.bin_count(kind):
            raise FisherBiasError(
                f"{where} has {other.bin_count(kind)} {kind} bins, but the data have {layout.bin_count(kind)}. "
                "Give a vector on the data's own bins."
            )
    rows_of = defaultdict(list)
    for row, key in enumerate(other.keys()):
        rows_of[key[:3]].append(row)
    found = [_row_at(wanted, index, other, np.array(rows_of[key[:3]], int)) for index, key in enumerate(wanted.keys())]
    if None in found:
        raise FisherBiasError(
            f"{where} lacks {found.count(None)} of the data's points, such as {wanted.label(found.index(None))}. "
            "It has other bins, or masks them. Give a vector on the data's own bins."
        )
    return np.array(found)


def _row_at(wanted: Layout, index: int, other: Layout, rows: Array) -> int | None:
    """The one of `rows` that is at the scale of the point `index`."""
    by_edges = np.maximum(_offset(other.low[rows], wanted.low[index]), _offset(other.high[rows], wanted.high[index]))
    offset = np.where(np.isnan(by_edges), _offset(other.scale[rows], wanted.scale[index]), by_edges)
    return int(rows[np.argmin(offset)]) if np.any(offset <= _SAME_SCALE) else None


def _offset(scales: Array, scale: float) -> Array:
    return np.abs(scales - scale) / (scale or 1)
