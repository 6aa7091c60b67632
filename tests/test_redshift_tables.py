"""n(z) and baryon suppression from tables."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st

from cobaya_fisherbias import FisherBiasError
from cobaya_fisherbias.formats.data_files import read_nz_option
from cobaya_fisherbias.formats.redshift_tables import read_nz, read_suppression
from cobaya_fisherbias.survey.cells import cell_bins

LOW = np.arange(0, 2, 0.05)
COLUMNS = {"l": LOW, "m": LOW + 0.025, "h": LOW + 0.05}
MEANS = [0.6, 1.1]
HEIGHTS = np.exp(-0.5 * ((COLUMNS["m"][:, None] - MEANS) / 0.12) ** 2)


@pytest.fixture
def means(tmp_path):
    """The mean redshifts read from a table of these columns."""

    def read(*columns, header=""):
        np.savetxt(tmp_path / "nz.txt", np.column_stack(columns), header=header)
        return [each.mean for each in read_nz(tmp_path / "nz.txt", "nz")]

    return read


@pytest.mark.parametrize(
    ("order", "header"),
    [
        *((order, "") for order in ("m", "lh", "lmh", "mlh")),
        ("m", "redshift"),
        ("l", "Z_LOW"),
        ("l", "z_lower"),
        ("h", "z_max"),
        ("lm", "zlo z"),
        ("mh", "z_mid z_upper"),
        ("lmh", "z_low z_center z_high"),
        ("mlh", "z z_min z_max"),
        ("lhm", "left_edge right_edge bin_centre"),
        ("lmh", "z_von z_mitte z_bis"),
    ],
)
def test_every_layout_of_the_cells_gives_the_same_bins(means, order, header):
    found = means(*(COLUMNS[role] for role in order), HEIGHTS, header=header and f"{header} bin1 bin2")
    assert found == pytest.approx(MEANS, abs=1e-4)


def test_bins_may_be_called_low_and_high(means):
    assert means(COLUMNS["m"], HEIGHTS, header="z lowz high") == pytest.approx(MEANS, abs=1e-4)


def test_numbered_columns_go_by_their_numbers(means):
    assert means(COLUMNS["m"], HEIGHTS, header="z bin10 bin9") == pytest.approx(MEANS[::-1], abs=1e-4)


@given(seed=st.integers(0, 1000))
def test_uneven_cells_keep_their_galaxies(seed):
    rng = np.random.default_rng(seed)
    edges, heights = np.cumsum(rng.permutation(np.geomspace(0.02, 0.4, 12))), rng.random((11, 1))
    (found,) = cell_bins(heights, "nz", low=edges[:-1], high=edges[1:])
    counts = heights[:, 0] * np.diff(edges)
    assert np.diff(found.cumulative(edges)) == pytest.approx(counts / counts.sum(), abs=2e-3)


def test_a_gap_beside_an_empty_cell_holds_no_galaxies(means):
    low, high = np.array([0, 0.1, 0.9, 1.0, 1.1]), np.array([0.1, 0.2, 1.0, 1.1, 1.2])
    assert means(low, high, [0, 0, 1, 1, 0], header="z_low z_high n") == pytest.approx([1.0], abs=2e-3)


@pytest.mark.parametrize(
    ("columns", "header", "message"),
    [
        ((LOW, LOW + 0.02), "z_low z_high", "ends at z = 0.02, but the next starts at 0.05"),
        ((LOW, LOW + 0.08), "z_low z_high", "ends at z = 0.08, but the next starts at 0.05"),
        ((LOW + 0.05, LOW), "z_low z_high", "lower edge ≤ centre ≤ upper edge"),
        ((LOW, LOW + 0.025), "", "not clear which"),
        ((LOW, HEIGHTS.sum(axis=1)), "z total", "'total' would be taken for a tomographic bin"),
    ],
)
def test_cells_that_contradict_each_other_or_are_unclear_are_refused(means, columns, header, message):
    with pytest.raises(FisherBiasError, match=message):
        means(*columns, HEIGHTS, header=header and f"{header} bin1 bin2")


@pytest.mark.parametrize(
    ("mark", "peak"), [(32767, 3), (1e10, 1e6), (-99, 3), (-99, 1e6), (-1, 5), (-7.5, 3), (9999, 3), (1e30, 1e6)]
)
def test_a_mark_for_a_missing_value_is_refused(means, mark, peak):
    heights = peak * HEIGHTS
    heights[30, 1] = mark
    with pytest.raises(FisherBiasError, match=r"bin 2 is .* at z = 1\.525.*missing value"):
        means(COLUMNS["m"], heights)


def test_the_noise_of_a_measured_distribution_may_be_negative(means):
    z, n = COLUMNS["m"], HEIGHTS[:, 1] - 0.15 * np.exp(-0.5 * ((COLUMNS["m"] - 0.5) / 0.1) ** 2)
    assert means(z, n) == pytest.approx([z @ n / n.sum()], abs=1e-3)


@pytest.mark.parametrize("name", ["", "N_OF_Z", "NZ_SOURCE"])
def test_the_only_table_of_a_fits_file_is_its_nz(tmp_path, name):
    columns = {"z_low": LOW, "z_high": COLUMNS["h"], "BIN2": HEIGHTS[:, 1], "BIN1": HEIGHTS[:, 0]}
    fits.BinTableHDU(Table(columns), name=name).writeto(path := tmp_path / "nz.fits")
    assert [each.mean for each in read_nz_option(path, None)["source"]] == pytest.approx(MEANS, abs=1e-4)


def test_a_padding_row_that_overlaps_leaves_the_samples_at_their_centres(tmp_path):
    mid = np.append(0, 0.035 + LOW)
    n = np.append(0, np.exp(-0.5 * ((mid[1:] - 0.8) / 0.12) ** 2))
    table = Table({"Z_LOW": mid - 0.025, "Z_MID": mid, "Z_HIGH": mid + 0.025, "BIN1": n})
    table.write(path := tmp_path / "nz.fits")
    assert read_nz_option(path, None)["source"][0].mean == pytest.approx(0.8, abs=1e-4)


def test_a_suppression_table_is_ordered_by_redshift(tmp_path):
    (path := tmp_path / "table").write_text("logk z100 z=0.35 z000\n-2 0 0 0\n0 -0.01 -0.02 -0.03\n")
    table = read_suppression(path, "table")
    assert (list(table.z), list(table.k)) == ([0, 0.35, 1], pytest.approx([0.01, 1]))
    assert np.exp(table.ln_ratio[:, 1]) == pytest.approx(10 ** np.array([-0.03, -0.02, -0.01]))


def test_suppression_tables(shared):
    table = read_suppression(shared / "data/baryon-suppression/logPkRatio_owls_AGN.dat", "table")
    assert table.z[:4] == pytest.approx([0, 0.125, 0.25, 0.375])
    assert np.exp(np.interp(0, np.log(table.k), table.ln_ratio[0])) == pytest.approx(0.941, abs=2e-3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("z,a\n#N/A,1\n0.2,2\n0.3,1\n", "line 2: #N/A is a spreadsheet's error"),
        ("z,a,b\n0.1,,1\n0.2,,2\n0.3,,1\n", "column 'a' starts with an empty cell"),
        ("a,z\n1,0.1\n2,0.2\n3,0.3\n", "z is column 2"),
    ],
)
def test_a_table_that_would_be_misread_is_refused(tmp_path, text, message):
    (path := tmp_path / "nz.csv").write_text(text)
    with pytest.raises(FisherBiasError, match=message):
        read_nz(path, "nz")
