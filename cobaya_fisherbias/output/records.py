"""The record of a run: its result as JSON, with a format version, its inputs' fingerprint and its files."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from .. import __version__
from ..errors import FisherBiasError
from ..formats.tables import read_text
from .result import Result

FORMAT_VERSION = 1
# Each kind's class, in the module `result` of its command's package. It is imported only when a file asks for it.
_KINDS = {
    "predict": "prediction.Prediction",
    "fit": "fitting.Fit",
    "forecast": "forecasting.Forecast",
    "sample": "sampling.Samples",
    "explain": "tension.Explanation",
    "validate": "validation.Validation",
    "reweight": "validation.Reweighting",
    "explore": "studies.Exploration",
}
_ENVELOPE = ("format_version", "kind", "version", "fingerprint", "files")


@dataclass(frozen=True)
class Record:
    """`files` are the run's files, each as what follows "PREFIX."; None in a record that does not list them."""

    fingerprint: str | None
    files: list[str] | None
    content: dict[str, Any]


def record_text(result: Result, fingerprint: str, files: Sequence[str]) -> str:
    """The content of PREFIX.STEM.json."""
    envelope = dict(zip(_ENVELOPE, (FORMAT_VERSION, result.kind, __version__, fingerprint, files), strict=True))
    return json.dumps(envelope | result.to_dict(), indent=1)


def read_record(path: Path) -> Record:
    """What a record says of its run. One that is missing or damaged says nothing."""
    try:
        saved = json.loads(path.read_bytes())
        files = [str(name) for name in saved["files"]] if "files" in saved else None
        return Record(saved["fingerprint"], files, _content(saved))
    except OSError, ValueError, KeyError, TypeError, RecursionError:
        return Record(None, None, {})


def _content(saved: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in saved.items() if key not in _ENVELOPE}


def load_result(path: str | Path) -> Result:
    """The result that a command saved as JSON, by this release or an earlier one.

    Args:
        path: The file PREFIX.COMMAND.json.

    Example:
        >>> load_result("chains/run.forecast.json").sigma["omegam"]  # doctest: +SKIP
    """
    try:
        saved = json.loads(read_text(path, "saved result"))
        if saved["format_version"] > FORMAT_VERSION:
            raise FisherBiasError(
                f"'{path}' has format version {saved['format_version']}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade cobaya_fisherbias."
            )
        package, name = _KINDS[saved["kind"]].split(".")
        kind = getattr(import_module(f"..{package}.result", __package__), name)
        return kind.from_dict(_content(saved))
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise FisherBiasError(
            f"'{path}' is not a whole result of fisherbias ({type(error).__name__}: {error})."
        ) from error
