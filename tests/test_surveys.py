"""Several surveys in one input."""

import numpy as np
import pytest
from cobaya import get_model
from support import TWO_POINT, delta_chi2, evaluated, flat, normal, quick

import cobaya_fisherbias as fb
from cobaya_fisherbias import FisherBiasError

ELL = {"min": 100, "max": 1000, "bins": 4}
# The two differ in their redshift grids and in their reach in k.
SURVEYS = {
    "des": {"survey": {"preset": "lsst_y1", "source": {"bins": 2}, "ell": ELL, "area_deg2": 4000}, "k_max": 3},
    "kids": {
        "survey": {"preset": "lsst_y1", "source": {"edges": [0.2, 0.6, 1.0]}, "ell": ELL, "area_deg2": 1000},
        "k_max": 2,
    },
}
LENSES = {"probes": None, "limber": True, "survey": SURVEYS["des"]["survey"] | {"lens": {"edges": [0.2, 0.5]}}}


def surveys(params=None, *, only=SURVEYS, **options):
    """An input with prefixed surveys; `des=` and `kids=` replace their options."""
    info = quick(params)
    info["theory"]["camb"]["extra_args"]["kmax"] = 3
    common = {"class": TWO_POINT, "probes": ["shear"]}
    info["likelihood"] = {
        name: common | {"input_params_prefix": f"{name}_"} | SURVEYS[name] | options.get(name, {}) for name in only
    }
    return info


def vectors(info):
    analysis, vector = evaluated(info)
    return {name: vector[rows] for name, rows in analysis.joint.slices.items()}


@pytest.mark.parametrize(("moved", "other"), [("des", "kids"), ("kids", "des")])
def test_each_calibration_moves_its_own_survey_only(moved, other):
    analysis, _ = evaluated(surveys())
    before, after = vectors(surveys()), vectors(surveys({f"{moved}_m_1": 0.1}))
    layout = analysis.joint.surveys[moved].setup.dataset.layout
    factor = 1.1 ** ((layout.first == 0).astype(int) + (layout.second == 0))
    assert after[moved] == pytest.approx(factor * before[moved], rel=1e-12, abs=0)
    assert np.array_equal(after[other], before[other])


def test_the_fisher_matrices_of_surveys_without_shared_nuisances_add():
    params = {name: {f"{name}_m_1": normal(0, 0.02), f"{name}_A_IA": flat(0.5, 5)} for name in SURVEYS}
    joint = fb.forecast(surveys(params["des"] | params["kids"])).fisher
    total = np.zeros((6, 6))
    for name in SURVEYS:
        alone = fb.forecast(surveys(params[name], only=[name])).fisher
        rows = [joint["names"].index(each) for each in alone["names"]]
        total[np.ix_(rows, rows)] += alone["matrix"]
    scale = np.sqrt(np.outer(total.diagonal(), total.diagonal()))
    assert np.abs((joint["matrix"] - total) / scale).max() < 1e-3


def test_a_plain_alignment_is_shared_by_the_surveys_without_their_own():
    info = surveys({"A_IA": 1, "kids_A_IA": 2, "eta_IA": 0.5})
    spelt_out = surveys({"des_A_IA": 1, "kids_A_IA": 2, "des_eta_IA": 0.5, "kids_eta_IA": 0.5})
    analysis, vector = evaluated(info)
    assert np.array_equal(vector, evaluated(spelt_out)[1])
    des, kids = analysis.surveys.values()
    assert [des.parameter_for(name) for name in ("A_IA", "A2_IA", "m_1")] == ["A_IA", "des_A2_IA", "des_m_1"]
    assert [kids.parameter_for(name) for name in ("A_IA", "HMCode_logT_AGN")] == ["kids_A_IA", "HMCode_logT_AGN"]


@pytest.mark.parametrize("shared", [0.7, flat(0.7, 5)])
def test_a_freed_alignment_starts_from_the_shared_value(shared):
    analysis, vector = evaluated(surveys({"A_IA": shared}))
    pipeline = analysis.freeing(["des_A_IA"])
    moved = pipeline.centre + 0.2 * np.eye(len(pipeline.centre))[-1]
    at_centre, at_moved = pipeline.evaluate(np.array([pipeline.centre, moved])).vectors
    assert delta_chi2(analysis.whiten, at_centre, vector) < 1e-20
    assert delta_chi2(analysis.whiten, at_moved, evaluated(surveys({"A_IA": 0.7, "des_A_IA": 0.9}))[1]) < 1e-12
    forecast = fb.forecast(surveys({"A_IA": shared}), true_values={"des_A_IA": 0.9})
    assert forecast.offsets["des_A_IA"] == pytest.approx(-0.2)


def test_a_truth_given_on_one_mock_holds_for_both():
    info = surveys(kids={"truth": {"As_1e9": 2.2, "A_IA": 0.02, "kids_m_1": 0.01}})
    direct = surveys({"A_IA": 0.02, "kids_m_1": 0.01})
    direct["params"]["As_1e9"]["ref"] = 2.2
    assert np.array_equal(fb.predict(info).data, fb.predict(direct).theory)
    forecast, fit = fb.forecast(info), fb.fit(info)
    for name in forecast.sampled:
        assert forecast.centre[name] == pytest.approx(fit.best_fit[name], abs=0.05 * forecast.sigma[name])


def test_baryons_biases_and_one_loop_terms_take_the_prefix_under_cobaya():
    hmcode = {"baryons": {"model": "hmcode"}}
    params = {"des_b_1": 1.5, "des_b2_1": 0.3, "HMCode_logT_AGN": 7.6, "kids_HMCode_logT_AGN": 8.2}
    model = get_model(surveys(params, des=LENSES | hmcode, kids=hmcode))
    assert model.loglike([2.1, 0.965])[0] == pytest.approx(0, abs=1e-9)
    for name, own, options in (
        ("des", {"b_1": 1.5, "b2_1": 0.3, "HMCode_logT_AGN": 7.6}, LENSES),
        ("kids", {"HMCode_logT_AGN": 8.2}, {}),
    ):
        plain = {name: options | hmcode | {"input_params_prefix": None}}
        analysis, alone = evaluated(surveys(own, only=[name], **plain))
        assert delta_chi2(analysis.whiten, model.likelihood[name].get_model_vector(), alone) < 0.01


NONE = {"input_params_prefix": None}


@pytest.mark.parametrize("build", [fb.Model, get_model])
@pytest.mark.parametrize(
    ("params", "options", "message"),
    [
        ({"m_1": 0.01}, {"des": NONE, "kids": NONE}, "m_1 would act on both des and kids.*input_params_prefix"),
        ({"m_1": 0.01}, {}, "input_params_prefix.*write des_m_1 or kids_m_1"),
        ({}, {"kids": {"input_params_prefix": "des_"}}, "neither starts the other"),
        ({}, {"kids": {"input_params_prefix": "des_y1_"}}, "neither starts the other"),
        ({}, {"kids": {"input_params_prefix": ""}}, "expected the start of a name"),
        ({"des_dz1": 0.01}, {}, "Did you mean 'des_dz_1'"),
        ({"A_IA": 1, "des_A_IA": 1, "kids_A_IA": 1}, {}, "A_IA has no effect, because des_A_IA and kids_A_IA"),
        ({}, {"des": LENSES}, "des_b_1 is missing"),
        ({}, {"des": {"truth": {"m_1": 0.01}}, "kids": NONE}, "write des_m_1"),
        ({}, {"des": {"truth": {"ns": 0.9}}, "kids": {"truth": {"ns": 1.0}}}, "one universe"),
    ],
)
def test_parameters_that_do_not_name_their_survey_are_refused(build, params, options, message):
    with pytest.raises(Exception, match=message) as caught:
        build(surveys(params, **options))
    assert isinstance(caught.value, FisherBiasError)


def test_a_true_calibration_that_would_reach_both_surveys_is_refused():
    with pytest.raises(FisherBiasError, match="m_1 would act on both"):
        fb.forecast(surveys(des=NONE, kids=NONE), true_values={"m_1": 0.01})
