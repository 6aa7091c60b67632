"""Intrinsic alignments: NLA (Bridle & King 2007) and TATT (Blazek et al. 2019)."""

from collections.abc import Mapping

import numpy as np

from ...arrays import Array
from ...parameters import Parameter
from ..effect import Effect, RadialBins, Values

C1_RHO_CRIT = 0.013877
PIVOT_Z = 0.62
_FAMILY = "intrinsic_alignment"


class Alignments(Effect):
    """Adds c₁ n to the kernel of matter, c_δ n as that of the field `ta`, and c₂ n as that of `tt`.

    c₁ = −A_IA C₁ρ_crit Ωm/D × ((1 + z)/1.62)^η, c_δ = bias_ta c₁ and c₂ = 5 A2_IA C₁ρ_crit Ωm/D² × ((1 + z)/1.62)^η₂.
    """

    tracer = "source"
    parameters = (
        Parameter(
            "A_IA",
            mean=0.5,
            sigma=1.0,
            reach=(-8, 8),
            family=_FAMILY,
            label=r"A_\mathrm{IA}",
            entry="alignment_amplitude",
            source="Stage-III shear surveys find amplitudes of 0 to 1 (arXiv:2007.15633, 1708.01530)",
        ),
        Parameter(
            "eta_IA",
            mean=0.0,
            sigma=2.0,
            reach=(-10, 10),
            family=_FAMILY,
            label=r"\eta_\mathrm{IA}",
            amplitude="A_IA",
            entry="alignment_evolution",
            source="DES Y1 allows ±5 (arXiv:1708.01530)",
        ),
        Parameter(
            "A2_IA",
            mean=0.0,
            sigma=1.0,
            reach=(-8, 8),
            family=_FAMILY,
            one_loop=True,
            entry="tidal_torquing",
            source="of the order of A_IA (arXiv:1708.09247)",
        ),
        Parameter("eta2_IA", typical=2.0, reach=(-10, 10), family=_FAMILY, amplitude="A2_IA"),
        Parameter("bias_ta", typical=1.0, reach=(-8, 8), family=_FAMILY, amplitude="A_IA", one_loop=True),
    )

    def kernels(self, kernels: Mapping[str, Array], bins: RadialBins, p: Values) -> Mapping[str, Array]:
        ln_evolution = np.log((1 + bins.z) / (1 + PIVOT_Z))
        tidal = C1_RHO_CRIT * bins.cosmology.omegam / bins.growth * bins.density
        aligned = -p["A_IA"] * np.exp(p["eta_IA"] * ln_evolution) * tidal
        changed = {**kernels, "matter": kernels["matter"] + aligned}
        if np.count_nonzero(p["bias_ta"]):
            changed["ta"] = p["bias_ta"] * aligned
        if np.count_nonzero(p["A2_IA"]):
            changed["tt"] = 5 * p["A2_IA"] * np.exp(p["eta2_IA"] * ln_evolution) * tidal / bins.growth
        return changed
