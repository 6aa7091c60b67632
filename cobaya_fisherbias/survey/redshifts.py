"""Redshift distributions of tomographic bins."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import Akima1DInterpolator, PPoly
from scipy.special import ndtr

from ..arrays import Array
from ..errors import FisherBiasError
from ..limits import check_limit

Z_LIMIT = 20.0
# An n(z) from clustering redshifts dips below zero by up to a few tenths of its peak.
DEEPEST_NOISE = 0.5
# Fill values such as 1e20 and 1e30 lie above this, and no count of galaxies does.
HUGE = 1e19
_NINES = np.array([9, 9.99, 9.999, 99, 99.9, 99.99, 99.999, 999, 999.9, 999.99, 9999, 99999, 999999], np.float32)
# Real n(z) have spikes of some tens of times their bulk, which spans at least this many cells.
_TOWERING, _BROAD_CELLS = 1000, 5


@dataclass(frozen=True, eq=False)
class RedshiftBin:
    """n(z) of one bin: an Akima spline through samples of any norm, and zero outside them."""

    z: Array
    n: Array

    @cached_property
    def _integral(self) -> PPoly:
        # Akima's slope rule has an absolute threshold, so the samples are brought to unit height first.
        spline = Akima1DInterpolator(self.z, self.n / self.n.max())
        return PPoly(spline.c * self.n.max(), spline.x).antiderivative()

    @cached_property
    def norm(self) -> float:
        """∫ n dz of the samples as given."""
        return float(self._integral(self.z[-1]))

    @cached_property
    def mean(self) -> float:
        """The mean redshift."""
        return float(self.z[-1] - self._integral.integrate(self.z[0], self.z[-1]) / self.norm)

    @cached_property
    def z_top(self) -> float:
        """The redshift above which fewer than one galaxy in a million lies."""
        return float(self.z[np.argmax(self.cumulative(self.z) > 1 - 1e-6)])

    def cumulative(self, z: Array) -> Array:
        """The share of galaxies below `z`."""
        return self._integral(np.clip(z, self.z[0], self.z[-1])) / self.norm


def check_heights(z: Array, columns: Array, where: str) -> None:
    """Refuse a table of n(z), shape (len(z), bins), that is too small, or holds marks for missing values."""
    if len(z) < 3 or columns.ndim != 2 or not columns.shape[1]:
        raise FisherBiasError(f"{where}: an n(z) needs three or more rows, each with z and one column a bin.")
    check_limit("tomographic bins", columns.shape[1], where)
    if not (np.isfinite(z).all() and np.isfinite(columns).all()):
        raise FisherBiasError(f"{where}: the n(z) holds NaN or infinite values. Replace them by numbers.")
    for index, n in enumerate(columns.T, 1):
        if (marked := _sentinels(n)).any():
            raise FisherBiasError(
                f"{where}: the n(z) of bin {index} is {n[marked][0]:g} at z = {z[marked][0]:g}. That is no density of "
                "galaxies, and looks like a mark for a missing value. Replace it by a density, or by 0."
            )


def _sentinels(n: Array) -> Array:
    """Where `n` is negative beyond noise, or is one of the numbers with which catalogues mark a missing value."""
    nines = np.isin(np.minimum(np.abs(n), HUGE).astype(np.float32), _NINES)
    huge = np.abs(n) >= HUGE
    peak = n[~nines & ~huge].max(initial=0)
    too_high = (nines | huge) & (n > 3 * peak) & (peak > 0)
    too_low = (n < -DEEPEST_NOISE * n.max()) | (n == -1) | (nines & (n < 0))
    return too_high | too_low | _towering(n)


def _towering(n: Array) -> Array:
    """Where one value, such as 32767, stands far above a distribution that is broad without it."""
    rest = n[n < n.max()]
    peak = rest.max(initial=0)
    is_broad = np.sum(rest > peak / 10) >= _BROAD_CELLS
    return (n == n.max()) & is_broad & (n.max() > _TOWERING * peak)


def sampled_bins(z: Array, columns: Array, where: str) -> tuple[RedshiftBin, ...]:
    """Bins from n(z) sampled at `z`, shape (samples,), one column of `columns` each."""
    z, columns = np.asarray(z, float), np.asarray(columns, float)
    check_heights(z, columns, where)
    if z[0] < 0 or z[-1] > Z_LIMIT or np.any(np.diff(z) <= 0):
        raise FisherBiasError(
            f"{where}: redshifts run from {z[0]:g} to {z[-1]:g}; they must rise from row to row, "
            f"within 0 to {Z_LIMIT:g}. Is z the first column?"
        )
    bins = tuple(RedshiftBin(z, np.ascontiguousarray(n)) for n in columns.T)
    for index, each in enumerate(bins, 1):
        if each.n.max() <= 0 or each.norm <= 0:
            raise FisherBiasError(f"{where}: the n(z) of bin {index} holds no galaxies. Remove the bin.")
    return bins


def smail_bins(
    z0: float, alpha: float, edges: int | Array, *, beta: float, sigma_z: float, z_min: float, z_max: float
) -> tuple[RedshiftBin, ...]:
    """Photometric bins of n(z) ∝ z^β exp(−(z/z0)^α) on z_min < z < z_max (Smail et al. 1994).

    Bin i is n(z) times the chance that a photometric redshift falls between its `edges`. The scatter is
    `sigma_z` (1 + z). An integer `edges` asks for that many equal-number bins.
    """
    z = np.linspace(z_min, z_max, 2001)
    n = z**beta * np.exp(-((z / z0) ** alpha))
    if isinstance(edges, int):
        total = cumulative_trapezoid(n, z, initial=0)
        edges = np.interp(np.linspace(0, total[-1], edges + 1), total, z)
    scatter = sigma_z * (1 + z)
    chance = np.diff(ndtr((edges - z[:, None]) / scatter[:, None]), axis=1)
    return sampled_bins(z, n[:, None] * chance, "survey")
