"""The model vector of a data set: tracers and effects, then the projection, then the statistics."""

from collections.abc import Collection, Mapping, Sequence
from copy import copy
from functools import cached_property, lru_cache, partial

import numpy as np

from ..arrays import Array, read_only, values_of
from ..cosmology.tables import Cosmology
from ..parameters import Parameter
from ..survey.dataset import Dataset
from ..survey.redshifts import RedshiftBin
from .batch_check import check_batches
from .batches import typical_point
from .effect import Effect, EffectError, check_effect, defines, is_ours, run_hook
from .effects import FIRST, LAST
from .effects.photo_z import LensPhotoZ
from .galaxies import Galaxies, choose_grid
from .geometry import Geometry
from .kernels import Kernels, Redshifts, Response
from .projection import Projection, Spectra
from .tracers import TRACERS, Tracer
from .transform import Transform

# Shear alone needs more than Limber's approximation only in spectra below this multipole.
_SHEAR_LIMBER_ELL = 50
# Points computed at a time: enough to share out the cost of Python, and few enough to need little memory.
_CHUNK = 64


class TwoPointModel:
    """Maps a `Cosmology` on `grid` and the values of the effects' parameters to the data set's points.

    `parameters` holds the record of each parameter by name, with those of each bin apart. `added` are the effects
    beyond those that every survey has.
    """

    def __init__(
        self,
        dataset: Dataset,
        *,
        limber: bool = False,
        lens_is_source: bool = False,
        accuracy: float = 1.0,
        z_max: float | None = None,
    ):
        self.layout, self._accuracy, self._lens_is_source = dataset.layout, accuracy, lens_is_source
        in_use = [tracer for tracer in TRACERS if tracer.kind in self.layout.kinds]
        self.tracers = {tracer.kind: tracer(dataset.samples[tracer.kind]) for tracer in in_use}
        large_scales = not self.layout.real and self.layout.scale.min() < _SHEAR_LIMBER_ELL
        self._limber = limber or ("lens" not in self.tracers and not large_scales)
        self.grid = choose_grid(list(self.tracers.values()), accuracy, z_max)
        self.transform = Transform(self.layout, {kind: len(t.bins) for kind, t in self.tracers.items()}, accuracy)
        self.projection = self._projection(self.transform.pairs)
        self.geometry = lru_cache(maxsize=4)(lambda cosmology: Geometry(cosmology, self.grid, self.transform.ell))
        self._galaxies = _galaxies_of(self.tracers)
        self._set_effects(())

    def bins(self, kind: str) -> tuple[RedshiftBin, ...]:
        """The redshift bins of one kind of tracer; none if the data do not use it."""
        return self.tracers[kind].bins if kind in self.tracers else ()

    def tracer_of(self, effect: Effect) -> str | None:
        """The kind of tracer whose bins an effect's parameters go by; None if the data use none that it acts on."""
        if effect.tracer in self.tracers:
            return effect.tracer
        return "lens" if self._also_moves_lenses(effect) and "lens" in self.tracers else None

    def with_effects(self, effects: Sequence[Effect]) -> TwoPointModel:
        """The same model with these as its `added` effects. It shares this one's tables."""
        for effect in effects:
            check_effect(effect)
            if effect.tracer and not self.tracer_of(effect):
                raise EffectError(f"{effect.name} acts on {effect.tracer} bins, and the data use none. Remove it.")
        other = copy(self)
        other._set_effects(tuple(effects))
        return other

    def needs_linear_power(self, given: Collection[str]) -> bool:
        """Whether the cosmology must hold the linear power, if the parameters `given` may differ from neutral."""
        by_effects = any(defines(effect, "kernel", "kernels", "power") for effect in self._foreign)
        return not self._limber or by_effects or any(self.parameters[name].one_loop for name in given)

    def table(self, points: Sequence[Mapping[str, float]]) -> Array:
        """Named values as an array (points, parameters). What a point leaves out is neutral."""
        return np.array([self._in_order({**self.neutral, **point}) for point in points], float)

    def vectors(self, cosmology: Cosmology, values: Array) -> Array:
        """The model's points in the data set's order, shape (batch, points), at `values` (batch, parameters)."""
        if not self._is_checked:
            self._check_batches(cosmology, values[0])
        return self._vectors(cosmology, values)

    def _check_batches(self, cosmology: Cosmology, point: Array) -> None:
        # The first parameter is a photo-z shift, which gives even an effect without parameters several rows a bin.
        names = list(self.parameters)
        varied = [names[0], *(n for e in self._foreign for each in e.parameters for n in self.names_of(e, each))]
        columns, records = [names.index(name) for name in varied], [self.parameters[name] for name in varied]
        effects = " and ".join(effect.name for effect in self._foreign)
        check_batches(partial(self._vectors, cosmology), point, columns, records, effects)
        self._is_checked = True

    def _vectors(self, cosmology: Cosmology, values: Array) -> Array:
        geometry = self.geometry(cosmology)
        if len(values) == 1 or (len(values) <= _CHUNK and not self._on_power):
            vectors = self.transform(self._spectra(self.projection, geometry, values))
        else:
            vectors = np.empty((len(values), len(self.layout)))
            for rows in self._chunks(values):
                vectors[rows] = self.transform(self._spectra(self.projection, geometry, values[rows]))
        for effect, columns in self._on_vector:
            p = {name: values[:, places] for name, places in columns.items()}
            vectors = run_hook(effect, "vector", vectors, self._points, p)
        return vectors

    def vector(self, cosmology: Cosmology, values: Mapping[str, float]) -> Array:
        """The model's points at one set of named values."""
        return self.vectors(cosmology, self.table([values]))[0]

    def redshifts(self, values: Mapping[str, float]) -> dict[str, Array]:
        """Each kind of tracer's normalised dn/dz at `grid.z`, shape (bins, nodes), at one set of named values."""
        table = self.table([values])
        return {kind: response.redshifts(table, 0)[0] / self.grid.dz for kind, response in self._responses.items()}

    def kernels(self, cosmology: Cosmology, values: Mapping[str, float]) -> dict[str, Kernels]:
        """Each kind of tracer's kernels at one set of named values, one row a bin."""
        geometry, table = self.geometry(cosmology), self.table([values])
        return {kind: response(geometry, table, 0) for kind, response in self._responses.items()}

    def spectra(self, cosmology: Cosmology, values: Mapping[str, float]) -> Spectra:
        """The spectra at `transform.ell`, one row for each of `transform.pairs`."""
        return self._spectra(self.projection, self.geometry(cosmology), self.table([values]))

    def all_spectra(self, cosmology: Cosmology, values: Mapping[str, float]) -> Array:
        """E-mode spectra of every two bins, shape (bins, bins, ℓ)."""
        spectra = self._spectra(self._all_pairs, self.geometry(cosmology), self.table([values])).e_modes
        first, second = self._all_pairs.pairs.T
        matrix = np.empty((second[-1] + 1, second[-1] + 1, spectra.shape[1]))
        matrix[first, second] = matrix[second, first] = spectra
        return matrix

    def _projection(self, pairs: Array) -> Projection:
        tracers, ell = list(self.tracers.values()), self.transform.ell
        return Projection(self.grid, tracers, pairs, ell, limber=self._limber, accuracy=self._accuracy)

    @cached_property
    def _all_pairs(self) -> Projection:
        return self._projection(np.transpose(np.triu_indices(sum(len(each.bins) for each in self.tracers.values()))))

    @cached_property
    def _points(self) -> dict[str, Array]:
        return {name: read_only(column.copy()) for name, column in self.layout.columns().items()}

    def _chunks(self, values: Array) -> list[Array]:
        """The rows of a batch, in groups that share their power spectrum."""
        groups: dict[bytes, list[int]] = {}
        for row, of_power in enumerate(values[:, self._power_columns]):
            groups.setdefault(of_power.tobytes(), []).append(row)
        return [np.array(rows[i : i + _CHUNK]) for rows in groups.values() for i in range(0, len(rows), _CHUNK)]

    def _spectra(self, projection: Projection, geometry: Geometry, values: Array) -> Spectra:
        """The spectra at `values` (batch, parameters), which share their power spectrum."""
        base = typical_point(values)
        matter = self._matter(geometry, tuple(values[0, self._power_columns])) if self._on_power else geometry.matter
        kernels = [response(geometry, values, base) for response in self._responses.values()]
        return projection.spectra(geometry, matter, kernels, base)

    def _changed_matter(self, geometry: Geometry, values: tuple[float, ...]) -> Array:
        """`geometry.matter` after the effects on the power spectrum, whose parameters have these `values`."""
        cosmology, remaining = geometry.cosmology, iter(values)
        power, k, z = np.exp(cosmology.ln_power), cosmology.k.copy(), self.grid.z_power[:, None].copy()
        for effect in self._on_power:
            p = {each.name: next(remaining) for each in effect.parameters if not each.per_bin}
            power = run_hook(effect, "power", power, k, z, cosmology, p)
        with np.errstate(invalid="ignore", divide="ignore"):  # a power that is not positive makes the point fail
            return geometry.weights(np.log(power))

    def _also_moves_lenses(self, effect: Effect) -> bool:
        return self._lens_is_source and effect.tracer == "source" and defines(effect, "remap", "redshifts")

    def _set_effects(self, added: tuple[Effect, ...]) -> None:
        first = [effect() for effect in FIRST if not (self._lens_is_source and effect is LensPhotoZ)]
        every = (*first, *added, *(effect() for effect in LAST))
        self.added, self.effects = added, [each for each in every if not each.tracer or self.tracer_of(each)]
        self._foreign = [each for each in added if not is_ours(each)]
        self._is_checked = not self._foreign
        self.parameters: dict[str, Parameter] = self._declared_parameters()
        self.neutral = {name: float(parameter.neutral) for name, parameter in self.parameters.items()}
        names = list(self.parameters)
        self._in_order = values_of(names)
        self._responses = self._build_responses(names)
        self._on_power = [each for each in self.effects if defines(each, "power")]
        of_power = [each.name for effect in self._on_power for each in effect.parameters if not each.per_bin]
        self._power_columns = np.array([names.index(name) for name in of_power], np.intp)
        self._matter = lru_cache(maxsize=4)(self._changed_matter)
        self._on_vector = [
            (effect, {each.name: [names.index(n) for n in self.names_of(effect, each)] for each in effect.parameters})
            for effect in self.effects
            if defines(effect, "vector")
        ]

    def names_of(self, effect: Effect, parameter: Parameter) -> list[str]:
        """The names of one of an effect's parameters: one, or one a bin."""
        return parameter.names(len(self.bins(self.tracer_of(effect) or "")))

    def _declared_parameters(self) -> dict[str, Parameter]:
        parameters, owners = dict[str, Parameter](), dict[str, Effect]()
        for effect in self.effects:
            for parameter in effect.parameters:
                names = self.names_of(effect, parameter)
                if taken := [name for name in (parameter.name, *names) if name in owners]:
                    raise EffectError(
                        f"{owners[taken[0]].name} and {effect.name} both have a parameter {taken[0]}. Rename one."
                    )
                owners |= dict.fromkeys((parameter.name, *names), effect)
                parameters |= dict.fromkeys(names, parameter)
        return parameters

    def _build_responses(self, names: list[str]) -> dict[str, Response]:
        responses, shared = {}, dict[tuple[int, ...], Redshifts]()
        for kind, tracer in self.tracers.items():
            own = [each for each in self.effects if each.tracer == kind or self._also_moves_lenses(each)]
            on_redshifts = [each for each in own if defines(each, "remap", "redshifts")]
            on_kernels = [each for each in own if each.tracer == kind and defines(each, "kernel", "kernels")]
            # Lenses that are the sources have the same n(z), which is then computed once.
            key = (id(self._galaxies[kind]), *map(id, on_redshifts))
            shared.setdefault(key, Redshifts(self._galaxies[kind], self.grid, on_redshifts, names))
            responses[kind] = Response(tracer, shared[key], on_kernels, names)
        return responses


def _galaxies_of(tracers: Mapping[str, Tracer]) -> dict[str, Galaxies]:
    """Each tracer's table of n(z). Tracers with the same bins share one."""
    keys = {kind: tuple(each.z.tobytes() + each.n.tobytes() for each in t.bins) for kind, t in tracers.items()}
    tables = {key: Galaxies(tracers[kind].bins) for key, kind in {key: kind for kind, key in keys.items()}.items()}
    return {kind: tables[key] for kind, key in keys.items()}
