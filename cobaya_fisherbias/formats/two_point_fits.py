"""The 2pt FITS format of DES, KiDS and CosmoSIS."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from astropy import units
from astropy.io import fits

from ..arrays import Array
from ..errors import FisherBiasError
from ..limits import check_limit
from ..survey.covariance import Covariance
from ..survey.dataset import Dataset, Extension
from ..survey.layout import Layout
from ..survey.picking import require_held, require_one_space, set_aside_notice
from ..survey.redshifts import RedshiftBin
from ..survey.statistics import STATISTICS
from .redshift_fits import bin_columns, find_nz_table, nz_tables, read_nz_table
from .request import Request

_OUR_NAMES = {
    ("G+R", "G+R"): "xi_plus",
    ("G-R", "G-R"): "xi_minus",
    ("GPR", "G+R"): "gamma_t",
    ("G+R", "GPR"): "gamma_t",
    ("GPR", "GPR"): "w",
    ("GEF", "GEF"): "shear",
    ("GPF", "GEF"): "ggl",
    ("GEF", "GPF"): "ggl",
    ("GPF", "GPF"): "clustering",
}
# The format has no codes for these statistics, so they borrow those of others. Only the extension's name tells.
_UNMODELLED_NAMES = {
    r"(en|bn|psi_?g[gm])(_.*)?|.*cosebi.*": "COSEBIs",
    r"(pee[eb]?|pne[eb]?|pnn)(_.*)?|.*band_?power.*": "band powers",
    r"gamma_?x(_.*)?": "cross shear",
}


def holds_two_point_data(hdus: fits.HDUList) -> bool:
    """Whether a FITS file is in this format rather than SACC."""
    return any(hdu.header.get("2PTDATA") for hdu in hdus)


def read_two_point_fits(hdus: fits.HDUList, path: Path, request: Request) -> Dataset:
    """The statistics asked for, or all that are modelled, in the order of the file's extensions."""
    where = str(path)
    tables = [hdu for hdu in hdus if hdu.header.get("2PTDATA") or hdu.header.get("1PTDATA")]
    reasons = {hdu: _why_unmodelled(hdu, where) for hdu in tables}
    modelled = [hdu for hdu in tables if not reasons[hdu]]
    notices = set_aside_notice([f"{hdu.name} ({why})" for hdu, why in reasons.items() if why], len(modelled), where)
    used = _chosen(modelled, request.statistics, where)
    check_limit("data points", sum(len(hdu.data) for hdu in used), where)
    kernels = _kernels(used, where)
    layout = Layout.from_rows([row for hdu in used for row in _points(hdu, where)], where)
    bins = {kind: _bins(hdus, kind, name, layout, request, where) for kind, name in kernels.items() if request.with_nz}
    covariance = {}
    if request.with_covariance:
        matrix, others = _covariance_extension(hdus, where)
        covariance["file"] = _covariance(matrix, used, where)
        notices += (f"{where}: the covariance is {matrix.name}; set aside: {', '.join(others)}.",) if others else ()
    return Dataset(
        where,
        layout,
        bins.get("source", ()),
        bins.get("lens", ()),
        np.concatenate([hdu.data["VALUE"] for hdu in used]).astype(float),
        covariance,
        notices,
        (*_extensions(used), *(Extension.unused(hdu.name) for hdu in tables if hdu not in used)),
    )


def _keyword(hdu: Any, key: str, where: str) -> str:
    if key not in hdu.header:
        raise FisherBiasError(f"{where}: the header of {hdu.name} lacks the keyword {key}. Add it.")
    return str(hdu.header[key]).strip().upper()


def _quantities(hdu: Any, where: str) -> tuple[str, str]:
    return _keyword(hdu, "QUANT1", where), _keyword(hdu, "QUANT2", where)


def _statistic(hdu: Any, where: str) -> str:
    return _OUR_NAMES[_quantities(hdu, where)]


def _why_unmodelled(hdu: Any, where: str) -> str | None:
    """What an extension holds, if there is no model for it."""
    if hdu.header.get("1PTDATA"):
        return "a one-point function"
    for pattern, description in _UNMODELLED_NAMES.items():
        if re.fullmatch(pattern, hdu.name.lower()):
            return description
    quantities = _quantities(hdu, where)
    if quantities not in _OUR_NAMES:
        return "CMB lensing" if {"CKR", "CKF"} & set(quantities) else " with ".join(quantities)
    windows = str(hdu.header.get("WINDOWS", "SAMPLE")).strip().upper()
    return None if windows == "SAMPLE" else f"WINDOWS = {windows}"


def _chosen(modelled: list[Any], wanted: Sequence[str], where: str) -> list[Any]:
    """The extensions that `wanted` names, by their statistic or by their own name."""
    statistics = [_statistic(hdu, where) for hdu in modelled]
    own_names = {hdu.name.lower(): hdu.name for hdu in modelled}
    by_name = {name.lower() for name in wanted if name.lower() in own_names}
    require_held([name for name in wanted if name.lower() not in by_name], [*statistics, *own_names.values()], where)
    used = [hdu for hdu in modelled if not wanted or _statistic(hdu, where) in wanted or hdu.name.lower() in by_name]
    require_one_space([_statistic(hdu, where) for hdu in used], where)
    for hdu in used:
        _require_columns(hdu, where)
        is_spectrum = not STATISTICS[_statistic(hdu, where)].real
        if is_spectrum and _in_arcmin(hdu.columns["ANG"].unit) and hdu.name.lower() not in by_name:
            raise FisherBiasError(
                f"{where}: {hdu.name} is labelled as a spectrum, but its scales are in {hdu.columns['ANG'].unit}, as "
                f"in KiDS's band powers and COSEBIs. If it holds plain C_ℓ, say so with `statistics: [{hdu.name}]`."
            )
    return used


def _require_columns(hdu: Any, where: str) -> None:
    names = [name.upper() for name in hdu.columns.names]
    for name in ("BIN1", "BIN2", "ANG", "VALUE"):
        if name not in names or hdu.data[name].ndim != 1:
            raise FisherBiasError(f"{where}: {hdu.name} needs a column {name}, with one number a row.")
    if ("ANGLEMIN" in names) != ("ANGLEMAX" in names):
        raise FisherBiasError(f"{where}: {hdu.name} has only one of ANGLEMIN and ANGLEMAX. Give both or neither.")
    pairs = np.column_stack([hdu.data["BIN1"], hdu.data["BIN2"]])
    if (faulty := ~(pairs >= 1) | (pairs != np.round(pairs))).any():
        raise FisherBiasError(f"{where}: {hdu.name} has the bin {pairs[faulty][0]:g}. Bins are whole numbers from 1.")


def _kernels(used: list[Any], where: str) -> dict[str, str]:
    """The name of the n(z) extension of the sources and of the lenses."""
    kernels: dict[str, str] = {}
    for hdu in used:
        for side, quantity in enumerate(_quantities(hdu, where), 1):
            kind, kernel = "lens" if quantity.startswith("GP") else "source", _keyword(hdu, f"KERNEL_{side}", where)
            if kernels.setdefault(kind, kernel) != kernel:
                raise FisherBiasError(
                    f"{where}: it has two {kind} samples, {kernels[kind]} and {kernel}. List the extensions of one "
                    f"under `statistics`, from: {', '.join(each.name for each in used)}."
                )
    return kernels


def _bins(
    hdus: fits.HDUList, kind: str, kernel: str, layout: Layout, request: Request, where: str
) -> tuple[RedshiftBin, ...]:
    """The file's own bins, or those of `nz` if they are as many."""
    if kind not in request.nz:
        return read_nz_table(find_nz_table(hdus, kernel, where), where)
    # The file's own n(z) may have bins whose points were all cut.
    own_sizes = [len(bin_columns(hdu)) for hdu in nz_tables(hdus) if hdu.name.upper() == kernel]
    sizes = [*own_sizes, layout.bin_count(kind)]
    if len(request.nz[kind]) not in sizes:
        raise FisherBiasError(
            f"{where}: it has {sizes[0]} {kind} bins, but `nz` has {len(request.nz[kind])}. Give this sample's n(z)."
        )
    return request.nz[kind]


def _in_arcmin(unit: str | None) -> float | None:
    """The size of an angular unit; None if `unit` is not one."""
    parsed = units.Unit((unit or "").strip().lower().removesuffix("s"), parse_strict="silent")
    return float(parsed.to(units.arcmin)) if parsed.is_equivalent(units.arcmin) else None


def _points(hdu: Any, where: str) -> list[tuple]:
    table, statistic = hdu.data, _statistic(hdu, where)

    def scales(column: str) -> Array:
        if column not in (name.upper() for name in table.names):
            return np.full(len(table), np.nan)
        if not STATISTICS[statistic].real:
            return table[column]
        unit = hdu.columns[column].unit or hdu.columns["ANG"].unit
        if not (factor := _in_arcmin(unit)):
            raise FisherBiasError(
                f"{where}: the angles of {hdu.name} have {f'the unit {unit!r}' if unit else 'no unit'}. "
                "Set the column's TUNIT to arcmin, arcsec, deg or rad."
            )
        return table[column].astype(float) * factor

    lens_second = _quantities(hdu, where) in (("G+R", "GPR"), ("GEF", "GPF"))
    first, second = (table[name] - 1 for name in (("BIN2", "BIN1") if lens_second else ("BIN1", "BIN2")))
    columns = zip(first, second, scales("ANG"), scales("ANGLEMIN"), scales("ANGLEMAX"), strict=True)
    return [(statistic, *point, None) for point in columns]


def _extensions(used: list[Any]) -> list[Extension]:
    extensions, start = [], 0
    for hdu in used:
        pairs = np.column_stack([hdu.data["BIN1"], hdu.data["BIN2"]]).astype(int)
        extensions.append(Extension(hdu.name, start + np.arange(len(pairs)), pairs, hdu.data["ANG"].astype(float)))
        start += len(pairs)
    return extensions


def _covariance_extension(hdus: fits.HDUList, where: str) -> tuple[Any, list[str]]:
    """COVMAT, which CosmoSIS finds by its name alone, or else the only covariance; and the names of any others."""
    found = [hdu for hdu in hdus if hdu.header.get("COVDATA") or "STRT_0" in hdu.header or hdu.name.upper() == "COVMAT"]
    if not found:
        raise FisherBiasError(f"{where}: it has no covariance extension. Compute one with `covariance: gaussian`.")
    candidates = [hdu for hdu in found if hdu.name.upper() == "COVMAT"] or found
    if len(candidates) > 1:
        raise FisherBiasError(
            f"{where}: it has the covariances {', '.join(hdu.name for hdu in found)}. "
            "Give the name COVMAT to the one to use, and to no other."
        )
    return candidates[0], [hdu.name for hdu in found if hdu is not candidates[0]]


def _covariance(hdu: Any, used: list[Any], where: str) -> Covariance:
    """The rows of the extensions `used`, which the keywords NAME_i and STRT_i locate."""
    if not hdu.is_image or len(hdu.shape) != 2 or hdu.shape[0] != hdu.shape[1]:
        raise FisherBiasError(f"{where}: the covariance {hdu.name} must be a square image.")
    check_limit("data points with a dense covariance", hdu.shape[0], where)
    starts = {
        _keyword(hdu, key, where): int(_keyword(hdu, key.replace("NAME", "STRT"), where))
        for key in hdu.header["NAME_*"]
    }
    bounds = sorted([*starts.values(), hdu.shape[0]])
    index: list[int] = []
    for each in used:
        if each.name.upper() not in starts:
            raise FisherBiasError(
                f"{where}: no keyword NAME_i of {hdu.name} names {each.name}, so it has no covariance. Add NAME_i and "
                "STRT_i, or leave it out with `statistics`."
            )
        start = starts[each.name.upper()]
        size = next((bound for bound in bounds if bound > start), start) - start
        if size != len(each.data):
            raise FisherBiasError(
                f"{where}: {each.name} has {len(each.data)} points, but {size} rows in {hdu.name}. "
                "The sizes must agree."
            )
        index += range(start, start + size)
    if len(set(index)) < len(index):
        raise FisherBiasError(f"{where}: two extensions share a name, or their rows of {hdu.name}. Give each its own.")
    matrix, columns = np.empty((len(index), len(index))), np.array(index)
    for place, row in enumerate(index):  # row by row, so that the whole image is never in memory beside it
        matrix[place] = hdu.section[row][columns]
    return Covariance.from_dense(matrix)
