"""Cobaya's own BAO, supernova and DES likelihoods as vectors, wherever they are Gaussian with a fixed covariance.

They are recognised by where their methods were defined, so that a subclass with a log-likelihood of its own is not.
Importing their classes for `isinstance` would tell less, and takes seconds where numba is installed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from ..inference.blocks import Block, FreeOffsets, precision_block, with_offset_restored

# Cobaya's distance moduli are 5 log10(D_L/Mpc), without this term.
_MODULUS_AT_1_MPC = 25.0


@dataclass(frozen=True)
class Adapter:
    """How to get a likelihood's `block`, and a `reader` of its model vector at the point last evaluated."""

    block: Callable[[], Block]
    reader: Callable[[], Callable[[], Array]]


def cobaya_adapter(like: Any) -> Adapter | None:
    """The adapter of one of Cobaya's likelihoods; None for any other, and for those that are not Gaussian."""
    if _defined_in(type(like).calculate) != "Likelihood":
        return None
    adapters = {"BAO": _bao, "SN": _supernovae, "DES": _des}
    adapt = adapters.get(_defined_in(getattr(like, "logp", None)))
    return adapt(like) if adapt else None


def _defined_in(function: Any) -> str:
    """The name of the class of Cobaya's that defines this function; empty if it is somebody else's."""
    is_cobayas = (getattr(function, "__module__", None) or "").startswith("cobaya.")
    return function.__qualname__.split(".")[0] if is_cobayas else ""


def _bao(like: Any) -> Adapter | None:
    is_tabulated = like.grid_file or like.prob_dist
    if is_tabulated or _defined_in(like.logpdf) != "BAO":
        return None
    points = list(zip(like.data["z"], like.data["observable"], strict=True))

    def distances() -> Array:
        return np.ravel([like.theory_fun(z, observable) for z, observable in points])

    return Adapter(lambda: precision_block(np.asarray(like.data["value"], float), like.invcov), lambda: distances)


def _supernovae(like: Any) -> Adapter | None:
    formula = _defined_in(like.alpha_beta_logp)
    # JLA's covariance depends on its stretch and colour coefficients, which it samples or integrates over.
    if formula not in ("SN", "PantheonPlus", "PantheonPlusShoes") or like.alphabeta_covmat or like.marginalize:
        return None

    def moduli() -> Array:
        distance = (1 + like.zhel) * (1 + like.zcmb) * like.provider.get_angular_diameter_distance(like.zcmb)
        from_redshift = 5 * np.log10(distance) + _MODULUS_AT_1_MPC
        if formula == "PantheonPlusShoes":
            return np.where(like.is_calibrator, like.ceph_dist, from_redshift)
        return from_redshift

    if like.use_abs_mag:
        return Adapter(
            lambda: precision_block(like.mag, like.invcov), lambda: lambda: moduli() + like.provider.get_param("Mb")
        )
    # Pantheon+ and its subclasses marginalise over the absolute magnitude once, in their precision matrix.
    precision = like.invcov if formula == "SN" else with_offset_restored(like.invcov)
    # With `twoscriptmfit`, hosts of low and of high mass have an absolute magnitude each.
    templates = np.column_stack([like.A1, like.A2] if like.twoscriptmfit else [np.ones(len(like.mag))])
    offsets = FreeOffsets(like.mag, precision, templates)
    return Adapter(offsets.block, lambda: lambda: offsets.fitted(moduli()))


def _des(like: Any) -> Adapter | None:
    if _defined_in(type(like).chi_squared) != "DES":
        return None

    def start_recording() -> Callable[[], Array]:
        """The likelihood keeps no model vector, so it is caught on its way into χ²."""
        latest, chi_squared = {}, like.chi_squared

        def recording(theory: Any, return_theory_vector: bool = False) -> Any:
            latest["vector"], chi2 = chi_squared(theory, return_theory_vector=True)
            return (latest["vector"], chi2) if return_theory_vector else chi2

        like.chi_squared = recording
        return lambda: latest["vector"]

    return Adapter(lambda: precision_block(like.data_vector, like.covinv), start_recording)
