"""The Cholesky factor of one block of a covariance, in half the memory of the block."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg import eigh, solve_triangular
from scipy.linalg.blas import dtrsm, dtrsv
from scipy.linalg.lapack import dpotrf

from ..arrays import Array
from ..errors import FisherBiasError

# Rows handled at a time: enough for fast matrix products, and 40 MB at the largest size allowed.
PANEL_ROWS = 256
# Published matrices are not quite symmetric: KiDS-1000's halves differ by 0.017 in correlation.
_MOST_SKEW = 0.05
# A pivot below this, at unit diagonal, is rounding error: that row is a combination of the others.
_LEAST_PIVOT = 1e-7

# Makes the error from a fault and the rows that cause it, the worst first.
type Refusal = Callable[[str, Array], FisherBiasError]


def panels(size: int) -> Iterator[slice]:
    """Runs of rows that cover a matrix of this size."""
    return (slice(start, min(start + PANEL_ROWS, size)) for start in range(0, size, PANEL_ROWS))


class CholeskyFactor:
    """L with LLᵀ = `block`, taken at unit diagonal.

    Each panel of rows is stored as the rectangle left of the diagonal and the triangle on it.
    """

    def __init__(self, block: Array, refuse: Refusal):
        _require_sound(block, refuse)
        self.sigma = np.sqrt(block.diagonal())
        self._panels: list[tuple[slice, Array, Array]] = []
        for rows in panels(len(block)):
            self._add_panel(block, rows, refuse)

    def __len__(self) -> int:
        return len(self.sigma)

    def _add_panel(self, block: Array, rows: slice, refuse: Refusal) -> None:
        left = self._correlation(block, rows, slice(0, rows.start), refuse)
        self._substitute(left)
        remainder = self._correlation(block, rows, rows, refuse) - left @ left.T
        triangle, failed = dpotrf(remainder, lower=1, clean=1)
        if failed or triangle.diagonal().min() < _LEAST_PIVOT:
            raise self._not_positive(remainder, left, refuse)
        self._panels.append((rows, left, triangle))

    def _correlation(self, block: Array, rows: slice, columns: slice, refuse: Refusal) -> Array:
        """Part of the correlation matrix, averaged with its mirror image."""
        lower, upper = (
            part / self.sigma[rows, None] / self.sigma[columns]
            for part in (block[rows, columns], block[columns, rows].T)
        )
        skewed = np.abs(lower - upper) > _MOST_SKEW
        if skewed.any():
            raise refuse("is not symmetric", rows.start + np.flatnonzero(skewed.any(axis=1)))
        return (lower + upper) / 2

    def _not_positive(self, remainder: Array, left: Array, refuse: Refusal) -> FisherBiasError:
        """The refusal that names the rows in the combination of points whose variance is lowest."""
        lowest, vector = eigh(remainder, subset_by_index=(0, 0))
        # The remainder is conditional on the earlier rows, whose part in the combination is −L⁻ᵀ leftᵀ v.
        earlier = -vector[:, 0] @ left
        for rows, rectangle, triangle in reversed(self._panels):
            earlier[rows] = solve_triangular(triangle, earlier[rows], lower=True, trans="T")
            earlier[: rows.start] -= earlier[rows] @ rectangle
        combination = np.append(earlier, vector[:, 0])
        bound = lowest[0] / (combination @ combination)
        fault = f"is not positive definite: its correlation matrix has an eigenvalue of {bound:.2g} or less"
        return refuse(fault, np.argsort(-np.abs(combination)))

    def _substitute(self, vectors: Array) -> None:
        """Forward substitution through the panels, in place, on `vectors` of shape (vectors, rows)."""
        for rows, rectangle, triangle in self._panels:
            part = vectors[:, rows]
            if rows.start:
                part -= vectors[:, : rows.start] @ rectangle.T
            part[:] = dtrsm(1.0, triangle, part.T, lower=1).T

    def substitute_one(self, vector: Array) -> None:
        """The same on one vector (rows,), which must be divided by `sigma` already. A sampler does little else."""
        for rows, rectangle, triangle in self._panels:
            part = vector[rows]
            if rows.start:
                part -= rectangle @ vector[: rows.start]
            part[:] = dtrsv(triangle, part, 1, 0, 1)  # stride, offset and `lower`, by position, which is faster

    def solve(self, vectors: Array) -> Array:
        """L⁻¹v for each v in `vectors`, shape (vectors, rows)."""
        scaled = vectors / self.sigma
        self._substitute(scaled)
        return scaled

    def times(self, vector: Array) -> Array:
        """Lv."""
        parts = [left @ vector[: rows.start] + triangle @ vector[rows] for rows, left, triangle in self._panels]
        return self.sigma * np.concatenate(parts)


def _require_sound(block: Array, refuse: Refusal) -> None:
    finite = np.concatenate([np.isfinite(block[rows]).all(axis=1) for rows in panels(len(block))])
    if not finite.all():
        raise refuse("holds NaN or infinite values", np.flatnonzero(~finite))
    if np.any(block.diagonal() <= 0):
        raise refuse("is not positive definite: a variance is ≤ 0", np.flatnonzero(block.diagonal() <= 0))
