"""The linear matter power of a batch of universes, from the shipped table."""

from functools import cached_property

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ..arrays import Array
from .expansion import Growth, to_redshifts
from .grids import LN_K_STEP
from .transfer import smooth_response, tabulated_ratio
from .universes import Universes
from .variances import K, sphere_weights

# Where baryons outweigh dark matter the transfer function passes through zero. This keeps its logarithm finite.
_LEAST_RATIO = 1e-3
# Neutrinos of mass m follow matter below k = this × (m/eV) √(ω_m a)/Mpc, in the form of Ringwald & Wong 2004
# (arXiv:hep-ph/0408241). The number is fitted to CAMB's.
_FREE_STREAMING = 1.22
_WIGGLE_WIDTH = 0.25  # in ln k, of the Gaussian that smooths the oscillations away (Mead et al. 2021, appendix A)


class Times:
    """Redshifts `z` that rise from 0, their scale factors `a`, and the matrix that takes `Growth`'s tables there."""

    def __init__(self, z: Array):
        self.z, self.a, self.from_nodes = z, 1 / (1 + z), to_redshifts(z)


class LinearPower:
    """`power` is Δ² = k³P/2π² of all matter, shape (batch, times, `K`), and `sigma8` its σ8, (batch, times, 1).

    `amplitude` is As, shape (batch, 1), and `ln_growth` is ln D, (batch, times).
    """

    def __init__(self, universes: Universes, times: Times):
        self.universes, self.times, self.growth = universes, times, Growth.of(universes)
        self.ln_growth = np.log(self.growth.suppression @ times.from_nodes * times.a)
        tilt = np.log(K / universes.pivot_scalar)
        primordial = universes.As * np.exp(tilt * (universes.ns - 1 + universes.nrun / 2 * tilt))
        self._ratio = np.square(tabulated_ratio(K, universes, self.ln_growth)) + _LEAST_RATIO**2
        self.power = self._ratio * (primordial * smooth_response(K, universes) ** 2)[:, None]
        self.power *= np.exp(2 * self.ln_growth)[:, :, None]
        self._sigma8_weights = sphere_weights(8 / universes.h)
        self.sigma8 = self.sigma8_of(self.power)
        self.amplitude = universes.As
        if np.isfinite(universes.sigma8).all():
            factor = universes.sigma8[:, None] / self.sigma8[:, :1]
            self.power *= factor**2
            self.sigma8, self.amplitude = self.sigma8 * factor, universes.As * factor[:, 0] ** 2

    def sigma8_of(self, power: Array) -> Array:
        """σ at 8 Mpc/h, shape (batch, times, 1), of a Δ² in the shape of `power`."""
        return np.sqrt(power @ self._sigma8_weights[:, :, None])

    @cached_property
    def cold_power(self) -> Array:
        """Δ² of baryons and dark matter alone."""
        universes = self.universes
        if not universes.mnu.any():
            return self.power
        streaming = _FREE_STREAMING * universes.mnu / universes.species * np.sqrt(universes.ommh2 * self.times.a)
        follows = np.square(streaming[:, :, None] / (streaming[:, :, None] + K))
        f_nu = universes.f_nu[:, None]
        return self.power / np.square(1 - f_nu + f_nu * follows)

    def wiggles(self, size: int) -> Array:
        """The share of the power that is baryon oscillations, at the first `size` of `K`, shape (batch, 1, size)."""
        ratio = self._ratio[:, :1]
        return (1 - gaussian_filter1d(ratio, _WIGGLE_WIDTH / LN_K_STEP, mode="nearest") / ratio)[:, :, :size]
