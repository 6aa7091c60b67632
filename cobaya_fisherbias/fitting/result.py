"""The result of `fit`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..output.result import GaussianResult
from ..output.tables import Table, as_limit, cell_text, chi2_text, with_error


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

    @property
    def stopped(self) -> Sequence[str]:
        return [*self.at_bound, *self.limits]

    @property
    def succeeded(self) -> bool:
        return self.converged

    def headline(self) -> str:
        text = chi2_text(self.chi2_by_likelihood, self.points, self.without_points)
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
