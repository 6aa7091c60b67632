"""From parameter values to radial kernels: a tracer's n(z) and its response to each field, after all effects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array, read_only
from ..cosmology.grids import RedshiftGrid
from ..errors import FisherBiasError
from .batches import distinct_rows
from .effect import Bins, Effect, EffectError, RadialBins, call_hook, defines, run_hook
from .galaxies import Galaxies, shares_between
from .geometry import Geometry
from .tracers import Tracer

# A bin has left the grid if less than the first share of its galaxies lies below the top, or more than the second
# below z = 0.
_LEAST_INSIDE, _MOST_DROPPED = 0.999, 0.9
# Effects on n(z) see further nodes above the grid, so that galaxies which they put there are noticed. The nodes are
# close enough for a peak of width 0.02, and reach beyond any galaxy that a survey holds.
_BEYOND_STEP, _BEYOND_TOP = 0.05, 10.0


@dataclass(frozen=True, eq=False)
class Kernels:
    """One tracer's kernels in a batch: `fields` in 1/Mpc by name and `shares` of galaxies, each (rows, nodes).

    `index` (points, bins) is the row of each bin at each point. A field that is switched off is left out.
    """

    fields: Mapping[str, Array]
    shares: Array
    index: Array


class _Columns:
    """Where the parameters of some `effects` stand in a table of values, for each of a tracer's bins."""

    def __init__(self, effects: Sequence[Effect], n_bins: int, names: Sequence[str]):
        parameters = [each for effect in effects for each in effect.parameters]
        self.names = [each.name for each in parameters]
        places = [np.broadcast_to([names.index(name) for name in each.names(n_bins)], n_bins) for each in parameters]
        self.places = np.array(places, np.intp).reshape(len(parameters), n_bins).T

    def by_name(self, rows: Array) -> dict[str, Array]:
        """The columns of `rows` (rows, parameters), each of shape (rows, 1)."""
        return dict(zip(self.names, rows.T[:, :, None], strict=True))


class Redshifts:
    """The n(z) of a sample under `effects`. `names` are those of the columns of the values that it is called with."""

    def __init__(self, galaxies: Galaxies, grid: RedshiftGrid, effects: Sequence[Effect], names: Sequence[str]):
        self.galaxies, self._grid = galaxies, grid
        self._remapping = [each for each in effects if defines(each, "remap")]
        self._reshaping = [each for each in effects if defines(each, "redshifts")]
        self._columns = _Columns(effects, len(galaxies.means), names)
        self._latest: tuple[bytes, Array] = (b"", np.zeros(0))

    def __call__(self, values: Array, base: int) -> tuple[Array, Array]:
        """n dz at the nodes, shape (rows, nodes), and the row of each bin at each point, shape (points, bins)."""
        table = values[:, self._columns.places]
        point, item, index = distinct_rows(table, base)
        rows = table[0] if len(table) == 1 else table[point, item]
        # Most steps of a derivative or a fit leave the redshifts as they are.
        if (key := item.tobytes() + rows.tobytes()) != self._latest[0]:
            self._latest = key, read_only(self._shares(item, self._columns.by_name(rows)))
        return self._latest[1], index

    def _shares(self, item: Array, p: Mapping[str, Array]) -> Array:
        grid = self._grid
        bins = Bins(grid.z, item[:, None] + 1, self.galaxies.means[item, None])
        z = np.broadcast_to(grid.edges, (len(item), len(grid.edges)))
        # A remapping goes from true redshifts back to given ones, so the last effect is undone first.
        for effect in reversed(self._remapping):
            z = run_hook(effect, "remap", z, bins, p)
        cumulative = self.galaxies.cumulative(item, z)
        if cumulative[:, -1].min() < _LEAST_INSIDE or cumulative[:, 0].max() > _MOST_DROPPED:
            raise self._off_the_grid(int(np.argmin(cumulative[:, -1] - cumulative[:, 0])), bins, p)
        shares = shares_between(cumulative)
        return self._reshaped(shares, bins, p) if self._reshaping else shares

    def _reshaped(self, shares: Array, bins: Bins, p: Mapping[str, Array]) -> Array:
        grid, size = self._grid, len(self._grid.z)
        beyond = np.arange(grid.edges[-1] + _BEYOND_STEP / 2, _BEYOND_TOP, _BEYOND_STEP)
        wider = replace(bins, z=read_only(np.append(grid.z, beyond)))
        for effect in self._reshaping:
            n = run_hook(effect, "redshifts", read_only(np.pad(shares / grid.dz, [(0, 0), (0, len(beyond))])), wider, p)
            inside, lost = n[:, :size] @ grid.dz, np.abs(n[:, size:]).sum(axis=1) * _BEYOND_STEP
            if (cut_off := lost > (1 - _LEAST_INSIDE) * inside).any():
                raise self._off_the_grid(int(cut_off.argmax()), bins, p)
            shares = n[:, :size] * grid.dz / inside[:, None]
        return shares

    def _off_the_grid(self, row: int, bins: Bins, p: Mapping[str, Array]) -> FisherBiasError:
        values = ", ".join(f"{name} = {column[row, 0]:g}" for name, column in p.items())
        return FisherBiasError(
            f"The photo-z model, with {values}, moves galaxies of the bin at z = {bins.mean[row, 0]:.2f} out of "
            f"0 < z < {self._grid.edges[-1]:.2f}. Narrow the priors of its parameters, or raise TwoPoint's `z_max`."
        )


class Response:
    """The kernels of a `tracer` under `effects`. `names` are those of the columns of the values."""

    def __init__(self, tracer: Tracer, redshifts: Redshifts, effects: Sequence[Effect], names: Sequence[str]):
        self.tracer, self.redshifts, self._effects = tracer, redshifts, effects
        self._columns = _Columns(effects, len(tracer.bins), names)
        self._latest: tuple[RadialBins, Array] | None = None

    def __call__(self, geometry: Geometry, values: Array, base: int) -> Kernels:
        """The kernels at `values` (points, names). What does not differ from the point `base` is computed once."""
        shares, row_of_shares = self.redshifts(values, base)
        if len(values) == 1:
            item, index, rows = row_of_shares[0], row_of_shares, values[0][self._columns.places]
        else:
            table = np.concatenate([values[:, self._columns.places], row_of_shares[:, :, None]], axis=2)
            point, item, index = distinct_rows(table, base)
            rows = table[point, item, :-1]
            if len(point) > len(shares):
                shares = read_only(shares[row_of_shares[point, item]])
        bins, kernel = self._before_effects(geometry, shares, item)
        p = self._columns.by_name(rows)
        fields: Mapping[str, Array] = {"matter": kernel}
        for effect in self._effects:
            fields = call_hook(effect, "kernels", fields, bins, p)
            _require_fields(effect, fields, self.tracer.fields, shares.shape)
        return Kernels(fields, shares, index)

    def _before_effects(self, geometry: Geometry, shares: Array, item: Array) -> tuple[RadialBins, Array]:
        """The bins `item`, and the tracer's own kernel. Most nuisance parameters leave both as they were."""
        latest = self._latest
        if latest is None or latest[0].geometry is not geometry or latest[0].shares is not shares:
            density, mean = read_only(shares / geometry.dchi), read_only(self.redshifts.galaxies.means[item, None])
            bins = RadialBins(geometry.grid.z, read_only(item[:, None] + 1), mean, shares, density, geometry)
            self._latest = latest = bins, read_only(self.tracer.kernel(bins))
        return latest


def _require_fields(effect: Effect, fields: object, known: Sequence[str], shape: tuple[int, ...]) -> None:
    if isinstance(fields, dict) and "matter" in fields:
        for name, kernel in fields.items():
            if name not in known or not isinstance(kernel, np.ndarray) or kernel.shape != shape:
                break
        else:
            return
    raise EffectError(
        f"{effect.name}.kernels must return a dictionary of arrays of shape {shape}, under `matter` and any of "
        f"{', '.join(known[1:])}."
    )
