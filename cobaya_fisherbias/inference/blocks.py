"""The data of one Gaussian likelihood, and the algebra of the offsets that it marginalises over."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from .gaussian import inverse


@dataclass(frozen=True, eq=False)
class Block:
    """One likelihood's `data` (n,), the map that whitens vectors along their last axis, and `sigma` (n,), the standard
    deviation of data − model. `covariance` makes the matrix (n, n), whose inverse gives the same χ².
    """

    data: Array
    whiten: Callable[[Array], Array]
    sigma: Array
    covariance: Callable[[], Array]


def precision_block(data: Array, precision: Array) -> Block:
    """Data (n,) with χ² = rᵀ P r, for the residual r and the `precision` P (n, n)."""
    factor = np.linalg.cholesky(precision)
    return Block(
        data, lambda vectors: vectors @ factor, np.sqrt(inverse(precision).diagonal()), lambda: inverse(precision)
    )


class FreeOffsets:
    """Data whose likelihood marginalises over the amplitudes of `templates` T (n, k), under a flat prior.

    With the positive definite `precision` P (n, n), the amplitudes that fit a residual r best are (TᵀPT)⁻¹TᵀP r.
    What they leave of r has the covariance P⁻¹ − T (TᵀPT)⁻¹Tᵀ, and its χ² is the likelihood's, up to a constant.
    """

    def __init__(self, data: Array, precision: Array, templates: Array):
        self._data, self._precision, self._templates = data, precision, templates
        self._amplitude_covariance = inverse(templates.T @ precision @ templates)
        self._to_amplitudes = self._amplitude_covariance @ templates.T @ precision

    def fitted(self, model: Array) -> Array:
        """The `model` (n,) plus the offsets that fit the data best, so that the two can be compared point by point."""
        return model + self._templates @ (self._to_amplitudes @ (self._data - model))

    def block(self) -> Block:
        """The whitening is blind to the templates, and the errors are those of data − `fitted`."""
        factor = np.linalg.cholesky(self._precision)
        blind = factor - self._to_amplitudes.T @ (self._templates.T @ factor)
        absorbed = np.sum(self._templates @ self._amplitude_covariance * self._templates, axis=1)
        variance = inverse(self._precision).diagonal() - absorbed
        return Block(self._data, lambda vectors: vectors @ blind, np.sqrt(variance), lambda: inverse(self._precision))


def with_offset_restored(precision: Array) -> Array:
    """A positive definite precision matrix that gives this singular one once a common offset is marginalised over.

    The matrix no longer says how the offset was weighted, and χ² does not depend on that. Adding w wᵀ/Σw makes the best
    offset the mean of the residuals with the weights w, for which we take the diagonal.
    """
    weights = precision.diagonal()
    return precision + np.outer(weights, weights) / weights.sum()
