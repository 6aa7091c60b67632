"""An emulator in the shape of CAMB's products, as a `CosmologySource`."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np

from ..arrays import Array
from ..cosmology.grids import K_MIN, onto_wavenumbers, wavenumbers
from ..cosmology.tables import Cosmology
from ..host.camb import install_state, power_reach, power_redshifts, product_keys, state_from
from ..host.theories import TheorySource
from ..parameters import standard
from .emulator import Emulator

_POSITIVE = {"Hubble", "comoving_radial_distance", "angular_diameter_distance", "sigma8_z", "Omega_b", "Omega_cdm"}
_SIGNED = {"fsigma8", "Omega_nu_massive", "angular_diameter_distance_2"}
# The length scales are tuned again whenever the runs have grown by this factor.
_RETUNE = 1.33


def unsupported_products(camb: Any) -> list[str]:
    """What the likelihoods ask of CAMB that no surrogate is made for, such as CMB spectra."""
    names = [key[0] if isinstance(key, tuple) else key for key in product_keys(camb)]
    return [name for name in names if name not in {*_POSITIVE, *_SIGNED, "Pk_grid"}] + list(camb.requires)


class EmulatedSource:
    """Learns CAMB's products as a function of the inputs in `defaults`, which also hold their assumed values.

    It answers for the CAMB of `theories`, so other likelihoods get its products too. It holds those that are in
    `sample`, the products of one exact run.
    """

    is_exact = False

    def __init__(self, theories: TheorySource, defaults: Mapping[str, float], sample: Mapping[Any, Any]):
        camb = self._camb = theories.camb
        self._provider, self.defaults = theories.model.provider, dict(defaults)
        self._readers = {name: reader.snapshot() for name, reader in theories.readers.items()}
        self._has_linear_power = theories.has_linear_power
        known = [standard(camb.translate_param(name)) for name in defaults]
        self._logged = np.array([each.logged for each in known], bool)
        self._is_w = np.array([each.name == "w" for each in known], bool)
        self._scales = np.array(
            [each.bends_over or max(1.0, abs(v)) for each, v in zip(known, defaults.values(), strict=True)]
        )
        self._k, self._z = wavenumbers(power_reach(camb) or K_MIN), power_redshifts(camb)
        # For each product: its key, its place in the table, and the sign (0 at z = 0) of what is stored as a logarithm.
        self._layout: list[tuple[Any, slice, Array | None]] = []
        start = 0
        for key in sorted(sample, key=str):
            values = self._on_nodes(key, sample[key])
            self._layout.append((key, slice(start, start + values.size), np.sign(values) if _is_logged(key) else None))
            start += values.size
        self.inputs: list[Array] = []
        self.tables: list[Array] = []
        self.version, self._tuned_at, self._hyper = 0, 0, cast(Array | None, None)
        self._latest: tuple[Any, dict[Any, Any]] = (None, {})

    @property
    def keys(self) -> list[Any]:
        """The products that it holds."""
        return [key for key, _, _ in self._layout]

    def coordinates(self, values: Mapping[str, float]) -> Array:
        """The emulator's inputs; NaN where CAMB is known to fail."""
        x = np.array([values.get(name, default) for name, default in self.defaults.items()])
        if np.any(x[self._logged] <= 0) or values.get("w", -1) + values.get("wa", 0) > 0 or values.get("mnu", 0) < 0:
            return np.full(len(x), np.nan)
        x[self._logged] = np.log(x[self._logged])
        # Growth is far nearer to linear in ln|w| than in w. This is that logarithm, continued through zero.
        x[self._is_w] = np.arcsinh(10 * x[self._is_w])
        return x / self._scales

    def _on_nodes(self, key: Any, product: Any) -> Array:
        if key[0] != "Pk_grid":
            return np.asarray(product, float)
        k, _, power = product
        return np.sign(power[0, 0]) * np.exp(onto_wavenumbers(k, np.log(np.abs(power)), self._k))

    def table_of(self, products: Mapping[Any, Any]) -> Array:
        """The products of an exact run, as one row of the emulator's outputs."""
        parts = [(self._on_nodes(key, products[key]), sign) for key, _, sign in self._layout]
        return np.concatenate(
            [np.ravel(v if sign is None else np.log(np.where(v == 0, 1, np.abs(v)))) for v, sign in parts]
        )

    def products_from(self, table: Array) -> dict[Any, Any]:
        """The inverse of `table_of`."""
        products: dict[Any, Any] = {}
        for key, place, sign in self._layout:
            values = table[place] if sign is None else np.exp(table[place]).reshape(sign.shape) * sign
            products[key] = (
                values.item() if key[0] == "derived" else (self._k, self._z, values) if key[0] == "Pk_grid" else values
            )
        return products

    def learn(self, runs: Sequence[tuple[Array, Array]], hyper: Array | None = None) -> None:
        """Add runs, as coordinates and table, and refit. The length scales are tuned again as the runs grow."""
        known = {inputs.tobytes() for inputs in self.inputs}
        for inputs, table in runs:
            if inputs.tobytes() not in known:
                known.add(inputs.tobytes())
                self.inputs.append(inputs)
                self.tables.append(table)
        tune = hyper is None and len(self.inputs) > _RETUNE * self._tuned_at
        if tune or hyper is not None:
            self._tuned_at = len(self.inputs)
        self.emulator = Emulator(
            np.array(self.inputs), np.array(self.tables), self._hyper if hyper is None else hyper, tune=tune
        )
        self._hyper, self.version = self.emulator.hyper, self.version + 1

    def adopt(self, other: "EmulatedSource") -> None:
        """Learn from another source's runs, if it holds the same products. Inputs that it lacks were as assumed."""
        if other.keys == self.keys and other.defaults.keys() <= self.defaults.keys():
            inputs = np.tile(self.coordinates({}), (len(other.inputs), 1))
            inputs[:, [list(self.defaults).index(name) for name in other.defaults]] = other.inputs
            self.learn(list(zip(inputs, other.tables, strict=True)))

    def move_to(self, inputs: Mapping[str, float]) -> bool:
        coordinates = self.coordinates(inputs)
        if np.isnan(coordinates).any():
            return False
        if (key := (self.version, coordinates.tobytes())) != self._latest[0]:
            self._latest = key, self.state_of(self.emulator(coordinates[None])[0])
        self.install(self._latest[1], inputs)
        return True

    def state_of(self, table: Array) -> dict[Any, Any]:
        """A table as a state of CAMB."""
        return state_from(self._camb, self.products_from(table))

    def install(self, state: dict[Any, Any], inputs: Mapping[str, float]) -> None:
        """Make CAMB's getters answer from `state`, which belongs to these `inputs`."""
        self._provider.set_current_input_params(inputs)
        install_state(self._camb, state, inputs)

    def cosmology(self, survey: str) -> Cosmology:
        return self._readers[survey].cosmology()

    def provide_linear_power(self) -> None:
        assert self._has_linear_power, "the exact model must ask for the linear power before a surrogate is made of it"


def _is_logged(key: Any) -> bool:
    return standard(key[1]).logged if key[0] == "derived" else key[0] == "Pk_grid" or key in _POSITIVE
