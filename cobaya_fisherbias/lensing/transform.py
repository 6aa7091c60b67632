"""The linear map from spectra at a few multipoles to the points of a data vector."""

import numpy as np
from scipy.interpolate import make_interp_spline

from ..arrays import Array
from ..survey.description import ARCMIN
from ..survey.layout import AngularWindow, Layout, Window
from . import wigner

_MOST_DIRECT_MULTIPOLES = 150
# Angular filters computed at a time, which bounds the memory that finely tabulated windows take.
_MOST_FILTERS = 500


class Transform:
    """Point p is `matrix[row[p]]` · C_ℓ of `pairs[pair[p]]`, with C_ℓ taken at `ell`.

    Points that differ only in their tracers share a row. Correlation functions and bandpowers are sums
    `fine_weights` · C over `fine_ell`, and `fine_basis` is the spline from `ell` to there. `fine_width` is the
    number of multipoles that each fine one stands for. For plain spectra all four are None.
    """

    def __init__(self, layout: Layout, n_sources: int, accuracy: float = 1.0):
        self.pairs, self.pair = np.unique(layout.tracers(n_sources), axis=0, return_inverse=True)
        self.row, firsts = _rows(layout)
        self.rows = layout.select(firsts)
        # Baryon oscillations show in the spectra of narrow lens bins. Correlation functions average over them.
        density = accuracy * (1.0 if np.all(layout.probe == "shear") else 2.0 if layout.real else 4.0)
        self.fine_ell = self.fine_width = self.fine_weights = self.fine_basis = None
        if layout.real or self.rows.has_window.any():
            self.fine_ell, self.fine_width, self.fine_weights = (_angles if layout.real else _bands)(self.rows)
            self.ell = _nodes(self.fine_ell[0], self.fine_ell[-1], density)
            self.fine_basis = _spline(self.ell, self.fine_ell)
            self.matrix = self.fine_weights @ self.fine_basis
        elif len(scales := np.unique(self.rows.scale)) <= _MOST_DIRECT_MULTIPOLES:
            self.ell, self.matrix = scales, (self.rows.scale[:, None] == scales).astype(float)
        else:
            self.ell = _nodes(scales[0], scales[-1], density)
            self.matrix = _spline(self.ell, self.rows.scale)
        self._b_mode_sign = 1.0 * (self.rows.statistic == "xi_plus") - (self.rows.statistic == "xi_minus")
        self._flat = self.pair * len(self.rows) + self.row

    def __call__(self, e_modes: Array, b_modes: Array | None = None) -> Array:
        """The data vector from spectra of shape (pairs, ℓ). B modes add to ξ+ and subtract from ξ−."""
        values = e_modes @ self.matrix.T
        if b_modes is not None:
            values += b_modes @ self.matrix.T * self._b_mode_sign
        return values.ravel()[self._flat]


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


def annuli(layout: Layout) -> list[AngularWindow]:
    """What each point of a correlation function averages over: its window, else its bin, else its angle alone."""
    low, high = (np.where(np.isfinite(edge), edge, layout.scale)[:, None] for edge in (layout.low, layout.high))
    return [window or AngularWindow(a, b, np.ones(1)) for window, a, b in zip(layout.window, low, high, strict=True)]


def _angles(rows: Layout) -> tuple[Array, Array, Array]:
    """ξ(θ) = Σ_ℓ (2ℓ + 1)/4π × d^ℓ(θ) C_ℓ, without the monopole."""
    windows = annuli(rows)
    row = np.repeat(np.arange(len(rows)), [len(window.weight) for window in windows])
    low, high, share = np.hstack([(ARCMIN * each.low, ARCMIN * each.high, each.weight) for each in windows])
    ell, width = wigner.multipoles(float((low + high).min() / 2))
    weights = np.zeros((len(rows), len(ell)))
    for statistic in set(rows.statistic):
        mine = np.flatnonzero(rows.statistic[row] == statistic)
        for part in np.array_split(mine, 1 + len(mine) // _MOST_FILTERS):
            filters = wigner.filters(statistic, low[part], high[part], ell)
            np.add.at(weights, row[part], share[part, None] * filters)
    return ell, width, weights * (width * (2 * ell + 1) / (4 * np.pi))


def _bands(rows: Layout) -> tuple[Array, Array, Array]:
    windows = [w or Window(np.array([s]), np.ones(1)) for w, s in zip(rows.window, rows.scale, strict=True)]
    ell = np.unique(np.concatenate([window.ell for window in windows])).astype(float)
    weights, width = np.zeros((len(rows), len(ell))), np.ones(len(ell))
    for weight, window, probe in zip(weights, windows, rows.probe, strict=True):
        # A spin-2 field has no monopole or dipole.
        np.add.at(weight, np.searchsorted(ell, window.ell), window.weight * (window.ell >= 2 * (probe != "clustering")))
        # Widths are taken within a window, so that the gap to the next band does not count.
        inside = slice(np.searchsorted(ell, window.ell.min()), np.searchsorted(ell, window.ell.max(), side="right"))
        if len(ell[inside]) > 1:
            width[inside] = np.gradient(ell[inside])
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
