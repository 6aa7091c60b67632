"""The fixed nodes on which everything is computed. They keep the model smooth in its parameters."""

from functools import cache

import numpy as np
from scipy.interpolate import CubicSpline

from ..arrays import Array, read_only

K_MIN = 5e-5  # 1/Mpc, where CAMB's tables start
LN_K_STEP = 0.04  # five nodes a baryon oscillation at k = 0.2/Mpc
_Z_SCALE = 0.4  # nodes are uniform in ln(1 + z/_Z_SCALE)


@cache
def wavenumbers(k_max: float) -> Array:
    """Nodes in 1/Mpc, uniform in ln k, that just reach `k_max`. A shorter grid is the start of a longer one."""
    return K_MIN * np.exp(LN_K_STEP * np.arange(np.ceil(np.log(k_max / K_MIN) / LN_K_STEP) + 1))


def onto_wavenumbers(k: Array, values: Array, nodes: Array) -> Array:
    """`values` (..., k) splined in ln k onto `nodes`. A theory code's own grid moves with the cosmology.

    Below the first k they are continued in a straight line.
    """
    if np.array_equal(k[: len(nodes)], nodes):
        return values[..., : len(nodes)]
    spline, ln_nodes, start = CubicSpline(np.log(k), values, axis=-1), np.log(nodes), np.log(k[0])
    if ln_nodes[0] >= start:
        return spline(ln_nodes)
    return spline(np.maximum(ln_nodes, start)) + spline([start], 1) * np.minimum(ln_nodes - start, 0)


class RowInterpolation:
    """Takes row j of any table of `shape` (rows, nodes) at the fractional node numbers `position[..., j]`.

    Cubic between nodes, and linear beyond the two ends. A table of one row serves every position.
    """

    def __init__(self, position: Array, shape: tuple[int, ...]):
        rows, n = shape
        inside = np.minimum(np.maximum(position, 0), n - 1)
        node = np.minimum(np.maximum(inside.astype(np.intp), 1), n - 3)
        self._t, self._beyond = inside - node, position - inside
        self._index = node + (np.arange(rows) * n - 1)

    def __call__(self, table: Array) -> Array:
        t, beyond, flat = self._t, self._beyond, table.ravel()
        square, constant, linear, values = (flat[offset:].take(self._index) for offset in range(4))
        # The four values become the cubic's coefficients in place, which saves a quarter of the time.
        values -= square
        square += linear
        square *= 0.5
        square -= constant
        linear -= constant
        values -= 3 * linear
        values *= 1 / 6
        linear -= square + values
        for coefficient in (square, linear, constant):
            values *= t
            values += coefficient
        if beyond.any():
            values += beyond * np.where(beyond > 0, table[:, -1] - table[:, -2], table[:, 1] - table[:, 0])
        return values


def interpolate_rows(table: Array, position: Array) -> Array:
    """`RowInterpolation` of one table."""
    return RowInterpolation(position, table.shape)(table)


class RedshiftGrid:
    """Midpoint nodes `z` with weights `dz` for line-of-sight integrals, and the coarser `z_power` of P(k, z)."""

    def __init__(self, z_max: float, size: int, power_size: int = 4):
        u = np.linspace(0, np.log1p(z_max / _Z_SCALE), size + 1)
        self.edges = _Z_SCALE * np.expm1(u)
        self.z = _Z_SCALE * np.expm1((u[1:] + u[:-1]) / 2)
        self.dz = (self.z + _Z_SCALE) * u[1]
        knots = np.linspace(0, np.log1p(z_max), power_size)
        self.z_power = np.expm1(knots)
        spline = CubicSpline(knots, np.eye(power_size))
        self.to_nodes = spline(np.log1p(self.z))
        self.to_slopes = spline(np.log1p(self.z), 1)  # d/d ln(1 + z)
        read_only(self.z)
