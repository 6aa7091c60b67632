"""`explain` on noisy Stage-III shear mocks, against a reference as tight as Planck, with truths from the priors."""

import numpy as np
from inputs import TWO_POINT, flat, run_parts
from scipy import stats

import cobaya_fisherbias as fb
from cobaya_fisherbias.parallel import parallel_map
from cobaya_fisherbias.surrogate.memory import forget
from cobaya_fisherbias.tension.candidate import UNANSWERED

BINS = range(1, 5)
# The priors of DES Y3, with alignments as in KiDS-1000.
FLAT = {"omegam": (0.1, 0.9), "omegab": (0.03, 0.07), "H0": (55, 91), "ns": (0.87, 1.07), "As_1e9": (0.5, 5)}
FLAT |= {"mnu": (0.06, 0.6), "A_IA": (-3, 3)}
NORMAL = {f"dz_{i}": 0.015 for i in BINS} | {f"m_{i}": 0.008 for i in BINS}
REFERENCE_ERRORS = {"S8": 0.013, "omegam": 0.0073}
# One entry of each family: what it moves, its prior's mean and σ, its range, and a value 2 to 3σ from that mean.
ENTRIES = {
    "shear_calibration": ([f"m_{i}" for i in BINS], 0, 0.02, (-0.5, 0.5), -0.06),
    "photo_z_shift": ([f"dz_{i}" for i in BINS], 0, 0.02, (-0.2, 0.2), -0.06),
    "tidal_torquing": (["A2_IA"], 0, 1, (-8, 8), -2),
    "baryonic_feedback": (["HMCode_logT_AGN"], 7.8, 0.3, (7, 8.8), 8.5),
}


def analysis():
    params = {name: flat(low, (low + high) / 2, high) for name, (low, high) in FLAT.items()}
    for name, ref in (("omegam", 0.3), ("omegab", 0.05), ("As_1e9", 2.1)):
        params[name] |= {"ref": ref, "drop": True}
    params |= {name: {"prior": {"dist": "norm", "loc": 0, "scale": sigma}, "ref": 0} for name, sigma in NORMAL.items()}
    params |= {
        "ombh2": "lambda omegab, H0: omegab * (H0 / 100)**2",
        "omch2": "lambda omegam, omegab, H0, mnu: (omegam - omegab) * (H0 / 100)**2 - mnu / 93.14",
        "As": {"value": "lambda As_1e9: 1e-9 * As_1e9", "derived": False},
        "sigma8": None,
        "S8": {"derived": "lambda sigma8, omegam: sigma8 * (omegam / 0.3)**0.5"},
    }
    survey = {"preset": "lsst_y1", "area_deg2": 4100, "n_source": 5.6, "source": {"bins": len(BINS)}}
    survey["ell"] = {"min": 100, "max": 1500, "bins": 8}
    return {
        "theory": {"camb": {"extra_args": {"halofit_version": "takahashi"}}},
        "likelihood": {TWO_POINT: {"survey": survey, "probes": ["shear"]}},
        "params": params,
    }


def explained(seed, entry=None, amplitude=0.0, **settings):
    """The result on one mock, which holds the `entry` at this `amplitude`."""
    generator, info = np.random.default_rng(seed), analysis()
    truth = {name: float(generator.uniform(*ends)) for name, ends in FLAT.items()}
    truth |= {name: float(generator.normal(0, sigma)) for name, sigma in NORMAL.items()}
    model = fb.Model(info)
    derived = model.evaluate(np.array([[truth[name] for name in model.names]])).derived[0]
    values = dict(zip(model.output_names, derived, strict=True)) | truth
    reference = {name: (generator.normal(values[name], error), error) for name, error in REFERENCE_ERRORS.items()}
    truth |= {name: truth.get(name, 0.0) + float(amplitude) for name in (ENTRIES[entry][0] if entry else ())}
    truth |= {"baryons": {"model": "hmcode"}} if entry == "baryonic_feedback" else {}
    info["likelihood"][TWO_POINT] |= {"truth": truth, "noise_seed": seed}
    forget()
    return fb.explain(info, reference=reference, on=list(reference), seed=seed, **settings)


def each_mock(function, seeds):
    """`function` of each seed. A mock that `explain` refuses is reported, and counts as None."""

    def tried(seed):
        try:
            found = function(seed)
        except fb.FisherBiasError as error:
            found = None
            print(f"mock {seed} failed: {error}", flush=True)
        print(f"mock {seed}: {found}", flush=True)
        return found

    return [each for each in parallel_map(tried, list(seeds)) if each is not None]


def clean():
    """100 mocks without a systematic. The tension should exceed 1σ in 32% of them, and 2σ in 5%."""
    # The analysis fits A_IA, so this candidate takes no time.
    found = np.array(each_mock(lambda seed: explained(seed, systematic="A_IA").tension_sigma, range(100)))
    print(f"Of {len(found)} mocks, {np.mean(found > 1):.0%} exceed 1σ and {np.mean(found > 2):.0%} exceed 2σ.")


def coverage():
    """116 mocks with a systematic drawn from its prior, 29 of each family. 68% of the intervals should hold it.

    The priors reach S8 = 0.05, where a mock feels no systematic, and S8 = 3, where tidal torquing gives it no valid
    covariance. So many mocks leave over 100 with an interval.
    """

    def holds(seed):
        entry = list(ENTRIES)[seed % len(ENTRIES)]
        names, mean, sigma, ends, _ = ENTRIES[entry]
        amplitude = stats.truncnorm.rvs(*(np.subtract(ends, mean) / sigma), mean, sigma, random_state=seed)
        (found,) = explained(seed, entry, amplitude, systematic=entry).candidates
        low, high = found.interval[names[0]] if found.interval else (np.nan, np.nan)
        return entry, bool(low <= amplitude <= high), found.status

    found = [each for each in each_mock(holds, range(84, 200)) if each[2] not in UNANSWERED]
    for entry in ENTRIES:
        own = [held for name, held, _ in found if name == entry]
        print(f"{entry}: {sum(own)} of {len(own)} intervals hold the truth")
    print(f"{len(found)} mocks have an interval, and {np.mean([held for _, held, _ in found]):.0%} of those hold it.")


def families():
    """Five mocks of each family, with the whole catalogue. How often does the true family come first?"""

    def first(seed):
        entry = list(ENTRIES)[seed % len(ENTRIES)]
        found = explained(seed, entry, ENTRIES[entry][-1])
        best = found.candidates[0]
        return entry, found[entry].family in best.family.split("+"), best.name, round(found.tension_sigma, 1)

    found = each_mock(first, range(200, 220))
    for entry in ENTRIES:
        print(f"{entry}: first in {sum(each[1] for each in found if each[0] == entry)} of 5")


if __name__ == "__main__":
    run_parts(__doc__, [clean, coverage, families])
