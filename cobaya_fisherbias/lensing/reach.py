"""How far in k the power spectrum must be computed for a given data set."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..cosmology.tables import Cosmology, rough_cosmology
from ..errors import FisherBiasError
from .effects.galaxy_bias import linear_biases
from .model import TwoPointModel

_K_MAX = (10.0, 20.0, 30.0, 50.0, 100.0, 200.0)  # 1/Mpc; CAMB's time grows about in proportion
# Beyond k_max, P is continued as a power law. That misses at most this much of ln P per ln²(k/k_max).
_CURVATURE = 0.12
# In Δχ². Shear alone barely tells H0, Ωb and ns apart, so its Fisher matrix feels far smaller errors.
_TOLERANCE, _SHEAR_TOLERANCE = 0.05, 0.005


def choose_k_max(model: TwoPointModel, variance: Callable[[Cosmology, Mapping[str, float]], Array]) -> float:
    """The lowest k_max in 1/Mpc at which continuing P as a power law is harmless.

    `variance` gives the points' variances for a cosmology and nuisance values.
    """
    cosmology = rough_cosmology(model.grid, 10 * _K_MAX[-1])
    values = dict.fromkeys(linear_biases(len(model.bins("lens"))), 1.5)
    exact, variances = model.vector(cosmology, values), variance(cosmology, values)
    # Halofit and HMcode integrate the linear power past the non-linear scale, which is about 5/Mpc at z = 4.
    bins = [each for tracer in model.tracers.values() for each in tracer.bins]
    z_high = max(each.z[np.argmax(each.cumulative(each.z) > 0.95)] for each in bins)
    least = min(_K_MAX[0] * ((1 + z_high) / 5) ** 3, 100.0)
    for k_max in (each for each in _K_MAX if each >= least):
        missed = _CURVATURE * np.clip(np.log(cosmology.k / k_max), 0, 2.5) ** 2
        continued = model.vector(replace(cosmology, ln_power=cosmology.ln_power - missed), values)
        errors = (continued - exact) ** 2 / variances
        if errors.sum() < (_TOLERANCE if "lens" in model.tracers else _SHEAR_TOLERANCE):
            return k_max
    raise FisherBiasError(
        f"The data depend on the matter power beyond k = {_K_MAX[-1]:g}/Mpc, most of all "
        f"{model.layout.label(int(np.argmax(errors)))}. No model holds there: cut the smallest scales with `cuts`."
    )
