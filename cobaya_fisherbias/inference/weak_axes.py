"""A noisy function's slopes along the posterior's weakest axes, averaged over many points.

A slope along such an axis is a small difference of large slopes along single parameters, so their noise dominates it.
Along the axis itself the function changes little, and the steps can be long enough to drown the noise.
"""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from .differences import Function
from .prior import Prior

# In σ for each σ along an axis. About a third of a noise vector lies along the axis's own signal, so this leaves 0.3%.
_NOISE_GOAL = 0.01
_PAIRS = 4  # of points to both sides, to which an odd cubic is fitted, and as a check an odd quintic
_SHARES = np.arange(1, _PAIRS + 1) / _PAIRS
_TO_SLOPE, _TO_CHECK = (np.linalg.pinv(_SHARES[:, None] ** np.arange(1, degree + 1, 2))[0] / 2 for degree in (3, 5))
# The outermost points lie at most so many σ away, and this share of the priors' widths. A cubic holds that far.
_MOST_SIGMA, _MOST_WIDTH = 2.0, 0.15
_LEAST_GAIN = 2  # an axis that has no room to cut its noise by this factor is left as it is


@dataclass(frozen=True, eq=False)
class WeakAxes:
    """The `slopes` (outputs, axes) along `moves` (axes, parameters). `duals` (axes, parameters) pick each axis out of
    a change of the parameters, and are blind to the other principal axes. `check` holds the slopes of another fit.
    """

    moves: Array
    duals: Array
    slopes: Array
    check: Array

    def corrected(self, jacobian: Array, *, by_check: bool = False) -> Array:
        """A Jacobian (outputs, parameters) with these slopes in place of its own."""
        return jacobian + ((self.check if by_check else self.slopes) - jacobian @ self.moves.T) @ self.duals


def weak_axes(
    function: Function, point: Array, prior: Prior, covariance: Array, steps: Array, noise: Array, share: float = 1.0
) -> WeakAxes:
    """Measure the principal axes along which differences with these `steps` are too noisy.

    `noise` (parameters,) is the jump in σ that a change of each parameter may cause in the outputs. `covariance` is
    that of the first, fitted parameters. No point leaves the bounds or walls of `prior`. The steps have this `share`
    of their usual length.
    """
    room = np.minimum(point - prior.lower, prior.upper - point)
    index = np.flatnonzero(((noise > 0) & (room >= 2 * steps))[: len(covariance)])
    width = prior.width[index]
    variances, axes = np.linalg.eigh(covariance[np.ix_(index, index)] / np.outer(width, width))
    moves, duals = np.zeros((2, len(index), len(point)))
    sigma = np.sqrt(np.abs(variances))[:, None]
    moves[:, index], duals[:, index] = axes.T * sigma * width, axes.T / sigma / width
    noise_before = np.linalg.norm(moves * noise / steps, axis=1)
    noise_at_sigma = noise.max() * np.linalg.norm(_TO_SLOPE) * 2**0.5
    reach = np.minimum(min(noise_at_sigma / _NOISE_GOAL, _MOST_SIGMA), _MOST_WIDTH / sigma[:, 0])
    reach = np.minimum(reach, np.min(room / np.maximum(np.abs(moves), 1e-300), axis=1))
    reach *= np.min([prior.region.allowed_share(point, point + s * reach[:, None] * moves) for s in (1, -1)], axis=0)
    is_wanted = (noise_before > _NOISE_GOAL) & (noise_before * reach > _LEAST_GAIN * noise_at_sigma)
    reach *= share
    moves, duals = (moves * reach[:, None])[is_wanted], (duals[is_wanted] / reach[is_wanted, None])
    offsets = (np.append(_SHARES, -_SHARES)[None, :, None] * moves[:, None]).reshape(-1, len(point))
    outputs = function(np.clip(np.vstack([point, point + offsets]), prior.lower, prior.upper))
    around = outputs[1:].reshape(len(moves), 2, _PAIRS, outputs.shape[1])
    odd = around[:, 0] - around[:, 1]
    # The model may fail so far out, as CAMB does at w + wa > 0. The short steps then stand.
    is_known = np.isfinite(odd).all(axis=(1, 2))
    return WeakAxes(moves[is_known], duals[is_known], (_TO_SLOPE @ odd[is_known]).T, (_TO_CHECK @ odd[is_known]).T)
