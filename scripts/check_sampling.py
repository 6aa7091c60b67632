"""Sample posteriors from nothing on the surrogate, and check each against 50 exact CAMB runs."""

import resource
import tempfile
import time
from pathlib import Path

import numpy as np
from inputs import case, example, flat, published, run_parts

import cobaya_fisherbias as fb


def sample(info, n_eff):
    with tempfile.TemporaryDirectory() as folder:
        prefix, start = Path(folder) / "run", time.perf_counter()
        chain = fb.sample(info, samples=n_eff, output=prefix).to_getdist()
        memory = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        effective = chain.weights.sum() ** 2 / np.sum(chain.weights**2)
        print(
            f"{time.perf_counter() - start:.0f} s, {memory / 1e6:.2f} GB a process, {effective:.0f} effective samples"
        )
        print(f"S8 = {chain.mean('S8'):.4f} ± {chain.std('S8'):.4f}")
        print(fb.reweight(info, f"{prefix}.sample").headline())
    return chain


def roman():
    """Roman DC1 in harmonic space, 31 parameters, against the Fisher forecast."""
    info, names = published("roman_fourier"), ["sigma8", "omegam"]
    for label, covariance in (
        ("sampler", sample(info, 5000).cov(names)),
        ("Fisher", fb.forecast(info).marginal(names)),
    ):
        print(f"{label}: FoM1 = {1 / covariance[0, 0]:.3g}, FoM2 = {np.linalg.det(covariance) ** -0.5:.3g}")


def stage_three():
    """A noisy Stage-III shear mock with six cosmological parameters under wide flat priors."""
    params = {"omegab": flat(0.03, 0.049, 0.07, drop=True), "H0": flat(55, 67.4, 91), "ns": flat(0.87, 0.965, 1.07)}
    params |= {"w": flat(-2, -1, -0.33), "A_IA": flat(-5, 0.5, 5), "mnu": 0.06}
    survey = {"preset": "lsst_y1", "area_deg2": 1500, "n_source": 6, "source": {"bins": 4}}
    survey["ell"] = {"min": 100, "max": 1500, "bins": 8}
    info = example("lsst_y1_ia", params, survey=survey, truth=None, noise_seed=1)
    del info["theory"]["cobaya_fisherbias.Fisher"]
    sample(info, 5000)


def kids():
    """KiDS-1000, whose published S8 from these data is 0.764 +0.018 −0.017."""
    sample(published("kids1000"), 5000)


def decade():
    """DECADE under TATT, by default and from the whole prior. The second takes about five minutes."""
    guided, unguided = (fb.sample(case("decade_ngc"), samples=3000, guided=each) for each in (True, False))
    for result in (guided, unguided):
        print(result.headline(), f"S8 = {result.mean['S8']:.4f} ± {result.sigma['S8']:.4f}")
    means = max(abs(guided.mean[name] - mean) / guided.sigma[name] for name, mean in unguided.mean.items())
    errors = max(abs(guided.sigma[name] / sigma - 1) for name, sigma in unguided.sigma.items())
    print(f"The means differ by up to {means:.3f}σ, and the errors by {errors:.1%}.")


def des_y3():
    """DES Y3 under TATT, whose alignments have lobes of both signs."""
    sample(case("des_y3"), 5000)


if __name__ == "__main__":
    run_parts(__doc__, [roman, stage_three, kids, des_y3, decade])
