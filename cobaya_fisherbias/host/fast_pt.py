"""FAST-PT, with the terms of each tensor integral summed before the inverse transform and not after."""

from functools import cached_property
from typing import Any

import numpy as np
from fastpt import FASTPT
from fastpt.utils.fastpt_extr import c_window
from scipy import fft

from ..arrays import Array


class SummedFASTPT(FASTPT):
    """Gives FAST-PT's own results from its own kernels. TATT takes 8 inverse transforms here, and 184 there."""

    @cached_property
    def _grouped(self) -> dict[int, tuple[Array, ...]]:
        return {}

    def _groups(self, kernels: tuple[Array, ...]) -> tuple[Array, ...]:
        """Terms that share their convolution, merged."""
        if id(kernels) not in self._grouped:
            factor, power, nu1, nu2 = (np.asarray(each, float) for each in kernels[:4])
            g1, g2, h = (np.asarray(each, complex) for each in kernels[4:])
            assert np.all(power == power[0])
            keys = np.column_stack([nu1, nu2, g1[:, 1].real, g2[:, 1].real])
            _, first, group = np.unique(keys, axis=0, return_index=True, return_inverse=True)
            summed = np.array([factor[group == index] @ h[group == index] for index in range(len(first))])
            biases = self.k_extrap ** -np.stack([nu1[first], nu2[first]])[:, :, None]
            self._grouped[id(kernels)] = (biases, np.stack([g1[first], g2[first]]), summed, self.k_final ** power[0])
        return self._grouped[id(kernels)]

    def J_k_tensor(
        self, P: Array, X: tuple[Array, ...], P_window: Any = None, C_window: Any = None
    ) -> tuple[Array, None]:
        biases, gammas, summed, k_power = self._groups(X)
        biased = np.zeros((*biases.shape[:2], self.N))
        biased[:, :, self.id_pad] = self.EK.extrap_P_high(self.EK.extrap_P_low(P)) * biases
        half = fft.rfft(biased) / self.N
        modes = np.concatenate([half[:, :, :0:-1].conj(), half], axis=2) * c_window(self.m, int(C_window * self.N // 2))
        left, right = fft.fft(modes * gammas, fft.next_fast_len(self.n_l))
        series = np.sum(fft.ifft(left * right)[:, : self.n_l] * summed, axis=0)
        values = fft.ifft(np.concatenate([series[self.l >= 0][:-1], series[self.l < 0]]), norm="forward")
        return (values[::2].real * k_power)[self.id_pad], None
