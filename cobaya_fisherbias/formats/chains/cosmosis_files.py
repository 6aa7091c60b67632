"""What the comment lines of a CosmoSIS chain say. Any table can name its sampler in the same way."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...arrays import Array
from ...errors import FisherBiasError
from .record import Order, Record, order_of

# These append their whole sample again and again. Only the last `nsample` rows count.
_APPENDING = ("multinest", "polychord", "pmc")


def with_cosmosis_settings(record: Record, texts: Sequence[str]) -> Record:
    """The record with the sampler named in `texts`, the contents of its files, and only the rows that count."""
    sampler = _sampler(texts[0])
    order = order_of(sampler, record.label)
    if len(texts) > 1 and (order is Order.NESTED or len(set(map(_sampler, texts))) > 1):
        raise FisherBiasError(
            f"'{record.files[0]}' and '{record.files[1]}' are separate runs, not parallel chains. Name one file."
        )
    if sampler in _APPENDING:
        parts = (_last_sample(part, text, record.label) for part, text in zip(record.parts, texts, strict=True))
        record = replace(record, parts=tuple(parts))
    if sampler == "pmc" and "log_weight" in record.columns:
        # PMC marks a point outside the prior by a weight that is not finite.
        index = record.columns.index("log_weight")
        record = replace(record, parts=tuple(part[np.isfinite(part[:, index])] for part in record.parts))
    if sampler == "importance":
        return _reweighted(record)
    return replace(record, order=order, reweighted=sampler == "weighted_metropolis")


def _sampler(text: str) -> str | None:
    named = re.search(r"^# ?sampler *= *(\w+)", text, re.MULTILINE) or re.search(r"^## *(\w+) sampler *$", text, re.M)
    return named[1].lower() if named else None


def _last_sample(rows: Array, text: str, label: str) -> Array:
    if sizes := re.findall(r"^# ?nsample *= *(\d+)", text, re.MULTILINE):
        return rows[-int(sizes[-1]) :]
    # The last column, the weight, changes from one copy of a row to the next.
    if np.all(rows[1:, :-1] == rows[0, :-1], axis=1).any():
        raise FisherBiasError(
            f"'{label}' holds several stages of one run, and no line #nsample=N to say how many rows the last has. "
            "Let the run finish, or restore that line."
        )
    return rows


def _reweighted(record: Record) -> Record:
    """The output of `importance`: the new run's columns, then copies of the old run's, among them its weights."""
    lower = [name.lower() for name in record.columns]
    keep = [index for index, name in enumerate(lower) if "--" not in name or lower.index(name) == index]
    # An old run without weights was a Markov chain, whose burn-in may have been copied with it.
    had_weights = sum("weight" in name and "--" not in name for name in lower) > 1
    return replace(
        record,
        columns=tuple(record.columns[index] for index in keep),
        parts=tuple(part[:, keep] for part in record.parts),
        order=Order.SETTLED if had_weights else Order.UNKNOWN,
        reweighted=True,
    )
