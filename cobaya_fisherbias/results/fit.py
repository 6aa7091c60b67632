"""The results of `fit` and `predict`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..arrays import Array
from .base import GaussianResult, Result
from .tables import Table, as_limit, cell_text, with_error


def _chi2_text(chi2: Mapping[str, float], points: int, without_points: Sequence[str]) -> str:
    """χ² of the likelihoods that have `points`, and apart from it −2 ln L of those that have none."""
    apart = without_points if points else list(chi2)
    counted = sum(value for name, value in chi2.items() if name not in apart)
    parts = [f"χ² = {counted:.3f} for {points} points"] if points else []
    if apart:
        parts.append(f"−2 ln L = {sum(chi2[name] for name in apart):.3f} for {', '.join(apart)}")
    return " and ".join(parts)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Fit(GaussianResult):
    """A best fit, with the errors of the Gaussian likelihood around it times the priors.

    `chi2` is the likelihoods' −2 ln L, without priors. It includes those `without_points`, which have no vector.
    `expected_gain` is what the last step was expected to win.
    `at_bound` and `at_wall` name the parameters that the priors stop. Where the best fit is an end of a parameter's
    posterior, `limits` holds its one-sided `upper` or `lower` limit and that limit's `level`. Its `sigma` is then the
    width of what the prior leaves of the posterior, and no error bar.
    """

    kind = "fit"
    best_fit: Mapping[str, float]
    chi2: float
    chi2_by_likelihood: Mapping[str, float]
    points: int
    converged: bool
    expected_gain: float
    maximised: str
    at_bound: Sequence[str]
    at_wall: Sequence[str] = ()
    without_points: Sequence[str] = ()
    limits: Mapping[str, Mapping[str, float]] = field(default_factory=dict)

    @property
    def centre(self) -> Mapping[str, float]:
        return self.best_fit

    def headline(self) -> str:
        text = _chi2_text(self.chi2_by_likelihood, self.points, self.without_points)
        if self.converged:
            return f"Maximum {self.maximised}: {text}. Converged."
        return (
            f"NOT CONVERGED: {text}, and the last step was still expected to gain {self.expected_gain:.2g}. "
            "Start again from this point, or allow more iterations."
        )

    def tables(self) -> list[Table]:
        return [Table("Best fit", ["parameter", "value", ""], [self._row(name) for name in self.best_fit])]

    def _row(self, name: str) -> list[str]:
        value, sigma = self.best_fit[name], self.sigma[name]
        place = "at its prior's bound" if name in self.at_bound else "at a wall of the prior" * (name in self.at_wall)
        if name in self.limits:
            return [name, as_limit(self.limits[name], sigma), f"best fit {cell_text(value)}, {place or 'at an edge'}"]
        return [name, cell_text(value) if name in self.at_bound else with_error(value, sigma), place]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Prediction(Result):
    """The model at the fiducial point, in the data's order after cuts.

    `points` says what each entry is: `statistic`, `bin1` and `bin2` (counted from 1, the lens first), `scale` and
    `likelihood`. `chi2` is the sum of −2 ln L over all likelihoods, with points or without.
    """

    kind = "predict"
    chi2: float
    chi2_by_likelihood: Mapping[str, float]
    theory: Array
    data: Array
    sigma: Array
    points: Mapping[str, Any]
    derived: Mapping[str, float]

    def headline(self) -> str:
        # Files of 0.1.0 do not say whose the points are. Cobaya's `one` is no likelihood of anything.
        with_points = {*self.points.get("likelihood", self.chi2_by_likelihood), "one"}
        without_points = [name for name in self.chi2_by_likelihood if name not in with_points]
        return f"{_chi2_text(self.chi2_by_likelihood, len(self.theory), without_points)} at the fiducial point."

    def tables(self) -> list[Table]:
        pulls, statistic = np.abs(np.subtract(self.data, self.theory)) / self.sigma, np.array(self.points["statistic"])
        rows = [
            [name, int(np.sum(statistic == name)), pulls[statistic == name].max()] for name in dict.fromkeys(statistic)
        ]
        tables = [Table("Residuals", ["statistic", "points", "largest |data − theory|/σ"], rows)] * bool(rows)
        return tables + [Table("Derived", ["parameter", "value"], list(self.derived.items()))] * bool(self.derived)
