"""The numbers of a candidate, in plain words."""

from collections.abc import Mapping
from typing import Any

from .problems import Problem, ShiftProblem
from .result import TENSION_THRESHOLD

IMPLAUSIBLE = 3.0  # σ from the prior, or of misfit: the usual line for evidence against something
_REAL_HELP = 1.0  # in σ: best fits and posteriors give tensions that differ by about this, so less is no help
_WORTH_A_REMARK = 2.0  # σ from the prior: a value outside its 95% range is plausible, but the reader should know


def verdict(problem: Problem, numbers: Mapping[str, Any], near_prior: float | None) -> tuple[str, str]:
    """A status and a sentence, from the `numbers` that become the candidate's fields.

    `near_prior` is the tension left, in σ, when leaving the candidate's prior counts as tension too.
    """
    status, words = _judge(problem, numbers)
    # Past the edge of its range a value has no error, so a small distance from the prior does not vouch for it.
    if status == "explains" and numbers["limits"] and (near_prior or 0) >= TENSION_THRESHOLD:
        return "implausible", f"Implausible: needs the edge of its range. Near its prior it leaves {near_prior:.1f}σ."
    if numbers["limits"]:
        words += " The value is at the edge of the range searched."
    if numbers["second_value"]:
        words += " A second value fits about as well."
    return status, words


def _judge(problem: Problem, numbers: Mapping[str, Any]) -> tuple[str, str]:
    left, distance = numbers["tension_left_sigma"], numbers.get("prior_distance_sigma", 0.0)
    if problem.tension < TENSION_THRESHOLD:
        return "not_needed", "Not needed: there is no tension."
    if left >= TENSION_THRESHOLD:
        if left < problem.tension - _REAL_HELP:
            return "partial", f"Helps, but leaves {left:.1f}σ."
        return "fails", f"Cannot explain it: leaves {left:.1f}σ."
    if (misfit := numbers["tension_with_misfit_sigma"]) >= TENSION_THRESHOLD:
        return "noticed", f"Removes the shift only by fitting the data worse, which counts as {misfit:.1f}σ."
    if distance > IMPLAUSIBLE:
        return "implausible", f"Implausible: needs a value {distance:.1f}σ from its prior."
    # With the data at hand a misfit is part of the evidence. Without them, it is what its authors would have seen.
    points = len(problem.frame.assumed.model.data)
    if isinstance(problem, ShiftProblem) and points and numbers["chi2_left"] > IMPLAUSIBLE * (2 * points) ** 0.5:
        return "noticed", f"Gives the shift, but would have been noticed: Δχ² = {numbers['chi2_left']:.0f} in the fit."
    return "explains", "Could explain it" + (
        f", at {distance:.1f}σ from its prior." if distance > _WORTH_A_REMARK else "."
    )
