"""Fits that avoid the edges of flat priors, as a posterior's mean does."""

import numpy as np

from ..arrays import Array
from ..inference.prior import Prior

_OFF_THE_EDGE = 1e-4  # of a prior's width: a centred fit's objective is infinite on the edge itself


def edge_terms(prior: Prior, points: Array) -> Array:
    """Residuals whose squares are −2 ln 4u(1 − u), u being the place in a flat prior: the mode is that of logit u."""
    boxed = prior.is_flat & np.isfinite(prior.upper - prior.lower)
    u = np.clip((points - prior.lower)[:, boxed] / (prior.upper - prior.lower)[boxed], 1e-9, 1 - 1e-9)
    return np.sign(u - 0.5) * np.sqrt(-2 * np.log1p(-((2 * u - 1) ** 2)))


def off_the_edges(prior: Prior, point: Array) -> Array:
    """A start for such a fit."""
    margin = _OFF_THE_EDGE * prior.width
    return np.clip(point, prior.lower + margin, prior.upper - margin)
