"""How far two posteriors disagree, each measure as the two-sided Gaussian σ that is as improbable."""

import numpy as np
from scipy.special import chdtri, ndtri

from ..arrays import Array
from .gaussian import inverse, significance
from .gaussian_mixture import GaussianMixture

_POINTS = 4096  # for each component
_LEVEL_SCATTER = 4.0  # of the ln density at which counting ends, times the square root of the effective samples
_COUNTED = 1e-4  # the smallest tail that is counted; a fitted density knows no more of the samples
_WIDENING = 3.0  # in χ²: what the points that count are moved outwards by, on average
# In σ. Below the first a fitted density at zero is the better one, since its errors cancel against its peak's. From the
# second on a measured one is: on a skewed posterior's flank, a fit to some hundred samples is 0.2σ too lenient.
_FITTED_UP_TO, _MEASURED_FROM = 0.7, 1.1


def parameter_shift(difference: GaussianMixture, ln_at_zero: float | None = None) -> float:
    """The mass of P(Δθ) above its density at zero (Raveri & Doux 2021, arXiv:2105.03324).

    `ln_at_zero` is that ln density where it has been measured, as by the ratio of the joint and the single evidence.
    """
    fitted = _enclosed(difference, difference.ln_density(np.zeros((1, difference.size)))[0])
    if ln_at_zero is None:
        return fitted
    measured = _enclosed(difference, ln_at_zero)
    share = _share_measured(max(fitted, measured))
    return (1 - share) * fitted + share * measured


def parameter_shift_error(sigma: float, effective: float, ln_error: float | None = None) -> float:
    """The Monte Carlo error of a shift of `sigma`, from so many `effective` samples and the error of `ln_at_zero`."""
    fitted = float(np.sqrt((1 + sigma**2 / 2) / effective))
    if ln_error is None:
        return fitted
    share = _share_measured(sigma)
    return float((1 - share) * fitted + share * np.hypot(ln_error, _LEVEL_SCATTER / effective**0.5) / max(sigma, 1))


def _share_measured(sigma: float) -> float:
    return float(np.clip((sigma - _FITTED_UP_TO) / (_MEASURED_FROM - _FITTED_UP_TO), 0, 1))


def _enclosed(density: GaussianMixture, ln_level: float) -> float:
    """The mass above a level, in σ. Beyond what is counted, −2 ln(density) goes on as a χ²."""
    if len(density.weights) == 1:
        return significance(2 * (density.ln_peaks[0] - ln_level), density.size)
    # Points of a wider density reach the tails.
    wider = GaussianMixture(density.weights, density.means, (1 + _WIDENING / density.size) * density.covariances)
    points, weights = wider.points(_POINTS)
    order = np.argsort(levels := density.ln_density(points))
    levels, below = levels[order], np.cumsum((weights * np.exp(levels - wider.ln_density(points)))[order])
    below /= below[-1]
    last_counted = np.interp(_COUNTED, below, levels)
    if ln_level < last_counted:
        return significance(chdtri(density.size, _COUNTED) + 2 * (last_counted - ln_level), density.size)
    return abs(float(ndtri(np.interp(ln_level, levels, below) / 2)))


def gaussian_shift(mean: Array, covariance: Array) -> float:
    """That of a Gaussian P(Δθ) with this mean and covariance."""
    return significance(float(mean @ inverse(covariance) @ mean), len(mean))


def suspiciousness(mean_chi2_gap: float, dof: float) -> float:
    """From ⟨χ²⟩ of the joint posterior minus that of each side alone, which is −2 ln S.

    d − 2 ln S is a χ² with d = `dof` degrees of freedom (Handley & Lemos 2019, arXiv:1902.04029).
    """
    return significance(dof + mean_chi2_gap, dof)


def mean_chi2(density: GaussianMixture, under: GaussianMixture) -> float:
    """⟨−2 ln density⟩ `under` another density, or under itself."""
    if len(density.weights) == 1:
        mean, covariance = under.moments()
        return float(-2 * density.ln_density(mean[None])[0] + np.trace(inverse(density.covariances[0]) @ covariance))
    points, weights = under.points(_POINTS)
    return float(-2 * weights @ density.ln_density(points))


def measures_of_densities(one: GaussianMixture, other: GaussianMixture) -> dict[str, float]:
    """All four measures of two independent posteriors that are known only as densities, under a flat prior.

    `best_fit` is the rise in χ² when both must share one point (Raveri & Hu 2019, arXiv:1806.04649).
    """
    difference, joint = one.minus(other), one.times(other)

    def least_chi2(near: GaussianMixture, *terms: GaussianMixture) -> float:
        points = np.vstack([near.means, near.points(_POINTS)[0]])
        return float(-2 * np.max(sum(each.ln_density(points) for each in terms)))

    rise = least_chi2(joint, one, other) - least_chi2(one, one) - least_chi2(other, other)
    gap = sum(mean_chi2(each, joint) - mean_chi2(each, each) for each in (one, other))
    return {
        "parameter_shift": parameter_shift(difference),
        "gaussian": gaussian_shift(*difference.moments()),
        "best_fit": significance(rise, one.size),
        "suspiciousness": suspiciousness(gap, one.size),
    }
