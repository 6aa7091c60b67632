"""What each entry of a data vector is: its statistic, bins and scale."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import accumulate, combinations_with_replacement, product
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError
from ..limits import check_limit
from .statistics import STATISTICS

# The largest scales accepted: 180° in arcmin, and a multipole far beyond any model.
MOST_THETA, MOST_ELL = 10800, 1e6


@dataclass(frozen=True, eq=False)
class Scales:
    """Scale bins: multipoles, or angles in arcmin if `real`."""

    real: bool
    edges: Array
    centres: Array

    @classmethod
    def from_edges(cls, edges: Array, *, real: bool) -> Scales:
        """Bins labelled by their geometric centre in ℓ, or by their area-weighted mean angle."""
        if real:
            return cls(real, edges, 2 / 3 * np.diff(edges**3) / np.diff(edges**2))
        return cls(real, edges, np.sqrt(edges[1:] * edges[:-1]))


@dataclass(frozen=True, eq=False)
class Layout:
    """One entry a data point. Bins count from 0; for galaxy-galaxy lensing `first` is the lens.

    `scale` is ℓ, or θ in arcmin; `low` and `high` are its bin's edges, NaN where unknown.
    `window` holds a `Window` for a spectrum, an `AngularWindow` for a correlation function, or None.
    """

    statistic: Array
    first: Array
    second: Array
    scale: Array
    low: Array
    high: Array
    window: Array

    @classmethod
    def from_rows(cls, rows: list[tuple], where: str) -> Layout:
        """A checked layout from one (statistic, first, second, scale, low, high, window) a point."""
        if not rows:
            raise FisherBiasError(f"{where}: found no shear, galaxy-galaxy lensing or clustering data points.")
        check_limit("data points", len(rows), where)
        kinds = (str, int, int, float, float, float, object)
        layout = cls(*(np.array(c, kind) for c, kind in zip(zip(*rows, strict=True), kinds, strict=True)))
        swap = layout.is_symmetric & (layout.first > layout.second)
        layout.first[swap], layout.second[swap] = layout.second[swap], layout.first[swap]
        if len({STATISTICS[name].real for name in set(layout.statistic)}) > 1:
            raise FisherBiasError(f"{where}: mixes real-space and harmonic statistics. Save one space a file.")
        layout._check_scales(where)
        check_limit("scale bins", max(Counter(row[:3] for row in rows).values()), where)
        seen: set[tuple] = set()
        for index, key in enumerate(layout.keys()):
            if key in seen:
                raise FisherBiasError(f"{where}: {layout.label(index)} appears twice. Keep one of the two.")
            seen.add(key)
        return layout

    def _check_scales(self, where: str) -> None:
        if self.real:
            valid = (self.scale > 0) & (self.scale <= MOST_THETA) & ~(self.high > MOST_THETA)
            # An angle well outside its own bin is in another unit than the edges.
            valid &= ~(self.scale < 0.9 * self.low) & ~(self.scale > 1.1 * self.high)
        else:
            valid = ((self.scale >= 2) | self.has_window) & (np.abs(self.scale) <= MOST_ELL)
        valid &= ~(self.low >= self.high) & ~(self.low < 0) & (np.isfinite(self.low) == np.isfinite(self.high))
        if not valid.all():
            index = int(np.argmin(valid))
            low, high = self.low[index], self.high[index]
            edges = "" if np.isnan(low) and np.isnan(high) else f", in a bin from {low:g} to {high:g},"
            expected = f"θ in arcmin, from 0 to {MOST_THETA}" if self.real else f"ℓ from 2 to {MOST_ELL:g}"
            raise FisherBiasError(
                f"{where}: {self.label(index)}{edges} has no valid scale. Expected {expected}, "
                "between two edges that rise."
            )

    def __len__(self) -> int:
        return len(self.scale)

    @property
    def has_window(self) -> Array:
        """The mask of the points that have a window."""
        return np.array([window is not None for window in self.window], bool)

    @cached_property
    def probe(self) -> Array:
        """The probe of each point."""
        return np.array([STATISTICS[name].probe for name in self.statistic])

    @cached_property
    def kinds(self) -> Array:
        """The kinds of each point's two tracers, such as `source` or `lens`, shape (points, 2)."""
        return np.array([STATISTICS[name].tracers for name in self.statistic], str).reshape(-1, 2)

    @property
    def bins(self) -> Array:
        """Each point's two bins, shape (points, 2)."""
        return np.column_stack([self.first, self.second])

    @property
    def is_symmetric(self) -> Array:
        """The mask of the points whose two bins may be swapped, since they are of one kind."""
        return self.kinds[:, 0] == self.kinds[:, 1]

    def windows(self) -> list[Any]:
        """What each point sums or averages over: its own window, or else that of its scale or bin."""
        points = zip(self.window, self.statistic, self.scale, self.low, self.high, strict=True)
        return [window or STATISTICS[name].plain_window(*scales) for window, name, *scales in points]

    @property
    def real(self) -> bool:
        """Whether the points are correlation functions rather than spectra."""
        return STATISTICS[self.statistic[0]].real

    def keys(self) -> list[tuple]:
        """What identifies each point, whatever its position."""
        scales = [float(f"{scale:.6g}") for scale in self.scale]
        return list(zip(self.statistic.tolist(), self.first.tolist(), self.second.tolist(), scales, strict=True))

    def label(self, index: int) -> str:
        """A point's name in messages, with bins counted from 1."""
        scale = f"θ = {self.scale[index]:.4g}′" if self.real else f"ℓ = {self.scale[index]:.4g}"
        return f"{self.statistic[index]} ({self.first[index] + 1}, {self.second[index] + 1}) at {scale}"

    def select(self, keep: Array) -> Layout:
        """The points picked by a mask or an index array."""
        return Layout(*(getattr(self, field.name)[keep] for field in fields(self)))

    def bins_in_use(self, kind: str) -> Array:
        """The bins of one kind of tracer that have points, counted from 0."""
        return np.unique(self.bins[self.kinds == kind])

    def bin_count(self, kind: str) -> int:
        """The highest number, counted from 1, of the bins of one kind of tracer that have points."""
        return int(self.bins_in_use(kind).max(initial=-1)) + 1

    def tracers(self, counts: Mapping[str, int]) -> Array:
        """Each point's two bins, shape (points, 2), numbered through all kinds. `counts` has each kind's bins."""
        starts = dict(zip(counts, accumulate(counts.values(), initial=0), strict=False))
        return self.bins + sum(start * (self.kinds == kind) for kind, start in starts.items())

    def columns(self) -> dict[str, Array]:
        """Each point's `statistic`, `bin1` and `bin2`, counted from 1, and `scale`."""
        return {"statistic": self.statistic, "bin1": self.first + 1, "bin2": self.second + 1, "scale": self.scale}

    def with_edges(self, scales: Scales, where: str) -> Layout:
        """Each point that has neither edges nor a window given the edges of the bin that holds its scale."""
        bare = np.isnan(self.low) & ~self.has_window
        index = np.searchsorted(scales.edges, self.scale) - 1
        outside = bare & ((index < 0) | (index >= len(scales.centres)))
        if scales.real != self.real or outside.any():
            raise FisherBiasError(
                f"{where}: {self.label(int(np.argmax(outside)))} lies in none of the bins given, which run from "
                f"{scales.edges[0]:g} to {scales.edges[-1]:g} in {'θ' if scales.real else 'ℓ'}. Give the file's bins."
            )
        if len({(*key[:3], i) for key, i in zip(self.select(bare).keys(), index[bare], strict=True)}) < bare.sum():
            raise FisherBiasError(f"{where}: two points of one statistic share a bin. Give the file's own bins.")
        low, high = self.low.copy(), self.high.copy()
        low[bare], high[bare] = scales.edges[index[bare]], scales.edges[index[bare] + 1]
        return replace(self, low=low, high=high)


def full_layout(
    scales: Scales,
    n_sources: int,
    n_lenses: int,
    *,
    ggl_exclude: Collection[tuple[int, int]] = (),
    cross_clustering: bool = False,
) -> Layout:
    """Every pair at every scale, in CosmoLike's order: shear (i ≤ j), lensing (lens slowest), clustering."""
    lens_pairs = combinations_with_replacement(range(n_lenses), 2)
    pairs = {
        "shear": list(combinations_with_replacement(range(n_sources), 2)),
        "ggl": [pair for pair in product(range(n_lenses), range(n_sources)) if pair not in ggl_exclude],
        "clustering": [(i, j) for i, j in lens_pairs if cross_clustering or i == j],
    }
    spectra = [(s.name, *pair) for s in STATISTICS.values() if s.real == scales.real for pair in pairs[s.probe]]
    check_limit("data points", len(spectra) * len(scales.centres), "survey")
    bins = list(zip(scales.centres, scales.edges[:-1], scales.edges[1:], strict=True))
    return Layout.from_rows([(*spectrum, *scale, None) for spectrum in spectra for scale in bins], "survey")
