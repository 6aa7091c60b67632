"""Which columns of a chain are weights, and the weight of each row."""

import re
from collections.abc import Mapping

import numpy as np

from ...arrays import Array
from ...errors import FisherBiasError
from ..posteriors import MOST_MISSING
from .record import Record

# Names are compared in lower case, with their letters and digits only.
_KIND = "(old|importance|imp|is|sample|posterior|post|norm|normali[sz]ed)?"
_LINEAR = re.compile(rf"{_KIND}(weight|wt|wgt|wght)s?|multiplicity|multiplicities")
_LOGARITHMIC = re.compile(rf"{_KIND}(log|ln){_KIND}(weight|wt|wgt|wght|w)s?")
_PERHAPS = re.compile(r".*(weight|wgt).*|wts?\d+|(log|ln|log10)?(w8s?|mult|multi)|log10wt?|(n?counts?|prob(ability)?)")
_ROLES = ("weight", "log_weight")
# Numbers in chains have at least four digits.
_ROUNDING = 2e-3


def ln_weights(record: Record, renames: Mapping[str, str]) -> tuple[Array, list[int]]:
    """ln of each row's weight at temperature 1, and the indices of the columns that are no parameters for that reason.

    It is NaN where a weight is missing. A column that `renames` calls `weight` or `log_weight` is the weight;
    one that it calls anything else is a parameter.
    """
    rows = np.vstack(record.parts)
    roles = {index: role for index in range(len(record.columns)) if (role := _role(record, index, rows, renames))}
    chosen = [index for index in roles if record.columns[index] in renames]
    factors = [
        _ln_factor(record, index, rows[:, index], roles[index])
        for index in chosen or _weight_columns(record, rows, roles)
    ]
    with np.errstate(invalid="ignore"):
        total = sum(factors, _ln_cooling(record) + np.zeros(len(rows)))
    # What fails at a point of zero weight is of no account.
    total[np.any([np.isneginf(factor) for factor in factors], axis=0) & np.isnan(total)] = -np.inf
    total[np.isposinf(total)] = np.nan
    if (missing := np.isnan(total).sum()) > MOST_MISSING * len(total):
        raise FisherBiasError(
            f"The chain '{record.label}' has missing weights in {missing} of {len(total)} rows, so the others are a "
            "biased sample. Is the weight column the right one?"
        )
    return total, list(roles)


def _plain(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def _role(record: Record, index: int, rows: Array, renames: Mapping[str, str]) -> str | None:
    """`weight`, `log_weight`, `perhaps` for a column that may be either or neither, or None."""
    name = record.columns[index]
    if name in renames:
        return renames[name] if renames[name] in _ROLES else None
    if name in record.parameters or "--" in name:
        return None
    if _LINEAR.fullmatch(plain := _plain(name)):
        return "weight"
    if _LOGARITHMIC.fullmatch(plain):
        return "log_weight"
    # Dark energy's w is negative, and a weight never is.
    positive_w = plain == "w" and np.any(rows[:, index] > 0) and not np.any(rows[:, index] < 0)
    return "perhaps" if positive_w or _PERHAPS.fullmatch(plain) else None


def _weight_columns(record: Record, rows: Array, roles: Mapping[int, str]) -> list[int]:
    """The columns whose product is the weight."""
    varying = [index for index in roles if np.any(rows[:, index] != rows[:1, index])]
    names = [record.columns[index] for index in varying]
    if unsure := [name for index, name in zip(varying, names, strict=True) if roles[index] == "perhaps"]:
        raise FisherBiasError(
            f"'{record.label}': the column {unsure[0]} may be a weight. Say so with --rename {unsure[0]}=weight or "
            f"--rename {unsure[0]}=log_weight, or keep it as a parameter with --rename {unsure[0]}={unsure[0]}."
        )
    # CosmoSIS's importance sampler writes the ratio of two posteriors beside the old weight.
    is_ratio = sorted(names) in (["log_weight", "old_weight"], ["log_weight", "old_log_weight"])
    if record.reweighted or is_ratio or len(varying) < 2:
        return [index for index in roles if roles[index] != "perhaps"]
    first, *others = (_ln_factor(record, index, rows[:, index], roles[index]) for index in varying)
    if not all(np.allclose(normalised(first), normalised(other), _ROUNDING, 1e-6) for other in others):
        choices = " or ".join(f"--rename {record.columns[index]}={roles[index]}" for index in varying)
        raise FisherBiasError(
            f"'{record.label}': the columns {' and '.join(names)} are different weights. Choose one with {choices}; "
            "given together, they multiply."
        )
    return varying[:1]


def normalised(ln_weight: Array) -> Array:
    """The weights with these logarithms, scaled so that the largest is 1. A missing one is 0."""
    largest = ln_weight[np.isfinite(ln_weight)].max(initial=-1e300)
    return np.exp(np.where(np.isfinite(ln_weight), ln_weight - largest, -np.inf))


def _ln_factor(record: Record, index: int, values: Array, role: str) -> Array:
    if role == "log_weight":
        return values
    if np.any(values < 0):
        name = record.columns[index]
        raise FisherBiasError(
            f"The chain '{record.label}' has negative weights in its column {name}. If they are logarithms, use "
            f"--rename {name}=log_weight."
        )
    with np.errstate(divide="ignore"):
        return np.log(values)


def _ln_cooling(record: Record) -> Array | float:
    """(1 − T) × minuslogpost, which turns samples of posterior^(1/T) into samples of the posterior."""
    temperature = record.temperature if record.temperature != 1 else _temperature_in_columns(record)
    if temperature == 1:
        return 0.0
    if "minuslogpost" not in record.columns or not temperature > 0:
        raise FisherBiasError(
            f"The chain '{record.label}' has the temperature {temperature:g}. To undo it, that must be positive, "
            "and the chain needs its column minuslogpost."
        )
    return (1 - temperature) * record.column("minuslogpost")


def _temperature_in_columns(record: Record) -> float:
    """Cobaya divides minuslogpost by T, but not the prior and χ² beside it. So its columns give T without its input."""
    if not {"minuslogpost", "minuslogprior", "chi2"} <= set(record.columns):
        return 1.0
    tempered, whole = record.column("minuslogpost"), record.column("minuslogprior") + record.column("chi2") / 2
    usable = np.isfinite(tempered) & np.isfinite(whole) & (tempered != 0)
    if not usable.any():
        return 1.0
    temperature = float(np.median(whole[usable] / tempered[usable]))
    # Any error in T × minuslogpost is one in ln weight.
    holds = np.allclose(whole[usable], temperature * tempered[usable], rtol=0, atol=0.05)
    return temperature if holds and temperature > 0 and abs(temperature - 1) > _ROUNDING else 1.0
