"""Finding a minimum on a surrogate that is trained along the way."""

from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError
from ..inference.least_squares import Minimum, Objective, minimise
from .emulation import Emulation

# Shares of each prior's width. Far from its runs the surrogate is only a trend, so each round may go a limited way.
_FIRST_STEP, _LONGEST_STEP, _REACH = 0.005, 0.02, 0.3
_ROUNDS = 12  # at that reach, enough to cross any prior several times


def approach(emulation: Emulation, objective: Objective, start: Array, *, enough: float = 0.3) -> Minimum:
    """Minimise an objective of the sampled parameters, training the surrogate on a stencil around each new point.

    It stops once a round gains less than `enough`.
    """
    if not emulation.active:
        return minimise(objective, start)
    prior = objective.prior
    x = good = np.clip(start, prior.lower, prior.upper)
    cosmological = emulation.model.is_cosmological
    moving = np.flatnonzero(cosmological & (prior.upper > prior.lower))
    steps = _FIRST_STEP * prior.width
    best = None
    for round_ in range(_ROUNDS):
        sign = np.where((x + steps <= prior.upper) & ((round_ % 2 == 0) | (x - steps < prior.lower)), 1, -1)
        sign = np.where(prior.region.allows(x + np.diag(sign * steps)), sign, -sign)
        stencil = np.vstack([x, (x + np.diag(sign * steps))[moving]])
        stencil = stencil[prior.region.contains(stencil) | (np.arange(len(stencil)) == 0)]
        if np.isnan(emulation.learn(emulation.padded(stencil)).chi2[0]).any():
            x = (x + good) / 2
            continue
        reach = np.where(cosmological, _REACH * prior.width, np.inf)
        near = replace(prior, lower=np.maximum(prior.lower, x - reach), upper=np.minimum(prior.upper, x + reach))
        good, before = x, objective.evaluate(x[None])[1][0]
        best = minimise(replace(objective, prior=near), x, tolerance=enough / 30, max_iterations=40)
        x = best.x
        steps = np.minimum(_LONGEST_STEP * prior.width, (best.precision.diagonal() / 9 + prior.width**-2.0) ** -0.5)
        if before - best.value < enough:
            break
    if best is None:
        raise FisherBiasError("The model fails at the fit's starting point. Choose another with `start`.")
    return best
