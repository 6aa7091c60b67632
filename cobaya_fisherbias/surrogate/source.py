"""The surrogate as a `CosmologySource`: the baseline, plus a remainder that exact runs teach."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from ..arrays import Array
from ..cosmology.tables import Cosmology
from ..host.camb import fixed_arguments, install_state, state_from
from ..host.theories import TheorySource
from ..parameters import standard
from .emulator import Emulator
from .layout import Layout, TableReader
from .mean import Mean

# The length scales are tuned again whenever the runs have grown by this factor.
_RETUNE = 1.33
_CAMB_NOISE = 5e-5  # in ln P, between runs that are nearly the same
# Over these k in 1/Mpc, the table has the shape of ln P to under this rms wherever it applies.
_OSCILLATIONS, _FOREIGN_SHAPE = (0.02, 0.25), 1e-3
# In the emulator's units. The baseline's remainder is straight over a long step, which keeps CAMB's noise out of its
# slopes. Beyond the table's reach it holds whole baryon oscillations, and needs short steps to both sides.
LONG_STEP, SHORT_STEP = 0.15, 0.025
_STEEPEST = 2.0  # in ln P for each of those units; a steeper remainder bends within a step
_TANGENT_STEP = 1e-6  # relative; the baseline is smooth to rounding

type Inputs = Mapping[str, float]


class EmulatedSource:
    """CAMB's products as a function of its inputs that are `varying`, each by the given span.

    `assumed` has the values of all its inputs.

    It answers for the CAMB of `theories`, so other likelihoods get its products too. It holds those that are in
    `sample`, the products of one exact run. `runs` holds the table of each exact run, by its `values`.
    """

    is_exact = False

    def __init__(self, theories: TheorySource, varying: Inputs, assumed: Inputs, sample: Mapping[Any, Any]):
        camb = self._camb = theories.camb
        self._provider, self.layout = theories.model.provider, Layout(camb, sample)
        self.defaults = {name: assumed[name] for name in varying}
        self._readers = {name: TableReader(self.layout, camb, each.request) for name, each in theories.readers.items()}
        self._names = [camb.translate_param(name) for name in varying]
        settings = {camb.translate_param(name): value for name, value in assumed.items()} | fixed_arguments(camb)
        self.mean = Mean(self.layout, self._names, settings)
        known = [standard(name) for name in self._names]
        self._logged = np.array([each.logged for each in known], bool)
        self._is_w = np.array([each.name == "w" for each in known], bool)
        guesses = [min(max(1.0, abs(assumed[name])), span or np.inf) for name, span in varying.items()]
        self._scales = np.array([each.bends_over or guess for each, guess in zip(known, guesses, strict=True)])
        self._held = {name: settings.get(name, standard(name).neutral) for name in ("w", "wa", "mnu")}
        self.runs: dict[tuple, Array] = {}
        self._remainders: list[Array] = []
        self.version, self._tuned_at, self._hyper = 0, 0, cast(Array | None, None)
        self._linear: Callable[[Array], Array] | None = None
        self._ready: dict[tuple, Array | None] = {}

    def values(self, inputs: Inputs) -> tuple:
        """The inputs that vary."""
        return tuple(map(inputs.get, self.defaults, self.defaults.values(), strict=True))

    def coordinates(self, values: Sequence[tuple]) -> Array:
        """The emulator's inputs at some `values`, shape (points, varying); NaN where CAMB is known to fail."""
        x = np.array(values, float).reshape(len(values), len(self.defaults))
        named = self._held | dict(zip(self._names, x.T, strict=True))
        x[(x[:, self._logged] <= 0).any(axis=1) | (named["w"] + named["wa"] > 0) | (named["mnu"] < 0)] = np.nan
        x[:, self._logged] = np.log(x[:, self._logged])
        # Growth is far nearer to linear in ln|w| than in w. This is that logarithm, continued through zero.
        x[:, self._is_w] = np.arcsinh(10 * x[:, self._is_w])
        return x / self._scales

    def learn(self, runs: Mapping[tuple, Array], hyper: Array | None = None) -> None:
        """Add runs and refit. The length scales are tuned again as the runs grow, unless `hyper` gives them."""
        new = {values: table for values, table in runs.items() if values not in self.runs}
        means = self.mean(np.array(list(new))) if new else ()
        for (values, table), mean in zip(new.items(), means, strict=True):
            if np.isfinite(remainder := table - mean).all():
                self.runs[values] = table
                self._remainders.append(remainder)
        if not new or not self.runs:
            return
        tune = hyper is None and len(self.runs) > _RETUNE * self._tuned_at
        inputs, hyper = self.coordinates(list(self.runs)), self._hyper if hyper is None else hyper
        finest = SHORT_STEP if self.is_beyond_table else np.inf
        self.emulator = Emulator(inputs, np.array(self._remainders), hyper, tune=tune, noise=_CAMB_NOISE, finest=finest)
        if self.emulator.hyper is not self._hyper:
            self._tuned_at = len(self.runs)
        self._hyper, self.version, self._ready = self.emulator.hyper, self.version + 1, {}

    @cached_property
    def is_beyond_table(self) -> bool:
        """Whether the baseline does not know an input that varies, or the first run lies near the table's end, or has
        a power of another shape.
        """
        powers = [entry for key, entry in self.layout.entries.items() if key[0] == "Pk_grid"]
        if self.mean.has_unknown or not powers:
            return self.mean.has_unknown
        if not self.mean.covers(np.array(list(self.runs)[:1])):
            return True
        k = self.layout.k
        # The keys are sorted, so this is the linear power today, if there is one.
        missed = self._remainders[0][powers[0].place][: len(k)][(k > _OSCILLATIONS[0]) & (k < _OSCILLATIONS[1])]
        return bool(missed.size and missed.std() > _FOREIGN_SHAPE)

    def too_steep(self) -> dict[str, float]:
        """Shorter spans for the inputs whose scale was guessed, if the remainder changes by much over that."""
        centre, steps = self.coordinates(list(self.runs)[:1]), SHORT_STEP * np.eye(len(self._names))
        slopes = (self.emulator(centre + steps) - self.emulator(centre - steps)) / (2 * SHORT_STEP)
        # The extreme scales, which no survey sees, do not count.
        steepness = np.quantile(np.abs(slopes), 0.75, axis=1)
        guessed = (standard(name).bends_over is None for name in self._names)
        rows = zip(self.defaults, self._scales, steepness, guessed, strict=True)
        return {name: scale / steep for name, scale, steep, is_guess in rows if is_guess and steep > _STEEPEST}

    def replaying(self, runs: Mapping[tuple, Array]) -> EmulatedSource:
        """A source that gives the tables of these exact runs at their values."""
        other = copy(self)
        other._ready = dict(runs)
        return other

    def tangent(self, inputs: Inputs) -> EmulatedSource:
        """The source whose tables are linear in the emulator's inputs. It is this one at the edge of CAMB's range."""
        centre = np.array(self.values(inputs))
        steps = _TANGENT_STEP * np.where(self._logged, centre, self._scales)
        values = np.vstack([centre, centre + np.diag(steps)])
        if not np.isfinite(coordinates := self.coordinates(list(values))).all():
            return self
        tables = self.mean(values) + self.emulator(coordinates)
        slopes = (tables[1:] - tables[0]) / (coordinates[1:] - coordinates[0]).diagonal()[:, None]
        other = self.replaying({})
        other._linear = lambda x: tables[0] + (x - coordinates[0]) @ slopes
        return other

    def expect(self, points: Sequence[Inputs]) -> None:
        wanted = list(dict.fromkeys(map(self.values, points)))
        if all(values in self._ready for values in wanted):
            return
        coordinates = self.coordinates(wanted)
        is_physical = np.isfinite(coordinates.sum(axis=1))
        self._ready = dict.fromkeys(wanted)
        if is_physical.any():
            values, coordinates = np.array(wanted)[is_physical], coordinates[is_physical]
            tables = self._linear(coordinates) if self._linear else self.mean(values) + self.emulator(coordinates)
            for row, table, total in zip(np.flatnonzero(is_physical), tables, tables.sum(axis=1), strict=True):
                self._ready[wanted[row]] = table if np.isfinite(total) else None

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
        """It always does."""
