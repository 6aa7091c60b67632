"""2pt FITS files, and CosmoSIS's cuts on them."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from data_support import notices_of, setup_of

from cobaya_fisherbias import FisherBiasError
from cobaya_fisherbias.formats.data_files import read_data, read_nz_option, read_vector_for

Z = np.arange(0.025, 2, 0.05)
ANGLES = np.array([5.0, 20.0, 80.0])
SHEAR_PAIRS = [(1, 1), (2, 1), (2, 2)]


def nz_table(name, means):
    bins = {f"BIN{i}": np.exp(-0.5 * ((Z - mean) / 0.1) ** 2) for i, mean in enumerate(means, 1)}
    return fits.BinTableHDU(Table({"Z_LOW": Z - 0.025, "Z_MID": Z, "Z_HIGH": Z + 0.025, **bins}), name=name)


def spectrum(name, quantities, pairs, base, *, unit="arcmin", angles=ANGLES, **keywords):
    """An extension whose values are `base` + 100 BIN1 + 10 BIN2 + the number of the angle. Its bins are floats."""
    rows = [(float(i), float(j), base + 100.0 * i + 10 * j + k, a) for i, j in pairs for k, a in enumerate(angles)]
    hdu = fits.BinTableHDU(Table(rows=rows, names=("BIN1", "BIN2", "VALUE", "ANG")), name=name)
    hdu.columns["ANG"].unit = unit
    for side, quantity in enumerate(quantities.split(), 1):
        hdu.header[f"QUANT{side}"] = quantity
        hdu.header[f"KERNEL_{side}"] = "nz_lens" if quantity.startswith("GP") else "nz_source"
    hdu.header.update({"2PTDATA": True, "WINDOWS": "SAMPLE", **keywords})
    return hdu


def covariance(spectra, name="COVMAT", factor=1):
    """The variances are the values, and the blocks are in the reverse of the file's order."""
    values = np.concatenate([hdu.data["VALUE"] for hdu in spectra[::-1]])
    image, start = fits.ImageHDU(factor * np.diag(values), name=name), 0
    for index, hdu in enumerate(spectra[::-1]):
        image.header.update({f"NAME_{index}": hdu.name.lower(), f"STRT_{index}": start})
        start += len(hdu.data)
    return image


def xip(name="xip", **options):
    return spectrum(name, "G+R G+R", SHEAR_PAIRS, 1000, **options)


def three_by_two():
    """γt is stored with the source first, and in degrees."""
    gammat = spectrum("gammat", "G+R GPR", [(1, 1), (2, 1)], 3000, unit="deg", angles=ANGLES / 60)
    return [xip(), spectrum("xim", "G-R G-R", SHEAR_PAIRS, 2000), gammat]


@pytest.fixture
def saved(tmp_path):
    def save(spectra, covariances=None):
        tables = [nz_table("nz_source", [0.7, 1.1]), nz_table("nz_lens", [0.4]), nz_table("nz_wide", [0.5, 0.7, 1.1])]
        hdus = fits.HDUList([fits.PrimaryHDU(), *spectra, *tables, *(covariances or [covariance(spectra)])])
        hdus.writeto(tmp_path / "2pt.fits", overwrite=True)
        return tmp_path / "2pt.fits"

    return save


def test_points_units_bins_and_covariance(saved):
    dataset = setup_of(data=saved(three_by_two())).dataset
    found = dict(zip(dataset.layout.keys(), dataset.data, strict=True))
    assert len(found) == 24
    assert (found["xi_plus", 0, 1, 20], found["xi_minus", 1, 1, 5], found["gamma_t", 0, 1, 80]) == (1211, 2220, 3212)
    assert np.array_equal(dataset.covariance["file"].dense(), np.diag(dataset.data))
    assert [each.mean for each in (*dataset.sources, *dataset.lenses)] == pytest.approx([0.7, 1.1, 0.4], abs=1e-4)
    assert not dataset.notices


@pytest.mark.parametrize(
    ("name", "quantities", "keywords", "description"),
    [
        ("PeeE", "GEF GEF", {}, "band powers"),
        ("PneE", "GPF GEF", {}, "band powers"),
        ("En", "GEF GBF", {}, "COSEBIs"),
        ("shear_cmbkappa_xi", "G+R CKR", {}, "CMB lensing"),
        ("shear_cl", "GEF GEF", {"WINDOWS": "CLBP"}, "WINDOWS = CLBP"),
    ],
)
def test_what_has_no_model_is_set_aside_by_name(saved, name, quantities, keywords, description):
    other = spectrum(name, quantities, [(1, 1)], 5000, **keywords)
    dataset = setup_of(data=saved([other, xip()])).dataset
    assert dataset.data.max() < 2000
    assert np.array_equal(dataset.covariance["file"].diagonal(), dataset.data)
    assert f"{name.upper()} ({description})" in dataset.notices[0]
    with pytest.raises(FisherBiasError, match=f"not modelled.*{description}"):
        setup_of(data=saved([other]))


def test_a_spectrum_whose_scales_are_angles_must_be_named(saved):
    path = saved([spectrum("power", "GEF GEF", [(1, 1)], 0)])
    with pytest.raises(FisherBiasError, match=r"band powers.*statistics: \[POWER\]"):
        setup_of(data=path)
    assert list(setup_of(data=path, statistics=["power"]).dataset.layout.scale) == list(ANGLES)
    assert len(setup_of(data=saved([spectrum("power", "GEF GEF", [(1, 1)], 0, unit=None)])).dataset.data) == 3


def test_statistics_pick_by_kind_or_by_extension(saved):
    path = saved([*three_by_two(), xip("xip_wide", KERNEL_1="nz_wide", KERNEL_2="nz_wide")])
    with pytest.raises(FisherBiasError, match=r"two source samples.*`statistics`"):
        setup_of(data=path)
    assert set(setup_of(data=path, statistics=["xi_minus", "gammat"]).dataset.data // 1000) == {2, 3}
    assert setup_of(data=path, statistics="xip_wide").dataset.sources[0].mean == pytest.approx(0.5, abs=1e-4)
    for name, message in (("cosebis", "not modelled"), ("xi_pluss", "Did you mean 'xi_plus'")):
        with pytest.raises(FisherBiasError, match=message):
            setup_of(data=path, statistics=[name])


def test_of_several_covariances_covmat_is_the_one(saved):
    spectra = [xip()]
    dataset = setup_of(data=saved(spectra, [covariance(spectra, "JACKKNIFE", 2), covariance(spectra)])).dataset
    assert np.array_equal(dataset.covariance["file"].diagonal(), dataset.data)
    assert "set aside: JACKKNIFE" in dataset.notices[0]
    with pytest.raises(FisherBiasError, match="covariances A, B"):
        setup_of(data=saved(spectra, [covariance(spectra, "A"), covariance(spectra, "B")]))


def test_an_nz_of_other_bins_is_refused(saved):
    with pytest.raises(FisherBiasError, match="has 2 source bins, but `nz` has 3"):
        setup_of(data=saved([xip()]), nz="nz_wide")


@pytest.mark.parametrize("number", [0, 1.5, np.nan])
def test_bins_are_whole_numbers_from_one(saved, number):
    hdu = xip()
    hdu.data["BIN1"][0] = number
    with pytest.raises(FisherBiasError, match="whole numbers from 1"):
        setup_of(data=saved([hdu]))


def test_another_vector_needs_no_nz(saved):
    layout = setup_of(data=saved([xip()])).whole_layout
    path = saved([spectrum("xip", "G+R G+R", SHEAR_PAIRS[::-1], 0, KERNEL_1="absent", KERNEL_2="absent")])
    assert list(read_vector_for(path, layout, layout.scale > 50)) == [112, 212, 222]


@pytest.fixture
def cut(saved, tmp_path):
    """The values that the text of an .ini file removes."""
    path = saved(three_by_two())

    def removed(text, suffix="", rules=()):
        (tmp_path / "cuts.ini").write_text(text)
        kept = setup_of(data=path, cuts=[f"{tmp_path}/cuts.ini{suffix}", *rules]).dataset.data
        return set(read_data(path, {})[0].data) - set(kept)

    return removed


@pytest.mark.parametrize(
    ("text", "removed"),
    [
        ("[2pt_like]\nangle_range_xip_1_1 = 20.0 79 ; inclusive", {1110, 1112}),
        ("ANGLE_RANGE_XIM_2_2: 6 999\n  angle_range_xim_1_1 = 999.0 999.0", {2220, 2110, 2111, 2112}),
        ("angle_range_xip_1_2 = 6 999", {1210}),
        ("angle_range_xip_1_2 = 30 999\nangle_range_xip_2_1 = 6 999", {1210}),
        ("angle_range_gammat_2_1 = 0.1 1.0\nangle_range_gammat_1_2 = 9 9", {3210, 3212}),
        (
            "cut_xip = 1,1 2,2\ndata_sets = xip xim",
            {1110, 1111, 1112, 1220, 1221, 1222, 3110, 3111, 3112, 3210, 3211, 3212},
        ),
        ("cut_cross = T", {1210, 1211, 1212, 2210, 2211, 2212, 3210, 3211, 3212}),
        (
            "[DEFAULT]\nLOW = 6\n[nz]\ndata_sets = source\n"
            "[like]\nfile = a.py\nsellentin = F\nangle_range_xip_1_1 = %(LOW)s 99",
            {1110},
        ),
    ],
)
def test_cuts_mean_what_they_do_in_cosmosis(cut, text, removed):
    assert cut(text) == removed


def test_includes_sections_and_rules_beside_an_ini(cut, tmp_path):
    (tmp_path / "base.ini").write_text("[like]\nangle_range_xip_1_1 = 30 99\nangle_range_xip_2_2 = 6 99\n")
    text = "%include base.ini\n[like]\nangle_range_xip_1_1 = 6 99\n[ratios]\nangle_range_xim_1_1 = 6 99\n"
    assert cut(text, "[like]", [{"statistic": "xi_minus", "bins": [2, 2], "max": 50}]) == {1110, 1220, 2222}
    with pytest.raises(FisherBiasError, match=r"sections like, ratios.*FILE\.ini\[ratios\]"):
        cut(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("angle_range_xip_1_1 = 99 6", "lower limit first"),
        ("angle_range_xip_1_1 = 6", "two numbers"),
        ("angle_range_xip_0_0 = 6 99", "counted from 1"),
        ("angle_range_xipp_1_1 = 6 99", "Did you mean 'xip'"),
        ("angle_range_xip_1_1 = 6 99\nangle_rnage_xim_1_1 = 6 99", "'angle_rnage_xim_1_1' cannot be honoured"),
        ("angle_range_xip_1_1 = 6 99\ncovariance_realizations = 500", "cannot be honoured"),
        ("angle_range_xip_1_1 6 99", "cannot read the line"),
        ("angle_range_wtheta_1_1 = 6 99", "none of its lines"),
        ("cut_xip = __import__('os')", "expected pairs"),
        ("%include cuts.ini", "includes itself"),
        ("angle_range_xip_1_1 = %(low)s 99", r"uses %\(low\)s, which is not set"),
        ("[2pt_like]", "holds no cuts"),
    ],
)
def test_an_ini_that_cannot_be_honoured_is_refused(cut, text, message):
    with pytest.raises(FisherBiasError, match=message):
        cut(text)


def test_lines_for_statistics_not_in_use_get_one_notice(saved, tmp_path):
    lines = [f"angle_range_{name}_1_1 = 6 99" for name in ("xip", "xim", "gammat")]
    (path := tmp_path / "cuts.ini").write_text("\n".join(lines))
    assert "2 lines, such as angle_range_xim_1_1" in notices_of(data=saved(three_by_two()), statistics="xip", cuts=path)


@pytest.fixture
def kids(shared):
    with fits.open(next((shared / "data/kids1000-xipm").glob("*.fits")), memmap=False) as hdus:
        yield hdus


def test_two_point_fits_with_its_nz_elsewhere_and_a_foreign_statistic(kids, tmp_path):
    expected = read_data(kids.filename(), {})[0]
    fits.HDUList([fits.PrimaryHDU(), kids["NZ_SOURCE"].copy()]).writeto(tmp_path / "nz.fits")
    kids["NZ_SOURCE"].name = "NZ_OTHER"
    foreign = kids["xiP"].copy()
    foreign.name, foreign.header["QUANT1"] = "cmb_lensing", "CKR"
    kids.insert(2, foreign)
    kids.writeto(path := tmp_path / "moved.fits")
    with pytest.raises(FisherBiasError, match=r"moved\.fits: there is no n\(z\) extension 'NZ_SOURCE'.*NZ_OTHER"):
        read_data(path, {})
    for nz in ("nz_other", str(tmp_path / "nz.fits"), {"source": f"{path}[NZ_OTHER]"}):
        found = read_data(path, read_nz_option(nz, path))[0]
        assert [b.mean for b in found.sources] == [b.mean for b in expected.sources]
        assert np.array_equal(found.data, expected.data)
        assert "CMB_LENSING" in found.notices[0].upper()


def test_two_point_fits_whose_sizes_disagree(kids, tmp_path):
    kids["xiM"].data = kids["xiM"].data[:-1]
    kids.writeto(tmp_path / "short.fits")
    with pytest.raises(FisherBiasError, match=r"short\.fits: xiM has 134 points, but 135 rows"):
        read_data(tmp_path / "short.fits", {})
