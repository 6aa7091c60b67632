"""The variance of the linear density on fixed radii, and the radius at which it reaches a given level."""

from functools import cache

import numpy as np
from scipy.special import spherical_jn

from ..arrays import Array
from .grids import LN_K_STEP, wavenumbers

K = wavenumbers(4e3)  # 1/Mpc, far enough for the smallest radius
# A hundredth of a halo's mass lies this many radii further down, and each step is short enough for the trapezoid rule.
HUNDREDTH = 6
LN_R_STEP = np.log(100) / 3 / HUNDREDTH
RADII = 0.002 * np.exp(LN_R_STEP * np.arange(42))  # Mpc, up to 70


def top_hat(x: Array) -> Array:
    """The Fourier transform of a uniform sphere, 3 j₁(x)/x."""
    return np.where(x < 0.01, 1 - x * x / 10, 3 * (np.sin(x) - x * np.cos(x)) / (x * x * x))


def sphere_weights(radius: Array) -> Array:
    """The weights (batch, `K`) that turn Δ² into σ² in spheres of one `radius` (batch, 1) in Mpc each."""
    x = K * radius
    # Our nodes do not resolve the window's oscillations there, and their mean keeps the result smooth.
    share = np.exp(-np.square(np.square(np.minimum(x / 40, 3))))
    return LN_K_STEP * (share * np.square(top_hat(x)) + (1 - share) * 4.5 / np.square(np.square(x) + 1))


def _integrals(power: Array, weights: Array) -> Array:
    """Δ² of shape (..., `K`) times `weights` (`K`, any), as one product."""
    return (power.reshape(-1, len(K)) @ weights).reshape(*power.shape[:-1], -1)


@cache
def _top_hat_weights() -> Array:
    x = np.outer(K, RADII)
    return LN_K_STEP * np.hstack([top_hat(x) ** 2, -6 * top_hat(x) * spherical_jn(2, x)])


def top_hat_variance(power: Array) -> tuple[Array, Array]:
    """σ² and d ln σ²/d ln R in spheres of the `RADII`, each (..., radii), from Δ² = k³P/2π² of shape (..., `K`)."""
    both = _integrals(power, _top_hat_weights())
    return both[..., : len(RADII)], both[..., len(RADII) :] / both[..., : len(RADII)]


@cache
def _gaussian_weights() -> Array:
    y2 = np.outer(K, RADII) ** 2
    # Below this the weights would be denormal numbers, which are slow.
    filtered = LN_K_STEP * np.exp(-np.minimum(y2, 200))
    return np.hstack([filtered, filtered * y2, filtered * y2**2])


def gaussian_variance(power: Array) -> tuple[Array, Array, Array]:
    """σ² under the filter exp(−k²R²) at the `RADII`, and the first two derivatives of ln σ² by ln R."""
    variance, second, fourth = np.moveaxis(
        _integrals(power, _gaussian_weights()).reshape(*power.shape[:-1], 3, -1), -2, 0
    )
    slope = -2 * second / variance
    return variance, slope, 4 * (fourth - second) / variance - slope**2


class Crossing:
    """Where `falling` (..., nodes) reaches `level` (..., 1), or else its nearer end.

    Called with any smooth table of that shape, it gives the table's value there, shape (..., 1), by a cubic.
    """

    def __init__(self, falling: Array, level: Array):
        level = np.minimum(np.maximum(level, falling[..., -1:]), falling[..., :1])
        size = falling.shape[-1]
        first = np.minimum(np.maximum(np.count_nonzero(falling > level, axis=-1, keepdims=True) - 2, 0), size - 4)
        self._index = first + np.arange(4)
        self._flat = self._index + np.arange(0, falling.size, size).reshape(first.shape)
        near, same = falling.take(self._flat), np.eye(4)
        factors = (level - near)[..., None, :] / (near[..., :, None] - near[..., None, :] + same)
        self._weights = np.where(same, 1, factors).prod(axis=-1)

    def __call__(self, table: Array) -> Array:
        return np.sum(table.take(self._index if table.ndim == 1 else self._flat) * self._weights, -1, keepdims=True)
