"""The one-halo power of NFW haloes with Sheth and Tormen's mass function, as HMcode computes it."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.interpolate import CubicSpline
from scipy.special import sici

from ..arrays import Array
from .linear import LinearPower
from .variances import HUNDREDTH, LN_R_STEP, RADII, Crossing, K, top_hat_variance

_HALO_RADII = RADII[HUNDREDTH:]  # Lagrangian, in Mpc
_VOLUMES = 4 * np.pi / 3 * _HALO_RADII**3
_CRITICAL_DENSITY = 2.775e11  # in M_sun/Mpc³ for h = 1
# The one-halo power is smooth, so it is computed at wavenumbers this far apart in ln k, and constant below the first.
_FIRST_K, _K_STEP = 0.008, 0.42
# The profiles' table is this many times finer in ln(k r_vir). It spans what haloes have at the first of them.
_FINER, _LN_X = 14, (-13.0, 2.0)
_LN_C = np.arange(-0.5, 5, 0.05)
# In ln D. No halo forms in the future, and this rounds off that corner, which would be a kink at each mass node.
_ROUNDED = 0.04
# The ringing of a halo's edge fades at this k r_vir. It averages out over the masses there, but not over our few.
_RINGING = 16.0


@cache
def _profiles(count: int) -> Array:
    """u(k) of an NFW halo by ln c and the first ln(k r_vir), each at `count` wavenumbers `_K_STEP` apart."""
    c = np.exp(_LN_C)[:, None]
    x = np.exp(np.arange(_LN_X[0], _LN_X[1] + count * _K_STEP, _K_STEP / _FINER)) / c
    (sine, cosine), (outer_sine, outer_cosine) = sici(x), sici((1 + c) * x)
    endless = np.sin(x) * (np.pi / 2 - sine) - np.cos(x) * cosine
    edge = np.sin(x) * (outer_sine - np.pi / 2) + np.cos(x) * outer_cosine - np.sin(c * x) / ((1 + c) * x)
    profile = endless + edge * np.exp(-(np.minimum(c * x / _RINGING, 3) ** 4))
    profile /= np.log1p(c) - c / (1 + c)
    return sliding_window_view(profile, (count - 1) * _FINER + 1, axis=1)[:, :, ::_FINER].copy()


@cache
def _to_fine(size: int) -> Array:
    """The matrix that takes a smooth function from the one-halo wavenumbers to the first `size` of `K`."""
    steps = np.maximum(np.log(K[:size] / _FIRST_K), 0) / _K_STEP
    count = max(int(np.ceil(steps[-1])) + 1, 4)
    return CubicSpline(np.arange(count), np.eye(count), bc_type=("clamped", "not-a-knot"))(steps).T.copy()


def _profile(ln_radius: Array, ln_concentration: Array, count: int) -> Array:
    """u at the one-halo wavenumbers, shape (..., `count`), for haloes with this ln(r_vir/Mpc) and ln c."""
    table = _profiles(count)
    along_c = np.clip((ln_concentration - _LN_C[0]) / (_LN_C[1] - _LN_C[0]), 0, table.shape[0] - 1.001)
    along_x = np.clip((ln_radius + np.log(_FIRST_K) - _LN_X[0]) * (_FINER / _K_STEP), 0, table.shape[1] - 1.001)
    # A universe that fails has NaN here, which must reach the result and not the indices.
    i, j = (np.fmax(along, 0).astype(np.intp) for along in (along_c, along_x))
    s, t = along_c - i, along_x - j
    width = table.shape[1]
    corners = table.reshape(-1, count).take((i * width + j)[..., None] + [0, 1, width, width + 1], axis=0)
    weights = np.stack([(1 - s) * (1 - t), (1 - s) * t, s * (1 - t), s * t], axis=-1)
    return (weights[..., None, :] @ corners)[..., 0, :]


def _rounded_ramp(x: Array) -> Array:
    """max(x, 0) with a round corner. Of two roundings, each takes away the area that the other adds."""
    narrow, wide = (width * np.log1p(np.exp(-np.abs(x) / width)) for width in (_ROUNDED, 2**0.5 * _ROUNDED))
    return np.maximum(x, 0) + 2 * narrow - wide


class Haloes:
    """The haloes of a `linear` power, which form from its cold part. Arrays have shape (batch, times, 1 or masses).

    `collapse(σ8)` gives the threshold δ_c, and haloes have `overdensity` times the mean density of matter. `sigma8`
    is that of cold matter, `n_eff` the slope of its power where σ = δ_c, and `mass` is in M_sun/h.
    """

    def __init__(self, linear: LinearPower, collapse: Callable[[Array], Array], overdensity: Array):
        variance, slope = top_hat_variance(linear.cold_power)
        self.sigma8, ln_sigma = linear.sigma8_of(linear.cold_power), np.log(variance) / 2
        ln_threshold = np.log(collapse(self.sigma8))
        self.n_eff = -3 - Crossing(ln_sigma, ln_threshold)(slope)
        self._ln_height = ln_threshold - ln_sigma[:, :, HUNDREDTH:]
        self._ln_radius = np.log(_HALO_RADII) - np.log(overdensity) / 3
        universes = linear.universes
        self.mass = (_CRITICAL_DENSITY * universes.ommh2 * universes.h * _VOLUMES)[:, None]
        # Sheth & Tormen 1999 (arXiv:astro-ph/9901122), as ν f(ν) with q = 0.707 ν².
        q = np.minimum(0.707 * np.exp(2 * self._ln_height), 400)
        multiplicity = 0.21616 * (1 + q**-0.3) * np.exp(self._ln_height - q / 2)
        self._weights = multiplicity * slope[:, :, HUNDREDTH:] * (-LN_R_STEP / 2 * _VOLUMES)
        # Bullock et al. 2001 (arXiv:astro-ph/9908159): a halo forms when a hundredth of its mass collapses.
        earlier = _rounded_ramp(ln_sigma[:, :, :-HUNDREDTH] - ln_threshold)
        formed = linear.growth.ln_scale_factor(linear.ln_growth[:, :, None] - earlier)
        self._ln_age = np.log(linear.times.a)[:, None] - formed

    def power(
        self,
        size: int,
        concentration: Array,
        bloating: Array | float = 0.0,
        diffuse: Array | float = 1.0,
        central: Array | float = 0.0,
    ) -> Array:
        """The undamped one-halo Δ² at the first `size` of `K`.

        A halo has c = `concentration` (1 + z_formed)/(1 + z), and its radius is stretched by ν^`bloating`. The share
        `diffuse` of its mass follows that profile, and the share `central` is a point.
        """
        to_fine = _to_fine(size)
        ln_radius = self._ln_radius + bloating * self._ln_height
        profile = _profile(ln_radius, np.log(concentration) + self._ln_age, len(to_fine))
        profile *= np.asarray(diffuse)[..., None]
        profile += np.asarray(central)[..., None]
        power = (self._weights[:, :, None] @ np.square(profile, out=profile))[:, :, 0]
        return np.exp(np.log(power) @ to_fine) * (K[:size] ** 3 / (2 * np.pi**2))
