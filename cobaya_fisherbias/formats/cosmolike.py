"""CosmoLike `.dataset` files, in harmonic and real space."""

from collections.abc import Collection
from itertools import product
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError, count
from ..limits import LIMITS
from ..survey.dataset import Dataset
from ..survey.layout import Layout, Scales, full_layout
from ..survey.redshifts import RedshiftBin
from .cosmolike_covariance import read_covariance
from .dataset_settings import Settings
from .redshift_tables import bins_of_columns, read_nz, redshift_roles
from .request import Request
from .tables import read_mask, read_table, read_vector

_REAL_KEYS, _HARMONIC_KEYS = ("n_theta", "theta_min_arcmin", "theta_max_arcmin"), ("n_cl", "l_min", "l_max")


def read_cosmolike(path: Path, request: Request) -> tuple[Dataset, Array]:
    """The whole data set and its mask."""
    settings = Settings(path)
    sources, lenses = (_bins(settings, kind, request.nz.get(kind, ())) for kind in ("source", "lens"))
    layout, data, mask = _masked_vector(settings, request.ggl_exclude)
    covariance = read_covariance(*settings.file("cov_file"), layout, mask) if request.with_covariance else {}
    return Dataset(str(path), layout, sources, lenses, data, covariance, _notices(settings, layout)), mask


def read_cosmolike_vector(path: Path, like: Layout) -> tuple[Layout, Array]:
    """The points of a file, and their values. If it omits lens-source pairs, they are those that `like` omits."""
    settings = Settings(path)
    n_sources, n_lenses = _bin_count(settings, "source"), _bin_count(settings, "lens")
    excluded: set[tuple[int, int]] = set()
    if len(read_vector(*settings.file("data_file"))) != len(full_layout(_scales(settings), n_sources, n_lenses)):
        lensing = like.select(like.probe == "ggl")
        excluded = set(product(range(n_lenses), range(n_sources))) - set(
            zip(lensing.first, lensing.second, strict=True)
        )
    layout, data, mask = _masked_vector(settings, excluded)
    # CosmoLike writes zero in place of a point that it masks.
    has_value = mask | (data != 0)
    return layout.select(has_value), data[has_value]


def read_nz_for(path: Path, name: str) -> tuple[RedshiftBin, ...]:
    """The bins of the table `name`, given in place of those of the `.dataset` file `path`.

    CosmoLike's z is each cell's lower edge, and that of any other table is where n is sampled. A table on the data
    set's own redshifts is read as CosmoLike reads it. On others, it needs a header.
    """
    table, where, settings = read_table(name, "nz"), f"nz: '{name}'", Settings(path)
    own_files = [settings.file(key) for key in ("nz_source_file", "nz_lens_file") if key in settings.values]
    own_grids = [read_table(*own).values[:, 0] for own in own_files if own[0].is_file()]
    z = table.values[:, 0]
    on_own_grid = any(len(own) == len(z) and np.allclose(own, z, atol=1e-5) for own in own_grids)
    if not on_own_grid and not table.names and redshift_roles((), table.values, where) == ["z"]:
        raise FisherBiasError(
            f"{where}: its first column may be each cell's lower edge, as in CosmoLike, or its centre. "
            "Say which in a header: `# z_low bin1 bin2 ...` or `# z_mid bin1 bin2 ...`."
        )
    return bins_of_columns(table.names, table.values, where, lower_edges=on_own_grid)


def _scales(settings: Settings) -> Scales:
    real = "n_theta" in settings.values
    size, low, high = _REAL_KEYS if real else _HARMONIC_KEYS
    bins = count(settings.number(size), f"{settings.path}: {size}", most=LIMITS["scale bins"])
    edges = np.geomspace(settings.number(low), settings.number(high, settings.number(low)), bins + 1)
    return Scales.from_edges(edges, real=real)


def _bin_count(settings: Settings, kind: str) -> int:
    key = f"{kind}_ntomo"
    if kind == "lens" and key not in settings.values:
        return 0
    return count(settings.number(key, -1), f"{settings.path}: {key}", least=0, most=LIMITS["tomographic bins"])


def _bins(settings: Settings, kind: str, given: tuple[RedshiftBin, ...]) -> tuple[RedshiftBin, ...]:
    expected = _bin_count(settings, kind)
    if not expected:
        return ()
    bins = given or read_nz(*settings.file(f"nz_{kind}_file"), lower_edges=True)
    if len(bins) != expected:
        raise FisherBiasError(f"{settings.path}: {kind}_ntomo is {expected}, but the n(z) has {len(bins)} bins.")
    return bins


def _masked_vector(settings: Settings, ggl_exclude: Collection[tuple[int, int]]) -> tuple[Layout, Array, Array]:
    """The points, their values, and the mask of those in use."""
    counts = _bin_count(settings, "source"), _bin_count(settings, "lens")
    layout = full_layout(_scales(settings), *counts, ggl_exclude=ggl_exclude)
    data = read_vector(*settings.file("data_file"))
    mask = read_mask(*settings.file("mask_file")) if "mask_file" in settings.values else np.ones(len(data), bool)
    for key, size in (("data_file", len(data)), ("mask_file", len(mask))):
        if size != len(layout):
            raise FisherBiasError(
                f"{settings.path}: {key} '{settings.text(key)}' has {size} values, but its bins make {len(layout)} "
                f"points with {len(ggl_exclude)} lens-source pairs left out. Is the file cut off? If not, list the "
                "pairs that it omits in `ggl_exclude`, counted from 0."
            )
    if "l_max_shear" in settings.values and not layout.real:
        mask &= (layout.probe != "shear") | (layout.scale < settings.number("l_max_shear"))
    return layout, data, mask


def _notices(settings: Settings, layout: Layout) -> tuple[str, ...]:
    other_space = (*_HARMONIC_KEYS, "l_max_shear") if layout.real else _REAL_KEYS
    unused = [*settings.foreign_keys(), *(key for key in other_space if key in settings.values)]
    advice = " Use `baryons: {marginalise: ...}` for baryonic modes." if "baryon_pca_file" in unused else ""
    return (f"{settings.path}: these keys are set aside: {', '.join(unused)}.{advice}",) if unused else ()
