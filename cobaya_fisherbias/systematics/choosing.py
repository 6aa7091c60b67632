"""From what the user names to the systematics that are tried."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any

from ..errors import FisherBiasError, choice, listed, number
from ..inputs.usage import derived_error
from ..likelihood.effect_option import is_effect, read_effects
from ..model import Model
from ..parameters import standard
from .catalogue import PER_BIN, default_catalogue, entries_of
from .systematic import Systematic


def contaminations(paths: Sequence[str | Path]) -> list[Systematic]:
    """One candidate a contaminated vector, named by its file's stem, or by its whole path where stems are alike."""
    stems = Counter(Path(path).stem for path in paths)
    names = [Path(path).stem if stems[Path(path).stem] == 1 else str(path) for path in paths]
    return [Systematic(name, vector=path, sigma=1.0) for name, path in zip(names, paths, strict=True)]


def choose_systematics(
    model: Model, named: Sequence[Any], extra: Sequence[Any], priors: Mapping[str, Any]
) -> list[Systematic]:
    """The one joint systematic that was `named`, or else the catalogue and the `extra` ones, with these `priors`.

    Both may hold `Systematic`s and effects, and `named` also names. An extra candidate takes the place of a catalogue
    entry of the same name.
    """
    own = [_candidates_of(model, each) for each in extra]
    _check_extra(own, extra, named)
    catalogue = {entry.name: entry for entry in (*default_catalogue(model), *(each for some in own for each in some))}
    if named:
        chosen = [reduce(add, (_resolve(model, catalogue, name) for name in named))]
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


def _candidates_of(model: Model, given: Any) -> list[Systematic]:
    if isinstance(given, Systematic):
        return [given]
    if not is_effect(given):
        raise FisherBiasError(f"candidates: got {given!r}, expected a `Systematic` or an `Effect`.")
    return entries_of(model, read_effects(given, "candidates")[0])


def _check_extra(own: Sequence[Sequence[Systematic]], extra: Sequence[Any], named: Sequence[Any]) -> None:
    """`own` holds the candidates that each of the `extra` ones has become."""
    counts = Counter(each.name for some in own for each in some)
    if twice := [name for name, times in counts.items() if times > 1]:
        raise FisherBiasError(f"Two of your candidates are called '{twice[0]}'. Rename or remove one.")
    for some, given in zip(own, extra, strict=True):
        if named and given not in named and not any(each.name in named for each in some):
            raise FisherBiasError(
                f"--systematic inverts for what it names alone, so '{some[0].name}' would not be tried. Name it there "
                "too, or leave --systematic out to rank all."
            )


def _resolve(model: Model, catalogue: Mapping[str, Systematic], name: Any) -> Systematic:
    """A `Systematic`, an effect's entries together, or the catalogue entry or the single parameter of this name."""
    if isinstance(name, Systematic):
        return name
    if is_effect(name):
        return reduce(add, _without_overlap(_candidates_of(model, name)))
    parameters = list(dict.fromkeys([*model.solver.parameterisation.names, *model.structure.neutral]))
    if name in model.derived_names and name not in parameters:
        raise derived_error(name, "systematic")
    # These parameters act only together with the effect that their entry adds.
    added = {t.name: (t, entry) for entry in catalogue.values() for t in entry.terms if t.effects}
    if choice(name, dict.fromkeys([*catalogue, *parameters, *added]), "systematic") in catalogue:
        return catalogue[name]
    if name in added:
        return Systematic(name, terms=[added[name][0].without_prior()], family=added[name][1].family)
    return Systematic(name, parameters=name, family=model.parameter(name).family)


def _without_overlap(entries: Sequence[Systematic]) -> Iterator[Systematic]:
    """Each entry with only those of its terms whose parameters no earlier one moves. Bins are varied apart."""
    moved: set[str] = set()
    for entry in sorted(entries, key=lambda entry: not entry.name.endswith(PER_BIN)):
        if terms := [term for term in entry.terms if moved.isdisjoint(term.parameters)]:
            moved.update(name for term in terms for name in term.parameters)
            yield Systematic(entry.name, terms=terms, family=entry.family, source=entry.source)


def _checked_priors(chosen: Sequence[Systematic], priors: Mapping[str, Any]) -> dict[str, tuple[float, float]]:
    known = sorted({name for entry in chosen for name in (entry.name, *(term.name for term in entry.terms))})
    checked = {}
    for name, given in priors.items():
        where = f"prior: {name}"
        if len(listed(given)) != 2:
            raise FisherBiasError(f"{where}: got {given!r}, expected (mean, sigma).")
        checked[choice(name, known, "prior")] = (number(given[0], where), number(given[1], where, above=0))
    return checked


def refuse_cosmological(model: Model, systematics: Sequence[Systematic]) -> None:
    """Refuse candidates that change the universe itself, since another experiment's result would change with them.

    Those are all that reach the theory code, but for the feedback parameters of its non-linear model.
    """
    solver = model.solver
    if solver.theories.camb is None and not model.surveys:
        return
    of_universe = {name for name in solver.theories.names if standard(name).family != "baryons"}
    for name in (name for each in systematics for term in each.terms for name in term.parameters):
        if solver.parameterisation.moved_by([name]) & of_universe:
            raise FisherBiasError(
                f"{name} is a cosmological parameter: another value would move the reference too, and a chain or a "
                f"summary cannot respond. Sample {name} on both sides and compare again, or leave --reference out to "
                "ask what it does to this analysis alone."
            )


def identity_of(model: Model, systematics: Sequence[Systematic]) -> list[Any]:
    """What tells these systematics from others in a fingerprint: their terms, and the content of their vectors."""
    terms = [term for each in systematics for term in each.terms]
    return [*terms, *(model.joint.other_vector(term.vector) for term in terms if term.vector is not None)]
