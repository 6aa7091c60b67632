"""SACC files, FITS and HDF5."""

import contextlib
import io
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import sacc

from ..arrays import Array
from ..errors import FisherBiasError
from ..limits import check_limit, within_memory
from ..survey.covariance import Covariance
from ..survey.dataset import Dataset
from ..survey.layout import Layout
from ..survey.picking import require_held, require_one_space, set_aside_notice
from ..survey.redshifts import RedshiftBin, sampled_bins
from ..survey.statistics import STATISTICS
from .files import written_aside
from .request import Request
from .sacc_scales import ScaleReader, require_arcmin, window_tags

_TYPES = {
    "shear": "galaxy_shear_cl_ee",
    "ggl": "galaxy_shearDensity_cl_e",
    "clustering": "galaxy_density_cl",
    "xi_plus": "galaxy_shear_xi_plus",
    "xi_minus": "galaxy_shear_xi_minus",
    "gamma_t": "galaxy_shearDensity_xi_t",
    "w": "galaxy_density_xi",
}
_OUR_NAMES = {name: statistic for statistic, name in _TYPES.items()} | {
    "cl_ee": "shear",
    "cl_0e": "ggl",
    "cl_e0": "ggl",
    "cl_00": "clustering",
    "xi_plus_re": "xi_plus",
    "xi_minus_re": "xi_minus",
    "xi_0e": "gamma_t",
    "xi_e0": "gamma_t",
    "xi_00": "w",
}
_LENS_FIRST = ("cl_0e", "xi_0e")
HDF5_SUFFIXES = (".hdf5", ".h5")


def read_sacc(path: Path, request: Request, *, hdf5: bool, column_units: Sequence[tuple[str, Any]] = ()) -> Dataset:
    """The statistics asked for, or all that are modelled. Bins are numbered in the natural order of their names.

    `column_units` are the (name, unit) of a FITS file's columns, which sacc drops.
    """
    where = str(path)
    # sacc prints a remark on old files, and standard output is reserved for results.
    with contextlib.redirect_stdout(io.StringIO()):
        file = (sacc.Sacc.load_hdf5 if hdf5 else sacc.Sacc.load_fits)(where)
    modelled, notices = _modelled(file, request, where)
    kinds = _tracer_kinds(file, [point for point, keep in zip(file.data, modelled, strict=True) if keep])
    names = {kind: sorted(kinds[kind], key=_natural) for kind in kinds}
    used = modelled & _chosen(file, modelled, request.statistics, where)
    points = [point for point, keep in zip(file.data, used, strict=True) if keep]
    scales = ScaleReader(request.windows or file.metadata.get("fisherbias_windows"), where)
    layout = Layout.from_rows([_row(point, names, scales) for point in points], where)
    if layout.real:
        tags = [item for point in points for item in point.tags.items()]
        require_arcmin(layout.scale, [*file.metadata.items(), *tags, *column_units], where)
    in_use = [kind for kind in names if request.with_nz and layout.bin_count(kind)]
    bins = {kind: _bins(file, kind, names[kind], request, where) for kind in in_use}
    covariance = {"file": _covariance(file, where).select(used)} if request.with_covariance else {}
    data = np.array([point.value for point in points], float)
    return Dataset(where, layout, bins.get("source", ()), bins.get("lens", ()), data, covariance, notices)


def _modelled(file: sacc.Sacc, request: Request, where: str) -> tuple[Array, tuple[str, ...]]:
    """The mask of the points for which there is a model, and notices on the rest of the file."""
    spectra = Counter((point.data_type, tuple(point.tracers)) for point in file.data)
    reasons = {spectrum: _why_unmodelled(file, *spectrum, request, where) for spectrum in spectra}
    sizes: Counter[str] = Counter()
    for spectrum, reason in reasons.items():
        if reason:
            sizes[reason] += spectra[spectrum]
    modelled = np.array([not reasons[point.data_type, tuple(point.tracers)] for point in file.data], bool)
    descriptions = [f"{reason} ({size} points)" for reason, size in sizes.items()]
    if uncertainties := getattr(file, "tracer_uncertainties", None):  # older versions of sacc have none
        descriptions.append(f"the n(z) uncertainties {', '.join(uncertainties)}, which need priors under `params`")
    return modelled, set_aside_notice(descriptions, modelled.sum(), where)


def _why_unmodelled(file: sacc.Sacc, data_type: str, tracers: tuple, request: Request, where: str) -> str | None:
    """What a spectrum is, if there is no model for it."""
    if data_type not in _OUR_NAMES:
        return f"B modes {data_type}" if re.search(r"cl_(.?b|b.)$", data_type) else data_type
    if len(tracers) != 2 or not set(tracers) <= set(file.tracers):
        raise FisherBiasError(
            f"{where}: a {data_type} point names the tracers {', '.join(tracers)}. "
            f"Expected two of the file's: {', '.join(file.tracers)}."
        )
    # The short type names also serve CMB and other maps, which only their tracers tell from galaxies.
    for tracer in (file.tracers[name] for name in tracers):
        is_map = isinstance(tracer, sacc.tracers.MapTracer | sacc.tracers.NuMapTracer)
        unknown_map = is_map and tracer.quantity == "generic" and not request.nz
        convergence = data_type in ("cl_00", "xi_00") and tracer.quantity == "galaxy_shear"
        if unknown_map or convergence or not re.match("galaxy_(shear|density)|generic", tracer.quantity):
            return f"{data_type} of {tracer.name}, {'a map' if unknown_map else tracer.quantity}"
    return None


def _chosen(file: sacc.Sacc, modelled: Array, wanted: Sequence[str], where: str) -> Array:
    """The mask of the points whose statistic is `wanted`."""
    statistics = np.array([_OUR_NAMES.get(point.data_type, "") for point in file.data], str)
    require_held(wanted, statistics[modelled].tolist(), where)
    chosen = np.isin(statistics, wanted) if wanted else modelled
    require_one_space(statistics[chosen].tolist(), where)
    return chosen


def _natural(name: str) -> list[Any]:
    return [int(part) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _tracer_kinds(file: sacc.Sacc, points: list[Any]) -> dict[str, set[str]]:
    """The source and the lens tracers. A cross-correlation may name its two in either order."""
    kinds: dict[str, set[str]] = {"source": set(), "lens": set()}
    spectra = dict.fromkeys((point.data_type, tuple(point.tracers)) for point in points)
    for data_type, tracers in spectra:
        first, second = STATISTICS[_OUR_NAMES[data_type]].tracers
        if first == second:
            kinds[first].update(tracers)

    def lens_likeness(name: str) -> tuple[int, ...]:
        quantity = file.tracers[name].quantity
        return (
            (name in kinds["lens"]) - (name in kinds["source"]),
            ("density" in quantity) - ("shear" in quantity),
            ("lens" in name.lower()) - bool(re.search("source|src", name.lower())),
        )

    crosses = [(kind, tracers) for kind, tracers in spectra if STATISTICS[_OUR_NAMES[kind]].probe == "ggl"]
    ordered = [sorted(tracers[:: -1 if kind in _LENS_FIRST else 1], key=lens_likeness) for kind, tracers in crosses]
    for source, lens in ordered:
        kinds["source"].add(source)
        kinds["lens"].add(lens)
    # A bin whose points were all cut keeps its number, so that the later bins keep theirs.
    for found in kinds.values():
        stems = {re.sub(r"\d+$", "", name) for name in found}
        unused = set(file.tracers) - kinds["source"] - kinds["lens"]
        found.update(
            name for name in unused if re.sub(r"\d+$", "", name) in stems and hasattr(file.tracers[name], "nz")
        )
    return kinds


def _row(point: Any, names: dict[str, list[str]], scales: ScaleReader) -> tuple:
    statistic, (first, second) = STATISTICS[_OUR_NAMES[point.data_type]], point.tracers
    if statistic.probe == "ggl":
        as_stored = first in names["lens"] and second in names["source"]
        reverse = second in names["lens"] and first in names["source"]
        if reverse and not (as_stored and point.data_type in _LENS_FIRST):
            first, second = second, first
    bins = [names[kind].index(name) for kind, name in zip(statistic.tracers, (first, second), strict=True)]
    return (statistic.name, *bins, *scales(point, "theta" if statistic.real else "ell"))


def _bins(file: sacc.Sacc, kind: str, names: list[str], request: Request, where: str) -> tuple[RedshiftBin, ...]:
    bins = request.nz.get(kind) or tuple(_bin(file.tracers[name], where) for name in names)
    if len(bins) != len(names):
        raise FisherBiasError(f"{where}: it has {len(names)} {kind} bins, but `nz` has {len(bins)}.")
    return bins


def _bin(tracer: Any, where: str) -> RedshiftBin:
    if getattr(tracer, "nz", None) is None:
        raise FisherBiasError(f"{where}: the tracer '{tracer.name}' has no n(z). Name a table with `nz`.")
    return sampled_bins(tracer.z, np.reshape(tracer.nz, (-1, 1)), f"{where}: tracer '{tracer.name}'")[0]


def _covariance(file: sacc.Sacc, where: str) -> Covariance:
    stored = file.covariance
    if stored is None:
        raise FisherBiasError(f"{where}: it has no covariance. Compute one with `covariance: gaussian`.")
    if isinstance(stored, sacc.covariance.DiagonalCovariance):
        variances = np.asarray(stored.diag, float).reshape(-1, 1, 1)
        return Covariance(tuple((np.array([row]), variance) for row, variance in enumerate(variances)))
    matrices = stored.blocks if isinstance(stored, sacc.covariance.BlockDiagonalCovariance) else [stored.covmat]
    blocks, start = [], 0
    for matrix in matrices:
        check_limit("data points with a dense covariance", len(matrix), where)
        blocks += [(start + rows, block) for rows, block in Covariance.from_dense(matrix).blocks]
        start += len(matrix)
    return Covariance(tuple(blocks))


class _MemoryFile(io.BytesIO):
    """A buffer that h5py writes to, and that passes sacc's check for an existing file."""

    def __fspath__(self) -> str:
        return ""


def write_sacc(path: Path, dataset: Dataset, values: Array, covariance: Covariance) -> None:
    """Save `values` with the data set's points and n(z); as HDF5 if the suffix says so, otherwise as FITS."""
    with within_memory(f"The file '{path}'"):
        file = _as_sacc(dataset, values, covariance)
        with written_aside(path) as aside:
            if path.suffix.lower() in HDF5_SUFFIXES:
                # The HDF5 library crashes the process when a write to disk fails.
                file.save_hdf5(image := _MemoryFile(), overwrite=True)
                aside.write_bytes(image.getbuffer())
            else:
                file.save_fits(str(aside), overwrite=True)


def _as_sacc(dataset: Dataset, values: Array, covariance: Covariance) -> sacc.Sacc:
    file, layout = sacc.Sacc(), dataset.layout
    for stem, quantity, bins in (
        ("source", "galaxy_shear", dataset.sources),
        ("lens", "galaxy_density", dataset.lenses),
    ):
        for index, each in enumerate(bins):
            file.add_tracer("NZ", f"{stem}{index}", each.z, each.n, quantity=quantity)
    tag, windows = "theta" if layout.real else "ell", window_tags(list(layout.window))
    for index, (statistic, first, second, _) in enumerate(layout.keys()):
        kinds = STATISTICS[statistic].tracers
        # SACC's types of galaxy-galaxy lensing name the source first.
        tracers = (f"{kinds[0]}{first}", f"{kinds[1]}{second}")[:: 1 if kinds[0] == kinds[1] else -1]
        tags = {tag: layout.scale[index], **windows[index]}
        if np.isfinite(layout.low[index]):
            tags |= {f"{tag}_min": layout.low[index], f"{tag}_max": layout.high[index]}
        file.add_data_point(_TYPES[statistic], tracers, values[index], **tags)
    file.add_covariance(covariance.dense())
    # With these the file reads back without options.
    if layout.real:
        file.metadata["theta_unit"] = "arcmin"
    if any(windows):
        file.metadata["fisherbias_windows"] = "as_given"
    return file
