"""The package's own effects, one module a family."""

from functools import lru_cache

from ...parameters import Parameter, equivalent_name, standard
from ..effect import Effect
from .alignments import Alignments
from .baryons import BARYON_EFFECTS
from .calibration import ShearCalibration
from .galaxy_bias import GalaxyBias, Magnification
from .photo_z import LensPhotoZ, SourcePhotoZ

# Every survey has these, in this order. A user's effects act between the two groups.
FIRST: tuple[type[Effect], ...] = (SourcePhotoZ, LensPhotoZ, Alignments, GalaxyBias, Magnification)
LAST: tuple[type[Effect], ...] = (ShearCalibration,)
OWN_PARAMETERS = tuple(each for effect in (*FIRST, *LAST, *BARYON_EFFECTS) for each in effect.parameters)


@lru_cache(maxsize=1024)
def known_parameter(name: str) -> Parameter:
    """The record of one of our own or the standard parameters, by a name without a survey's prefix."""
    name = equivalent_name(name)
    return next((each for each in OWN_PARAMETERS if each.answers_to(name)), standard(name))
