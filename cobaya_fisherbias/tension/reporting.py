"""What a search has found, as an `Explanation`."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from ..arrays import Array
from ..formats.posteriors import Posterior
from ..inference.tension_measures import gaussian_shift
from ..model import Model
from .candidate import Candidate
from .densities import Tension, extrapolated
from .problems import Problem, Sides
from .result import Explanation
from .ties import shared_priors

_DISAGREE = 0.5  # σ: measures that differ by more would be quoted differently
_DECISIVE = 8.0  # σ: beyond it every measure extrapolates, and all say the same
_TAIL_ERROR = 0.5  # of the way beyond a chain's last samples: what an exponential tail differs by from a Gaussian one
_EXTRAPOLATED = (
    "The tension lies beyond the last samples of a chain that is not Gaussian. Its tail was continued as a Gaussian's, "
    "which overstates the tension if it is heavier. The sampling error allows for that."
)
_REASONS = {
    "gaussian": "the posteriors are not Gaussian in these parameters, and a covariance misses their tails",
    "best_fit": "best fits ignore the volume of a wide or curved posterior, and may lie in a corner of its priors",
    "suspiciousness": "it rests on the mean χ² and on a count of constrained parameters, which wide priors blur",
}


@dataclass(frozen=True, eq=False)
class Findings:
    """The `problem` of the fits, the `tension` of the posteriors if those were taken, the `candidates` from best to
    worst, and `notices` on how far the tension itself can be trusted.
    """

    problem: Problem
    tension: Tension | None
    candidates: list[Candidate]
    notices: list[str]


def report(model: Model, sides: Sides, findings: Findings, *, blind: bool = False) -> Explanation:
    """If `blind`, it holds no absolute values."""
    problem, tension = findings.problem, findings.tension
    names = problem.frame.names

    def side(label: str, values: Array, covariance: Array, **absolute: Any) -> dict[str, Any]:
        named = dict(zip(names, values, strict=True))
        return {"label": label, "covariance": covariance} | ({} if blind else {"values": named, **absolute})

    centre, covariance, limits = problem.reference_values, problem.observed_covariance, problem.limits
    mean = centre + problem.shift + problem.projection
    if tension:
        (mean, covariance), limits = tension.observed.density.moments(), {}
    own_label = "given shift" if sides.shift else "posterior" if tension else "best fit"
    beyond = _beyond_samples(tension, sides) if tension else 0.0
    notices = [*findings.notices, *[_EXTRAPOLATED] * (beyond > _DISAGREE and not blind), *model.joint.notices]
    if sides.reference and (tension or sides.is_data):
        notices += _on_shared_priors(model, names, sides.reference)
    return Explanation(
        **(_of_posteriors(tension, names, beyond) if tension else _of_fits(problem)),
        candidates=findings.candidates,
        compared=names,
        shift=dict(zip(names, mean - centre - problem.projection, strict=True)),
        projection=dict(zip(names, problem.projection, strict=True)),
        degrees_of_freedom=float(problem.dof),
        observed=side(sides.observed.label if sides.observed else own_label, mean, covariance, limits=limits),
        reference=side(sides.reference.label if sides.reference else "fiducial", centre, problem.reference_covariance),
        matched={each.label: {name: each.origins[name] for name in names} for each in sides.posteriors},
        form="data" if sides.is_data else "shift",
        blind=blind,
        labels=model.labels,
        notices=list(dict.fromkeys([*notices, *_notices_of(sides, names)])),
    )


def _on_shared_priors(model: Model, names: Sequence[str], reference: Posterior) -> list[str]:
    shared = ", ".join(compress(names, shared_priors(model.prior, names, reference)))
    return [
        f"'{reference.label}' has this analysis's Gaussian prior on {shared}, which counts once. The tension is "
        "against what is left without it, taken as a Gaussian, and not against the values shown. To keep the chain's "
        "shape, leave that out of --on."
    ] * bool(shared)


def _of_fits(problem: Problem) -> dict[str, Any]:
    alone = dict(zip(problem.frame.names, np.abs(problem.shift) / np.sqrt(problem.covariance.diagonal()), strict=True))
    measures = {"gaussian": gaussian_shift(problem.shift, problem.covariance), "best_fit": problem.tension}
    return {
        "tension_sigma": problem.tension,
        "tension": {"parameter_shift": None, **measures, "suspiciousness": None},
        # What a bound leaves of a posterior is narrow, but its width is no error to divide a shift by.
        "tension_by_parameter": alone | dict.fromkeys(problem.limits),
    }


def _beyond_samples(tension: Tension, sides: Sides) -> float:
    """In σ. Our own data's tail is measured by the joint posterior, and a chain's can only be continued."""
    of_observed = 0.0 if sides.is_data else extrapolated(tension.sigma, tension.observed, tension.reference)
    return max(of_observed, extrapolated(tension.sigma, tension.reference, tension.observed))


def _of_posteriors(tension: Tension, names: Any, beyond: float) -> dict[str, Any]:
    measures, observed = {name: each.value for name, each in tension.measures.items()}, tension.observed
    errors = np.sqrt(observed.density.moments()[1].diagonal() / observed.effective)
    differing = [
        name
        for name, sigma in measures.items()
        if abs(sigma - tension.sigma) > _DISAGREE and min(sigma, tension.sigma) < _DECISIVE
    ]
    return {
        "method": "posterior",
        "tension_sigma": tension.sigma,
        "tension": measures,
        "tension_by_parameter": {name: tension.alone(index) for index, name in enumerate(names)},
        "disagreements": {name: _REASONS[name] for name in differing},
        "monte_carlo": {
            "tension": {
                name: float(np.hypot(each.error, _TAIL_ERROR * beyond * (name != "gaussian")))
                for name, each in tension.measures.items()
            },
            "observed": dict(zip(names, errors, strict=True)),
        },
    }


def _notices_of(sides: Sides, names: Any) -> list[str]:
    notices = [notice for each in sides.posteriors for notice in each.notices]
    for each in sides.posteriors:
        if len(names) > 1 and not each.correlated.issuperset(names):
            notices.append(
                f"'{each.label}' gives no correlations of {', '.join(names)}, so they were taken as uncorrelated."
            )
    return notices
