"""Tables of numbers, as people save them."""

import contextlib

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import cobaya_fisherbias as fb
from cobaya_fisherbias import FisherBiasError
from cobaya_fisherbias.formats.data_files import read_data
from cobaya_fisherbias.formats.redshift_tables import read_nz, read_suppression
from cobaya_fisherbias.formats.summaries import read_posterior
from cobaya_fisherbias.formats.tables import read_mask, read_table, read_vector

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


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(content=FUZZ)
def test_readers_give_finite_results_or_only_our_own_errors(tmp_path, content):
    readers = {
        "a.txt": (
            lambda p: read_nz(p, "nz"),
            lambda p: read_mask(p, "mask"),
            lambda p: read_suppression(p, "table"),
            read_posterior,
        ),
        "b.dataset": (lambda p: read_data(p, {}),),
        "c.fits": (lambda p: read_data(p, {}),),
        "d.margestats": (read_posterior,),
        "e.json": (fb.load_result,),
    }
    for name, functions in readers.items():
        (path := tmp_path / name).write_bytes(content)
        for function in functions:
            with contextlib.suppress(FisherBiasError):
                found = function(path)
                assert np.isfinite(
                    getattr(found, "mean", 0.0) if name != "a.txt" or function is read_posterior else 0
                ).all()


def test_a_vector_is_ordered_by_its_index_and_gaps_are_refused(tmp_path):
    (path := tmp_path / "v.txt").write_text("2 30\n0 10\n1 20\n")
    assert read_vector(path, "data").tolist() == [10, 20, 30]
    path.write_text("0 10\n2 30\n")
    with pytest.raises(FisherBiasError, match="index"):
        read_vector(path, "data")
