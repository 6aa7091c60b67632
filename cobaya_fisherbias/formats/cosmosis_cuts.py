"""Scale cuts from a CosmoSIS .ini file, with the meaning that its module `2pt_like` gives them."""

import configparser
import os
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError, suggest
from ..survey.dataset import Dataset, Extension
from .tables import existing_file, read_text

# CosmoSIS's usual names, by which its cuts also apply to mocks and to files of other formats.
_USUAL_NAMES = {
    "xi_plus": "xip",
    "xi_minus": "xim",
    "gamma_t": "gammat",
    "w": "wtheta",
    "shear": "shear_cl",
    "ggl": "galaxy_shear_cl",
    "clustering": "galaxy_cl",
}
# Keys that tell CosmoSIS where its files and results are, and change no χ².
_BOOKKEEPING = ("file", "data_file", "like_name", "suffix", "suffixes", "save_plot_to", "include_norm")
_TRUE, _FALSE = ("t", "true", "y", "yes"), ("f", "false", "n", "no")
# The section of lines above the first header, as in a file that is written to be included.
_NO_SECTION = "(no section)"


def kept_by_ini(dataset: Dataset, name: str | Path) -> tuple[Array, tuple[str, ...]]:
    """The mask of the points that the cuts in `FILE` or `FILE[SECTION]` keep, and notices."""
    match = re.fullmatch(r"(.+)\[(.+)\]", str(name))
    path, section = (match[1], match[2]) if match else (name, None)
    where = f"cuts: '{path}'"
    lines = _cut_lines(existing_file(path, "cuts"), section, where)
    extensions = {each.name.lower(): each for each in dataset.extensions or _usual_extensions(dataset)}
    extensions = {name: Extension.unused(name) for name in _USUAL_NAMES.values()} | extensions
    keep, idle = np.ones(len(dataset.layout), bool), []
    for key, value in lines.items():
        removed = _removed_by(key, value, lines, extensions, dataset, f"{where}: {key}")
        if removed is None:
            idle.append(key)
        else:
            keep[removed] = False
    if len(idle) == len(lines):
        in_use = ", ".join(each.name for each in extensions.values() if len(each.rows))
        raise FisherBiasError(f"{where}: none of its lines names a point of {dataset.origin}, which holds {in_use}.")
    notices = [f"{where}: {len(idle)} lines, such as {idle[0]}, apply to no point in use."] if idle else []
    if keep.all():
        notices.append(f"{where} removes no point.")
    return keep, tuple(notices)


def _usual_extensions(dataset: Dataset) -> list[Extension]:
    layout = dataset.layout
    pairs = np.column_stack([layout.first, layout.second]) + 1
    rows_of = {name: np.flatnonzero(layout.statistic == statistic) for statistic, name in _USUAL_NAMES.items()}
    return [Extension(name, rows, pairs[rows], layout.scale[rows]) for name, rows in rows_of.items()]


def _removed_by(
    key: str, value: str, lines: Mapping[str, str], extensions: Mapping[str, Extension], dataset: Dataset, where: str
) -> Array | None:
    """The rows that one line removes; None if it applies to no point."""
    if key == "data_sets":
        names = extensions if value.lower() == "all" else value.lower().split()
        used = [row for name in names for row in _extension(name, extensions, where).rows]
        return np.setdiff1d(np.arange(len(dataset.layout)), used)
    if key == "cut_cross":
        return np.flatnonzero(_flag(value, where) & (dataset.layout.first != dataset.layout.second))
    if key == "cut_zeros":
        return np.flatnonzero(_flag(value, where) and dataset.data is not None and dataset.data == 0)
    if key.startswith("cut_"):
        extension = _extension(key.removeprefix("cut_"), extensions, where)
        points = np.zeros(len(extension.rows), bool)
        for pair in _pairs(value, where):
            points |= _points_of(pair, extension, dataset)
        return extension.rows[points] if points.any() else None
    match = re.fullmatch(r"angle_range_(.+)_([1-9]\d*)_([1-9]\d*)", key)
    if not match:
        raise FisherBiasError(f"{where}: expected a key such as angle_range_xip_1_2, with bins counted from 1.")
    extension, pair = _extension(match[1], extensions, where), (int(match[2]), int(match[3]))
    low, high = _range(value, where)
    points = _points_of(pair, extension, dataset)
    # Some files list both orders of a pair. CosmoSIS takes the line in the order that the data store.
    is_mirrored = not (extension.pairs == pair).all(axis=1).any()
    if not points.any() or (is_mirrored and f"angle_range_{match[1]}_{pair[1]}_{pair[0]}" in lines):
        return None
    return extension.rows[points & ((extension.angles < low) | (extension.angles > high))]


def _extension(name: str, extensions: Mapping[str, Extension], where: str) -> Extension:
    if name not in extensions:
        raise FisherBiasError(f"{where}: the data have no statistic '{name}'. {suggest(name, extensions)}")
    return extensions[name]


def _points_of(pair: tuple[int, int], extension: Extension, dataset: Dataset) -> Array:
    """A mask on the extension's points. A pair of one sample is the same in either order."""
    one_sample = dataset.layout.probe[extension.rows] != "ggl"
    return (extension.pairs == pair).all(axis=1) | (one_sample & (extension.pairs == pair[::-1]).all(axis=1))


def _pairs(value: str, where: str) -> list[tuple[int, int]]:
    matches = [re.fullmatch(r"\(?([1-9]\d*),([1-9]\d*)\)?", word) for word in value.split()]
    if not all(matches):
        raise FisherBiasError(f"{where}: got {value!r}, expected pairs of bins, counted from 1, such as `1,2 1,3`.")
    return [(int(match[1]), int(match[2])) for match in matches if match]


def _range(value: str, where: str) -> tuple[float, float]:
    try:
        low, high = map(float, value.split())
    except ValueError as error:
        raise FisherBiasError(f"{where}: got {value!r}, expected two numbers, such as `2.5 250.0`.") from error
    if not low <= high:
        raise FisherBiasError(
            f"{where}: got {value!r}, expected the lower limit first. To remove the pair, give `999.0 999.0`."
        )
    return low, high


def _flag(value: str, where: str) -> bool:
    if value.lower() not in _TRUE + _FALSE:
        raise FisherBiasError(f"{where}: got {value!r}, expected T or F.")
    return value.lower() in _TRUE


def _is_cut(key: str) -> bool:
    return key.startswith(("angle_range", "cut_")) or key == "data_sets"


def _cut_lines(path: Path, section: str | None, where: str) -> dict[str, str]:
    """The lines that cut, from the one section that has any. Its other keys must not bear on the likelihood."""
    parser = configparser.ConfigParser(strict=False, inline_comment_prefixes=(";", "#"))
    try:
        parser.read_string(f"[{_NO_SECTION}]\n{_with_includes(path, ())}", str(path))
        section = section or _section_of_cuts(parser, where)
        if section not in parser:
            raise FisherBiasError(f"{where} has no section [{section}]. {suggest(section, parser.sections()[1:])}")
        # [DEFAULT] also holds the variables of a whole pipeline.
        keys = [key for key in parser[section] if _is_cut(key) or key not in parser.defaults()]
        lines = {key: parser[section][key] for key in keys if key not in _BOOKKEEPING}
    except configparser.InterpolationMissingOptionError as error:
        raise FisherBiasError(
            f"{where}: {error.option} uses %({error.reference})s, which is not set. Set it under [DEFAULT]."
        ) from error
    except configparser.Error as error:
        detail = getattr(error, "errors", None)
        cause = f"the line {detail[0][1].strip()[:80]}" if detail else " ".join(str(error).split())[:200]
        raise FisherBiasError(f"{where}: cannot read {cause}. Expected `key = value` lines.") from error
    for key, value in lines.items():
        if not (_is_cut(key) or value.lower() in _FALSE or (key, value.upper()) == ("covmat_name", "COVMAT")):
            raise FisherBiasError(
                f"{where}: the key '{key}' cannot be honoured. Only angle_range_NAME_i_j, cut_NAME, cut_cross, "
                "cut_zeros and data_sets are. Remove it, and give its effect by an option of TwoPoint."
            )
    if not any(map(_is_cut, lines)):
        raise FisherBiasError(f"{where} holds no cuts. Expected lines such as `angle_range_xip_1_1 = 2.5 250.0`.")
    return {key: value for key, value in lines.items() if _is_cut(key)}


def _section_of_cuts(parser: configparser.ConfigParser, where: str) -> str:
    def own_keys(section: str) -> list[str]:
        defaults = parser.defaults()
        return [key for key, value in parser.items(section, raw=True) if defaults.get(key) != value]

    # `data_sets` alone does not mark a section, since the module that loads the n(z) has that key too.
    found = [name for name in parser.sections() if any(_is_cut(key) and key != "data_sets" for key in own_keys(name))]
    if len(found) > 1:
        raise FisherBiasError(
            f"{where} has cuts in the sections {', '.join(found)}. Name one, as in `cuts: FILE.ini[{found[-1]}]`."
        )
    return found[0] if found else "2pt_like" if "2pt_like" in parser else _NO_SECTION


def _with_includes(path: Path, including: tuple[Path, ...]) -> str:
    """The text, with environment variables expanded and each `%include FILE` replaced by that file's text."""
    if path.resolve() in including:
        raise FisherBiasError(f"cuts: '{path}' includes itself. Remove that %include.")
    lines = []
    for line in os.path.expandvars(read_text(path, "cuts")).splitlines():
        if match := re.match(r"\s*%include\s+([^;#]+)", line, re.IGNORECASE):
            # CosmoSIS starts from the working directory. Files that were copied together lie side by side.
            name = Path(match[1].strip().strip("\"'"))
            included = existing_file(name if name.is_file() else path.parent / name, f"cuts: '{path}': %include")
            lines.append(_with_includes(included, (*including, path.resolve())))
        else:
            # An indented key must not pass for the continuation of the value above it.
            lines.append(line.strip() if "=" in line or line.lstrip().startswith("[") else line)
    return "\n".join(lines)
