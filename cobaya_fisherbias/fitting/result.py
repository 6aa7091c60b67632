"""The result of `fit`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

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

    `rivals` are the other modes that the `starts` have led to, from the next best on. Each has its `best_fit` and
    `chi2`, and is `behind` by so much in what was minimised.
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
    starts: int = 1
    rivals: Sequence[Mapping[str, Any]] = ()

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
            return f"Maximum {self.maximised}: {text}. Converged.{self._other_modes()}"
        return (
            f"NOT CONVERGED: {text}, and the last step was still expected to gain {self.expected_gain:.2g}. "
            "Start again from this point, or allow more iterations."
        )

    def _other_modes(self) -> str:
        if self.starts == 1:
            return " Other modes were not looked for; --starts N does."
        if not self.rivals:
            return f" {self.starts} starts found no rival mode."
        count = "1 rival mode," if len(self.rivals) == 1 else f"{len(self.rivals)} rival modes, the nearest"
        return (
            f" {self.starts} starts found {count} {self.rivals[0]['behind']:.1f} worse in χ². The errors describe the "
            "best mode alone: `fisherbias sample` gives the whole posterior."
        )

    def tables(self) -> list[Table]:
        best = Table("Best fit", ["parameter", "value", ""], [self._row(name) for name in self.best_fit])
        if not self.rivals:
            return [best]
        modes = [{"best_fit": self.best_fit, "chi2": self.chi2, "behind": 0.0}, *self.rivals]
        rows = [[label, *(mode[key] for mode in modes)] for label, key in (("χ²", "chi2"), ("worse by", "behind"))]
        for name, value in self.best_fit.items():
            values = [mode["best_fit"][name] for mode in modes]
            if any(abs(other - value) > self.sigma[name] > 0 for other in values):
                rows.append([name, *values])
        header = ["", "best", *(f"rival {number}" for number in range(1, len(modes)))]
        return [best, Table("Modes, in the parameters that differ by over 1σ", header, rows)]

    def _row(self, name: str) -> list[str]:
        value, sigma = self.best_fit[name], self.sigma[name]
        place = "at its prior's bound" if name in self.at_bound else "at a wall of the prior" * (name in self.at_wall)
        if name in self.limits:
            return [name, as_limit(self.limits[name], sigma), f"best fit {cell_text(value)}, {place or 'at an edge'}"]
        return [name, cell_text(value) if name in self.at_bound else with_error(value, sigma), place]
