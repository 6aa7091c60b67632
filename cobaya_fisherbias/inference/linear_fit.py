"""The Fisher bias: how a fit responds, to first order, to a change of the data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError
from .gaussian import SINGULAR, modes_of

_NEGLIGIBLE = 1e-3  # the share of a variance that may lie along unconstrained directions


@dataclass(frozen=True, eq=False)
class LinearFit:
    """Some quantities q(θ), with gradient G, in a fit whose parameters θ have the posterior covariance Σ.

    A change δd of the data moves them by Δq = G Σ s, with the score s = JᵀC⁻¹δd. That is fitted minus true.
    `covariance` is G Σ Gᵀ, and `gain` is G Σ, shape (quantities, parameters).
    """

    covariance: Array
    gain: Array

    @classmethod
    def from_covariance(cls, covariance: Array, gradient: Array | None = None) -> LinearFit:
        """From Σ, which may allow for bounds, and G (quantities, parameters). Without G the quantities are θ."""
        if gradient is None:
            return cls(covariance, covariance)
        return cls(gradient @ covariance @ gradient.T, gradient @ covariance)

    @classmethod
    def from_precision(cls, precision: Array, gradient: Array, names: Sequence[str], free: Array) -> LinearFit:
        """From Σ⁻¹ = F + Π, for the quantities `names`, with only the parameters in the mask `free` fitted.

        Directions that nothing constrains are harmless only if those quantities do not change along them, as when
        galaxy bias and shear calibration trade off exactly. Otherwise there is no answer.
        """
        precision, gain = precision[np.ix_(free, free)], np.zeros(gradient.shape)
        scale, values, vectors, singular = modes_of(precision)
        along = (gradient[:, free] / scale) @ vectors
        weighted = along[:, ~singular] / values[~singular]
        covariance = weighted @ along[:, ~singular].T
        least_omitted = np.sum(along[:, singular] ** 2, axis=1) / SINGULAR
        is_blind = gradient[:, free][:, precision.diagonal() <= 0].any(axis=1)
        if (loose := (least_omitted > _NEGLIGIBLE * covariance.diagonal()) | is_blind).any():
            raise FisherBiasError(f"these data do not constrain {', '.join(np.compress(loose, names))}")
        gain[:, free] = weighted @ vectors[:, ~singular].T / scale
        return cls(covariance, gain)

    @property
    def sigma(self) -> Array:
        """The quantities' marginal errors."""
        return np.sqrt(self.covariance.diagonal())

    def bias(self, score: Array) -> Array:
        """Δq for a score (parameters,), or for one in each column. A prior's pull Π(μ − θ) is a score too."""
        return self.gain @ score
