"""The result of `explain`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError, choice
from ..output.result import Record, Result
from ..output.tables import Table, as_limit, cell_text, in_sigma, with_error

TENSION_THRESHOLD = 2.0  # σ
_DECISIVE_EVIDENCE = 5.0  # in ln B, on Jeffreys's scale
# What is said of each status that comes with no numbers, where the full verdict must be withheld.
UNANSWERED = {"no_response": "No response.", "unconverged": "Did not converge.", "failed": "Failed."}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Candidate(Record):
    """One systematic. `value` is the true value needed, by parameter name, without its prior unless `uses_prior`.

    For the names in `offsets` it is an additive offset. `tension_left_sigma` is what an analysis that assumed `value`
    would report; `tension_with_misfit_sigma` also counts how much worse or better it would fit. `ln_evidence` is
    relative to no systematic. `chi2_left` is what the systematic would add to the χ² of the assumed model's fit.
    `track` (steps, compared) is the shift as it grows from nothing to `value`.

    A value at the edge of the range searched has no `error`. It has an entry in `limits`, with a `lower` or an `upper`
    limit and its `level`, which is empty if the whole range is allowed. Under a `status` in `UNANSWERED` there are
    no errors at all.
    """

    name: str
    family: str
    value: Mapping[str, float | None]
    error: Mapping[str, float | None]
    linear_value: Mapping[str, float | None]
    tension_left_sigma: float | None
    status: str
    verdict: str
    source: str
    tension_with_misfit_sigma: float | None = None
    ln_evidence: float | None = None
    prior_distance_sigma: float | None = None
    angle_deg: float | None = None
    chi2_left: float | None = None
    interval: Mapping[str, Any] | None = None
    limits: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    second_value: Mapping[str, float | None] | None = None
    linear_error: Mapping[str, float | None] | None = None
    linear_by_parameter: Mapping[str, Any] = field(default_factory=dict)
    linear_chi2: Sequence[float] | None = None
    track: Array | None = None
    offsets: Sequence[str] = ()
    coherent: bool = True
    uses_prior: bool = False
    converged: bool = True

    def value_text(self) -> str:
        """One line a parameter, or one for all where they move together by the same amount."""
        known = [name for name, value in self.value.items() if value is not None]
        texts = {name: self._value_words(name) for name in known}
        stems = {name.rpartition("_")[0] for name in known}
        if len(known) > 1 and len(set(texts.values())) == len(stems) == 1:
            return f"{known[0]}..{known[-1].rsplit('_', 1)[-1]} {texts[known[0]]}"
        return "\n".join(f"{name} {text}" for name, text in texts.items()) or "-"

    def _value_words(self, name: str) -> str:
        if name in self.limits:
            if not (limit := self.limits[name]):
                return "unconstrained"
            width = abs(limit.get("lower", limit.get("upper", 0.0)) - (self.value[name] or 0.0))
            return "offset " * (name in self.offsets) + as_limit(limit, width)
        return f"{'+=' if name in self.offsets else '='} {with_error(self.value[name], self.error[name])}"

    def without_numbers(self) -> "Candidate":
        """What remains of the candidate in a blind result."""
        nothing = dict.fromkeys(self.value)
        return Candidate(
            name=self.name,
            family=self.family,
            source=self.source,
            value=nothing,
            error=nothing,
            linear_value=nothing,
            tension_left_sigma=None,
            status=self.status if self.status in UNANSWERED else "withheld",
            verdict=UNANSWERED.get(self.status, "Withheld."),
            converged=self.converged,
        )

    def linear_text(self) -> str:
        """The linear answer, line by line as in `value_text`."""
        values = [cell_text(self.linear_value[name]) for name, value in self.value.items() if value is not None]
        return "\n".join(values[: len(self.value_text().splitlines())]) or "-"


def _one_line(candidate: Candidate) -> str:
    return candidate.value_text().replace("\n", ", ")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Explanation(Result):
    """`shift` is observed minus reference in the `compared` parameters, less the `projection` effect of a mean.

    `observed` and `reference` hold a `label`, a `covariance` and, unless `blind`, the `values`. `matched` tells what
    each side calls the compared parameters. `form` is `data` or `shift`.

    A parameter whose best fit a bound stops has an entry in `observed["limits"]`, and no `tension_by_parameter`.
    In a result that is `withheld`, only the order of the candidates remains, and `tension_sigma` is None.
    """

    kind = "explain"
    tension_sigma: float | None
    candidates: Sequence[Candidate]
    compared: Sequence[str]
    shift: Mapping[str, float]
    tension_by_parameter: Mapping[str, float | None]
    projection: Mapping[str, float]
    degrees_of_freedom: float
    observed: Mapping[str, Any]
    reference: Mapping[str, Any]
    matched: Mapping[str, Any]
    form: str
    blind: bool
    labels: Mapping[str, str]
    withheld: bool = False

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "Explanation":
        return cls(**{**saved, "candidates": [Candidate(**each) for each in saved["candidates"]]})

    def __getitem__(self, name: str) -> Candidate:
        """The candidate of this name."""
        by_name = {candidate.name: candidate for candidate in self.candidates}
        return by_name[choice(name, by_name, "candidate")]

    def without_numbers(self) -> "Explanation":
        """The order of the candidates alone.

        With the reference known, a shift, a tension or the value that a systematic needs each give the fitted cosmology
        away. So do the errors, which scale with it, and a verdict, which says whether it agrees with the reference.
        """
        return replace(
            self,
            tension_sigma=None,
            candidates=[candidate.without_numbers() for candidate in self.candidates],
            shift={},
            tension_by_parameter={},
            projection={},
            degrees_of_freedom=len(self.compared),
            observed={"label": self.observed["label"]},
            reference={"label": self.reference["label"]},
            withheld=True,
        )

    def to_getdist(self, side: str = "observed") -> Any:
        """The `observed` or `reference` side as a GetDist Gaussian; relative to the reference if blind."""
        from getdist.gaussian_mixtures import GaussianND

        from ..output.labels import latex_label

        if self.withheld:
            raise FisherBiasError("This result is blind, and holds neither side.")
        summary = getattr(self, choice(side, ("observed", "reference"), "side"))
        if not np.any(summary["covariance"]):
            raise FisherBiasError("The reference is a point, not a distribution.")
        labels = [r"\Delta " * self.blind + latex_label(name, self.labels) for name in self.compared]
        return GaussianND(
            self.centre(side), summary["covariance"], names=list(self.compared), labels=labels, label=summary["label"]
        )

    def centre(self, side: str) -> Array:
        """A side's values in the compared parameters; relative to the reference if blind."""
        if not self.blind:
            return np.array(list(getattr(self, side)["values"].values()))
        return np.array([self.shift[name] + self.projection[name] for name in self.compared]) * (side == "observed")

    def headline(self) -> str:
        lost = [candidate.name for candidate in self.candidates if not candidate.converged]
        return self._finding() + f" No answer was found for {', '.join(lost)}." * bool(lost)

    def _finding(self) -> str:
        if self.tension_sigma is None:
            return "Blind: the tension and all values are withheld, since each would give the fitted cosmology away."
        tension = f"{self.tension_sigma:.1f}σ in {', '.join(self.compared)}"
        best, alone = self.candidates[0], len(self.candidates) == 1
        if self.tension_sigma < TENSION_THRESHOLD:
            text = f"There is no significant tension ({tension})."
            if (best.ln_evidence or 0) > _DECISIVE_EVIDENCE:
                text += f" The data do, however, favour {best.name} (ln B = {best.ln_evidence:.0f})."
            elif alone and best.status not in UNANSWERED:
                text += f" The shift corresponds to {_one_line(best)}."
            return text
        if good := [candidate for candidate in self.candidates if candidate.status == "explains"]:
            others = f" So could {', '.join(candidate.name for candidate in good[1:4])}." * (len(good) > 1)
            name = "" if alone else f"{good[0].name}: "
            return f"The tension is {tension}. It could be explained by {name}{_one_line(good[0])}.{others}"
        if best.status in UNANSWERED:
            return f"The tension is {tension}." + f" {best.verdict}" * alone
        if alone:
            return f"The tension is {tension}. Best value: {_one_line(best)}. {best.verdict}"
        leader = f"The evidence is highest for {best.name}. {best.verdict}"
        return f"Nothing plausible explains the tension of {tension}. {leader}"

    def ranking(self) -> Table:
        """All candidates with all their numbers."""
        if self.withheld:
            places = [[place, c.name, UNANSWERED.get(c.status, "")] for place, c in enumerate(self.candidates, 1)]
            return Table("Candidates, best first.", ["place", "systematic", ""], places)
        header = [
            "systematic",
            "value needed",
            "linear",
            "from prior",
            "tension left",
            "angle",
            "Δχ² left",
            "ln B",
            "verdict",
        ]
        rows = [
            [
                c.name,
                c.value_text(),
                c.linear_text(),
                in_sigma(c.prior_distance_sigma, sign="-"),
                in_sigma(c.tension_left_sigma, sign="-"),
                None if c.angle_deg is None or np.isnan(c.angle_deg) else f"{c.angle_deg:.0f}°",
                *(None if number is None else f"{number:.1f}" for number in (c.chi2_left, c.ln_evidence)),
                c.verdict + " The value is the posterior under its prior." * c.uses_prior,
            ]
            for c in self.candidates
        ]
        return Table(
            "Candidates, best first. `=` is a true value, `+=` an offset to a parameter that is fitted.", header, rows
        )

    def tables(self) -> list[Table]:
        if self.withheld:
            return [self.ranking()]

        def side(summary: Mapping[str, Any], index: int, name: str) -> list[Any]:
            if self.blind:
                return []
            sigma, limit = np.sqrt(summary["covariance"][index][index]), summary.get("limits", {}).get(name)
            return [as_limit(limit, sigma) if limit else with_error(summary["values"][name], sigma)]

        rows = [
            [
                name,
                *side(self.observed, index, name),
                *side(self.reference, index, name),
                self.shift[name],
                *[self.projection[name]] * any(self.projection.values()),
                in_sigma(self.tension_by_parameter[name], sign="-"),
                *["; ".join(f"{label}: {theirs[name]}" for label, theirs in self.matched.items())] * bool(self.matched),
            ]
            for index, name in enumerate(self.compared)
        ]
        header = ["parameter", *([] if self.blind else ["observed", "reference"]), "shift"]
        header += (
            ["projection removed"] * any(self.projection.values()) + ["alone"] + ["matched with"] * bool(self.matched)
        )
        ranking = self.ranking()
        tables = [
            Table(f"Observed ({self.observed['label']}) against reference ({self.reference['label']})", header, rows),
            Table(ranking.title, ranking.header[:-1], [row[:-1] for row in ranking.rows]),
            Table("Verdicts", ["systematic", "verdict"], [[row[0], row[-1]] for row in ranking.rows]),
        ]
        if len(self.candidates) == 1 and len(alone := self.candidates[0].linear_by_parameter) > 1:
            rows = [
                [name, ", ".join(f"{p} = {cell_text(v)}" for p, v in values.items())] for name, values in alone.items()
            ]
            tables.append(Table("The linear answer from each parameter alone", ["parameter", "value"], rows))
        return tables
