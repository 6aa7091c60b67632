"""Cuts that an input makes, or seems to make, in quantities that only the whole pipeline can compute."""

from collections.abc import Sequence

import numpy as np

from .arrays import Array
from .errors import FisherBiasError
from .model import Model

_REACH = 2.5  # in σ: a cut further out changes an error by under 2%
_SLACK = 0.05  # in σ: a derived parameter that only touches its `min` or `max` does not cross it


def require_uncut(model: Model, point: Array, centre: Array, covariance: Array, names: Sequence[str]) -> None:
    """Refuse a posterior that reaches a derived parameter's `min` or `max`, or a zero of a likelihood.

    The messages hold no fitted value, since the job may be blind.
    `centre` and `covariance` are over `names`: sampled parameters, then derived ones. The model works at `point`.
    """
    prior, size = model.prior, len(model.names)
    sigma = dict(zip(names, np.sqrt(np.abs(covariance.diagonal())), strict=True))

    def outskirts(name: str) -> Array:
        """The likeliest allowed points at which this parameter is unusually low and high."""
        move = _REACH * covariance[names.index(name), :size] / sigma[name]
        ends = np.clip(prior.wrap(centre[:size] + np.array([-move, move])), prior.lower, prior.upper)
        return point + prior.region.allowed_share(point, ends)[:, None] * (ends - point)

    varying = [name for name in names if sigma[name] > 0]
    for name in varying:
        given, middle = model.solver.parameterisation.settings.get(name, {}), centre[names.index(name)]
        low, high = (end if given.get(key) is None else given[key] for key, end in (("min", -np.inf), ("max", np.inf)))
        if name in model.derived_names and min(middle - low, high - middle) < _REACH * sigma[name]:
            _require_within(model, name, outskirts(name), float(low), float(high), _SLACK * sigma[name])
    if unprobed := _may_hide_a_cut(model):
        unreached = np.compress(~model.reaches(unprobed), model.names)
        _require_nonzero(model, unprobed, np.vstack([outskirts(n) for n in varying if n not in unreached] or [point]))


def _may_hide_a_cut(model: Model) -> list[str]:
    """The likelihoods whose form we do not know, and that the prior has not searched for walls."""
    joint = model.joint
    return [name for name in joint.names if name in (*joint.opaque, *joint.self_made) and name not in joint.standalone]


def _require_within(model: Model, name: str, points: Array, low: float, high: float, slack: float) -> None:
    values = model.scalars(points).derived[:, model.output_names.index(name)]
    if np.any((values < low - slack) | (values > high + slack)):
        raise FisherBiasError(
            f"The posterior of the derived parameter {name} reaches beyond its `min` and `max` of "
            f"{low:g} to {high:g}. To Cobaya's samplers these are a range for plots, and no prior. Remove them, or "
            f"impose the cut: sample {name} itself, or write the cut in the input parameters under `prior`."
        )


def _require_nonzero(model: Model, likelihoods: Sequence[str], points: Array) -> None:
    # Where a theory fails there is no solution, and that is no cut of a likelihood's.
    for solution in filter(None, model.evaluate(points, tolerant=True, with_solutions=True).solutions):
        chi2 = dict(zip(model.joint.names, solution.chi2, strict=True))
        if zero := [name for name in likelihoods if not np.isfinite(chi2[name])]:
            raise FisherBiasError(
                f"The likelihood {', '.join(zero)} is zero in a part of the posterior. Errors cannot follow "
                "a cut in a likelihood that has a vector or needs a theory code. Write it in the input parameters "
                "under `prior`, or sample the posterior with Nautilus."
            )
