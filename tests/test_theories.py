"""`TwoPoint` on theory codes other than CAMB: CLASS, and one that is written here on pyccl."""

import cobaya
import numpy as np
import pyccl as ccl
import pytest
from cobaya.theory import Theory
from hypothesis import given
from hypothesis import strategies as st
from support import TWO_POINT, ccl_cosmology, ccl_vector, delta_chi2, flat, quick

import cobaya_fisherbias as fb
from cobaya_fisherbias import FisherBiasError
from cobaya_fisherbias.cosmology.resampling import continued_boost, curvature_from

SMALL = {"preset": "lsst_y1", "source": {"bins": 2}, "ell": {"min": 50, "max": 1000, "bins": 6}}


def on_class(info, params=None, **extra_args):
    """The input of `quick`, with the same cosmology in CLASS's names."""
    pytest.importorskip("classy")
    names = {"As": "A_s", "ombh2": "omega_b", "omch2": "omega_cdm"}
    own = {names.get(name, name): given for name, given in info["params"].items() if name not in ("mnu", "omk", "w")}
    theory = {"classy": {"extra_args": {"non_linear": "halofit", **extra_args}}}
    return info | {"theory": theory, "params": own | (params or {})}


@pytest.mark.parametrize(
    ("for_camb", "for_class", "extra_args"),
    [
        ({}, {}, {}),
        (
            {"mnu": 0.06, "w": -0.9},
            {"m_ncdm": 0.06, "w0_fld": -0.9},
            {"N_ncdm": 1, "N_ur": 2.0308, "Omega_Lambda": 0},
        ),
    ],
    ids=["LCDM", "extended"],
)
def test_class_and_camb_agree_on_lsst_y1_shear(for_camb, for_class, extra_args):
    info = quick(for_camb, survey={"preset": "lsst_y1"})
    ours, theirs = fb.predict(on_class(info, for_class, **extra_args)), fb.predict(info)
    assert np.abs(ours.theory / theirs.theory - 1).max() < 0.005
    assert ours.derived["sigma8"] == pytest.approx(theirs.derived["sigma8"], rel=1e-3)


def test_class_and_camb_agree_on_a_curved_universe_but_for_their_halofit():
    info = quick({"omk": 0.03, "A2_IA": 0.1}, survey=SMALL)
    camb, theirs = (
        model.solver.cosmology(model.inputs(model.centre), TWO_POINT, "the refs")
        for model in map(fb.Model, (info, on_class(info, {"Omega_k": 0.03})))
    )
    assert theirs.omegak == pytest.approx(0.03, rel=1e-5)
    assert np.append(theirs.chi, theirs.growth) == pytest.approx(np.append(camb.chi, camb.growth), rel=1e-4)
    assert np.abs(theirs.ln_linear - camb.ln_linear)[:, (camb.k > 0.002) & (camb.k < 10)].max() < 0.002


@pytest.mark.parametrize(("for_camb", "for_class"), [("takahashi", "halofit"), ("mead2016", "hmcode")])
def test_class_has_a_model_at_a_low_amplitude(for_camb, for_class):
    """At σ8 = 0.4 CLASS's own non-linear power ends near z = 2."""
    info = quick(survey=SMALL) | {"theory": {"camb": {"extra_args": {"halofit_version": for_camb}}}}
    versions = {"hmcode_version": "2016"} if for_class == "hmcode" else {}
    camb, theirs = fb.Model(info), fb.Model(on_class(info, non_linear=for_class, **versions))
    amplitudes = [0.5, 1.2, 2.1]
    assert np.abs(theirs(As_1e9=amplitudes) / camb(As_1e9=amplitudes) - 1).max() < 0.005


@given(st.floats(0.1, 3), st.integers(2, 9))
def test_a_boost_that_is_a_power_law_is_continued_exactly(slope, known):
    z = np.linspace(0, 5, 10)
    boost = np.array([1.5, 400.0]) * (1 + z[:, None]) ** -np.array([0.1, slope])
    given = np.where(np.arange(10)[:, None] < known, boost, 1.0)
    assert continued_boost(z, given) == pytest.approx(boost, rel=1e-9)


def test_class_under_cobaya_and_in_explain():
    fixed = {"ns": 0.965, "As_1e9": {"value": 2.1, "drop": True}, "m_1": flat(0, 0.5), "m_2": flat(0, 0.5)}
    info = on_class(quick(fixed, survey=SMALL, truth={"A_IA": 0.5}))
    assert -2 * cobaya.get_model(info).loglike([0, 0])[0] == pytest.approx(fb.predict(info).chi2, rel=1e-9)
    found = fb.explain(info)
    best = found.candidates[0]
    assert best.value["A_IA"] == pytest.approx(0.5, abs=0.03 * best.error["A_IA"])
    assert found["baryonic_feedback"].ln_evidence < best.ln_evidence


def test_hmcodes_feedback_on_class_is_that_on_camb():
    info = quick({"HMCode_logT_AGN": 8.2}, survey=SMALL, baryons={"model": "hmcode"})
    ratios = [model() / model(HMCode_logT_AGN=7.2) for model in map(fb.Model, (info, on_class(info)))]
    assert ratios[0].min() < 0.95
    assert ratios[1] == pytest.approx(ratios[0], abs=1e-3)
    twice = on_class(info, non_linear="hmcode", hmcode_version="2020_baryonic_feedback")
    with pytest.raises(FisherBiasError, match="a second time"):
        fb.Model(twice)


class Bare(Theory):
    """Distances and power on grids of its own, and nothing else."""

    z_max: float = 5.0
    params = {"omegam": None, "amplitude": None, "curvature": None}  # noqa: RUF012

    def calculate(self, state, want_derived=True, **values):
        state["cosmo"] = ccl.Cosmology(
            Omega_c=values["omegam"] - 0.049,
            Omega_b=0.049,
            Omega_k=values["curvature"],
            h=0.673,
            sigma8=values["amplitude"],
            n_s=0.965,
            transfer_function="eisenstein_hu",
        )

    def get_Pk_grid(self, nonlinear=True):
        cosmo, k, z = self.current_state["cosmo"], np.geomspace(1e-3, 50, 400), np.linspace(self.z_max, 0, 60)
        return k, z, (cosmo.nonlin_matter_power if nonlinear else cosmo.linear_matter_power)(k, 1 / (1 + z))

    def get_comoving_radial_distance(self, z):
        return self.current_state["cosmo"].comoving_radial_distance(1 / (1 + z))

    def get_Hubble(self, z):
        return 67.3 * self.current_state["cosmo"].h_over_h0(1 / (1 + z))


class Whole(Bare):
    def get_angular_diameter_distance(self, z):
        return self.current_state["cosmo"].angular_diameter_distance(1 / (1 + z))


class NonLinearOnly(Whole):
    def get_Pk_grid(self, nonlinear=True):
        return {True: super().get_Pk_grid()}[nonlinear]


class InUnitsOfH(Whole):
    def get_comoving_radial_distance(self, z):
        return 0.673 * super().get_comoving_radial_distance(z)


class Comoving(Whole):
    def get_angular_diameter_distance(self, z):
        return self.get_comoving_radial_distance(z)


class Slipping(Whole):
    def get_Hubble(self, z):
        return self.current_state["hubble"]


class Coarse(Whole):
    def get_Pk_grid(self, nonlinear=True):
        k, z, power = super().get_Pk_grid(nonlinear)
        return k[::21], z, power[:, ::21]


def on_theory(kind, params=None, theory=None, **options):
    own = {"omegam": 0.315, "amplitude": flat(0.82, 0.3), "curvature": 0, "A_IA": 1} | (params or {})
    return quick(survey=SMALL, **options) | {"theory": {"mine": {"external": kind, **(theory or {})}}, "params": own}


def test_a_theory_with_distances_and_power_alone_gives_pyccls_spectra():
    model = fb.Model(on_theory(Whole))
    theirs = ccl_vector(ccl_cosmology(), model.surveys[TWO_POINT].model, {"A_IA": 1})
    assert delta_chi2(model.whiten, model(), theirs) < 0.01
    for omegak in (-0.05, 0.05):
        cosmology = model.solver.cosmology(model.inputs(model.centre) | {"curvature": omegak}, TWO_POINT, "there")
        assert (cosmology.omegak, cosmology.sigma8) == pytest.approx((omegak, 0.82), rel=1e-3)
    assert fb.fit(on_theory(Whole, truth={"amplitude": 0.8})).best_fit["amplitude"] == pytest.approx(0.8, abs=1e-4)


@pytest.mark.parametrize(
    ("info", "message"),
    [
        (on_theory(Bare), "gives no angular_diameter_distance"),
        (on_theory(InUnitsOfH), "is 0.67.* times the integral of c/H"),
        (on_theory(Comoving), "Expected get_angular_diameter_distance"),
        (on_theory(Slipping), "mine gives no cosmology.*hubble"),
        (on_theory(Coarse), "steps of up to 0.57 in ln k"),
        (on_theory(NonLinearOnly), "linear power of mine is missing"),
        (on_theory(Whole, theory={"z_max": 2}), "covers z = 0 to 2 "),
        (on_theory(Whole, k_max=100), "k = 0.002 to 100/Mpc"),
        (on_theory(Whole, baryons={"model": "schneider15"}), "need Ωb"),
        (quick() | {"theory": {}, "params": {"A_IA": flat(0)}}, "theory code that provides Pk_grid"),
    ],
)
def test_what_a_theory_lacks_gets_a_message(info, message):
    with pytest.raises(FisherBiasError, match=message):
        fb.predict(info)


@given(omegak=st.floats(-0.5, 0.9).filter(lambda value: abs(value) > 1e-4), chi=st.floats(3000, 9000))
def test_the_curvature_follows_from_two_distances(omegak, chi):
    root = np.sqrt(abs(omegak)) * 70 / 299792.458
    transverse = (np.sinh if omegak > 0 else np.sin)(root * chi) / root
    assert curvature_from(chi, transverse, 70) == pytest.approx(omegak, rel=1e-6)


class FromFile(Whole):
    table: str = ""

    def get_Pk_grid(self, nonlinear=True):
        k, z, power = super().get_Pk_grid(nonlinear)
        return k, z, power * np.loadtxt(self.table + ".txt")


def test_a_file_that_a_theory_reads_is_part_of_the_input(tmp_path):
    info = on_theory(FromFile, theory={"table": str(tmp_path / "boost")})
    (tmp_path / "boost.txt").write_text("1.0")
    for _ in range(2):
        fb.predict(info, output=tmp_path / "run")
    (tmp_path / "boost.txt").write_text("1.001")
    with pytest.raises(FisherBiasError, match="force"):
        fb.predict(info, output=tmp_path / "run")
