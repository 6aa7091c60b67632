"""Cobaya's priors as a `Prior`."""

from collections.abc import Callable

import numpy as np
from cobaya.model import Model

from ..arrays import Array
from ..errors import FisherBiasError
from ..inference.curvature import Cost
from ..inference.prior import Prior


def read_prior(model: Model, inner_model: Callable[[], Model]) -> Prior:
    """Uniform and normal priors are known in closed form; all others become costs.

    External priors are evaluated on `inner_model()`, a copy, since `model` may be in the middle of a run.
    """
    names = tuple(model.parameterization.sampled_params())
    if not names:
        raise FisherBiasError("No parameter is sampled. Give at least one a `prior` and a `ref`.")
    pdfs = model.prior.pdf
    lower, upper = np.array([pdf.support() for pdf in pdfs], float).T
    spread = np.array([np.diff(pdf.ppf([0.158655, 0.841345]))[0] / 2 for pdf in pdfs])
    mean, sigma, costs = np.array([pdf.median() for pdf in pdfs]), np.full(len(pdfs), np.inf), []
    for index, pdf in enumerate(pdfs):
        if pdf.dist.name in ("norm", "truncnorm"):
            mean[index], sigma[index] = pdf.kwds.get("loc", 0), pdf.kwds.get("scale", 1)
        elif pdf.dist.name == "uniform":
            spread[index] = pdf.std()
        else:
            costs.append(Cost(lambda x, i=index, pdf=pdf: -2 * pdf.logpdf(x[:, i]), np.array([index])))  # type: ignore[misc]
    if model.prior.external:
        costs.append(_external_prior(inner_model(), names))
    return Prior(names, lower, upper, mean, sigma, spread, tuple(costs))


def _external_prior(model: Model, names: tuple[str, ...]) -> Cost:
    prior, parameterization = model.prior, model.parameterization
    feeds = parameterization.sampled_input_dependence()
    used = [bool(prior.external_dependence.intersection([name, *feeds[name]])) for name in names]

    def cost(points: Array) -> Array:
        return np.array([-2.0 * sum(prior.logps_external(parameterization.to_input(x))) for x in points])

    return Cost(cost, np.flatnonzero(used))
