"""Cobaya's info files, PREFIX.input.yaml and PREFIX.updated.yaml, which say how a chain is to be read.

Cobaya rewrites them before it builds the sampler, for every sampler but its own `minimize`. So our samplers send them
to a temporary folder first, and save them with their results.
"""

import inspect
import shutil
import tempfile
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cobaya.output import Output

# The attributes of Cobaya's output that hold the files' paths, by what follows the prefix in their names.
INFO_FILES = {"input.yaml": "file_input", "updated.yaml": "file_updated", "updated.dill_pickle": "dump_file_updated"}
# The functions of Cobaya that start a sampler, and their variables for the output.
_STARTERS = {("cobaya.run", "run"): "out", ("cobaya.sampler", "get_sampler"): "output"}


def starting_run() -> tuple[Output | None, Mapping[str, Any]]:
    """The output and the input of the run for which Cobaya is now asking a sampler's class for its defaults.

    That is the only call that a sampler gets before the info files are written, and it passes neither, so they are
    taken from the caller of `update_info`. The output is None if there is none, or if no run is starting.
    """
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "update_info":
        frame = frame.f_back
    caller = frame.f_back if frame else None
    variable = caller and _STARTERS.get((caller.f_globals["__name__"], caller.f_code.co_name))
    if not caller or not variable:
        return None, {}
    return caller.f_locals.get(variable) or None, caller.f_locals.get("info", {})


def file_of(output: Output, ending: str) -> Path:
    """PREFIX.ENDING."""
    return Path(output.add_suffix(ending, separator="."))


def read_infos(output: Output) -> dict[str, bytes]:
    """The content of the info files, wherever Cobaya now keeps them."""
    paths = {ending: Path(getattr(output, attribute)) for ending, attribute in INFO_FILES.items()}
    return {ending: path.read_bytes() for ending, path in paths.items() if path.is_file()}


def divert_infos(output: Output, earlier: Mapping[str, bytes]) -> None:
    """Make Cobaya keep its info files in a temporary folder, where it finds `earlier` as those of the last run."""
    folder = Path(tempfile.mkdtemp(prefix="fisherbias-"))
    weakref.finalize(output, shutil.rmtree, folder, ignore_errors=True)
    for ending, attribute in INFO_FILES.items():
        setattr(output, attribute, str(folder / ending))
        if ending in earlier:
            (folder / ending).write_bytes(earlier[ending])


def is_diverted(output: Output) -> bool:
    """Whether the info files under the prefix are out of Cobaya's reach."""
    return Path(output.file_updated) != file_of(output, "updated.yaml")
