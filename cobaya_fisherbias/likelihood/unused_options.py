"""Notices on options of `TwoPoint` that the data, or other options, leave without effect."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..survey.dataset import Dataset
from ..survey.description import Survey

_NOISE_KEYS = ("area_deg2", "n_source", "n_lens", "sigma_e")


def unused_option_notices(given: Mapping[str, Any], survey: Survey, dataset: Dataset) -> tuple[str, ...]:
    """One notice for each reason. `dataset` is as read or made, before `survey` gives it edges and before cuts."""
    unused = [*_unused_survey_keys(given, survey, dataset), *_unused_options(given, dataset)]
    return tuple(f"No effect from {', '.join(names)}: {reason}." for names, reason in unused if names)


def _unused_survey_keys(given: Mapping[str, Any], survey: Survey, dataset: Dataset) -> Iterator[tuple[list[str], str]]:
    def named(*keys: str) -> list[str]:
        return [f"`survey: {key}`" for key in survey.gives(*keys)]

    layout, is_mock = dataset.layout, given["data"] is None
    if dataset.covariance:
        yield named("preset", *_NOISE_KEYS), f"the covariance is that of {dataset.origin}"
    elif not dataset.lenses:
        yield named("n_lens"), "there are no lens bins"
    elif not dataset.sources:
        yield named("n_source", "sigma_e"), "there are no source bins"
    if is_mock:
        nz = given["nz"]
        replaced = list(nz) if isinstance(nz, Mapping) else [] if nz is None else ["source"]
        yield named(*replaced), "the n(z) is that of `nz`"
        if given["lens_is_source"]:
            yield named("lens"), "the lenses are the sources"
        return
    yield (
        named("source", "lens"),
        f"the n(z) is that of {'`nz` or ' if given['nz'] is not None else ''}{dataset.origin}",
    )
    if np.all(np.isfinite(layout.low) | layout.has_window):
        yield named("ell", "theta"), f"{dataset.origin} has its own scale bins"
    elif dataset.covariance and not layout.real:
        yield named("ell"), "spectra without windows are taken at the file's multipoles"
    elif any("centres" in (given["survey"][key] or {}) for key in survey.gives("ell", "theta")):
        yield ["`centres`"], f"the points keep the scales that {dataset.origin} gives them"


def _unused_options(given: Mapping[str, Any], dataset: Dataset) -> Iterator[tuple[list[str], str]]:
    if not dataset.lenses:
        names = [f"`{name}`" for name in ("lens_is_source", "cross_clustering") if given[name]]
        names += ["`nz: lens`"] if isinstance(given["nz"], Mapping) and "lens" in given["nz"] else []
        yield names, "there are no lens bins in use"
    if not dataset.sources and given["nz"] is not None and not given["lens_is_source"]:
        names_sources = not isinstance(given["nz"], Mapping) or "source" in given["nz"]
        yield ["the source n(z) of `nz`"] * names_sources, "there are no source bins in use"
    if given["windows"] and not dataset.layout.has_window.any():
        yield ["`windows`"], f"{dataset.origin} has no windows"
