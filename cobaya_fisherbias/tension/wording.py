"""An `Explanation` in words and tables, for a reader who has not opened the manual."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..output.tables import Table, as_limit, cell_text, in_sigma, with_error
from .candidate import NOT_NEEDED, TENSION_THRESHOLD, UNANSWERED, Candidate

if TYPE_CHECKING:
    from .result import Explanation

_DECISIVE_EVIDENCE = 5.0  # in ln B, on Jeffreys's scale
_MOST_NAMED = 3  # further candidates in a headline
_MEASURES = {
    "parameter_shift": "parameter shift",
    "gaussian": "means and covariances",
    "best_fit": "best fits",
    "suspiciousness": "suspiciousness",
}
_ANSWERS = {"explains": "yes", "partial": "helps", "not_needed": "not needed", "unconverged": "?", "failed": "?"}
_KEY = "'=' gives a true value, and '+=' an offset to a parameter that is fitted."


def headline(result: Explanation) -> str:
    """What the tension is, and what explains it."""
    lost = [candidate.name for candidate in result.candidates if not candidate.converged]
    return _finding(result) + f" No answer was found for {', '.join(lost)}." * bool(lost)


def _one_line(candidate: Candidate) -> str:
    return candidate.value_text().replace("\n", ", ")


def _finding(result: Explanation) -> str:
    if result.tension_sigma is None:
        return "Blind: the tension and all values are withheld, since each would give the fitted cosmology away."
    tension = f"{result.tension_sigma:.1f}σ in {', '.join(result.compared)}"
    if result.method == "best_fit" and result.reference["label"] != "fiducial":
        tension += ", from best fits"
    best, count = result.candidates[0], len(result.candidates)
    if result.tension_sigma < TENSION_THRESHOLD:
        text = f"There is no significant tension ({tension})."
        if (best.ln_evidence or 0) > _DECISIVE_EVIDENCE:
            return f"{text} The data do, however, favour {best.name} (ln B = {best.ln_evidence:.0f})."
        return text + f" The shift corresponds to {_one_line(best)}." * (count == 1 and best.status not in UNANSWERED)
    if good := [candidate for candidate in result.candidates if candidate.status == "explains"]:
        return f"The tension is {tension}. {_explained_by(good, count)}"
    if best.status in UNANSWERED:
        return f"The tension is {tension}." + f" {best.verdict}" * (count == 1)
    if count == 1:
        return f"The tension is {tension}. Best value: {_one_line(best)}. {best.verdict}"
    lead = "comes nearest" if best.status == "partial" and result.method == "posterior" else "has the highest evidence"
    leader = f"Of {count} candidates, {best.name} {lead}. {best.verdict}"
    return f"Nothing plausible explains the tension of {tension}. {leader}"


def _explained_by(good: list[Candidate], tried: int) -> str:
    first, others = good[0], ", ".join(candidate.name for candidate in good[1 : 1 + _MOST_NAMED])
    text = f"It could be explained by {f'{first.name}: ' * (tried > 1)}{_one_line(first)}"
    if (freed := first.tension_marginalised_sigma) is not None:
        text += f", which lies {first.prior_distance_sigma:.1f}σ from its prior. "
        text += f"Marginalising over it under that prior leaves {freed:.1f}σ"
    text += f". That is the best of {tried} candidates tried." if tried > 1 else "."
    return text + f" Also possible: {others}." * bool(others)


def ranking(result: Explanation) -> Table:
    """All candidates, with the numbers and the reason behind each verdict."""
    if result.withheld:
        places = [[place, c.name, UNANSWERED.get(c.status, "")] for place, c in enumerate(result.candidates, 1)]
        return Table("Candidates, best first.", ["place", "systematic", ""], places)
    columns: dict[str, Any] = {
        "systematic": lambda c: c.name,
        "explains it?": lambda c: _ANSWERS.get(c.status, "no"),
        "value needed": Candidate.value_text,
        "from its prior": lambda c: _sigma(c.prior_distance_sigma),
        "tension if fixed": lambda c: _sigma(c.tension_left_sigma),
        "tension if freed": lambda c: _sigma(c.tension_marginalised_sigma),
        "ln B": lambda c: _rounded(c.ln_evidence),
        "relief": lambda c: _rounded(c.relief),
        "why": lambda c: c.verdict + " The value is the posterior under its prior." * c.uses_prior,
    }
    if result.method != "posterior":
        del columns["tension if freed"], columns["relief"]
    rows = [[cell(candidate) for cell in columns.values()] for candidate in result.candidates]
    return Table(f"Candidates, best first. {_KEY}", list(columns), rows)


def _sigma(value: float | None) -> str:
    return "-" if value is None or not np.isfinite(value) else f"{value:.1f}σ"


def _rounded(value: float | None) -> str:
    return "-" if value is None else f"{round(value, 1) + 0.0:.1f}"


def tables(result: Explanation) -> list[Table]:
    """The two sides, the candidates, and their verdicts."""
    whole = ranking(result)
    if result.withheld:
        return [whole]
    found = [
        _sides(result),
        Table(whole.title, whole.header[:-1], [row[:-1] for row in whole.rows]),
    ]
    if reasons := [[row[0], row[-1]] for row in whole.rows if row[-1] != NOT_NEEDED]:
        found.append(Table("Why", ["systematic", "verdict"], reasons))
    only = result.candidates[0]
    if (
        len(result.candidates) == 1
        and result.method == "best_fit"
        and any(v is not None for v in only.linear_value.values())
    ):
        answers = {"all together": only.linear_value, **(only.linear_by_parameter if len(result.compared) > 1 else {})}
        rows = [[name, ", ".join(f"{p} = {cell_text(v)}" for p, v in each.items())] for name, each in answers.items()]
        found.append(Table("The linear inversion of the shift, for comparison", ["from", "value"], rows))
    return found


def _sides(result: Explanation) -> Table:
    def side(summary: Mapping[str, Any], name: str) -> str:
        index = result.compared.index(name)
        sigma, limit = np.sqrt(summary["covariance"][index][index]), summary.get("limits", {}).get(name)
        return as_limit(limit, sigma) if limit else with_error(summary["values"][name], sigma)

    columns: dict[str, Any] = {"parameter": str}
    if not result.blind:
        columns |= {"observed": lambda n: side(result.observed, n), "reference": lambda n: side(result.reference, n)}
    columns["shift"] = result.shift.get
    if any(result.projection.values()):
        columns["projection removed"] = result.projection.get
    columns["tension in it alone"] = lambda name: in_sigma(result.tension_by_parameter[name], sign="-")
    if any(theirs not in (ours, "derived") for each in result.matched.values() for ours, theirs in each.items()):
        columns["matched with"] = lambda n: "; ".join(f"{label}: {each[n]}" for label, each in result.matched.items())
    title = f"Observed ({result.observed['label']}) against reference ({result.reference['label']})"
    return Table(title, list(columns), [[cell(name) for cell in columns.values()] for name in result.compared])


def footnotes(result: Explanation) -> list[str]:
    """What the columns mean, the other measures of the tension, and the errors of sampling."""
    if result.withheld:
        return []
    notes = ["Fixed: the tension that an analysis which assumed the value needed would report."]
    if result.method != "posterior":
        return [*notes, "ln B: the evidence against no systematic. Above 1 is worth a mention, and above 5 decisive."]
    notes += [
        "Freed: the same for one that marginalised over the systematic, under its prior.",
        "ln B: the evidence of both sides against no systematic. Above 1 is worth a mention, and above 5 decisive.",
        "Relief: the part of ln B that comes from easing the tension, and not from a better fit to the data.",
        "The tension is the parameter shift. It is "
        + ", ".join(f"{_sigma(result.tension[name])} by {_MEASURES[name]}" for name in list(_MEASURES)[1:])
        + ".",
    ]
    notes += [f"The figure by {_MEASURES[name]} differs, because {why}." for name, why in result.disagreements.items()]

    def largest(*names: str) -> float:
        return max((each.monte_carlo.get(name, 0.0) for each in result.candidates for name in names), default=0.0)

    of_tensions = largest("tension_left_sigma", "tension_marginalised_sigma")
    return [
        *notes,
        f"Sampling errors: {result.monte_carlo['tension']['parameter_shift']:.2f}σ in the tension, and up to "
        f"{of_tensions:.2f}σ in a candidate's and {largest('ln_evidence', 'relief'):.2f} in its ln B and relief.",
    ]
