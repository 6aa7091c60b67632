"""Super-sample and connected covariance terms, from pyccl's halo model.

Takada & Hu 2013 (arXiv:1302.6994); Krause & Eifler 2017 (arXiv:1601.05779). Haloes are NFW at 200 times the mean
density, with Tinker's 2010 mass function and bias and Duffy's 2008 concentration. Galaxies are linearly biased.
The three-dimensional tables are taken from pyccl once, and projected here for all pairs together.
"""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pyccl as ccl
from scipy.interpolate import CubicSpline

from ..arrays import Array
from ..cosmology.grids import RedshiftGrid, interpolate_rows
from ..cosmology.tables import C_KM_S, Cosmology
from ..limits import check_limit
from ..survey.covariance import Covariance, symmetrise
from .effects.galaxy_bias import linear_biases
from .model import TwoPointModel

# The trispectrum has baryon oscillations and a ridge at k = k′ between 0.01 and 0.6/Mpc, and costs nodes² a time.
_LN_K = np.log(
    np.concatenate([np.geomspace(3e-4, 0.01, 15)[:-1], np.geomspace(0.01, 0.6, 80), np.geomspace(0.6, 100, 26)[1:]])
)
_N_TIMES = 8


def as_ccl(cosmology: Cosmology, grid: RedshiftGrid) -> ccl.Cosmology:
    """A pyccl cosmology with these distances and this linear power."""
    assert cosmology.ln_linear is not None
    ln_k = np.log(cosmology.k)
    # The mass function needs σ(M) of small haloes, so the power follows its asymptote k⁻³ ln²k beyond the table.
    more = ln_k[-1] + 0.1 * np.arange(1, 70)
    slope = (cosmology.ln_linear[0, -1] - cosmology.ln_linear[0, -2]) / (ln_k[-1] - ln_k[-2])
    tail = -3.035 * (more - ln_k[-1]) + 2 * np.log1p((more - ln_k[-1]) * (slope + 3.035) / 2)
    ln_power = np.hstack([cosmology.ln_linear, cosmology.ln_linear[:, -1:] + tail])
    a = 1 / (1 + grid.z_power[::-1])
    h0 = 100 * cosmology.h / C_KM_S
    # pyccl tabulates σ(M) back to early times, which no result here uses. There, growth is proportional to a.
    times = np.append(np.geomspace(1e-3, a[0], 20)[:-1], a)
    growth = np.append(cosmology.growth[-1] * times[:19] / a[0], cosmology.growth[::-1])
    return ccl.CosmologyCalculator(
        Omega_c=cosmology.omegam - cosmology.baryon_density(),
        Omega_b=cosmology.omegab,
        Omega_k=cosmology.omegak,
        h=cosmology.h,
        n_s=0.96,  # this and A_s are required, but unused beside a table
        A_s=2e-9,
        background={
            "a": np.append(1 / (1 + grid.z[::-1]), 1),
            "chi": np.append(cosmology.chi[::-1], 0),
            "h_over_h0": np.append(cosmology.hubble[::-1] / h0, 1),
        },
        growth={"a": times, "growth_factor": growth, "growth_rate": np.gradient(np.log(growth), np.log(times))},
        pk_linear={"a": a, "k": np.exp(np.append(ln_k, more)), "delta_matter:delta_matter": np.exp(ln_power[::-1])},
    )


def halo_calculator() -> tuple[ccl.halos.HMCalculator, ccl.halos.HaloProfileNFW]:
    """The halo model's integrator and the matter profile."""
    mass = {"mass_def": ccl.halos.MassDef200m}
    calculator = ccl.halos.HMCalculator(
        mass_function=ccl.halos.MassFuncTinker10(**mass), halo_bias=ccl.halos.HaloBiasTinker10(**mass), **mass
    )
    return calculator, ccl.halos.HaloProfileNFW(concentration=ccl.halos.ConcentrationDuffy08(**mass), **mass)


class HaloCovariance:
    """The two non-Gaussian terms of a model's points."""

    def __init__(self, model: TwoPointModel, cosmology: Cosmology, values: Mapping[str, float], f_sky: float):
        check_limit("data points with a dense covariance", len(model.layout), "covariance")
        self._transform, self._f_sky = model.transform, f_sky
        self._geometry = model.geometry(cosmology)
        self._cosmo = as_ccl(cosmology, model.grid)
        self._calculator, self._profile = halo_calculator()
        projection = model.projection
        kernel = np.concatenate([each.fields["matter"] for each in model.kernels(cosmology, values).values()])
        first, second = projection.pairs.T
        self._products = kernel[first] * kernel[second]
        of_lenses = [values.get(name, 1.0) for name in linear_biases(len(model.bins("lens")))]
        bias = np.append(np.zeros(len(model.bins("source"))), of_lenses)
        self._bias_sum = bias[first] + bias[second]
        self._spin = projection.spin_factor
        self._a_nodes = 1 / (1 + model.grid.z)

    @cached_property
    def _times(self) -> Array:
        return np.geomspace(self._a_nodes[-1], 1, _N_TIMES)

    def _at_nodes(self, table: Array) -> Array:
        return CubicSpline(np.log(self._times), table)(np.log(self._a_nodes))

    def super_sample(self) -> Covariance:
        """∫ dχ σ_B²(χ) R_p R_q, with R a point's response to the mean density of a circular footprint.

        Galaxy counts are relative to the footprint's own mean, which takes b P from the response for each lens.
        """
        ln_k = np.linspace(_LN_K[0], _LN_K[-1], 320)

        halos = (self._cosmo, self._calculator)
        response = ccl.halos.halomod_Tk3D_SSC(
            *halos, self._profile, lk_arr=ln_k, a_arr=self._times
        ).get_spline_arrays()[3][0]
        power = ccl.halos.halomod_power_spectrum(*halos, np.exp(ln_k), self._times, self._profile)
        position = (self._geometry.ln_k - ln_k[0]) / (ln_k[1] - ln_k[0])
        matter, local_mean = (
            np.exp(interpolate_rows(self._at_nodes(np.log(table)), position)) for table in (response, power)
        )
        transform, geometry = self._transform, self._geometry
        rows = transform.matrix[transform.row] * self._spin[transform.pair]
        change = rows @ matter - self._bias_sum[transform.pair, None] * (rows @ local_mean)
        variance = ccl.sigma2_B_disc(self._cosmo, a_arr=self._a_nodes, fsky=self._f_sky)
        change *= self._products[transform.pair] / geometry.distance**2 * np.sqrt(variance * geometry.dchi)
        return Covariance.from_dense(change @ change.T)

    def connected(self) -> Covariance:
        """∫ dχ W_a W_b W_c W_d T(k_ℓ, k_ℓ′)/(4π f_sky f_K⁶), with T the one- to four-halo trispectrum."""
        transform, geometry = self._transform, self._geometry
        trispectrum = ccl.halos.halomod_Tk3D_cNG(
            self._cosmo, self._calculator, self._profile, lk_arr=_LN_K, a_arr=self._times, separable_growth=True
        ).get_spline_arrays()[3][0]
        # T spans many decades. Its correlation form is smooth, and the diagonal is interpolated in the logarithm.
        scale = np.sqrt(np.abs(np.einsum("aii->ai", trispectrum)))
        correlation = self._at_nodes(trispectrum / scale[:, :, None] / scale[:, None, :])
        ln_scale, inside = self._at_nodes(np.log(scale)), np.clip(geometry.ln_k.T, _LN_K[0], _LN_K[-1])
        to_ell = CubicSpline(_LN_K, np.eye(len(_LN_K)))(inside)
        slope = (ln_scale[:, -1:] - ln_scale[:, -2:-1]) / (_LN_K[-1] - _LN_K[-2])
        to_ell *= np.exp(to_ell @ ln_scale[:, :, None] + (slope * np.maximum(geometry.ln_k.T - inside, 0))[:, :, None])
        # Points of one row differ in their spin prefactor when the row serves several probes.
        rows = transform.matrix[transform.row] * self._spin[transform.pair]
        kinds, kind = np.unique(rows, axis=0, return_inverse=True)
        to_kinds = kinds @ to_ell
        weight = geometry.dchi / geometry.distance**6 / (4 * np.pi * self._f_sky)
        products = self._products[transform.pair]
        matrix = np.empty((len(rows), len(rows)))
        for index in range(len(kinds)):
            coupling = (to_kinds[:, index, None] @ correlation @ to_kinds.mT)[:, 0] * weight[:, None]
            matrix[kind == index] = products[kind == index] @ (coupling[:, kind] * products.T)
        symmetrise(matrix)
        return Covariance.from_dense(matrix)
