"""The values that may reach CAMB. Given others it can loop for ever in Fortran, where no signal stops it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from cobaya.model import Model
from cobaya.theories.camb.camb import CAMB, CambTransfers

from ..errors import FisherBiasError
from .boltzmann import camb_components


class Range(NamedTuple):
    """The limits of one of CAMB's inputs, and what a usual value looks like."""

    low: float
    high: float
    usual: str


# Far wider than the priors in use, so that they cut no posterior, yet narrow enough to catch a wrong unit or factor.
RANGES = {
    "As": Range(1e-12, 1e-6, "about 2.1e-9, the factor 1e-9 included"),
    "sigma8": Range(0.01, 5, "about 0.81"),
    "ns": Range(0, 2, "about 0.965"),
    "nrun": Range(-1, 1, "about 0"),
    "nrunrun": Range(-1, 1, "about 0"),
    "H0": Range(5, 500, "about 70, in km/s/Mpc"),
    "cosmomc_theta": Range(0.001, 0.1, "about 0.0104, without the factor 100"),
    "thetastar": Range(0.001, 0.1, "about 0.0104, without the factor 100"),
    "ombh2": Range(0, 0.2, "about 0.0223, without the factor 100"),
    "omch2": Range(0, 3, "about 0.12"),
    "omk": Range(-2, 2, "about 0"),
    "mnu": Range(0, 20, "about 0.06, in eV"),
    "nnu": Range(0, 20, "about 3.044"),
    "w": Range(-20, 1, "about −1"),
    "wa": Range(-30, 30, "about 0"),
    "tau": Range(0, 1, "about 0.055"),
    "TCMB": Range(1, 10, "about 2.7255, in K"),
    "YHe": Range(0, 1, "about 0.245"),
    "HMCode_logT_AGN": Range(5, 11, "about 7.8, as log10 of the temperature in K"),
    "HMCode_A_baryon": Range(0, 20, "about 3.13"),
    "HMCode_eta_baryon": Range(-2, 3, "about 0.603"),
    "kmax": Range(0, 1e4, "about 10, in 1/Mpc"),
    "AccuracyBoost": Range(0.1, 20, "1 to 3"),
    "lAccuracyBoost": Range(0.1, 20, "1 to 3"),
}


def check_finite(name: str, value: Any, where: str = "") -> None:
    """Refuse NaN, infinity, and the complex root that a lambda takes of a negative number."""
    if np.iscomplexobj(value) or not np.isfinite(value).all():
        raise FisherBiasError(f"{where}{name} = {value}, expected a finite real number.")


def check_physical(name: str, value: Any, where: str = "") -> None:
    """Refuse a value that is not finite, or that lies outside the range of CAMB's input `name`."""
    check_finite(name, value, where)
    if (allowed := RANGES.get(name)) and not allowed.low <= value <= allowed.high:
        raise FisherBiasError(
            f"{where}{name} = {value:g} lies outside its physical range, {allowed.low:g} to {allowed.high:g}. "
            f"It is usually {allowed.usual}."
        )


class _Guarded:
    """A CAMB component's `calculate`, behind the check. Cobaya counts the error as a point of zero likelihood."""

    def __init__(self, calculate: Callable[..., Any], translate: Callable[[str], str]):
        self._calculate, self._translate = calculate, translate

    def __call__(self, state: dict, want_derived: bool = True, **values: Any) -> Any:
        for name, value in values.items():
            check_physical(self._translate(name), value)
        return self._calculate(state, want_derived, **values)


def guard(component: CAMB | CambTransfers) -> None:
    """Make an unphysical point fail before it reaches this component's calculation."""
    if not isinstance(component.calculate, _Guarded):
        camb = component if isinstance(component, CAMB) else component.cobaya_camb
        component.calculate = _Guarded(component.calculate, camb.translate_param)  # type: ignore[method-assign]


def guard_camb(model: Model) -> None:
    """Guard the model's CAMB, and the helper that computes its transfer functions."""
    for component in camb_components(model):
        guard(component)
