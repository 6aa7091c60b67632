"""The exact runs of this process, for later jobs that differ only in their survey or their nuisance model."""

from collections import deque
from collections.abc import Collection, Mapping
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from ..arrays import Array
from .layout import Layout

_MOST_RUNS = 400  # of about 0.1 MB each
# Distances are splined onto another survey's nodes if they were taken at this many, and reach to this share of its top.
_ENOUGH_NODES, _ENOUGH_REACH = 48, 0.97


class _Run(NamedTuple):
    number: int
    settings: str
    inputs: Mapping[str, float]
    products: Mapping[Any, Any]
    layout: Layout


_RUNS: deque[_Run] = deque(maxlen=_MOST_RUNS)
_NUMBERS = count()


@lru_cache(maxsize=1024)
def _first_seen(job: str) -> int:
    return next(_NUMBERS)


def forget() -> None:
    """Drop all runs, so that the next job is that of a new process."""
    _RUNS.clear()
    _first_seen.cache_clear()


class Memory:
    """The runs of a CAMB with these `settings` whose inputs are the `assumed` ones, but for those `varying`.

    They are given as tables in `layout`, by their varying values. `job` tells one input from another.
    """

    def __init__(self, job: str, settings: str, assumed: Mapping[str, float], varying: Collection[str], layout: Layout):
        self._settings, self._assumed, self._varying, self._layout = settings, dict(assumed), list(varying), layout
        self._began = _first_seen(job)

    def keep(self, values: tuple, products: Mapping[Any, Any]) -> None:
        """Remember a run."""
        inputs = self._assumed | dict(zip(self._varying, values, strict=True))
        if not self.tables([values]):
            _RUNS.append(_Run(next(_NUMBERS), self._settings, inputs, products, self._layout))

    def tables(self, wanted: Collection[tuple]) -> dict[tuple, Array]:
        """The runs at any of these values."""
        return self._converted({values: run for values, run in self._usable() if values in wanted})

    def earlier(self) -> dict[tuple, Array]:
        """The runs from before this input was first seen. So a job that is repeated gives the same digits."""
        return self._converted({values: run for values, run in self._usable() if run.number < self._began})

    def _usable(self) -> list[tuple[tuple, _Run]]:
        found = []
        for run in _RUNS:
            if run.settings == self._settings and run.inputs.keys() == self._assumed.keys():
                varied = {name: run.inputs[name] for name in self._varying}
                if run.inputs == self._assumed | varied and run.products.keys() >= self._layout.entries.keys():
                    found.append((tuple(varied.values()), run))
        return found

    def _converted(self, runs: Mapping[tuple, _Run]) -> dict[tuple, Array]:
        tables = {}
        for values, run in runs.items():
            products = {key: self._on_own_nodes(run, key) for key in self._layout.entries}
            if all(product is not None for product in products.values()):
                tables[values] = self._layout.table_of(products)
        return tables

    def _on_own_nodes(self, run: _Run, key: Any) -> Any:
        wanted, had = self._layout.entries[key].z, run.layout.entries[key].z
        if wanted is None or had is None or np.array_equal(wanted, had):
            return run.products[key]
        if had.ndim > 1 or len(had) < _ENOUGH_NODES or had[-1] < _ENOUGH_REACH * wanted[-1]:
            return None
        return CubicSpline(np.log1p(had), run.products[key])(np.log1p(wanted))
