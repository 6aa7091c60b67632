"""All that a point needs beside our own projection: its cosmology, and the other likelihoods' values."""

import threading
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any

import cloudpickle
import numpy as np
from cobaya.log import LoggedError
from cobaya.model import Model as CobayaModel
from threadpoolctl import threadpool_limits

from ..arrays import Array, values_of
from ..cosmology.source import CosmologyRequest, CosmologySource
from ..cosmology.tables import Cosmology
from ..errors import FisherBiasError, describe_failure
from ..host.camb import extra_derived, fixed_arguments, product_keys, products_of, record_derived, share_transfers
from ..host.camb_guard import guard_camb
from ..host.components import dependencies_of, forget_results, raising_errors, steps_of
from ..host.logs import quietly
from ..host.theories import TheorySource
from ..inputs.building import build_copy, without_data
from ..inputs.loading import Info
from ..inputs.parameterisation import Parameterisation
from ..inputs.surveys import two_points_of
from ..parallel import Pool, is_collective, parallel_map
from ..progress import progress
from .adapters import model_reader

type Inputs = Mapping[str, float]
# Always recorded, so that results can be compared with chains in any convention.
_STANDARD = ("omegam", "H0", "ombh2", "omch2", "sigma8")
# Enough for a fit's last stencil. Each takes some tenths of a MB.
_REMEMBERED = 32
# Cosmologies that a source computes together: enough to share out the cost of Python, and few enough for the cache.
_AT_A_TIME = 32
# Theory codes are not safe to run in two threads, which is what the workers of a caller's pool may be.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True, eq=False)
class Solution:
    """At one point: each survey's cosmology, the other likelihoods' `vectors`, and the components' derived `outputs`.

    `chi2` holds −2 ln L of each likelihood, and 0 for the surveys. `products` are CAMB's, if it has run itself.
    """

    cosmologies: dict[str, Cosmology]
    vectors: dict[str, Array]
    chi2: Array
    outputs: dict[str, float]
    products: dict[Any, Any] | None

    @cached_property
    def is_allowed(self) -> bool:
        """Whether no likelihood is zero."""
        return bool(np.isfinite(self.chi2).all())


class Solver:
    """Evaluates every component of a Cobaya `model` but the surveys, whose `requests` are given by name.

    With a `recipe`, the input from which the model can be built again, the model is the solver's own. It then also
    reads the other likelihoods' vectors, and records the standard parameters that `recorded` names.
    """

    def __init__(self, model: CobayaModel, requests: Mapping[str, CosmologyRequest], recipe: Info | None = None):
        self.model, self._requests, self._recipe = model, dict(requests), recipe
        self.parameterisation, self.theories = Parameterisation(model), TheorySource(model, requests)
        surveys = {model.likelihood[name] for name in requests}
        self._followers = [s for s in steps_of(model) if s not in self.theories.steps and s.component not in surveys]
        for step in self._followers:
            if surveys & dependencies_of(model, step.component):
                raise FisherBiasError(
                    f"{step.component.get_name()} requires a result of TwoPoint, which only Cobaya's own samplers "
                    "provide. To change the model vector, write an Effect."
                )
        of_followers = {name for step in self._followers for name in step.reads}
        self._follower_values, self._read_names = values_of(sorted(of_followers)), of_followers | self.theories.names
        self._others = {name: like for name, like in model.likelihood.items() if name not in (*requests, "one")}
        self._remembered: OrderedDict[tuple, Solution | None] = OrderedDict()
        self._keeps_products, self.recorded = False, list[str]()
        if recipe is not None:
            self._take_over()

    @classmethod
    def owning(cls, model: CobayaModel) -> Solver:
        """The solver of a model that nothing else evaluates."""
        return cls(model, requests_of(model), without_data(model))

    @classmethod
    def on_copy_of(cls, model: CobayaModel, extra_args: Mapping[str, Any] | None = None) -> Solver:
        """A solver that leaves `model` alone, and runs exact CAMB with these further `extra_args`."""
        recipe = without_data(model, extra_args)
        return cls(build_copy(recipe), requests_of(model), recipe)

    def _take_over(self) -> None:
        model, camb = self.model, self.theories.camb
        guard_camb(model)
        share_transfers(model)
        # Other likelihoods may keep their vector outside Cobaya's state, where only the last one is right.
        for like in self._others.values():
            forget_results(like, keep=1)
        known = {*self.parameterisation.names, *model.parameterization.derived_params()}
        if camb is not None:
            has_power = any(key[0] == "Pk_grid" for key in product_keys(camb))
            wanted = [name for name in _STANDARD if has_power or name != "sigma8"]
            self.recorded = [name for name in wanted if name not in (*known, *fixed_arguments(camb))]
            record_derived(camb, self.recorded)
        elif self._requests:
            self.recorded = [name for name in ("omegam", "H0", "sigma8") if name not in known]

    def keep_products(self) -> None:
        """Have each exact solution hold CAMB's products from now on, for a surrogate to learn from."""
        if not self._keeps_products:
            self._keeps_products = True
            self._remembered.clear()

    def key(self, inputs: Inputs) -> tuple:
        """What a solution depends on."""
        return self.theories.key(inputs), self._follower_values(inputs) if self._followers else ()

    def groups(self, inputs: Sequence[Inputs]) -> dict[tuple, list[int]]:
        """The rows of a batch by their `key`. Those that share the slow part of a cosmology follow one another."""
        if len(inputs) < 2:
            return {self.key(point): [0] for point in inputs}
        # The points of a batch have the same names, and this is quicker than a key for each.
        read = values_of([name for name in inputs[0] if name in self._read_names])
        rows: dict[tuple, list[int]] = {}
        for row, values in enumerate(map(read, inputs)):
            rows.setdefault(values, []).append(row)
        return dict(sorted((self.key(inputs[same[0]]), same) for same in rows.values()))

    def solutions(
        self,
        inputs: Mapping[tuple, Inputs],
        source: CosmologySource,
        label: str | None = None,
        pool: Pool | None = None,
    ) -> Iterator[Solution | None]:
        """The solution at each of the `inputs`, which are given by their `key`; None where a component fails.

        If the theory codes must run, points that share their slow part stay together, on one core.
        """
        context, solved = (source, source.version), dict[tuple, Solution | None]()
        if source.is_exact and self.theories.is_heavy:
            # MPI ranks must agree on the tasks, and each remembers other points.
            known = {} if is_collective() and len(inputs) > 1 else self._remembered
            solved = {key: known[context, key] for key in inputs if (context, key) in known}
            if missing := {key: point for key, point in inputs.items() if key not in solved}:
                solved |= self._side_by_side(missing, label, pool)
        keys = list(inputs)
        with progress(label if not solved else None, len(inputs)) as bar:
            for start in range(0, len(keys), _AT_A_TIME):
                some = keys[start : start + _AT_A_TIME]
                if new := [inputs[key] for key in some if (context, key) not in self._remembered]:
                    source.expect(new)
                for key in some:
                    if key in solved or (context, key) not in self._remembered:
                        self._remembered[context, key] = (
                            solved[key] if key in solved else self.solve(inputs[key], source)
                        )
                        bar.update()
                    yield self._recalled((context, key))

    def _recalled(self, key: tuple) -> Solution | None:
        """A remembered solution, which is now the last to be forgotten."""
        self._remembered.move_to_end(key)
        if len(self._remembered) > _REMEMBERED:
            self._remembered.popitem(last=False)
        return self._remembered[key]

    def _side_by_side(self, inputs: Mapping[tuple, Inputs], label: str | None, pool: Pool | None) -> dict:
        groups: dict[tuple, list[tuple]] = {}
        for key, point in inputs.items():
            groups.setdefault(self.theories.slow_key(point), []).append(key)
        # The largest go first, so that the cores finish together.
        ordered = sorted(groups.values(), key=len, reverse=True)
        tasks = [[inputs[key] for key in keys] for keys in ordered]
        if pool is None or len(tasks) < 2:
            done = parallel_map(lambda task: [self.solve(point, self.theories) for point in task], tasks, label)
        else:
            job = partial(_solve_elsewhere, self._packed, self.theories.has_linear_power, self._keeps_products)
            done = list(pool.map(job, tasks))
        return {
            key: each for keys, some in zip(ordered, done, strict=True) for key, each in zip(keys, some, strict=True)
        }

    @cached_property
    def _packed(self) -> bytes:
        try:
            return cloudpickle.dumps((self._recipe, self._requests))
        except Exception as error:  # the input may hold any object
            raise FisherBiasError(f"pool: the input cannot be sent to it: {describe_failure(error)}.") from error

    @cached_property
    def _readers(self) -> dict[str, Any]:
        others = {} if self._recipe is None else self._others
        return {name: reader for name, like in others.items() if (reader := model_reader(like))}

    def solve(self, inputs: Inputs, source: CosmologySource) -> Solution | None:
        """The solution at one point, computed in this process."""
        readers = self._readers
        try:
            if not source.move_to(inputs) or not self._follow(inputs, source):
                return None
            chi2 = [
                -2 * like.current_logp if name in self._others else 0.0 for name, like in self.model.likelihood.items()
            ]
            vectors = {name: read() for name, read in readers.items()} if np.isfinite(chi2).all() else {}
            cosmologies = {name: source.cosmology(name) for name in self._requests}
        except LoggedError as error:
            raise FisherBiasError(str(error)) from error
        products = products_of(self.theories.camb) if self._keeps_products and source.is_exact else None
        return Solution(cosmologies, vectors, np.array(chi2, float), self._outputs(cosmologies), products)

    def _follow(self, inputs: Inputs, source: CosmologySource) -> bool:
        """Evaluate the other likelihoods, and any theories that need them."""
        context = (source, source.version, self.theories.key(inputs)) if self._followers else None
        for step in self._followers:
            if not step.compute({name: inputs[name] for name in step.component.input_params}, inputs, context):
                return False
        return True

    def _outputs(self, cosmologies: Mapping[str, Cosmology]) -> dict[str, float]:
        outputs: dict[str, float] = {}
        for step in (*self.theories.steps, *self._followers):
            outputs |= step.component.current_derived or {}
        if self.theories.camb is not None:
            return outputs | extra_derived(self.theories.camb, self.recorded)
        for cosmology in cosmologies.values():
            standard = {"omegam": cosmology.omegam, "H0": 100 * cosmology.h, "sigma8": cosmology.sigma8}
            return outputs | {name: standard[name] for name in self.recorded}
        return outputs

    def cosmology(self, inputs: Inputs, survey: str, what: str, *, afresh: bool = False) -> Cosmology:
        """One survey's exact cosmology at the point called `what`. If `afresh`, CAMB's own results are there too."""
        if afresh and self.theories.camb is not None:
            forget_results(self.theories.camb)
        with quietly(is_repeat=True):
            if not self.theories.move_to(inputs):
                raise fails_at(what, self.cause_of_failure(inputs))
            return self.theories.cosmology(survey)

    def cause_of_failure(self, inputs: Inputs) -> str:
        """Why the exact model fails at a point, which Cobaya normally turns into a zero likelihood."""
        with quietly(is_repeat=True), raising_errors(self.model):
            try:
                self.solve(inputs, self.theories)
            except Exception as error:  # the components may be the user's
                return describe_failure(error)
        return "a likelihood is zero or not a number"


def requests_of(model: CobayaModel) -> dict[str, CosmologyRequest]:
    """What each survey of a model needs of a cosmology."""
    return {name: like.request for name, like in two_points_of(model).items()}


def fails_at(what: str, cause: str) -> FisherBiasError:
    """The error for a model that has no value at the point called `what`."""
    return FisherBiasError(f"The model fails at {what}: {cause}. Check the values under `params`.")


@lru_cache(maxsize=2)
def _unpacked(packed: bytes) -> Solver:
    recipe, requests = cloudpickle.loads(packed)
    return Solver(build_copy(recipe), requests, recipe)


def _solve_elsewhere(
    packed: bytes, linear: bool, keeps_products: bool, task: Sequence[Inputs]
) -> list[Solution | None]:
    """In a worker of a caller's pool, which builds the solver once."""
    # Threads of its own would compete with the other workers, and in a forked process they hang.
    with _ONE_AT_A_TIME, quietly(is_repeat=True), threadpool_limits(limits=1):
        solver = _unpacked(packed)
        if linear:
            solver.theories.provide_linear_power()
        if keeps_products:
            solver.keep_products()
        return [solver.solve(inputs, solver.theories) for inputs in task]
