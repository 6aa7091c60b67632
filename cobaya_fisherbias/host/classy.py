"""The insides of CLASS and of Cobaya's wrapper of it: how far back its non-linear power reaches.

CLASS has none at a redshift whose non-linear scale lies beyond its linear table, and Cobaya then fails the whole point.
A longer table costs time in proportion, and at a low σ8 none is long enough.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Array
from ..cosmology.resampling import PowerTable, continued_boost

_NON_LINEAR = ("Pk_grid", True, "delta_tot", "delta_tot")
# A table to this many (1 + z)³/Mpc gives halofit's power up to z, for σ8 down to about 0.7.
_REACH = 0.25


def lengthen_table(theory: Any, z_max: float, given: Mapping[str, Any]) -> None:
    """Make CLASS's linear table long enough for `z_max`, unless the `given` extra_args choose its length."""
    if "nonlinear_min_k_max" not in given:
        earlier = theory.extra_args.get("nonlinear_min_k_max", 0)
        theory.extra_args["nonlinear_min_k_max"] = max(_REACH * (1 + z_max) ** 3, earlier)


def continue_non_linear(theory: Any) -> None:
    """Make the wrapper's non-linear `Pk_grid` cover all its redshifts. Any later request undoes this."""
    collector = theory.collectors[_NON_LINEAR]
    theory.collectors[_NON_LINEAR] = collector._replace(
        kwargs=collector.kwargs | {"nonlinear": False}, post=partial(_non_linear, theory)
    )


def _non_linear(theory: Any, linear: Array, k: Array, z: Array) -> PowerTable:
    # At its own nodes this is CLASS's table itself, with the linear power wherever it has no other.
    boost = theory.classy.get_pk_all(k, z) / linear.T
    order = np.argsort(z)
    boost[order] = continued_boost(z[order], boost[order])
    return k, z, boost * linear.T
