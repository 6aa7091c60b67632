"""`explain` against unguided Nautilus runs of the same input with one candidate freed, on published data.

Each run samples the sum of three posteriors: of the data with the candidate under its prior, of those with Planck, and
of both with the candidate free. Weights then take them apart. The runs are kept in the current folder, since they take
from 2 to 10 minutes each.
"""

import re
from pathlib import Path

import nautilus
import numpy as np
from inputs import TWO_POINT, case, planck_chain, run_parts
from scipy import stats
from scipy.optimize import brentq
from scipy.special import logsumexp, softmax
from tabulate import tabulate

import cobaya_fisherbias as fb
from cobaya_fisherbias.output.summaries import read_posterior
from cobaya_fisherbias.output.triangle import samples_for_getdist
from cobaya_fisherbias.parallel import parallel_map, single_threaded_algebra
from cobaya_fisherbias.surrogate.emulation import Emulation

COMPARED = ["S8", "omegam"]
# The parameters that each moves, its prior's mean and σ, and its range, as docs/explaining.md has them.
ENTRIES = {
    "shear_calibration": ("m", 0, 0.02, -0.5, 0.5),
    "photo_z_shift": ("dz", 0, 0.02, -0.2, 0.2),
    "photo_z_width": ("stretch", 1, 0.1, 0.4, 1.6),
    "tidal_torquing": ("A2_IA", 0, 1, -8, 8),
    "baryonic_feedback": ("HMCode_logT_AGN", 7.8, 0.3, 7, 8.8),
}


def freed(name, entry):
    """The input with the entry's amplitude as the sampled parameter `psi`."""
    info, (stem, mean, _, low, high) = case(name), ENTRIES[entry]
    params = info["params"]
    params["psi"] = {"prior": {"min": low, "max": high}, "ref": mean + 0.01, "drop": True}
    bins = range(1, 6 if name == "kids1000" else 5)
    for each in [stem] if stem[0].isupper() else [f"{stem}_{i}" for i in bins]:
        given = params.get(each)
        if isinstance(given, dict):
            params[f"own_{each}"], given = given | {"drop": True}, f"lambda own_{each}: own_{each}"
        params[each] = re.sub("lambda (.*):", r"lambda psi, \1: psi +", given) if given else "lambda psi: psi"
    if entry == "baryonic_feedback":
        info["likelihood"][TWO_POINT]["baryons"] = {"model": "hmcode"}
        params.pop("HMCode_A_baryon", None)
        params.pop("HMCode_eta_baryon", None)
    return info


def ln_terms(entry, tie, psi):
    """The ln factors on the data's likelihood that give the three posteriors, under a flat prior on `psi`.

    `tie` is Planck's ln density at each point.
    """
    if entry is None:
        return np.array([0 * tie, tie])
    _, mean, sigma, low, high = ENTRIES[entry]
    prior = stats.truncnorm.logpdf(psi, (low - mean) / sigma, (high - mean) / sigma, mean, sigma) + np.log(high - low)
    return np.array([prior, prior + tie, tie])


def run(name, entry, balance):
    """The samples of one unguided run. `balance` guesses each posterior's ln evidence, for efficiency alone."""
    if (path := Path(f"closure-{name}-{entry}.npz")).exists():
        return dict(np.load(path))
    model = fb.Model(freed(name, entry) if entry else case(name))
    pdfs, columns = model.cobaya.prior.pdf, [[*model.names, *model.output_names].index(each) for each in COMPARED]
    tie = stats.multivariate_normal(*read_posterior(planck_chain()).marginal(COMPARED))
    emulation = Emulation(model)

    def from_cube(unit):
        return np.column_stack([pdf.ppf(u) for pdf, u in zip(pdfs, np.atleast_2d(unit).T, strict=True)])

    def ln_likelihood(unit):
        points = from_cube(unit)
        outputs = emulation.cheap.evaluate(points, tolerant=True)
        compared = np.hstack([points, outputs.derived])[:, columns]
        psi = points[:, model.names.index("psi") if entry else 0]
        terms = ln_terms(entry, tie.logpdf(np.nan_to_num(compared)), psi)
        values = logsumexp(terms - balance[:, None], axis=0) - model.chi2_by_likelihood(outputs).sum(axis=1) / 2
        return np.where(np.isnan(values), -np.inf, values), np.column_stack([compared, psi])

    # The surrogate learns all over the priors.
    emulation.learn(from_cube(0.05 + 0.9 * stats.qmc.Sobol(len(pdfs), seed=0).random(32)))
    sampler = nautilus.Sampler(
        lambda unit: unit, ln_likelihood, len(pdfs), n_live=700, n_networks=1, vectorized=True, n_batch=200, seed=1
    )
    # One stray point of a large weight could keep a run going for hours.
    sampler.run(n_eff=2500, n_like_max=130_000, discard_exploration=True)
    unit, ln_weights, _, blobs = sampler.posterior(return_blobs=True)
    exact, emulated = emulation.check(
        from_cube(unit[np.random.default_rng(0).choice(len(unit), 10, p=np.exp(ln_weights))])
    )
    error = np.sqrt(np.mean((model.chi2_by_likelihood(exact) - model.chi2_by_likelihood(emulated)) ** 2))
    print(
        f"{name}, {entry}: {sampler.n_eff:.0f} effective samples; the surrogate's χ² is off by {error:.3f}", flush=True
    )
    terms = ln_terms(entry, tie.logpdf(np.nan_to_num(blobs[:, :2])), blobs[:, 2])
    # Each posterior's ln weights sum to its ln evidence.
    apart = ln_weights + sampler.log_z + terms - logsumexp(terms - balance[:, None], axis=0)
    np.savez(path, ln_weights=apart, compared=blobs[:, :2], psi=blobs[:, 2])
    return dict(np.load(path))


def counted_tension(samples):
    """The share of P(Δθ) below its density at zero, in σ. Beyond 2.5σ, 2 ln(P_max/P(0)) is taken as a χ²."""
    (alone, joint), generator = samples["ln_weights"][:2], np.random.default_rng(0)
    root = np.linalg.cholesky(read_posterior(planck_chain()).marginal(COMPARED)[1])
    # In these units Planck is a unit Gaussian, and P(Δθ) is a sum of those over the samples.
    felt = np.flatnonzero(softmax(alone) > 1e-9)
    white, weights = samples["compared"][felt] @ np.linalg.inv(root).T, softmax(alone[felt])

    def density_near(row):
        # A sample's own term would raise the density wherever it is looked at.
        terms = weights * np.exp(-np.sum((white - white[row] - generator.normal(size=2)) ** 2, axis=1) / 2)
        return (terms.sum() - terms[row]) / (1 - weights[row]) / (2 * np.pi * np.linalg.det(root))

    densities = np.array([density_near(row) for row in generator.choice(len(white), 10000, p=weights)])
    at_zero = np.exp(logsumexp(joint) - logsumexp(alone))
    counted = stats.norm.isf(np.mean(densities < at_zero) / 2)
    return counted if counted < 2.5 else stats.norm.isf(at_zero / np.quantile(densities, 0.99) / 2)


def interval(samples, entry):
    """The 68% interval of highest density around the mode of `psi`, from GetDist's density."""
    low, high = ENTRIES[entry][3:]
    chain = samples_for_getdist(
        samples["psi"][:, None], softmax(samples["ln_weights"][2]), ["psi"], ranges={"psi": [low, high]}
    )
    density = chain.get1DDensity("psi")
    grid = np.linspace(*density.bounds(), 4001)
    values = density.Prob(grid)
    level = brentq(lambda level: values[values > level].sum() / values.sum() - 0.6827, 0, values.max())
    outside, top = np.flatnonzero(values <= level), values.argmax()
    return grid[outside[outside < top].max(initial=0)], grid[outside[outside > top].min(initial=len(grid) - 1)]


def guessed_evidences(found, entry):
    """Roughly each posterior's ln evidence, against the first's."""
    both = np.add(found.observed["covariance"], found.reference["covariance"])
    joint = stats.multivariate_normal.logpdf(list(found.shift.values()), None, both)
    if entry is None:
        return np.array([0, joint])
    candidate, (_, mean, sigma, low, high) = found[entry], ENTRIES[entry]
    ends = next(iter(candidate.interval.values()))
    overlap = stats.norm.logpdf(np.mean(ends), mean, np.hypot(sigma, np.ptp(ends) / 2)) + np.log(high - low)
    return np.array([0, joint + candidate.relief, joint + candidate.relief - overlap])


def close(name, entries):
    found = fb.explain(case(name), reference=planck_chain(), on=COMPARED)
    print(found, flush=True)
    with single_threaded_algebra():
        base, *runs = parallel_map(lambda entry: run(name, entry, guessed_evidences(found, entry)), [None, *entries])
    rows = [["none", f"{found.tension_sigma:.2f} / {counted_tension(base):.2f}"]]
    for entry, samples in zip(entries, runs, strict=True):
        ours, (ln_data, ln_both) = (
            found[entry],
            logsumexp(samples["ln_weights"][:2], 1) - logsumexp(base["ln_weights"], 1),
        )
        ends, theirs = next(iter(ours.interval.values())), interval(samples, entry)
        rows.append(
            [
                entry,
                f"{ours.tension_marginalised_sigma:.2f} / {counted_tension(samples):.2f}",
                f"{ours.ln_evidence:.2f} / {ln_both:.2f}",
                f"{ours.ln_evidence_data:.2f} / {ln_data:.2f}",
                "{:.3f} to {:.3f} / {:.3f} to {:.3f}".format(*ends, *theirs),
                f"{np.ptp(ends) / np.ptp(theirs) - 1:+.0%}",
            ]
        )
    header = ["explain / Nautilus", "tension if freed", "ln B", "ln B of the data", "interval", "its width"]
    print(tabulate(rows, header, "github", disable_numparse=True))


def kids():
    """KiDS-1000, with one entry of each family."""
    close("kids1000", ["tidal_torquing", "baryonic_feedback", "photo_z_shift", "shear_calibration"])


def des_y3():
    """DES Y3, with TATT."""
    close("des_y3", ["baryonic_feedback", "photo_z_shift"])


def decade():
    """DECADE, with TATT."""
    close("decade_ngc", ["shear_calibration", "photo_z_width"])


if __name__ == "__main__":
    run_parts(__doc__, [kids, des_y3, decade])
