"""The Gaussian covariance: (C̃_ac C̃_bd + C̃_ad C̃_bc)/((2ℓ + 1) f_sky) a multipole, with C̃ = C + noise."""

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError
from ..limits import check_limit
from ..survey.covariance import Covariance, symmetrise
from ..survey.description import Noise
from ..survey.statistics import ARCMIN
from .transform import Transform

# The most numbers in one table of products of spectra, which is 40 MB. Surveys with many bins need several tables.
_MOST_PRODUCTS = 5e6


def gaussian_covariance(transform: Transform, spectra: Array, noise: Noise) -> Covariance:
    """The covariance of the transform's points, from `spectra` (tracers, tracers, ℓ) without noise."""
    _require_widths(transform)
    observed = spectra + np.diag(noise.power)[:, :, None]
    if transform.fine_weights is None:
        return _of_bins(transform, observed, noise.f_sky)
    check_limit("data points with a dense covariance", len(transform.row), "covariance")
    matrix = _of_sums(transform, observed, _noise_in_closed_form(transform, noise), noise.f_sky)
    if transform.rows.real:
        matrix[np.diag_indices_from(matrix)] += _pair_noise(transform, noise)
    return Covariance.from_dense(matrix)


def gaussian_variance(transform: Transform, spectra: Array, noise: Noise) -> Array:
    """The diagonal of `gaussian_covariance`, without the matrix."""
    _require_widths(transform)
    observed = spectra + np.diag(noise.power)[:, :, None]
    a, b = transform.pairs.T
    if transform.fine_weights is None or transform.fine_basis is None:
        aa, bb, ab = (observed[i, j] @ transform.matrix.T for i, j in ((a, a), (b, b), (a, b)))
        return ((aa * bb + ab**2) / _modes(transform, noise.f_sky))[transform.pair, transform.row]
    left_out = _noise_in_closed_form(transform, noise)
    wick = observed[a, a] * observed[b, b] + observed[a, b] ** 2 - ((1 + (a == b)) * left_out[a] * left_out[b])[:, None]
    coupling = (transform.fine_weights * _weights_per_mode(transform, noise.f_sky)) @ transform.fine_basis
    variance = np.vecdot(wick[transform.pair], coupling[transform.row])
    return variance + _pair_noise(transform, noise) if transform.rows.real else variance


def _require_widths(transform: Transform) -> None:
    rows = transform.rows
    plain = ~rows.has_window
    if rows.real and not plain.all():
        raise FisherBiasError(
            "A computed covariance needs plain angular bins, and the data have windows in θ. Use `covariance: file`."
        )
    if np.any(plain & ~np.isfinite(rows.low)) or plain.any() != plain.all():
        raise FisherBiasError(
            "A computed covariance needs the width of every scale bin, and the data give none. Add the bins, as in "
            f"`survey: {{{'theta' if rows.real else 'ell'}: {{min: ..., max: ..., bins: ...}}}}`."
        )


def _noise_in_closed_form(transform: Transform, noise: Noise) -> Array:
    """The noise power whose square is left to `_pair_noise`: all of it in real space, and none for bandpowers."""
    return noise.power * transform.rows.real


def _modes(transform: Transform, f_sky: float) -> Array:
    """The number of modes in each multipole bin, f_sky (2ℓ + 1) Δℓ."""
    rows = transform.rows
    return f_sky * (2 * rows.scale + 1) * (rows.high - rows.low)


def _weights_per_mode(transform: Transform, f_sky: float) -> Array:
    assert transform.fine_weights is not None and transform.fine_ell is not None
    return transform.fine_weights / ((2 * transform.fine_ell + 1) * transform.fine_width * f_sky)


def _wick(spectra: Array, left: Array, right: Array) -> Array:
    """C_ac C_bd + C_ad C_bc for the tracer pairs (a, b) in `left` and (c, d) in `right`."""
    (a, b), (c, d) = left.T[:, :, None], right.T
    return spectra[a, c] * spectra[b, d] + spectra[a, d] * spectra[b, c]


def _of_bins(transform: Transform, observed: Array, f_sky: float) -> Covariance:
    """One block a multipole bin."""
    rows = transform.rows
    order = np.argsort(rows.low)
    if np.any(rows.low[order][1:] < rows.high[order][:-1] * (1 - 1e-9)):
        raise FisherBiasError("A computed covariance needs multipole bins that do not overlap. Use one set of bins.")
    modes = _modes(transform, f_sky)
    blocks = []
    for row, weights in enumerate(transform.matrix):
        points = np.flatnonzero(transform.row == row)
        pairs = transform.pairs[transform.pair[points]]
        blocks.append((points, _wick(observed @ weights, pairs, pairs) / modes[row]))
    return Covariance(tuple(blocks))


def _of_sums(transform: Transform, observed: Array, left_out: Array, f_sky: float) -> Array:
    """The covariance of weighted sums over ℓ, without the term in the noise `left_out` squared."""
    weights, basis, pairs = transform.fine_weights, transform.fine_basis, transform.pairs
    assert weights is not None and basis is not None
    per_mode = _weights_per_mode(transform, f_sky)
    matrix = np.empty((len(transform.row),) * 2)
    step = max(int(_MOST_PRODUCTS / (len(pairs) * max(len(transform.ell), len(weights)))), 1)
    for start in range(0, len(pairs), step):
        some = pairs[start : start + step]
        wick = _wick(observed, some, pairs) - _wick(np.diag(left_out), some, pairs)[:, :, None]
        of_these_pairs = (transform.pair >= start) & (transform.pair < start + step)
        for row in np.unique(transform.row[of_these_pairs]):
            points = np.flatnonzero(of_these_pairs & (transform.row == row))
            coupling = per_mode @ (weights[row, :, None] * basis)
            matrix[points] = (wick[transform.pair[points] - start] @ coupling.T)[:, transform.pair, transform.row]
    symmetrise(matrix)
    return matrix


def _pair_noise(transform: Transform, noise: Noise) -> Array:
    """The noise-squared variance in closed form, from the number of galaxy pairs; its sum over ℓ converges slowly."""
    rows = transform.rows.select(transform.row)
    a, b = transform.pairs[transform.pair].T
    annulus = 4 * np.pi * (np.sin(rows.high * ARCMIN / 2) ** 2 - np.sin(rows.low * ARCMIN / 2) ** 2)
    components = 1 + (rows.kinds == "source").all(axis=1)
    return components * (1 + (a == b)) * noise.power[a] * noise.power[b] / (4 * np.pi * noise.f_sky * annulus)
