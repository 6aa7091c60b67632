"""The fiducial point of an input."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from cobaya.model import Model as CobayaModel
from cobaya.tools import get_scipy_1d_pdf

from ..errors import FisherBiasError, number
from ..limits import check_limit
from .surveys import two_points_of


def stated_values(model: CobayaModel) -> dict[str, float]:
    """The values that the input states for its sampled parameters.

    That is the `ref`, or its centre if it is a distribution; else the value under a mock's `truth`; else the centre
    of a Gaussian prior. Any other prior states none.
    """
    truths = [like.truth for like in two_points_of(model).values() if isinstance(like.truth, Mapping)]
    truth = {name: value for each in truths for name, value in each.items()}
    values = {}
    for (name, given), prior in zip(model.parameterization.sampled_params_info().items(), model.prior.pdf, strict=True):
        low, high = prior.support()
        if not math.isnan(centre := _centre_of(given.get("ref"))):
            values[name] = centre
        elif name in truth:
            values[name] = number(truth[name], f"truth: {name}")
        elif prior.dist.name in ("norm", "truncnorm") and low <= prior.kwds.get("loc", 0) <= high:
            values[name] = float(prior.kwds.get("loc", 0))
    return values


def _centre_of(ref: Any) -> float:
    """The centre of a `ref`: a number, [mean, σ] or a distribution. NaN, as in Cobaya, where there is none."""
    if ref is None:
        return math.nan
    if isinstance(ref, Mapping):
        # SciPy has no median for a distribution without width.
        return float(ref.get("loc", 0) if ref.get("scale") == 0 else get_scipy_1d_pdf(dict(ref)).median())
    return float(np.asarray(ref).flat[0])


def fiducial_point(model: CobayaModel) -> dict[str, float]:
    """Each sampled parameter's stated value; without one, its prior's median."""
    check_limit("sampled parameters", model.prior.d(), "params")
    stated, point = stated_values(model), {}
    for name, prior in zip(model.parameterization.sampled_params(), model.prior.pdf, strict=True):
        point[name] = stated[name] if name in stated else float(prior.median())
        low, high = prior.support()
        if not low <= point[name] <= high:
            raise FisherBiasError(f"{name}: its ref {point[name]:g} lies outside its prior, {low:g} to {high:g}.")
    return point
