"""Batches of points in which much repeats, as in a Jacobian, where each point changes one bin or none."""

from functools import cache
from typing import NamedTuple

import numpy as np

from ..arrays import Array, read_only


class Rows(NamedTuple):
    """The entries of a table (points, items) that need computing, each as its `point` and `item`, shape (rows,).

    `row` (points, items) says which of those rows stands for each entry.
    """

    point: Array
    item: Array
    row: Array


def typical_point(values: Array) -> int:
    """The row of `values` (points, parameters) that shares the most with the others: for a stencil, its centre."""
    if len(values) < 3:
        return 0
    middle = np.partition(values, len(values) // 2, axis=0)[len(values) // 2]
    return int(np.count_nonzero(values != middle, axis=1).argmin())


def distinct_rows(table: Array, base: int) -> Rows:
    """Every item of the point `base`, and those of other points whose values differ from its.

    `table` has shape (points, items, values).
    """
    if len(table) == 1:
        return _every_item(table.shape[1])
    needed = (table != table[base]).any(axis=2)
    needed[base] = True
    index = np.cumsum(needed).reshape(needed.shape) - 1
    point, item = np.nonzero(needed)
    return Rows(point, item, np.where(needed, index, index[base]))


@cache
def _every_item(count: int) -> Rows:
    items = read_only(np.arange(count))
    return Rows(np.broadcast_to(0, count), items, items[None])
