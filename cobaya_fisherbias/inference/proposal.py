"""A distribution to draw from between bounds, one parameter after another, that can be fitted to weighted points."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import expit, logit
from scipy.stats import logistic

from ..arrays import Array

_SHARES = np.array([0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.9, 0.97])  # of the draws that may come from a prior


@dataclass(frozen=True, eq=False)
class Proposal:
    """Each parameter, given those before it, is logistic about the linear prediction of `mean` and `covariance`.

    Those tails cover the exponential that a wall leaves of a distant Gaussian. `priors` maps an axis to a frozen SciPy
    distribution, which supplies the axis's `shares` of the draws. That covers spikes, plateaus and long tails.
    """

    mean: Array
    covariance: Array
    lower: Array
    upper: Array
    priors: Mapping[int, Any]
    shares: Mapping[int, float]

    @cached_property
    def _root(self) -> Array:
        return np.linalg.cholesky(self.covariance + 1e-12 * np.diag(self.covariance.diagonal()))

    @cached_property
    def _scale(self) -> Array:
        """That of a logistic with the conditional variance, widened by as much as the dimension can afford."""
        return self._root.diagonal() * np.sqrt(3) / np.pi * (1 + 0.5 / np.sqrt(len(self.mean)))

    def _between_bounds(self, centre: Array, axis: int) -> tuple[Array, Array]:
        """The logistic's mass below the lower bound, and between the bounds."""
        low, high = (expit((end[axis] - centre) / self._scale[axis]) for end in (self.lower, self.upper))
        return low, np.maximum(high - low, 1e-300)

    def _centre(self, innovations: Array, axis: int) -> tuple[Array, Array]:
        """The prediction from the earlier axes, and the same moved to within the bounds."""
        predicted = self.mean[axis] + innovations[:, :axis] @ self._root[axis, :axis]
        return predicted, np.clip(predicted, self.lower[axis], self.upper[axis])

    def draw(self, unit: Array) -> Array:
        """The points that belong to points (k, axes) of the unit cube."""
        points, innovations = np.zeros((2, *unit.shape))
        for axis, u in enumerate(unit.T):
            share, (predicted, centre) = self.shares.get(axis, 0.0), self._centre(innovations, axis)
            below, between = self._between_bounds(centre, axis)
            level = np.clip(below + between * (u - share) / (1 - share), 1e-15, 1 - 1e-15)
            points[:, axis] = np.clip(centre + self._scale[axis] * logit(level), self.lower[axis], self.upper[axis])
            if share:
                points[u < share, axis] = self.priors[axis].ppf(u[u < share] / share)
            innovations[:, axis] = (points[:, axis] - predicted) / self._root[axis, axis]
        return points

    def _ln_conditionals(self, points: Array, shares: Mapping[int, Any]) -> list[Array]:
        """The ln density of each axis given the earlier ones. A share may be a column of several."""
        innovations, found = solve_triangular(self._root, (points - self.mean).T, lower=True).T, []
        for axis, values in enumerate(points.T):
            centre = self._centre(innovations, axis)[1]
            ln_density = logistic.logpdf(values, centre, self._scale[axis])
            ln_density = ln_density - np.log(self._between_bounds(centre, axis)[1])
            if axis in shares:
                from_prior = np.log(shares[axis]) + self.priors[axis].logpdf(values)
                ln_density = np.logaddexp(np.log1p(-shares[axis]) + ln_density, from_prior)
            found.append(ln_density)
        return found

    def ln_density(self, points: Array) -> Array:
        """At points (k, axes) between the bounds."""
        return np.sum(self._ln_conditionals(points, self.shares), axis=0)

    def fitted(self, points: Array, weights: Array) -> Proposal:
        """With the moments of the weighted points, and the shares that make them likeliest."""
        points, weights = points[weights > 0], weights[weights > 0]
        mean, covariance = weighted_moments(points, weights)
        matched = replace(self, mean=mean, covariance=covariance)
        choices = matched._ln_conditionals(points, dict.fromkeys(self.priors, _SHARES[:, None]))
        return replace(matched, shares={axis: _SHARES[np.argmax(choices[axis] @ weights)] for axis in self.priors})


def weighted_moments(points: Array, weights: Array) -> tuple[Array, Array]:
    """Mean and covariance of points (k, axes)."""
    return np.average(points, axis=0, weights=weights), np.atleast_2d(np.cov(points.T, aweights=weights, ddof=0))


def effective_size(weights: Array) -> float:
    """Kish's (Σw)²/Σw²: how many points of equal weight these are worth."""
    return float(weights.sum() ** 2 / np.sum(weights**2)) if weights.any() else 0.0
