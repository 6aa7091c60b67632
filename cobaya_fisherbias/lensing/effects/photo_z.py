"""Errors in the mean and the width of each bin's n(z)."""

from ...arrays import Array
from ...errors import FisherBiasError
from ...parameters import Parameter
from ..effect import Bins, Effect, Values


class _PhotoZ(Effect):
    """Stretches n(z) about its mean and then moves it up, as n(z − shift). Its parameters are those two."""

    def remap(self, z: Array, bins: Bins, p: Values) -> Array:
        shift, stretch = (p[parameter.name] for parameter in self.parameters)
        if stretch.min() <= 0:
            row = int(stretch.argmin())
            raise FisherBiasError(
                f"{self.parameters[1].name}_{bins.number[row, 0]} = {stretch[row, 0]:g}, but a stretch multiplies the "
                "width of n(z): it must be positive, and 1 leaves n(z) unchanged."
            )
        return (z - (shift + bins.mean)) / stretch + bins.mean


class SourcePhotoZ(_PhotoZ):
    """`dz_i` and `stretch_i`."""

    tracer = "source"
    parameters = (
        Parameter(
            "dz",
            sigma=0.02,
            reach=(-0.2, 0.2),
            family="photo_z",
            label=r"\Delta z",
            per_bin=True,
            entry="photo_z_shift",
            source="DES Y1's source priors are 0.011 to 0.022 (arXiv:1708.01530)",
        ),
        Parameter(
            "stretch",
            1.0,
            sigma=0.1,
            reach=(-0.6, 0.6),
            family="photo_z",
            per_bin=True,
            entry="photo_z_width",
            source="DES Y3's priors on lens widths are 0.05 to 0.09 (arXiv:2105.13549)",
        ),
    )


class LensPhotoZ(_PhotoZ):
    """`dz_lens_i` and `stretch_lens_i`."""

    tracer = "lens"
    parameters = (
        Parameter(
            "dz_lens",
            sigma=0.01,
            typical=0.02,
            reach=(-0.2, 0.2),
            family="photo_z",
            per_bin=True,
            entry="lens_photo_z_shift",
            source="DES Y1's lens priors are 0.006 to 0.01 (arXiv:1708.01530)",
        ),
        Parameter(
            "stretch_lens",
            1.0,
            sigma=0.1,
            reach=(-0.6, 0.6),
            family="photo_z",
            per_bin=True,
            entry="lens_photo_z_width",
            source="DES Y3's priors are 0.05 to 0.09 (arXiv:2105.13549)",
        ),
    )
