"""The mode and the credible interval of one parameter, from weighted samples between two bounds."""

from itertools import pairwise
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

    That is the shortest with 68% of the mass, or with this mode's share of it. It ends exactly at a bound that
    cannot be ruled out.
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
    peaks = find_peaks(np.pad(ln_density, 1, constant_values=-1e9), prominence=_DISTINCT)[0] - 1
    passes = [one + int(mass[one:other].argmin()) for one, other in pairwise(peaks)]
    first = max((each for each in passes if each < top), default=0)
    last = min((each for each in passes if each > top), default=_GRID - 1)
    ordered, own = np.sort(mass)[::-1], mass[first : last + 1]
    level = ordered[np.searchsorted(np.cumsum(ordered), LEVEL * mass.sum())]
    # A bound that is within 1σ of the peak cannot be ruled out.
    is_open = (grid[[first, last]] == (lower, upper)) & (mass[[first, last]] > np.exp(-_DISTINCT))
    low, high = (first + end for end in _interval(own, own[own >= level].sum(), *is_open))
    rivals = [peak for peak in peaks if not first <= peak <= last and mass[peak] > np.exp(-_RIVAL)]
    rival = grid[max(rivals, key=lambda peak: mass[peak])] if rivals else None
    mode = np.clip(top, low, high)
    return Marginal(grid[mode], error, grid[low], grid[high], rival, ln_peak + np.log(mass[mode]))


def _interval(mass: Array, wanted: float, is_open_below: bool, is_open_above: bool) -> tuple[int, int]:
    """The first and last index of the shortest stretch that holds the `wanted` mass, and reaches the open ends."""
    below, last = np.append(0, np.cumsum(mass)), len(mass) - 1
    ends = np.searchsorted(below, below[:-1] + wanted) - 1
    starts = np.flatnonzero(ends <= last)
    if is_open_below or is_open_above:
        return (0 if is_open_below else int(starts[-1])), (last if is_open_above else int(ends[0]))
    lengths = ends[starts] - starts
    shortest = starts[lengths == lengths.min()]
    start = int(shortest[len(shortest) // 2])
    return start, int(ends[start])
