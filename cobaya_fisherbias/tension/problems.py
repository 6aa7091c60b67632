"""The two exact inversions, each as an objective in a candidate's amplitudes.

*From the data*: Q = χ²(d − m(θ, ψ)) − 2 ln prior(θ) + χ²_ref(θ), minimised over θ and ψ.
*From a shift*: Q = (δ − s(ψ))ᵀ Σ⁻¹ (δ − s(ψ)).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array
from ..inference.gaussian import inverse, significance
from ..inference.least_squares import Minimum, Objective, minimise
from ..inference.prior import Prior
from .hypothesis import Hypothesis
from .shifts import Frame, Shifter


def root_precision(precision: Array) -> Array:
    """W with |v W|² = vᵀ precision v."""
    scale = np.sqrt(np.abs(precision.diagonal())) + 1e-300
    values, vectors = np.linalg.eigh(precision / np.outer(scale, scale))
    return scale[:, None] * vectors * np.sqrt(np.maximum(values, 0))


@dataclass(frozen=True, eq=False)
class Tie:
    """The reference as it acts on our fit: a Gaussian in the compared parameters, and `prior` with any pinned."""

    centre: Array
    root: Array
    prior: Prior

    def objective(self, frame: Frame, hypothesis: Hypothesis, data: Array, amplitudes: Prior) -> Objective:
        """Q over θ and the amplitudes, for the whitened `data`."""

        def residuals(points: Array) -> Array:
            white, compared = frame.compared(points, hypothesis)
            return np.hstack([white - data, (compared - self.centre) @ self.root])

        return Objective(
            residuals, self.prior.extended(amplitudes), hypothesis.costs, noisy=hypothesis.pipeline.is_noisy
        )


@dataclass(frozen=True, eq=False)
class Problem:
    """What is to be explained: the `shift` δ in the compared parameters, with the two sides' covariances.

    `before` is Q without a systematic and `floor` the value at which no tension is left. An `observed_covariance` that
    `is_ours` comes from this analysis's Fisher matrix. `visited` are points where the surrogate has to be right.
    `limits` holds the one-sided limit of each compared parameter whose best fit a bound or a wall stops.
    """

    frame: Frame
    shift: Array
    observed_covariance: Array
    reference_covariance: Array
    is_ours: bool
    reference_values: Array
    projection: Array
    dof: float
    before: float
    floor: float
    visited: Array
    limits: dict[str, dict[str, float]]

    @property
    def covariance(self) -> Array:
        return self.observed_covariance + self.reference_covariance

    @property
    def tension(self) -> float:
        """The tension without a systematic, in σ."""
        return significance(self.before - self.floor, self.dof)

    @property
    def converged(self) -> bool:
        """Whether the fits behind `before` and `floor` have converged."""
        return True

    def objective(self, shifter: Shifter, amplitudes: Prior) -> Objective:
        """Q over `lead` and the amplitudes."""
        raise NotImplementedError

    def rough(self, shifter: Shifter) -> Callable[[Array], Array]:
        """A cheap approximation to Q's residuals as a function of the amplitudes alone, to find starting points."""
        raise NotImplementedError

    @property
    def lead(self) -> Array:
        """Starting values of the parameters that are fitted beside the amplitudes."""
        return np.zeros(0)

    def caused_shift(self, shifter: Shifter, amplitudes: Array) -> tuple[Array, float]:
        """The shift in the observed summary, and the Δχ² left in the fit."""
        return shifter.shift(amplitudes)

    def refit(self, shifter: Shifter, amplitudes: Array, start: Array) -> Minimum | None:
        """The fit of the data alone once the analysis assumes these amplitudes; None without data."""
        return None


@dataclass(frozen=True, eq=False)
class DataProblem(Problem):
    """`joint` is the fit of data and reference together, and `own` that of the data alone."""

    data: Array
    tie: Tie
    joint: Minimum
    own: Minimum

    @property
    def lead(self) -> Array:
        return self.joint.x

    @property
    def converged(self) -> bool:
        return self.joint.converged and self.own.converged

    def objective(self, shifter: Shifter, amplitudes: Prior) -> Objective:
        return self.tie.objective(self.frame, shifter.hypothesis, self.data, amplitudes)

    def rough(self, shifter: Shifter) -> Callable[[Array], Array]:
        """θ is refitted to first order."""
        joint, prior, exact = self.joint, self.tie.prior, self.objective(shifter, shifter.hypothesis.search)
        free = prior.upper > prior.lower
        precision, prior_pull = prior.quadratic(joint.x, broad=True)
        prior_part = root_precision(precision + np.diag(prior.spread**-2.0 * np.isinf(prior.sigma)))[free]
        pull = np.linalg.lstsq(prior_part, -prior_pull[free], rcond=None)[0]
        basis = np.linalg.qr(np.vstack([joint.jacobian[:, free], prior_part.T]))[0]

        def residuals(amplitudes: Array) -> Array:
            found = exact.residuals(np.hstack([np.tile(joint.x, (len(amplitudes), 1)), amplitudes]))
            found = np.hstack([found, np.tile(pull, (len(found), 1))])
            return found - found @ basis @ basis.T

        return residuals

    def refit(self, shifter: Shifter, amplitudes: Array, start: Array) -> Minimum:
        held = replace(shifter.hypothesis.search, lower=amplitudes, upper=amplitudes)
        untied = Tie(self.tie.centre, 0 * self.tie.root, shifter.hypothesis.analysis.prior)
        return minimise(untied.objective(self.frame, shifter.hypothesis, self.data, held), start, tolerance=0.01)


@dataclass(frozen=True, eq=False)
class ShiftProblem(Problem):
    """`anchor` is a point with the observed values. `drift` is how the gap between posterior mean and fit changes
    from the reference to there.
    """

    anchor: Array
    drift: Array

    def _with_drift(self, shift: Array) -> Array:
        if not self.drift.any():
            return shift
        along = inverse(self.covariance) @ self.shift
        return shift + np.clip(shift @ along / (self.shift @ along), -1.5, 1.5)[..., None] * self.drift

    def caused_shift(self, shifter: Shifter, amplitudes: Array) -> tuple[Array, float]:
        shift, left = shifter.shift(amplitudes)
        return self._with_drift(shift), left

    def objective(self, shifter: Shifter, amplitudes: Prior) -> Objective:
        root = root_precision(inverse(self.covariance))
        return Objective(
            lambda rows: np.array([self.caused_shift(shifter, row)[0] - self.shift for row in rows]) @ root,
            amplitudes,
            noisy=True,
        )

    def rough(self, shifter: Shifter) -> Callable[[Array], Array]:
        """One Gauss-Newton step from the anchor stands for the fit. It is exact where the residual vanishes."""
        (gain, constant), root = shifter.tangent(self.anchor), root_precision(inverse(self.covariance))
        shifter.latest = self.anchor
        return lambda rows: (self._with_drift(constant + shifter.noiseless(rows) @ gain.T) - self.shift) @ root
