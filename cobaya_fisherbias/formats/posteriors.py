"""Somebody's result, reduced to means and a covariance under our parameter names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError
from ..inference.proposal import effective_size
from ..parameters import STANDARD
from .names import match_names, with_derived

MIN_EFFECTIVE_SAMPLES = 100
# Rows fail where the model does, often in one tail. Losing this share of a Gaussian's tail moves its mean by 0.05σ.
MOST_MISSING = 0.02


@dataclass(frozen=True, eq=False)
class Posterior:
    """`origins` tells where each of `names` came from. `priors` holds the (mean, σ) of known Gaussian priors.

    `correlated` names those whose correlations are known. `samples` (rows, names) and `weights` exist for a chain.
    `files` are those that were read. `at_edge` names those whose best fit a bound stops: they have no error.
    """

    label: str
    names: tuple[str, ...]
    mean: Array
    covariance: Array
    origins: dict[str, str]
    correlated: frozenset[str]
    is_best_fit: bool = False
    priors: dict[str, tuple[float, float]] = field(default_factory=dict)
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    samples: Array | None = None
    weights: Array | None = None
    notices: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    at_edge: frozenset[str] = frozenset()

    def marginal(self, names: Sequence[str]) -> tuple[Array, Array]:
        """Mean and covariance of some parameters."""
        index = [self.names.index(name) for name in names]
        return self.mean[index], self.covariance[np.ix_(index, index)]

    def constrains(self, name: str) -> bool:
        """False for a parameter at an edge, or one that fills its prior range, or that of its samples, evenly."""
        if name in self.at_edge:
            return False
        index = self.names.index(name)
        low, high = self.ranges.get(name, (-np.inf, np.inf))
        if self.samples is not None and self.weights is not None:
            column = self.samples[self.weights > 1e-3 * self.weights.mean(), index]
            low, high = column.min(), column.max()
        return bool(np.sqrt(12 * self.covariance[index, index]) < 0.8 * (high - low))


def _origins(names: Sequence[str], ours: Sequence[str], theirs: Sequence[str]) -> dict[str, str]:
    found = dict(zip(ours, theirs, strict=True))
    return {name: found.get(name, "derived") for name in names}


def from_samples(
    label: str,
    theirs: Sequence[str],
    samples: Array,
    weights: Array,
    renames: Mapping[str, str],
    *,
    from_class: bool = False,
    notices: Sequence[str] = (),
    **known: Any,
) -> Posterior:
    """The weighted moments of `samples` (rows, theirs). Constant columns are left out, as are a few rows with a NaN.

    `from_class` says that the names are CLASS's. `known` are further fields of the `Posterior`.
    """
    if not np.all(np.isfinite(weights) & (weights >= 0)):
        raise FisherBiasError(
            f"The chain '{label}' has negative or missing weights. Is the weight column the right one?"
        )
    samples, weights = samples[weights > 0], weights[weights > 0] / max(weights.max(initial=0), 1e-300)
    if (effective := effective_size(weights)) < MIN_EFFECTIVE_SAMPLES:
        raise FisherBiasError(
            f"The chain '{label}' has too few samples: {effective:.0f} effective ones after burn-in, where at least "
            f"{MIN_EFFECTIVE_SAMPLES} are needed. Run it for longer."
            + " If it is a Fisher matrix, it must be a square table of numbers."
            * (len(samples) < MIN_EFFECTIVE_SAMPLES)
        )
    filled = np.isfinite(samples).any(axis=0)
    left_out = np.compress(~filled, theirs).tolist()
    theirs, samples = np.compress(filled, theirs).tolist(), samples[:, filled]
    finite = np.isfinite(samples)
    means = (weights @ np.where(finite, samples, 0) / (weights @ finite)).tolist()
    ours = match_names(label, theirs, means, renames, from_class=from_class)
    columns = with_derived(dict(zip(ours, samples.T, strict=True)))
    origins = _origins(list(columns), ours, theirs)
    rows = _complete_rows(label, columns, weights, origins)
    left_out += [origins[n] if n in ours else n for n, c in columns.items() if not np.isfinite(c[rows]).all()]
    columns = {name: c[rows] for name, c in columns.items() if _varies(c[rows])}
    if not columns:
        raise FisherBiasError(f"No parameter varies in the chain '{label}'.")
    table, weights, names = np.column_stack(list(columns.values())), weights[rows], tuple(columns)
    return Posterior(
        label,
        names,
        np.average(table, axis=0, weights=weights),
        np.atleast_2d(np.cov(table.T, aweights=weights, ddof=0)),
        {name: origins[name] for name in names},
        frozenset(names),
        samples=table,
        weights=weights,
        notices=(*notices, *_losses(label, int(np.sum(~rows)), left_out)),
        **known,
    )


def _varies(column: Array) -> bool:
    return bool(np.isfinite(column).all() and np.ptp(column) > 1e-9 * np.abs(column).max())


def _complete_rows(label: str, columns: Mapping[str, Array], weights: Array, origins: Mapping[str, str]) -> Array:
    """The rows to keep. Every standard parameter has a value in them, and any other column that costs few rows."""
    rows = np.ones(len(weights), bool)
    needed = [name for name in columns if name in STANDARD and origins[name] != "derived"]
    for name in dict.fromkeys([*needed, *columns]):
        complete = rows & np.isfinite(columns[name])
        lost = weights[~complete].sum() / weights.sum()
        if lost <= MOST_MISSING:
            rows = complete
        elif name in needed:
            raise FisherBiasError(
                f"'{label}': {origins[name]} is NaN or infinite in rows that hold {lost:.1%} of the weight. Beyond "
                f"{MOST_MISSING:.0%} the other rows are a biased sample. Compute the missing values, or set the "
                f"column aside with --rename {origins[name]}=unused."
            )
    return rows


def _losses(label: str, rows: int, columns: Sequence[str]) -> list[str]:
    notices = []
    if rows:
        notices.append(f"'{label}': dropped {rows} row{'s' * (rows > 1)} with a NaN or an infinite value.")
    if columns:
        notices.append(f"'{label}': left out {', '.join(columns)}, which many rows give as text, NaN or infinite.")
    return notices


def from_gaussian(
    label: str,
    theirs: Sequence[str],
    mean: Array,
    covariance: Array,
    renames: Mapping[str, str],
    correlated: Sequence[str],
    *,
    from_class: bool = False,
    **known: Any,
) -> Posterior:
    """A Gaussian, with derived quantities added by the chain rule.

    Those that combine several parameters are derived only from the `correlated` ones, since their errors depend on it.
    """
    sigma = np.sqrt(np.abs(covariance.diagonal()))
    if not (
        np.isfinite(mean).all() and np.isfinite(covariance).all() and np.all(covariance.diagonal() >= 0) and sigma.any()
    ):
        raise FisherBiasError(f"'{label}' needs finite means and positive errors.")
    ours = match_names(label, theirs, mean.tolist(), renames, from_class=from_class)
    steps = 1e-4 * np.where(sigma > 0, sigma, 1)
    stencil = dict(zip(ours, np.vstack([mean, mean + np.diag(steps)]).T, strict=True))
    joint = with_derived({o: stencil[o] for o, t in zip(ours, theirs, strict=True) if t in correlated})
    values = with_derived({**joint, **stencil}, combine=False)
    table = np.column_stack(list(values.values()))
    chain = ((table[1:] - table[0]) / steps[:, None]).T
    full = chain @ covariance @ chain.T
    keep = np.flatnonzero(np.isfinite(table).all(axis=0) & (full.diagonal() > 0))
    names = tuple(np.array(list(values))[keep].tolist())
    origins = _origins(names, ours, theirs)
    return Posterior(label, names, table[0, keep], full[np.ix_(keep, keep)], origins, frozenset(joint), **known)
