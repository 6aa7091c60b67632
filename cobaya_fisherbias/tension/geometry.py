"""How a systematic moves a fit to noiseless data: its track, and the linear inversion of the first paper."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError
from ..inference.inversion import angle_between, invert_linear
from ..inference.prior import Prior
from ..systematics.hypothesis import Hypothesis
from .problems import Problem
from .shifts import Caused, Shifter

TRACK = np.linspace(0, 1, 5)  # shares of the way to the value needed


def along_track(hypothesis: Hypothesis, amplitudes: Array) -> Array:
    """The amplitudes at each step of the track, shape (`TRACK`, amplitudes)."""
    return hypothesis.weakest + np.outer(TRACK, amplitudes - hypothesis.weakest)


def track_of(problem: Problem, shifter: Shifter, amplitudes: Array) -> list[Caused]:
    """What the systematic does to the fit as it grows to the value needed. Each fit may begin where the last ended."""
    steps = list[Caused]()
    for step in along_track(shifter.hypothesis, amplitudes)[1:]:
        steps.append(problem.caused_shift(shifter, step, [each.fit for each in steps[-1:]]))
    return steps


def geometry(problem: Problem, hypothesis: Hypothesis, amplitudes: Array, steps: Sequence[Caused]) -> dict[str, Any]:
    """The path along which the systematic moves the fit, and where it points."""
    track = np.array([np.zeros(len(problem.shift)), *(step.shift for step in steps)])
    is_known = np.isfinite(track).all(axis=1)
    return {
        "track": track[is_known],
        "track_values": [hypothesis.by_parameter(each) for each in along_track(hypothesis, amplitudes)[is_known]],
        "angle_deg": angle_between(problem.shift, steps[-1].shift, problem.covariance),
        "chi2_left": steps[-1].left,
    }


def linear_answer(problem: Problem, shifter: Shifter, amplitudes: Array, prior: Prior | None) -> dict[str, Any]:
    """The paper's answer, with its derivatives at the truth: the reference, and the exact value of the systematic."""
    hypothesis = shifter.hypothesis
    try:
        # There may be none: the model can fail at the reference for a value that works beside refitted parameters.
        response, offset, ours = shifter.response(amplitudes)
        covariance = (ours if problem.is_ours else problem.observed_covariance) + problem.reference_covariance
        found = invert_linear(
            problem.shift - offset,
            covariance,
            response,
            hypothesis.search.names,
            (prior.mean, prior.sigma) if prior else None,
        )
    except FisherBiasError:
        return {"linear_value": hypothesis.by_parameter(None)}
    alone = (
        [] if found.by_parameter is None else [hypothesis.by_parameter(np.array([each])) for each in found.by_parameter]
    )
    return {
        "linear_value": hypothesis.by_parameter(found.change),
        "linear_error": hypothesis.by_parameter(np.sqrt(found.covariance.diagonal()), is_error=True),
        "linear_by_parameter": dict(zip(problem.frame.names, alone, strict=False)),
        "linear_chi2": (found.chi2_before, found.chi2_after),
    }
