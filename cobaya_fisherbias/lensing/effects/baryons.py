"""Baryonic feedback, as a factor on the matter power."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline, PchipInterpolator, make_interp_spline

from ...arrays import Array
from ...cosmology.tables import Cosmology
from ...errors import FisherBiasError
from ...parameters import STANDARD, Parameter
from ..effect import Effect, Values

LOG_T_NODES = np.linspace(7.0, 8.8, 7)
_FROM_PYCCL = "about pyccl's default"


@dataclass(frozen=True, eq=False)
class SuppressionTable(Effect):
    """A simulation's ln(P_hydro/P_DMO), shape (z, k), with k in h/Mpc. It keeps its edge values beyond them.

    The parameter `baryon_amplitude` scales the logarithm: 1 is the simulation and 0 no feedback.
    """

    z: Array
    k: Array
    ln_ratio: Array
    parameters = (Parameter("baryon_amplitude", 1.0, typical=0.4, reach=(-2, 4), family="baryons"),)

    def power(self, power: Array, k: Array, z: Array, cosmology: Cosmology, p: Values) -> Array:
        ln_k = np.log(np.clip(k / cosmology.h, self.k[0], self.k[-1]))
        at_k = PchipInterpolator(np.log(self.k), self.ln_ratio, axis=1)(ln_k)
        at_z = make_interp_spline(self.z, at_k, k=1)(np.clip(z[:, 0], self.z[0], self.z[-1]))
        return power * np.exp(p["baryon_amplitude"] * at_z)


class HMcodeFeedback(Effect):
    """HMcode-2020's ratio with and without feedback (Mead et al. 2021), for use on any non-linear power.

    `tabulate` gives one cosmology, and the ratio's logarithm there, shape (`LOG_T_NODES`, z, k). It is called on first
    use. Elsewhere that logarithm is scaled by the baryon fraction, its main dependence.
    """

    parameters = (STANDARD["HMCode_logT_AGN"],)

    def __init__(self, tabulate: Callable[[], tuple[Cosmology, Array]]):
        self._tabulate = tabulate

    @cached_property
    def _spline(self) -> CubicSpline:
        cosmology, ln_ratios = self._tabulate()
        return CubicSpline(LOG_T_NODES, ln_ratios * cosmology.omegam / cosmology.baryon_density())

    def power(self, power: Array, k: Array, z: Array, cosmology: Cosmology, p: Values) -> Array:
        log_t = p["HMCode_logT_AGN"]
        if not LOG_T_NODES[0] - 0.01 <= log_t <= LOG_T_NODES[-1] + 0.01:
            raise FisherBiasError(
                f"HMCode_logT_AGN = {log_t:g}, but `baryons: {{model: hmcode}}` covers {LOG_T_NODES[0]:g} to "
                f"{LOG_T_NODES[-1]:g}. Narrow its prior."
            )
        return power * np.exp(self._spline(log_t) * (cosmology.baryon_density() / cosmology.omegam))


class _FromPyccl(Effect):
    """One of pyccl's models, by the name of its `kind`. The neutral values are pyccl's defaults."""

    kind: str

    def power(self, power: Array, k: Array, z: Array, cosmology: Cosmology, p: Values) -> Array:
        import pyccl as ccl  # slow to import

        arguments: dict[str, Any] = {name.removeprefix("baryon_"): value for name, value in p.items()}
        omegab = cosmology.baryon_density()
        cosmo = ccl.Cosmology(Omega_c=cosmology.omegam - omegab, Omega_b=omegab, h=cosmology.h, n_s=0.96, A_s=2e-9)
        return power * getattr(ccl, self.kind)(**arguments).boost_factor(cosmo, k, 1 / (1 + z[:, 0]))


class Schneider15(_FromPyccl):
    """Schneider & Teyssier 2015."""

    kind = "BaryonsSchneider15"
    parameters = (
        Parameter(
            "baryon_log10Mc",
            14.079,
            mean=14.08,
            sigma=0.5,
            typical=1.4,
            reach=(-12.7, 12.7),
            family="baryons",
            entry="baryonic_feedback",
            source=_FROM_PYCCL,
        ),
        Parameter("baryon_eta_b", 0.5, typical=0.05, range=(0.05, 0.95), family="baryons"),
        Parameter("baryon_k_s", 55.0, typical=5.5, range=(5.5, 104.5), family="baryons"),
    )


class VanDaalen19(_FromPyccl):
    """van Daalen et al. 2020."""

    kind = "BaryonsvanDaalen19"
    parameters = (
        Parameter(
            "baryon_fbar",
            0.7,
            mean=0.7,
            sigma=0.2,
            typical=0.4,
            reach=(-2, 4),
            family="baryons",
            entry="baryonic_feedback",
            source=_FROM_PYCCL,
        ),
    )


# The values of `baryons: {model: ...}`.
BARYON_MODELS: dict[str, type[Effect]] = {
    "hmcode": HMcodeFeedback,
    "schneider15": Schneider15,
    "van_daalen19": VanDaalen19,
}
BARYON_EFFECTS: tuple[type[Effect], ...] = (*BARYON_MODELS.values(), SuppressionTable)
