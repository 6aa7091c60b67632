"""Covariance and Fisher matrices as pictures."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.colors import SymLogNorm

from ..arrays import Array
from ..inference.gaussian import inverse
from ..output.style import as_text, figure
from .explorer import Explorer

_MOST_POINTS = 2500


def _show(axis: Any, matrix: Array, title: str, floor: float) -> Any:
    """A matrix scaled to unit diagonal, on a symmetric logarithmic scale."""
    scale = np.sqrt(np.abs(matrix.diagonal())) + 1e-300
    axis.set_title(title, fontsize=10)
    return axis.imshow(
        matrix / scale / scale[:, None],
        cmap="RdBu_r",
        norm=SymLogNorm(floor, vmin=-1, vmax=1),
        interpolation="antialiased",
    )


def plot_covariance(path: Path, explorer: Explorer) -> None:
    """The correlation matrix and its inverse, without and with the non-Gaussian terms; of a long vector, the start."""
    shown = np.arange(len(explorer.layout)) < _MOST_POINTS
    in_parts = len(explorer.like.measurement.parts) > 1
    versions = ({"Gaussian ": 0.0} if in_parts else {}) | {"": 1.0}
    statistic = explorer.layout.statistic[shown]
    edges = np.flatnonzero(statistic[1:] != statistic[:-1]) + 0.5
    with figure(path, len(versions), 2, size=(9.5, 4.2 * len(versions))) as axes:
        for row, (label, weight) in zip(axes, versions.items(), strict=True):
            matrix = explorer.covariance_with(weight).select(shown).dense()
            image = _show(row[0], matrix, f"{label}covariance".capitalize(), 1e-3)
            _show(row[1], inverse(matrix), "Its inverse", 1e-3)
        for axis in axes.ravel():
            for edge in edges if len(edges) < 12 else ():
                axis.axhline(edge, color="black", lw=0.5, ls="--")
                axis.axvline(edge, color="black", lw=0.5, ls="--")
            axis.set_xlabel("data point")
        image.figure.colorbar(image, ax=axes, shrink=0.7, label="scaled to unit diagonal")


def plot_fisher(path: Path, explorer: Explorer) -> None:
    """The Fisher matrix, its inverse where it has one, and the inverse with priors."""
    fisher, names = explorer.linearisation.fisher, explorer.model.names
    panels = {"Fisher matrix": fisher}
    scale = np.sqrt(fisher.diagonal()) + 1e-300
    if np.linalg.eigvalsh(fisher / scale / scale[:, None])[0] > 1e-12:
        panels["Its inverse"] = inverse(fisher)
    if explorer.prior_precision.any():
        panels["Inverse with priors"] = inverse(fisher + explorer.prior_precision)
    side = min(3 + 0.07 * len(names), 9)
    with figure(path, 1, len(panels), size=(1.5 + side * len(panels), side + 0.8), sharey=True) as axes:
        for axis, (title, matrix) in zip(axes[0], panels.items(), strict=True):
            image = _show(axis, matrix, title, 0.03)
            size = min(9.0, 45 * side / len(names))
            axis.set_xticks(range(len(names)), map(as_text, names), rotation=90, fontsize=size)
            axis.set_yticks(range(len(names)), map(as_text, names), fontsize=size)
        image.figure.colorbar(image, ax=axes, shrink=0.7, label="scaled to unit diagonal")
