"""From what a chain records to weighted samples of its posterior."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...arrays import Array
from ...errors import FisherBiasError
from ...parameters import STANDARD
from ..names import standard_name
from .burn_in import first_rows, require_one_posterior
from .files import read_record
from .paths import chain_files, chain_root
from .record import Order, Record
from .weights import ln_weights, normalised

_FIT_QUALITY = re.compile(r"minuslogp.*|chi2.*|(old_|log_?|ln_?)?(like|post|prior)|(log|ln)_?(l|p|prob)", re.IGNORECASE)
_ROW_NUMBER = re.compile(r"index|level_\d|Unnamed: 0|step|iter(ation)?|draw|sample|walker|chain", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Chain:
    """Samples (rows, names) after burn-in, under the chain's own names, and their `weights`, of at most 1."""

    names: tuple[str, ...]
    samples: Array
    weights: Array
    notices: tuple[str, ...] = ()
    chi2: Array | None = None


def read_chain(path: Path, burn_in: float | None = None) -> Chain:
    """The chain that `path` names. `burn_in` is the share of each file's rows to drop, unless it is nested."""
    if not (files := chain_files(path)):
        raise FisherBiasError(f"There is no chain '{path}'.")
    return weighted_samples(read_record(chain_root(path), files), {}, burn_in)


def weighted_samples(recorded: Record, renames: Mapping[str, str], burn_in: float | None) -> Chain:
    """The record's parameters, with its weights and temperature applied and its burn-in dropped."""
    record = _with_parallel_chains_apart(recorded)
    ln_weight, weight_columns = ln_weights(record, renames)
    edges = np.cumsum([len(part) for part in record.parts])[:-1]
    standard = [i for i, name in enumerate(record.columns) if _is_standard(name, renames) and i not in weight_columns]
    measured = [
        index
        for index, name in enumerate(record.columns)
        if index not in weight_columns and (index in standard or name in renames or not _counts_rows(record, index))
    ]
    tables, weights = [part[:, measured] for part in record.parts], np.split(normalised(ln_weight), edges)
    starts = first_rows(record, tables, weights, np.isin(measured, standard), burn_in)
    parts = [part[start:] for part, start in zip(record.parts, starts, strict=True)]
    ln_parts = [part[start:] for part, start in zip(np.split(ln_weight, edges), starts, strict=True)]

    require_one_posterior(
        record.label,
        [record.columns[index] for index in standard],
        [part[:, standard] for part in parts],
        [normalised(part) for part in ln_parts],
    )
    rows, ln_weight = np.vstack(parts), np.concatenate(ln_parts)
    kept = [i for i in measured if record.columns[i] in renames or not _FIT_QUALITY.fullmatch(record.columns[i])]
    notices = [_summary(recorded, sum(starts), burn_in), *record.notices]
    if missing := int(np.isnan(ln_weight).sum()):
        notices.append(f"'{record.label}': dropped {missing} row{'s' * (missing > 1)} whose weight is NaN or infinite.")
    return Chain(
        tuple(record.columns[index] for index in kept),
        rows[:, kept],
        normalised(ln_weight),
        tuple(notices),
        rows[:, record.columns.index("chi2")] if "chi2" in record.columns else None,
    )


def _is_standard(name: str, renames: Mapping[str, str]) -> bool:
    return renames.get(name, standard_name(name)) in STANDARD


def _counts_rows(record: Record, index: int) -> bool:
    """Whether a column is a row number or a clock: by its name, or since it only rises, as no sampled one does."""
    name = record.columns[index]
    if name in record.parameters or _FIT_QUALITY.fullmatch(name):
        return False
    columns = [part[:, index] for part in record.parts]
    rises = all(np.all(column[1:] >= column[:-1]) and np.any(column[1:] > column[:-1]) for column in columns)
    return rises or bool(_ROW_NUMBER.fullmatch(name))


def _with_parallel_chains_apart(record: Record) -> Record:
    """A table that numbers its chains in a column holds several, each with its own burn-in."""
    numbering = [
        name for name in record.columns if name.lower() in ("chain", "walker") and name not in record.parameters
    ]
    if not numbering or len(record.parts) > 1 or any(record.starts):
        return record
    _, chain = np.unique(record.column(numbering[0]), return_inverse=True)
    return replace(record, parts=tuple(record.parts[0][chain == n] for n in range(chain.max(initial=0) + 1)), starts=())


def _summary(record: Record, dropped: int, asked: float | None) -> str:
    rows, parts = sum(map(len, record.parts)), len(record.parts)
    source = f" from {parts} file{'s' * (parts > 1)}" if record.files else ""
    burnt = f"the first {dropped / rows:.0%} dropped as burn-in" if dropped else "no burn-in dropped"
    if asked and record.order is Order.NESTED:
        burnt += ", since nested samples have none"
    return f"'{record.label}': {rows - dropped} rows{source}, {burnt}."
