"""Reads the options of `TwoPoint` without Cobaya's model or CAMB."""

from cobaya_fisherbias import TwoPoint
from cobaya_fisherbias.likelihood.setup import Setup


def setup_of(**options):
    """The data set and model of these options."""
    return Setup(TwoPoint.get_defaults() | {"k_max": 10, "limber": True} | options)


def notices_of(**options):
    return " ".join(setup_of(**options).dataset.notices)
