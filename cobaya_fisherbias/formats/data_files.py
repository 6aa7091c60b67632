"""Opens a data file in whichever format it has."""

import re
import warnings
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError, options
from ..limits import within_memory
from ..survey.dataset import Dataset
from ..survey.layout import Layout
from ..survey.matching import matching_rows
from ..survey.redshifts import RedshiftBin, sampled_bins
from .cosmolike import read_cosmolike, read_cosmolike_vector, read_nz_for
from .redshift_tables import read_nz
from .request import Request
from .tables import existing_file, read_vector

# astropy and sacc take half a second to import, so they load only for files that need them.

_FITS_ENDINGS = (".fits", ".fit", ".fits.gz")
_DATA_ENDINGS = (*_FITS_ENDINGS, ".sacc", ".sacc.gz", ".hdf5", ".hdf", ".h5")


@contextmanager
def _failing_as(path: Path, diagnosis: str) -> Iterator[None]:
    """The libraries fail on a faulty file with any kind of error. Each becomes a refusal that quotes it."""
    try:
        with within_memory(f"'{path}'"):
            yield
    except FisherBiasError:
        raise
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:200]
        raise FisherBiasError(f"'{path}' could not be read ({cause}). {diagnosis}") from error


_DAMAGED = (
    "It is truncated or damaged, or it is not FITS or HDF5. Fetch it again; a CosmoLike file must end in .dataset."
)
_UNUSABLE = "The file opens, but its content does not follow the format. Write it again with a current library."


@contextmanager
def _opened_fits(path: Path) -> Iterator[Any]:
    from astropy.io import fits

    with _failing_as(path, _DAMAGED), warnings.catch_warnings():
        warnings.filterwarnings("error", message=".*(truncated|Error validating header|extra bytes).*")
        hdus = fits.open(path, memmap=False, lazy_load_hdus=False)
    with hdus, _failing_as(path, _UNUSABLE):
        yield hdus


def _ends_in(name: Any, endings: str | tuple[str, ...]) -> bool:
    return str(name).lower().endswith(endings)


def read_nz_option(given: Any, data: Any) -> dict[str, tuple[RedshiftBin, ...]]:
    """The bins that the option `nz` names, by `source` and `lens`.

    Each is a table, a FITS file, `FILE[EXTENSION]`, or an extension of the `data` file. One name alone stands
    for the sources, and for the lenses too if it is a FITS file that has them. In Python each may also be a pair of
    arrays, z and n(z).
    """
    if isinstance(given, list | tuple | np.ndarray):
        names: dict[str, Any] = {"source": given}
    elif not isinstance(given, str | Path):
        names = options(given, ("source", "lens"), "nz")
    elif _ends_in(given, _FITS_ENDINGS):
        with _opened_fits(existing_file(given, "nz")) as hdus:
            names = {"source": f"{given}[NZ_SOURCE]", "lens": given} if "NZ_LENS" in hdus else {"source": given}
    else:
        names = {"source": given}
    return {
        kind: _from_arrays(each, f"nz: {kind}")
        if isinstance(each, list | tuple | np.ndarray)
        else _read_one_nz(str(each), kind, data)
        for kind, each in names.items()
    }


def _from_arrays(given: Any, where: str) -> tuple[RedshiftBin, ...]:
    """Bins from z, shape (samples,), and n(z), shape (bins, samples) or (samples, bins), or (samples,) for one bin."""
    expected = "a pair (z, n) of arrays, with shapes (samples,) and (bins, samples)"
    try:
        z, n = (np.asarray(each, float) for each in given)
    except (TypeError, ValueError) as error:
        raise FisherBiasError(f"{where}: expected a file, or {expected}.") from error
    n = np.atleast_2d(n)
    if z.ndim != 1 or n.ndim != 2 or len(z) not in n.shape:
        raise FisherBiasError(f"{where}: got arrays of shapes {z.shape} and {n.shape}, expected {expected}.")
    return sampled_bins(z, n.T if n.shape[1] == len(z) else n, where)


def _read_one_nz(name: str, kind: str, data: Any) -> tuple[RedshiftBin, ...]:
    if match := re.fullmatch(r"(.+)\[(.+)\]", name):
        file, extension = match[1], match[2]
    elif _ends_in(name, _FITS_ENDINGS):
        file, extension = name, None
    elif re.fullmatch(r"\w+", name) and _ends_in(data, _FITS_ENDINGS) and not Path(name).exists():
        file, extension = data, name
    elif _ends_in(data, ".dataset"):
        return read_nz_for(existing_file(data, "data"), name)
    else:
        return read_nz(name, "nz")
    from .redshift_fits import find_nz_table, nz_tables, read_nz_table

    path = existing_file(file, "nz")
    with _opened_fits(path) as hdus:
        if extension is None and len(tables := nz_tables(hdus)) == 1:
            return read_nz_table(tables[0], str(path))
        return read_nz_table(find_nz_table(hdus, extension or f"NZ_{kind.upper()}", str(path)), str(path))


def read_data(
    file: Any,
    nz: Mapping[str, tuple[RedshiftBin, ...]],
    ggl_exclude: Collection[tuple[int, int]] = (),
    *,
    with_covariance: bool = True,
    statistics: tuple[str, ...] = (),
    windows: str | None = None,
) -> tuple[Dataset, Array]:
    """The whole data set, and the mask of the points that the file itself and `ggl_exclude` keep."""
    path = existing_file(file, "data")
    request = Request(nz, statistics, windows, ggl_exclude, with_covariance=with_covariance)
    if _ends_in(path, ".dataset"):
        with within_memory(f"'{path}'"):
            return read_cosmolike(path, request)
    dataset = _read_fits_or_hdf5(path, request)
    layout = dataset.layout
    pairs = zip(layout.probe, layout.first, layout.second, strict=True)
    return dataset, np.array([probe != "ggl" or (lens, source) not in ggl_exclude for probe, lens, source in pairs])


def _read_fits_or_hdf5(path: Path, request: Request) -> Dataset:
    import h5py

    from .sacc_files import read_sacc
    from .two_point_fits import holds_two_point_data, read_two_point_fits

    if h5py.is_hdf5(path):
        with _failing_as(path, _DAMAGED), h5py.File(path) as groups:
            is_sacc = "data" in groups
        if is_sacc:
            with _failing_as(path, _UNUSABLE):
                return read_sacc(path, request, hdf5=True)
    else:
        with _opened_fits(path) as hdus:
            if holds_two_point_data(hdus):
                return read_two_point_fits(hdus, path, request)
            if tables := [hdu for hdu in hdus if hdu.header.get("SACCTYPE") == "data"]:
                units = [(column.name, column.unit) for hdu in tables for column in hdu.columns]
                return read_sacc(path, request, hdf5=False, column_units=units)
    raise FisherBiasError(
        f"'{path}' holds no data points: it has neither SACC data tables nor extensions marked 2PTDATA. "
        "If it is an n(z), name it under `nz`; if it should hold data, it may be truncated."
    )


def read_vector_for(file: Any, layout: Layout, kept: Array) -> Array:
    """Another vector for the points `kept` of `layout`.

    A data file's points are matched by statistic, bins and scale. A plain vector must list all points in the data's
    order, before cuts or after.
    """
    path = existing_file(file, "contaminated vector")
    if _ends_in(path, (".dataset", *_DATA_ENDINGS)):
        other, values = _points_and_values(path, layout, kept)
        return _finite(values[matching_rows(layout, kept, other, f"'{path}'")], path)
    vector = read_vector(path, "contaminated vector")
    if len(vector) not in (len(layout), kept.sum()):
        raise FisherBiasError(
            f"'{path}' has {len(vector)} values, but the data have {len(layout)} points before cuts "
            f"and {kept.sum()} after."
        )
    return _finite(vector[kept] if len(vector) == len(layout) else vector, path)


def _points_and_values(path: Path, layout: Layout, kept: Array) -> tuple[Layout, Array]:
    if _ends_in(path, ".dataset"):
        return read_cosmolike_vector(path, layout)
    statistics = tuple(dict.fromkeys(layout.statistic[kept].tolist()))
    request = Request(statistics=statistics, windows="as_given", with_nz=False, with_covariance=False)
    other = _read_fits_or_hdf5(path, request)
    return other.layout, np.asarray(other.data)


def _finite(vector: Array, path: Path) -> Array:
    if not np.isfinite(vector).all():
        raise FisherBiasError(f"'{path}' holds NaN or infinite values at points that the analysis uses.")
    return vector
