"""Points from several proposals, weighted together against one posterior."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from ..arrays import Array
from ..errors import FisherBiasError
from .least_squares import Objective
from .mixture import Mixture
from .proposal import effective_size

# Points (k, parameters) to an objective's residuals, and to further values (k, any) that come at no extra cost.
type Recording = Callable[[Array], tuple[Array, Array]]

_MOST_NUMBERS = 5_000_000  # residuals at a time, which bounds the memory


@dataclass(frozen=True, eq=False)
class Sample:
    """Weighted points of a posterior, with Q = −2 ln(posterior) and the `records` at each, and ln ∫ exp(−Q/2).

    A periodic parameter lies in one period around the minima, so that its mean has a meaning.
    """

    points: Array
    weights: Array
    costs: Array
    records: Array
    ln_integral: float

    @property
    def effective(self) -> float:
        return effective_size(self.weights)

    @property
    def ln_integral_error(self) -> float:
        """Its Monte Carlo error, if the points were independent. Quasi-random ones do better."""
        return float(np.sqrt(max(1 / self.effective - 1 / len(self.weights), 0)))

    def draw(self, count: int, generator: np.random.Generator) -> Array:
        """Distinct points drawn by their weights."""
        return self.points[generator.choice(len(self.points), count, replace=False, p=self.weights)]


class Trailing(NamedTuple):
    """The parameters at `indices` that are near Gaussian once the others are given: the residuals' `jacobian` in them,
    and their conditional covariance `spread`.
    """

    indices: Array
    jacobian: Array
    spread: Array


class _Round(NamedTuple):
    """Drawn `points` and their Q, the same with the trailing parameters at their `modes`, and the records."""

    points: Array
    costs: Array
    modes: Array
    least_costs: Array
    records: Array


class Draws:
    """Rounds of draws for exp(−Q/2) of an objective. Each point is weighted against the proposals of all rounds
    together (Cornuet et al. 2012, arXiv:0907.1254), so none is lost when the proposal changes.
    """

    def __init__(self, objective: Objective, trailing: Trailing, recording: Recording | None = None):
        self._objective, self._trailing = objective, trailing
        self._recording = recording or (lambda points: (objective.residuals(points), points[:, :0]))
        self._rounds, self._proposals = list[_Round](), list[tuple[Mixture, float]]()
        # By proposal: how many points it gave, and its two ln densities at the points of each round.
        self._counts, self._ln_densities = list[int](), list[list[Array]]()

    def __len__(self) -> int:
        return sum(self._counts)

    def add(self, proposal: Mixture, unit: Array, inflation: float) -> Array:
        """One more round, from points of the unit cube. Returns the weights that it would have by itself."""
        points = proposal.draw(unit, inflation)[0]
        costs, gradient, records = self._evaluate(points)
        if np.isfinite(costs).sum() < len(points) / 20:
            raise FisherBiasError("The model fails over most of the posterior. Narrow the priors to where it works.")
        modes, step = points.copy(), gradient @ self._trailing.spread
        modes[:, self._trailing.indices] -= step
        if (proposal, inflation) not in self._proposals:
            self._proposals.append((proposal, inflation))
            self._counts.append(0)
            self._ln_densities.append([proposal.ln_density(each.points, inflation) for each in self._rounds])
        self._counts[index := self._proposals.index((proposal, inflation))] += len(points)
        self._rounds.append(_Round(points, costs, modes, costs - np.sum(step * gradient, axis=1), records))
        for (each, widened), known in zip(self._proposals, self._ln_densities, strict=True):
            known.append(each.ln_density(points, widened))
        return normalised(-costs / 2 - self._ln_densities[index][-1][1])

    def _evaluate(self, points: Array) -> tuple[Array, Array, Array]:
        """Q, its half gradient in the trailing parameters, and the records."""
        prior, (indices, jacobian, _), found = self._objective.prior, self._trailing, []
        for piece in np.array_split(points, 1 + len(points) * len(jacobian) // _MOST_NUMBERS):
            allowed = np.clip(piece, prior.lower, prior.upper)
            residuals, records = self._recording(allowed)
            costs = np.where(np.all(allowed == piece, axis=1), self._objective.value(allowed, residuals), np.inf)
            gradient = residuals @ jacobian + (prior.residuals(allowed) / prior.sigma)[:, indices]
            found.append((costs, np.nan_to_num(gradient), records))
        costs, gradients, records = zip(*found, strict=True)
        return np.concatenate(costs), np.vstack(gradients), np.vstack(records)

    def _all(self, field: str) -> Array:
        return np.concatenate([getattr(each, field) for each in self._rounds])

    def _ln_drawn(self) -> Array:
        """The ln number density of all draws in the leading parameters and in all, shape (2, points)."""
        terms = [np.log(count) + np.hstack(ln) for count, ln in zip(self._counts, self._ln_densities, strict=True)]
        return np.logaddexp.reduce(terms, axis=0)

    def sample(self) -> Sample:
        """All points so far."""
        ln_weights = -(costs := self._all("costs")) / 2 - self._ln_drawn()[1]
        return Sample(self._all("points"), normalised(ln_weights), costs, self._all("records"), logsumexp(ln_weights))

    def for_refit(self) -> tuple[Array, Array]:
        """The points with the trailing parameters at their modes, and their weights with those integrated out."""
        return self._all("modes"), normalised(-self._all("least_costs") / 2 - self._ln_drawn()[0])


def normalised(ln_weights: Array) -> Array:
    """Weights that sum to 1. Only those of impossible points are 0."""
    weights = np.exp(np.maximum(ln_weights - ln_weights.max(), -300)) * np.isfinite(ln_weights)
    return weights / weights.sum()
