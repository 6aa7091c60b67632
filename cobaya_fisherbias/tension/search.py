"""Solves for all candidates on one surrogate, and again for those at whose answers it proves to be off."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from ..arrays import Array
from ..parallel import parallel_map
from ..surrogate.emulation import Emulation
from ..surrogate.verification import verify
from ..systematics.emulating import training_points
from ..systematics.hypothesis import Hypothesis
from ..systematics.systematic import Systematic
from .assessment import Assessment, Method, assess, without_answer
from .candidate import Candidate
from .estimates import Solutions
from .from_data import problem_from_data
from .from_shift import problem_from_shift
from .problems import Problem, Sides, Start

_ROUNDS = 8  # of solving and training; a surrogate that can settle has mostly done so in half as many
# A surrogate that was off by fewer σ than this found a minimum that is as good as any, so the next search starts there.
# One that starts afresh may move to another that is equally deep, where the surrogate would have to learn anew.
_SAME_VALLEY = 1.0
_DECISIVE = 5.0  # σ; what a tension has beyond this changes no conclusion, and need not be as exact


def settled_problem(emulation: Emulation, sides: Sides, start: Start) -> tuple[Problem, list[str]]:
    """The problem on a surrogate that is right at its fits, and notices on how far its tension can be trusted."""
    model, notices = emulation.on_surrogate(emulation.model), []
    for _ in range(_ROUNDS):
        problem = (problem_from_data if sides.is_data else problem_from_shift)(model, sides, start)
        start, visited = problem.start, emulation.padded(problem.visited)
        (miss,) = _worst_misses(emulation, [(visited, max(problem.tension - _DECISIVE, 0))])
        if not miss:
            break
    if miss:
        notices.append(f"The surrogate of CAMB stays {miss:.2g}σ off at the fits, and the tension may be off as much.")
    if not problem.converged:
        notices.append("A fit without any systematic did not converge, so the tension is only approximate.")
    return problem, notices


def search(
    emulation: Emulation,
    problem: Problem,
    method: Method,
    systematics: Sequence[Systematic],
    *,
    named: bool,
    slack: float = 0.0,
    further: Callable[[list[Candidate]], Sequence[Systematic]] = lambda _: (),
) -> list[Assessment]:
    """Assess every systematic. One whose answer the surrogate never gets right is marked as unconverged.

    Each is checked as if it trailed the best by a further `slack` σ. From their first answers, `further` may name more
    systematics, which are then checked together with them.
    """
    found, missed = dict[Hypothesis, Assessment](), dict[Hypothesis, float]()

    def assessed(each: Hypothesis) -> Assessment:
        starts = found[each].solutions if missed.get(each, np.inf) < _SAME_VALLEY else Solutions()
        return assess(problem, method, each, starts, named=named)

    def assess_all(hypotheses: Iterable[Hypothesis]) -> None:
        # The slowest go first, so that the cores finish together.
        ordered = sorted(hypotheses, key=_effort, reverse=True)
        found.update(zip(ordered, parallel_map(assessed, ordered, "Systematics"), strict=True))

    def more() -> list[Hypothesis]:
        assess_all(hypotheses := _prepared(problem, further([found[each].candidate for each in given])))
        return hypotheses

    def settle(pending: list[Hypothesis]) -> None:
        for round_ in range(1 + _ROUNDS):
            if round_:
                assess_all(pending)
            misses = _worst_misses(emulation, _points_of_each(emulation, found, pending, slack))
            missed.clear()
            missed.update({each: miss for each, miss in zip(pending, misses, strict=True) if miss})
            if not (pending := list(missed)):
                break
        for hypothesis, miss in missed.items():
            words = f"Did not converge: where its answer lies, the surrogate of CAMB stays {miss:.2g}σ off."
            found[hypothesis] = without_answer(problem, hypothesis, "unconverged", words)

    assess_all(given := _prepared(problem, systematics))
    settle([*given, *(added := more())])
    # The check may have changed the answers that called for none.
    if not added and (added := more()):
        settle(added)
    return [found[each] for each in (*given, *added)]


def _prepared(problem: Problem, systematics: Sequence[Systematic]) -> list[Hypothesis]:
    hypotheses = [Hypothesis(problem.frame.assumed.model, each) for each in systematics]
    for hypothesis in hypotheses:
        hypothesis.prepare()
    return hypotheses


def _effort(hypothesis: Hypothesis) -> tuple[bool, int]:
    """Perturbation theory and added feedback take longest, and then many amplitudes."""
    needs_loops = any(hypothesis.extended.parameter(n).one_loop for term in hypothesis.terms for n in term.parameters)
    return needs_loops or not hypothesis.nested, len(hypothesis.terms)


def _points_of_each(
    emulation: Emulation, found: Mapping[Hypothesis, Assessment], wanted: Sequence[Hypothesis], slack: float
) -> list[tuple[Array, float]]:
    """Each candidate's points, and by how many σ it trails the best."""
    best = min(each.value for each in found.values())
    size, groups = len(emulation.model.names), []
    for hypothesis in wanted:
        each = found[hypothesis]
        visited = np.reshape(each.visited, (-1, size + len(hypothesis.terms)))
        fitted = emulation.padded(np.reshape(each.fitted, (-1, size)))
        points = np.vstack([training_points(emulation, hypothesis, visited), fitted])
        groups.append((points, slack + float(np.sqrt(each.value - best))))
    return groups


def _worst_misses(emulation: Emulation, groups: Sequence[tuple[Array, float]]) -> list[float]:
    """For each group of points, with its distance from mattering, the largest error that `verify` does not allow."""
    sizes = [len(points) for points, _ in groups]
    distances = np.repeat([distance for _, distance in groups], sizes)
    misses = verify(emulation, np.vstack([points for points, _ in groups]), distances)
    return [float(part.max(initial=0)) for part in np.split(misses, np.cumsum(sizes)[:-1])]
