"""The linear Fisher bias against the exact shift, as a systematic grows."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError
from ..inference.inversion import invert_linear
from ..inference.least_squares import minimise
from ..surrogate.approach import approach
from ..surrogate.emulation import Emulation
from ..systematics.emulating import training_points
from ..systematics.hypothesis import Hypothesis
from ..tension.from_shift import Fitter
from ..tension.shifts import Frame, Shifter

FACTORS = (0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
_ENOUGH = 0.05  # in χ²: a further exact run that gains less leaves a fit where it is


def scan_linearity(
    emulation: Emulation, hypothesis: Hypothesis, names: Sequence[str], reference: Array, amplitudes: Array
) -> list[dict[str, Any]]:
    """One row for each multiple of `amplitudes`. It ends at the range searched, or once the linear form is 3σ off."""
    scan = partial(_scan, emulation, hypothesis, names, reference, amplitudes)
    if emulation.active:
        # A first pass finds where the fits lie, so that their exact runs can share the cores.
        fits = emulation.padded(np.reshape(scan(minimise)[1], (-1, len(reference))))
        emulation.learn(fits[[not emulation.knows(point) for point in fits]])
    return scan(partial(approach, emulation, enough=_ENOUGH))[0]


def _scan(
    emulation: Emulation, hypothesis: Hypothesis, names: Sequence[str], reference: Array, amplitudes: Array, fit: Fitter
) -> tuple[list[dict[str, Any]], list[Array]]:
    """The rows, and the point at which each one's fit has ended."""
    search, rows, fits = hypothesis.search, [], []
    frame = Frame(Hypothesis(hypothesis.model), names, reference, centred=False)
    origin = hypothesis.weakest
    start = reference
    for factor in FACTORS:
        change = origin + factor * (amplitudes - origin)
        if np.any((change < search.lower) | (change > search.upper)):
            break
        if emulation.active and emulation.free:
            emulation.learn(training_points(emulation, hypothesis, np.append(reference, change)[None]))
        shifter = Shifter(frame, hypothesis)
        data = shifter.noiseless(change[None])[0]
        fits.append(start := fit(shifter.objective(data, centred=False), start).x)
        exact = shifter.shift(change, [start]).shift
        response, offset, covariance = shifter.response(change)
        linear, sigma = offset + response @ change, np.sqrt(covariance.diagonal())
        try:
            inverted = invert_linear(exact - offset, covariance, response, search.names).change
        except FisherBiasError:
            inverted = None  # more systematics than compared parameters
        rows.append(
            {
                "factor": factor,
                "value": hypothesis.by_parameter(change),
                "linear_value": hypothesis.by_parameter(inverted),
                "exact": dict(zip(names, exact, strict=True)),
                "linear": dict(zip(names, linear, strict=True)),
                "sigma": dict(zip(names, sigma, strict=True)),
                "largest_shift_sigma": np.abs(exact / sigma).max(),
                "linear_error_sigma": np.abs((linear - exact) / sigma).max(),
            }
        )
        if rows[-1]["linear_error_sigma"] > 3:
            break
    return rows, fits
