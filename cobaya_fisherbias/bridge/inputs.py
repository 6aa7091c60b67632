"""Cobaya input: loading and checking it, and rewriting it for inner models."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from cobaya.input import update_info
from cobaya.log import LoggedError
from cobaya.model import Model
from cobaya.parameterization import expand_info_param
from cobaya.tools import deepcopy_where_possible, get_scipy_1d_pdf
from cobaya.typing import InputDict
from cobaya.yaml import InputSyntaxError, yaml_load_file

from ..errors import FisherBiasError, choice
from ..formats.tables import read_text
from ..limits import check_limit
from .surveys import two_points_of

Info = dict[str, Any]
Source = str | Path | Mapping[str, Any]
_MODEL_BLOCKS = ("params", "likelihood", "prior", "theory", "packages_path")
# A derived parameter may have limits, but these names are hardly ever meant as outputs.
_INPUT_NAMES = re.compile(
    r"ns|w|wa|mnu|ombh2|omch2|HMCode_\w+|(A2?|eta2?)_IA|bias_ta|(dz|stretch|m|b|b2|bs|mag)(_lens)?_\d+"
)


def load_input(source: Source) -> Info:
    """The input file or dictionary, as a checked copy."""
    if isinstance(source, Mapping):
        info = deepcopy_where_possible(source)
    else:
        text = read_text(source, "input")
        try:
            info = yaml_load_file(str(Path(source).expanduser()), text)
        except (InputSyntaxError, ValueError, TypeError, OSError) as error:
            raise FisherBiasError(f"'{source}' is not valid YAML: {error}") from error
    if not isinstance(info, dict) or not info:
        raise FisherBiasError(f"'{source}' is not a Cobaya input file. `fisherbias init` writes an example.")
    for key in info:
        choice(key, InputDict.__annotations__, "input")
    for block in ("likelihood", "params", "theory"):
        if (block == "likelihood" or info.get(block)) and not isinstance(info.get(block), dict):
            raise FisherBiasError(f"The input needs a `{block}:` block with one indented `name: ...` entry a line.")
    check_limit("sampled parameters", sum("prior" in p for p in _described(info.get("params"))), "params")
    check_inputs(info.get("params") or {})
    return info


def _described(params: Any) -> list[Mapping[str, Any]]:
    return [given for given in (params or {}).values() if isinstance(given, Mapping)]


def check_inputs(params: Mapping[str, Any]) -> None:
    """Refuse an input that Cobaya would take for an output: limits outside `prior:` do that silently."""
    for name, given in params.items():
        given = expand_info_param(given)
        if given.keys() & {"prior", "value"} or given.get("derived") is not True:
            continue
        if given.keys() & {"ref", "proposal"} or (given.keys() & {"min", "max"} and _INPUT_NAMES.fullmatch(name)):
            limits = ", ".join(f"{key}: {given.get(key, '...')}" for key in ("min", "max"))
            raise FisherBiasError(
                f"{name} has neither a value nor a prior, so Cobaya takes it for an output. To vary it, write\n"
                f"    {name}: {{prior: {{{limits}}}, ref: {given.get('ref', '...')}}}"
            )


def is_ours(name: str, given: Any, kind: str) -> bool:
    """Whether this entry of a `theory` or `likelihood` block is our class `kind`."""
    given = given if isinstance(given, Mapping) else {"external": given}
    external = given.get("external")
    label = f"{external.__module__}.{external.__name__}" if isinstance(external, type) else given.get("class") or name
    return label.startswith("cobaya_fisherbias.") and label.endswith(f".{kind}")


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
            shared = ("extra_args", "path", "renames", "stop_at_error", "ignore_obsolete")
            theory["camb"] = {key: value for key, value in (given or {}).items() if key in shared}
        else:
            theory[name] = given
    return {**info, "theory": theory}


def inner_info(model: Model) -> Info:
    """A copy of the model's input for inner models: exact CAMB, no `Fisher`, and the data files already read."""
    info = with_exact_camb(without_fisher(dict(model.info())))
    for block in ("theory", "likelihood"):
        for given in info[block].values():
            for key in ("input_params", "output_params"):
                given.pop(key, None)
    for name, like in two_points_of(model).items():
        info["likelihood"][name]["shared"] = like.shared_state()
    return {block: info[block] for block in _MODEL_BLOCKS if block in info}


@contextmanager
def quietly() -> Iterator[None]:
    """Silence Cobaya's remarks on an inner model, which repeat those on the run's own."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        yield
    except LoggedError as error:
        raise FisherBiasError(str(error)) from error
    finally:
        logging.disable(before)


def build_model(info: Info) -> Model:
    """`get_model` without its reset of the global log level."""
    with quietly():
        try:
            full: Any = update_info({block: info[block] for block in _MODEL_BLOCKS if info.get(block)})
            check_inputs(full["params"])
            return Model(
                full["params"], full["likelihood"], full.get("prior"), full.get("theory"), full.get("packages_path")
            )
        except (AttributeError, SyntaxError, TypeError, ValueError) as error:
            if isinstance(error, LoggedError):
                raise
            raise FisherBiasError(f"Cobaya could not build a model from the input: {error}") from error


def fiducial_point(model: Model) -> dict[str, float]:
    """Each sampled parameter's `ref`, or its centre where `ref` is a distribution; without one, the prior's median."""
    check_limit("sampled parameters", model.prior.d(), "params")
    point = {}
    for (name, given), prior in zip(model.parameterization.sampled_params_info().items(), model.prior.pdf, strict=True):
        ref = given.get("ref")
        if isinstance(ref, Real | list | tuple):
            point[name] = float(np.asarray(ref).flat[0])
        else:
            point[name] = float((prior if ref is None else get_scipy_1d_pdf(ref)).median())
        low, high = prior.support()
        if not low <= point[name] <= high:
            raise FisherBiasError(f"{name}: its ref {point[name]:g} lies outside its prior, {low:g} to {high:g}.")
    return point


def evaluate_or_explain(model: Model, point: Any, what: str) -> None:
    """Evaluate the model. If it fails, stop with the cause, which Cobaya normally turns into a zero likelihood."""
    with quietly():
        if np.isfinite(model.loglike(point, return_derived=True)[0]):
            return
        cause = "a likelihood is zero or not a number"
        for component in model.components:
            component.stop_at_error = True
        try:
            model.loglike(point, cached=False)
        except Exception as error:
            cause = " ".join(f"{type(error).__name__}: {error}".split())
    raise FisherBiasError(f"The model fails at {what}: {cause}. Check the values under `params`.")


def with_free(info: Info, names: Iterable[str], neutral: Mapping[str, float]) -> tuple[Info, list[str], list[float]]:
    """The input with `names` made free, the sampled parameter to which each one adds, and its assumed value.

    A fixed parameter, or one left out that has a `neutral` value, becomes sampled. One that is sampled already, or
    defined by a lambda, gets an additive offset.
    """
    params, targets, assumed = dict(info["params"]), [], []
    unbounded = {"prior": {"min": -1e30, "max": 1e30}}
    for name in names:
        given = expand_info_param(params[name]) if name in params else {"value": neutral[name]}
        target, value, drop = name, 0.0, given.get("drop", False)
        if isinstance(given.get("value"), Real):
            value = float(given["value"])
            params[name] = {**unbounded, "drop": drop}
        elif "value" in given:
            base, target = f"{name}__base", f"{name}__offset"
            params[base] = {"value": given["value"], "derived": False, "drop": True}
            params[name] = {**given, "value": f"lambda {base}, {target}: {base} + {target}"}
            params[target] = {**unbounded, "drop": True}
        elif "prior" not in given:
            raise FisherBiasError(f"{name} is a derived parameter, so it cannot be set. Name one of the inputs.")
        targets.append(target)
        assumed.append(value)
    return {**info, "params": params}, targets, assumed
