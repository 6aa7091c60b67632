"""The two sides of a comparison, from whatever the user gives for them."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import FisherBiasError, choice, listed, number
from ..formats.fisher_files import read_fisher
from ..formats.input_files import files_of_model
from ..formats.names import COMPARABLE
from ..formats.posteriors import Posterior, from_samples
from ..inference.adaptation import thinned
from ..model import Model
from ..output.summaries import checked_renames, read_posteriors
from ..sampling.guides import is_quick, prepare
from ..sampling.nested import NestedRun
from .comparison import quantities
from .problems import Sides
from .ties import gaussians_of

_SAMPLES = 2000  # effective ones of a reference that is an input: they give its means to 0.02σ
_RECORDS = (".updated.yaml", ".input.yaml")  # Cobaya's, which name the chain beside them


def read_sides(
    model: Model,
    observed: Any,
    shift: Mapping[str, float] | None,
    reference: Any,
    on: list[str],
    *,
    rename: Any,
    burn_in: float | None,
    seed: int,
) -> Sides:
    """The arguments are those of `explain`. A reference that is an input is sampled here."""
    if observed is not None and shift:
        raise FisherBiasError("Got both --observed and --shift. They are two ways to say the same; keep one.")
    if shift and on and not set(on) <= set(shift):
        raise FisherBiasError(f"--on names {', '.join(on)}, but --shift gives only {', '.join(shift)}.")
    shifts = {name: number(value, f"shift: {name}") for name, value in (shift or {}).items() if not on or name in on}
    renames = checked_renames(rename)
    if _is_input(observed) or ((path := _one_path(observed)) and read_fisher(path, renames)):
        raise FisherBiasError("--observed got an input or a Fisher matrix, which only --reference takes. Give a chain.")
    other = _other_model(model, reference) if _is_input(reference) else None
    if other is not None:
        reference = _sampled(other, _one_path(reference), renames, seed)
    elif (path := _one_path(reference)) and (fisher := read_fisher(path, renames)):
        reference = fisher.posterior(_fiducial_values(model), renames)
    given = {"observed": observed, "reference": reference}
    given = {name: side for name, side in given.items() if side is not None}
    posteriors = dict(zip(given, read_posteriors(list(given.values()), renames=renames, burn_in=burn_in), strict=True))
    known = dict.fromkeys([*model.names, *model.output_names, *sorted(COMPARABLE), "weight", "log_weight", "unused"])
    for theirs, ours in renames.items():
        # A name that nothing here answers to would leave its column unused.
        if ours != theirs:
            choice(ours, known, f"--rename {theirs}")
    is_measured = _has_real_data(model) if observed is None and not shifts else observed is not None
    is_measured = is_measured or (other is not None and _has_real_data(other))
    return Sides(posteriors.get("observed"), shifts, posteriors.get("reference"), on, is_measured=is_measured)


def _has_real_data(model: Model) -> bool:
    """Whether any of its likelihoods is no mock."""
    return len(model.joint.mocks) < len(model.joint.names)


def _one_path(side: Any) -> Path | None:
    words = listed(side) if isinstance(side, str | os.PathLike | list | tuple) else []
    return Path(words[0]).expanduser() if len(words) == 1 and isinstance(words[0], str | os.PathLike) else None


def _is_input(side: Any) -> bool:
    if path := _one_path(side):
        return path.suffix.lower() in (".yaml", ".yml") and not f".{path.name}".endswith(_RECORDS)
    return isinstance(side, Model) or (isinstance(side, Mapping) and isinstance(side.get("likelihood"), Mapping))


def _other_model(model: Model, given: Any) -> Model:
    if isinstance(given, Model):
        return given.for_job(model.pool)
    try:
        return Model(_one_path(given) or given, pool=model.pool)
    except FisherBiasError as error:
        raise FisherBiasError(f"In the reference {_one_path(given) or 'input'}: {error}") from error


def _fiducial_values(model: Model) -> dict[str, float]:
    point = model.centre[None]
    return {name: float(np.ravel(value)[0]) for name, value in quantities(model, point, model.evaluate(point)).items()}


def _sampled(other: Model, path: Path | None, renames: Mapping[str, str], seed: int) -> Posterior:
    label = path.stem if path else "reference"
    prepared = prepare(other, {"seed": seed})
    if not is_quick(prepared.model):
        raise FisherBiasError(
            f"The reference '{label}' runs its theory code at every point, so its posterior would take hours. Sample "
            "it once, and give its chain."
        )
    outcome = NestedRun(prepared.model, prepared.guide, seed=seed).run(n_eff=_SAMPLES)
    points, weights = thinned(outcome.points, outcome.weights, 4 * _SAMPLES)
    names, table = [*other.names, *other.output_names], np.hstack([points, prepared.model.scalars(points).derived])
    notices = [f"'{label}': {notice}" for notice in other.notices]
    files = (*([path] if path else []), *files_of_model(other.input))
    found = from_samples(label, names, table, weights, renames, notices=notices, files=files)
    gaussians = gaussians_of(other.prior)
    return replace(
        found, priors={ours: gaussians[theirs] for ours, theirs in found.origins.items() if theirs in gaussians}
    )
