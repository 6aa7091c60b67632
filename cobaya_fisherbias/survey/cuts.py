"""Scale cuts."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError, choice, count, listed, number, options
from .layout import Layout
from .statistics import STATISTICS


def kept_by_cuts(layout: Layout, rules: Any) -> Array:
    """The mask of points that every rule keeps.

    A rule applies to the points of its `statistic` (or probe) and pair of `bins`, counted from 1, or to all.
    It keeps min ≤ scale ≤ max, going by each point's label and not by its bin's edges.
    """
    keep = np.ones(len(layout), bool)
    for given in listed(rules):
        rule = options(given, ("statistic", "bins", "min", "max"), "cuts")
        if "min" not in rule and "max" not in rule:
            raise FisherBiasError(f"cuts: the rule {rule} cuts nothing. Give it a min or a max.")
        applies = _points_of(layout, rule)
        if not applies.any():
            raise FisherBiasError(
                f"cuts: the rule {rule} names no data point. The statistics are "
                f"{', '.join(dict.fromkeys(layout.statistic))}; bins count from 1, the lens first."
            )
        low = number(rule["min"], "cuts: min") if "min" in rule else -np.inf
        high = number(rule["max"], "cuts: max") if "max" in rule else np.inf
        if low > high:
            raise FisherBiasError(
                f"cuts: the rule {rule} has its min above its max, and would keep nothing. Swap the two; "
                "or, to remove those points, give `max: 0` alone."
            )
        keep &= ~applies | ((low <= layout.scale) & (layout.scale <= high))
    return keep


def _points_of(layout: Layout, rule: Mapping[str, Any]) -> Array:
    applies = np.ones(len(layout), bool)
    if "statistic" in rule:
        name = choice(rule["statistic"], STATISTICS, "cuts: statistic")
        applies &= (layout.statistic == name) | (layout.probe == name)
    if "bins" in rule:
        bins = [count(index, "cuts: bins") - 1 for index in listed(rule["bins"])]
        if len(bins) != 2:
            raise FisherBiasError(f"cuts: bins: got {rule['bins']!r}, expected a pair such as [1, 2].")
        mirrored = (layout.first == bins[1]) & (layout.second == bins[0]) & layout.is_symmetric
        applies &= (layout.first == bins[0]) & (layout.second == bins[1]) | mirrored
    return applies
