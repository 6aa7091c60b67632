"""An emulator in the shape of CAMB's products, as a `CosmologySource`."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from ..arrays import Array
from ..cosmology.tables import Cosmology
from ..host.camb import install_state, state_from
from ..host.theories import TheorySource
from ..parameters import standard
from .emulator import Emulator
from .layout import Layout, TableReader

# The length scales are tuned again whenever the runs have grown by this factor.
_RETUNE = 1.33

Inputs = Mapping[str, float]


class EmulatedSource:
    """Learns CAMB's products as a function of the inputs in `defaults`, which also hold their assumed values.

    It answers for the CAMB of `theories`, so other likelihoods get its products too. It holds those that are in
    `sample`, the products of one exact run.
    """

    is_exact = False

    def __init__(self, theories: TheorySource, defaults: Inputs, sample: Mapping[Any, Any]):
        camb = self._camb = theories.camb
        self._provider, self.defaults, self.layout = theories.model.provider, dict(defaults), Layout(camb, sample)
        self._readers = {name: TableReader(self.layout, camb, each.request) for name, each in theories.readers.items()}
        self._has_linear_power = theories.has_linear_power
        known = [standard(camb.translate_param(name)) for name in defaults]
        self._logged = np.array([each.logged for each in known], bool)
        self._is_w = np.array([each.name == "w" for each in known], bool)
        self._scales = np.array(
            [each.bends_over or max(1.0, abs(v)) for each, v in zip(known, defaults.values(), strict=True)]
        )
        self.inputs: list[Array] = []
        self.tables: list[Array] = []
        self.version, self._tuned_at, self._hyper = 0, 0, cast(Array | None, None)
        self._ready: dict[tuple, Array | None] = {}

    @property
    def keys(self) -> list[Any]:
        """The products that it holds."""
        return list(self.layout.entries)

    def values(self, inputs: Inputs) -> tuple:
        """The inputs on which CAMB's products depend."""
        return tuple(map(inputs.get, self.defaults, self.defaults.values()))

    def coordinates(self, points: Sequence[Inputs]) -> Array:
        """The emulator's inputs, shape (points, `defaults`); NaN where CAMB is known to fail."""
        x = np.array([self.values(each) for each in points]).reshape(len(points), len(self.defaults))
        is_unphysical = [each.get("w", -1) + each.get("wa", 0) > 0 or each.get("mnu", 0) < 0 for each in points]
        x[(x[:, self._logged] <= 0).any(axis=1) | np.array(is_unphysical, bool)] = np.nan
        x[:, self._logged] = np.log(x[:, self._logged])
        # Growth is far nearer to linear in ln|w| than in w. This is that logarithm, continued through zero.
        x[:, self._is_w] = np.arcsinh(10 * x[:, self._is_w])
        return x / self._scales

    def learn(self, runs: Sequence[tuple[Array, Array]], hyper: Array | None = None) -> None:
        """Add runs, as coordinates and table, and refit. The length scales are tuned again as the runs grow."""
        known = {inputs.tobytes() for inputs in self.inputs}
        for inputs, table in runs:
            if inputs.tobytes() not in known:
                known.add(inputs.tobytes())
                self.inputs.append(inputs)
                self.tables.append(table)
        tune = hyper is None and len(self.inputs) > _RETUNE * self._tuned_at
        if tune or hyper is not None:
            self._tuned_at = len(self.inputs)
        self.emulator = Emulator(
            np.array(self.inputs), np.array(self.tables), self._hyper if hyper is None else hyper, tune=tune
        )
        self._hyper, self.version, self._ready = self.emulator.hyper, self.version + 1, {}

    def adopt(self, other: "EmulatedSource") -> None:
        """Learn from another source's runs, if it holds the same products. Inputs that it lacks were as assumed."""
        if other.keys == self.keys and other.defaults.keys() <= self.defaults.keys():
            inputs = np.tile(self.coordinates([{}]), (len(other.inputs), 1))
            inputs[:, [list(self.defaults).index(name) for name in other.defaults]] = other.inputs
            self.learn(list(zip(inputs, other.tables, strict=True)))

    def expect(self, points: Sequence[Inputs]) -> None:
        coordinates = self.coordinates(points)
        tables, has_failed = self.emulator(np.nan_to_num(coordinates)), np.isnan(coordinates.sum(axis=1))
        self._ready = {
            self.values(point): None if failed else table
            for point, table, failed in zip(points, tables, has_failed, strict=True)
        }

    def table(self, inputs: Inputs) -> Array | None:
        """The products at the model's `inputs`, in the order of `layout`; None where CAMB fails."""
        if (key := self.values(inputs)) not in self._ready:
            self.expect([inputs])
        return self._ready[key]

    def move_to(self, inputs: Inputs) -> bool:
        return self.install(self.table(inputs), inputs)

    def state_of(self, table: Array) -> dict[Any, Any]:
        """A table as a state of CAMB."""
        return state_from(self._camb, partial(self.layout.product, table), self.layout.derived(table))

    def install(self, table: Array | None, inputs: Inputs) -> bool:
        """Answer from `table`, which belongs to these `inputs`, and make CAMB's getters do so. False without one."""
        if table is None:
            return False
        self._current = table
        self._provider.set_current_input_params(inputs)
        install_state(self._camb, self.state_of(table), inputs)
        return True

    def cosmology(self, survey: str) -> Cosmology:
        return self._readers[survey](self._current)

    def provide_linear_power(self) -> None:
        assert self._has_linear_power, "the exact model must ask for the linear power before a surrogate is made of it"
