"""Cobaya input: loading and checking it, and rewriting it for inner models."""

import math
import traceback
from collections.abc import Iterable, Mapping
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from cobaya.input import update_info
from cobaya.likelihood import AbsorbUnusedParamsLikelihood
from cobaya.log import LoggedError
from cobaya.model import Model
from cobaya.parameterization import expand_info_param
from cobaya.tools import deepcopy_where_possible, get_scipy_1d_pdf
from cobaya.typing import InputDict
from cobaya.yaml import InputImportError, InputSyntaxError, yaml_load_file

from ..errors import FisherBiasError, choice, number
from ..formats.tables import read_text
from ..limits import check_limit
from .boltzmann import camb_components
from .camb_checks import NEEDS_CAMB, check_camb, check_hmcode_parameters
from .logs import quietly
from .param_blocks import check_written
from .physical import guard_camb
from .surveys import SurveyLikelihood, check_surveys, two_points_of
from .usage import unused_error, unused_parameters

Info = dict[str, Any]
Source = str | Path | Mapping[str, Any]
_MODEL_BLOCKS = ("params", "likelihood", "prior", "theory", "packages_path")
# Blocks that change the analysis, and that our commands do not apply.
_UNSUPPORTED_BLOCKS = {
    "post": "Run it with `cobaya-run`, or move what it adds into the main blocks.",
    "auto_params": "Write its parameters out under `params`.",
    "modules": "That is Cobaya 2's name for `packages_path`; rename it.",
}
_SURROGATE_OPTIONS = ("output", "tolerance", "max_runs", "seed", "speed", "standin", "class", "external")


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


def is_post_processing(model: Model) -> bool:
    """Whether Cobaya's `post` is running this model. The model keeps no record of that but the likelihood `one`,
    which `post` adds and a user may add too.
    """
    callers = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None))
    return "one" in model.likelihood and "cobaya.post" in callers


def inner_info(model: Model) -> Info:
    """A copy of the model's input for inner models: exact CAMB, no `Fisher`, and the data files already read."""
    info: Info = dict(model.info())
    for block, components in (("theory", model.theory), ("likelihood", model.likelihood)):
        for name, given in (info.get(block) or {}).items():
            if _may_take_more(model, components[name]):
                given.pop("input_params", None)
                given.pop("output_params", None)
    info = with_exact_camb(without_fisher(info))
    for name, like in two_points_of(model).items():
        info["likelihood"][name]["shared"] = like.shared_state()
    if is_post_processing(model):
        info["params"] = {name: given for name, given in info["params"].items() if not _is_chain_output(given)}
    return {block: info[block] for block in _MODEL_BLOCKS if block in info}


def _may_take_more(model: Model, component: Any) -> bool:
    """Whether an inner model may give this component more parameters. Others keep their lists, in their order."""
    is_known = isinstance(component, SurveyLikelihood | AbsorbUnusedParamsLikelihood)
    has_optional = not set(component.get_can_support_params()) <= set(component.input_params)
    return is_known or has_optional or component in camb_components(model)


def _is_chain_output(given: Any) -> bool:
    """Whether a parameter under `post` is a derived one. Those that the chain holds already are fixed at NaN."""
    given = expand_info_param(given)
    value = given.get("value")
    return "prior" not in given and (value is None or (isinstance(value, Real) and math.isnan(value)))


def build_model(info: Info, *, leftovers: bool = False) -> Model:
    """`get_model` without its reset of the global log level, and with CAMB checked and guarded.

    With `leftovers`, parameters that nothing reads are allowed.
    """
    with quietly(is_repeat=True):
        try:
            model = _cobaya_model(_absorbing(info) if leftovers else info)
        except LoggedError as error:
            _explain_failure(info, str(error))
            raise
    check_camb(model)
    check_surveys(model)
    if not leftovers:
        check_hmcode_parameters(model)
    guard_camb(model)
    return model


def _cobaya_model(info: Info) -> Model:
    try:
        full: Any = update_info({block: info[block] for block in _MODEL_BLOCKS if info.get(block)})
        return Model(
            full["params"], full["likelihood"], full.get("prior"), full.get("theory"), full.get("packages_path")
        )
    except (ArithmeticError, AttributeError, SyntaxError, TypeError, ValueError) as error:
        raise FisherBiasError(f"Cobaya could not build a model from the input: {error}") from error


def _absorbing(info: Info) -> Info:
    """The input with Cobaya's likelihood `one`, which takes every parameter that nothing else does."""
    return {**info, "likelihood": {**info["likelihood"], "one": None}}


def _explain_failure(info: Info, message: str) -> None:
    """Raise a more helpful error than Cobaya's `message`, where there is one."""
    if message.startswith("Could not find anything to use input"):
        model = _cobaya_model(_absorbing(info))
        check_camb(model)
        if unused := [name for name in unused_parameters(model) if name in model.likelihood["one"].input_params]:
            raise unused_error(model, unused[0], "params")
    has_survey = any(is_ours(name, given, "TwoPoint") for name, given in info["likelihood"].items())
    lacks_provider = message.startswith(("Requirement ", "Could not find whom to assign output"))
    if has_survey and lacks_provider and "camb" not in (info.get("theory") or {}):
        raise FisherBiasError(f"{message}. {NEEDS_CAMB}")


def stated_values(model: Model) -> dict[str, float]:
    """The values that the input states for its sampled parameters.

    That is the `ref`, or its centre if it is a distribution; else the value under a mock's `truth`; else the centre
    of a Gaussian prior. Any other prior states none.
    """
    truths = [like.truth for like in two_points_of(model).values() if isinstance(like.truth, Mapping)]
    truth = {name: value for each in truths for name, value in each.items()}
    values = {}
    for (name, given), prior in zip(model.parameterization.sampled_params_info().items(), model.prior.pdf, strict=True):
        low, high = prior.support()
        if not math.isnan(centre := _centre_of(given.get("ref"))):
            values[name] = centre
        elif name in truth:
            values[name] = number(truth[name], f"truth: {name}")
        elif prior.dist.name in ("norm", "truncnorm") and low <= prior.kwds.get("loc", 0) <= high:
            values[name] = float(prior.kwds.get("loc", 0))
    return values


def _centre_of(ref: Any) -> float:
    """The centre of a `ref`: a number, [mean, σ] or a distribution. NaN, as in Cobaya, where there is none."""
    if ref is None:
        return math.nan
    if isinstance(ref, Mapping):
        # SciPy has no median for a distribution without width.
        return float(ref.get("loc", 0) if ref.get("scale") == 0 else get_scipy_1d_pdf(dict(ref)).median())
    return float(np.asarray(ref).flat[0])


def fiducial_point(model: Model) -> dict[str, float]:
    """Each sampled parameter's stated value; without one, its prior's median."""
    check_limit("sampled parameters", model.prior.d(), "params")
    stated, point = stated_values(model), {}
    for name, prior in zip(model.parameterization.sampled_params(), model.prior.pdf, strict=True):
        point[name] = stated[name] if name in stated else float(prior.median())
        low, high = prior.support()
        if not low <= point[name] <= high:
            raise FisherBiasError(f"{name}: its ref {point[name]:g} lies outside its prior, {low:g} to {high:g}.")
    return point


def evaluate_or_explain(model: Model, point: Any, what: str) -> None:
    """Evaluate the model. If it fails, stop with the cause, which Cobaya normally turns into a zero likelihood."""
    with quietly():
        # Cobaya lets a NameError through, and in a lambda that is a slip in the input.
        with suppress(NameError):
            if np.isfinite(model.loglike(point, return_derived=True)[0]):
                return
        cause = "a likelihood is zero or not a number"
        for component in model.components:
            component.stop_at_error = True
        try:
            model.loglike(point, cached=False)
        except Exception as error:
            cause = describe_failure(error)
    raise FisherBiasError(f"The model fails at {what}: {cause}. Check the values under `params`.")


def describe_failure(error: Exception) -> str:
    """What a component or one of the user's functions raised, on one line and without a full stop."""
    kind = "" if isinstance(error, FisherBiasError) else f"{type(error).__name__}: "
    hint = ". A lambda in an input file knows only `np` and `stats`" if isinstance(error, NameError) else ""
    return " ".join(f"{kind}{error}".split()).removesuffix(".") + hint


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
