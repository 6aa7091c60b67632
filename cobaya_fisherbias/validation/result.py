"""The results of `validate` and `reweight`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..fitting.result import Fit
from ..forecasting.result import Forecast
from ..output.result import Result
from ..output.tables import Table, cell_text, in_sigma, with_error

METHODS = {"fisher": "linear Fisher bias", "best_fit": "best fit", "sampler": "nested sampling"}
LINEAR_TOLERANCE = 0.3  # σ


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Validation(Result):
    """`shifts` and `errors` are by method and parameter, and `inversions` by method. `checks` hold the verdict's parts.

    `sampler` has the posterior's `mean`, `covariance`, `effective_samples` and `logZ`. Each row of `scan` is one size
    of the systematic, with the `exact` and `linear` shifts and the linear inversion of the exact one.
    """

    kind = "validate"
    passed: bool
    checks: Sequence[Mapping[str, Any]]
    compared: Sequence[str]
    shifts: Mapping[str, Mapping[str, float]]
    errors: Mapping[str, Mapping[str, float]]
    inversions: Mapping[str, Mapping[str, Any]]
    true_values: Mapping[str, float]
    scan: Sequence[Mapping[str, Any]]
    sampler: Mapping[str, Any]
    forecast: Forecast
    fit: Fit

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Validation:
        return cls(**{**saved, "forecast": Forecast.from_dict(saved["forecast"]), "fit": Fit.from_dict(saved["fit"])})

    def to_getdist(self) -> Any:
        """The sampler's mean and covariance as a GetDist Gaussian. The samples themselves are saved with the output."""
        from getdist.gaussian_mixtures import GaussianND

        return GaussianND(
            [self.sampler["mean"][name] for name in self.compared],
            self.sampler["covariance"],
            names=list(self.compared),
        )

    def headline(self) -> str:
        failed = "; ".join(check["name"] for check in self.checks if not check["passed"])
        text = "PASSED: Fisher, best fit and nested sampling agree." if self.passed else f"FAILED: {failed}."
        if bad := [row for row in self.scan if row["linear_error_sigma"] > LINEAR_TOLERANCE]:
            values = ", ".join(f"{name} = {cell_text(value)}" for name, value in bad[0]["value"].items())
            text += f" The linear bias is first off by more than {LINEAR_TOLERANCE}σ at {values}."
        return f"{text} {self.sampler['effective_samples']:.0f} effective samples."

    def tables(self) -> list[Table]:
        shifts = [
            [name, *(with_error(self.shifts[m][name], self.errors[m][name]) for m in METHODS)] for name in self.compared
        ]
        checks = [[c["name"], c["value"], c["limit"], "yes" if c["passed"] else "NO"] for c in self.checks]
        tables = [Table("Shift from the fiducial point ± error", ["parameter", *METHODS.values()], shifts)]
        if self.inversions:
            rows = [
                [
                    METHODS[method],
                    name,
                    self.true_values.get(name),
                    with_error(value, found["error"][name]),
                    found["linear_value"][name],
                ]
                for method, found in self.inversions.items()
                for name, value in found["value"].items()
            ]
            tables.append(Table("Each shift, inverted", ["shift of", "systematic", "truth", "exact", "linear"], rows))
        if self.scan:
            rows = [
                [
                    *(", ".join(map(cell_text, row[key].values())) for key in ("value", "linear_value")),
                    *(in_sigma(row[key], sign="-") for key in ("largest_shift_sigma", "linear_error_sigma")),
                ]
                for row in self.scan
            ]
            header = [
                f"true {', '.join(self.scan[0]['value'])}",
                "linear inversion",
                "largest shift",
                "error of the linear bias",
            ]
            tables.append(Table("Where the linear form holds", header, rows))
        return [*tables, Table("Checks", ["check", "value", "limit", "passed"], checks)]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Reweighting(Result):
    """A chain against exact CAMB. `chi2_errors` are the chain's χ² minus the exact one, at `points` of its rows.

    `shift_sigma` is how far reweighting moves each mean, and `mean` the chain's mean after that move.
    """

    kind = "reweight"
    passed: bool
    points: int
    scatter: float
    chi2_errors: Sequence[float]
    mean: Mapping[str, float]
    sigma: Mapping[str, float]
    shift_sigma: Mapping[str, float]

    def headline(self) -> str:
        worst = max(self.shift_sigma, key=lambda name: abs(self.shift_sigma[name]))
        return (
            f"{'PASSED' if self.passed else 'FAILED'}: at {self.points} exact runs the error in χ² has a scatter of "
            f"{self.scatter:.3f}. Reweighting moves {worst} the most, by {abs(self.shift_sigma[worst]):.3f}σ."
        )

    def tables(self) -> list[Table]:
        rows = [
            [name, with_error(mean, self.sigma[name]), f"{self.shift_sigma[name]:+.3f}σ"]
            for name, mean in self.mean.items()
        ]
        return [Table("Reweighted to exact CAMB", ["parameter", "mean", "moved by"], rows)]
