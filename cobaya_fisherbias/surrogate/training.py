"""Training the surrogate where the posterior is, until its error in χ² on fresh CAMB runs is small."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import chdtri

from ..arrays import Array
from ..errors import FisherBiasError, count, number
from ..inference.importance import ImportanceSampler
from ..inference.transport import Transport
from .approach import approach
from .emulation import Emulation

_CHECKS = 16
_COMPANIONS = 3
_NUMBERS = ("scatter", "error_scale", "edge", "transfers")


@dataclass(frozen=True, eq=False)
class Training:
    """`scatter` is the rms error in χ² at the last fresh runs, and `error_scale` turns the emulator's relative
    uncertainty into such an error. `edge` is the −2 ln(posterior) that encloses 99% of the posterior.
    """

    transport: Transport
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
    model, prior = emulation.model, emulation.model.prior
    if file and (saved := emulation.load(file)) and saved.get("tolerance", np.inf) <= tolerance:
        transport = Transport(**{key.removeprefix("guide_"): saved[key] for key in saved if key.startswith("guide_")})
        return Training(transport, *(saved[key].item() for key in _NUMBERS))
    generator, objective = np.random.default_rng(seed), emulation.cheap.objective()
    size, slow = len(prior.names), int(emulation.exact.is_slow.sum())
    best = approach(emulation, objective, emulation.exact.centre)
    sampler = ImportanceSampler(objective, best, emulation.exact.is_cosmological, generator)
    batch = 2 * max(2, slow * (slow + 1) // 2)
    teach(emulation, sampler.transport.random(1000, generator, 1.2), batch + 4, generator)
    sample = sampler.sample(300)
    while True:
        # The outskirts are trained too, so that the surrogate does not decide where the posterior ends.
        edge = sample.costs.min() + chdtri(size, 0.01)
        outskirts = prior.wrap(sample.points[sample.costs < edge + 15])
        outskirts = outskirts[generator.permutation(len(outskirts))[:2000]]
        teach(emulation, outskirts, batch, generator)
        # Fresh points judge the surrogate as it is now, on the posterior as it is now.
        sample = sampler.sample(400)
        fresh, typical = np.split(prior.wrap(sample.draw(_CHECKS + 200, generator)), [_CHECKS])
        own, overall = (np.sqrt(np.mean(emulation.uncertainty(points) ** 2)) for points in (fresh, typical))
        exact, emulated = emulation.check(fresh, emulation.companions(fresh, outskirts, 1, generator))
        errors = (model.chi2_by_likelihood(emulated) - model.chi2_by_likelihood(exact)).sum(axis=1)
        if np.isnan(errors).any():
            raise FisherBiasError(
                "CAMB fails inside the posterior, where a surrogate would carry on. Narrow the priors to avoid that."
            )
        scatter = float(np.sqrt(np.mean(errors**2)))
        # A few runs can miss the posterior's worst corners; the emulator's own uncertainty speaks for those.
        if scatter * max(1, overall / own) <= tolerance:
            break
        if emulation.transfers + batch + _CHECKS > max_runs:
            raise FisherBiasError(
                f"After {emulation.transfers} CAMB runs the surrogate's error in χ² is {scatter:.2g}, above the "
                f"tolerance of {tolerance:g}. Raise `max_runs`, or narrow the widest priors."
            )
    training = Training(sampler.transport, scatter, scatter / own, edge, emulation.transfers)
    if file:
        guide = {f"guide_{key}": array for key, array in training.transport.arrays.items()}
        emulation.save(file, tolerance=tolerance, **guide, **{key: getattr(training, key) for key in _NUMBERS})
    return training


def train_with(emulation: Emulation, given: Mapping[str, Any]) -> Training:
    """`train`, with the options of the theory `Surrogate`."""
    return train(
        emulation,
        tolerance=number(given["tolerance"], "tolerance", above=0),
        max_runs=count(given["max_runs"], "max_runs"),
        seed=count(given["seed"], "seed", least=0),
        file=Path(f"{given['output']}.surrogate.npz").expanduser() if given["output"] else None,
    )
