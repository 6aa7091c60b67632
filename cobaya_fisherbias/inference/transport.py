"""A smooth map from the unit cube to a curved, bounded posterior."""

import numpy as np
from scipy import stats
from scipy.special import ndtr, ndtri

from ..arrays import Array

# Later parameters may depend quadratically on this many of the first. Maps without `ends` are those of format
# version 1, and keep its number, its even ridge, and its lighter tails.
_CURVED, _CURVED_IN_VERSION_1 = 12, 8
_NEGLIGIBLE = 1e-6  # of the largest weight
_TIGHT = 0.5  # of its marginal width
_TRAILING_TAILS = stats.t(30, scale=1.0)


class Transport:
    """Each leading parameter, in `order`, is a Student t about a regression on those before it.

    Bounded ones are first stretched over the real line, so that a flat prior becomes a Gaussian. `ends`
    (2, parameters) may replace the bounds in that, and some draws then fall outside. The remaining,
    trailing parameters are near Gaussian once the leading ones are given: `points` holds their conditional modes, and
    `spread` is their conditional covariance. The density is positive everywhere within the bounds.
    `Transport(**arrays)` rebuilds the map.

    The bounds of a periodic parameter span one period around the posterior. `starts` holds the lower end of its own
    range, into which draws are wrapped, and NaN for the other parameters.
    """

    ARRAYS = ("points", "weights", "lower", "upper", "order", "spread", "starts", "ends")

    def __init__(
        self,
        points: Array,
        weights: Array,
        lower: Array,
        upper: Array,
        order: Array,
        spread: Array,
        starts: Array | None = None,
        ends: Array | None = None,
    ):
        self.arrays = {
            "points": points,
            "weights": weights,
            "lower": lower,
            "upper": upper,
            "order": order,
            "spread": spread,
        }
        self.arrays |= {name: array for name, array in (("starts", starts), ("ends", ends)) if array is not None}
        self._curved = _CURVED_IN_VERSION_1 if ends is None else _CURVED
        self.ends = np.array([lower, upper]) if ends is None else ends
        self.lower, self.upper, self.order, self._starts = lower, upper, order, starts
        self.trailing = np.setdiff1d(np.arange(len(lower)), order)
        weights = weights / weights.sum()
        stretched = np.column_stack([self._stretch(points[:, i], i) for i in order])
        x, y = points[:, order], stretched
        self._x_mean, self._y_mean = weights @ x, weights @ y
        self._x_scale = np.sqrt(weights @ (x - self._x_mean) ** 2)
        self._y_scale = np.sqrt(weights @ (y - self._y_mean) ** 2)
        x, y = (x - self._x_mean) / self._x_scale, (y - self._y_mean) / self._y_scale
        blocks = [np.ones((len(x), 1)), *(self._features(x, y, j) for j in range(len(order)))]
        features, sizes = np.hstack(blocks), np.cumsum([block.shape[1] for block in blocks])
        # The regressions must hold in the tails too, which few points reach, so those points count for more.
        emphasis = weights * (1 + np.mean(y**2, axis=1).clip(max=16)) ** 2
        weighted = features * (emphasis / emphasis.sum())[:, None]
        gram = features.T @ weighted
        # A ridge keeps the curved terms from following noise; each block's first column is the linear one.
        noise, ridge = np.sum(weights**2), np.full(len(gram), 10 * np.sum(weights**2))
        ridge[np.append(0, sizes[:-1])] = 0
        plain_gram = features.T @ (features * weights[:, None])
        self._coefficients, self._widths = [], []
        for size in sizes[:-1]:
            coefficients, used = _regression(gram, plain_gram, size, ridge, noise if ends is not None else None)
            coefficients[0] += plain_gram[0, size] - plain_gram[0, :size] @ coefficients
            self._coefficients.append(coefficients)
            self._widths.append(np.sqrt(_variance(plain_gram, coefficients) * (1 + 2 * min(used * noise, 0.5))))
        self.entropy = float(np.sum(np.log(self._widths * self._y_scale)) + weights @ self._ln_slopes(stretched))
        # Where a narrow ridge is all that a parameter may follow, a slight error of its regression is many σ.
        is_tight = (np.array(self._widths) < _TIGHT) & (ends is not None)
        self._tails = stats.t(np.where(is_tight, 4, 10), scale=np.where(is_tight, 0.92, 0.97))
        modes = points[:, self.trailing]
        self._modes = np.linalg.solve(gram + np.diag(1e-3 * ridge + 1e-10), weighted.T @ modes)
        missed = modes - features @ self._modes
        self._factor = np.linalg.cholesky(spread + missed.T @ (missed * weights[:, None]))

    def _features(self, x: Array, y: Array, j: int) -> Array:
        """What parameter j offers to the later ones."""
        if j >= self._curved:
            return y[:, j, None]
        tame = np.clip(x[:, : j + 1], -6, 6)
        return np.column_stack([y[:, j], tame[:, j], tame * tame[:, j, None], tame[:, j] ** 3 / 3])

    def _stretch(self, x: Array, index: int) -> Array:
        low, high = self.ends[:, index]
        if np.isfinite(low) and np.isfinite(high):
            return ndtri(np.clip((x - low) / (high - low), 1e-12, 1 - 1e-12))
        if np.isfinite(low) or np.isfinite(high):
            return np.log(np.maximum(np.abs(x - (low if np.isfinite(low) else high)), 1e-300))
        return x

    def _squeeze(self, y: Array, index: int) -> tuple[Array, Array]:
        """The inverse of `_stretch`, and ln|dx/dy|."""
        low, high = self.ends[:, index]
        if np.isfinite(low) and np.isfinite(high):
            return np.minimum(low + (high - low) * ndtr(y), high), np.log(high - low) - 0.5 * (y**2 + np.log(2 * np.pi))
        if np.isfinite(low) or np.isfinite(high):
            y = np.minimum(y, 300)
            return (low + np.exp(y) if np.isfinite(low) else high - np.exp(y)), y
        return y, np.zeros_like(y)

    def moved(self, points: Array, start: Array, end: Array, further: Array) -> Array:
        """`points` after the move that takes `start` to `end`, and then the small moves `further`, one a point.

        Each is made in the stretched parameters, so that no point leaves the bounds. Periodic ones stay as they are.
        """
        moved = points.copy()
        for index in (each for each in range(len(start)) if self._starts is None or np.isnan(self._starts[each])):
            before, after = (self._stretch(each[index, None], index) for each in (start, end))
            step = after - before + further[:, index] / np.exp(self._squeeze(after, index)[1])
            moved[:, index] = self._squeeze(self._stretch(points[:, index], index) + step, index)[0]
        return moved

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
        noise, rest = self._tails.ppf(unit[:, :size]), _TRAILING_TAILS.ppf(unit[:, size:])
        ln_density = self._tails.logpdf(noise).sum(axis=1)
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
        ln_density = self._tails.logpdf((y - expected) / widths).sum(axis=1)
        ln_density -= self._ln_slopes(stretched) + np.log(widths * self._y_scale).sum()
        rest = np.linalg.solve(self._factor, (points[:, self.trailing] - features @ self._modes).T).T
        return ln_density, ln_density + self._ln_conditional(rest)

    def _ln_slopes(self, stretched: Array) -> Array:
        return np.sum([self._squeeze(y, index)[1] for y, index in zip(stretched.T, self.order, strict=True)], axis=0)

    def _ln_conditional(self, rest: Array) -> Array:
        return _TRAILING_TAILS.logpdf(rest).sum(axis=1) - np.log(self._factor.diagonal()).sum()

    def refitted(self, points: Array, weights: Array, **changed: Array) -> Transport:
        """The map of other weighted points, with any of its other `ARRAYS` `changed`."""
        felt = weights > _NEGLIGIBLE * weights.max()
        return Transport(**self.arrays | {"points": points[felt], "weights": weights[felt]} | changed)


def _variance(gram: Array, coefficients: Array) -> float:
    """What a regression on the first features leaves of the next one."""
    both = np.append(coefficients, -1)
    return max(float(both @ gram[: len(both), : len(both)] @ both), 1e-14)


def _regression(gram: Array, plain_gram: Array, size: int, ridge: Array, noise: float | None) -> tuple[Array, float]:
    """The coefficients of feature number `size` on those before it, and how many of them count.

    With the `noise`, which is one over the effective points, each term's ridge follows its own size, so that those
    which the points do not ask for vanish (MacKay 1992).
    """
    variance, ridge, used = 1.0, ridge[:size], np.ones(size)
    for _ in range(4):
        penalty = ridge * variance + 1e-10
        inverse = np.linalg.inv(gram[:size, :size] + np.diag(penalty))
        coefficients = inverse @ gram[:size, size]
        variance = _variance(plain_gram, coefficients)
        if noise is not None:
            used = 1 - penalty * inverse.diagonal()
            ridge = (ridge > 0) * np.clip(2 * noise * used / (coefficients**2 + 1e-12), 1e-12, 1e12)
    return coefficients, float(used.sum())
