"""The full-sky filters that turn spectra into correlation functions."""

import numpy as np
from scipy.special import j0, j1, jv

from ..arrays import Array

_EXACT_ELL = 1000
# Sums are faded out smoothly around ℓθ = _FADE, where the filters only oscillate.
_FADE = 250.0


def multipoles(theta_min: float) -> tuple[Array, Array]:
    """Multipoles and their widths: every integer up to 1000, then steps of 0.1%. `theta_min` is in radians."""
    top = max(2 * _FADE / theta_min, 2 * _EXACT_ELL)
    ln_ell = np.arange(np.log(_EXACT_ELL + 0.5) + 0.5 / _EXACT_ELL, np.log(top), 1 / _EXACT_ELL)
    ell = np.concatenate([np.arange(1.0, _EXACT_ELL + 1), np.exp(ln_ell)])
    return ell, np.maximum(ell / _EXACT_ELL, 1)


def filters(spins: tuple[int, int], low: Array, high: Array, ell: Array) -> Array:
    """Wigner's d^ℓ_mn(θ) averaged over the area of each bin, shape (bins, ℓ), for ℓ from `multipoles`.

    `spins` are m and n. Edges are in radians; equal edges give the value at that angle.
    Above ℓ = 1000, d^ℓ_mn is √(θ/sin θ) J_{m−n}((ℓ + ½)θ) to one part in ℓ².
    """
    m, n = spins
    order = 1 if np.all(low == high) else 12 + int(0.6 * _EXACT_ELL * np.max(high - low))
    nodes, weights = np.polynomial.legendre.leggauss(order)
    theta = low[:, None] + (high - low)[:, None] * (nodes + 1) / 2
    weights = weights * np.sin(theta)
    exact = _averaged_wigner(m, n, theta, weights / weights.sum(axis=1, keepdims=True))
    mu, middle = ell[_EXACT_ELL:] + 0.5, (low + high)[:, None] / 2
    bessel = np.array([_averaged_bessel(m - n, a, b, mu) for a, b in zip(low, high, strict=True)])
    fade = np.exp(-((ell * np.minimum(high, 4 * middle[:, 0] / 3)[:, None] / _FADE) ** 4))
    return np.hstack([exact, bessel * np.sqrt(middle / np.sin(middle))]) * fade


def _averaged_wigner(m: int, n: int, theta: Array, weights: Array) -> Array:
    """Σ weights × d^ℓ_mn(θ) over the last axis for ℓ = 1..1000, by the upward recurrence in ℓ."""
    x, sine, cosine = np.cos(theta), np.sin(theta / 2), np.cos(theta / 2)
    out = np.zeros((len(theta), _EXACT_ELL))
    if m == 0:
        start, before, value = 1, np.ones_like(x), x
    else:
        start, before = 2, np.zeros_like(x)
        value = (6**0.5 if n == 0 else 1) * sine ** (m - n) * cosine ** (m + n)
    for j in range(start, _EXACT_ELL + 1):
        out[:, j - 1] = np.vecdot(value, weights)
        down = (j + 1) * ((j**2 - m**2) * (j**2 - n**2)) ** 0.5
        up = j * (((j + 1) ** 2 - m**2) * ((j + 1) ** 2 - n**2)) ** 0.5
        before, value = value, ((2 * j + 1) * (j * (j + 1) * x - m * n) * value - down * before) / up
    return out


def _averaged_bessel(order: int, low: float, high: float, mu: Array) -> Array:
    """J_order(μθ) averaged over the annulus from `low` to `high`."""
    if low == high:
        return jv(order, mu * low)

    def integral(x: Array) -> Array:
        """∫₀ˣ t J(t) dt, in forms that lose no digits at small x."""
        if order == 0:
            return x * j1(x)
        closed = 2 - 2 * j0(x) - x * j1(x) if order == 2 else 4 + 8 * j0(x) + (x - 24 / np.maximum(x, 0.1)) * j1(x)
        leading = x**4 / 32 * (1 - x**2 / 18) if order == 2 else x**6 / 2304 * (1 - 3 * x**2 / 80)
        return np.where(x < 0.1, leading, closed)

    return 2 * (integral(mu * high) - integral(mu * low)) / (mu**2 * (high**2 - low**2))
