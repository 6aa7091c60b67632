"""Forecasts and fits on the surrogate against `exact=True`, at random fiducial points and beyond the table."""

import time

import numpy as np
from inputs import example, flat, run_parts
from tabulate import tabulate

import cobaya_fisherbias as fb
from cobaya_fisherbias.surrogate.memory import forget

NON_LINEAR = ("takahashi", "mead2016", "mead2020_feedback")
SPLITTINGS = ({}, {"num_massive_neutrinos": 3}, {"neutrino_hierarchy": "normal"}, {"neutrino_hierarchy": "inverted"})
SURVEYS = ("lsst_y1_3x2pt", "roman_fourier", "lsst_y10_3x2pt", "lsst_y1_ia")


def at_random(seed, *, all_fitted):
    """A mock with a wrong assumption, whose cosmology is drawn far from the usual one.

    Unless `all_fitted`, it fits the parameters that its example fits.
    """
    generator = np.random.default_rng(seed)

    def drawn(low, first, last, high, **more):
        return flat(low, generator.uniform(first, last), high, **more)

    params = {
        "omegam": drawn(0.1, 0.24, 0.4, 0.9, drop=True),
        "omegab": drawn(0.02, 0.04, 0.06, 0.08, drop=True),
        "H0": drawn(50, 62, 78, 95),
        "ns": drawn(0.85, 0.92, 1.0, 1.1),
        "As_1e9": drawn(0.5, 1.6, 2.8, 5, drop=True),
        "mnu": drawn(0.0, 0.11, 0.45, 0.8),
        "w": drawn(-2, -1.3, -0.75, -0.4),
        "wa": drawn(-2, -0.8, 0.25, 0.39),
        "omk": drawn(-0.25, -0.05, 0.05, 0.25),
    }
    survey = SURVEYS[seed % 4]
    fitted = {name for name, given in example(survey)["params"].items() if "prior" in str(given)}
    for name in () if all_fitted else params.keys() - fitted:
        params[name] = {"value": params[name]["ref"], "drop": params[name].get("drop", False)}
    info = example(survey, params, truth={"stretch_2": 1.02})
    settings = {"halofit_version": NON_LINEAR[seed % 3], "dark_energy_model": "ppf", **SPLITTINGS[seed // 5 % 4]}
    info["theory"] = {"camb": {"extra_args": settings}}
    return f"{survey}, {NON_LINEAR[seed % 3]}", info


def timed(command, info, **settings):
    forget()
    start = time.perf_counter()
    return command(info, **settings), time.perf_counter() - start


def largest(ours, exact, sigma):
    return max(abs(ours[name] - exact[name]) / sigma[name] for name in exact if sigma[name])


def with_fine_camb(info):
    """The input with a CAMB whose own noise is several times lower."""
    settings = info["theory"]["camb"]["extra_args"] | {"AccuracyBoost": 2, "k_per_logint": 30}
    return info | {"theory": {"camb": {"extra_args": settings}}}


def differences(info):
    """The largest ones in the errors, as a share, and in the biases and the best fits, in σ; and their costs."""
    (ours, seconds), (exact, exact_seconds) = (timed(fb.forecast, info, exact=each) for each in (False, True))
    # A fit on CAMB alone that began at our answer could stop there for its noise, so it begins at the refs too.
    (fit, fit_seconds), (exact_fit, _) = (timed(fb.fit, info, exact=each) for each in (False, True))
    runs = ", ".join(str(each.camb_check["runs"]) if each.camb_check else "CAMB alone" for each in (ours, fit))
    return (
        largest(ours.sigma, exact.sigma, exact.sigma),
        largest(ours.bias, exact.bias, exact.sigma),
        largest(fit.best_fit, exact_fit.best_fit, exact_fit.sigma),
    ), [runs, f"{seconds:.1f}, {exact_seconds:.1f}, {fit_seconds:.1f}"]


def compare(cases):
    """A case that misses a goal is repeated on a finer CAMB, which shows how much of that is CAMB's own noise."""
    rows = []
    for label, info in cases:
        for name, each in ((label, info), ("  on a finer CAMB", with_fine_camb(info))):
            (errors, biases, fits), costs = differences(each)
            rows.append([name, f"{errors:.2%}", f"{biases:.3f}", f"{fits:.3f}", *costs])
            print(*rows[-1], sep=" | ", flush=True)
            if errors <= 0.015 and max(biases, fits) <= 0.05:
                break
    header = ["case", "errors", "biases/σ", "fits/σ", "runs: forecast, fit", "seconds: forecast, exact, fit"]
    print(tabulate(rows, header, "github", disable_numparse=True))


def random_points():
    """Twenty fiducial points in mν, curvature, w0-wa and three non-linear models."""
    compare(at_random(seed, all_fitted=False) for seed in range(20))


def all_fitted():
    """The same with all nine cosmological parameters fitted. CAMB's own noise then shows in the exact errors."""
    compare(at_random(seed, all_fitted=True) for seed in range(20))


def beyond_the_table():
    """N_eff free, and an early dark energy."""
    truth = {"truth": {"stretch_2": 1.02}}
    early = example("lsst_y1_3x2pt", {"fde_zc": flat(0.001, 0.08, 0.3)}, **truth)
    axion = {"dark_energy_model": "AxionEffectiveFluid", "w_n": 0.5, "zc": 3500, "theta_i": 2.8}
    early["theory"]["camb"]["extra_args"] |= axion
    for name in ("w", "wa"):
        early["params"].pop(name, None)
    compare([("N_eff", example("roman_fourier", {"nnu": flat(1.5, 3.3, 6)}, **truth)), ("early dark energy", early)])


if __name__ == "__main__":
    run_parts(__doc__, [random_points, all_fitted, beyond_the_table])
