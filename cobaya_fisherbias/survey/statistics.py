"""What can be measured of two tracers. A `Statistic` turns their spectrum into data points, by weights over ℓ."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..arrays import Array
from . import wigner

ARCMIN = np.pi / 10800
# Each probe's two kinds of tracer, in the order in which a point names their bins.
PROBES = {"shear": ("source", "source"), "ggl": ("lens", "source"), "clustering": ("lens", "lens")}
# Angular filters computed at a time, which bounds the memory that finely tabulated windows take.
_MOST_FILTERS = 500


@dataclass(frozen=True, eq=False)
class Window:
    """Bandpower weights: the band is Σ weight × C_ℓ, with no renormalisation."""

    ell: Array
    weight: Array


@dataclass(frozen=True, eq=False)
class AngularWindow:
    """The point is Σ weight × ξ, with ξ averaged over each annulus from `low` to `high` in arcmin.

    Where the two are equal, ξ is taken at that angle.
    """

    low: Array
    high: Array
    weight: Array


@dataclass(frozen=True)
class Statistic(ABC):
    """A linear function of the spectrum of a `probe`: each point is Σ_ℓ weight × (C_ℓ^EE + `b_modes` × C_ℓ^BB).

    `real` says that its scales are angles in arcmin, and not multipoles.
    """

    name: str
    probe: str
    b_modes: int = 0
    real: ClassVar[bool]

    @property
    def tracers(self) -> tuple[str, str]:
        """The kinds of its two tracers."""
        return PROBES[self.probe]

    @abstractmethod
    def plain_window(self, scale: float, low: float, high: float) -> Any:
        """The window of a point that has none of its own. `low` and `high` are its bin's edges, or NaN."""

    @staticmethod
    @abstractmethod
    def multipoles(windows: Sequence[Any]) -> tuple[Array, Array]:
        """The multipoles that these windows sum over, and the number of multipoles that each stands for."""

    @abstractmethod
    def weights(self, windows: Sequence[Any], ell: Array, width: Array) -> Array:
        """The weights, shape (windows, ℓ), on what `multipoles` has returned."""


@dataclass(frozen=True)
class Spectrum(Statistic):
    """C_ℓ at one multipole, or summed over a `Window`."""

    real = False

    def plain_window(self, scale: float, low: float, high: float) -> Window:
        return Window(np.array([scale]), np.ones(1))

    @staticmethod
    def multipoles(windows: Sequence[Window]) -> tuple[Array, Array]:
        ell = np.unique(np.concatenate([window.ell for window in windows])).astype(float)
        width = np.ones(len(ell))
        for window in windows:
            # Widths are taken within a window, so that the gap to the next band does not count.
            inside = slice(np.searchsorted(ell, window.ell.min()), np.searchsorted(ell, window.ell.max(), side="right"))
            if len(ell[inside]) > 1:
                width[inside] = np.gradient(ell[inside])
        return ell, width

    def weights(self, windows: Sequence[Window], ell: Array, width: Array) -> Array:
        # A spin-2 field has no monopole or dipole.
        lowest, weights = 2 * ("source" in self.tracers), np.zeros((len(windows), len(ell)))
        for row, window in zip(weights, windows, strict=True):
            np.add.at(row, np.searchsorted(ell, window.ell), window.weight * (window.ell >= lowest))
        return weights


@dataclass(frozen=True)
class Correlation(Statistic):
    """ξ(θ) = Σ_ℓ (2ℓ + 1)/4π × d^ℓ_mn(θ) C_ℓ, without the monopole, averaged over an `AngularWindow`.

    `spins` are m and n.
    """

    spins: tuple[int, int] = (0, 0)
    real = True

    def plain_window(self, scale: float, low: float, high: float) -> AngularWindow:
        low, high = (edge if np.isfinite(edge) else scale for edge in (low, high))
        return AngularWindow(np.array([low]), np.array([high]), np.ones(1))

    @staticmethod
    def multipoles(windows: Sequence[AngularWindow]) -> tuple[Array, Array]:
        return wigner.multipoles(min(float((ARCMIN * each.low + ARCMIN * each.high).min() / 2) for each in windows))

    def weights(self, windows: Sequence[AngularWindow], ell: Array, width: Array) -> Array:
        row = np.repeat(np.arange(len(windows)), [len(window.weight) for window in windows])
        low, high, share = np.hstack([(ARCMIN * each.low, ARCMIN * each.high, each.weight) for each in windows])
        weights = np.zeros((len(windows), len(ell)))
        for part in np.array_split(np.arange(len(row)), 1 + len(row) // _MOST_FILTERS):
            np.add.at(weights, row[part], share[part, None] * wigner.filters(self.spins, low[part], high[part], ell))
        return weights * (width * (2 * ell + 1) / (4 * np.pi))


# In harmonic space a statistic carries its probe's name.
STATISTICS: dict[str, Statistic] = {
    each.name: each
    for each in (
        *(Spectrum(probe, probe) for probe in PROBES),
        Correlation("xi_plus", "shear", b_modes=1, spins=(2, 2)),
        Correlation("xi_minus", "shear", b_modes=-1, spins=(2, -2)),
        Correlation("gamma_t", "ggl", spins=(2, 0)),
        Correlation("w", "clustering", spins=(0, 0)),
    )
}
