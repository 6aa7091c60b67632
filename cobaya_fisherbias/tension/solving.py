"""The minima of a problem's objective over one candidate's amplitudes. Every point tried lies within their range."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..inference.least_squares import Minimum, Objective, laplace, minimise
from ..inference.prior import Prior
from .problems import ROUGH_GAIN, Problem
from .shifts import Shifter

# Between solutions that fit equally well, the one nearer to the assumed model wins. This much χ² for each typical size
# squared decides only such ties.
_PREFER_SMALL = 0.01
# The scan of one or two amplitudes: its points on each axis, and its reach of ±sinh(3) = ±10 typical sizes.
_SCAN_POINTS, _SCAN_REACH, _SCAN_DIPS = {1: 41, 2: 11}, 3, 3
_DISTINCT = 4.0  # in χ²: minima more than 2σ apart are two
# The rough objective refits to first order only, so a minimum that it puts this much higher, as a factor and in χ², may
# still prove the deepest. The quadratic that looks for valleys is rougher again, and gets twice the room in distance.
_RIVAL_FACTOR, _RIVAL_MARGIN = 2, 25.0
_VALLEY_FACTOR, _VALLEY_MARGIN = _RIVAL_FACTOR**2, 4 * _RIVAL_MARGIN
_VALLEY_STEP = 0.2  # of the typical size: small beside the distance between valleys, and far above rounding
_WORTH_ANOTHER_ROUND = 1.0  # in χ²: a search for valleys that gains less has found none
_NEAR_ONE = (0.7, 1.4)  # from a rise in χ² in this range, a parabola finds the end of an interval to a few percent
_PROFILE_TRIES = 4  # a near-parabola needs one or two; a profile that needs more has no error to speak of
_LEAST_RISE = 0.1  # in χ²: on a flat profile, one try goes at most three times as far as the last
_ROUGH_ITERATIONS = 25  # a rough minimum is only a start, so one that is slow to settle may stay unfinished
_LINE_POINTS = 2001  # along an amplitude's range: far closer than `_VALLEY_STEP`


def solve(problem: Problem, shifter: Shifter, amplitudes: Prior, starts: Sequence[Array] = ()) -> list[Minimum]:
    """The minima of Q over the problem's own parameters and the `amplitudes`, the deepest first.

    They are those nearest to `starts` or, without any, those that a rough scan of the amplitudes leads to.
    """
    objective, lead = problem.objective(shifter, amplitudes), len(problem.lead)
    starts = starts or [np.append(problem.lead, start) for start in _starts(problem, shifter, amplitudes)]
    found = [_descend(objective, start) for start in starts]
    return sorted(found, key=lambda m: m.value + _PREFER_SMALL * np.sum((m.x[lead:] / amplitudes.spread) ** 2))


def _descend(objective: Objective, start: Array) -> Minimum:
    found = minimise(objective, start)
    # A spike in n(z), such as DES Y3's at z = 3, roughens Q as a shift or a stretch moves it across the redshift nodes.
    return found if found.converged else minimise(objective, found.x, tolerance=ROUGH_GAIN)


def _starts(problem: Problem, shifter: Shifter, amplitudes: Prior) -> list[Array]:
    """Up to two separate minima of the rough objective. Alignments and feedback can have more than one."""
    rough, start = (
        Objective(problem.rough(shifter), amplitudes, noisy=shifter.hypothesis.extended.is_noisy),
        shifter.hypothesis.start,
    )
    seeds = [start, -start] if start.any() else [start]
    if len(start) <= 2 and not shifter.hypothesis.extended.is_heavy:
        # Densest near the assumed value.
        axes = np.clip(
            amplitudes.spread[:, None] * np.sinh(np.linspace(-_SCAN_REACH, _SCAN_REACH, _SCAN_POINTS[len(start)])),
            amplitudes.lower[:, None],
            amplitudes.upper[:, None],
        )
        grid = np.unique(np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(start)), axis=0)
        values = rough.evaluate(grid)[1]
        dips = np.flatnonzero((values < np.append(np.inf, values[:-1])) & (values <= np.append(values[1:], np.inf)))
        seeds += list(grid[dips[np.argsort(values[dips])[:_SCAN_DIPS]]])
    found: list[Minimum] = []
    for _ in range(len(start) + 1):
        before = found[0].value if found else np.inf
        # A valley that is only extrapolated may lie where the model cannot go.
        seeds = [seed for seed in seeds if not found or np.isfinite(rough.evaluate(seed[None])[1][0])]
        found += [minimise(rough, seed, tolerance=ROUGH_GAIN, max_iterations=_ROUGH_ITERATIONS) for seed in seeds]
        found.sort(key=lambda m: m.value)
        if len(start) <= 2 or shifter.hypothesis.extended.is_heavy or found[0].value > before - _WORTH_ANOTHER_ROUND:
            break
        seeds = _other_valleys(rough, found[0])
    best = found[0]
    rivals = [
        m
        for m in found
        if (m.x - best.x) @ best.precision @ (m.x - best.x) > _DISTINCT
        and m.value < _RIVAL_FACTOR * best.value + _RIVAL_MARGIN
    ]
    return [best.x, *(rival.x for rival in rivals[:1])]


def _other_valleys(rough: Objective, best: Minimum) -> list[Array]:
    """Rival minima along single amplitudes, with the residuals taken as quadratic in each, as they are in b2."""
    prior, seeds = rough.prior, []
    steps = np.diag(_VALLEY_STEP * prior.spread * np.where(best.x < (prior.lower + prior.upper) / 2, 1, -1))
    here, *moved = rough.residuals(best.x + np.vstack([0 * best.x, steps, 2 * steps]))
    for index, (step, near, far) in enumerate(zip(steps, moved, moved[len(steps) :], strict=False)):
        bend = (far - 2 * near + here) / 2
        terms = np.array([here, near - here - bend, bend])
        t = (np.linspace(prior.lower[index], prior.upper[index], _LINE_POINTS) - best.x[index]) / step[index]
        powers = t[:, None] ** np.arange(3)
        values = np.sum(powers @ (terms @ terms.T) * powers, axis=1)
        dips = 1 + np.flatnonzero((values[1:-1] < values[:-2]) & (values[1:-1] <= values[2:]))
        # A dip within half a step is the valley that we are in.
        highest = _VALLEY_FACTOR * here @ here + _VALLEY_MARGIN
        seeds += [best.x + t[i] * step for i in dips if abs(t[i]) > 0.5 and values[i] < highest]
    return seeds


def amplitude_precision(minimum: Minimum, objective: Objective, lead: int) -> Array:
    """The amplitudes' precision matrix after the other parameters are marginalised."""
    prior, precision = objective.prior, minimum.precision
    free = np.flatnonzero((prior.upper > prior.lower)[:lead])
    if not free.size:
        return precision[lead:, lead:]
    columns = (each[free] for each in (prior.lower, prior.upper, prior.mean, prior.sigma, prior.spread))
    others = Prior(tuple(np.take(prior.names, free)), *columns)  # type: ignore[arg-type]
    if len(free) == lead:  # otherwise the cosmology, which is what walls bound, is pinned
        others = replace(others, walls=prior.walls)
    block = replace(
        minimum, x=minimum.x[free], precision=precision[np.ix_(free, free)], gradient=minimum.gradient[free]
    )
    coupling = precision[free, lead:]
    return precision[lead:, lead:] - coupling.T @ laplace(block, others)[1] @ coupling


def profile_interval(objective: Objective, best: Minimum, sigma: float) -> tuple[float, float]:
    """Where Q, minimised over all else, has risen by 1 on either side of a single amplitude."""
    prior, ends = objective.prior, []
    for sign in (-1, 1):
        distance, start = sigma, best.x
        for _ in range(_PROFILE_TRIES):
            value = np.clip(best.x[-1] + sign * distance, prior.lower[-1], prior.upper[-1])
            held = replace(prior, lower=np.append(prior.lower[:-1], value), upper=np.append(prior.upper[:-1], value))
            if not np.isfinite(objective.evaluate(np.append(start[:-1], value)[None])[1][0]):
                break
            found = minimise(replace(objective, prior=held), start, tolerance=ROUGH_GAIN)
            rise, start = max(found.value - best.value, _LEAST_RISE), found.x
            distance = abs(value - best.x[-1]) / np.sqrt(rise)
            if _NEAR_ONE[0] < rise < _NEAR_ONE[1] or value in (prior.lower[-1], prior.upper[-1]):
                break
        ends.append(float(np.clip(best.x[-1] + sign * distance, prior.lower[-1], prior.upper[-1])))
    return ends[0], ends[1]
