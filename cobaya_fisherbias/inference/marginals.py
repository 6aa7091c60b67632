"""The mode and the credible interval of one parameter, from weighted samples between two bounds."""

from typing import NamedTuple

import numpy as np
from scipy.signal import find_peaks

from ..arrays import Array
from .gaussian_mixture import fit_mixture

LEVEL = 0.6827
_GRID, _REACH = 4001, 6.0  # points, and the σ that they span to either side
_NEAR = 2.5  # in σ: a bound this near to the mean shapes the density, which is then fitted with its mirror image
_EVEN = 0.9  # samples with this share of a uniform distribution's width fill their range
_RIVAL = 2.0  # in ln density: a second peak within 2σ of the first cannot be ruled out
_DISTINCT = 0.5  # in ln density: a peak that stands less than 1σ above the pass to a higher one is part of that
_SKEWED_MODE = 2.5  # the mode of several components scatters this much more than a mean does


class Marginal(NamedTuple):
    """The `mode` with its Monte Carlo error, and the interval from `low` to `high` around it.

    That is where the density is highest, over 68% of the mass. It ends exactly at a bound that it reaches.
    `rival` is the place of a second peak, and `ln_peak` the ln density at the mode.
    """

    mode: float
    mode_error: float
    low: float
    high: float
    rival: float | None
    ln_peak: float


def marginal(values: Array, weights: Array, lower: float, upper: float, effective: float) -> Marginal:
    """That of weighted `values`, worth so many `effective` ones, which cannot lie beyond `lower` and `upper`."""
    values, weights = values[weights > 0], weights[weights > 0] / weights.sum()
    mean = weights @ values
    sigma = np.sqrt(weights @ (values - mean) ** 2)
    mirrors = [end for end in (lower, upper) if abs(end - mean) < _NEAR * sigma]
    mirrored = np.concatenate([values, *(2 * end - values for end in mirrors)])
    density = fit_mixture(mirrored[:, None], np.tile(weights, 1 + len(mirrors)), effective * (1 + len(mirrors)))
    grid = np.linspace(max(lower, mean - _REACH * sigma), min(upper, mean + _REACH * sigma), _GRID)
    ln_density = density.ln_density(grid[:, None])
    top, mass = int(ln_density.argmax()), np.exp(ln_density - ln_density.max())
    error = sigma / np.sqrt(effective) * (1 if len(density.weights) == 1 else _SKEWED_MODE)
    ln_peak = -np.log(np.trapezoid(mass, grid))
    if _EVEN < sigma / ((upper - lower) / 12**0.5) < 1 / _EVEN and ln_density.min() > ln_density[top] - 2 * _DISTINCT:
        return Marginal(grid[top], error, lower, upper, None, ln_peak)
    ordered = np.sort(mass)[::-1]
    outside = np.flatnonzero(mass < ordered[np.searchsorted(np.cumsum(ordered), LEVEL * mass.sum())])
    low, high = outside[outside < top].max(initial=0), outside[outside > top].min(initial=_GRID - 1)
    peaks = find_peaks(np.pad(ln_density, 1, constant_values=-1e9), ln_density[top] - _RIVAL, prominence=_DISTINCT)[0]
    rivals = sorted((peak for peak in peaks - 1 if not low <= peak <= high), key=lambda peak: -ln_density[peak])
    return Marginal(grid[top], error, grid[low], grid[high], grid[rivals[0]] if rivals else None, ln_peak)
