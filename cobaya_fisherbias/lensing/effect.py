"""`Effect`: a systematic or a model, which acts on n(z), a kernel, P(k, z) or the data vector."""

import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array
from ..cosmology.tables import Cosmology
from ..errors import FisherBiasError
from ..parameters import Parameter
from .geometry import Geometry

# Parameter values by name, as arrays that broadcast against what the effect acts on.
Values = Mapping[str, Array]
HOOKS = ("remap", "redshifts", "kernel", "kernels", "power", "vector")
_ON_ONE_TRACER = HOOKS[:4]
_MISSPELT = 0.82  # the likeness of a name that has one wrong letter in six


class EffectError(FisherBiasError):
    """A fault in an effect's own code. Unlike a value that a model refuses, it always stops a job."""


@dataclass(frozen=True, eq=False)
class Bins:
    """The tomographic bins that an effect acts on, one a row. In a batch, a bin comes once for each set of values.

    Attributes:
        z: The redshift nodes, shape (nodes,).
        number: Each row's bin, counted from 1, shape (rows, 1).
        mean: The mean redshift of its n(z) as given, shape (rows, 1).
    """

    z: Array
    number: Array
    mean: Array


@dataclass(frozen=True, eq=False)
class RadialBins(Bins):
    """`Bins` in a cosmology.

    Attributes:
        shares: The share of each row's galaxies at each node, after all effects on n(z), shape (rows, nodes).
        density: The same as dn/dχ, in 1/Mpc.
        growth: The linear growth D(z), with D(0) = 1, shape (nodes,).
        cosmology: Has `omegam`, `omegab`, `h`, `sigma8`, and at the nodes `chi` in Mpc and `hubble`, H/c in 1/Mpc.
    """

    shares: Array
    density: Array
    geometry: Geometry

    @property
    def growth(self) -> Array:
        return self.geometry.growth

    @property
    def cosmology(self) -> Cosmology:
        return self.geometry.cosmology

    def convergence(self) -> Array:
        """The lensing kernel of these galaxies in 1/Mpc, shape (rows, nodes)."""
        return self.geometry.convergence(self.shares)


class Effect:
    """A systematic or a model. Declare its `parameters`, and define one or more of the methods below.

    Each method gets what it may change, and returns the changed array. It works on a whole batch at once: `p` holds
    the values by name, as arrays that broadcast. It must not change its arguments in place, nor keep state.
    Where its values make no sense it may return NaN, and that point then has zero likelihood.

    Attributes:
        parameters: Its `Parameter`s.
        tracer: `source` or `lens`. Needed to act on n(z) or a kernel, and for parameters that are `per_bin`.
        name: What messages and results call it. By default the name of its class.

    Example:
        >>> class Boost(Effect):
        ...     parameters = [Parameter("A_boost", neutral=0.0, sigma=0.1)]
        ...
        ...     def power(self, power, k, z, cosmology, p):
        ...         return power * (1 + p["A_boost"] * k**2 / (1 + k**2))
    """

    parameters: Sequence[Parameter] = ()
    tracer: str | None = None
    name: str = "Effect"

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "name" not in vars(cls):
            cls.name = cls.__name__

    def redshifts(self, n: Array, bins: Bins, p: Values) -> Array:
        """Change `n`, the normalised dn/dz at `bins.z`, shape (rows, nodes). The result is normalised again.

        Each value in `p` has shape (rows, 1).
        """
        return n

    def remap(self, z: Array, bins: Bins, p: Values) -> Array:
        """Move galaxies: return the redshift at which the given n(z) has those that are truly at `z`.

        It must rise with `z`, and broadcast to (rows, len(z)). Unlike interpolating in `redshifts`, this stays smooth
        in the parameters where n(z) is jagged or ends abruptly.
        """
        return z

    def kernel(self, kernel: Array, bins: RadialBins, p: Values) -> Array:
        """Change W(χ) in 1/Mpc, shape (rows, nodes), in C_ℓ = ∫ dχ/χ² W_a W_b P(k, z).

        It holds the lensing and NLA terms of sources, or b dn/dχ of lenses. Each value in `p` has shape (rows, 1).
        """
        return kernel

    def kernels(self, kernels: Mapping[str, Array], bins: RadialBins, p: Values) -> Mapping[str, Array]:
        """Like `kernel`, for the kernels of all fields by name. `kernel` changes that of `matter`.

        Sources may also have `ta` and `tt` (TATT), and lenses `b2`, `bs`, `b3nl` (galaxy bias) and `mag`
        (magnification). A field that is switched off is left out.
        """
        return {**kernels, "matter": run_hook(self, "kernel", kernels["matter"], bins, p)}

    def power(self, power: Array, k: Array, z: Array, cosmology: Cosmology, p: Values) -> Array:
        """Change the non-linear matter `power` in Mpc³, shape (z, k). It must stay positive.

        `k` is in 1/Mpc, without h, with shape (k,). `z` has shape (z, 1). Each value in `p` is a number.
        `cosmology.ln_linear` is ln P_lin, in the shape of `power`.
        """
        return power

    def vector(self, theory: Array, points: Mapping[str, Array], p: Values) -> Array:
        """Change the model vectors `theory`, shape (batch, points), after cuts.

        `points` holds `statistic`, `bin1`, `bin2` and `scale`, each of shape (points,). Each value in `p` has shape
        (batch, 1), or (batch, bins) if it is `per_bin`.
        """
        return theory


def defines(effect: Effect, *hooks: str) -> bool:
    """Whether the effect has its own version of any of these methods."""
    return any(getattr(type(effect), hook) is not getattr(Effect, hook) for hook in hooks)


def is_ours(effect: Effect) -> bool:
    """Whether it comes with the package."""
    return type(effect).__module__.startswith(f"{__package__}.")


def call_hook(effect: Effect, hook: str, *arguments: Any) -> Any:
    """The result of one of an effect's methods. What it raises becomes an error that names it."""
    try:
        return getattr(effect, hook)(*arguments)
    except FisherBiasError:
        raise
    except Exception as error:  # the code is the user's
        _, *frames = traceback.extract_tb(error.__traceback__)
        place = f", at line {frames[0].lineno} of {Path(frames[0].filename).name}" if frames else ""
        raise EffectError(f"{effect.name}.{hook} raised {type(error).__name__}: {error}{place}") from error


def run_hook(effect: Effect, hook: str, given: Array, *arguments: Any) -> Array:
    """The array `given`, changed by one of an effect's methods, and checked to have kept its shape."""
    changed = call_hook(effect, hook, given, *arguments)
    if not isinstance(changed, np.ndarray) or changed.shape != given.shape or changed.dtype.kind != "f":
        got = f"{changed.dtype} of shape {changed.shape}" if isinstance(changed, np.ndarray) else type(changed).__name__
        raise EffectError(
            f"{effect.name}.{hook} returned {got}; expected real numbers of shape {given.shape}. "
            "Return the whole changed array."
        )
    return changed


def check_effect(effect: Effect) -> None:
    """Refuse an effect of which a part would be ignored."""
    parameters = effect.parameters
    if not isinstance(parameters, list | tuple) or not all(isinstance(each, Parameter) for each in parameters):
        raise EffectError(f"{effect.name}: got `parameters = {parameters!r}`, expected a list of `Parameter`s.")
    for name in set(dir(type(effect))) - set(dir(Effect)):
        meant = get_close_matches(name.lower(), HOOKS, 1, _MISSPELT)
        if meant and not name.startswith("_") and callable(getattr(type(effect), name)):
            raise EffectError(
                f"{effect.name}.{name} would never be called. Rename it to `{meant[0]}`, or to `_{name}`."
            )
    if not defines(effect, *HOOKS):
        raise EffectError(f"{effect.name} changes nothing. Give it one of the methods {', '.join(HOOKS)}.")
    if defines(effect, "kernel") and defines(effect, "kernels"):
        raise EffectError(f"{effect.name} has both `kernel` and `kernels`. Keep one.")
    per_bin = [each.name for each in parameters if each.per_bin]
    if effect.tracer not in ("source", "lens") and (effect.tracer or per_bin or defines(effect, *_ON_ONE_TRACER)):
        raise EffectError(f"{effect.name}: got `tracer = {effect.tracer!r}`, expected 'source' or 'lens'.")
    if per_bin and not defines(effect, *_ON_ONE_TRACER, "vector"):
        raise EffectError(f"{effect.name}: {per_bin[0]} is `per_bin`, but all bins share the power spectrum.")
    names = [each.name for each in parameters]
    if unknown := [each for each in parameters if each.amplitude and each.amplitude not in names]:
        raise EffectError(f"{effect.name}: the `amplitude` of {unknown[0].name} must be one of {', '.join(names)}.")
