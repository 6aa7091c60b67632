"""Power spectra without a Boltzmann code: the table's linear power, and a non-linear model on top of it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .chebyshev import Nodes
from .halofit import takahashi
from .hmcode import mead2016, mead2020, mead2020_feedback
from .linear import LinearPower, Times
from .universes import Universes
from .variances import K

# By CAMB's names. For its others, Takahashi's is only a first guess.
MODELS: dict[str, Callable[[LinearPower, int], Array]] = {
    "takahashi": takahashi,
    "mead": mead2016,
    "mead2016": mead2016,
    "mead2020": mead2020,
    "mead2020_feedback": mead2020_feedback,
}
# The spectra are computed at so many times, plus so many for each e-fold of expansion, and interpolated to about 0.1%.
_LEAST_TIMES, _TIMES_PER_E_FOLD = 5, 3


class Spectra(NamedTuple):
    """ln P in Mpc³, `non_linear` and `linear`, each (batch, z, k); ln σ8 and f = d ln σ8/d ln a, each (batch, z); and
    σ8 today and As, each (batch, 1).
    """

    non_linear: Array
    linear: Array
    ln_sigma8: Array
    growth_rate: Array
    sigma8_today: Array
    amplitude: Array


class Baseline:
    """The spectra of all matter at redshifts `z`, and at the first `size` of `wavenumbers`.

    `version` is one of CAMB's `halofit_version`s.
    """

    def __init__(self, z: Array, size: int, version: str):
        ln_span = np.log1p(max(z.max(), 1.0))
        nodes = Nodes(0, ln_span, round(_LEAST_TIMES + _TIMES_PER_E_FOLD * ln_span))
        self._times, self._to_z = Times(np.expm1(nodes.x)), nodes.values_at(np.log1p(z))
        self._to_rate = -self._to_z @ nodes.derivative()
        self._size, self._model = min(size, len(K)), MODELS.get(version, takahashi)
        # Beyond the last of `K` the spectra stay as they are there.
        self._columns = slice(None) if size <= len(K) else np.minimum(np.arange(size), len(K) - 1)
        self._ln_volume = np.log(2 * np.pi**2 / K[: self._size] ** 3)

    def __call__(self, universes: Universes) -> Spectra:
        linear = LinearPower(universes, self._times)
        ln_sigma8 = np.log(linear.sigma8[:, :, 0])
        return Spectra(
            self._ln_power(self._model(linear, self._size)),
            self._ln_power(linear.power[:, :, : self._size]),
            ln_sigma8 @ self._to_z.T,
            ln_sigma8 @ self._to_rate.T,
            linear.sigma8[:, 0],
            linear.amplitude,
        )

    def _ln_power(self, dimensionless: Array) -> Array:
        return (self._to_z @ (np.log(dimensionless) + self._ln_volume))[:, :, self._columns]
