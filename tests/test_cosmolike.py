"""CosmoLike's .dataset files."""

import shutil

import numpy as np
import pytest
from data_support import setup_of

from cobaya_fisherbias import FisherBiasError
from cobaya_fisherbias.formats.data_files import read_data, read_vector_for
from cobaya_fisherbias.survey.covariance import total

LOW = np.arange(0, 2, 0.05)
NZ = np.column_stack([LOW, np.exp(-0.5 * ((LOW[:, None] + 0.025 - [0.6, 1.1]) / 0.1) ** 2)])
COMMON = "data_file = data\ncov_file = cov\nnz_source_file = nz\nnz_lens_file = nz\nsource_ntomo = 2\nlens_ntomo = 2\n"
HARMONIC = "n_cl = 3\nl_min = 100\nl_max = 800\n"
REAL = "n_theta = 3\ntheta_min_arcmin = 10\ntheta_max_arcmin = 80.\n"
# Three shear, four lensing and two clustering spectra; in real space the shear counts twice.
SIZES = {HARMONIC: 27, REAL: 36}


def entries(size):
    """The upper triangle of the matrix 0.1 + δ_ij, as rows of i, j and the value."""
    i, j = np.triu_indices(size)
    return np.column_stack([i, j, 0.1 + (i == j)])


@pytest.fixture
def saved(tmp_path):
    """Writes a data set whose values are 1, 2, ... The file `mask` cuts the first point."""

    def save(extra="", scales=HARMONIC, rows=None, name="toy.dataset"):
        index = np.arange(SIZES[scales])
        np.savetxt(tmp_path / "data", np.column_stack([index, index + 1]))
        np.savetxt(tmp_path / "mask", np.column_stack([index, index > 0]))
        np.savetxt(tmp_path / "cov", entries(len(index)) if rows is None else rows)
        np.savetxt(tmp_path / "nz", NZ)
        (tmp_path / name).write_text(COMMON + scales + extra)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("scales", "key", "value"), [(HARMONIC, ("ggl", 1, 0, 282.843), 17), (REAL, ("xi_minus", 0, 1, 31.1111), 14)]
)
def test_both_spaces_are_read_in_cosmolikes_order(saved, scales, key, value):
    dataset = setup_of(data=saved("mask_file = mask  # the first point", scales)).dataset
    assert dict(zip(dataset.layout.keys(), dataset.data, strict=True))[key] == value
    assert dataset.covariance["file"].dense() == pytest.approx(0.1 + np.eye(SIZES[scales] - 1))
    assert [each.mean for each in dataset.lenses] == pytest.approx([0.6, 1.1], abs=1e-4)
    assert not dataset.notices


def test_include_and_default_are_followed(saved, tmp_path):
    (tmp_path / "masks.ini").write_text("mask_file = mask\n")
    assert len(setup_of(data=saved("INCLUDE(masks.ini)")).dataset.data) == 26
    (tmp_path / "variant").mkdir()
    np.savetxt(tmp_path / "variant/last", np.arange(27) == 26)
    (path := tmp_path / "variant/new.dataset").write_text("DEFAULT(../toy.dataset)\nmask_file = last\n")
    assert list(setup_of(data=path).dataset.data) == [27]
    path.write_text("DEFAULT(../toy.dataset)\nmaskfile = last\n")
    with pytest.raises(FisherBiasError, match="Did you mean 'mask_file'"):
        setup_of(data=path)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("mask_flie = mask", "Did you mean 'mask_file'"),
        ("msk_file = mask", "Did you mean 'mask_file'"),
        ("lmax_shear = 300", "Did you mean 'l_max_shear'"),
        ("mask_file: mask", "cannot read the line"),
        ("include(masks.ini)", "cannot read the line"),
        ("INCLUDE(absent.ini)", "there is no file"),
        ("DEFAULT(toy.dataset)", "includes itself"),
        ("l_max = 900", "duplicate key: l_max"),
    ],
)
def test_a_line_that_would_be_lost_is_refused(saved, line, message):
    with pytest.raises(FisherBiasError, match=message):
        read_data(saved(line), {})


def test_other_keys_are_set_aside_by_name(saved):
    assert "set aside: ia_model" in read_data(saved("IA_model = 4"), {})[0].notices[0]


def test_an_nz_in_place_of_the_files_own(saved, tmp_path):
    path = saved()
    np.savetxt(tmp_path / "swapped", NZ[:, [0, 2, 1]])
    np.savetxt(tmp_path / "centres", NZ + np.array([0.025, 0, 0]), header="z_mid bin1 bin2")
    for name, mean in (("nz", 0.6), ("swapped", 1.1), ("centres", 0.6)):
        assert setup_of(data=path, nz=tmp_path / name).dataset.sources[0].mean == pytest.approx(mean, abs=1e-4)
    np.savetxt(tmp_path / "unclear", NZ[1:])
    with pytest.raises(FisherBiasError, match=r"lower edge.*z_low.*z_mid"):
        setup_of(data=path, nz=tmp_path / "unclear")


def without(rows, *blocks):
    """The rows outside the blocks between the spectra (p, q), which have three points each."""
    return rows[[(i // 3, j // 3) not in blocks for i, j, _ in rows]]


@pytest.mark.parametrize(
    "rows",
    [
        without(entries(27), (0, 1)),
        without(entries(27), *((p, q) for p in range(3) for q in range(3, 9))),
        without(entries(27), *((p, q) for p in range(9) for q in range(p + 1, 9))),
    ],
)
def test_a_covariance_that_lacks_whole_blocks_is_refused(saved, rows):
    with pytest.raises(FisherBiasError, match="whole blocks"):
        read_data(saved(rows=rows), {})


@pytest.mark.parametrize("step", [1, 3, 27])
def test_a_covariance_may_list_only_its_non_zero_entries(saved, step):
    """Two lens bins that do not overlap; with that, only equal multipoles; and only the variances."""
    rows = without(entries(27), (7, 8), (3, 8), (4, 8), (5, 7), (6, 7))
    rows = rows[(rows[:, 1] - rows[:, 0]) % step == 0]
    assert np.triu(read_data(saved(rows=rows), {})[0].covariance["file"].dense()).sum() == pytest.approx(
        rows[:, 2].sum()
    )


def test_a_covariance_of_other_multipoles_is_refused(saved):
    def ten_columns(ell):
        i, j, value = entries(27).T
        return np.column_stack([i, j, ell[i.astype(int) % 3], ell[j.astype(int) % 3], *[0 * i] * 4, value, value / 10])

    ell = np.array([141.0, 283, 566])
    assert read_data(saved(rows=ten_columns(ell)), {})[0].covariance["non_gaussian"].diagonal() == pytest.approx(0.11)
    with pytest.raises(FisherBiasError, match="other scale bins"):
        read_data(saved(rows=ten_columns(2 * ell)), {})


def test_another_vector_is_matched_by_its_bins(saved, tmp_path):
    layout, kept = read_data(saved(), {})[0].layout, np.arange(27) % 9 == 0
    assert list(read_vector_for(saved(name="same.dataset"), layout, kept)) == [1, 10, 19]
    (other := tmp_path / "other.dataset").write_text(COMMON + HARMONIC.replace("800", "900"))
    with pytest.raises(FisherBiasError, match="other bins"):
        read_vector_for(other, layout, kept)
    masked = saved("mask_file = mask")
    np.savetxt(tmp_path / "data", np.arange(27))
    with pytest.raises(FisherBiasError, match="masks them"):
        read_vector_for(masked, layout, kept)


@pytest.fixture
def cosmolike(shared, tmp_path):
    shutil.copytree(shared / "data/cosmolike-kids-cov", tmp_path / "kids", copy_function=shutil.copyfile)
    (tmp_path / "kids").chmod(0o755)
    return tmp_path / "kids/kids_baseline.dataset", tmp_path / "kids/kids_shear_cov_analytic_AZCL.txt"


def test_cosmolike_covariances_of_10_4_and_3_columns(cosmolike):
    path, covariance = cosmolike
    dataset, mask = read_data(path, {})
    whole, rows = total(dataset.covariance.values()).dense(), np.loadtxt(covariance)
    assert mask.sum() == 195
    assert np.linalg.slogdet(whole) == pytest.approx((1, -7078.216), abs=1e-3)
    assert [part.dense()[0, 0] for part in dataset.covariance.values()] == [6.185885e-09, 3.500544e-13]
    for columns in (rows[:, [0, 1, 8, 9]], np.column_stack([rows[:, :2], rows[:, 8] + rows[:, 9]])):
        np.savetxt(covariance, columns)
        assert np.array_equal(total(read_data(path, {})[0].covariance.values()).dense(), whole)


@pytest.mark.parametrize("kept", [0.5, 0.999])
def test_a_cosmolike_covariance_cut_at_a_line_end_is_refused(cosmolike, kept):
    path, covariance = cosmolike
    rows = covariance.read_text().splitlines(keepends=True)
    covariance.write_text("".join(rows[: int(kept * len(rows))]))
    with pytest.raises(FisherBiasError, match="cut off"):
        read_data(path, {})
