"""Redshift distributions and baryon suppression from plain tables."""

import re
from collections.abc import Sequence

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError
from ..lensing.effects.baryons import SuppressionTable
from ..survey.cells import ROUNDING, cell_bins
from ..survey.redshifts import RedshiftBin
from .tables import read_table

# What a column's name may hold beside z or redshift, in lower case and without punctuation.
_ROLE_WORDS = {
    "low": "l|lo|low|lower|min|left|start|inf",
    "mid": "c|m|mid|middle|midpoint|cen|cent|center|centre|central|ctr|mean",
    "high": "h|u|hi|high|higher|up|upp|upper|max|right|end|stop|sup",
}
_NOT_A_BIN = re.compile(r"(^|[^a-z])(err|errors?|sig|sigma|std|var|tot|total|sum|all|width|index)([^a-z]|$)|^dz$")


def read_nz(path: object, what: str, *, lower_edges: bool = False) -> tuple[RedshiftBin, ...]:
    """One to three columns of redshift, then one column a bin.

    A lone z that the header does not describe is where n is sampled, or each cell's lower edge if `lower_edges` is set.
    """
    table = read_table(path, what)
    return bins_of_columns(table.names, table.values, f"{what}: '{path}'", lower_edges=lower_edges)


def bins_of_columns(
    names: Sequence[str], values: Array, where: str, *, lower_edges: bool = False
) -> tuple[RedshiftBin, ...]:
    """The bins of a table of `values`, shape (rows, columns). `names` is empty if it has no header."""
    roles = redshift_roles(names, values, where)
    columns = dict(zip(roles, values.T, strict=False))
    if "z" in columns:
        columns["low" if lower_edges and len(roles) == 1 else "mid"] = columns.pop("z")
    heights = values[:, len(roles) :]
    if names:
        heights = heights[:, _bin_order(names[len(roles) :], where)]
    return cell_bins(heights, where, **columns)


def role_of(name: str) -> str | None:
    """`low`, `mid` or `high` for the name of such a column of redshifts, `z` for plain z, and None for any other."""
    word = re.sub(r"[^a-z0-9]|bin|edge|cell", "", name.lower())
    if word in ("z", "redshift"):
        return "z"
    for role, words in _ROLE_WORDS.items():
        bare = len(word) > 1 and re.fullmatch(words, word)
        if bare or re.fullmatch(f"(z|redshift)({words})|({words})(z|redshift)", word):
            return role
    return None


def redshift_roles(names: Sequence[str], values: Array, where: str) -> list[str]:
    """The role of each leading column that holds redshifts: from its name, or else from how the columns interlock."""
    named = [None if _is_sample(name, values[:, index]) else role_of(name) for index, name in enumerate(names)]
    n_named = next((index for index, role in enumerate(named) if role is None), len(named))
    if any(named[n_named:]):
        index = next(index for index in range(n_named, len(named)) if named[index])
        raise FisherBiasError(
            f"{where}: {names[index]} is column {index + 1}, but redshifts must come first. Move it there."
        )
    n_redshifts = max(n_named, 1)
    while n_redshifts < values.shape[1] and _follows(values[:, n_redshifts], values[:, 0]):
        n_redshifts += 1
    if n_named == n_redshifts:
        roles = [role for role in named if role]
        if len({"mid" if role == "z" else role for role in roles}) < len(roles):
            raise FisherBiasError(f"{where}: two of {', '.join(names[:n_named])} mean the same. Keep one.")
        return roles
    if values.shape[1] > 2 and np.array_equal(values[:, 0] - values[0, 0], np.arange(len(values))):
        raise FisherBiasError(f"{where}: the first column counts the rows, but must be z. Save it without an index.")
    return _unnamed_roles(values[:, :n_redshifts], where)


def _is_sample(name: str, column: Array) -> bool:
    """Whether a name such as `lowz` or `high` is that of a tomographic bin, since its column does not rise."""
    return not name.lower().startswith(("z", "redshift")) and bool(np.any(np.diff(column) < 0))


def _follows(column: Array, z: Array) -> bool:
    """Whether `column` is a redshift too: it rises with `z`, and stays within two cells of it."""
    if len(z) < 3 or not (np.isfinite(column).all() and np.isfinite(z).all()):
        return False
    reach = min(2 * np.diff(z).max(), np.ptp(z) / 2)
    return bool(np.all(np.diff(column) > 0) and np.abs(column - z).max() <= reach)


def _unnamed_roles(redshifts: Array, where: str) -> list[str]:
    n_columns = redshifts.shape[1]
    if n_columns == 1:
        return ["z"]
    if n_columns == 3:
        return [("low", "mid", "high")[rank] for rank in redshifts.sum(axis=0).argsort().argsort()]
    low, high = redshifts.T[:2]
    if n_columns == 2 and np.median(np.abs(low[1:] - high[:-1]) / np.diff(high)) < ROUNDING:
        return ["low", "high"]
    raise FisherBiasError(
        f"{where}: the first {n_columns} columns hold redshifts, but it is not clear which. "
        "Name them in a header, as z_low, z_mid or z_high."
    )


def _bin_order(names: Sequence[str], where: str) -> list[int]:
    """The columns in the order of their bins. Names such as bin1, bin10, bin2 go by their numbers."""
    for name in names if len(names) > 1 else ():
        if _NOT_A_BIN.search(name.lower()):
            raise FisherBiasError(
                f"{where}: the column '{name}' would be taken for a tomographic bin. Delete it, or rename it if it is."
            )
    numbered = [match for name in names if (match := re.fullmatch(r"(\D*)(\d+)(\D*)", name))]
    if len(numbered) == len(names) and len({(match[1], match[3]) for match in numbered}) == 1:
        return sorted(range(len(names)), key=lambda index: int(numbered[index][2]))
    return list(range(len(names)))


def read_suppression(path: object, what: str) -> SuppressionTable:
    """log10 k in h/Mpc, then log10(P_hydro/P_DMO) at each redshift, under a header such as `logk z100 z035 z000`.

    `z035` is z = 0.35; `z0.35` and `z=0.35` mean the same.
    """
    table = read_table(path, what)
    matches = [re.fullmatch(r"z=?(\d)\.?(\d*)", name.lower()) for name in table.names[1:]]
    z = np.array([float(f"{match[1]}.{match[2]}") for match in matches if match])
    log_k, log_ratio = table.values[:, 0], table.values[:, 1:]
    if len(set(z)) < max(2, log_ratio.shape[1]) or not table.names[0].lower().startswith("log"):
        raise FisherBiasError(
            f"{what}: '{path}' needs a header that names log10 k and two or more distinct redshifts, such as "
            f"`logk z100 z050 z000`. Found: {' '.join(table.names) or 'none'}."
        )
    if len(log_k) < 2 or not np.all(np.diff(log_k) > 0) or not np.all(np.abs(log_k) < 10):
        raise FisherBiasError(f"{what}: in '{path}' the first column must be log10 k, rising from row to row.")
    if not np.isfinite(log_ratio).all() or np.abs(log_ratio[0]).max() > 0.3:
        raise FisherBiasError(f"{what}: '{path}' must hold finite values of log10(P_hydro/P_DMO), near 0 at low k.")
    return SuppressionTable(np.sort(z), 10**log_k, np.log(10) * log_ratio.T[np.argsort(z)])
