"""What a survey asks of a cosmology, and what can answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from .grids import RedshiftGrid
from .tables import Cosmology


@dataclass(frozen=True, eq=False)
class CosmologyRequest:
    """Distances at `grid.z`, and P(k, z) at `grid.z_power` up to `k_max` in 1/Mpc, the `linear` one too if set.

    `may_extend` allows a higher `k_max` where the non-linear model needs it.
    """

    grid: RedshiftGrid
    k_max: float
    linear: bool
    may_extend: bool


class CosmologySource(Protocol):
    """Turns parameter values into distances, growth and P(k, z): CAMB, another theory code, or the surrogate.

    `version` changes whenever the same values may get another answer. A source that `is_exact` runs the input's own
    theory codes, and so is slow and has numerical noise.
    """

    @property
    def version(self) -> int: ...

    @property
    def is_exact(self) -> bool: ...

    def expect(self, points: Sequence[Mapping[str, float]]) -> None:
        """Be told the inputs of the next calls of `move_to`, which may be quicker to compute together."""
        ...

    def move_to(self, inputs: Mapping[str, float]) -> bool:
        """Compute the cosmology of these input parameters, for surveys and other likelihoods. False if that fails."""
        ...

    def tangent(self, inputs: Mapping[str, float]) -> CosmologySource:
        """A source that agrees with this one to first order at these inputs, and may be quicker near them."""
        ...

    def cosmology(self, survey: str) -> Cosmology:
        """The tables that the likelihood `survey` has requested, at the last inputs."""
        ...

    def provide_linear_power(self) -> None:
        """Include the linear power in every cosmology from now on."""
        ...
