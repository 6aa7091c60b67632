"""Scalar terms of −2 ln(posterior) that are not sums of squares, and their derivatives."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np

from ..arrays import Array
from .region import Region, Wall


@dataclass(frozen=True, eq=False)
class Cost:
    """`function` maps points (k, parameters) to k values, and depends only on the parameters at `indices`.

    `near` may give a quicker function that has its value and its gradient at one point, for a minimiser's steps.
    """

    function: Callable[[Array], Array]
    indices: Array
    near: Callable[[Array], Callable[[Array], Array]] | None = field(default=None, kw_only=True)

    def quick_at(self, point: Array) -> Cost:
        """The cost, or its stand-in `near` this point."""
        return Cost(self.near(point), self.indices) if self.near else self

    def seen_through(self, mapping: Callable[[Array], Array]) -> Cost:
        """The cost of points to which `mapping` is applied first."""

        def near(point: Array) -> Callable[[Array], Array]:
            function = self.quick_at(mapping(point[None])[0]).function
            return lambda points: function(mapping(points))

        return replace(self, function=lambda points: self.function(mapping(points)), near=self.near and near)

    def expand(
        self,
        point: Array,
        steps: Array,
        lower: Array,
        upper: Array,
        *,
        mixed: bool = True,
        walls: tuple[Wall, ...] = (),
    ) -> tuple[Array, Array]:
        """Gradient and Hessian by central differences, with only the Hessian's diagonal unless `mixed`.

        Near a bound or one of the `walls` the stencil moves inside, and the gradient is carried back to `point`.
        """
        index = self.indices[upper[self.indices] > lower[self.indices]]
        steps = np.minimum(steps, (upper - lower) / 2.5)
        centre = point.copy()
        centre[index] = np.clip(point, lower + 1.01 * steps, upper - 1.01 * steps)[index]
        single = np.diag(steps)[index]
        pairs = list(combinations(range(len(index)), 2)) if mixed else []
        moves = np.vstack([single, *(single[i] + single[j] for i, j in pairs)])
        if walls:
            centre, factor = Region(lower, upper, walls).room_for(centre, np.vstack([moves, -moves]))
            steps, moves = factor * steps, factor * moves
        values = self.function(centre + np.vstack([np.zeros_like(point), moves, -moves]))
        up, down = (values[1:] - values[0]).reshape(2, -1)
        # Where the function fails, and no wall said that it would, nothing is learnt about its curvature.
        walled = ~np.isfinite(up + down)
        even, odd = np.where(walled, 0, up + down), np.where(walled, 0, up - down)
        second = np.diag(even[: len(index)])
        for number, (i, j) in enumerate(pairs, len(index)):
            second[i, j] = second[j, i] = 0 if walled[number] else (even[number] - even[i] - even[j]) / 2
        gradient, hessian = np.zeros(len(point)), np.zeros((len(point), len(point)))
        gradient[index] = odd[: len(index)] / (2 * steps[index])
        hessian[np.ix_(index, index)] = second / np.outer(steps[index], steps[index])
        return gradient + hessian @ (point - centre), hessian

    def natural_steps(
        self, point: Array, width: Array, lower: Array, upper: Array, *, walls: tuple[Wall, ...] = ()
    ) -> Array:
        """Steps that raise the cost by about 1, and span at most 2.5% of each prior's `width`."""
        steps = 0.005 * width
        for _ in range(6):
            curvature = np.abs(self.expand(point, steps, lower, upper, mixed=False, walls=walls)[1].diagonal()) / 2
            previous, steps = steps, 1 / np.sqrt(np.maximum(curvature, (0.025 * width) ** -2.0))
            if np.all(steps > previous / 10):
                break
        return steps
