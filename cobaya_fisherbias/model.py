"""`Model`: an input as a function from parameters to the data vector. Every command works on it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from copy import copy
from dataclasses import replace
from functools import cache, cached_property, lru_cache, partial
from typing import Any

import numpy as np
from cobaya import mpi
from cobaya.conventions import get_chi2_name
from cobaya.model import Model as CobayaModel

from . import __version__
from .arrays import Array
from .cosmology.source import CosmologySource
from .errors import FisherBiasError, choice, listed
from .host.logs import quietly
from .inference.curvature import Cost
from .inference.fixed_steps import fixed_step_jacobian
from .inference.least_squares import Objective
from .inference.prior import Prior
from .inputs.building import build_model, exact_input
from .inputs.checks import check_model
from .inputs.examples import input_from
from .inputs.fingerprint import digest
from .inputs.loading import Source, with_exact_camb, without_fisher
from .inputs.priors import read_prior
from .lensing.effect import Effect
from .lensing.effects import known_parameter
from .likelihood.joint import JointData
from .likelihood.named import by_bin, by_pair, numeric_columns
from .likelihood.pipeline import BoundSurvey, Outputs
from .likelihood.solver import Solver, fails_at, requests_of
from .likelihood.structure import Structure, structure_of
from .likelihood.terms import Term
from .likelihood.truth import TruePoints, mock_truth
from .parallel import Pool, alone, checked_pool, single_threaded_algebra
from .parameters import Parameter

# A parameter that moves the model by fewer σ than this across its whole prior moves it by rounding alone.
_NO_EFFECT = 1e-6


class Model:
    """The model vector of a Cobaya input, with its data, covariance and prior.

    Args:
        source: An input file, a dictionary, the name of an example (see `fisherbias init`), or a Cobaya model.
        nz: Replaces the survey's n(z): a pair `(z, n)` with n of shape (bins, len(z)) and of any norm, or
            `{"source": (z, n), "lens": (z, n)}`, or whatever else the option `nz` takes.
        pool: Runs the theory code in place of forked workers. Any object with a `map` will do.

    Attributes:
        names: The sampled parameters, in the input's order.
        fiducial: Their values at the fiducial point, by name.

    Example:
        >>> model = Model("lsst_y1_3x2pt")  # doctest: +SKIP
        >>> vectors = model(dz_1=[-0.01, 0.0, 0.01])  # doctest: +SKIP
        >>> jacobian = model.jacobian()  # doctest: +SKIP
        >>> fisher = jacobian.T @ np.linalg.solve(model.covariance, jacobian)  # doctest: +SKIP
    """

    def __init__(self, source: Source | CobayaModel, *, nz: Any = None, pool: Pool | None = None):
        pool = checked_pool(pool)
        if isinstance(source, CobayaModel):
            if nz is not None:
                raise FisherBiasError("nz: a Cobaya model has read its n(z) already. Pass its input instead.")
            check_model(source)
            self._start(source, Solver.on_copy_of(source), JointData(source), pool)
            self.input = exact_input(source)
            return
        with quietly(), single_threaded_algebra():
            self.input = input_from(source, nz)
            cobaya = build_model(with_exact_camb(without_fisher(self.input)))
            check_model(cobaya)
            self._start(cobaya, solver := Solver.owning(cobaya), JointData(cobaya), pool)
        for kind in nz if isinstance(nz, Mapping) else ():
            if not any(kind in survey.model.tracers for survey in self.surveys.values()):
                raise FisherBiasError(f"nz: got {kind} bins, and this input's probes use none. Leave them out.")
        true_points = TruePoints(cobaya, solver)
        for like in self.joint.surveys.values():
            like.true_points = true_points

    @classmethod
    def of_run(cls, cobaya: CobayaModel) -> Model:
        """For a sampler: one that evaluates the run's own components, and reads no vectors but those of the surveys."""
        model = cls.__new__(cls)
        model._start(cobaya, Solver(cobaya, requests_of(cobaya)), JointData(cobaya, with_others=False), None)
        return model

    def _start(self, cobaya: CobayaModel, solver: Solver, joint: JointData, pool: Pool | None) -> None:
        self.cobaya, self.solver, self.joint = cobaya, solver, joint
        self._adopt(structure_of(cobaya, solver, joint, pool))
        self._root, self.sampled, self.is_exact_only = self, self.names, False
        # Cobaya adds the sum of χ² over each type of likelihood as if it were a parameter.
        derived = solver.model.parameterization.derived_params()
        self.derived_names = tuple(name for name in derived if not name.startswith(get_chi2_name("")))
        self._prior: Callable[[], Prior] = cache(
            lambda: read_prior(cobaya, solver.model, joint.standalone, lambda: self.require(self.centre, "the refs"))
        )

    def _adopt(self, structure: Structure) -> None:
        self.structure, axes = structure, structure.coordinates.axes
        self.names, self.centre = tuple(axis.name for axis in axes), np.array([axis.centre for axis in axes])
        self._setting = lru_cache(maxsize=8)(self._model_setting)
        self._unprojected = cache(structure.pipeline.unprojected)
        self._records = cache(lambda: [self.parameter(name) for name in self.names])

    def _with(self, structure: Structure) -> Model:
        other = copy(self)
        other._adopt(structure)
        return other

    def __repr__(self) -> str:
        head = f"Model({self.joint.size} points of {', '.join(self.joint.names)}; sampled: {', '.join(self.names)})"
        return "\n".join([head, *(f"Note: {notice}" for notice in self.notices)])

    # What users call.

    def __call__(self, **values: Any) -> Array:
        """The model vector, in the order of `points`.

        Args:
            **values: Any input parameter, sampled, fixed or left out. The others keep their fiducial values.
                Numbers give shape (points,). If some are arrays of length k, the result has shape (k, points).

        Raises:
            FisherBiasError: If the model fails at a single point. In a batch, such a row is NaN.
        """
        model, points, is_batch = self._at(values)
        with _own_rank_alone():
            vectors = model.evaluate(points, tolerant=is_batch).vectors
            if not is_batch and np.isnan(vectors).any():
                model.require(points[0], "these values")
        return vectors if is_batch else vectors[0]

    def jacobian(self, parameters: Sequence[str] | None = None, **values: float) -> Array:
        """∂vector/∂parameter, shape (points, parameters).

        Args:
            parameters: The names of the columns, by default `names`. Any input parameter will do.
            **values: The point, as far as it is not the fiducial one.
        """
        wanted = list(self.names if parameters is None else listed(parameters))
        if not wanted:
            return np.empty((self.joint.size, 0))
        model, point = self._at_one(values)
        # A survey's own name comes after the shared one, so that it still follows that.
        prefixes = tuple(survey.names.prefix for survey in self.surveys.values() if survey.names.prefix)
        further = [name for name in dict.fromkeys(wanted) if name not in model.names]
        for is_prefixed in (False, True):
            model = model.freeing([name for name in further if name.startswith(prefixes) == is_prefixed])
        point = np.append(point, model.centre[len(point) :])

        # For a parameter that a lambda defines, the coordinate is only an offset to its value.
        inputs = model.inputs(point)
        typical = np.array(
            [each.size(inputs.get(name, 0.0)) for name, each in zip(model.names, model._records(), strict=True)]
        )

        def vectors(points: Array) -> Array:
            found = model.evaluate(points, tolerant=True, label="Derivatives").vectors
            if np.isnan(found[0, :1]).any():
                model.require(point, "these values")
            return found

        with _own_rank_alone():
            return fixed_step_jacobian(
                vectors,
                point,
                model.names,
                np.array([model.names.index(name) for name in wanted]),
                typical=typical,
                is_noisy=model.is_cosmological,
                prior=self._root.prior if self.sampled else None,
            )

    def spectra(self, survey: str | None = None, **values: float) -> dict[tuple[str, int, int], Any]:
        """A survey's model by (statistic, bin, bin), each as a pandas Series over ℓ, or over θ in arcmin.

        Bins count from 1, the lens first. `survey` names the likelihood, if the input has several.

        Example:
            >>> Model("lsst_y1_ia").spectra(A_IA=0.5)["shear", 1, 2].plot(loglog=True)  # doctest: +SKIP
        """
        name = self._survey_name(survey)
        self._at_one(values)
        return by_pair(self.joint.surveys[name].setup.dataset.layout, self(**values)[self.joint.slices[name]])

    def nz(self, survey: str | None = None, **values: float) -> dict[tuple[str, int], Any]:
        """A survey's normalised dn/dz after all effects, by (`source` or `lens`, bin), as pandas Series over z."""
        model, point = self._at_one(values)
        bound = model.surveys[self._survey_name(survey)]
        return by_bin(bound.model.grid, bound.model.redshifts(bound.values(model.inputs(point))))

    @property
    def fiducial(self) -> dict[str, float]:
        return dict(zip(self.names, self.centre.tolist(), strict=True))

    @property
    def notices(self) -> list[str]:
        """Remarks on the input, such as an option that has no effect."""
        return [*self.joint.notices]

    @property
    def data(self) -> Array:
        """The data of all likelihoods that have a vector, after cuts, shape (points,)."""
        return self.joint.data

    @property
    def covariance(self) -> Array:
        """The covariance that fits use, shape (points, points). It is assembled on each access."""
        return self.joint.covariance()

    @property
    def points(self) -> dict[str, Array]:
        """What each entry is, as arrays: `statistic`, `bin1`, `bin2` (from 1), `scale` and `likelihood`."""
        return {name: column.copy() for name, column in self.joint.points.items()}

    # What commands call. Points are arrays (k, names).

    def evaluate(
        self, points: Array, *, tolerant: bool = False, with_solutions: bool = False, label: str | None = None
    ) -> Outputs:
        """The outputs at points. If `tolerant`, a value that our model refuses is a failure there, and no error."""
        structure = self.structure
        inputs = structure.coordinates.inputs(points)
        outputs = structure.pipeline(inputs, tolerant=tolerant, with_solutions=with_solutions, label=label)
        for axis, amplitudes in zip(structure.coordinates.axes, points.T, strict=True):
            if axis.change is not None:
                outputs = replace(outputs, vectors=axis.change(outputs.vectors, amplitudes))
        return outputs

    def scalars(self, points: Array) -> Outputs:
        """The outputs but for the vectors and the surveys' χ², which are most of the work. NaN where a theory fails."""
        return self._unprojected()(self.structure.coordinates.inputs(points), tolerant=True)

    def inputs(self, point: Array) -> dict[str, float]:
        """The values of all input parameters at one point."""
        return self.structure.coordinates.inputs(point[None])[0]

    def require(self, point: Array, what: str) -> None:
        """Stop, with the cause, if the model fails at this point, which is called `what`."""
        # Cobaya lets a NameError through, and in a lambda that is a slip in the input.
        with suppress(NameError):
            if not np.isnan(self.evaluate(point[None]).chi2).any():
                return
        raise fails_at(what, self.structure.pipeline.cause_of_failure(self.inputs(point)))

    def whiten(self, vectors: Array) -> Array:
        """Vectors (..., points) in units where the noise is independent with unit variance."""
        return self.joint.whiten(vectors)

    def chi2_by_likelihood(self, outputs: Outputs) -> Array:
        """−2 ln L, shape (k, likelihoods), as Cobaya reports it."""
        return self.structure.pipeline.with_survey_chi2(outputs.vectors, outputs.chi2)

    @property
    def prior(self) -> Prior:
        """The prior of the coordinates."""
        return self._prior()

    def objective(self, prior: Prior | None = None, data: Array | None = None) -> Objective:
        """−2 ln(posterior) of the data. Another `prior` or other `data` may replace the model's own."""
        data = self.data if data is None else data

        def residuals(points: Array) -> Array:
            if not self.joint.size:
                return points[:, :0]
            return self.whiten(self.evaluate(points, tolerant=True).vectors - data)

        return Objective(residuals, prior or self.prior, self.opaque_costs(), noisy=self.is_noisy)

    def opaque_costs(self, likelihoods: Sequence[str] | None = None) -> tuple[Cost, ...]:
        """−2 ln L of the `likelihoods` without a vector, by default all of them."""
        chosen = self.joint.opaque if likelihoods is None else likelihoods
        columns = [self.joint.names.index(name) for name in chosen]

        def cost(points: Array, model: Model = self) -> Array:
            return model.scalars(points).chi2[:, columns].sum(axis=1)

        def near(point: Array) -> Callable[[Array], Array]:
            return partial(cost, model=self.on(self.structure.pipeline.source.tangent(self.inputs(point))))

        return (Cost(cost, np.flatnonzero(self.reaches(chosen)), near=near),) if columns else ()

    def require_effect(self, jacobian: Array, prior: Prior) -> None:
        """Refuse the parameters of `prior` on which neither the whitened `jacobian` nor an external prior depends."""
        in_prior = {self.names[i] for cost in self.prior.costs if len(cost.indices) > 1 for i in cost.indices}
        is_idle = np.linalg.norm(jacobian, axis=0) * prior.width < _NO_EFFECT
        if idle := [name for name in np.compress(is_idle, prior.names).tolist() if name not in in_prior]:
            raise no_effect(idle)

    def extended(self, terms: Sequence[Term], prior: Prior | None = None) -> Model:
        """The model with one more coordinate a term, whose `prior` is by default without bounds.

        For a single parameter that is fixed or left out, the coordinate is its value. Otherwise it is an offset, or an
        amplitude, and 0 at the fiducial point.
        """
        wider = self._with(self.structure.extended(terms, self._root._change_to))
        further = prior or Prior.unbounded(wider.names[len(self.names) :], wider.centre[len(self.names) :])
        wider._prior = cache(lambda: self.prior.extended(further))
        return wider

    def with_effects(self, effects: Mapping[str, Effect]) -> Model:
        """The model with each effect added to the survey under whose name it stands, at its neutral values."""
        return self._with(self.structure.with_effects([effects]))

    def freeing(self, parameters: Sequence[str]) -> Model:
        """The model `extended` by each of these parameters."""
        return self.extended([Term(name, (name,)) for name in parameters]) if parameters else self

    def on(self, source: CosmologySource) -> Model:
        """The model with its cosmologies from another source, such as the surrogate."""
        return self._with(replace(self.structure, pipeline=replace(self.structure.pipeline, source=source)))

    def for_slopes(self) -> Model:
        """The model whose derived parameters are fit to be differentiated; see `Pipeline.smooths_sigma8`."""
        if not (self.is_heavy and self.surveys and self.solver.theories.camb):
            return self
        self.solver.theories.provide_linear_power()
        return self._with(replace(self.structure, pipeline=replace(self.structure.pipeline, smooths_sigma8=True)))

    def for_job(self, pool: Pool | None, *, exact: bool = False) -> Model:
        """The model as a command takes it, with this `pool` in place of its own, if one is given.

        If `exact`, it `is_exact_only`: no surrogate is made of it.
        """
        if self is not self._root:
            raise FisherBiasError("Got a model that was derived from another. Pass the one that `Model(...)` returned.")
        if not isinstance(exact, bool):
            raise FisherBiasError(f"exact: got {exact!r}, expected true or false.")
        if pool is None and not exact:
            return self
        pipeline = replace(self.structure.pipeline, pool=checked_pool(pool) or self.pool)
        other = self._with(replace(self.structure, pipeline=pipeline))
        other._root, other.is_exact_only = other, exact
        return other

    def reaches(self, likelihoods: Sequence[str]) -> Array:
        """The mask of the coordinates on which any of these likelihoods may depend."""
        has_vector = any(name in self.joint.slices for name in likelihoods)
        on_vector = np.array([has_vector and axis.change is not None for axis in self.structure.coordinates.axes], bool)
        return self.structure.axes_moving(self.structure.read_by(likelihoods)) | on_vector

    @property
    def pool(self) -> Pool | None:
        """The caller's own workers, if any."""
        return self.structure.pipeline.pool

    @property
    def is_cosmological(self) -> Array:
        """The mask of the coordinates that reach a theory code."""
        return self.structure.axes_moving(self.solver.theories.names)

    @property
    def is_slow(self) -> Array:
        """The mask of those that need new transfer functions or, without CAMB, a new run of the theory code."""
        return self.structure.axes_moving(self.solver.theories.slow_names)

    @property
    def is_heavy(self) -> bool:
        """Whether a slow coordinate really takes long."""
        return self.structure.pipeline.is_heavy

    @property
    def is_noisy(self) -> bool:
        """Whether a theory code runs, whose results have numerical noise."""
        return self.structure.pipeline.source.is_exact and bool(self.solver.theories.steps)

    @property
    def surveys(self) -> Mapping[str, BoundSurvey]:
        """Each survey's model, with its effects, and the names under which it reads their parameters."""
        return self.structure.pipeline.surveys

    @property
    def output_names(self) -> tuple[str, ...]:
        """The columns of `Outputs.derived`: `derived_names`, standard quantities, and the inputs that vary."""
        return self.structure.pipeline.derived_names

    def parameter(self, name: str) -> Parameter:
        """What is known of a parameter, by its name in the input."""
        for survey in self.surveys.values():
            plain = name.removeprefix(survey.names.prefix)
            if name in survey.names.neutral and plain in survey.model.parameters:
                return survey.model.parameters[plain]
        return known_parameter(name)

    @property
    def labels(self) -> dict[str, str]:
        """LaTeX labels: the input's own, and those that a user's effects declare."""
        declared = {n: self.parameter(n).label_of(n) for n in self.names if self.parameter(n) != known_parameter(n)}
        given = self.solver.parameterisation.settings
        return {n: text for n, text in declared.items() if text} | {
            n: given[n]["latex"] for n in given if "latex" in given[n]
        }

    @property
    def truth(self) -> tuple[dict[str, float], dict[str, Any]]:
        """The mocks' true parameter values and other settings."""
        return mock_truth(self.cobaya)

    @property
    def fingerprint(self) -> str:
        """Changes with anything that changes a result: input, data, and the versions of CAMB and of this package."""
        return self._root._fingerprint

    @cached_property
    def _fingerprint(self) -> str:
        surveys = self.joint.surveys
        read = {n: (s.setup.dataset, s.baryon_models, s.true_baryons, s.own_effects) for n, s in surveys.items()}
        # What other likelihoods and theories read from disk shows only in their values.
        values = [*self.evaluate(self.centre[None]).chi2[0]] if len(surveys) < len(self.joint.names) else []
        if surveys and not self.solver.theories.is_camb_alone:
            values += map(np.linalg.norm, (self._fiducial_vector, self.whiten(self._fiducial_vector)))
        info = {block: given for block, given in exact_input(self.cobaya).items() if block != "packages_path"}
        camb = self.solver.theories.camb
        return digest([__version__, info, read, [f"{value:.7g}" for value in values], camb and camb.get_version()])

    @cached_property
    def _fiducial_vector(self) -> Array:
        return self.evaluate(self.centre[None]).vectors[0]

    def _change_to(self, contaminated: Any) -> Array:
        """A contaminated vector, from a file or an array, minus the fiducial model."""
        return self.joint.other_vector(contaminated, self._fiducial_vector) - self._fiducial_vector

    # From named values to points.

    def _at(self, values: Mapping[str, Any]) -> tuple[Model, Array, bool]:
        """A model that has these names as coordinates, the points, and whether arrays were given."""
        model = self._setting(tuple(values)) if values else self
        columns, count = numeric_columns(values)
        points = np.tile(model.centre, (1 if count is None else count, 1))
        for name, column in columns.items():
            points[:, model.names.index(name)] = column
        return model, points, count is not None

    def _at_one(self, values: Mapping[str, Any]) -> tuple[Model, Array]:
        model, points, is_batch = self._at(values)
        if is_batch:
            raise FisherBiasError(
                f"Got arrays among {', '.join(values)}, expected one number each. Only model(...) takes a batch."
            )
        return model, points[0]

    def _model_setting(self, names: tuple[str, ...]) -> Model:
        further = [name for name in names if name not in self.names]
        if not further:
            return self
        model = self._with(self.structure.setting(further))
        acted = np.append(self.structure.axes_moving(self.structure.read), np.ones(len(further), bool))
        idle = acted & ~model.structure.axes_moving(model.structure.read) & np.isin(model.names, names)
        if idle.any():
            raise FisherBiasError(
                f"{model.names[idle.argmax()]} has no effect here: no likelihood depends on it, or another of the "
                "values replaces the one that it would set. Leave it out."
            )
        return model

    def _survey_name(self, survey: str | None) -> str:
        if survey is None:
            return self.joint.only_survey("Without `survey=NAME`, this")[0]
        return choice(survey, self.surveys, "survey")


def _own_rank_alone() -> AbstractContextManager[None]:
    """A user's call need not be made by all MPI ranks together."""
    return alone() if mpi.more_than_one_process() else nullcontext()


def no_effect(names: Sequence[str]) -> FisherBiasError:
    """The error for parameters that change nothing."""
    return FisherBiasError(
        f"{', '.join(names)} {'has' if len(names) == 1 else 'have'} no effect on any likelihood. "
        "Is the probe or bin cut away, or is an amplitude that it multiplies zero? Remove the parameter or switch its "
        "model on."
    )
