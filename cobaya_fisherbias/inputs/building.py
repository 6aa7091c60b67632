"""Cobaya models: that of an input, and a copy of one that may be in the middle of a run."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

from cobaya.input import update_info
from cobaya.likelihood import AbsorbUnusedParamsLikelihood
from cobaya.log import LoggedError
from cobaya.model import Model as CobayaModel
from cobaya.parameterization import expand_info_param

from ..errors import FisherBiasError
from ..host.camb import camb_of
from ..host.components import is_post_processing
from ..host.logs import quietly
from ..host.reading import NEEDS_THEORY, power_theory, requirements
from .camb_checks import check_camb
from .loading import Info, is_ours, with_exact_camb, without_fisher
from .surveys import two_points_of
from .usage import unused_error, unused_parameters

_MODEL_BLOCKS = ("params", "likelihood", "prior", "theory", "packages_path")


def build_model(info: Info) -> CobayaModel:
    """`get_model` without its reset of the global log level, and with plainer errors."""
    with quietly(is_repeat=True):
        try:
            return _cobaya_model(info)
        except LoggedError as error:
            _explain_failure(info, str(error))
            raise


def exact_input(model: CobayaModel) -> Info:
    """A copy of the model's input, with exact CAMB and without `Fisher`."""
    info: Info = dict(model.info())
    for block, components in (("theory", model.theory), ("likelihood", model.likelihood)):
        for name, given in (info.get(block) or {}).items():
            # These get their parameters anew. All others keep their lists, in their order.
            if components[name] is camb_of(model) or isinstance(components[name], AbsorbUnusedParamsLikelihood):
                given.pop("input_params", None)
                given.pop("output_params", None)
    info = with_exact_camb(without_fisher(info))
    if is_post_processing(model):
        info["params"] = {name: given for name, given in info["params"].items() if not _is_chain_output(given)}
    return {block: info[block] for block in _MODEL_BLOCKS if block in info}


def without_data(model: CobayaModel, extra_args: Mapping[str, Any] | None = None) -> Info:
    """`exact_input`, with each survey replaced by a likelihood that only asks the theories for the same.

    `extra_args` are added to those of the theory that gives the power spectrum.
    """
    info = exact_input(model)
    for name, like in two_points_of(model).items():
        info["likelihood"][name] = {
            "external": "lambda _self, **values: 0.0",
            "input_params": list(like.input_params),
            "requires": requirements(like.request),
            "type": like.type_list,
        }
    if extra_args:
        # A `Surrogate` has become `camb` here.
        theory = info["theory"].get(power_theory(model.provider).get_name()) or info["theory"]["camb"]
        theory["extra_args"] = {**(theory.get("extra_args") or {}), **extra_args}
        # Other settings can leave parameters of the assumed model without a reader.
        info = _absorbing(info)
    return info


def build_copy(info: Info) -> CobayaModel:
    """The model of `without_data`. The original has passed Cobaya's check for unused parameters, or is exempt."""
    with quietly(is_repeat=True):
        return _cobaya_model(info, post=True)


def _is_chain_output(given: Any) -> bool:
    """Whether a parameter under `post` is a derived one. Those that the chain holds already are fixed at NaN."""
    given = expand_info_param(given)
    value = given.get("value")
    return "prior" not in given and (value is None or (isinstance(value, Real) and math.isnan(value)))


def _cobaya_model(info: Info, **options: Any) -> CobayaModel:
    try:
        full: Any = update_info({block: info[block] for block in _MODEL_BLOCKS if info.get(block)})
        blocks = (full.get(block) for block in _MODEL_BLOCKS)
        return CobayaModel(*blocks, **options)
    except (ArithmeticError, AttributeError, SyntaxError, TypeError, ValueError) as error:
        raise FisherBiasError(f"Cobaya could not build a model from the input: {error}") from error


def _absorbing(info: Info) -> Info:
    """The input with Cobaya's likelihood `one`, which takes every parameter that nothing else does."""
    return {**info, "likelihood": {**info["likelihood"], "one": None}}


def _explain_failure(info: Info, message: str) -> None:
    """Raise a more helpful error than Cobaya's `message`, where there is one."""
    if message.startswith("Could not find anything to use input"):
        model = _cobaya_model(_absorbing(info))
        check_camb(model, two_points_of(model))
        if unused := [name for name in unused_parameters(model) if name in model.likelihood["one"].input_params]:
            raise unused_error(model, unused[0], "params")
    has_survey = any(is_ours(name, given, "TwoPoint") for name, given in info["likelihood"].items())
    lacks_provider = message.startswith(("Requirement ", "Could not find whom to assign output"))
    if has_survey and lacks_provider and {"camb", "classy"}.isdisjoint(info.get("theory") or {}):
        raise FisherBiasError(f"{message}. {NEEDS_THEORY}")
