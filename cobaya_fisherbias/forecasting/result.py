"""The result of `forecast`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..arrays import Array
from ..inference.fisher import change_basis, figure_of_merit
from ..output.result import GaussianResult
from ..output.tables import Table, in_sigma


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Forecast(GaussianResult):
    """Errors and biases (fitted minus true) of the linearised likelihood times the exact priors.

    `unbounded` holds `sigma`, `bias`, `prior_pull` and the covariance `matrix` without bounds or walls, and with
    each prior replaced by a Gaussian. `fisher` is the likelihood's alone. `offsets` are the systematics' assumed minus
    true values, and `steps` the derivatives' steps.
    """

    kind = "forecast"
    fiducial: Mapping[str, float]
    bias: Mapping[str, float]
    prior_pull: Mapping[str, float]
    unbounded: Mapping[str, Any]
    fisher: Mapping[str, Any]
    offsets: Mapping[str, float]
    steps: Mapping[str, float]
    signal_to_noise: float

    @property
    def centre(self) -> Mapping[str, float]:
        return {name: value + self.bias[name] + self.prior_pull[name] for name, value in self.fiducial.items()}

    def in_basis(self, names: Sequence[str]) -> Array:
        """The Fisher matrix, priors included, in any independent sampled or derived parameters."""
        return change_basis(self.marginal(names), names)

    def figure_of_merit(self, *names: str) -> float:
        """1/σ² of one parameter, det(covariance)^(−1/2) of two, and det^(−1/n) of n."""
        self.in_basis(names)
        return figure_of_merit(self.marginal(names))

    def headline(self) -> str:
        text = f"Fisher forecast of {len(self.sampled)} parameters"
        text += f", at a signal-to-noise of {self.signal_to_noise:.0f}." if self.signal_to_noise else "."
        worst = max(self.sampled, key=lambda name: abs(self.bias[name]) / self.sigma[name])
        if abs(self.bias[worst]) > 0.005 * self.sigma[worst]:
            text += f" The largest bias is {in_sigma(self.bias[worst], self.sigma[worst])}, in {worst}."
        return text

    def tables(self) -> list[Table]:
        free = self.unbounded["sigma"]
        rows = [
            [
                name,
                value,
                sigma,
                free[name],
                self.bias[name],
                in_sigma(self.bias[name], sigma),
                in_sigma(self.prior_pull[name], sigma),
            ]
            for (name, value), sigma in zip(self.fiducial.items(), self.sigma.values(), strict=True)
        ]
        header = ["parameter", "true", "σ", "σ without bounds", "bias", "bias/σ", "prior pull"]
        return [Table("Bias is fitted minus true.", header, rows)]
