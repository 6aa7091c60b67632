"""The insides of CAMB and of Cobaya's wrapper of it: its settings, its state, and its transfer functions."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from cobaya.model import Model as CobayaModel
from cobaya.theories.camb.camb import CAMB, CambTransfers
from cobaya.theory import Theory

from ..arrays import Array

HMCODE_VERSIONS = {
    "HMCode_logT_AGN": ("mead2020_feedback",),
    "HMCode_A_baryon": ("mead2016", "mead", "mead2015"),
    "HMCode_eta_baryon": ("mead2016", "mead", "mead2015"),
}
# CAMB's inputs that another one can stand in for.
SET_INSTEAD_BY = {"As": "sigma8", "mnu": "omnuh2_active"}
# A job's checks and its centre, which the next job may share. Each takes some MB.
_REMEMBERED_TRANSFERS = 12


def camb_of(model: CobayaModel) -> Any:
    """The model's CAMB component, or the surrogate that stands in for it; None if it has neither."""
    return next((theory for theory in model.theory.values() if isinstance(theory, CAMB)), None)


def camb_components(model: CobayaModel) -> list[Any]:
    """The model's CAMB, and the helper that computes its transfer functions."""
    return [theory for theory in model.theory.values() if isinstance(theory, CAMB | CambTransfers)]


def is_background_only(theory: Theory) -> bool:
    """Whether this is the helper of a CAMB that is asked for distances alone, which makes it quick."""
    return isinstance(theory, CambTransfers) and not theory.needs_perts


def camb_inputs(camb: Any) -> list[str]:
    """The parameters that CAMB reads, those of its transfer functions included, as the input names them."""
    return camb.get_attr_list_with_helpers("input_params")


def fixed_arguments(camb: Any) -> dict[str, Any]:
    """All of CAMB's `extra_args`. Cobaya moves the primordial and non-linear ones elsewhere."""
    return {**camb.extra_args, **camb.nonlin_args, **camb.initial_power_args}


def halofit_version(camb: Any) -> str:
    """The name of the non-linear model."""
    return camb.nonlin_args.get("halofit_version", "mead2020")


def ignored_by(camb: Any) -> list[str]:
    """The HMcode parameters that CAMB would take, and silently ignore under its non-linear model."""
    return [name for name, versions in HMCODE_VERSIONS.items() if halofit_version(camb) not in versions]


def camb_location(camb: Any) -> str:
    """The folder that the code was loaded from."""
    return camb.camb.__path__[0]


def camb_defaults(model: CobayaModel) -> dict[str, float]:
    """The defaults of the parameters that CAMB can take, but for those that the input sets in another way."""
    if (camb := camb_of(model)) is None:
        return {}
    code, given = camb.camb, camb_inputs(camb)
    setters = (
        code.CAMBparams.set_cosmology,
        code.dark_energy.DarkEnergyEqnOfState.set_params,
        code.initialpower.InitialPowerLaw.set_params,
        code.nonlinear.Halofit.set_params,
    )
    taken = {*fixed_arguments(camb), *(camb.translate_param(name) for name in given if name in camb.renames)}
    taken |= {name for name, other in SET_INSTEAD_BY.items() if other in given}
    accepted = {name for theory in camb_components(model) for name in theory.get_can_support_params()} - taken
    return {
        argument.name: float(argument.default)
        for setter in setters
        for argument in inspect.signature(setter).parameters.values()
        if isinstance(argument.default, int | float) and argument.name in accepted
    }


def forget_settings(camb: Any) -> None:
    """Before CAMB gets another set of parameters: it would keep the first values of those that are then left out."""
    camb._base_params = None


def product_keys(camb: Any) -> list[Any]:
    """What the likelihoods have asked of CAMB. The key of a power spectrum is a tuple that starts with `Pk_grid`."""
    return list(camb.collectors)


def power_reach(camb: Any) -> float | None:
    """The highest k of CAMB's power spectra in 1/Mpc; None if it computes none."""
    return camb.extra_args.get("kmax")


def power_key(*, nonlinear: bool) -> tuple:
    """The key of the power spectrum of all matter."""
    return ("Pk_grid", nonlinear, "delta_tot", "delta_tot")


def _pool_of(camb: Any, key: Any) -> Any:
    return camb.collectors[key].z_pool or camb.z_pool_for_perturbations


def product_redshifts(camb: Any, key: Any) -> Array:
    """The redshifts of one of CAMB's products, which rise."""
    return _pool_of(camb, key).values


def rows_of(camb: Any, key: Any, z: Array) -> Array:
    """Where the requested redshifts `z` stand among `product_redshifts`."""
    return _pool_of(camb, key).find_indices(z)


def products_of(camb: Any) -> dict[Any, Any]:
    """CAMB's current products by key, and its derived parameters under ("derived", NAME)."""
    state = camb.current_state
    derived = {("derived", name): value for name, value in {**state["derived_extra"], **state["derived"]}.items()}
    return {key: state[key] for key in camb.collectors} | derived


class _LazyState(dict):
    """A state of CAMB whose products are made when a getter first asks for them."""

    def __init__(self, product: Callable[[Any], Any], entries: Mapping[str, Any]):
        super().__init__(entries)
        self._product = product

    def __missing__(self, key: Any) -> Any:
        return self.setdefault(key, self._product(key))


def state_from(camb: Any, product: Callable[[Any], Any], derived: dict[str, float]) -> dict[Any, Any]:
    """A state that makes CAMB's getters return these `derived` parameters, and `product(key)` for the rest."""
    return _LazyState(product, {"derived_extra": derived, "derived": {n: derived[n] for n in camb.output_params}})


def filled(camb: Any, state: dict[Any, Any]) -> dict[Any, Any]:
    """A state from `state_from` as a plain dictionary."""
    return {**state, **{key: state[key] for key in camb.collectors}}


def install_state(camb: Any, state: dict[Any, Any], inputs: Mapping[str, float]) -> None:
    """Make `state`, at the model's `inputs`, CAMB's current one until it next computes."""
    state["params"] = inputs
    camb._current_state = state


def record_derived(camb: Any, names: Iterable[str]) -> None:
    """Have CAMB compute these derived parameters too, though its model is built already."""
    camb.must_provide(**dict.fromkeys(names))


def extra_derived(camb: Any, names: Iterable[str]) -> dict[str, float]:
    """Current derived parameters that were asked of CAMB by `record_derived`."""
    return {name: camb.current_state["derived_extra"][name] for name in names}


class _RedshiftLookup:
    """CAMB's `_get_z_dependent`, without the search of its pool of redshifts, which costs as much as the emulator."""

    def __init__(self, camb: Any):
        self._camb, self._indices = camb, dict[tuple[str, int, bytes], Array]()

    def __call__(self, quantity: str, z: Any, _pool: Any = None) -> Array:
        camb = self._camb
        pool = _pool_of(camb, quantity)
        key = (quantity, len(pool.values), np.asarray(z, float).tobytes())
        if key not in self._indices:
            CAMB._get_z_dependent(camb, quantity, z)  # refuses redshifts that were not requested
            self._indices[key] = pool.find_indices(z)
        return np.asarray(camb.current_state[quantity])[self._indices[key]]


def remember_redshifts(camb: Any) -> None:
    """Make CAMB's getters of distances and rates quick."""
    camb._get_z_dependent = _RedshiftLookup(camb)


@lru_cache(maxsize=_REMEMBERED_TRANSFERS)
def _slot_for(settings: str) -> list[Any]:
    """Where the transfer functions of these settings are kept. It is empty until they have been computed."""
    return []


class _SharedTransfers:
    """The `calculate` of CAMB's helper, behind a memory that all models of the process share."""

    def __init__(self, helper: Any):
        self._helper, self._calculate = helper, helper.calculate

    def __call__(self, state: dict, want_derived: bool = True, **values: float) -> bool | None:
        camb = self._helper.cobaya_camb
        settings = (camb.camb.__file__, self._helper.needs_perts, _plain(camb.extra_args), _plain(camb.extra_attrs))
        # pyccl changes this process-wide setting whenever it calls CAMB.
        slot = _slot_for(repr((settings, camb.camb.config.AccuracyTarget, _plain(values))))
        if not slot:
            if self._calculate(state, want_derived, **values) is False:
                return False
            slot.append(state["results"])
        state["results"] = slot[0]
        return None


def share_transfers(model: CobayaModel) -> None:
    """Let this model reuse the transfer functions of any other in the process with the same settings.

    They are nearly all of CAMB's cost. CAMB applies the primordial and non-linear parameters afresh on every use.
    """
    helper: Any = next((theory for theory in model.theory.values() if isinstance(theory, CambTransfers)), None)
    if helper is None or isinstance(helper.calculate, _SharedTransfers):
        return
    # Sources are settings that the key does not see, and CMB spectra are changed in place by later steps.
    if not helper.cobaya_camb.extra_attrs["WantCls"] and not helper.requires:
        helper.calculate = _SharedTransfers(helper)


def check_before(component: CAMB | CambTransfers, check: Callable[[Any, dict[str, Any]], None]) -> None:
    """Call `check(camb, values)`, with the values under CAMB's own names, before each calculation of this component.

    Cobaya counts an error from it as a point of zero likelihood.
    """
    if not isinstance(component.calculate, _Checked | _SharedTransfers):
        component.calculate = _Checked(component, check)  # type: ignore[method-assign]


class _Checked:
    def __init__(self, component: Any, check: Callable[[Any, dict[str, Any]], None]):
        self._camb = component if isinstance(component, CAMB) else component.cobaya_camb
        self._calculate, self._check = component.calculate, check

    def __call__(self, state: dict, want_derived: bool = True, **values: Any) -> Any:
        self._check(self._camb, {self._camb.translate_param(name): value for name, value in values.items()})
        return self._calculate(state, want_derived, **values)


def settings_of(camb: Any) -> str:
    """All but the parameters on which CAMB's products depend, the redshifts and reach of its power spectra included."""
    code = camb.camb
    return repr((code.__file__, code.config.AccuracyTarget, _plain(fixed_arguments(camb)), _plain(camb.extra_attrs)))


def _plain(settings: Mapping[str, Any]) -> list[tuple[str, Any]]:
    return [(name, np.asarray(value).tolist()) for name, value in sorted(settings.items())]


def current_results(model: CobayaModel) -> Any:
    """CAMB's own results at the point that it last computed."""
    return model.provider.get_CAMB_transfers()[1]


def bare_results(
    *, h: float, omegam: float, omegab: float, omegak: float, sigma8: float, z: Array, k_max: float
) -> Any:
    """The results of a CAMB of its own for ΛCDM with these values, n_s = 0.965 and no massive neutrinos."""
    import camb

    densities = {"ombh2": omegab * h**2, "omch2": (omegam - omegab) * h**2, "omk": omegak}
    settings = camb.set_params(H0=100 * h, mnu=0, ns=0.965, WantCls=False, **densities)
    settings.set_matter_power(redshifts=z[::-1], kmax=k_max, nonlinear=True, silent=True)
    results = camb.get_results(settings)
    results.Params.InitPower.As *= (sigma8 / results.get_sigma8_0()) ** 2
    return results


def hmcode_powers(results: Any, log_temperatures: Sequence[float]) -> list[tuple[Array, Array, Array]]:
    """HMcode-2020's (k, z, P) without feedback, and then at each log10 T_AGN, from CAMB's `results`."""

    def power(version: str, **feedback: float) -> tuple[Array, Array, Array]:
        results.Params.NonLinearModel.set_params(halofit_version=version, **feedback)
        results.power_spectra_from_transfer()
        return results.get_linear_matter_power_spectrum(hubble_units=False, k_hunit=False, nonlinear=True)

    return [power("mead2020"), *(power("mead2020_feedback", HMCode_logT_AGN=log_t) for log_t in log_temperatures)]
