"""The best fit of an analysis: searched for from several starts on the surrogate, and checked against CAMB."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError, choice, number, options
from ..inference.differences import jacobian_within
from ..inference.edges import find_edges, limits_of
from ..inference.least_squares import (
    LINEAR_RANGE,
    NOISY_STENCIL,
    Minimum,
    Objective,
    linearised,
    minimise,
    quadratic_model,
)
from ..inference.modes import MOST_STARTS, distinct, find_modes
from ..inference.posterior import moments_around
from ..inference.prior import Prior
from ..likelihood.pipeline import Outputs
from ..model import Model
from ..parameters import slope_notice, standard
from ..progress import progress
from ..starts import least_starts
from ..surrogate.emulation import Emulation
from ..surrogate.refinement import Check, refine
from ..uncut import require_uncut
from .result import Fit
from .steadying import steadied

_GAIN, _NOISY_GAIN = 2e-4, 2e-3  # in χ²: a fit ends within 0.015σ of its minimum, or 0.04σ on a noisy theory code
_RIVAL = 9.0  # in χ²: a mode is reported unless it is over 3σ worse than the best
_SMOOTH_STENCIL = (0.01, 1)  # the step of a derived parameter's slope in σ, and its order
_BASELINE = 3.0  # in χ²: what the surrogate may be off by where it has no exact run yet


def starting_point(model: Model, start: Mapping[str, Any] | None) -> Array:
    """The fiducial point, with the values in `start` replacing its own."""
    given = {name: number(value, f"start: {name}") for name, value in options(start, model.names, "start").items()}
    point, prior = np.array(list((model.fiducial | given).values())), model.prior
    if (outside := np.flatnonzero((point < prior.lower) | (point > prior.upper))).size:
        i = outside[0]
        raise FisherBiasError(
            f"start: {prior.names[i]} = {point[i]:g} lies outside its prior, {prior.lower[i]:g} to {prior.upper[i]:g}."
        )
    return point


class Search(NamedTuple):
    """The `best` minimum, the `rivals` from the next best on, the number of `starts`, and CAMB's `check`."""

    best: Minimum
    rivals: list[Minimum]
    starts: int
    check: Check | None


def find_minimum(
    emulation: Emulation, prior: Prior, start: Array, max_iterations: int = 50, starts: int | None = None
) -> Search:
    """The minima from `start` and from further `starts`, which by default go on until no new one is likely."""
    model, objective = emulation.cheap, emulation.cheap.objective(prior)
    gain = _NOISY_GAIN if objective.noisy else _GAIN
    with progress("Fit") as bar:

        def solve(x: Array) -> Minimum:
            return minimise(objective, x, tolerance=gain, max_iterations=max_iterations, watch=lambda _: bar.update())

        first = solve(start)
        if starts is None and model.is_heavy:
            starts = 1  # each would take as long as the fit
        minima, _, starts = find_modes(
            objective, first, starts or least_starts(model), starts or MOST_STARTS, max_iterations
        )
        minima = [each if each is first else solve(each.x) for each in minima]
        minima = [each for each in distinct(objective, minima) if each.value < minima[0].value + _RIVAL + _BASELINE]
        check = None
        if emulation.active:
            if len(minima) > 1:
                emulation.learn(np.array([each.x for each in minima]))
                minima = distinct(objective, [solve(each.x) for each in minima])
            for _ in minima:
                refined, check = refine(emulation, objective, minima[0], solve)
                minima = sorted([refined, *(solve(each.x) for each in minima[1:])], key=lambda each: each.value)
                if minima[0] is refined:
                    break
        best, *others = minima
    return Search(best, [each for each in others if each.value < best.value + _RIVAL], starts, check)


def best_fit(
    emulation: Emulation,
    *,
    maximise: str = "posterior",
    start: Mapping[str, Any] | None = None,
    max_iterations: int = 50,
    starts: int | None = None,
) -> Fit:
    """Maximise the `posterior` or the `likelihood`, in both cases within the priors' bounds and walls."""
    model = emulation.cheap
    posterior = choice(maximise, ("posterior", "likelihood"), "maximise") == "posterior"
    prior = model.prior if posterior else model.prior.bounds_only()
    minimum, rivals, starts, check = find_minimum(
        emulation, prior, starting_point(model, start), max_iterations, starts
    )
    notices = []
    if check and check.has_failed:
        model, notices, check = emulation.exact, [check.handing_over], None
        minimum = minimise(model.objective(prior), minimum.x, tolerance=_NOISY_GAIN, max_iterations=max_iterations)
    if model.is_heavy and model.surveys:
        minimum = steadied(model, model.objective(prior), minimum)
    linear_at = _where_linear(prior, minimum.x)
    if (lifted := np.flatnonzero(linear_at > minimum.x)).size:
        notices += [slope_notice(prior.names[index], linear_at[index]) for index in lifted]
        minimum = _with_slopes_at(linear_at, minimum, model.objective(prior))
    if not model.joint.opaque:
        model.require_effect(minimum.jacobian, prior)
    outputs = model.evaluate(minimum.x[None])
    mean, covariance = moments_around(minimum, model.objective(prior))
    names = (*model.names, *model.derived_names)
    chain = np.vstack([np.eye(len(minimum.x)), derived_gradient(model, linear_at, covariance, model.derived_names)])
    chi2 = dict(zip(model.joint.names, model.chi2_by_likelihood(outputs)[0], strict=True))
    best = _by_name(model, minimum.x, outputs)
    edges = find_edges(minimum, prior, mean, covariance, chain)
    shift, covariance = chain @ (mean - minimum.x), chain @ covariance @ chain.T
    require_uncut(model, minimum.x, np.array(list(best.values())) + shift, covariance, names)
    limits = limits_of(names, edges.one_sided, np.array(list(best.values())), shift, covariance, prior)
    return Fit(
        best_fit=best,
        sigma=dict(zip(names, np.sqrt(np.abs(covariance.diagonal())), strict=True)),
        covariance={"names": names, "matrix": covariance},
        sampled=model.names,
        bounds=model.prior.bounds,
        labels=model.labels,
        notices=[*model.joint.notices, *notices],
        chi2=sum(chi2.values()),
        chi2_by_likelihood=chi2,
        points=len(model.data),
        without_points=model.joint.opaque,
        converged=bool(minimum.converged),
        expected_gain=minimum.gain,
        maximised=maximise,
        at_bound=np.compress(edges.at_bound, model.names).tolist(),
        at_wall=np.compress(edges.at_wall, model.names).tolist(),
        limits=limits,
        starts=starts,
        rivals=[_rival(model, each, minimum) for each in rivals],
        camb_check=check.report() if check else None,
    )


def _where_linear(prior: Prior, x: Array) -> Array:
    """The point at which errors take their slopes: `x`, but where the model is far from linear, as in a forecast."""
    lifted = np.maximum(x, np.minimum([standard(name).linear_above for name in prior.names], prior.upper))
    return lifted if prior.region.allows(lifted[None])[0] else x


def _with_slopes_at(point: Array, minimum: Minimum, objective: Objective) -> Minimum:
    jacobian = linearised(objective, point).jacobian
    precision, gradient = quadratic_model(objective, minimum.x, minimum.residuals, jacobian)
    return replace(minimum, jacobian=jacobian, precision=precision, gradient=gradient)


def _by_name(model: Model, x: Array, outputs: Outputs) -> dict[str, float]:
    """The sampled parameters `x`, and the input's derived ones among the `outputs` there."""
    derived = dict(zip(model.output_names, outputs.derived[0], strict=True))
    return dict(zip(model.names, x, strict=True)) | {name: derived[name] for name in model.derived_names}


def _rival(model: Model, rival: Minimum, best: Minimum) -> dict[str, Any]:
    outputs = model.evaluate(rival.x[None])
    return {
        "best_fit": _by_name(model, rival.x, outputs),
        "chi2": model.chi2_by_likelihood(outputs).sum(),
        "behind": rival.value - best.value,
    }


def derived_gradient(model: Model, x: Array, covariance: Array, names: tuple[str, ...]) -> Array:
    """∂(derived)/∂(sampled) at `x`, shape (names, sampled), with short steps, or long ones against a code's noise."""
    columns = np.array([model.output_names.index(name) for name in names], int)
    gradient = np.full((len(names), len(x)), np.nan)
    if (known := np.isfinite(model.evaluate(x[None]).derived[0, columns])).any():
        # On a theory code these are the steps of the fit's own Jacobian, so that the two bend alike.
        sigma, (share, order) = np.sqrt(covariance.diagonal()), NOISY_STENCIL if model.is_noisy else _SMOOTH_STENCIL
        steps = share * (np.minimum(LINEAR_RANGE * sigma, model.prior.width) if model.is_noisy else sigma)

        smooth = model.for_slopes()

        def derived(points: Array) -> Array:
            return smooth.scalars(points).derived[:, columns[known]]

        gradient[known] = jacobian_within(model.prior.region, derived, x, steps, model.names, order=order)
    return gradient
