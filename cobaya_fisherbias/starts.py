"""How many starts a search for the modes of a model makes at least."""

from .model import Model

# Each for a fit and for a posterior, which takes longer anyway. Our own model is nearly monotonic in each parameter,
# but for those that enter squared, as TATT's do. They give modes of both signs, some with small basins. Of other
# likelihoods nothing is known, and without a survey a start takes little time.
_SURVEYS_ALONE, _WITH_OTHERS, _WITH_SQUARES, _NO_SURVEY = (4, 8), (4, 16), (16, 16), (8, 32)


def has_squares(model: Model) -> bool:
    """Whether a sampled parameter needs perturbation theory, and so enters squared."""
    return any(model.parameter(name).one_loop for name in model.names)


def least_starts(model: Model, *, for_posterior: bool = False) -> int:
    """The search goes on from there for as long as it keeps finding modes."""
    if not model.surveys:
        return _NO_SURVEY[for_posterior]
    if has_squares(model):
        return _WITH_SQUARES[for_posterior]
    return (_SURVEYS_ALONE if len(model.surveys) == len(model.joint.names) else _WITH_OTHERS)[for_posterior]
