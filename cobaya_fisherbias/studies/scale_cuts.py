"""Scale cuts that keep a systematic's bias small."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError
from ..inference.blocks import Block
from ..inference.subsets import growing
from ..survey.layout import Layout
from .contamination import Contamination
from .data import scale_labels
from .explorer import Explorer, Row

# Cuts are proposed this far below the threshold, which leaves room for what a linear bias misses.
_MARGIN = 0.9
_STEPS = 60


@dataclass(frozen=True, eq=False)
class Proposal:
    """`rules` to add to the input's `cuts`, the mask of the points that they `keep`, and the `row` that those give."""

    rules: list[dict[str, object]]
    keep: Array
    row: Row


def _row(explorer: Explorer, contamination: Contamination, fisher: Array, keep: Array) -> Row:
    """Bias and figures of merit of the points `keep`, from their Fisher matrix bordered by the contamination."""
    weight = explorer.weight(keep)
    row: Row = {"points": int(keep.sum()), "chi2": float(weight * fisher[-1, -1]), "largest_bias_sigma": None}
    try:
        fit = explorer.marginal(fisher, keep, "B", explorer.watched)
    except FisherBiasError:
        pass  # the figure of merit's note says what is unconstrained
    else:
        biases = fit.bias(weight * fisher[:-1, -1] + contamination.score) / fit.sigma
        row["largest_bias_sigma"] = float(np.abs(biases).max())
        row |= {f"bias_{name}_sigma": float(bias) for name, bias in zip(explorer.watched, biases, strict=True)}
    return row | explorer.merit(fisher, keep, "B")


def _scan(explorer: Explorer, contamination: Contamination, keys: Array, thresholds: Array) -> list[Row]:
    """The rows as points are added in the order of `keys`."""
    columns = np.column_stack([explorer.jacobian, contamination.vector])
    fishers = growing(explorer.covariance.blocks, columns, keys, thresholds)
    return [
        _row(explorer, contamination, fisher, keys <= threshold)
        for threshold, fisher in zip(thresholds, fishers, strict=True)
    ]


def _smallness(layout: Layout, scales: Array) -> Array:
    """Rises towards small scales."""
    return -scales if layout.real else scales


def bias_against_cut(explorer: Explorer, contamination: Contamination) -> list[Row]:
    """One cut for all points: the largest ℓ, or the smallest θ, that is kept."""
    keys = _smallness(explorer.layout, scale_labels(explorer))
    thresholds = np.unique(keys)
    rows = _scan(explorer, contamination, keys, thresholds)
    return [{"cut": abs(float(threshold)), **row} for threshold, row in zip(thresholds, rows, strict=True)]


def best_cuts(explorer: Explorer, contamination: Contamination, threshold: float) -> Proposal:
    """The cuts with the highest figure of merit whose bias is under the threshold.

    Along each order of cutting, a cut counts only if all tighter ones pass too, so that no chance cancellation is
    used. Cuts that leave the input able to run come before those that leave a parameter without data.
    """
    found = []
    for keys in _orders(explorer, contamination.vector):
        thresholds = np.unique(np.quantile(keys, np.linspace(0, 1, _STEPS + 1)[1:], method="higher"))
        for limit, row in zip(thresholds, _scan(explorer, contamination, keys, thresholds), strict=True):
            if (row["largest_bias_sigma"] or 0) > _MARGIN * threshold:
                break
            if row["fom2"] and row["largest_bias_sigma"] is not None:
                found.append((row, keys <= limit))
    if not found:
        where = f" or in {', '.join(explorer.others)}" if contamination.score.any() else ""
        raise FisherBiasError(
            f"no cut of small scales brings the bias under {threshold:g}σ: the systematic is on large scales{where} too"
        )
    row, keep = max(found, key=lambda each: (not left_without_data(explorer, each[1]), each[0]["fom2"]))
    return Proposal(_rules(explorer.layout, keep), keep, row)


def left_without_data(explorer: Explorer, keep: Array) -> list[str]:
    """The parameters and options that act on none of the points `keep`, and that an input may therefore not hold."""
    idle = explorer.depends.any(axis=0) & ~explorer.depends[keep].any(axis=0) & ~explorer.external.any(axis=0)
    no_point_mass = explorer.like.point_mass and "gamma_t" not in explorer.layout.statistic[keep]
    return np.compress(idle, explorer.model.names).tolist() + (["point_mass"] if no_point_mass else [])


def row_with(explorer: Explorer, contamination: Contamination, keep: Array, block: Block) -> Row:
    """The row of the points `keep` under the whitening of `block`, which was made for those points."""
    white = block.whiten(np.column_stack([explorer.jacobian, contamination.vector])[keep].T)
    return _row(explorer, contamination, white @ white.T / explorer.weight(keep), keep)


def _spectra(layout: Layout) -> Iterator[Array]:
    """The points of each statistic and pair of bins, from large scales to small ones."""
    keys = np.column_stack([layout.statistic, layout.first, layout.second])
    first, spectrum = np.unique(keys, axis=0, return_index=True, return_inverse=True)[1:]
    for start in np.sort(first):
        points = np.flatnonzero(spectrum == spectrum[start])
        yield points[np.argsort(_smallness(layout, layout.scale[points]))]


def _orders(explorer: Explorer, contamination: Array) -> list[Array]:
    """Keys by which points may be cut, the highest first: their scale, their spectrum's accumulated (contamination/σ)²,
    and its relative contamination. Within a spectrum each key rises towards small scales, so that rules can express it.
    """
    model, sigma = explorer.linearisation.values.raw[explorer.rows], np.sqrt(explorer.covariance.diagonal())
    by_scale = _smallness(explorer.layout, scale_labels(explorer))
    noticed, relative = (contamination / sigma) ** 2, np.abs(contamination) / (np.abs(model) + sigma)
    for points in _spectra(explorer.layout):
        by_scale[points] = np.maximum.accumulate(by_scale[points])
        noticed[points] = np.cumsum(noticed[points])
        relative[points] = np.maximum.accumulate(relative[points])
    return [by_scale, noticed, relative]


def _rules(layout: Layout, keep: Array) -> list[dict[str, object]]:
    """One rule a spectrum that loses points, or one a statistic where all its spectra are cut alike."""
    end, smallness = "min" if layout.real else "max", _smallness(layout, layout.scale)
    rules: list[dict[str, object]] = []
    for statistic in dict.fromkeys(layout.statistic[~keep].tolist()):
        points = np.flatnonzero(layout.statistic == statistic)
        if smallness[points][keep[points]].max(initial=-np.inf) < smallness[points][~keep[points]].min():
            rules.append({"statistic": statistic, end: _limit(layout, points, keep)})
            continue
        for spectrum in _spectra(layout):
            if layout.statistic[spectrum[0]] == statistic and not keep[spectrum].all():
                pair = [int(layout.first[spectrum[0]]) + 1, int(layout.second[spectrum[0]]) + 1]
                rules.append({"statistic": statistic, "bins": pair, end: _limit(layout, spectrum, keep)})
    return rules


def _limit(layout: Layout, points: Array, keep: Array) -> float:
    """A round number between the last scale kept and the first one cut, among `points`."""
    cut, kept = layout.scale[points[~keep[points]]], layout.scale[points[keep[points]]]
    if layout.real:
        low, high = cut.max(), kept.min() if kept.size else 1.2 * cut.max()
    else:
        low, high = kept.max() if kept.size else cut.min() / 1.2, cut.min()
    middle = float(np.sqrt(low * high))
    rounded = float(f"{middle:.4g}")
    return rounded if low < rounded < high else middle
