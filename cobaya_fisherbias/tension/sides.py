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
    given = {"observed": observed, "reference": _made_ready(model, reference, renames, seed)}
    given = {name: side for name, side in given.items() if side is not None}
    posteriors = dict(zip(given, read_posteriors(list(given.values()), renames=renames, burn_in=burn_in), strict=True))
    known = dict.fromkeys([*model.names, *model.output_names, *sorted(COMPARABLE), "weight", "log_weight", "unused"])
    for theirs, ours in renames.items():
        # A name that nothing here answers to would leave its column unused.
        if ours != theirs:
            choice(ours, known, f"--rename {theirs}")
    return Sides(posteriors.get("observed"), shifts, posteriors.get("reference"), on)


def _made_ready(model: Model, reference: Any, renames: Mapping[str, str], seed: int) -> Any:
    """A second input or a Fisher matrix as a `Posterior`, and any other reference as it is."""
    if isinstance(reference, Model):
        return _sampled(reference.for_job(model.pool), "reference", renames, seed)
    if isinstance(reference, Mapping) and isinstance(reference.get("likelihood"), Mapping):
        return _sampled(Model(reference, pool=model.pool), "reference", renames, seed)
    words = listed(reference) if isinstance(reference, str | os.PathLike | list | tuple) else []
    if len(words) != 1 or not isinstance(words[0], str | os.PathLike):
        return reference
    path = Path(words[0]).expanduser()
    if path.suffix.lower() in (".yaml", ".yml") and not f".{path.name}".endswith(_RECORDS):
        sampled = _sampled(Model(path, pool=model.pool), path.stem, renames, seed)
        return replace(sampled, files=(path, *sampled.files))
    if fisher := read_fisher(path, renames):
        point = model.centre[None]
        fiducial = quantities(model, point, model.evaluate(point))
        return fisher.posterior({name: float(np.ravel(value)[0]) for name, value in fiducial.items()}, renames)
    return reference


def _sampled(other: Model, label: str, renames: Mapping[str, str], seed: int) -> Posterior:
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
    found = from_samples(
        label, names, table, weights, renames, notices=notices, files=tuple(files_of_model(other.input))
    )
    prior = other.prior
    gaussians = {
        n: (mean, sigma) for n, mean, sigma in zip(prior.names, prior.mean, prior.sigma, strict=True) if sigma < np.inf
    }
    return replace(
        found, priors={ours: gaussians[theirs] for ours, theirs in found.origins.items() if theirs in gaussians}
    )
