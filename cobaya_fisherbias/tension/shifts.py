"""The shift that a systematic causes: fits of the assumed model to noiseless vectors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..inference.derivatives import differentiate, rough_errors
from ..inference.least_squares import LINEAR_RANGE, Minimum, Objective, jacobian_at, laplace, minimise
from ..inference.linear_fit import LinearFit
from ..inference.prior import positive_part
from ..systematics.hypothesis import Hypothesis
from .centring import edge_terms, off_the_edges
from .comparison import quantity_table

# The gain in χ² at which a fit ends. Shifts are differenced, so they need far more than their errors would suggest:
# these leave 0.003σ, or 0.03σ where the theory code's noise allows no better.
_SMOOTH_GAIN, _NOISY_GAIN = 1e-5, 1e-3
_MOST_ITERATIONS = 40  # room to slide along a curved degeneracy; a fit that needs more counts as unconverged


@dataclass(frozen=True, eq=False)
class Frame:
    """What all candidates share: the `assumed` model, the compared `names`, and the `reference` point θ_ref.

    If `centred`, fits avoid the edges of flat priors, as a posterior mean does. A best fit of a loosely constrained
    parameter jumps from edge to edge.
    """

    assumed: Hypothesis
    names: Sequence[str]
    reference: Array
    centred: bool

    def values(self, points: Array) -> Array:
        """The compared parameters at points of the assumed model."""
        model = self.assumed.extended
        if set(self.names) <= set(model.sampled):
            return points[:, [model.names.index(name) for name in self.names]]
        return quantity_table(self.names, model, points, model.scalars(points))

    def compared(self, points: Array, hypothesis: Hypothesis | None = None) -> tuple[Array, Array]:
        """The whitened model vectors and the compared parameters at points."""
        hypothesis = hypothesis or self.assumed
        outputs, model = hypothesis(points), hypothesis.extended
        return model.whiten(outputs.vectors), quantity_table(self.names, model, points, outputs)


class Caused(NamedTuple):
    """What a systematic does to a fit: the `shift` of the compared parameters, the Δχ² `left`, and the `fit` itself."""

    shift: Array
    left: float
    fit: Array


class Shifter:
    """s(ψ) = fit[m(θ_ref, ψ)] − fit[m(θ_ref, ψ_assumed)], in the compared parameters.

    No answer depends on an earlier call.
    """

    def __init__(self, frame: Frame, hypothesis: Hypothesis):
        self.frame, self.hypothesis = frame, hypothesis
        self._prior, self._size = hypothesis.model.prior, len(frame.reference)

    @cached_property
    def _opaque(self) -> Array:
        """A likelihood without a vector stands in as a linear one, A·point, with AᵀA its Fisher matrix."""
        prior = self._prior.extended(self.hypothesis.search)
        point, rows = np.append(self.frame.reference, self.hypothesis.start), [np.zeros((0, len(prior.names)))]
        for cost in self.hypothesis.costs:
            steps = cost.natural_steps(point, prior.width, prior.lower, prior.upper, walls=prior.walls)
            hessian = cost.expand(point, steps / 2, prior.lower, prior.upper, walls=prior.walls)[1]
            fisher = positive_part(hessian / 2, steps)
            values, vectors = np.linalg.eigh(fisher * np.outer(steps, steps))
            rows.append((vectors * np.sqrt(np.maximum(values, 0))).T / steps)
        return np.vstack(rows)

    def _true_model(self, points: Array) -> tuple[Array, Array]:
        white, compared = self.frame.compared(points, self.hypothesis)
        return np.hstack([white, points @ self._opaque.T]), compared

    def _assumed_model(self, points: Array) -> Array:
        model = self.hypothesis.model
        return np.hstack([model.whiten(self.frame.assumed(points).vectors), points @ self._opaque[:, : self._size].T])

    def noiseless(self, amplitudes: Array) -> Array:
        """The whitened vectors m(θ_ref, ψ), one a row of `amplitudes`."""
        return self._true_model(np.hstack([np.tile(self.frame.reference, (len(amplitudes), 1)), amplitudes]))[0]

    def clean(self, point: Array) -> Array:
        """The whitened vector of the assumed model."""
        return self._assumed_model(point[None])[0]

    def objective(self, data: Array, *, centred: bool) -> Objective:
        """The assumed model's posterior for a whitened data vector."""

        def residuals(points: Array) -> Array:
            misfit = self._assumed_model(points) - data
            return np.hstack([misfit, edge_terms(self._prior, points)]) if centred else misfit

        return Objective(residuals, self._prior, noisy=self.frame.assumed.extended.is_noisy)

    def fit(self, data: Array, start: Array) -> tuple[Minimum, Array]:
        """The fit to a whitened vector, and its compared parameters."""
        objective = self.objective(data, centred=self.frame.centred)
        if self.frame.centred:
            start = off_the_edges(self._prior, start)
        minimum = minimise(
            objective,
            start,
            tolerance=_NOISY_GAIN if objective.noisy else _SMOOTH_GAIN,
            max_iterations=_MOST_ITERATIONS,
        )
        return minimum, self.frame.values(minimum.x[None])[0]

    @cached_property
    def origin(self) -> tuple[Minimum, Array]:
        """The fit without any systematic."""
        return self.fit(self.clean(self.frame.reference), self.frame.reference)

    def shift(self, amplitudes: Array, starts: Sequence[Array] = ()) -> Caused:
        """s(ψ), from a fit that begins at the best of `starts` and the `origin`. NaN where the model cannot go."""
        data, origin = self.noiseless(amplitudes[None])[0], self.origin[0]
        if np.isnan(data).any():
            return Caused(np.full(len(self.frame.names), np.nan), np.nan, origin.x)
        points = np.array([origin.x, *starts])
        best = self.objective(data, centred=self.frame.centred).evaluate(points)[1].argmin() if len(starts) else 0
        minimum, compared = self.fit(data, points[best])
        return Caused(compared - self.origin[1], max(minimum.value - origin.value, 0.0), minimum.x)

    def tangent(self, point: Array) -> tuple[Array, Array]:
        """(K, c): to first order about `point`, the fit to a whitened vector d has the shift c + K d."""
        both = Objective(
            lambda x: np.hstack([self.frame.values(x), self._assumed_model(x)]),
            self._prior,
            noisy=self.frame.assumed.extended.is_noisy,
        )
        here, size = both.residuals(point[None])[0], len(self.frame.names)
        scale = np.minimum(
            self._prior.width, LINEAR_RANGE * np.sqrt(laplace(self.origin[0], self._prior)[1].diagonal())
        )
        gradient, jacobian = np.split(jacobian_at(both, point, here, scale), [size])
        precision, pull = self._prior.quadratic(point, broad=True)
        fit = LinearFit.from_covariance(self._covariance(precision + jacobian.T @ jacobian, point), gradient)
        gain = fit.bias(jacobian.T)
        return gain, here[:size] - self.origin[1] + fit.bias(pull) - gain @ here[size:]

    def _covariance(self, precision: Array, point: Array) -> Array:
        """That of the Gaussian which peaks at `point`, within the prior's bounds and walls."""
        peak = replace(self.origin[0], x=point, precision=precision, gradient=np.zeros(len(point)))
        return laplace(peak, self._prior)[1]

    def response(self, amplitudes: Array) -> tuple[Array, Array, Array]:
        """Eq. 14 with derivatives at (θ_ref, ψ): the response R, the shift at ψ = 0, and the compared covariance.

        The derivatives are a forecast's, and are checked in the same way, by their effect on the errors and biases.
        """
        reference, size, compared = self.frame.reference, self._size, len(self.frame.names)
        prior, prior_precision = (
            self._prior.extended(self.hypothesis.search),
            self._prior.quadratic(reference, broad=True)[0],
        )

        def linear_fit(jacobian: Array) -> tuple[LinearFit, Array, Array]:
            theta, psi = jacobian[compared:, :size], jacobian[compared:, size:]
            covariance = self._covariance(prior_precision + theta.T @ theta, reference)
            return LinearFit.from_covariance(covariance, jacobian[:compared, :size]), theta, psi

        def summary(jacobian: Array) -> tuple[Array, Array]:
            fit, theta, psi = linear_fit(jacobian)
            return fit.sigma, fit.bias(theta.T @ psi @ amplitudes)

        def errors(jacobian: Array) -> Array:
            return rough_errors(jacobian[compared:].T @ jacobian[compared:], prior_precision, prior)

        point = np.append(reference, amplitudes)
        found = differentiate(lambda x: np.hstack(self._true_model(x)[::-1]), point, prior, errors, summary)
        fit, theta, psi = linear_fit(found.jacobian)
        # A model that is not nested differs from the assumed one at every amplitude.
        gap = found.value[compared:] - psi @ amplitudes - self.clean(reference)
        offset = np.zeros(compared) if self.hypothesis.nested else fit.bias(theta.T @ gap)
        return fit.bias(theta.T @ psi), offset, fit.covariance
