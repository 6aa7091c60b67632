"""The surrogate against exact CAMB at the points where answers lie, and its training where it is off."""

import numpy as np

from ..arrays import Array
from ..likelihood.pipeline import Outputs
from .emulation import Emulation
from .training import teach

# An error of ε σ in the model vector moves a result by up to about ε σ. This much is allowed everywhere.
_TOLERANCE = 0.06
# A result that is far out of the running may also be off by this share of its distance. At the extreme cosmologies of
# such fits CAMB itself jumps by 0.2% in P(k), which is over 1σ for a Stage-IV survey: no surrogate could do better.
_SLACK = 0.05
_FIRST_CHECKS = 4  # if this many of the least known points pass, the better known ones are trusted
_NEIGHBOURHOOD = 0.02  # of each prior's width: near enough to fix the slopes, on which a minimum's position depends


def verify(emulation: Emulation, points: Array, distances: Array) -> Array:
    """The surrogate's error in σ at each of `points` where it exceeds what is allowed, and 0 at the others.

    `distances` says by how many σ the result at each point is out of the running. The exact runs join the training,
    and so do neighbours of the points that fail.
    """
    misses = np.zeros(len(points))
    if not emulation.active or not len(points):
        return misses
    allowed = _TOLERANCE + _SLACK * distances
    order = np.argsort(-emulation.uncertainty(points) / allowed)
    cosmologies = points[order][:, emulation.exact.is_cosmological]
    first = order[np.sort(np.unique(cosmologies, axis=0, return_index=True)[1])[:_FIRST_CHECKS]]
    rest = np.setdiff1d(order, first)
    # Taken now, since the answers came from the surrogate as it is before the first exact run.
    emulated = emulation.cheap.evaluate(points)
    for rows in (first, rest):
        errors = _errors(emulation, emulated.select(rows), emulation.learn(points[rows]))
        misses[rows] = np.where(errors < allowed[rows], 0, errors)
        if not misses.any() or not rest.size:
            break
    if misses.any():
        _teach_around(emulation, points[misses > 0])
    return misses


def _errors(emulation: Emulation, emulated: Outputs, exact: Outputs) -> Array:
    """The distance in σ between two sets of outputs; infinite where either has failed."""
    model = emulation.model
    errors = np.linalg.norm(model.whiten(exact.vectors - emulated.vectors), axis=1)
    if model.joint.opaque:
        columns = [model.joint.names.index(name) for name in model.joint.opaque]
        errors += np.abs((exact.chi2 - emulated.chi2)[:, columns].sum(axis=1)) / 2
    return np.where(np.isnan(errors), np.inf, errors)


def _teach_around(emulation: Emulation, points: Array) -> None:
    generator, prior = np.random.default_rng(emulation.transfers), emulation.model.prior
    pool = points.repeat(16, axis=0)
    reach = _NEIGHBOURHOOD * emulation.exact.prior.width * emulation.exact.is_cosmological
    pool += reach * generator.uniform(-1, 1, pool.shape)
    size = len(prior.names)
    pool[:, :size] = np.clip(pool[:, :size], prior.lower, prior.upper)
    teach(emulation, pool, 2 * max(2, min(len(points), int(emulation.exact.is_slow.sum()))), generator)
