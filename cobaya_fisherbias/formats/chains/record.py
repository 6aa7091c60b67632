"""What a chain's files or object say, in one form for all formats."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

import numpy as np

from ...arrays import Array
from ...errors import FisherBiasError


class Order(Enum):
    """What the order of the rows means, which decides the burn-in."""

    MARKOV = auto()  # the steps of a chain, from its start
    SETTLED = auto()  # no burn-in is left
    NESTED = auto()  # each row is needed, and the first ones are the posterior's tails
    UNKNOWN = auto()


_SAMPLERS = {
    Order.MARKOV: ("mcmc", "metropolis", "emcee", "zeus", "kombine", "pymc", "nuts"),
    Order.SETTLED: ("uncorrelated", "pmc", "poco"),
    Order.NESTED: ("nested", "nautilus", "polychord", "multinest", "dynesty", "ultranest"),
}
_OPTIMISERS = ("maxlike", "pmaxlike", "minuit", "gridmax", "minimize", "bestfit")
_SCANS = ("grid", "snake", "star", "fisher", "apriori", "list", "test", "evaluate")


@dataclass(frozen=True, eq=False)
class Record:
    """`parts` holds the rows (rows, columns) of each file or parallel chain, before weights and burn-in.

    `burn_in` is the share of rows that the chain itself asks to drop, and `starts` the least number for each part.
    `parallel` says that the files are numbered as those of parallel Markov chains are.
    `temperature` is T for samples of posterior^(1/T), whose column `minuslogpost` is then divided by T.
    `parameters` are columns that the format declares not to be weights. `reweighted` says that all weight columns
    multiply. `from_class` says that the names are CLASS's. `priors` holds the (mean, σ) of Gaussian priors.
    """

    label: str
    columns: tuple[str, ...]
    parts: tuple[Array, ...]
    order: Order = Order.UNKNOWN
    burn_in: float | None = None
    starts: tuple[int, ...] = ()
    parallel: bool = False
    temperature: float = 1.0
    parameters: frozenset[str] = frozenset()
    reweighted: bool = False
    from_class: bool = False
    priors: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    notices: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()

    def column(self, name: str) -> Array:
        """One column of all parts."""
        return np.concatenate([part[:, self.columns.index(name)] for part in self.parts])


def order_of(sampler: str | None, label: str) -> Order:
    """The order of the rows that the named sampler writes. One that gives no samples of a posterior is refused."""
    name = (sampler or "").lower().rpartition(".")[2]
    if name in _OPTIMISERS + _SCANS:
        raise not_a_posterior(label, name)
    return next((order for order, kinds in _SAMPLERS.items() if any(kind in name for kind in kinds)), Order.UNKNOWN)


def not_a_posterior(label: str, sampler: str) -> FisherBiasError:
    """The error for the output of an optimiser or a scan."""
    return FisherBiasError(
        f"'{label}' comes from the sampler '{sampler}', whose rows are not samples of a posterior. "
        "Use a chain, or type a mean and error, as in S8=0.76+-0.02."
    )
