"""Fisher matrices of many subsets of the data, from a few factorisations.

Each function takes a covariance as its (rows, block) pairs and `columns` (points, k), and returns columnsᵀ C⁻¹ columns.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular

from ..arrays import Array
from ..errors import FisherBiasError

type Blocks = Iterable[tuple[Array, Array]]


def _factored(block: Array, columns: Array) -> tuple[Array, Array]:
    """The Cholesky factor at unit diagonal, and the columns whitened by it."""
    sigma = np.sqrt(block.diagonal())
    try:
        factor = cholesky(block / sigma / sigma[:, None], lower=True, check_finite=False, overwrite_a=True)
    except np.linalg.LinAlgError as error:
        raise FisherBiasError("This covariance is not positive definite.") from error
    return factor, solve_triangular(factor, columns / sigma[:, None], lower=True, check_finite=False)


def growing(blocks: Blocks, columns: Array, keys: Array, thresholds: Sequence[float] | Array) -> Array:
    """For each threshold, the information in the points whose key is at most that; shape (thresholds, k, k).

    With the points sorted by key, the factor of every such subset is a corner of one factor.
    """
    total = np.zeros((len(thresholds), columns.shape[1], columns.shape[1]))
    for rows, block in blocks:
        order = np.argsort(keys[rows], kind="stable")[: np.sum(keys[rows] <= thresholds[-1])]
        if order.size:
            white = _factored(block[np.ix_(order, order)], columns[rows[order]])[1]
            parts = np.split(white, np.searchsorted(keys[rows[order]], thresholds, side="right"))[:-1]
            total += np.cumsum([part.T @ part for part in parts], axis=0)
    return total


def of_subset(blocks: Blocks, columns: Array, keep: Array) -> Array:
    """The information in the points of a mask."""
    return growing(blocks, columns, np.where(keep, 0.0, 1.0), [0.0])[0]


def leaving_out(blocks: Blocks, columns: Array, keep: Array, groups: Sequence[Array]) -> Array:
    """The information in the points `keep` without each of the masks `groups`; shape (groups, k, k).

    With P the precision matrix, leaving out S takes away (PJ)_Sᵀ (P_SS)⁻¹ (PJ)_S.
    """
    total = np.zeros((len(groups), columns.shape[1], columns.shape[1]))
    for rows, block in blocks:
        if not (kept := np.flatnonzero(keep[rows])).size:
            continue
        factor, white = _factored(block[np.ix_(kept, kept)], columns[rows[kept]])
        precision = cho_solve((factor, True), np.eye(len(kept)), check_finite=False)
        weighted = solve_triangular(factor, white, lower=True, trans="T", check_finite=False)
        whole = white.T @ white
        for index, group in enumerate(groups):
            out = np.flatnonzero(group[rows[kept]])
            if len(out) < len(kept):
                lost = _factored(precision[np.ix_(out, out)], weighted[out])[1] if out.size else white[:0]
                total[index] += whole - lost.T @ lost
    return total
