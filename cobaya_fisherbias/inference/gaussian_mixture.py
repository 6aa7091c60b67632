"""Sums of Gaussians, as the density of a posterior in a few parameters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy.special import ndtri, softmax

from ..arrays import Array
from .adaptation import thinned
from .proposal import effective_size, weighted_moments
from .region import fixed_points

_MOST_COMPONENTS = 6
# More samples than this show only features that change no tension. A chain's rows are not independent, either.
_MOST_EFFECTIVE = 2000
_PENALTY = 2.5  # in ln L for each further number of the fit, which noise alone exceeds about once in a thousand
_TO_FIT = 2000  # points
_MOST_STEPS, _SETTLED = 60, 3e-5  # of expectation and maximisation, and the gain in nats a point at which they end
_NARROWEST = 1e-4  # a component's variance against the whole's: no single point may become one


@dataclass(frozen=True, eq=False)
class GaussianMixture:
    """Σ `weights` (k,) × N(`means` (k, n), `covariances` (k, n, n)). The weights sum to 1."""

    weights: Array
    means: Array
    covariances: Array

    @classmethod
    def single(cls, mean: Array, covariance: Array) -> GaussianMixture:
        """One Gaussian."""
        return cls(np.ones(1), mean[None], covariance[None])

    @property
    def size(self) -> int:
        """The number of parameters."""
        return self.means.shape[1]

    @cached_property
    def _roots(self) -> Array:
        return np.linalg.cholesky(self.covariances)

    @cached_property
    def ln_peaks(self) -> Array:
        """Each weighted component's ln density at its own mean."""
        ln_volumes = np.log(np.einsum("kii->ki", self._roots)).sum(axis=1) + self.size / 2 * np.log(2 * np.pi)
        return np.log(self.weights) - ln_volumes

    def whitened(self, points: Array) -> Array:
        """Points (m, n) from each component's mean in its σ, shape (k, m, n)."""
        return (points - self.means[:, None]) @ np.linalg.inv(self._roots).transpose(0, 2, 1)

    def ln_terms(self, points: Array) -> Array:
        """Each weighted component's ln density, shape (k, points)."""
        return self.ln_peaks[:, None] - np.sum(self.whitened(points) ** 2, axis=2) / 2

    def ln_density(self, points: Array) -> Array:
        """At points (m, n)."""
        return np.logaddexp.reduce(self.ln_terms(points), axis=0)

    def moments(self) -> tuple[Array, Array]:
        """The mean and covariance of the whole."""
        mean, between = weighted_moments(self.means, self.weights)
        return mean, between + np.tensordot(self.weights, self.covariances, 1)

    def points(self, count: int, of: int | None = None) -> tuple[Array, Array]:
        """Weighted quasi-random points that stand for the density, `count` (a power of 2) for each component.

        They use the first coordinates of `fixed_points` with `of` dimensions, and are independent of the others.
        """
        normal = ndtri(fixed_points(count, of or self.size)[:, : self.size])
        points = self.means[:, None] + normal @ self._roots.transpose(0, 2, 1)
        return points.reshape(-1, self.size), np.repeat(self.weights / count, count)

    def marginal(self, index: Sequence[int]) -> GaussianMixture:
        """The density of some of the parameters."""
        return GaussianMixture(self.weights, self.means[:, index], self.covariances[:, index][:, :, index])

    def shifted(self, step: Array) -> GaussianMixture:
        """The density of x + `step`."""
        return GaussianMixture(self.weights, self.means + step, self.covariances)

    def minus(self, other: GaussianMixture) -> GaussianMixture:
        """The density of x − y, for independent x from this one and y from the `other`."""
        return GaussianMixture(
            np.outer(self.weights, other.weights).ravel(),
            (self.means[:, None] - other.means).reshape(-1, self.size),
            (self.covariances[:, None] + other.covariances).reshape(-1, self.size, self.size),
        )

    def times(self, other: GaussianMixture) -> GaussianMixture:
        """The normalised product of the two densities."""
        means, covariances = [], []
        for i, j in product(range(len(self.weights)), range(len(other.weights))):
            gain = np.linalg.solve(self.covariances[i] + other.covariances[j], self.covariances[i]).T
            means.append(self.means[i] + gain @ (other.means[j] - self.means[i]))
            covariances.append(gain @ other.covariances[j])
        weights = softmax(self.minus(other).ln_terms(np.zeros((1, self.size)))[:, 0])
        return GaussianMixture(np.maximum(weights, 1e-300), np.array(means), np.array(covariances))


def fit_mixture(points: Array, weights: Array, effective: float | None = None) -> GaussianMixture:
    """The density of weighted points (m, n), with as many components as their `effective` number supports.

    One component has exactly their mean and covariance. scikit-learn's mixtures take no weights.
    """
    points, weights = points[weights > 0], weights[weights > 0]
    effective = min(effective or effective_size(weights), _MOST_EFFECTIVE)
    best, size = GaussianMixture.single(*weighted_moments(points, weights)), points.shape[1]
    floor = _NARROWEST * best.covariances[0]
    if len(points) > 2 * _TO_FIT:
        points, weights = thinned(points, weights, 2 * _TO_FIT)
    weights = weights / weights.sum()
    least_gain, score = _PENALTY * (size + 1) * (size + 2) / 2 / effective, _improved(best, points, weights, floor)[1]
    while len(best.weights) < _MOST_COMPONENTS:
        trials = (_improved(each, points, weights, floor) for each in _with_one_more(best))
        trial, reached = max(trials, key=lambda found: found[1])
        if reached < score + least_gain:
            break
        best, score = trial, reached
    return best


def _with_one_more(mixture: GaussianMixture) -> Iterator[GaussianMixture]:
    """The mixture with the component of the largest weight × volume cut in two, across each parameter in turn."""
    widest = int(np.argmax(2 * np.log(mixture.weights) - mixture.ln_peaks))
    weight, mean, covariance = mixture.weights[widest], mixture.means[widest], mixture.covariances[widest]
    others = (np.delete(each, widest, axis=0) for each in (mixture.weights, mixture.means, mixture.covariances))
    weights, means, covariances = others
    # The halves of a Gaussian lie √(2/π) σ to either side.
    for step in np.sqrt(2 / np.pi) * covariance / np.sqrt(covariance.diagonal())[:, None]:
        half = covariance - np.outer(step, step)
        yield GaussianMixture(
            np.append(weights, [weight / 2] * 2),
            np.vstack([means, mean - step, mean + step]),
            np.concatenate([covariances, [half, half]]),
        )


def _improved(mixture: GaussianMixture, points: Array, weights: Array, floor: Array) -> tuple[GaussianMixture, float]:
    """The mixture after steps of expectation and maximisation, and the points' mean ln density under it."""
    score, least_weight = -np.inf, 1e-12
    for _ in range(_MOST_STEPS):
        terms = mixture.ln_terms(points)
        shares = np.exp(terms - (top := terms.max(axis=0)))
        total = shares.sum(axis=0)
        before, score = score, float(weights @ (top + np.log(total)))
        if score < before + _SETTLED:
            break
        shares *= weights / total
        masses = shares.sum(axis=1) + least_weight
        means = shares @ points / masses[:, None]
        apart = points - means[:, None]
        covariances = (apart * shares[:, :, None]).transpose(0, 2, 1) @ apart / masses[:, None, None]
        mixture = GaussianMixture(masses / masses.sum(), means, covariances + floor)
    return mixture, score
