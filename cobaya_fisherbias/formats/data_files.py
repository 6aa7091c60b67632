"""Opens a data file in whichever format it has."""

import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError, options
from ..survey.dataset import Dataset
from ..survey.layout import Layout
from ..survey.redshifts import RedshiftBin
from .cosmolike import data_file_of, read_cosmolike
from .redshift_tables import read_nz
from .request import Request
from .tables import existing_file, read_vector

# astropy and sacc take half a second to import, so they load only for files that need them.


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """The libraries fail on a damaged file with any kind of error, or only warn; all become one message."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", message=".*(truncated|Error validating header|extra bytes).*")
            yield
    except FisherBiasError:
        raise
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:200]
        raise FisherBiasError(
            f"'{path}' could not be read ({cause}). It is truncated or damaged, or it is not SACC or 2pt FITS. "
            "Fetch it again; a CosmoLike file must end in .dataset."
        ) from error


def read_nz_option(given: Any, data: Any) -> dict[str, tuple[RedshiftBin, ...]]:
    """The bins that the option `nz` names, by `source` and `lens`.

    Each is a table, a FITS file, `FILE[EXTENSION]`, or an extension of the `data` file. One name alone stands
    for the sources, and for the lenses too if it is a FITS file that has them.
    """
    if isinstance(given, str | Path):
        source = {"source": _read_one_nz(str(given), "source", data)}
        if Path(given).suffix.lower() == ".fits":
            from astropy.io import fits

            with fits.open(Path(given).expanduser()) as hdus:
                if "NZ_LENS" in hdus:
                    return source | {"lens": _read_one_nz(str(given), "lens", data)}
        return source
    return {
        kind: _read_one_nz(str(name), kind, data) for kind, name in options(given, ("source", "lens"), "nz").items()
    }


def _read_one_nz(name: str, kind: str, data: Any) -> tuple[RedshiftBin, ...]:
    if match := re.fullmatch(r"(.+)\[(.+)\]", name):
        file, extension = match[1], match[2]
    elif name.lower().endswith(".fits"):
        file, extension = name, f"NZ_{kind.upper()}"
    elif re.fullmatch(r"\w+", name) and str(data).lower().endswith(".fits") and not Path(name).exists():
        file, extension = data, name
    else:
        return read_nz(name, "nz")
    from astropy.io import fits

    from .redshift_fits import find_nz_table, read_nz_table

    path = existing_file(file, "nz")
    with _reading(path), fits.open(path, memmap=False) as hdus:
        return read_nz_table(find_nz_table(hdus, extension, str(path)), str(path))


def read_data(
    file: Any,
    nz: dict[str, tuple[RedshiftBin, ...]],
    ggl_exclude: Collection[tuple[int, int]] = (),
    *,
    with_covariance: bool = True,
    statistics: tuple[str, ...] = (),
) -> tuple[Dataset, Array]:
    """The whole data set, and the file's own mask."""
    path = existing_file(file, "data")
    if path.suffix.lower() == ".dataset":
        return read_cosmolike(path, nz, ggl_exclude, with_covariance=with_covariance)
    import h5py
    from astropy.io import fits

    from .sacc_files import read_sacc
    from .two_point_fits import holds_two_point_data, read_two_point_fits

    dataset = None
    with _reading(path):
        if not (hdf5 := h5py.is_hdf5(path)):
            with fits.open(path, memmap=False, lazy_load_hdus=False) as hdus:
                if holds_two_point_data(hdus):
                    dataset = read_two_point_fits(hdus, path, Request(nz, statistics, with_covariance=with_covariance))
        dataset = dataset or read_sacc(path, nz, hdf5=hdf5, with_covariance=with_covariance)
    layout = dataset.layout
    pairs = zip(layout.probe, layout.first, layout.second, strict=True)
    return dataset, np.array([probe != "ggl" or (lens, source) not in ggl_exclude for probe, lens, source in pairs])


def read_vector_for(file: Any, layout: Layout, kept: Array) -> Array:
    """Another vector for the points `kept` of `layout`.

    A data file's points are matched by statistic, bins and scale. A plain vector must list all points in the data's
    order, before cuts or after.
    """
    path = existing_file(file, "contaminated vector")
    if path.suffix.lower() == ".dataset":
        path = data_file_of(path)
    elif path.suffix.lower() in (".fits", ".sacc", ".hdf5", ".h5"):
        other = read_data(path, {}, with_covariance=False)[0]
        values = dict(zip(other.layout.keys(), np.asarray(other.data), strict=True))
        wanted = layout.select(kept)
        if missing := [index for index, key in enumerate(wanted.keys()) if key not in values]:
            raise FisherBiasError(
                f"'{path}' lacks {len(missing)} of the data's points, such as {wanted.label(missing[0])}."
            )
        return _finite(np.array([values[key] for key in wanted.keys()]), path)  # noqa: SIM118
    vector = read_vector(path, "contaminated vector")
    if len(vector) not in (len(layout), kept.sum()):
        raise FisherBiasError(
            f"'{path}' has {len(vector)} values, but the data have {len(layout)} points before cuts "
            f"and {kept.sum()} after."
        )
    return _finite(vector[kept] if len(vector) == len(layout) else vector, path)


def _finite(vector: Array, path: Path) -> Array:
    if not np.isfinite(vector).all():
        raise FisherBiasError(f"'{path}' holds NaN or infinite values at points that the analysis uses.")
    return vector
