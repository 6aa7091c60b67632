"""A batch of cosmologies, by their parameters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Array

EV_PER_OMEGA = 93.14  # Σmν/(Ων h²) in eV
_PHOTONS = 2.47298e-5  # Ωγ h² at 2.7255 K
_ONE_NEUTRINO = 7 / 8 * (4 / 11) ** (4 / 3) * _PHOTONS  # Ω h² for each unit of N_eff, while relativistic
_STANDARD_SHARE = 3.044 / 3  # the N_eff of one active species
# ρ of a massive species is (ρ_relativistic^p + ρ_matter^p)^(1/p), to 0.3% (Komatsu et al. 2011, arXiv:1001.4538).
_TRANSITION = 1.83


@dataclass(frozen=True, eq=False)
class Universes:
    """Each parameter has shape (batch, 1), and CAMB's name and unit.

    The mass `mnu` is shared equally among `species` neutrinos, which need not be a whole number. If `sigma8` is a
    number it sets the amplitude, in place of `As`.
    """

    H0: Array
    ombh2: Array
    omch2: Array
    omk: Array
    mnu: Array
    species: Array
    nnu: Array
    w: Array
    wa: Array
    As: Array
    sigma8: Array
    ns: Array
    nrun: Array
    pivot_scalar: Array
    HMCode_A_baryon: Array
    HMCode_eta_baryon: Array
    HMCode_logT_AGN: Array

    @cached_property
    def h(self) -> Array:
        return self.H0 / 100

    @cached_property
    def ommh2(self) -> Array:
        """Ωm h², massive neutrinos included."""
        return self.ombh2 + self.omch2 + self.mnu / EV_PER_OMEGA

    @cached_property
    def omegam(self) -> Array:
        return self.ommh2 / self.h**2

    @cached_property
    def f_nu(self) -> Array:
        """The massive neutrinos' share of matter."""
        return self.mnu / EV_PER_OMEGA / self.ommh2

    def w_at(self, a: Array) -> Array:
        """The dark energy's equation of state, w + wa (1 − a)."""
        return self.w + self.wa * (1 - a)

    def dark_energy(self, a: Array) -> Array:
        """Its density over today's, at the scale factors `a`."""
        return np.exp(-3 * ((1 + self.w + self.wa) * np.log(a) + self.wa * (1 - a)))

    def massive_neutrinos(self, a: Array) -> Array:
        """Their density in units of today's critical one for h = 1."""
        fast, slow = self.species * (_STANDARD_SHARE * _ONE_NEUTRINO) / a, self.mnu / EV_PER_OMEGA
        return (fast**_TRANSITION + slow**_TRANSITION) ** (1 / _TRANSITION) / a**3

    def hubble_squared(self, a: Array) -> Array:
        """(H / 100 km/s/Mpc)² at the scale factors `a`, shape (batch, a). It is negative before a bounce."""
        a = np.append(a, 1)
        radiation = _PHOTONS + (self.nnu - self.species * _STANDARD_SHARE) * _ONE_NEUTRINO
        rest = (radiation / a + self.ombh2 + self.omch2 + self.omk * self.h**2 * a) / a**3 + self.massive_neutrinos(a)
        return (rest + (self.h**2 - rest[:, -1:]) * self.dark_energy(a))[:, :-1]

    def late_shares(self, a: Array) -> tuple[Array, Array]:
        """Ωm(a) and Ω_de(a) without radiation, as fits of the non-linear power define them. Each is (batch, a)."""
        dark = (1 - self.omegam - self.omk) * self.dark_energy(a) * a**3
        total = self.omegam + self.omk * a + dark
        return self.omegam / total, dark / total


def effective_species(mnu: Array, hierarchy: str, species: Array) -> Array:
    """(Σm)²/Σm² for one of CAMB's mass splittings: so many equal masses stream freely over the same mean distance."""
    if hierarchy == "degenerate":
        return np.ones_like(mnu) * species
    # Where the sum is below the least that oscillations allow, it is shared as that least sum is.
    squares = np.array({"normal": [0, 7.5e-5, 2.5e-3], "inverted": [0, 2.42e-3, 2.5e-3]}[hierarchy])  # eV²
    masses = np.sqrt(np.linspace(0, 1, 200)[:, None] ** 4 + squares)
    sums = masses.sum(axis=1)
    return np.interp(mnu, sums, sums**2 / np.sum(masses**2, axis=1))
