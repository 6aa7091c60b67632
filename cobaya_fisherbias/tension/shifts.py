"""The shift that a systematic causes: fits of the assumed model to noiseless vectors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..arrays import Array
from ..inference.least_squares import Minimum, Objective, jacobian_at, laplace, minimise
from ..inference.prior import Prior, positive_part
from .comparison import quantity_table
from .hypothesis import Hypothesis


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

    def compared(self, points: Array, hypothesis: Hypothesis | None = None) -> tuple[Array, Array]:
        """The whitened model vectors and the compared parameters at points."""
        hypothesis = hypothesis or self.assumed
        outputs, analysis = hypothesis(points), hypothesis.analysis
        return analysis.whiten(outputs.vectors), quantity_table(self.names, hypothesis.pipeline, points, outputs)


def _edge_terms(prior: Prior, points: Array) -> Array:
    """Residuals whose squares are −2 ln 4u(1 − u), u being the place in a flat prior: the mode is that of logit u."""
    boxed = prior.is_flat & np.isfinite(prior.upper - prior.lower)
    u = np.clip((points - prior.lower)[:, boxed] / (prior.upper - prior.lower)[boxed], 1e-9, 1 - 1e-9)
    return np.sign(u - 0.5) * np.sqrt(-2 * np.log1p(-((2 * u - 1) ** 2)))


class Shifter:
    """s(ψ) = fit[m(θ_ref, ψ)] − fit[m(θ_ref, ψ_assumed)], in the compared parameters."""

    def __init__(self, frame: Frame, hypothesis: Hypothesis):
        self.frame, self.hypothesis = frame, hypothesis
        self._prior, self._size = hypothesis.analysis.prior, len(frame.reference)
        self.latest = frame.reference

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
        analysis = self.hypothesis.analysis
        return np.hstack(
            [analysis.whiten(self.frame.assumed(points).vectors), points @ self._opaque[:, : self._size].T]
        )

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
            return np.hstack([misfit, _edge_terms(self._prior, points)]) if centred else misfit

        return Objective(residuals, self._prior, noisy=self.frame.assumed.pipeline.is_noisy)

    def fit(self, data: Array, start: Array) -> tuple[Minimum, Array]:
        """The fit to a whitened vector, and its compared parameters."""
        objective = self.objective(data, centred=self.frame.centred)
        if self.frame.centred:
            start = np.clip(
                start, self._prior.lower + 1e-4 * self._prior.width, self._prior.upper - 1e-4 * self._prior.width
            )
        minimum = minimise(objective, start, tolerance=1e-3 if objective.noisy else 1e-5, max_iterations=40)
        return minimum, self.frame.compared(minimum.x[None])[1][0]

    @cached_property
    def origin(self) -> tuple[Minimum, Array]:
        """The fit without any systematic."""
        return self.fit(self.clean(self.frame.reference), self.frame.reference)

    def shift(self, amplitudes: Array) -> tuple[Array, float]:
        """s(ψ), and the Δχ² that the systematic leaves in the fit. NaN where the model cannot go."""
        data = self.noiseless(amplitudes[None])[0]
        if np.isnan(data).any():
            return np.full(len(self.frame.names), np.nan), np.nan
        minimum, compared = self.fit(data, self.latest)
        self.latest = minimum.x
        return compared - self.origin[1], max(minimum.value - self.origin[0].value, 0.0)

    def _linearise(self, model: Objective, point: Array, scale: Array) -> Array:
        return jacobian_at(model, point, model.residuals(point[None])[0], scale)

    def tangent(self, point: Array) -> tuple[Array, Array]:
        """(K, c): to first order about `point`, the fit to a whitened vector d has the shift c + K d."""
        size, scale = len(self.frame.names), self._scale
        both = Objective(
            lambda x: np.hstack([self.frame.compared(x)[1], self._assumed_model(x)]),
            self._prior,
            noisy=self.frame.assumed.pipeline.is_noisy,
        )
        gradient, jacobian = np.split(self._linearise(both, point, scale), [size])
        precision, pull = self._prior.quadratic(point, broad=True)
        covariance = self._covariance(precision + jacobian.T @ jacobian, point)
        gain = gradient @ covariance @ jacobian.T
        here = both.residuals(point[None])[0]
        return gain, here[:size] - self.origin[1] + gradient @ covariance @ pull - gain @ here[size:]

    @cached_property
    def _scale(self) -> Array:
        return np.minimum(self._prior.width, 30 * np.sqrt(laplace(self.origin[0], self._prior)[1].diagonal()))

    def _covariance(self, precision: Array, point: Array) -> Array:
        return laplace(
            replace(self.origin[0], x=point, precision=precision, gradient=np.zeros(len(point))), self._prior
        )[1]

    def response(self, amplitudes: Array) -> tuple[Array, Array, Array]:
        """Eq. 14 with derivatives at (θ_ref, ψ): the response R, the shift at ψ = 0, and the compared covariance."""
        size, search = len(self.frame.names), self.hypothesis.search
        point = np.append(self.frame.reference, amplitudes)
        both = Objective(
            lambda x: np.hstack(self._true_model(x)[::-1]),
            self._prior.extended(search),
            noisy=self.hypothesis.pipeline.is_noisy,
        )
        gradient, jacobian = np.split(self._linearise(both, point, np.append(self._scale, search.spread)), [size])
        theta, psi = jacobian[:, : self._size], jacobian[:, self._size :]
        covariance = self._covariance(
            self._prior.quadratic(self.frame.reference, broad=True)[0] + theta.T @ theta, self.frame.reference
        )
        gradient = gradient[:, : self._size]
        gain = gradient @ covariance @ theta.T
        # A model that is not nested differs from the assumed one at every amplitude.
        gap = self.noiseless(amplitudes[None])[0] - psi @ amplitudes - self.clean(self.frame.reference)
        return gain @ psi, np.zeros(size) if self.hypothesis.nested else gain @ gap, gradient @ covariance @ gradient.T
