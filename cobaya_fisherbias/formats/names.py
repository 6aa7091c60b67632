"""Parameter names across Cobaya, CosmoMC, CosmoSIS and CLASS, and the quantities that follow from others."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import FisherBiasError
from ..parameters import STANDARD

# The parameters that results are compared in. Spellings are matched in lower case, without underscores.
COMPARABLE = tuple(name for name, parameter in STANDARD.items() if parameter.chain)
_OURS = {
    spelling: name
    for name in COMPARABLE
    for spelling in (name.lower().replace("_", ""), *STANDARD[name].spellings.split())
}
_SECTION = re.compile(r"^cosmological_parameters--", re.IGNORECASE)
# In CLASS a lower-case omega is a density times h². Elsewhere the same spelling is the density itself.
_CLASS = {"omega_b": "ombh2", "omega_cdm": "omch2", "omega_m": "ommh2"}
_ONLY_IN_CLASS = re.compile(
    r"[oO]mega_n?cdm|Omega_[mb]|tau_reio|z_reio|100\*?theta_s|ln10\^\{10\}A_s|ln_A_s_1e10|[mN]_ncdm|N_ur|w[0a]_fld"
)
# A mean below the first number is implausible as Ω, and one above the second as Ω h².
_DENSITY_LIMITS = {"omega_m": (0.2, 0.25), "omega_b": (0.03, 0.035)}
# H0 in km/s/Mpc lies far above this, and h far below.
_LARGEST_H = 5.0
# Two columns hold the same quantity if their means agree to the precision that chains are written with.
_SAME_MEAN = 1e-5
_RULES: list[tuple[str, tuple[str, ...], Callable[..., Any]]] = [
    ("H0", ("h",), lambda h: 100 * h),
    ("As", ("logA",), lambda log_a: 1e-10 * np.exp(log_a)),
    ("As", ("As_1e9",), lambda a: 1e-9 * a),
    ("As_1e9", ("As",), lambda a: 1e9 * a),
    ("logA", ("As",), lambda a: np.log(1e10 * a)),
    ("omegab", ("ombh2", "H0"), lambda b, h0: b / (h0 / 100) ** 2),
    ("ombh2", ("omegab", "H0"), lambda b, h0: b * (h0 / 100) ** 2),
    ("omegam", ("ombh2", "omch2", "mnu", "H0"), lambda b, c, mnu, h0: (b + c + mnu / 93.14) / (h0 / 100) ** 2),
    ("omegam", ("ommh2", "H0"), lambda m, h0: m / (h0 / 100) ** 2),
    ("S8", ("sigma8", "omegam"), lambda s, m: s * np.sqrt(m / 0.3)),
    ("S8", ("s8omegamp5",), lambda s: s / np.sqrt(0.3)),
    ("sigma8", ("S8", "omegam"), lambda s, m: s / np.sqrt(m / 0.3)),
]


def standard_name(name: str, *, from_class: bool = False, typical: float | None = None) -> str:
    """Our spelling of one name, or the name itself.

    `from_class` says that it follows CLASS. A `typical` value tells whether `h0` is H0, or H0/100 as in CosmoSIS.
    """
    bare = _SECTION.sub("", name)
    if from_class and name in _CLASS:
        return _CLASS[name]
    if bare != name and bare.lower() == "h0":
        return "h"
    if name == "h0":
        return name if typical is None else "h" if typical < _LARGEST_H else "H0"
    return _OURS.get(bare.lower().replace("_", ""), name)


def our_names(
    theirs: Sequence[str],
    renames: Mapping[str, str],
    typical: Mapping[str, float] | None = None,
    *,
    from_class: bool = False,
) -> list[str]:
    """Our name for each of theirs, or theirs where we know none. No name is given out twice.

    Of several claims to one name, a rename wins, then our own spelling, then any that does not end in `_input`.
    `typical` holds a value for each name that has one. `from_class` says that the names are CLASS's.
    """
    from_class, typical = from_class or _follows_class(theirs), typical or {}
    claims = [renames.get(n) or standard_name(n, from_class=from_class, typical=typical.get(n)) for n in theirs]
    ours = [""] * len(theirs)
    for index in sorted(range(len(theirs)), key=lambda i: _rank(theirs[i], claims[i], renames)):
        name = theirs[index] if claims[index] in ours else claims[index]
        while name in ours:
            name += "'"
        ours[index] = name
    return ours


def match_names(
    label: str, theirs: Sequence[str], means: Sequence[float], renames: Mapping[str, str], *, from_class: bool = False
) -> list[str]:
    """`our_names` for the result `label`, refusing a name with two meanings, and two claims that no rule settles."""
    from_class = from_class or _follows_class(theirs)
    ours = our_names(theirs, renames, dict(zip(theirs, means, strict=True)), from_class=from_class)
    for name, mean in zip(theirs, means, strict=True):
        if name in _DENSITY_LIMITS and name not in renames:
            _require_one_meaning(label, name, mean, from_class)
        claim = renames.get(name) or standard_name(name, from_class=from_class, typical=mean)
        winner = ours.index(claim)
        tied = _rank(theirs[winner], claim, renames) == _rank(name, claim, renames)
        if tied and not math.isclose(mean, means[winner], rel_tol=_SAME_MEAN):
            raise FisherBiasError(
                f"'{label}': {theirs[winner]} (mean {means[winner]:.5g}) and {name} (mean {mean:.5g}) both stand for "
                f"{claim}. Remove one, or choose one with --rename, as in --rename {name}={claim}."
            )
    return ours


def _follows_class(names: Sequence[str]) -> bool:
    return any(_ONLY_IN_CLASS.fullmatch(name) for name in names)


def _rank(name: str, claim: str, renames: Mapping[str, str]) -> tuple[bool, bool, bool]:
    """Lower is better. KiDS's `s_8_input` only sets A_s through an approximation; `S_8` is what results."""
    return name not in renames, name != claim, name.lower().endswith("input")


def _require_one_meaning(label: str, name: str, mean: float, from_class: bool) -> None:
    least_density, most_physical = _DENSITY_LIMITS[name]
    # From 1 up it is neither, but lacks a scale factor, and is refused for that.
    if most_physical < mean < 1 if from_class else mean < least_density:
        raise FisherBiasError(
            f"'{label}': {name} has the mean {mean:.4g}. In CLASS that name is Ω h², and elsewhere Ω. Say which, with "
            f"--rename {name}={_CLASS[name]} or --rename {name}={standard_name(name)}."
        )


def with_derived(values: Mapping[str, Any], *, combine: bool = True) -> dict[str, Any]:
    """`values` and all that follows from them. Without `combine`, only what follows from a single one."""
    values = dict(values)
    for name, needs, rule in _RULES:
        if name not in values and all(need in values for need in needs) and (combine or len(needs) == 1):
            with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
                values[name] = rule(*(values[need] for need in needs))
    return values
