"""What earlier releases saved still opens whole."""

import json
import shutil
from contextlib import nullcontext
from pathlib import Path

import cobaya
import getdist
import h5py
import numpy as np
import pytest
from support import TWO_POINT

import cobaya_fisherbias as fb
import yaml
from cobaya_fisherbias.inputs.loading import load_input
from cobaya_fisherbias.output.summaries import read_posterior
from cobaya_fisherbias.sampling.nested import NestedRun


@pytest.fixture(autouse=True, params=["0.1.0"])
def release(request, shared, tmp_path, monkeypatch):
    """Works in a copy of a release's files."""
    for path in (shared / "released" / request.param).iterdir():
        shutil.copyfile(path, tmp_path / path.name)
    monkeypatch.chdir(tmp_path)


def assert_kept(saved, loaded, where):
    """Every saved value is there still; later releases may add keys."""
    if isinstance(saved, dict):
        for key, value in saved.items():
            assert key in loaded, f"{where}: {key}"
            assert_kept(value, loaded[key], f"{where}: {key}")
    elif isinstance(saved, list):
        for old, new in zip(saved, loaded, strict=True):
            assert_kept(old, new, where)
    else:
        assert loaded == saved, where


@pytest.mark.parametrize("kind", ["predict", "forecast", "fit", "explain", "explore", "validate"])
def test_a_result_keeps_all_its_values(kind):
    saved = json.loads(Path(f"run.{kind}.json").read_text())
    result = fb.load_result(f"run.{kind}.json")
    envelope = ("format_version", "kind", "version", "fingerprint")
    assert_kept({key: value for key, value in saved.items() if key not in envelope}, result.to_dict(), kind)
    assert result.kind == kind
    assert result.headline() in str(result)


def test_the_mock_is_read_with_its_covariance():
    info, saved = load_input("input.yaml"), fb.load_result("run.predict.json")
    info["likelihood"][TWO_POINT] = {"data": "run.mock.fits", "k_max": 3}
    found = fb.predict(info)
    assert found.data == pytest.approx(saved.data, rel=1e-12, abs=0)
    assert found.sigma == pytest.approx(saved.sigma, rel=1e-12, abs=0)
    assert found.chi2 == pytest.approx(saved.chi2, abs=0.1)


@pytest.mark.parametrize(("prefix", "file"), [("nested", "nested.1.txt"), ("run.validate", "run.validate.txt")])
def test_a_chain_is_read_whole(prefix, file):
    table = np.loadtxt(file)
    mean = np.average(table[:, 2:4], axis=0, weights=table[:, 0])
    chain = read_posterior(prefix)
    assert len(chain.samples) == len(table)
    assert chain.marginal(["omegam", "sigma8"])[0] == pytest.approx(mean, rel=1e-9)
    assert getdist.loadMCSamples(f"./{prefix}", no_cache=True).getMeans()[:2] == pytest.approx(mean, rel=1e-9)


def test_the_covmat_starts_a_markov_chain():
    info = yaml.safe_load(Path("nested.yaml").read_text())
    info["sampler"] = {"mcmc": {"covmat": "run.forecast.covmat", "max_samples": 2, "measure_speeds": False}}
    proposal = cobaya.run(info, output=False)[1].proposer.get_covariance()
    assert proposal == pytest.approx(fb.load_result("run.forecast.json").marginal(["omegam", "sigma8"]))


def test_the_nested_run_resumes(monkeypatch):
    earlier, evaluated, evaluate = yaml.safe_load(Path("nested.logZ").read_text()), [], NestedRun.evaluate
    monkeypatch.setattr(NestedRun, "evaluate", lambda self, unit: evaluated.extend(unit) or evaluate(self, unit))
    assert cobaya.run("nested.yaml", resume=True)[1].products()["logZ"] == pytest.approx(earlier["logZ"], abs=1e-9)
    assert len(evaluated) < 10
    more = {"sampler": {"cobaya_fisherbias.Nautilus": {"n_eff": 2000}}}
    products = cobaya.run("nested.yaml", resume=True, override=more)[1].products()
    assert products["effective_samples"] >= 2000 > earlier["effective_samples"]
    assert products["logZ"] == pytest.approx(np.log(2 * np.pi * 0.008**2 / 0.24), abs=3 * products["logZstd"])
    assert len(cobaya.load_samples("nested")[0]) == len(products["sample"])


@pytest.mark.parametrize(("change", "resumes"), [(0.05, True), (0.5, False)])
def test_a_checkpoint_from_the_surrogate_resumes_if_its_likelihood_is_reproduced(change, resumes):
    """Its fingerprint is of another release, and the surrogate is trained anew, so ln L differs a little."""
    with h5py.File("nested.nautilus.hdf5", "r+") as file:
        file["fisherbias"].attrs["fingerprint"] = "of 0.1.0"
        file["fisherbias/values"][:] += change
    model = cobaya.get_model(yaml.safe_load(Path("nested.yaml").read_text()) | {"output": None})
    run = NestedRun(fb.Model.of_run(model), None, seed=0)
    run._fingerprint, run._resume_from = "of today", Path("nested.nautilus.hdf5")
    with nullcontext() if resumes else pytest.raises(fb.FisherBiasError, match="cannot be resumed"):
        run._check_checkpoint()
