"""A Gaussian-process emulator of many smooth outputs."""

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from ..arrays import Array

_DISCARDED_RMS = 2e-6
_MOST_COMPONENTS = 120
# The outputs are far from independent. They count as this many against the prior on the length scales.
_INDEPENDENT_OUTPUTS = 4
_OFFSET_VARIANCE = 10.0  # against 1 for the slopes and the bends: whatever all runs share is taken as it is
_SMOOTHED = 0.1  # of the finest step: averaging over this distance loses half a percent of a slope
_RUNS_TO_TUNE = 6  # for each input; with fewer, noise would pass for short length scales
_NOISE_RANGE = (1e-11, 1e-3)  # of the noise's variance over the process's


class Emulator:
    """A process with a constant, a linear and a squared-exponential part, shared by the outputs' principal components.

    `inputs` (runs, d) should be scaled so that the outputs bend over distances near 1. Close to its runs the
    process acts as a polynomial of whatever order they support; far away a trend remains. Runs that differ by less than
    the rms `noise` are averaged, but never across the `finest` step.
    `hyper` holds ln(length scales) and ln(noise variance) from an earlier tuning.
    """

    def __init__(
        self,
        inputs: Array,
        outputs: Array,
        hyper: Array | None = None,
        *,
        tune: bool = True,
        noise: float = 0,
        finest: float = np.inf,
    ):
        self._origin, mean = inputs.mean(axis=0), outputs.mean(axis=0)
        self._x, spread = inputs - self._origin, outputs - mean
        gram = spread @ spread.T / outputs.shape[1]
        guess = np.append(np.zeros(inputs.shape[1]), np.log(_NOISE_RANGE[0]))
        if gram.trace() > 1e-20 and (tune or hyper is None):
            typical = _typical_gram(self._x, spread)
            guess[-1] = np.log(min(_noise_share(self._x, typical, noise), (_SMOOTHED * finest) ** 2))
            if tune and len(inputs) > _RUNS_TO_TUNE * inputs.shape[1]:
                hyper = _tune(self._x, typical, guess if hyper is None else hyper, guess)
        self.hyper = hyper
        self._lengths, self._noise = np.split(np.exp(guess if hyper is None else hyper), [-1])
        self._factor = np.linalg.cholesky(self._covariance(self._x, self._x) + self._noise * np.eye(len(inputs)))
        values, vectors = np.linalg.eigh(gram)
        kept = min(int(np.sum(np.cumsum(np.maximum(values, 0)) > len(inputs) * _DISCARDED_RMS**2)), _MOST_COMPONENTS)
        leading = vectors[:, len(inputs) - kept :]
        self._weights = cho_solve((self._factor, True), leading)
        self._basis = np.vstack([mean, leading.T @ spread])
        # The first run is where a mock was made, so it is kept to the last digit.
        self._basis[0] += outputs[0] - self(inputs[:1])[0]

    def _covariance(self, a: Array, b: Array) -> Array:
        return _trend(a, b) + _bends(a / self._lengths, b / self._lengths)

    def __call__(self, inputs: Array) -> Array:
        """The outputs at `inputs` (k, d)."""
        similar = self._covariance(inputs - self._origin, self._x)
        return np.column_stack([np.ones(len(inputs)), similar @ self._weights]) @ self._basis

    def _explained(self, x: Array) -> tuple[Array, Array]:
        """What the runs say of each centred point, shape (runs, points), and the variance that remains there."""
        explained = solve_triangular(self._factor, self._covariance(self._x, x), lower=True, check_finite=False)
        return explained, _OFFSET_VARIANCE + 1 + np.sum(x**2, axis=1) - np.sum(explained**2, axis=0)

    def uncertainty(self, inputs: Array) -> Array:
        """The process's standard deviation: at most `resolution` at a run, and about the distance from a lone one."""
        return np.sqrt(np.maximum(self._explained(inputs - self._origin)[1], 1e-16))

    @property
    def resolution(self) -> float:
        """The noise of one run, in the units of `uncertainty`."""
        return float(np.sqrt(self._noise[0]))

    def most_informative(self, inputs: Array, count: int, given: int = 0, weights: Array | float = 1.0) -> list[int]:
        """The `count` rows of `inputs` that are least known, each given those before it and the first `given` rows.

        Each row's uncertainty counts by its weight.
        """
        x, picked = inputs - self._origin, []
        explained, variance = self._explained(x)
        for row in range(min(given + count, len(inputs))):
            picked.append(best := row if row < given else int(np.argmax(variance * weights**2)))
            column = self._covariance(x, x[best, None])[:, 0] - explained.T @ explained[:, best]
            column /= np.sqrt(max(variance[best], 0) + self._noise)
            explained, variance = np.vstack([explained, column]), variance - column**2
            variance[picked] = -np.inf
        return picked[given:]


def _trend(a: Array, b: Array) -> Array:
    return _OFFSET_VARIANCE + a @ b.T


def _bends(a: Array, b: Array) -> Array:
    return np.exp(-0.5 * cdist(a, b, "sqeuclidean"))


def _noise_share(x: Array, gram: Array, noise: float) -> float:
    """The variance of `noise` over that of the process, as the runs suggest it."""
    share, kernel = _NOISE_RANGE[1], _trend(x, x) + _bends(x, x)
    for _ in range(3):
        variance = np.linalg.solve(kernel + share * np.eye(len(x)), gram).trace() / max(len(x) - 1, 1)
        share = float(np.clip(noise**2 / variance, *_NOISE_RANGE)) if variance > 0 else _NOISE_RANGE[0]
    return share


def _typical_gram(x: Array, spread: Array) -> Array:
    """The outputs' Gram matrix, with the rougher half scaled down to the rest.

    Some outputs have jumps, such as halofit where it sets in at high z. They would pass for noise in all.
    """
    factor = np.linalg.cholesky(_trend(x, x) + _bends(x, x) + 1e-8 * np.eye(len(x)))
    roughness = np.linalg.norm(solve_triangular(factor, spread, lower=True), axis=0)
    limit = np.median(roughness[roughness > 1e-6 * roughness.max()])
    typical = spread * (limit / np.maximum(roughness, limit))
    return typical @ typical.T / typical.shape[1]


def _tune(x: Array, gram: Array, start: Array, centre: Array) -> Array:
    """ln(length scales) and ln(noise variance) of the highest marginal likelihood, with the amplitude profiled.

    Their prior peaks at `centre`, whose noise is also the least.
    """
    size, trend = len(x), _trend(x, x)
    squares = (x.T[:, :, None] - x.T[:, None, :]) ** 2
    spread = np.append(np.full(x.shape[1], 0.7), 4.0)

    def loss(hyper: Array) -> tuple[float, Array]:
        rates, noise = np.exp(-2 * hyper[:-1]), np.exp(hyper[-1])
        bends = np.exp(-0.5 * np.tensordot(rates, squares, 1))
        factor = np.linalg.cholesky(trend + bends + noise * np.eye(size))
        precision = cho_solve((factor, True), np.eye(size), check_finite=False)
        projected = precision @ gram
        fit = max(projected.trace(), 1e-300)
        slope = precision - size / fit * projected @ precision
        gradient = np.append(rates * np.tensordot(squares, slope * bends, 2), noise * slope.trace())
        value = size * np.log(fit) + 2 * np.log(factor.diagonal()).sum()
        penalty = (hyper - centre) / spread
        return (
            (_INDEPENDENT_OUTPUTS * value + penalty @ penalty) / size,
            (_INDEPENDENT_OUTPUTS * gradient + 2 * penalty / spread) / size,
        )

    # Where the noise drowns all curvature the loss is flat, and a descent from there would stay.
    start = min([start, centre, np.append(start[:-1], centre[-1])], key=lambda hyper: loss(hyper)[0])
    bounds = [(-3, 3)] * x.shape[1] + [(centre[-1], np.log(_NOISE_RANGE[1]))]
    return minimize(loss, start, jac=True, bounds=bounds, method="L-BFGS-B", options={"maxfun": 25, "ftol": 1e-4}).x
