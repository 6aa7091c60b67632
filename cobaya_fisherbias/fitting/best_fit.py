"""The best fit of an analysis: approached on a surrogate, then finished and judged on the exact model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError, choice, number, options
from ..inference.differences import jacobian_within
from ..inference.edges import find_edges, limits_of
from ..inference.least_squares import Minimum, minimise
from ..inference.posterior import moments_around
from ..inference.prior import Prior
from ..model import Model
from ..progress import progress
from ..surrogate.approach import approach
from ..surrogate.emulation import Emulation
from ..uncut import require_uncut
from .result import Fit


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


def find_minimum(emulation: Emulation, prior: Prior, start: Array, max_iterations: int = 50) -> Minimum:
    """The minimum on the exact model."""
    if emulation.active:
        start = approach(emulation, emulation.cheap.objective(prior), start).x
    with progress("Fit") as bar:
        objective = emulation.exact.objective(prior)
        return minimise(objective, start, tolerance=2e-3, max_iterations=max_iterations, watch=lambda _: bar.update())


def best_fit(
    emulation: Emulation,
    *,
    maximise: str = "posterior",
    start: Mapping[str, Any] | None = None,
    max_iterations: int = 50,
) -> Fit:
    """Maximise the `posterior` or the `likelihood`, in both cases within the priors' bounds and walls."""
    model = emulation.model
    posterior = choice(maximise, ("posterior", "likelihood"), "maximise") == "posterior"
    prior = model.prior if posterior else model.prior.bounds_only()
    minimum = find_minimum(emulation, prior, starting_point(model, start), max_iterations)
    if not model.joint.opaque:
        model.require_effect(minimum.jacobian, prior)
    outputs = model.evaluate(minimum.x[None])
    mean, covariance = moments_around(minimum, emulation.exact.objective(prior))
    names = (*model.names, *model.derived_names)
    chain = np.vstack(
        [np.eye(len(minimum.x)), derived_gradient(emulation.cheap, minimum.x, covariance, model.derived_names)]
    )
    derived = dict(zip(model.output_names, outputs.derived[0], strict=True))
    chi2 = dict(zip(model.joint.names, model.chi2_by_likelihood(outputs)[0], strict=True))
    best = dict(zip(model.names, minimum.x, strict=True)) | {name: derived[name] for name in model.derived_names}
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
        notices=model.joint.notices,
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
    )


def derived_gradient(model: Model, x: Array, covariance: Array, names: tuple[str, ...]) -> Array:
    """∂(derived)/∂(sampled) at `x`, shape (names, sampled), with steps of a hundredth of the errors."""
    columns = np.array([model.output_names.index(name) for name in names], int)
    gradient = np.full((len(names), len(x)), np.nan)
    if (known := np.isfinite(model.evaluate(x[None]).derived[0, columns])).any():
        steps = 0.01 * np.sqrt(covariance.diagonal())

        def derived(points: Array) -> Array:
            return model.scalars(points).derived[:, columns[known]]

        gradient[known] = jacobian_within(model.prior.region, derived, x, steps, model.names, order=1)
    return gradient
