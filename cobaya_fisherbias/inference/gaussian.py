"""Gaussian posteriors: inversion that never hides a degeneracy, hard bounds, and significance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import chdtrc, gammaln, log_ndtr, ndtri_exp

from ..arrays import Array
from ..errors import FisherBiasError

# At unit diagonal, a smaller eigenvalue is rounding. A covariance from a chain is known only to the digits of its file.
SINGULAR, SINGULAR_IN_SAMPLES = 1e-11, 1e-7
_LOOK_AHEAD = 0.7  # of a bound's Gaussian factor: the true tail is wider than the whole factor allows
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(48)


def inverse(matrix: Array) -> Array:
    """The inverse of a positive definite matrix, by Cholesky at unit diagonal."""
    if not matrix.size:
        return matrix
    scale = np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))
    return cho_solve(cho_factor(matrix / scale), np.eye(len(matrix))) / scale


class Modes(NamedTuple):
    """A symmetric matrix at unit diagonal: its `scale`, eigen`values` and `vectors`, and which are `singular`."""

    scale: Array
    values: Array
    vectors: Array
    singular: Array


def modes_of(matrix: Array, tolerance: float = SINGULAR) -> Modes:
    """The package's one test of whether a Fisher or covariance matrix is singular. A zero on the diagonal is."""
    scale = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1))
    values, vectors = np.linalg.eigh(matrix / np.outer(scale, scale))
    return Modes(scale, values, vectors, values < tolerance)


def covariance_of(precision: Array, names: Sequence[str]) -> Array:
    """The inverse of a Fisher matrix, or an error that names the parameters it leaves undetermined."""
    if (blind := np.flatnonzero(precision.diagonal() <= 0)).size:
        raise FisherBiasError(
            f"Nothing constrains {', '.join(np.take(names, blind))}. Fix each to a value or give it a Gaussian prior."
        )
    if (modes := modes_of(precision)).singular.any():
        share = np.sum(modes.vectors[:, modes.singular] ** 2, axis=1)
        culprits = ", ".join(np.compress(share > 1e-3 * share.max(), names))
        raise FisherBiasError(
            f"These parameters are degenerate, so their errors are undefined: {culprits}. "
            "Fix one of them or give it a Gaussian prior."
        )
    return inverse(precision)


def bounded_moments(precision: Array, pull: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """Mean and covariance of exp(−xᵀ precision x/2 + pullᵀx) between bounds.

    By expectation propagation (Cunningham et al. 2011, arXiv:1111.6832): each pair of bounds is replaced by the
    Gaussian factor that gives the right one-dimensional moments. That is exact for one bounded parameter, and good to
    5% for several correlated ones. It is a smooth function of the input.
    """
    return _propagate(precision, pull, lower, upper)[:2]


def _propagate(precision: Array, pull: Array, lower: Array, upper: Array) -> tuple[Array, Array, Array, Array]:
    """The mean and covariance; then the precision and pull of the factor that replaces each pair of bounds."""
    bounded = np.flatnonzero(np.isfinite(lower) | np.isfinite(upper))
    site_precision, site_pull = np.zeros(len(pull)), np.zeros(len(pull))
    boxed = np.isfinite(lower) & np.isfinite(upper)
    site_precision[boxed] = 12 / (upper - lower)[boxed] ** 2
    site_pull[boxed] = site_precision[boxed] * (upper[boxed] + lower[boxed]) / 2
    for iteration in range(200):
        covariance = inverse(precision + np.diag(site_precision))
        mean = covariance @ (pull + site_pull)
        variance = covariance.diagonal()[bounded]
        # What is known of each parameter without its own bounds, about the current mean.
        cavity = np.maximum(1 / variance - site_precision[bounded], 1e-10 / variance)
        slope = (site_precision * mean - site_pull)[bounded]
        shift, target = _truncated(cavity, slope, (lower - mean)[bounded], (upper - mean)[bounded])
        if np.all(np.abs(shift) < 1e-7 * np.sqrt(variance)) and np.all(np.abs(target / variance - 1) < 1e-7):
            break
        new_precision = np.maximum(1 / target - cavity, 0)
        new_pull = shift / target - slope + new_precision * mean[bounded]
        damping = 1.0 if iteration < 2 else 0.6
        site_precision[bounded] += damping * (new_precision - site_precision[bounded])
        site_pull[bounded] += damping * (new_pull - site_pull[bounded])
    return mean, covariance, site_precision, site_pull


def draw_between(
    precision: Array, pulls: Array, typical: Array, lower: Array, upper: Array, unit: Array
) -> tuple[Array, Array]:
    """For each row of `pulls` and of the unit cube, a point of nearly that bounded Gaussian; and their ln densities.

    Axes are drawn in turn from truncated normals (Genz 1992). Each meets its own bounds exactly, and those of later
    axes through their Gaussian factors, which keeps the weights even far in a tail. The factors are those of
    the `typical` pull.
    """
    if not len(precision):
        return unit, np.zeros(len(unit))
    mean, _, site_precision, site_pull = _propagate(precision, typical, lower, upper)
    site_pull = site_pull - (1 - _LOOK_AHEAD) * site_precision * mean
    site_precision = _LOOK_AHEAD * site_precision
    covariance = inverse(precision + np.diag(site_precision))
    order = np.argsort(-site_precision * covariance.diagonal())
    root, means = np.linalg.cholesky(covariance[np.ix_(order, order)]), (pulls + site_pull) @ covariance
    points, innovations, ln_density = np.zeros(unit.shape), np.zeros(unit.shape), np.zeros(len(unit))
    for turn, j in enumerate(order):
        predicted, spread = means[:, j] + innovations[:, :turn] @ root[turn, :turn], root[turn, turn]
        sigma = max(spread**-2 - site_precision[j], 1e-4 * spread**-2) ** -0.5
        centre = predicted + (site_precision[j] * predicted - site_pull[j]) * sigma**2
        normal, ln_mass = _normal_between((lower[j] - centre) / sigma, (upper[j] - centre) / sigma, unit[:, turn])
        points[:, j] = np.clip(centre + sigma * normal, lower[j], upper[j])
        innovations[:, turn] = (points[:, j] - predicted) / spread
        ln_density -= normal**2 / 2 + ln_mass + np.log(sigma)
    return points, ln_density


def _normal_between(low: Array, high: Array, level: Array) -> tuple[Array, Array]:
    """Quantiles of a unit normal between two ends, and the ln of its mass there. It is worked in the lower tail."""
    flip = low > -high
    ln_low, ln_high = log_ndtr(np.where(flip, -high, low)), log_ndtr(np.where(flip, -low, high))
    share = np.maximum(-np.expm1(ln_low - ln_high), 1e-300)
    normal = ndtri_exp(ln_high + np.log1p(-share * np.where(flip, level, 1 - level)))
    return np.where(flip, -normal, normal), ln_high + np.log(share)


def _truncated(precision: Array, slope: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """Mean and variance of exp(−precision x²/2 + slope x) between bounds, by quadrature: it is stable in any tail."""
    peak = np.clip(slope / precision, lower, upper)
    slope = slope - precision * peak
    reach = 50 / (np.abs(slope) + np.sqrt(slope**2 + 50 * precision))
    start, end = np.maximum(lower - peak, -reach), np.minimum(upper - peak, reach)
    x = start + (end - start) * (_NODES[:, None] + 1) / 2
    weights = _WEIGHTS[:, None] * np.exp(x * (slope - precision * x / 2))
    mean = np.average(x, axis=0, weights=weights)
    return peak + mean, np.average((x - mean) ** 2, axis=0, weights=weights)


def significance(chi2: float, dof: float) -> float:
    """The two-sided Gaussian σ that is as improbable as `chi2` with `dof` degrees of freedom."""
    if chi2 <= 0:
        return 0.0
    if (p := chdtrc(dof, chi2)) > 1e-290:
        return abs(float(ndtri_exp(np.log(p / 2))))
    a, x = dof / 2, chi2 / 2
    return float(-ndtri_exp((a - 1) * np.log(x) - x - gammaln(a) + np.log1p((a - 1) / x) - np.log(2)))
