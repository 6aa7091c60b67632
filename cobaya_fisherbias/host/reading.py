"""What a survey asks of any theory code, and how the answers become a `Cosmology`."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from cobaya.theories.camb.camb import CAMB
from cobaya.theories.classy import classy

from ..arrays import Array
from ..cosmology.grids import wavenumbers
from ..cosmology.resampling import curvature_from, ln_power_table, require_consistent, require_covered, top_hat_sigma
from ..cosmology.source import CosmologyRequest
from ..cosmology.tables import C_KM_S, Cosmology
from ..errors import FisherBiasError, describe_failure
from .camb import halofit_version, power_reach, remember_redshifts
from .classy import continue_non_linear, lengthen_table

NEEDS_THEORY = (
    "TwoPoint needs a theory code that provides Pk_grid, comoving_radial_distance and Hubble, such as `camb` or "
    "`classy`. Write\n    theory: {camb: }"
)
_BASICS = ("Pk_grid", "comoving_radial_distance", "Hubble")
DENSITIES = ("Omega_b", "Omega_cdm", "Omega_nu_massive")
# The upturn of HMcode's feedback near 10/Mpc is no power law, so the table must then reach this much further.
_FEEDBACK_REACH = 2
# Curvatures from two distances that differ by more are not one curvature. Interpolation alone gives under 1e-4.
_SAME_CURVATURE = 2e-3


def requirements(request: CosmologyRequest) -> dict[str, Any]:
    """What every theory must provide. `TheoryReader` asks for the rest, once it knows the theory."""
    grid, kinds = request.grid, [True, False] if request.linear else [True]
    return {
        "Pk_grid": {"z": grid.z_power, "k_max": request.k_max, "nonlinear": kinds},
        "comoving_radial_distance": {"z": grid.z},
        "Hubble": {"z": np.append(0, grid.z)},
    }


def own_feedback(theory: Any) -> str | None:
    """The parameter of HMcode-2020's feedback, if this theory's non-linear power holds that already."""
    if isinstance(theory, CAMB):
        return "HMCode_logT_AGN" if halofit_version(theory) == "mead2020_feedback" else None
    has_it = isinstance(theory, classy) and "feedback" in str(theory.extra_args.get("hmcode_version"))
    return "log10T_heat_hmcode" if has_it else None


def power_theory(provider: Any) -> Any:
    """The component that gives P(k, z)."""
    return provider.requirement_providers["Pk_grid"]


def _given_arguments(provider: Any, theory: Any) -> dict[str, Any]:
    """A theory's `extra_args` as the input has them, before any request has added to them."""
    return provider.model.info()["theory"][theory.get_name()].get("extra_args") or {}


class TheoryReader:
    """Reads a survey's `Cosmology` from a Cobaya provider, after asking its theories for what that takes.

    CAMB gives the growth, the curvature and the densities itself. Of any other theory, the growth is that of σ8 in its
    linear power, and the curvature follows from its two distances.
    """

    def __init__(self, provider: Any, request: CosmologyRequest):
        self._provider, self._theory = provider, power_theory(provider)
        self._suppliers = list(dict.fromkeys(provider.requirement_providers[name] for name in _BASICS))
        self._curvature_nodes = [3 * len(request.grid.z) // 4, -1]
        self._is_camb = isinstance(self._theory, CAMB)
        self._recent: deque[tuple[list[Any], Cosmology]] = deque(maxlen=4)
        reach = _FEEDBACK_REACH if request.may_extend and own_feedback(self._theory) else 1
        self._ask(replace(request, k_max=reach * request.k_max, linear=request.linear or not self._is_camb))
        self._read_densities = self._ask_densities()
        if self._is_camb:
            self._theory.must_provide(sigma8_z={"z": request.grid.z_power}, omk=None)
            remember_redshifts(self._theory)
        else:
            self._distances = self._ask_second_distance()
        if isinstance(self._theory, classy):
            lengthen_table(self._theory, request.grid.z_power[-1], _given_arguments(provider, self._theory))
            continue_non_linear(self._theory)

    def provide_linear_power(self) -> None:
        """Include the linear power from now on."""
        if not self.request.linear:
            self._ask(replace(self.request, linear=True))

    def _ask(self, request: CosmologyRequest) -> None:
        self.request = request
        self._theory.must_provide(Pk_grid=requirements(request)["Pk_grid"])
        self._recent.clear()

    def _ask_second_distance(self) -> Any:
        supplier = self._provider.requirement_providers["comoving_radial_distance"]
        if "angular_diameter_distance" not in supplier.get_can_provide_methods():
            raise FisherBiasError(
                f"{supplier.get_name()} gives no angular_diameter_distance, from which TwoPoint takes the curvature. "
                "Give it a method get_angular_diameter_distance(z), in Mpc."
            )
        supplier.must_provide(angular_diameter_distance={"z": self.request.grid.z[self._curvature_nodes]})
        return supplier

    def _ask_densities(self) -> Callable[[float], tuple[float, float]]:
        """A function from h to the current Ωm and Ωb."""
        theory, today = self._theory, self.request.grid.z_power[:1]
        # CAMB and CLASS add up their own densities, whatever the input calls `omegam`.
        if not isinstance(theory, CAMB | classy) and (omegam := self._parameter("omegam")):
            omegab, ombh2 = self._parameter("omegab"), self._parameter("ombh2")
            return lambda h: (omegam(), omegab() if omegab else ombh2() / h**2 if ombh2 else np.nan)
        if not theory.get_can_provide_methods().keys() >= set(DENSITIES):
            raise FisherBiasError(
                f"TwoPoint needs Ωm, and {theory.get_name()} does not give it. Make `omegam`, massive neutrinos "
                "included, one of its input or derived parameters."
            )
        theory.must_provide(**{name: {"z": today} for name in DENSITIES})

        def added_up(h: float) -> tuple[float, float]:
            baryons, dark, neutrinos = (getattr(theory, f"get_{name}")(today)[0] for name in DENSITIES)
            return baryons + dark + neutrinos, baryons

        return added_up

    def _parameter(self, name: str) -> Callable[[], float] | None:
        """A function that gives the current value of an input or a theory's derived parameter, if there is one."""
        provider = self._provider
        if name in provider.model.parameterization.input_params():
            return lambda: provider.get_param(name)
        for supplier in self._suppliers:
            if name in (*supplier.output_params, *supplier.get_can_provide_params()):
                supplier.must_provide(**{name: None})
                # Only then does Cobaya always have the theories compute their derived parameters.
                provider.model.requires_derived.add(name)
                return partial(supplier.get_param, name)
        return None

    def cosmology(self) -> Cosmology:
        """The theories' current cosmology on our fixed nodes. While they stay at one point, it is the same object."""
        states = [supplier.current_state for supplier in self._suppliers]
        for seen, cosmology in self._recent:
            if all(one is other for one, other in zip(seen, states, strict=True)):
                return cosmology
        try:
            cosmology = self._read()
        except (KeyError, AttributeError, NameError, TypeError) as error:
            # A slip in a theory's own getter, which Cobaya would count as a zero likelihood at every point.
            raise FisherBiasError(
                f"{self._theory.get_name()} gives no cosmology: {describe_failure(error)}."
            ) from error
        self._recent.appendleft((states, cosmology))
        return cosmology

    def _read(self) -> Cosmology:
        theory, grid = self._theory, self.request.grid
        k = wavenumbers(power_reach(theory) if self._is_camb else self.request.k_max)
        ln_linear = self._ln_power(k, nonlinear=False) if self.request.linear else None
        chi = self._checked("comoving_radial_distance", grid.z)
        hubble = self._checked("Hubble", np.append(0, grid.z))
        omegam, omegab = self._read_densities(hubble[0] / 100)
        if self._is_camb:
            sigma8, omegak = theory.get_sigma8_z(grid.z_power), theory.get_param("omk")
        else:
            assert ln_linear is not None
            sigma8 = top_hat_sigma(k, ln_linear, 800 / hubble[0])
            require_consistent(grid, chi, hubble[1:] / C_KM_S, self._distances.get_name())
            omegak = self._curvature(chi, hubble[0])
        return Cosmology(
            h=hubble[0] / 100,
            omegam=omegam,
            omegab=omegab,
            omegak=omegak,
            chi=chi,
            hubble=hubble[1:] / C_KM_S,
            growth=sigma8 / sigma8[0],
            k=k,
            ln_power=self._ln_power(k, nonlinear=True),
            ln_linear=ln_linear,
            sigma8=sigma8[0],
        )

    def _curvature(self, chi: Array, hubble_today: float) -> float:
        z = self.request.grid.z[self._curvature_nodes]
        transverse = (1 + z) * np.ravel(self._distances.get_angular_diameter_distance(z))
        near, far = (
            curvature_from(*pair, hubble_today) for pair in zip(chi[self._curvature_nodes], transverse, strict=True)
        )
        if abs(near - far) > _SAME_CURVATURE:
            raise FisherBiasError(
                f"The distances of {self._distances.get_name()} give Ωk = {near:.3g} at z = {z[0]:.2f}, and "
                f"{far:.3g} at z = {z[1]:.2f}. Expected get_angular_diameter_distance(z) to be f_K(χ)/(1 + z), in Mpc."
            )
        return far

    def _checked(self, name: str, z: Array) -> Array:
        values = np.asarray(getattr(self._provider, f"get_{name}")(z), float)
        if values.shape != z.shape:
            raise FisherBiasError(f"get_{name}(z) gave shape {values.shape} for {len(z)} redshifts; expected one each.")
        return values

    def _ln_power(self, k: Array, *, nonlinear: bool) -> Array:
        what = f"The {'non-' * nonlinear}linear power of {self._theory.get_name()}"
        try:
            table = self._provider.get_Pk_grid(nonlinear=nonlinear)
        except (KeyError, TypeError, NotImplementedError) as error:
            raise FisherBiasError(
                f"{what} is missing ({type(error).__name__}: {error}). TwoPoint needs get_Pk_grid(nonlinear=...) to "
                "give both the non-linear and the linear power."
            ) from error
        if not self._is_camb:
            require_covered(table, self.request.grid.z_power, self.request.k_max, what)
        return ln_power_table(table, self.request.grid.z_power, k)
