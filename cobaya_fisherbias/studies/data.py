"""Which probes, bins and scales hold the information, and what the non-Gaussian covariance costs."""

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError
from ..inference.subsets import growing, leaving_out, of_subset
from .explorer import Explorer, Row

LAMBDAS = (0.0, 0.1, 0.25, 0.5, 0.75, 1.0)
_NOISY = 0.1


def probes(explorer: Explorer) -> list[Row]:
    """Every subset of the probes under every choice (the Roman paper's Table 1).

    Beside other likelihoods, each subset is given with them and alone. The signal-to-noise is the survey's, so only
    the second kind of row has one. `fom2_error` is the relative change when the derivatives are taken the other way,
    as in their convergence check.
    """
    other_way = explorer.linearisation.check.raw[explorer.rows, : len(explorer.model.names)]
    joint: list[Row] = []
    alone: list[Row] = []
    for subset, mask in explorer.subsets.items():
        name = explorer.label_of(subset)
        fisher, checked = explorer.fishers[name], of_subset(explorer.covariance.blocks, other_way, mask)
        ratio = (explorer.weight(mask) * fisher[-1, -1]) ** 0.5
        for label in explorer.choices:
            merit = _checked_merit(explorer, fisher, checked, mask, label, alone=True)
            alone.append({"probes": "+".join(subset), "choice": label, "signal_to_noise": ratio, **merit})
            if explorer.others:
                merit = _checked_merit(explorer, fisher, checked, mask, label, alone=False)
                joint.append({"probes": name, "choice": label, "signal_to_noise": None, **merit})
    return joint + alone


def _checked_merit(explorer: Explorer, fisher: Array, checked: Array, keep: Array, label: str, *, alone: bool) -> Row:
    merit, again = (explorer.merit(each, keep, label, alone=alone) for each in (fisher, checked))
    error = merit["fom2"] and again["fom2"] and abs(again["fom2"] / merit["fom2"] - 1)
    if error and error > _NOISY:
        merit["note"] = f"fom2 changes by {error:.0%} with the steps of the derivatives"
    return {"fom2_error": error, **merit}


def _breakdown(explorer: Explorer, probes: str, indices: Array, key: str, **about: object) -> list[Row]:
    """`indices` (points, 2) holds the one or two groups that a point belongs to, and NaN for none."""
    keep, blocks, rows = explorer.probe_sets[probes], explorer.covariance.blocks, []
    values = np.unique(indices[keep][np.isfinite(indices[keep])])
    if len(values) < 2:
        return []
    groups = [(indices == value).any(axis=1) for value in values]
    highest = np.where(keep, np.nan_to_num(np.fmax(*indices.T), nan=-np.inf), np.inf)
    lowest = np.where(keep, np.nan_to_num(-np.fmin(*indices.T), nan=-np.inf), np.inf)
    selections = {
        "without": (leaving_out(blocks, explorer.jacobian, keep, groups), [keep & ~group for group in groups]),
        "up_to": (growing(blocks, explorer.jacobian, highest, values), [highest <= value for value in values]),
        "from": (
            growing(blocks, explorer.jacobian, lowest, -values[::-1])[::-1],
            [lowest <= -value for value in values],
        ),
    }
    for selection, (fishers, masks) in selections.items():
        for value, fisher, mask in zip(values, fishers, masks, strict=True):
            place = {key: int(value) if key == "bin" else float(value)}
            rows += explorer.ratios(fisher, mask, probes, None, **about, selection=selection, **place)
    return rows


def bins(explorer: Explorer) -> list[Row]:
    """Tomographic bins left out singly, and kept cumulatively from either end (Figure 8)."""
    layout = explorer.layout
    numbers = layout.bins + 1.0
    samples = {kind: np.where(layout.kinds == kind, numbers, np.nan) for kind in ("source", "lens")}
    samples = {"all": numbers} if explorer.like.lens_is_source else samples
    return [
        row
        for sample, index in samples.items()
        for name in explorer.main_sets
        for row in _breakdown(explorer, name, index, "bin", sample=sample)
    ]


def scale_labels(explorer: Explorer) -> Array:
    """Each point's scale, the same for all points of one bin. Many distinct scales are grouped into 20."""
    layout = explorer.layout
    edges = np.where(np.isfinite(layout.low), layout.low, layout.scale)
    if len(np.unique(edges)) > 40:
        edges = np.digitize(edges, np.geomspace(edges.min() + 1e-9, edges.max(), 20, endpoint=False)[1:])
    group = np.unique(edges, return_inverse=True)[1]
    return (np.bincount(group, layout.scale) / np.bincount(group))[group]


def scales(explorer: Explorer) -> list[Row]:
    """Scale bins left out singly, and kept cumulatively from either end (Figure 9)."""
    labels = np.repeat(scale_labels(explorer)[:, None], 2, axis=1)
    return [row for name in explorer.main_sets for row in _breakdown(explorer, name, labels, "scale")]


def non_gaussian(explorer: Explorer) -> list[Row]:
    """Cov_G + λ Cov_NG (Figure 10)."""
    if len(explorer.like.measurement.parts) < 2:
        raise FisherBiasError(
            "it needs a covariance in parts: `covariance: full`, or a CosmoLike file of 4 or 10 columns"
        )
    rows = []
    for weight in LAMBDAS:
        blocks = explorer.covariance_with(weight).blocks if weight != 1 else ()
        for name, mask in explorer.main_sets.items():
            fisher = of_subset(blocks, explorer.jacobian, mask) if blocks else explorer.fishers[name]
            rows += explorer.ratios(fisher, mask, name, None, **{"lambda": weight})
    return rows
