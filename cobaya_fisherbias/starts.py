"""How many starts a search for the modes of a model makes at least."""

from .model import Model

# Our own model is nearly monotonic in each parameter, but for those that enter squared, as TATT's do. They give modes
# of both signs, some with small basins. Of other likelihoods nothing is known.
_MONOTONIC, _UNKNOWN, _WITH_SQUARES = 4, 8, 16


def least_starts(model: Model, *, for_posterior: bool = False) -> int:
    """The number for a fit. A posterior takes longer anyway, and so affords more."""
    if any(model.parameter(name).one_loop for name in model.names):
        return _WITH_SQUARES
    if len(model.surveys) == len(model.joint.names):
        return _MONOTONIC * (2 if for_posterior else 1)
    return _UNKNOWN * (4 if for_posterior else 1)
