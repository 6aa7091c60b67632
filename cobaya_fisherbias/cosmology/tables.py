"""All that the projection needs to know of a cosmology."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError
from .grids import RedshiftGrid, wavenumbers

C_KM_S = 299792.458


@dataclass(frozen=True, eq=False)
class Cosmology:
    """Tables on a `RedshiftGrid`, in Mpc without h. `omegam` includes massive neutrinos.

    `omegab` is NaN if the theory code does not give it.
    """

    h: float
    omegam: float
    omegab: float
    omegak: float
    chi: Array  # comoving radial distance at grid.z
    hubble: Array  # H/c at grid.z
    growth: Array  # D at grid.z_power, with D(0) = 1
    k: Array  # from `wavenumbers`
    ln_power: Array  # non-linear matter power, shape (grid.z_power, k)
    ln_linear: Array | None = None  # linear power, only where a model needs it
    sigma8: float = np.nan

    def baryon_density(self) -> float:
        """Ωb, for the models that cannot do without it."""
        if np.isnan(self.omegab):
            raise FisherBiasError(
                "Models of baryons and of haloes need Ωb, and the theory code does not give it. Add a parameter "
                "`omegab` or `ombh2`."
            )
        return self.omegab


def rough_cosmology(grid: RedshiftGrid, k_max: float) -> Cosmology:
    """A flat universe with Ωm = 0.3 whose power is within a factor of two of halofit's.

    It serves to plan a calculation before CAMB has run, and never enters a result.
    """
    h, omegam = 0.68, 0.3
    hubble = 100 * h / C_KM_S * np.sqrt(omegam * (1 + grid.z) ** 3 + 1 - omegam)
    steps = grid.dz / hubble
    growth = ((1 + 0.95 * (1 + grid.z_power) ** 3) / 1.95) ** (-1 / 3)
    k = wavenumbers(k_max)
    two_halo = growth[:, None] ** 2 * 1.1e7 * k / (1 + (k / 0.018) ** 1.3) ** 2.6
    one_halo = growth[:, None] ** 3 * 2500 * k / (k + 0.05) / (1 + (k / 0.55) ** 1.7)
    ln_power = np.log(two_halo + one_halo)
    return Cosmology(h, omegam, 0.05, 0.0, np.cumsum(steps) - steps / 2, hubble, growth, k, ln_power, np.log(two_halo))
