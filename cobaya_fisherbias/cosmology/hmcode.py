"""HMcode-2016 (Mead et al. 2016, arXiv:1602.02154) and HMcode-2020 (Mead et al. 2021, arXiv:2009.01858).

Each function gives the non-linear Δ² at the first `size` of `K`, shape (batch, times, size). The numbers are those of
table 1 of the first paper, and of tables 2 and 5 and appendix A of the second.
"""

from dataclasses import replace

import numpy as np

from ..arrays import Array
from .expansion import Growth, to_redshifts
from .grids import LN_K_STEP
from .haloes import Haloes
from .linear import LinearPower
from .variances import K, top_hat

_EARLY = to_redshifts(np.array([10.0]))  # where haloes' concentrations compare the growth with ΛCDM's
_SMOOTHING = (0.5, 2.0)  # the range of α, which joins the two terms
# Spherical collapse, fitted by Mead 2017 (arXiv:1606.05345): two rows each for δ_c and Δ_v, on 1, 1 − D/a, its square,
# and 1 − G/a.
_COLLAPSE = np.array(
    [
        [-0.0069, -0.0208, 0.0312, 0.0021],
        [0.0001, -0.0647, -0.0417, 0.0646],
        [-0.79, -10.17, 2.51, 6.51],
        [-1.89, 0.38, 18.8, -15.87],
    ]
)
_THRESHOLD, _OVERDENSITY = 3 / 20 * (12 * np.pi) ** (2 / 3), 18 * np.pi**2  # where Ωm = 1


def mead2016(linear: LinearPower, size: int) -> Array:
    """With `HMCode_A_baryon` as the haloes' least concentration, and `HMCode_eta_baryon` as η₀."""
    universes, k = linear.universes, K[:size]
    matter, f_nu, h = (
        universes.late_shares(linear.times.a)[0][:, :, None],
        universes.f_nu[:, None],
        universes.h[:, None],
    )

    def threshold(sigma8: Array) -> Array:
        return (1.59 + 0.0314 * np.log(sigma8)) * (1 + 0.0123 * np.log10(matter)) * (1 + 0.262 * f_nu)

    haloes = Haloes(linear, threshold, 418 * matter**-0.352 * (1 + 0.916 * f_nu))
    ratio = linear.growth.suppression / _lcdm(linear)
    concentration = universes.HMCode_A_baryon * (ratio @ _EARLY / ratio[:, -1:]) ** 1.5
    one_halo = haloes.power(size, concentration[:, None], universes.HMCode_eta_baryon[:, None] - 0.3 * linear.sigma8)
    displacement = _displacement(linear.power)
    one_halo *= -np.expm1(-np.square(k * displacement / 0.584))
    bulk = _displacement(linear.power, top_hat(K * 100 / universes.h)) * h
    damping = np.clip(0.0095 * bulk**1.37, 1e-3, 0.99)
    two_halo = linear.power[:, :, :size] * (1 - damping * np.tanh(k * displacement / np.sqrt(damping)) ** 2)
    return _joined(two_halo, one_halo, 3.24 * 1.85**haloes.n_eff)


def mead2020(linear: LinearPower, size: int) -> Array:
    """For dark matter alone."""
    return _Mead2020(linear, size).power()


def mead2020_feedback(linear: LinearPower, size: int) -> Array:
    """With gas that feedback of temperature `HMCode_logT_AGN` expels, and with stars."""
    model = _Mead2020(linear, size)
    return model.power() * model.feedback()


class _Mead2020:
    def __init__(self, linear: LinearPower, size: int):
        universes, times = linear.universes, linear.times
        self._linear, self._size, self._k_h = linear, size, (K[:size] / universes.h)[:, None]
        self._cold = 1 - universes.f_nu[:, None]
        suppression, lcdm = linear.growth.suppression, _lcdm(linear)
        x, y = 1 - suppression @ times.from_nodes, 1 - linear.growth.accumulated @ times.from_nodes
        fits = np.tensordot(_COLLAPSE, np.stack([np.ones_like(x), x, x * x, y]), 1)
        log_matter = np.log10(universes.late_shares(times.a)[0])
        threshold = _THRESHOLD * (1 + fits[0] * log_matter + fits[1]) * (1 - 0.041 * universes.f_nu)
        overdensity = _OVERDENSITY * (1 + fits[2] * log_matter + fits[3] * log_matter**2) * (1 + 0.763 * universes.f_nu)
        self._haloes = Haloes(linear, lambda _: threshold[:, :, None], overdensity[:, :, None])
        # Dolag et al. 2004 (arXiv:astro-ph/0309771): haloes remember how fast structure grew when they formed.
        ratio = suppression / lcdm
        self._memory = (ratio @ _EARLY / (ratio @ times.from_nodes))[:, :, None]
        large_scales = np.square(np.square(self._k_h / (0.05618 * self._haloes.sigma8**-1.013)))
        self._damping = large_scales / (1 + large_scales)

    def power(self) -> Array:
        linear, haloes, sigma8, size = self._linear, self._haloes, self._haloes.sigma8, self._size
        one_halo = haloes.power(size, 5.196 * self._memory, 0.1281 * sigma8**-0.3644, self._cold) * self._damping
        smeared = np.expm1(-np.square(K[:size] * _displacement(linear.power))) * linear.wiggles(size)
        small_scales = self._k_h**2.853 * (0.05699 * sigma8**-1.089) ** -2.853
        damped = 1 - 0.2696 * sigma8**0.9403 * small_scales / (1 + small_scales)
        return _joined(linear.power[:, :, :size] * (1 + smeared) * damped, one_halo, 1.875 * 1.603**haloes.n_eff)

    def feedback(self) -> Array:
        """The plain halo model's ratio with and without baryons."""
        universes, haloes, size, z = self._linear.universes, self._haloes, self._size, self._linear.times.z[:, None]
        heat, baryons = universes.HMCode_logT_AGN[:, None] - 7.8, (universes.ombh2 / universes.ommh2)[:, None]
        concentration = (3.44 - 0.496 * heat) * 10 ** (z * (-0.0671 - 0.0371 * heat))
        stars = (0.0201 - 0.0030 * heat) * 10 ** (z * (0.409 + 0.0224 * heat))
        # They reach the baryons' share near z = 2. A sharp corner there would ring through the interpolation in time.
        stars /= (1 + (stars / baryons) ** 4) ** 0.25
        heavy = np.square(haloes.mass / 10 ** (13.87 + 1.81 * heat + z * (-0.108 + 0.195 * heat)))
        diffuse = self._cold - baryons + (baryons - stars) * heavy / (1 + heavy)
        with_baryons = haloes.power(size, concentration * self._memory, diffuse=diffuse, central=stars)
        without = haloes.power(size, 4 * self._memory, diffuse=self._cold)
        two_halo = self._linear.power[:, :, :size]
        return (two_halo + with_baryons * self._damping) / (two_halo + without * self._damping)


def _lcdm(linear: LinearPower) -> Array:
    """`Growth.suppression` in flat ΛCDM with the same Ωm."""
    universes = linear.universes
    if (universes.w == -1).all() and not (universes.wa.any() or universes.omk.any()):
        return linear.growth.suppression
    zero = np.zeros_like(universes.w)
    return Growth.of(replace(universes, w=zero - 1, wa=zero, omk=zero)).suppression


def _displacement(power: Array, window: Array | float = 1.0) -> Array:
    """The rms linear displacement along one axis in Mpc, shape (batch, times, 1): σ_v² = ∫ d ln k Δ² W²/3k²."""
    return np.sqrt(power @ (LN_K_STEP / 3 * np.square(window / K))[..., None])


def _joined(two_halo: Array, one_halo: Array, alpha: Array) -> Array:
    """(two_halo^α + one_halo^α)^(1/α)."""
    alpha = np.clip(alpha, *_SMOOTHING)
    return two_halo * np.exp(np.log1p(np.exp(alpha * np.log(one_halo / two_halo))) / alpha)
