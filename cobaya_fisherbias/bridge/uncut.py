"""Cuts that an input makes, or seems to make, in quantities that only the whole pipeline can compute."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError
from .adapters import follows_protocol
from .analysis import Analysis
from .priors import standalone_likelihoods

_REACH = 2.5  # in σ: a cut further out changes an error by under 2%
_SLACK = 0.05  # in σ: a derived parameter that only touches its `min` or `max` does not cross it


def require_uncut(analysis: Analysis, point: Array, centre: Array, covariance: Array, names: Sequence[str]) -> None:
    """Refuse a posterior that reaches a derived parameter's `min` or `max`, or a zero of a likelihood.

    The messages hold no fitted value, since the job may be blind.
    `centre` and `covariance` are over `names`: sampled parameters, then derived ones. The model works at `point`.
    """
    prior, size = analysis.prior, len(analysis.names)
    sigma = dict(zip(names, np.sqrt(np.abs(covariance.diagonal())), strict=True))

    def outskirts(name: str) -> Array:
        """The likeliest allowed points at which this parameter is unusually low and high."""
        move = _REACH * covariance[names.index(name), :size] / sigma[name]
        ends = np.clip(prior.wrap(centre[:size] + np.array([-move, move])), prior.lower, prior.upper)
        return point + prior.region.allowed_share(point, ends)[:, None] * (ends - point)

    varying = [name for name in names if sigma[name] > 0]
    for name in varying:
        given, middle = analysis.info["params"].get(name, {}), centre[names.index(name)]
        low, high = (end if given.get(key) is None else given[key] for key, end in (("min", -np.inf), ("max", np.inf)))
        if name in analysis.derived_names and min(middle - low, high - middle) < _REACH * sigma[name]:
            _require_within(analysis, name, outskirts(name), float(low), float(high), _SLACK * sigma[name])
    if unprobed := _may_hide_a_cut(analysis):
        unreached = np.compress(~analysis.exact.reaches(unprobed), analysis.names)
        _require_nonzero(
            analysis, unprobed, np.vstack([outskirts(n) for n in varying if n not in unreached] or [point])
        )


def _may_hide_a_cut(analysis: Analysis) -> list[str]:
    """The likelihoods whose form we do not know, and that the prior has not searched for walls."""
    probed = standalone_likelihoods(analysis.model)
    return [
        name
        for name, like in analysis.model.likelihood.items()
        if name not in probed and (name in analysis.opaque or follows_protocol(like))
    ]


def _require_within(analysis: Analysis, name: str, points: Array, low: float, high: float, slack: float) -> None:
    values = analysis.exact(points, tolerant=True).derived[:, analysis.exact.derived_names.index(name)]
    if np.any((values < low - slack) | (values > high + slack)):
        raise FisherBiasError(
            f"The posterior of the derived parameter {name} reaches beyond its `min` and `max` of "
            f"{low:g} to {high:g}. To Cobaya's samplers these are a range for plots, and no prior. Remove them, or "
            f"impose the cut: sample {name} itself, or write the cut in the input parameters under `prior`."
        )


def _require_nonzero(analysis: Analysis, likelihoods: Sequence[str], points: Array) -> None:
    for point in points[np.isnan(analysis.exact(points, tolerant=True).chi2).any(axis=1)]:
        values = dict(zip(analysis.names, point, strict=True))
        ln_likelihoods, derived = analysis.exact.model.loglikes(values, as_dict=True)
        theory_failed = bool(derived) and np.isnan(list(derived.values())).all()
        if not theory_failed and (zero := [name for name in likelihoods if not np.isfinite(ln_likelihoods[name])]):
            raise FisherBiasError(
                f"The likelihood {', '.join(zero)} is zero in a part of the posterior. Errors cannot follow "
                "a cut in a likelihood that has a vector or needs a theory code. Write it in the input parameters "
                "under `prior`, or sample the posterior with Nautilus."
            )
