"""The moments of a Gaussian likelihood times the exact priors."""

from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from ..arrays import Array
from ..errors import FisherBiasError
from .gaussian import bounded_moments
from .least_squares import Minimum, Objective, laplace, minimise, quadratic_model
from .prior import Prior, positive_part
from .weighting import Gaussian, Moments, departs, near_bounds, sampled_moments, scatter

_POINTS = 8192  # effective ones, which give means to 0.01σ and errors to 1%
_FELT = 3.0  # in σ: expectation propagation is good to 0.5% unless several bounds are this near
_FEWEST_POINTS = 1000  # with fewer, a mean could be wrong by 0.1σ


def posterior_moments(likelihood: Gaussian, prior: Prior) -> Moments:
    """Mean and covariance of the posterior. The likelihood's origin must lie within the prior.

    Priors that are Gaussian wherever the posterior reaches take exact algebra, and so does one bound. All else is
    sampled.
    """
    origin, prior = likelihood.origin, prior.unrolled(likelihood.origin)
    precision, pull = np.diag(prior.sigma**-2.0), (prior.mean - origin) / prior.sigma**2
    gaussian = Gaussian(likelihood.precision + precision, likelihood.pull + pull, origin)
    shapes = prior.without_gaussians()
    stand_in = Gaussian(*shapes.quadratic(origin, broad=True), origin)
    found = _between_bounds(gaussian, stand_in.precision, stand_in.pull, prior)
    # This is as wide as the posterior can be, whatever the shapes are.
    widest = np.diag(prior.is_shaped / prior.width**2)
    broad = _between_bounds(gaussian, widest, widest @ (prior.mean - origin), prior) if widest.any() else found
    if widest.any() and departs(shapes, stand_in, scatter(shapes, *found), scatter(shapes, *broad)):
        mode = _mode(gaussian, shapes)
        curvature = shapes.quadratic(mode, broad=True)[0] + widest
        rough = _between_bounds(gaussian, curvature, curvature @ (mode - origin), prior)[1]
        return _sampled(gaussian, shapes, (mode, rough), broad)
    if np.sum(near_bounds(prior, *found, reach=_FELT)) < 2:
        return found
    both = Gaussian(gaussian.precision + stand_in.precision, gaussian.pull + stand_in.pull, origin)
    return _sampled(both, replace(shapes, costs=(), walls=()), found, found)


def _sampled(gaussian: Gaussian, prior: Prior, start: Moments, broad: Moments) -> Moments:
    mean, covariance, effective = sampled_moments(gaussian, prior, start, broad, _POINTS)
    if effective < _FEWEST_POINTS:
        names = np.compress(prior.is_shaped | near_bounds(prior, mean, covariance), prior.names)
        raise FisherBiasError(
            f"The priors on {', '.join(names)} leave a posterior that is too far "
            "from a Gaussian for errors to describe it. Sample it with Nautilus, or sample parameters in which the "
            "priors are simple."
        )
    return mean, covariance


def _between_bounds(gaussian: Gaussian, precision: Array, pull: Array, prior: Prior) -> Moments:
    """The moments of the `gaussian` times another about the same origin, between the prior's bounds."""
    bounds = (prior.lower - gaussian.origin, prior.upper - gaussian.origin)
    shift, covariance = bounded_moments(gaussian.precision + precision, gaussian.pull + pull, *bounds)
    return gaussian.origin + shift, covariance


def _mode(gaussian: Gaussian, shapes: Prior) -> Array:
    """Roughly where the `gaussian` times the prior `shapes` peaks."""
    scale = (np.abs(gaussian.precision.diagonal()) + shapes.width**-2.0) ** -0.5
    root = np.linalg.cholesky(positive_part(gaussian.precision, scale) + np.diag(1e-8 / scale**2))
    target = solve_triangular(root, gaussian.pull, lower=True)
    objective = Objective(lambda points: (points - gaussian.origin) @ root - target, shapes)
    return minimise(objective, gaussian.origin, tolerance=0.01, max_iterations=30).x


def moments_around(minimum: Minimum, objective: Objective) -> Moments:
    """Like `laplace`, with the priors' exact shapes in place of their curvature at the minimum."""
    prior = objective.prior
    if not prior.is_shaped.any():
        return laplace(minimum, prior)
    likelihood = replace(objective, prior=prior.bounds_only())
    fisher, gradient = quadratic_model(likelihood, minimum.x, minimum.residuals, minimum.jacobian)
    return posterior_moments(Gaussian(fisher + np.diag(1e-4 / prior.width**2), -gradient, minimum.x), prior)
