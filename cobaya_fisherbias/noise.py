"""The numerical noise that a Boltzmann code leaves in the surveys' vectors."""

import numpy as np

from .arrays import Array
from .model import Model

_POWER_NOISE = 3e-5  # the share by which CAMB's non-linear power jumps as its nodes move, at its default accuracy


def noise_sizes(model: Model, vector: Array) -> Array:
    """The jump in σ that a change of each coordinate may cause in a joint `vector` of this model."""
    white = model.whiten(vector)
    signal = np.linalg.norm([np.linalg.norm(white[model.joint.slices[name]]) for name in model.surveys])
    return _POWER_NOISE * signal * model.is_cosmological
