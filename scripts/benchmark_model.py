"""Time one likelihood evaluation, CAMB excluded, beside pyccl, cloelib and Cobaya's DES likelihood, on one thread."""

import os

os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "FISHERBIAS_WORKERS": "1"}
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"

import importlib.util
import itertools
import timeit
from functools import partial

import cobaya
import numpy as np
import pyccl as ccl
from inputs import TWO_POINT, data_path, example, published
from tabulate import tabulate

import cobaya_fisherbias as fb
from cobaya_fisherbias.inputs.fiducial import fiducial_point


def best(function, number):
    function()
    return min(timeit.repeat(function, number=number, repeat=5)) / number


def evaluated(info, name=TWO_POINT):
    """A likelihood whose theory code has run, and the values that it is called with."""
    model = cobaya.get_model({key: info.get(key) for key in ("theory", "likelihood", "params", "packages_path")})
    model.loglike(fiducial_point(model))
    like = model.likelihood[name]
    return like, {name: model.provider.get_param(name) for name in like.input_params}


def ours(info):
    """Seconds for the model and χ² at a new cosmology, and after a change of nuisance parameters alone."""
    like, values = evaluated(info)

    def new_cosmology():
        like._reader._recent.clear()
        like.calculate({}, **values)

    return best(new_cosmology, 40), best(partial(like.calculate, {}, **values), 40)


def batches(info):
    """Seconds through `Model`: one call and a batch's point that vary every dz_i, and the nuisance Jacobian."""
    model, generator = fb.Model(info), np.random.default_rng(0)
    shifts = [name for name in model.names if name.startswith("dz_")]
    nuisance = np.compress(~model.is_cosmological, model.names).tolist()
    batch = {name: generator.normal(0, 0.002, 500) for name in shifts}
    singles = itertools.cycle([{name: float(values[row]) for name, values in batch.items()} for row in range(500)])
    return {
        "one call at the fiducial point": best(model, 100),
        "one call with new dz_i": best(lambda: model(**next(singles)), 100),
        "one point of a batch of 500 with new dz_i": best(lambda: model(**batch), 1) / 500,
        f"the Jacobian in {len(nuisance)} nuisance parameters": best(lambda: model.jacobian(nuisance), 10),
    }


def pyccl_spectra(model):
    cosmo = ccl.Cosmology(Omega_c=0.2664, Omega_b=0.0492, h=0.6727, n_s=0.9645, A_s=2.1e-9)
    cosmo.compute_nonlin_power()
    bins, z = model.bins("source"), np.linspace(0, 4, 100)

    def spectra():
        tracers = [ccl.WeakLensingTracer(cosmo, dndz=(b.z, b.n), ia_bias=(z, 0.6 + 0 * z)) for b in bins]
        tracers += [ccl.NumberCountsTracer(cosmo, dndz=(b.z, b.n), bias=(z, 1.5 + 0 * z), has_rsd=False) for b in bins]
        return [ccl.angular_cl(cosmo, tracers[a], tracers[b], model.transform.ell) for a, b in model.transform.pairs]

    return best(spectra, 1)


def cloelib_spectra(model):
    import jax.numpy as jnp
    from cloelib.cosmology import camb_cosmology as boltzmann
    from cloelib.observables.photo.positions import PositionsTracer
    from cloelib.observables.photo.shear import ShearTracer
    from cloelib.summary_statistics.angular_two_point import AngularTwoPoint

    z = np.linspace(1e-4, 4, 100)
    background = boltzmann.CAMBBackground(
        H0=67.27,
        Omega_b0=0.0492,
        Omega_cdm0=0.2664,
        Omega_k0=0.0,
        As=2.1e-9,
        ns=0.9645,
        mnu=0.0,
        w0=-1.0,
        wa=0.0,
        gamma_MG=0.545,
        N_mnu=0,
    )
    linear = boltzmann.CAMBLinearPerturbations(background, z)
    power = boltzmann.CAMBNonLinearPerturbations(background, linear, z, nonlinear_model="takahashi")
    dndz = jnp.array([np.interp(z, each.z, each.n) for each in model.bins("source")])
    neutral = {
        "multiplicative_bias_{}": 0.0,
        "dz_shear_{}": 0.0,
        "width_shear_{}": 1.0,
        "dz_pos_{}": 0.0,
        "width_pos_{}": 1.0,
    }
    neutral |= {"magnification_bias_{}": 0.0, "b1_photo_bin{}": 1.5}
    values = {name.format(i): value for name, value in neutral.items() for i in range(len(dndz) + 1)}
    values |= {"AIA": 0.6, "CIA": 0.0134, "EtaIA": 0.0}

    def spectra():
        shear = ShearTracer(power, dndz, jnp.array(z), values)
        positions = PositionsTracer(power, dndz, jnp.array(z), "per_bin", values)
        for pair in ((shear, shear), (positions, shear), (positions, positions)):
            AngularTwoPoint(*pair).get_Cl(jnp.array(model.transform.ell), 0, power.k)

    return best(spectra, 1)


def cobaya_des():
    params = {"H0": 67.3, "ombh2": 0.0223, "omch2": 0.12, "As": 2.2e-9, "ns": 0.965}
    info = {"theory": {"camb": {"path": "global"}}, "likelihood": {"des_y1.joint": None}, "params": params}
    like, values = evaluated(info | {"packages_path": data_path("cobaya-packages")}, "des_y1.joint")
    return best(partial(like.logp, **values), 2)


def main():
    has_data = "FISHERBIAS_REFERENCE_DATA" in os.environ
    load = published if has_data else example
    model = evaluated(load("roman_fourier"))[0].setup.model
    pyccl = pyccl_spectra(model)
    rows = [[f"pyccl, {len(model.transform.pairs)} Limber spectra", pyccl]]
    if importlib.util.find_spec("cloelib"):
        rows.append(["cloelib, the same tracers", cloelib_spectra(model)])
    cases = {
        "Roman, harmonic": load("roman_fourier"),
        "Roman, real space, beyond Limber": load("roman_real"),
        "Roman, real space, with TATT": load("roman_real")
        | {"params": load("roman_real")["params"] | {"A2_IA": 0.5, "bias_ta": 1}},
        "LSST Y10, beyond Limber": example("lsst_y10_3x2pt"),
    }
    rows += [[name, *ours(info)] for name, info in cases.items()]
    if has_data:
        rows += [["Cobaya's des_y1.joint", cobaya_des()], ["DES Y1", *ours(published("des_y1"))]]
    cells = [[name, *(f"{1e3 * t:.3g} ms ({pyccl / t:.3g}×)" for t in times)] for name, *times in rows]
    print(tabulate(cells, ["model", "new cosmology (against pyccl)", "nuisance parameters only"], "github"))
    cells = [[name, f"{1e3 * seconds:.3g} ms"] for name, seconds in batches(load("roman_fourier")).items()]
    print("", tabulate(cells, ["Roman, harmonic, through Model", "time"], "github"), sep="\n")


if __name__ == "__main__":
    main()
