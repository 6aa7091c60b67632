"""Training the surrogate where the posterior is, until its error in χ² on fresh CAMB runs is small."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count as rounds
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import chdtri

from ..arrays import Array
from ..errors import FisherBiasError, count, number
from ..inference.draws import Sample
from ..inference.importance import ImportanceSampler, sample_all
from ..inference.least_squares import minimise
from ..inference.mixture import Mixture
from ..inference.modes import find_modes
from ..starts import least_starts
from .approach import approach
from .emulation import Emulation

# Fresh runs judge the surrogate in groups. A first one that is far within the tolerance is enough, since the rms of
# so many errors is below this share of the true one only once in a hundred times.
_CHECKS, _CLEARLY = 6, 0.38
_COMPANIONS = 2
_OUTSKIRTS = 15.0  # in χ² beyond the edge: they are trained too, so that the surrogate does not decide where that is
_REDRAW = 0.3  # in χ²: a surrogate that was off by more has drawn another posterior than the true one
MAPPED = 400  # effective points
_NUMBERS = ("scatter", "error_scale", "edge", "transfers")


@dataclass(frozen=True, eq=False)
class Training:
    """`scatter` is the rms error in χ² at the last fresh runs, and `error_scale` turns the emulator's relative
    uncertainty into such an error. `edge` is the −2 ln(posterior) that encloses 99% of the posterior. The `guide` is a
    map of it.
    """

    guide: Mixture
    scatter: float
    error_scale: float
    edge: float
    transfers: int


def teach(emulation: Emulation, pool: Array, runs: int, generator: np.random.Generator) -> None:
    """Run CAMB at the `runs` least known points of `pool`."""
    chosen = emulation.least_known(pool, runs)
    emulation.learn(np.vstack([chosen, emulation.companions(chosen, pool, _COMPANIONS, generator)]))


def train(emulation: Emulation, *, tolerance: float, max_runs: int, seed: int, file: Path | None = None) -> Training:
    """Train, or take over the training saved in `file` if it came from identical inputs."""
    if file and (saved := emulation.load(file)) and saved.get("tolerance", np.inf) <= tolerance:
        guide = Mixture.from_arrays({key.removeprefix("guide_"): saved[key] for key in saved if "guide_" in key})
        assert guide is not None
        return Training(guide, *(saved[key].item() for key in _NUMBERS))
    generator, objective, model = np.random.default_rng(seed), emulation.cheap.objective(), emulation.cheap
    first = (partial(approach, emulation) if emulation.is_beyond_table else minimise)(objective, model.centre)
    modes = find_modes(objective, first, least_starts(model, for_posterior=True))
    sampler = ImportanceSampler(objective, modes.landmarks, model.is_cosmological, generator)
    scatter, scale, edge = train_on(emulation, [sampler], tolerance, max_runs, generator)
    training = Training(sampler.guide(), scatter, scale, edge, emulation.transfers)
    if file:
        arrays = {f"guide_{key}": array for key, array in training.guide.arrays.items()}
        emulation.save(file, tolerance=tolerance, **arrays, **{key: getattr(training, key) for key in _NUMBERS})
    return training


def train_on(
    emulation: Emulation,
    samplers: Sequence[ImportanceSampler],
    tolerance: float,
    max_runs: int,
    generator: np.random.Generator,
) -> tuple[float, float, float]:
    """Map these posteriors of the sampled parameters, and train on all of them together.

    Returns the `scatter`, the `error_scale` and the first one's `edge`, as `Training` describes them.
    """
    model, samples = emulation.model, sample_all(samplers, MAPPED)
    batch = 2 * max(1, int(model.is_slow.sum()) // 2)
    for round_ in rounds(1):
        edges = [each.costs.min() + chdtri(len(model.names), 0.01) for each in samples]
        outskirts = np.vstack([s.points[s.costs < edge + _OUTSKIRTS] for s, edge in zip(samples, edges, strict=True)])
        outskirts = outskirts[generator.permutation(len(outskirts))[:2000]]
        outskirts = emulation.padded(model.prior.wrap(outskirts))
        if round_ == 1:
            emulation.recall(outskirts)
        teach(emulation, outskirts, batch, generator)
        scatter, scale, expected = _judge(emulation, samples, tolerance, generator)
        if expected <= tolerance:
            break
        # Primordial and non-linear parameters alone need no new transfer functions, and still must come to an end.
        if (runs := max(emulation.transfers, round_ * _CHECKS)) + batch + 2 * _CHECKS > max_runs:
            raise FisherBiasError(
                f"After {runs} CAMB runs the surrogate's error in χ² is {scatter:.2g}, above the "
                f"tolerance of {tolerance:g}. Narrow the widest priors or, on the Surrogate, raise `max_runs`."
            )
        # Where the baseline is of little help, the runs must grow as the terms of a polynomial do.
        batch = 2 * min(batch, emulation.transfers // 4 + 1)
        if expected > _REDRAW:
            samples = sample_all(samplers, MAPPED)
    return scatter, scale, edges[0]


def _judge(
    emulation: Emulation, samples: Sequence[Sample], tolerance: float, generator: np.random.Generator
) -> tuple[float, float, float]:
    """The rms error in χ² at fresh runs from the posterior, its ratio to the emulator's own uncertainty, and the error
    that this ratio gives over the whole posterior: a few runs can miss its worst corners.
    """
    model, errors, own = emulation.model, list[float](), list[float]()
    # The posteriors take turns.
    drawn = np.stack([each.draw(2 * _CHECKS + 200, generator) for each in samples], axis=1).reshape(
        -1, len(model.names)
    )
    *groups, typical = np.split(emulation.padded(model.prior.wrap(drawn)), [_CHECKS, 2 * _CHECKS])
    for fresh, enough in zip(groups, (_CLEARLY, 1), strict=True):
        overall = np.sqrt(np.mean(emulation.uncertainty(typical) ** 2))
        own += emulation.uncertainty(fresh).tolist()
        exact, emulated = emulation.check(fresh)
        errors += (model.chi2_by_likelihood(emulated) - model.chi2_by_likelihood(exact)).sum(axis=1).tolist()
        if np.isnan(errors).any():
            raise FisherBiasError(
                "CAMB fails inside the posterior, where a surrogate would carry on. Narrow the priors to avoid that."
            )
        scatter, scale = np.sqrt(np.mean(np.square(errors))), np.linalg.norm(errors) / np.linalg.norm(own)
        expected = max(scatter, scale * overall)
        if expected <= enough * tolerance or expected > tolerance / _CLEARLY:
            break
    return float(scatter), float(scale), float(expected)


def train_with(emulation: Emulation, given: Mapping[str, Any]) -> Training:
    """`train`, with the options of the theory `Surrogate`."""
    return train(
        emulation,
        tolerance=number(given["tolerance"], "tolerance", above=0),
        max_runs=count(given["max_runs"], "max_runs"),
        seed=count(given["seed"], "seed", least=0),
        file=Path(f"{given['output']}.surrogate.npz").expanduser() if given["output"] else None,
    )
