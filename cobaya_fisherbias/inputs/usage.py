"""Which of an input's parameters take effect, and the errors for those that do not."""

import re
from collections.abc import Iterable
from typing import Any

from cobaya.likelihood import AbsorbUnusedParamsLikelihood
from cobaya.model import Model as CobayaModel
from cobaya.theories.camb import CAMB

from ..errors import FisherBiasError, suggest
from ..host.camb import camb_of, ignored_by
from ..host.components import derived_functions
from ..lensing.effects import OWN_PARAMETERS
from .surveys import SurveyLikelihood, two_points_of


def read_by(component: Any) -> list[str]:
    """The parameters that a likelihood or theory reads, of all that Cobaya hands to it."""
    if isinstance(component, SurveyLikelihood):
        return list(component.parameters.values())
    if isinstance(component, CAMB):
        return [name for name in component.input_params if name not in ignored_by(component)]
    return [] if isinstance(component, AbsorbUnusedParamsLikelihood) else list(component.input_params)


def feeding(model: CobayaModel, components: Iterable[Any]) -> set[str]:
    """The input parameters that these components read, and those from which lambdas compute them."""
    return _with_arguments(model, {name for component in components for name in read_by(component)})


def _with_arguments(model: CobayaModel, names: set[str]) -> set[str]:
    arguments = model.parameterization.input_dependencies
    return names.union(*(arguments.get(name, ()) for name in names))


def unused_parameters(model: CobayaModel) -> list[str]:
    """The input parameters on which no likelihood, theory, external prior or derived function depends."""
    in_functions = set(model.prior.external_dependence)
    in_functions.update(name for each in derived_functions(model) for name in each.arguments)
    used = feeding(model, model.components) | _with_arguments(model, in_functions)
    return [name for name in model.parameterization.input_params() if name not in used]


def check_addressed(model: CobayaModel) -> None:
    """Refuse a parameter that is evidently meant for a survey, and that none reads.

    Cobaya accepts one that starts with a survey's prefix, and any at all beside its likelihood `one`.
    """
    surveys = two_points_of(model).values()
    for name in unused_parameters(model):
        is_handed = any(name in like.input_params for like in surveys)
        is_lookalike = bool(surveys) and name in model.input_params and _looks_like_ours(name)
        if is_handed or is_lookalike:
            raise unused_error(model, name, "params")


def _looks_like_ours(name: str) -> bool:
    """Whether it is one of our nuisance parameters, in any case and with or without underscores."""
    stems = (each.name.replace("_", "") + r"\d+" * each.per_bin for each in OWN_PARAMETERS if each.family != "baryons")
    return bool(re.fullmatch("|".join(stems), name.replace("_", ""), re.IGNORECASE))


def unused_error(model: CobayaModel, name: str, where: str) -> FisherBiasError:
    """The error for a parameter that nothing reads: why not, and which name was probably meant."""
    surveys, camb = two_points_of(model), camb_of(model)
    prefixed = [like.prefix + name for like in surveys.values() if like.prefix and like.prefix + name in like.neutral]
    if prefixed and any(name in like.names.shareable for like in surveys.values()):
        return FisherBiasError(
            f"{where}: {name} has no effect, because {' and '.join(prefixed)} replace it. Remove one or the other."
        )
    if prefixed:
        return FisherBiasError(
            f"{where}: {name} has no effect. Under `input_params_prefix` a survey's calibration and bias carry its "
            f"prefix: write {' or '.join(prefixed)}."
        )
    if camb is not None and name in camb.get_can_provide_params():
        return FisherBiasError(
            f"{where}: CAMB computes {name}, and does not take it as an input. To set it, define one of CAMB's inputs "
            f"as a lambda of {name}."
        )
    bins = "".join(
        _bins_in_use(each, like) for each, like in surveys.items() if _looks_like_ours(name.removeprefix(like.prefix))
    )
    return FisherBiasError(f"{where}: nothing takes a parameter {name!r}. {bins}{suggest(name, _accepted(model))}")


def _bins_in_use(name: str, like: Any) -> str:
    model = like.setup.model
    return f"{name} uses {len(model.bins('source'))} source and {len(model.bins('lens'))} lens bins. "


def _accepted(model: CobayaModel) -> list[str]:
    """Every name that a component of the model would read."""
    names: list[str] = []
    for component in model.components:
        is_survey = isinstance(component, SurveyLikelihood)
        names += component.neutral if is_survey else sorted({*read_by(component), *component.get_can_support_params()})
    return list(dict.fromkeys(names))


def derived_error(name: str, where: str) -> FisherBiasError:
    """The error for a derived parameter that is given a value."""
    return FisherBiasError(f"{where}: {name} is a derived parameter, so it cannot be set. Name one of the inputs.")
