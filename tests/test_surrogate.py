"""Forecasts and fits on the surrogate against CAMB alone, and what they cost in its runs."""

import json

import camb
import numpy as np
import pytest
from support import TWO_POINT, example, quick, run

import cobaya_fisherbias as fb
import yaml
from cobaya_fisherbias.cosmology import baseline
from cobaya_fisherbias.host.camb import _slot_for
from cobaya_fisherbias.host.theories import TheorySource
from cobaya_fisherbias.surrogate import refinement
from cobaya_fisherbias.surrogate.emulation import Emulation
from cobaya_fisherbias.surrogate.memory import forget
from cobaya_fisherbias.surrogate.training import train

S8 = "_self.provider.get_param('sigma8') * (_self.provider.get_param('omegam') / 0.3) ** 0.5"


def between(low, ref, high, **more):
    return {"prior": {"min": low, "max": high}, "ref": ref, **more}


def small(params=None, extra_args=None, **options):
    info = quick({"omch2": between(0.05, 0.12, 0.3), **(params or {})}, **{"truth": {"A_IA": 0.05}, **options})
    info["theory"]["camb"]["extra_args"] |= {"dark_energy_model": "ppf", **(extra_args or {})}
    return info


@pytest.fixture
def transfers(monkeypatch):
    """A list that grows with each of CAMB's transfer functions."""
    made, calculate = [], camb.CAMBdata.calc_transfers
    monkeypatch.setattr(camb.CAMBdata, "calc_transfers", lambda *a, **k: made.append(1) or calculate(*a, **k))
    _slot_for.cache_clear()
    return made


def require_agreement(info):
    ours, exact = fb.forecast(info), fb.forecast(info, exact=True)
    assert ours.camb_check["passed"]
    assert exact.camb_check is None
    for name, sigma in exact.sigma.items():
        assert ours.sigma[name] == pytest.approx(sigma, rel=0.015), name
        assert ours.bias[name] == pytest.approx(exact.bias[name], abs=0.05 * sigma), name
    fit, exact_fit = fb.fit(info), fb.fit(info, exact=True)
    for name, sigma in exact_fit.sigma.items():
        assert fit.best_fit[name] == pytest.approx(exact_fit.best_fit[name], abs=0.05 * sigma), name
    return ours


@pytest.mark.parametrize(
    ("params", "extra_args"),
    [
        ({"mnu": 0.3, "omk": 0.04}, {"halofit_version": "mead2020", "num_massive_neutrinos": 3}),
        ({"mnu": 0.1, "w": between(-2, -0.8, -0.4), "wa": -0.5}, {"neutrino_hierarchy": "normal"}),
        ({"HMCode_logT_AGN": between(7.2, 7.9, 8.4)}, {"halofit_version": "mead2020_feedback"}),
        ({"HMCode_A_baryon": 2.5, "omk": -0.03}, {"halofit_version": "mead2016"}),
        ({"H0": None, "cosmomc_theta": 0.0104}, {}),
    ],
)
def test_forecasts_and_fits_are_those_of_camb_alone(params, extra_args):
    assert require_agreement(small(params, extra_args)).camb_check["runs"] <= 5


@pytest.mark.parametrize(
    ("params", "extra_args"),
    [
        ({"nnu": {"prior": {"dist": "norm", "loc": 3.3, "scale": 0.5}, "ref": 3.3}}, {}),
        ({"fde_zc": 0.1}, {"dark_energy_model": "AxionEffectiveFluid", "w_n": 0.5, "zc": 3500, "theta_i": 2.8}),
        ({}, {"halofit_version": "original"}),
        ({}, {"halofit_version": "bird"}),
        ({"nrunrun": between(-0.5, 0.01, 0.5)}, {"pivot_scalar": 0.002}),
        ({"H0": between(55, 68, 85), "age": None, "thetastar": None}, {}),
        ({"mnu": between(0, 1.19, 3)}, {}),  # just inside the table's end
    ],
)
def test_so_are_those_beyond_the_table(params, extra_args):
    require_agreement(small(params, extra_args))


def test_a_baseline_that_is_wrong_is_found_out_and_corrected(monkeypatch):
    info = small()
    right = fb.forecast(info, exact=True)

    def wrong(linear, size):
        return baseline.takahashi(linear, size) * (linear.universes.omch2[:, None] / 0.12) ** (
            0.3 + 5 * (linear.universes.ns[:, None] - 0.965)
        )

    monkeypatch.setitem(baseline.MODELS, "takahashi", wrong)
    found = fb.forecast(info)
    assert found.camb_check["error_change"] > 0.05
    assert dict(found.sigma) == pytest.approx(dict(right.sigma), rel=0.015)
    assert "Checked against" in str(found)


def test_other_surveys_and_nuisance_models_reuse_the_runs(transfers):
    info = example("lsst_y1_3x2pt")
    first = fb.forecast(info)
    assert 2 <= len(transfers) <= 5
    made, survey = len(transfers), info["likelihood"][TWO_POINT]["survey"]
    for change in ({"area_deg2": 5000}, {"n_source": 6}, {"source": {"bins": 7}}):
        fb.forecast(example("lsst_y1_3x2pt", survey=survey | change))
    fb.forecast(info, systematic="tidal_torquing")
    assert dict(fb.forecast(info).sigma) == pytest.approx(dict(first.sigma), rel=1e-7)
    assert len(transfers) == made


@pytest.mark.parametrize("other", [{"params": {"mnu": 0.3}}, {"extra_args": {"halofit_version": "mead2020"}}])
def test_runs_of_another_cosmology_are_not_reused(other):
    fb.forecast(small())
    emulation = Emulation(fb.Model(small(**other)))
    emulation.recall(emulation.exact.centre[None])
    assert len(emulation.source.runs) == 1


def test_a_prior_on_a_derived_parameter_stays_on_the_surrogate(transfers):
    info = small(
        {"omegam": None, "S8": {"derived": "lambda sigma8, omegam: sigma8 * (omegam / 0.3) ** 0.5"}}, truth=None
    )
    alone = fb.forecast(info)
    mean, sigma = alone.fiducial["S8"] + alone.sigma["S8"], alone.sigma["S8"]
    prior = {"external": f"lambda _self: -0.5 * (({S8} - {mean}) / {sigma}) ** 2", "requires": ["sigma8", "omegam"]}
    info["likelihood"]["prior"] = prior
    transfers.clear()
    fit = fb.fit(info)
    assert len(transfers) <= 6
    # Two equal Gaussians, 1σ apart.
    assert fit.best_fit["S8"] == pytest.approx(mean - sigma / 2, abs=0.05 * sigma)
    assert fit.sigma["S8"] == pytest.approx(sigma / np.sqrt(2), rel=0.05)


def test_exact_is_an_option_of_the_command_and_of_the_components(tmp_path):
    (path := tmp_path / "input.yaml").write_text(yaml.safe_dump(quick()))
    assert json.loads(run("fisherbias", "fit", path, "--exact", "--json").stdout)["camb_check"] is None
    info = quick() | {"sampler": {"cobaya_fisherbias.BestFit": {"exact": True}}}
    assert fb.fit(info).camb_check is None
    assert fb.forecast(info, output=tmp_path / "run").camb_check["passed"]
    with pytest.raises(fb.FisherBiasError, match="other inputs"):
        fb.forecast(info, exact=True, output=tmp_path / "run")
    with pytest.raises(fb.FisherBiasError, match="exact: got 'no'"):
        fb.forecast(info, exact="no")


def test_a_likelihood_of_the_age_is_fitted_as_on_camb_alone():
    info = small({"H0": between(55, 68, 85), "age": None})
    like = "lambda _self: -0.5 * ((_self.provider.get_param('age') - 13.79) / 0.02) ** 2"
    info["likelihood"]["age"] = {"external": like, "requires": ["age"]}
    assert dict(fb.fit(info).sigma) == pytest.approx(dict(fb.fit(info, exact=True).sigma), rel=0.015)


def test_a_fit_at_massless_neutrinos_has_the_forecasts_errors():
    info = small({"mnu": between(0, 0, 3), "ns": 0.965}, truth=None)
    fit = fb.fit(info)
    assert "slope in mnu" in fit.notices[0]
    assert dict(fit.sigma) == pytest.approx(dict(fb.forecast(info).sigma), rel=0.15)


def test_earlier_runs_do_not_vouch_for_a_parameter_that_they_held(monkeypatch):
    def wrong(linear, size):
        return baseline.takahashi(linear, size) * (linear.universes.ns[:, None] / 0.965) ** 0.3

    monkeypatch.setitem(baseline.MODELS, "takahashi", wrong)
    fb.forecast(small({"ns": 0.965}))
    assert dict(fb.forecast(small()).sigma) == pytest.approx(dict(fb.forecast(small(), exact=True).sigma), rel=0.015)


def test_a_check_whose_runs_fail_is_no_check(monkeypatch):
    move_to = TheorySource.move_to
    monkeypatch.setattr(TheorySource, "move_to", lambda self, inputs: inputs["omch2"] == 0.12 and move_to(self, inputs))
    with pytest.raises(fb.FisherBiasError, match="cannot be checked"):
        fb.forecast(small())


def test_training_that_cannot_reach_its_tolerance_ends():
    with pytest.raises(fb.FisherBiasError, match="max_runs"):
        train(Emulation(fb.Model(quick())), tolerance=1e-9, max_runs=30, seed=0)


def test_exact_errors_of_a_stage_four_survey_do_not_follow_the_step():
    info = example("roman_fourier")
    info["theory"]["camb"]["extra_args"]["halofit_version"] = "mead2020_feedback"
    short, long = (fb.forecast(info, exact=True, step_scale=scale).sigma for scale in (0.4, 1.5))
    assert dict(short) == pytest.approx(dict(long), rel=0.01)


def test_sample_refuses_an_option_that_it_cannot_honour():
    with pytest.raises(fb.FisherBiasError, match="keeps no checkpoint"):
        fb.sample(quick() | {"sampler": {"cobaya_fisherbias.Nautilus": {"checkpoint_every": 5}}})


def dark_energy(w, wa):
    params = {"w": between(-2, w, -0.3), "wa": between(-2, wa, 2), "ombh2": between(0.005, 0.0223, 0.06)}
    return small(params, truth=None) | {"prior": {"early": "lambda w, wa: 0 if w + wa < 0 else -np.inf"}}


def test_runs_from_far_away_are_not_recalled():
    alone = fb.forecast(dark_energy(-1, 0))
    forget()
    fb.forecast(dark_energy(-0.7, 0.58))
    assert dict(fb.forecast(dark_energy(-1, 0)).sigma) == pytest.approx(dict(alone.sigma), rel=1e-6)


@pytest.mark.parametrize("command", [fb.forecast, fb.fit])
def test_a_job_whose_check_fails_goes_on_with_camb_alone(command, monkeypatch):
    def rough(linear, size):
        return baseline.takahashi(linear, size) * (1 + 0.01 * np.sin(3000 * linear.universes.omch2[:, None]))

    exact = command(small(truth=None), exact=True)
    monkeypatch.setitem(baseline.MODELS, "takahashi", rough)
    monkeypatch.setattr(refinement, "_MOST_ERROR", -1)
    found = command(small(truth=None))
    assert found.camb_check is None
    assert "from CAMB alone" in found.notices[0]
    assert dict(found.sigma) == pytest.approx(dict(exact.sigma), rel=0.01)
