"""The table, the expansion and the non-linear models, against CAMB and against closed forms."""

import dataclasses
from pathlib import Path

import camb
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import hyp2f1

from cobaya_fisherbias.cosmology import transfer
from cobaya_fisherbias.cosmology.baseline import Baseline
from cobaya_fisherbias.cosmology.expansion import (
    SCALE_FACTORS,
    Growth,
    comoving_distance,
    hubble_from_angle,
    to_redshifts,
    transverse,
)
from cobaya_fisherbias.cosmology.grids import onto_wavenumbers, wavenumbers
from cobaya_fisherbias.cosmology.universes import Universes, effective_species

Z, K = np.array([0, 0.5, 1, 3.0]), wavenumbers(10)
USUAL = {"H0": 68, "ombh2": 0.0223, "omch2": 0.12, "omk": 0, "mnu": 0.06, "nnu": 3.044, "w": -1, "wa": 0}
USUAL |= {"As": 2.1e-9, "ns": 0.965, "nrun": 0, "pivot_scalar": 0.05}
USUAL |= {"HMCode_A_baryon": 3.13, "HMCode_eta_baryon": 0.603, "HMCode_logT_AGN": 7.8}
MODELS = ["takahashi", "mead2016", "mead2020", "mead2020_feedback"]
CASES = {
    "massless": {"mnu": 0},
    "three masses, running": {"mnu": 0.4, "num_massive_neutrinos": 3, "nrun": -0.02},
    "normal order, w0-wa": {"mnu": 0.1, "neutrino_hierarchy": "normal", "w": -0.7, "wa": -0.9},
    "inverted order, closed": {"mnu": 0.15, "neutrino_hierarchy": "inverted", "omk": -0.06},
    "open, light": {"omk": 0.07, "omch2": 0.07, "H0": 80, "As": 4e-9, "HMCode_logT_AGN": 8.1},
    "heavy, phantom": {"omch2": 0.3, "ombh2": 0.04, "As": 8e-10, "w": -1.8, "HMCode_A_baryon": 2.2},
}


def universes(*points):
    columns = {name: np.array([[point.get(name, value)] for point in points], float) for name, value in USUAL.items()}
    first = points[0]
    species = effective_species(
        columns["mnu"], first.get("neutrino_hierarchy", "degenerate"), first.get("num_massive_neutrinos", 1)
    )
    return Universes(**columns, species=species, sigma8=np.full((len(points), 1), first.get("sigma8", np.nan)))


def from_camb(point, model="takahashi"):
    settings = camb.set_params(**USUAL | point, halofit_version=model, dark_energy_model="ppf", WantCls=False)
    settings.set_matter_power(redshifts=Z[::-1], kmax=20, nonlinear=True, silent=True)
    return camb.get_results(settings)


def ln_power(results, *, nonlinear):
    k, _, power = results.get_linear_matter_power_spectrum(hubble_units=False, k_hunit=False, nonlinear=nonlinear)
    return onto_wavenumbers(k, np.log(power), K)


def test_the_table_is_small():
    assert Path(transfer.__file__).with_name("transfer.npz").stat().st_size < 3e6


@pytest.mark.parametrize("case", CASES)
def test_linear_power_and_distances_are_cambs(case):
    results, ours = from_camb(CASES[case]), universes(CASES[case])
    spectra = Baseline(Z, len(K), "takahashi")(ours)
    # On larger scales curvature and dark energy's own perturbations show, which the table leaves to exact runs.
    assert np.abs(spectra.linear[0] - ln_power(results, nonlinear=False))[:, K > 0.01].max() < 0.003
    assert np.exp(spectra.ln_sigma8[0]) == pytest.approx(results.get_sigma8()[::-1], rel=0.002)
    z = np.array([0.005, 0.3, 2, 1090])
    chi = comoving_distance(ours) @ to_redshifts(z)
    assert transverse(ours, chi)[0] / (1 + z) == pytest.approx(results.angular_diameter_distance(z), rel=2e-4)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("case", CASES)
def test_non_linear_power_is_cambs(case, model):
    ours = Baseline(Z, len(K), model)(universes(CASES[case])).non_linear[0]
    missed = np.abs(ours - ln_power(from_camb(CASES[case], model), nonlinear=True))[:3, K > 0.01]
    assert missed.max() < (0.005 if model == "takahashi" else 0.01)


@pytest.mark.parametrize(
    ("omegam", "omegab", "h", "mnu"),
    [(0.9, 0.08, 0.95, 0), (0.9, 0.02, 0.5, 0.6), (0.1, 0.02, 0.5, 0.6), (0.1, 0.07, 0.91, 0)],
)
def test_the_table_reaches_the_corners_of_wide_priors(omegam, omegab, h, mnu):
    point = {"H0": 100 * h, "ombh2": omegab * h**2, "omch2": (omegam - omegab) * h**2 - mnu / 93.14, "mnu": mnu}
    ours = Baseline(Z, len(K), "takahashi")(universes(point)).ln_sigma8[0]
    assert np.exp(ours) == pytest.approx(from_camb(point).get_sigma8()[::-1], rel=0.01)


@given(st.floats(0.1, 0.95), st.floats(-2.5, -0.6))
def test_growth_is_the_hypergeometric_function_of_constant_w(omegam, w):
    growth = Growth.of(universes({"H0": 100, "ombh2": 0.04, "omch2": omegam - 0.04, "mnu": 0, "w": w}))
    exact = hyp2f1(-1 / (3 * w), (w - 1) / (2 * w), 1 - 5 / (6 * w), SCALE_FACTORS ** (-3 * w) * (1 - 1 / omegam))
    assert growth.suppression[0] == pytest.approx(exact, rel=3e-4)


def test_the_acoustic_angle_gives_h0():
    point = {"omch2": 0.13, "w": -0.9, "H0": 61}
    theta = from_camb(point).cosmomc_theta()
    assert hubble_from_angle(universes(point | {"H0": 68}), np.array([[theta]]))[0, 0] == pytest.approx(61, rel=0.02)


@pytest.mark.parametrize("model", MODELS)
def test_a_batch_is_its_points_and_a_failed_one_spoils_no_other(model):
    points = [{"omch2": 0.1}, {"omk": -1.9, "omch2": 0.01}, {"w": -0.8, "mnu": 0.3}]
    baseline = Baseline(Z, len(K), model)
    with np.errstate(all="ignore"):
        batch = baseline(universes(*points)).non_linear
    assert not np.isfinite(batch[1]).all()
    for row in (0, 2):
        assert batch[row] == pytest.approx(baseline(universes(points[row])).non_linear[0], abs=1e-10)


@given(st.floats(0.4, 1.2), st.sampled_from(MODELS))
def test_sigma8_sets_the_amplitude_that_gives_it(sigma8, model):
    baseline, given_sigma8 = Baseline(Z, len(K), model), universes({"sigma8": sigma8})
    one = baseline(given_sigma8)
    other = baseline(dataclasses.replace(universes({}), As=one.amplitude))
    assert other.sigma8_today[0, 0] == pytest.approx(sigma8, rel=1e-10)
    assert other.non_linear == pytest.approx(one.non_linear, abs=1e-9)
