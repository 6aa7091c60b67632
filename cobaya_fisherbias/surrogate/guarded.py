"""The trained surrogate for a sampler, which may ask for any point: it runs CAMB wherever its error could matter."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ..arrays import Array
from ..cosmology.source import CosmologySource
from ..cosmology.tables import Cosmology
from ..parallel import alone
from .emulation import Emulation
from .training import Training

_TRUSTED_ERROR = 0.5  # in χ², as the surrogate itself expects it at one point
# A point could belong to the posterior if it lies beyond the edge by fewer than this many of its expected errors.
_MARGIN = 4
_FAR_OUT = 30.0  # in χ² beyond the edge of the posterior: no error brings such a point back


class GuardedSource:
    """A `CosmologySource` that extrapolates only far outside the posterior.

    The first time it does, it calls `warn` with the distance beyond the posterior's edge, in χ².
    """

    is_exact = False

    def __init__(self, emulation: Emulation, training: Training, warn: Callable[[float], None] = lambda beyond: None):
        self.emulation, self.training, self._warn = emulation, training, warn
        self._objective = emulation.cheap.objective()
        self.exact_runs = self.extrapolations = 0
        self._errors: dict[tuple, float] = {}

    @property
    def version(self) -> int:
        return self.emulation.source.version

    def expect(self, points: Sequence[Mapping[str, float]]) -> None:
        source = self.emulation.source
        source.expect(points)
        values = list(map(source.values, points))
        errors = self.training.error_scale * source.emulator.uncertainty(source.coordinates(values))
        self._errors = dict(zip(values, errors.tolist(), strict=True))

    def table(self, inputs: Mapping[str, float]) -> Array | None:
        """CAMB's products at the model's `inputs`, as the emulator's outputs; None where CAMB fails."""
        source = self.emulation.source
        if (key := source.values(inputs)) not in self._errors:
            self.expect([inputs])
        if (error := self._errors[key]) >= _TRUSTED_ERROR:
            point = np.array([[inputs[name] for name in self.emulation.model.names]])
            beyond_edge = self._objective.evaluate(point)[1][0] - self.training.edge
            if beyond_edge < min(_MARGIN * error, _FAR_OUT):
                return self._exact_table(point)
            if not self.extrapolations:
                self._warn(beyond_edge)
            self.extrapolations += 1
        return source.table(inputs)

    def _exact_table(self, point: Array) -> Array | None:
        self.exact_runs += 1
        with alone():
            (solution,) = self.emulation.exact.evaluate(point, with_solutions=True).solutions
        return self.emulation.source.layout.table_of(solution.products) if solution and solution.products else None

    def move_to(self, inputs: Mapping[str, float]) -> bool:
        return self.emulation.source.install(self.table(inputs), inputs)

    def tangent(self, inputs: Mapping[str, float]) -> CosmologySource:
        return self.emulation.source.tangent(inputs)

    def cosmology(self, survey: str) -> Cosmology:
        return self.emulation.source.cosmology(survey)

    def provide_linear_power(self) -> None:
        self.emulation.source.provide_linear_power()
