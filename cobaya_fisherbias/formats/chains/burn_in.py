"""How many of a chain's first rows are burn-in."""

from collections.abc import Sequence

import numpy as np

from ...arrays import Array
from ...errors import FisherBiasError
from ..posteriors import MIN_EFFECTIVE_SAMPLES, effective_samples
from .record import Order, Record

# The customary share, which is ample for a chain that has converged.
DEFAULT_BURN_IN = 0.3
# Dropping it is immaterial if no mean and no width changes by more than this, in σ, or than sampling noise does.
_IMMATERIAL = 0.05
# Between independent samples and their last 70%, means differ by 0.65σ/√N. This is 3.5 times that.
_NOISE = 2.3
# The halves of a chain with R − 1 < 0.1 agree to this, in σ. Those of ordered samples differ by 1.5σ in radius.
_SAME_HALVES = 0.5
# A row that is this much further from the mean than any late one does not belong to the posterior.
_BEYOND_LATE_ROWS = 1.25
# A nested sample starts in the prior: this share of its rows has less than the second number times the mean weight.
_START, _WEIGHTLESS = 0.02, 0.02
# Files whose means lie this many σ apart have R − 1 above 2: they are different runs, or far from converged.
_APART = 3


def first_rows(record: Record, tables: Sequence[Array], weights: Sequence[Array], asked: float | None) -> list[int]:
    """The number of rows to drop from each part, given its parameters (rows, columns) and its weights.

    `asked` is the user's share of the rows, which replaces all that the chain says. Nested samples lose none.
    """
    if record.order is Order.NESTED:
        return [0] * len(tables)
    if asked is not None:
        return [round(asked * len(table)) for table in tables]
    if record.burn_in is not None:
        share = record.burn_in
    elif record.order is Order.UNKNOWN:
        share = _safe_share(record, tables, weights)
    else:
        share = DEFAULT_BURN_IN if record.order is Order.MARKOV else 0.0
    starts = record.starts or [0] * len(tables)
    return [max(start, round(share * len(table))) for start, table in zip(starts, tables, strict=True)]


def _safe_share(record: Record, tables: Sequence[Array], weights: Sequence[Array]) -> float:
    """The burn-in that gives the posterior whichever sampler made the rows. If they show none, it is refused."""
    effective = effective_samples(np.concatenate(weights))
    if effective < MIN_EFFECTIVE_SAMPLES:
        return 0.0  # Too few to judge, and refused for that.
    mean, sigma = _moments(tables, weights, 0, 1)
    later_mean, later_sigma = _moments(tables, weights, DEFAULT_BURN_IN, 1)
    change = np.maximum(np.abs(mean - later_mean), np.abs(sigma - later_sigma))
    immaterial = not np.any(change > max(_IMMATERIAL, _NOISE / np.sqrt(effective)) * later_sigma + _rounding(mean))
    if immaterial and not record.parallel:
        return 0.0
    # Rows that no longer drift sample the posterior, whatever came before them.
    if _is_stationary(tables, weights, later_mean, later_sigma):
        return DEFAULT_BURN_IN
    # Where the weights have removed the start already, it is no burn-in.
    if immaterial or all(part[: 1 + int(_START * len(part))].mean() < _WEIGHTLESS * part.mean() for part in weights):
        return 0.0
    raise FisherBiasError(
        f"Nothing says which sampler made '{record.label}', and its rows drift, so the result depends on the burn-in. "
        f"For a Markov chain give the share to drop, as in --burn-in 0.5. For nested samples give --burn-in 0, or "
        "start the file with the line #sampler=nested."
    )


def _is_stationary(tables: Sequence[Array], weights: Sequence[Array], mean: Array, sigma: Array) -> bool:
    """Whether the two halves of what follows the burn-in agree in each column, and in their distance from `mean`."""
    varying = sigma > _rounding(mean)
    scaled = [(table[:, varying] - mean[varying]) / sigma[varying] for table in tables]
    extended = [np.column_stack([table, np.sqrt(np.nansum(table**2, axis=1))]) for table in scaled]
    middle = (1 + DEFAULT_BURN_IN) / 2
    first, first_sigma = _moments(extended, weights, DEFAULT_BURN_IN, middle)
    second, second_sigma = _moments(extended, weights, middle, 1)
    agree = np.abs(first - second) <= _SAME_HALVES * np.minimum(first_sigma, second_sigma)
    # A column may have no value in one half, but the distance has one wherever there is weight.
    halves_agree = agree[-1] and np.all(agree | np.isnan(first - second))
    return bool(halves_agree) and _has_arrived([table[:, -1] for table in extended], weights, middle)


def _has_arrived(distances: Sequence[Array], weights: Sequence[Array], middle: float) -> bool:
    """Whether each part is within the posterior where its burn-in ends. A few rows far outside hardly move a mean."""
    parts = list(zip(distances, weights, strict=True))
    late = np.concatenate([(distance * (weight > 0))[round(middle * len(distance)) :] for distance, weight in parts])
    first = [(distance * (weight > 0))[round(DEFAULT_BURN_IN * len(distance))] for distance, weight in parts]
    return bool(max(first) <= _BEYOND_LATE_ROWS * late.max())


def _rounding(mean: Array) -> Array:
    """The σ that rounding gives a constant column."""
    return 1e-9 * np.abs(mean)


def _moments(tables: Sequence[Array], weights: Sequence[Array], start: float, end: float) -> tuple[Array, Array]:
    """Mean and σ of each column's finite values, between two shares of each part's rows."""
    spans = [slice(round(start * len(table)), round(end * len(table))) for table in tables]
    rows = np.vstack([table[span] for table, span in zip(tables, spans, strict=True)])
    weight = np.concatenate([part[span] for part, span in zip(weights, spans, strict=True)])
    finite = np.isfinite(rows) & (weight > 0)[:, None]
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        total = weight @ finite
        mean = weight @ np.where(finite, rows, 0) / total
        return mean, np.sqrt(weight @ np.where(finite, rows - mean, 0) ** 2 / total)


def require_one_posterior(label: str, names: Sequence[str], tables: Sequence[Array], weights: Sequence[Array]) -> None:
    """Refuses parts (rows, names) that lie too far apart to be parallel chains."""
    moments = [_moments([table], [part], 0, 1) for table, part in zip(tables, weights, strict=True) if part.any()]
    if len(moments) < 2:
        return
    means, sigmas = np.transpose(moments, (1, 0, 2))
    for name, mean, sigma in zip(names, means.T, sigmas.max(axis=0), strict=True):
        if np.ptp(mean) > _APART * sigma + _rounding(mean).max():
            raise FisherBiasError(
                f"The files of '{label}' do not sample one posterior: their means of {name} run from {mean.min():.4g} "
                f"to {mean.max():.4g}, with σ = {sigma:.2g}. Name the files that you mean, or run them for longer."
            )
