"""Samples in memory: GetDist's `MCSamples`, Cobaya's `SampleCollection`, and pandas's `DataFrame`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from cobaya.collection import SampleCollection
from getdist import MCSamples

from ...errors import FisherBiasError
from .getdist_files import LEADING, with_properties
from .montepython_files import with_scales
from .record import Order, Record


def object_record(items: Sequence[Any]) -> Record:
    """One `MCSamples`; or collections or data frames, one for each parallel chain.

    Both libraries call samples `mcmc` unless told otherwise, and neither remembers every cut. So that label says
    neither that they are a Markov chain, nor that they still have their burn-in.
    """
    if len(items) == 1 and isinstance(items[0], MCSamples):
        return _from_getdist(items[0])
    if all(isinstance(item, SampleCollection) for item in items):
        return _from_collections(items)
    if all(isinstance(item, pd.DataFrame) for item in items):
        return _from_frames(items)
    raise FisherBiasError(
        f"Got {', '.join(type(item).__name__ for item in items[:5])}, expected the path of a chain, one MCSamples, "
        "SampleCollections, DataFrames, a result of `fit` or `forecast`, or {name: (mean, error)}."
    )


def _from_getdist(samples: MCSamples) -> Record:
    label = samples.getName() or "samples"
    if samples.samples is None:
        raise FisherBiasError(f"The MCSamples '{label}' holds no samples. Load them with getdist.loadMCSamples.")
    labels = {parameter.name: parameter.label for parameter in samples.getParamNames().names}
    leading = [samples.weights] if samples.loglikes is None else [samples.weights, samples.loglikes]
    rows = np.column_stack([*leading, samples.samples])
    # `removeBurn` and `thin` leave the offsets of the parallel chains out of date.
    offsets = samples.chain_offsets
    parts = np.split(rows, offsets[1:-1]) if offsets is not None and offsets[-1] == len(rows) else [rows]
    record = Record(label, (*LEADING[: len(leading)], *labels), tuple(parts))
    properties = dict(samples.properties.params) if samples.properties else {}
    properties.pop("sampler", None)
    # Loading has dropped these rows.
    if properties.pop("ignore_rows", None) is not None:
        properties["burn_removed"] = True
    if samples.sampler != "mcmc":
        properties["sampler"] = samples.sampler
    return with_scales(with_properties(record, properties), labels, {})


def _from_collections(collections: Sequence[SampleCollection]) -> Record:
    first = collections[0]
    if not np.allclose([collection.temperature for collection in collections], first.temperature, rtol=1e-3):
        raise FisherBiasError("The SampleCollections have different temperatures, so they are not one chain.")
    return replace(
        _from_frames([collection.data for collection in collections]),
        order=Order.NESTED if first.sample_type == "nested" else Order.UNKNOWN,
        temperature=float(first.temperature),
        parameters=frozenset([*first.sampled_params, *first.derived_params]),
    )


def _from_frames(frames: Sequence[pd.DataFrame]) -> Record:
    # A named level of the index is a column too: anesthetic keeps the weights there.
    tables = [
        pd.DataFrame(frame).reset_index(allow_duplicates=True, drop=not any(frame.index.names)) for frame in frames
    ]
    columns = {tuple(map(str, table.columns.get_level_values(0))) for table in tables}
    if len(columns) > 1:
        raise FisherBiasError("The tables have different columns, so they are not one chain.")
    parts = (table.apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan) for table in tables)
    return Record("samples", columns.pop(), tuple(parts))
