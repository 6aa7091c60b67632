"""The deepest of the several minima that a fit with second-order alignments or galaxy bias has."""

from ..inference.least_squares import Minimum, Objective
from ..inference.modes import find_modes
from ..model import Model
from ..starts import has_squares, least_starts
from .framing import fit_closely


def deepest_minimum(objective: Objective, found: Minimum, model: Model) -> Minimum:
    """`found`, or a deeper minimum that a start elsewhere in the priors leads to."""
    if not has_squares(model):
        return found
    starts = least_starts(model)
    best = find_modes(objective, found, starts, starts).minima[0]
    return found if best is found else fit_closely(objective, best.x)
