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
_CHECKS = 4  # if this many of the least known points pass, the better known ones are trusted
_FAR_OFF = 3  # times what is allowed. Up to here the baseline's slopes hold, and a run at the point itself is enough.
# In the emulator's units. So near to a run the baseline's remainder differs from that run's by under 0.02σ, even for
# Roman, and another run would show only CAMB's own noise.
_SAME_PLACE = 0.003
_NEIGHBOURHOOD = 0.02  # of each prior's width: near enough to fix the slopes, on which a minimum's position depends


def verify(emulation: Emulation, points: Array, distances: Array) -> Array:
    """The surrogate's error in σ at each of `points` where it exceeds what is allowed, and 0 at the others.

    `distances` says by how many σ the result at each point is out of the running. The exact runs join the training,
    and so do neighbours of the points that are far off.
    """
    if not emulation.active or not len(points):
        return np.zeros(len(points))
    allowed = _TOLERANCE + _SLACK * distances
    # Taken now, since the answers came from the surrogate as it is before the first exact run.
    emulated, errors = emulation.cheap.evaluate(points), np.zeros(len(points))
    rest = np.flatnonzero([emulation.is_beyond_table or not emulation.knows(x, _SAME_PLACE) for x in points])
    while rest.size:
        order = rest[np.argsort(-emulation.uncertainty(points[rest]) / allowed[rest])]
        cosmologies = points[order][:, emulation.exact.is_cosmological]
        rows = order[np.sort(np.unique(cosmologies, axis=0, return_index=True)[1])[:_CHECKS]]
        exact, latest = emulation.check(points[rows])
        errors[rows], rest = _errors(emulation, emulated.select(rows), exact), np.setdiff1d(rest, rows)
        if np.all(_errors(emulation, latest, exact) < allowed[rows]):
            break
    if rest.size and np.any(errors >= allowed):
        # The surrogate is now right at its least known points, and so can judge its former self at the others.
        errors[rest] = _errors(emulation, emulated.select(rest), emulation.cheap.evaluate(points[rest]))
    misses = np.where(errors < allowed, 0, errors)
    if (is_far_off := misses > (0 if emulation.is_beyond_table else _FAR_OFF * allowed)).any():
        _teach_around(emulation, points[is_far_off])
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
