"""Systematics in a forecast: those that are marginalised over, and those that bias it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import FisherBiasError, listed
from ..likelihood.terms import Term
from ..model import Model
from ..systematics.choosing import choose_systematics
from ..systematics.hypothesis import Hypothesis
from ..systematics.systematic import Systematic


def with_systematics(model: Model, named: Any, true_values: Any) -> tuple[Model, list[Term]]:
    """The model with the `named` systematics as further fitted parameters, under their priors.

    The terms that `true_values` names are not fitted. Those that are more than a plain parameter are returned too.
    """
    if not listed(named):
        return model, []
    (systematic,) = choose_systematics(model, listed(named), [], {})
    true_names = list(true_values) if isinstance(true_values, Mapping) else []
    wrong = [term for term in systematic.terms if term.name in true_names]
    fitted = [term for term in systematic.terms if term not in wrong]
    wrong += _held_by_effects(model, systematic, true_names)
    _check(model, fitted, wrong)
    Hypothesis(model, systematic).require_neutral()
    if fitted:
        hypothesis = Hypothesis(model, Systematic(systematic.name, terms=fitted))
        prior, assumed = hypothesis.term_priors, hypothesis.extended.centre[len(model.names) :]
        moved = replace(prior, lower=prior.lower + assumed, upper=prior.upper + assumed, mean=prior.mean + assumed)
        model = model.extended(fitted, moved)
    return model, [term for term in wrong if term.effects or term.parameters != (term.name,)]


def _held_by_effects(model: Model, systematic: Systematic, names: Sequence[str]) -> list[Term]:
    """A term for each of these parameters that comes with the systematic's effects, and is none of its amplitudes."""
    found: dict[str, Term] = {}
    for term in systematic.terms:
        brought = model.with_effects(term.effects).structure.neutral.keys() - model.structure.neutral.keys()
        found |= {name: Term(name, (name,), effects=term.effects) for name in names if name in brought}
    return [term for name, term in found.items() if name not in {each.name for each in systematic.terms}]


def _check(model: Model, fitted: list[Term], wrong: list[Term]) -> None:
    flat = set(np.compress(model.prior.is_flat, model.names))
    for term in fitted:
        if term.name in model.names or (term.parameters and flat.issuperset(term.parameters)):
            raise FisherBiasError(
                f"systematic: the input samples {term.name} already. Leave it out, or change its prior there."
            )
        if term.name in model.derived_names:
            raise FisherBiasError(f"systematic: the input has a derived parameter {term.name}. Choose another name.")
    if not_nested := [term.name for term in wrong if not term.is_nested]:
        raise FisherBiasError(
            f"true_values: the assumed model has no feedback, so no value of {not_nested[0]} is the assumed one. For "
            "its bias, put it under the mock's `truth`, beside `baryons: {model: hmcode}`."
        )
