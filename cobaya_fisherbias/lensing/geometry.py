"""What depends on the cosmology alone, computed once and shared by all nuisance values."""

from functools import cached_property

import numpy as np

from ..arrays import Array, read_only
from ..cosmology.grids import K_MIN, LN_K_STEP, RedshiftGrid, interpolate_rows
from ..cosmology.tables import C_KM_S, Cosmology
from .perturbation import OneLoop


class Geometry:
    """Distances and growth at the nodes, and power spectra where Limber's integral samples them."""

    def __init__(self, cosmology: Cosmology, grid: RedshiftGrid, ell: Array):
        self.cosmology, self.grid = cosmology, grid
        for table in vars(cosmology).values():
            if isinstance(table, np.ndarray):
                read_only(table)
        h0 = 100 * cosmology.h / C_KM_S
        self.dchi = grid.dz / cosmology.hubble
        self.distance, self.cotangent = _transverse(cosmology.chi, -cosmology.omegak * h0**2)
        ln_growth = np.log(cosmology.growth)
        self.growth = read_only(np.exp(grid.to_nodes @ ln_growth))
        self.growth_rate = -grid.to_slopes @ ln_growth
        self.lensing_factor = 1.5 * cosmology.omegam * h0**2 * (1 + grid.z) * self.distance
        self.ln_k = np.log(ell + 0.5)[:, None] - np.log(self.distance)
        self._position = (self.ln_k - np.log(K_MIN)) / LN_K_STEP
        self.measure = self.dchi / self.distance**2
        self._one_loop: dict[tuple[str, str], Array | None] = {}

    def sample(self, table: Array) -> Array:
        """A smooth table (z_power, k) at k = (ℓ + ½)/f_K(χ), shape (ℓ, nodes); linear in ln k beyond its ends."""
        return interpolate_rows(self.grid.to_nodes @ table, self._position)

    def weights(self, ln_power: Array) -> Array:
        """P dχ/f_K² for the given table of ln P, shape (ℓ, nodes)."""
        with np.errstate(over="ignore"):  # a fit's wildest trial steps overflow, and then count as failed points
            return np.exp(self.sample(ln_power)) * self.measure

    @cached_property
    def matter(self) -> Array:
        """`weights` of the non-linear matter power."""
        return self.weights(self.cosmology.ln_power)

    def one_loop(self, fields: tuple[str, str]) -> Array | None:
        """`weights` of the one-loop spectrum of two fields, which grows as D⁴; None if they have none."""
        fields = (min(fields), max(fields))
        if fields not in self._one_loop:
            power = self._one_loop_today(fields)
            self._one_loop[fields] = None if power is None else power * self._one_loop_measure
        return self._one_loop[fields]

    @cached_property
    def _one_loop_measure(self) -> Array:
        return self.growth**4 * self.measure

    @cached_property
    def _one_loop_today(self) -> OneLoop:
        assert self.cosmology.ln_linear is not None
        return OneLoop(self.cosmology.ln_linear[0], self.ln_k)

    def convergence(self, shares: Array) -> Array:
        """The lensing kernel in 1/Mpc of sources with `shares` (bins, nodes).

        W(χ) = (3/2) Ωm (H0/c)² (1 + z) f_K(χ) ∫ n(χ′) f_K(χ′ − χ)/f_K(χ′) dχ′.
        """
        behind = shares[:, ::-1].cumsum(axis=1)[:, ::-1]
        weighted = (shares * self.cotangent)[:, ::-1].cumsum(axis=1)[:, ::-1]
        # The last term is Euler and Maclaurin's correction for the integrand's kink at χ′ = χ.
        efficiency = self.distance * (self.cotangent * behind - weighted) + shares * (self.dchi / self.distance / 12)
        return self.lensing_factor * efficiency


def _transverse(chi: Array, curvature: float) -> tuple[Array, Array]:
    """f_K(χ) and f_K′/f_K, for K in 1/Mpc²."""
    if curvature == 0:
        return chi, 1 / chi
    root = np.sqrt(abs(curvature))
    sine, tangent = (np.sin, np.tan) if curvature > 0 else (np.sinh, np.tanh)
    return sine(root * chi) / root, root / tangent(root * chi)
