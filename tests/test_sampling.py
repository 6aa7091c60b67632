"""Nautilus, the surrogate and `validate`."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import cobaya
import getdist
import h5py
import numpy as np
import pytest
from cobaya.log import LoggedError
from scipy import stats
from support import TWO_POINT, flat, quick, run, toy

import cobaya_fisherbias as fb
import yaml

NAUTILUS, SURROGATE = "cobaya_fisherbias.Nautilus", "cobaya_fisherbias.Surrogate"
LIKELIHOOD = "lambda x, y: -0.5 * ((x - 0.3)**2 + (y + 0.2)**2) / 0.2**2 - np.log(2 * np.pi * 0.2**2)"
BOX, UNIT = {"prior": {"min": -2, "max": 2}}, {"prior": {"dist": "norm", "loc": 0, "scale": 1}}


def gaussian(params=BOX, likelihood=LIKELIHOOD, **options):
    return {
        "likelihood": {"toy": likelihood},
        "params": {"x": dict(params), "y": dict(params), "total": {"derived": "lambda x, y: x + y"}},
        "sampler": {NAUTILUS: {"n_live": 300, "n_networks": 1, "n_eff": 3000, "seed": 1, **options}},
    }


def normal_evidence(sigma):
    return stats.norm(0, np.hypot(sigma, 0.2)).logpdf([0.3, -0.2]).sum()


@pytest.mark.parametrize(
    ("info", "expected"),
    [
        (gaussian(), -np.log(16)),
        (gaussian(guided=True), -np.log(16)),
        (gaussian(UNIT), normal_evidence(1)),
        (
            gaussian() | {"prior": {"unnormalised": "lambda x, y: 7 - 0.5 * (x**2 + y**2) / 0.4**2"}},
            normal_evidence(0.4),
        ),
        (gaussian() | {"prior": {"narrow": "lambda x, y: -0.5 * (x**2 + y**2) / 0.01**2"}}, normal_evidence(0.01)),
        (
            gaussian(likelihood="lambda x: -0.5 * x**2 / 0.01") | {"params": {"x": BOX}},
            np.log(0.1 * (2 * np.pi) ** 0.5 / 4),
        ),
    ],
    ids=["uniform", "guided", "normal", "external", "narrow external", "one parameter"],
)
def test_the_evidence_of_analytic_problems(info, expected):
    products = cobaya.run(info)[1].products()
    assert products["logZ"] == pytest.approx(expected, abs=3 * products["logZstd"])
    assert products["logZstd"] < 0.03


def test_guided_sampling_of_a_curved_posterior():
    info = gaussian(likelihood="lambda x, y: -0.5 * (x**2 + (y - x**2)**2 / 0.1**2)", guided=True, n_eff=5000)
    info["params"] |= {"x": flat(0.5, 8), "y": {"prior": {"min": -5, "max": 60}, "ref": 1}}
    products = cobaya.run(info)[1].products()
    assert products["logZ"] == pytest.approx(np.log(2 * np.pi * 0.1 / (16 * 65)), abs=3 * products["logZstd"])
    assert products["sample"].mean() == pytest.approx([0, 1], abs=0.1)


def test_the_output_is_read_whole_by_getdist_cobaya_and_post(tmp_path):
    prefix = str(tmp_path / "toy")
    sample = cobaya.run(gaussian(), output=prefix)[1].samples()
    loaded = getdist.loadMCSamples(prefix, no_cache=True)
    assert loaded.sampler == "nested"
    assert loaded.mean("total") == pytest.approx(np.average(sample["total"], weights=sample["weight"]), abs=1e-7)
    assert loaded.mean("total") == pytest.approx(0.1, abs=0.02)
    assert len(cobaya.load_samples(prefix)[0]) == len(sample)
    tilted = cobaya.post(
        {"output": prefix, "post": {"suffix": "tilt", "add": {"likelihood": {"tilt": "lambda x: x"}}}}
    )[1]
    assert tilted.samples(combined=True).mean()[0] == pytest.approx(0.34, abs=0.02)


def test_the_share_that_the_likelihood_rejects_is_reported():
    products = cobaya.run(gaussian(likelihood=LIKELIHOOD + " if x > -1 else -np.inf"))[1].products()
    assert products["rejected_share"] == pytest.approx(0.25, abs=0.05)


def contents(folder, pattern="*"):
    return {path.name: path.read_bytes() for path in folder.glob(pattern)}


def short_chain(prefix, likelihood=LIKELIHOOD, **options):
    return gaussian(likelihood=likelihood, n_live=100, n_networks=0, n_eff=300, **options) | {"output": str(prefix)}


def test_best_fit_runs_beside_a_chain_and_leaves_it_untouched(tmp_path):
    info = short_chain(tmp_path / "toy")
    cobaya.run(info)
    chain = contents(tmp_path)
    fit_files = {f"toy.fit.{suffix}" for suffix in ("json", "covmat", "input.yaml", "updated.yaml")}
    for options, flags, point in (
        ({}, {}, "toy.minimum.txt"),
        ({}, {}, "toy.minimum.txt"),
        ({"maximise": "likelihood"}, {"force": True}, "toy.bestfit.txt"),
        ({"force": True}, {"resume": True}, "toy.minimum.txt"),
    ):
        cobaya.run(info | {"sampler": {"cobaya_fisherbias.BestFit": options}}, **flags)
        assert np.loadtxt(tmp_path / point)[2:4] == pytest.approx([0.3, -0.2], abs=0.002)
        assert contents(tmp_path).items() >= chain.items()
        assert set(contents(tmp_path)) == {*chain, *fit_files, point}
    before = contents(tmp_path)
    with pytest.raises(LoggedError, match="other inputs"):
        cobaya.run(info | {"sampler": {"cobaya_fisherbias.BestFit": {"max_iterations": 9}}})
    assert contents(tmp_path) == before
    fb.fit(info, force=True)
    assert contents(tmp_path).items() >= chain.items()
    assert set(contents(tmp_path)) - set(chain) == {"toy.fit.json", "toy.fit.covmat", "toy.fit.png"}


def test_best_fit_says_how_to_get_back_what_force_deletes_of_a_markov_chain(tmp_path, caplog):
    info = gaussian() | {"output": f"{tmp_path}/", "sampler": {"mcmc": {"max_samples": 20, "measure_speeds": False}}}
    cobaya.run(info)
    chain, fit = contents(tmp_path), info | {"sampler": {"cobaya_fisherbias.BestFit": None}}
    cobaya.run(fit)
    assert contents(tmp_path).items() >= chain.items()
    assert (tmp_path / "fit.json").exists()
    cobaya.run(fit, force=True)
    assert "run the chain's own input without --force" in caplog.text
    with pytest.raises(LoggedError, match="Delete the previous output"):
        cobaya.run(info)
    assert len(cobaya.load_samples(f"{tmp_path}/")[0]) == 20


def test_a_finished_chain_stays_until_its_successor_is_finished(tmp_path):
    prefix, moved = tmp_path / "toy", LIKELIHOOD.replace("x - 0.3", "x - 1")
    cobaya.run(short_chain(prefix))
    before = contents(tmp_path)
    for info, flags, message in (
        (short_chain(prefix, seed=2), {}, "Delete the previous output"),
        (short_chain(prefix, moved), {"resume": True}, "not compatible"),
        (short_chain(prefix, moved, n_like_max=300), {"force": True}, "Stopped unfinished"),
    ):
        with pytest.raises(LoggedError, match=message):
            cobaya.run(info, **flags)
        assert contents(tmp_path, "toy.*") == before
    cobaya.run(short_chain(prefix, moved), resume=True)
    assert set(contents(tmp_path)) == set(before)
    assert "x - 1" in (tmp_path / "toy.updated.yaml").read_text()
    assert cobaya.load_samples(str(prefix))[0].mean()[0] == pytest.approx(1, abs=0.05)


def test_a_checkpoint_that_does_not_fit_on_the_disk_is_an_error_and_no_crash(tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))"
    code = f"import cobaya; {limit}; cobaya.run({short_chain(tmp_path / 'toy')}, no_mpi=True)"
    done = run("python", "-B", "-c", code)
    assert done.returncode == 1
    assert "toy.nautilus.hdf5': File too large" in done.stdout


def test_force_does_not_delete_an_input_that_is_named_like_a_chain(tmp_path):
    (mask := tmp_path / "toy_1.txt").write_text("1 1")
    info = quick(mask=str(mask)) | {"sampler": {NAUTILUS: None}, "output": str(tmp_path / "toy")}
    with pytest.raises(LoggedError, match="is an input"):
        cobaya.run(info, force=True)
    assert mask.read_text() == "1 1"


def slow_input(tmp_path):
    (tmp_path / "mean.txt").write_text("0.3")
    mean = f"float(open('{tmp_path}/mean.txt').read())"
    likelihood = f"lambda x, y: __import__('time').sleep(3e-4) or -0.5 * ((x - {mean})**2 + y**2) / 0.04"
    (path := tmp_path / "slow.yaml").write_text(
        yaml.safe_dump(
            gaussian(likelihood=likelihood, checkpoint_every=0.2, n_eff=8000) | {"output": str(tmp_path / "slow")}
        )
    )
    return path


def children(pid):
    return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()


def alive(pid):
    status = Path(f"/proc/{pid}/stat")
    return status.exists() and status.read_text().split()[2] != "Z"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_killed_run_leaves_no_workers_and_resumes_only_with_the_same_inputs(tmp_path):
    path, checkpoint = slow_input(tmp_path), tmp_path / "slow.nautilus.hdf5"
    command = [str(Path(sys.executable).with_name("cobaya-run")), str(path)]
    with subprocess.Popen(command, env=os.environ | {"FISHERBIAS_WORKERS": "2"}, stdout=subprocess.DEVNULL) as process:
        while not checkpoint.exists():
            assert process.poll() is None
            time.sleep(0.05)
        time.sleep(0.7)
        workers = children(process.pid)
        process.send_signal(signal.SIGKILL)
    for _ in range(100):
        time.sleep(0.1 * any(map(alive, workers)))
    assert len(workers) == 2
    assert not any(map(alive, workers))
    with h5py.File(checkpoint) as file:
        first = np.array(file["sampler/points_0"])
    for lock in tmp_path.glob("*.locked"):
        lock.unlink()
    (tmp_path / "mean.txt").write_text("0.31")
    with pytest.raises(LoggedError, match="other data, priors or settings"):
        cobaya.run(str(path), resume=True)
    (tmp_path / "mean.txt").write_text("0.3")
    with pytest.raises(LoggedError, match="not compatible"):
        cobaya.run(str(path), resume=True, override={"params": {"x": {"prior": {"min": -3, "max": 2}}}})
    products = cobaya.run(str(path), resume=True, override={"sampler": {NAUTILUS: {"n_eff": 2000}}})[1].products()
    assert products["logZ"] == pytest.approx(np.log(2 * np.pi * 0.04 / 16), abs=3 * products["logZstd"])
    with h5py.File(checkpoint) as file:
        # Later bounds take points from the first shell, however far the killed run had come.
        assert np.isin(file["sampler/points_0"][:5], first).all()


def on_surrogate(info, **options):
    return info | {"theory": {SURROGATE: {**info["theory"]["camb"], **options}}}


def with_one_slow_parameter(**options):
    return quick({"omch2": {"prior": {"min": 0.05, "max": 0.25}, "ref": 0.12}}, **options)


def test_two_mpi_ranks_agree_with_one(tmp_path):
    pytest.importorskip("mpi4py")
    if not Path(sys.executable).with_name("mpirun").exists():
        pytest.skip("PyPI's mpich is not installed")
    info = on_surrogate(with_one_slow_parameter(truth={"A_IA": 0.1}), output=str(tmp_path / "two"))
    info["theory"]["cobaya_fisherbias.Fisher"] = {"output": str(tmp_path / "two")}
    info["sampler"] = {NAUTILUS: {"n_live": 300, "n_networks": 1, "n_eff": 2000, "seed": 1}}
    (path := tmp_path / "ranks.yaml").write_text(yaml.safe_dump(info, sort_keys=False))
    done = run("mpirun", "-n", 2, Path(sys.executable).with_name("cobaya-run"), path, "-o", tmp_path / "two")
    assert done.returncode == 0, done.stdout + done.stderr
    # One rank trains anew on the same runs, and then loads the training that the two have saved.
    alone = {name: given | {"output": None} for name, given in info["theory"].items()}
    forecast = cobaya.get_model(info | {"theory": alone}).theory["cobaya_fisherbias.Fisher"].get_forecast()
    assert dict(fb.load_result(tmp_path / "two.forecast.json").bias) == pytest.approx(dict(forecast.bias), rel=1e-6)
    del info["theory"]["cobaya_fisherbias.Fisher"]
    one, two = cobaya.run(info)[1].products(), cobaya.load_samples(str(tmp_path / "two"))[0]
    assert yaml.safe_load((tmp_path / "two.logZ").read_text())["logZ"] == pytest.approx(
        one["logZ"], abs=4 * one["logZstd"]
    )
    assert np.all(np.abs(two.mean() - one["sample"].mean()) < 0.12 * np.sqrt(two.cov().diagonal()))


def test_the_surrogate_under_mcmc_against_exact_camb(tmp_path, caplog):
    exact, prefix = with_one_slow_parameter(noise_seed=1), str(tmp_path / "run")
    forecast = fb.forecast(exact, output=prefix)
    info = on_surrogate(exact, output=prefix)
    info["sampler"] = {
        "mcmc": {
            "covmat": f"{prefix}.forecast.covmat",
            "Rminus1_stop": 0.003,
            "max_samples": 5000,
            "measure_speeds": False,
            "Rminus1_cl_stop": 1,
            "seed": 1,
        }
    }
    sampler = cobaya.run(info, output=prefix)[1]
    assert np.sqrt(sampler.samples(skip_samples=0.3).cov().diagonal()) == pytest.approx(
        [forecast.sigma[n] for n in forecast.sampled], rel=0.2
    )
    check = fb.reweight(info, prefix, points=8)
    assert check.passed
    assert 0 < check.scatter < 0.1
    # Where it expects a large error it runs CAMB, or far from the posterior says that it extrapolates.
    model = cobaya.get_model(info)
    surrogate = model.theory[SURROGATE].source
    surrogate.training = type(surrogate.training)(**vars(surrogate.training) | {"error_scale": 1e12})
    model.loglike({"As_1e9": 0.6, "ns": 1.25, "omch2": 0.24})
    assert "Extrapolating" in caplog.text
    point = {"As_1e9": 2.11, "ns": 0.964, "omch2": 0.1199}
    assert model.loglike(point)[0] == pytest.approx(cobaya.get_model(exact).loglike(point)[0], abs=1e-6)
    assert surrogate.exact_runs == 1
    # The saved training serves identical inputs only.
    emulation, file = surrogate.emulation, Path(f"{prefix}.surrogate.npz")
    assert emulation.load(file)
    for change in (
        lambda i: i["params"]["ns"]["prior"].update(max=1.2),
        lambda i: i["likelihood"][TWO_POINT].update(noise_seed=2),
    ):
        change(other := with_one_slow_parameter(noise_seed=1))
        assert type(emulation)(fb.Model(other)).load(file) is None


def test_the_surrogate_refuses_what_it_cannot_provide():
    info = on_surrogate(quick())
    info["likelihood"]["cmb"] = {"external": lambda _self: 0.0, "requires": {"Cl": {"tt": 100}}}
    with pytest.raises(LoggedError, match="cannot provide Cl"):
        cobaya.get_model(info)


def test_validate_agrees_for_a_small_systematic_and_finds_where_the_linear_form_fails(tmp_path):
    found = fb.validate(quick(truth={"A_IA": 0.3}), samples=2000, output=tmp_path / "small")
    assert found.passed
    assert found.sampler["effective_samples"] >= 2000
    sampled = found.inversions["sampler"]
    assert sampled["value"]["A_IA"] == pytest.approx(0.3, abs=0.2 * sampled["error"]["A_IA"])
    assert found.scan[0]["linear_error_sigma"] < 0.02 < 0.3 < found.scan[-1]["linear_error_sigma"]
    assert str(fb.load_result(tmp_path / "small.validate.json")) == str(found)
    assert getdist.loadMCSamples(str(tmp_path / "small.validate"), no_cache=True).mean("ns") == pytest.approx(
        found.sampler["mean"]["ns"]
    )
    assert (tmp_path / "small.validate.scan.png").exists()


def test_validate_fails_where_the_posterior_is_not_the_fisher_gaussian():
    # The slope at the best fit gives σ(a) = 1, but the cubic term confines a to about ±0.2.
    params = {"a": flat(0, 3), "b": flat(0, 8)}
    found = fb.validate(toy(lambda a, b: [a + 100 * a**3, b], [0, 0], params), samples=300)
    grid = np.linspace(-1, 1, 2001)
    sigma = np.sqrt(np.average(grid**2, weights=np.exp(-((grid + 100 * grid**3) ** 2) / 2)))
    assert found.errors["sampler"]["a"] == pytest.approx(sigma, rel=0.15)
    assert [check["passed"] for check in found.checks] == [True, True, False]
    assert not found.passed
    assert str(found).startswith("FAILED: Fisher errors")


def test_validate_fails_where_the_linear_bias_misses():
    # The data ask for exp(a) = 20, so a = 3.0 ± 0.05, far beyond the linear range of a forecast at a = 0 ± 1.
    params = {"a": {"prior": {"min": -25, "max": 25}, "ref": 0}, "b": flat(0, 8)}
    found = fb.validate(toy(lambda a, b: [np.exp(a), b], [20, 0], params), samples=300)
    assert found.checks[0]["value"] == pytest.approx(abs(found.shifts["fisher"]["a"] - np.log(20)), abs=0.05)
    assert [check["passed"] for check in found.checks] == [False, True, True]
    assert str(found).startswith("FAILED: linear bias")


@pytest.mark.parametrize(
    ("error", "passed"),
    [(lambda a: 7 + 0 * a, True), (lambda a: 0.6 * a, False), (lambda a: 0.2 * np.cos(50 * a), False)],
    ids=["constant", "tilted", "rough"],
)
def test_reweight_fails_a_chain_whose_chi2_is_wrong(tmp_path, error, passed):
    a = stats.norm.ppf((np.random.default_rng(0).permutation(400) + 0.5) / 400)
    chi2 = a**2 + error(a)
    np.savetxt(
        tmp_path / "c.1.txt", np.column_stack([1 + 0 * a, chi2 / 2, a, chi2]), header="weight minuslogpost a chi2"
    )
    (tmp_path / "c.updated.yaml").write_text(
        yaml.safe_dump({"params": {"a": flat(0)}, "sampler": {NAUTILUS: {"sampler_type": "nested"}}})
    )
    found = fb.reweight(toy(lambda a: [a], [0], {"a": flat(0)}), tmp_path / "c", points=400)
    assert found.passed is passed
    assert str(found).startswith("PASSED" if passed else "FAILED")
    assert found.scatter == pytest.approx(error(a).std(ddof=1), abs=1e-6)
    assert found.shift_sigma["a"] == pytest.approx(np.average(a, weights=np.exp(error(a) / 2)), abs=0.005)
