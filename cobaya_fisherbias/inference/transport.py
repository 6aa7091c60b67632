"""A smooth map from the unit cube to a curved, bounded posterior."""

import numpy as np
from scipy import stats
from scipy.special import ndtr, ndtri

from ..arrays import Array

_CURVED = 8  # later parameters may depend quadratically on this many of the first
_NEGLIGIBLE = 1e-6  # of the largest weight
_LEADING_TAILS = stats.t(10, scale=0.97)
_TRAILING_TAILS = stats.t(30, scale=1.0)


class Transport:
    """Each leading parameter, in `order`, is a Student t about a regression on those before it.

    Bounded ones are first stretched over the real line, so that a flat prior becomes a Gaussian. The remaining,
    trailing parameters are near Gaussian once the leading ones are given: `points` holds their conditional modes, and
    `spread` is their conditional covariance. The density is positive everywhere within the bounds.
    `Transport(**arrays)` rebuilds the map.

    The bounds of a periodic parameter span one period around the posterior. `starts` holds the lower end of its own
    range, into which draws are wrapped, and NaN for the other parameters.
    """

    ARRAYS = ("points", "weights", "lower", "upper", "order", "spread", "starts")

    def __init__(
        self,
        points: Array,
        weights: Array,
        lower: Array,
        upper: Array,
        order: Array,
        spread: Array,
        starts: Array | None = None,
    ):
        self.arrays = {
            "points": points,
            "weights": weights,
            "lower": lower,
            "upper": upper,
            "order": order,
            "spread": spread,
        }
        if starts is not None:
            self.arrays["starts"] = starts
        self.lower, self.upper, self.order, self._starts = lower, upper, order, starts
        self.trailing = np.setdiff1d(np.arange(len(lower)), order)
        weights = weights / weights.sum()
        x, y = points[:, order], np.column_stack([self._stretch(points[:, i], i) for i in order])
        self._x_mean, self._y_mean = weights @ x, weights @ y
        self._x_scale = np.sqrt(weights @ (x - self._x_mean) ** 2)
        self._y_scale = np.sqrt(weights @ (y - self._y_mean) ** 2)
        x, y = (x - self._x_mean) / self._x_scale, (y - self._y_mean) / self._y_scale
        blocks = [np.ones((len(x), 1)), *(self._features(x, y, j) for j in range(len(order)))]
        features, ends = np.hstack(blocks), np.cumsum([block.shape[1] for block in blocks])
        # The regressions must hold in the tails too, which few points reach, so those points count for more.
        emphasis = weights * (1 + np.mean(y**2, axis=1).clip(max=16)) ** 2
        weighted = features * (emphasis / emphasis.sum())[:, None]
        gram = features.T @ weighted
        # A ridge keeps the curved terms from following noise; each block's first column is the linear one.
        ridge = np.full(len(gram), 10 * np.sum(weights**2))
        ridge[np.append(0, ends[:-1])] = 0
        self._coefficients, self._widths = [], []
        for j, end in enumerate(ends[:-1]):
            variance = 1.0
            for _ in range(4):
                coefficients = np.linalg.solve(
                    gram[:end, :end] + np.diag(ridge[:end] * variance + 1e-10), gram[:end, end]
                )
                variance = weights @ (y[:, j] - features[:, :end] @ coefficients) ** 2
            coefficients[0] += weights @ (y[:, j] - features[:, :end] @ coefficients)
            variance = weights @ (y[:, j] - features[:, :end] @ coefficients) ** 2
            self._coefficients.append(coefficients)
            self._widths.append(np.sqrt(variance * (1 + 2 * min(end * np.sum(weights**2), 0.5))))
        self.entropy = float(np.sum(np.log(self._widths * self._y_scale)))
        modes = points[:, self.trailing]
        self._modes = np.linalg.solve(gram + np.diag(1e-3 * ridge + 1e-10), weighted.T @ modes)
        missed = modes - features @ self._modes
        self._factor = np.linalg.cholesky(spread + missed.T @ (missed * weights[:, None]))

    @staticmethod
    def _features(x: Array, y: Array, j: int) -> Array:
        """What parameter j offers to the later ones."""
        if j >= _CURVED:
            return y[:, j, None]
        tame = np.clip(x[:, : j + 1], -6, 6)
        return np.column_stack([y[:, j], tame[:, j], tame * tame[:, j, None], tame[:, j] ** 3 / 3])

    def _stretch(self, x: Array, index: int) -> Array:
        low, high = self.lower[index], self.upper[index]
        if np.isfinite(low) and np.isfinite(high):
            return ndtri(np.clip((x - low) / (high - low), 1e-12, 1 - 1e-12))
        if np.isfinite(low) or np.isfinite(high):
            return np.log(np.maximum(np.abs(x - (low if np.isfinite(low) else high)), 1e-300))
        return x

    def _squeeze(self, y: Array, index: int) -> tuple[Array, Array]:
        """The inverse of `_stretch`, and ln|dx/dy|."""
        low, high = self.lower[index], self.upper[index]
        if np.isfinite(low) and np.isfinite(high):
            return np.minimum(low + (high - low) * ndtr(y), high), np.log(high - low) - 0.5 * (y**2 + np.log(2 * np.pi))
        if np.isfinite(low) or np.isfinite(high):
            y = np.minimum(y, 300)
            return (low + np.exp(y) if np.isfinite(low) else high - np.exp(y)), y
        return y, np.zeros_like(y)

    def wrap(self, points: Array) -> Array:
        """Points with each periodic parameter brought into its own range."""
        if self._starts is None:
            return points
        wrapped = self._starts + (points - self._starts) % (self.upper - self.lower)
        return np.where(np.isnan(self._starts), points, wrapped)

    def draw(self, unit: Array, inflation: float = 1.0) -> tuple[Array, Array, Array]:
        """Points of the unit cube (k, n) as parameters, with the ln density of the leading ones and of all.

        The leading ones' scatter is widened by `inflation`. Periodic parameters are left between `lower` and `upper`,
        where the posterior is one piece.
        """
        unit, size = np.clip(unit, 1e-12, 1 - 1e-12), len(self.order)
        noise, rest = _LEADING_TAILS.ppf(unit[:, :size]), _TRAILING_TAILS.ppf(unit[:, size:])
        ln_density = _LEADING_TAILS.logpdf(noise).sum(axis=1)
        points, (x, y) = np.empty(unit.shape), np.empty((2, *noise.shape))
        features = np.ones((len(unit), 1))
        for j, index in enumerate(self.order):
            width = inflation * self._widths[j]
            y[:, j] = features @ self._coefficients[j] + width * noise[:, j]
            points[:, index], ln_slope = self._squeeze(self._y_mean[j] + self._y_scale[j] * y[:, j], index)
            x[:, j] = (points[:, index] - self._x_mean[j]) / self._x_scale[j]
            ln_density -= ln_slope + np.log(width * self._y_scale[j])
            features = np.hstack([features, self._features(x, y, j)])
        points[:, self.trailing] = features @ self._modes + rest @ self._factor.T
        return points, ln_density, ln_density + self._ln_conditional(rest)

    def ln_density(self, points: Array, inflation: float = 1.0) -> tuple[Array, Array]:
        """The two ln densities that `draw` gives, at any points within the bounds."""
        stretched = np.column_stack([self._stretch(points[:, i], i) for i in self.order])
        x, y = (points[:, self.order] - self._x_mean) / self._x_scale, (stretched - self._y_mean) / self._y_scale
        features = np.hstack([np.ones((len(x), 1)), *(self._features(x, y, j) for j in range(len(self.order)))])
        expected = np.column_stack([features[:, : len(each)] @ each for each in self._coefficients])
        widths = inflation * np.array(self._widths)
        ln_slopes = sum(self._squeeze(column, i)[1] for column, i in zip(stretched.T, self.order, strict=True))
        ln_density = _LEADING_TAILS.logpdf((y - expected) / widths).sum(axis=1)
        ln_density -= ln_slopes + np.log(widths * self._y_scale).sum()
        rest = np.linalg.solve(self._factor, (points[:, self.trailing] - features @ self._modes).T).T
        return ln_density, ln_density + self._ln_conditional(rest)

    def _ln_conditional(self, rest: Array) -> Array:
        return _TRAILING_TAILS.logpdf(rest).sum(axis=1) - np.log(self._factor.diagonal()).sum()

    def refitted(self, points: Array, weights: Array, order: Array | None = None) -> "Transport":
        """The map of other weighted points, by default in the same order."""
        felt = weights > _NEGLIGIBLE * weights.max()
        given = {"points": points[felt], "weights": weights[felt], "order": self.order if order is None else order}
        return Transport(**self.arrays | given)
