"""Marginalisation choices: which parameters are fixed, and whether the Gaussian priors apply."""

import fnmatch
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from ..bridge.analysis import Analysis
from ..errors import FisherBiasError, listed, options, suggest
from ..formats.names import our_names

STANDARD_LABELS = ("W", "B", "C", "BC", "N")
_SHAPE = ("ns", "omegab", "ombh2", "H0", "h", "cosmomc_theta", "thetastar", "theta_MC_100")
_BEYOND_AMPLITUDE = re.compile(r"w|wa|mnu|omk|nnu|nrun|tau|HMCode_.*")


@dataclass(frozen=True, eq=False)
class Choice:
    """A marginalisation: the mask of `fixed` parameters, and whether the input's Gaussian `priors` apply."""

    fixed: Array
    priors: bool


def read_choices(analysis: Analysis, on: Sequence[str], given: Mapping[str, Any]) -> dict[str, Choice]:
    """The Roman paper's five choices, which fix none of the parameters `on`, followed by the `given` ones."""
    own = {str(label): _own_choice(analysis.names, label, each) for label, each in given.items()}
    return _standard_choices(analysis, on) | own


def _standard_choices(analysis: Analysis, on: Sequence[str]) -> dict[str, Choice]:
    names = our_names(analysis.names, {})
    asked = np.isin(analysis.names, on)
    shape = np.isin(names, _SHAPE) & ~asked
    amplitude = analysis.exact.is_cosmological & ~shape & [not _BEYOND_AMPLITUDE.fullmatch(name) for name in names]
    none, nearly_all = np.zeros(len(names), bool), ~(amplitude | setting(analysis, r"b_\d+") | asked)
    pairs = [(none, False), (none, True), (shape, False), (shape, True), (nearly_all, True)]
    return {label: Choice(*pair) for label, pair in zip(STANDARD_LABELS, pairs, strict=True)}


def setting(analysis: Analysis, pattern: str) -> Array:
    """The mask of the sampled nuisance parameters that are, or that feed, one whose plain name matches `pattern`."""
    feeds = analysis.model.parameterization.sampled_input_dependence()
    matches = [
        any(re.fullmatch(pattern, analysis.plain_name(each)) for each in (name, *feeds[name]))
        for name in analysis.names
    ]
    return ~analysis.exact.is_cosmological & matches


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
