"""A model on exact CAMB, and the same model on a surrogate that learns from it."""

import zipfile
from collections.abc import Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import Any, cast

import numpy as np
from cobaya import mpi
from scipy.spatial.distance import cdist

from ..arrays import Array
from ..formats.files import written_aside
from ..host.camb import settings_of
from ..inputs.fingerprint import digest
from ..likelihood.pipeline import Outputs
from ..model import Model
from .layout import unsupported_products
from .memory import Memory
from .source import LONG_STEP, SHORT_STEP, EmulatedSource

FORMAT_VERSION = 2
_RESCALINGS = 3  # each shortens the steps that were too long by the factor that they showed
_RECALLED = 1.5  # in steps: a probe with a fast parameter riding on it lies √2 away
_KNOWN_PLACE = 0.01  # in the emulator's units; a run so near to another teaches only CAMB's noise


class Emulation:
    """`exact` is the `model` with the parameters `free` as further coordinates, and `cheap` the same on the surrogate.

    The first exact run is `at` a point of `exact` that is called `what`, by default the refs. Where a surrogate is
    impossible, pointless or not wanted, `active` is false and the two are one. `transfers` counts the runs of CAMB
    that it has learnt. It `is_beyond_table` if the baseline does not know this physics.
    """

    def __init__(self, model: Model, free: Sequence[str] = (), *, at: Array | None = None, what: str = "the refs"):
        self.model, self.free, self.exact = model, tuple(free), model.freeing(free)
        self._source, self._slow_parts = cast(EmulatedSource | None, None), set[tuple]()
        self._centre = centre = self.exact.centre if at is None else at
        theories, coordinates = model.solver.theories, self.exact.structure.coordinates
        varying = sorted({name for axis in coordinates.axes for name in coordinates.moved_by(axis)} & theories.names)
        is_wanted = bool(varying) and self.exact.is_heavy and not model.is_exact_only
        if is_possible := is_wanted and theories.is_camb_alone and not unsupported_products(theories.camb):
            # With the linear power, a run serves any nuisance model.
            theories.provide_linear_power()
            model.solver.keep_products()
        # Mocks and covariances are made on first use, which must not be in each worker.
        model.joint.blocks  # noqa: B018
        self.exact.require(centre, what)
        if is_possible:
            self._start(centre, varying)
        self.cheap = self.on_surrogate(self.exact)

    def _start(self, centre: Array, varying: list[str]) -> None:
        theories = self.model.solver.theories
        (solution,) = self.exact.evaluate(centre[None], with_solutions=True).solutions
        assert solution is not None and solution.products is not None
        assumed = theories.assumed(self.exact.inputs(centre))
        job, spans = digest([self.model.fingerprint, self.exact.names, centre]), self._spans(centre, varying)
        for _ in range(_RESCALINGS):
            self._source = source = EmulatedSource(theories, spans, assumed, solution.products)
            self._memory = Memory(job, settings_of(theories.camb), assumed, varying, source.layout)
            self.learn(centre[None])
            if not source.runs:
                self._source = None  # the baseline has no such universe, and CAMB has
                return
            self.is_beyond_table = source.is_beyond_table
            self.learn(self.stencil(centre))
            if not (shorter := self.is_beyond_table and source.too_steep()):
                return
            spans |= shorter

    def _spans(self, centre: Array, varying: list[str]) -> dict[str, float]:
        """How far each of CAMB's `varying` inputs moves across the priors."""
        share, coordinates = 1e-4, self.exact.structure.coordinates
        points = np.vstack([centre, centre + share * np.diag(self.exact.prior.width)])
        first, *others = np.array([[each[name] for name in varying] for each in coordinates.inputs(points)])
        return dict(zip(varying, np.nan_to_num(np.abs(others - first)).max(axis=0) / share, strict=True))

    def stencil(self, centre: Array) -> Array:
        """Beyond the table's reach, points to both sides along each cosmological coordinate; within it, none."""
        axes = np.eye(len(centre))[self.exact.is_cosmological & self.is_beyond_table]
        return self.stepped(centre, np.vstack([axes, -axes]))

    def stepped(self, centre: Array, moves: Array) -> Array:
        """The points that teach the slope along each of `moves`: a step away, or as far as the prior allows."""
        if not len(moves := moves[moves.any(axis=1)]):
            return moves
        prior, length = self.exact.prior, SHORT_STEP if self.is_beyond_table else LONG_STEP
        moves = moves * (1e-4 / np.abs(moves / prior.width).max(axis=1, keepdims=True))
        distances = np.nan_to_num(self.distances(centre + moves, centre), nan=np.inf)[:, None]
        points = np.clip(centre + moves * length / np.maximum(distances, 1e-4 * length), prior.lower, prior.upper)
        # A step may end where CAMB has no answer, as at w + wa > 0.
        for _ in range(4):
            has_failed = np.isnan(self._coordinates(points).sum(axis=1))
            points[has_failed] = (points[has_failed] + centre) / 2
        return centre + prior.region.allowed_share(centre, points)[:, None] * (points - centre)

    @property
    def transfers(self) -> int:
        return len(self._slow_parts)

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
        """The exact model at these points, on which the surrogate is then trained."""
        if not len(points):
            return self.exact.evaluate(points)
        source, inputs = self.source, self.exact.structure.coordinates.inputs(points)
        wanted = list(map(source.values, inputs))
        if (runs := self._memory.tables(wanted)).keys() == set(wanted):
            outputs = self.exact.on(source.replaying(runs)).evaluate(points, tolerant=True)
        else:
            outputs = self.exact.evaluate(points, tolerant=True, with_solutions=True, label="CAMB")
            for values, solution in zip(wanted, outputs.solutions, strict=True):
                if solution and solution.products:
                    self._memory.keep(values, solution.products)
                    runs[values] = source.layout.table_of(solution.products)
        self._adopt({values: runs[values] for values in wanted if values in runs})
        return outputs

    def recall(self, near: Array) -> None:
        """Learn the runs of earlier jobs in this process that lie about a step from one of the points `near`.

        Runs from further away may bend in ways that would spoil the slopes here.
        """
        if earlier := self._memory.earlier():
            distances = cdist(self.source.coordinates(list(earlier)), self._coordinates(near))
            self._adopt(dict(compress(earlier.items(), (distances < _RECALLED * LONG_STEP).any(axis=1))))

    def _adopt(self, runs: Mapping[tuple, Array], hyper: Array | None = None) -> None:
        self.source.learn(runs, hyper)
        is_slow = [name in self.model.solver.theories.slow_names for name in self.source.defaults]
        self._slow_parts |= {tuple(compress(values, is_slow)) for values in runs}

    def padded(self, points: Array) -> Array:
        """Points of the sampled parameters, with the `free` ones at their assumed values."""
        return self.widened(points[:, : len(self.model.names)])

    def widened(self, points: Array) -> Array:
        """Points of the first coordinates of `exact`, with the others as in the first run."""
        return np.hstack([points, np.tile(self._centre[points.shape[1] :], (len(points), 1))])

    def check(self, points: Array) -> tuple[Outputs, Outputs]:
        """The exact and the emulated outputs at fresh points. Afterwards they join the training runs."""
        emulated = self.cheap.evaluate(points)
        return self.learn(points), emulated

    def _coordinates(self, points: Array) -> Array:
        return self.source.coordinates(list(map(self.source.values, self.exact.structure.coordinates.inputs(points))))

    def uncertainty(self, points: Array) -> Array:
        """The emulator's own relative uncertainty; 0 where CAMB would fail."""
        return np.nan_to_num(self.source.emulator.uncertainty(self._coordinates(points)))

    def distances(self, points: Array, centre: Array) -> Array:
        """How far these points lie from `centre`, in the emulator's units."""
        start, *ends = self._coordinates(np.vstack([centre, points]))
        return np.linalg.norm(ends - start, axis=1)

    def knows(self, point: Array, radius: float = _KNOWN_PLACE) -> bool:
        """Whether a run lies so near that another would teach only CAMB's noise."""
        if self.is_beyond_table:
            return bool(self.uncertainty(point[None])[0] < self.source.emulator.resolution + radius / 3)
        distances = np.linalg.norm(
            self.source.coordinates(list(self.source.runs)) - self._coordinates(point[None]), axis=1
        )
        return bool(distances.min() < radius)

    def least_known(self, points: Array, count: int, given: Array | None = None, weights: Array | float = 1.0) -> Array:
        """The `count` points at which exact runs would teach the most, once there are runs at those `given`.

        `weights` say how much an error at each point matters.
        """
        given, is_valid = points[:0] if given is None else given, np.isfinite(self._coordinates(points).sum(axis=1))
        weights = np.append(np.ones(len(given)), np.broadcast_to(weights, len(points))[is_valid])
        points = np.vstack([given, points[is_valid]])
        return points[self.source.emulator.most_informative(self._coordinates(points), count, len(given), weights)]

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
            [
                FORMAT_VERSION,
                self.model.fingerprint,
                self.free,
                list(self.source.defaults),
                str(list(self.source.layout.entries)),
            ]
        )

    def save(self, path: Path, **notes: Any) -> None:
        """Store the exact runs, and `notes`, as plain arrays."""
        if not self.active:
            return
        runs, hyper = self.source.runs, self.source.emulator.hyper
        arrays: dict[str, Any] = {"inputs": list(runs), "tables": list(runs.values())}
        arrays |= {} if hyper is None else {"hyper": hyper}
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
        except ValueError, EOFError, zipfile.BadZipFile:
            return None  # only work is lost: it is done again
        if saved.get("key") != self._key():
            return None
        self._adopt(dict(zip(map(tuple, saved["inputs"].tolist()), saved["tables"], strict=True)), saved.get("hyper"))
        return saved
