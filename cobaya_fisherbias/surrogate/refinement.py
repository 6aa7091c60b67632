"""CAMB's last word on a forecast or a fit: exact runs where its answer lies, along its weakest directions."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError
from ..inference.least_squares import Minimum, Objective, laplace, linearised
from ..output.tables import runs_text
from .emulation import Emulation

# What may be left of the surrogate's error: in the errors as a share, and in the values in σ. Exact CAMB's own
# numerical noise is about as large.
ERROR_GOAL, SHIFT_GOAL = 0.007, 0.02
_MOST_ERROR, _MOST_SHIFT = 0.015, 0.05  # the accuracy that the manual states
_RUNS_AT_A_TIME = 2  # not the number of cores, on which no result may depend
_WORTH_A_ROUND = 0.6  # earlier jobs' runs count as a check if they leave less than this share of the uncertainty
# The share of a correction of the errors that the remainder's curvature may have spoilt, after steps to one side and
# to both. Where that is too much, the next round takes the same steps the other way.
_BENT_ONE_SIDE, _BENT_BOTH_SIDES = 0.25, 0.05
_FASTEST_FALL = 0.1  # a round that changes less than this share of what the last one did is quiet by chance
_NO_ROOM = 0.1  # in σ: a step that a bound cuts this short would teach mostly noise
_UNPROBED = 0.7  # of a step's length: beside a lone run the uncertainty is 1.4 lengths, and after a probe far less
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

    @property
    def has_failed(self) -> bool:
        """Whether so much is left that CAMB alone, with its noise, is the better source."""
        return self.error_left > _MOST_ERROR or self.shift_left > _MOST_SHIFT

    @property
    def handing_over(self) -> str:
        """The notice of a job that goes on without the surrogate, since this check has failed."""
        return (
            f"After {runs_text(self.runs)} the surrogate had not settled here, so this result is from CAMB alone, as "
            "with --exact."
        )

    def report(self) -> dict[str, float]:
        """As a result holds it."""
        return {**asdict(self), "passed": self.passed}


class _Answer(NamedTuple):
    """A minimum or a linearisation, its `values` and errors, and points `around` it, a step away along its principal
    axes. `reach` is the share of each step that makes 1σ.
    """

    minimum: Minimum
    values: Array
    sigma: Array
    around: Array
    reach: Array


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
    slow, to_mirror, change, noise = int(emulation.exact.is_slow.sum()), None, np.zeros(2), 0.0
    for round_ in range(slow + _SPARE_ROUNDS):
        before, probed = _variance(emulation, answer), None
        centre = emulation.widened(answer.minimum.x[None])[0]
        if round_ == 0:
            emulation.recall(centre[None])
        # Beyond the table every run at an answer comes with steps to both sides of it.
        is_surrounded = emulation.is_beyond_table and emulation.knows(centre)
        is_recalled = not round_ and _variance(emulation, answer) <= _WORTH_A_ROUND**2 * before
        if to_mirror is not None:
            _run(emulation, centre, emulation.stepped(centre, centre - to_mirror))
        elif not is_recalled or len(_unprobed_fast(emulation, answer)):
            probed = _probe(emulation, answer)
        learnt += max(before - _variance(emulation, answer), 0)
        last, answer = answer, answer_from(answer.minimum.x)
        before_last, change = change, _change(last, answer)
        changes, noise = np.hypot(changes, change), np.hypot(noise, change[0] * is_surrounded)
        # The process knows the error only up to a factor, which the changes so far have measured.
        left = changes * np.sqrt(_variance(emulation, answer) / max(learnt, 1e-300))
        # Once all directions are probed, what further runs change is the better measure.
        if is_surrounded or round_ * _RUNS_AT_A_TIME >= slow:
            left = np.minimum(left, np.maximum(change, _FASTEST_FALL * before_last))
        bent = change[0] * (_BENT_BOTH_SIDES if probed is None else _BENT_ONE_SIDE)
        check = Check(emulation.transfers, *map(float, (*changes, max(left[0], bent), left[1])))
        if check.passed:
            break
        to_mirror = probed if bent > ERROR_GOAL and probed is not None and len(probed) else None
    # What runs changed of an answer that exact steps surrounded already is noise, and half of it has stayed.
    return answer.minimum, replace(check, error_left=max(check.error_left, float(noise) / 2))


def _answer(emulation: Emulation, objective: Objective, minimum: Minimum, *, is_fit: bool) -> _Answer:
    prior, x = objective.prior, minimum.x
    mean, covariance = laplace(minimum, prior)
    sigma = np.sqrt(np.abs(covariance.diagonal()))
    index = np.flatnonzero(emulation.exact.is_cosmological[: len(x)] & (prior.upper > prior.lower))
    width = prior.width[index]
    variances, axes = np.linalg.eigh(covariance[np.ix_(index, index)] / np.outer(width, width))
    moves = np.zeros((len(index), len(x)))
    moves[:, index] = (axes * np.sqrt(np.abs(variances))).T * width
    centre = emulation.widened(x[None])[0]
    moves = emulation.widened(x + np.vstack([moves, -moves])) - centre
    moves = moves[moves.any(axis=1)]
    around = emulation.stepped(centre, moves)
    # A direction in which the prior leaves no room has no length.
    lengths, steps = (np.linalg.norm(each / emulation.exact.prior.width, axis=1) for each in (moves, around - centre))
    has_room = steps > _NO_ROOM * lengths
    return _Answer(minimum, x if is_fit else mean, sigma, around[has_room], lengths[has_room] / steps[has_room])


def _variance(emulation: Emulation, answer: _Answer) -> float:
    """The emulator's own variance at the answer, plus that of the change over 1σ along each axis.

    Each counts as far as it exceeds the noise of a run. The changes are scaled down from whole steps, or the axes that
    are shorter than that noise would seem known before any run had probed them.
    """
    points = np.vstack([emulation.widened(answer.minimum.x[None]), answer.around])
    variances = np.maximum(emulation.uncertainty(points) ** 2 - emulation.source.emulator.resolution**2, 1e-16)
    return float(variances @ np.append(1, answer.reach**2))


def _change(before: _Answer, after: _Answer) -> Array:
    """The largest change of an error, as a share, and of a value, in σ."""
    varies = (after.sigma > 0) & (before.sigma > 0)
    errors = np.abs(after.sigma - before.sigma)[varies] / after.sigma[varies]
    return np.array([errors.max(), (np.abs(after.values - before.values)[varies] / after.sigma[varies]).max()])


def _unprobed_fast(emulation: Emulation, answer: _Answer) -> Array:
    """A point a step away along each parameter that needs no new transfer functions, and that no run has varied."""
    exact, (centre,) = emulation.exact, emulation.widened(answer.minimum.x[None])
    is_fast = exact.is_cosmological & ~exact.is_slow & (answer.around != centre).any(axis=0)
    if emulation.is_beyond_table or not is_fast.any():
        return np.zeros((0, len(centre)))
    inwards = np.diag(np.where(exact.prior.upper - centre > centre - exact.prior.lower, 1.0, -1.0))
    points = emulation.stepped(centre, inwards[is_fast])
    return points[emulation.uncertainty(points) > _UNPROBED * emulation.distances(points, centre)]


def _probe(emulation: Emulation, answer: _Answer) -> Array:
    """Run CAMB at the answer, unless a run lies there, and along the directions that are least known.

    Returns the points that lie a step away.
    """
    exact, (centre,) = emulation.exact, emulation.widened(answer.minimum.x[None])
    here = centre[None][: not emulation.knows(centre)]
    stencil, fast = emulation.stencil(centre) if len(here) else here, _unprobed_fast(emulation, answer)
    is_slow = (answer.around != centre)[:, exact.is_slow].any(axis=1) | (not exact.is_slow.any())
    weakest = here[:0]
    if is_slow.any():
        given, count = np.vstack([centre, stencil, fast]), _RUNS_AT_A_TIME - len(here)
        moves = emulation.least_known(answer.around[is_slow], count, given, answer.reach[is_slow]) - centre
        weakest = emulation.stepped(centre, np.vstack([moves[:1], -moves[:1]]) if emulation.is_beyond_table else moves)
    # The fast ones cost little, so all are probed, on the transfer functions of the other runs.
    bases = np.vstack([here, weakest] if len(weakest) else [centre])
    riding = bases[np.arange(len(fast)) % len(bases)] + (fast - centre)
    probed = np.vstack([stencil, weakest, np.where(exact.prior.region.contains(riding)[:, None], riding, fast)])
    _run(emulation, centre, probed, here)
    return probed


def _run(emulation: Emulation, centre: Array, probes: Array, here: Array | None = None) -> None:
    """Learn `here`, if given, and the `probes`. Where CAMB fails at one, the step is taken the other way."""
    here = probes[:0] if here is None else here
    has_failed = np.isnan(emulation.learn(np.vstack([here, probes])).chi2.sum(axis=1))
    failed = probes[has_failed[len(here) :]]
    again = emulation.learn(emulation.stepped(centre, centre - failed)).chi2 if len(failed) else np.zeros((0, 1))
    if has_failed[: len(here)].any() or (len(failed) and np.isnan(again).all()):
        # The cause could give a blind analysis's values away.
        raise FisherBiasError(
            "CAMB fails at the answer or on both sides of it, so the surrogate cannot be checked there. Narrow the "
            "priors to where CAMB works, or use --exact."
        )
