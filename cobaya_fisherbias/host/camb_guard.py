"""The values that may reach CAMB. Given others it can loop for ever in Fortran, where no signal stops it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from cobaya.model import Model as CobayaModel

from ..errors import FisherBiasError
from ..parameters import standard
from .camb import camb_components, check_before

_PHANTOM = -1 - 1e-6  # CAMB's own margin on w = −1


def check_finite(name: str, value: Any, where: str = "") -> None:
    """Refuse NaN, infinity, and the complex root that a lambda takes of a negative number."""
    if np.iscomplexobj(value) or not np.isfinite(value).all():
        raise FisherBiasError(f"{where}{name} = {value}, expected a finite real number.")


def check_physical(name: str, value: Any, where: str = "") -> None:
    """Refuse a value that is not finite, or that lies outside the range of CAMB's input `name`."""
    check_finite(name, value, where)
    if (allowed := standard(name).camb) and not allowed.low <= value <= allowed.high:
        raise FisherBiasError(
            f"{where}{name} = {value:g} lies outside its physical range, {allowed.low:g} to {allowed.high:g}. "
            f"It is usually {allowed.hint}."
        )


def check_dark_energy(camb: Any, w: tuple[float, float], wa: tuple[float, float]) -> None:
    """Refuse ranges of w and wa, each as (lowest, highest), in which CAMB has no answer or would abort."""
    if w[0] + wa[0] > 0:
        raise FisherBiasError(f"w + wa is at least {w[0] + wa[0]:g}, but CAMB needs it to be 0 or less. Lower one.")
    may_be_phantom = min(w[0], w[0] + wa[0]) < _PHANTOM
    if any(wa) and may_be_phantom and "ppf" not in str(camb.extra_args.get("dark_energy_model")).lower():
        raise FisherBiasError(
            "With wa, CAMB's default dark energy aborts wherever w(z) falls below −1. Under `theory: camb:` write\n"
            "    extra_args: {dark_energy_model: ppf}"
        )


def _check_point(camb: Any, values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        check_physical(name, value)
    if "w" in values or "wa" in values:
        w, wa = (values.get(name, camb.extra_args.get(name, standard(name).neutral)) for name in ("w", "wa"))
        check_dark_energy(camb, (w, w), (wa, wa))


def guard_camb(model: CobayaModel) -> None:
    """Make an unphysical point fail before it reaches CAMB, or the helper that computes its transfer functions."""
    for component in camb_components(model):
        check_before(component, _check_point)
