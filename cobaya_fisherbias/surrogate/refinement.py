"""CAMB's last word on a forecast or a fit: exact runs where its answer lies, along its weakest directions."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError
from ..inference.least_squares import Minimum, Objective, laplace, linearised
from .emulation import Emulation

# What may be left of the surrogate's error: in the errors as a share, and in the values in σ. Exact CAMB's own
# numerical noise is about as large.
ERROR_GOAL, SHIFT_GOAL = 0.007, 0.02
_RUNS_AT_A_TIME = 2  # not the number of cores, on which no result may depend
_WORTH_A_ROUND = 0.6  # earlier jobs' runs count as a check if they leave less than this share of the uncertainty
# The share of a correction of the errors that the remainder's curvature may have spoilt, after steps to one side and
# to both. Where that is too much, the next round takes the same steps the other way.
_BENT_ONE_SIDE, _BENT_BOTH_SIDES = 0.25, 0.05
_SPARE_ROUNDS = 6  # beyond those that probe every direction from both sides


@dataclass(frozen=True)
class Check:
    """What `runs` of exact CAMB showed: how far they changed the errors, as a share, and the values, in σ.

    The `_left` figures scale those changes to the directions that no run has probed.
    """

    runs: int
    error_change: float
    shift_change: float
    error_left: float
    shift_left: float

    @property
    def passed(self) -> bool:
        return self.error_left <= ERROR_GOAL and self.shift_left <= SHIFT_GOAL

    def report(self) -> dict[str, float]:
        """As a result holds it."""
        return {**asdict(self), "passed": self.passed}


class _Answer(NamedTuple):
    """A minimum or a linearisation, its `values` and errors, and the points 1σ away along its principal axes."""

    minimum: Minimum
    values: Array
    sigma: Array
    around: Array


def refine(
    emulation: Emulation, objective: Objective, first: Minimum, solve: Callable[[Array], Minimum] | None = None
) -> tuple[Minimum, Check]:
    """Train an active emulation until its error no longer matters to the posterior `objective` on it.

    `first` is the answer so far, and `solve` finds the minimum from a point near it. Without that the answer is the
    linear one at a fixed point, as in a forecast. Points are those of `emulation.exact`, or its first coordinates.
    """

    def answer_from(x: Array) -> _Answer:
        return _answer(emulation, objective, solve(x) if solve else linearised(objective, x), is_fit=bool(solve))

    answer, changes, learnt = _answer(emulation, objective, first, is_fit=bool(solve)), np.zeros(2), 0.0
    slow, to_mirror = int(emulation.exact.is_slow.sum()), None
    for round_ in range(slow + _SPARE_ROUNDS):
        before, probed = _variance(emulation, answer), None
        if round_ == 0:
            emulation.recall()
        if to_mirror is not None:
            centre = emulation.widened(answer.minimum.x[None])[0]
            emulation.learn(emulation.stepped(centre, centre - to_mirror))
        elif round_ or _variance(emulation, answer) > _WORTH_A_ROUND**2 * before:
            probed = _probe(emulation, answer, is_first=round_ == 0)
        learnt += max(before - _variance(emulation, answer), 0)
        last, answer = answer, answer_from(answer.minimum.x)
        change = _change(last, answer)
        changes = np.hypot(changes, change)
        # The process knows the error only up to a factor, which the changes so far have measured.
        left = changes * np.sqrt(_variance(emulation, answer) / max(learnt, 1e-300))
        # Once all directions are probed, what further runs change is the better measure.
        if round_ * _RUNS_AT_A_TIME >= slow:
            left = np.minimum(left, change)
        bent = change[0] * (_BENT_BOTH_SIDES if probed is None else _BENT_ONE_SIDE)
        check = Check(emulation.transfers, *map(float, (*changes, max(left[0], bent), left[1])))
        if check.passed:
            break
        to_mirror = probed if bent > ERROR_GOAL and probed is not None and len(probed) else None
    return answer.minimum, check


def _answer(emulation: Emulation, objective: Objective, minimum: Minimum, *, is_fit: bool) -> _Answer:
    prior, x = objective.prior, minimum.x
    mean, covariance = laplace(minimum, prior)
    sigma = np.sqrt(np.abs(covariance.diagonal()))
    index = np.flatnonzero(emulation.exact.is_cosmological[: len(x)] & (prior.upper > prior.lower))
    width = prior.width[index]
    variances, axes = np.linalg.eigh(covariance[np.ix_(index, index)] / np.outer(width, width))
    moves = np.zeros((len(index), len(x)))
    moves[:, index] = (axes * np.sqrt(np.abs(variances))).T * width
    around = np.clip(np.vstack([x + moves, x - moves]), prior.lower, prior.upper)
    return _Answer(minimum, x if is_fit else mean, sigma, emulation.widened(around))


def _variance(emulation: Emulation, answer: _Answer) -> float:
    """The emulator's own variance over the posterior, as far as it exceeds the noise of a run."""
    excess = emulation.uncertainty(answer.around) ** 2 - emulation.source.emulator.resolution**2
    return float(np.maximum(excess, 1e-16).sum())


def _change(before: _Answer, after: _Answer) -> Array:
    """The largest change of an error, as a share, and of a value, in σ."""
    varies = (after.sigma > 0) & (before.sigma > 0)
    errors = np.abs(after.sigma - before.sigma)[varies] / after.sigma[varies]
    return np.array([errors.max(), (np.abs(after.values - before.values)[varies] / after.sigma[varies]).max()])


def _probe(emulation: Emulation, answer: _Answer, *, is_first: bool) -> Array:
    """Run CAMB at the answer, unless a run lies there, and along the directions that are least known.

    Returns the points that lie a step away.
    """
    exact, centre = emulation.exact, emulation.widened(answer.minimum.x[None])
    is_new = not emulation.knows(centre[0])
    points = [centre, emulation.stencil(centre[0])] if is_new else []
    candidates = answer.around[(answer.around != centre)[:, exact.is_slow].any(axis=1)]
    bases = centre if is_new or not len(candidates) else centre[:0]
    # Parameters that need no new transfer functions cost little, so all are probed, and beside the other runs.
    is_fast = exact.is_cosmological & ~exact.is_slow & np.ptp(answer.around, axis=0).astype(bool)
    inwards = np.diag(np.where(exact.prior.upper - centre[0] > centre[0] - exact.prior.lower, 1.0, -1.0))
    fast = emulation.stepped(centre[0], inwards[is_fast & is_first & (not emulation.is_beyond_table)])
    if len(candidates):
        given = np.vstack([centre, *points, fast])
        moves = emulation.least_known(candidates, _RUNS_AT_A_TIME - is_new, given) - centre
        weakest = emulation.stepped(centre[0], np.vstack([moves[0], -moves[0]]) if emulation.is_beyond_table else moves)
        points, bases = [*points, weakest], np.vstack([bases, weakest])
    for index, step in enumerate(fast - centre):
        base = bases[index % len(bases)]
        # A base may have moved that way already, and be near the bound.
        points.append(base + step if exact.prior.region.contains((base + step)[None])[0] else centre + step)
    if points and np.isnan(emulation.learn(np.vstack(points)).chi2[0]).any() and is_new:
        raise FisherBiasError(
            f"CAMB fails at the best fit: {exact.structure.pipeline.cause_of_failure(exact.inputs(centre[0]))}. "
            "Narrow the priors to where it works."
        )
    probed = np.vstack([centre, *points])
    return probed[(probed != centre).any(axis=1)]
