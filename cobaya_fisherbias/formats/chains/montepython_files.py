"""MontePython's chains. Each column is divided by a scale factor, which `log.param` and the labels record."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...errors import FisherBiasError
from ..names import COMPARABLE, standard_name
from ..physical import is_physical
from ..tables import read_text
from .paths import MONTEPYTHON_FILE
from .record import Order, Record

_PARAMETER = re.compile(r"""^data\.parameters\[['"](.+?)['"]\]\s*=\s*\[(.*?)\]""", re.MULTILINE)
# MontePython starts a label with the scale, as 10^{-2}, 10^{+3} or 100~.
_SCALE = re.compile(r"\$?(?:10\^\{([-+]\d\d?)\}|([1-9]\d*)~)")
# Other labels start with the factor that the column includes, as 10^9 A_s or 100\omega_b.
_INCLUDED = re.compile(r"\$?(?:10\^\{?(\d\d?)|(10+)(?![\d^]))")
_UPDATE = re.compile(r"^#.*update proposal", re.MULTILINE)
_NESTED_FOLDERS = ("NS", "PC")


def find_log(file: Path) -> Path | None:
    """The `log.param` of the run that wrote a chain's file, if there is one."""
    folder = file.absolute().parent
    if folder.name in _NESTED_FOLDERS:
        folder = folder.parent
    elif "__" not in file.name and not any(folder.glob("*.paramnames")):
        return None
    return log if (log := folder / "log.param").is_file() else None


def read_scales(log: Path) -> dict[str, float]:
    """The scale of each column, in their order: the varied parameters, then the derived ones.

    The file is a Python program, which is not run. Its entries are [mean, min, max, σ, scale, role].
    """
    groups: dict[str, dict[str, float]] = {"varied": {}, "derived": {}, "derived_lkl": {}}
    for name, entry in dict(_PARAMETER.findall(read_text(log, "chain"))).items():
        try:
            sigma, scale, role = (field.strip(" \t'\"") for field in entry.split(",")[3:6])
            if role in groups or float(sigma) != 0:
                groups.get(role, groups["varied"])[re.sub(r"[$*&]", "", name)] = float(scale)
        except ValueError as error:
            raise FisherBiasError(
                f"'{log}': {name} has [{entry}], expected [mean, min, max, sigma, scale, role] with plain numbers."
            ) from error
    return {name: scale for group in groups.values() for name, scale in group.items()}


def label_scale(name: str, label: str, typical: float) -> float:
    """The factor that turns a column with the `typical` value into the parameter `name`, according to its label.

    MontePython's chains are labelled with the scale and its plots with the inverse, in the same notation. For a
    standard parameter at most one of them gives a physical value.
    """
    ours = standard_name(name, from_class=True, typical=typical)
    if found := _SCALE.match(label):
        scale = 10.0 ** int(found[1]) if found[1] else float(found[2])
        readings = [scale, 1 / scale, 1.0]
    elif (found := _INCLUDED.match(label)) and ours in COMPARABLE:
        readings = [10.0 ** -int(found[1]) if found[1] else 1 / float(found[2]), 1.0]
    else:
        return 1.0
    return next((factor for factor in readings if is_physical(ours, factor * typical)), readings[0])


def has_scale(label: str) -> bool:
    """Whether a label starts with a scale in MontePython's notation."""
    return bool(_SCALE.match(label))


def with_scales(record: Record, labels: Mapping[str, str], logged: Mapping[str, float]) -> Record:
    """The record in physical units, by the scales of `log.param`, or without those by the labels."""
    scales = np.ones(len(record.columns))
    for index, name in enumerate(record.columns):
        if name in logged:
            scales[index] = logged[name]
        elif labels.get(name) and len(values := (column := record.column(name))[np.isfinite(column)]):
            scales[index] = label_scale(name, labels[name], float(np.median(values)))
    if np.all(scales == 1):
        return record
    applied = ", ".join(f"{name} × {scale:g}" for name, scale in zip(record.columns, scales, strict=True) if scale != 1)
    return replace(
        record,
        parts=tuple(part * scales for part in record.parts),
        from_class=record.from_class or any(map(has_scale, labels.values())),
        notices=(*record.notices, f"'{record.label}': applied its scale factors, {applied}."),
    )


def with_montepython_settings(record: Record, texts: Sequence[str], has_log: bool) -> Record:
    """The record with its sampler and the rows that are not Markovian, if MontePython wrote it; else unchanged.

    `texts` are the contents of its files.
    """
    first = record.files[0].absolute()
    if not (has_log or MONTEPYTHON_FILE.fullmatch(first.name) or any(map(_UPDATE.search, texts))):
        return record
    if first.parent.name in _NESTED_FOLDERS or first.name.startswith(("chain_NS", "chain_PC")):
        return replace(record, order=Order.NESTED, from_class=True)
    # A restart begins with a copy of the chain that it continues.
    current = [
        index
        for index, text in enumerate(texts)
        if not any(len(other) > len(text) and other.startswith(text) for other in texts)
    ]
    return replace(
        record,
        parts=tuple(record.parts[index] for index in current),
        starts=tuple(_rows_before_last_update(texts[index]) for index in current),
        order=Order.MARKOV,
        from_class=True,
    )


def _rows_before_last_update(text: str) -> int:
    """Until its proposal is updated for the last time, the chain is not Markovian."""
    end = max((update.start() for update in _UPDATE.finditer(text)), default=0)
    return len(re.findall(r"^[ \t]*[^#\s]", text[:end], re.MULTILINE))
