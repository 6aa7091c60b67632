"""From what the user names to the systematics that are tried."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any

from ..bridge.analysis import Analysis
from ..errors import FisherBiasError, choice, listed, number
from .catalogue import default_catalogue
from .systematic import Systematic, describe


def contaminations(paths: Sequence[str | Path]) -> list[Systematic]:
    """One candidate a contaminated vector, named by its file's stem, or by its whole path where stems are alike."""
    stems = Counter(Path(path).stem for path in paths)
    names = [Path(path).stem if stems[Path(path).stem] == 1 else str(path) for path in paths]
    return [Systematic(name, vector=path, sigma=1.0) for name, path in zip(names, paths, strict=True)]


def choose_systematics(
    analysis: Analysis, named: Sequence[str | Systematic], extra: Sequence[Systematic], priors: Mapping[str, Any]
) -> list[Systematic]:
    """The one joint systematic that was `named`, or else the catalogue and the `extra` ones, with these `priors`.

    An extra candidate takes the place of a catalogue entry of the same name.
    """
    _check_extra(extra, named)
    catalogue = {entry.name: entry for entry in (*default_catalogue(analysis), *extra)}
    if named:
        chosen = [reduce(add, (_resolve(analysis, catalogue, name) for name in named))]
    elif not (chosen := list(catalogue.values())):
        raise FisherBiasError(
            "The catalogue is for the TwoPoint likelihood. For others, name parameters with --systematic."
        )
    checked = _checked_priors(chosen, priors)
    chosen = [entry.with_priors(checked) for entry in chosen]
    for entry in chosen:
        names = [term.name for term in entry.terms]
        if twice := [name for name in names if names.count(name) > 1]:
            raise FisherBiasError(f"{twice[0]} is part of two of the systematics named. Leave one out.")
        if not named and any(term.sigma is None for term in entry.terms):
            raise FisherBiasError(f"Ranking by evidence needs a prior, and {entry.name} has none. Give it a `sigma`.")
    return chosen


def _check_extra(extra: Sequence[Systematic], named: Sequence[str | Systematic]) -> None:
    if odd := [each for each in extra if not isinstance(each, Systematic)]:
        raise FisherBiasError(f"candidates: got {odd[0]!r}, expected a `Systematic`.")
    for each in extra:
        if sum(other.name == each.name for other in extra) > 1:
            raise FisherBiasError(f"Two of your candidates are called '{each.name}'. Rename or remove one.")
        if named and each.name not in named and each not in named:
            raise FisherBiasError(
                f"--systematic inverts for what it names alone, so '{each.name}' would not be tried. Name it there "
                "too, or leave --systematic out to rank all."
            )


def _resolve(analysis: Analysis, catalogue: Mapping[str, Systematic], name: str | Systematic) -> Systematic:
    """The catalogue entry or the single parameter of this name."""
    if isinstance(name, Systematic):
        return name
    parameters = list(dict.fromkeys([*analysis.model.parameterization.input_params(), *analysis.neutral]))
    if name in analysis.derived_names and name not in parameters:
        raise FisherBiasError(
            f"systematic: {name} is a derived parameter, so it cannot be set. Name one of the inputs."
        )
    if choice(name, [*catalogue, *parameters], "systematic") in catalogue:
        return catalogue[name]
    for term in (term for entry in catalogue.values() for term in entry.terms):
        if term.adds_feedback and term.name == name:
            return Systematic(name, terms=[term.without_prior()], family="baryons")
    return Systematic(name, parameters=name, family=describe(analysis.plain_name(name), 0.0)[0])


def _checked_priors(chosen: Sequence[Systematic], priors: Mapping[str, Any]) -> dict[str, tuple[float, float]]:
    known = sorted({name for entry in chosen for name in (entry.name, *(term.name for term in entry.terms))})
    checked = {}
    for name, given in priors.items():
        where = f"prior: {name}"
        if len(listed(given)) != 2:
            raise FisherBiasError(f"{where}: got {given!r}, expected (mean, sigma).")
        checked[choice(name, known, "prior")] = (number(given[0], where), number(given[1], where, above=0))
    return checked


def refuse_cosmological(analysis: Analysis, systematics: Sequence[Systematic]) -> None:
    """Refuse candidates that change the universe itself, since another experiment's result would change with them.

    Those are all that reach CAMB, but for the feedback parameters of its non-linear model.
    """
    if analysis.exact.camb is None:
        return
    own = {name for like in analysis.two_points.values() for name in like.neutral}
    names = {name: None for each in systematics for term in each.terms for name in term.parameters if name not in own}
    for name in [name for name in names if not name.startswith("HMCode_")]:
        if any(not each.startswith("HMCode_") for each in analysis.pipeline([name]).camb_inputs_moved_by(name)):
            raise FisherBiasError(
                f"{name} is a cosmological parameter: another value would move the reference too, and a chain or a "
                f"summary cannot respond. Sample {name} on both sides and compare again, or leave --reference out to "
                "ask what it does to this analysis alone."
            )
