"""One systematic in the result of `explain`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from ..arrays import Array
from ..output.result import Record
from ..output.tables import as_limit, with_error

TENSION_THRESHOLD = 2.0  # σ
NOT_NEEDED = "Not needed: there is no tension."
# What is said of each status that comes with no numbers, where the full verdict must be withheld.
UNANSWERED = {"no_response": "No response.", "unconverged": "Did not converge.", "failed": "Failed."}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Candidate(Record):
    """One systematic. `value` is the true value needed, by parameter name, without its prior unless `uses_prior`.

    For the names in `offsets` it is an additive offset. `tension_left_sigma` is what an analysis that assumed `value`
    would report; `tension_with_misfit_sigma` also counts how much worse or better it would fit. `ln_evidence` is
    relative to no systematic. `chi2_left` is what the systematic would add to the χ² of the assumed model's fit.
    `track` (steps, compared) is the shift as it grows from nothing to `value`, through the `track_values`.

    Only posteriors give `tension_marginalised_sigma`, which an analysis that freed the systematic under its prior would
    report; `ln_evidence_data`, from the data without the reference; and `relief`, by which `ln_evidence` exceeds that.
    `monte_carlo` then holds the sampling error of each number under its name, from at least `effective_samples`.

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
    tension_marginalised_sigma: float | None = None
    ln_evidence_data: float | None = None
    relief: float | None = None
    track_values: Sequence[Mapping[str, float | None]] = ()
    monte_carlo: Mapping[str, Any] = field(default_factory=dict)
    effective_samples: float | None = None

    @property
    def kin(self) -> str:
        """What it shares with the candidates that are variants of it: its family, if it has one."""
        return self.name if self.family == "other" else self.family

    def value_text(self) -> str:
        """One line a parameter, or one for all bins of a parameter where they move together by the same amount."""
        known, lines = [name for name, value in self.value.items() if value is not None], []
        for _, group in groupby(known, key=lambda name: re.sub(r"_\d+$", "_", name)):
            texts = {name: self._value_words(name) for name in group}
            first, *others = texts
            if others and len(set(texts.values())) == 1:
                lines.append(f"{first}..{others[-1].rpartition('_')[2]} {texts[first]}")
            else:
                lines += [f"{name} {text}" for name, text in texts.items()]
        return "\n".join(lines) or "-"

    def _value_words(self, name: str) -> str:
        if name in self.limits:
            if not (limit := self.limits[name]):
                return "unconstrained"
            width = abs(limit.get("lower", limit.get("upper", 0.0)) - (self.value[name] or 0.0))
            return "offset " * (name in self.offsets) + as_limit(limit, width)
        return f"{'+=' if name in self.offsets else '='} {with_error(self.value[name], self.error[name])}"

    def without_numbers(self) -> Candidate:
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
