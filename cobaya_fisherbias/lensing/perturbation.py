"""One-loop spectra of the fields in TATT alignments and second-order galaxy bias, from FAST-PT.

Blazek et al. 2019 (arXiv:1708.09247); McDonald & Roy 2009 (arXiv:0902.0991); McEwen et al. 2016
(arXiv:1603.04826). `ta` is the density-weighted tidal field and `tt` the torquing field; `_b` marks B modes.
"""

import warnings
from functools import cache, lru_cache
from typing import Any

import numpy as np

from ..arrays import Array
from ..cosmology.grids import K_MIN, LN_K_STEP, RowInterpolation, interpolate_rows

_LN_K = np.linspace(np.log(1e-4), np.log(1e2), 200)
_ALIGNMENT_FIELDS = {"ta", "tt", "ta_b", "tt_b"}
_FILTER = {"C_window": 0.75}


class OneLoop:
    """The one-loop spectra at z = 0, at the wavenumbers `ln_k`. `ln_linear` is ln P_lin(k, 0) on `wavenumbers`."""

    def __init__(self, ln_linear: Array, ln_k: Array):
        self._key = ln_linear.tobytes()
        inside = np.clip(ln_k, _LN_K[0], _LN_K[-1])
        self._at_k = RowInterpolation((inside - _LN_K[0]) / (_LN_K[1] - _LN_K[0]), (1, len(_LN_K)))
        # Far beyond the reach of perturbation theory the spectra fade out, so that no sharp edge rings.
        self._fade = np.exp(-2 * np.maximum(ln_k - _LN_K[-1], 0))

    def __call__(self, fields: tuple[str, str]) -> Array | None:
        """The spectrum of two fields in Mpc³, in the shape of `ln_k`; None if they have none."""
        spectra = _alignments(self._key) if _ALIGNMENT_FIELDS.intersection(fields) else _bias(self._key)
        values = spectra.get(fields, spectra.get((fields[1], fields[0])))
        return None if values is None else self._at_k(values[None]) * self._fade


@cache
def _solver() -> Any:
    from ..host.fast_pt import SummedFASTPT

    with warnings.catch_warnings(action="ignore"):
        return SummedFASTPT(np.exp(_LN_K), low_extrap=-5, high_extrap=3, n_pad=106, max_cache_size_mb=10)


def _linear(ln_linear: bytes) -> Array:
    return np.exp(interpolate_rows(np.frombuffer(ln_linear)[None], (_LN_K - np.log(K_MIN)) / LN_K_STEP))


@lru_cache(maxsize=8)
def _alignments(ln_linear: bytes) -> dict[tuple[str, str], Array]:
    power, solver = _linear(ln_linear), _solver()
    a00e, c00e, a0e0e, a0b0b = solver.IA_ta(power, **_FILTER)
    ae2e2, ab2b2 = solver.IA_tt(power, **_FILTER)
    a0e2, b0e2, d0ee2, d0bb2 = solver.IA_mix(power, **_FILTER)
    return {
        ("matter", "ta"): a00e + c00e,
        ("matter", "tt"): a0e2 + b0e2,
        ("ta", "ta"): a0e0e,
        ("ta", "tt"): d0ee2,
        ("tt", "tt"): ae2e2,
        ("ta_b", "ta_b"): a0b0b,
        ("ta_b", "tt_b"): d0bb2,
        ("tt_b", "tt_b"): ab2b2,
    }


@lru_cache(maxsize=8)
def _bias(ln_linear: bytes) -> dict[tuple[str, str], Array]:
    """The k → 0 constants are taken out: they are shot noise, which the data have had subtracted."""
    d1d2, d2d2, d1s2, d2s2, s2s2, sigma4, d1p3 = _solver().one_loop_dd_bias_b3nl(_linear(ln_linear), **_FILTER)[2:9]
    return {
        ("matter", "b2"): d1d2 / 2,
        ("matter", "bs"): d1s2 / 2,
        ("matter", "b3nl"): d1p3 / 2,
        ("b2", "b2"): (d2d2 - 2 * sigma4) / 4,
        ("b2", "bs"): (d2s2 - 4 / 3 * sigma4) / 4,
        ("bs", "bs"): (s2s2 - 8 / 9 * sigma4) / 4,
    }
