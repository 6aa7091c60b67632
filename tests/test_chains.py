"""Chains and summaries of other people's results."""

import numpy as np
import pytest
from support import flat, toy

import cobaya_fisherbias as fb
from cobaya_fisherbias import FisherBiasError
from cobaya_fisherbias.output.summaries import read_posterior


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("chains-cobaya-planck/compare_devel_drag", {"S8": (0.831, 0.012), "omegam": (0.3151, 0.0070)}),
        ("chains-cobaya-des-shear/DES_shear.2.txt", {"S8": (0.794, 0.032), "omegam": (0.268, 0.047)}),
        ("chains-getdist-des-planck/DES", {"S8": (0.796, 0.026), "omegam": (0.248, 0.033)}),
        ("chains-getdist-des-planck/Planck18TTTEEE", {"S8": (0.869, 0.020), "omegam": (0.3065, 0.0098)}),
        ("chains-getdist-des-planck/Planck18TTTEEE_DES", {"S8": (0.826, 0.014), "omegam": (0.2918, 0.0088)}),
        ("chains-cosmosis/dovekie_lcdm_nautilus.txt", {"omegam": (0.3306, 0.0154)}),
        ("chains-cosmosis/boss_planck_chain.txt", {"S8": (0.805, 0.053), "omegam": (0.3146, 0.0099)}),
    ],
)
def test_published_chains(shared, path, expected):
    posterior = read_posterior(shared / "data" / path)
    for name, (mean, sigma) in expected.items():
        found, variance = posterior.marginal([name])
        assert (found[0], variance[0, 0] ** 0.5) == pytest.approx((mean, sigma), abs=0.05 * sigma)
    assert 55 < posterior.marginal(["H0"])[0][0] < 95
    assert posterior.constrains("omegam")
    assert not ("dovekie" in path and posterior.constrains("H0"))


def test_an_optimisers_trace_is_not_a_posterior(shared):
    with pytest.raises(FisherBiasError, match="not samples of a posterior"):
        read_posterior(shared / "data/kids1000-xipm/maxpost_multinest_start_C.txt")


def write_chain(path, rows=2000, weights=None):
    rng = np.random.default_rng(0)
    table = np.column_stack(
        [np.ones(rows) if weights is None else weights, rng.normal([0.3, 0.8], [0.01, 0.02], (rows, 2))]
    )
    table[: rows // 5, 1] += 0.1
    np.savetxt(path, table, header="weight OMEGA_M Sigma_8", fmt="%.6e")
    return table


def test_burn_in_is_dropped_only_from_markov_chains(tmp_path):
    write_chain(tmp_path / "mcmc.1.txt")
    write_chain(tmp_path / "nested.1.txt")
    # The tag would run a command if the file were loaded as Cobaya loads it.
    evil = f"!!python/object/apply:os.system ['touch {tmp_path}/ran']"
    (tmp_path / "nested.updated.yaml").write_text(f"sampler:\n  x.Y: {{sampler_type: nested}}\nparams:\n  a: {evil}\n")
    means = [
        read_posterior(tmp_path / name, **how).marginal(["omegam"])[0][0]
        for name, how in (("mcmc", {}), ("nested", {}), ("mcmc", {"burn_in": 0}))
    ]
    assert means == pytest.approx([0.3, 0.32, 0.32], abs=1e-3)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("lost", [3, 20])
def test_a_cut_off_last_line_is_left_out_and_reported(tmp_path, lost):
    write_chain(path := tmp_path / "chain.1.txt")
    whole = read_posterior(path).marginal(["S8"])[0]
    path.write_bytes(path.read_bytes()[:-lost])
    posterior = read_posterior(path)
    assert "cut off" in posterior.notices[-1]
    assert posterior.marginal(["S8"])[0] == pytest.approx(whole, abs=1e-4)


def test_a_chain_with_too_few_samples_or_no_common_parameter(tmp_path):
    write_chain(tmp_path / "short.1.txt", 60)
    write_chain(tmp_path / "uneven.1.txt", weights=np.geomspace(1e-300, 1, 2000))
    for name in ("short", "uneven"):
        with pytest.raises(FisherBiasError, match=f"'{name}' has too few samples"):
            read_posterior(tmp_path / name)
    write_chain(tmp_path / "other.1.txt")
    info = toy(lambda a, psi: [a, a + psi], [0, 0], {"a": flat(0), "psi": 0})
    with pytest.raises(FisherBiasError, match=r"no parameter in common.*omegam.*--rename"):
        fb.explain(info, reference=tmp_path / "other", systematic="psi")
    assert (
        fb.explain(info, reference=tmp_path / "other", systematic="psi", rename={"OMEGA_M": "a"}).matched["other"]["a"]
        == "OMEGA_M"
    )


def test_getdist_summaries_and_typed_numbers(tmp_path):
    from getdist import MCSamples

    draws = np.random.default_rng(0).multivariate_normal([0.3, 0.8], [[1e-4, -1.6e-4], [-1.6e-4, 4e-4]], 5000)
    samples = MCSamples(samples=draws, names=["omegam", "sigma8"], labels=[r"\Omega_m", r"\sigma_8"])
    samples.getMargeStats().saveAsText(str(tmp_path / "run.margestats"))
    # Without the correlation, S8's error would be wrong.
    assert "S8" not in read_posterior(tmp_path / "run.margestats").names
    samples.getCovMat().saveToFile(str(tmp_path / "run.covmat"))
    for given_ in (tmp_path / "run.covmat", tmp_path / "run", samples):
        mean, variance = read_posterior(given_).marginal(["S8"])
        s8 = draws[:, 1] * np.sqrt(draws[:, 0] / 0.3)
        # A summary gives S8 at the means, which differs from the mean of S8 by the second-order term.
        centre = s8.mean() if given_ is samples else draws[:, 1].mean() * np.sqrt(draws[:, 0].mean() / 0.3)
        assert (mean[0], variance[0, 0] ** 0.5) == pytest.approx((centre, s8.std()), abs=0.03 * s8.std())
    typed = read_posterior(["s_8=0.83+-0.01", "h=0.67±0.005"])
    assert typed.marginal(["S8", "H0"])[0] == pytest.approx([0.83, 67])
    with pytest.raises(FisherBiasError, match="NAME=MEAN"):
        read_posterior(["S8=0.83"])
