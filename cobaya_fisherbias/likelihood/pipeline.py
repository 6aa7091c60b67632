"""From input parameters to the joint model vector, for whole batches."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from ..arrays import Array, values_of
from ..cosmology.resampling import linear_sigma8
from ..cosmology.source import CosmologySource
from ..cosmology.tables import Cosmology
from ..errors import FisherBiasError
from ..host.components import chi2_sums
from ..inputs.surveys import ParameterNames
from ..lensing.effect import EffectError
from ..lensing.model import TwoPointModel
from ..parallel import Pool, parallel_map, worker_count
from .joint import JointData
from .solver import Inputs, Solution, Solver

# The work that is worth starting workers for, in units of a point with a cosmology of its own. One that shares its
# cosmology counts in full beyond Limber's approximation, and otherwise for this share.
_WORTH_WORKERS, _NUISANCE_SHARE = 300, 0.1


@dataclass(frozen=True, eq=False)
class Outputs:
    """One row a point, NaN where the model failed: the joint `vectors`, each likelihood's `chi2` (−2 ln L, which for
    a survey is 0 unless asked for), and the `derived` parameters. `solutions` is empty unless asked for.
    """

    vectors: Array
    chi2: Array
    derived: Array
    solutions: Sequence[Solution | None] = ()

    def select(self, rows: Array) -> Outputs:
        """The arrays at some of the points."""
        return Outputs(self.vectors[rows], self.chi2[rows], self.derived[rows])


class BoundSurvey:
    """A survey's `model`, and which of the input parameters `given` sets each of its own."""

    def __init__(self, model: TwoPointModel, prefix: str, given: Collection[str]):
        self.model, self.names = model, ParameterNames.of(prefix, model.parameters)
        self._given, self.sources = given, self.names.read_from(given)
        self._columns = [list(model.parameters).index(plain) for plain in self.sources]
        self._read = values_of(list(self.sources.values()))
        self._neutral = np.array([list(model.neutral.values())])

    def parameter_for(self, plain: str) -> str:
        """The name that sets one of its parameters in this input, such as `des_m_1` for `m_1`."""
        return self.names.parameter_for(plain, self._given)

    def values(self, inputs: Inputs) -> dict[str, float]:
        """The values by plain name at one point."""
        return {plain: inputs[name] for plain, name in self.sources.items()}

    def vectors(self, cosmology: Cosmology, inputs: Sequence[Inputs], *, tolerant: bool) -> Array:
        """The survey's vectors, shape (inputs, points). If `tolerant`, they are NaN where its model refuses a value."""
        table = self._neutral.repeat(len(inputs), axis=0)
        given = np.fromiter(chain.from_iterable(map(self._read, inputs)), float, len(inputs) * len(self._columns))
        table[:, self._columns] = given.reshape(len(inputs), -1)
        if np.isfinite(table).all():
            try:
                return self.model.vectors(cosmology, table)
            except FisherBiasError as error:
                if not tolerant or isinstance(error, EffectError):
                    raise
        if len(inputs) == 1:
            return np.full((1, len(self.model.layout)), np.nan)
        halves = (inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :])
        return np.vstack([self.vectors(cosmology, half, tolerant=tolerant) for half in halves])


@dataclass(frozen=True, eq=False)
class Pipeline:
    """The `solver` takes each distinct cosmology from the `source` once, and the `surveys` then project all points
    that share it together. `derived_names` are the columns of `Outputs.derived`.

    Unless it `projects`, the vectors have no entries, and all else takes a fraction of the time.
    CAMB's σ8 swings by 0.02% as its nodes move, which can be 3% of its slope along a weak axis. If the pipeline
    `smooths_sigma8`, it is the integral of the linear power on our own nodes, as on the surrogate.
    """

    joint: JointData
    solver: Solver
    source: CosmologySource
    surveys: Mapping[str, BoundSurvey]
    derived_names: tuple[str, ...]
    pool: Pool | None
    projects: bool = True
    smooths_sigma8: bool = False

    def unprojected(self) -> Pipeline:
        """The same without vectors, unless a derived parameter needs them."""
        return self if self._derives_from_chi2 else replace(self, projects=False)

    @property
    def is_heavy(self) -> bool:
        """Whether a new cosmology takes a slow theory code's run."""
        return self.source.is_exact and self.solver.theories.is_heavy

    def __call__(
        self,
        inputs: Sequence[Inputs],
        *,
        tolerant: bool = False,
        with_solutions: bool = False,
        label: str | None = None,
    ) -> Outputs:
        """The outputs at points. If `tolerant`, a value that our model refuses is a failure there, and no error."""
        groups = self.solver.groups(inputs)
        if with_solutions or not self._is_worth_workers(len(groups), len(inputs)):
            return self._evaluate(inputs, groups, tolerant, with_solutions, label)
        order = np.concatenate(list(groups.values()))
        tasks = [[inputs[row] for row in rows] for rows in np.array_split(order, worker_count())]
        done = parallel_map(lambda task: self(task, tolerant=tolerant), tasks, label)
        vectors, chi2, derived = map(
            np.vstack, zip(*((each.vectors, each.chi2, each.derived) for each in done), strict=True)
        )
        return Outputs(vectors, chi2, derived).select(np.argsort(order))

    def cause_of_failure(self, inputs: Inputs) -> str:
        """Why the outputs at this point are NaN."""
        solution = None
        with suppress(NameError):  # a slip in a lambda, which the solver describes
            solution = self.solver.solve(inputs, self.source)
        if solution is None or not solution.is_allowed:
            return self.solver.cause_of_failure(inputs)
        for name, survey in self.surveys.items():
            if not np.isfinite(survey.vectors(solution.cosmologies[name], [inputs], tolerant=True)).all():
                suspects = " or ".join(effect.name for effect in survey.model.added)
                cause = f". {suspects} may return NaN there, or a power that is not positive" if suspects else ""
                return f"the model of {name} is not a finite number{cause}"
        return self.solver.cause_of_failure(inputs)

    def _is_worth_workers(self, cosmologies: int, points: int) -> bool:
        if points < _WORTH_WORKERS or self.is_heavy or self.pool is not None or worker_count() == 1:
            return False
        beyond_limber = any(survey.model.projection.non_limber for survey in self.surveys.values())
        return cosmologies + points * (1 if beyond_limber else _NUISANCE_SHARE) >= _WORTH_WORKERS

    def _evaluate(
        self, inputs: Sequence[Inputs], groups: Mapping[tuple, list[int]], tolerant: bool, keep: bool, label: str | None
    ) -> Outputs:
        joint, solutions = self.joint, list[Any]([None] * len(inputs) * keep)
        vectors = np.empty((len(inputs), joint.size * self.projects))
        chi2, derived = (np.full((len(inputs), len(names)), np.nan) for names in (joint.names, self.derived_names))
        firsts = {key: inputs[rows[0]] for key, rows in groups.items()}
        for rows, solution in zip(
            groups.values(), self.solver.solutions(firsts, self.source, label, self.pool), strict=True
        ):
            for row in rows if keep else ():
                solutions[row] = solution
            if solution is None or not solution.is_allowed:
                vectors[rows] = np.nan
                continue
            points = [inputs[row] for row in rows]
            vectors[rows] = found = self._vectors(solution, points, tolerant)
            chi2[rows] = solution.chi2
            if self._derives_from_chi2:
                chi2[rows] = self.with_survey_chi2(found, chi2[rows])
            derived[rows] = self._derived(solution, points, chi2[rows])
        if (failed := ~np.isfinite(vectors.sum(axis=1))).any():
            vectors[failed] = chi2[failed] = derived[failed] = np.nan
        return Outputs(vectors, chi2, derived, solutions)

    def _vectors(self, solution: Solution, inputs: Sequence[Inputs], tolerant: bool) -> Array:
        parts = [
            self.surveys[name].vectors(solution.cosmologies[name], inputs, tolerant=tolerant)
            if name in self.surveys
            else np.tile(solution.vectors[name], (len(inputs), 1))
            for name in (self.joint.slices if self.projects else ())
        ]
        return parts[0] if len(parts) == 1 else np.hstack([np.zeros((len(inputs), 0)), *parts])

    @cached_property
    def _chi2_sums(self) -> dict[str, list[int]]:
        return chi2_sums(self.solver.model)

    @cached_property
    def _derives_from_chi2(self) -> bool:
        """Whether a derived parameter needs the χ² of a survey."""
        return any(self.joint.names[index] in self.surveys for indices in self._chi2_sums.values() for index in indices)

    @cached_property
    def _derived_inputs(self) -> Callable[[Inputs], tuple]:
        """The values of the input parameters that are derived ones too, or that the latter are computed from."""
        given = self.solver.parameterisation
        return values_of([name for name in given.names if name in {*self.derived_names, *given.derived_arguments}])

    def _derived(self, solution: Solution, inputs: Sequence[Inputs], chi2: Array) -> list[list[float]]:
        """The derived parameters of points that share a solution. Mostly they share those too."""
        sums = {name: chi2[:, indices].sum(axis=1) for name, indices in self._chi2_sums.items()}
        keys = [(self._derived_inputs(point), row * self._derives_from_chi2) for row, point in enumerate(inputs)]
        found, given = {}, solution.outputs
        if self.smooths_sigma8 and "sigma8" in given:
            given = given | {"sigma8": linear_sigma8(next(iter(solution.cosmologies.values())))}
        for key, row in {key: row for row, key in enumerate(keys)}.items():
            outputs = given | {name: values[row] for name, values in sums.items()}
            known = self.solver.parameterisation.derived({**inputs[row], **outputs})
            found[key] = [known[name] for name in self.derived_names]
        return [found[key] for key in keys]

    def with_survey_chi2(self, vectors: Array, chi2: Array) -> Array:
        """`chi2` (points, likelihoods) with the surveys' columns filled in from the joint `vectors`."""
        chi2 = chi2.copy()
        for name, like in self.joint.surveys.items():
            chi2[:, self.joint.names.index(name)] = -2 * like.measurement.log_likelihood(
                vectors[:, self.joint.slices[name]]
            )
        return chi2
