"""The transfer function of matter, from the table in `transfer.npz`, which `scripts/make_table.py` makes with CAMB.

With k in 1/Mpc and at equal growth, it depends on the physical densities alone: H0, curvature and dark energy act
through the growth (Sánchez et al. 2022, arXiv:2108.12710). The table holds its ratio to Eisenstein and Hu's form
without oscillations, against k times the sound horizon, so that the oscillations stay in place. It is a Chebyshev
series in the `AXES`, whose terms are combinations of a few shapes over ln D and k.
"""

from functools import cache
from importlib.resources import files

import numpy as np

from ..arrays import Array
from .chebyshev import Nodes
from .expansion import sound_horizon
from .grids import RowInterpolation
from .tables import C_KM_S
from .universes import Universes

LIGHT_MASS = 0.1  # eV. The axis of Σmν is linear below this, and logarithmic above.
# ln ω_b, ln ω_c, ln(1 + Σmν/LIGHT_MASS), and ln of the number of massive species. Beyond them the ratio levels off.
AXES = (
    Nodes(np.log(0.004), np.log(0.08), 10),
    Nodes(np.log(0.002), np.log(0.85), 15),
    Nodes(0, np.log1p(1.2 / LIGHT_MASS), 7),
    Nodes(0, np.log(3), 3),
)
LN_GROWTH = Nodes(np.log(0.06), 0, 5)
LN_PHASES = np.arange(np.log(0.005), np.log(6000), 0.025)  # ln(k × sound horizon)
_MOST_BARYONS = 0.5
# A share of dark energy at this scale factor changes P(k) by about as much. A step in wa multiplies it by up to 20.
_RECOMBINATION, _EARLY_SHARE = 1e-3, 1e-4
_MARGIN = 0.2  # in those logarithms: a check against CAMB takes steps almost as long


@cache
def _series() -> tuple[Array, Array]:
    """The terms' weights (terms, shapes), and the shapes (shapes, growth × phases)."""
    with (files(__package__) / "transfer.npz").open("rb") as stream, np.load(stream, allow_pickle=False) as saved:
        return saved["weights"].astype(float), saved["shapes"].astype(float)


def drag_horizon(ombh2: Array, omch2: Array) -> Array:
    """The sound horizon in Mpc when baryons are released, at a redshift fitted to CAMB's to 1%."""
    return sound_horizon(ombh2, ombh2 + omch2, 1060 * (ombh2 / 0.0224) ** 0.048 * ((ombh2 + omch2) / 0.142) ** 0.011)


def smooth_transfer(k: Array, ombh2: Array, omch2: Array) -> Array:
    """T(k) without oscillations, k in 1/Mpc (Eisenstein & Hu 1998, arXiv:astro-ph/9709112, Eqs. 28 to 31)."""
    matter = ombh2 + omch2
    # Where baryons dominate, the form would fall far below the oscillations, and the table's ratio would be huge.
    share = _MOST_BARYONS * np.tanh(ombh2 / matter / _MOST_BARYONS)
    small_scales = 1 - 0.328 * np.log(431 * matter) * share + 0.38 * np.log(22.3 * matter) * share**2
    turnover = np.square(np.square(0.43 * drag_horizon(ombh2, omch2) * k))
    q = 1.019 * k / (matter * (small_scales + (1 - small_scales) / (1 + turnover)))
    logarithm = np.log(2 * np.e + 1.8 * q)
    return logarithm / (logarithm + (14.2 + 731 / (1 + 62.5 * q)) * q * q)


def smooth_response(k: Array, universes: Universes) -> Array:
    """δ/(ζ D) for that transfer function: (2/5) (ck/H0)² T(k)/Ωm, shape (batch, k)."""
    return 0.4 * (C_KM_S / 100 * k) ** 2 / universes.ommh2 * smooth_transfer(k, universes.ombh2, universes.omch2)


def _place(universes: Universes) -> tuple[Array, ...]:
    """The coordinates along the `AXES`."""
    densities = np.log(universes.ombh2), np.log(universes.omch2)
    return *densities, np.log1p(universes.mnu / LIGHT_MASS), np.log(universes.species)


def is_well_inside(universes: Universes) -> bool:
    """Whether the table reaches a further `_MARGIN` in ω_b, in ω_c and towards heavier neutrinos, and the dark
    energy is negligible at recombination, as the table takes it to be.
    """
    (baryons, dark, mass, _), place = AXES, _place(universes)
    room = [place[0] - baryons.low, baryons.high - place[0], place[1] - dark.low, dark.high - place[1]]
    early = universes.late_shares(np.array([_RECOMBINATION]))[1]
    return bool(np.min([*room, mass.high - place[2]]) > _MARGIN and early.max() < _EARLY_SHARE)


def tabulated_ratio(k: Array, universes: Universes, ln_growth: Array) -> Array:
    """δ/(ζ D) of all matter over `smooth_response`, shape (batch, times, k), at `ln_growth` (batch, times)."""
    (weights, shapes), size = _series(), len(ln_growth)
    terms = np.ones((size, 1))
    for axis, x in zip(AXES, _place(universes), strict=True):
        terms = (terms[:, :, None] * axis.continued(x)).reshape(size, -1)
    table = (terms @ weights @ shapes).reshape(size, LN_GROWTH.size, len(LN_PHASES))
    ln_phases = np.log(k)[:, None] + np.log(drag_horizon(universes.ombh2, universes.omch2)).T
    position = np.clip((ln_phases - LN_PHASES[0]) / (LN_PHASES[1] - LN_PHASES[0]), 0, len(LN_PHASES) - 1)
    at_k = RowInterpolation(position, (size, len(LN_PHASES)))
    by_order = np.array([at_k(each) for each in table.transpose(1, 0, 2)])
    return LN_GROWTH.polynomials(ln_growth) @ np.ascontiguousarray(by_order.transpose(2, 0, 1))
