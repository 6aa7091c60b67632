"""Block-diagonal covariance matrices, and whitening by their Cholesky factors."""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError
from ..limits import check_limit
from .cholesky import CholeskyFactor, panels


@dataclass(frozen=True, eq=False)
class Covariance:
    """A symmetric matrix as (rows, block) pairs that cover each row once.

    A Gaussian covariance of spectra has one block a multipole bin, so its size grows with the number of
    points, not its square.
    """

    blocks: tuple[tuple[Array, Array], ...]

    @classmethod
    def from_dense(cls, matrix: Array) -> Covariance:
        """Split `matrix` into its uncoupled blocks."""
        matrix = np.asarray(matrix, float)
        groups = _coupled_groups(matrix)
        if len(groups) == 1:
            return cls(((groups[0], matrix),))
        return cls(tuple((rows, matrix[np.ix_(rows, rows)]) for rows in groups))

    def __len__(self) -> int:
        return sum(len(rows) for rows, _ in self.blocks)

    def dense(self) -> Array:
        """The whole matrix."""
        check_limit("data points with a dense covariance", len(self), "covariance")
        matrix = np.zeros((len(self), len(self)))
        self.add_to(matrix)
        return matrix

    def add_to(self, matrix: Array) -> None:
        """Add this covariance to a dense `matrix`, in place."""
        for rows, block in self.blocks:
            for panel in panels(len(rows)):
                matrix[np.ix_(rows[panel], rows)] += block[panel]

    def diagonal(self) -> Array:
        """The variances."""
        variance = np.empty(len(self))
        for rows, block in self.blocks:
            variance[rows] = block.diagonal()
        return variance

    def scaled(self, factor: float) -> Covariance:
        """The matrix times `factor`."""
        if factor == 1:
            return self
        return Covariance(tuple((rows, factor * block) for rows, block in self.blocks))

    def select(self, keep: Array) -> Covariance:
        """The rows and columns where the mask `keep` is true."""
        if keep.all():
            return self
        position = np.cumsum(keep) - 1
        picked = ((rows, block, keep[rows]) for rows, block in self.blocks)
        return Covariance(tuple((position[r[k]], b[np.ix_(k, k)]) for r, b, k in picked if k.any()))


def _coupled_groups(matrix: Array) -> list[Array]:
    """The sets of rows that non-zero entries connect. A sparse graph of a full matrix would be larger than it."""
    free, groups = np.ones(len(matrix), bool), []
    for first in range(len(matrix)):
        if not free[first]:
            continue
        free[first], members = False, [first]
        for row in members:
            others = np.flatnonzero(free)
            coupled = others[(matrix[row, others] != 0) | (matrix[others, row] != 0)]
            free[coupled] = False
            members.extend(coupled)
        groups.append(np.sort(members))
    return groups


def symmetrise(matrix: Array) -> None:
    """Average `matrix` with its transpose, in place."""
    for rows in panels(len(matrix)):
        mean = (matrix[rows, : rows.stop] + matrix[: rows.stop, rows].T) / 2
        matrix[rows, : rows.stop], matrix[: rows.stop, rows] = mean, mean.T


def total(parts: Iterable[Covariance]) -> Covariance:
    """The sum of covariances."""
    first, *others = parts
    if not others:
        return first
    matrix = first.dense()
    for part in others:
        part.add_to(matrix)
    return Covariance.from_dense(matrix)


class Whitener:
    """Maps vectors v to L⁻¹v, with C = LLᵀ, so that χ² is a sum of squares. The output is in block order."""

    def __init__(self, covariance: Covariance, where: str = "covariance", label: Callable[[int], str] = str):
        self._order = np.concatenate([rows for rows, _ in covariance.blocks])
        self._factors = [
            CholeskyFactor(block, partial(_refusal, where, label, rows)) for rows, block in covariance.blocks
        ]
        self._sigma, self._amplitude = np.concatenate([factor.sigma for factor in self._factors]), 1.0
        ends = np.cumsum([len(factor) for factor in self._factors])
        self._slices = [slice(end - len(f), end) for end, f in zip(ends, self._factors, strict=True)]

    def __call__(self, vectors: Array) -> Array:
        """Whiten along the last axis."""
        vectors = np.asarray(vectors, float)
        if vectors.size == len(self._order):
            one = vectors.take(self._order) / self._sigma
            for rows, factor in zip(self._slices, self._factors, strict=True):
                factor.substitute_one(one[rows])
            return one.reshape(vectors.shape) / self._amplitude
        out = vectors.reshape(-1, vectors.shape[-1])[:, self._order]
        for rows, factor in zip(self._slices, self._factors, strict=True):
            out[:, rows] = factor.solve(out[:, rows])
        return out.reshape(vectors.shape) / self._amplitude

    def scaled(self, factor: float) -> Whitener:
        """The whitener of the covariance times `factor`. It shares this one's memory."""
        other = copy(self)
        other._amplitude *= factor**0.5
        return other

    def colour(self, white: Array) -> Array:
        """The inverse map, which turns unit Gaussian noise into noise with this covariance."""
        out = np.empty(len(white))
        for rows, factor in zip(self._slices, self._factors, strict=True):
            out[self._order[rows]] = factor.times(white[rows])
        return out * self._amplitude


def _refusal(where: str, label: Callable[[int], str], rows: Array, fault: str, culprits: Array) -> FisherBiasError:
    names = "; ".join(f"row {row}: {label(int(row))}" for row in rows[culprits[:5]])
    return FisherBiasError(
        f"{where}: the covariance {fault}. Most at fault, counted from 0 after cuts: {names}. "
        "Cut those points or mend the matrix."
    )
