"""What the systematic behind the scale cuts does to the survey, and to the other likelihoods."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from ..forecasting.linearisation import Linearisation
from ..inference.curvature import Cost
from .explorer import Explorer


@dataclass(frozen=True, eq=False)
class Contamination:
    """`vector` (points,) is the survey's true minus its assumed model. `score` (sampled parameters,) is JᵀC⁻¹δd of the
    other likelihoods, which no cut removes.
    """

    vector: Array
    score: Array


def contamination_of(explorer: Explorer, biased: Linearisation, contaminated: Any) -> Contamination:
    """The systematic of `biased`, which was given the vector or file `contaminated`, or None."""
    vector = biased.contamination()[explorer.rows]
    if contaminated is None and explorer.model.truth[1]:
        # Such a truth is known through the mock's data, whose noise is no part of the systematic.
        vector = vector - _mock_noise(explorer)
    size = len(explorer.model.names)
    if not explorer.others:
        return Contamination(vector, np.zeros(size))
    true_and_assumed = np.array([biased.point, np.append(biased.point[:size], biased.assumed)])
    score = _vector_score(explorer, biased.extended.evaluate(true_and_assumed).vectors, contaminated)
    return Contamination(vector, score + _opaque_score(biased, true_and_assumed))


def _mock_noise(explorer: Explorer) -> Array:
    like = explorer.like
    if like.noise_seed is None:
        return np.zeros(len(explorer.layout))
    return like.measurement.data - like.true_points.of(like.get_name()).vector()


def _vector_score(explorer: Explorer, models: Array, contaminated: Any) -> Array:
    """From the true and the assumed joint `models`. Other likelihoods' own data play no part."""
    model, (true, assumed) = explorer.model, models
    change = true - assumed
    if contaminated is not None:
        change += model.joint.other_vector(contaminated, assumed) - assumed
    change[explorer.rows] = 0
    return model.whiten(change) @ explorer.linearisation.parts.white[:, : len(model.names)]


def _opaque_score(biased: Linearisation, true_and_assumed: Array) -> Array:
    """For likelihoods without a vector: ∇ ln L of the assumed model minus that of the true one."""
    prior, size = biased.model.prior, len(biased.model.names)
    score = np.zeros(size)
    for cost in biased.extended.opaque_costs():
        if not np.any(cost.indices >= size):
            continue
        sampled = Cost(cost.function, cost.indices[cost.indices < size])
        unbounded = np.full(len(biased.psi), np.inf)
        lower, upper = np.append(prior.lower, -unbounded), np.append(prior.upper, unbounded)
        true, assumed = (
            sampled.expand(point, biased.derivatives.steps, lower, upper, mixed=False)[0] for point in true_and_assumed
        )
        score += (true - assumed)[:size] / 2
    return score
