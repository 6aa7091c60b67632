"""A model on exact CAMB, and the same model on a surrogate that learns from it."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
from cobaya import mpi

from ..arrays import Array
from ..formats.files import written_aside
from ..inputs.fingerprint import digest
from ..likelihood.pipeline import Outputs
from ..model import Model
from .layout import unsupported_products
from .source import EmulatedSource

FORMAT_VERSION = 1


class Emulation:
    """`exact` is the `model` with the parameters `free` as further coordinates, and `cheap` the same on the surrogate.

    Where a surrogate is impossible or pointless, `active` is false and the two are one. `transfers` counts the runs of
    CAMB that it has asked for.
    """

    def __init__(self, model: Model, free: Sequence[str] = ()):
        self.model, self.free, self.exact = model, tuple(free), model.freeing(free)
        self.transfers, self._source = 0, cast(EmulatedSource | None, None)
        # Mocks and covariances are made on first use, which must not be in each worker.
        model.joint.blocks  # noqa: B018
        theories, centre = model.solver.theories, self.exact.centre
        varying = {
            name
            for axis in self.exact.structure.coordinates.axes
            for name in self.exact.structure.coordinates.moved_by(axis)
        } & theories.names
        is_possible = (
            bool(varying) and self.exact.is_heavy and theories.is_camb_alone and not unsupported_products(theories.camb)
        )
        if is_possible:
            model.solver.keep_products()
        self.exact.require(centre, "the refs")
        if is_possible:
            (solution,) = self.exact.evaluate(centre[None], with_solutions=True).solutions
            assert solution is not None and solution.products is not None
            defaults = {name: value for name, value in self.exact.inputs(centre).items() if name in varying}
            self._source = EmulatedSource(theories, dict(sorted(defaults.items())), solution.products)
            self.learn(centre[None])
        self.cheap = self.on_surrogate(self.exact)

    @property
    def active(self) -> bool:
        return self._source is not None

    @property
    def source(self) -> EmulatedSource:
        """The surrogate of an emulation that is `active`."""
        assert self._source is not None
        return self._source

    def on_surrogate(self, model: Model) -> Model:
        """A model of the same input on the surrogate. Of CAMB's parameters it may vary only those that `exact` does."""
        return model.on(self.source) if self.active else model

    def learn(self, points: Array) -> Outputs:
        """Run the exact model at these points and train on them."""
        if not len(points):
            return self.exact.evaluate(points)
        self.transfers += len(np.unique(points[:, self.exact.is_slow], axis=0))
        outputs = self.exact.evaluate(points, with_solutions=True, label="CAMB")
        runs = zip(self._coordinates(points), outputs.solutions, np.isnan(outputs.chi2[:, 0]), strict=True)
        self.source.learn(
            [(x, self.source.layout.table_of(s.products)) for x, s, failed in runs if s and s.products and not failed]
        )
        return outputs

    def padded(self, points: Array) -> Array:
        """Points of the sampled parameters, with the `free` ones at their assumed values."""
        size = len(self.model.names)
        return np.hstack([points[:, :size], np.tile(self.exact.centre[size:], (len(points), 1))])

    def check(self, points: Array, also: Array | None = None) -> tuple[Outputs, Outputs]:
        """The exact and the emulated outputs at fresh points. Afterwards they, and `also`, join the training runs."""
        emulated = self.cheap.evaluate(points)
        exact = self.learn(points if also is None else np.vstack([points, also]))
        return exact.select(np.arange(len(points))), emulated

    def _coordinates(self, points: Array) -> Array:
        return self.source.coordinates(self.exact.structure.coordinates.inputs(points))

    def uncertainty(self, points: Array) -> Array:
        """The emulator's own relative uncertainty; 0 where CAMB would fail."""
        return np.nan_to_num(self.source.emulator.uncertainty(self._coordinates(points)))

    def least_known(self, points: Array, count: int) -> Array:
        """The `count` points at which exact runs would teach the most."""
        coordinates = self._coordinates(points)
        valid = np.isfinite(coordinates).all(axis=1)
        return points[valid][self.source.emulator.most_informative(coordinates[valid], count)]

    def companions(self, points: Array, pool: Array, count: int, generator: np.random.Generator) -> Array:
        """For each point, `count` more with the same transfer functions, whose fast parameters are moved by about
        half their spread in `pool`. They cost little.
        """
        fast = self.exact.is_cosmological & ~self.exact.is_slow
        count = min(count, 2 * int(fast.sum()))
        moved = np.repeat(points, count, axis=0)
        others = pool[generator.integers(len(pool), size=len(moved))]
        moved[:, fast] += 0.5 * (others - moved)[:, fast]
        return moved

    def _key(self) -> str:
        return digest(
            [FORMAT_VERSION, self.model.fingerprint, self.free, list(self.source.defaults), str(self.source.keys)]
        )

    def save(self, path: Path, **notes: Any) -> None:
        """Store the exact runs, and `notes`, as plain arrays."""
        if not self.active:
            return
        arrays: dict[str, Any] = {
            "inputs": self.source.inputs,
            "tables": self.source.tables,
            "hyper": self.source.emulator.hyper,
        }
        key = self._key()
        if mpi.is_main_process():
            with written_aside(path) as aside, aside.open("wb") as stream:
                np.savez(stream, format_version=FORMAT_VERSION, key=key, **arrays, **notes)

    def load(self, path: Path) -> dict[str, Array] | None:
        """Take over saved runs and return their notes, if they were made from identical inputs."""
        if not self.active or not path.is_file():
            return None
        try:
            with np.load(path, allow_pickle=False) as file:
                saved = dict(file)
        except (ValueError, EOFError, zipfile.BadZipFile):
            return None  # only work is lost: it is done again
        if saved.get("key") != self._key():
            return None
        self.source.inputs, self.source.tables = [], []
        self.source.learn(list(zip(saved["inputs"], saved["tables"], strict=True)), saved["hyper"])
        return saved
