"""The coordinates of a model: its sampled parameters, and amplitudes that change it further."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError
from ..inputs.parameterisation import Parameterisation
from ..lensing.effect import Effect


@dataclass(frozen=True, eq=False)
class Term:
    """One amplitude: a common change of `parameters`, or the strength of a `vector` or a `function`.

    Its prior is `mean` ± `sigma`; without a `mean` it is centred on the assumed value. An offset to a fitted
    parameter is centred on zero, unless `mean_is_offset`. A search for it begins at the change `start`.

    `effects` holds, by the name of a survey, an effect that must be added for the parameters to act. `replaces` holds
    values that come with it, such as those that switch off the feedback that the survey had. Unless the term
    `is_nested`, no value of it gives the assumed model.
    """

    name: str
    parameters: tuple[str, ...] = ()
    sigma: float | None = None
    mean: float | None = None
    vector: Any = None
    function: Callable[..., Any] | None = None
    start: float = 0.0
    effects: Mapping[str, Effect] = field(default_factory=dict)
    replaces: Mapping[str, float] = field(default_factory=dict)
    is_nested: bool = True
    mean_is_offset: bool = False

    def without_prior(self) -> Term:
        return replace(self, sigma=None, mean=None)


@dataclass(frozen=True, eq=False)
class Axis:
    """One coordinate, which is `centre` at the fiducial point.

    It is the value of the parameter that it `sets`, or an offset to those that it `moves`, or else the amplitude of a
    `change(vectors, amplitudes)` of the joint vectors.
    """

    name: str
    centre: float
    sets: str | None = None
    moves: tuple[str, ...] = ()
    change: Callable[[Array, Array], Array] | None = None

    @property
    def parameters(self) -> tuple[str, ...]:
        return (self.sets,) if self.sets else self.moves


@dataclass(frozen=True, eq=False)
class Coordinates:
    """Turns points, with one value for each of the `axes`, into input parameters.

    `defaults` are the values of parameters that the input leaves out, and `inherited` those that follow a parameter
    which several surveys share. `replaced` values hold whatever the input or a point says.
    """

    parameterisation: Parameterisation
    axes: tuple[Axis, ...]
    defaults: Mapping[str, float] = field(default_factory=dict)
    inherited: Mapping[str, str] = field(default_factory=dict)
    replaced: Mapping[str, float] = field(default_factory=dict)

    @cached_property
    def given(self) -> set[str]:
        """The parameters that components get to see."""
        named = {name for axis in self.axes for name in axis.parameters}
        return {*self.parameterisation.names, *named, *self.replaced} - self.parameterisation.dropped

    @cached_property
    def overridden(self) -> set[str]:
        """The parameters whose value in the input, or whose lambda, does not count."""
        return {axis.sets for axis in self.axes if axis.sets} | self.replaced.keys()

    def moved_by(self, axis: Axis) -> set[str]:
        """The input parameters that change along an axis."""
        return self.parameterisation.moved_by(set(axis.parameters) - self.replaced.keys(), self.overridden)

    def inputs(self, points: Array) -> list[dict[str, float]]:
        """All input parameters at each of the points (k, axes)."""
        if len(points) < 2:
            return self._computed(points)
        # A point that differs from the first only where nothing follows is a copy of it with those values.
        differs = points != points[0]
        is_copy = ~differs[:, self._has_followers].any(axis=1)
        is_copy[0] = False
        first, *others = self._computed(points[~is_copy])
        remaining = iter(others)
        found = [first, *(first.copy() if copied else next(remaining) for copied in is_copy[1:].tolist())]
        rows, columns = np.nonzero(differs & is_copy[:, None])
        for row, column, value in zip(rows.tolist(), columns.tolist(), points[rows, columns].tolist(), strict=True):
            found[row][self._names[column]] = value
        return found

    def _computed(self, points: Array) -> list[dict[str, float]]:
        found = []
        for values, moves in zip(points[:, self._setting].tolist(), points[:, self._moving].tolist(), strict=True):
            offsets: dict[str, float] = {}
            for index, move in zip(self._moving, moves, strict=True):
                for name in self.axes[index].moves:
                    offsets[name] = offsets.get(name, 0.0) + move
            given = dict(zip(self._set_names, values, strict=True))
            if self.defaults or self.replaced:
                given = {**self.defaults, **given, **self.replaced}
            found.append(inputs := self.parameterisation.inputs(given, offsets))
            for name, shared in self.inherited.items():
                inputs[name] = inputs[shared] + offsets[name]
        return found

    @cached_property
    def _has_followers(self) -> Array:
        """The mask of the axes that are anything but the plain value of one parameter."""
        entangled = {*self.inherited.values(), *(name for axis in self.axes for name in axis.moves)}
        return np.array([axis.sets in entangled or self.moved_by(axis) != {axis.sets} for axis in self.axes], bool)

    @cached_property
    def _names(self) -> list[str]:
        return [axis.sets or axis.name for axis in self.axes]

    @cached_property
    def _setting(self) -> list[int]:
        return [index for index, axis in enumerate(self.axes) if axis.sets]

    @cached_property
    def _set_names(self) -> list[str]:
        return [self._names[index] for index in self._setting]

    @cached_property
    def _moving(self) -> list[int]:
        return [index for index, axis in enumerate(self.axes) if axis.moves]


def added_template(template: Array) -> Callable[[Array, Array], Array]:
    """The change that adds amplitude × `template` (points,)."""
    return lambda vectors, amplitudes: vectors + amplitudes[:, None] * template


def applied_function(term: Term, points: Mapping[str, Array]) -> Callable[[Array, Array], Array]:
    """The change that a term's `function` makes, one vector at a time. `points` says what each entry is."""

    def apply(vector: Array, amplitude: float) -> Array:
        assert term.function is not None
        changed: Array = np.asarray(term.function(vector.copy(), points, amplitude), np.float64)
        if changed.shape != vector.shape:
            raise FisherBiasError(
                f"The function of '{term.name}' returned shape {changed.shape}; expected {vector.shape}."
            )
        return changed

    return lambda vectors, amplitudes: np.array([apply(*each) for each in zip(vectors, amplitudes, strict=True)])
