"""The problem of the input's own data against a reference: two fits, with the reference and without."""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array
from ..inference.edges import find_edges, limits_of
from ..inference.least_squares import Minimum, Objective, laplace, minimise
from ..model import Model
from ..systematics.hypothesis import Hypothesis
from .comparison import effective_parameters
from .framing import fit_closely, gradient_of, names_to_compare, noiseless_point, reference_side, require_whole
from .modes import deepest_minimum
from .problems import DataProblem, Sides, Start
from .shifts import Frame
from .ties import Tie, tie_to_fiducial, tie_to_posterior

_DEEPER = 0.01  # a fit that gains more than this in χ² has found another minimum, not the same one more exactly


@dataclass(frozen=True, eq=False)
class Comparison:
    """Our own fit beside the reference: its posterior's `mean` and `covariance`, the `gradient` of the compared
    parameters, the `tie` to the reference, and the objective of both `together`.
    """

    frame: Frame
    mean: Array
    covariance: Array
    gradient: Array
    tie: Tie
    together: Objective


def compare(model: Model, sides: Sides, names: tuple[str, ...], own: Minimum) -> Comparison:
    """The comparison in `names`, for the fit `own` of the data alone."""
    (mean, covariance), gradient = laplace(own, model.prior), gradient_of(model, names, own.x)
    if sides.reference:
        tie = tie_to_posterior(model.prior, names, sides.reference)
    else:
        tie = tie_to_fiducial(model, names, reference_side(model, sides, names)[0], gradient @ covariance @ gradient.T)
    frame = Frame(assumed := Hypothesis(model), names, model.centre, centred=True)
    together = tie.objective(frame, assumed, model.whiten(model.data), assumed.search)
    return Comparison(frame, mean, covariance, gradient, tie, together)


def moves_cosmology(model: Model, tie: Tie) -> bool:
    """Whether the fit with the reference has any cosmological parameter left free."""
    return bool(np.any(model.is_cosmological & (tie.prior.upper > tie.prior.lower)))


def problem_from_data(model: Model, sides: Sides, start: Start) -> DataProblem:
    """The problem on this model. Whenever a deeper fit of the data alone turns up, all is done again from there."""
    of_data = model.objective()
    while True:
        own = fit_closely(of_data, model.centre if start.observed is None else start.observed)
        names = start.names or names_to_compare(model, sides, own)
        comparison = compare(model, sides, names, own)
        first = own.x if moves_cosmology(model, comparison.tie) else model.centre
        joint, best = fit_closely(comparison.together, first if start.reference is None else start.reference), own
        if not start.has_tried_modes:
            best, joint = deepest_minimum(of_data, own, model), deepest_minimum(comparison.together, joint, model)
        if sides.reference:
            best = min(best, minimise(of_data, joint.x), key=lambda minimum: minimum.value)
        start = Start(names, best.x, joint.x, has_tried_modes=True)
        if best.value >= own.value - _DEEPER:
            return _problem(model, sides, comparison, own, joint, start)


def _problem(
    model: Model, sides: Sides, comparison: Comparison, own: Minimum, joint: Minimum, start: Start
) -> DataProblem:
    prior, gradient, covariance = model.prior, comparison.gradient, comparison.covariance
    require_whole(model, own.x, comparison.mean, covariance)
    centre, reference_covariance = reference_side(model, sides, start.names)
    observed, observed_covariance = comparison.frame.values(own.x[None])[0], gradient @ covariance @ gradient.T
    edges = find_edges(own, prior, comparison.mean, covariance, np.vstack([np.eye(len(own.x)), gradient]))
    stopped = np.isin(start.names, np.compress(edges.one_sided, [*prior.names, *start.names]))
    to_mean = gradient @ (comparison.mean - own.x)
    return DataProblem(
        frame=replace(comparison.frame, reference=noiseless_point(model, joint.x)),
        shift=observed - centre,
        limits=limits_of(start.names, stopped, observed, to_mean, observed_covariance, prior),
        observed_covariance=observed_covariance,
        reference_covariance=reference_covariance,
        is_ours=True,
        reference_values=centre,
        projection=np.zeros(len(centre)),
        dof=effective_parameters(gradient, covariance, prior.spread),
        before=joint.value,
        floor=own.value,
        visited=np.array([own.x, joint.x]),
        start=start,
        data=model.whiten(model.data),
        tie=comparison.tie,
        joint=joint,
        own=own,
    )
