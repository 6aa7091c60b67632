"""Minimisation by damped Gauss-Newton steps within bounds and walls, corrected where residuals stay large."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError
from .curvature import Cost
from .differences import jacobian_within
from .gaussian import bounded_moments, inverse
from .prior import Prior, composed, positive_part
from .secant import MEMORY, corrected_curvature, second_order_term
from .steps import walled_step
from .weighting import Gaussian, sampled_moments, scatter

# While a step removes this share of Q, the residuals are on their way to zero and Gauss-Newton needs no correction
# (Fletcher & Xu 1987).
_RAPID = 0.2
_LAPLACE_POINTS = 1024  # effective ones, which give errors to 1 or 2%
# A Jacobian's step, as a share of the distance over which the model is linear, and its order. A smooth model allows
# steps so short that one side is enough.
_SMOOTH_STENCIL, NOISY_STENCIL = (3e-5, 1), (1e-2, 2)
LINEAR_RANGE = 30  # in σ: the distance over which a model counts as linear, in choosing a derivative's step
_ATTEMPTS = 12  # each at least triples the damping, so the last step is a tiny one down the gradient


@dataclass(frozen=True, eq=False)
class Objective:
    """Q(x) = |residuals(x)|² + costs(x) − 2 ln prior(x). `residuals` maps points (k, n) to (k, m), NaN on failure.

    A parameter whose two bounds are equal is held there. `noisy` functions, such as those that run CAMB, are
    differentiated with wide central steps.
    """

    residuals: Callable[[Array], Array]
    prior: Prior
    costs: tuple[Cost, ...] = ()
    noisy: bool = False

    def evaluate(self, points: Array) -> tuple[Array, Array]:
        """The residuals, and Q, which is infinite where the model fails."""
        residuals = self.residuals(points)
        return residuals, self.value(points, residuals)

    def value(self, points: Array, residuals: Array) -> Array:
        """Q at points whose residuals are known."""
        values = np.sum(residuals**2, axis=1) + self.prior.cost(points) + sum(c.function(points) for c in self.costs)
        return np.where(np.isfinite(values), values, np.inf)


@dataclass(frozen=True, eq=False)
class Minimum:
    """Near `x`, Q changes by 2 gradientᵀΔ + Δᵀ precision Δ, with the Gauss-Newton `precision`.

    `gain` is what one more step was expected to win.
    """

    x: Array
    value: float
    residuals: Array
    jacobian: Array
    precision: Array
    gradient: Array
    converged: bool
    gain: float


def laplace(minimum: Minimum, prior: Prior) -> tuple[Array, Array]:
    """Mean and covariance of the Gaussian around a minimum, cut at the prior's bounds and walls."""
    x, prior = minimum.x, prior.unrolled(minimum.x)
    # Without their priors some parameters may be free in both directions; the priors' widths then keep them finite.
    precision = minimum.precision + np.diag(1e-4 / prior.width**2)
    shift, covariance = bounded_moments(precision, -minimum.gradient, prior.lower - x, prior.upper - x)
    walls, bounded = prior.bounds_only(), (x + shift, covariance)
    if not walls.has_walls or walls.region.allows(scatter(walls, *bounded)).all():
        return bounded
    gaussian = Gaussian(precision, -minimum.gradient, x)
    return sampled_moments(gaussian, walls, (x, covariance), bounded, _LAPLACE_POINTS)[:2]


def jacobian_at(objective: Objective, x: Array, residuals: Array, scale: Array) -> Array:
    """The Jacobian of the `residuals` at `x`; `scale` is a distance over which they are about linear."""
    prior = objective.prior
    free = np.flatnonzero(prior.upper > prior.lower)
    jacobian = np.zeros((len(residuals), len(x)))
    if free.size and residuals.size:
        share, order = NOISY_STENCIL if objective.noisy else _SMOOTH_STENCIL

        def known_at_x(points: Array) -> Array:
            """Evaluating `x` again would cost as much as a whole fit, where the residuals hold one."""
            is_known = objective.noisy and np.array_equal(points[0], x)
            return np.vstack([residuals, objective.residuals(points[1:])]) if is_known else objective.residuals(points)

        jacobian[:, free] = jacobian_within(
            prior.region, known_at_x, x, share * scale, prior.names, order=order, columns=free
        )
    return jacobian


def linear_scale(precision: Array, prior: Prior) -> Array:
    """The distance in each parameter over which the residuals are about linear."""
    return np.minimum(prior.width, LINEAR_RANGE * np.sqrt(inverse(_lifted(precision, prior)).diagonal()))


def linearised(objective: Objective, x: Array, near: Minimum | None = None) -> Minimum:
    """The Gauss-Newton model of Q at any point `x`. One that is `near` it sets the steps."""
    (residuals,), (value,) = objective.evaluate(x[None])
    scale = objective.prior.width if near is None else linear_scale(near.precision, objective.prior)
    jacobian = jacobian_at(objective, x, residuals, scale)
    precision, gradient = quadratic_model(objective, x, residuals, jacobian)
    return Minimum(x, float(value), residuals, jacobian, precision, gradient, converged=False, gain=np.inf)


def minimise(
    objective: Objective,
    start: Array,
    *,
    tolerance: float = 1e-3,
    max_iterations: int = 100,
    watch: Callable[[Minimum], object] = lambda found: None,
) -> Minimum:
    """The minimum of Q nearest to `start`. The model is never evaluated outside the bounds or walls.

    Converged means that an undamped step promises to lower Q by less than `tolerance`. That step is still taken.
    `watch` sees the end of each iteration, and stops the search by returning true.
    """
    prior = objective.prior
    x, scale, damping = np.clip(start, prior.lower, prior.upper), prior.width, 0.0
    if prior.periodic:
        roomy = unrolled(objective, x, turns=2)
        found = minimise(roomy, x, tolerance=tolerance, max_iterations=max_iterations, watch=watch)
        return replace(found, x=prior.wrap(found.x))
    if not prior.region.allows(x[None])[0]:
        raise FisherBiasError("The prior is zero at the fit's starting point. Choose another with `start`.")
    (residuals,), (value,) = objective.evaluate(x[None])
    if not np.isfinite(value):
        raise FisherBiasError("The model or the prior fails at the fit's starting point. Choose another with `start`.")
    visited: deque[tuple[Array, Array]] = deque(maxlen=MEMORY + 1)
    is_slow = False
    for iteration in range(1, max_iterations + 1):
        jacobian = jacobian_at(objective, x, residuals, scale)
        precision, gradient = quadratic_model(objective, x, residuals, jacobian)
        here = found = Minimum(x, float(value), residuals, jacobian, precision, gradient, converged=False, gain=np.inf)
        scale, used = linear_scale(precision, prior), scale
        if np.any(scale < used / 30) and iteration < min(4, max_iterations):
            continue  # the first differences spanned far too much of a very wide prior
        visited.append((x, jacobian))
        curvature = _with_second_order(here, visited, prior) if is_slow else precision
        found, damping = _advance(objective, here, curvature, damping, tolerance)
        if watch(found) or found.converged or found.value >= value:
            break
        is_slow = value - found.value < _RAPID * abs(value)
        x, residuals, value = found.x, found.residuals, found.value
    return found


def unrolled(objective: Objective, x: Array, turns: float = 0.5) -> Objective:
    """The objective with each periodic parameter's range running `turns` periods to either side of `x`."""
    wrap = objective.prior.wrap
    costs = tuple(cost.seen_through(wrap) for cost in objective.costs)
    return Objective(composed(objective.residuals, wrap), objective.prior.unrolled(x, turns), costs, objective.noisy)


def holding(objective: Objective, prior: Prior, rest: Array) -> Objective:
    """The objective of its first parameters, which have this `prior`, with the others held at the values `rest`."""

    def whole(points: Array) -> Array:
        return np.hstack([points, np.tile(rest, (len(points), 1))])

    own = ((cost, cost.indices[cost.indices < len(prior.names)]) for cost in objective.costs)
    costs = tuple(replace(cost.seen_through(whole), indices=indices) for cost, indices in own if indices.size)
    return Objective(composed(objective.residuals, whole), prior, costs, objective.noisy)


def pressed_walls(minimum: Minimum, prior: Prior) -> Array:
    """The outward normals (walls, parameters) of the walls that hold a minimum back."""
    return walled_step(_damped(minimum.precision, prior, 0), minimum.gradient, minimum.x, prior.region)[1]


def _with_second_order(here: Minimum, visited: Sequence[tuple[Array, Array]], prior: Prior) -> Array:
    """The Gauss-Newton precision at `here`, plus the secant estimate of what it leaves out."""
    room = np.where(here.gradient >= 0, here.x - prior.lower, prior.upper - here.x)
    pinned = room <= 1e-12 * prior.width
    term = second_order_term(visited, here.residuals, prior.width)
    return corrected_curvature(_damped(here.precision, prior, 0), term, pinned)


def _advance(
    objective: Objective, here: Minimum, curvature: Array, damping: float, tolerance: float
) -> tuple[Minimum, float]:
    """One iteration on the model of Q with this `curvature`: where it ends, and the damping for the next."""
    gain = _promise(objective.prior, here, curvature)
    if gain >= tolerance:
        found, damping = _descend(objective, here, curvature, damping, _ATTEMPTS)
        # If no step helps, that is the minimum provided that what was expected lies within the model's noise.
        return replace(found, converged=found is here and gain < 10 * tolerance, gain=gain), damping
    found = _descend(objective, here, curvature, damping, 1)[0]
    if curvature is not here.precision and _promise(objective.prior, here, here.precision) >= tolerance:
        # An estimate from distant points can overstate the curvature, so plain steps must fail to do better.
        plain = _descend(objective, here, here.precision, damping, _ATTEMPTS)[0]
        found = min(found, plain, key=lambda each: each.value)
        gain = max(gain, here.value - found.value)
    return replace(found, converged=gain < tolerance, gain=gain), damping


def undamped_step(prior: Prior, here: Minimum, curvature: Array) -> Array:
    """The step to the least Q within the bounds and walls, if Q had this `curvature`."""
    return _step(prior, here.x, _damped(curvature, prior, 0), here.gradient)


def _promise(prior: Prior, here: Minimum, curvature: Array) -> float:
    """What an undamped step is expected to gain."""
    step = undamped_step(prior, here, curvature)
    return float(-step @ (2 * here.gradient + curvature @ step))


def _descend(
    objective: Objective, here: Minimum, curvature: Array, damping: float, attempts: int
) -> tuple[Minimum, float]:
    """Damp the step until it lowers Q. Returns where it ends, or else `here`, and the adjusted damping."""
    prior = objective.prior
    for _ in range(attempts):
        damped = _damped(curvature, prior, damping)
        step = _step(prior, here.x, damped, here.gradient)
        expected = -step @ (2 * here.gradient + curvature @ step)
        trial = _try_step(objective, here, step, damped, here.value - 0.7 * expected)
        achieved = (here.value - trial.value) / max(expected, 1e-300)
        if achieved < 0.25:
            damping = max(3 * damping, expected / max(np.sum((step / prior.width) ** 2), 1e-300))
        elif achieved > 0.6:
            damping /= 4
        if achieved > 0:
            return trial, damping
    return here, damping


def _step(prior: Prior, x: Array, precision: Array, gradient: Array) -> Array:
    return walled_step(precision, gradient, x, prior.region)[0]


def _damped(precision: Array, prior: Prior, damping: float) -> Array:
    """Damping in units of the priors' widths holds back only the directions that the data leave loose."""
    return precision + np.diag((damping + 1e-6) / prior.width**2)


def _lifted(precision: Array, prior: Prior) -> Array:
    return precision + np.diag(12 / prior.width**2 + 1e-13 * precision.diagonal())


def quadratic_model(objective: Objective, x: Array, residuals: Array, jacobian: Array) -> tuple[Array, Array]:
    """The Gauss-Newton precision and the gradient at `x`, as `Minimum` defines them."""
    prior = objective.prior
    precision, pull = prior.quadratic(x)
    precision, gradient = precision + jacobian.T @ jacobian, jacobian.T @ residuals - pull
    for cost in (each.quick_at(x) for each in objective.costs):
        steps = cost.natural_steps(x, prior.width, prior.lower, prior.upper, walls=prior.walls) / 3
        slope, hessian = cost.expand(x, steps, prior.lower, prior.upper, walls=prior.walls)
        precision, gradient = precision + positive_part(hessian / 2, steps), gradient + slope / 2
    return precision, gradient


def _try_step(objective: Objective, here: Minimum, step: Array, precision: Array, good_enough: float) -> Minimum:
    """Evaluate a step. If it falls short, bend it back into the curved valley, which takes no new Jacobian."""
    prior, best = objective.prior, replace(here, value=np.inf)
    for _ in range(4):
        point = np.clip(here.x + step, prior.lower, prior.upper)
        (residuals,), (value,) = objective.evaluate(point[None])
        if value >= best.value:
            break
        best = replace(here, x=point, residuals=residuals, value=float(value))
        if value <= good_enough:
            break
        remainder = residuals - here.residuals - here.jacobian @ step
        step = _step(prior, here.x, precision, here.gradient + here.jacobian.T @ remainder)
    return best
