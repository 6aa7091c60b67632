"""Fisher matrices as text: a square table under a header line of parameter names."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError, number
from ..inference.gaussian import covariance_of, modes_of
from .names import our_names
from .posteriors import Posterior, from_gaussian
from .tables import read_text, table_in

_LARGEST_FILE = 5_000_000  # bytes: room for 500 parameters, and a chain is not read twice
_SYMMETRIC = 1e-3  # at unit diagonal, which leaves room for files of four digits
# No experiment knows these to worse than 1, so their variances lie below 1 and their Fisher entries above.
_OF_ORDER_ONE = ("omegam", "omegab", "ombh2", "omch2", "sigma8", "S8", "ns", "h")
# A name before a row of numbers, as pandas and spreadsheets save it.
_ROW_LABEL = re.compile(r"""^[ \t]*["']?([A-Za-z][^\s,;"']*)["']?[ \t,;]+(?=[-+.\d][-+.\deEdD \t,;]*$)""", re.MULTILINE)
_CENTRE = re.compile(r"""^[ \t"']*#[ \t]*mu_(\d+)[ \t]*[=:]([^#\n]*)""", re.MULTILINE | re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class FisherFile:
    """The `matrix` of the parameters `names`, and the `centre` if the file gives one, as CosmoSIS's do."""

    path: Path
    names: tuple[str, ...]
    matrix: Array
    centre: Array | None

    def posterior(self, fiducial: Mapping[str, float], renames: Mapping[str, str]) -> Posterior:
        """The Gaussian about its own centre or, without one, about the `fiducial` values, which have our names.

        Parameters that then have no value are marginalised over.
        """
        try:
            covariance = covariance_of(self.matrix, self.names)
        except FisherBiasError as error:
            raise FisherBiasError(f"The Fisher matrix '{self.path}' cannot be inverted. {error}") from error
        mean, notices = self.centre, []
        if mean is None:
            known = {"h": fiducial.get("H0", np.nan) / 100, **fiducial}
            mean = np.array([known.get(name, np.nan) for name in our_names(self.names, renames)])
            notices = [
                f"'{self.path.stem}' is a Fisher matrix without a centre, so it is placed at the fiducial point."
            ]
        if not (kept := np.flatnonzero(np.isfinite(mean))).size:
            raise FisherBiasError(
                f"The Fisher matrix '{self.path}' has none of this analysis's parameters, but {', '.join(self.names)}. "
                "Match one with --rename THEIRS=OURS."
            )
        names, block = [self.names[index] for index in kept], covariance[np.ix_(kept, kept)]
        return from_gaussian(
            self.path.stem, names, mean[kept], block, renames, names, notices=tuple(notices), files=(self.path,)
        )


def read_fisher(path: Path, renames: Mapping[str, str]) -> FisherFile | None:
    """The Fisher matrix in a file; None if it holds no square table, as a chain does not."""
    table = None
    if path.suffix not in (".covmat", ".json") and path.is_file() and path.stat().st_size < _LARGEST_FILE:
        with suppress(FisherBiasError):  # the reader of chains says what is wrong with it
            text = read_text(path, "reference")
            table = table_in(_ROW_LABEL.sub("", text), path, "reference")
    if table is None or len(table.values) != table.values.shape[1] or path.suffix == ".margestats":
        return None
    matrix, labels = table.values, tuple(_ROW_LABEL.findall(text)[-len(table.values) :])
    if len(names := table.names or labels) != len(matrix):
        raise FisherBiasError(
            f"'{path}' is a matrix without names. Put a header line above it, with one name a column."
        )
    if len(labels) == len(names) and [each.lower() for each in labels] != [each.lower() for each in names]:
        raise FisherBiasError(f"'{path}' has the rows {', '.join(labels)} under {', '.join(names)}. Make them agree.")
    _require_symmetric(path, names, matrix)
    _require_fisher(path, our_names(names, renames), matrix, text)
    return FisherFile(path, names, (matrix + matrix.T) / 2, _centre(path, text, len(matrix)))


def _centre(path: Path, text: str, size: int) -> Array | None:
    if not (lines := _CENTRE.findall(text)):
        return None
    if sorted(int(index) for index, _ in lines) != list(range(size)):
        raise FisherBiasError(
            f"'{path}' gives its centre as {', '.join(f'mu_{index}' for index, _ in lines)}. Expected one line for "
            f"each column, from #mu_0=VALUE to #mu_{size - 1}=VALUE."
        )
    centre = np.empty(size)
    for index, given in lines:
        try:
            centre[int(index)] = number(float(given.strip(" \t,;\"'")), "")
        except (ValueError, FisherBiasError) as error:
            raise FisherBiasError(f"'{path}': mu_{index} is {given.strip()!r}, expected a number.") from error
    return centre


def _require_symmetric(path: Path, names: Sequence[str], matrix: Array) -> None:
    if empty := [name for name, entry in zip(names, matrix.diagonal(), strict=True) if not entry > 0]:
        raise FisherBiasError(
            f"The matrix '{path}' has no positive diagonal entry for {', '.join(empty)}. Remove that row and column."
        )
    scale = np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))
    if not np.allclose(matrix / scale, matrix.T / scale, rtol=0, atol=_SYMMETRIC):
        raise FisherBiasError(f"The matrix '{path}' is not symmetric, as a Fisher matrix is. Save both of its halves.")


def _require_fisher(path: Path, names: list[str], matrix: Array, text: str) -> None:
    """A covariance looks the same, but for the size of its entries."""
    telling = matrix.diagonal()[np.isin(names, _OF_ORDER_ONE)]
    if modes_of(matrix).values.min() < -_SYMMETRIC:
        raise FisherBiasError(
            f"'{path}' has a negative eigenvalue, so it is no Fisher matrix. Save it with more digits."
        )
    if np.any(telling <= 1):
        raise FisherBiasError(
            f"'{path}' has the entries of a covariance, and not of a Fisher matrix. Save its inverse."
        )
    if not telling.size and "fisher" not in f"{path.name} {text}".lower():
        raise FisherBiasError(
            f"'{path}' could be a Fisher matrix or a covariance. If it is the first, put 'fisher' in its name."
        )
