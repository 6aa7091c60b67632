"""What we ask of Cobaya's CAMB, and how its answers become a `Cosmology`."""

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import numpy as np
from cobaya.model import Model
from cobaya.theories.camb.camb import CAMB, CambTransfers

from ..arrays import Array
from ..lensing.cosmology import C_KM_S, Cosmology
from ..lensing.grids import RedshiftGrid, onto_wavenumbers, wavenumbers

_DENSITIES = ("Omega_b", "Omega_cdm", "Omega_nu_massive")
HMCODE_VERSIONS = {
    "HMCode_logT_AGN": ("mead2020_feedback",),
    "HMCode_A_baryon": ("mead2016", "mead", "mead2015"),
    "HMCode_eta_baryon": ("mead2016", "mead", "mead2015"),
}
_REMEMBERED_TRANSFERS = 6
_transfers: OrderedDict[str, Any] = OrderedDict()


def requirements(grid: RedshiftGrid, k_max: float, *, linear: bool) -> dict[str, Any]:
    """The request to the theory code. Ωm is summed from CAMB's own densities, whatever the file calls `omegam`."""
    return {
        "Pk_grid": {"z": grid.z_power, "k_max": k_max, "nonlinear": [True, False] if linear else [True]},
        "sigma8_z": {"z": grid.z_power},
        "comoving_radial_distance": {"z": grid.z},
        "Hubble": {"z": np.append(0, grid.z)},
        "omk": None,
    } | {name: {"z": [0.0]} for name in _DENSITIES}


def ln_power_table(table: tuple[Array, Array, Array], z_wanted: Array, nodes: Array) -> Array:
    """ln P from CAMB's (k, z, P). Redshifts are picked by value, since other likelihoods add their own."""
    k, z, power = table
    if len(z) != len(z_wanted):
        power = power[np.abs(z - z_wanted[:, None]).argmin(axis=1)]
    return onto_wavenumbers(k, np.log(power), nodes)


def read_cosmology(provider: Any, grid: RedshiftGrid, *, linear: bool) -> Cosmology:
    """The provider's current cosmology on our fixed nodes."""
    nodes = wavenumbers(provider.requirement_providers["Pk_grid"].extra_args["kmax"])

    def ln_power(*, nonlinear: bool) -> Array:
        return ln_power_table(provider.get_Pk_grid(nonlinear=nonlinear), grid.z_power, nodes)

    hubble = provider.get_Hubble(np.append(0, grid.z))
    baryons, dark, neutrinos = (getattr(provider, f"get_{name}")(grid.z_power[:1])[0] for name in _DENSITIES)
    sigma8 = provider.get_sigma8_z(grid.z_power)
    return Cosmology(
        h=hubble[0] / 100,
        omegam=baryons + dark + neutrinos,
        omegab=baryons,
        omegak=provider.get_param("omk"),
        chi=provider.get_comoving_radial_distance(grid.z),
        hubble=hubble[1:] / C_KM_S,
        growth=sigma8 / sigma8[0],
        k=nodes,
        ln_power=ln_power(nonlinear=True),
        ln_linear=ln_power(nonlinear=False) if linear else None,
    )


def camb_of(model: Model) -> Any:
    """The model's CAMB component, or the surrogate that stands in for it; None if it has neither."""
    return next((theory for theory in model.theory.values() if isinstance(theory, CAMB)), None)


def camb_components(model: Model) -> list[Any]:
    """The model's CAMB, and the helper that computes its transfer functions."""
    return [theory for theory in model.theory.values() if isinstance(theory, CAMB | CambTransfers)]


def fixed_arguments(camb: Any) -> dict[str, Any]:
    """All of CAMB's `extra_args`. Cobaya moves the primordial and non-linear ones elsewhere."""
    return {**camb.extra_args, **camb.nonlin_args, **camb.initial_power_args}


def halofit_version(camb: Any) -> str:
    """The name of the non-linear model."""
    return camb.nonlin_args.get("halofit_version", "mead2020")


def ignored_by(camb: Any) -> list[str]:
    """The HMcode parameters that CAMB would take, and silently ignore under its non-linear model."""
    return [name for name, versions in HMCODE_VERSIONS.items() if halofit_version(camb) not in versions]


def extend_for_feedback(model: Model, request: Mapping[str, Any]) -> None:
    """Double the reach in k under HMcode feedback, whose upturn near 10/Mpc no power law can continue."""
    if (camb := camb_of(model)) is not None and halofit_version(camb) == "mead2020_feedback":
        camb.must_provide(Pk_grid={**request, "k_max": 2 * request["k_max"]})


def share_transfers(model: Model) -> None:
    """Let this model reuse the transfer functions of any other in the process with the same settings.

    They are nearly all of CAMB's cost. CAMB applies the primordial and non-linear parameters afresh on every use.
    """
    helper: Any = next((theory for theory in model.theory.values() if isinstance(theory, CambTransfers)), None)
    if helper is None or getattr(helper, "shares_transfers", False):
        return
    camb, calculate = helper.cobaya_camb, helper.calculate

    def remembered(state: dict, want_derived: bool = True, **values: float) -> bool | None:
        settings = (camb.camb.__file__, helper.needs_perts, _plain(camb.extra_args), _plain(camb.extra_attrs))
        # pyccl changes this process-wide setting whenever it calls CAMB.
        key = repr((settings, camb.camb.config.AccuracyTarget, _plain(values)))
        if key not in _transfers:
            if calculate(state, want_derived, **values) is False:
                return False
            _transfers[key] = state["results"]
            if len(_transfers) > _REMEMBERED_TRANSFERS:
                _transfers.popitem(last=False)
        _transfers.move_to_end(key)
        state["results"] = _transfers[key]
        return None

    # Sources are settings that the key does not see, and CMB spectra are changed in place by later steps.
    if not camb.extra_attrs["WantCls"] and not helper.requires:
        helper.calculate, helper.shares_transfers = remembered, True


def _plain(settings: Mapping[str, Any]) -> list[tuple[str, Any]]:
    return [(name, np.asarray(value).tolist()) for name, value in sorted(settings.items())]
