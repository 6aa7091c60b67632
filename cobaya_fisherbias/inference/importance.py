"""Importance sampling that learns its own proposal, starting from the Gaussian around a minimum."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from ..arrays import Array
from ..errors import FisherBiasError
from .gaussian import inverse
from .least_squares import Minimum, Objective, laplace, unrolled
from .transport import Transport


@dataclass(frozen=True, eq=False)
class Sample:
    """Weighted points of a posterior, and −2 ln(posterior) at each.

    A periodic parameter lies within half a period of the minimum, so that its mean has a meaning.
    """

    points: Array
    weights: Array
    costs: Array

    def draw(self, count: int, generator: np.random.Generator) -> Array:
        """Distinct points drawn by their weights."""
        return self.points[generator.choice(len(self.points), count, replace=False, p=self.weights)]


def effective_size(weights: Array) -> float:
    """Kish's effective number of samples."""
    return float(weights.sum() ** 2 / np.sum(weights**2))


class ImportanceSampler:
    """Samples exp(−Q/2) of an objective, and refits its `transport` on the way.

    The parameters in the mask `curved` lead the transport. Of the others, those with a Gaussian prior or a tight
    constraint trail: their conditional mode follows from each point's residuals, free of sampling noise.
    """

    def __init__(self, objective: Objective, minimum: Minimum, curved: Array, generator: np.random.Generator):
        mean, covariance = laplace(minimum, objective.prior)
        periodic = np.isin(np.arange(len(mean)), objective.prior.periodic)
        starts = np.where(periodic, objective.prior.lower, np.nan) if periodic.any() else None
        self._objective, self._generator = unrolled(objective, minimum.x), generator
        prior = self._objective.prior
        sigma = np.sqrt(covariance.diagonal())
        simple = np.isfinite(prior.sigma) | (prior.is_flat & (sigma < 0.02 * prior.width))
        free = ~periodic & (np.minimum(mean - prior.lower, prior.upper - mean) > 5 * sigma)
        self._trailing = simple & free & ~curved & curved.any() & (not objective.costs and not prior.costs)
        self._jacobian = minimum.jacobian[:, self._trailing]
        self._spread = inverse(minimum.precision[np.ix_(self._trailing, self._trailing)])
        correlation = covariance / np.outer(sigma, sigma)
        points = mean + sigma * generator.multivariate_normal(np.zeros(len(mean)), correlation, 4000, method="eigh")
        inside = np.all((points > prior.lower) & (points < prior.upper), axis=1)
        if inside.mean() < 0.2:
            margin = 0.3 * np.minimum(sigma, prior.width / 4) * generator.random(points.shape)
            points, inside = np.clip(points, prior.lower + margin, prior.upper - margin), np.ones(len(points), bool)
        points = points[inside]
        points[:, self._trailing] -= (points - minimum.x) @ minimum.precision[:, self._trailing] @ self._spread
        # The loosest parameters come first, so that the tightest can bend around them.
        order = np.lexsort((np.linalg.inv(correlation).diagonal(), ~curved))
        self._size = int(np.clip(200 * np.sum(~self._trailing), 1000, 5000))
        self.transport = Transport(
            points, np.ones(len(points)), prior.lower, prior.upper, order[~self._trailing[order]], self._spread, starts
        )

    def _evaluate(self, points: Array) -> tuple[Array, Array]:
        """Q, and its half gradient in the trailing parameters. It goes in pieces, to bound the memory."""
        prior, found = self._objective.prior, []
        for piece in np.array_split(points, 1 + len(points) * len(self._jacobian) // 5_000_000):
            allowed = np.clip(piece, prior.lower, prior.upper)
            residuals, costs = self._objective.evaluate(allowed)
            gradient = residuals @ self._jacobian + (prior.residuals(allowed) / prior.sigma)[:, self._trailing]
            found.append((np.where(np.all(allowed == piece, axis=1), costs, np.inf), np.nan_to_num(gradient)))
        costs, gradients = zip(*found, strict=True)
        return np.concatenate(costs), np.vstack(gradients)

    def _refit(self, points: Array, weights: Array) -> None:
        """A parameter can bend only around those before it, so each is also tried in last place."""
        order = self.transport.order
        orders = [order, *(np.append(np.delete(order, index), order[index]) for index in range(min(len(order) - 1, 8)))]
        current, *others = (
            Transport(**self.transport.arrays | {"points": points, "weights": weights, "order": o}) for o in orders
        )
        self.transport = min(
            [current, *(other for other in others if other.entropy < current.entropy - 0.1)], key=lambda t: t.entropy
        )

    def _round(self, inflation: float) -> tuple[Array, ...]:
        """Points, ln weights and Q; then the points with trailing parameters at their modes, and their ln weights."""
        points, ln_leading, ln_density = self.transport.draw_unwrapped(
            self._generator.random((self._size, len(self._trailing))), inflation
        )
        costs, gradient = self._evaluate(points)
        if np.isfinite(costs).sum() < self._size / 20:
            raise FisherBiasError("The model fails over most of the posterior. Narrow the priors to where it works.")
        modes, step = points.copy(), gradient @ self._spread
        modes[:, self._trailing] -= step
        marginal = (np.sum(step * gradient, axis=1) - costs) / 2 - ln_leading
        return points, -costs / 2 - ln_density, costs, modes, marginal

    def sample(self, effective: float) -> Sample:
        """At least `effective` independent points.

        First the transport follows the posterior outwards, from widened draws, until it stops growing: samples from
        a proposal that is still too narrow would look fine and miss the tails. Uneven weights are tempered meanwhile.
        """
        inflation, kept = 1 + 0.6 / np.sqrt(len(self.transport.order)), list[tuple[Array, ...]]()
        for _ in range(60):
            before, latest = self.transport.extent, self._round(1.05 if kept else inflation)
            points, ln_weights, costs, modes, ln_marginal = map(np.concatenate, zip(*kept, latest, strict=True))
            weights, marginal = _weights(ln_weights), _weights(ln_marginal)
            self._refit(modes, _tempered(marginal, self._size / 6))
            growing = np.any(self.transport.extent > before * (1 + 2.5 / np.sqrt(effective_size(marginal))))
            kept = [] if growing or effective_size(weights) < 0.03 * self._size else [*kept, latest]
            if len(kept) > 1 and effective_size(weights) >= effective:
                return Sample(points, weights, costs)
        raise FisherBiasError(
            "The posterior is too far from one curved Gaussian to be mapped; it may have several modes. "
            "Narrow the priors, or sample it with Nautilus on exact CAMB."
        )


def _weights(ln_weights: Array) -> Array:
    weights = np.exp(np.maximum(ln_weights - ln_weights.max(), -300)) * np.isfinite(ln_weights)
    return weights / weights.sum()


def _tempered(weights: Array, wanted: float) -> Array:
    """The highest power ≤ 1 of the weights that leaves `wanted` effective points."""
    wanted = min(wanted, np.count_nonzero(weights) / 2)
    if effective_size(weights) >= wanted:
        return weights
    return weights ** brentq(lambda power: effective_size(weights**power) - wanted, 1e-9, 1)
