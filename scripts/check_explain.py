"""Check `explain`'s best fits by injection, by coverage, and by refitting real surveys with the values found."""

import tempfile
from pathlib import Path

import cobaya
import numpy as np
from inputs import TWO_POINT, data_path, example, flat, published, run_parts

import cobaya_fisherbias as fb
from cobaya_fisherbias.parallel import parallel_map
from cobaya_fisherbias.systematics.catalogue import default_catalogue
from cobaya_fisherbias.tension.candidate import UNANSWERED

# Offsets from the assumed value. Entries that are free in each bin take them times _PATTERN.
_OFFSETS = {"A_IA": 0.7, "eta_IA": 3, "A2_IA": -1.5, "dz": 0.03, "dz_lens": 0.015, "stretch": 0.15}
_OFFSETS |= {"stretch_lens": 0.15, "m": 0.04, "mag": 2.0, "b2": 0.5}
_PATTERN = np.array([1.3, -0.7, 0.6, -1.2, 1.0, 0.8, -0.9, 1.1])


def injections(info, sizes=_OFFSETS):
    """For each catalogue entry, the mock's `truth` and the values that `explain` should report."""
    analysis = fb.Model(info)
    assumed = analysis.structure.neutral | analysis.inputs(analysis.centre)
    for entry in default_catalogue(analysis):
        if entry.family == "baryons":
            yield entry, {"HMCode_logT_AGN": 8.2, "baryons": {"model": "hmcode"}}, {"HMCode_logT_AGN": 8.2}
            continue
        names = [name for term in entry.terms for name in term.parameters]
        pattern = _PATTERN if entry.name.endswith("_per_bin") else np.ones(len(names))
        offsets = {
            n: float(f * sizes[n.rstrip("0123456789").rstrip("_")]) for n, f in zip(names, pattern, strict=False)
        }
        truth = {name: assumed[name] + offset for name, offset in offsets.items()}
        yield entry, truth, {name: (offsets if name in analysis.fiducial else truth)[name] for name in names}


def with_options(info, **options):
    return info | {"likelihood": {TWO_POINT: info["likelihood"][TWO_POINT] | options}}


def inject(name, **sizes):
    info = example(name)

    def line(case):
        entry, truth, expected = case
        found = fb.explain(with_options(info, truth=truth))
        own = found[entry.name]
        start = f"{entry.name:27} tension {found.tension_sigma:4.1f}σ  "
        if own.status in UNANSWERED:
            return start + own.verdict
        best = max(c.ln_evidence for c in found.candidates if c.family == own.family and c.ln_evidence is not None)
        error = max(abs(own.value[p] / value - 1) for p, value in expected.items() if own.value[p] is not None)
        behind = found.candidates[0].ln_evidence - best
        return (
            start
            + f"family behind by Δln B = {behind:.2f}  value off by {error:.2%}"
            + " (with prior)" * own.uses_prior
        )

    parallel_map(lambda case: print(line(case), flush=True), list(injections(info, _OFFSETS | sizes)))


def lsst():
    """Every entry injected into a noiseless LSST Y1 3x2pt mock."""
    inject("lsst_y1_3x2pt")


def roman():
    """Every entry injected into a noiseless Roman mock."""
    inject("roman_fourier", mag=0.3, b2=0.1)  # its clustering reaches far smaller scales


def coverage():
    """The share of 68% intervals that hold the truth, over noisy LSST Y1 3x2pt mocks, with all entries pooled."""
    # With the densities fixed, one set of transfer functions serves all realisations.
    fixed = {"omegam": {"value": 0.3156, "drop": True}, "omegab": {"value": 0.0492, "drop": True}, "H0": 67.27}
    info = example("lsst_y1_3x2pt", fixed, limber=True)
    priors = {n: p["prior"] for n, p in info["params"].items() if isinstance(p, dict) and "scale" in p.get("prior", ())}

    def pulls(case):
        seed, (entry, truth, expected) = case
        # An offset's error includes the prior's width, so the calibration must scatter as that prior says.
        generator = np.random.default_rng([seed, 1])
        truth = truth | {name: generator.normal(truth.get(name, p["loc"]), p["scale"]) for name, p in priors.items()}
        (found,) = fb.explain(with_options(info, truth=truth, noise_seed=seed), systematic=entry.name).candidates
        names = [term.parameters[0] for term in entry.terms if found.error[term.parameters[0]] is not None]
        return [(found.value[name] - expected[name]) / found.error[name] for name in names]

    found = np.concatenate(parallel_map(pulls, list(enumerate(list(injections(info)) * 12)), "Realisations"))
    print(f"{np.mean(np.abs(found) < 1):.1%} of {len(found)} intervals; rms pull {np.sqrt(np.mean(found**2)):.2f}")


def close(name, chain, candidates):
    reference = data_path(chain)
    with tempfile.TemporaryDirectory() as folder:
        found = fb.explain(published(name), reference=reference, best_fits=True, output=Path(folder) / name)
    print(found)
    for candidate in (found[each] for each in candidates):
        refit = published(name)
        refit["params"] |= dict(candidate.value)
        again = fb.explain(refit, reference=reference, on=found.compared, systematic="stretch_1", best_fits=True)
        print(f"{candidate.name}: {candidate.tension_left_sigma:.2f}σ predicted, {again.tension_sigma:.2f}σ refitted")


def kids():
    """KiDS-1000 against Planck, refitted with the value found."""
    close("kids1000", "chains-cobaya-planck/compare_devel_drag", ["shear_calibration"])


def des():
    """DES Y1 against Planck, refitted with the value found."""
    close("des_y1", "chains-getdist-des-planck/Planck18TTTEEE", ["photo_z_width"])


def cobaya_des():
    """Cobaya's own des_y1.shear: errors against samples of its posterior, and an offset in a fixed parameter."""

    def info(calibration=0.012):
        params = {
            "As_1e9": flat(0.5, 2.3, 6, drop=True),
            "As": {"value": "lambda As_1e9: 1e-9 * As_1e9", "derived": False},
        }
        params |= {"H0": 69, "ombh2": 0.0222, "omch2": 0.11, "ns": flat(0.6, 0.96, 1.4), "mnu": 0.06, "sigma8": None}
        params |= {f"DES_m{i}": 0.012 for i in (1, 2, 3)} | {"DES_m4": calibration, "DES_alphaIA": 0}
        theory = {"camb": {"path": "global", "extra_args": {"halofit_version": "takahashi"}}}
        return {
            "theory": theory,
            "likelihood": {"des_y1.shear": None},
            "params": params,
            "packages_path": data_path("cobaya-packages"),
        }

    fit = fb.fit(info())
    # Importance samples of Cobaya's own posterior, from a Gaussian that is wider than the fit's.
    model, unit = cobaya.get_model(info()), np.random.default_rng(0).normal(size=(1200, len(fit.sampled)))
    root = 1.2 * np.linalg.cholesky(fit.marginal(fit.sampled))
    points = [fit.best_fit[name] for name in fit.sampled] + unit @ root.T
    ln_weights = np.array([model.logpost(point) for point in points]) + np.sum(unit**2, axis=1) / 2
    weights = np.exp(ln_weights - ln_weights.max())
    print(f"{weights.sum() ** 2 / np.sum(weights**2):.0f} effective samples")
    for name, variance in zip(fit.sampled, np.cov(points.T, aweights=weights).diagonal(), strict=True):
        print(f"{name}: σ = {fit.sigma[name]:.4f}, {fit.sigma[name] / variance**0.5:.2f} of the samples'")
    bias = fb.forecast(info(), true_values={"DES_m4": 0.032}).bias
    (found,) = fb.explain(info(), systematic="DES_m4", shift={name: bias[name] for name in ("As_1e9", "ns")}).candidates
    print(f"DES_m4 = 0.032 is recovered as {found.value['DES_m4']:.4f}")


if __name__ == "__main__":
    run_parts(__doc__, [lsst, roman, coverage, kids, des, cobaya_des])
