"""The linear map from spectra at a few multipoles to the points of a data vector."""

from collections.abc import Mapping

import numpy as np
from scipy.interpolate import make_interp_spline

from ..arrays import Array
from ..survey.layout import Layout
from ..survey.statistics import STATISTICS
from .projection import Spectra

_MOST_DIRECT_MULTIPOLES = 150


class Transform:
    """Point p is `matrix[row[p]]` · C_ℓ of `pairs[pair[p]]`, with C_ℓ taken at `ell`.

    Points that differ only in their tracers share a row. Correlation functions and bandpowers are sums
    `fine_weights` · C over `fine_ell`, and `fine_basis` is the spline from `ell` to there. `fine_width` is the
    number of multipoles that each fine one stands for. For plain spectra all four are None.
    `counts` holds the number of bins of each kind of tracer, through which `pairs` are numbered.
    """

    def __init__(self, layout: Layout, counts: Mapping[str, int], accuracy: float = 1.0):
        self.pairs, self.pair = np.unique(layout.tracers(counts), axis=0, return_inverse=True)
        self.row, firsts = _rows(layout)
        self.rows = layout.select(firsts)
        # Baryon oscillations show in the spectra of narrow lens bins. Correlation functions average over them.
        density = accuracy * (1.0 if "lens" not in layout.kinds else 2.0 if layout.real else 4.0)
        self.fine_ell = self.fine_width = self.fine_weights = self.fine_basis = None
        if layout.real or self.rows.has_window.any():
            self.fine_ell, self.fine_width, self.fine_weights = _weights(self.rows)
            self.ell = _nodes(self.fine_ell[0], self.fine_ell[-1], density)
            self.fine_basis = _spline(self.ell, self.fine_ell)
            self.matrix = self.fine_weights @ self.fine_basis
        elif len(scales := np.unique(self.rows.scale)) <= _MOST_DIRECT_MULTIPOLES:
            self.ell, self.matrix = scales, (self.rows.scale[:, None] == scales).astype(float)
        else:
            self.ell = _nodes(scales[0], scales[-1], density)
            self.matrix = _spline(self.ell, self.rows.scale)
        self._places = self.pair * len(self.rows) + self.row
        self._b_mode_sign = np.array([STATISTICS[name].b_modes for name in self.rows.statistic])

    def __call__(self, spectra: Spectra) -> Array:
        """The data vectors of a batch, shape (batch, points)."""
        values = spectra.e_modes @ self.matrix.T
        if spectra.b_modes is not None:
            values += spectra.b_modes @ self.matrix.T * self._b_mode_sign
        # Whole rows first, and then the points among them: a table of every point's place would take longer to make.
        by_pair = values.take(spectra.index, axis=0).reshape(len(spectra.index), -1)
        return by_pair.take(self._places, axis=1, mode="clip")


def _rows(layout: Layout) -> tuple[Array, Array]:
    """Each point's row, and the first point of each row."""
    binned = np.isfinite(layout.low)
    keys = zip(
        layout.statistic if layout.real else [None] * len(layout),
        np.where(binned & layout.real, 0, layout.scale),
        np.where(binned, layout.low, 0),
        np.where(binned, layout.high, 0),
        layout.window,
        strict=True,
    )
    numbers: dict[tuple, int] = {}
    row = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
    return row, np.unique(row, return_index=True)[1]


def _weights(rows: Layout) -> tuple[Array, Array, Array]:
    """The multipoles that the rows sum over, their widths, and the weights (rows, multipoles)."""
    windows = rows.windows()
    ell, width = STATISTICS[rows.statistic[0]].multipoles(windows)
    weights = np.empty((len(rows), len(ell)))
    for name in set(rows.statistic):
        own = np.flatnonzero(rows.statistic == name)
        weights[own] = STATISTICS[name].weights([windows[row] for row in own], ell, width)
    return ell, width, weights


def _nodes(low: float, high: float, density: float) -> Array:
    """Multipoles from `low` to `high`, closest where baryon oscillations show."""
    nodes = [max(low, 2.0)]
    while nodes[-1] < high or len(nodes) < 6:
        closeness = np.exp(-0.5 * (np.log(nodes[-1] / 250) / 2.2) ** 2)
        nodes.append(nodes[-1] * np.exp(1 / (2.5 + 4 * density * closeness)))
    return np.array(nodes)


def _spline(nodes: Array, ell: Array) -> Array:
    """The quintic spline (ell, nodes) in ln ℓ of (1 + ℓ/100) C_ℓ. Below ℓ = 2, C_ℓ is taken as constant."""
    ell = np.maximum(ell, nodes[0])
    return make_interp_spline(np.log(nodes), np.diag(1 + nodes / 100), k=5)(np.log(ell)) / (1 + ell[:, None] / 100)
