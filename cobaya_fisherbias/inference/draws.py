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

# In σ of its prior. Where the data fit very badly, a longer step of a trailing parameter leaves its linear range.
_LONGEST_STEP = 5.0
_MOST_NUMBERS = 5_000_000  # residuals at a time, which bounds the memory


@dataclass(frozen=True, eq=False)
class Sample:
    """Weighted points of a posterior, with Q = −2 ln(posterior) and the `records` at each, and ln ∫ exp(−Q/2).

    A periodic parameter lies in one period around the minima, so that its mean has a meaning. The points come in
    independent groups of `group` in a row.
    """

    points: Array
    weights: Array
    costs: Array
    records: Array
    ln_integral: float
    group: int = 1

    @property
    def effective(self) -> float:
        """The number of independent points that are worth as much, for what the points of a group share."""
        return effective_size(self._group_weights)

    @property
    def _group_weights(self) -> Array:
        return self.weights.reshape(-1, self.group).sum(axis=1)

    @property
    def ln_integral_error(self) -> float:
        """Its Monte Carlo error, if the groups were independent. Quasi-random ones do better."""
        return float(np.sqrt(max(1 / self.effective - self.group / len(self.weights), 0)))

    def draw(self, count: int, generator: np.random.Generator) -> Array:
        """Points of distinct groups, drawn by their weights."""
        groups = generator.choice(len(self._group_weights), count, replace=False, p=self._group_weights)
        if self.group == 1:
            return self.points[groups]
        members = self.weights.reshape(-1, self.group)[groups]
        return self.points[self.group * groups + [generator.choice(self.group, p=row / row.sum()) for row in members]]


class Sharing(NamedTuple):
    """Each `group` of so many points shares the `costly` parameters, given by index, and differs in the others.

    Where a cosmology takes most of the time, the further points average the weights over the nuisance parameters
    almost for free.
    """

    group: int = 1
    costly: tuple[int, ...] = ()

    def prefix(self, order: Array) -> int:
        """How many parameters of a map's `order` must be shared for the costly ones to be."""
        return int(np.flatnonzero(np.isin(order, self.costly)).max(initial=-1)) + 1

    def grouped(self, unit: Array, proposal: Mixture) -> Array:
        """Points of the unit cube that the proposal turns into groups. Each is still uniform by itself."""
        columns = np.arange(unit.shape[1])
        # The last coordinate of a mixture picks the part.
        is_shared = columns < max(self.prefix(part.order) for part in proposal.parts)
        is_shared |= columns == len(proposal.parts[0].lower)
        return np.where(is_shared, unit[np.arange(len(unit)) // self.group], unit)


NO_SHARING = Sharing()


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

    def __init__(self, objective: Objective, trailing: Trailing, sharing: Sharing, recording: Recording | None = None):
        self._objective, self._trailing, self._sharing = objective, trailing, sharing
        self._recording = recording or (lambda points: (objective.residuals(points), points[:, :0]))
        self._rounds, self._proposals = list[_Round](), list[tuple[Mixture, float]]()
        # By proposal: how many points it gave, and its two ln densities at the points of each round.
        self._counts, self._ln_densities = list[int](), list[list[Array]]()

    def __len__(self) -> int:
        """The number of groups."""
        return sum(self._counts) // self._sharing.group

    def add(self, proposal: Mixture, unit: Array, inflation: float) -> Array:
        """One more round, from points of the unit cube. Returns the weights that its groups would have by itself."""
        points = proposal.draw(self._sharing.grouped(unit, proposal), inflation)[0]
        costs, gradient, records = self._evaluate(points)
        if np.isfinite(costs).sum() < len(points) / 20:
            raise FisherBiasError("The model fails over most of the posterior. Narrow the priors to where it works.")
        modes, step = points.copy(), gradient @ self._trailing.spread
        reach = np.max(np.abs(step) / self._objective.prior.sigma[self._trailing.indices], axis=1, initial=0)
        taken = _LONGEST_STEP / np.maximum(reach, _LONGEST_STEP)
        modes[:, self._trailing.indices] -= taken[:, None] * step
        gain = taken * (2 - taken) * np.sum(step * gradient, axis=1)
        if (proposal, inflation) not in self._proposals:
            self._proposals.append((proposal, inflation))
            self._counts.append(0)
            self._ln_densities.append([proposal.ln_density(each.points, inflation) for each in self._rounds])
        self._counts[index := self._proposals.index((proposal, inflation))] += len(points)
        self._rounds.append(_Round(points, costs, modes, costs - gain, records))
        for (each, widened), known in zip(self._proposals, self._ln_densities, strict=True):
            known.append(each.ln_density(points, widened))
        return self.of_groups(normalised(-costs / 2 - self._ln_densities[index][-1][1]))

    def of_groups(self, weights: Array) -> Array:
        """The summed weight of each group."""
        return weights.reshape(-1, self._sharing.group).sum(axis=1)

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
        points, records, group = self._all("points"), self._all("records"), self._sharing.group
        return Sample(points, normalised(ln_weights), costs, records, logsumexp(ln_weights), group)

    def for_refit(self) -> tuple[Array, Array]:
        """The points with the trailing parameters at their modes, and their weights with those integrated out."""
        return self._all("modes"), normalised(-self._all("least_costs") / 2 - self._ln_drawn()[0])


def normalised(ln_weights: Array) -> Array:
    """Weights that sum to 1. Only those of impossible points are 0."""
    weights = np.exp(np.maximum(ln_weights - ln_weights.max(), -300)) * np.isfinite(ln_weights)
    return weights / weights.sum()
