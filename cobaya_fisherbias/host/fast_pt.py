"""FAST-PT's own terms of TATT from its own kernels, with no Fourier transform made twice."""

from collections.abc import Callable
from typing import Any

import numpy as np
from fastpt import FASTPT
from fastpt.IA.IA_ABD import P_IA_B
from fastpt.IA.IA_ta import P_IA_deltaE2
from fastpt.utils.fastpt_extr import c_window
from scipy import fft

from ..arrays import Array

# Each convolution of two spectra: FAST-PT's kernels, and the factor that its `IA_ta`, `IA_tt` and `IA_mix` apply.
_CONVOLUTIONS = {
    "a00e": ("X_IA_deltaE1", 2),
    "a0e0e": ("X_IA_0E0E", 1),
    "a0b0b": ("X_IA_0B0B", 1),
    "ae2e2": ("X_IA_E", 2),
    "ab2b2": ("X_IA_B", 2),
    "a0e2": ("X_IA_A", 2),
    "d0ee2": ("X_IA_DEE", 2),
    "d0bb2": ("X_IA_DBB", 2),
}
# The terms of the form k³ P(k) ∫ P(q) Z(q/k).
_PROPAGATORS = {"c00e": (P_IA_deltaE2, 2), "b0e2": (P_IA_B, 4)}


class AlignmentTerms:
    """The ten terms on the wavenumbers of a `solver`, which extrapolates and pads, and with this `C_window`.

    FAST-PT transforms anew for each of its 184 summands. They share a few fields, and a few products of two.
    """

    def __init__(self, solver: FASTPT, window: float):
        self._solver, self._size = solver, 2 * solver.N
        fields: dict[tuple, tuple[int, float, Array]] = {}
        pairs: dict[tuple[int, ...], int] = {}
        sums: dict[tuple[int, int], Any] = {}
        k_powers = []

        def field(bias: float, kernel: Array) -> int:
            return fields.setdefault((bias, np.round(kernel[1], 10)), (len(fields), bias, kernel))[0]

        for term, (name, factor) in enumerate(_CONVOLUTIONS.values()):
            weights, powers, *biases = (np.asarray(each, float) for each in getattr(solver, name)[:4])
            *kernels, back = (np.asarray(each, complex) for each in getattr(solver, name)[4:])
            assert np.all(powers == powers[0])
            k_powers.append(factor * solver.k_original ** powers[0])
            for row, weight in enumerate(weights):
                both = tuple(
                    sorted(field(bias[row], kernel[row]) for bias, kernel in zip(biases, kernels, strict=True))
                )
                key = (term, pairs.setdefault(both, len(pairs)))
                sums[key] = sums.get(key, 0) + weight * back[row, solver.l >= 0]
        _, field_biases, field_kernels = map(np.array, zip(*fields.values(), strict=True))
        distinct, self._bias_of_field = np.unique(field_biases, return_inverse=True)
        self._biases, self._k_powers = solver.k_extrap ** -distinct[:, None], np.array(k_powers)
        # All functions are real, so half of each spectrum will do.
        self._kernels = (field_kernels * c_window(solver.m, int(window * solver.N // 2)))[:, solver.m >= 0]
        self._pairs, self._back = np.array(list(pairs)).T, np.array(list(sums.values()))
        terms, self._pair_of_sum = np.array(list(sums)).T
        self._starts = np.flatnonzero(np.diff(terms, prepend=-1))
        self._kept = 2 * solver.id_pad[solver.EK.id_extrap]
        self._propagators = {
            name: factor * _kernel_of(function, solver.k_original) for name, (function, factor) in _PROPAGATORS.items()
        }

    def __call__(self, power: Array) -> dict[str, Array]:
        """The terms by FAST-PT's names, from the linear `power`."""
        solver = self._solver
        biased = np.zeros((len(self._biases), solver.N))
        biased[:, solver.id_pad] = solver.EK.extrap_P_high(solver.EK.extrap_P_low(power)) * self._biases
        modes = fft.rfft(biased, norm="forward")[self._bias_of_field] * self._kernels
        fields = fft.irfft(modes, self._size, norm="forward")
        products = fft.rfft(fields[self._pairs[0]] * fields[self._pairs[1]], norm="forward")
        series = np.add.reduceat(products[self._pair_of_sum] * self._back, self._starts)
        convolved = fft.irfft(series, self._size, norm="forward")[:, self._kept] * self._k_powers
        outside = solver.k_original**3 * power
        propagated = {name: outside * np.convolve(power, each, "valid") for name, each in self._propagators.items()}
        return dict(zip(_CONVOLUTIONS, convolved, strict=True)) | propagated


def _kernel_of(propagator: Callable[[Array, Array], Array], k: Array) -> Array:
    """Z, of length 2 len(k) − 1, from the answers to a spike at either end."""

    def integral(power: Array) -> Array:
        return propagator(k, power) / (k**3 * power)

    spikes = np.eye(len(k))[[-1, 0]]
    above, below = (integral(1 + spike) - integral(np.ones(len(k))) for spike in spikes)
    return np.append(above[:-1], below)
