"""Tables of numbers, as people save them."""

import contextlib
import errno
import os
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import cobaya_fisherbias as fb
from cobaya_fisherbias import FisherBiasError
from cobaya_fisherbias.formats.data_files import read_data
from cobaya_fisherbias.formats.redshift_tables import read_nz, read_suppression
from cobaya_fisherbias.formats.tables import read_mask, read_table, read_vector
from cobaya_fisherbias.output.summaries import read_posterior

ROWS = [["0.1", "1.5e-3", "2"], ["0.2", "-0.25", "3"], ["0.3", "4", "5.5"]]
VALUES = np.array(ROWS, float)


def lines(separator=" ", end="\n", rows=ROWS):
    return "".join(separator.join(row) + end for row in rows)


@pytest.mark.parametrize(
    "text",
    [
        lines(","),
        lines(", "),
        lines("\t", "\r\n"),
        lines(";").replace(".", ","),
        "\ufeff" + lines(),
        "Redshifts of 2024, run 7\n\nZ,BIN1,BIN2\n" + lines(",", "\n\n") + ",,\n",
        "z 1 2\n" + lines(),
        "# z a b\n" + lines(end="  # a remark, with a comma\n"),
        '"z","a","b"\n' + lines(",", rows=[[f'"{cell}"' for cell in row] for row in ROWS]),
        lines().replace("e-3", "D-3").replace("-0.25", "\u22120.25").rstrip(),
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    path = tmp_path / "my table.txt"
    path.write_bytes(text.encode())
    assert np.array_equal(read_table(path, "table").values, VALUES)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lines()[:-5].encode(), "line 3: 2 numbers.*cut off"),
        (lines().replace("0.1", "0.1x").encode(), "line 1: '0.1x' is not a number"),
        (lines().replace("-0.25", "n/a").encode(), "line 2: column 2 is not a number"),
        (lines().replace(".", ",").encode(), "decimal commas"),
        (lines().encode("utf-16"), "not UTF-8"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS pointer"),
        (b"", "no rows of numbers"),
    ],
)
def test_a_damaged_table_is_refused_with_its_cause(tmp_path, content, message):
    (path := tmp_path / "table.txt").write_bytes(content)
    with pytest.raises(FisherBiasError, match=f"table.txt.*{message}"):
        read_table(path, "table")


WORDS = [
    "0",
    "1",
    "0.5",
    "-2",
    "1e400",
    "nan",
    "z",
    "z_low",
    "logk",
    "z000",
    "z100",
    "weight",
    "#",
    "=",
    ",",
    ";",
    "\t",
    "\r",
    '"',
]
FUZZ = st.one_of(
    st.binary(max_size=60),
    st.lists(st.sampled_from([*WORDS, " ", " ", " ", "\n", "\n"]), max_size=60).map(lambda w: "".join(w).encode()),
)


def nz_numbers(path):
    return [np.append(part.z, part.n) for part in read_nz(path, "nz")]


def suppression_numbers(path):
    table = read_suppression(path, "table")
    return [table.z, table.k, table.ln_ratio]


def posterior_numbers(path):
    posterior = read_posterior(path)
    return [posterior.mean, np.log(posterior.covariance.diagonal())]


def cells(header, rows):
    return [header.split(), *([f"{value:.5g}" for value in row] for row in rows)]


Z = np.linspace(0.05, 2, 14)
DRAWS = np.random.default_rng(0).normal([1, 0.3, 0.8], [0.1, 0.01, 0.02], (130, 3))
# For each reader: the name and the cells of a valid file, and the numbers that it makes of one.
READERS = {
    "nz": ("a.txt", cells("# z bin1", zip(Z, Z**2 * np.exp(-4 * Z), strict=True)), nz_numbers),
    "suppression": ("a.txt", cells("logk z000 z100", zip(Z, -0.01 * Z, -0.02 * Z, strict=True)), suppression_numbers),
    "mask": ("a.txt", cells("# index keep", enumerate([1, 0, 1])), lambda path: [read_mask(path, "mask")]),
    "chain": ("a.txt", cells("weight omegam sigma8", DRAWS), posterior_numbers),
    "margestats": ("a.margestats", [["parameter", "mean", "sddev"], ["omegam", "0.3", "0.01"]], posterior_numbers),
}
FIXTURE = [HealthCheck.function_scoped_fixture]


@pytest.mark.parametrize("reader", READERS)
@settings(max_examples=80, suppress_health_check=FIXTURE)
@given(edits=st.lists(st.tuples(st.integers(0, 200), st.integers(0, 3), st.sampled_from([*WORDS, ""])), max_size=3))
@example(edits=[])
@example(edits=[(1, 1, "nan")])
@example(edits=[(1, 2, "1e400")])
def test_a_file_with_damaged_cells_gives_finite_numbers_or_our_error(tmp_path, reader, edits):
    name, valid, numbers = READERS[reader]
    rows = [list(row) for row in valid]
    for line, column, word in edits:
        row = rows[line % len(rows)]
        row[column % len(row)] = word
    (path := tmp_path / name).write_text(lines(rows=rows))
    try:
        found = numbers(path)
    except FisherBiasError:
        assert edits, "The valid file was refused."
    else:
        assert found
        assert all(values.size and np.isfinite(values).all() for values in found)


@settings(max_examples=100, suppress_health_check=FIXTURE)
@given(content=FUZZ)
def test_any_bytes_raise_only_our_own_errors(tmp_path, content):
    others = [
        ("b.dataset", partial(read_data, nz={})),
        ("c.fits", partial(read_data, nz={})),
        ("d.json", fb.load_result),
    ]
    for name, function in [*((name, numbers) for name, _, numbers in READERS.values()), *others]:
        (path := tmp_path / name).write_bytes(content)
        with contextlib.suppress(FisherBiasError):
            function(path)


@pytest.mark.parametrize(
    ("method", "code"), [("open", errno.EACCES), ("is_dir", errno.EACCES), ("read_text", errno.EIO)]
)
def test_an_unreadable_file_is_refused_with_the_reason(tmp_path, monkeypatch, method, code):
    (path := tmp_path / "table.txt").write_text(lines())
    # Permissions do not bind the superuser, who may be running the tests.
    with monkeypatch.context() as patch:
        patch.setattr(Path, method, Mock(side_effect=OSError(code, os.strerror(code))))
        with pytest.raises(FisherBiasError) as caught:
            read_table(path, "nz")
    assert f"nz: cannot read '{path}': {os.strerror(code)}" in str(caught.value)


def test_a_folder_is_not_a_file(tmp_path):
    with pytest.raises(FisherBiasError, match="is a folder"):
        read_table(tmp_path, "nz")


def test_a_vector_is_ordered_by_its_index_and_gaps_are_refused(tmp_path):
    (path := tmp_path / "v.txt").write_text("2 30\n0 10\n1 20\n")
    assert read_vector(path, "data").tolist() == [10, 20, 30]
    path.write_text("0 10\n2 30\n")
    with pytest.raises(FisherBiasError, match="index"):
        read_vector(path, "data")
