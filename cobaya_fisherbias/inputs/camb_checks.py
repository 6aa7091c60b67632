"""Settings under which CAMB would ignore part of an input, hang, or abort halfway through a job."""

import math
from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any

from cobaya.model import Model as CobayaModel

from ..errors import FisherBiasError
from ..host.camb import (
    HMCODE_VERSIONS,
    camb_inputs,
    camb_location,
    camb_of,
    fixed_arguments,
    halofit_version,
    ignored_by,
)
from ..host.camb_guard import check_dark_energy, check_physical
from ..host.reading import own_feedback, power_theory
from ..parameters import standard
from .usage import read_by

# CAMB 1 finds halofit's non-linear scale to only 0.1%. The model then jitters by 0.3σ, and has no derivatives.
_OLDEST_MAJOR_VERSION = 2


def check_camb(model: CobayaModel, surveys: Mapping[str, Any]) -> None:
    """Refuse what CAMB cannot run for these `surveys`: an old version, values given twice or unphysical, and w
    crossing −1.
    """
    if (camb := camb_of(model)) is None:
        return
    _check_version(camb)
    _check_given_once(model, camb)
    _check_fixed_values(model, camb)
    check_freed(model, ())
    for name in ("nonlinear", "NonLinear"):
        if surveys and (value := fixed_arguments(camb).get(name, True)) in (False, "NonLinear_none", "NonLinear_lens"):
            raise FisherBiasError(
                f"extra_args: `{name}: {value}` has no effect, because TwoPoint always asks for the "
                "non-linear power. Remove it."
            )


def check_freed(model: CobayaModel, names: Collection[str]) -> None:
    """Refuse a dark energy on which CAMB would abort, if the inputs `names` may take any value."""
    if (camb := camb_of(model)) is not None:
        w, wa = ((-math.inf, math.inf) if name in names else _limits(model, camb, name) for name in ("w", "wa"))
        check_dark_energy(camb, w, wa)


def check_feedback_once(model: CobayaModel, name: str, baryon_model: str | None) -> None:
    """Refuse the `baryons: model` of the likelihood `name`, if the theory's power holds that feedback already."""
    if baryon_model == "hmcode" and own_feedback(theory := power_theory(model.provider)):
        setting = "`halofit_version: mead2020_feedback`" if theory is camb_of(model) else "`hmcode_version`"
        raise FisherBiasError(
            f"{name}: `baryons: {{model: hmcode}}` would apply the feedback of {setting} a second time. Remove it, or "
            "choose the version without feedback, as in `halofit_version: mead2020`."
        )


def refuse_fixed_argument(model: CobayaModel, name: str, where: str) -> None:
    """Refuse to set or free one of CAMB's `extra_args` as if it were a parameter."""
    if (camb := camb_of(model)) is not None and name in fixed_arguments(camb):
        raise FisherBiasError(f"{where}: {name} is fixed under CAMB's `extra_args`. Move it to `params`.")


def check_hmcode_parameters(model: CobayaModel) -> None:
    """Refuse a feedback parameter that CAMB's non-linear model ignores, unless a likelihood reads it."""
    if (camb := camb_of(model)) is None:
        return
    used_elsewhere = {name for like in model.likelihood.values() for name in read_by(like)}
    for name in ignored_by(camb):
        if name in fixed_arguments(camb) or (name in camb.input_params and name not in used_elsewhere):
            raise ignored_error(camb, name)


def ignored_error(camb: Any, name: str) -> FisherBiasError:
    """The error for an HMcode parameter that the non-linear model ignores."""
    return FisherBiasError(
        f"{name} has no effect under `halofit_version: {halofit_version(camb)}`. Under `theory: camb:` write\n"
        f"    extra_args: {{halofit_version: {HMCODE_VERSIONS[name][0]}}}"
    )


def _check_version(camb: Any) -> None:
    version = camb.get_version()
    if int(version.split(".")[0]) < _OLDEST_MAJOR_VERSION:
        raise FisherBiasError(
            f"CAMB {version} was loaded from {camb_location(camb)}, but version {_OLDEST_MAJOR_VERSION} or later is "
            "needed: older ones are too noisy for derivatives. Run `pip install --upgrade camb`, and write "
            "`path: global` under `theory: camb:`."
        )


def _check_given_once(model: CobayaModel, camb: Any) -> None:
    fixed, constants = fixed_arguments(camb), model.parameterization.constant_params()
    for name in model.parameterization.input_params():
        own_name = camb.translate_param(name)
        # A dropped constant may repeat the value for the sake of a lambda.
        is_copy = name not in model.input_params and constants.get(name) == fixed.get(own_name)
        if own_name in fixed and not is_copy:
            raise FisherBiasError(
                f"{name} is given under `params`, and also as `{own_name}: {fixed[own_name]}` under CAMB's "
                "`extra_args`. Remove one of the two."
            )
        if own_name != name and {name, own_name} <= set(camb_inputs(camb)):
            raise FisherBiasError(f"params: {name} and {own_name} are one parameter to CAMB. Remove one of the two.")


def _check_fixed_values(model: CobayaModel, camb: Any) -> None:
    for name, value in fixed_arguments(camb).items():
        if isinstance(value, Real):
            check_physical(name, value, "extra_args: ")
        elif standard(name).camb and value is not None:
            raise FisherBiasError(f"extra_args: {name}: got {value!r}, expected a number.")
    constants = model.parameterization.constant_params()
    for name in camb_inputs(camb):
        if name in constants:
            check_physical(camb.translate_param(name), constants[name])


def _limits(model: CobayaModel, camb: Any, name: str) -> tuple[float, float]:
    """The lowest and the highest value that CAMB's input `name` can take in this model."""
    constants, sampled = model.parameterization.constant_params(), list(model.parameterization.sampled_params())
    if name not in camb_inputs(camb):
        return (fixed_arguments(camb).get(name, standard(name).neutral),) * 2
    if name in constants:
        return (constants[name],) * 2
    return model.prior.pdf[sampled.index(name)].support() if name in sampled else (-math.inf, math.inf)
