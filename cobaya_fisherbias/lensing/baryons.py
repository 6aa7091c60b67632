"""Baryonic feedback as a factor on the matter power. Each model is a `Suppression`."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline, PchipInterpolator, make_interp_spline

from ..arrays import Array
from ..errors import FisherBiasError
from .cosmology import Cosmology

# Parameters of each model with their defaults, which are pyccl's and CAMB's.
MODELS = {
    "hmcode": {"HMCode_logT_AGN": 7.8},
    "schneider15": {"baryon_log10Mc": 14.079, "baryon_eta_b": 0.5, "baryon_k_s": 55.0},
    "van_daalen19": {"baryon_fbar": 0.7},
}
LOG_T_NODES = np.linspace(7.0, 8.8, 7)


@dataclass(frozen=True, eq=False)
class SuppressionTable:
    """A simulation's ln(P_hydro/P_DMO), shape (z, k), with k in h/Mpc. It keeps its edge values beyond them.

    The parameter `baryon_amplitude` scales the logarithm: 1 is the simulation and 0 no feedback.
    """

    z: Array
    k: Array
    ln_ratio: Array

    def __call__(self, cosmology: Cosmology, z: Array, values: Mapping[str, float]) -> Array:
        ln_k = np.log(np.clip(cosmology.k / cosmology.h, self.k[0], self.k[-1]))
        at_k = PchipInterpolator(np.log(self.k), self.ln_ratio, axis=1)(ln_k)
        at_z = make_interp_spline(self.z, at_k, k=1)(np.clip(z, self.z[0], self.z[-1]))
        return values.get("baryon_amplitude", 1.0) * at_z


class HMcodeFeedback:
    """HMcode-2020's ratio with and without feedback (Mead et al. 2021), for use on any non-linear power.

    The ratio is tabulated at one cosmology and `LOG_T_NODES`. Elsewhere its logarithm is scaled by the baryon
    fraction, its main dependence.
    """

    def __init__(self, cosmology: Cosmology, ln_ratios: Array):
        self._spline = CubicSpline(LOG_T_NODES, ln_ratios * cosmology.omegam / cosmology.omegab)

    def __call__(self, cosmology: Cosmology, z: Array, values: Mapping[str, float]) -> Array:
        log_t = values.get("HMCode_logT_AGN", MODELS["hmcode"]["HMCode_logT_AGN"])
        if not LOG_T_NODES[0] - 0.01 <= log_t <= LOG_T_NODES[-1] + 0.01:
            raise FisherBiasError(
                f"HMCode_logT_AGN = {log_t:g}, but `baryons: {{model: hmcode}}` covers {LOG_T_NODES[0]:g} to "
                f"{LOG_T_NODES[-1]:g}. Narrow its prior."
            )
        return self._spline(log_t) * (cosmology.omegab / cosmology.omegam)


@dataclass(frozen=True)
class CCLFeedback:
    """One of pyccl's models: Schneider & Teyssier 2015, or van Daalen et al. 2020."""

    model: str

    def __call__(self, cosmology: Cosmology, z: Array, values: Mapping[str, float]) -> Array:
        import pyccl as ccl

        arguments = {name.removeprefix("baryon_"): values.get(name, v) for name, v in MODELS[self.model].items()}
        kind = ccl.BaryonsSchneider15 if self.model == "schneider15" else ccl.BaryonsvanDaalen19
        omegab = cosmology.omegab
        cosmo = ccl.Cosmology(Omega_c=cosmology.omegam - omegab, Omega_b=omegab, h=cosmology.h, n_s=0.96, A_s=2e-9)
        boost = kind(**arguments).boost_factor(cosmo, cosmology.k, 1 / (1 + z))
        with np.errstate(invalid="ignore"):  # extreme values make the factor negative, and the point then fails
            return np.broadcast_to(np.log(boost), (len(z), len(cosmology.k)))
