"""Between what users write and read, which has names, and the arrays inside."""

import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..arrays import Array
from ..cosmology.grids import RedshiftGrid
from ..errors import FisherBiasError
from ..survey.layout import Layout


def numeric_columns(values: Mapping[str, Any]) -> tuple[dict[str, Array], int | None]:
    """The values as arrays, and the common length of those that are not single numbers; None if all are."""
    columns, lengths = {}, dict[int, str]()
    for name, value in values.items():
        try:
            column = np.asarray(value)
        except ValueError:  # rows of several lengths
            column = np.asarray(None)
        if column.dtype.kind not in "iuf" or column.ndim > 1 or not np.isfinite(column).all():
            got = f"an array of shape {column.shape}" if column.ndim > 1 else reprlib.repr(value)
            raise FisherBiasError(f"{name}: got {got}, expected a finite number, or a one-dimensional array of them.")
        columns[name] = column
        if column.ndim:
            lengths[len(column)] = name
    if len(lengths) > 1:
        sizes = " and ".join(f"{length} for {name}" for length, name in lengths.items())
        raise FisherBiasError(f"Got arrays of different lengths: {sizes}. In a batch all must be equally long.")
    return columns, next(iter(lengths), None)


def by_pair(layout: Layout, vector: Array) -> dict[tuple[str, int, int], Any]:
    """A survey's vector by statistic and bins, counted from 1, as pandas Series over the scale."""
    import pandas as pd  # slow to import

    rows: dict[tuple[str, int, int], list[int]] = {}
    for row, (statistic, first, second, _) in enumerate(layout.keys()):
        rows.setdefault((statistic, first + 1, second + 1), []).append(row)
    scale = "theta" if layout.real else "ell"
    return {
        key: pd.Series(
            vector[own], pd.Index(layout.scale[own], name=scale), name="{} ({}, {})".format(*key)
        ).sort_index()
        for key, own in rows.items()
    }


def by_bin(grid: RedshiftGrid, densities: Mapping[str, Array]) -> dict[tuple[str, int], Any]:
    """Each kind of tracer's dn/dz (bins, nodes) by kind and bin, counted from 1, as pandas Series over z."""
    import pandas as pd

    return {
        (kind, number): pd.Series(row, pd.Index(grid.z, name="z"), name=f"{kind} {number}")
        for kind, rows in densities.items()
        for number, row in enumerate(rows, 1)
    }
