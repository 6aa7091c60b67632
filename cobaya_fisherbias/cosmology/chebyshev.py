"""Smooth functions of one variable, held by their values on Chebyshev-Lobatto nodes."""

import numpy as np
from numpy.polynomial import chebyshev

from ..arrays import Array

_LEVELS_OFF = 0.1  # in halves of the range


class Nodes:
    """`size` nodes `x` that rise from `low` to `high`. Each matrix acts on a function's values there."""

    def __init__(self, low: float, high: float, size: int):
        self.low, self.high, self.size = low, high, size
        self._half, unit = (high - low) / 2, chebyshev.chebpts2(size)
        self.x = low + self._half * (unit + 1)
        self.to_coefficients = np.linalg.inv(chebyshev.chebvander(unit, size - 1))

    def polynomials(self, x: Array) -> Array:
        """T_0, T_1, ... at `x`, shape (*x, size). Beyond the two ends they keep their values there."""
        unit = np.minimum(np.maximum((x - self.low) / self._half - 1, -1), 1)
        return np.cos(np.arccos(unit)[..., None] * np.arange(self.size))

    def continued(self, x: Array) -> Array:
        """`polynomials`, which beyond the two ends keep their slopes at first, and then level off without a kink."""
        unit, orders = ((x - self.low) / self._half - 1)[..., None], np.arange(self.size)
        if np.abs(unit).max() <= 1:
            return self.polynomials(x)
        beyond = _LEVELS_OFF * np.tanh(np.maximum(np.abs(unit) - 1, 0) / _LEVELS_OFF)
        return self.polynomials(x) * (1 + orders**2 * beyond)

    def values_at(self, x: Array) -> Array:
        """The matrix (x, nodes) that interpolates."""
        return self.polynomials(x) @ self.to_coefficients

    def derivative(self) -> Array:
        """The matrix (nodes, nodes) that differentiates."""
        return self.polynomials(self.x)[:, :-1] @ chebyshev.chebder(self.to_coefficients) / self._half

    def integral(self) -> Array:
        """The matrix (nodes, nodes) that integrates from `low` on."""
        series = chebyshev.chebint(self.to_coefficients, lbnd=-1, scl=self._half)
        return chebyshev.chebvander(chebyshev.chebpts2(self.size), self.size) @ series
