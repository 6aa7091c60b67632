"""The systematics that `explain` tries by default."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from cobaya.tools import deepcopy_where_possible

from ..arrays import Array
from ..bridge.analysis import Analysis
from ..bridge.boltzmann import camb_of, halofit_version
from ..bridge.inputs import Info
from .systematic import Systematic, Term, describe

# Entry, parameter stem, whether it acts on the lenses, the prior's width, and that width's source.
_BY_BIN = (
    ("photo_z_shift", "dz", False, 0.02, "DES Y1's source priors are 0.011 to 0.022 (arXiv:1708.01530)"),
    ("photo_z_width", "stretch", False, 0.1, "DES Y3's priors on lens widths are 0.05 to 0.09 (arXiv:2105.13549)"),
    ("lens_photo_z_shift", "dz_lens", True, 0.01, "DES Y1's lens priors are 0.006 to 0.01 (arXiv:1708.01530)"),
    ("lens_photo_z_width", "stretch_lens", True, 0.1, "DES Y3's priors are 0.05 to 0.09 (arXiv:2105.13549)"),
    ("shear_calibration", "m", False, 0.02, "DES Y1's prior is 0.023 (arXiv:1708.01530)"),
    ("magnification", "mag", True, 1.5, "DES Y3's lens samples have values up to about 2 (arXiv:2105.13549)"),
    ("nonlinear_bias", "b2", True, 0.5, "haloes of bias 1 to 2.3 have |b2| < 0.8 (arXiv:1511.01096)"),
)
# Each of pyccl's baryon models: its main parameter, and that parameter's prior.
_CCL_FEEDBACK = {"schneider15": ("baryon_log10Mc", 14.08, 0.5), "van_daalen19": ("baryon_fbar", 0.7, 0.2)}
_HMCODE_FEEDBACK = ("HMCode_logT_AGN", 7.8, 0.3)
# The values at which HMcode-2016 fits simulations without baryons (Mead et al. 2016, arXiv:1602.02154).
_DARK_MATTER_ONLY = {"HMCode_A_baryon": 3.13, "HMCode_eta_baryon": 0.603}


def with_feedback_under_params(info: Info) -> Info:
    """The same input, with HMcode's feedback moved from `extra_args` to `params`, where the catalogue can vary it."""
    info = deepcopy_where_possible(info)
    params = info.get("params") or {}
    for theory in (info.get("theory") or {}).values():
        arguments = theory.get("extra_args") if isinstance(theory, dict) else None
        for name in (_HMCODE_FEEDBACK[0], *_DARK_MATTER_ONLY):
            # A value in both places stays, and is refused when the model is built.
            if isinstance(arguments, dict) and name in arguments and name not in params:
                info["params"] = params = {**params, name: arguments.pop(name)}
    return info


def default_catalogue(analysis: Analysis) -> list[Systematic]:
    """Every entry that applies to the analysis's probes.

    With several surveys, an entry that acts on one alone carries its prefix, as in `des_photo_z_shift`.
    """
    surveys = analysis.two_points
    tags = {name: "" if len(surveys) == 1 else like.prefix or f"{name}_" for name, like in surveys.items()}
    with_shear = {name: like for name, like in surveys.items() if len(_bins_in_use(like)[0])}
    entries = _alignments(analysis, "", list(with_shear.values())) if with_shear else []
    entries += [entry for name, like in with_shear.items() for entry in _alignments(analysis, tags[name], [like])]
    entries += _feedback(analysis, tags)
    entries += [entry for name, like in surveys.items() for entry in _by_bin(like, tags[name])]
    # Where surveys share a parameter, their own entries repeat the common one, which comes first.
    distinct: dict[tuple, Systematic] = {}
    for entry in entries:
        distinct.setdefault(tuple(term.parameters for term in entry.terms), entry)
    return list(distinct.values())


def _bins_in_use(like: Any) -> tuple[Array, Array]:
    """The source bins and the lens bins that some data point depends on, counted from 0."""
    n_sources = len(like.setup.model.projection.sources)
    tracers = np.unique(like.setup.dataset.layout.tracers(n_sources))
    return tracers[tracers < n_sources], tracers[tracers >= n_sources] - n_sources


def _by_bin(like: Any, tag: str) -> Iterator[Systematic]:
    """Calibration and galaxy bias of one survey: as one amplitude for all bins, and as one a bin."""
    sources, lenses = _bins_in_use(like)
    for name, stem, of_lenses, sigma, source in _BY_BIN:
        if stem.endswith("_lens") and like.lens_is_source and len(sources):
            continue
        plain = [like.setup.model.nuisance.groups[stem][index] for index in (lenses if of_lenses else sources)]
        if not plain:
            continue
        about: dict[str, Any] = {"sigma": sigma, "source": source, "family": describe(plain[0], 0.0)[0]}
        names = [like.parameter_for(each) for each in plain]
        yield Systematic(tag + name, parameters=names, coherent=True, **about)
        if len(names) > 1:
            yield Systematic(f"{tag}{name}_per_bin", parameters=names, **about)


def _term(likes: Sequence[Any], plain: str, mean: float, sigma: float) -> Term:
    """One amplitude that moves the parameter `plain` of all these surveys alike."""
    names = tuple(dict.fromkeys(like.parameter_for(plain) for like in likes))
    return Term(names[0] if len(names) == 1 else plain, names, sigma, mean)


def _alignments(analysis: Analysis, tag: str, likes: Sequence[Any]) -> list[Systematic]:
    amplitude = _term(likes, "A_IA", 0.5, 1.0)
    evolution = [_term(likes, "eta_IA", 0.0, 2.0)]
    at_refs = analysis.exact.inputs(analysis.exact.centre)
    if not any(name in analysis.fiducial or at_refs.get(name) for name in amplitude.parameters):
        # Alignments that the analysis leaves out cannot evolve without an amplitude.
        evolution.insert(0, replace(amplitude, start=0.3))
    surveys = "Stage-III shear surveys find amplitudes of 0 to 1 (arXiv:2007.15633, 1708.01530)"
    entries = {
        "alignment_amplitude": ([amplitude], surveys),
        "alignment_evolution": (evolution, "DES Y1 allows ±5 (arXiv:1708.01530)"),
        "tidal_torquing": ([_term(likes, "A2_IA", 0.0, 1.0)], "of the order of A_IA (arXiv:1708.09247)"),
    }
    return [
        Systematic(tag + name, terms=terms, family="intrinsic_alignment", source=source)
        for name, (terms, source) in entries.items()
    ]


def _feedback(analysis: Analysis, tags: dict[str, str]) -> list[Systematic]:
    """The parameter of each baryon model in use and, for the surveys that have none, HMcode-2020's feedback."""
    in_camb = bool(tags) and halofit_version(camb_of(analysis.model)) == "mead2020_feedback"
    by_model: dict[str | None, list[str]] = {}
    for name, like in analysis.two_points.items():
        by_model.setdefault(like.baryon_models.model or ("hmcode" if in_camb else None), []).append(name)
    entries = []
    for model, names in by_model.items():
        likes = [analysis.two_points[name] for name in names]
        term = _term(likes, *_CCL_FEEDBACK.get(model or "", _HMCODE_FEEDBACK))
        if model is None:
            term = replace(term, adds_feedback=tuple(names), replaces=_switched_off(analysis, likes))
        tag = "" if len(by_model) == 1 else tags[names[0]]
        bahamas = "the BAHAMAS simulations span 7.6 to 8.0 (arXiv:2009.01858)"
        source = "about pyccl's default" if model in _CCL_FEEDBACK else bahamas
        entries.append(Systematic(f"{tag}baryonic_feedback", terms=[term], family="baryons", source=source))
    return entries


def _switched_off(analysis: Analysis, likes: Sequence[Any]) -> dict[str, float]:
    """The values that take HMcode-2016's feedback, or a simulation's table, out of these surveys' power."""
    camb = camb_of(analysis.model)
    values = {
        name: value
        for name, value in _DARK_MATTER_ONLY.items()
        if name in camb.input_params or camb.nonlin_args.get(name, value) != value
    }
    return values | {like.parameter_for("baryon_amplitude"): 0.0 for like in likes if like.baryon_models.table}
