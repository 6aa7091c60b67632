"""Finding a minimum on the surrogate, with an exact run wherever the search ends."""

import numpy as np

from ..arrays import Array
from ..inference.least_squares import Minimum, Objective, minimise
from .emulation import Emulation

_ROUNDS = 12  # the baseline needs one or two, and a parameter that it does not know some more


def approach(emulation: Emulation, objective: Objective, start: Array, *, enough: float = 0.3) -> Minimum:
    """Minimise an objective of the sampled parameters, until an exact run at the minimum gains less than `enough`."""
    if not emulation.active:
        return minimise(objective, start)
    best = minimise(objective, start, tolerance=enough / 30, max_iterations=40)
    for _ in range(_ROUNDS):
        (point,) = emulation.padded(best.x[None])
        if emulation.knows(point):
            break
        emulation.learn(np.vstack([point, emulation.stencil(point)]))
        before = objective.evaluate(best.x[None])[1][0]
        best = minimise(objective, best.x, tolerance=enough / 30, max_iterations=40)
        if before - best.value < enough:
            break
    return best
