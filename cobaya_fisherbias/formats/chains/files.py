"""Reads a chain's sample files, and lets each format add what its other files say. No code in them is ever run."""

import re
from collections.abc import Sequence
from pathlib import Path

from ...errors import FisherBiasError
from ..tables import Table, read_table, read_text
from .cobaya_files import with_cobaya_settings
from .cosmosis_files import with_cosmosis_settings
from .getdist_files import LEADING, read_paramnames, with_getdist_settings
from .montepython_files import find_log, read_scales, with_montepython_settings, with_scales
from .paths import beside, is_cobaya
from .record import Record, not_a_posterior

_MINIMUM = re.compile(r".*\.(minimum|bestfit)(\.txt)?")


def read_record(root: Path, files: Sequence[Path]) -> Record:
    """The chain with the prefix `root`, from its sample `files` and the files that describe them."""
    label = root.absolute().name
    if _MINIMUM.fullmatch(files[0].name):
        raise not_a_posterior(label, "minimize")
    tables = [read_table(file, "chain", growing=True) for file in files]
    texts = [read_text(file, "chain") for file in files]
    listing = _listing(root, files[0])
    labels = read_paramnames(listing) if listing else []
    log = find_log(files[0])
    scales = read_scales(log) if log else {}
    if "__" not in files[0].name and not (labels and set(dict(labels)) <= set(scales)):
        log, scales = None, {}  # It belongs to another chain in the same folder.
    record = Record(
        label,
        _column_names(root, files, tables, [name for name, _ in labels] or list(scales)),
        tuple(table.values for table in tables),
        parallel=bool(listing and re.search(r"[._]\d+\.txt$", files[0].name)) or len(files) > 1,
        notices=tuple(notice for table in tables for notice in table.notices),
        files=(*files, *filter(None, [listing, log])),
    )
    record = with_cosmosis_settings(record, texts)
    record = with_montepython_settings(record, texts, has_log=log is not None)
    if is_cobaya(root):
        record = with_cobaya_settings(record, root)
    return with_scales(with_getdist_settings(record, root), dict(labels), scales)


def _listing(root: Path, first: Path) -> Path | None:
    """The `.paramnames` of the prefix; for MontePython's folders, that of the first file."""
    own_root = first.with_name(re.sub(r"(?<=_)_\d+\.txt$", "", first.name))
    return next((file for prefix in (root, own_root) if (file := beside(prefix, "paramnames")).is_file()), None)


def _column_names(root: Path, files: Sequence[Path], tables: Sequence[Table], listed: list[str]) -> tuple[str, ...]:
    """The names in the header line, or else the `listed` ones after the weight and the posterior."""
    header, width = tables[0].names, tables[0].values.shape[1]
    for file, table in zip(files, tables, strict=True):
        if table.values.shape[1] != width or (table.names and header and table.names != header and not listed):
            raise FisherBiasError(f"'{file}' has other columns than '{files[0]}'. They are not one chain; rename one.")
    # A remark above listed columns can have as many words as a header.
    names = (*LEADING, *listed) if listed else header
    if len(names) != width:
        raise FisherBiasError(
            f"The chain '{root}' has {width} columns, but {len(names) or 'no'} names for them. It needs a header line "
            f"with one name a column, or a matching '{beside(root, 'paramnames').name}'."
        )
    if listed and header[2:] != names[2:] and sorted(header[2:]) == sorted(listed):
        raise FisherBiasError(
            f"The header of '{files[0]}' and the list of names beside it give the columns in different orders. "
            "Remove the one that is wrong."
        )
    return names
