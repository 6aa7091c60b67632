"""Multiplicative shear calibration."""

from collections.abc import Mapping

from ...arrays import Array
from ...parameters import Parameter
from ..effect import Effect, RadialBins, Values


class ShearCalibration(Effect):
    """Multiplies all that a source bin measures by 1 + m, its alignments included."""

    tracer = "source"
    parameters = (
        Parameter(
            "m",
            sigma=0.02,
            reach=(-0.5, 0.5),
            family="shear_calibration",
            label="m",
            per_bin=True,
            entry="shear_calibration",
            source="DES Y1's prior is 0.023 (arXiv:1708.01530)",
        ),
    )

    def kernels(self, kernels: Mapping[str, Array], bins: RadialBins, p: Values) -> Mapping[str, Array]:
        return {field: (1 + p["m"]) * kernel for field, kernel in kernels.items()}
