"""From two sides and some systematics to an `Explanation`, by best fits or by posteriors."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..surrogate.emulation import Emulation
from ..systematics.systematic import Systematic
from .assessment import Method
from .by_fits import by_fits
from .by_posteriors import by_posteriors
from .candidate import Candidate
from .densities import Tension
from .own_posteriors import own_posteriors
from .problems import Problem, ShiftProblem, Sides, Start
from .ranking import pairs_to_try, ranked
from .reporting import Findings, report
from .result import Explanation
from .search import search, settled_problem
from .training import train_for
from .weighing_chain import ChainWeigher, tension_of_summaries
from .weighing_data import DataWeigher

# In σ. A draw from a posterior is one of hundreds, so the surrogate may be further off there than at a best fit.
_DRAWS_SLACK = 2.0
_TOO_SLOW = (
    "Without the surrogate each point needs a run of the theory code, so these numbers are from best fits, and can "
    "differ from a posterior's by 1σ. For the posterior's, sample this input once and give its chain as --observed."
)


def explanation(
    emulation: Emulation, sides: Sides, systematics: Sequence[Systematic], *, named: bool, trained: bool = False
) -> Explanation:
    """The result of `investigate`."""
    return report(emulation.model, sides, investigate(emulation, sides, systematics, named=named, trained=trained))


def investigate(
    emulation: Emulation,
    sides: Sides,
    systematics: Sequence[Systematic],
    *,
    named: bool,
    with_pairs: bool = True,
    cache: Path | None = None,
    trained: bool = False,
    seed: int = 0,
) -> Findings:
    """Train the surrogate, unless it is `trained` already or its runs are kept in `cache`, and search."""
    saved = (emulation.load(cache) if cache else None) or {}
    is_trained = trained or not emulation.active or ("own" in saved if sides.is_data else bool(saved))
    is_too_slow = (
        sides.by_posteriors and sides.is_data and emulation.cheap.is_heavy and emulation.cheap.is_cosmological.any()
    )
    sides = replace(sides, by_posteriors=sides.by_posteriors and not is_too_slow)
    is_sampled = sides.by_posteriors and sides.is_data
    # Posteriors train the surrogate themselves, once the baseline or some runs lead a fit to them.
    if is_trained or (is_sampled and not emulation.is_beyond_table):
        start = Start(observed=saved.get("own") if sides.is_data else None)
    else:
        start = train_for(emulation, sides)
    if sides.by_posteriors:
        findings = _from_posteriors(emulation, sides, systematics, start, seed, named=named, with_pairs=with_pairs)
    else:
        problem, notices = settled_problem(emulation, sides, start)
        found = search(emulation, problem, partial(by_fits, problem), systematics, named=named)
        findings = Findings(problem, None, ranked(found, by_verdict=False), [*notices, *[_TOO_SLOW] * int(is_too_slow)])
    if cache:
        own = findings.problem.start.observed if sides.is_data else saved.get("own")
        emulation.save(cache, **({} if own is None else {"own": own}))
    return findings


def _from_posteriors(
    emulation: Emulation,
    sides: Sides,
    systematics: Sequence[Systematic],
    start: Start,
    seed: int,
    *,
    named: bool,
    with_pairs: bool,
) -> Findings:
    problem: Problem
    method: Method
    if sides.is_data:
        bases, notices = own_posteriors(emulation, sides, start, seed), list[str]()
        problem, tension = bases.problem, bases.tension
        method = partial(by_posteriors, bases.joint.centred, tension, partial(DataWeigher, bases, seed=seed))
    else:
        problem, notices = settled_problem(emulation, sides, start)
        assert isinstance(problem, ShiftProblem)
        tension = tension_of_summaries(problem, sides)
        method = partial(by_posteriors, problem, tension, partial(ChainWeigher, problem, tension, seed=seed))
    found = search(
        emulation,
        problem,
        method,
        systematics,
        named=named,
        slack=_DRAWS_SLACK * sides.is_data,
        further=lambda singles: pairs_to_try(singles, systematics) if with_pairs else (),
    )
    return Findings(problem, tension, [_as_sampled(each, tension) for each in ranked(found, by_verdict=True)], notices)


def _as_sampled(candidate: Candidate, tension: Tension) -> Candidate:
    """A candidate without a response leaves the posteriors' tension, and not that of the best fits."""
    if candidate.status != "no_response":
        return candidate
    return replace(candidate, tension_left_sigma=tension.sigma, tension_marginalised_sigma=tension.sigma)
