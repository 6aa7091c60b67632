"""Where the priors allow a point to lie: between bounds, and within walls that are known only point by point."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.stats import qmc

from ..arrays import Array
from ..errors import FisherBiasError


@dataclass(frozen=True, eq=False)
class Wall:
    """`allows` maps points (k, parameters) to k booleans, and depends only on the parameters at `indices`."""

    allows: Callable[[Array], Array]
    indices: Array


def fixed_points(count: int, dimensions: int) -> Array:
    """Quasi-random points strictly inside the unit cube, the same on every call. `count` is a power of 2."""
    return qmc.Sobol(dimensions, seed=0).random(count) + 2.0**-31


@dataclass(frozen=True, eq=False)
class Region:
    """The points between `lower` and `upper` that every wall allows. Walls are never asked beyond the bounds."""

    lower: Array
    upper: Array
    walls: tuple[Wall, ...] = ()

    @property
    def walled(self) -> Array:
        """The indices of the parameters that walls depend on, without those that equal bounds hold."""
        named = np.isin(np.arange(len(self.lower)), [index for wall in self.walls for index in wall.indices])
        return np.flatnonzero(named & (self.upper > self.lower))

    def allows(self, points: Array) -> Array:
        """Whether the walls allow each of the points (k, parameters), once it is clipped to the bounds."""
        allowed = np.ones(len(points), bool)
        for wall in self.walls:
            if allowed.any():
                allowed[allowed] = wall.allows(np.clip(points[allowed], self.lower, self.upper))
        return allowed

    def contains(self, points: Array) -> Array:
        """Whether each point lies within both the bounds and the walls."""
        inside = np.all((points >= self.lower) & (points <= self.upper), axis=1)
        inside[inside] = self.allows(points[inside])
        return inside

    def allowed_share(self, starts: Array, ends: Array, halvings: int = 30) -> Array:
        """The share of each segment, from an allowed start to its end, that lies before a wall."""
        starts, ends = np.broadcast_arrays(starts, ends)
        blocked = ~self.allows(ends)
        share = np.where(blocked, 0.0, 1.0)
        for halving in range(1, halvings + 1 if blocked.any() else 0):
            further = share[blocked] + 0.5**halving
            points = starts[blocked] + further[:, None] * (ends - starts)[blocked]
            share[blocked] = np.where(self.allows(points), further, share[blocked])
        return share

    def along_axes(self, point: Array, reach: Array) -> tuple[Array, Array]:
        """The range of each parameter with the others held at `point`. Walls are looked for as far as `reach`."""
        ends = [self.lower.copy(), self.upper.copy()]
        index = self.walled
        for sign, end in zip((-1, 1), ends, strict=True):
            # Near walls are looked for first, since a long move can pass through an excluded band.
            for distance in reach * 2.0 ** np.arange(-10, 1)[:, None] if index.size else ():
                moves = np.diag(np.clip(point + sign * distance, *ends) - point)[index]
                share = self.allowed_share(point, point + moves, halvings=10)
                end[index] = np.where(share < 1, point[index] + share * moves.sum(axis=1), end[index])
        return ends[0], ends[1]

    def inner_point(self, point: Array, radius: Array) -> Array:
        """A point within `radius` of the allowed `point` that keeps clear of the walls: the mean of its neighbours."""
        index = self.walled
        for shrink in (1, 1e-2, 1e-4):
            neighbours = np.tile(point, (256, 1))
            neighbours[:, index] += shrink * radius[index] * (2 * fixed_points(256, len(index)) - 1)
            inside = neighbours[self.contains(neighbours)]
            if len(inside):
                middle = np.clip(point + np.mean(inside - point, axis=0), self.lower, self.upper)
                return middle if self.allows(middle[None])[0] else inside[0]
        return point

    def room_for(self, point: Array, moves: Array) -> tuple[Array, float]:
        """A centre near `point` and a factor of at most 1, such that centre + factor × `moves` lies in the region."""
        moves = np.vstack([np.zeros_like(point), moves])
        if self.allows(point + moves).all():
            return point, 1.0
        for factor in 0.25 ** np.arange(8):
            inwards = self.inner_point(point, factor * np.abs(moves).max(axis=0)) - point
            for multiple in (0, 1, 2, 3, 4, 6, 8, 12, 16):
                if self.contains(point + multiple * inwards + factor * moves).all():
                    return point + multiple * inwards, float(factor)
        raise FisherBiasError(
            "The walls of the prior leave no room for a derivative. "
            "If they tie parameters together, define one of them by a lambda of the others instead."
        )
