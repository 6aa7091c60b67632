"""The points that the options `probes`, `statistics`, `cuts` and `mask` keep."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError, choice, listed
from ..formats.cosmosis_cuts import kept_by_ini
from ..formats.tables import read_mask
from ..survey.cuts import kept_by_cuts
from ..survey.dataset import Dataset
from ..survey.picking import require_held, wanted_statistics
from ..survey.statistics import PROBES


def kept_points(dataset: Dataset, given: Mapping[str, Any]) -> tuple[Array, tuple[str, ...]]:
    """The mask of the points kept, and notices on cuts that remove none."""
    chosen = _of_probes(dataset, given["probes"]) & _of_statistics(dataset, given["statistics"])
    keep, notices = _after_cuts(dataset, given["cuts"])
    if given["mask"] is not None:
        keep &= _of_mask(dataset, given["mask"], chosen)
    return keep & chosen, notices


def _of_probes(dataset: Dataset, given: Any) -> Array:
    if given is None:
        return np.ones(len(dataset.layout), bool)
    probes = [choice(probe, PROBES, "probes") for probe in listed(given)]
    if absent := [probe for probe in probes if probe not in dataset.layout.probe]:
        raise FisherBiasError(f"probes: {dataset.origin} has no {absent[0]} points, or no n(z) for them.")
    return np.isin(dataset.layout.probe, probes)


def _of_statistics(dataset: Dataset, given: Any) -> Array:
    wanted = wanted_statistics(given)
    # The reader of a 2pt FITS file has picked already, since there the option may name extensions.
    if not wanted or dataset.extensions:
        return np.ones(len(dataset.layout), bool)
    require_held(wanted, dataset.layout.statistic.tolist(), dataset.origin)
    return np.isin(dataset.layout.statistic, wanted)


def _after_cuts(dataset: Dataset, given: Any) -> tuple[Array, tuple[str, ...]]:
    keep = np.ones(len(dataset.layout), bool)
    notices: tuple[str, ...] = ()
    for item in listed(given):
        if isinstance(item, str | Path):
            kept, remarks = kept_by_ini(dataset, item)
        else:
            kept = kept_by_cuts(dataset.layout, [item])
            unit = "arcmin" if dataset.layout.real else "multipoles"
            remarks = (f"cuts: the rule {dict(item)} removes no point. Its limits are {unit}.",) if kept.all() else ()
        keep &= kept
        notices += remarks
    return keep, notices


def _of_mask(dataset: Dataset, path: Any, chosen: Array) -> Array:
    """A mask file lists all points, or those of the `chosen` probes and statistics."""
    mask = read_mask(path, "mask")
    if len(mask) == len(chosen):
        return mask
    if len(mask) != chosen.sum():
        raise FisherBiasError(
            f"mask: '{path}' has {len(mask)} values, but {dataset.origin} has {chosen.sum()} points "
            "before cuts. The two sizes must agree."
        )
    keep = chosen.copy()
    keep[chosen] = mask
    return keep
