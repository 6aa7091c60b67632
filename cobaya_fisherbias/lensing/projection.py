"""Angular spectra of all pairs at once: the one projection behind likelihood, mock and covariance."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, product

import numpy as np
from scipy.fft import next_fast_len

from ..arrays import Array
from ..cosmology.grids import RedshiftGrid
from .batches import distinct_rows
from .geometry import Geometry
from .kernels import Kernels
from .nonlimber import NonLimber
from .tracers import Tracer, convergence_factor

_WITH_B_MODES = ("ta", "tt")
# Products of kernels formed at a time. So many numbers stay in the processor's cache.
_BLOCK = 32_768


@dataclass(frozen=True, eq=False)
class Spectra:
    """C_ℓ of `e_modes` and, under TATT, of `b_modes`, each of shape (rows, ℓ).

    `index` (points, pairs) is the row of each pair at each point of the batch.
    """

    e_modes: Array
    b_modes: Array | None
    index: Array


class Projection:
    """C_ℓ^ab = Σ_fields ∫ dχ/f_K² W_a W_b P((ℓ + ½)/f_K, z), as one matrix product a pair of fields.

    `pairs` (pairs, 2) numbers the bins through all `tracers`.
    """

    def __init__(
        self,
        grid: RedshiftGrid,
        tracers: Sequence[Tracer],
        pairs: Array,
        ell: Array,
        *,
        limber: bool,
        accuracy: float = 1.0,
    ):
        self.tracers, self.pairs, self.ell = tracers, pairs, ell
        prefactors = np.array([tracer.prefactor(ell) for tracer in tracers for _ in tracer.bins])
        self.spin_factor = prefactors[pairs].prod(axis=1)
        self._convergence_factor = convergence_factor(ell)
        self.non_limber = None
        if not limber:
            size = 2 * next_fast_len(2 * len(grid.z), real=True)
            is_lens = np.array([tracer.kind == "lens" for tracer in tracers for _ in tracer.bins])
            self.non_limber = NonLimber(ell, pairs, is_lens, size, accuracy)

    def spectra(self, geometry: Geometry, matter: Array, kernels: Sequence[Kernels], base: int = 0) -> Spectra:
        """The spectra of a batch, from the `kernels` of each tracer.

        `matter` is `geometry.matter`, or the weights of a changed power spectrum. A pair whose kernels are those of
        the point `base` is computed once.
        """
        fields, carried, rows = _joined(kernels)
        table = rows[:, self.pairs]
        point, pair, index = distinct_rows(table, base)
        first, second = table[point, pair].T
        e_modes = _integrals(fields["matter"], first, fields["matter"], second, matter)
        b_modes = np.zeros_like(e_modes) if fields.keys() & _WITH_B_MODES else None
        for left, right in product(fields, repeat=2):
            if left == right == "matter":
                continue
            both = np.flatnonzero(carried[left][first] & carried[right][second])
            sides = (fields[left], first[both], fields[right], second[both])
            # Magnification is lensing by matter, with a prefactor of its own.
            names = (left.replace("mag", "matter"), right.replace("mag", "matter"))
            weights = matter if names == ("matter", "matter") else geometry.one_loop(names)
            if weights is not None:
                e_modes[both] += _integrals(*sides, weights) * self._convergence_factor ** (left, right).count("mag")
            if b_modes is not None and left in _WITH_B_MODES and right in _WITH_B_MODES:
                b_modes[both] += _integrals(*sides, np.asarray(geometry.one_loop((f"{left}_b", f"{right}_b"))))
        spin = self.spin_factor[pair]
        spectra = Spectra(e_modes * spin, None if b_modes is None else b_modes * spin, index)
        return self._beyond_limber(spectra, geometry, fields, kernels, rows) if self.non_limber else spectra

    def _beyond_limber(
        self, spectra: Spectra, geometry: Geometry, fields: dict[str, Array], kernels: Sequence[Kernels], rows: Array
    ) -> Spectra:
        assert self.non_limber is not None
        shares, e_modes = np.concatenate([each.shares for each in kernels]), spectra.e_modes[spectra.index]
        for at_point, own in zip(e_modes, rows, strict=True):
            linear = {name: kernel[own] for name, kernel in fields.items() if name in ("matter", "mag")}
            at_point += self.non_limber(geometry, linear, shares[own])
        b_modes = None if spectra.b_modes is None else spectra.b_modes[spectra.index.ravel()]
        index = np.arange(spectra.index.size).reshape(spectra.index.shape)
        return Spectra(e_modes.reshape(-1, len(self.ell)), b_modes, index)


def _joined(kernels: Sequence[Kernels]) -> tuple[dict[str, Array], dict[str, Array], Array]:
    """The rows of all tracers by field, the masks of those that carry each field, and the row of each bin at each
    point, shape (points, bins).
    """
    sizes = [len(each.shares) for each in kernels]
    names = dict.fromkeys(name for each in kernels for name in each.fields)
    fields = {
        name: np.concatenate([each.fields[name] if name in each.fields else 0 * each.shares for each in kernels])
        for name in names
    }
    # Every row carries matter, so the masks are needed only beside other fields.
    carried = {name: np.repeat([name in each.fields for each in kernels], sizes) for name in names if len(names) > 1}
    starts = accumulate(sizes, initial=0)
    return (
        fields,
        carried,
        np.concatenate([each.index + start for each, start in zip(kernels, starts, strict=False)], axis=1),
    )


def _integrals(left: Array, left_rows: Array, right: Array, right_rows: Array, weights: Array) -> Array:
    """Σ over the nodes of left × right × `weights` (ℓ, nodes), for each pair of rows; shape (pairs of rows, ℓ)."""
    sums, step = np.empty((len(left_rows), len(weights))), max(_BLOCK // left.shape[1], 16)
    for start in range(0, len(sums), step):
        block = slice(start, start + step)
        products = left.take(left_rows[block], axis=0)
        products *= right.take(right_rows[block], axis=0)
        np.matmul(products, weights.T, out=sums[block])
    return sums
