"""Each program's way to record weights, temperature, scale factors and burn-in gives the same posterior."""

import cobaya
import numpy as np
import pandas as pd
import pytest
from chain_support import ROWS, SIGMA, assert_posterior, draws, half_chi2, markov, nested, save, weighted
from cobaya.collection import SampleCollection
from cobaya.output import get_output
from getdist import MCSamples, loadMCSamples

from cobaya_fisherbias import FisherBiasError
from cobaya_fisherbias.formats.chains import chain_files
from cobaya_fisherbias.output.summaries import read_posterior

ONES = np.ones(ROWS)
COSMOSIS = "cosmological_parameters--omega_m\tCOSMOLOGICAL_PARAMETERS--SIGMA_8"


@pytest.mark.parametrize("old", ["old_weight", "old_log_weight", "log_weight", "weight"])
def test_cosmosis_importance_weights_multiply(tmp_path, old):
    points, ln_weight = weighted()
    ratio = 0.5 * ln_weight - 900
    before = 0.5 * ln_weight if "log" in old else np.exp(0.5 * ln_weight)
    header = f"{COSMOSIS}\tcosmological_parameters--sigma_8\t{old}\told_post\tlog_weight\tpost\nsampler=importance"
    path = save(tmp_path / "chain.txt", header, points, 1.1 * points[:, 1], before, ratio, ratio, ratio)
    assert set(assert_posterior(path).names) == {"omegam", "sigma8", "S8"}


@pytest.mark.parametrize("sampler", ["multinest", "polychord", "pmc", "nautilus", "dynesty"])
def test_cosmosis_weighted_samplers(tmp_path, sampler):
    points, weights = nested()
    column = "weight" if sampler in ("multinest", "polychord") else "log_weight"
    rows = np.column_stack([points, weights if column == "weight" else np.log(weights)])
    if sampler in ("multinest", "polychord", "pmc"):
        rows = np.vstack([rows[:1000], rows])
    path = save(tmp_path / "chain.txt", f"{COSMOSIS}\t{column}\nsampler={sampler}", rows, footer=f"nsample={ROWS}")
    path.write_text(path.read_text().replace("\n#sampler", "\n#nsample=1000\n#sampler"))
    assert_posterior(path)


def test_stages_of_an_unfinished_multinest_run_are_not_merged(tmp_path):
    rows = np.column_stack(nested())
    path = save(tmp_path / "chain.txt", f"{COSMOSIS}\tweight\nsampler=multinest", np.vstack([rows[:1000], rows]))
    with pytest.raises(FisherBiasError, match="nsample"):
        read_posterior(path)


@pytest.mark.parametrize("sampler", ["emcee", "metropolis"])
def test_cosmosis_markov_chains_and_their_mpi_files(tmp_path, sampler):
    files = [save(tmp_path / f"chain_{n}.txt", f"{COSMOSIS}\nsampler={sampler}", markov(n)) for n in (1, 2)]
    assert assert_posterior(tmp_path / "chain").files == assert_posterior(files).files == tuple(files)
    assert assert_posterior(files[1]).files == (files[1],)


def cobaya_run(prefix, sampler, points, weights, temperature=1):
    """Writes the files of a run through Cobaya, and returns its collection."""
    info = {
        "likelihood": {"g": f"lambda omegam, sigma8: -0.5 * ((omegam - 0.3)**2 + (sigma8 - 0.84)**2) / {SIGMA}**2"},
        "params": {name: {"prior": {"min": 0, "max": 1}} for name in ("omegam", "sigma8")},
    }
    model, output = cobaya.get_model(info), get_output(prefix=str(prefix))
    output.check_and_dump_info(info | {"sampler": sampler}, model.info() | {"sampler": sampler}, check_compatible=False)
    kind = "mcmc" if "mcmc" in sampler else "nested"
    collection = SampleCollection(model, output, name="1", temperature=temperature, sample_type=kind)
    for point, weight, value in zip(points, weights, half_chi2(points), strict=True):
        collection.add(point, weight=weight, logpriors=[0.0], loglikes=[-value])
    collection.out_update()
    output.clear_lock()
    return collection


def post(prefix, suffix, **options):
    added = {"params": {suffix: {"derived": "lambda omegam: 2 * omegam"}}}
    cobaya.run({"output": str(prefix), "post": {"suffix": suffix, "add": added, **options}})
    return prefix.with_name(f"{prefix.name}.post.{suffix}")


def test_a_tempered_cobaya_chain_is_cooled_once_in_every_form(tmp_path):
    hot = cobaya_run(tmp_path / "hot", {"mcmc": {"temperature": 2}}, markov(width=2**0.5), ONES, temperature=2)
    (bare := tmp_path / "bare.txt").write_text((tmp_path / "hot.1.txt").read_text())
    cooled = hot.to_getdist()
    cooled.cool()
    for given in (tmp_path / "hot", bare, hot, [hot, hot], hot.data, hot.to_getdist(), cooled):
        assert_posterior(given)
    once = post(tmp_path / "hot", "a", skip=0.25)
    for given in (once, post(once, "b")):
        assert len(assert_posterior(given).weights) == 0.75 * ROWS


def test_a_nested_cobaya_sample_stays_nested(tmp_path):
    collection = cobaya_run(tmp_path / "run", {"polychord": {}}, *nested())
    twice = post(post(tmp_path / "run", "a"), "b")
    for given in (tmp_path / "run", tmp_path / "run.post.a", twice, collection, collection.to_getdist()):
        assert len(assert_posterior(given).weights) == ROWS
        with pytest.raises(FisherBiasError, match="cannot apply"):
            read_posterior(given, burn_in=0.3)
    assert_posterior(cobaya.load_samples(str(tmp_path / "run")))
    with pytest.raises(FisherBiasError, match="without `skip`"):
        read_posterior(post(tmp_path / "run", "c", skip=0.7))


def test_a_folder_as_cobayas_output_and_its_priors(tmp_path):
    save(tmp_path / "1.txt", "weight Omega_m sigma8 wt", ONES, markov(), draws(1)[:, 0])
    params = "params: {Omega_m: {prior: {dist: norm, loc: 0.3, scale: 0.1}}, wt: {prior: [0, 1]}}"
    (tmp_path / "updated.yaml").write_text(f"sampler: {{mcmc: }}\n{params}\n")
    posterior = assert_posterior(tmp_path)
    assert posterior.priors == {"omegam": (0.3, 0.1)}
    assert "wt" in posterior.names


def test_a_minimum_is_not_a_posterior(tmp_path):
    path = save(tmp_path / "run.minimum.txt", "weight minuslogpost omegam", [1], [0], [0.3])
    for given in (path, tmp_path / "run"):
        with pytest.raises(FisherBiasError, match="not samples of a posterior"):
            read_posterior(given)


def getdist_chain(folder, points, weights=ONES, minuslogpost=ONES, name="run_1.txt", **beside):
    save(folder / name, "", weights, minuslogpost, points)
    (folder / "run.paramnames").write_text("omegam\t\\Omega_m\nsigma8*\t\\sigma_8\n")
    for suffix, text in beside.items():
        (folder / f"run.{suffix.replace('_', '.')}").write_text(text)
    return folder / "run"


@pytest.mark.parametrize(
    ("beside", "burn", "kept"),
    [
        ({}, 0.2, 0.7),
        ({"properties_ini": "burn_removed=T"}, 0, 1),
        ({"properties_ini": "sampler = uncorrelated"}, 0, 1),
        ({"properties_ini": "ignore_rows = 0.5"}, 0.45, 0.5),
        ({"properties_ini": f"ignore_rows = {ROWS // 2}"}, 0.45, 0.5),
        ({"stats": "log(Z) = 1"}, 0, 1),
    ],
)
def test_getdist_burn_in(tmp_path, beside, burn, kept):
    assert len(assert_posterior(getdist_chain(tmp_path, markov(burn=burn), **beside)).weights) == kept * ROWS


@pytest.mark.parametrize("beside", [{"properties_ini": "temperature = 2"}, {"inputparams": "action=0\ntemperature=2"}])
def test_getdist_temperature(tmp_path, beside):
    points = draws(width=2**0.5)
    assert_posterior(getdist_chain(tmp_path, points, minuslogpost=half_chi2(points) / 2, **beside))


def test_getdist_objects_lose_their_burn_in_once(tmp_path):
    names = ["omegam", "sigma8"]
    chains = [markov(seed, burn=0.45) for seed in (1, 2)]
    assert len(assert_posterior(MCSamples(samples=chains, names=names), burn_in=0.5).weights) == ROWS
    assert len(assert_posterior(MCSamples(samples=chains, names=names, ignore_rows=0.5)).weights) == ROWS
    assert_posterior(loadMCSamples(str(getdist_chain(tmp_path, markov())), no_cache=True))
    points, ln_weight = weighted()
    assert_posterior(MCSamples(samples=points, weights=np.exp(ln_weight), names=names))
    assert_posterior(MCSamples(samples=np.column_stack([points, ln_weight]), names=[*names, "log_weight"]))


LOG_PARAM = """data.experiments = ['x']
data.parameters['Omega_m'] = [3.0, None, None, 0.1, 0.1, 'cosmo']
data.parameters['sigma8'] = [1, None, None, 0, 2, 'derived']
data.parameters['n_s'] = [0.96, None, None, 0, 1, 'cosmo']
#data.parameters['h'] = [0.7, None, None, 0.1, 1, 'cosmo']
data.parameters['omega_b'] = [2.23, None, None, 0.02, 0.01, 'cosmo']  # a remark
"""


def montepython_rows(seed, burn):
    omegam, sigma8 = markov(seed, burn=burn).T
    omega_b = np.random.default_rng(seed + 9).normal(2.23, 0.02, ROWS)
    return [f"1  5\t{10 * m:.6e}\t{b:.6e}\t{s / 2:.6e}\t\n" for m, b, s in zip(omegam, omega_b, sigma8, strict=True)]


def test_a_montepython_folder(tmp_path):
    (tmp_path / "log.param").write_text(LOG_PARAM)
    for number in (1, 2):
        rows = montepython_rows(number, 0.45)
        rows.insert(ROWS // 2, f"# After {ROWS // 2} accepted steps: update proposal with max(R-1) = 1.2\n")
        (tmp_path / f"2024-05-01_3000__{number}.txt").write_text("".join(rows[:3000]))
        (tmp_path / f"2024-05-02_4000__{number}.txt").write_text("".join(rows))
    for name in ("", "log.param", "2024-05-02_4000_", "2024-05-02_4000", "2024-05-02_4000__2.txt"):
        posterior = assert_posterior(tmp_path / name)
        assert len(posterior.weights) == ROWS
        assert posterior.marginal(["ombh2"])[0] == pytest.approx(0.0223, abs=2e-5)


@pytest.mark.parametrize("label", [r"10^{-2}\omega_{b }", r"100~\omega_{b }", r"100\omega_b", r"10^{2}\omega_b"])
def test_scale_factors_in_labels(tmp_path, label):
    extra = np.random.default_rng(3).normal([2.23, 2.1, 2.1, 4], 0.02, (ROWS, 4))
    save(tmp_path / "2024-05-01_4000__1.txt", "", ONES, ONES, markov(), extra)
    names = f"Omega_m\nsigma8\nomega_b \t {label}\nA_s 10^{{-9}}A_{{s }}\nA 10^9 A_s\nnoise 10^{{+3}}noise\n"
    (tmp_path / "2024-05-01_4000_.paramnames").write_text(names)
    samples = loadMCSamples(str(tmp_path / "2024-05-01_4000_"), no_cache=True, settings={"ignore_rows": 0.3})
    samples.getMargeStats().saveAsText(str(tmp_path / "summary.margestats"))
    for given in (tmp_path, tmp_path / "2024-05-01_4000__1.txt", samples, tmp_path / "summary"):
        means = assert_posterior(given).marginal(["ombh2", "As", "A", "noise"])[0]
        assert means == pytest.approx([0.0223, 2.1e-9, 2.1, 4000], rel=1e-3)


def test_data_frames_and_their_csv_files(tmp_path):
    points, ln_weight = weighted()
    frame = pd.DataFrame(points, columns=["omegam", "sigma8"]).assign(empty=np.nan, weights=np.exp(ln_weight))
    frame.loc[[0, 7], "sigma8"] = np.nan
    frame.to_csv(tmp_path / "indexed.csv")
    frame.to_csv(tmp_path / "plain.csv", index=False, sep=";")
    for given in (frame, frame.set_index("weights"), frame.assign(note="x"), *tmp_path.iterdir()):
        assert set(assert_posterior(given).names) == {"omegam", "sigma8", "S8"}
    with pytest.raises(FisherBiasError, match="Got ndarray, expected"):
        read_posterior(points)


@pytest.mark.parametrize(("separator", "missing"), [(",", ""), (",", "NA"), ("\t", ""), (";", "null")])
def test_a_table_with_text_and_missing_values(tmp_path, separator, missing):
    frame = pd.DataFrame(draws(), columns=["omegam", "sigma8"]).assign(model="flat, w = -1", diverged=False)
    frame["b[1,2]"] = draws(1)[:, 0]
    frame.loc[[0, 7], "sigma8"] = np.nan
    frame.to_csv(path := tmp_path / "samples.csv", sep=separator, na_rep=missing)
    posterior = assert_posterior(path)
    assert (len(posterior.weights), set(posterior.names)) == (ROWS - 2, {"omegam", "sigma8", "b[1_2]", "S8"})
    assert "left out model, diverged" in " ".join(posterior.notices)
    path.write_text(path.read_text().replace(str(frame.loc[9, "omegam"]), "0.3x"))
    with pytest.raises(FisherBiasError, match="line 11: column 2 is not a number"):
        read_posterior(path)


@pytest.mark.parametrize(
    ("present", "named", "expected"),
    [
        ("run_0.1.txt run_0.5.txt", "run_0.1.txt", "run_0.1.txt"),
        ("run.1.txt run.2.txt run_3.txt run.post.a.1.txt run.updated.yaml", "run.2.txt", "run.1.txt run.2.txt"),
        ("run.1.txt run.2.txt run_3.txt run.txt run.updated.yaml", "run", "run.1.txt run.2.txt"),
        ("run_1.txt run_2.txt run.paramnames run_2018.txt run_2018.paramnames", "run", "run_1.txt run_2.txt"),
        ("run_1.txt run.paramnames run_2018.txt run_2018.paramnames", "run_2018.txt", "run_2018.txt"),
        ("run_1.txt run_2.txt run.paramnames", "run.paramnames", "run_1.txt run_2.txt"),
        ("run.txt run_1.txt", "run.txt", "run.txt"),
    ],
)
def test_only_the_files_of_the_named_chain(tmp_path, present, named, expected):
    for name in present.split():
        (tmp_path / name).touch()
    assert [file.name for file in chain_files(tmp_path / named)] == expected.split()


def test_a_prefix_of_two_runs_is_refused(tmp_path):
    save(tmp_path / "run_0.1.txt", "omegam sigma8", draws())
    save(tmp_path / "run_0.5.txt", "omegam sigma8", draws(offset=7))
    with pytest.raises(FisherBiasError, match="do not sample one posterior"):
        read_posterior(tmp_path / "run_0")
    (tmp_path / "run_0.txt").touch()
    with pytest.raises(FisherBiasError, match="prefix of two chains"):
        read_posterior(tmp_path / "run_0")
