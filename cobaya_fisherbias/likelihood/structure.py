"""Which coordinates a model has and what each one reaches, and how the terms of systematics add to them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from cobaya.model import Model as CobayaModel

from ..arrays import Array
from ..errors import choice
from ..host.camb import ignored_by
from ..inputs.camb_checks import check_freed, ignored_error, refuse_fixed_argument
from ..inputs.checks import check_effect_names
from ..inputs.fiducial import fiducial_point
from ..inputs.surveys import check_surveys
from ..inputs.usage import derived_error
from ..lensing.effect import Effect
from ..lensing.model import TwoPointModel
from ..parallel import Pool
from .joint import JointData
from .pipeline import BoundSurvey, Pipeline
from .solver import Solver
from .terms import Axis, Coordinates, Term, added_template, applied_function


@dataclass(frozen=True, eq=False)
class Structure:
    """All that a `Model` computes with: its `coordinates`, and its `pipeline` from input parameters to vectors."""

    coordinates: Coordinates
    pipeline: Pipeline

    @cached_property
    def neutral(self) -> dict[str, float]:
        """The values of the parameters that the input may leave out: CAMB's defaults, and the surveys'."""
        values = dict(self.pipeline.solver.theories.defaults)
        for survey in self.pipeline.surveys.values():
            values |= survey.names.neutral
        return values

    @cached_property
    def constants(self) -> dict[str, float]:
        """The input's fixed parameters that no coordinate changes."""
        changed = self.coordinates.parameterisation.moved_by(self.coordinates.replaced).union(*self._moved)
        return {name: v for name, v in self.coordinates.parameterisation.constants.items() if name not in changed}

    @cached_property
    def read(self) -> set[str]:
        """The input parameters that some theory or likelihood reads."""
        return self.read_by(self.pipeline.joint.names) | self.pipeline.solver.theories.names

    def read_by(self, likelihoods: Sequence[str]) -> set[str]:
        """The input parameters on which any of these likelihoods depends."""
        solver, surveys = self.pipeline.solver, self.pipeline.surveys
        components = [solver.model.likelihood[name] for name in likelihoods]
        own = (name for each in likelihoods if each in surveys for name in surveys[each].sources.values())
        return solver.theories.read_by(components).union(own)

    def axes_moving(self, inputs: set[str]) -> Array:
        """The mask of the coordinates that change any of these input parameters."""
        return np.array([not inputs.isdisjoint(moved) for moved in self._moved], bool)

    @cached_property
    def _moved(self) -> list[set[str]]:
        return [self.coordinates.moved_by(axis) for axis in self.coordinates.axes]

    def assumed_value(self, name: str) -> float | None:
        """The number at which the model holds a parameter; None if it is a coordinate, or follows from a lambda."""
        given = self.coordinates.parameterisation
        if any(name in axis.parameters for axis in self.coordinates.axes):
            return None
        if name in given.names:
            return given.numbers.get(name)
        shared = self._shared_name(name)
        return self.assumed_value(shared) if shared else self.neutral[name]

    def _shared_name(self, name: str) -> str | None:
        """For one survey's own name of a parameter, the common one that it now follows."""
        for survey in self.pipeline.surveys.values():
            plain = name.removeprefix(survey.names.prefix)
            if plain != name and survey.sources.get(plain) == plain:
                return plain
        return None

    @cached_property
    def _foreign_inputs(self) -> set[str]:
        """The input's parameters that no survey reads."""
        return set(self.coordinates.parameterisation.names).difference(
            *(survey.sources.values() for survey in self.pipeline.surveys.values())
        )

    def with_effects(self, effects: Sequence[Mapping[str, Effect]]) -> Structure:
        """The same with each of these effects added to the survey under whose name it stands, once."""
        models, present = {}, {id(each) for survey in self.pipeline.surveys.values() for each in survey.model.added}
        new = [effect for each in effects for effect in each.values() if id(effect) not in present]
        check_effect_names(self.pipeline.solver.model, new, self._foreign_inputs)
        for name, survey in self.pipeline.surveys.items():
            wanted = (*survey.model.added, *(each[name] for each in effects if name in each))
            added = list({id(effect): effect for effect in wanted}.values())
            models[name] = survey.model.with_effects(added) if len(added) > len(survey.model.added) else survey.model
        return self._bound(self.coordinates, models)

    def extended(self, terms: Sequence[Term], template_of: Callable[[Any], Array]) -> Structure:
        """The same with one more coordinate a term. `template_of` gives the change that a term's `vector` makes."""
        wider = self.with_effects([term.effects for term in terms])
        coordinates, axes = wider.coordinates, []
        defaults, inherited = dict(coordinates.defaults), dict(coordinates.inherited)
        replaced = {name: value for term in terms for name, value in term.replaces.items()}
        for name in (*(name for term in terms for name in term.parameters), *replaced):
            wider._require_settable(name, "parameter")
        for term in terms:
            axes.append(axis := wider._axis_of(term, template_of))
            for name in (
                name for name in axis.moves if name not in {*coordinates.given, *coordinates.parameterisation.names}
            ):
                if (value := wider.assumed_value(name)) is None:
                    inherited[name] = str(wider._shared_name(name))
                else:
                    defaults[name] = value
        coordinates = Coordinates(
            coordinates.parameterisation,
            (*coordinates.axes, *axes),
            defaults,
            inherited,
            {**coordinates.replaced, **replaced},
        )
        check_freed(self.pipeline.solver.model, {name for axis in axes for name in coordinates.moved_by(axis)})
        return wider._bound(coordinates, {name: survey.model for name, survey in wider.pipeline.surveys.items()})

    def setting(self, names: Sequence[str]) -> Structure:
        """The same with these parameters as further coordinates, whatever the input says of them."""
        for name in names:
            self._require_settable(name, "Model")
        axes = (*self.coordinates.axes, *(Axis(name, np.nan, sets=name) for name in names))
        models = {name: survey.model for name, survey in self.pipeline.surveys.items()}
        return self._bound(replace(self.coordinates, axes=axes), models)

    def _axis_of(self, term: Term, template_of: Callable[[Any], Array]) -> Axis:
        if term.vector is not None:
            return Axis(term.name, 0.0, change=added_template(template_of(term.vector)))
        if term.function is not None:
            return Axis(term.name, 0.0, change=applied_function(term, self.pipeline.joint.points))
        if len(term.parameters) == 1 and (value := self.assumed_value(term.parameters[0])) is not None:
            return Axis(term.name, value, sets=term.parameters[0])
        return Axis(term.name, 0.0, moves=term.parameters)

    def _require_settable(self, name: str, where: str) -> None:
        solver, inputs = self.pipeline.solver, self.coordinates.parameterisation.names
        refuse_fixed_argument(solver.model, name, where)
        if name not in inputs and name in self.pipeline.derived_names:
            raise derived_error(name, where)
        choice(name, dict.fromkeys([*inputs, *self.neutral]), where)
        camb = solver.theories.camb
        in_surveys = any(name in survey.names.neutral for survey in self.pipeline.surveys.values())
        if camb is not None and name in ignored_by(camb) and not in_surveys and name not in inputs:
            raise ignored_error(camb, name)

    def _bound(self, coordinates: Coordinates, models: Mapping[str, TwoPointModel]) -> Structure:
        surveys = bind_surveys(self.pipeline.joint, models, coordinates)
        check_surveys({name: survey.names for name, survey in surveys.items()}, coordinates.given)
        if any(
            survey.model.needs_linear_power(survey.sources) and not self._has_linear(name)
            for name, survey in surveys.items()
        ):
            self.pipeline.source.provide_linear_power()
        return Structure(coordinates, replace(self.pipeline, surveys=surveys))

    def _has_linear(self, survey: str) -> bool:
        return self.pipeline.joint.surveys[survey].request.linear


def bind_surveys(
    joint: JointData, models: Mapping[str, TwoPointModel], coordinates: Coordinates
) -> dict[str, BoundSurvey]:
    """Each survey's model, reading the parameters that these coordinates give."""
    return {name: BoundSurvey(model, joint.surveys[name].prefix, coordinates.given) for name, model in models.items()}


def structure_of(model: CobayaModel, solver: Solver, joint: JointData, pool: Pool | None) -> Structure:
    """That of an input as it stands: the coordinates are the sampled parameters."""
    given, fiducial = solver.parameterisation, fiducial_point(model)
    coordinates = Coordinates(given, tuple(Axis(name, value, sets=name) for name, value in fiducial.items()))
    surveys = bind_surveys(joint, {name: like.survey_model for name, like in joint.surveys.items()}, coordinates)
    # Every input that varies is recorded too, so that results can be compared in it.
    varying = [name for name in given.names if name not in fiducial and name not in given.constants]
    derived = dict.fromkeys([*solver.model.parameterization.derived_params(), *solver.recorded, *varying])
    return Structure(coordinates, Pipeline(joint, solver, solver.theories, surveys, tuple(derived), pool))
