"""Covariances against direct sums, pyccl and published benchmarks."""

import tracemalloc

import numpy as np
import pyccl as ccl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import jv
from support import ccl_cosmology, ccl_tracers, mock_model, tables_of

from cobaya_fisherbias.errors import FisherBiasError
from cobaya_fisherbias.lensing import gaussian
from cobaya_fisherbias.lensing.gaussian import gaussian_covariance, gaussian_variance
from cobaya_fisherbias.lensing.halo_model import HaloCovariance, as_ccl, halo_calculator
from cobaya_fisherbias.lensing.model import TwoPointModel
from cobaya_fisherbias.lensing.transform import Transform
from cobaya_fisherbias.survey import cholesky
from cobaya_fisherbias.survey.covariance import Covariance, Whitener
from cobaya_fisherbias.survey.dataset import Dataset
from cobaya_fisherbias.survey.description import Noise
from cobaya_fisherbias.survey.layout import Layout
from cobaya_fisherbias.survey.redshifts import sampled_bins
from cobaya_fisherbias.survey.statistics import ARCMIN, Window

SMALL = {
    "preset": "lsst_y1",
    "area_deg2": 2000,
    "source": {"bins": 2},
    "lens": {"edges": [0.3, 0.5, 0.7]},
}
VALUES = {"b_1": 1.4, "b_2": 1.8}


@given(seed=st.integers(0, 1000), size=st.integers(1, 12))
def test_whitening_gives_chi2_for_any_blocks_and_scales(seed, size):
    rng = np.random.default_rng(seed)
    group, scale, root = (
        rng.integers(3, size=size),
        10.0 ** rng.uniform(-12, 3, size),
        rng.normal(size=(size, 2 * size)),
    )
    correlation = root @ root.T * (group == group[:, None])
    keep, vectors = np.append(True, rng.random(size - 1) < 0.7), rng.normal(size=(3, size))
    whiten = Whitener(Covariance.from_dense(correlation * np.outer(scale, scale)).select(keep))
    expected = [v[keep] @ np.linalg.solve(correlation[np.ix_(keep, keep)], v[keep]) for v in vectors]
    assert np.sum(whiten((vectors * scale)[:, keep]) ** 2, axis=1) == pytest.approx(expected)
    assert whiten.colour(whiten((vectors * scale)[0, keep])) == pytest.approx(
        (vectors * scale)[0, keep], rel=1e-6, abs=0
    )


def test_a_block_of_several_panels_is_whitened_by_its_cholesky_factor(monkeypatch):
    monkeypatch.setattr(cholesky, "PANEL_ROWS", 4)
    rng = np.random.default_rng(0)
    root, vectors = rng.normal(size=(11, 30)), rng.normal(size=(3, 11))
    factor, whiten = np.linalg.cholesky(4 * root @ root.T), Whitener(Covariance.from_dense(root @ root.T)).scaled(4)
    assert whiten(vectors) == pytest.approx(np.linalg.solve(factor, vectors.T).T)
    assert whiten(vectors[0]) == pytest.approx(np.linalg.solve(factor, vectors[0]))
    assert whiten.colour(vectors[0]) == pytest.approx(factor @ vectors[0])


def power_laws(model):
    """Spectra of every two tracers, from which a covariance follows without a cosmology."""
    size = len(model.bins("source")) + len(model.bins("lens"))
    return 1e-6 * (0.5 + np.eye(size))[:, :, None] / model.transform.ell


def test_a_dense_covariance_and_its_factor_take_little_more_than_one_and_a_half_matrices(monkeypatch):
    # The working tables shrink with the matrix, which is 1/70 of the largest allowed.
    monkeypatch.setattr(cholesky, "PANEL_ROWS", 64)
    monkeypatch.setattr(gaussian, "_MOST_PRODUCTS", 1e5)
    model, noise = mock_model(
        SMALL | {"source": {"bins": 28}, "theta": {"min": 40, "max": 200, "bins": 3}}, probes=["shear"]
    )
    tracemalloc.start()
    Whitener(gaussian_covariance(model.transform, power_laws(model), noise))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.75 * 8 * len(model.layout) ** 2


@pytest.mark.parametrize("space", ["ell", "theta"])
def test_the_variances_alone_and_the_matrix_in_pieces_agree_with_the_whole(monkeypatch, space):
    model, noise = mock_model(SMALL | {space: {"min": 20, "max": 200, "bins": 3}})
    arguments = (model.transform, power_laws(model), noise)
    whole = gaussian_covariance(*arguments).dense()
    assert gaussian_variance(*arguments) == pytest.approx(whole.diagonal(), rel=1e-9, abs=0)
    monkeypatch.setattr(gaussian, "_MOST_PRODUCTS", 1)
    assert gaussian_covariance(*arguments).dense() == pytest.approx(whole, rel=1e-9, abs=0)


def test_a_gap_between_bands_adds_no_modes():
    bands = [Window(np.arange(low, low + 10.0), np.full(10, 0.1)) for low in (100, 500)]
    rows = [("shear", 0, 0, band.ell.mean(), np.nan, np.nan, band) for band in bands]
    transform = Transform(Layout.from_rows(rows, "test"), {"source": 1})
    found = gaussian_covariance(transform, np.zeros((1, 1, len(transform.ell))), Noise(1, np.ones(1))).diagonal()
    assert found == pytest.approx([np.sum(0.02 / (2 * band.ell + 1)) for band in bands], rel=1e-4)


@pytest.mark.parametrize("panel_rows", [3, 512])
def test_a_covariance_that_is_not_positive_definite_names_its_rows(monkeypatch, panel_rows):
    monkeypatch.setattr(cholesky, "PANEL_ROWS", panel_rows)
    matrix = np.eye(6) + 0.01
    matrix[2, 4] = matrix[4, 2] = 1.2
    with pytest.raises(FisherBiasError, match=r"not positive definite.*row [24].*row [24]"):
        Whitener(Covariance.from_dense(matrix))


def test_the_real_space_gaussian_covariance_matches_a_flat_sky_integral():
    model, noise = mock_model(SMALL | {"theta": {"min": 4, "max": 100, "bins": 4}})
    cosmo, layout = ccl_cosmology(), model.layout
    ours = gaussian_covariance(model.transform, model.all_spectra(tables_of(cosmo, model.grid), VALUES), noise).dense()
    # Brute force: pyccl's spectra, Bessel functions averaged numerically, and all noise terms inside the integral.
    tracers, nodes = ccl_tracers(cosmo, model, VALUES), np.geomspace(2, 3e5, 250)
    ell = np.concatenate([np.arange(2.0, 3000), np.arange(3004.5, 3e5, 10)])
    spectra = np.array(
        [[np.interp(ell, nodes, nodes * ccl.angular_cl(cosmo, a, b, nodes)) / ell for a in tracers] for b in tracers]
    )
    spectra += np.diag(noise.power)[:, :, None]
    orders, filters = {"xi_plus": 0, "w": 0, "gamma_t": 2, "xi_minus": 4}, {}
    for order in (0, 2, 4):
        for low, high in set(zip(layout.low, layout.high, strict=True)):
            x = np.arange(0, ell[-1] * high * ARCMIN + 1, 0.02)
            integral = np.cumsum(x * jv(order, x)) * 0.02 - x * jv(order, x) * 0.01
            ends = [np.interp((ell + 0.5) * edge * ARCMIN, x, integral) for edge in (low, high)]
            filters[order, low] = 2 * (ends[1] - ends[0]) / (((ell + 0.5) * ARCMIN) ** 2 * (high**2 - low**2))
    measure, pairs = (
        (ell + 0.5) * np.gradient(ell) / (2 * np.pi * 4 * np.pi * noise.f_sky),
        layout.tracers({"source": 2, "lens": 2}),
    )
    theirs = np.empty_like(ours)
    for p, q in zip(*np.triu_indices(len(layout)), strict=True):
        (a, b), (c, d) = pairs[p], pairs[q]
        wick = spectra[a, c] * spectra[b, d] + spectra[a, d] * spectra[b, c]
        if layout.probe[p] == layout.probe[q] == "shear" and (a, b) == (c, d):
            sign = 1 if layout.statistic[p] == layout.statistic[q] else -1
            wick = wick + sign * (1 + (a == b)) * noise.power[a] * noise.power[b]  # B modes
        both = filters[orders[layout.statistic[p]], layout.low[p]] * filters[orders[layout.statistic[q]], layout.low[q]]
        theirs[p, q] = theirs[q, p] = np.sum(measure * wick * both)
    assert np.abs((ours - theirs) / np.sqrt(np.outer(theirs.diagonal(), theirs.diagonal()))).max() < 0.01


def test_the_covariance_of_bandpowers_is_the_sum_over_their_multipoles():
    ell, weights = np.arange(50.0, 120), np.random.default_rng(0).random((2, 70))
    layout = Layout.from_rows(
        [("shear", 0, 0, 70 + i, np.nan, np.nan, Window(ell, w)) for i, w in enumerate(weights)], "test"
    )
    transform = Transform(layout, {"source": 1})
    found = gaussian_covariance(transform, (100 / transform.ell)[None, None], Noise(0.3, np.array([0.5]))).dense()
    assert found == pytest.approx(weights * (2 * (100 / ell + 0.5) ** 2 / (0.3 * (2 * ell + 1))) @ weights.T, rel=1e-4)


@pytest.fixture(scope="module")
def halos():
    model, noise = mock_model(SMALL | {"ell": {"min": 50, "max": 3000, "bins": 5}})
    cosmo = ccl_cosmology()
    return (
        model,
        noise.f_sky,
        ccl_tracers(cosmo, model, VALUES),
        HaloCovariance(model, tables_of(cosmo, model.grid, 10.0), VALUES, noise.f_sky),
    )


QUADRUPLES = [
    ((0, 0), (0, 0)),
    ((0, 1), (1, 1)),
    ((2, 1), (1, 1)),
    ((2, 1), (3, 1)),
    ((2, 2), (2, 2)),
    ((3, 3), (3, 1)),
]
# pyccl interpolates linearly in a, so it needs many times.
TABLE = {
    "lk_arr": np.log(np.concatenate([np.geomspace(5e-3, 0.5, 100), np.geomspace(0.55, 60, 22)])),
    "a_arr": np.append([0.2, 0.27], np.linspace(0.33, 1, 26)),
}


def block(model, matrix, left, right):
    pairs = model.layout.tracers({"source": 2, "lens": 2})
    return matrix[np.ix_(np.all(pairs == left, axis=1), np.all(pairs == right, axis=1))]


def assert_close(model, ours, left, right, theirs):
    """To 3% of the two spectra's own variances from this term."""
    scale = np.sqrt(np.outer(*(block(model, ours, pair, pair).diagonal() for pair in (left, right))))
    assert np.abs((block(model, ours, left, right) - theirs) / scale).max() < 0.03, (left, right)


def test_the_super_sample_term_matches_pyccl(halos):
    model, f_sky, _, halo = halos
    cosmo, ours, (calculator, profile) = ccl_cosmology(), halo.super_sample().dense(), halo_calculator()
    unit_bias, bias = ccl_tracers(cosmo, model, {}), [1, 1, *VALUES.values()]
    a = np.linspace(0.2, 0.999, 600)
    variance = (a, ccl.sigma2_B_disc(cosmo, a_arr=a, fsky=f_sky))
    table = TABLE | {"lk_arr": np.linspace(-7, 4.1, 300)}
    matter = ccl.halos.halomod_Tk3D_SSC(cosmo, calculator, profile, **table).get_spline_arrays()[3][0]
    power = ccl.halos.halomod_power_spectrum(cosmo, calculator, np.exp(table["lk_arr"]), table["a_arr"], profile)
    for left, right in QUADRUPLES:
        four = (*left, *right)
        sides = [
            bias[i] * bias[j] * (matter - (bias[i] * (i > 1) + bias[j] * (j > 1)) * power) for i, j in (left, right)
        ]
        response = ccl.Tk3D(**table, pk1_arr=sides[0], pk2_arr=sides[1], is_logt=False)
        one, two, three, last = (unit_bias[t] for t in four)
        theirs = ccl.angular_cl_cov_SSC(
            cosmo,
            one,
            two,
            tracer3=three,
            tracer4=last,
            ell=model.transform.ell,
            t_of_kk_a=response,
            sigma2_B=variance,
            integration_method="spline",
        )
        assert_close(model, ours, left, right, theirs.T)


def test_the_connected_term_matches_pyccl(halos):
    model, f_sky, tracers, halo = halos
    cosmo, ours = ccl_cosmology(), halo.connected().dense()
    trispectrum = ccl.halos.halomod_Tk3D_cNG(cosmo, *halo_calculator(), separable_growth=True, **TABLE)
    for left, right in QUADRUPLES:
        one, two, three, last = (tracers[t] for t in (*left, *right))
        theirs = ccl.angular_cl_cov_cNG(
            cosmo,
            one,
            two,
            tracer3=three,
            tracer4=last,
            ell=model.transform.ell,
            t_of_kk_a=trispectrum,
            fsky=f_sky,
            integration_method="spline",
        )
        assert_close(model, ours, left, right, theirs.T)


BENCHMARK = {"Omega_c": 0.25, "Omega_b": 0.05, "h": 0.7, "sigma8": 0.8}


def test_the_super_sample_benchmark(shared):
    folder = shared / "data" / "ccl-ssc-trispectrum"
    nz, ell = np.loadtxt(folder / "ssc_WL_nofz.txt"), np.loadtxt(folder / "ssc_WL_ell.txt")
    layout = Layout.from_rows([("shear", 0, 0, each, np.nan, np.nan, None) for each in ell], "ssc")
    model = TwoPointModel(Dataset("ssc", layout, sampled_bins(nz[:, 0], nz[:, 1:], "ssc"), ()))
    cosmo = ccl_cosmology(**BENCHMARK, n_s=0.97, transfer_function="boltzmann_camb")
    found = HaloCovariance(model, tables_of(cosmo, model.grid, 10.0), {}, 0.05).super_sample().dense()
    spin = (ell - 1) * ell * (ell + 1) * (ell + 2) / (ell + 0.5) ** 4
    assert found == pytest.approx(np.loadtxt(folder / "ssc_WL_cov_matrix.txt") * np.outer(spin, spin), rel=0.03, abs=0)


def test_the_trispectrum_benchmark(shared):
    expected, model = np.load(shared / "data" / "ccl-ssc-trispectrum" / "trispectrum_terms.npz"), mock_model(SMALL)[0]
    cosmo = as_ccl(tables_of(ccl_cosmology(**BENCHMARK, n_s=0.96), model.grid, 10.0), model.grid)
    k = 0.7 * np.geomspace(1e-3, 10, 70)
    found = ccl.halos.halomod_Tk3D_cNG(
        cosmo, *halo_calculator(), lk_arr=np.log(k), a_arr=np.array([0.9, 0.95, 1.0]), separable_growth=True
    )
    total = sum(expected[f"trispec_{term}"] for term in ("1h", "2h", "3h", "4h")) / 0.7**9
    assert found.get_spline_arrays()[3][0][-1].diagonal() == pytest.approx(total.diagonal(), rel=0.03)
