"""The two exact inversions, each as an objective in a candidate's amplitudes.

*From the data*: Q = χ²(d − m(θ, ψ)) − 2 ln prior(θ) + χ²_ref(θ), minimised over θ and ψ.
*From a shift*: Q = (δ − s(ψ))ᵀ Σ⁻¹ (δ − s(ψ)).
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array
from ..formats.posteriors import Posterior
from ..inference.gaussian import inverse, significance
from ..inference.least_squares import Minimum, Objective, minimise
from ..inference.prior import Prior
from .shifts import Caused, Frame, Shifter
from .ties import Tie, root_precision

# A fit that ends at this gain in χ² leaves a value within 0.1σ. That is enough for a start, an interval or a tension.
ROUGH_GAIN = 0.01
# The drift is known at the reference and at the observed shift. It is extrapolated to at most this multiple of that.
_DRIFT_REACH = 1.5


@dataclass(frozen=True, eq=False)
class Sides:
    """Observed: a posterior, a `shift`, or neither for the file's own data. Reference: a posterior, or the fiducial.

    If they are compared `by_posteriors`, both are taken as distributions, and not by their best fits or means.
    `is_measured` marks a side that a blind analysis must not learn, unlike a mock's truth or a published reference.
    """

    observed: Posterior | None = None
    shift: Mapping[str, float] | None = None
    reference: Posterior | None = None
    on: Sequence[str] | None = None
    by_posteriors: bool = False
    is_measured: bool = False

    @property
    def posteriors(self) -> list[Posterior]:
        return [side for side in (self.observed, self.reference) if side is not None]

    @property
    def is_data(self) -> bool:
        """Whether the observed side is the fit to the input's own data."""
        return not (self.observed or self.shift)


@dataclass(frozen=True, eq=False)
class Start:
    """What an earlier framing of the same sides has found, for the next to begin from.

    That is the compared `names`, and the points that fit the `observed` side and agree with the `reference`. Other
    minima are looked for only once, after which `has_tried_modes` is true.
    """

    names: tuple[str, ...] = ()
    observed: Array | None = None
    reference: Array | None = None
    has_tried_modes: bool = False


@dataclass(frozen=True, eq=False)
class Problem:
    """What is to be explained: the `shift` δ in the compared parameters, with the two sides' covariances.

    `before` is Q without a systematic and `floor` the value at which no tension is left. An `observed_covariance` that
    `is_ours` comes from this analysis's Fisher matrix. `visited` are the points of the sampled parameters at which its
    numbers rest on the model, and `start` is where to begin in framing it again.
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
    start: Start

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

    def caused_shift(self, shifter: Shifter, amplitudes: Array, starts: Sequence[Array] = ()) -> Caused:
        """What the systematic does to the observed summary. Its fit may begin at one of `starts`."""
        return shifter.shift(amplitudes, starts)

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
        untied = self.tie.untied(shifter.hypothesis.model.prior)
        return minimise(untied.objective(self.frame, shifter.hypothesis, self.data, held), start, tolerance=ROUGH_GAIN)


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
        return (
            shift + np.clip(shift @ along / (self.shift @ along), -_DRIFT_REACH, _DRIFT_REACH)[..., None] * self.drift
        )

    def caused_shift(self, shifter: Shifter, amplitudes: Array, starts: Sequence[Array] = ()) -> Caused:
        caused = shifter.shift(amplitudes, [*starts, self.anchor])
        return caused._replace(shift=self._with_drift(caused.shift))

    def objective(self, shifter: Shifter, amplitudes: Prior) -> Objective:
        root = root_precision(inverse(self.covariance))
        return Objective(
            lambda rows: np.array([self.caused_shift(shifter, row).shift - self.shift for row in rows]) @ root,
            amplitudes,
            noisy=True,
        )

    def rough(self, shifter: Shifter) -> Callable[[Array], Array]:
        """One Gauss-Newton step from the anchor stands for the fit. It is exact where the residual vanishes."""
        (gain, constant), root = shifter.tangent(self.anchor), root_precision(inverse(self.covariance))
        return lambda rows: (self._with_drift(constant + shifter.noiseless(rows) @ gain.T) - self.shift) @ root
