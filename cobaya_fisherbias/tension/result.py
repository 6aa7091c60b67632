"""The result of `explain`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError, choice
from ..output.result import Result
from ..output.tables import Table, as_markdown
from . import wording
from .candidate import Candidate


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Explanation(Result):
    """`shift` is observed minus reference in the `compared` parameters, less the `projection` effect of a mean.

    `observed` and `reference` hold a `label`, a `covariance` and, unless `blind`, the `values`. `matched` tells what
    each side calls the compared parameters. `form` is `data` or `shift`.

    The `method` is `posterior` or `best_fit`. `tension` holds the four measures in σ, of which `tension_sigma` is the
    `parameter_shift` or the `best_fit`. `disagreements` says why a measure differs from it, and `monte_carlo` holds the
    sampling errors of the `tension` and of the `observed` values.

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
    method: str = "best_fit"
    tension: Mapping[str, float | None] = field(default_factory=dict)
    disagreements: Mapping[str, str] = field(default_factory=dict)
    monte_carlo: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Explanation:
        return cls(**{**saved, "candidates": [Candidate(**each) for each in saved["candidates"]]})

    def __getitem__(self, name: str) -> Candidate:
        """The candidate of this name."""
        by_name = {candidate.name: candidate for candidate in self.candidates}
        return by_name[choice(name, by_name, "candidate")]

    def without_numbers(self) -> Explanation:
        """The order of the candidates alone.

        With the reference known, a shift, a tension or the value that a systematic needs each give the fitted cosmology
        away. So do the errors, which scale with it, and a verdict, which says whether it agrees with the reference.
        """
        return replace(
            self,
            tension_sigma=None,
            candidates=[candidate.without_numbers() for candidate in self.candidates],
            tension={},
            disagreements={},
            monte_carlo={},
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
        return wording.headline(self)

    def ranking(self) -> Table:
        """All candidates, with the numbers and the reason behind each verdict."""
        return wording.ranking(self)

    def markdown(self) -> str:
        """The headline, the two sides, the ranking and its notes, to be quoted as a whole."""
        tables = [table.markdown() for table in (*([] if self.withheld else self.tables()[:1]), self.ranking())]
        first, *notes = (f"{as_markdown(text)}\n" for text in (self.headline(), *self.footnotes(), *self.notices))
        return "\n".join([first, *tables, *notes])

    def tables(self) -> list[Table]:
        return wording.tables(self)

    def footnotes(self) -> list[str]:
        return wording.footnotes(self)
