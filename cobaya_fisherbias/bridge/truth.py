"""The inner model that makes a mock: the run's own input at the true point, on exact CAMB."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from cobaya.model import Model
from cobaya.parameterization import expand_info_param

from ..arrays import Array
from ..errors import FisherBiasError, choice, number, options
from ..lensing.baryons import LOG_T_NODES, HMcodeFeedback
from ..lensing.cosmology import Cosmology
from ..lensing.model import Suppression
from .boltzmann import camb_of, fixed_arguments, ignored_by, ln_power_table, share_transfers
from .camb_checks import ignored_error
from .inputs import Info, build_model, evaluate_or_explain, fiducial_point, inner_info
from .measurement import Point
from .setup import Setup
from .surveys import two_points_of
from .usage import feeding, unused_error

SETTINGS = ("extra_args", "baryons")


@dataclass(frozen=True, eq=False)
class Shared:
    """What a likelihood hands to its copies in inner models. `linear` makes them ask for the linear power too."""

    setup: Setup
    hmcode: Callable[[], Suppression]
    linear: bool = False

    def __deepcopy__(self, memo: dict) -> "Shared":
        return self


def neutral_values(model: Model) -> dict[str, float]:
    """The values of the parameters that an input may leave out: our likelihood's, and CAMB's defaults."""
    values = {}
    if (camb := camb_of(model)) is not None:
        code = camb.camb
        setters = (
            code.CAMBparams.set_cosmology,
            code.dark_energy.DarkEnergyEqnOfState.set_params,
            code.initialpower.InitialPowerLaw.set_params,
            code.nonlinear.Halofit.set_params,
        )
        given = fixed_arguments(camb)
        for argument in (each for setter in setters for each in inspect.signature(setter).parameters.values()):
            if isinstance(argument.default, int | float) and argument.name not in given:
                values[argument.name] = float(argument.default)
    for like in two_points_of(model).values():
        values |= like.neutral
    return values


def refuse_fixed_argument(model: Model, name: str, where: str) -> None:
    """Refuse to set or free one of CAMB's `extra_args` as if it were a parameter."""
    if (camb := camb_of(model)) is not None and name in fixed_arguments(camb):
        raise FisherBiasError(f"{where}: {name} is fixed under CAMB's `extra_args`. Move it to `params`.")


def split_truth(model: Model, given: Any, where: str = "truth") -> tuple[dict[str, float], dict[str, Any]]:
    """The true parameter values, and the other settings under `truth`."""
    inputs = model.parameterization.input_params()
    known = [*inputs, *(name for name in neutral_values(model) if name not in inputs), *SETTINGS]
    for name in given if isinstance(given, Mapping) else ():
        if name in model.parameterization.derived_params() and name not in inputs:
            raise FisherBiasError(
                f"{where}: {name} is a derived parameter, so it cannot be set. Name one of the inputs."
            )
        refuse_fixed_argument(model, name, where)
        choice(name, known, where)
    truth = options(given, known, where)
    settings = {key: truth.pop(key) for key in SETTINGS if key in truth}
    return {name: number(value, f"{where}: {name}") for name, value in truth.items()}, settings


def _evaluated_at(info: Info, values: Mapping[str, float], what: str) -> Model:
    """A model of `info` with these values fixed, evaluated."""
    for name, value in values.items():
        info["params"][name] = {"value": value, "drop": expand_info_param(info["params"].get(name)).get("drop", False)}
    # Other true settings can leave parameters of the assumed model without a reader.
    model = build_model(info, leftovers=True)
    share_transfers(model)
    evaluate_or_explain(model, [], what)
    return model


def mock_truth(model: Model) -> tuple[dict[str, float], dict[str, Any]]:
    """The true values and settings of all mocks together: they observe one universe, whichever of them states it."""
    values: dict[str, float] = {}
    settings: dict[str, Any] = {}
    for like in two_points_of(model).values():
        own_values, own_settings = split_truth(model, like.truth)
        if unprefixed := [name for name in own_values if like.prefix and name in like.names.own]:
            raise unused_error(model, unprefixed[0], "truth")
        values = _agreed(values, own_values)
        if "extra_args" in own_settings:
            extra_args = own_settings["extra_args"] or {}
            extra_args = options(extra_args, extra_args if isinstance(extra_args, Mapping) else (), "truth: extra_args")
            settings["extra_args"] = _agreed(settings.get("extra_args", {}), extra_args)
        if "baryons" in own_settings:
            options(own_settings["baryons"], ("model", "table"), "truth: baryons")
            settings = _agreed(settings, {"baryons": own_settings["baryons"]})
    return values, settings


def _agreed(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    for name, value in later.items():
        if name in earlier and earlier[name] != value:
            raise FisherBiasError(
                f"truth: one mock has {name}: {earlier[name]} and another {value}, but they observe one universe. "
                "Give it once. A parameter of one survey alone carries that survey's `input_params_prefix`."
            )
    return {**earlier, **later}


def true_point(model: Model, name: str) -> Point:
    """The cosmology and nuisance values of the likelihood `name` at the refs. For a mock, `truth` replaces them."""
    info, surveys = inner_info(model), two_points_of(model)
    values, settings = mock_truth(model) if surveys[name].setup.is_mock else ({}, {})
    for each, like in surveys.items():
        if "baryons" in settings and like.setup.is_mock:
            info["likelihood"][each]["baryons"] = settings["baryons"]
    if extra_args := settings.get("extra_args"):
        # A `Surrogate` has become `camb` here.
        camb = info["theory"].get(camb_of(model).get_name()) or info["theory"]["camb"]
        camb["extra_args"] = {**(camb.get("extra_args") or {}), **extra_args}
    inner = _evaluated_at(info, fiducial_point(model) | values, "the true point" if values or settings else "the refs")
    _require_effect(inner, values)
    return inner.likelihood[name].current_state["point"]


def _require_effect(true_model: Model, values: Mapping[str, float]) -> None:
    """Refuse true values that reach no mock."""
    mocks = [like for like in two_points_of(true_model).values() if like.setup.is_mock]
    read, camb = feeding(true_model, [*mocks, *true_model.theory.values()]), camb_of(true_model)
    for name in values:
        if name in read:
            continue
        if name in ignored_by(camb):
            raise ignored_error(camb, name)
        raise FisherBiasError(
            f"truth: {name} has no effect on the mock. Either the mock does not depend on it, or another value "
            "replaces the one that it would set. Remove it."
        )


def _no_feedback(cosmology: Cosmology, z: Array, values: Mapping[str, float]) -> Array:
    return np.zeros((len(z), len(cosmology.k)))


def hmcode_feedback(model: Model, name: str) -> HMcodeFeedback:
    """HMcode-2020's feedback, tabulated at the fiducial cosmology on the nodes of the likelihood `name`."""
    info = inner_info(model)
    for each in two_points_of(model):
        # The inner model cannot use the table that it is about to make.
        given = info["likelihood"][each]
        given["shared"] = replace(given["shared"], hmcode=lambda: _no_feedback)
    inner = _evaluated_at(info, fiducial_point(model), "the refs")
    like = inner.likelihood[name]
    cosmology, results = like.current_state["point"].cosmology, inner.provider.get_CAMB_transfers()[1]

    def ln_power(version: str, **feedback: float) -> Any:
        results.Params.NonLinearModel.set_params(halofit_version=version, **feedback)
        results.power_spectra_from_transfer()
        table = results.get_linear_matter_power_spectrum(hubble_units=False, k_hunit=False, nonlinear=True)
        return ln_power_table(table, like.setup.model.grid.z_power, cosmology.k)

    with_feedback = [ln_power("mead2020_feedback", HMCode_logT_AGN=log_t) for log_t in LOG_T_NODES]
    return HMcodeFeedback(cosmology, np.array(with_feedback) - ln_power("mead2020"))
