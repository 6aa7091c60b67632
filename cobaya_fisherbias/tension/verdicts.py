"""The numbers of a candidate, in plain words."""

from collections.abc import Mapping
from typing import Any

from .candidate import NOT_NEEDED, TENSION_THRESHOLD
from .problems import Problem, ShiftProblem

IMPLAUSIBLE = 3.0  # σ from the prior, or of misfit: the usual line for evidence against something
_REAL_HELP = 1.0  # in σ: best fits and posteriors give tensions that differ by about this, so less is no help
# A candidate eases a tension if freeing it makes the two sides' agreement more probable by this much in ln R, or lowers
# their tension by this many σ. A wide prior does only the second. Less lies within what the choice of measure changes.
_RELIEF, _LOWERED = 0.5, 0.5
_LEAST_SHARE = 0.05  # of a large tension, which must go too: from 50σ to 49σ is no help
# In ln R, strong on Jeffreys's scale. Less, with a tension that remains when the candidate is freed, means that an
# unlikely value has only taken the place of an unlikely shift.
_STRONG_RELIEF = 2.5
_FAVOURED = 1.0  # in ln B: the least that Jeffreys's scale finds worth a mention
_WORTH_A_REMARK = 2.0  # σ from the prior: a value outside its 95% range is plausible, but the reader should know


def verdict(problem: Problem, numbers: Mapping[str, Any], near_prior: float | None) -> tuple[str, str]:
    """A status and a sentence, from the `numbers` that become the candidate's fields.

    `near_prior` is the tension left, in σ, when leaving the candidate's prior counts as tension too.
    """
    status, words = _judge(problem, numbers)
    # Past the edge of its range a value has no error, so a small distance from the prior does not vouch for it.
    if status == "explains" and numbers["limits"] and (near_prior or 0) >= TENSION_THRESHOLD:
        return "implausible", f"Implausible: needs the edge of its range. Near its prior it leaves {near_prior:.1f}σ."
    return status, words + _remarks(numbers)


def _remarks(numbers: Mapping[str, Any]) -> str:
    at_edge = " The value is at the edge of the range searched." * bool(numbers["limits"])
    return at_edge + " A second value fits about as well." * bool(numbers["second_value"])


def _would_be_noticed(problem: Problem, numbers: Mapping[str, Any]) -> str:
    """With the data at hand a misfit is part of the evidence. Without them, it is what its authors would have seen."""
    points = len(problem.frame.assumed.model.data)
    if isinstance(problem, ShiftProblem) and points and numbers["chi2_left"] > IMPLAUSIBLE * (2 * points) ** 0.5:
        return f"Gives the shift, but would have been noticed: Δχ² = {numbers['chi2_left']:.0f} in the fit."
    return ""


def _judge(problem: Problem, numbers: Mapping[str, Any]) -> tuple[str, str]:
    left, distance = numbers["tension_left_sigma"], numbers.get("prior_distance_sigma", 0.0)
    if problem.tension < TENSION_THRESHOLD:
        return "not_needed", NOT_NEEDED
    if left >= TENSION_THRESHOLD:
        if left < problem.tension - _REAL_HELP:
            return "partial", f"Helps, but leaves {left:.1f}σ."
        return "fails", f"Cannot explain it: leaves {left:.1f}σ."
    if (misfit := numbers["tension_with_misfit_sigma"]) >= TENSION_THRESHOLD:
        return "noticed", f"Removes the shift only by fitting the data worse, which counts as {misfit:.1f}σ."
    if distance > IMPLAUSIBLE:
        return "implausible", f"Implausible: needs a value {distance:.1f}σ from its prior."
    if words := _would_be_noticed(problem, numbers):
        return "noticed", words
    return "explains", "Could explain it" + (
        f", at {distance:.1f}σ from its prior." if distance > _WORTH_A_REMARK else "."
    )


def posterior_verdict(problem: Problem, tension: float, numbers: Mapping[str, Any]) -> tuple[str, str]:
    """`verdict` for the `numbers` that posteriors give, against a `tension` in σ."""
    status, words = _weigh(tension, numbers)
    if status == "explains" and (noticed := _would_be_noticed(problem, numbers)):
        return "noticed", noticed + _remarks(numbers)
    borderline = " Its sampling errors could change this verdict." * is_borderline(tension, numbers)
    return status, words + _remarks(numbers) + borderline


def is_borderline(tension: float, numbers: Mapping[str, Any]) -> bool:
    """Whether one Monte Carlo error, for or against the candidate, would give it another rank."""
    errors = {name: error for name, error in numbers["monte_carlo"].items() if name != "value"}
    against = {name: -error if name == "relief" else error for name, error in errors.items()}
    moved = ({**numbers, **{name: numbers[name] + sign * step for name, step in against.items()}} for sign in (-1, 1))
    return len({rank_of(_weigh(tension, each)[0]) for each in moved}) > 1


def rank_of(status: str) -> int:
    """0 for a candidate that explains the tension, 1 for one that helps, and 2 for the others."""
    return {"explains": 0, "partial": 1}.get(status, 2)


def _weigh(tension: float, numbers: Mapping[str, Any]) -> tuple[str, str]:
    if tension < TENSION_THRESHOLD:
        return "not_needed", NOT_NEEDED
    freed = numbers.get("tension_marginalised_sigma")
    status, obstacle = _obstacle(numbers)
    if status == "explains" and (freed is None or freed < TENSION_THRESHOLD or numbers["relief"] > _STRONG_RELIEF):
        words, distance = "Could explain it", numbers.get("prior_distance_sigma", 0.0)
        words += f", at {distance:.1f}σ from its prior." if distance > _WORTH_A_REMARK else "."
        remains = freed is not None and freed >= TENSION_THRESHOLD
        return status, words + (f" Marginalising over it still leaves {freed:.1f}σ." if remains else "")
    if _eases(tension, numbers):
        lowered = f"Helps: marginalising over it lowers the tension to {freed:.1f}σ." if freed is not None else "Helps."
        return "partial", f"{lowered} But it {obstacle}."
    if numbers.get("ln_evidence_data", 0.0) > _FAVOURED:
        return "fails", f"Improves the fit to the data (ln B = {numbers['ln_evidence_data']:.1f}), but not the tension."
    if status == "explains":
        return "fails", f"Does not ease it: marginalising over it leaves {freed:.1f}σ."
    return status, f"{'Implausible' if status == 'implausible' else 'Cannot explain it'}: it {obstacle}."


def _eases(tension: float, numbers: Mapping[str, Any]) -> bool:
    least = _LEAST_SHARE * tension
    if (freed := numbers.get("tension_marginalised_sigma")) is None:
        return numbers["tension_left_sigma"] < tension - max(_REAL_HELP, least)
    # ln R falls as half the tension's square.
    return numbers["relief"] > max(_RELIEF, least * tension) or freed < tension - max(_LOWERED, least)


def _obstacle(numbers: Mapping[str, Any]) -> tuple[str, str]:
    """The status that the value needed deserves by itself, and what may keep the candidate from explaining."""
    left, freed = numbers["tension_left_sigma"], numbers.get("tension_marginalised_sigma", 0.0)
    if left >= TENSION_THRESHOLD:
        return "fails", f"leaves {left:.1f}σ even when fixed at the value needed"
    if (distance := numbers.get("prior_distance_sigma", 0.0)) > IMPLAUSIBLE:
        return "implausible", f"needs a value {distance:.1f}σ from its prior"
    if (misfit := numbers["tension_with_misfit_sigma"]) >= TENSION_THRESHOLD:
        return "noticed", f"removes the shift only by fitting the data worse, which counts as {misfit:.1f}σ"
    # Such a value has no error of its own, so a small distance from the prior does not vouch for it.
    if freed >= TENSION_THRESHOLD and (numbers["limits"] or numbers["uses_prior"]):
        return "implausible", "needs an extreme value" if numbers["limits"] else "needs more than its prior allows"
    return "explains", f"removes it only at {distance:.1f}σ from its prior, which is about as unlikely as the tension"
