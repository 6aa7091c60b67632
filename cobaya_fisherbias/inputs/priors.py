"""Cobaya's priors as a `Prior`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from cobaya.model import Model as CobayaModel

from ..arrays import Array
from ..errors import FisherBiasError, describe_failure
from ..host.components import evaluate_alone
from ..inference.curvature import Cost
from ..inference.prior import Marginal, Prior
from ..inference.region import Wall, fixed_points
from .fiducial import fiducial_point

_PRIOR_PROBES, _LIKELIHOOD_PROBES = 2048, 256  # points searched for a wall; a likelihood may be slow


def read_prior(
    model: CobayaModel, inner: CobayaModel, standalone: Sequence[str], require_refs: Callable[[], None]
) -> Prior:
    """Uniform and normal priors are known in closed form; all others become costs.

    Where an external prior is zero it is also a wall. So are the `standalone` likelihoods, which need no theory code.
    Both are evaluated on `inner`, which may be a copy, since `model` may be in the middle of a run. `require_refs`
    raises the cause of a failure at the refs.
    """
    given = model.parameterization.sampled_params_info()
    if not (names := tuple(given)):
        raise FisherBiasError("No parameter is sampled. Give at least one a `prior` and a `ref`.")
    pdfs, refs = model.prior.pdf, np.array(list(fiducial_point(model).values()))
    lower, upper = np.array([pdf.support() for pdf in pdfs], float).T
    periods = {i: (lower[i], upper[i]) for i, name in enumerate(names) if given[name].get("periodic")}
    spread = np.array([np.diff(pdf.ppf([0.158655, 0.841345]))[0] / 2 for pdf in pdfs])
    mean, sigma, costs = np.array([pdf.median() for pdf in pdfs]), np.full(len(pdfs), np.inf), []
    for index, pdf in enumerate(pdfs):
        if pdf.dist.name in ("norm", "truncnorm") and index not in periods:
            mean[index], sigma[index] = pdf.kwds.get("loc", 0), pdf.kwds.get("scale", 1)
        elif pdf.dist.name == "uniform":
            spread[index] = pdf.std()
        else:
            _require_finite(pdf.logpdf(refs[index]), f"The prior of {names[index]}")
            costs.append(_own_cost(pdf, index, is_periodic=index in periods))
    walls = []
    if model.prior.external:
        costs.append(external := _external_cost(inner, refs))
        walls += _as_wall(external, _probes(pdfs, refs, _PRIOR_PROBES))
    for name in standalone:
        cost = _likelihood_cost(inner, name)
        if np.isinf(cost.function(refs[None])[0]):
            require_refs()
        walls += _as_wall(cost, _probes(pdfs, refs, _LIKELIHOOD_PROBES))
    return Prior(names, lower, upper, mean, sigma, spread, tuple(costs), tuple(walls), periods)


def _require_finite(ln_prior: float, what: str) -> None:
    if not np.isfinite(ln_prior):
        raise FisherBiasError(
            f"{what} has the log-density {ln_prior} at the refs; expected a finite one. "
            "Give its parameters a `ref` inside the range that it allows."
        )


def _own_cost(pdf: Any, index: int, *, is_periodic: bool) -> Cost:
    def cost(points: Array) -> Array:
        return -2 * pdf.logpdf(points[:, index])

    # A periodic parameter's range is moved to surround the posterior, where its distribution no longer describes it.
    return Cost(cost, np.array([index])) if is_periodic else Marginal(cost, np.array([index]), pdf)


def _feeding(model: CobayaModel, inputs: Any) -> Array:
    """The indices of the sampled parameters on which any of these inputs depends."""
    feeds = model.parameterization.sampled_input_dependence()
    return np.flatnonzero([bool({name, *fed}.intersection(inputs)) for name, fed in feeds.items()])


def _external_cost(model: CobayaModel, refs: Array) -> Cost:
    prior, to_input = model.prior, model.parameterization.to_input
    inputs = to_input(refs)
    for name, external in prior.external.items():
        try:
            ln_prior = external.logp(**{each: inputs[each] for each in external.params})
        except Exception as error:  # the function is the user's
            raise FisherBiasError(f"The prior `{name}` fails at the refs: {describe_failure(error)}.") from error
        _require_finite(ln_prior, f"The prior `{name}`")
    return _pointwise(lambda x: sum(prior.logps_external(to_input(x))), _feeding(model, prior.external_dependence))


def _likelihood_cost(model: CobayaModel, name: str) -> Cost:
    like = model.likelihood[name]

    def ln_likelihood(x: Array) -> float:
        return evaluate_alone(model, like, model.parameterization.to_input(x))

    dependence = model.sampled_dependence
    return _pointwise(ln_likelihood, np.flatnonzero([like in dependence[p] for p in model.prior.params]))


def _pointwise(ln_density: Callable[[Array], float], indices: Array) -> Cost:
    """The cost of a ln density that takes one point. Where that is undefined, as for ln(−1), the density is zero."""

    def attempt(x: Array) -> float:
        try:
            return ln_density(x)
        except Exception:  # as Cobaya does for a likelihood; the function is known to work at the refs
            return -np.inf

    def cost(points: Array) -> Array:
        with np.errstate(all="ignore"):
            values = -2 * np.array([attempt(x) for x in points], float).reshape(len(points))
        return np.where(np.isnan(values), np.inf, values)

    return Cost(cost, indices)


def _probes(pdfs: Sequence[Any], refs: Array, count: int) -> Array:
    """Points on all scales about the refs: throughout the priors, near their ends, and down to 1/1000 of the way."""
    unit = fixed_points(count, len(pdfs) + 1)
    levels, nearness = unit[:, 1:].copy(), unit[:, :1]
    levels[: count // 4] = np.where(levels[: count // 4] < 0.5, 1e-6, 1 - 1e-6)
    across = np.column_stack([pdf.ppf(level) for pdf, level in zip(pdfs, levels.T, strict=True)])
    return refs + (across - refs) * np.minimum(10 ** (3 - 6 * nearness), 1)


def _as_wall(cost: Cost, probes: Array) -> list[Wall]:
    """The wall where a cost is infinite, if it is at any of the probes."""
    wall = Wall(lambda points: cost.function(points) < np.inf, cost.indices)
    return [] if not cost.indices.size or wall.allows(probes).all() else [wall]
