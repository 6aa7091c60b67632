"""The end of a fit on a Boltzmann code itself, whose noise spoils the slopes along the weakest axes."""

from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..inference.derivatives import Noise, steadying_axes
from ..inference.least_squares import (
    NOISY_STENCIL,
    Minimum,
    Objective,
    laplace,
    linear_scale,
    linearised,
    undamped_step,
)
from ..model import Model
from ..noise import noise_sizes

_WORTH_A_STEP = 0.03  # in σ: the noise itself moves a minimum about as far


def steadied(model: Model, objective: Objective, found: Minimum) -> Minimum:
    """A minimum of the model's objective with those slopes measured apart, after the step that they ask for."""
    prior, here = objective.prior, _steady_at(model, objective, found.x, found)
    step = undamped_step(prior, here, here.precision)
    x = np.clip(here.x + step, prior.lower, prior.upper)
    if step @ here.precision @ step > _WORTH_A_STEP**2 and objective.evaluate(x[None])[1][0] < here.value:
        here = _steady_at(model, objective, x, here)
    return replace(here, converged=found.converged, gain=found.gain)


def _steady_at(model: Model, objective: Objective, x: Array, near: Minimum) -> Minimum:
    prior, found = objective.prior, linearised(objective, x, near)
    steps = NOISY_STENCIL[0] * linear_scale(near.precision, prior)

    def gaussian(jacobian: Array) -> tuple[Array, Array]:
        return laplace(_with_jacobian(found, jacobian), prior)

    def summary(jacobian: Array) -> tuple[Array, Array]:
        mean, covariance = gaussian(jacobian)
        return np.sqrt(covariance.diagonal()), mean - found.x

    noise = Noise(noise_sizes(model, model.data), lambda jacobian: gaussian(jacobian)[1])
    axes = steadying_axes(objective.residuals, found.x, prior, found.jacobian, steps, noise, summary)
    return _with_jacobian(found, axes.corrected(found.jacobian)) if axes else found


def _with_jacobian(minimum: Minimum, jacobian: Array) -> Minimum:
    old = minimum.jacobian
    precision = minimum.precision + jacobian.T @ jacobian - old.T @ old
    gradient = minimum.gradient + (jacobian - old).T @ minimum.residuals
    return replace(minimum, jacobian=jacobian, precision=precision, gradient=gradient)
