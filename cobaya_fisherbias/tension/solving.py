"""The minima of a problem's objective over one candidate's amplitudes. Every point tried lies within their range."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..inference.least_squares import Minimum, Objective, laplace, minimise
from ..inference.prior import Prior
from .problems import Problem
from .shifts import Shifter

# A spike in n(z), such as DES Y3's at z = 3, roughens Q as a shift or a stretch moves it across the redshift nodes. A
# search that stalls there goes on to this gain in χ², which moves a value by 0.1σ.
_ROUGH_TOLERANCE = 0.01


def solve(problem: Problem, shifter: Shifter, amplitudes: Prior, starts: Sequence[Array] = ()) -> list[Minimum]:
    """The minima of Q over the problem's own parameters and the `amplitudes`, the deepest first.

    They are those nearest to `starts` or, without any, those that a rough scan of the amplitudes leads to.
    """
    objective, lead = problem.objective(shifter, amplitudes), len(problem.lead)
    starts = starts or [np.append(problem.lead, start) for start in _starts(problem, shifter, amplitudes)]
    found = [_descend(objective, start) for start in starts]
    # Between solutions that fit equally well, the one nearer to the assumed model wins.
    return sorted(found, key=lambda m: m.value + 0.01 * np.sum((m.x[lead:] / amplitudes.spread) ** 2))


def _descend(objective: Objective, start: Array) -> Minimum:
    found = minimise(objective, start, tolerance=1e-3)
    return found if found.converged else minimise(objective, found.x, tolerance=_ROUGH_TOLERANCE)


def _starts(problem: Problem, shifter: Shifter, amplitudes: Prior) -> list[Array]:
    """Up to two separate minima of the rough objective. Alignments and feedback can have more than one."""
    rough, start = (
        Objective(problem.rough(shifter), amplitudes, noisy=shifter.hypothesis.pipeline.is_noisy),
        shifter.hypothesis.start,
    )
    seeds = [start, -start] if start.any() else [start]
    if len(start) <= 2 and not shifter.hypothesis.pipeline.is_heavy:
        # Densest near the assumed value.
        axes = np.clip(
            amplitudes.spread[:, None] * np.sinh(np.linspace(-3, 3, 41 if len(start) == 1 else 11)),
            amplitudes.lower[:, None],
            amplitudes.upper[:, None],
        )
        grid = np.unique(np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(start)), axis=0)
        values = rough.evaluate(grid)[1]
        dips = np.flatnonzero((values < np.append(np.inf, values[:-1])) & (values <= np.append(values[1:], np.inf)))
        seeds += list(grid[dips[np.argsort(values[dips])[:3]]])
    found: list[Minimum] = []
    for _ in range(len(start) + 1):
        before = found[0].value if found else np.inf
        # A valley that is only extrapolated may lie where the model cannot go.
        seeds = [seed for seed in seeds if not found or np.isfinite(rough.evaluate(seed[None])[1][0])]
        found += [minimise(rough, seed, tolerance=0.01, max_iterations=25) for seed in seeds]
        found.sort(key=lambda m: m.value)
        if len(start) <= 2 or shifter.hypothesis.pipeline.is_heavy or found[0].value > before - 1:
            break
        seeds = _other_valleys(rough, found[0])
    best = found[0]
    rivals = [
        m for m in found if (m.x - best.x) @ best.precision @ (m.x - best.x) > 4 and m.value < 2 * best.value + 25
    ]
    return [best.x, *(rival.x for rival in rivals[:1])]


def _other_valleys(rough: Objective, best: Minimum) -> list[Array]:
    """Rival minima along single amplitudes, with the residuals taken as quadratic in each, as they are in b2."""
    prior, seeds = rough.prior, []
    steps = np.diag(0.2 * prior.spread * np.where(best.x < (prior.lower + prior.upper) / 2, 1, -1))
    here, *moved = rough.residuals(best.x + np.vstack([0 * best.x, steps, 2 * steps]))
    for index, (step, near, far) in enumerate(zip(steps, moved, moved[len(steps) :], strict=False)):
        bend = (far - 2 * near + here) / 2
        terms = np.array([here, near - here - bend, bend])
        t = (np.linspace(prior.lower[index], prior.upper[index], 2001) - best.x[index]) / step[index]
        powers = t[:, None] ** np.arange(3)
        values = np.sum(powers @ (terms @ terms.T) * powers, axis=1)
        dips = 1 + np.flatnonzero((values[1:-1] < values[:-2]) & (values[1:-1] <= values[2:]))
        seeds += [best.x + t[i] * step for i in dips if abs(t[i]) > 0.5 and values[i] < 4 * here @ here + 100]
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
        for _ in range(4):
            value = np.clip(best.x[-1] + sign * distance, prior.lower[-1], prior.upper[-1])
            held = replace(prior, lower=np.append(prior.lower[:-1], value), upper=np.append(prior.upper[:-1], value))
            if not np.isfinite(objective.evaluate(np.append(start[:-1], value)[None])[1][0]):
                break
            found = minimise(replace(objective, prior=held), start, tolerance=0.01)
            rise, start = max(found.value - best.value, 0.1), found.x
            distance = abs(value - best.x[-1]) / np.sqrt(rise)
            if 0.7 < rise < 1.4 or value in (prior.lower[-1], prior.upper[-1]):
                break
        ends.append(float(np.clip(best.x[-1] + sign * distance, prior.lower[-1], prior.upper[-1])))
    return ends[0], ends[1]
