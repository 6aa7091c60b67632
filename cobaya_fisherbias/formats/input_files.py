"""The files that an input names, so that no output takes their place.

The search errs on the safe side: any text that is the path of a file counts, whichever option or likelihood it is for.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

# Files of `key = value` lines, whose values and INCLUDE(...) lines may name further files beside them.
_SETTINGS_FILES = (".dataset", ".ini")


def files_of_model(info: Mapping[str, Any]) -> list[Path]:
    """The files that the options of an input's likelihoods and theories name."""
    installed = [Path(info["packages_path"], "data")] if info.get("packages_path") else []
    files = []
    for block in ("likelihood", "theory"):
        for given in (info.get(block) or {}).values():
            if isinstance(given, Mapping):
                # Cobaya's likelihoods look for their files under `path`, or among the installed data.
                folders = [*installed, *map(Path, _texts(given.get("path")))]
                files += files_named([value for key, value in given.items() if key != "output"], folders)
    return files


def files_named(value: Any, folders: Iterable[Path] = ()) -> list[Path]:
    """The files whose paths stand anywhere in `value`, also as FILE[EXTENSION], and those that they name in turn."""
    names = {name for text in _texts(value) for name in (text, text.rpartition("[")[0])}
    found: dict[Path, Path] = {}
    waiting = [folder / os.path.expanduser(name) for folder in (Path(), *folders) for name in sorted(names)]
    while waiting:
        path = waiting.pop()
        if os.path.isfile(path) and path.resolve() not in found:
            found[path.resolve()] = path
            waiting += [path.parent / os.path.expanduser(name) for name in _names_inside(path)]
    return list(found.values())


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str | Path):
        yield str(value)
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)
    elif is_dataclass(value) and not isinstance(value, type):
        yield from _texts([getattr(value, field.name) for field in fields(value)])


def _names_inside(path: Path) -> list[str]:
    """Whatever may be the name of a file in a settings file, or in the `!defaults` of a YAML file."""
    suffix = path.suffix.lower()
    if suffix not in (*_SETTINGS_FILES, ".yaml", ".yml") or not os.access(path, os.R_OK):
        return []
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if suffix in _SETTINGS_FILES:
        values = re.findall(r"=([^#\n]*)", text) + re.findall(r"\((.*)\)", text)
        return [value.strip().strip("\"'") for value in values]
    included = re.findall(r"[^\s,\[\]{}\"']+", " ".join(re.findall(r"!defaults\s+(.*)", text)))
    return [name + extension for name in included for extension in ("", ".yaml", ".yml")]
