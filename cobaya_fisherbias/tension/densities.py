"""The two sides as densities in the compared parameters, and the tension between them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from ..arrays import Array
from ..formats.posteriors import Posterior
from ..inference.draws import Sample
from ..inference.gaussian import inverse
from ..inference.gaussian_mixture import GaussianMixture, fit_mixture
from ..inference.proposal import effective_size
from ..inference.tension_measures import parameter_shift, parameter_shift_error

_LAST_SAMPLES = 10  # with fewer beyond it, a tail's mass is not known to a third
_DECIDING = 0.25  # of the variance along the shift: a heavy tail sets a tension even if its side is the narrower


class Measured(NamedTuple):
    """A `value` and its Monte Carlo `error`."""

    value: float
    error: float

    def minus(self, other: Measured) -> Measured:
        """The difference from an independent one."""
        return Measured(self.value - other.value, float(np.hypot(self.error, other.error)))


@dataclass(frozen=True, eq=False)
class Side:
    """A `density`, and the `effective` number of samples behind it, which is infinite for a Gaussian that was given."""

    density: GaussianMixture
    effective: float = np.inf

    @classmethod
    def of_samples(cls, points: Array, weights: Array) -> Side:
        """From weighted points (m, compared)."""
        return cls(fit_mixture(points, weights), effective_size(weights))

    @classmethod
    def of_records(cls, sample: Sample) -> Side:
        """From a sample whose records are the compared parameters."""
        return cls(fit_mixture(sample.records, sample.weights, sample.effective), sample.effective)

    @classmethod
    def of(cls, posterior: Posterior, names: Sequence[str]) -> Side:
        """Somebody's result in these parameters."""
        if posterior.samples is None or posterior.weights is None:
            return cls(GaussianMixture.single(*posterior.marginal(names)))
        return cls.of_samples(posterior.samples[:, [posterior.names.index(name) for name in names]], posterior.weights)


def as_residuals(density: GaussianMixture, points: Array) -> Array:
    """Residuals (m, n) at points (m, n), whose squares sum to 2 (`ln_bound` − ln density)."""
    if len(density.weights) == 1:
        return density.whitened(points)[0]
    with np.errstate(invalid="ignore"):  # where the model has failed
        excess = np.maximum(2 * (ln_bound(density) - density.ln_density(points)), 0)
    return np.pad(np.sqrt(excess)[:, None], [(0, 0), (0, density.size - 1)])


def ln_bound(density: GaussianMixture) -> float:
    """What the ln density nowhere exceeds."""
    return float(np.logaddexp.reduce(density.ln_peaks))


def pooled_effective(observed: Side, reference: Side) -> float:
    """The effective samples of their difference: each side counts by its share of the variance."""
    own, theirs = (side.density.moments()[1] for side in (observed, reference))
    share = np.trace(inverse(own + theirs) @ own) / len(own)
    return float(1 / max(share / observed.effective + (1 - share) / reference.effective, 1e-300))


def extrapolated(sigma: float, chain: Side, other: Side) -> float:
    """By how many σ a tension lies beyond the last samples of a `chain`, if its tail decides and is not Gaussian."""
    (mean, own), (other_mean, theirs) = (side.density.moments() for side in (chain, other))
    along = inverse(own + theirs) @ (mean - other_mean)
    if len(chain.density.weights) == 1 or along @ own @ along < _DECIDING * along @ (own + theirs) @ along:
        return 0.0
    return max(sigma + float(ndtri(_LAST_SAMPLES / chain.effective / 2)), 0.0)


def shift_between(observed: Side, reference: Side, at_zero: Measured | None = None) -> Measured:
    """The parameter shift in σ. `at_zero` is the ln density of their difference there, if that has been measured."""
    sigma = parameter_shift(observed.density.minus(reference.density), at_zero.value if at_zero else None)
    of_observed, of_reference = (
        pooled_effective(*sides) for sides in ((observed, Side(reference.density)), (Side(observed.density), reference))
    )
    own = parameter_shift_error(sigma, of_observed, at_zero.error if at_zero else None)
    return Measured(sigma, float(np.hypot(own, parameter_shift_error(sigma, of_reference))))


@dataclass(frozen=True, eq=False)
class Tension:
    """The four `measures` by name, of the `observed` and the `reference` side. `shown` is the former for a figure."""

    measures: dict[str, Measured]
    observed: Side
    reference: Side
    shown: Posterior | None

    @property
    def sigma(self) -> float:
        """The headline."""
        return self.measures["parameter_shift"].value

    def alone(self, index: int) -> float:
        """The parameter shift in one of the compared parameters."""
        difference = self.observed.density.minus(self.reference.density)
        return self.sigma if difference.size == 1 else parameter_shift(difference.marginal([index]))
