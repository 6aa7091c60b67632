"""A Gaussian-process emulator of many smooth outputs."""

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.linalg.blas import dtrsv
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from ..arrays import Array

_DISCARDED_RMS = 2e-6
_MOST_COMPONENTS = 120
# The outputs are far from independent. They count as this many against the prior on the length scales.
_INDEPENDENT_OUTPUTS = 4


class Emulator:
    """A linear trend plus a squared-exponential process, shared by the outputs' principal components.

    `inputs` (runs, d) should be scaled so that the outputs bend over distances near 1. Close to its runs the
    process acts as a polynomial of whatever order they support; far away the trend remains.
    """

    def __init__(self, inputs: Array, outputs: Array, hyper: Array | None = None, *, tune: bool = True):
        self._origin = inputs.mean(axis=0)
        x = inputs - self._origin
        design = np.column_stack([np.ones(len(x)), x])
        trend = np.linalg.lstsq(design, outputs, rcond=1e-7)[0]
        residual = outputs - design @ trend
        gram = residual @ residual.T / outputs.shape[1]
        self.hyper = np.append(np.zeros(x.shape[1]), np.log(1e-9)) if hyper is None else hyper
        if tune and len(x) > x.shape[1] + 2 and gram.trace() > 1e-20:
            self.hyper = _tune(x, _typical_gram(x, residual, self.hyper), self.hyper)
        self._lengths = np.exp(self.hyper[:-1])
        self._x = x / self._lengths
        self._factor = np.asfortranarray(
            np.linalg.cholesky(_kernel(self._x, self._x) + np.exp(self.hyper[-1]) * np.eye(len(x)))
        )
        values, vectors = np.linalg.eigh(gram)
        kept = min(int(np.sum(np.cumsum(np.maximum(values, 0)) > len(x) * _DISCARDED_RMS**2)), _MOST_COMPONENTS)
        leading = vectors[:, len(x) - kept :]
        self._weights = cho_solve((self._factor, True), leading)
        self._basis = np.vstack([trend, leading.T @ residual])

    def _scaled(self, inputs: Array) -> Array:
        return (inputs - self._origin) / self._lengths

    def __call__(self, inputs: Array) -> Array:
        """The outputs at `inputs` (k, d)."""
        similar = _kernel(self._scaled(inputs), self._x)
        return np.column_stack([np.ones(len(inputs)), inputs - self._origin, similar @ self._weights]) @ self._basis

    def _explained(self, inputs: Array) -> Array:
        similar = _kernel(self._x, self._scaled(inputs))
        if len(inputs) == 1:
            return dtrsv(self._factor, similar[:, 0], lower=1)[:, None]
        return solve_triangular(self._factor, similar, lower=True, check_finite=False)

    def uncertainty(self, inputs: Array) -> Array:
        """The process's standard deviation, from 0 at a run to 1 far from all."""
        return np.sqrt(np.maximum(1 - np.sum(self._explained(inputs) ** 2, axis=0), 1e-16))

    def most_informative(self, inputs: Array, count: int) -> list[int]:
        """The rows of `inputs` that are least known, each given those picked before it."""
        scaled, explained = self._scaled(inputs), self._explained(inputs)
        variance, picked = 1 - np.sum(explained**2, axis=0), []
        for _ in range(min(count, len(inputs))):
            picked.append(best := int(np.argmax(variance)))
            column = _kernel(scaled, scaled[best, None])[:, 0] - explained.T @ explained[:, best]
            column /= np.sqrt(max(variance[best], 0) + np.exp(self.hyper[-1]))
            explained, variance = np.vstack([explained, column]), variance - column**2
            variance[picked] = -np.inf
        return picked


def _kernel(a: Array, b: Array) -> Array:
    return np.exp(-0.5 * cdist(a, b, "sqeuclidean"))


def _typical_gram(x: Array, residual: Array, hyper: Array) -> Array:
    """The outputs' Gram matrix, with the rougher half scaled down to the rest.

    Some outputs have jumps, such as halofit where it sets in at high z. They would pass for noise in all.
    """
    scaled = x / np.exp(hyper[:-1])
    factor = np.linalg.cholesky(_kernel(scaled, scaled) + 1e-9 * np.eye(len(x)))
    roughness = np.linalg.norm(solve_triangular(factor, residual, lower=True), axis=0)
    limit = np.median(roughness[roughness > 1e-6 * roughness.max()])
    typical = residual * (limit / np.maximum(roughness, limit))
    return typical @ typical.T / typical.shape[1]


def _tune(x: Array, gram: Array, start: Array) -> Array:
    """ln(length scales) and ln(noise variance) of the highest marginal likelihood, with the amplitude profiled."""
    size = len(x)
    squares = (x.T[:, :, None] - x.T[:, None, :]) ** 2
    centre = np.append(np.zeros(x.shape[1]), np.log(1e-9))
    spread = np.append(np.full(x.shape[1], 0.7), 4.0)

    def loss(hyper: Array) -> tuple[float, Array]:
        rates, noise = np.exp(-2 * hyper[:-1]), np.exp(hyper[-1])
        kernel = np.exp(-0.5 * np.tensordot(rates, squares, 1))
        factor = np.linalg.cholesky(kernel + noise * np.eye(size))
        precision = cho_solve((factor, True), np.eye(size), check_finite=False)
        projected = precision @ gram
        fit = max(projected.trace(), 1e-300)
        slope = precision - size / fit * projected @ precision
        gradient = np.append(rates * np.tensordot(squares, slope * kernel, 2), noise * slope.trace())
        value = size * np.log(fit) + 2 * np.log(factor.diagonal()).sum()
        penalty = (hyper - centre) / spread
        return (
            (_INDEPENDENT_OUTPUTS * value + penalty @ penalty) / size,
            (_INDEPENDENT_OUTPUTS * gradient + 2 * penalty / spread) / size,
        )

    # Where the noise drowns all curvature the loss is flat, and a descent from there would stay.
    starts = [start, *(np.append(start[:-1], np.log(noise)) for noise in (1e-11, 1e-8))]
    start = min(starts, key=lambda hyper: loss(hyper)[0])
    bounds = [(-3, 3)] * x.shape[1] + [(np.log(1e-12), np.log(1e-3))]
    return minimize(loss, start, jac=True, bounds=bounds, method="L-BFGS-B", options={"maxfun": 25, "ftol": 1e-4}).x
