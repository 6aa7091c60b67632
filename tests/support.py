"""Inputs and independent calculations that several tests use."""

import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pyccl as ccl
from cobaya.likelihood import Likelihood

import cobaya_fisherbias as fb
from cobaya_fisherbias.cosmology.grids import wavenumbers
from cobaya_fisherbias.cosmology.tables import C_KM_S, Cosmology
from cobaya_fisherbias.inputs.loading import load_input
from cobaya_fisherbias.lensing.gaussian import gaussian_covariance
from cobaya_fisherbias.lensing.model import TwoPointModel
from cobaya_fisherbias.lensing.projection import Spectra
from cobaya_fisherbias.lensing.tracers import noise_of
from cobaya_fisherbias.survey.covariance import Whitener
from cobaya_fisherbias.survey.dataset import Dataset
from cobaya_fisherbias.survey.description import Survey
from cobaya_fisherbias.survey.layout import full_layout

ROOT = Path(__file__).parent.parent
TWO_POINT = "cobaya_fisherbias.TwoPoint"
ROMAN_BIAS = {f"b_{i}": b for i, b in enumerate([1.18, 1.4, 1.55, 1.71, 1.9, 2.15, 2.52, 3.44], 1)}


def example(name, **options):
    """A shipped input, with options of its likelihood replaced."""
    info = load_input(ROOT / "yaml" / f"{name}.yaml")
    info["likelihood"][TWO_POINT].update(options)
    return info


def quick(params=None, **options):
    """A small mock in which only the amplitude and tilt vary, so that CAMB's transfer functions are computed once."""
    survey = {"preset": "lsst_y1", "ell": {"min": 50, "max": 2000, "bins": 8}}
    return {
        "theory": {"camb": {"extra_args": {"halofit_version": "takahashi"}}},
        "likelihood": {TWO_POINT: {"survey": survey, "probes": ["shear"], **options}},
        "params": {
            "As_1e9": {"prior": {"min": 0.5, "max": 5}, "ref": 2.1, "drop": True},
            "ns": {"prior": {"min": 0.7, "max": 1.3}, "ref": 0.965},
            "As": {"value": "lambda As_1e9: 1e-9 * As_1e9", "derived": False},
            "H0": 67.4,
            "ombh2": 0.0223,
            "omch2": 0.12,
            "mnu": 0,
            "sigma8": None,
            **(params or {}),
        },
    }


def evaluated(info):
    """The analysis of an input, and its model vector at the fiducial point."""
    analysis = fb.Model(info)
    return analysis, analysis.evaluate(analysis.centre[None]).vectors[0]


def delta_chi2(whiten, one, other):
    return float(np.sum(whiten(np.asarray(one) - other) ** 2))


def run(program, *arguments, cwd=None, env=None):
    """A console script of this environment, with its output captured."""
    command = [str(Path(sys.executable).with_name(program)), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=env, timeout=600, check=False)


def mock_model(survey, *, limber=True, cross_clustering=False, accuracy=1.0, probes=None):
    """The model of a survey description, and its noise."""
    described = Survey(survey)
    sources, lenses = described.bins("source"), described.bins("lens")
    layout = full_layout(described.scales(), len(sources), len(lenses), cross_clustering=cross_clustering)
    dataset = Dataset("test", layout, sources, lenses)
    if probes:
        dataset = dataset.select(np.isin(layout.probe, probes))
    model = TwoPointModel(dataset, limber=limber, accuracy=accuracy)
    return model, noise_of(list(model.tracers.values()), described)


def grouped(model, values):
    """The nuisance values as arrays by stem: `dz_1`, `dz_2`, ... become `dz`. What is left out is neutral."""
    filled, sources, lenses = model.neutral | dict(values), len(model.bins("source")), len(model.bins("lens"))
    groups = {name: [values.get(name, 0.0)] for name in ("A_IA", "eta_IA")}
    groups |= {stem: [filled[f"{stem}_{i + 1}"] for i in range(sources)] for stem in ("dz", "m")}
    groups |= {stem: [filled[f"{stem}_{i + 1}"] for i in range(lenses)] for stem in ("b", "mag")}
    groups["dz_lens"] = [filled.get(f"dz_lens_{i + 1}", filled.get(f"dz_{i + 1}")) for i in range(lenses)]
    return {stem: np.array(column, float) for stem, column in groups.items()}


def transformed(transform, e_modes, b_modes=None):
    """The data vector of spectra of shape (pairs, ℓ)."""
    return transform(Spectra(np.asarray(e_modes), b_modes, np.arange(len(e_modes))[None]))[0]


def gaussian_whitener(model, noise, cosmology, values):
    return Whitener(gaussian_covariance(model.transform, model.all_spectra(cosmology, values), noise))


@cache
def ccl_cosmology(**changes):
    """A pyccl cosmology that needs no Boltzmann code."""
    settings = {
        "Omega_c": 0.266,
        "Omega_b": 0.049,
        "h": 0.673,
        "sigma8": 0.82,
        "n_s": 0.965,
        "transfer_function": "eisenstein_hu",
    }
    return ccl.Cosmology(**settings | changes)


def tables_of(cosmo, grid, k_max=100.0):
    """A pyccl cosmology on our nodes."""
    k, a, a_power = wavenumbers(k_max), 1 / (1 + grid.z), 1 / (1 + grid.z_power)
    return Cosmology(
        h=cosmo["h"],
        omegam=cosmo["Omega_m"],
        omegab=cosmo["Omega_b"],
        omegak=cosmo["Omega_k"],
        chi=cosmo.comoving_radial_distance(a),
        hubble=cosmo.h_over_h0(a) * 100 * cosmo["h"] / C_KM_S,
        growth=cosmo.growth_factor(a_power),
        k=k,
        ln_power=np.log(cosmo.nonlin_matter_power(k, a_power)),
        ln_linear=np.log(cosmo.linear_matter_power(k, a_power)),
    )


def ccl_tracers(cosmo, model, values, *, rsd=False):
    """pyccl's tracers for a model's sources and then its lenses."""
    p, z = grouped(model, values), np.linspace(0, 4.4, 1761)
    alignment = (z, p["A_IA"] * ((1 + z) / 1.62) ** p["eta_IA"]) if p["A_IA"][0] else None

    def shifted(each, shift):
        keep = each.z + shift >= 0
        return each.z[keep] + shift, each.n[keep]

    sources = [
        ccl.WeakLensingTracer(cosmo, dndz=shifted(each, shift), ia_bias=alignment, n_samples=1024)
        for each, shift in zip(model.bins("source"), p["dz"], strict=True)
    ]
    lenses = [
        ccl.NumberCountsTracer(
            cosmo,
            has_rsd=rsd,
            dndz=shifted(each, shift),
            bias=(z, np.full_like(z, bias)),
            mag_bias=(z, np.full_like(z, (mag + 2) / 5)) if mag else None,
        )
        for each, shift, bias, mag in zip(model.bins("lens"), p["dz_lens"], p["b"], p["mag"], strict=True)
    ]
    return sources + lenses


def ccl_vector(cosmo, model, values):
    """The model's points from pyccl's Limber spectra."""
    tracers, transform = ccl_tracers(cosmo, model, values), model.transform
    calibration = np.append(1 + grouped(model, values)["m"], np.ones(len(model.bins("lens"))))
    spectra = [
        calibration[a] * calibration[b] * ccl.angular_cl(cosmo, tracers[a], tracers[b], transform.ell)
        for a, b in transform.pairs
    ]
    return transformed(transform, spectra)


class Toy(Likelihood):
    """A Gaussian likelihood of `function(**parameters)`, with the vector protocol."""

    function: object
    data: object
    covariance: object

    def get_allow_agnostic(self):
        return True

    def logp(self, _derived=None, **values):
        self._vector = np.asarray(self.function(**values), float)
        residual = self._vector - self.data
        return -residual @ np.linalg.solve(self.covariance, residual) / 2

    def get_model_vector(self):
        return self._vector

    def get_data_vector(self):
        return self.data

    def get_covariance(self):
        return self.covariance


def toy(function, data, params, covariance=None, **blocks):
    covariance = np.eye(len(data)) if covariance is None else covariance
    like = {"external": Toy, "function": function, "data": np.asarray(data, float), "covariance": covariance}
    return {"likelihood": {"toy": like}, "params": params, **blocks}


def flat(ref, reach=50.0):
    return {"prior": {"min": ref - reach, "max": ref + reach}, "ref": ref}


def normal(mean, sigma, ref=None):
    return {"prior": {"dist": "norm", "loc": mean, "scale": sigma}, "ref": mean if ref is None else ref}
