"""A candidate's numbers from best fits and Laplace's approximation."""

from typing import Any

import numpy as np

from ..inference.gaussian import significance
from ..systematics.hypothesis import Hypothesis
from .assessment import Assessment, candidate_of, without_answer
from .estimates import AT_EDGE, Estimate, Solutions, edges, estimate, profiled
from .geometry import geometry, linear_answer, track_of
from .problems import Problem
from .shifts import Shifter
from .solving import amplitude_precision
from .values import named_intervals, named_values, prior_distance
from .verdicts import verdict


def by_fits(problem: Problem, shifter: Shifter, starts: Solutions) -> Assessment | None:
    """The `Method` of best fits."""
    hypothesis = shifter.hypothesis
    if (found := estimate(problem, shifter, starts)) is None:
        return None
    found = profiled(problem, shifter, found)
    best, amplitudes, posterior = found.best, found.amplitudes, next(iter(found.under_prior), None)
    refit = problem.refit(shifter, amplitudes, best.x if starts.refit is None else starts.refit)
    if not all(minimum.converged for minimum in (best, posterior, refit) if minimum):
        words = "Did not converge: the value is where the search stopped."
        stopped_at = {"value": hypothesis.by_parameter(amplitudes), "offsets": hypothesis.offsets}
        return without_answer(problem, hypothesis, "unconverged", words, **stopped_at)
    value = float(problem.objective(shifter, hypothesis.search).evaluate(best.x[None])[1][0])
    track = track_of(problem, shifter, amplitudes)
    numbers = {
        "tension_left_sigma": significance(value - (refit.value if refit else problem.floor), problem.dof),
        "tension_with_misfit_sigma": significance(value - problem.floor, problem.dof),
        **_values(hypothesis, found),
        **_plausibility(problem, shifter, found),
        **geometry(problem, hypothesis, amplitudes, track),
        **linear_answer(problem, shifter, amplitudes, hypothesis.prior if found.uses_prior else None),
    }
    near_prior = significance(posterior.value - problem.floor, problem.dof) if posterior else None
    candidate = candidate_of(hypothesis, *verdict(problem, numbers, near_prior), **numbers)
    if refit:
        solutions = Solutions([minimum.x for minimum in found.free], [posterior.x] if posterior else [], refit.x)
        return Assessment(candidate, value, visited=[best.x, refit.x], solutions=solutions)
    return Assessment(
        candidate, value, visited=[np.append(problem.frame.reference, amplitudes)], fitted=[track[-1].fit]
    )


def _values(hypothesis: Hypothesis, found: Estimate) -> dict[str, Any]:
    search, amplitudes, sigma = hypothesis.search, found.amplitudes, np.sqrt(found.covariance.diagonal())
    stopped = edges(search, amplitudes)
    # A limit at or beyond the other end of the range says nothing.
    inner_ends = np.where(sigma < (1 - AT_EDGE) * (search.upper - search.lower), amplitudes - stopped * sigma, np.nan)
    return named_values(hypothesis, amplitudes, sigma, stopped, inner_ends) | {
        "interval": named_intervals(hypothesis, *np.reshape(found.interval, (2, 1))) if found.interval else None,
        "second_value": hypothesis.by_parameter(found.rivals[0]) if found.rivals else None,
        "uses_prior": found.uses_prior,
    }


def _plausibility(problem: Problem, shifter: Shifter, found: Estimate) -> dict[str, float]:
    """ln B against no systematic, by Laplace's method, and how far the value needed lies from its prior."""
    if (prior := shifter.hypothesis.prior) is None:
        return {}
    posterior, objective = found.under_prior[0], problem.objective(shifter, shifter.hypothesis.search)
    precision = amplitude_precision(posterior, objective, len(problem.lead))
    occam = np.linalg.slogdet(precision * np.outer(prior.sigma, prior.sigma))[1]
    return {
        "ln_evidence": float(problem.before - posterior.value - occam) / 2,
        "prior_distance_sigma": prior_distance(prior, found.amplitudes, found.covariance, uses_prior=found.uses_prior),
    }
