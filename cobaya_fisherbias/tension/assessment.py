"""One candidate against one problem: whether it can have an answer, and what is said of it if it has none."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError
from ..inference.inversion import too_many
from ..model import no_effect
from ..systematics.hypothesis import Hypothesis
from .candidate import Candidate
from .estimates import Solutions, Unanswerable, edges, is_underdetermined
from .problems import Problem
from .shifts import Shifter

_NUDGE = 0.1  # of the typical size: enough to show any effect, and well inside the range
_IDLE = 1e-8  # in σ: a term whose nudge moves the model by less moves it by rounding alone


@dataclass(frozen=True, eq=False)
class Assessment:
    """A candidate, its Q, and starts for another search.

    Its numbers rest on the hypothesis at the points `visited`, and on the assumed model at those `fitted`.
    """

    candidate: Candidate
    value: float
    visited: Sequence[Array] = ()
    fitted: Sequence[Array] = ()
    solutions: Solutions = field(default_factory=Solutions)


# Finds a candidate's numbers, with fits that begin at the given solutions; None if the data hardly feel it.
type Method = Callable[[Shifter, Solutions], Assessment | None]


def assess(problem: Problem, method: Method, hypothesis: Hypothesis, starts: Solutions, *, named: bool) -> Assessment:
    """The candidate's numbers, or the reason why it has none. Its failure stops no other candidate.

    With `named`, the user asked for this candidate alone, and a question that can have no answer is an error.
    Its fits begin at `starts`, as far as those are given.
    """
    if not hypothesis.terms:
        return _no_response(problem, hypothesis, _why_absorbed(problem, hypothesis))
    shifter = Shifter(problem.frame, hypothesis)
    try:
        if named:
            _require_answerable(problem, shifter)
        hypothesis.require_neutral()
        if len(_idle_terms(shifter)) == len(hypothesis.terms):
            return _no_response(problem, hypothesis, "it does not change these data")
        found = method(shifter, starts)
        return found or _no_response(problem, hypothesis, "the fit absorbs it, or the data hardly feel it")
    except Exception as error:  # a user's own function may raise anything
        if named and isinstance(error, Unanswerable):
            raise
        return without_answer(problem, hypothesis, "failed", f"Failed: {_cause(error)}")


def _cause(error: Exception) -> str:
    text = str(error) if isinstance(error, FisherBiasError) else f"{type(error).__name__}: {error}"
    return " ".join(text.split())


def without_answer(problem: Problem, hypothesis: Hypothesis, status: str, words: str, **known: Any) -> Assessment:
    """A candidate that has no error bar, and no numbers but the `known` ones."""
    nothing = hypothesis.by_parameter(None)
    defaults: dict[str, Any] = {"value": nothing, "error": nothing, "linear_value": nothing, "tension_left_sigma": None}
    candidate = candidate_of(hypothesis, status, words, converged=status == "no_response", **defaults | known)
    return Assessment(candidate, problem.before)


def candidate_of(hypothesis: Hypothesis, status: str, words: str, **numbers: Any) -> Candidate:
    """The hypothesis's systematic with this verdict and these numbers."""
    systematic = hypothesis.systematic
    assert systematic is not None
    return Candidate(
        name=systematic.name,
        family=systematic.family,
        source=systematic.source,
        status=status,
        verdict=words,
        **numbers,
    )


def _no_response(problem: Problem, hypothesis: Hypothesis, why: str) -> Assessment:
    return without_answer(
        problem, hypothesis, "no_response", f"No response: {why}.", tension_left_sigma=problem.tension
    )


def _why_absorbed(problem: Problem, hypothesis: Hypothesis) -> str:
    """A parameter that is sampled under a flat prior follows an offset, but only as far as its bounds."""
    prior = hypothesis.model.prior
    at_bounds = np.compress(edges(prior, problem.lead), prior.names).tolist() if len(problem.lead) else []
    if stopped := [name for name in hypothesis.offsets if name in at_bounds]:
        return f"the analysis fits it, but its prior's bound stops {', '.join(stopped)}. Widen that prior and run again"
    return "the fit absorbs it whole"


def _require_answerable(problem: Problem, shifter: Shifter) -> None:
    hypothesis = shifter.hypothesis
    try:
        hypothesis.require_neutral()
        if idle := _idle_terms(shifter):
            raise no_effect(idle)
        if is_underdetermined(problem, hypothesis) and hypothesis.prior is None:
            raise too_many(hypothesis.search.names, len(problem.shift))
    except FisherBiasError as error:
        raise Unanswerable(str(error)) from error


def _idle_terms(shifter: Shifter) -> list[str]:
    """The terms that leave the model as it is, even while the others are switched on."""
    hypothesis, search = shifter.hypothesis, shifter.hypothesis.search
    nudge = _NUDGE * search.spread * np.where(search.upper >= -search.lower, 1, -1)
    nudged = hypothesis.start + nudge
    base, *moved = shifter.noiseless(np.vstack([nudged, nudged + np.diag(nudge)]))
    changes = np.linalg.norm(moved - base, axis=1)
    return [term.name for term, change in zip(hypothesis.terms, changes, strict=True) if change < _IDLE]
