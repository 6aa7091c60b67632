"""Samples of one known posterior, Ωm = 0.3 ± 0.008 and σ8 = 0.84 ± 0.008, as different samplers would give them."""

import numpy as np
import pytest

from cobaya_fisherbias.output.summaries import read_posterior

MEAN, SIGMA, ROWS = np.array([0.3, 0.84]), 0.008, 4000


def draws(seed=0, *, rows=ROWS, width=1.0, offset=0.0):
    """Shape (rows, 2), from a Gaussian that is `width` times as wide as the posterior and `offset` σ away."""
    return MEAN + SIGMA * (offset + width * np.random.default_rng(seed).normal(size=(rows, 2)))


def half_chi2(points, *, width=1.0, offset=0.0):
    return 0.5 * np.sum(((points - MEAN) / SIGMA - offset) ** 2, axis=1) / width**2


def markov(seed=0, *, burn=0.2, width=1.0):
    """Its first rows lie 10σ away."""
    points = draws(seed, width=width)
    points[: int(burn * ROWS)] += 10 * SIGMA
    return points


def weighted():
    """Points of a wide and displaced proposal, and the ln weights that make them the posterior."""
    points = draws(width=1.5, offset=0.7)
    return points, half_chi2(points, width=1.5, offset=0.7) - half_chi2(points)


def nested(*, start=5.0):
    """Dead points from the radius `start`, in σ, inwards, and their weights. The first 30% hold the tails."""
    area = start**2 * np.exp(-np.linspace(0, 7, ROWS))
    angle = 2.399963 * np.arange(ROWS)
    points = MEAN + SIGMA * np.sqrt(area)[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    return points, area * np.exp(-area / 2)


def save(path, header, *columns, footer=""):
    np.savetxt(path, np.column_stack(columns), header=header, footer=footer, fmt="%.7e", comments="#")
    return path


def assert_posterior(given, **options):
    """The means are right to 0.08σ and the widths to 5%, which is four times the noise of these samples."""
    posterior = read_posterior(given, **options)
    mean, covariance = posterior.marginal(["omegam", "sigma8"])
    assert mean == pytest.approx(MEAN, abs=0.08 * SIGMA)
    assert np.sqrt(covariance.diagonal()) == pytest.approx([SIGMA, SIGMA], rel=0.05)
    return posterior
