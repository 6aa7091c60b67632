"""Samples in Cobaya's own text format."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from cobaya.collection import SampleCollection
from cobaya.model import LogPosterior
from cobaya.model import Model as CobayaModel


def collect(
    model: CobayaModel,
    rows: Iterable[tuple[Sequence[float], float, LogPosterior]],
    *,
    name: str,
    kind: str | None = None,
) -> SampleCollection:
    """A collection of (point, weight, log-posterior) rows."""
    collection = SampleCollection(model, name=name, sample_type=kind, cache_size=20000)
    for point, weight, posterior in rows:
        collection.add(point, logpost=posterior, weight=weight)
    return collection


def write_collection(path: Path, collection: SampleCollection) -> None:
    """A table with the columns' names in its first line."""
    np.savetxt(path, collection.data.to_numpy(float), fmt="%.10g", header=" ".join(collection.data.columns))
