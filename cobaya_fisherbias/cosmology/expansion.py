"""Distances and linear growth of a batch of universes, from spectral integration on fixed nodes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..arrays import Array
from .chebyshev import Nodes
from .tables import C_KM_S
from .universes import Universes

# In u = a^(1/3), from before recombination until today. So many nodes resolve a dark energy with w = −3.
_NODES = Nodes(0.09, 1.0, 28)
SCALE_FACTORS = _NODES.x**3
_BY_LN_A = _NODES.x[:, None] / 3 * _NODES.derivative()
_TWICE_BY_LN_A = _BY_LN_A @ _BY_LN_A
_OVER_A = _NODES.integral() * 3 * _NODES.x**2
_UNTIL_TODAY = _OVER_A[-1] - _OVER_A


def to_redshifts(z: Array) -> Array:
    """The matrix (`SCALE_FACTORS`, z) that interpolates a smooth function of time. Beyond z = 1370 it is constant."""
    return _NODES.values_at(np.cbrt(1 / (1 + z))).T


def comoving_distance(universes: Universes) -> Array:
    """χ = ∫ c da/(a² H) in Mpc at `SCALE_FACTORS`, shape (batch, nodes)."""
    return C_KM_S / 100 / (SCALE_FACTORS**2 * np.sqrt(universes.hubble_squared(SCALE_FACTORS))) @ _UNTIL_TODAY.T


def transverse(universes: Universes, chi: Array) -> Array:
    """f_K(χ) in Mpc, for radial distances `chi` of shape (batch, any)."""
    angle = np.sqrt(-universes.omk + 0j) * universes.H0 / C_KM_S * chi
    return chi * np.sinc(angle / np.pi).real


def hubble_from_angle(universes: Universes, theta: Array) -> Array:
    """The H0 at which the sound horizon at recombination spans the angle `theta`, to about 0.5%; shape (batch, 1).

    The redshift and the horizon are those of Hu & Sugiyama 1996 (arXiv:astro-ph/9510117), Eqs. E-1 and B-6.
    """
    baryons, matter = universes.ombh2, universes.ommh2
    g1, g2 = 0.0783 * baryons**-0.238 / (1 + 39.5 * baryons**0.763), 0.560 / (1 + 21.1 * baryons**1.81)
    z_star = 1048 * (1 + 0.00124 * baryons**-0.738) * (1 + g1 * matter**g2)
    wanted, weights = sound_horizon(baryons, baryons + universes.omch2, z_star) / theta, to_redshifts(z_star[:, 0]).T

    def missed(ln_hubble: Array) -> Array:
        trial = replace(universes, H0=np.exp(ln_hubble))
        return np.log(transverse(trial, np.sum(comoving_distance(trial) * weights, axis=1, keepdims=True)) / wanted)

    ln_hubble, step = np.log(universes.H0), 1e-4
    for _ in range(5):  # Newton's method on a nearly straight line
        miss = missed(ln_hubble)
        ln_hubble = ln_hubble - np.clip(miss * step / (missed(ln_hubble + step) - miss), -0.5, 0.5)
    return np.exp(ln_hubble)


def sound_horizon(ombh2: Array, omcbh2: Array, z: Array) -> Array:
    """How far sound has come by `z`, in Mpc (Eisenstein & Hu 1998, arXiv:astro-ph/9709112, Eq. 6)."""
    z_equal, k_equal = 24080 * omcbh2, 0.0732 * omcbh2
    then, at_equality = 30340 * ombh2 / z, 30340 * ombh2 / z_equal  # 3ρ_b/4ρ_γ
    ratio = (np.sqrt(1 + then) + np.sqrt(then + at_equality)) / (1 + np.sqrt(at_equality))
    return 2 / (3 * k_equal) * np.sqrt(6 / at_equality) * np.log(ratio)


@dataclass(frozen=True, eq=False)
class Growth:
    """The growing mode D of matter that all clusters, with D = a at early times.

    `suppression` is D/a at `SCALE_FACTORS`, shape (batch, nodes).
    """

    suppression: Array

    @classmethod
    def of(cls, universes: Universes) -> Growth:
        """Solves g″ + (4 + H′/H) g′ + (3 + H′/H − 3Ωm/2) g = 0 for g = D/a, where ′ is d/d ln a."""
        matter, dark = universes.late_shares(SCALE_FACTORS)
        slope = -1 - matter / 2 - dark * (1 + 3 * universes.w_at(SCALE_FACTORS)) / 2
        system = _TWICE_BY_LN_A + (4 + slope)[:, :, None] * _BY_LN_A
        np.einsum("bii->bi", system)[:] += 3 + slope - 1.5 * matter
        # The two ends' equations give way to the start: g = 1 − 4Ωk(a)/7, and its slope, which is nearly −0.6 (1 − Ωm).
        start = np.zeros((*matter.shape, 1))
        system[:, 0], start[:, 0] = np.eye(_NODES.size)[0], 1 - 4 / 7 * (1 - matter - dark)[:, :1]
        system[:, -1], start[:, -1, 0] = _BY_LN_A[0], -0.6 * (1 - matter[:, 0])
        return cls(np.linalg.solve(system, start)[:, :, 0])

    @cached_property
    def accumulated(self) -> Array:
        """G/a at the nodes, where G = ∫ D d ln a."""
        return (self.suppression @ _OVER_A.T + SCALE_FACTORS[0]) / SCALE_FACTORS

    def ln_scale_factor(self, ln_growth: Array) -> Array:
        """ln a at which ln D reaches `ln_growth`, shape (batch, ...), which is at most today's."""
        # D/a varies slowly, so straight lines between the nodes are right to 0.1%.
        ln_suppression = np.log(self.suppression)
        known = np.maximum.accumulate(ln_suppression + np.log(SCALE_FACTORS), axis=1)
        return ln_growth - np.array(list(map(np.interp, ln_growth, known, ln_suppression, strict=True)))
