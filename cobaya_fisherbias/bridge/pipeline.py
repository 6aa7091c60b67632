"""An inner Cobaya model as a function of arrays."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from cobaya.log import LoggedError

from ..arrays import Array
from ..errors import FisherBiasError
from ..formats.names import our_names
from .adapters import model_reader
from .boltzmann import camb_of, share_transfers
from .inputs import Info, build_model, evaluate_or_explain, with_free
from .workers import parallel_map, worker_count

_LARGE_BATCH = 300  # cheap points that are worth starting workers for


@dataclass(frozen=True, eq=False)
class Outputs:
    """One row a point, NaN where the model failed: the likelihoods' model `vectors` end to end, each likelihood's own
    `chi2` (−2 ln L), the `derived` parameters, and whatever the caller asked to `observe`.
    """

    vectors: Array
    chi2: Array
    derived: Array
    observed: list[Any]

    def select(self, rows: Array) -> "Outputs":
        """The outputs at some of the points."""
        return Outputs(self.vectors[rows], self.chi2[rows], self.derived[rows], [self.observed[row] for row in rows])


class Pipeline:
    """Points hold the run's sampled parameters followed by the `free` ones.

    A free parameter that the input fixes or leaves out takes its value from the point. One that the input samples or
    defines by a lambda takes an additive offset; `assumed` is then 0.
    """

    def __init__(
        self, info: Info, fiducial: Mapping[str, float], free: Sequence[str], neutral: Mapping[str, float], size: int
    ):
        info, targets, assumed = with_free(info, free, neutral)
        self.model = model = build_model(info)
        share_transfers(model)
        self.names, self.assumed, self._size = (*fiducial, *free), np.array(assumed), size
        self.is_offset = np.array([name in fiducial or name != t for name, t in zip(free, targets, strict=True)], bool)
        self.centre = np.array([*fiducial.values(), *assumed])
        sampled = list(model.parameterization.sampled_params())
        self._targets = (*fiducial, *targets)
        self._to_sampled = np.array([[target == name for name in sampled] for target in self._targets], float)
        self._to_sampled = self._to_sampled.reshape(len(self.names), len(sampled))
        self._readers = [reader for like in model.likelihood.values() if (reader := model_reader(like))]
        self.derived_names = tuple(model.parameterization.derived_params())
        self.sampled, self.constants = tuple(fiducial), model.parameterization.constant_params()
        self.standard_names = our_names(list(dict.fromkeys([*fiducial, *self.derived_names])), {}, fiducial)
        self.camb = camb_of(model)
        self._standin = getattr(self.camb, "standin", None)
        self._forget()
        # Slow parameters need new transfer functions. Without CAMB, every theory code's are taken to be slow.
        theories = list(model.theory.values())
        slow = [theory for theory in theories if theory is not self.camb]
        self._slow_inputs = [name for theory in slow for name in theory.input_params]
        self.is_slow, self.is_cosmological = self._feeding(slow), self._feeding(theories)
        self.is_heavy = any(getattr(theory, "needs_perts", True) for theory in slow)
        self.is_noisy = self._standin is None and bool(theories)

    def _feeding(self, components: Sequence[Any]) -> Array:
        dependence = self.model.sampled_dependence
        return np.array([any(each in components for each in dependence[target]) for target in self._targets], bool)

    def reaches(self, likelihoods: Sequence[str]) -> Array:
        """The mask of parameters on which any of these likelihoods may depend."""
        return self._feeding([self.model.likelihood[name] for name in likelihoods])

    def camb_inputs_moved_by(self, name: str) -> set[str]:
        """The inputs of CAMB that the free parameter `name` is, or that lambdas compute from it."""
        target = self._targets[self.names.index(name, len(self.sampled))]
        moved = {target, *self.model.parameterization.sampled_input_dependence()[target]}
        # Cobaya keeps the transfer functions in a component of their own.
        parts = [self.camb, self.model.theory["camb.transfers"]]
        return moved & {each for part in parts for each in part.input_params}

    def _forget(self) -> None:
        self._version = getattr(self._standin, "version", None)
        self.model.set_cache_size(3)
        # Other likelihoods may keep their vector outside Cobaya's state, where only the last one is right.
        for like in self.model.likelihood.values():
            like.set_cache_size(1)

    def inputs(self, point: Array) -> dict[str, float]:
        """The values that the components receive at a point."""
        return dict(self.model.parameterization.to_input(point @ self._to_sampled))

    def require(self, point: Array, what: str) -> None:
        """Stop, with the cause, if the model fails at this point."""
        evaluate_or_explain(self.model, point @ self._to_sampled, what)

    @cached_property
    def _failure(self) -> tuple[Array, Array, Array, None]:
        sizes = (self._size, len(self.model.likelihood), len(self.derived_names))
        vector, chi2, derived = (np.full(size, np.nan) for size in sizes)
        return vector, chi2, derived, None

    def _one(
        self, point: Array, observe: Callable[[], Any] | None, *, tolerant: bool
    ) -> tuple[Array, Array, Array, Any]:
        try:
            loglikes, derived = self.model.loglikes(point @ self._to_sampled)
        except LoggedError as error:
            if tolerant and isinstance(error, FisherBiasError):
                return self._failure
            raise FisherBiasError(str(error)) from error
        if not np.isfinite(loglikes).all():
            return self._failure
        vector = np.concatenate([np.zeros(0), *(read() for read in self._readers)])
        if len(vector) != self._size:
            raise FisherBiasError(
                f"get_model_vector() gave {len(vector)} values in all, but the data have {self._size}."
            )
        return vector, -2 * loglikes, np.array(derived, float), observe() if observe else None

    def __call__(
        self,
        points: Array,
        *,
        observe: Callable[[], Any] | None = None,
        label: str | None = None,
        tolerant: bool = False,
    ) -> Outputs:
        """Evaluate points (k, names). Those that share their transfer functions stay together, on one core.

        If `tolerant`, a value that our model refuses counts as a failure at that point, and stops nothing.
        """
        if self._version != getattr(self._standin, "version", None):
            self._forget()
        if self.is_heavy and len(points) > 1:
            tasks = self._by_transfer(points)
        elif len(points) >= _LARGE_BATCH:
            tasks = [list(rows) for rows in np.array_split(np.arange(len(points)), worker_count())]
        else:
            # Points that differ only in nuisance parameters follow one another, and reuse the cosmology.
            tasks = [
                list(np.lexsort(points[:, self.is_cosmological].T))
                if self.is_cosmological.any()
                else list(range(len(points)))
            ]
        done = parallel_map(
            lambda rows: [self._one(points[row], observe, tolerant=tolerant) for row in rows], tasks, label
        )
        by_row = {
            row: each for rows, batch in zip(tasks, done, strict=True) for row, each in zip(rows, batch, strict=True)
        }
        vectors, chi2, derived, observed = zip(*(by_row[row] for row in range(len(points))), strict=True)
        return Outputs(np.array(vectors), np.array(chi2), np.array(derived), list(observed))

    def _by_transfer(self, points: Array) -> list[list[int]]:
        groups: dict[tuple[float, ...], list[int]] = {}
        for row in sorted(range(len(points)), key=lambda row: tuple(points[row, self.is_cosmological])):
            inputs = self.inputs(points[row])
            groups.setdefault(tuple(inputs[name] for name in self._slow_inputs), []).append(row)
        return sorted(groups.values(), key=len, reverse=True)
