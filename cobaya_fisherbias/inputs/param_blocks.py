"""Entries under `params` that Cobaya would accept, and then read otherwise than they are meant."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

from cobaya.parameterization import expand_info_param
from cobaya.typing import partags

from ..errors import FisherBiasError, choice
from ..lensing.effects import OWN_PARAMETERS
from ..parameters import standard


def check_written(params: Mapping[Any, Any]) -> None:
    """Check the entries as the user wrote them. Cobaya's merge with the defaults deletes keys that conflict."""
    for name, given in params.items():
        if not isinstance(name, str):
            raise FisherBiasError(f"params: got {name!r} as a parameter's name, expected text.")
        block = given if isinstance(given, Mapping) else expand_info_param(given)
        for key in block:
            choice(key, sorted(partags), f"params: {name}")
        _check_types(name, block)
        _check_conflicts(name, block)
        _check_output(name, block)


def check_merged(params: Mapping[str, Any]) -> None:
    """Check the entries of a built model, which is all that a component sees of them under `cobaya-run`."""
    for name, given in params.items():
        if isinstance(given, Mapping):
            # Of a `prior` beside a `value` or `derived`, the merge leaves neither.
            if given.keys().isdisjoint({"prior", "value", "derived"}):
                raise _two_roles(name)
            _check_types(name, given)
        _check_output(name, given)


def _check_types(name: str, block: Mapping[str, Any]) -> None:
    if "value" in block and block["value"] is None:
        raise FisherBiasError(f"params: {name}: its `value` is empty. Give a number or a lambda.")
    for key in ("value", "ref"):
        if isinstance(block.get(key), bool):
            raise FisherBiasError(f"params: {name}: got {block[key]} as its {key}, expected a number.")
    if block.get("drop") not in (None, True, False):
        raise FisherBiasError(f"params: {name}: got `drop: {block['drop']!r}`, expected true or false.")


def _two_roles(name: str) -> FisherBiasError:
    return FisherBiasError(
        f"params: {name} has a `prior` beside a `value` or `derived`, and Cobaya would then drop both. Keep one."
    )


def _check_conflicts(name: str, block: Mapping[str, Any]) -> None:
    if "prior" in block and block.keys() & {"value", "derived"}:
        raise _two_roles(name)
    if "prior" in block and block.keys() & {"min", "max"}:
        raise FisherBiasError(
            f"params: {name}: `min` and `max` beside `prior` have no effect. Put them inside it. For a Gaussian with "
            "limits write `prior: {dist: truncnorm, loc: ..., scale: ..., min: ..., max: ...}`."
        )
    if "value" in block and isinstance(block.get("ref"), Real) and block["ref"] != block["value"]:
        raise FisherBiasError(
            f"params: {name} is set by its `value`, so `ref: {block['ref']}` has no effect. Remove one of the two."
        )


def _check_output(name: str, given: Any) -> None:
    """Refuse an input that Cobaya would take for an output: limits outside `prior:` do that silently."""
    given = expand_info_param(given)
    if given.keys() & {"prior", "value"} or given.get("derived") is not True:
        return
    if given.keys() & {"ref", "proposal"} or (given.keys() & {"min", "max"} and _is_always_an_input(name)):
        limits = ", ".join(f"{key}: {given.get(key, '...')}" for key in ("min", "max"))
        raise FisherBiasError(
            f"{name} has neither a value nor a prior, so Cobaya takes it for an output. To vary it, write\n"
            f"    {name}: {{prior: {{{limits}}}, ref: {given.get('ref', '...')}}}"
        )


def _is_always_an_input(name: str) -> bool:
    """A derived parameter may have limits, but these names are hardly ever meant as outputs."""
    is_ours = any(parameter.answers_to(name) for parameter in OWN_PARAMETERS)
    return is_ours or standard(name).family == "baryons" or name in ("ns", "w", "wa", "mnu", "ombh2", "omch2")
