"""Tables of numbers, as people and programs save them."""

import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([ed][-+]?\d+)?|[-+]?(nan|inf|infinity)", re.IGNORECASE)
_SPREADSHEET_ERROR = re.compile(r"#(N/A|DIV/0!|VALUE!|REF!|NUM!|NAME\?)")
_MISSING = ("", "na", "n/a", "none", "null")
_COMMENT = ("#", "%", "!")
_PLAIN = str.maketrans({'"': " ", "'": " ", "\u2212": "-", "\u00a0": " ", "|": " "})


@dataclass(frozen=True, eq=False)
class Table:
    """`values` (rows, columns); `names` of the columns, empty without a header; and any `notices`."""

    values: Array
    names: tuple[str, ...]
    notices: tuple[str, ...] = ()


@contextmanager
def reading(path: object, what: str) -> Iterator[None]:
    """Turns the system's refusal to read `path` into an error that names the input `what` and the reason."""
    try:
        yield
    except OSError as error:
        raise FisherBiasError(
            f"{what}: cannot read '{path}': {error.strerror or error}. Check the path, its permissions and its disk."
        ) from error


def existing_file(path: object, what: str) -> Path:
    """`path`, if it is a readable file with content of its own."""
    if not isinstance(path, str | Path):
        raise FisherBiasError(f"{what}: got {path!r}, expected the path of a file.")
    file = Path(path).expanduser()
    with reading(path, what):
        if file.is_dir():
            raise FisherBiasError(f"{what}: '{path}' is a folder, expected a file. Name the file in it.")
        if not file.is_file():
            raise FisherBiasError(f"{what}: there is no file '{path}'. Relative paths start from {Path.cwd()}.")
        with file.open("rb") as stream:
            start = stream.read(40)
    if start.startswith(b"version https://git-lfs"):
        raise FisherBiasError(
            f"{what}: '{path}' is a Git LFS pointer, not the data. Run `git lfs pull` in its repository."
        )
    return file


def read_text(path: object, what: str) -> str:
    """The content of a UTF-8 text file."""
    try:
        with reading(path, what):
            return existing_file(path, what).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise FisherBiasError(f"{what}: '{path}' is not UTF-8 text. Save it as plain text in UTF-8.") from error


def read_table(path: object, what: str, *, growing: bool = False) -> Table:
    """A table separated by spaces, tabs, commas or semicolons, below any title, header and comment lines.

    With `growing`, the file is a chain that a program appends to: a last line that it did not finish is left out,
    and missing values and columns of text are NaN.
    """
    return table_in(read_text(path, what), path, what, growing=growing)


def table_in(text: str, path: object, what: str, *, growing: bool = False) -> Table:
    """`read_table`, of the `text` of the file at `path`."""
    lines = (_with_nan(text) if growing else text).translate(_PLAIN).split("\n")
    where = f"{what}: '{path}'"
    if cell := _SPREADSHEET_ERROR.search(text):
        number = text.count("\n", 0, cell.start()) + 1
        raise FisherBiasError(f"{where}, line {number}: {cell[0]} is a spreadsheet's error. Replace it by a number.")
    numbered = [(n, line) for n, line in enumerate(lines, 1) if _has_content(line)]
    start = next((i for i, (n, line) in enumerate(numbered) if _is_data(line, n, where)), None)
    if start is None:
        raise FisherBiasError(f"{where} holds no rows of numbers.")
    numbers, body = (list(column) for column in zip(*numbered[start:], strict=True))
    separator = _separator(body[0], where)
    rows = _normalise("\n".join(body), separator).split("\n")
    width = len(rows[0].split())
    if start:
        _require_values(numbered[start - 1][1], body[0], where)
    notices = []
    if growing and len(rows) > 1 and (numbers[-1] == len(lines) or len(rows[-1].split()) < width):
        notices.append(f"The last line of '{path}' is cut off, and was left out.")
        rows.pop()
    try:
        values = np.loadtxt(rows, ndmin=2)
    except ValueError as error:
        raise _bad_row(rows, numbers, width, where) from error
    return Table(values, _header(lines[: numbers[0] - 1], width), tuple(notices))


def _has_content(line: str) -> bool:
    return bool(line.strip(" \t,;")) and not line.lstrip().startswith(_COMMENT)


def _fields(line: str) -> list[str]:
    return [field for field in re.split(r"[\s,;]+", line.split("#")[0]) if field]


def _is_data(line: str, number: int, where: str) -> bool:
    """Whether this line starts the table. A damaged first row must not pass for a title."""
    numeric = [bool(_NUMBER.fullmatch(field)) for field in _fields(line)]
    names_a_column = line.lstrip(" \t,;")[:1].isalpha() and not re.search(r"\d[.e]-?\d", line)
    if not all(numeric) and 2 * sum(numeric) >= len(numeric) and not names_a_column and len(numeric) > 1:
        word = _fields(line)[numeric.index(False)]
        raise FisherBiasError(
            f"{where}, line {number}: {word[:30]!r} is not a number. If this is a title, start it with #."
        )
    return bool(numeric) and all(numeric)


def _require_values(header: str, first_row: str, where: str) -> None:
    """An empty cell under a name would move the later columns to the left."""
    mark = next((mark for mark in ";,\t" if mark in header), "\n")
    names, cells = header.split(mark), first_row.split(mark)
    for name, cell in zip(names, cells, strict=False) if len(names) == len(cells) else ():
        if name.strip() and not cell.strip():
            raise FisherBiasError(f"{where}: the column {name.strip()!r} starts with an empty cell. Fill or delete it.")


def _separator(first_row: str, where: str) -> str:
    row = first_row.split("#")[0].strip()
    if ";" in row:
        return ";"
    if re.search(r"\d,\d", row) and re.search(r"\d\s+[-+\d]", row):
        raise FisherBiasError(f"{where} seems to use decimal commas, as in {row[:40]!r}. Save it with decimal points.")
    return ","


def _with_nan(text: str) -> str:
    """A delimited table as pandas or R writes it, with `nan` for its missing values and its columns of text.

    Its header is the line above the first that holds a number. Any other table is returned as it is.
    """
    lines = text.split("\n")
    content = [index for index, line in enumerate(lines) if _has_content(line)]
    start = next((n for n, index in enumerate(content) if any(map(_is_number, re.split("[\t;,]", lines[index])))), 0)
    if not start or not (mark := next((mark for mark in "\t;," if mark in lines[content[start - 1]]), None)):
        return text
    try:
        names, *rows = (next(csv.reader([lines[index]], delimiter=mark)) for index in content[start - 1 :])
    except csv.Error:
        return text  # A cell of absurd length is damage, which `read_table` reports by its line.
    whole = {index: row for index, row in zip(content[start:], rows, strict=True) if len(row) == len(names)}
    if content[start] not in whole:
        return text
    columns = [_cells_or_nan(name, cells) for name, *cells in zip(names, *whole.values(), strict=True)]
    for index, row in zip(whole, zip(*columns, strict=True), strict=True):
        lines[index] = mark.join(row)
    # pandas and R leave the column of row numbers without a name, and quote one that holds a comma.
    names[0] = names[0] or "index" * any(columns[0])
    lines[content[start - 1]] = mark.join(re.sub("[\t;,]", "_", name) for name in names)
    return "\n".join(lines)


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.split("#")[0].translate(_PLAIN).strip()))


def _cells_or_nan(name: str, cells: list[str]) -> list[str]:
    """Text among numbers is damage, and stays to be reported. So do the empty cells of a spreadsheet's margin."""
    if not name.strip() and not any(cells):
        return cells
    is_text = not any(map(_is_number, cells))
    return ["nan" if is_text or cell.strip().lower() in _MISSING else cell for cell in cells]


def _normalise(body: str, separator: str) -> str:
    """Spaces between the fields, decimal points, and E for Fortran's D."""
    body = re.sub(r"#.*", "", body)
    marks = {";": " ", ",": "."} if separator == ";" else {",": " "}
    return body.translate(str.maketrans(marks | {"d": "e", "D": "e"}))


def _bad_row(rows: list[str], numbers: list[int], width: int, where: str) -> FisherBiasError:
    for number, row in zip(numbers, rows, strict=False):
        fields = row.split()
        if bad := [i for i, field in enumerate(fields, 1) if not _NUMBER.fullmatch(field)]:
            return FisherBiasError(
                f"{where}, line {number}: column {bad[0]} is not a number. Mend the line or start it with #."
            )
        if len(fields) != width:
            return FisherBiasError(
                f"{where}, line {number}: {len(fields)} numbers, where the first row has {width}. "
                "The file is cut off, or a value is missing."
            )
    return FisherBiasError(f"{where} is not a table of numbers.")


def _header(lines: list[str], width: int) -> tuple[str, ...]:
    """The last line above the data that has one word a column.

    CosmoSIS lists its settings below the header, as `#key=value` and after `##`, so such lines are tried last.
    """
    for line in sorted(lines, key=lambda line: not re.match(r"##|#\w+=", line))[::-1]:
        line = line.lstrip().lstrip("#%!")
        # pandas and R leave the column of row numbers without a name.
        line = re.sub(r"^ *([,;])", r"index\1", line) if len(_fields(line)) == width - 1 > 0 else line
        for names in (_fields(line), [name.strip() for name in re.split(r"[\t,;]", line.strip(" \t,;"))]):
            is_units = all(re.fullmatch(r"[(\[].*[)\]]|-", name) for name in names)
            if len(names) == width and not is_units and not all(_NUMBER.fullmatch(name) for name in names):
                return tuple(names)
    return ()


def read_vector(path: object, what: str) -> Array:
    """One value a row, alone or after its index. Rows with an index are put in its order."""
    values = read_table(path, what).values
    if values.shape[1] == 1:
        return values[:, 0]
    order = np.argsort(values[:, 0])
    if values.shape[1] > 2 or values[order[0], 0] not in (0, 1) or np.any(np.diff(values[order, 0]) != 1):
        raise FisherBiasError(
            f"{what}: '{path}' must have one value a row, alone or after an index that counts the rows from 0. "
            f"It has {values.shape[1]} columns, and the first runs from {values[0, 0]:g} to {values[-1, 0]:g} "
            f"in {len(values)} rows."
        )
    return values[order, 1]


def read_mask(path: object, what: str) -> Array:
    """A vector of ones (keep) and zeros (cut)."""
    values = read_vector(path, what)
    if not (valid := np.isin(values, (0, 1))).all():
        raise FisherBiasError(f"{what}: '{path}' holds {values[~valid][0]:g}; a mask has only 0 and 1.")
    return values == 1
