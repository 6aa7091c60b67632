"""Solves for all candidates on one surrogate, and again for those at whose answers it proves to be off."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..model import Model
from ..parallel import parallel_map
from ..surrogate.emulation import Emulation
from ..surrogate.verification import verify
from ..systematics.emulating import training_points
from ..systematics.hypothesis import Hypothesis
from ..systematics.systematic import Systematic
from .assessment import Assessment, Solutions, assess, without_answer
from .from_data import problem_from_data
from .from_shift import problem_from_shift
from .problems import Problem, Sides, Start
from .result import UNANSWERED, Candidate

_ROUNDS = 8  # of solving and training; a surrogate that can settle has mostly done so in half as many
# A surrogate that was off by fewer σ than this found a minimum that is as good as any, so the next search starts there.
# One that starts afresh may move to another that is equally deep, where the surrogate would have to learn anew.
_SAME_VALLEY = 1.0
_DECISIVE = 5.0  # σ; what a tension has beyond this changes no conclusion, and need not be as exact


@dataclass(frozen=True, eq=False)
class Findings:
    """The problem, the candidates from best to worst, and `notices` on how far the tension itself can be trusted."""

    problem: Problem
    candidates: list[Candidate]
    notices: list[str]


def search(
    emulation: Emulation, sides: Sides, systematics: Sequence[Systematic], start: Start, *, named: bool
) -> Findings:
    """Assess every systematic. One whose answer the surrogate never gets right is marked as unconverged."""
    model = emulation.on_surrogate(emulation.model)
    hypotheses = [Hypothesis(model, each) for each in systematics]
    for hypothesis in hypotheses:
        hypothesis.prepare()
    # The largest go first, so that the cores finish together.
    pending = sorted(hypotheses, key=lambda hypothesis: -len(hypothesis.terms))
    problem, problem_miss = _settle(emulation, model, sides, start)
    found, missed = dict[Hypothesis, Assessment](), dict.fromkeys(pending, np.inf)
    for _ in range(1 + _ROUNDS):
        if not (pending := list(missed)):
            break
        starts = {each: found[each].solutions if missed[each] < _SAME_VALLEY else Solutions() for each in pending}
        found |= _assess_all(problem, starts, named=named)
        misses = _worst_misses(emulation, _points_of_each(emulation, found, pending))
        missed = {each: miss for each, miss in zip(pending, misses, strict=True) if miss}
    for hypothesis, miss in missed.items():
        words = f"Did not converge: where its answer lies, the surrogate of CAMB stays {miss:.2g}σ off."
        found[hypothesis] = without_answer(problem, hypothesis, "unconverged", words)
    candidates = [each.candidate for each in sorted(found.values(), key=_rank)]
    return Findings(problem, candidates, _doubts(problem, problem_miss))


def _frame(model: Model, sides: Sides, start: Start) -> Problem:
    return (problem_from_data if sides.is_data else problem_from_shift)(model, sides, start)


def _assess_all(
    problem: Problem, starts: Mapping[Hypothesis, Solutions], *, named: bool
) -> dict[Hypothesis, Assessment]:
    found = parallel_map(lambda each: assess(problem, each, starts[each], named=named), list(starts), "Systematics")
    return dict(zip(starts, found, strict=True))


def _points_of_each(
    emulation: Emulation, found: Mapping[Hypothesis, Assessment], wanted: Sequence[Hypothesis]
) -> list[tuple[Array, float]]:
    """Each candidate's points, and by how many σ it trails the best."""
    best = min(each.value for each in found.values())
    size, groups = len(emulation.model.names), []
    for hypothesis in wanted:
        each = found[hypothesis]
        visited = training_points(emulation, hypothesis, np.reshape(each.visited, (-1, size + len(hypothesis.terms))))
        fitted = emulation.padded(np.reshape(each.fitted, (-1, size)))
        groups.append((np.vstack([visited, fitted]), np.sqrt(each.value - best)))
    return groups


def _points_of(emulation: Emulation, problem: Problem) -> tuple[Array, float]:
    return emulation.padded(problem.visited), max(problem.tension - _DECISIVE, 0)


def _worst_misses(emulation: Emulation, groups: Sequence[tuple[Array, float]]) -> list[float]:
    """For each group of points, with its distance from mattering, the largest error that `verify` does not allow."""
    sizes = [len(points) for points, _ in groups]
    distances = np.repeat([distance for _, distance in groups], sizes)
    misses = verify(emulation, np.vstack([points for points, _ in groups]), distances)
    return [float(part.max(initial=0)) for part in np.split(misses, np.cumsum(sizes)[:-1])]


def _settle(emulation: Emulation, model: Model, sides: Sides, start: Start) -> tuple[Problem, float]:
    """The problem on a surrogate that is right at its fits or, failing that, also the error that remains."""
    for _ in range(_ROUNDS):
        problem = _frame(model, sides, start)
        start = problem.start
        (miss,) = _worst_misses(emulation, [_points_of(emulation, problem)])
        if not miss:
            break
    return problem, miss


def _doubts(problem: Problem, miss: float) -> list[str]:
    notices = []
    if miss:
        notices.append(f"The surrogate of CAMB stays {miss:.2g}σ off at the fits, and the tension may be off as much.")
    if not problem.converged:
        notices.append("A fit without any systematic did not converge, so the tension is only approximate.")
    return notices


def _rank(found: Assessment) -> tuple[int, float]:
    """By evidence, or by Q without priors. Those without an answer come last, in the order of `UNANSWERED`."""
    status, evidence = found.candidate.status, found.candidate.ln_evidence
    place = list(UNANSWERED).index(status) if status in UNANSWERED else -1
    return place, found.value if evidence is None else -evidence
