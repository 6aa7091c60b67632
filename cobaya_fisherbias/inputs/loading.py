"""Cobaya input: loading it, and taking our own components out of it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cobaya.input import update_info
from cobaya.parameterization import expand_info_param
from cobaya.tools import deepcopy_where_possible
from cobaya.typing import InputDict
from cobaya.yaml import InputImportError, InputSyntaxError, yaml_load_file

from ..errors import FisherBiasError, choice
from ..formats.tables import read_text
from ..host.logs import quietly
from ..limits import check_limit
from .param_blocks import check_written

type Info = dict[str, Any]
Source = str | Path | Mapping[str, Any]
# Blocks that change the analysis, and that our commands do not apply.
_UNSUPPORTED_BLOCKS = {
    "post": "Run it with `cobaya-run`, or move what it adds into the main blocks.",
    "auto_params": "Write its parameters out under `params`.",
    "modules": "That is Cobaya 2's name for `packages_path`; rename it.",
}
_SURROGATE_OPTIONS = ("output", "tolerance", "max_runs", "seed", "speed", "class", "external")


def load_input(source: Source) -> Info:
    """The input file or dictionary, as a checked copy."""
    info = deepcopy_where_possible(source) if isinstance(source, Mapping) else _read_yaml(source)
    if not isinstance(info, dict) or not info:
        raise FisherBiasError(f"'{source}' is not a Cobaya input file. `fisherbias init` writes an example.")
    for key in info:
        if key in _UNSUPPORTED_BLOCKS and info[key]:
            raise FisherBiasError(f"input: fisherbias does not apply a `{key}:` block. {_UNSUPPORTED_BLOCKS[key]}")
        choice(key, InputDict.__annotations__, "input")
    for block in ("likelihood", "params", "theory", "prior"):
        if (block == "likelihood" or info.get(block)) and not isinstance(info.get(block), dict):
            raise FisherBiasError(f"The input needs a `{block}:` block with one indented `name: ...` entry a line.")
    params = info.get("params") or {}
    check_limit("sampled parameters", sum(isinstance(p, Mapping) and "prior" in p for p in params.values()), "params")
    with quietly():
        check_written(params)
        _check_our_theories(info.get("theory") or {})
    return info


def _read_yaml(path: str | Path) -> Any:
    text = read_text(path, "input")
    try:
        return yaml_load_file(str(Path(path).expanduser()), text)
    except (InputImportError, InputSyntaxError, ValueError, TypeError, OSError) as error:
        raise FisherBiasError(f"'{path}' is not valid YAML: {error}") from error


def _check_our_theories(theory: Info) -> None:
    """Commands take `Fisher` and `Surrogate` out of the input, so Cobaya would never see their misspelt options."""
    for name, given in theory.items():
        if is_ours(name, given, "Fisher") or is_ours(name, given, "Surrogate"):
            update_info({"theory": {name: given}})
        if is_ours(name, given, "Surrogate") and name != "camb" and "camb" in theory:
            raise FisherBiasError(f"theory: {name} stands in for camb. Move camb's options to it, and remove camb.")


def is_ours(name: str, given: Any, kind: str) -> bool:
    """Whether this entry of a `theory` or `likelihood` block is our class `kind`."""
    given = given if isinstance(given, Mapping) else {"external": given}
    external = given.get("external")
    label = f"{external.__module__}.{external.__name__}" if isinstance(external, type) else given.get("class") or name
    return isinstance(label, str) and label.startswith("cobaya_fisherbias.") and label.endswith(f".{kind}")


def without_fisher(info: Info) -> Info:
    """The input without the `Fisher` theory and its derived parameters."""
    info = {**info, "theory": dict(info.get("theory") or {}), "params": dict(info.get("params") or {})}
    for name in [name for name, given in info["theory"].items() if is_ours(name, given, "Fisher")]:
        del info["theory"][name]
        stems = {p: p.split("_", 1)[1] for p in info["params"] if p.startswith(("sigma_", "bias_"))}
        for param in [p for p, stem in stems.items() if stem in info["params"]]:
            if expand_info_param(info["params"][param]).keys().isdisjoint({"value", "prior"}):
                del info["params"][param]
    return info


def with_exact_camb(info: Info) -> Info:
    """The input with CAMB in place of `Surrogate`."""
    theory = {}
    for name, given in (info.get("theory") or {}).items():
        if is_ours(name, given, "Surrogate"):
            entries = given.items() if isinstance(given, Mapping) else ()
            theory["camb"] = {key: value for key, value in entries if key not in _SURROGATE_OPTIONS}
        else:
            theory[name] = given
    return {**info, "theory": theory}
