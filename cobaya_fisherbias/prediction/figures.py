"""Data vectors as pictures."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array
from ..output.style import COLOURS, as_text, figure
from .result import Prediction


def mark_statistics(axis: Any, points: Mapping[str, Any], *, names: bool = True) -> None:
    """Separate the statistics along an axis of data points, if each forms one run."""
    statistic = np.asarray(points["statistic"])
    edges = np.flatnonzero(statistic[1:] != statistic[:-1]) + 1
    if len(edges) < 12:
        for edge in edges:
            axis.axvline(edge - 0.5, color="black", lw=0.6, ls="--")
        bounds = np.concatenate([[0], edges, [len(statistic)]])
        if names:
            top = axis.secondary_xaxis("top")
            top.set_xticks((bounds[1:] + bounds[:-1]) / 2, [as_text(name) for name in statistic[bounds[:-1]]])
            top.tick_params(length=0)


def _draw(path: Path, points: Mapping[str, Any], theory: Array, sigma: Array, data: Array | None) -> None:
    index, rows = np.arange(len(theory)), 2 if data is None else 3
    with figure(path, rows, size=(10, 2.2 * rows), sharex=True) as axes:
        for axis, values in zip(axes[:2, 0], (np.abs(theory), np.abs(theory) / sigma), strict=True):
            for sign, colour, label in ((theory > 0, COLOURS[0], "positive"), (theory < 0, COLOURS[1], "negative")):
                if sign.any():
                    axis.semilogy(index[sign], values[sign], ".", ms=3, color=colour, label=label)
        if data is not None:
            axes[2, 0].axhline(0, color="black", lw=0.6)
            axes[2, 0].plot(index, (data - theory) / sigma, ".", ms=3, color=COLOURS[2])
        for axis, label in zip(axes[:, 0], ("|model|", "|model| / σ", "(data − model) / σ"), strict=False):
            axis.set_ylabel(label)
            mark_statistics(axis, points, names=axis is axes[0, 0])
        axes[0, 0].legend(markerscale=3, ncols=2)
        axes[-1, 0].set_xlabel("data point")


def plot_prediction(path: Path, result: Prediction) -> None:
    """The model, each point's signal-to-noise, and the residuals."""
    _draw(path, result.points, result.theory, result.sigma, result.data)


def plot_vector(path: Path, explorer: Any) -> None:
    """The model and each point's signal-to-noise."""
    sigma = explorer.model.joint.blocks[explorer.like.get_name()].sigma
    _draw(path, {"statistic": explorer.layout.statistic}, explorer.linearisation.values.raw[explorer.rows], sigma, None)
