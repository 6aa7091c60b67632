"""A candidate's numbers from posteriors, each with its Monte Carlo error."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import chdtri, ndtr

from ..arrays import Array
from ..inference.gaussian import significance
from ..systematics.hypothesis import Hypothesis
from .assessment import Assessment, candidate_of, without_answer
from .densities import Measured, Tension
from .estimates import Estimate, Solutions, estimate
from .geometry import geometry, linear_answer, track_of
from .problems import Problem
from .shifts import Shifter
from .values import named_intervals, named_values, prior_distance
from .verdicts import is_borderline, posterior_verdict
from .weighing import Needed, Weigher, Weighing

# Effective samples of each posterior. The first give tensions to 0.1σ and ln B to 0.07. The second
# are taken where those errors could change the verdict.
_EFFECTIVE = (200, 600)
_TOO_FEW = 60  # effective samples, whose own errors would be guesses
_FARTHEST = 35.0  # σ: a probability further out is no floating-point number


def by_posteriors(
    problem: Problem,
    tension: Tension,
    weigher_for: Callable[[Shifter, Estimate], Weigher],
    shifter: Shifter,
    starts: Solutions,
) -> Assessment | None:
    """The `Method` of posteriors. The fits of the `problem` only say where they lie."""
    hypothesis = shifter.hypothesis
    if (found := estimate(problem, shifter, starts, for_posterior=True)) is None:
        return None
    weigher = weigher_for(shifter, found)
    for effective in _EFFECTIVE:
        weighed = weigher(effective)
        if weighed.effective < _TOO_FEW:
            words = f"Did not converge: one of its posteriors has only {weighed.effective:.0f} effective samples."
            return without_answer(problem, hypothesis, "unconverged", words)
        numbers = _numbers(hypothesis, weighed, problem.dof, found)
        if not is_borderline(tension.sigma, numbers):
            break
    amplitudes = weighed.needed.amplitudes
    numbers |= geometry(problem, hypothesis, amplitudes, track_of(problem, shifter, amplitudes))
    numbers |= linear_answer(problem, shifter, amplitudes, hypothesis.prior if found.uses_prior else None)
    numbers["track"] = _ending_at(numbers["track"], weighed.shift)
    candidate = candidate_of(hypothesis, *posterior_verdict(problem, tension.sigma, numbers), **numbers)
    cost = problem.before - 2 * weighed.freed.ln_evidence.value if weighed.freed else found.best.value
    return Assessment(candidate, cost, weighed.visited, weighed.fitted)


def _numbers(hypothesis: Hypothesis, weighed: Weighing, dof: float, found: Estimate) -> dict[str, Any]:
    needed, freed = weighed.needed, weighed.freed
    left = weighed.left.value
    chi2_left = chdtri(dof, 2 * ndtr(-left)) if left < _FARTHEST else left**2
    with_misfit = significance(chi2_left + weighed.misfit, dof)
    measured = {
        "tension_left_sigma": weighed.left,
        "tension_with_misfit_sigma": weighed.left._replace(value=with_misfit),
    }
    if freed:
        measured |= {
            "prior_distance_sigma": _distance(hypothesis, needed, found),
            "tension_marginalised_sigma": freed.tension,
            "ln_evidence": freed.ln_evidence,
            "ln_evidence_data": freed.ln_evidence_data,
            "relief": freed.ln_evidence.minus(freed.ln_evidence_data),
        }
    mode_errors = hypothesis.by_parameter(np.array([each.mode_error for each in needed.marginals]), is_error=True)
    return {
        **{name: each.value for name, each in measured.items()},
        **_values(hypothesis, needed),
        "uses_prior": found.uses_prior,
        "monte_carlo": {"value": mode_errors} | {name: each.error for name, each in measured.items()},
        "effective_samples": weighed.effective,
    }


def _intervals(hypothesis: Hypothesis, needed: Needed) -> tuple[Array, Array, Array, Array]:
    """The intervals' two ends; −1 or +1 for one that reaches an end of the range; and the errors."""
    search, (low, high) = hypothesis.search, np.transpose([(each.low, each.high) for each in needed.marginals])
    edges = np.where(high >= search.upper, 1, -1 * (low <= search.lower))
    # Only the inner side of such an interval is set by the data.
    inner = np.where(edges > 0, needed.amplitudes - low, high - needed.amplitudes)
    return low, high, edges, np.where(edges, np.maximum(inner, (high - low) / 2), (high - low) / 2)


def _values(hypothesis: Hypothesis, needed: Needed) -> dict[str, Any]:
    low, high, edges, sigma = _intervals(hypothesis, needed)
    inner_ends = np.where(edges < 0, high, np.where(low > hypothesis.search.lower, low, np.nan))
    rival = needed.marginals[0].rival if len(sigma) == 1 else None
    return named_values(hypothesis, needed.amplitudes, sigma, edges, inner_ends) | {
        "interval": named_intervals(hypothesis, low, high),
        "second_value": None if rival is None else hypothesis.by_parameter(np.array([rival])),
    }


def _distance(hypothesis: Hypothesis, needed: Needed, found: Estimate) -> Measured:
    prior, (*_, edges, sigma) = hypothesis.term_priors, _intervals(hypothesis, needed)
    uses_prior = found.uses_prior
    if edges.any() and not uses_prior:
        # A limit has no error, and few samples shape the flank that faces the prior. What that prior adds to the
        # least Q is the same distance for a Gaussian.
        return Measured(float(np.sqrt(max(found.under_prior[0].value - found.best.value, 0))), 0.0)
    covariance = needed.correlation * np.outer(sigma, sigma)
    distance = prior_distance(prior, needed.amplitudes, covariance, uses_prior=uses_prior)
    whole = np.hypot(prior.sigma, 0 if uses_prior else sigma)
    # Both the value and its error scatter.
    of_value = np.max([each.mode_error for each in needed.marginals] / whole)
    of_error = 0 if uses_prior else distance * np.max(sigma / whole) ** 2 / np.sqrt(2 * needed.effective)
    return Measured(distance, float(np.hypot(of_value, of_error)))


def _ending_at(track: Array, end: Array) -> Array:
    """The track of a fit, bent evenly so that it ends where the posterior's mean does."""
    return track + np.outer(np.linspace(0, 1, len(track)), end - track[-1])
