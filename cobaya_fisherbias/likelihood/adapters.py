"""Any Cobaya likelihood as a vector with a covariance, where it has one.

A likelihood takes part through three methods: `get_model_vector()`, at the point last evaluated, `get_data_vector()`
and `get_covariance()`. Cobaya's own BAO, supernova and DES likelihoods have adapters. All others, and any that sets
`fisherbias_vector = False`, take part through the Hessian of their log-likelihood.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError
from ..host.likelihoods import Adapter, cobaya_adapter
from ..inference.blocks import Block
from ..inputs.surveys import SurveyLikelihood
from ..survey.covariance import Covariance, Whitener

_PROTOCOL = ("get_model_vector", "get_data_vector", "get_covariance")
_OPT_OUT = "set `fisherbias_vector = False` in its class, and it takes part through the Hessian of its log-likelihood"
# A change of χ² must be the likelihood's own to within an amount that moves no result, plus the share of χ² itself that
# a likelihood in single precision loses to rounding.
_CHI2_TOLERANCE, _CHI2_ROUNDING = 0.01, 1e-4


def data_block(like: Any) -> Block | None:
    """Somebody else's likelihood's data and whitening; None if it has no vector."""
    adapter = _adapter(like)
    return adapter.block() if adapter else None


def model_reader(like: Any) -> Callable[[], Array] | None:
    """A function that returns the likelihood's model vector at the point last evaluated; None if it has none."""
    adapter = _adapter(like)
    return _VerifiedReader(like, adapter) if adapter else None


def follows_protocol(like: Any) -> bool:
    """Whether this is somebody else's likelihood with a model vector of its own making."""
    return not isinstance(like, SurveyLikelihood) and callable(getattr(like, "get_model_vector", None))


def _adapter(like: Any) -> Adapter | None:
    if not getattr(like, "fisherbias_vector", True):
        return None
    present = [name for name in _PROTOCOL if callable(getattr(like, name, None))]
    if len(present) == len(_PROTOCOL):
        return Adapter(lambda: _protocol_block(like), lambda: like.get_model_vector)
    # Methods for the data and the covariance are common in likelihoods that know nothing of us.
    if "get_model_vector" in present:
        missing = [name for name in _PROTOCOL if name not in present]
        raise FisherBiasError(
            f"{like.get_name()} has {'() and '.join(present)}(), but not {'() or '.join(missing)}(). A vector needs "
            f"all three. Add what is missing, or {_OPT_OUT}."
        )
    return cobaya_adapter(like)


def survey_block(like: Any) -> Block:
    """The data and whitening of one of our own likelihoods."""
    measurement = like.measurement
    variance = np.sum([part.diagonal() for part in measurement.parts.values()], axis=0)
    return Block(measurement.data, measurement.whiten, np.sqrt(variance), like.get_covariance)


def _protocol_block(like: Any) -> Block:
    data, covariance = np.asarray(like.get_data_vector(), float), np.asarray(like.get_covariance(), float)
    if data.ndim != 1 or covariance.shape != (len(data), len(data)):
        raise FisherBiasError(
            f"{like.get_name()}: get_data_vector() has shape {data.shape} and get_covariance() {covariance.shape}; "
            "expected (n,) and (n, n)."
        )
    return Block(
        data,
        Whitener(Covariance.from_dense(covariance), like.get_name()),
        np.sqrt(covariance.diagonal()),
        covariance.copy,
    )


class _VerifiedReader:
    """Reads the model vector, and stops if its χ² and the likelihood's own −2 ln L differ by more than a constant."""

    def __init__(self, like: Any, adapter: Adapter):
        self._like, self._adapter, self._read = like, adapter, adapter.reader()
        self._first: tuple[float, float] | None = None

    @cached_property
    def _block(self) -> Block:
        return self._adapter.block()

    def __call__(self) -> Array:
        vector, data = np.asarray(self._read(), float), self._block.data
        if vector.shape != data.shape:
            raise FisherBiasError(
                f"{self._like.get_name()}: get_model_vector() has shape {vector.shape}, but the data have {data.shape}."
            )
        if np.isfinite(vector).all():
            residual = self._block.whiten(vector - data)
            self._verify(float(residual @ residual), -2 * self._like.current_logp)
        return vector

    def _verify(self, of_vector: float, own: float) -> None:
        self._first = self._first or (of_vector, own)
        first_of_vector, first_own = self._first
        change, own_change = of_vector - first_of_vector, own - first_own
        if abs(change - own_change) > _CHI2_TOLERANCE + _CHI2_ROUNDING * max(of_vector, first_of_vector):
            raise FisherBiasError(
                f"{self._like.get_name()} is not the Gaussian of its vector and covariance: between two points its "
                f"−2 ln L changes by {own_change:.5g}, and their χ² by {change:.5g}. Make them agree, with any prior "
                f"moved to the input, or {_OPT_OUT}."
            )
