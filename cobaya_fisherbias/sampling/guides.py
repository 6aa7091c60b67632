"""A model made ready for sampling: on the surrogate wherever there can be one, and with a map of its posterior."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import FisherBiasError
from ..inference.importance import ImportanceSampler
from ..inference.least_squares import minimise
from ..inference.mixture import Mixture
from ..inference.modes import find_modes
from ..model import Model
from ..starts import least_starts
from ..surrogate.emulation import Emulation
from ..surrogate.guarded import GuardedSource
from ..surrogate.theory import Surrogate
from ..surrogate.training import Training, train_with

_MAPPED = 2000  # effective points


def is_quick(model: Model) -> bool:
    """Whether its points need no run of a slow theory code, so that its posterior can be mapped."""
    return not (model.is_heavy and model.is_slow.any())


def guide_for(model: Model) -> Mixture:
    """A map of all modes of the posterior of a model that has no surrogate."""
    if not is_quick(model):
        raise FisherBiasError(
            "guided: mapping the posterior on an exact theory code would take hours. Replace `camb` by the Surrogate, "
            "or leave `guided` out."
        )
    objective = model.objective()
    modes = find_modes(objective, minimise(objective, model.centre), least_starts(model, for_posterior=True))
    sampler = ImportanceSampler(objective, modes.landmarks, model.is_cosmological, np.random.default_rng(0))
    sampler.sample(_MAPPED)
    return sampler.guide()


@dataclass(frozen=True, eq=False)
class Prepared:
    """The `model` to sample, its `guide`, and the `emulation` with its `training`, if there is a surrogate."""

    model: Model
    guide: Mixture | None
    emulation: Emulation
    training: Training | None


def prepare(model: Model, options: Mapping[str, Any], *, guided: bool | None = None) -> Prepared:
    """`options` are those of `Surrogate`. By default sampling is `guided` wherever the model is quick."""
    emulation = Emulation(model)
    if emulation.active:
        training = train_with(emulation, {**Surrogate.get_defaults(), **options})
        guide = None if guided is False else training.guide
        return Prepared(model.on(GuardedSource(emulation, training)), guide, emulation, training)
    is_guided = is_quick(model) if guided is None else guided
    return Prepared(model, guide_for(model) if is_guided else None, emulation, None)
