"""The nuisance parameters: their names and neutral values."""

import re
from collections.abc import Mapping

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError

ALIGNMENTS = {"A_IA": 0.0, "eta_IA": 0.0, "A2_IA": 0.0, "eta2_IA": 0.0, "bias_ta": 0.0}
PER_SOURCE = {"dz": 0.0, "stretch": 1.0, "m": 0.0}
# The likelihood insists on a linear bias for every lens bin in use.
PER_LENS = {"dz_lens": 0.0, "stretch_lens": 1.0, "b": 1.0, "mag": 0.0, "b2": 0.0, "bs": 0.0, "b3nl": 0.0}


def needs_one_loop(name: str) -> bool:
    """Whether a parameter needs perturbation theory, and so the linear power. The name may carry a prefix."""
    return bool(re.search(r"(A2_IA|bias_ta|(b2|bs|b3nl)_\d+)$", name))


class Nuisance:
    """Gathers named values into arrays, one a group: `dz_1`, `dz_2`, ... become `dz`."""

    def __init__(self, n_sources: int, n_lenses: int, *, lens_is_source: bool = False):
        self.groups = {name: [name] for name in ALIGNMENTS}
        for stems, size in ((PER_SOURCE, n_sources), (PER_LENS, n_lenses)):
            for stem in stems:
                shared = stem.removesuffix("_lens") if lens_is_source else stem
                self.groups[stem] = [f"{shared}_{i}" for i in range(1, size + 1)]
        by_stem = ALIGNMENTS | PER_SOURCE | PER_LENS
        self.neutral = {name: by_stem[stem] for stem, names in self.groups.items() for name in names}
        self._names = [name for names in self.groups.values() for name in names]
        ends = np.cumsum([len(names) for names in self.groups.values()])
        self._slices = {s: slice(e - len(self.groups[s]), e) for s, e in zip(self.groups, ends, strict=True)}

    def __call__(self, values: Mapping[str, float]) -> dict[str, Array]:
        """The groups' arrays; what `values` leaves out is neutral."""
        filled = {**self.neutral, **values}
        flat = np.array([filled[name] for name in self._names], float)
        groups = {stem: flat[rows] for stem, rows in self._slices.items()}
        for stem in ("stretch", "stretch_lens"):
            for name in self.groups[stem]:
                if filled[name] <= 0:
                    raise FisherBiasError(
                        f"{name} = {filled[name]:g}, but a stretch multiplies the width of n(z): it must be "
                        "positive, and 1 leaves n(z) unchanged."
                    )
        return groups
