"""An input's own theory codes as a `CosmologySource`."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from cobaya.model import Model as CobayaModel
from cobaya.model import as_requirement_list

from ..arrays import values_of
from ..cosmology.source import CosmologyRequest
from ..cosmology.tables import Cosmology
from .camb import camb_components, camb_defaults, camb_of, forget_settings, ignored_by, is_background_only
from .camb_stand_in import StandInCAMB
from .components import dependencies_of, steps_of
from .reading import TheoryReader


class TheorySource:
    """Runs the theories of a Cobaya model that need no likelihood, and reads the cosmologies in `requests` from them.

    The inputs may also hold parameters of CAMB that the model leaves out, and CAMB then gets those too.
    `names` are all inputs that the theories can read, and `slow_names` those that need a new run of a code. That is
    all of them, but for CAMB's primordial and non-linear ones. It `is_heavy` if such a run takes long.
    """

    is_exact = True

    def __init__(self, model: CobayaModel, requests: Mapping[str, CosmologyRequest]):
        self.model, self.camb, self.version = model, camb_of(model), 0
        likelihoods = set(model.likelihood.values())
        self.steps = [
            step
            for step in steps_of(model)
            if likelihoods.isdisjoint({step.component, *dependencies_of(model, step.component)})
        ]
        self.readers = {name: TheoryReader(model.provider, request) for name, request in requests.items()}
        self.defaults = camb_defaults(model)
        # HMcode's parameters under another non-linear model belong to our own feedback model, and not to CAMB.
        ignored = ignored_by(self.camb) if self.camb else []
        given = {*model.parameterization.input_params(), *ignored}
        self._left_out = {name: value for name, value in self.defaults.items() if name not in given}
        # By component: the inputs that it always gets, and those that it gets only where a point holds them.
        self._own = {step.component: list(step.component.input_params) for step in self.steps}
        if self.camb in self._own:
            self._own[self.camb] = [name for name in self.camb.input_params if name not in ignored]
        self._optional = {
            theory: self._left_out.keys() & set(theory.get_can_support_params()) for theory in camb_components(model)
        }
        self._last_extras: Collection[str] = ()
        self.names = self.read_by([step.component for step in self.steps])
        slow = [step.component for step in self.steps if step.component is not self.camb]
        self.slow_names = self.read_by(slow)
        self.is_heavy = not all(map(is_background_only, slow))
        self._values = values_of(sorted(self.names - self._left_out.keys()))
        self._slow_values = values_of(sorted(self.slow_names - self._left_out.keys()))

    @property
    def is_camb_alone(self) -> bool:
        """Whether CAMB is the only theory, and no likelihood reads its transfer functions directly."""
        needs = (as_requirement_list(like.get_requirements()) for like in self.model.likelihood.values())
        is_direct = any(need.name == "CAMB_transfers" for each in needs for need in each)
        return self.camb is not None and len(self.model.theory) == 2 and not is_direct

    def read_by(self, components: Collection[Any]) -> set[str]:
        """The inputs on which any of these components of the model depends, itself or through others."""
        every = {*components, *(other for each in components for other in dependencies_of(self.model, each))}
        steps = [step for step in steps_of(self.model) if step.component in every]
        direct = {name for step in steps for name in self._own.get(step.component, step.component.input_params)}
        # What a component requires by name, and does not get from another, is in its `through_others` alone.
        handed = {name for step in steps for name in step.component.input_params}
        required = {name for step in steps for name in step.through_others} - handed
        return direct.union(required, *(self._optional.get(each, ()) for each in every))

    def assumed(self, inputs: Mapping[str, float]) -> dict[str, float]:
        """The values of all `names` at a point. Those that it leaves out are CAMB's defaults."""
        return {name: inputs[name] if name in inputs else self._left_out[name] for name in sorted(self.names)}

    def key(self, inputs: Mapping[str, float]) -> tuple:
        """What the theories' results depend on. Keys sort so that those with the same `slow_key` are neighbours."""
        extras = self._extras(inputs)
        return self.slow_key(inputs) if extras else (self._slow_values(inputs), ()), self._values(inputs), extras

    def slow_key(self, inputs: Mapping[str, float]) -> tuple:
        """What the slow part of their work depends on."""
        return self._slow_values(inputs), tuple(each for each in self._extras(inputs) if each[0] in self.slow_names)

    def _extras(self, inputs: Mapping[str, float]) -> tuple[tuple[str, float], ...]:
        """The values for CAMB that the model leaves out, as far as they differ from CAMB's defaults."""
        if inputs.keys().isdisjoint(self._left_out):
            return ()
        return tuple((name, inputs[name]) for name, value in self._left_out.items() if inputs.get(name, value) != value)

    def expect(self, points: Sequence[Mapping[str, float]]) -> None:
        """Theory codes take one point at a time, but for our own."""
        if isinstance(self.camb, StandInCAMB):
            self.camb.expect(points)

    def move_to(self, inputs: Mapping[str, float]) -> bool:
        self.model.provider.set_current_input_params(inputs)
        extras = dict(self._extras(inputs))
        if list(extras) != self._last_extras and self.camb:
            forget_settings(self.camb)
            self._last_extras = list(extras)
        upstream: dict[str, float] = {}
        for step in self.steps:
            own = {name: value for name, value in extras.items() if name in self._optional.get(step.component, ())}
            values = {name: inputs[name] for name in self._own[step.component]} | own
            if not step.compute(values, inputs, upstream):
                return False
            upstream = upstream | own
        return True

    def tangent(self, inputs: Mapping[str, float]) -> TheorySource:
        return self

    def cosmology(self, survey: str) -> Cosmology:
        return self.readers[survey].cosmology()

    @property
    def has_linear_power(self) -> bool:
        """Whether every cosmology holds the linear power."""
        return all(reader.request.linear for reader in self.readers.values())

    def provide_linear_power(self) -> None:
        if not self.has_linear_power:
            self.version += 1
            for reader in self.readers.values():
                reader.provide_linear_power()
