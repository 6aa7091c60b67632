"""CAMB's products as one row of numbers, which is what the surrogate computes and learns."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..cosmology.grids import K_MIN, onto_wavenumbers, wavenumbers
from ..cosmology.resampling import top_hat_sigma
from ..cosmology.source import CosmologyRequest
from ..cosmology.tables import C_KM_S, Cosmology
from ..host.camb import power_key, power_reach, product_keys, product_redshifts, rows_of
from ..host.reading import DENSITIES
from ..parameters import standard

_SIGMA8, _FOR_SIGMA8 = ("derived", "sigma8"), (power_key(nonlinear=False), "Hubble")
_POSITIVE = {"Hubble", "comoving_radial_distance", "angular_diameter_distance", "sigma8_z", "Omega_b", "Omega_cdm"}
_SIGNED = {"fsigma8", "Omega_nu_massive", "angular_diameter_distance_2"}


def unsupported_products(camb: Any) -> list[str]:
    """What the likelihoods ask of CAMB that no surrogate is made for, such as CMB spectra."""
    names = [key[0] if isinstance(key, tuple) else key for key in product_keys(camb)]
    return [name for name in names if name not in {*_POSITIVE, *_SIGNED, "Pk_grid"}] + list(camb.requires)


class Entry(NamedTuple):
    """One product: its `place` in a table, and its redshifts `z`, which a derived parameter lacks.

    The table holds the logarithm of a product that has a `sign`, which is 0 where the product is, as at z = 0.
    """

    place: slice
    z: Array | None
    sign: Array | None


class Layout:
    """Where each product of `camb` stands in a table. `sample` holds those of one exact run.

    Power spectra have shape (z, `k`) there, with k in 1/Mpc.
    """

    def __init__(self, camb: Any, sample: Mapping[Any, Any]):
        self.k, self.entries, self.size = wavenumbers(power_reach(camb) or K_MIN), dict[Any, Entry](), 0
        for key in sorted(sample, key=str):
            values = self._on_nodes(key, sample[key])
            z = None if key[0] == "derived" else product_redshifts(camb, key)
            place = slice(self.size, self.size + values.size)
            self.entries[key], self.size = Entry(place, z, np.sign(values) if _is_logged(key) else None), place.stop
        derived = ((key[1], entry) for key, entry in self.entries.items() if entry.z is None)
        self._derived = [(name, entry.place.start, entry.sign is not None) for name, entry in derived]
        # CAMB's own σ8 jumps by 0.03% with its k nodes, which would spoil slopes. That of its linear power does not.
        self._sigma8_offset: float | None = None
        if _SIGMA8 in sample and all(key in sample and product_redshifts(camb, key)[0] == 0 for key in _FOR_SIGMA8):
            table = self.table_of(sample)
            self._sigma8_offset = table[self.entries[_SIGMA8].place.start] - self._ln_sigma8(table)

    def _on_nodes(self, key: Any, product: Any) -> Array:
        if key[0] != "Pk_grid":
            return np.asarray(product, float)
        k, _, power = product
        return np.sign(power[0, 0]) * np.exp(onto_wavenumbers(k, np.log(np.abs(power)), self.k))

    def table_of(self, products: Mapping[Any, Any]) -> Array:
        """The products of an exact run as a table."""
        parts = [(self._on_nodes(key, products[key]), entry.sign) for key, entry in self.entries.items()]
        table = np.concatenate(
            [np.ravel(v if sign is None else np.log(np.where(v == 0, 1, np.abs(v)))) for v, sign in parts]
        )
        if self._sigma8_offset is not None:
            table[self.entries[_SIGMA8].place] = self._ln_sigma8(table) + self._sigma8_offset
        return table

    def _ln_sigma8(self, table: Array) -> float:
        ln_linear, h = table[self.entries[power_key(nonlinear=False)].place], self.product(table, "Hubble")[0]
        return np.log(top_hat_sigma(self.k, ln_linear[None, : len(self.k)], 800 / C_KM_S / h)[0])

    def product(self, table: Array, key: Any) -> Any:
        """One product in the form that CAMB gives it."""
        place, z, sign = self.entries[key]
        values = table[place] if sign is None else np.exp(table[place]).reshape(sign.shape) * sign
        return (self.k, z, values) if key[0] == "Pk_grid" else values

    def derived(self, table: Array) -> dict[str, float]:
        """The derived parameters in a table."""
        return {name: math.exp(table[i]) if logged else table.item(i) for name, i, logged in self._derived}


class TableReader:
    """Takes a survey's `Cosmology` straight from a table. CAMB's getters would cost as much as the projection."""

    def __init__(self, layout: Layout, camb: Any, request: CosmologyRequest):
        def places(key: str, z: Array) -> Array:
            return layout.entries[key].place.start + rows_of(camb, key, z)

        grid = request.grid
        self._k, self._rows = layout.k, rows_of(camb, power_key(nonlinear=True), grid.z_power)
        self._power = layout.entries[power_key(nonlinear=True)].place
        self._linear = layout.entries[power_key(nonlinear=False)].place if request.linear else None
        self._chi, self._hubble = places("comoving_radial_distance", grid.z), places("Hubble", np.append(0, grid.z))
        self._sigma8, self._curvature = places("sigma8_z", grid.z_power), layout.entries["derived", "omk"].place.start
        self._densities = np.concatenate([places(name, grid.z_power[:1]) for name in DENSITIES])

    def __call__(self, table: Array) -> Cosmology:
        hubble, sigma8 = np.exp(table[self._hubble]), np.exp(table[self._sigma8])
        ln_baryons, ln_dark, neutrinos = table[self._densities].tolist()
        return Cosmology(
            h=hubble[0] * C_KM_S / 100,
            omegam=math.exp(ln_baryons) + math.exp(ln_dark) + neutrinos,
            omegab=math.exp(ln_baryons),
            omegak=table[self._curvature],
            chi=np.exp(table[self._chi]),
            hubble=hubble[1:],
            growth=sigma8 / sigma8[0],
            k=self._k,
            ln_power=self._ln_power(table, self._power),
            ln_linear=None if self._linear is None else self._ln_power(table, self._linear),
            sigma8=sigma8[0],
        )

    def _ln_power(self, table: Array, place: slice) -> Array:
        return table[place].reshape(-1, len(self._k)).take(self._rows, axis=0)


def _is_logged(key: Any) -> bool:
    return standard(key[1]).logged if key[0] == "derived" else key[0] == "Pk_grid" or key in _POSITIVE
