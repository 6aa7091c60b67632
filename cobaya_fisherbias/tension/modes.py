"""The deepest of the several minima that a fit with second-order alignments or galaxy bias has."""

import numpy as np

from ..inference.least_squares import Minimum, Objective, minimise
from ..inference.region import fixed_points
from ..model import Model
from ..parallel import parallel_map

# TATT's two amplitudes and two slopes each enter with either sign. This many starts try most of the combinations.
_STARTS = 16
_SCOUTING = 0.05  # in χ²: enough to tell which minimum is deepest, and only that one is then refined
_REFINED = 1e-4  # in χ²: the fit is then within 0.01σ of its minimum


def deepest_minimum(objective: Objective, found: Minimum, model: Model) -> Minimum:
    """`found`, or a deeper minimum that a start elsewhere in the priors of those parameters leads to."""
    parameters, prior = [model.parameter(name) for name in model.names], objective.prior
    if not any(each.one_loop for each in parameters):
        return found
    varied = np.array([each.one_loop or each.family == "intrinsic_alignment" for each in parameters])
    starts = np.tile(found.x, (_STARTS, 1))
    starts[:, varied] = prior.mean[varied] + prior.width[varied] * (fixed_points(_STARTS, varied.sum()) - 0.5)
    starts = np.clip(starts, prior.lower, prior.upper)
    starts = starts[np.isfinite(objective.evaluate(starts)[1])]
    rivals = parallel_map(lambda start: minimise(objective, start, tolerance=_SCOUTING), list(starts), "Other minima")
    best = min([found, *rivals], key=lambda minimum: minimum.value)
    return found if best is found else minimise(objective, best.x, tolerance=_REFINED)
