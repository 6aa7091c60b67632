"""Priors, split into the parts that Gaussian algebra can use and the parts that it cannot."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..arrays import Array
from .curvature import Cost
from .region import Region, Wall


@dataclass(frozen=True, eq=False)
class Marginal(Cost):
    """The cost of one parameter's own prior, which is the frozen SciPy `distribution`."""

    distribution: Any


@dataclass(frozen=True, eq=False)
class Prior:
    """−2 ln p = Σ ((x − mean)/sigma)² + costs, between hard bounds and within `walls`.

    `sigma` is infinite where there is no Gaussian. `spread` is each one-dimensional prior's standard deviation,
    whatever its shape. `periods` maps the index of a periodic parameter to the two ends of its range.
    """

    names: tuple[str, ...]
    lower: Array
    upper: Array
    mean: Array
    sigma: Array
    spread: Array
    costs: tuple[Cost, ...] = field(default=())
    walls: tuple[Wall, ...] = field(default=())
    periods: Mapping[int, tuple[float, float]] = field(default_factory=dict)

    @classmethod
    def flat(cls, names: tuple[str, ...], lower: Array, upper: Array) -> Prior:
        """Uniform between finite bounds."""
        lower, upper = np.asarray(lower, float), np.asarray(upper, float)
        return cls(names, lower, upper, (lower + upper) / 2, np.full(len(names), np.inf), (upper - lower) / 12**0.5)

    @classmethod
    def unbounded(cls, names: tuple[str, ...], centre: Array) -> Prior:
        """No bounds and no preference. Its `width` is a guess at how far each value may move, from its size."""
        width, nowhere = np.maximum(0.1 * np.abs(centre), 0.5), np.full(len(names), np.inf)
        return cls(names, -nowhere, nowhere, centre, nowhere, width / 12**0.5)

    @property
    def bounds(self) -> dict[str, tuple[float | None, ...]]:
        """The hard bounds by name; None where there is none."""
        ends = zip(self.names, self.lower.tolist(), self.upper.tolist(), strict=True)
        return {name: tuple(end if np.isfinite(end) else None for end in both) for name, *both in ends}

    @property
    def width(self) -> Array:
        """The range of a flat prior with the same spread."""
        return self.spread * 12**0.5

    @property
    def has_walls(self) -> bool:
        """Whether some points between the bounds are excluded."""
        return bool(self.walls)

    @property
    def region(self) -> Region:
        """The bounds and walls."""
        return Region(self.lower, self.upper, self.walls)

    @property
    def is_shaped(self) -> Array:
        """Where a cost or a wall acts."""
        shaped = np.zeros(len(self.names), bool)
        for indices in (*(cost.indices for cost in self.costs), *(wall.indices for wall in self.walls)):
            shaped[indices] = True
        return shaped

    @property
    def is_flat(self) -> Array:
        """Where the bounds are all there is."""
        return np.isinf(self.sigma) & ~self.is_shaped

    def residuals(self, points: Array) -> Array:
        """The Gaussian terms as residuals, shape (points, parameters)."""
        return (points - self.mean) / self.sigma

    def cost(self, points: Array) -> Array:
        """−2 ln p up to a constant, without the bounds. It is infinite beyond a wall."""
        gaussian = np.sum(self.residuals(points) ** 2, axis=1)
        return gaussian + self.shape_cost(points) if self.costs or self.walls else gaussian

    def shape_cost(self, points: Array) -> Array:
        """The part of `cost` that the costs and walls make."""
        allowed, values = self.region.allows(points), np.full(len(points), np.inf)
        values[allowed] = sum(cost.function(points[allowed]) for cost in self.costs)
        return values

    def quadratic(self, point: Array, *, broad: bool = False) -> tuple[Array, Array]:
        """The precision Π and the pull Π(μ − point) of the Gaussian that matches the prior at `point`.

        If `broad`, it stands in for the whole prior, so a cusp makes no marginal's Gaussian narrower than its spread.
        """
        precision, pull = np.diag(self.sigma**-2.0), (self.mean - point) / self.sigma**2
        for cost in self.costs:
            steps = 1e-3 * self.width
            if isinstance(cost, Marginal):
                # A prior that spans decades changes on the scale of 1/density, far within its width.
                steps = steps / np.clip(cost.distribution.pdf(point[cost.indices[0]]) * self.width, 1, 1e9)
            gradient, hessian = cost.expand(point, steps, self.lower, self.upper, walls=self.walls)
            curvature = positive_part(hessian / 2, self.width)
            if broad and isinstance(cost, Marginal):
                curvature = np.minimum(curvature, np.diag(self.spread**-2.0))
            precision, pull = precision + curvature, pull - gradient / 2
        return precision, pull

    def extended(self, other: Prior) -> Prior:
        """This prior, followed by that of further parameters, which has no costs, walls or periods."""
        size = len(self.names)
        arrays = (np.append(getattr(self, k), getattr(other, k)) for k in ("lower", "upper", "mean", "sigma", "spread"))
        lower, upper, mean, sigma, spread = arrays
        seen = self._seen_through(lambda points: points[:, :size])
        return Prior(self.names + other.names, lower, upper, mean, sigma, spread, seen.costs, seen.walls, self.periods)

    def bounds_only(self) -> Prior:
        """The same bounds and walls, with no preference inside them."""
        return replace(self, sigma=np.full(len(self.names), np.inf), costs=())

    def without_gaussians(self) -> Prior:
        """The bounds, walls and costs alone."""
        return replace(self, sigma=np.full(len(self.names), np.inf))

    @property
    def periodic(self) -> list[int]:
        """The indices of the periodic parameters whose bounds still span their whole range."""
        return [i for i, ends in self.periods.items() if ends == (self.lower[i], self.upper[i])]

    def wrap(self, points: Array) -> Array:
        """Points (..., parameters) with each periodic parameter brought into its range."""
        index, wrapped = self.periodic, points.copy()
        lower, upper = self.lower[index], self.upper[index]
        wrapped[..., index] = np.minimum(lower + (points[..., index] - lower) % (upper - lower), upper)
        return wrapped

    def unrolled(self, point: Array, turns: float = 0.5) -> Prior:
        """The prior with each periodic parameter's range running `turns` periods to either side of `point`."""
        if not (index := self.periodic):
            return self
        lower, upper, reach = self.lower.copy(), self.upper.copy(), turns * (self.upper - self.lower)[index]
        lower[index], upper[index] = point[index] - reach, point[index] + reach
        return replace(self._seen_through(self.wrap), lower=lower, upper=upper, periods={})

    def _seen_through(self, mapping: Callable[[Array], Array]) -> Prior:
        """With costs and walls that apply `mapping` to their points first."""
        costs = tuple(cost.seen_through(mapping) for cost in self.costs)
        walls = tuple(replace(wall, allows=composed(wall.allows, mapping)) for wall in self.walls)
        return replace(self, costs=costs, walls=walls)


def composed(outer: Callable[[Array], Array], inner: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """The function outer(inner(points))."""
    return lambda points: outer(inner(points))


def positive_part(matrix: Array, scale: Array) -> Array:
    """A symmetric matrix without its negative eigenvalues, in units of `scale`."""
    units = np.outer(scale, scale)
    values, vectors = np.linalg.eigh(matrix * units)
    return (vectors * np.maximum(values, 0)) @ vectors.T / units
