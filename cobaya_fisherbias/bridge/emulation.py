"""Exact runs of an analysis, and the cheap pipelines that learn from them."""

import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from cobaya import mpi

from ..arrays import Array
from ..formats.files import written_aside
from .analysis import Analysis
from .boltzmann import ignored_by
from .fingerprint import digest
from .pipeline import Outputs, Pipeline
from .standin import Standin, unsupported_products

FORMAT_VERSION = 1


class Emulation:
    """Points hold the sampled parameters followed by the `free` ones, which may be CAMB's.

    Where a surrogate is impossible or pointless, `active` is false and the cheap pipelines are exact.
    """

    def __init__(self, analysis: Analysis, free: Sequence[str] = (), *, linear: bool = False):
        self.analysis, self.free, self._linear = analysis, tuple(free), linear
        self.exact = analysis.pipeline(free, linear=linear) if free or linear else analysis.exact
        self.exact.require(self.exact.centre, "the refs")
        self.fiducial_vector = self.exact(self.exact.centre[None]).vectors[0]
        self.widths = np.append(analysis.prior.width, np.maximum(0.1 * np.abs(self.exact.assumed), 0.5))
        self.standin: Standin | None = None
        self.transfers = 0
        camb, model = self.exact.camb, self.exact.model
        if camb is not None and self.exact.is_heavy and len(model.theory) == 2 and not unsupported_products(camb):
            constants, values = model.parameterization.constant_params(), self.exact.inputs(self.exact.centre)
            names = [name for theory in model.theory.values() for name in theory.input_params]
            varying = {name: values[name] for name in names if name not in constants and name not in ignored_by(camb)}
            if varying:
                self.standin = Standin(camb, varying)
                self.standin.read_layout()
                self.learn(self.exact.centre[None])
        self.cheap = self.pipeline(free) if self.active else self.exact

    @property
    def active(self) -> bool:
        return self.standin is not None

    def pipeline(self, free: Sequence[str] = (), options: Mapping[str, Any] | None = None) -> Pipeline:
        """A cheap pipeline with further free parameters. Any of CAMB's among them must be free here too."""
        return self.analysis.pipeline(
            free, standin=self.standin, options=options, linear=self._linear and not self.active
        )

    def learn(self, points: Array) -> Outputs:
        """Run the exact pipeline at these points and train on them."""
        assert self.standin is not None
        self.transfers += len(np.unique(points[:, self.exact.is_slow], axis=0))
        outputs = self.exact(points, observe=self.standin.observe, label="CAMB")
        self.standin.learn([run for run in outputs.observed if run is not None])
        return outputs

    def check(self, points: Array, also: Array | None = None) -> tuple[Outputs, Outputs]:
        """The exact and the emulated outputs at fresh points. Afterwards they, and `also`, join the training runs."""
        emulated = self.cheap(points)
        exact = self.learn(points if also is None else np.vstack([points, also]))
        return exact.select(np.arange(len(points))), emulated

    def _coordinates(self, points: Array) -> Array:
        assert self.standin is not None
        return np.array([self.standin.coordinates(self.exact.inputs(point)) for point in points])

    def uncertainty(self, points: Array) -> Array:
        """The emulator's own relative uncertainty; 0 where CAMB would fail."""
        assert self.standin is not None and self.standin.emulator is not None
        return np.nan_to_num(self.standin.emulator.uncertainty(self._coordinates(points)))

    def least_known(self, points: Array, count: int) -> Array:
        """The `count` points at which exact runs would teach the most."""
        assert self.standin is not None and self.standin.emulator is not None
        coordinates = self._coordinates(points)
        valid = np.isfinite(coordinates).all(axis=1)
        return points[valid][self.standin.emulator.most_informative(coordinates[valid], count)]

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
        return digest([FORMAT_VERSION, self.analysis.fingerprint, self.free, self._linear])

    def save(self, path: Path, **notes: Any) -> None:
        """Store the exact runs, and `notes`, as plain arrays."""
        if self.standin is None or self.standin.emulator is None:
            return
        arrays: dict[str, Any] = {
            "inputs": self.standin.inputs,
            "tables": self.standin.tables,
            "hyper": self.standin.emulator.hyper,
        }
        key = self._key()
        if mpi.is_main_process():
            with written_aside(path) as aside, aside.open("wb") as stream:
                np.savez(stream, format_version=FORMAT_VERSION, key=key, **arrays, **notes)

    def load(self, path: Path) -> dict[str, Array] | None:
        """Take over saved runs and return their notes, if they were made from identical inputs."""
        if self.standin is None or not path.is_file():
            return None
        try:
            with np.load(path, allow_pickle=False) as file:
                saved = dict(file)
        except (ValueError, EOFError, zipfile.BadZipFile):
            return None  # only work is lost: it is done again
        if saved.get("key") != self._key():
            return None
        self.standin.inputs, self.standin.tables = [], []
        self.standin.learn(list(zip(saved["inputs"], saved["tables"], strict=True)), saved["hyper"])
        return saved
