"""From a theory code's own tables to ours."""

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.optimize import brentq

from ..arrays import Array
from ..errors import FisherBiasError
from .grids import LN_K_STEP, RedshiftGrid, onto_wavenumbers
from .tables import C_KM_S, Cosmology
from .variances import top_hat

# A table of the power: k in 1/Mpc, z, and P in Mpc³ of shape (z, k).
type PowerTable = tuple[Array, Array, Array]

# Cobaya merges requested redshifts that are this near, and CLASS gets them with six digits.
_SAME_Z = 2e-5
# Below this k, in 1/Mpc, the power is near enough to a power law to be continued as one.
_HIGHEST_K_MIN = 2e-3
# A code may end its table a step short of the k_max that it was asked for.
_LEAST_REACH = 0.9
# f_K/χ differs from 1 by less than this only through the code's interpolation. That is |Ωk| below about 1e-5.
_FLAT = 1e-6
_NO_BOOST = 1e-9  # a non-linear power this near to the linear one at every k is a copy of it
_SAME_DISTANCE = 0.01  # far above the error of a sum over the nodes, and far below a factor h
# The widest steps of a table, in ln k above `_TURNOVER` and in ln(1 + z). CLASS's own are 0.23 and 0.11.
_WIDEST_LN_K, _WIDEST_LN_A, _TURNOVER = 0.3, 0.25, 0.01


def require_covered(table: PowerTable, z_wanted: Array, k_max: float, what: str) -> None:
    """Refuse a table that is malformed, or that lacks the redshifts or wavenumbers asked for."""
    k, z, power = (np.asarray(part) for part in table)
    if power.shape != (z.size, k.size) or np.any(np.diff(k) <= 0):
        raise FisherBiasError(
            f"{what} has shape {power.shape}, for {z.size} redshifts and {k.size} wavenumbers. Expected (k, z, P), "
            "with k rising and P of shape (z, k)."
        )
    if (
        z.min() > _SAME_Z
        or z.max() < z_wanted[-1] * (1 - _SAME_Z)
        or k[0] > _HIGHEST_K_MIN
        or k[-1] < _LEAST_REACH * k_max
    ):
        raise FisherBiasError(
            f"{what} covers z = {z.min():.3g} to {z.max():.3g} and k = {k[0]:.2g} to {k[-1]:.3g}/Mpc, but these data "
            f"need z = 0 to {z_wanted[-1]:.3g} and k = {_HIGHEST_K_MIN:g} to {k_max:g}/Mpc. Extend the theory's range. "
            "With a lower `k_max` for TwoPoint, the power is continued as a power law."
        )
    in_k = np.diff(np.log(k))[(k[1:] > _TURNOVER) & (k[:-1] < k_max)].max()
    ordered = np.sort(z)
    in_z = np.diff(np.log1p(ordered))[ordered[:-1] < z_wanted[-1] * (1 - _SAME_Z)].max()
    if in_k > _WIDEST_LN_K or in_z > _WIDEST_LN_A:
        raise FisherBiasError(
            f"{what} has steps of up to {in_k:.2g} in ln k and {in_z:.2g} in ln(1 + z). Expected at most "
            f"{_WIDEST_LN_K} and {_WIDEST_LN_A}. Make the theory's grid finer."
        )


def ln_power_table(table: PowerTable, z_wanted: Array, nodes: Array) -> Array:
    """ln P, shape (`z_wanted`, `nodes`). The table's own redshifts are picked where it has them, and else splined."""
    k, z, power = (np.asarray(part) for part in table)
    rows = np.abs(z - z_wanted[:, None]).argmin(axis=1)
    if np.all(np.abs(z[rows] - z_wanted) <= _SAME_Z * (1 + z_wanted)):
        return onto_wavenumbers(k, np.log(power[rows]), nodes)
    order = np.argsort(z)
    ln_power = CubicSpline(np.log1p(z[order]), np.log(power[order]))(np.log1p(z_wanted))
    return onto_wavenumbers(k, ln_power, nodes)


def continued_boost(z: Array, boost: Array) -> Array:
    """P/P_lin, shape (`z`, k), with the rows of 1 at the highest `z` replaced by a power law in 1 + z.

    The law goes through the last two rows that differ from 1, and ends where it reaches 1. `z` must rise.
    """
    known = np.count_nonzero(np.abs(boost - 1).max(axis=1) > _NO_BOOST)
    if known < 2:
        return boost  # a universe that is still linear today
    ln_a, (before, last) = np.log1p(z), np.log(boost[known - 2 : known])
    line = last + np.outer(ln_a[known:] - ln_a[known - 1], last - before) / (ln_a[known - 1] - ln_a[known - 2])
    return np.vstack([boost[:known], np.exp(np.clip(line, np.minimum(last, 0), np.maximum(last, 0)))])


def require_consistent(grid: RedshiftGrid, chi: Array, hubble: Array, what: str) -> None:
    """Refuse distances `chi` in Mpc that do not grow as c/H does, with `hubble` as H/c at `grid.z`."""
    ratio = (chi[-1] - chi[0]) / np.trapezoid(1 / hubble, grid.z)
    if abs(ratio - 1) > _SAME_DISTANCE:
        raise FisherBiasError(
            f"The comoving distance of {what} is {ratio:.4g} times the integral of c/H. Expected distances in Mpc, "
            "without h, and H in km/s/Mpc."
        )


def top_hat_sigma(k: Array, ln_power: Array, radius: float) -> Array:
    """σ(R) for each row of `ln_power` (z, k) on `wavenumbers`: σ² = ∫ dlnk k³P/(2π²) [3 j₁(kR)/kR]², with R in Mpc."""
    return np.sqrt(np.exp(ln_power) @ (k**3 * top_hat(k * radius) ** 2) * LN_K_STEP / (2 * np.pi**2))


def linear_sigma8(cosmology: Cosmology) -> float:
    """σ8 today, from the linear power that the cosmology holds."""
    assert cosmology.ln_linear is not None
    return float(top_hat_sigma(cosmology.k, cosmology.ln_linear[:1], 8 / cosmology.h)[0])


def curvature_from(chi: float, transverse: float, hubble_today: float) -> float:
    """Ωk from one radial and its transverse comoving distance in Mpc, and H0 in km/s/Mpc."""
    ratio = transverse / chi
    if abs(ratio - 1) < _FLAT:
        return 0.0

    def missed(curvature: float) -> float:
        """f_K/χ = sin(√K χ)/(√K χ) minus `ratio`, for `curvature` = Kχ²."""
        return float(np.sinc(np.sqrt(complex(curvature)) / np.pi).real) - ratio

    # The ends are a sphere's antipode, and an open universe that is emptier than empty.
    if not missed(np.pi**2) < 0 < missed(-25.0):
        raise FisherBiasError(
            f"The theory's comoving distance is {chi:.5g} and its (1 + z) D_A is {transverse:.5g} at the same "
            "redshift. No curvature gives that. Both must be in Mpc."
        )
    return -brentq(missed, -25.0, np.pi**2, xtol=1e-14) * (C_KM_S / hubble_today / chi) ** 2
