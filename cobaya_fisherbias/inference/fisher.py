"""Errors and biases from a Fisher matrix."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError
from .gaussian import bounded_moments, covariance_of, inverse, modes_of
from .linear_fit import LinearFit
from .posterior import posterior_moments
from .prior import Prior
from .weighting import Gaussian, Moments

_SMALL_SHIFT = 0.1  # in σ


@dataclass(frozen=True, eq=False)
class Response:
    """A Gaussian forecast: `bias` is caused by the data, `pull` by the priors. Both are fitted minus true."""

    covariance: Array
    bias: Array
    pull: Array

    def with_derived(self, gradient: Array) -> Response:
        """The same with derived parameters appended, by the chain rule with `gradient` (derived, parameters)."""
        chain = np.vstack([np.eye(len(self.bias)), gradient])
        return Response(chain @ self.covariance @ chain.T, chain @ self.bias, chain @ self.pull)

    @property
    def sigma(self) -> Array:
        """The marginal errors."""
        return np.sqrt(np.maximum(self.covariance.diagonal(), 0))


def unbounded_response(precision: Array, score: Array, pull: Array, names: Sequence[str]) -> Response:
    """Δθ = (F + Π)⁻¹ [JᵀC⁻¹δd + Π(μ − θ)], with `precision` F + Π, `score` JᵀC⁻¹δd and `pull` Π(μ − θ)."""
    fit = LinearFit.from_covariance(covariance_of(precision, names))
    return Response(fit.covariance, fit.bias(score), fit.bias(pull))


def bounded_response(precision: Array, score: Array, pull: Array, lower: Array, upper: Array) -> Response:
    """The moments of the same Gaussian between hard bounds, which are measured from the true point.

    The errors and the pull are those without the systematic, and the bias is how far it moves the mean.
    """
    clean, covariance = bounded_moments(precision, pull, lower, upper)
    shifted = bounded_moments(precision, pull + score, lower, upper)[0] if score.any() else clean
    return Response(covariance, shifted - clean, clean)


def exact_response(fisher: Array, score: Array, prior: Prior, point: Array) -> tuple[Response, Moments]:
    """The same for the likelihood's `fisher` at the true `point` times the exact prior; and the biased posterior."""
    clean, covariance = posterior_moments(Gaussian(fisher, np.zeros_like(score), point), prior)
    # A difference of sampled means would bury a small shift in noise.
    if score @ (linear := LinearFit.from_covariance(covariance).bias(score)) < _SMALL_SHIFT**2:
        biased = (clean + linear, covariance)
    else:
        biased = posterior_moments(Gaussian(fisher, score, point), prior)
    return Response(covariance, biased[0] - clean, clean - point), biased


def change_basis(covariance: Array, names: Sequence[str]) -> Array:
    """The Fisher matrix in the parameters `names`, whose joint `covariance` is given; all others are marginalised."""
    if modes_of(covariance).singular.any():
        raise FisherBiasError(
            f"{', '.join(names)} are not independent: one is fixed, or follows from the others. Leave it out."
        )
    return inverse(covariance)


def figure_of_merit(covariance: Array) -> float:
    """det(covariance)^(−1/n) for n parameters: 1/σ² for one, and det^(−1/2) for two."""
    return float(np.exp(-np.linalg.slogdet(covariance)[1] / len(covariance)))
