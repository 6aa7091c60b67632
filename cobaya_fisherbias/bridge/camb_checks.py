"""Settings under which CAMB would ignore part of an input, hang, or abort halfway through a job."""

import math
from numbers import Real
from typing import Any

from cobaya.model import Model

from ..errors import FisherBiasError
from .boltzmann import HMCODE_VERSIONS, camb_of, fixed_arguments, halofit_version, ignored_by
from .physical import RANGES, check_physical
from .surveys import two_points_of
from .usage import read_by

# CAMB 1 finds halofit's non-linear scale to only 0.1%. The model then jitters by 0.3σ, and has no derivatives.
_OLDEST_MAJOR_VERSION = 2
NEEDS_CAMB = (
    "TwoPoint takes its distances and power spectra from CAMB, and no other theory code is supported. Write\n"
    "    theory: {camb: }"
)


def check_camb(model: Model) -> None:
    """Refuse what CAMB cannot run: an old version, values given twice or unphysical, and w crossing −1."""
    camb = camb_of(model)
    if two_points_of(model) and model.provider.requirement_providers["Pk_grid"] is not camb:
        raise FisherBiasError(NEEDS_CAMB)
    if camb is None:
        return
    _check_version(camb)
    _check_given_once(model, camb)
    _check_fixed_values(model, camb)
    _check_dark_energy(model, camb)
    _check_non_linear(model, camb)


def camb_inputs(camb: Any) -> list[str]:
    """The parameters that CAMB reads, those of its transfer functions included, as the input names them."""
    return camb.get_attr_list_with_helpers("input_params")


def check_hmcode_parameters(model: Model) -> None:
    """Refuse a feedback parameter that CAMB's non-linear model ignores, unless a likelihood reads it."""
    if (camb := camb_of(model)) is None:
        return
    used_elsewhere = {name for like in model.likelihood.values() for name in read_by(like)}
    for name in ignored_by(camb):
        if name in camb.nonlin_args or (name in camb.input_params and name not in used_elsewhere):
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
            f"CAMB {version} was loaded from {camb.camb.__path__[0]}, but version {_OLDEST_MAJOR_VERSION} or later is "
            "needed: older ones are too noisy for derivatives. Run `pip install --upgrade camb`, and write "
            "`path: global` under `theory: camb:`."
        )


def _check_given_once(model: Model, camb: Any) -> None:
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


def _check_fixed_values(model: Model, camb: Any) -> None:
    for name, value in fixed_arguments(camb).items():
        if isinstance(value, Real):
            check_physical(name, value, "extra_args: ")
        elif name in RANGES and value is not None:
            raise FisherBiasError(f"extra_args: {name}: got {value!r}, expected a number.")
    constants = model.parameterization.constant_params()
    for name in camb_inputs(camb):
        if name in constants:
            check_physical(camb.translate_param(name), constants[name])


def _limits(model: Model, camb: Any, name: str, default: float) -> tuple[float, float]:
    """The lowest and the highest value that CAMB's input `name` can take in this model."""
    constants, sampled = model.parameterization.constant_params(), list(model.parameterization.sampled_params())
    if name not in camb_inputs(camb):
        return (fixed_arguments(camb).get(name, default),) * 2
    if name in constants:
        return (constants[name],) * 2
    return model.prior.pdf[sampled.index(name)].support() if name in sampled else (-math.inf, math.inf)


def _check_dark_energy(model: Model, camb: Any) -> None:
    w, wa = _limits(model, camb, "w", -1.0), _limits(model, camb, "wa", 0.0)
    if w[0] + wa[0] > 0:
        raise FisherBiasError(f"w + wa is at least {w[0] + wa[0]:g}, but CAMB needs it to be 0 or less. Lower one.")
    may_be_phantom = min(w[0], w[0] + wa[0]) < -1 - 1e-6  # CAMB's own margin
    if any(wa) and may_be_phantom and "ppf" not in str(camb.extra_args.get("dark_energy_model")).lower():
        raise FisherBiasError(
            "With wa, CAMB's default dark energy aborts wherever w(z) falls below −1. Under `theory: camb:` write\n"
            "    extra_args: {dark_energy_model: ppf}"
        )


def _check_non_linear(model: Model, camb: Any) -> None:
    for name in ("nonlinear", "NonLinear"):
        if two_points_of(model) and camb.extra_args.get(name, True) in (False, "NonLinear_none", "NonLinear_lens"):
            raise FisherBiasError(
                f"extra_args: `{name}: {camb.extra_args[name]}` has no effect, because TwoPoint always asks for the "
                "non-linear power. Remove it."
            )
    for name, like in two_points_of(model).items():
        if like.baryon_models.model == "hmcode" and halofit_version(camb) == "mead2020_feedback":
            raise FisherBiasError(
                f"{name}: `baryons: {{model: hmcode}}` would apply the feedback of `halofit_version: "
                "mead2020_feedback` a second time. Remove it, or write `halofit_version: mead2020`."
            )
