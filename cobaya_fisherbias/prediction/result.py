"""The result of `predict`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from ..output.result import Result
from ..output.tables import Table, chi2_text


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
        return f"{chi2_text(self.chi2_by_likelihood, len(self.theory), without_points)} at the fiducial point."

    def tables(self) -> list[Table]:
        pulls, statistic = np.abs(np.subtract(self.data, self.theory)) / self.sigma, np.array(self.points["statistic"])
        rows = [
            [name, int(np.sum(statistic == name)), pulls[statistic == name].max()] for name in dict.fromkeys(statistic)
        ]
        tables = [Table("Residuals", ["statistic", "points", "largest |data − theory|/σ"], rows)] * bool(rows)
        return tables + [Table("Derived", ["parameter", "value"], list(self.derived.items()))] * bool(self.derived)
