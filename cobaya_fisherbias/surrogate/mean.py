"""The surrogate's mean: CAMB's products as the baseline predicts them. Exact runs teach what it misses."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Array, keep_freed_memory
from ..cosmology.baseline import MODELS, Baseline, Spectra
from ..cosmology.expansion import comoving_distance, hubble_from_angle, to_redshifts, transverse
from ..cosmology.tables import C_KM_S
from ..cosmology.transfer import drag_horizon, is_well_inside
from ..cosmology.universes import EV_PER_OMEGA, Universes, effective_species
from .layout import Entry, Layout

# CAMB's own, but for H0, which is where a search from the acoustic angle starts.
_DEFAULTS = {
    "H0": 68.0,
    "ombh2": 0.022,
    "omch2": 0.12,
    "omk": 0.0,
    "mnu": 0.06,
    "nnu": 3.044,
    "w": -1.0,
    "wa": 0.0,
    "As": 2e-9,
    "sigma8": np.nan,
    "ns": 0.96,
    "nrun": 0.0,
    "pivot_scalar": 0.05,
    "HMCode_A_baryon": 3.13,
    "HMCode_eta_baryon": 0.603,
    "HMCode_logT_AGN": 7.8,
}
# N_eff changes the expansion here, and not the transfer function.
_KNOWN = {*_DEFAULTS, "cosmomc_theta", "thetastar", "omnuh2_active"} - {"nnu"}
_DERIVED: dict[str, Callable[[Universes, Spectra], Array]] = {
    "H0": lambda universes, _: universes.H0,
    "h": lambda universes, _: universes.h,
    "ombh2": lambda universes, _: universes.ombh2,
    "omch2": lambda universes, _: universes.omch2,
    "omnuh2": lambda universes, _: universes.mnu / EV_PER_OMEGA,
    "omk": lambda universes, _: universes.omk,
    "omegam": lambda universes, _: universes.omegam,
    "omegab": lambda universes, _: universes.ombh2 / universes.h**2,
    "omegac": lambda universes, _: universes.omch2 / universes.h**2,
    "omega_de": lambda universes, _: 1 - universes.omegam - universes.omk,
    "rdrag": lambda universes, _: drag_horizon(universes.ombh2, universes.omch2),
    "sigma8": lambda _, spectra: spectra.sigma8_today,
    "As": lambda _, spectra: spectra.amplitude,
}
_HIERARCHIES = ("normal", "inverted", "degenerate")  # CAMB also takes their numbers, from 1
_LEAST_DARK_MATTER = 1e-6  # in ω_c; CAMB allows none at all


class Mean:
    """Tables in the order of `layout`, from the values of the parameters `varying`, which have CAMB's names.

    `settings` are all else that CAMB is given. The baseline ignores what it does not know, such as another dark
    energy, and predicts 0 for a product that it does not know. It `has_unknown` if such a parameter varies,
    or if it lacks the non-linear model or a derived parameter.
    """

    def __init__(self, layout: Layout, varying: list[str], settings: Mapping[str, Any]):
        keep_freed_memory()
        self._layout, self._varying = layout, varying
        version = str(settings.get("halofit_version", "mead2020"))
        derived = {key[1] for key, entry in layout.entries.items() if entry.z is None}
        is_known_model = version in MODELS and "non_linear_model" not in settings
        self.has_unknown = not (_KNOWN.issuperset(varying) and derived <= _DERIVED.keys() and is_known_model)
        self._settings = {name: value for name, value in settings.items() if value is not None}
        z = next((entry.z for key, entry in layout.entries.items() if key[0] == "Pk_grid"), np.zeros(1))
        z = next((layout.entries[key].z for key in ("sigma8_z", "fsigma8") if key in layout.entries), z)
        assert z is not None
        self._baseline = Baseline(z, len(layout.k), version)
        self._to_z = {key: to_redshifts(e.z.ravel()) for key, e in layout.entries.items() if e.z is not None}

    def __call__(self, values: Array) -> Array:
        """The tables (batch, size) at `values` (batch, varying). A row is not finite if there is no such universe."""
        tables = np.zeros((len(values), self._layout.size))
        with np.errstate(all="ignore"):
            predicted = _Prediction(self._universes(values), self._baseline)
            for key, entry in self._layout.entries.items():
                if key[0] == "Pk_grid":
                    tables[:, entry.place] = predicted.ln_power(key).reshape(len(values), -1)
                elif (product := predicted.product(key, entry, self._to_z.get(key))) is not None:
                    tables[:, entry.place] = product if entry.sign is None else np.log(np.where(entry.sign, product, 1))
        return tables

    def covers(self, values: Array) -> bool:
        """Whether the table reaches well beyond all these `values` (batch, varying)."""
        with np.errstate(all="ignore"):
            return is_well_inside(self._universes(values))

    def _universes(self, values: Array) -> Universes:
        given = {**self._settings, **dict(zip(self._varying, values.T[:, :, None], strict=True))}
        if "omnuh2_active" in given:
            given["mnu"] = EV_PER_OMEGA * given["omnuh2_active"]
        ones = np.ones((len(values), 1))
        known = {name: given.get(name, default) * ones for name, default in _DEFAULTS.items()}
        known["omch2"] = np.maximum(known["omch2"], _LEAST_DARK_MATTER)
        hierarchy = given.get("neutrino_hierarchy", "degenerate")
        known["species"] = effective_species(
            known["mnu"],
            hierarchy if isinstance(hierarchy, str) else _HIERARCHIES[hierarchy - 1],
            np.clip(given.get("num_massive_neutrinos", 1), 1, 3),
        )
        if (theta := given.get("cosmomc_theta", given.get("thetastar"))) is not None:
            known["H0"] = hubble_from_angle(Universes(**known), theta)
        return Universes(**known)


class _Prediction:
    """CAMB's products for a batch of `universes`, in CAMB's units."""

    def __init__(self, universes: Universes, baseline: Baseline):
        self._universes, self._spectra = universes, baseline(universes)

    def ln_power(self, key: tuple) -> Array:
        """ln|P| for the key of a power spectrum. That of all matter stands in for other densities."""
        _, is_non_linear, *fields = key
        ln_power = self._spectra.non_linear if is_non_linear else self._spectra.linear
        # The Weyl potential follows Ωm h² δ (1 + z), and the last factor is the same in every universe.
        return (
            ln_power + fields.count("Weyl") * np.log(self._universes.ommh2)[:, None] if "Weyl" in fields else ln_power
        )

    def product(self, key: Any, entry: Entry, to_z: Array | None) -> Array | None:
        """Any other product, shape (batch, its redshifts); None if it is unknown."""
        universes, spectra = self._universes, self._spectra
        if entry.z is None or to_z is None:
            return _DERIVED[key[1]](universes, spectra) if key[1] in _DERIVED else None
        a = 1 / (1 + entry.z)
        match key:
            case "Hubble":
                return 100 / C_KM_S * np.sqrt(universes.hubble_squared(a))
            case "comoving_radial_distance":
                return self._chi @ to_z
            case "angular_diameter_distance":
                return a * transverse(universes, self._chi @ to_z)
            case "angular_diameter_distance_2":
                ends = self._chi @ to_z
                return a[:, 1] * transverse(universes, np.maximum(ends[:, 1::2] - ends[:, ::2], 0))
            case "Omega_b" | "Omega_cdm":
                return (universes.ombh2 if key == "Omega_b" else universes.omch2) / a**3 / universes.hubble_squared(a)
            case "Omega_nu_massive":
                return (universes.mnu > 0) * universes.massive_neutrinos(a) / universes.hubble_squared(a)
            case "sigma8_z":
                return np.exp(spectra.ln_sigma8)
        return np.exp(spectra.ln_sigma8) * spectra.growth_rate if key == "fsigma8" else None

    @cached_property
    def _chi(self) -> Array:
        return comoving_distance(self._universes)
