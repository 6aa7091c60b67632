"""Which of an input's parameters take effect, and the errors for those that do not."""

import inspect
from collections.abc import Iterable

from cobaya.likelihood import AbsorbUnusedParamsLikelihood
from cobaya.model import Model
from cobaya.tools import get_external_function

from ..errors import FisherBiasError, suggest
from .surveys import SurveyLikelihood, two_points_of


def feeding(model: Model, components: Iterable[object]) -> set[str]:
    """The input parameters that these components read, and those from which lambdas compute them."""
    read: set[str] = set()
    for component in model.components:
        if component not in components or isinstance(component, AbsorbUnusedParamsLikelihood):
            continue
        is_survey = isinstance(component, SurveyLikelihood)
        read.update(component.parameters.values() if is_survey else component.input_params)
    return _with_arguments(model, read)


def _with_arguments(model: Model, names: set[str]) -> set[str]:
    arguments = model.parameterization.input_dependencies
    return names.union(*(arguments.get(name, ()) for name in names))


def unused_parameters(model: Model) -> list[str]:
    """The input parameters on which no likelihood, theory, external prior or derived parameter depends."""
    in_functions = set(model.prior.external_dependence)
    for given in model.parameterization.derived_params_info().values():
        if given["derived"] is not True:
            in_functions.update(inspect.signature(get_external_function(given["derived"])).parameters)
    used = feeding(model, model.components) | _with_arguments(model, in_functions)
    return [name for name in model.parameterization.input_params() if name not in used]


def check_survey_parameters(model: Model) -> None:
    """Refuse a parameter that is addressed to a survey, and that none reads."""
    surveys = two_points_of(model).values()
    for name in unused_parameters(model):
        if any(name in like.input_params for like in surveys):
            raise unused_error(model, name, "params")


def unused_error(model: Model, name: str, where: str) -> FisherBiasError:
    """The error for a parameter that nothing reads: why not, and which name was probably meant."""
    surveys = two_points_of(model).values()
    prefixed = [like.prefix + name for like in surveys if like.prefix and like.prefix + name in like.neutral]
    if prefixed and any(name in like.names.shareable for like in surveys):
        return FisherBiasError(
            f"{where}: {name} has no effect, because {' and '.join(prefixed)} replace it. Remove one or the other."
        )
    if prefixed:
        return FisherBiasError(
            f"{where}: {name} has no effect. Under `input_params_prefix` a survey's calibration and bias carry its "
            f"prefix: write {' or '.join(prefixed)}."
        )
    known = [each for like in surveys for each in like.neutral]
    return FisherBiasError(f"{where}: nothing takes a parameter {name!r}. {suggest(name, dict.fromkeys(known))}")
