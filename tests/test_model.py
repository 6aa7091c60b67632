"""`Model`: named values, batches, derivatives, labelled output, and pools."""

import doctest
import importlib
import multiprocessing
import os
import re
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import cobaya
import numpy as np
import pytest
from cobaya.model import Model as CobayaModel
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, TWO_POINT, delta_chi2, example, flat, normal, quick, toy

import cobaya_fisherbias as fb
from cobaya_fisherbias import FisherBiasError
from cobaya_fisherbias.likelihood.terms import Term
from cobaya_fisherbias.surrogate.memory import forget

SMALL = {"preset": "lsst_y1", "source": {"bins": 2}, "ell": {"min": 50, "max": 2000, "bins": 6}}


@pytest.fixture(scope="module")
def model():
    return fb.Model(quick({"dz_1": normal(0, 0.01), "A_IA": 0.5, "m_2": "lambda dz_1: 2 * dz_1"}, survey=SMALL))


def test_the_model_is_what_cobaya_evaluates(model):
    theirs = cobaya.get_model(model.input)
    values = {"As_1e9": 2.3, "ns": 0.95, "dz_1": 0.02}
    residual = model(**values) - model.data
    assert residual @ np.linalg.solve(model.covariance, residual) == pytest.approx(-2 * theirs.loglike(values)[0])
    assert model(**values) == pytest.approx(theirs.likelihood[TWO_POINT].get_model_vector(), rel=1e-12, abs=0)
    assert np.array_equal(fb.Model(theirs)(**values), model(**values))
    assert model.names == ("As_1e9", "ns", "dz_1")
    assert model.fiducial == {"As_1e9": 2.1, "ns": 0.965, "dz_1": 0}
    assert {len(column) for column in model.points.values()} == {18}


@pytest.mark.parametrize(
    "values", [{"A_IA": 1.0}, {"m_2": 0.1}, {"A2_IA": 0.5}, {"H0": 70.0}, {"w": -0.9}, {"nrun": 0.02}]
)
def test_a_value_acts_as_it_would_in_the_input_and_is_then_forgotten(model, values):
    before = model()
    edited = fb.Model(model.input | {"params": model.input["params"] | values})
    assert (
        delta_chi2(model.whiten, model(**values), edited()) < 1e-10 < delta_chi2(model.whiten, model(**values), before)
    )
    # A cosmology that has not been seen before must not inherit the value.
    fresh = {"ombh2": 0.022 + 1e-5 * len(str(values))}
    assert delta_chi2(model.whiten, model(**fresh), fb.Model(model.input)(**fresh)) < 1e-10


def test_a_batch_holds_its_points_in_order_and_nan_where_one_fails(model):
    values = {"ns": [0.96, 0.97, 0.96, 0.97, 5.0], "stretch_1": np.array([1, 1.1, -1, 0.9, 1]), "A_IA": 0.2}
    batch = model(**values)
    assert np.isnan(batch).all(axis=1).tolist() == [False, False, True, False, True]
    for row in (0, 1, 3):
        single = model(ns=values["ns"][row], stretch_1=values["stretch_1"][row], A_IA=0.2)
        assert batch[row] == pytest.approx(single, rel=1e-12, abs=0)
    assert model(dz_1=[0.0]).shape == (1, 18)
    assert model(dz_1=[]).shape == (0, 18)


def test_workers_return_a_large_batch_in_order(monkeypatch):
    model = fb.Model(toy(lambda a, b: [a, a * b], [0, 0], {"a": flat(0), "b": flat(0)}))
    a, b = np.random.default_rng(0).normal(size=(2, 400))
    monkeypatch.setenv("FISHERBIAS_WORKERS", "2")
    assert np.array_equal(model(a=a, b=b), np.column_stack([a, a * b]))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"A_ia": 1}, "Did you mean 'A_IA'"),
        ({"dz_3": 0.1}, "'dz_3' is not known"),
        ({"sigma8": 0.8}, "derived parameter"),
        ({"As_1e9": 2.0, "As": 2e-9}, "As_1e9 has no effect"),
        ({"HMCode_logT_AGN": 8}, "mead2020_feedback"),
        ({"wa": -0.3}, "dark_energy_model: ppf"),
        ({"H0": 0.7}, "physical range"),
        ({"stretch_1": 0}, "stretch_1 = 0"),
        ({"ns": "1"}, "expected a finite number"),
        ({"ns": np.nan}, "expected a finite number"),
        ({"ns": [[1.0]]}, r"shape \(1, 1\)"),
        ({"ns": [1, 1], "A_IA": [0, 0, 0]}, "2 for ns and 3 for A_IA"),
    ],
)
def test_mistakes_get_a_message(model, values, message):
    with pytest.raises(FisherBiasError, match=message):
        model(**values)


def test_the_nuisance_jacobian_of_dc1s_layout_equals_finite_differences():
    model = fb.Model("roman_fourier")
    names = [name for name in model.names if re.match(r"(b|dz|m)_|.*_IA", name)]
    jacobian = model.jacobian(names)
    assert jacobian.shape == (len(model.data), 26)
    for name, column in zip(names, jacobian.T, strict=True):
        up, down = (model(**{name: model.fiducial[name] + step}) for step in (1e-5, -1e-5))
        assert np.linalg.norm(model.whiten(column - (up - down) / 2e-5)) < 1e-5 * np.linalg.norm(model.whiten(column))


def test_the_jacobian_gives_the_forecasts_errors():
    model = fb.Model("lsst_y1_ia")
    forecast, jacobian = fb.forecast(example("lsst_y1_ia")), model.jacobian(A_IA=0.05)
    sigma = np.sqrt(np.linalg.inv(jacobian.T @ np.linalg.solve(model.covariance, jacobian)).diagonal())
    assert sigma == pytest.approx([forecast.unbounded["sigma"][name] for name in model.names], rel=0.01)


def test_the_jacobians_columns_keep_their_order_between_theory_and_nuisance(model):
    names = ["A_IA", "ns", "m_2", "As_1e9", "dz_1"]
    one_by_one = np.hstack([model.jacobian([name]) for name in names])
    assert model.jacobian(names) == pytest.approx(one_by_one, rel=1e-6, abs=1e-18)
    assert model.jacobian([]).shape == (len(model.data), 0)


@given(st.lists(st.tuples(*[st.sampled_from([0.0, 0.5, 2.0])] * 4), min_size=2, max_size=6))
def test_each_point_of_a_batch_gets_its_own_lambdas_and_offsets(rows):
    params = {"a": flat(0), "b": flat(0), "free": flat(0), "c": "lambda a: a + 1"}
    model = fb.Model(toy(lambda a, b, c, free: [a, b, c, free], [0] * 4, params))
    found = model.extended([Term("shift", ("b", "c"))]).evaluate(np.array(rows)).vectors
    assert found.tolist() == [[a, b + shift, a + 1 + shift, free] for a, b, free, shift in rows]


def test_the_jacobian_at_a_bound_and_in_parameters_that_are_not_sampled():
    params = {"a": {"prior": {"min": 0, "max": 1}, "ref": 0}, "b": 2.0, "c": "lambda a: a + 1"}
    model = fb.Model(toy(lambda a, b, c: [np.exp(a) if a >= 0 else np.nan, b * c**2], [0, 0], params))
    assert model.jacobian() == pytest.approx(np.array([[1], [4]]), rel=1e-6)
    assert model.jacobian(["b", "a"], a=0.5) == pytest.approx(np.array([[0, np.exp(0.5)], [2.25, 6]]), rel=1e-6)
    # A column for `c` must not cut `a` off from it.
    assert model.jacobian(["a", "c"]) == pytest.approx(np.array([[1, 0], [4, 4]]), rel=1e-6)


def test_arrays_give_the_spectra_of_the_same_table_in_a_file(tmp_path):
    z = np.linspace(0, 3, 301)
    n = np.array([np.exp(-0.5 * ((z - mean) / 0.15) ** 2) for mean in (0.6, 1.0, 1.5)])
    np.savetxt(tmp_path / "nz.txt", np.column_stack([z, n.T]), header="z_mid bin1 bin2 bin3")
    from_file = fb.Model("roman_fourier", nz=str(tmp_path / "nz.txt"))
    model = fb.Model("roman_fourier", nz=(z, n))
    assert [name for name in model.names if name.startswith("b_")] == ["b_1", "b_2", "b_3"]
    spectra, points = model.spectra(), from_file.points
    assert len(spectra) == 6 + 9 + 3
    rows = (points["statistic"] == "ggl") & (points["bin1"] == 1) & (points["bin2"] == 3)
    assert spectra["ggl", 1, 3].to_numpy() == pytest.approx(from_file()[rows], rel=1e-9, abs=0)
    assert spectra["ggl", 1, 3].index.tolist() == points["scale"][rows].tolist()
    moved = model.nz(dz_2=0.1)["source", 2]
    assert moved.to_numpy() == pytest.approx(
        np.exp(-0.5 * ((moved.index - 1.1) / 0.15) ** 2) / 0.15 / (2 * np.pi) ** 0.5, abs=1e-3
    )
    assert len(fb.predict(model).theory) == len(model.data)


@pytest.mark.parametrize(
    ("source", "nz", "message"),
    [
        ("lsst_y1_AI", None, "Did you mean 'lsst_y1_ia'"),
        ("lsst_y1_ia", (np.arange(5), np.ones((2, 4))), r"shapes \(5,\) and \(2, 4\)"),
        ("lsst_y1_ia", np.ones((10, 3)), "a pair"),
        ("lsst_y1_ia", ([3, 2, 1], [1, 2, 1]), "must rise"),
    ],
)
def test_a_faulty_source_gets_a_message(source, nz, message):
    with pytest.raises(FisherBiasError, match=message):
        fb.Model(source, nz=nz)


class Counting:
    def __init__(self, pool):
        self.pool, self.tasks = pool, 0

    def map(self, function, items):
        self.tasks += len(items)
        return self.pool.map(function, items)


@pytest.mark.parametrize("kind", ["spawned", "threads"])
def test_a_callers_pool_does_the_theorys_work_and_nothing_is_forked(kind, monkeypatch):
    info = quick({"omch2": flat(0.12, 0.08), "H0": lambda omch2: 55 + 100 * omch2}, survey=SMALL, truth={"A2_IA": 0.5})
    expected = fb.explain(info, systematic="A2_IA").candidates[0]
    monkeypatch.setenv("FISHERBIAS_WORKERS", "2")
    monkeypatch.setattr(os, "fork", lambda: pytest.fail("a process was forked"))
    forget()
    with (
        ThreadPoolExecutor(2)
        if kind == "threads"
        else ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as workers
    ):
        found = fb.explain(fb.Model(info, pool=(pool := Counting(workers))), systematic="A2_IA").candidates[0]
    assert pool.tasks >= 2  # the runs that check the surrogate
    assert found.value["A2_IA"] == pytest.approx(expected.value["A2_IA"], abs=0.01 * expected.error["A2_IA"])


@pytest.mark.parametrize(
    ("truth", "models"), [({"A_IA": 0.3}, 1), ({"extra_args": {"halofit_version": "mead2020"}}, 2)]
)
def test_explain_builds_at_most_two_cobaya_models(monkeypatch, truth, models):
    built, build = [], CobayaModel.__init__
    monkeypatch.setattr(CobayaModel, "__init__", lambda *a, **k: built.append(1) or build(*a, **k))
    assert len(fb.explain(quick(survey=SMALL, truth=truth)).candidates) == 10
    assert len(built) == models


def test_the_linear_column_of_explain_inverts_the_forecasts_bias():
    info = quick({"m_1": normal(0, 0.01), "dz_2": normal(0, 0.01)}, survey=SMALL)
    forecast = fb.forecast(info, true_values={"A_IA": 0.6})
    shift = {name: forecast.bias[name] for name in ("As_1e9", "ns")}
    (found,) = fb.explain(info, shift=shift, systematic="A_IA").candidates
    # The column's derivatives are at the exact answer, and the forecast's at 0.6, so the forecast is repeated there.
    exact = found.value["A_IA"]
    again = fb.forecast(info, true_values={"A_IA": exact})
    for name in shift:
        assert found.linear_by_parameter[name]["A_IA"] == pytest.approx(
            shift[name] / again.bias[name] * exact, rel=0.01
        )


def test_the_manuals_page_runs():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(encoding="utf-8"), re.DOTALL)
    names = {"__name__": "page"}
    exec("\n".join(blocks), names)
    assert names["batch"].shape == (500, len(names["vector"]))
    assert np.all(np.linalg.eigvalsh(names["fisher"] / np.sqrt(np.outer(*[names["fisher"].diagonal()] * 2))) > 0)
    assert len(names["spectra"]) == 6


@pytest.mark.parametrize("name", sorted(set(fb.__all__)))
def test_each_public_name_has_an_example_that_holds(name):
    public = getattr(fb, name)
    assert "Example:" in public.__doc__
    (test, *_) = doctest.DocTestFinder().find(public, globs=dict(vars(importlib.import_module(public.__module__))))
    assert doctest.DocTestRunner().run(test).failed == 0


def test_the_jacobian_in_a_parameter_that_a_lambda_defines(model):
    scaled = model.jacobian(["As"])[:, 0] * 1e-9
    assert scaled == pytest.approx(model.jacobian(["As_1e9"])[:, 0], rel=1e-4)


def test_a_command_uses_the_model_that_it_is_given_and_leaves_it_as_it_was(tmp_path, monkeypatch):
    z = np.linspace(0, 3, 100)
    n = np.array([z**2 * np.exp(-((z / z0) ** 1.5)) for z0 in (0.3, 0.6)])
    np.savetxt(tmp_path / "nz.txt", np.column_stack([z, n.T]))
    monkeypatch.chdir(tmp_path)
    info = quick({"omch2": flat(0.12, 0.02)}, truth={"A_IA": 0.3})
    expected, models = fb.forecast(fb.Model(info, nz=(z, n))), [fb.Model(info, nz=nz) for nz in ((z, n), "nz.txt")]
    n[0] = n[1]
    (tmp_path / "nz.txt").unlink()
    for model in models:
        assert dict(fb.forecast(model).sigma) == pytest.approx(dict(expected.sigma), rel=1e-6)
    before = model(omch2=0.125)
    assert fb.explain(model, systematic="A_IA").candidates[0].value["A_IA"] == pytest.approx(0.3, abs=0.01)
    assert model(omch2=0.125) == pytest.approx(before, rel=1e-9)
    with pytest.raises(FisherBiasError, match="derived from another"):
        fb.forecast(model.freeing(["A_IA"]))


def test_a_shared_parameters_column_is_the_same_beside_a_surveys_own():
    info = quick({"A_IA": 1})
    survey = info["likelihood"].pop(TWO_POINT) | {"class": TWO_POINT}
    info["likelihood"] = {name: survey | {"input_params_prefix": f"{name}_"} for name in ("des", "kids")}
    model, names = fb.Model(info), ["kids_eta_IA", "eta_IA"]
    together, apart = model.jacobian(names), np.hstack([model.jacobian([name]) for name in names])
    assert np.all(apart[:, 1] != 0)
    assert together == pytest.approx(apart, rel=1e-6, abs=1e-20)


def test_what_has_no_effect_is_refused_or_shown():
    z = np.linspace(0, 3, 100)
    with pytest.raises(FisherBiasError, match="got lens bins"):
        fb.Model("lsst_y1_ia", nz={"lens": (z, np.exp(-((z[None] - 1) ** 2) / 0.1))})
    assert "Note: " in repr(fb.Model(quick(cuts=[{"max": 1e5}])))
