"""The point at which mocks and covariances are computed: the refs, with what `truth` replaces."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from cobaya.model import Model as CobayaModel

from ..arrays import Array
from ..cosmology.resampling import ln_power_table
from ..cosmology.tables import Cosmology
from ..errors import FisherBiasError, choice, number, options
from ..host.camb import bare_results, camb_defaults, current_results, hmcode_powers, ignored_by
from ..host.reading import power_theory
from ..inputs.camb_checks import check_camb, check_feedback_once, ignored_error, refuse_fixed_argument
from ..inputs.fiducial import fiducial_point
from ..inputs.surveys import ParameterNames, check_surveys, two_points_of
from ..inputs.usage import derived_error, unused_error
from ..lensing.effects.baryons import LOG_T_NODES
from ..lensing.model import TwoPointModel
from .measurement import Point
from .setup import Baryons
from .solver import Solver, fails_at

SETTINGS = ("extra_args", "baryons")


def neutral_values(model: CobayaModel) -> dict[str, float]:
    """The values of the parameters that an input may leave out: CAMB's defaults, and our likelihood's."""
    values = camb_defaults(model)
    for like in two_points_of(model).values():
        values |= like.neutral
    return values


def split_truth(model: CobayaModel, given: Any, where: str = "truth") -> tuple[dict[str, float], dict[str, Any]]:
    """The true parameter values, and the other settings under `truth`."""
    inputs = model.parameterization.input_params()
    known = [*inputs, *(name for name in neutral_values(model) if name not in inputs), *SETTINGS]
    for name in given if isinstance(given, Mapping) else ():
        if name in model.parameterization.derived_params() and name not in inputs:
            raise derived_error(name, where)
        refuse_fixed_argument(model, name, where)
        choice(name, known, where)
    truth = options(given, known, where)
    settings = {key: truth.pop(key) for key in SETTINGS if key in truth}
    return {name: number(value, f"{where}: {name}") for name, value in truth.items()}, settings


def mock_truth(model: CobayaModel) -> tuple[dict[str, float], dict[str, Any]]:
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


class TruePoints:
    """The points of the surveys of a `model`, whose theories the `solver` runs."""

    def __init__(self, model: CobayaModel, solver: Solver):
        self._model, self._solver, self._surveys = model, solver, two_points_of(model)

    def of(self, name: str) -> Point:
        """The point of the likelihood `name` at the refs. For a mock, `truth` replaces them."""
        like = self._surveys[name]
        values, settings = mock_truth(self._model) if like.setup.is_mock else ({}, {})
        solver = self._with_true_settings if settings.get("extra_args") else self._solver
        baryons = Baryons.from_option(settings["baryons"]) if "baryons" in settings else None
        check_feedback_once(solver.model, name, (baryons or like.baryon_models).model)
        inputs = solver.parameterisation.inputs(fiducial_point(self._model) | values, {})
        given = inputs.keys() - solver.parameterisation.dropped
        mocks = [each for each in self._surveys.values() if each.setup.is_mock]
        read = {each: _read_with(each, baryons, given) for each in {like, *mocks}}
        check_surveys({each.get_name(): each.names for each in mocks}, given)
        _require_effect(solver, values, {source for each in mocks for source in read[each][1].values()})
        model, sources = read[like]
        if model.needs_linear_power(sources):
            solver.theories.provide_linear_power()
        what = "the true point" if values or settings else "the refs"
        point = Point(model, solver.cosmology(inputs, name, what), {plain: inputs[n] for plain, n in sources.items()})
        if not np.isfinite(point.vector()).all():
            raise fails_at(what, f"the vector of {name} is not a number")
        return point

    @cached_property
    def _with_true_settings(self) -> Solver:
        solver = Solver.on_copy_of(self._model, mock_truth(self._model)[1]["extra_args"])
        check_camb(solver.model, self._surveys)
        return solver

    def hmcode_table(self, name: str) -> tuple[Cosmology, Array]:
        """The cosmology at the refs, and ln of HMcode-2020's feedback there, on the nodes of the likelihood `name`."""
        solver, z = self._solver, self._surveys[name].setup.model.grid.z_power
        inputs = solver.parameterisation.inputs(fiducial_point(self._model), {})
        cosmology = solver.cosmology(inputs, name, "the refs", afresh=True)
        if power_theory(solver.model.provider) is solver.theories.camb:
            results = current_results(solver.model)
        else:
            results = bare_results(
                h=cosmology.h,
                omegam=cosmology.omegam,
                omegab=cosmology.baryon_density(),
                omegak=cosmology.omegak,
                sigma8=cosmology.sigma8,
                z=z,
                k_max=cosmology.k[-1],
            )
        without, *others = (
            ln_power_table(each, z, cosmology.k) for each in hmcode_powers(results, LOG_T_NODES.tolist())
        )
        return cosmology, np.array(others) - without


def _read_with(like: Any, baryons: Baryons | None, given: Collection[str]) -> tuple[TwoPointModel, dict[str, str]]:
    """A survey's model, with other `baryons` if given, and the name among those `given` that sets each parameter."""
    model = like.survey_model if baryons is None else like.model_with(baryons)
    return model, ParameterNames.of(like.prefix, model.parameters).read_from(given)


def _require_effect(solver: Solver, values: Mapping[str, float], read_by_mocks: set[str]) -> None:
    """Refuse true values that reach no mock."""
    given, camb = solver.parameterisation, solver.theories.camb
    for name in values:
        if not given.moved_by([name], values).isdisjoint(read_by_mocks | solver.theories.names):
            continue
        if camb is not None and name in ignored_by(camb):
            raise ignored_error(camb, name)
        raise FisherBiasError(
            f"truth: {name} has no effect on the mock. Either the mock does not depend on it, or another value "
            "replaces the one that it would set. Remove it."
        )
