"""One-loop spectra of the fields in TATT alignments and second-order galaxy bias, from FAST-PT.

Blazek et al. 2019 (arXiv:1708.09247); McDonald & Roy 2009 (arXiv:0902.0991); McEwen et al. 2016
(arXiv:1603.04826). `ta` is the density-weighted tidal field and `tt` the torquing field; `_b` marks B modes.
"""

import warnings
from functools import cache, lru_cache
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ..arrays import Array
from ..cosmology.grids import K_MIN, LN_K_STEP, interpolate_rows

_LN_K = np.linspace(np.log(1e-4), np.log(1e2), 200)
_ALIGNMENT_FIELDS = {"ta", "tt", "ta_b", "tt_b"}
_WINDOW = 0.75  # FAST-PT's C_window
_FINER = 8  # than `_LN_K`: between such nodes a straight line is right to 1e-4


class OneLoop:
    """The one-loop spectra at z = 0, at the wavenumbers `ln_k`. `ln_linear` is ln P_lin(k, 0) on `wavenumbers`."""

    def __init__(self, ln_linear: Array, ln_k: Array):
        self._key, self._shape = ln_linear.tobytes(), ln_k.shape
        ln_k = ln_k.ravel()
        position = (np.clip(ln_k, _LN_K[0], _LN_K[-1]) - _LN_K[0]) * (_FINER / (_LN_K[1] - _LN_K[0]))
        node = np.minimum(position.astype(np.intp), (len(_LN_K) - 1) * _FINER - 1)
        # Far beyond the reach of perturbation theory the spectra fade out, so that no sharp edge rings.
        fade = np.exp(-2 * np.maximum(ln_k - _LN_K[-1], 0))
        self._node, self._above = node, (position - node) * fade
        self._below = fade - self._above

    def __call__(self, fields: tuple[str, str]) -> Array | None:
        """The spectrum of two fields in Mpc³, in the shape of `ln_k`; None if they have none."""
        spectra = _alignments(self._key) if _ALIGNMENT_FIELDS.intersection(fields) else _bias(self._key)
        if (values := spectra.get(fields, spectra.get((fields[1], fields[0])))) is None:
            return None
        return (values.take(self._node) * self._below + values[1:].take(self._node) * self._above).reshape(self._shape)


@cache
def _solver() -> Any:
    from fastpt import FASTPT  # slow to import

    with warnings.catch_warnings(action="ignore"):
        return FASTPT(np.exp(_LN_K), low_extrap=-5, high_extrap=3, n_pad=106, max_cache_size_mb=10)


@cache
def _alignment_terms() -> Any:
    from ..host.fast_pt import AlignmentTerms

    return AlignmentTerms(_solver(), _WINDOW)


@cache
def _refinement() -> Any:
    """The sparse matrix of the cubic from `_LN_K` to nodes that are `_FINER`."""
    position = np.arange((len(_LN_K) - 1) * _FINER + 1)[:, None] / _FINER
    return csr_array(interpolate_rows(np.eye(len(_LN_K)), position.repeat(len(_LN_K), axis=1)))


def _refined(spectra: dict[tuple[str, str], Array]) -> dict[tuple[str, str], Array]:
    fine = _refinement() @ np.column_stack(list(spectra.values()))
    return dict(zip(spectra, fine.T.copy(), strict=True))


def _linear(ln_linear: bytes) -> Array:
    return np.exp(interpolate_rows(np.frombuffer(ln_linear)[None], (_LN_K - np.log(K_MIN)) / LN_K_STEP))


@lru_cache(maxsize=8)
def _alignments(ln_linear: bytes) -> dict[tuple[str, str], Array]:
    terms = _alignment_terms()(_linear(ln_linear))
    spectra = {
        ("matter", "ta"): terms["a00e"] + terms["c00e"],
        ("matter", "tt"): terms["a0e2"] + terms["b0e2"],
        ("ta", "ta"): terms["a0e0e"],
        ("ta", "tt"): terms["d0ee2"],
        ("tt", "tt"): terms["ae2e2"],
        ("ta_b", "ta_b"): terms["a0b0b"],
        ("ta_b", "tt_b"): terms["d0bb2"],
        ("tt_b", "tt_b"): terms["ab2b2"],
    }
    return _refined(spectra)


@lru_cache(maxsize=8)
def _bias(ln_linear: bytes) -> dict[tuple[str, str], Array]:
    """The k → 0 constants are taken out: they are shot noise, which the data have had subtracted."""
    d1d2, d2d2, d1s2, d2s2, s2s2, sigma4, d1p3 = _solver().one_loop_dd_bias_b3nl(_linear(ln_linear), C_window=_WINDOW)[
        2:9
    ]
    spectra = {
        ("matter", "b2"): d1d2 / 2,
        ("matter", "bs"): d1s2 / 2,
        ("matter", "b3nl"): d1p3 / 2,
        ("b2", "b2"): (d2d2 - 2 * sigma4) / 4,
        ("b2", "bs"): (d2s2 - 4 / 3 * sigma4) / 4,
        ("bs", "bs"): (s2s2 - 8 / 9 * sigma4) / 4,
    }
    return _refined(spectra)
