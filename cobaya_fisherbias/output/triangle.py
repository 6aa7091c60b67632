"""Triangle plots, drawn by GetDist."""

import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from getdist import MCSamples, plots
from getdist.gaussian_mixtures import GaussianND
from matplotlib import pyplot as plt
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from ..arrays import Array
from ..formats.posteriors import Posterior
from .labels import latex_label
from .result import GaussianResult
from .style import COLOURS, as_text

_MOST = 6
_SHORTEST_ARROW = 0.02  # of a panel: the head of a shorter one would point along noise


def shown_parameters(result: GaussianResult, is_cosmological: Array) -> list[str]:
    """The sampled cosmological parameters, or the first few of any kind."""
    return (np.compress(is_cosmological, result.sampled).tolist() or list(result.sampled))[:_MOST]


def chain_for_getdist(posterior: Posterior, names: Sequence[str], origin: Any = 0.0) -> Any:
    """A chain's own samples where it has them, and otherwise its Gaussian, measured from `origin`."""
    if posterior.samples is None:
        mean, covariance = posterior.marginal(names)
        return GaussianND(mean - origin, covariance, names=list(names))
    columns = posterior.samples[:, [posterior.names.index(name) for name in names]] - origin
    return samples_for_getdist(columns, posterior.weights, names)


def samples_for_getdist(points: Array, weights: Array | None, names: Sequence[str], **known: Any) -> MCSamples:
    """GetDist's samples, with what else is `known` of them, and without its remarks on standard output."""
    from getdist import chains

    before, chains.print_load_details = chains.print_load_details, False
    try:
        return MCSamples(samples=points, weights=weights, names=list(names), sampler="nested", **known)
    finally:
        chains.print_load_details = before


class Triangle:
    """Contours of `layers`, filled unless named in `dashed`, to which points and paths can be added."""

    def __init__(
        self, names: Sequence[str], labels: Sequence[str], layers: Mapping[str, Any], dashed: Sequence[str] = ()
    ):
        self.names, self.handles = list(names), list[Any]()
        self.plotter = plots.get_subplot_plotter(
            width_inch=max(5.0 if len(names) == 1 else 6.5, 1.0 + 1.8 * len(names))
        )
        self.plotter.settings.alpha_filled_add = 0.6
        for layer in layers.values():
            known = layer.paramNames
            for name, label in zip(names, labels, strict=True):
                known.parWithName(name).label = label
        styles = [
            {"color": colour, "ls": "--" if label in dashed else "-"}
            for label, colour in zip(layers, COLOURS, strict=False)
        ]
        self.plotter.triangle_plot(
            list(layers.values()),
            self.names,
            filled=[label not in dashed for label in layers],
            contour_colors=[style["color"] for style in styles],
            contour_ls=[style["ls"] for style in styles],
            line_args=styles,
            legend_labels=[],
        )
        for legend in self.plotter.fig.legends[:]:
            legend.remove()
        for label, style in zip(layers, styles, strict=True):
            key = Line2D([], [], **style) if label in dashed else Patch(color=style["color"], alpha=0.7)  # type: ignore[arg-type]
            key.set_label(as_text(label))
            self.handles.append(key)

    def path(self, points: Array, label: str, **style: Any) -> None:
        """A line or markers through `points` (steps, names); on the diagonal, a vertical line at the last one."""
        points = np.atleast_2d(points)
        for i, j in combinations(range(len(self.names)), 2):
            self.plotter.subplots[j, i].plot(points[:, i], points[:, j], scalex=False, scaley=False, zorder=5, **style)
        if len(points) == 1 or len(self.names) == 1:
            for i in range(len(self.names)):
                self.plotter.subplots[i, i].axvline(points[-1, i], color=style["color"], lw=1, ls=":")
        self.handles.append(
            Line2D([], [], label=as_text(label), **{k: v for k, v in style.items() if k != "markevery"})
        )

    def arrow(self, points: Array, label: str, height: float, **style: Any) -> None:
        """A line through `points` (steps, names), with a mark at each and a head at the last.

        Where there is one parameter alone, it runs at this share of the panel's `height`.
        """
        panels = [(self.plotter.subplots[j, i], points[:, [i, j]]) for i, j in combinations(range(len(self.names)), 2)]
        if not panels:
            only = self.plotter.subplots[0, 0]
            panels = [(only, np.column_stack([points[:, 0], np.full(len(points), height * only.get_ylim()[1])]))]
        marked = {"marker": "o", "markersize": 3.5, **style}
        for axis, path in panels:
            axis.plot(*path.T, scalex=False, scaley=False, zorder=5, markevery=slice(1, -1), **marked)
            head = {"arrowstyle": "-|>", "color": style["color"], "shrinkA": 0, "shrinkB": 0, "mutation_scale": 14}
            spans = np.ptp([axis.get_xlim(), axis.get_ylim()], axis=1)
            if np.linalg.norm((path[-1] - path[0]) / spans) > _SHORTEST_ARROW:
                axis.annotate("", path[-1], path[-1] + 0.05 * (path[-2] - path[-1]), arrowprops=head, zorder=6)
        self.handles.append(Line2D([], [], label=as_text(label), **marked))

    def include(self, points: Array) -> None:
        """Widen the axes to hold these points."""
        for i, column in enumerate(np.atleast_2d(points).T):
            low, high = self.plotter.subplots[i, i].get_xlim()
            margin = 0.06 * (max(high, column.max()) - min(low, column.min()))
            limits = (min(low, column.min() - margin), max(high, column.max() + margin))
            for j in range(len(self.names)):
                if j >= i:
                    self.plotter.subplots[j, i].set_xlim(limits)
                else:
                    self.plotter.subplots[i, j].set_ylim(limits)


@contextmanager
def triangle(
    path: Path, names: Sequence[str], labels: Sequence[str], layers: Mapping[str, Any], dashed: Sequence[str] = ()
) -> Iterator[Triangle]:
    """A `Triangle`, saved with its legend on leaving."""
    level = logging.root.level
    logging.root.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), plt.ioff():
            drawn = Triangle(names, labels, layers, dashed)
            yield drawn
            # To the right of the first panel, where no length of label can cover a curve.
            first = drawn.plotter.subplots[0, 0].get_position()
            anchor = (first.x1 + first.width * (0.05 + (len(names) > 3)), first.y1)
            drawn.plotter.fig.legend(
                handles=drawn.handles, loc="upper left", bbox_to_anchor=anchor, frameon=False, fontsize=10
            )
            drawn.plotter.fig.savefig(path, dpi=160, bbox_inches="tight")
            plt.close(drawn.plotter.fig)
    finally:
        logging.root.setLevel(level)


def plot_triangle(
    path: Path,
    names: Sequence[str],
    layers: Mapping[str, Any],
    *,
    truth: Mapping[str, float] | None = None,
    best_fit: Mapping[str, float] | None = None,
    dashed: Sequence[str] = (),
) -> None:
    """`layers` are our Gaussian results or GetDist's objects; the first of ours supplies the labels."""
    given = next((layer.labels for layer in layers.values() if isinstance(layer, GaussianResult)), {})
    drawn = {
        label: layer.to_getdist(names) if isinstance(layer, GaussianResult) else layer
        for label, layer in layers.items()
    }
    with triangle(path, names, [latex_label(name, given) for name in names], drawn, dashed) as plot:
        for label, point, marker, colour in (("truth", truth, "+", "black"), ("best fit", best_fit, "x", COLOURS[4])):
            if point:
                values = np.array([point[name] for name in names])
                plot.include(values)
                plot.path(values, label, marker=marker, color=colour, ls="", markersize=9, markeredgewidth=1.8)
