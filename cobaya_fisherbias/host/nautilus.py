"""The insides of Nautilus: its checkpoints and its shells."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import h5py
import nautilus
import numpy as np

from ..arrays import Array


def cube_sampler(likelihood: Callable[[Array], Any], dimensions: int, **settings: Any) -> nautilus.Sampler:
    """A sampler of a vectorised `likelihood` on the unit cube. It may resume from `filepath`, and never writes it."""
    # Nautilus needs two dimensions; a spare one changes nothing.
    sampler = nautilus.Sampler(np.asarray, likelihood, n_dim=max(dimensions, 2), vectorized=True, **settings)
    sampler.filepath = None  # it would delete its checkpoint before rewriting it
    return sampler


def checkpoint_image(sampler: nautilus.Sampler, unused_path: Path) -> io.BytesIO:
    """The sampler's HDF5 checkpoint, in memory, since HDF5 crashes the process on a full disk.

    Nautilus takes only a path, and wants one that ends in .hdf5 and names no file.
    """
    image = io.BytesIO()
    with patch("nautilus.sampler.h5py", File=lambda *_: h5py.File(image, "w")):
        sampler.write(unused_path)
    return image


def best_points(sampler: nautilus.Sampler, count: int) -> tuple[Array, Array]:
    """The `count` points of the unit cube with the highest log-likelihood, and their log-likelihoods."""
    points, values = np.concatenate(sampler.points), np.concatenate(sampler.log_l)
    best = np.argsort(values)[-count:]
    return points[best], values[best]


def is_exploring(sampler: nautilus.Sampler) -> bool:
    """Whether the sampler is still looking for the posterior."""
    return not sampler.explored


def enlarge_batches(sampler: nautilus.Sampler, size: int) -> None:
    """Have the sampler ask for this many points at a time from now on."""
    sampler.n_batch = size


def kept_points(sampler: nautilus.Sampler) -> int:
    """The number of points that count towards the posterior."""
    return int(np.sum(sampler.shell_n))


def share_of_volume(sampler: nautilus.Sampler, counts: Callable[[Array, Array], Array]) -> float:
    """The share of the cube in which `counts(log-likelihoods, blobs)` is true."""
    shares = [np.mean(counts(values, blobs)) for values, blobs in zip(sampler.log_l, sampler.blobs, strict=True)]
    return float(np.average(shares, weights=np.exp(sampler.shell_log_v)))
