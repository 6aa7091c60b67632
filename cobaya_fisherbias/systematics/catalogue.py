"""The systematics that `explain` tries by default. They follow from the parameters that the effects declare."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from cobaya.tools import deepcopy_where_possible

from ..errors import FisherBiasError
from ..host.camb import fixed_arguments
from ..host.reading import own_feedback, power_theory
from ..inputs.loading import Info
from ..lensing.effect import Effect, check_effect
from ..lensing.effects.baryons import BARYON_MODELS
from ..likelihood.terms import Term
from ..model import Model
from ..parameters import STANDARD, Parameter
from .systematic import Systematic

PER_BIN = "_per_bin"  # ends the name of an entry that has one amplitude a bin
_FEEDBACK = "baryonic_feedback"
_LOG_T = STANDARD["HMCode_logT_AGN"]
_HMCODE_2016 = (STANDARD["HMCode_A_baryon"], STANDARD["HMCode_eta_baryon"])
# A search for a parameter that needs an amplitude starts with that amplitude at this share of its typical size.
_FIRST_AMPLITUDE = 0.3


def with_feedback_under_params(info: Info) -> Info:
    """The same input, with HMcode's feedback moved from `extra_args` to `params`, where the catalogue can vary it."""
    moved = deepcopy_where_possible(info)
    params = moved["params"] = moved.get("params") or {}
    for theory in (moved.get("theory") or {}).values():
        arguments = theory.get("extra_args") if isinstance(theory, dict) else None
        for name in (each.name for each in (_LOG_T, *_HMCODE_2016)):
            # A value in both places stays, and is refused when the model is built.
            if isinstance(arguments, dict) and name in arguments and name not in params:
                params[name] = arguments.pop(name)
    return moved if len(params) > len(info.get("params") or {}) else info


def default_catalogue(model: Model) -> list[Systematic]:
    """An entry for each group of the effects' parameters that have a prior, and one for baryonic feedback.

    With several surveys, an entry that acts on one alone carries its prefix, as in `des_photo_z_shift`.
    """
    groups = [
        group
        for name, survey in model.surveys.items()
        for effect in survey.model.effects
        for group in _groups(name, effect, [p for p in effect.parameters if p.sigma and p.entry != _FEEDBACK])
    ]
    common, by_bin = _entries(model, groups)
    return _distinct([*common, *_feedback(model), *by_bin])


def entries_of(model: Model, effect: Effect) -> list[Systematic]:
    """The entries of an effect that the input does not have. Each adds it to the surveys that it can act on."""
    check_effect(effect)
    if not effect.parameters:
        raise FisherBiasError(f"{effect.name} has no parameter, so there is nothing to vary. Give it an amplitude.")
    if any(
        type(each) is type(effect) and each.name == effect.name
        for s in model.surveys.values()
        for each in s.model.added
    ):
        raise FisherBiasError(f"{effect.name} is under `effects` already. Name it, or its parameters, as text instead.")
    added = {n: effect for n, survey in model.surveys.items() if not effect.tracer or survey.model.tracer_of(effect)}
    if not added:
        raise FisherBiasError(
            f"{effect.name} needs a TwoPoint likelihood{f' with {effect.tracer} bins' * bool(effect.tracer)}."
        )
    varied = [each for each in effect.parameters if each.sigma] or effect.parameters
    common, by_bin = _entries(model.with_effects(added), [g for name in added for g in _groups(name, effect, varied)])
    return [
        Systematic(
            each.name, terms=[replace(t, effects=added) for t in each.terms], family=each.family, source=each.source
        )
        for each in _distinct([*common, *by_bin])
    ]


class _Group(NamedTuple):
    """The `parameters` of an `effect` that the `entry` varies together, in one `survey`."""

    survey: str
    entry: str
    effect: Effect
    parameters: Sequence[Parameter]


def _groups(survey: str, effect: Effect, parameters: Sequence[Parameter]) -> list[_Group]:
    by_entry: dict[str, list[Parameter]] = {}
    for parameter in parameters:
        by_entry.setdefault(parameter.entry or effect.name, []).append(parameter)
    return [_Group(survey, entry, effect, members) for entry, members in by_entry.items()]


def _tag(model: Model, survey: str) -> str:
    return "" if len(model.surveys) == 1 else model.surveys[survey].names.prefix or f"{survey}_"


def _distinct(entries: Sequence[Systematic]) -> list[Systematic]:
    """Where surveys share a parameter, their own entries repeat the common one, which comes first."""
    distinct: dict[tuple, Systematic] = {}
    for entry in entries:
        distinct.setdefault(tuple(term.parameters for term in entry.terms), entry)
    return list(distinct.values())


def _entries(model: Model, groups: Sequence[_Group]) -> tuple[list[Systematic], list[Systematic]]:
    """The entries without parameters of single bins, for all surveys and then for each; and those with."""
    whole = [group for group in groups if not any(each.per_bin for each in group.parameters)]
    names = dict.fromkeys(group.entry for group in whole)
    common = [_entry(model, name, [group for group in whole if group.entry == name]) for name in names]
    common += [_entry(model, _tag(model, group.survey) + group.entry, [group]) for group in whole]
    by_bin = [
        _entry(model, _tag(model, group.survey) + group.entry + PER_BIN * apart, [group], apart=apart)
        for group in groups
        if group not in whole
        for apart in (False, True)
    ]
    return common, by_bin


def _entry(model: Model, name: str, groups: Sequence[_Group], *, apart: bool = False) -> Systematic:
    """One amplitude a parameter, which moves it alike in all these surveys and, unless `apart`, in all bins."""
    effect, parameters = groups[0].effect, groups[0].parameters
    at_refs, terms = model.inputs(model.centre), []
    needed = [each for each in effect.parameters if each.name in {other.amplitude for other in parameters}]
    for parameter in dict.fromkeys([*needed, *parameters]):
        names = _names(model, groups, parameter)
        is_on = any(each in model.names or at_refs.get(each, parameter.neutral) for each in names)
        # What the analysis leaves out cannot evolve, or change shape, without an amplitude.
        start = _FIRST_AMPLITUDE * parameter.size(0.0) if parameter in needed and not is_on else 0.0
        if parameter not in parameters and is_on:
            continue
        if parameter.per_bin and apart:
            terms += [Term(each, (each,), parameter.sigma, parameter.mean, start=start) for each in names]
        else:
            label = name if parameter.per_bin and len(parameters) == 1 and not needed else parameter.name
            is_single = len(names) == 1 and not parameter.per_bin
            terms.append(Term(names[0] if is_single else label, names, parameter.sigma, parameter.mean, start=start))
    family = "+".join(dict.fromkeys(each.family for each in parameters))
    return Systematic(
        name, terms=terms, family=family, source="; ".join(dict.fromkeys(each.source for each in parameters))
    )


def _names(model: Model, groups: Sequence[_Group], parameter: Parameter) -> tuple[str, ...]:
    """The input's names of a parameter in these surveys, for the bins that some data point depends on."""
    names: list[str] = []
    for group in groups:
        survey = model.surveys[group.survey]
        plain = survey.model.names_of(group.effect, parameter)
        if parameter.per_bin:
            plain = [
                plain[index] for index in survey.model.layout.bins_in_use(str(survey.model.tracer_of(group.effect)))
            ]
        names += map(survey.parameter_for, plain)
    return tuple(dict.fromkeys(names))


def _feedback(model: Model) -> list[Systematic]:
    """The parameter of each baryon model in use and, for the surveys that have none, HMcode-2020's feedback."""
    if not model.surveys:
        return []
    in_theory = own_feedback(power_theory(model.solver.model.provider))
    by_model: dict[str | None, list[str]] = {}
    for name, like in model.joint.surveys.items():
        by_model.setdefault(like.baryon_models.model, []).append(name)
    entries = []
    for kind, surveys in by_model.items():
        parameter = BARYON_MODELS[kind or "hmcode"].parameters[0]
        names = tuple(dict.fromkeys(model.surveys[each].parameter_for(parameter.name) for each in surveys))
        if kind is None and in_theory:
            names = (in_theory,)
        term = Term(names[0] if len(names) == 1 else parameter.name, names, parameter.sigma, parameter.mean)
        if kind is None and not in_theory:
            added = {each: model.joint.surveys[each].hmcode for each in surveys}
            term = replace(term, effects=added, replaces=_switched_off(model, surveys), is_nested=False)
        elif not {*model.solver.parameterisation.names, *model.structure.neutral} >= set(names):
            continue  # a theory other than CAMB holds it fixed
        tag = "" if len(by_model) == 1 else _tag(model, surveys[0])
        entries.append(Systematic(tag + _FEEDBACK, terms=[term], family="baryons", source=parameter.source))
    return entries


def _switched_off(model: Model, surveys: Sequence[str]) -> dict[str, float]:
    """The values that take HMcode-2016's feedback, or a simulation's table, out of these surveys' power."""
    camb = model.solver.theories.camb
    values = {
        each.name: each.neutral
        for each in (_HMCODE_2016 if camb else ())
        if each.name in camb.input_params or fixed_arguments(camb).get(each.name, each.neutral) != each.neutral
    }
    with_table = [name for name in surveys if model.joint.surveys[name].baryon_models.table]
    return values | {model.surveys[name].parameter_for("baryon_amplitude"): 0.0 for name in with_table}
