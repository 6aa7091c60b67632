"""SACC files: their types, tracers, windows and units."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import sacc
from data_support import notices_of, setup_of
from support import transformed

from cobaya_fisherbias import FisherBiasError
from cobaya_fisherbias.formats.data_files import read_data, read_vector_for
from cobaya_fisherbias.formats.sacc_files import write_sacc
from cobaya_fisherbias.lensing.transform import Transform
from cobaya_fisherbias.survey.cuts import kept_by_cuts
from cobaya_fisherbias.survey.layout import Layout

Z = np.linspace(0, 2, 60)
SHEAR, XI = ("galaxy_shear_cl_ee", ("src0", "src0")), ("galaxy_shear_xi_plus", ("src0", "src0"))


@pytest.fixture
def saved(tmp_path):
    """Writes a file of (type, tracers, tags) points, whose values and variances are 1, 2, ..."""

    def save(points, metadata=(), name="data.fits"):
        file = sacc.Sacc()
        for tracer, mean in (("src0", 0.9), ("gal0", 0.4)):
            file.add_tracer("NZ", tracer, Z, np.exp(-0.5 * ((Z - mean) / 0.1) ** 2))
        for tracer, quantity in (("kappa", "cmb_convergence"), ("map", "generic")):
            file.add_tracer("Map", tracer, 0, np.arange(3), np.ones(3), quantity=quantity)
        for value, (kind, tracers, tags) in enumerate(points, 1):
            file.add_data_point(kind, tracers, float(value), tracers_later=True, **tags)
        file.add_covariance(1.0 + np.arange(len(points)))
        file.metadata.update(metadata)
        file.save_fits(str(tmp_path / name), overwrite=True)
        return tmp_path / name

    return save


def modelled(layout, power=-1.0):
    """The points for C_ℓ = ℓ^power."""
    transform = Transform(layout, {"source": 1})
    return transformed(transform, np.tile(transform.ell**power, (len(transform.pairs), 1)))


def twelve_bins(order, *, lens_first=False):
    """A SACC file whose values spell out what they are."""
    file, z = sacc.Sacc(), np.linspace(0, 3, 50)
    for index in np.random.default_rng(order).permutation(12):
        file.add_tracer("NZ", f"src{index}", z, np.exp(-0.5 * ((z - 0.5 - 0.1 * index) / 0.1) ** 2))
    file.add_tracer("NZ", "gal0", z, np.exp(-0.5 * ((z - 0.3) / 0.1) ** 2))
    points = [("galaxy_shear_cl_ee", (f"src{j}", f"src{i}"), 100 * i + j) for i in range(12) for j in range(i, 12)]
    points += [
        ("galaxy_shearDensity_cl_e", (f"src{i}", "gal0")[:: -1 if lens_first else 1], 5000 + i) for i in range(12)
    ]
    points = [points[i] for i in np.random.default_rng(order).permutation(len(points))]
    for kind, tracers, value in points:
        file.add_data_point(kind, tracers, value, ell=100.0)
    values = np.array([value for *_, value in points], float)
    file.add_covariance(np.diag(1 + values) + 1e-7 * np.outer(values, values))
    return file


@pytest.mark.parametrize(("order", "lens_first", "suffix"), [(1, False, "fits"), (2, True, "fits"), (3, False, "hdf5")])
def test_sacc_points_are_matched_by_what_they_are(tmp_path, order, lens_first, suffix):
    getattr(twelve_bins(order, lens_first=lens_first), f"save_{suffix}")(str(path := tmp_path / f"twelve.{suffix}"))
    dataset = read_data(path, {})[0]
    layout = dataset.layout
    assert [b.mean for b in dataset.sources] == pytest.approx(0.5 + 0.1 * np.arange(12), abs=1e-3)
    assert np.array_equal(
        dataset.data, np.where(layout.probe == "ggl", 5000 + layout.second, 100 * layout.first + layout.second)
    )
    assert dataset.covariance["file"].dense() == pytest.approx(
        np.diag(1 + dataset.data) + 1e-7 * np.outer(dataset.data, dataset.data)
    )


@pytest.mark.parametrize("suffix", ["fits", "hdf5"])
@pytest.mark.parametrize("share", [0.3, 0.6, 0.97])
def test_a_truncated_sacc_file_is_refused(tmp_path, suffix, share):
    getattr(twelve_bins(0), f"save_{suffix}")(str(path := tmp_path / f"cut.{suffix}"))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(FisherBiasError, match=rf"cut\.{suffix}.*truncated"):
        read_data(path, {})


def test_windows_and_b_modes(shared):
    dataset = read_data(shared / "data/sacc-windows-toy/cls_cov.fits", {})[0]
    assert len(dataset.layout) == 16 * 6
    assert "B modes cl_bb (48 points)" in dataset.notices[0]
    # The window of the band labelled 32.5 reaches below the cut.
    assert dataset.layout.scale[kept_by_cuts(dataset.layout, {"min": 32})].min() == pytest.approx(32.5)


def test_des_reads_alike_from_fits_and_hdf5(shared):
    found = [
        read_data(shared / "data/des-y1-sacc" / name, {})[0] for name in ("legacy_sacc_data.fits", "sacc_data.hdf5")
    ]
    one, other = (
        dict(zip(each.layout.keys(), zip(each.data, each.covariance["file"].diagonal(), strict=True), strict=True))
        for each in found
    )
    assert len(one) == 457
    assert one == other


def test_the_short_names_of_correlation_functions(saved):
    kinds = [("xi_plus_re", "src0", "src0"), ("xi_plus_im", "src0", "src0"), ("xi_minus_re", "src0", "src0")]
    kinds += [("xi_0e", "gal0", "src0"), ("xi_00", "gal0", "gal0"), ("xi_00", "gal0", "kappa"), ("xi_00", "map", "map")]
    path = saved([(kind, tuple(tracers), {"theta": 30.0}) for kind, *tracers in kinds])
    dataset = read_data(path, {})[0]
    found = dict(zip(dataset.layout.statistic, dataset.data, strict=True))
    assert found == {"xi_plus": 1, "xi_minus": 3, "gamma_t": 4, "w": 5}
    assert list(dataset.covariance["file"].diagonal()) == [1, 3, 4, 5]
    assert (dataset.sources[0].mean, dataset.lenses[0].mean) == pytest.approx((0.9, 0.4), abs=1e-3)
    assert all(name in dataset.notices[0] for name in ("xi_plus_im", "kappa, cmb_convergence", "map, a map"))


@pytest.mark.parametrize(("kind", "tracers"), [("xi_0e", ("gal0", "src0")), ("xi_e0", ("src0", "gal0"))])
def test_a_short_name_tells_the_lens_from_the_source(saved, kind, tracers):
    assert read_data(saved([(kind, tracers, {"theta": 30.0})]), {})[0].lenses[0].mean == pytest.approx(0.4, abs=1e-3)


def test_statistics_pick_one_space_of_two(saved):
    path = saved([(*SHEAR, {"ell": 100.0}), (*XI, {"theta": 30.0})])
    with pytest.raises(FisherBiasError, match=r"mixes.*statistics: \[xi_plus\]"):
        setup_of(data=path)
    assert [list(setup_of(data=path, statistics=[name]).dataset.data) for name in ("shear", "xi_plus")] == [[1], [2]]


ELL, UNEVEN = np.arange(100.0, 400), np.geomspace(100, 400, 200)


@pytest.mark.parametrize(
    ("window", "mode", "expected"),
    [
        (sacc.TopHatWindow(100, 400), None, np.mean(1 / ELL)),
        (sacc.LogTopHatWindow(100, 400), None, np.sum(ELL**-2) / np.sum(1 / ELL)),
        (sacc.Window(ELL, np.full(300, 0.003)), None, np.sum(0.003 / ELL)),
        (sacc.Window(UNEVEN, np.ones(200)), "average", np.log(4) / 300),
        (sacc.BandpowerWindow(ELL, np.ones((300, 1))), "average", np.mean(1 / ELL)),
        (sacc.BandpowerWindow(ELL, np.ones((300, 1))), "as_given", np.sum(1 / ELL)),
    ],
)
def test_each_class_of_window_in_ell_has_its_meaning(saved, tmp_path, window, mode, expected):
    dataset = setup_of(data=saved([(*SHEAR, {"ell": 200.0, "window": window})]), windows=mode).dataset
    assert modelled(dataset.layout) == pytest.approx([expected], rel=2e-3)
    write_sacc(tmp_path / "again.hdf5", dataset, dataset.data, dataset.covariance["file"])
    assert modelled(read_data(tmp_path / "again.hdf5", {})[0].layout) == modelled(dataset.layout)


@pytest.mark.parametrize("total", [0.1, 60])
def test_windows_far_from_unit_sum_need_the_option(saved, total):
    window = sacc.BandpowerWindow(ELL, np.full((300, 1), total / 300))
    with pytest.raises(FisherBiasError, match=rf"sum to {total}.*windows: average.*windows: as_given"):
        setup_of(data=saved([(*SHEAR, {"ell": 200.0, "window": window, "window_ind": 0})]))


def test_the_option_windows_without_windows_is_noticed(saved):
    assert "No effect from `windows`" in notices_of(data=saved([(*SHEAR, {"ell": 200.0})]), windows="average")


@pytest.mark.parametrize(
    ("window", "mean_inverse"),
    [
        (sacc.TopHatWindow(10.0, 40.0), 2 / 50),
        (sacc.LogTopHatWindow(10.0, 40.0), (1 / 10 - 1 / 40) / np.log(4)),
        (sacc.Window([10.0, 20.0, 40.0], [0.5, 0.25, 0.25]), 0.5 / 10 + 0.25 / 20 + 0.25 / 40),
    ],
)
def test_each_class_of_window_in_theta_has_its_meaning(saved, tmp_path, window, mean_inverse):
    """C_ℓ = 1/ℓ gives w(θ) = 1/2πθ, but for the lowest multipoles, which the difference from one angle removes."""
    path = saved([("galaxy_density_xi", ("gal0", "gal0"), {"theta": 20.0, "window": window})])
    dataset = read_data(path, {})[0]
    at_20 = modelled(Layout.from_rows([("w", 0, 0, 20.0, np.nan, np.nan, None)], "test"))
    per_arcmin = 10800 / np.pi / (2 * np.pi)
    assert (modelled(dataset.layout) - at_20) / per_arcmin == pytest.approx([mean_inverse - 1 / 20], abs=1e-4)
    write_sacc(tmp_path / "again.fits", dataset, dataset.data, dataset.covariance["file"])
    assert modelled(read_data(tmp_path / "again.fits", {})[0].layout) == pytest.approx(modelled(dataset.layout))


@pytest.mark.parametrize(
    ("angles", "tags", "metadata", "unit"),
    [
        ((0.05, 4.0), {}, {}, "degrees"),
        ((7e-4, 0.07), {}, {}, "radians"),
        ((2.0, 40.0), {"theta_unit": "deg"}, {}, "deg"),
        ((150.0, 9000.0), {}, {"provenance/config/sep_units": "arcsec"}, "arcsec"),
        ((150.0, 15000.0), {}, {}, "arcmin"),
        ((150.0, 9000.0), {}, {}, "looks like arcsec"),
    ],
)
def test_angles_in_another_unit_are_refused(saved, angles, tags, metadata, unit):
    with pytest.raises(FisherBiasError, match=unit):
        read_data(saved([(*XI, {"theta": theta, **tags}) for theta in angles], metadata), {})


def test_small_angles_are_read_if_the_file_calls_them_arcmin(saved):
    path = saved([(*XI, {"theta": theta}) for theta in (0.5, 4.0)], {"theta_unit": "arcmin", "ra_units": "deg"})
    assert list(read_data(path, {})[0].layout.scale) == [0.5, 4]


@pytest.mark.parametrize(
    ("point", "cause"),
    [
        ((*SHEAR, {"ell_eff": 100.0, "ignore_missing_tags": True}), "Tag .* required for data type"),
        ((SHEAR[0], ("src0", "src7"), {"ell": 100.0}), "names the tracers src0, src7"),
        ((*SHEAR, {"ell": 100.0, "window": sacc.BandpowerWindow(ELL, np.eye(300, 2))}), "window_ind None"),
        ((*XI, {"theta": 30.0, "theta_min": 0.4, "theta_max": 0.6}), "in a bin from 0.4 to 0.6"),
        ((*XI, {"theta": 30.0, "window": sacc.Window([0.4, 0.6], [0.5, 0.5])}), "window from 0.4 to 0.6"),
        (("cl_00", ("gal0", "kappa"), {"ell": 100.0}), "not modelled.*kappa, cmb_convergence"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_an_intact_file_is_refused_for_its_real_fault(saved, point, cause):
    with pytest.raises(FisherBiasError, match=cause) as refusal:
        read_data(saved([point]), {})
    assert "truncated" not in str(refusal.value)


def test_another_vector_must_have_the_same_bin_edges(saved):
    def file(name, high):
        tags = [{"theta": 30.0, "theta_min": 20.0, "theta_max": high}, {"theta": 9.0, "theta_min": 8, "theta_max": 11}]
        return saved([(*XI, each) for each in tags], name=name)

    layout, kept = read_data(file("data.fits", 40.0), {})[0].layout.select(np.array([1, 0])), np.ones(2, bool)
    assert list(read_vector_for(file("same.fits", 40.0), layout, kept)) == [2, 1]
    with pytest.raises(FisherBiasError, match="lacks 1 of the data's points"):
        read_vector_for(file("other.fits", 50.0), layout, kept)


FULL_DISK = """
import resource, signal, sys
from pathlib import Path
from cobaya_fisherbias import FisherBiasError
from cobaya_fisherbias.formats.data_files import read_data
from cobaya_fisherbias.formats.sacc_files import write_sacc

dataset = read_data(sys.argv[1], {})[0]
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))
for name in sys.argv[2:]:
    try:
        write_sacc(Path(name), dataset, dataset.data, dataset.covariance["file"])
    except FisherBiasError as error:
        print(error)
"""


def test_a_full_disk_is_reported_and_keeps_the_earlier_file(tmp_path):
    twelve_bins(0).save_fits(str(tmp_path / "data.fits"))
    names = [tmp_path / name for name in ("mock.hdf5", "mock.fits")]
    for name in names:
        name.write_text("earlier")
    command = [sys.executable, "-B", "-c", FULL_DISK, tmp_path / "data.fits", *names]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout.count("Could not write")) == (0, 2)
    assert list(map(Path.read_text, names)) == ["earlier"] * 2
    assert len(list(tmp_path.iterdir())) == 3
