"""The examples: as commented files to start from, which `init` writes, and as inputs."""

import math
import re
from copy import deepcopy
from importlib.resources import files
from pathlib import Path
from typing import Any

from cobaya.yaml import yaml_load

from ..errors import FisherBiasError, choice
from ..formats.data_files import read_nz_option
from ..formats.files import require_replaceable, write_text
from ..lensing.effects import FIRST, LAST
from .loading import Info, Source, is_ours, load_input


def examples() -> dict[str, str]:
    """The text of each example input, by name."""
    entries = sorted((files("cobaya_fisherbias") / "examples").iterdir(), key=lambda entry: entry.name)
    return {entry.name.removesuffix(".yaml"): entry.read_text(encoding="utf-8") for entry in entries}


def init(name: str, *, output: str | Path | None = None, force: bool = False) -> Path:
    """Write the example `name` to `output`, and return that path.

    Args:
        name: One of those that `fisherbias init` lists.
        output: A file or a folder. By default NAME.yaml in the current folder.
        force: Overwrite a file that exists.

    Example:
        >>> path = init("lsst_y1_ia")  # doctest: +SKIP
    """
    known = examples()
    name = choice(name.removesuffix(".yaml"), known, "example")
    path = Path(output or name).expanduser()
    if path.is_dir():
        path /= name
    if path.suffix not in (".yaml", ".yml"):
        path = path.with_name(f"{path.name}.yaml")
    require_replaceable(path, ())
    if path.exists() and not force:
        raise FisherBiasError(f"'{path}' exists already. Choose another name with -o, or overwrite it with --force.")
    write_text(path, known[name])
    return path


def input_from(source: Source, nz: Any = None) -> Info:
    """The checked input from a file, a dictionary or an example's name, with `nz` as its survey's option of that name.

    An example loses the parameters and options of the bins that `nz` does not have.
    """
    is_example = isinstance(source, str) and not Path(source).is_file() and source in examples()
    if isinstance(source, str) and re.fullmatch(r"\w+", source) and not Path(source).exists():
        source = yaml_load(examples()[choice(source, examples(), "There is no such file. As an example")])
    info = load_input(source)
    if nz is None:
        return info
    names = [name for name, given in info["likelihood"].items() if is_ours(name, given, "TwoPoint")]
    if len(names) != 1:
        raise FisherBiasError(f"nz needs exactly one TwoPoint likelihood, and the input has {len(names)}.")
    given = info["likelihood"][names[0]] = {**(info["likelihood"][names[0]] or {}), "nz": deepcopy(nz)}
    if is_example:
        counts = {kind: len(bins) for kind, bins in read_nz_option(nz, given.get("data")).items()}
        _trim(info["params"], given, counts)
    return info


def _trim(params: dict[str, Any], survey: dict[str, Any], counts: dict[str, int]) -> None:
    """Remove what belongs to bins beyond the `counts` of each kind of tracer."""
    if survey.get("lens_is_source") and "source" in counts:
        counts = {"lens": counts["source"]} | counts
    for effect in (each for each in (*FIRST, *LAST) if each.tracer in counts):
        for parameter in effect.parameters:
            kept = parameter.names(counts[str(effect.tracer)])
            for name in [name for name in params if parameter.answers_to(name) and name not in kept]:
                del params[name]
    lenses, sources = (counts.get(kind, math.inf) for kind in ("lens", "source"))
    survey["ggl_exclude"] = [pair for pair in survey.get("ggl_exclude") or () if pair[0] < lenses and pair[1] < sources]
