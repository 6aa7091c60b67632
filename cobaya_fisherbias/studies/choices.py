"""Marginalisation choices: which parameters are fixed, and whether the Gaussian priors apply."""

import fnmatch
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError, listed, options, suggest
from ..formats.names import our_names
from ..model import Model
from ..parameters import standard

STANDARD_LABELS = ("W", "B", "C", "BC", "N")


@dataclass(frozen=True, eq=False)
class Choice:
    """A marginalisation: the mask of `fixed` parameters, and whether the input's Gaussian `priors` apply."""

    fixed: Array
    priors: bool


def read_choices(model: Model, on: Sequence[str], given: Mapping[str, Any]) -> dict[str, Choice]:
    """The Roman paper's five choices, which fix none of the parameters `on`, followed by the `given` ones."""
    own = {str(label): _own_choice(model.names, label, each) for label, each in given.items()}
    return _standard_choices(model, on) | own


def _standard_choices(model: Model, on: Sequence[str]) -> dict[str, Choice]:
    known = [standard(name) for name in our_names(model.names, {})]
    asked = np.isin(model.names, on)
    shape = np.array([each.role == "shape" for each in known]) & ~asked
    amplitude = (
        model.is_cosmological & ~shape & [each.role in ("", "shape") and each.family != "baryons" for each in known]
    )
    none, nearly_all = np.zeros(len(known), bool), ~(amplitude | setting(model, "b") | asked)
    pairs = [(none, False), (none, True), (shape, False), (shape, True), (nearly_all, True)]
    return {label: Choice(*pair) for label, pair in zip(STANDARD_LABELS, pairs, strict=True)}


def setting(model: Model, stem: str) -> Array:
    """The mask of the sampled nuisance parameters that are, or that feed, one of a bin's `stem`, such as `dz`."""
    names = {
        name
        for name in model.solver.parameterisation.names
        if name in model.structure.neutral and model.parameter(name).name == stem
    }
    return ~model.is_cosmological & model.structure.axes_moving(names)


def _own_choice(names: Sequence[str], label: str, given: Any) -> Choice:
    where = f"choice {label}"
    if label in STANDARD_LABELS:
        raise FisherBiasError(
            f"{where}: the labels {', '.join(STANDARD_LABELS)} are those of the standard choices, which the other "
            f"studies use too. Give yours another, such as my_{label}."
        )
    block = options(given, ("fixed", "priors"), where) if isinstance(given, Mapping) else {"fixed": given}
    if not isinstance(priors := block.get("priors", True), bool):
        raise FisherBiasError(f"{where}: priors: got {priors!r}, expected True or False.")
    fixed = np.zeros(len(names), bool)
    for pattern in (word.strip() for words in listed(block.get("fixed")) for word in str(words).split(",")):
        matches = [fnmatch.fnmatchcase(name, pattern) for name in names]
        if not any(matches):
            raise FisherBiasError(f"{where}: '{pattern}' matches no sampled parameter. {suggest(pattern, names)}")
        fixed |= matches
    return Choice(fixed, priors)
