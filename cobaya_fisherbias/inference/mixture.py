"""A map from the unit cube to a posterior with several modes or lobes: one `Transport` for each."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import logsumexp

from ..arrays import Array
from .transport import Transport


class Mixture:
    """`parts` with the `shares` of the draws that each gets. With several, a further coordinate picks one."""

    def __init__(self, parts: Sequence[Transport], shares: Array):
        self.parts, self.shares = list(parts), shares / shares.sum()
        self.dimensions = len(parts[0].lower) + (len(parts) > 1)

    @property
    def arrays(self) -> dict[str, Array]:
        """All that `from_arrays` needs. The first part's arrays have their own names, and the others' a number too."""
        named = [
            {f"{name}{index or ''}": a for name, a in part.arrays.items()} for index, part in enumerate(self.parts)
        ]
        return {name: array for each in named for name, array in each.items()} | {"shares": self.shares}

    @classmethod
    def from_arrays(cls, saved: Mapping[str, Array]) -> Mixture | None:
        """The inverse of `arrays`; None if `saved`, which may hold others too, has no map."""
        if "points" not in saved:
            return None
        shares, names = saved.get("shares", np.ones(1)), [name for name in Transport.ARRAYS if name in saved]
        return cls(
            [Transport(**{n: saved[f"{n}{index or ''}"] for n in names}) for index in range(len(shares))], shares
        )

    def moments(self) -> tuple[Array, Array]:
        """Each parameter's mean and standard deviation over the points to which the parts were fitted."""
        points, weights = np.vstack([part.arrays["points"] for part in self.parts]), []
        for share, part in zip(self.shares, self.parts, strict=True):
            weights.append(share * part.arrays["weights"] / part.arrays["weights"].sum())
        mean = np.concatenate(weights) @ points
        return mean, np.sqrt(np.concatenate(weights) @ (points - mean) ** 2)

    def wrap(self, points: Array) -> Array:
        """Points with each periodic parameter brought into its own range."""
        return self.parts[0].wrap(points)

    def draw(self, unit: Array, inflation: float = 1.0) -> tuple[Array, Array, Array]:
        """As `Transport.draw`, from points of the cube (k, `dimensions`)."""
        if len(self.parts) == 1:
            return self.parts[0].draw(unit, inflation)
        picked, points = np.searchsorted(np.cumsum(self.shares)[:-1], unit[:, -1]), np.empty_like(unit[:, :-1])
        for index, part in enumerate(self.parts):
            points[picked == index] = part.draw(unit[picked == index, :-1], inflation)[0]
        ln_leading, ln_density = self.ln_density(points, inflation)
        return points, ln_leading, ln_density

    def ln_density(self, points: Array, inflation: float = 1.0) -> Array:
        """The two ln densities that `draw` gives, shape (2, points)."""
        return np.logaddexp.reduce(self._ln_terms(points, inflation), axis=0)

    def _ln_terms(self, points: Array, inflation: float) -> Array:
        """Each part's term of the two ln densities, shape (parts, 2, points)."""
        return (
            np.array([part.ln_density(points, inflation) for part in self.parts]) + np.log(self.shares)[:, None, None]
        )

    def memberships(self, points: Array) -> Array:
        """How far each point belongs to each part by its leading parameters, shape (parts, points)."""
        if len(self.parts) == 1:
            return np.ones((1, len(points)))
        terms = self._ln_terms(points, 1.0)[:, 0]
        return np.exp(terms - logsumexp(terms, axis=0))

    def random(self, count: int, generator: np.random.Generator, inflation: float = 1.0) -> Array:
        """Random points within the bounds, with the leading parameters' scatter widened by `inflation`."""
        points, first = self.draw(generator.random((count, self.dimensions)), inflation)[0], self.parts[0]
        return self.wrap(np.clip(points, first.lower, first.upper))
