"""One candidate against one problem: the value needed, its error, and the evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError
from ..inference.gaussian import inverse, significance
from ..inference.inversion import angle_between, invert_linear, too_many
from ..inference.least_squares import Minimum
from ..inference.prior import Prior
from ..model import no_effect
from ..systematics.hypothesis import Hypothesis
from .problems import Problem, ShiftProblem
from .result import Candidate
from .shifts import Caused, Shifter
from .solving import amplitude_precision, profile_interval, solve
from .verdicts import verdict

_UNMEASURED = 50.0  # an amplitude whose error is this many times its typical size has no response
_AT_EDGE = 1e-3  # an amplitude this near to an end of its range, in its typical size, has stopped there
_RIVAL_CHI2 = 4.0  # a second minimum within 2σ of the first cannot be ruled out, and one that near to it is the same
_ONE_SIGMA = 0.68  # the level of a limit at which χ² has risen by 1
_NUDGE = 0.1  # of the typical size: enough to show any effect, and well inside the range
_IDLE = 1e-8  # in σ: a term whose nudge moves the model by less moves it by rounding alone
_NOTICED_GAIN = 0.5  # in χ²: an amplitude that gains this much has a response, whatever its local slope
_TRACK = (0.25, 0.5, 0.75, 1.0)


class _Unanswerable(FisherBiasError):
    """The question is at fault, and not the search: the amplitudes have no effect, or nothing tells them apart."""


@dataclass(frozen=True, eq=False)
class Solutions:
    """Where a candidate's fits to the data ended: without its prior, under it, and without the reference."""

    free: Sequence[Array] = ()
    under_prior: Sequence[Array] = ()
    refit: Array | None = None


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


@dataclass(frozen=True, eq=False)
class _Estimate:
    """The amplitudes needed: the minimum `best`, their `covariance`, and the minima that rival it.

    `minima` are all that were found without the amplitudes' prior. `posterior` is the minimum under that prior, if
    they have one. It is also `best` if `uses_prior`.
    """

    best: Minimum
    amplitudes: Array
    covariance: Array
    interval: tuple[float, float] | None
    rivals: list[Array]
    minima: list[Minimum]
    posterior: Minimum | None
    uses_prior: bool


def assess(problem: Problem, hypothesis: Hypothesis, starts: Solutions, *, named: bool) -> Assessment:
    """The candidate's numbers, or the reason why it has none. Its failure stops no other candidate.

    With `named`, the user asked for this candidate alone, and a question that can have no answer is an error.
    Its fits begin at `starts`, as far as those are given.
    """
    if not hypothesis.terms:
        return _no_response(problem, hypothesis, _why_absorbed(problem, hypothesis))
    shifter = Shifter(problem.frame, hypothesis)
    try:
        return _assess(problem, shifter, starts, named=named)
    except Exception as error:  # a user's own function may raise anything
        if named and isinstance(error, _Unanswerable):
            raise
        return without_answer(problem, hypothesis, "failed", f"Failed: {_cause(error)}")


def _cause(error: Exception) -> str:
    text = str(error) if isinstance(error, FisherBiasError) else f"{type(error).__name__}: {error}"
    return " ".join(text.split())


def without_answer(problem: Problem, hypothesis: Hypothesis, status: str, words: str, **known: Any) -> Assessment:
    """A candidate that has no error bar, and no numbers but the `known` ones."""
    assert hypothesis.systematic is not None
    nothing = hypothesis.by_parameter(None)
    defaults: dict[str, Any] = {"value": nothing, "error": nothing, "linear_value": nothing, "tension_left_sigma": None}
    candidate = Candidate(
        name=hypothesis.systematic.name,
        family=hypothesis.systematic.family,
        source=hypothesis.systematic.source,
        status=status,
        verdict=words,
        converged=status == "no_response",
        **defaults | known,
    )
    return Assessment(candidate, problem.before)


def _no_response(problem: Problem, hypothesis: Hypothesis, why: str) -> Assessment:
    return without_answer(
        problem, hypothesis, "no_response", f"No response: {why}.", tension_left_sigma=problem.tension
    )


def _why_absorbed(problem: Problem, hypothesis: Hypothesis) -> str:
    """A parameter that is sampled under a flat prior follows an offset, but only as far as its bounds."""
    prior = hypothesis.model.prior
    at_bounds = np.compress(_edges(prior, problem.lead), prior.names).tolist() if len(problem.lead) else []
    if stopped := [name for name in hypothesis.offsets if name in at_bounds]:
        return f"the analysis fits it, but its prior's bound stops {', '.join(stopped)}. Widen that prior and run again"
    return "the fit absorbs it whole"


def _is_underdetermined(problem: Problem, hypothesis: Hypothesis) -> bool:
    return isinstance(problem, ShiftProblem) and len(hypothesis.terms) > len(problem.shift)


def _require_answerable(problem: Problem, shifter: Shifter) -> None:
    hypothesis = shifter.hypothesis
    try:
        hypothesis.require_neutral()
        if idle := _idle_terms(shifter):
            raise no_effect(idle)
        if _is_underdetermined(problem, hypothesis) and hypothesis.prior is None:
            raise too_many(hypothesis.search.names, len(problem.shift))
    except FisherBiasError as error:
        raise _Unanswerable(str(error)) from error


def _idle_terms(shifter: Shifter) -> list[str]:
    """The terms that leave the model as it is, even while the others are switched on."""
    hypothesis, search = shifter.hypothesis, shifter.hypothesis.search
    nudge = _NUDGE * search.spread * np.where(search.upper >= -search.lower, 1, -1)
    nudged = hypothesis.start + nudge
    base, *moved = shifter.noiseless(np.vstack([nudged, nudged + np.diag(nudge)]))
    changes = np.linalg.norm(moved - base, axis=1)
    return [term.name for term, change in zip(hypothesis.terms, changes, strict=True) if change < _IDLE]


def _assess(problem: Problem, shifter: Shifter, starts: Solutions, *, named: bool) -> Assessment:
    hypothesis = shifter.hypothesis
    if named:
        _require_answerable(problem, shifter)
    hypothesis.require_neutral()
    if len(_idle_terms(shifter)) == len(hypothesis.terms):
        return _no_response(problem, hypothesis, "it does not change these data")
    if (estimate := _estimate(problem, shifter, starts)) is None:
        return _no_response(problem, hypothesis, "the fit absorbs it, or the data hardly feel it")
    best, amplitudes = estimate.best, estimate.amplitudes
    refit = problem.refit(shifter, amplitudes, best.x if starts.refit is None else starts.refit)
    if not all(minimum.converged for minimum in (best, estimate.posterior, refit) if minimum):
        words = "Did not converge: the value is where the search stopped."
        stopped_at = {"value": hypothesis.by_parameter(amplitudes), "offsets": hypothesis.offsets}
        return without_answer(problem, hypothesis, "unconverged", words, **stopped_at)
    value = float(problem.objective(shifter, hypothesis.search).evaluate(best.x[None])[1][0])
    track = _track(problem, shifter, amplitudes)
    numbers = {
        "tension_left_sigma": significance(value - (refit.value if refit else problem.floor), problem.dof),
        "tension_with_misfit_sigma": significance(value - problem.floor, problem.dof),
        **_values(hypothesis, estimate),
        **_plausibility(problem, shifter, estimate),
        **_geometry(problem, track),
        **_linear(problem, shifter, amplitudes, hypothesis.prior if estimate.uses_prior else None),
    }
    posterior = estimate.posterior
    near_prior = significance(posterior.value - problem.floor, problem.dof) if posterior else None
    status, words = verdict(problem, numbers, near_prior)
    assert hypothesis.systematic is not None
    candidate = Candidate(
        name=hypothesis.systematic.name,
        family=hypothesis.systematic.family,
        source=hypothesis.systematic.source,
        status=status,
        verdict=words,
        **numbers,
    )
    if refit:
        under_prior = [estimate.posterior.x] if estimate.posterior else []
        solutions = Solutions([minimum.x for minimum in estimate.minima], under_prior, refit.x)
        return Assessment(candidate, value, visited=[best.x, refit.x], solutions=solutions)
    return Assessment(
        candidate, value, visited=[np.append(problem.frame.reference, amplitudes)], fitted=[track[-1].fit]
    )


def _estimate(problem: Problem, shifter: Shifter, starts: Solutions) -> _Estimate | None:
    """The amplitudes without their prior or, where the data cannot fix them all, under it. None if they fix none."""
    hypothesis, lead = shifter.hypothesis, len(problem.lead)
    search, prior = hypothesis.search, hypothesis.prior
    objective, units = problem.objective(shifter, search), np.outer(search.spread, search.spread)
    posterior = solve(problem, shifter, prior, starts.under_prior)[0] if prior else None
    found = [] if _is_underdetermined(problem, hypothesis) else solve(problem, shifter, search, starts.free)
    if found:
        precision = amplitude_precision(found[0], objective, lead)
    else:
        assert prior is not None and posterior is not None
        precision = amplitude_precision(posterior, objective, lead) - np.diag(prior.sigma**-2.0)
    measured = np.linalg.eigvalsh(precision * units) > _UNMEASURED**-2
    if len(measured) == 1 and not measured[0] and abs(problem.before - found[0].value) > _NOTICED_GAIN:
        # The shift has a turning point here. The profile will give the error.
        precision, measured = 1 / units, np.array([True])
    if not measured.any():
        return None
    if not (found and measured.all()):
        if posterior is None:
            raise _Unanswerable(
                f"{', '.join(search.names)} shift the fit in the same direction, so there is no unique answer. Name "
                "fewer, or give each a prior with --prior NAME=MEAN+-SIGMA."
            )
        # Not `precision`: along a curved degeneracy the minimum without the prior may lie far from this one.
        covariance = inverse(amplitude_precision(posterior, objective, lead))
        return _Estimate(posterior, posterior.x[lead:], covariance, None, [], found, posterior, uses_prior=True)
    best, covariance, interval = found[0], inverse(precision), None
    if len(search.names) == 1 and best.converged:
        interval = profile_interval(objective, best, covariance[0, 0] ** 0.5)
        # At an end of the range only the inner side of the profile exists.
        sides = 1 if _edges(search, best.x[lead:]).any() else 2
        covariance = np.array([[((interval[1] - interval[0]) / sides) ** 2]])
    apart = np.sqrt(_RIVAL_CHI2 * covariance.diagonal())
    rivals = [
        other.x[lead:]
        for other in found[1:]
        if other.value < best.value + _RIVAL_CHI2 and np.any(np.abs(other.x - best.x)[lead:] > apart)
    ]
    return _Estimate(best, best.x[lead:], covariance, interval, rivals, found, posterior, uses_prior=False)


def _edges(search: Prior, amplitudes: Array) -> Array:
    """−1 where an amplitude has stopped at the lower end of its range, +1 at the upper end, and otherwise 0."""
    near = _AT_EDGE * search.spread
    return 1 * (search.upper - amplitudes < near) - 1 * (amplitudes - search.lower < near)


def _values(hypothesis: Hypothesis, estimate: _Estimate) -> dict[str, Any]:
    """The estimate by parameter name. A value at the edge of its range gets a one-sided limit, and no error."""
    amplitudes, sigma = estimate.amplitudes, np.sqrt(estimate.covariance.diagonal())
    edges = _edges(hypothesis.search, amplitudes)
    errors = hypothesis.by_parameter(sigma, is_error=True)
    inner_ends = hypothesis.by_parameter(amplitudes - edges * sigma)
    search = hypothesis.search
    # A limit at or beyond the other end of the range says nothing.
    bounded = hypothesis.by_parameter(sigma < (1 - _AT_EDGE) * (search.upper - search.lower), is_error=True)
    limits = {
        name: {"lower" if edge > 0 else "upper": inner_ends[name], "level": _ONE_SIGMA} if bounded[name] else {}
        for name, edge in hypothesis.by_parameter(edges, is_error=True).items()
        if edge
    }
    ends = [hypothesis.by_parameter(np.array([end])) for end in estimate.interval or ()]
    return {
        "value": hypothesis.by_parameter(amplitudes),
        "error": errors | dict.fromkeys(limits),
        "limits": limits,
        "interval": {name: (ends[0][name], ends[1][name]) for name in ends[0]} if ends else None,
        "second_value": hypothesis.by_parameter(estimate.rivals[0]) if estimate.rivals else None,
        "offsets": hypothesis.offsets,
        "coherent": len(amplitudes) == 1,
        "uses_prior": estimate.uses_prior,
    }


def _plausibility(problem: Problem, shifter: Shifter, estimate: _Estimate) -> dict[str, float]:
    """ln B against no systematic, by Laplace's method, and how far the value needed lies from its prior.

    That distance is (ψ − μ)ᵀ (Σ_prior + Σ_ψ)⁻¹ (ψ − μ) as a number of σ, since the value has an error of its own. A
    value found under the prior has been pulled towards it already, and is measured by the prior's width alone.
    """
    prior, posterior = shifter.hypothesis.prior, estimate.posterior
    if prior is None or posterior is None:
        return {}
    precision = amplitude_precision(posterior, problem.objective(shifter, shifter.hypothesis.search), len(problem.lead))
    occam = np.linalg.slogdet(precision * np.outer(prior.sigma, prior.sigma))[1]
    gap = estimate.amplitudes - prior.mean
    covariance = np.diag(prior.sigma**2) + (0 if estimate.uses_prior else estimate.covariance)
    return {
        "ln_evidence": float(problem.before - posterior.value - occam) / 2,
        "prior_distance_sigma": significance(float(gap @ inverse(covariance) @ gap), len(gap)),
    }


def _track(problem: Problem, shifter: Shifter, amplitudes: Array) -> list[Caused]:
    """What the systematic does to the fit as it grows to the value needed. Each fit may begin where the last ended."""
    hypothesis, steps = shifter.hypothesis, list[Caused]()
    first = np.zeros(len(amplitudes)) if hypothesis.nested else hypothesis.search.lower
    for part in _TRACK:
        steps.append(
            problem.caused_shift(shifter, first + part * (amplitudes - first), [each.fit for each in steps[-1:]])
        )
    return steps


def _geometry(problem: Problem, steps: Sequence[Caused]) -> dict[str, Any]:
    """The path along which the systematic moves the fit, and where it points."""
    track = np.array([np.zeros(len(problem.shift)), *(step.shift for step in steps)])
    return {
        "track": track[np.isfinite(track).all(axis=1)],
        "angle_deg": angle_between(problem.shift, steps[-1].shift, problem.covariance),
        "chi2_left": steps[-1].left,
    }


def _linear(problem: Problem, shifter: Shifter, amplitudes: Array, prior: Prior | None) -> dict[str, Any]:
    """The paper's answer, with its derivatives at the truth: the reference, and the exact value of the systematic."""
    hypothesis = shifter.hypothesis
    try:
        # There may be none: the model can fail at the reference for a value that works beside refitted parameters.
        response, offset, ours = shifter.response(amplitudes)
        covariance = (ours if problem.is_ours else problem.observed_covariance) + problem.reference_covariance
        found = invert_linear(
            problem.shift - offset,
            covariance,
            response,
            hypothesis.search.names,
            (prior.mean, prior.sigma) if prior else None,
        )
    except FisherBiasError:
        return {"linear_value": hypothesis.by_parameter(None)}
    alone = (
        [] if found.by_parameter is None else [hypothesis.by_parameter(np.array([each])) for each in found.by_parameter]
    )
    return {
        "linear_value": hypothesis.by_parameter(found.change),
        "linear_error": hypothesis.by_parameter(np.sqrt(found.covariance.diagonal()), is_error=True),
        "linear_by_parameter": dict(zip(problem.frame.names, alone, strict=False)),
        "linear_chi2": (found.chi2_before, found.chi2_after),
    }
