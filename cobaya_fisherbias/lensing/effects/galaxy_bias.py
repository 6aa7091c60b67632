"""How the counts of lens galaxies follow matter: bias, and magnification."""

from collections.abc import Mapping

import numpy as np

from ...arrays import Array
from ...parameters import Parameter
from ..effect import Effect, RadialBins, Values


class GalaxyBias(Effect):
    """Linear bias b, and the one-loop terms b2, bs and b3nl (McDonald & Roy 2009), each constant within a bin."""

    tracer = "lens"
    parameters = (
        # The likelihood insists on a value for every lens bin in use.
        Parameter("b", 1.0, typical=0.5, reach=(-5, 5), family="galaxy_bias", label="b", per_bin=True),
        Parameter(
            "b2",
            sigma=0.5,
            reach=(-5, 5),
            family="galaxy_bias",
            per_bin=True,
            one_loop=True,
            entry="nonlinear_bias",
            source="haloes of bias 1 to 2.3 have |b2| < 0.8 (arXiv:1511.01096)",
        ),
        Parameter("bs", typical=0.5, reach=(-5, 5), family="galaxy_bias", per_bin=True, one_loop=True),
        Parameter("b3nl", typical=0.5, reach=(-5, 5), family="galaxy_bias", per_bin=True, one_loop=True),
    )

    def kernels(self, kernels: Mapping[str, Array], bins: RadialBins, p: Values) -> Mapping[str, Array]:
        one_loop = {field: p[field] * bins.density for field in ("b2", "bs", "b3nl") if np.count_nonzero(p[field])}
        return {**kernels, "matter": p["b"] * kernels["matter"], **one_loop}


class Magnification(Effect):
    """Adds mag × W_κ as the kernel of the field `mag`, with mag = 5s − 2."""

    tracer = "lens"
    parameters = (
        Parameter(
            "mag",
            sigma=1.5,
            reach=(-10, 10),
            family="magnification",
            per_bin=True,
            entry="magnification",
            source="DES Y3's lens samples have values up to about 2 (arXiv:2105.13549)",
        ),
    )

    def kernels(self, kernels: Mapping[str, Array], bins: RadialBins, p: Values) -> Mapping[str, Array]:
        return {**kernels, "mag": p["mag"] * bins.convergence()} if np.count_nonzero(p["mag"]) else kernels


def linear_biases(bins: int) -> list[str]:
    """The names of the linear bias of so many lens bins."""
    return GalaxyBias.parameters[0].names(bins)
