"""Five-point derivatives, with steps chosen and checked by their effect on the final errors and biases."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError
from .differences import Function, finite_differences
from .gaussian import inverse
from .prior import Prior
from .weak_axes import WeakAxes, weak_axes

# A Jacobian (outputs, parameters) to the errors and the biases that follow from it.
type Summary = Callable[[Array], tuple[Array, Array]]

ERROR_TOLERANCE = 0.01
BIAS_TOLERANCE = 0.05  # in σ, or 1% of a bias larger than 5σ
# Steps are first halved, against curvature, and then enlarged, against noise.
_RETRIES = (*((0.5**n, 0.5 ** (n - 1)) for n in range(1, 8)), (2, 1), (4, 2))
# In tolerances, between two fits along the weak axes. Beyond the first figure shorter steps are tried. Noise alone
# gives up to half of the second; more is a jump within all of those steps, and single parameters' slopes then stand.
_BENT, _BROKEN = 1.5, 10
_CLEAR_GAIN = 3  # shorter steps that do less than this much better have met other noise, and no bend


class Noise(NamedTuple):
    """The `sizes` in σ of the jumps that each parameter may cause, and the `covariance` that a Jacobian gives."""

    sizes: Array
    covariance: Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Derivatives:
    """The outputs' `value` and `jacobian` (outputs, parameters), its `steps`, and the other Jacobian of the `check`."""

    value: Array
    jacobian: Array
    steps: Array
    check: Array


class _Stencils:
    """Differences from the centre along single parameters. No point is evaluated twice."""

    def __init__(self, function: Function, point: Array, prior: Prior, floors: Array):
        self.function, self.point, self.prior = function, point, prior
        self.value = function(point[None])[0]
        lower, self._upper = prior.region.along_axes(point, 2 * prior.width)
        self._lower = np.maximum(
            lower, np.minimum(floors, self._upper - np.minimum(prior.width, self._upper - lower) / 2)
        )
        self._anchors = np.maximum(self._lower - point, 0)
        # The longest step whose one-sided stencil fits on the roomier side.
        self.longest = np.maximum(point - self._lower, self._upper - point - self._anchors) / 4
        if (cornered := self.longest < 1e-7 * prior.width).any():
            raise FisherBiasError(
                f"The prior lets {', '.join(np.compress(cornered, prior.names))} move neither up nor down from the "
                "true point, which lies in a corner of its walls. Move the refs inside them."
            )
        self._known = {point.tobytes(): self.value}

    def _evaluate(self, points: Array) -> Array:
        if new := {point.tobytes(): point for point in points if point.tobytes() not in self._known}:
            # With the centre in the batch, the model can reuse all that a step leaves as it is.
            outputs = self.function(np.array([self.point, *new.values()]))[1:]
            for (key, point), output in zip(new.items(), outputs, strict=True):
                if not np.isfinite(output).all():
                    index = int(np.argmax(point != self.point))
                    name = self.prior.names[index]
                    raise FisherBiasError(
                        f"The model fails at {name} = {point[index]:g}, which a derivative at "
                        f"{self.point[index]:g} needs. Set the prior's bound of {name} where the model stops working."
                    )
                self._known[key] = output
        return np.array([self._known[point.tobytes()] for point in points])

    def _slopes(self, indices: Array, steps: Array, central: Array, order: int) -> Array:
        centres = (self.point + np.diag(self._anchors))[indices]
        return finite_differences(self._evaluate, centres, np.diag(steps)[indices], central[indices], order)

    def columns(self, indices: Array, steps: Array) -> tuple[Array, Array]:
        """Five-point and three-point derivatives, each of shape (outputs, indices)."""
        below, above = self.point - self._lower, self._upper - self.point
        central = np.minimum(below, above) >= 2 * steps
        signed = np.where(central | (above >= below), steps, -steps)
        return self._slopes(indices, signed, central, 4), self._slopes(indices, signed, central, 2)

    def forward(self, steps: Array) -> Array:
        """First-order derivatives, shape (outputs, parameters)."""
        signed = np.where(self.point + steps <= self._upper, steps, -steps)
        return self._slopes(np.arange(len(steps)), signed, np.zeros(len(steps), bool), 1)


def differentiate(
    function: Function,
    point: Array,
    prior: Prior,
    errors_of: Callable[[Array], Array],
    summary: Summary,
    step_scale: float = 1.0,
    floors: Array | None = None,
    noise: Noise | None = None,
) -> Derivatives:
    """Derivatives that move no error by over 1%, and no bias by over 0.05σ, when taken another way.

    The stencil reaches one marginal σ, from `errors_of` a first Jacobian, but at most 5% of the prior's width.
    Steps that fail the check are refined; if that fails too, the error names the parameters.
    No stencil leaves the prior's bounds or walls, or reaches below `floors`;
    a parameter that lies below its floor gets the slope there. Against `noise`, the weakest axes are measured apart.
    """
    stencils = _Stencils(function, point, prior, prior.lower if floors is None else floors)
    pilot = np.minimum(0.004 * prior.width, stencils.longest)
    for _ in range(8):
        steps = np.minimum(errors_of(stencils.forward(pilot)) / 2, 0.025 * prior.width)
        if np.all(steps > pilot / 10):
            break
        pilot = np.where(steps > pilot / 10, pilot, np.maximum(steps, pilot / 100))
    steps = np.minimum(step_scale * steps, stencils.longest)
    every = np.arange(len(point))
    jacobian, check = stencils.columns(every, steps)
    factors = np.ones(len(point))
    allowed = prior if floors is None else replace(prior, lower=np.clip(floors, prior.lower, point))
    axes = steadying_axes(function, point, allowed, jacobian, steps, noise, summary) if noise else None

    def steady(columns: Array) -> Array:
        return axes.corrected(columns) if axes else columns

    for factor, other in (*_RETRIES, (np.nan, np.nan)):
        reference = summary(steady(jacobian))
        if _disagreement(reference, summary(steady(check))) < 1:
            return Derivatives(stencils.value, steady(jacobian), steps * factors, steady(check))
        mixed = (steady(np.where(every == i, check, jacobian)) for i in every)
        blame = np.array([_disagreement(reference, summary(each)) for each in mixed])
        suspects = np.flatnonzero(blame >= min(0.3, blame.max() / 2))
        if np.isnan(factor):
            break
        if np.any((factor * steps > stencils.longest)[suspects]):
            break
        factors[suspects] = factor
        jacobian[:, suspects] = stencils.columns(suspects, steps * factor)[0]
        check[:, suspects] = stencils.columns(suspects, steps * other)[0]
    raise FisherBiasError(
        f"The derivative with respect to {', '.join(prior.names[i] for i in suspects)} does not converge: with steps "
        f"from {steps[suspects[0]] / 128:.2g} to {4 * steps[suspects[0]]:.2g} the errors or biases keep changing. The "
        "model has a jump or noise there. Move the ref, raise the theory code's accuracy, or fix the parameter."
    )


def steadying_axes(
    function: Function, point: Array, prior: Prior, jacobian: Array, steps: Array, noise: Noise, summary: Summary
) -> WeakAxes | None:
    """The `weak_axes` of a `jacobian` that was taken with these `steps`, at the reach at which they are surest.

    Halving a reach cuts the error from the function's bends to a sixteenth, and doubles that from its noise.
    """
    best, least, covariance = None, np.inf, noise.covariance(jacobian)
    for share in (1, 0.5, 0.25):
        axes = weak_axes(function, point, prior, covariance, steps, noise.sizes, share)
        doubt = _disagreement(summary(axes.corrected(jacobian)), summary(axes.corrected(jacobian, by_check=True)))
        if least < _BROKEN and doubt > least / _CLEAR_GAIN:
            break
        best, least = axes, doubt
        if doubt < _BENT:
            break
    return best if least < _BROKEN else None


def _disagreement(one: tuple[Array, Array], other: tuple[Array, Array]) -> float:
    """The largest change in an error or a bias, in units of its tolerance."""
    (errors, biases), (other_errors, other_biases) = one, other
    varies = errors > 0
    allowed = np.maximum(BIAS_TOLERANCE * errors, ERROR_TOLERANCE * np.abs(biases))
    changes = np.abs(other_errors - errors)[varies] / (ERROR_TOLERANCE * errors[varies])
    return float(max(changes.max(), (np.abs(other_biases - biases)[varies] / allowed[varies]).max()))


def rough_errors(fisher: Array, prior_precision: Array, prior: Prior) -> Array:
    """Errors that are good enough to choose steps by, from a `fisher` matrix over fitted and then assumed parameters.

    `prior_precision` covers the fitted ones. An assumed one has no error, and gets the step that the data would just
    notice.
    """
    size = len(prior_precision)
    fisher = fisher + np.diag(prior.spread**-2.0 + 1e-10 * np.abs(fisher.diagonal()))
    fitted = inverse(fisher[:size, :size] + prior_precision)
    return np.append(np.sqrt(fitted.diagonal()), 2 * fisher.diagonal()[size:] ** -0.5)
