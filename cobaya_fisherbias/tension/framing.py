"""From the two sides of a comparison to a `Problem`, training the surrogate where it will be needed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array
from ..bridge.emulation import Emulation
from ..bridge.fitting import approach
from ..bridge.training import teach
from ..bridge.uncut import require_uncut
from ..errors import FisherBiasError
from ..formats.posteriors import Posterior
from ..inference.edges import find_edges, one_sided_limit
from ..inference.gaussian import covariance_of, inverse
from ..inference.importance import ImportanceSampler
from ..inference.least_squares import Minimum, Objective, laplace, minimise
from .comparison import choose_compared, effective_parameters, gradients, quantity_table
from .hypothesis import Hypothesis
from .modes import deepest_minimum
from .problems import DataProblem, Problem, ShiftProblem, Tie, root_precision
from .shifts import Frame, Shifter
from .systematic import describe

_PIN = 0.01  # a pinned derived parameter is held to this share of its error
_DEEPER = 0.01  # a fit that gains more than this in χ² has found another minimum, not the same one more exactly


@dataclass(frozen=True, eq=False)
class Sides:
    """Observed: a posterior, a `shift`, or neither for the file's own data. Reference: a posterior, or the fiducial."""

    observed: Posterior | None = None
    shift: Mapping[str, float] | None = None
    reference: Posterior | None = None
    on: Sequence[str] | None = None

    @property
    def posteriors(self) -> list[Posterior]:
        return [side for side in (self.observed, self.reference) if side is not None]


def span_systematics(emulation: Emulation, base: Array) -> None:
    """Train on the systematics that are CAMB's own parameters, over a few times their typical size about `base`."""
    at_refs, points = emulation.exact.inputs(base), []
    for index, name in enumerate(emulation.free, len(emulation.analysis.names)):
        _, typical, (low, high) = describe(name, at_refs[name])
        changes = (-2, -1, 1, 2) if emulation.exact.is_slow[index] else (-3, -2, -1, -0.3, 0.3, 0.7, 1.2, 2, 3)
        points += [base + np.eye(len(base))[index] * np.clip(each * typical, low, high) for each in changes]
    if points and emulation.active:
        emulation.learn(np.array(points))


class Framing:
    """Calling it builds the problem on the surrogate as it now is. Only the first call on a new surrogate trains it."""

    def __init__(self, emulation: Emulation, sides: Sides, *, own_start: Array | None = None, trained: bool = False):
        self.emulation, self.analysis, self.sides = emulation, emulation.analysis, sides
        self.assumed, self.own_start = Hypothesis(emulation), own_start
        self.fiducial = np.array(list(self.analysis.fiducial.values()))
        self._training = emulation.active and not trained
        self._cosmological = self.analysis.exact.is_cosmological
        self._generator = np.random.default_rng(0)
        self._names: tuple[str, ...] = ()
        self._joint_start: Array | None = None
        self._has_tried_modes = False

    def __call__(self) -> Problem:
        problem = self._from_shift() if self.sides.observed or self.sides.shift else self._from_data()
        self._training = False
        return problem

    def _minimise(self, objective: Objective, start: Array) -> Minimum:
        if self._training:
            start = approach(self.emulation, objective, start, enough=1.0).x
        return minimise(objective, start, tolerance=1e-3 if objective.noisy else 1e-4)

    def _surround(self, minimum: Minimum, objective: Objective, runs_per_slow: int) -> None:
        """Train on the posterior around a minimum, somewhat widened."""
        if self._training:
            transport = ImportanceSampler(objective, minimum, self._cosmological, self._generator).transport
            pool = transport.random(400, self._generator, 1.4)
            count = runs_per_slow * max(1, int(self.emulation.exact.is_slow.sum()))
            teach(self.emulation, self.assumed.emulation_points(pool), count + count % 2, self._generator)

    def _stencil(self, point: Array, covariance: Array) -> None:
        """Train on central differences, for derivatives at a point."""
        if self._training:
            prior = self.analysis.prior
            steps = np.diag(np.minimum(np.sqrt(covariance.diagonal()), 0.05 * prior.width))[self._cosmological]
            points = np.clip(np.vstack([point, point + steps, point - steps]), prior.lower, prior.upper)
            self.emulation.learn(self.assumed.emulation_points(points))

    def _span_systematics(self, point: Array) -> None:
        if self._training:
            span_systematics(self.emulation, self.assumed.emulation_points(point[None])[0])

    def _choose(
        self, point: Array, covariance: Array, requested: Sequence[str] | None
    ) -> tuple[dict[str, float], Array]:
        """Settle the compared parameters; returns all quantities' values, and the compared ones' gradient."""
        values, slopes = gradients(self.analysis, self.assumed.pipeline, point)
        self._names = self._names or choose_compared(
            requested, self.sides.posteriors, slopes, covariance, self.analysis
        )
        return values, np.array([slopes[name] for name in self._names])

    def _noiseless_point(self, cosmology: Array) -> Array:
        """This cosmology, with the nuisance parameters at their priors' centres, or their refs where those are flat."""
        prior = self.analysis.prior
        nuisance = np.clip(np.where(np.isfinite(prior.sigma), prior.mean, self.fiducial), prior.lower, prior.upper)
        return np.where(self._cosmological | (not self._cosmological.any()), cosmology, nuisance)

    def _reference_side(self) -> tuple[Array, Array]:
        if self.sides.reference:
            return self.sides.reference.marginal(self._names)
        frame = Frame(self.assumed, self._names, self.fiducial, centred=False)
        return frame.compared(self.fiducial[None])[1][0], np.zeros((len(self._names),) * 2)

    def _tie(self, centre: Array, covariance: Array, own_covariance: Array) -> Tie:
        prior, names, reference = self.analysis.prior, self._names, self.sides.reference
        if reference is None:
            pinned = np.isin(prior.names, names)
            held = replace(
                prior,
                lower=np.where(pinned, self.fiducial, prior.lower),
                upper=np.where(pinned, self.fiducial, prior.upper),
            )
            derived = ~np.isin(names, prior.names)
            return Tie(centre, np.diag(derived / (_PIN * np.sqrt(own_covariance.diagonal()))), held)
        # A Gaussian prior that both analyses use is in ours already, so it is taken out of theirs.
        ours = {name: (mean, sigma) for name, mean, sigma in zip(prior.names, prior.mean, prior.sigma, strict=True)}
        shared = np.array(
            [name in ours and np.allclose(reference.priors.get(name, np.nan), ours[name]) for name in names]
        )
        precision, pull = inverse(covariance), np.zeros(len(names))
        for index in np.flatnonzero(shared):
            mean, sigma = ours[names[index]]
            precision[index, index] -= sigma**-2
            pull[index] = (centre[index] - mean) / sigma**2
        root = root_precision(precision)
        moved = np.linalg.solve(root @ root.T + 1e-3 * inverse(covariance), pull) if shared.any() else 0
        return Tie(centre + moved, root, prior)

    def _from_data(self) -> DataProblem:
        analysis, prior, reference = self.analysis, self.analysis.prior, self.sides.reference
        alone = analysis.objective(self.assumed.pipeline)
        own = self._minimise(alone, self.fiducial if self.own_start is None else self.own_start)
        self._require_constrained(own)
        if reference or self.sides.on:
            self._surround(own, alone, 6)
        covariance = laplace(own, prior)[1]
        gradient = self._choose(own.x, covariance, self.sides.on)[1]
        own_covariance = gradient @ covariance @ gradient.T
        centre, reference_covariance = self._reference_side()
        tie, data = self._tie(centre, reference_covariance, own_covariance), analysis.whiten(analysis.data)
        frame = Frame(self.assumed, self._names, self.fiducial, centred=True)
        together = tie.objective(frame, self.assumed, data, self.assumed.search)
        if np.any(self._cosmological & (tie.prior.upper > tie.prior.lower)):
            joint = self._minimise(together, own.x if self._joint_start is None else self._joint_start)
            self._surround(joint, replace(together, prior=prior) if reference else alone, 2)
        else:
            self._stencil(self.fiducial, covariance)
            joint = minimise(
                together, self.fiducial if self._joint_start is None else self._joint_start, tolerance=1e-4
            )
        if self._training:
            self._span_systematics(joint.x)
            # Both minima must come from the same surrogate, since their difference is the tension.
            self._training, self.own_start, self._joint_start = False, own.x, joint.x
            return self._from_data()
        best_own = own
        if not self._has_tried_modes:
            self._has_tried_modes = True
            best_own, joint = deepest_minimum(alone, own, analysis), deepest_minimum(together, joint, analysis)
        if reference:
            best_own = min(best_own, minimise(alone, joint.x, tolerance=1e-3), key=lambda m: m.value)
        self.own_start, self._joint_start = best_own.x, joint.x
        if best_own.value < own.value - _DEEPER:
            return self._from_data()
        self._require_uncut(own.x, laplace(own, prior))
        observed = frame.compared(own.x[None])[1][0]
        return DataProblem(
            frame=replace(frame, reference=self._noiseless_point(joint.x)),
            shift=observed - centre,
            limits=self._limits(own, observed, gradient),
            observed_covariance=own_covariance,
            reference_covariance=reference_covariance,
            is_ours=True,
            reference_values=centre,
            projection=np.zeros(len(centre)),
            dof=effective_parameters(gradient, covariance, prior.spread),
            before=joint.value,
            floor=own.value,
            visited=self.assumed.emulation_points(np.array([own.x, joint.x])),
            data=data,
            tie=tie,
            joint=joint,
            own=own,
        )

    def _limits(self, own: Minimum, observed: Array, gradient: Array) -> dict[str, dict[str, float]]:
        """One-sided limits on the compared parameters, of values `observed`, that a bound or a wall stops."""
        prior = self.analysis.prior
        mean, covariance = laplace(own, prior)
        edges = find_edges(own, prior, mean, covariance, np.vstack([np.eye(len(mean)), gradient]))
        stopped = {*np.compress(edges.one_sided, [*prior.names, *self._names])}
        shift, sigma = gradient @ (mean - own.x), np.sqrt((gradient @ covariance @ gradient.T).diagonal())
        ranges = dict(zip(prior.names, zip(prior.lower, prior.upper, strict=True), strict=True))
        return {
            name: one_sided_limit(observed[i], shift[i], sigma[i], ranges.get(name, (-np.inf, np.inf)))
            for i, name in enumerate(self._names)
            if name in stopped
        }

    def _require_uncut(self, point: Array, moments: tuple[Array, Array]) -> None:
        """Refuse a posterior, with this mean and covariance, that reaches a cut which `Prior` does not hold."""
        analysis, (mean, covariance) = self.analysis, moments
        values, slopes = gradients(analysis, self.assumed.pipeline, point)
        names = [*analysis.names, *(name for name in analysis.derived_names if name in slopes)]
        chain = np.vstack([np.eye(len(point)), *(slopes[name] for name in names[len(point) :])])
        centre = [values[name] for name in names] + chain @ (mean - point)
        require_uncut(analysis, point, centre, chain @ covariance @ chain.T, names)

    def _require_constrained(self, minimum: Minimum) -> None:
        if not self.analysis.opaque:
            self.analysis.require_effect(minimum.jacobian, self.analysis.names)
        covariance_of(minimum.precision, self.analysis.names)

    def _reference_point(self) -> Array:
        """The cosmology that has the reference's values, the compared ones above all, and otherwise the fiducial's."""
        reference, prior = self.sides.reference, self.analysis.prior
        if reference is None:
            return self._noiseless_point(self.fiducial)
        slopes = gradients(self.analysis, self.assumed.pipeline, self.fiducial)[1]
        names = [
            n
            for n in reference.names
            if n in slopes and slopes[n][self._cosmological].any() and reference.constrains(n)
        ]
        names = list(dict.fromkeys([*self._names, *names]))
        mean, covariance = reference.marginal(names)
        sigma = np.sqrt(covariance.diagonal()) * np.where(np.isin(names, self._names), 0.03, 1)

        def residuals(points: Array) -> Array:
            found = quantity_table(names, self.assumed.pipeline, points, self.assumed(points))
            return np.hstack([(found - mean) / sigma, (points - self.fiducial) / prior.width])

        objective = Objective(residuals, prior.bounds_only(), noisy=self.assumed.pipeline.is_noisy)
        return self._noiseless_point(self._minimise(objective, self.fiducial).x)

    def _clean_fit(self, point: Array) -> tuple[Minimum, Objective]:
        shifter = Shifter(Frame(self.assumed, self._names, point, centred=False), self.assumed)
        objective = shifter.objective(shifter.clean(point), centred=False)
        return minimise(objective, point), objective

    def _from_shift(self) -> ShiftProblem:
        sides, prior = self.sides, self.analysis.prior
        if self._training:
            steps = np.diag(np.where(self.fiducial + 0.01 * prior.width < prior.upper, 0.01, -0.01) * prior.width)
            self.emulation.learn(self.assumed.emulation_points(self.fiducial + steps[self._cosmological]))
        if not self._names:
            minimum = self._clean_fit(self._noiseless_point(self.fiducial))[0]
            self._require_constrained(minimum)
            self._choose(minimum.x, laplace(minimum, prior)[1], list(sides.shift or ()) or sides.on)
        point = self._reference_point()
        self._stencil(point, laplace(self._clean_fit(point)[0], prior)[1])
        self._span_systematics(point)
        minimum, objective = self._clean_fit(point)
        covariance, gradient = laplace(minimum, prior)[1], self._choose(point, np.diag(prior.spread**2), None)[1]
        self._require_uncut(minimum.x, laplace(minimum, prior))
        centre, reference_covariance = self._reference_side()
        if sides.observed:
            observed, observed_covariance = sides.observed.marginal(self._names)
            shift = observed - centre
        else:
            shift, observed_covariance = (
                np.array(list((sides.shift or {}).values())),
                gradient @ covariance @ gradient.T,
            )
        is_mean = sides.observed is not None and not sides.observed.is_best_fit
        frame = Frame(self.assumed, self._names, point, centred=is_mean)
        anchor = self._anchor(frame, objective, shift, observed_covariance)
        self._stencil(anchor, covariance)
        visited, projection, drift = [point, anchor], np.zeros(len(shift)), np.zeros(len(shift))
        if is_mean or len(self._names) < self._cosmological.sum():
            for place in (point, anchor):
                self._surround(*self._clean_fit(place), 4)
        if is_mean:
            (here, gap, draws), (_, far_gap, far_draws) = (self._mean_gap(frame, place) for place in (point, anchor))
            # A reference as wide as the observed posterior shares its projection effect; a far tighter one has none.
            projection = here * max(0.0, 1 - np.linalg.det(np.linalg.solve(observed_covariance, reference_covariance)))
            shift, visited = shift - projection, [*visited, *draws, *far_draws]
            significant = shift @ np.linalg.solve(observed_covariance, shift) > 1
            drift = (far_gap - gap) * significant
        return ShiftProblem(
            frame=frame,
            shift=shift,
            limits={},
            observed_covariance=observed_covariance,
            reference_covariance=reference_covariance,
            is_ours=sides.observed is None,
            reference_values=centre,
            projection=projection,
            dof=len(shift),
            before=float(shift @ inverse(observed_covariance + reference_covariance) @ shift),
            floor=0.0,
            visited=self.assumed.emulation_points(np.array(visited)),
            anchor=anchor,
            drift=drift,
        )

    def _anchor(self, frame: Frame, clean: Objective, shift: Array, covariance: Array) -> Array:
        """The point with the observed values whose model is most like the reference's."""
        target = frame.compared(frame.reference[None])[1][0] + shift
        sigma = np.sqrt(covariance.diagonal())
        root = root_precision(inverse(covariance)) / _PIN

        def residuals(points: Array) -> Array:
            return np.hstack([clean.residuals(points), (frame.compared(points)[1] - target) @ root])

        start = frame.reference + [shift[self._names.index(n)] if n in self._names else 0 for n in self.analysis.names]
        start = np.clip(start, clean.prior.lower, clean.prior.upper)
        anchor = self._minimise(
            replace(clean, residuals=residuals), start if np.isfinite(residuals(start[None])).all() else frame.reference
        ).x
        missed = np.abs(frame.compared(anchor[None])[1][0] - target) / sigma
        if missed.max() > 1 + 0.02 * np.abs(shift / sigma).max():
            raise FisherBiasError(
                f"The observed {self._names[int(missed.argmax())]} lies outside what this analysis's priors allow, "
                "so no "
                "fit could give it. Widen the priors; --shift takes observed minus reference, not the value itself."
            )
        return anchor

    def _mean_gap(self, frame: Frame, point: Array) -> tuple[Array, Array, Array]:
        """For the noiseless vector at `point`: posterior mean minus truth, mean minus fit, and a few draws."""
        generator, shifter = np.random.default_rng(1), Shifter(frame, self.assumed)
        data = shifter.clean(point)
        fitted = shifter.fit(data, point)[1]
        objective = shifter.objective(data, centred=False)
        if self.assumed.pipeline.is_heavy:
            raise FisherBiasError(
                "Comparing with a chain's mean needs this analysis's posterior, and no surrogate can make that quick. "
                "Pass the best fit's offset with --shift."
            )
        sample = ImportanceSampler(objective, minimise(objective, point), self._cosmological, generator).sample(1500)
        rows = np.flatnonzero(sample.weights > 1e-3 / len(sample.weights))
        values = np.vstack(
            [frame.compared(sample.points[part])[1] for part in np.array_split(rows, 1 + len(rows) // 2500)]
        )
        mean = np.average(values, axis=0, weights=sample.weights[rows])
        return mean - frame.compared(point[None])[1][0], mean - fitted, sample.draw(3, generator)
