"""What both ways of framing a tension need: from the input's own data, and from a shift."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Array
from ..inference.gaussian import covariance_of
from ..inference.least_squares import Minimum, Objective, laplace, minimise
from ..model import Model
from ..uncut import require_uncut
from .comparison import choose_compared, gradients, quantity_table
from .problems import Sides

# The gain in χ² at which the fits behind a tension end. That leaves 0.01σ, or 0.03σ on a noisy theory code.
_SMOOTH_GAIN, _NOISY_GAIN = 1e-4, 1e-3


def fit_closely(objective: Objective, start: Array) -> Minimum:
    """The minimum nearest to `start`, as exactly as a difference of two minima needs it."""
    return minimise(objective, start, tolerance=_NOISY_GAIN if objective.noisy else _SMOOTH_GAIN)


def gradient_of(model: Model, names: Sequence[str], point: Array) -> Array:
    """∂names/∂(sampled parameters) at a point, shape (names, sampled)."""
    slopes = gradients(model, point)[1]
    return np.array([slopes[name] for name in names])


def require_constrained(model: Model, minimum: Minimum) -> None:
    """Refuse an analysis whose fit leaves a sampled parameter undetermined."""
    if not model.joint.opaque:
        model.require_effect(minimum.jacobian, model.prior)
    covariance_of(minimum.precision, model.names)


def names_to_compare(model: Model, sides: Sides, minimum: Minimum) -> tuple[str, ...]:
    """The compared parameters, given a fit of this analysis."""
    require_constrained(model, minimum)
    slopes, covariance = gradients(model, minimum.x)[1], laplace(minimum, model.prior)[1]
    return choose_compared(list(sides.shift or ()) or sides.on, sides.posteriors, slopes, covariance, model)


def reference_side(model: Model, sides: Sides, names: Sequence[str]) -> tuple[Array, Array]:
    """The reference's values of `names`, and their covariance, which is zero for the fiducial point."""
    if sides.reference:
        return sides.reference.marginal(names)
    point = model.centre[None]
    return quantity_table(names, model, point, model.evaluate(point))[0], np.zeros((len(names),) * 2)


def noiseless_point(model: Model, point: Array) -> Array:
    """The cosmology of `point`, with the nuisance parameters at their priors' centres, or their refs if flat."""
    prior, cosmological = model.prior, model.is_cosmological
    nuisance = np.clip(np.where(np.isfinite(prior.sigma), prior.mean, model.centre), prior.lower, prior.upper)
    return np.where(cosmological | (not cosmological.any()), point, nuisance)


def require_whole(model: Model, point: Array, mean: Array, covariance: Array) -> None:
    """Refuse a posterior about `point`, with this mean and covariance, that reaches a cut which `Prior` lacks."""
    values, slopes = gradients(model, point)
    names = [*model.names, *(name for name in model.derived_names if name in slopes)]
    chain = np.vstack([np.eye(len(point)), *(slopes[name] for name in names[len(point) :])])
    centre = [values[name] for name in names] + chain @ (mean - point)
    require_uncut(model.on(model.solver.theories), point, centre, chain @ covariance @ chain.T, names)
