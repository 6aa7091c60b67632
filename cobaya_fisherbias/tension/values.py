"""The amplitudes that a candidate needs, as values by parameter name and as a distance from their prior."""

from typing import Any

import numpy as np

from ..arrays import Array
from ..inference.gaussian import inverse, significance
from ..inference.prior import Prior
from ..systematics.hypothesis import Hypothesis

_ONE_SIGMA = 0.68  # the level of a limit


def named_values(
    hypothesis: Hypothesis, amplitudes: Array, sigma: Array, edges: Array, inner_ends: Array
) -> dict[str, Any]:
    """A candidate's fields for these `amplitudes` ± `sigma`.

    One that stands at the lower or upper end of its range, where `edges` is −1 or +1, gets its `inner_ends` as a
    one-sided limit, and no error. That is NaN if the whole range is allowed.
    """
    ends = hypothesis.by_parameter(inner_ends)
    limits = {
        name: {"lower" if edge > 0 else "upper": ends[name], "level": _ONE_SIGMA}
        if np.isfinite(ends[name] or 0)
        else {}
        for name, edge in hypothesis.by_parameter(edges, is_error=True).items()
        if edge
    }
    return {
        "value": hypothesis.by_parameter(amplitudes),
        "error": hypothesis.by_parameter(sigma, is_error=True) | dict.fromkeys(limits),
        "limits": limits,
        "offsets": hypothesis.offsets,
        "coherent": len(amplitudes) == 1,
    }


def named_intervals(hypothesis: Hypothesis, low: Array, high: Array) -> dict[str, tuple[float | None, float | None]]:
    """The two ends of each parameter's interval."""
    lows, highs = hypothesis.by_parameter(low), hypothesis.by_parameter(high)
    return {name: (lows[name], highs[name]) for name in lows}


def prior_distance(prior: Prior, amplitudes: Array, covariance: Array, *, uses_prior: bool) -> float:
    """(ψ − μ)ᵀ (Σ_prior + Σ_ψ)⁻¹ (ψ − μ) as a number of σ, since the value has an error of its own.

    A value found under the prior has been pulled towards it already, and is measured by the prior's width alone.
    """
    gap, both = amplitudes - prior.mean, np.diag(prior.sigma**2) + (0 if uses_prior else covariance)
    return significance(float(gap @ inverse(both) @ gap), len(gap))
