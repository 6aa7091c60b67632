"""A posterior without a systematic, as the base from which those with one are sampled."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..inference.draws import NO_SHARING, Recording, Sample, Sharing, Trailing
from ..inference.following import Follower, moved_map
from ..inference.gaussian_mixture import GaussianMixture
from ..inference.importance import ImportanceSampler
from ..inference.least_squares import Minimum, Objective, minimise
from ..inference.mixture import Mixture
from ..inference.modes import landmarks_among
from ..inference.prior import Prior
from ..model import Model
from ..starts import has_squares
from ..systematics.hypothesis import Hypothesis
from .densities import Measured, Side, as_residuals, ln_bound
from .problems import DataProblem

# Points for each cosmology, which together cost a third more than one does. They pay while a proposal is still poor,
# and always under perturbation theory, whose cosmologies cost more and whose parameters are far from Gaussian.
_GROUP, _GROUP_WITH_SQUARES = 4, 8


@dataclass(frozen=True, eq=False)
class Target:
    """The posterior of the `problem`'s data, times the `reference` density if it has one."""

    problem: DataProblem
    reference: GaussianMixture | None

    def recording(self, hypothesis: Hypothesis) -> Recording:
        """Its residuals under a hypothesis, and the compared parameters."""

        def recorded(points: Array) -> tuple[Array, Array]:
            white, compared = self.problem.frame.compared(points, hypothesis)
            tied = as_residuals(self.reference, compared) if self.reference else 0 * compared
            return np.hstack([white - self.problem.data, tied]), compared

        return recorded

    def objective(self, hypothesis: Hypothesis, amplitudes: Prior) -> Objective:
        """Q over the sampled parameters and the `amplitudes`."""
        recorded, prior = self.recording(hypothesis), hypothesis.model.prior.extended(amplitudes)
        return Objective(lambda points: recorded(points)[0], prior, hypothesis.costs)


@dataclass(frozen=True, eq=False)
class Base:
    """A `target` without any systematic: its `map`, and a `sample` of it.

    The fits of `centred` say how a systematic moves it, from the `origin` of their own.
    """

    target: Target
    map: Mixture
    trailing: Trailing
    sample: Sample
    centred: DataProblem
    origin: Array

    def follower(
        self, objective: Objective, recording: Recording, minima: Sequence[Minimum], model: Model, seed: int
    ) -> Follower:
        """A sampler of another objective, of this `model`, to whose `minima` the centred fit has moved."""
        prior, sharing = objective.prior, sharing_of(model)
        proposal = moved_map(self.map, self.origin, landmarks_among(prior, minima), prior, sharing, seed)

        def afresh() -> ImportanceSampler:
            own = landmarks_among(prior, [minimise(objective, each.x) for each in minima])
            curved = model.is_cosmological[: len(prior.names)]
            return ImportanceSampler(objective, own, curved, np.random.default_rng(seed), sharing)

        return Follower(objective, recording, proposal, self.trailing, sharing, seed, afresh)


def sharing_of(model: Model, *, is_mapped: bool = False) -> Sharing:
    """The groups in which to draw a posterior of this model, also once it `is_mapped` well."""
    group = _GROUP_WITH_SQUARES if has_squares(model) else 1 if is_mapped else _GROUP
    if group == 1 or not model.is_cosmological.any() or not model.surveys:
        return NO_SHARING
    # Feedback changes P(k, z), and so costs half as much as a new cosmology.
    is_feedback = [model.parameter(name).family == "baryons" for name in model.names]
    return Sharing(group, tuple(np.flatnonzero(model.is_cosmological | is_feedback).tolist()))


def ln_integral(sample: Sample) -> Measured:
    """ln ∫ exp(−Q/2)."""
    return Measured(sample.ln_integral, sample.ln_integral_error)


def ln_at_zero(joint: Measured, alone: Measured, reference: Side) -> Measured:
    """ln P(Δθ = 0), which is the mean of the reference's density over our posterior, from two `ln_integral`s."""
    return joint.minus(alone).minus(Measured(-ln_bound(reference.density), 0))
