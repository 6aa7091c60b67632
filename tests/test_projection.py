"""The projection against pyccl and against published benchmarks."""

from dataclasses import replace

import camb
import numpy as np
import pyccl as ccl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import cumulative_trapezoid, quad
from scipy.interpolate import CubicSpline, RectBivariateSpline
from scipy.special import eval_jacobi, eval_legendre, lpmv
from support import (
    ROMAN_BIAS,
    TWO_POINT,
    ccl_cosmology,
    ccl_tracers,
    ccl_vector,
    delta_chi2,
    evaluated,
    gaussian_whitener,
    grouped,
    mock_model,
    quick,
    tables_of,
    transformed,
)

from cobaya_fisherbias.cosmology.grids import wavenumbers
from cobaya_fisherbias.cosmology.tables import C_KM_S, Cosmology
from cobaya_fisherbias.errors import FisherBiasError
from cobaya_fisherbias.lensing.geometry import Geometry
from cobaya_fisherbias.lensing.model import TwoPointModel
from cobaya_fisherbias.lensing.projection import Projection
from cobaya_fisherbias.lensing.transform import Transform
from cobaya_fisherbias.survey import wigner
from cobaya_fisherbias.survey.cells import cell_bins
from cobaya_fisherbias.survey.dataset import Dataset
from cobaya_fisherbias.survey.description import Noise, Survey
from cobaya_fisherbias.survey.layout import Layout, Scales, full_layout
from cobaya_fisherbias.survey.redshifts import sampled_bins
from cobaya_fisherbias.survey.statistics import ARCMIN, STATISTICS, Window

ROMAN = {"preset": "roman"}
NLA = ROMAN_BIAS | {"A_IA": 0.6, "eta_IA": -1.5}


@pytest.fixture(scope="module")
def roman():
    model, noise = mock_model(ROMAN)
    cosmology = tables_of(ccl_cosmology(), model.grid)
    return model, cosmology, gaussian_whitener(model, noise, cosmology, NLA)


def limber_by_quadrature(cosmo, model, values):
    """C_ℓ = ∫ dχ W_a W_b P((ℓ + ½)/f_K)/f_K² in curved space, by brute force from pyccl's distances and power."""
    p, ell, n_sources = grouped(model, values), model.transform.ell, len(model.bins("source"))
    step = 0.004
    z = np.arange(step / 2, 4.4, step)
    a, h0 = 1 / (1 + z), 100 * cosmo["h"] / C_KM_S
    f_k, hubble = cosmo.comoving_angular_distance(a), h0 * cosmo.h_over_h0(a)
    lens, source = np.triu_indices(len(z), 1)
    ratio = np.zeros((len(z), len(z)))
    ratio[lens, source] = cosmo.angular_diameter_distance(a[lens], a[source]) / (a * f_k)[source]

    def shares(each, shift):
        below = cumulative_trapezoid(each.n, each.z, initial=0)
        found = np.diff(np.interp(np.append(z - step / 2, z[-1] + step / 2), each.z + shift, below))
        return found / found.sum()

    alignment = -p["A_IA"] * 0.013877 * cosmo["Omega_m"] / cosmo.growth_factor(a) * ((1 + z) / 1.62) ** p["eta_IA"]
    kernels = []
    for each, shift, m in zip(model.bins("source"), p["dz"], p["m"], strict=True):
        lensing = 1.5 * cosmo["Omega_m"] * h0**2 * f_k / a * (ratio @ shares(each, shift))
        kernels.append((1 + m) * (lensing + alignment * shares(each, shift) * hubble / step))
    for each, shift, bias in zip(model.bins("lens"), p["dz_lens"], p["b"], strict=True):
        kernels.append(bias * shares(each, shift) * hubble / step)
    power = np.array([cosmo.nonlin_matter_power((ell + 0.5) / f, at) for f, at in zip(f_k, a, strict=True)])
    weights = power * (step / hubble / f_k**2)[:, None]
    spin = np.sqrt((ell - 1) * ell * (ell + 1) * (ell + 2)) / (ell + 0.5) ** 2
    spectra = [
        (kernels[i] * kernels[j]) @ weights * spin ** np.sum([i < n_sources, j < n_sources])
        for i, j in model.transform.pairs
    ]
    return transformed(model.transform, np.array(spectra))


@pytest.mark.parametrize("changes", [{}, {"Omega_k": 0.05}, {"Omega_k": -0.05, "w0": -0.8, "wa": -0.4}])
def test_limber_spectra_match_pyccl(roman, changes):
    model, _, whiten = roman
    cosmo, values = ccl_cosmology(**changes), NLA | {"m_3": 0.02, "dz_2": 0.01, "dz_lens_5": -0.01}
    ours = model.vector(tables_of(cosmo, model.grid), values)
    theirs = ccl_vector(cosmo, model, values)
    if changes:
        # pyccl's Limber integral keeps χ where the curved-space one has f_K(χ), so only the effect's size is tested.
        shear = model.layout.probe == "shear"
        assert np.abs(ours[shear] / theirs[shear] - 1).max() < 0.03
    else:
        assert delta_chi2(whiten, ours, theirs) < 0.2
    assert delta_chi2(whiten, ours, limber_by_quadrature(cosmo, model, values)) < 0.2


@pytest.mark.parametrize("omk", [0.05, -0.05])
def test_the_curvature_of_an_input_reaches_the_projection(omk):
    analysis, _ = evaluated(quick({"omk": omk}))
    like = analysis.joint.surveys[TWO_POINT]
    model, z = like.setup.model, like.setup.model.grid.z
    background = camb.get_background(camb.set_params(H0=67.4, ombh2=0.0223, omch2=0.12, mnu=0, omk=omk))
    ours = model.geometry(like.true_points.of(TWO_POINT).cosmology).distance
    assert ours == pytest.approx((1 + z) * background.angular_diameter_distance(z), rel=1e-4)


@pytest.mark.parametrize("omegak", [0.1, -0.1])
def test_the_lensing_kernel_in_curved_space(omegak):
    model, _ = mock_model(ROMAN, probes=["shear"])
    cosmo, source = ccl_cosmology(Omega_k=omegak), model.bins("source")[5]
    geometry = model.geometry(tables_of(cosmo, model.grid))
    ours = model.kernels(geometry.cosmology, {})["source"].fields["matter"][5]
    for node in (10, 30, 50):
        z = model.grid.z[node]
        behind = source.z[source.z > z]
        a = 1 / (1 + behind)
        ratio = cosmo.angular_diameter_distance(np.full_like(a, 1 / (1 + z)), a) / cosmo.angular_diameter_distance(a)
        efficiency = np.trapezoid(source.n[source.z > z] * ratio, behind) / source.norm
        factor = (
            1.5
            * cosmo["Omega_m"]
            * (100 * cosmo["h"] / C_KM_S) ** 2
            * (1 + z)
            * cosmo.comoving_angular_distance(1 / (1 + z))
        )
        assert ours[node] == pytest.approx(factor * efficiency, rel=1e-4)


def test_magnification_matches_pyccl(roman):
    model, cosmology, whiten = roman
    values = NLA | {f"mag_{i}": 0.3 * i - 1 for i in range(1, 9)}
    ours, theirs = model.vector(cosmology, values), ccl_vector(ccl_cosmology(), model, values)
    assert delta_chi2(whiten, ours, model.vector(cosmology, NLA)) > 1000
    assert delta_chi2(whiten, ours, theirs) < 0.3


@pytest.fixture(scope="module")
def perturbation():
    settings = {
        "log10k_min": -4,
        "log10k_max": 2,
        "nk_per_decade": 40,
        "a_arr": np.linspace(0.1, 1, 60),
        "sub_lowk": True,
    }
    return ccl.nl_pt.EulerianPTCalculator(with_NC=True, with_IA=True, cosmo=ccl_cosmology(), **settings)


def one_loop_change(model, calculator, tracer_of, with_terms, without, *, b_modes=False):
    """What pyccl's perturbation theory adds to each spectrum, over the lensing and local parts of each tracer."""
    cosmo, z, n_sources = ccl_cosmology(), np.linspace(0, 4.4, 200), len(model.bins("source"))
    ones, matter = (z, np.ones_like(z)), ccl.nl_pt.PTMatterTracer()
    parts = []
    for index, each in enumerate((*model.bins("source"), *model.bins("lens"))):
        dndz = (each.z, each.n)
        if index < n_sources:
            local = ccl.WeakLensingTracer(cosmo, dndz=dndz, has_shear=False, ia_bias=ones, use_A_ia=False)
            parts.append([(ccl.WeakLensingTracer(cosmo, dndz=dndz), None), (local, index)])
        else:
            parts.append([(ccl.NumberCountsTracer(cosmo, has_rsd=False, dndz=dndz, bias=ones), index)])
    powers, change = {}, np.zeros((len(model.transform.pairs), len(model.transform.ell)))

    def power(i, j):
        i, j = (k if k is None or k >= n_sources else 0 for k in (i, j))
        if (i, j) not in powers:
            both = [
                calculator.get_biased_pk2d(
                    *(matter if k is None else tracer_of(k, values) for k in (i,)),
                    tracer2=matter if j is None else tracer_of(j, values),
                    return_ia_bb=b_modes,
                )
                for values in (with_terms, without)
            ]
            a, ln_k, _ = both[0].get_spline_arrays()
            change = both[0].get_spline_arrays()[2] - both[1].get_spline_arrays()[2]
            powers[i, j] = ccl.Pk2D(
                a_arr=a, lk_arr=ln_k, pk_arr=change, is_logp=False, extrap_order_lok=0, extrap_order_hik=0
            )
        return powers[i, j]

    for row, (a, b) in enumerate(model.transform.pairs):
        for (left, i), (right, j) in ((x, y) for x in parts[a] for y in parts[b]):
            if (i, j) != (None, None) and not (b_modes and (None in (i, j) or max(i, j) >= n_sources)):
                change[row] += ccl.angular_cl(cosmo, left, right, model.transform.ell, p_of_k_a=power(i, j))
    return change


def pt_tracer(index, values):
    z = np.linspace(0, 6, 300)
    if index >= 8:
        bias = {stem: values.get(f"{stem}_{index - 7}", 0.0) for stem in ("b2", "bs", "b3nl")}
        return ccl.nl_pt.PTNumberCountsTracer(b1=values[f"b_{index - 7}"], **bias)
    a1 = values.get("A_IA", 0) * ((1 + z) / 1.62) ** values.get("eta_IA", 0)
    a2 = values.get("A2_IA", 0) * ((1 + z) / 1.62) ** values.get("eta2_IA", 0)
    c1, cd, c2 = ccl.nl_pt.translate_IA_norm(ccl_cosmology(), z=z, a1=a1, a1delta=a1 * values.get("bias_ta", 0), a2=a2)
    return ccl.nl_pt.PTIntrinsicAlignmentTracer(c1=(z, c1), c2=(z, c2), cdelta=(z, cd))


def test_tatt_matches_pyccl(roman, perturbation):
    model, cosmology, whiten = roman
    values = NLA | {"A2_IA": -0.8, "eta2_IA": -1.0, "bias_ta": 1.0}
    ours = model.vector(cosmology, values) - model.vector(cosmology, NLA)
    assert delta_chi2(whiten, ours, 0) > 500
    assert (
        delta_chi2(
            whiten, ours, transformed(model.transform, one_loop_change(model, perturbation, pt_tracer, values, NLA))
        )
        < 0.3
    )
    b_modes = model.spectra(cosmology, values).b_modes
    theirs = one_loop_change(model, perturbation, pt_tracer, values, NLA, b_modes=True)
    assert (
        delta_chi2(whiten, transformed(model.transform, b_modes), transformed(model.transform, theirs))
        < 0.01
        < delta_chi2(whiten, transformed(model.transform, b_modes), 0)
    )


def test_second_order_bias_matches_pyccl(roman, perturbation):
    model, cosmology, whiten = roman
    values = dict(ROMAN_BIAS)
    for i, b in enumerate(ROMAN_BIAS.values(), 1):
        values |= {f"b2_{i}": 0.3, f"bs_{i}": -4 / 7 * (b - 1), f"b3nl_{i}": b - 1}
    ours = model.vector(cosmology, values) - model.vector(cosmology, ROMAN_BIAS)
    assert delta_chi2(whiten, ours, 0) > 1000
    assert (
        delta_chi2(
            whiten,
            ours,
            transformed(model.transform, one_loop_change(model, perturbation, pt_tracer, values, ROMAN_BIAS)),
        )
        < 0.3
    )


def test_redshift_space_distortions_match_pyccl():
    survey = {"preset": "lsst_y1", "ell": {"min": 8, "max": 200, "bins": 7}}
    model, noise = mock_model(survey, limber=False, probes=["clustering"], cross_clustering=True)
    cosmo, values = ccl_cosmology(), {f"b_{i}": 1.5 for i in range(1, 6)} | {"mag_4": 1.0}
    cosmology, tracers = tables_of(cosmo, model.grid), ccl_tracers(cosmo, model, values, rsd=True)
    theirs = [
        ccl.angular_cl(cosmo, tracers[a], tracers[b], model.transform.ell, l_limber=1000, fkem_Nchi=2000)
        for a, b in model.transform.pairs
    ]
    whiten, theirs = gaussian_whitener(model, noise, cosmology, values), transformed(model.transform, np.array(theirs))
    assert delta_chi2(whiten, ccl_vector(cosmo, model, values), theirs) > 30
    assert delta_chi2(whiten, model.vector(cosmology, values), theirs) < 0.3


def test_n5k_non_limber_benchmark(shared):
    folder = shared / "data" / "n5k-nonlimber"
    power, background, nz = (np.load(folder / f"{name}.npz") for name in ("pk", "background", "dNdzs_fullwidth"))
    truth = [np.load(folder / f"benchmarks_nl_full_cl{name}.npz") for name in ("ss", "gs", "gg")]
    ell = truth[0]["ls"]
    edges = np.concatenate([[ell[0] - 0.5], (ell[1:] + ell[:-1]) / 2, [ell[-1] + 0.5]])
    sources, lenses = sampled_bins(nz["z_sh"], nz["dNdz_sh"], "n5k"), sampled_bins(nz["z_cl"], nz["dNdz_cl"], "n5k")
    layout = full_layout(Scales(False, edges, ell), 5, 10, cross_clustering=True)
    model = TwoPointModel(Dataset("n5k", layout, sources, lenses))
    grid, k = model.grid, wavenumbers(90.0)

    def table(values):
        spline = RectBivariateSpline(np.log1p(power["z"]), np.log(power["k"]), np.log(values), bbox=[0, 2, -11, 6])
        return spline(np.log1p(grid.z_power), np.log(k))

    linear = table(power["pk_lin"])
    chi, ez = (CubicSpline(background["z"], background[key])(grid.z) for key in ("chi", "Ez"))
    growth = np.exp((linear[:, 160] - linear[0, 160]) / 2)
    cosmology = Cosmology(
        0.6727, 0.3156, 0.0492, 0.0, chi, ez * 67.27 / C_KM_S, growth, k, table(power["pk_nl"]), linear
    )
    biases = [1.376695, 1.451179, 1.528404, 1.607983, 1.689579, 1.772899, 1.857700, 1.943754, 2.030887, 2.118943]
    values = {f"b_{i}": b for i, b in enumerate(biases, 1)}
    # The benchmark has no redshift-space distortions.
    model.geometry(cosmology).growth_rate *= 0
    shares = [np.array([b.norm for b in bins]) / sum(b.norm for b in bins) for bins in (sources, lenses)]
    noise = Noise(0.4, np.concatenate([0.28**2 / (27 * shares[0]), 1 / (40 * shares[1])]) * ARCMIN**2)
    whiten, expected = (
        gaussian_whitener(model, noise, cosmology, values),
        np.vstack([each["cls"] for each in truth]).ravel(),
    )
    limber = TwoPointModel(Dataset("n5k", layout, sources, lenses), limber=True).vector(cosmology, values)
    assert delta_chi2(whiten, limber, expected) > 20
    ours = model.vector(cosmology, values)
    assert delta_chi2(whiten, (ours - expected) * (layout.scale < 200), 0) < 0.2  # the challenge's own goal
    assert delta_chi2(whiten, (ours - expected) * (layout.scale < 1000), 0) < 1
    # Where Limber's approximation is exact, the benchmark lies 0.03% above the integral of its own kernels.
    kernels, high = np.load(folder / "kernels_fullwidth.npz"), ell[-5]
    chi, ln_power = kernels["chi_sh"], RectBivariateSpline(power["z"], np.log(power["k"]), np.log(power["pk_nl"]))
    integrand = (kernels["kernels_sh"][4] / chi) ** 2 * np.exp(ln_power.ev(kernels["z_sh"], np.log((high + 0.5) / chi)))
    offset = truth[0]["cls"][-1, -5] / np.trapezoid(integrand, chi)
    assert offset == pytest.approx(1.0003, abs=5e-5)
    assert delta_chi2(whiten, ours * offset, expected) < 1


@pytest.fixture(scope="module")
def histo(shared):
    folder = shared / "data" / "ccl-limber-histo"
    tables = [np.loadtxt(folder / f"bin{i}_histo.txt")[1:] for i in (1, 2)]
    bins = tuple(sampled_bins(table[:, 0], table[:, 1:], "histo")[0] for table in tables)
    settings = {
        "Omega_c": 0.3,
        "Omega_b": 0.0,
        "Omega_g": 0.0,
        "h": 0.7,
        "sigma8": 0.8,
        "n_s": 0.96,
        "Neff": 0,
        "T_CMB": 2.7,
    }
    return folder, bins, ccl_cosmology(**settings, transfer_function="bbks", matter_power_spectrum="linear")


def test_ccl_limber_benchmark_spectra(histo):
    folder, bins, cosmo = histo
    ell = np.unique(np.geomspace(2, 3000, 60).astype(int))
    layout = full_layout(Scales(False, np.append(ell - 0.5, ell[-1] + 0.5), ell * 1.0), 2, 2, cross_clustering=True)
    model = TwoPointModel(Dataset("histo", layout, bins, bins), limber=True)
    spectra = model.all_spectra(tables_of(cosmo, model.grid), {})
    spin = np.sqrt((ell + 2) * (ell + 1) * ell * (ell - 1.0)) / (ell + 0.5) ** 2
    files = sorted(file for kind in ("dd", "dl", "ll") for file in folder.glob(f"*_log_cl_{kind}.txt"))
    assert len(files) == 5
    for file in files:
        kind = file.stem[-2:]
        a, b = (int(file.name[index]) - 1 + 2 * (field == "d") for index, field in zip((5, 7), kind, strict=True))
        variance = (spectra[a, a] * spectra[b, b] + spectra[a, b] ** 2) / (2 * ell + 1)
        difference = spectra[a, b] / spin ** kind.count("l") - np.loadtxt(file)[ell, 1]
        assert np.all(np.abs(difference) < 0.1 * np.sqrt(variance)), file.name


@pytest.mark.parametrize(
    ("statistic", "suffix", "errors", "columns"),
    [
        ("w", "dd", "clustering", {(0, 0): 1, (1, 1): 2}),
        ("gamma_t", "dl", "ggl", {(0, 1): 1, (0, 0): 2, (1, 1): 3, (1, 0): 4}),
        ("xi_plus", "ll_pp", "xi+", {(0, 0): 1, (1, 1): 2, (0, 1): 3}),
        ("xi_minus", "ll_mm", "xi-", {(0, 0): 1, (1, 1): 2, (0, 1): 3}),
    ],
)
def test_ccl_limber_benchmark_correlations(histo, statistic, suffix, errors, columns):
    folder, bins, cosmo = histo
    sigma = np.loadtxt(folder / f"sigma_{errors}_Nbin5")
    for (i, j), column in columns.items():
        theta, expected = np.loadtxt(folder / f"run_b{i + 1}b{j + 1}histo_log_wt_{suffix}.txt").T
        inside = (60 * theta > sigma[0, 0]) & (60 * theta < sigma[-1, 0])
        layout = Layout.from_rows([(statistic, i, j, 60 * t, np.nan, np.nan, None) for t in theta[inside]], "histo")
        model = TwoPointModel(Dataset("histo", layout, bins, bins), limber=True)
        # The benchmark is flat-sky: it has no spin prefactor, and its ℓ is our ℓ + ½.
        projection = Projection(
            model.grid,
            list(model.tracers.values()),
            model.transform.pairs,
            model.transform.ell + 0.5,
            limber=True,
        )
        geometry = Geometry(tables_of(cosmo, model.grid, 1000.0), model.grid, projection.ell)
        found = transformed(
            model.transform,
            projection.spectra(geometry, geometry.matter, list(model.kernels(geometry.cosmology, {}).values())).e_modes
            / projection.spin_factor,
        )
        assert np.all(
            np.abs(found - expected[inside]) < 0.2 * np.interp(60 * theta[inside], sigma[:, 0], sigma[:, column])
        )


@pytest.mark.parametrize("statistic", ["w", "gamma_t", "xi_plus", "xi_minus"])
@pytest.mark.parametrize(("low", "high"), [(2.0, 3.0), (100.0, 160.0)])
def test_filters_are_bin_averaged_wigner_functions(statistic, low, high):
    def exact(ell, theta):
        x = np.cos(theta)
        if statistic in ("w", "gamma_t"):
            return (
                eval_legendre(ell, x)
                if statistic == "w"
                else lpmv(2, ell, x) / np.sqrt((ell - 1.0) * ell * (ell + 1) * (ell + 2))
            )
        a, b = (0, 4) if statistic == "xi_plus" else (4, 0)
        return np.sin(theta / 2) ** a * np.cos(theta / 2) ** b * eval_jacobi(ell - 2, a, b, x)

    low, high = low * ARCMIN, high * ARCMIN
    ell = np.concatenate([np.arange(1.0, 1001), [1001, 1300]])
    found = wigner.filters(STATISTICS[statistic].spins, np.array([low]), np.array([high]), ell)[0]
    for index in (1, 9, 299, 999, 1000, 1001):
        average = quad(lambda t, i=index: exact(int(ell[i]), t) * np.sin(t), low, high, limit=200)[0] / (
            np.cos(low) - np.cos(high)
        )
        fade = np.exp(-((ell[index] * high / 250) ** 4))
        assert found[index] == pytest.approx(average * fade, rel=2e-3, abs=3e-6)


def test_a_gaussian_spectrum_gives_its_analytic_correlation_function():
    theta, width = np.geomspace(1, 30, 8), 6 * ARCMIN
    transform = Transform(Layout.from_rows([("w", 0, 0, t, np.nan, np.nan, None) for t in theta], "test"), {"lens": 1})
    found = transformed(transform, np.exp(-0.5 * ((transform.ell + 0.5) * width) ** 2)[None])
    # The monopole is left out.
    expected = np.exp(-0.5 * (theta * ARCMIN / width) ** 2) / (2 * np.pi * width**2) - 1 / (4 * np.pi)
    assert found == pytest.approx(expected, abs=2e-5 * expected[0])


def test_a_window_is_not_renormalised():
    ell = np.arange(100.0, 200)
    layout = Layout.from_rows([("shear", 0, 0, 150, np.nan, np.nan, Window(ell, np.full(100, 0.009)))], "test")
    transform = Transform(layout, {"source": 1})
    assert transformed(transform, np.ones((1, len(transform.ell)))) == pytest.approx([0.9], rel=1e-6)


@pytest.fixture(scope="module")
def roman_shear():
    return mock_model(ROMAN, probes=["shear"], accuracy=1.5)[0]


@given(shift=st.floats(-0.05, 0.1), stretch=st.floats(0.7, 1.3))
def test_a_shift_moves_the_mean_and_a_stretch_scales_the_width(roman_shear, shift, stretch):
    grid, moved = roman_shear.grid, {"dz_4": shift, "stretch_4": stretch}
    before, after = (roman_shear.redshifts(values)["source"][3] * grid.dz for values in ({}, moved))
    means = before @ grid.z, after @ grid.z
    assert after.sum() == pytest.approx(1)
    assert means[1] - means[0] == pytest.approx(shift, abs=1e-5)
    assert after @ (grid.z - means[1]) ** 2 == pytest.approx(stretch**2 * before @ (grid.z - means[0]) ** 2, rel=1e-3)


def test_galaxies_shifted_off_the_grid_are_an_error(roman_shear):
    with pytest.raises(FisherBiasError, match=r"dz = 3, stretch = 1, moves galaxies .* out of"):
        roman_shear.redshifts({"dz_8": 3.0})


@pytest.mark.parametrize("shape", ["noisy", "spike", "low"])
def test_awkward_bins_are_stable_when_the_grid_doubles(shape):
    z = np.arange(0, 2, 0.01)
    n = {
        "noisy": np.exp(-0.5 * ((z - 0.7) / 0.15) ** 2) * np.random.default_rng(1).gamma(4, size=len(z)),
        "spike": 1.0 * np.isclose(z, 0.8),
        "low": np.exp(-0.5 * ((z - 0.1) / 0.025) ** 2),
    }[shape]
    bins = cell_bins(n[:, None], shape, low=z)
    dataset = Dataset(shape, full_layout(Scales.from_edges(np.geomspace(30, 2000, 9), real=False), 1, 1), bins, bins)
    models = [TwoPointModel(dataset, limber=True, accuracy=accuracy) for accuracy in (1, 2)]
    coarse, fine = (
        model.vector(tables_of(ccl_cosmology(), model.grid), {"dz_1": 0.003, "dz_lens_1": -0.002}) for model in models
    )
    assert coarse == pytest.approx(fine, rel=1e-3)


def test_the_shift_derivative_of_a_bin_with_an_abrupt_end(roman):
    model, cosmology, whiten = roman
    finer, _ = mock_model(ROMAN, accuracy=8)
    slopes = [
        (m.vector(c, NLA | {"dz_8": 1e-3, "dz_lens_8": 1e-3}) - m.vector(c, NLA | {"dz_8": -1e-3, "dz_lens_8": -1e-3}))
        / 2e-3
        for m, c in ((model, cosmology), (finer, tables_of(ccl_cosmology(), finer.grid)))
    ]
    assert np.linalg.norm(whiten(slopes[0] - slopes[1])) < 0.02 * np.linalg.norm(whiten(slopes[1]))


def test_the_roman_preset_has_the_papers_bin_means():
    means = [each.mean for each in Survey(ROMAN).bins("source")]
    assert means == pytest.approx([0.308, 0.548, 0.747, 0.952, 1.182, 1.463, 1.869, 2.720], rel=3e-3)


def test_a_new_cosmology_is_not_mistaken_for_the_last(roman):
    model, cosmology, _ = roman
    first, other = model.vector(cosmology, NLA), replace(cosmology, ln_power=cosmology.ln_power + np.log(2))
    assert model.vector(other, NLA) == pytest.approx(2 * first, rel=1e-10)
    assert np.array_equal(model.vector(cosmology, NLA), first)
