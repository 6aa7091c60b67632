"""Halofit as revised by Takahashi et al. 2012 (arXiv:1208.2701), with CAMB's neutrino terms (Bird et al. 2012)."""

import numpy as np

from ..arrays import Array
from .linear import LinearPower
from .variances import RADII, Crossing, K, gaussian_variance

# The fit's polynomials, on 1, n, n², n³, n⁴, C and Ω_de (1 + w): Eqs. A6 to A13 of the paper.
_FITS = np.array(
    [
        [1.5222, 2.8553, 2.3706, 0.9903, 0.2250, -0.6038, 0.1749],  # log a
        [-0.5642, 0.5864, 0.5716, 0, 0, -1.5474, 0.2279],  # log b
        [0.3698, 2.0404, 0.8161, 0, 0, 0.5869, 0],  # log c
        [5.2105, 3.6902, 0, 0, 0, 0, 0],  # log ν
        [6.0835, 1.3373, -0.1959, 0, 0, -5.5274, 0],  # α
        [2.0379, -0.7354, 0.3157, 1.2490, 0.3980, -0.1682, 0],  # β
        [0.1971, -0.0843, 0, 0, 0, 0.8460, 0],  # γ
    ]
)
# The exponents of Ωm(a) in f₁, f₂ and f₃, with a cosmological constant and without.
_IF_FLAT, _IF_OPEN = np.array([[-0.0307, -0.0585, 0.0743], [-0.0732, -0.1423, 0.0725]])[:, :, None, None, None]
_LINEAR_BELOW = 0.005  # h/Mpc, as in CAMB
_LEAST_EXPONENT = -200.0  # anything smaller adds nothing, and would be slow to compute


def takahashi(linear: LinearPower, size: int) -> Array:
    """The non-linear Δ² at the first `size` of `K`, shape (batch, times, size)."""
    universes, a, k, power = linear.universes, linear.times.a, K[:size], linear.power[:, :, :size]
    variance, slope, bend = gaussian_variance(linear.power)
    non_linear = Crossing(np.log(variance), np.zeros(1))
    ln_y, n, curve = np.log(k) + non_linear(np.log(RADII)), -3 - non_linear(slope), -non_linear(bend)
    matter, dark = (share[:, :, None] for share in universes.late_shares(a))
    inputs = np.concatenate([n ** np.arange(5), curve, dark * (1 + universes.w_at(a))[:, :, None]], axis=2)
    fits = np.moveaxis(inputs @ _FITS.T, 2, 0)[..., None]
    (ln_a, ln_b, ln_c, ln_nu), (alpha, beta, gamma) = np.log(10) * fits[:4], fits[4:]
    flat = np.divide(dark, 1 - matter, out=np.ones_like(dark), where=matter != 1)
    f1, f2, f3 = flat * matter**_IF_FLAT + (1 - flat) * matter**_IF_OPEN
    f_nu, y, k_h = universes.f_nu[:, None], np.exp(ln_y), (k / universes.h)[:, None]

    one_halo = np.exp(ln_a + np.log1p(0.977 * f_nu) + 3 * f1 * ln_y)
    one_halo /= 1 + np.exp(ln_b + f2 * ln_y) + np.exp((3 - gamma) * (ln_c + np.log(f3) + ln_y))
    one_halo /= 1 + np.exp(ln_nu) / (y * y)
    boosted = power * (1 + 47.48 * f_nu * k_h**2 / (1 + 1.5 * k_h**2))
    exponent = (beta + f_nu * (1.081 + 0.395 * n**2)) * np.log1p(boosted) - y * (0.25 + 0.125 * y)
    two_halo = power * np.exp(np.maximum(exponent, _LEAST_EXPONENT)) / (1 + np.abs(alpha) * boosted)
    return np.where(k_h > _LINEAR_BELOW, one_halo + two_halo, power)
