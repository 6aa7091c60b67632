"""How many of a chain's first rows are burn-in."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from ...arrays import Array
from ...errors import FisherBiasError
from ...inference.proposal import effective_size
from ..posteriors import MIN_EFFECTIVE_SAMPLES
from .record import Order, Record

# The customary share, which is ample for a chain that has converged.
DEFAULT_BURN_IN = 0.3
# Dropping it is immaterial if no mean and no width changes by more than this, in σ, or than sampling noise does.
_IMMATERIAL = 0.05
# Between independent samples and their last 70%, means differ by 0.65σ/√N. This is 3.5 times that.
_NOISE = 2.3
# The halves of a chain with R − 1 < 0.1 agree to this, in σ. Those of ordered samples differ by 1.5σ in radius.
_SAME_HALVES = 0.5
# Among dozens of nuisance parameters one often exceeds that by chance, so they get this much.
_SAME_NUISANCE_HALVES = 1.0
# A row that is this much further from the mean than any late one does not belong to the posterior.
_BEYOND_LATE_ROWS = 1.25
# A nested sample starts in the prior: this share of its rows has less than the second number times the mean weight.
_START, _WEIGHTLESS = 0.02, 0.02
# A Gaussian's distance from its centre scatters by 0.7σ about its median. Rows up to the first number of σ beyond that
# median are typical, and those beyond the second are far out.
_TYPICAL, _FAR_OUT = 1.5, 4.0
# A chain that starts far out visits at least this many points there. A sample that lands in a tail does not.
_POINTS_FAR_OUT = 8
# Files whose means lie this many σ apart have R − 1 above 2: they are different runs, or far from converged.
_APART = 3


def first_rows(
    record: Record, tables: Sequence[Array], weights: Sequence[Array], standard: Array, asked: float | None
) -> list[int]:
    """The number of rows to drop from each part, given its parameters (rows, columns) and its weights.

    `standard` is the mask of the columns that are standard parameters. `asked` is the user's share of the rows, which
    replaces all that the chain says. Nested samples lose none.
    """
    if record.order is Order.NESTED:
        return [0] * len(tables)
    if asked is not None:
        return [round(asked * len(table)) for table in tables]
    if record.burn_in is not None:
        share = record.burn_in
    elif record.order is Order.UNKNOWN:
        share = _safe_share(record, tables, weights, standard)
        for table, weight in zip(tables, weights, strict=True):
            _require_no_restart(record.label, table[:, standard], weight, round(share * len(table)))
    else:
        share = DEFAULT_BURN_IN if record.order is Order.MARKOV else 0.0
    starts = record.starts or [0] * len(tables)
    return [max(start, round(share * len(table))) for start, table in zip(starts, tables, strict=True)]


def _safe_share(record: Record, tables: Sequence[Array], weights: Sequence[Array], standard: Array) -> float:
    """The burn-in that gives the posterior whichever sampler made the rows. If they show none, it is refused."""
    effective = effective_size(np.concatenate(weights))
    if effective < MIN_EFFECTIVE_SAMPLES:
        return 0.0  # Too few to judge, and refused for that.
    mean, sigma = _moments(tables, weights, 0, 1)
    later_mean, later_sigma = _moments(tables, weights, DEFAULT_BURN_IN, 1)
    change = np.maximum(np.abs(mean - later_mean), np.abs(sigma - later_sigma))
    immaterial = not np.any(change > max(_IMMATERIAL, _NOISE / np.sqrt(effective)) * later_sigma + _rounding(mean))
    if immaterial and not record.parallel:
        return 0.0
    # Rows that no longer drift sample the posterior, whatever came before them.
    if _is_stationary(tables, weights, later_mean, later_sigma, standard):
        return DEFAULT_BURN_IN
    # Where the weights have removed the start already, it is no burn-in.
    if immaterial or all(part[: 1 + int(_START * len(part))].mean() < _WEIGHTLESS * part.mean() for part in weights):
        return 0.0
    raise FisherBiasError(
        f"Nothing says which sampler made '{record.label}', and its rows drift, so the result depends on the burn-in. "
        f"For a Markov chain give the share to drop, as in --burn-in 0.5. For nested samples give --burn-in 0, or "
        "start the file with the line #sampler=nested."
    )


def _is_stationary(
    tables: Sequence[Array], weights: Sequence[Array], mean: Array, sigma: Array, standard: Array
) -> bool:
    """Whether the two halves of what follows the burn-in agree in each column, and in their distance from `mean`."""
    varying = sigma > _rounding(mean)
    scaled = [(table[:, varying] - mean[varying]) / sigma[varying] for table in tables]
    extended = [np.column_stack([table, np.sqrt(np.nansum(table**2, axis=1))]) for table in scaled]
    middle = (1 + DEFAULT_BURN_IN) / 2
    first, first_sigma = _moments(extended, weights, DEFAULT_BURN_IN, middle)
    second, second_sigma = _moments(extended, weights, middle, 1)
    allowed = np.where([*standard[varying], True], _SAME_HALVES, _SAME_NUISANCE_HALVES)
    agree = np.abs(first - second) <= allowed * np.minimum(first_sigma, second_sigma)
    # A column may have no value in one half, but the distance has one wherever there is weight.
    halves_agree = agree[-1] and np.all(agree | np.isnan(first - second))
    return bool(halves_agree) and _has_arrived([table[:, -1] for table in extended], weights, middle)


def _has_arrived(distances: Sequence[Array], weights: Sequence[Array], middle: float) -> bool:
    """Whether each part is within the posterior where its burn-in ends. A few rows far outside hardly move a mean."""
    parts = list(zip(distances, weights, strict=True))
    late = np.concatenate([(distance * (weight > 0))[round(middle * len(distance)) :] for distance, weight in parts])
    first = [(distance * (weight > 0))[round(DEFAULT_BURN_IN * len(distance))] for distance, weight in parts]
    return bool(max(first) <= _BEYOND_LATE_ROWS * late.max())


def _require_no_restart(label: str, table: Array, weight: Array, start: int) -> None:
    """Refuses a table (rows, columns) that joins several chains, if a later one's burn-in widens the rows kept."""
    usable = np.isfinite(table).all(axis=1) & (weight > _WEIGHTLESS * weight.mean())
    rows = start + np.flatnonzero(usable[start:])
    if not table[rows].size:
        return
    table, weight = table[rows], weight[rows]
    restarted = _restarted_rows(table, weight)
    mean, sigma = _moments([table], [weight], 0, 1)
    _, sigma_without = _moments([table], [weight * ~restarted], 0, 1)
    if np.any(sigma > (1 + _IMMATERIAL) * sigma_without + _rounding(mean)):
        raise FisherBiasError(
            f"'{label}' jumps far out of its posterior at row {rows[np.argmax(restarted)] + 1}, as where chains are "
            "joined with their burn-in. Give them as separate files or objects, or number them in a column `chain`. "
            "If all rows are samples of the posterior, give --burn-in 0."
        )


def _restarted_rows(table: Array, weight: Array) -> Array:
    """The mask of the rows that a new chain spends far out.

    A chain wanders into a tail step by step. A new one jumps there from a typical row, and moves about for a while.
    """
    low, centre, high = np.quantile(table, [0.16, 0.5, 0.84], axis=0, weights=weight, method="inverted_cdf")
    half_width = (high - low) / 2
    distance = np.linalg.norm((table - centre) / np.where(half_width > 0, half_width, np.inf), axis=1)
    excess = distance - np.quantile(distance, 0.5, weights=weight, method="inverted_cdf")
    restarted = np.zeros(len(table), bool)
    for (stay,) in ndimage.find_objects(ndimage.label(excess > _FAR_OUT)[0]):
        jumped = stay.start > 0 and excess[stay.start - 1] < _TYPICAL
        restarted[stay] = jumped and len(np.unique(distance[stay])) >= _POINTS_FAR_OUT
    return restarted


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
