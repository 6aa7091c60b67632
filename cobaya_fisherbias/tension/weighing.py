"""What posteriors say of one candidate, in the same form whether they come from data or from a chain."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import ndtr

from ..arrays import Array
from ..inference.draws import Sample
from ..inference.gaussian_mixture import fit_mixture
from ..inference.marginals import Marginal, marginal
from ..inference.prior import Prior
from ..inference.proposal import weighted_moments
from .densities import Measured


@dataclass(frozen=True, eq=False)
class Needed:
    """The posterior of a candidate's amplitudes given both sides: each one's `marginals`, and their `correlation`.

    `ln_likelihood` is ln ∫ exp(−Q/2) over all other parameters, at the amplitudes' modes and without their prior.
    """

    marginals: list[Marginal]
    correlation: Array
    ln_likelihood: Measured
    effective: float

    @classmethod
    def of(cls, sample: Sample, prior: Prior) -> Needed:
        """From a sample whose last parameters are the amplitudes, drawn under their `prior`."""
        points, weights = sample.points[:, -len(prior.names) :], sample.weights
        ranges = zip(points.T, prior.lower, prior.upper, strict=True)
        found = [marginal(column, weights, low, high, sample.effective) for column, low, high in ranges]
        modes, covariance = np.array([[each.mode for each in found]]), weighted_moments(points, weights)[1]
        ln_peak = (
            found[0].ln_peak if len(found) == 1 else fit_mixture(points, weights, sample.effective).ln_density(modes)[0]
        )
        # A density's peak is known about as well as its width.
        error = float(np.hypot(sample.ln_integral_error, (len(found) / sample.effective) ** 0.5))
        ln_likelihood = Measured(sample.ln_integral + ln_peak + prior.cost(modes)[0] / 2, error)
        sigma = np.sqrt(covariance.diagonal())
        return cls(found, covariance / np.outer(sigma, sigma), ln_likelihood, sample.effective)

    @property
    def amplitudes(self) -> Array:
        return np.array([each.mode for each in self.marginals])


@dataclass(frozen=True, eq=False)
class Freed:
    """With the amplitudes marginalised under their prior: the `tension` in σ, and ln B against no systematic, from
    both sides (`ln_evidence`) and from ours alone (`ln_evidence_data`).
    """

    tension: Measured
    ln_evidence: Measured
    ln_evidence_data: Measured


@dataclass(frozen=True, eq=False)
class Weighing:
    """The amplitudes `needed`, and the analysis with them `freed`, if they have a prior.

    With them fixed, the tension is `left`, the data fit worse by `misfit` in χ², and the observed mean has moved by
    −`shift`. `effective` is the size of the smallest sample. The numbers rest on the hypothesis at the points
    `visited`, and on the assumed model at those `fitted`.
    """

    needed: Needed
    freed: Freed | None
    left: Measured
    misfit: float
    shift: Array
    effective: float
    visited: list[Array]
    fitted: list[Array]


class Weigher(Protocol):
    """One candidate's posteriors. A second call goes on from the first one's samples."""

    def __call__(self, effective: float) -> Weighing:
        """From at least so many effective samples of each."""


def ln_norm(prior: Prior) -> Measured:
    """ln ∫ exp(−cost/2) of Gaussian priors, between their bounds."""
    low, high = (ndtr((end - prior.mean) / prior.sigma) for end in (prior.lower, prior.upper))
    return Measured(float(np.sum(np.log(np.sqrt(2 * np.pi) * prior.sigma * (high - low)))), 0.0)
