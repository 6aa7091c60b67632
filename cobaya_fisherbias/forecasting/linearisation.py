"""The Fisher forecast of a model, from its derivatives."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError, choice, number
from ..inference.curvature import Cost
from ..inference.derivatives import ERROR_TOLERANCE, Noise, differentiate, rough_errors
from ..inference.edges import one_sided_limit
from ..inference.fisher import Response, bounded_response, exact_response, unbounded_response
from ..inference.gaussian import inverse
from ..inference.least_squares import holding, linearised
from ..inference.prior import Prior
from ..inference.weighting import Moments
from ..likelihood.terms import Term
from ..likelihood.truth import SETTINGS, split_truth
from ..model import Model
from ..noise import noise_sizes
from ..output.tables import as_limit
from ..parameters import slope_notice, standard
from ..surrogate.emulation import Emulation
from ..surrogate.refinement import Check, refine
from ..uncut import require_uncut
from .result import Forecast
from .systematics import with_systematics

_PSI_WIDTH = 20  # a systematic's step is capped like that of a prior this many times its offset
_UNMOVED = 1e-6  # in σ: a likelihood that changes by less does not depend on a parameter
_HALF_NORMAL = 1.32  # in σ: how far the mean lies from a bound at which the Gaussian peaks


@dataclass(frozen=True, eq=False)
class _Parts:
    """A Jacobian of the outputs that `Linearisation` differentiates, in its pieces."""

    white: Array
    raw: Array
    derived: Array


class Linearisation:
    """Derivatives at the true point, in the sampled parameters θ and the wrongly assumed ones ψ.

    `true_values` adds to a mock's `truth`. `contaminated` is a file whose vector replaces the data.
    Real data count as they are, unless `true_values` change their model: the model at the truth then replaces them.
    `systematic` adds fitted parameters to `model`, as in `forecast`. `extended` has ψ too, whose `assumed` values
    are `offsets` below the true ones.
    `also` names standard quantities, such as sigma8, to differentiate beside the input's derived parameters.
    """

    def __init__(
        self,
        model: Model,
        *,
        true_values: Mapping[str, Any] | None = None,
        contaminated: Any = None,
        step_scale: float = 1.0,
        systematic: Any = None,
        also: Sequence[str] = (),
    ):
        model, terms = with_systematics(model, systematic, true_values)
        self.model, prior, size = model, model.prior, len(model.names)
        amplitudes = {term.name: number((true_values or {})[term.name], f"true_values: {term.name}") for term in terms}
        of_parameters = {k: v for k, v in (true_values or {}).items() if k not in amplitudes} if terms else true_values
        extra, extra_settings = split_truth(model.cobaya, of_parameters, "true_values")
        if extra_settings:
            raise FisherBiasError(f"true_values takes parameters only. Put {' and '.join(SETTINGS)} under `truth`.")
        truth, settings = model.truth[0] | extra, model.truth[1]
        # A truth with other settings is not nested in the assumed model, and acts through its finite difference.
        parameters = [name for name in (extra if settings else truth) if name not in model.fiducial]
        self.psi = (*parameters, *amplitudes)
        self.extended = wider = model.extended([*(Term(name, (name,)) for name in parameters), *terms])
        self.assumed = wider.centre[size:]
        theta = np.array([truth.get(name, value) for name, value in model.fiducial.items()])
        if (outside := np.flatnonzero((theta < prior.lower) | (theta > prior.upper))).size:
            raise FisherBiasError(f"The true value of {model.names[outside[0]]} lies outside its prior. Widen it.")
        if not prior.region.allows(theta[None])[0]:
            raise FisherBiasError("The true point lies beyond a wall of the prior. Move it, or change the prior.")
        inputs = wider.inputs(np.append(theta, self.assumed))
        true_amplitudes = np.array(list(amplitudes.values())) - self.assumed[len(parameters) :]
        self.offsets = np.append([truth[name] - inputs[name] for name in parameters], true_amplitudes)
        self.point = np.append(theta, self.assumed + self.offsets)
        # The checks against CAMB go by the errors of the sampled cosmology. Without one, CAMB has little to do anyway.
        emulation = Emulation(wider, at=self.point, what="the true point") if model.is_cosmological.any() else None
        wider.require(self.point, "the true point")
        self._cheap = (emulation.cheap if emulation else wider).for_slopes()
        also = [choice(name, model.output_names, "parameter") for name in also if name not in model.names]
        self.derived_names = tuple(dict.fromkeys([*model.derived_names, *also]))
        self._derived = [model.output_names.index(name) for name in self.derived_names]
        self._contaminated, self._is_named = contaminated, bool(self.psi or settings)
        self.notices = [*model.joint.notices]
        self._real = self._real_likelihoods(extra | amplitudes)
        self._difference = self._finite_difference(contaminated, nested=not settings)
        self._residual = model.whiten(self._difference)
        self._prior_precision, self._pull = prior.quadratic(theta, broad=True)
        self._prior = prior.extended(self._psi_range())
        self.camb_check = self._refine(emulation) if emulation and emulation.active else None
        if self.camb_check and self.camb_check.has_failed:
            self.notices.append(self.camb_check.handing_over)
            self._cheap, self.camb_check = wider.for_slopes(), None
        self._hessian = self._opaque_hessian()
        self._opaque_score = self._real_opaque_score()
        step_scale = number(step_scale, "step_scale", above=0, most=4)
        floors = np.array([standard(name).linear_above for name in self._prior.names])
        for name, floor in compress(zip(self._prior.names, floors, strict=True), self.point < floors):
            self.notices.append(slope_notice(name, floor))
        self.derivatives = differentiate(
            self._outputs, self.point, self._prior, self._rough_errors, self._summary, step_scale, floors, self._noise()
        )
        self.parts, self.check = self._split(self.derivatives.jacobian), self._split(self.derivatives.check)
        self.fisher = self._information(self.parts)[0][:size, :size]

    def _refine(self, emulation: Emulation) -> Check:
        """Train the surrogate until the errors and the biases no longer depend on it."""
        size, cheap = len(self.model.names), emulation.cheap
        emulation.learn(np.append(self.point[:size], self.assumed)[None])
        # A fit to these data, at the true ψ, has the forecast's errors, and its first step is the bias.
        data = self._models[0] + (self._models[0] - self._models[1] + self._difference)
        objective = holding(cheap.objective(self._prior, data), self.model.prior, self.point[size:])
        return refine(emulation, objective, linearised(objective, self.point[:size]))[1]

    def _noise(self) -> Noise | None:
        """That of a Boltzmann code in the surveys' vectors; None on the surrogate, which is smooth."""
        if not self._cheap.is_heavy:
            return None
        size = len(self.model.names)
        return Noise(
            noise_sizes(self._cheap, self._models[0]),
            lambda jacobian: self._responses(self._split(jacobian))[0].covariance[:size, :size],
        )

    def _psi_range(self) -> Prior:
        """The range of ψ that steps may use."""
        value = self.point[len(self.model.names) :]
        width = _PSI_WIDTH * np.where(self.offsets == 0, 0.01, np.abs(self.offsets))
        return Prior.flat(self.psi, value - width / 2, value + width / 2)

    @cached_property
    def _models(self) -> tuple[Array, Array]:
        """The model vector at the true θ, with ψ true and with ψ assumed."""
        assumed = np.append(self.point[: len(self.model.names)], self.assumed)
        true_model, assumed_model = self.extended.evaluate(np.array([self.point, assumed])).vectors
        return true_model, assumed_model

    def _real_likelihoods(self, true_values: Mapping[str, float]) -> list[str]:
        """The likelihoods whose own data count. The others are mocks, or `true_values` say what their data are."""
        model, size = self.model, len(self.model.names)
        real = [name for name in (*model.joint.blocks, *model.joint.opaque) if name not in model.joint.mocks]
        supposed = np.array([name in true_values for name in self.psi], bool) * self.offsets
        if not real or not supposed.any():
            return real
        outputs = self.extended.evaluate(np.array([self.point, self.point - np.append(np.zeros(size), supposed)]))
        change = dict(zip(model.joint.names, np.abs(outputs.chi2[0] - outputs.chi2[1]), strict=True))
        white = model.whiten(outputs.vectors[0] - outputs.vectors[1])
        change |= {name: np.linalg.norm(white[rows]) for name, rows in model.joint.slices.items()}
        replaced = [name for name in real if change[name] > _UNMOVED]
        if replaced and self._contaminated is None:
            self.notices.append(f"The model at the true values takes the place of the data of {', '.join(replaced)}.")
        return [name for name in real if name not in replaced]

    def _finite_difference(self, contaminated: Any, *, nested: bool) -> Array:
        """The data minus the assumed model, where no parameter offset describes that: for real data, a mock whose truth
        is not nested, or a contaminated vector.
        """
        model, assumed_model = self.model, self._models[1]
        data = assumed_model.copy()
        for name, rows in model.joint.slices.items():
            if name in self._real or (name in model.joint.mocks and not nested):
                data[rows] = model.data[rows]
        return (data if contaminated is None else model.joint.other_vector(contaminated, data)) - assumed_model

    def contamination(self) -> Array:
        """What the named systematic does to the data vector, in full and not to first order."""
        if not self._is_named and self._contaminated is None:
            raise FisherBiasError(
                "it needs a systematic, from a mock's `truth`, --true NAME=VALUE or --contaminated FILE"
            )
        counted = self._contaminated is not None or self.model.truth[1]
        return self._models[0] - self._models[1] + (self._difference if counted else 0)

    def _outputs(self, points: Array) -> Array:
        if not self.model.joint.blocks and not self._derived:
            return np.zeros((len(points), 1))
        outputs = self._cheap.evaluate(points, label="Derivatives")
        failed = np.where(np.isnan(outputs.chi2).any(axis=1, keepdims=True), np.nan, 0)
        return np.hstack(
            [self.model.whiten(outputs.vectors), outputs.vectors, outputs.derived[:, self._derived], failed]
        )

    def _split(self, outputs: Array) -> _Parts:
        size = len(self.model.data)
        return _Parts(outputs[:size], outputs[size : 2 * size], outputs[2 * size : -1])

    def _opaque_hessian(self) -> Array:
        """Half the Hessian of −2 ln L of the likelihoods without a vector, from two step sizes."""
        self._coarse_hessian = hessian = np.zeros((len(self.point),) * 2)
        for cost in self._cheap.opaque_costs():
            (_, fine), (_, coarse) = self._expansions(cost, mixed=True)
            hessian, self._coarse_hessian = (4 * fine - coarse) / 6, fine / 2
        return hessian

    def _real_opaque_score(self) -> Array:
        """∂ ln L/∂θ at the true point, of the likelihoods without a vector whose data count."""
        size, real = len(self.model.names), [name for name in self.model.joint.opaque if name in self._real]
        if not real:
            return np.zeros(size)
        (cost,) = self._cheap.opaque_costs(real)
        cost = replace(cost, indices=cost.indices[cost.indices < size])
        (fine, _), (coarse, _) = self._expansions(cost, mixed=False)
        return -(4 * fine - coarse)[:size] / 6

    def _expansions(self, cost: Cost, *, mixed: bool) -> list[tuple[Array, Array]]:
        """A cost's gradient and Hessian at the true point, with half of its natural steps and with whole ones."""
        prior = self._prior
        steps = cost.natural_steps(self.point, prior.width, prior.lower, prior.upper, walls=prior.walls)
        return [
            cost.expand(self.point, share * steps, prior.lower, prior.upper, mixed=mixed, walls=prior.walls)
            for share in (0.5, 1)
        ]

    def _information(self, parts: _Parts, hessian: Array | None = None) -> tuple[Array, Array]:
        """F over θ and ψ, and the score F_θψ (ψ_true − ψ_assumed) + JᵀC⁻¹δd over θ."""
        size = len(self.model.names)
        fisher = parts.white.T @ parts.white + (self._hessian if hessian is None else hessian)
        residual = self._residual.copy()
        for name, rows in self.model.joint.slices.items():
            if name in self._real:
                # Real data hold whatever a mock's ψ does to them already, so F_θψ must not add it again.
                residual[rows] -= parts.white[rows, size:] @ self.offsets
        return fisher, fisher[:size, size:] @ self.offsets + residual @ parts.white[:, :size] + self._opaque_score

    def _rough_errors(self, jacobian: Array) -> Array:
        with self._needing_curvature():
            return rough_errors(self._information(self._split(jacobian))[0], self._prior_precision, self._prior)

    @contextmanager
    def _needing_curvature(self) -> Iterator[None]:
        """Explain a failed inversion inside the block, which only a likelihood without a vector can cause."""
        try:
            yield
        except (np.linalg.LinAlgError, ValueError) as error:
            raise FisherBiasError(
                f"The log-likelihood of {', '.join(self.model.joint.opaque)} does not curve downwards in every "
                "direction at the refs, so it has no Fisher matrix there. "
                "Set the refs to the best fit, from `fisherbias fit`."
            ) from error

    def _responses(self, parts: _Parts, hessian: Array | None = None) -> tuple[Response, Response]:
        """With and without the hard bounds, with a Gaussian in place of each prior. Derived parameters included."""
        size = len(self.model.names)
        prior = self.model.prior.unrolled(self.point[:size])
        self.model.require_effect(np.vstack([parts.white, np.sqrt(np.abs(self._hessian))]), self._prior)
        fisher, score = self._information(parts, hessian)
        precision, theta = fisher[:size, :size] + self._prior_precision, self.point[:size]
        if self.model.joint.opaque:
            with self._needing_curvature():
                inverse(precision + 1e-9 * np.diag(np.abs(precision.diagonal())))
        free = unbounded_response(precision, score, self._pull, prior.names)
        bounded = bounded_response(precision, score, self._pull, prior.lower - theta, prior.upper - theta)
        return bounded.with_derived(parts.derived[:, :size]), free.with_derived(parts.derived[:, :size])

    def _summary(self, jacobian: Array) -> tuple[Array, Array]:
        response = self._responses(self._split(jacobian))[0]
        return response.sigma, response.bias

    @cached_property
    def values(self) -> _Parts:
        """The model at the true point."""
        return self._split(self.derivatives.value)

    def forecast(self) -> Forecast:
        """Errors and biases of the sampled and derived parameters."""
        model, size = self.model, len(self.model.names)
        bounded, free = self._responses(self.parts)
        names = (*model.names, *self.derived_names)
        if model.joint.opaque:
            change = np.abs(self._responses(self.parts, self._coarse_hessian)[0].sigma / bounded.sigma - 1)[:size]
            if change.max() > 3 * ERROR_TOLERANCE:
                raise FisherBiasError(
                    f"The Hessian of {', '.join(model.joint.opaque)} does not converge: the error of "
                    f"{names[change.argmax()]} changes by {change.max():.0%} with the step. "
                    "Give the likelihood the vector protocol (docs/forecasting.md)."
                )
        prior, theta = model.prior, self.point[:size]
        # Until here Gaussians stood in for the priors, which is enough to judge the derivatives.
        response, biased = exact_response(self.fisher, self._information(self.parts)[1], prior, theta)
        bounded = response.with_derived(self.parts.derived[:, :size])
        fiducial = np.append(theta, self.extended.evaluate(self.point[None]).derived[0, self._derived])
        require_uncut(model, theta, fiducial + bounded.pull + bounded.bias, bounded.covariance, names)

        def named(values: Array) -> dict[str, float]:
            return dict(zip(names, values, strict=True))

        return Forecast(
            fiducial=named(fiducial),
            sigma=named(bounded.sigma),
            bias=named(bounded.bias),
            prior_pull=named(bounded.pull),
            covariance={"names": names, "matrix": bounded.covariance},
            unbounded={
                "sigma": named(free.sigma),
                "bias": named(free.bias),
                "prior_pull": named(free.pull),
                "matrix": free.covariance,
            },
            fisher={"names": model.names, "matrix": self.fisher},
            offsets=dict(zip(self.psi, -self.offsets, strict=True)),
            steps=dict(zip(self._prior.names, self.derivatives.steps, strict=True)),
            signal_to_noise=float(np.linalg.norm(self.values.white)),
            camb_check=self.camb_check.report() if self.camb_check else None,
            sampled=model.names,
            bounds=model.prior.bounds,
            labels=model.labels,
            notices=[*self.notices, *_held_back(prior, theta, response, biased, free.bias[:size])],
        )


def _held_back(prior: Prior, theta: Array, response: Response, biased: Moments, free_bias: Array) -> list[str]:
    """Notices on the bounds and walls against which the bias pushes the posterior."""
    prior, notices = prior.unrolled(theta), []
    mean, sigma = biased[0], np.sqrt(biased[1].diagonal())
    edge = np.where(free_bias > 0, prior.upper, prior.lower)
    is_large = np.abs(free_bias) > response.sigma
    for i in np.flatnonzero(is_large & (np.abs(mean - edge) < _HALF_NORMAL * sigma)):
        limit = one_sided_limit(edge[i], mean[i] - edge[i], sigma[i], (prior.lower[i], prior.upper[i]))
        notices.append(
            f"The bias pushes {prior.names[i]} against its bound at {edge[i]:g}, which leaves only the limit "
            f"{prior.names[i]} {as_limit(limit, sigma[i])}. Without bounds its bias would be {free_bias[i]:.3g}."
        )
    if is_large.any() and not prior.region.allows((theta + free_bias)[None])[0]:
        notices.append(
            "The bias pushes the posterior against a wall of the prior. `unbounded` has the bias without it."
        )
    return notices
