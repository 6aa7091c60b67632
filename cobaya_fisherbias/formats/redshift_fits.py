"""Redshift distributions from the tables of a FITS file."""

import re
from typing import Any

import numpy as np
from astropy.io import fits

from ..errors import FisherBiasError, suggest
from ..survey.redshifts import RedshiftBin
from .redshift_tables import bins_of_columns, role_of


def nz_tables(hdus: fits.HDUList) -> list[Any]:
    """The tables that may hold an n(z): those with a column of redshifts."""
    tables = [hdu for hdu in hdus if isinstance(hdu, fits.BinTableHDU | fits.TableHDU)]
    return [hdu for hdu in tables if any(map(role_of, hdu.columns.names))]


def find_nz_table(hdus: fits.HDUList, name: str, where: str) -> Any:
    """The table called `name`."""
    tables = nz_tables(hdus)
    matching = [hdu for hdu in tables if hdu.name.upper() == name.upper()]
    if len(matching) > 1:
        raise FisherBiasError(f"{where}: {len(matching)} extensions are called '{name}'. Rename all but one.")
    if not matching:
        found = suggest(name, [hdu.name for hdu in tables]) if tables else "It has no table with Z_MID, Z_LOW or Z."
        raise FisherBiasError(
            f"{where}: there is no n(z) extension '{name}'. {found} "
            "Name an extension or a file with `nz: {source: ..., lens: ...}`."
        )
    return matching[0]


def bin_columns(hdu: Any) -> list[str]:
    """The names of the columns BIN1, BIN2, ...; without such, of all that are not redshifts."""
    others = [name for name in hdu.columns.names if not role_of(name)]
    return [name for name in others if re.fullmatch(r"BIN_?\d+", name.upper())] or others


def read_nz_table(hdu: Any, where: str) -> tuple[RedshiftBin, ...]:
    """The bins of one table."""
    where = f"{where}[{hdu.name}]"
    bins = bin_columns(hdu)
    numbers = sorted(int(match[1]) for name in bins if (match := re.fullmatch(r"BIN_?(\d+)", name.upper())))
    if np.any(np.diff(numbers) != 1) or (numbers and numbers[0] > 1):
        raise FisherBiasError(f"{where}: it has the columns {', '.join(bins)}. Number the bins from 1, without a gap.")
    names = [*filter(role_of, hdu.columns.names), *bins]
    for name in names:
        if hdu.data[name].ndim != 1 or hdu.data[name].dtype.kind not in "iuf":
            raise FisherBiasError(f"{where}: the column {name} must hold one number a row.")
    return bins_of_columns(names, np.column_stack([hdu.data[name] for name in names]).astype(float), where)
