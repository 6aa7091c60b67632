"""Halofit as revised by Takahashi et al. 2012 (arXiv:1208.2701), with CAMB's neutrino terms (Bird et al. 2012)."""

import numpy as np
from scipy.interpolate import CubicSpline

from ..arrays import Array


def _non_linear_scale(k: Array, linear: Array) -> tuple[Array, Array, Array]:
    """k_σ, where the Gaussian-filtered variance of Δ² is 1, and the slope n and curvature C there, each (z, 1)."""
    ln_k, ln_linear = np.log(k), np.log(linear)
    nodes = np.arange(ln_k[0], np.log(1e5), 0.03)
    beyond = np.maximum(nodes - ln_k[-1], 0) * np.diff(ln_linear[:, -2:]) / (ln_k[-1] - ln_k[-2])
    weights = 0.03 * np.exp(CubicSpline(ln_k, ln_linear, axis=1)(np.minimum(nodes, ln_k[-1])) + beyond)
    ln_radius = np.zeros((len(linear), 1))
    for _ in range(8):  # Newton's method on ln σ²(ln R), which is nearly straight
        y2 = np.exp(2 * (nodes + ln_radius))
        filtered = weights * np.exp(-y2)
        variance, second, fourth = (np.sum(filtered * each, axis=1, keepdims=True) for each in (1, y2, y2**2))
        slope = -2 * second / variance
        ln_radius = np.clip(ln_radius - np.log(variance) / slope, -8, 5)
    return np.exp(-ln_radius), -3 - slope, slope**2 + 4 * (second - fourth) / variance


def takahashi(k: Array, power: Array, omegam: Array, omegade: Array, w: Array, f_nu: float, h: float) -> Array:
    """The non-linear power from the linear `power` (z, k), in Mpc³ with k in 1/Mpc.

    `omegam`, `omegade` and `w` are the values at each redshift, shape (z, 1). `f_nu` is Ω_ν/Ωm today.
    """
    to_variance = k**3 / (2 * np.pi**2)
    linear = power * to_variance
    k_sigma, n, curve = _non_linear_scale(k, linear)
    y, dark, flat = k / k_sigma, omegade * (1 + w), omegade / (1 - omegam)
    a = 10 ** (np.polyval([0.2250, 0.9903, 2.3706, 2.8553, 1.5222], n) - 0.6038 * curve + 0.1749 * dark)
    b = 10 ** (np.polyval([0.5716, 0.5864, -0.5642], n) - 1.5474 * curve + 0.2279 * dark)
    c = 10 ** (np.polyval([0.8161, 2.0404, 0.3698], n) + 0.5869 * curve)
    alpha = np.abs(np.polyval([-0.1959, 1.3373, 6.0835], n) - 5.5274 * curve)
    beta = np.polyval([0.3980, 1.2490, 0.3157, -0.7354, 2.0379], n) - 0.1682 * curve + f_nu * (1.081 + 0.395 * n**2)
    gamma, nu = 0.1971 - 0.0843 * n + 0.8460 * curve, 10 ** (5.2105 + 3.6902 * n)
    exponents = ((-0.0307, -0.0732), (-0.0585, -0.1423), (0.0743, 0.0725))
    f1, f2, f3 = (flat * omegam**if_flat + (1 - flat) * omegam**if_open for if_flat, if_open in exponents)
    one_halo = a * y ** (3 * f1) / (1 + b * y**f2 + (c * f3 * y) ** (3 - gamma)) / (1 + nu / y**2) * (1 + 0.977 * f_nu)
    boosted = linear * (1 + 47.48 * f_nu * (k / h) ** 2 / (1 + 1.5 * (k / h) ** 2))
    two_halo = linear * (1 + boosted) ** beta / (1 + alpha * boosted) * np.exp(-y / 4 - y**2 / 8)
    # Like CAMB, leave the largest scales linear.
    return np.where(k > 0.005 * h, (one_halo + two_halo) / to_variance, power)
