"""The files beside a chain in GetDist's format, which CosmoMC, PolyChord, MultiNest and MontePython write too."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...errors import FisherBiasError
from ..tables import read_text
from .paths import beside
from .record import Order, Record, order_of

# These two columns come before the named ones.
LEADING = ("weight", "minuslogpost")
_TRUE = ("t", "true")


def read_paramnames(path: Path) -> list[tuple[str, str]]:
    """The name and the LaTeX label of each parameter."""
    lines = (line.split() for line in read_text(path, "chain").splitlines())
    return [(words[0].rstrip("*"), " ".join(words[1:])) for words in lines if words and words[0][0] != "#"]


def with_getdist_settings(record: Record, root: Path) -> Record:
    """The record with what CosmoMC's `.inputparams`, a nested sampler's statistics and `.properties.ini` say."""
    if (inputs := beside(root, "inputparams")).is_file():
        settings = _read_ini(inputs)
        record = replace(record, files=(*record.files, inputs))
        if settings.get("action") == "0":
            temperature = _number(settings, "temperature", 1, record.label)
            record = replace(record, order=Order.MARKOV, temperature=temperature)
    polychord, multinest = beside(root, "stats"), root.parent / f"{root.name}stats.dat"
    if polychord.is_file() or multinest.is_file():
        record = replace(record, order=Order.NESTED)
    if (properties := beside(root, "properties.ini")).is_file():
        record = with_properties(replace(record, files=(*record.files, properties)), _read_ini(properties))
    return record


def with_properties(record: Record, properties: Mapping[str, Any]) -> Record:
    """The record with GetDist's `sampler`, `temperature`, `burn_removed` and `ignore_rows`."""
    order = order_of(properties["sampler"], record.label) if "sampler" in properties else record.order
    record = replace(
        record, order=order, temperature=_number(properties, "temperature", record.temperature, record.label)
    )
    if order is Order.NESTED:
        return record
    if str(properties.get("burn_removed")).lower() in _TRUE:
        return replace(record, order=Order.SETTLED)
    if "ignore_rows" not in properties:
        return record
    ignored = _number(properties, "ignore_rows", 0, record.label)
    if ignored < 1:
        return replace(record, burn_in=ignored)
    return replace(record, burn_in=0.0, starts=(int(ignored),) * len(record.parts))


def _read_ini(path: Path) -> dict[str, str]:
    """The first word of each setting. GetDist's own reader would follow INCLUDE lines to other files."""
    return dict(re.findall(r"^[ \t]*(\w+)[ \t]*=[ \t]*(\S+)", read_text(path, "chain"), re.MULTILINE))


def _number(settings: Mapping[str, Any], key: str, default: float, label: str) -> float:
    text = str(settings.get(key, default))
    if not re.fullmatch(r"(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", text, re.IGNORECASE):
        raise FisherBiasError(f"The chain '{label}' has the setting {key} = {text}, expected a number from 0 up.")
    return float(text)
