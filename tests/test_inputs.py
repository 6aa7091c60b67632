"""Whatever an input says takes effect or is refused, and nothing unphysical reaches CAMB."""

import logging
import math

import camb
import cobaya
import numpy as np
import pytest
from cobaya import get_model
from cobaya.likelihood import Likelihood
from cobaya.theory import Theory
from hypothesis import given
from hypothesis import strategies as st
from support import TWO_POINT, Toy, flat, normal, quick, toy

import cobaya_fisherbias as fb
from cobaya_fisherbias import FisherBiasError
from cobaya_fisherbias.host.logs import quietly
from cobaya_fisherbias.parallel import parallel_map

SURVEY = {
    "preset": "lsst_y1",
    "source": {"bins": 2},
    "lens": {"edges": [0.2, 0.5]},
    "ell": {"min": 100, "max": 1000, "bins": 4},
}
NO_REF = {"prior": {"min": 0.8, "max": 1.3}}


def small(params=None, extra_args=None, **options):
    info = quick(params, **{"survey": SURVEY, "k_max": 2, "limber": True, **options})
    info["theory"]["camb"]["extra_args"] |= extra_args or {}
    info["params"] = {name: given for name, given in info["params"].items() if given != "absent"}
    return info


@pytest.fixture
def no_spectra(monkeypatch):
    """Fails the test if CAMB is asked for a power spectrum, from which it might never return."""
    monkeypatch.setattr(camb.CAMBdata, "power_spectra_from_transfer", lambda *_: pytest.fail("CAMB was reached"))


@pytest.mark.usefixtures("no_spectra")
@pytest.mark.parametrize("build", [fb.Model, get_model])
@pytest.mark.parametrize(
    ("params", "extra_args", "message"),
    [
        ({"mnu": {"value": 0.3, "drop": True}}, {}, "hides mnu.*default, 0.06"),
        ({"mnu": {"value": 0.3, "drop": True}, "omch2": "lambda mnu: 0.12 - mnu / 93"}, {}, "hides mnu"),
        ({"dz_1": flat(0, 1) | {"drop": True}, "dz_2": "lambda dz_1: dz_1"}, {}, "hides dz_1"),
        ({"omegam": {"value": 0.3, "drop": True}}, {}, "omegam has no effect"),
        ({"ns": NO_REF}, {}, "no `ref` for ns.*a mock needs its truth"),
        ({"As_1e9": NO_REF | {"drop": True}}, {}, "no `ref` for As_1e9"),
        ({"A_IA": [-1, 3]}, {}, "no `ref` for A_IA"),
        ({"w": flat(-1, 0.5)}, {"wa": 0.1}, "dark_energy_model: ppf"),
        ({}, {"w": -0.9, "wa": -0.5}, "dark_energy_model: ppf"),
        ({"w": -0.5, "wa": 1}, {"dark_energy_model": "ppf"}, r"w \+ wa is at least 0.5"),
        ({"omk": 0.01, "omegak": 0}, {}, "one parameter to CAMB"),
        ({}, {"nonlinear": False}, "always asks for the non-linear"),
        ({"As": "lambda As_1e9: As_1e9"}, {}, "As = 2.1 lies outside.*1e-9"),
        ({"ns": 965}, {}, "ns = 965 lies outside"),
        ({"ns": {"prior": {"min": 800, "max": 1100}}}, {}, "middle of its prior, ns = 950"),
        ({"ns": math.nan}, {}, "ns = nan"),
        ({"ns": "lambda As_1e9: (1 - As_1e9)**0.5"}, {}, "expected a finite real number"),
        ({"ns": "absent"}, {"ns": math.nan}, "extra_args: ns = nan"),
        ({"ns": "absent"}, {"ns": "nan"}, "expected a number"),
        ({"H0": 0.7}, {}, "km/s/Mpc"),
        ({"ombh2": "absent", "omegabh2": 2.2}, {}, "ombh2 = 2.2 lies outside"),
        ({"As": "absent", "As_1e9": "absent", "sigma8": flat(81, 10)}, {}, "sigma8 = 81 lies outside"),
        ({"mnu": -0.06}, {}, "mnu = -0.06 lies outside"),
        ({"m_1": math.inf}, {}, "m_1 = inf"),
        ({"A_IA": True}, {}, "expected a number"),
        ({"omk": flat(0, 1) | {"value": 0.1}}, {}, "`prior` beside a `value`"),
    ],
)
def test_refused_by_our_commands_and_by_cobaya(build, params, extra_args, message):
    with pytest.raises(FisherBiasError, match=message):
        build(small(params, extra_args))


@pytest.mark.parametrize(
    ("info", "message"),
    [
        (small({"A_ia": 1}), "Did you mean 'A_IA'"),
        (small({"dz1": flat(0, 1)}), "Did you mean 'dz_1'"),
        (small({"b_11": 1.5}, probes=["ggl"]), "1 lens bins. Did you mean 'b_1'"),
        (small({"b_1": 1.5}), "0 lens bins"),
        (small({"b_1": 1.5, "A_IA": 1}, probes=["clustering"]), "0 source"),
        (small({"Mnu": 0.1}), "Did you mean 'mnu'"),
        (small({"omegam": 0.3}), "CAMB computes omegam"),
        (small({}, {"H0": 70}), "H0 is given under `params`, and also"),
        (small({"omk": 0.01}, {"omk": 0}), "omk is given under `params`, and also"),
        (small({}, {"ns": 0.9}), "ns is given under `params`, and also"),
        (small({}, {"halofit_verison": "mead"}), "halofit_verison"),
        (small({"ns": {"prior": NO_REF["prior"], "reff": 1}}), "Did you mean 'ref'"),
        (small({"m_1": normal(0, 1) | {"min": -0.1}}), "truncnorm"),
        (small({"mnu": {"value": None}}), "`value` is empty"),
        (small({"mnu": {"value": 0, "ref": 0.1}}), "`ref: 0.1` has no effect"),
        (small({"mnu": {"value": 0, "drop": "false"}}), "true or false"),
        (small(truth={"ns": 965}), "ns = 965 lies outside"),
        (small(truth={"extra_args": {"nrun": math.nan}}), "nrun = nan"),
        (small(truth={"As_1e9": 2.2, "As": 2e-9}), "As_1e9 has no effect on the mock"),
        (small(truth={"num_massive_neutrinos": 3}), "'num_massive_neutrinos' is not known"),
        (small(truth={"baryons": {"marginalise": []}}), "truth: baryons: 'marginalise' is not known"),
        (small({}, {"w": -0.9}, truth={"w": -1}), "Move it to `params`"),
        (small() | {"post": {"suffix": "a"}}, "does not apply a `post:` block"),
        (small() | {"theory": {"cobaya_fisherbias.Surrogate": {"extra_arg": {}}}}, "extra_args"),
        (small() | {"theory": None}, "theory: {camb: }"),
    ],
)
def test_refused_by_our_commands(info, message):
    with pytest.raises(FisherBiasError, match=message):
        fb.predict(info)


@pytest.mark.parametrize("text", ["likelihood: {one: }\nparams: {a: 1, a: 2}", "likelihood: !!python/name:no.such ''"])
def test_yaml_that_cannot_be_read_as_written_is_refused(tmp_path, text):
    (tmp_path / "input.yaml").write_text(text)
    with pytest.raises(FisherBiasError, match="not valid YAML"):
        fb.predict(tmp_path / "input.yaml")


def test_the_likelihood_one_does_not_swallow_a_misspelt_nuisance():
    info = small({"A_ia": 1})
    info["likelihood"]["one"] = None
    with pytest.raises(FisherBiasError, match="Did you mean 'A_IA'"):
        get_model(info)


@pytest.mark.parametrize(
    ("params", "extra_args"),
    [
        ({"w": -0.9, "wa": 0.1}, {}),
        ({"w": {"prior": {"min": -1, "max": -0.5}, "ref": -0.9}}, {"wa": 0.1}),
        ({"mnu": {"value": 0.06, "drop": True}, "omch2": "lambda mnu: 0.12 - mnu / 93"}, {}),
        ({"mnu": {"value": 0.1, "drop": True}, "omch2": "lambda mnu: 0.12 - mnu / 93"}, {"mnu": 0.1}),
        ({"pivot": {"value": 0.8, "drop": True}, "ratio": {"derived": "lambda sigma8, pivot: sigma8 / pivot"}}, {}),
    ],
)
def test_unusual_but_consistent_inputs_are_accepted(params, extra_args):
    assert fb.Model(small(params, extra_args)).names[:2] == ("As_1e9", "ns")


def test_a_gaussian_prior_or_the_truth_stands_in_for_a_ref():
    lopsided = {"dist": "truncnorm", "loc": 0.01, "scale": 0.02, "min": 0, "max": 1}
    params = {"ns": NO_REF, "m_1": {"prior": lopsided}, "m_2": {"prior": normal(0.03, 0.01)["prior"], "ref": math.nan}}
    info = small(params, truth={"ns": 0.9})
    assert fb.Model(info).fiducial == {"As_1e9": 2.1, "ns": 0.9, "m_1": 0.01, "m_2": 0.03}
    assert np.array_equal(fb.predict(info).data, fb.predict(small({"ns": 0.9, "m_1": 0.01, "m_2": 0.03})).data)


def test_a_truth_may_lack_the_baryon_model_that_the_fit_assumes():
    info = small({"baryon_fbar": flat(0.5, 0.3)}, baryons={"model": "van_daalen19"}, truth={"baryons": None})
    assert np.array_equal(fb.predict(info).data, fb.predict(small()).data)


@pytest.fixture(scope="module")
def model_with_any_tilt():
    return get_model(small({"ns": flat(0.965, 1e6)}))


@given(ns=st.floats(min_value=2.001) | st.floats(max_value=-0.001) | st.just(math.nan))
def test_an_unphysical_point_in_a_run_fails_before_it_reaches_camb(model_with_any_tilt, ns):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(camb.CAMBdata, "power_spectra_from_transfer", lambda *_: pytest.fail("CAMB was reached"))
        assert model_with_any_tilt.loglike([2.1, ns])[0] == -np.inf


def test_an_unphysical_point_in_an_inner_model_is_named(request):
    pipeline = fb.Model(small()).freeing(["nrun"])
    request.getfixturevalue("no_spectra")
    with pytest.raises(FisherBiasError, match="fails at the true point: nrun = 50 lies outside"):
        pipeline.require(np.array([2.1, 0.965, 50.0]), "the true point")


def test_camb_1_is_refused(monkeypatch):
    monkeypatch.setattr(camb, "__version__", "1.6.5")
    with pytest.raises(FisherBiasError, match=r"CAMB 1\.6\.5.*version 2 or later"):
        get_model(small())


class OtherCode(Theory):
    def get_allow_agnostic(self):
        return True

    def get_can_provide(self):
        densities = ["Omega_b", "Omega_cdm", "Omega_nu_massive"]
        return ["Pk_grid", "sigma8_z", "comoving_radial_distance", "Hubble", "omk", *densities]


@pytest.mark.parametrize("build", [fb.predict, get_model])
def test_a_theory_that_lacks_a_matter_density_is_refused_by_name(build):
    with pytest.raises(FisherBiasError, match="needs Ωm, and other does not give it"):
        build(small({"sigma8": "absent"}) | {"theory": {"other": OtherCode}})


class Lookalike(Toy):
    setup = neutral = truth = "somebody's own"


def test_other_likelihoods_attributes_and_types_are_their_own():
    info = toy(lambda a: [2 * a], [0.0], {"a": flat(0)})
    info["likelihood"]["toy"] |= {"external": Lookalike, "type": "BAO"}
    assert dict(fb.forecast(info).sigma) == pytest.approx({"a": 0.5})


class Positional(Likelihood):
    def logp(self, _derived=None, **values):
        first, second = (values[name] for name in self.input_params)
        return -((first / 0.1) ** 2 + (second / 2) ** 2) / 2


def test_a_likelihoods_own_list_of_parameters_keeps_its_order():
    like = {"external": Positional, "input_params": ["b", "a"]}
    forecast = fb.forecast({"likelihood": {"like": like}, "params": {"a": flat(0), "b": flat(0)}})
    assert dict(forecast.sigma) == pytest.approx({"a": 2, "b": 0.1}, rel=1e-3)


class Worried(Toy):
    def initialize(self):
        self.mpi_warning("my table is old")

    def logp(self, _derived=None, **values):
        self.log.warning("extrapolating")
        return super().logp(**values)


def test_a_likelihoods_warnings_are_shown_once_and_cobayas_errors_only_raised(capfd):
    info = toy(lambda a: [a], [0.0], {"a": flat(0)})
    info["likelihood"]["toy"]["external"] = Worried
    fb.forecast(info)
    with pytest.raises(FisherBiasError, match="nonsense"):
        fb.forecast(info | {"theory": {"camb": {"nonsense": 1}}})
    out, err = capfd.readouterr()
    assert (out, err.splitlines()) == ("", ["[toy] WARNING: my table is old", "[toy] WARNING: extrapolating"])


def test_workers_share_their_memory_of_warnings(capfd, monkeypatch):
    monkeypatch.setenv("FISHERBIAS_WORKERS", "2")
    log = logging.getLogger("theirs")
    with quietly():
        for _ in range(2):
            parallel_map(lambda index: log.warning("case %d", index % 2), range(8))
    assert sorted(capfd.readouterr().err.splitlines()) == [f"[theirs] WARNING: case {i}" for i in (0, 1)]


@pytest.mark.parametrize("theory", ["camb", "cobaya_fisherbias.Surrogate"])
def test_post_recomputes_a_mock_exactly_on_a_chain_with_derived_parameters(tmp_path, theory):
    info = small({"S8": {"derived": "lambda sigma8, omegam: sigma8 * (omegam / 0.3)**0.5"}, "ns": 0.965})
    info["theory"] = {theory: info["theory"]["camb"]}
    info["params"]["As_1e9"]["proposal"] = 0.02
    sampler = {"mcmc": {"max_samples": 5, "measure_speeds": False, "seed": 1}}
    cobaya.run(info | {"sampler": sampler, "output": str(tmp_path / "chain")})
    other = small({"ns": 0.965}, truth={"As_1e9": 2.4})
    steps = {"suffix": "other", "remove": {"likelihood": [TWO_POINT]}, "add": {"likelihood": other["likelihood"]}}
    rows = cobaya.run({"output": str(tmp_path / "chain"), "post": steps})[1].samples(combined=True).data
    exact = get_model(other)
    assert len(rows) > 1
    assert list(rows["chi2"]) == pytest.approx([-2 * exact.loglike([a])[0] for a in rows["As_1e9"]], abs=1e-3)


def test_feedback_is_not_applied_twice():
    info = quick({"HMCode_logT_AGN": 8.0}, baryons={"model": "hmcode"})
    info["theory"]["camb"]["extra_args"]["halofit_version"] = "mead2020_feedback"
    with pytest.raises(FisherBiasError, match="a second time"):
        fb.predict(info)
