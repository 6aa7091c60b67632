"""The best fit of an analysis: approached on a surrogate, then finished and judged on the exact pipeline."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError, choice, number, options
from ..inference.edges import find_edges, one_sided_limit
from ..inference.least_squares import Minimum, Objective, minimise
from ..inference.posterior import moments_around
from ..inference.prior import Prior
from ..results.fit import Fit
from .analysis import Analysis
from .emulation import Emulation
from .progress import progress
from .uncut import require_uncut


def starting_point(analysis: Analysis, start: Mapping[str, Any] | None) -> Array:
    """The fiducial point, with the values in `start` replacing its own."""
    given = {name: number(value, f"start: {name}") for name, value in options(start, analysis.names, "start").items()}
    point, prior = np.array(list((analysis.fiducial | given).values())), analysis.prior
    if (outside := np.flatnonzero((point < prior.lower) | (point > prior.upper))).size:
        i = outside[0]
        raise FisherBiasError(
            f"start: {prior.names[i]} = {point[i]:g} lies outside its prior, {prior.lower[i]:g} to {prior.upper[i]:g}."
        )
    return point


def approach(
    emulation: Emulation,
    objective: Objective,
    start: Array,
    *,
    enough: float = 0.3,
    pad: Callable[[Array], Array] | None = None,
) -> Minimum:
    """Minimise an objective on a cheap pipeline, training the surrogate on a stencil around each new point.

    It stops once a round gains less than `enough`. `pad` turns the objective's points into the emulation's.
    """
    if not emulation.active:
        return minimise(objective, start)
    prior = objective.prior
    x = good = np.clip(start, prior.lower, prior.upper)
    pad = pad or (lambda points: np.hstack([points, np.tile(emulation.exact.assumed, (len(points), 1))]))
    cosmological = np.zeros(len(x), bool)
    cosmological[: len(emulation.analysis.names)] = emulation.exact.is_cosmological[: len(emulation.analysis.names)]
    moving = np.flatnonzero(cosmological & (prior.upper > prior.lower))
    steps = 0.005 * prior.width
    best = None
    for round_ in range(12):
        sign = np.where((x + steps <= prior.upper) & ((round_ % 2 == 0) | (x - steps < prior.lower)), 1, -1)
        sign = np.where(prior.region.allows(x + np.diag(sign * steps)), sign, -sign)
        stencil = np.vstack([x, (x + np.diag(sign * steps))[moving]])
        stencil = stencil[prior.region.contains(stencil) | (np.arange(len(stencil)) == 0)]
        if emulation.learn(pad(stencil)).observed[0] is None:
            x = (x + good) / 2
            continue
        # Far from its runs the surrogate is only a trend, so each round may go a limited way.
        reach = np.where(cosmological, 0.3 * prior.width, np.inf)
        near = replace(prior, lower=np.maximum(prior.lower, x - reach), upper=np.minimum(prior.upper, x + reach))
        good, before = x, objective.evaluate(x[None])[1][0]
        best = minimise(replace(objective, prior=near), x, tolerance=enough / 30, max_iterations=40)
        x = best.x
        steps = np.minimum(0.02 * prior.width, (best.precision.diagonal() / 9 + prior.width**-2.0) ** -0.5)
        if before - best.value < enough:
            break
    if best is None:
        raise FisherBiasError("The model fails at the fit's starting point. Choose another with `start`.")
    return best


def find_minimum(emulation: Emulation, prior: Prior, start: Array, max_iterations: int = 50) -> Minimum:
    """The minimum on the exact pipeline."""
    analysis = emulation.analysis
    if emulation.active:
        start = approach(emulation, analysis.objective(emulation.cheap, prior), start).x
    with progress("Fit") as bar:
        objective = analysis.objective(emulation.exact, prior)
        return minimise(objective, start, tolerance=2e-3, max_iterations=max_iterations, watch=lambda _: bar.update())


def best_fit(
    emulation: Emulation,
    *,
    maximise: str = "posterior",
    start: Mapping[str, Any] | None = None,
    max_iterations: int = 50,
) -> Fit:
    """Maximise the `posterior` or the `likelihood`, in both cases within the priors' bounds and walls."""
    analysis = emulation.analysis
    posterior = choice(maximise, ("posterior", "likelihood"), "maximise") == "posterior"
    prior = analysis.prior if posterior else analysis.prior.bounds_only()
    minimum = find_minimum(emulation, prior, starting_point(analysis, start), max_iterations)
    if not analysis.opaque:
        analysis.require_effect(minimum.jacobian, analysis.names)
    outputs = emulation.exact(minimum.x[None])
    mean, covariance = moments_around(minimum, analysis.objective(emulation.exact, prior))
    names = (*analysis.names, *analysis.derived_names)
    chain = np.vstack(
        [np.eye(len(minimum.x)), derived_gradient(emulation, minimum.x, covariance, analysis.derived_names)]
    )
    derived = dict(zip(emulation.exact.derived_names, outputs.derived[0], strict=True))
    chi2 = dict(zip(analysis.model.likelihood, analysis.chi2_by_likelihood(outputs)[0], strict=True))
    best = dict(zip(analysis.names, minimum.x, strict=True)) | {name: derived[name] for name in analysis.derived_names}
    edges = find_edges(minimum, prior, mean, covariance, chain)
    shift, covariance = chain @ (mean - minimum.x), chain @ covariance @ chain.T
    require_uncut(analysis, minimum.x, np.array(list(best.values())) + shift, covariance, names)
    ranges = dict(zip(analysis.names, zip(prior.lower, prior.upper, strict=True), strict=True))
    limits = {
        name: one_sided_limit(best[name], shift[i], np.sqrt(covariance[i, i]), ranges.get(name, (-np.inf, np.inf)))
        for i, name in enumerate(names)
        if edges.one_sided[i]
    }
    return Fit(
        best_fit=best,
        sigma=dict(zip(names, np.sqrt(np.abs(covariance.diagonal())), strict=True)),
        covariance={"names": names, "matrix": covariance},
        sampled=analysis.names,
        bounds=analysis.bounds,
        labels=analysis.labels,
        notices=analysis.notices,
        chi2=sum(chi2.values()),
        chi2_by_likelihood=chi2,
        points=len(analysis.data),
        without_points=analysis.opaque,
        converged=bool(minimum.converged),
        expected_gain=minimum.gain,
        maximised=maximise,
        at_bound=np.compress(edges.at_bound, analysis.names).tolist(),
        at_wall=np.compress(edges.at_wall, analysis.names).tolist(),
        limits=limits,
    )


def derived_gradient(emulation: Emulation, x: Array, covariance: Array, names: tuple[str, ...]) -> Array:
    """∂(derived)/∂(sampled) at `x`, shape (names, sampled), on the cheap pipeline."""
    if not names:
        return np.zeros((0, len(x)))
    steps = 0.01 * np.sqrt(covariance.diagonal())
    steps = np.where(x + steps <= emulation.analysis.prior.upper, steps, -steps)
    base, factor = emulation.analysis.prior.region.room_for(x, np.diag(steps))
    steps = factor * steps
    derived = emulation.cheap(np.vstack([base, base + np.diag(steps)])).derived
    columns = [emulation.cheap.derived_names.index(name) for name in names]
    return ((derived[1:] - derived[0])[:, columns] / steps[:, None]).T
