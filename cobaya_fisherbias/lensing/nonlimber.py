"""What Limber's approximation misses, redshift-space distortions included.

Following Fang et al. 2020 (arXiv:1911.11947), only the linear power D(χ) D(χ′) P(k) is integrated exactly.
With a = W D/√χ and μ = ℓ + ½, both results have the form ∫ dlnχ P(μ/χ) a₁ a₂. Limber's uses a itself, the exact
one its Hankel transform, which is a convolution in ln χ. One FFT a tracer therefore serves every multipole.
"""

from collections.abc import Mapping
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.interpolate import CubicSpline
from scipy.sparse import csr_array
from scipy.special import loggamma

from ..arrays import Array
from ..cosmology.grids import K_MIN, LN_K_STEP, interpolate_rows
from .geometry import Geometry
from .tracers import convergence_factor, shear_factor

_CHI_RANGE = (8.0, 24000.0)  # Mpc; the upper end leaves room for the transform's tails
_ELL_TOP = 4000.0  # above it the correction follows its asymptote
_LENSING_ELL_TOP = 300.0  # the broad lensing kernels reach theirs sooner


class NonLimber:
    """The correction to C_ℓ of `pairs` (pairs, 2) of bins, at the multipoles `ell`. `is_lens` marks the lens bins."""

    def __init__(self, ell: Array, pairs: Array, is_lens: Array, size: int, accuracy: float):
        self._is_lens, self._n_pairs, self._n_ell = is_lens, len(pairs), len(ell)
        self._ln_chi = np.log(np.geomspace(*_CHI_RANGE, size, endpoint=False))
        step = self._ln_chi[1] - self._ln_chi[0]
        top = min(ell.max(), _ELL_TOP)
        low = min(ell.min(), top / 2)
        count = max(4, round(accuracy * 4.5 * np.log((top + 2) / (low + 2))))
        self._ell = np.geomspace(low + 2, top + 2, count) - 2
        self._n_low = min(count, max(4, int(np.searchsorted(self._ell, _LENSING_ELL_TOP)) + 1))
        mu = self._ell[:, None] + 0.5
        eta = 2 * np.pi * fft.rfftfreq(size, step)
        # Mellin transforms of j_ℓ(x), of j_ℓ(x)/x² and of −j_ℓ″(x), each tending to its Limber value.
        self._density = np.exp(1j * eta * np.log(2 / mu) + 2j * loggamma((mu + 1 + 1j * eta) / 2).imag)
        over_x2 = self._density / ((mu - 1 + 1j * eta) * (mu + 1 - 1j * eta))
        self._lensing, self._distortion = over_x2 * mu**2, over_x2 * (eta**2 + 0.25)
        position = (np.log(mu) - self._ln_chi - np.log(K_MIN)) / LN_K_STEP
        self._position, self._step = position, step
        lenses = is_lens[pairs].sum(axis=1)
        self._shear, self._lensing_pairs, self._clustering = (np.flatnonzero(lenses == count) for count in range(3))
        # Each pair's bins, numbered within their own tracers, with a lens before a source.
        within = np.where(is_lens, np.cumsum(is_lens), np.cumsum(~is_lens)) - 1
        self._first, self._second = within[np.where(is_lens[pairs[:, :1]], pairs, pairs[:, ::-1])].T
        self._to_ell = _spread(self._ell, ell)
        self._low_to_ell = _spread(self._ell[: self._n_low], ell)
        self._for_geometry = lru_cache(maxsize=2)(self._prepare)

    def _prepare(self, geometry: Geometry) -> tuple[csr_array, Array, Array]:
        """The map from W at the nodes to a on the logarithmic grid, P(μ/χ) dlnχ, and the root of that."""
        chi = geometry.cosmology.chi
        rows = np.flatnonzero((self._ln_chi > np.log(chi[0])) & (self._ln_chi < np.log(chi[-1])))
        position = CubicSpline(chi, np.arange(len(chi)))(np.exp(self._ln_chi[rows]))
        index = np.clip(position.astype(int), 2, len(chi) - 4)[:, None] + np.arange(-2, 4)
        gaps = position[:, None] - index
        # Six-point Lagrange weights.
        weights = np.stack([np.delete(gaps, i, axis=1).prod(axis=1) for i in range(6)], axis=1)
        weights /= [-120, 24, -12, 12, -24, 120]
        weights *= geometry.growth[index] * np.exp(-self._ln_chi[rows, None] / 2)
        resample = csr_array((weights.ravel(), (rows.repeat(6), index.ravel())), (len(self._ln_chi), len(chi)))
        assert geometry.cosmology.ln_linear is not None
        power = self._step * np.exp(interpolate_rows(geometry.cosmology.ln_linear[:1], self._position))
        return resample, power, np.sqrt(power)

    def __call__(self, geometry: Geometry, kernels: Mapping[str, Array], shares: Array) -> Array:
        """Exact minus Limber, shape (pairs, ℓ). `shares` are all bins' shares of galaxies at the nodes."""
        resample, power, root_power = self._for_geometry(geometry)
        is_lens, n_low = self._is_lens, self._n_low

        def radial(kernel: Array) -> Array:
            return (resample @ kernel.T).T

        def exact(modes: Array) -> Array:
            """The Hankel transforms (ℓ, bins, χ), each with its half of the integral's weight."""
            transforms = fft.irfft(modes, len(self._ln_chi))
            transforms *= root_power[: len(modes), None]
            return transforms

        density, shear = radial(kernels["matter"][is_lens]), radial(kernels["matter"][~is_lens])
        velocity = radial(shares[is_lens] * geometry.growth_rate / geometry.dchi)
        modes = self._density[:, None] * fft.rfft(density)
        modes += self._distortion[:, None] * fft.rfft(velocity)
        ones = np.ones((len(self._ell), 1))
        terms = [(ones, density)]
        if "mag" in kernels:
            magnified, factor = radial(kernels["mag"][is_lens]), convergence_factor(self._ell)[:, None]
            modes += (factor * self._lensing)[:, None] * fft.rfft(magnified)
            terms.append((factor, magnified))
        lenses = _Radial(exact(modes), terms)
        sources = _Radial(exact(self._lensing[:n_low, None] * fft.rfft(shear)), [(ones, shear)])
        correction, spin = np.zeros((self._n_pairs, self._n_ell)), shear_factor(self._ell[:n_low])[:, None]
        for pairs, left, right, prefactor, to_ell in (
            (self._clustering, lenses, lenses, 1.0, self._to_ell),
            (self._lensing_pairs, lenses, sources, spin, self._low_to_ell),
            (self._shear, sources, sources, spin**2, self._low_to_ell),
        ):
            change = _exact_minus_limber(left, self._first[pairs], right, self._second[pairs], power[: len(to_ell)])
            correction[pairs] = (prefactor * change).T @ to_ell
        return correction


class _Radial(NamedTuple):
    """One tracer's `exact` transforms (ℓ, bins, χ), and Limber's a as a sum of `terms`: factor (ℓ, 1) × (bins, χ)."""

    exact: Array
    terms: list[tuple[Array, Array]]


def _exact_minus_limber(left: _Radial, first: Array, right: _Radial, second: Array, power: Array) -> Array:
    """Shape (ℓ, pairs), for the bins `first` and `second`, at as many multipoles as `power` (ℓ, χ) has."""
    count = len(power)
    change = (left.exact[:count] @ right.exact[:count].mT)[:, first, second]
    for (left_factor, one), (right_factor, other) in product(left.terms, right.terms):
        change -= (left_factor * right_factor)[:count] * (power @ (one[first] * other[second]).T)
    return change


def _spread(nodes: Array, ell: Array) -> Array:
    """The spline (nodes, ℓ) for a correction, continued as ℓ⁻⁴: it is 1/ℓ² of a linear spectrum near ℓ⁻²."""
    inside = np.minimum(ell, nodes[-1])
    spline = CubicSpline(np.log(nodes + 2), np.diag(1 + (nodes / 50) ** 2))(np.log(inside + 2))
    return (spline / (1 + (inside[:, None] / 50) ** 2) * (inside / ell)[:, None] ** 4).T
