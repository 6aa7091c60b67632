"""Each option of `TwoPoint` takes effect, gets a notice or is refused; and the limits hold."""

import numpy as np
import pytest
from data_support import notices_of, setup_of

from cobaya_fisherbias import FisherBiasError, limits
from cobaya_fisherbias.formats.sacc_files import write_sacc
from cobaya_fisherbias.likelihood.measurement import measure
from cobaya_fisherbias.likelihood.setup import Baryons
from cobaya_fisherbias.survey.covariance import Covariance
from cobaya_fisherbias.survey.layout import Layout

SOURCE = {"z0": 0.13, "alpha": 0.78, "sigma_z": 0.05, "bins": 2}
SURVEY = {"source": SOURCE, "ell": {"min": 100, "max": 800, "bins": 3}}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, mock = tmp_path_factory.mktemp("files"), setup_of(survey=SURVEY).dataset
    write_sacc(folder / "data.fits", mock, np.ones(9), Covariance.from_dense(np.eye(9)))
    for name, mean in (("near", 0.5), ("far", 1.0)):
        z = np.linspace(0, 2, 50)
        np.savetxt(folder / name, np.column_stack([z, np.exp(-0.5 * ((z - mean) / 0.1) ** 2)]))
    return folder


def test_a_reversed_cut_is_refused_and_an_idle_one_is_noticed():
    with pytest.raises(FisherBiasError, match="min above its max"):
        setup_of(survey=SURVEY, cuts=[{"bins": [2, 2], "min": 900, "max": 200}])
    assert "{'min': 20} removes no point" in notices_of(survey=SURVEY, cuts=[{"max": 300}, {"min": 20}])
    assert not notices_of(survey=SURVEY, cuts=[{"max": 300}])


def test_statistics_and_an_ini_apply_to_a_mock(tmp_path):
    (path := tmp_path / "cuts.ini").write_text("angle_range_xim_2_1 = 40 999")
    survey = {"source": SOURCE, "theta": {"edges": [10, 40, 80]}}
    layout = setup_of(survey=survey, statistics=["xi_minus"], cuts=str(path)).dataset.layout
    assert set(layout.statistic) == {"xi_minus"}
    assert list(zip(layout.first, layout.second, layout.low, strict=True)) == [
        (0, 0, 10),
        (0, 0, 40),
        (0, 1, 40),
        (1, 1, 10),
        (1, 1, 40),
    ]


@pytest.mark.parametrize(
    "survey",
    [{"source": SOURCE}, {"area_deg2": 100}, {"preset": "roman"}, {"ell": {"min": 50, "max": 2000, "bins": 3}}],
)
def test_survey_keys_that_a_file_overrides_are_noticed(files, survey):
    dataset = setup_of(data=files / "data.fits", survey=survey).dataset
    assert dataset.notices[0].startswith(f"No effect from `survey: {next(iter(survey))}`")
    assert sorted(set(dataset.layout.low)) == pytest.approx([100, 200, 400])


def test_options_that_others_leave_idle_are_noticed(files):
    assert not notices_of(data=files / "data.fits", covariance="gaussian", survey={"preset": "roman", "n_source": 9})
    assert "`nz: lens`" in notices_of(data=files / "data.fits", nz={"lens": files / "near"})
    assert "`survey: source`" in notices_of(survey=SURVEY, nz=files / "near")
    assert "`survey: lens`" in notices_of(survey=SURVEY | {"lens": SOURCE}, lens_is_source=True)
    assert "`cross_clustering`" in notices_of(survey=SURVEY, cross_clustering=True)
    with pytest.raises(FisherBiasError, match=r"lens_is_source.*differ"):
        setup_of(survey=SURVEY, nz={"source": files / "far", "lens": files / "near"}, lens_is_source=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"source": SOURCE | {"edges": [0, 1, 2]}}, "`edges` beside `bins`"),
        ({"ell": {"edges": [10, 20], "max": 50}}, "`edges` beside `max`"),
        ({"ell": {"edges": list(range(10, 1511))}}, "1500 scale bins, but the limit is 1000"),
        ({"preset": "lsst_y1", "lens": {"edges": list(np.linspace(0, 2, 66))}}, "65 tomographic bins"),
    ],
)
def test_edges_are_checked_as_bins_are(change, message):
    with pytest.raises(FisherBiasError, match=message):
        setup_of(survey=SURVEY | change)


def test_the_limit_on_scale_bins_holds_for_files():
    with pytest.raises(FisherBiasError, match="1001 scale bins"):
        Layout.from_rows([("shear", 0, 0, 10.0 + ell, np.nan, np.nan, None) for ell in range(1001)], "file")


def test_a_covariance_that_is_too_large_is_refused_before_anything_is_computed(monkeypatch):
    def survey(bins):
        return {"source": SOURCE | {"bins": 30}, "theta": {"min": 5, "max": 200, "bins": bins}}

    with pytest.raises(FisherBiasError, match="20460 data points with a dense covariance"):
        setup_of(survey=survey(22))
    setup = setup_of(survey=survey(20))
    monkeypatch.setattr(limits.resource, "getrlimit", lambda _: (2 * 10**9, -1))
    with pytest.raises(FisherBiasError, match=r"18600 points needs 4\.2 GB of memory, but the limit is 2\.0 GB"):
        measure(setup, {"point_mass": False}, Baryons.from_option(None), pytest.fail)
