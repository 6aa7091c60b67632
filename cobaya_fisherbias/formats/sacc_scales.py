"""The scale, bin edges and window of a SACC data point."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import sacc

from ..arrays import Array
from ..errors import FisherBiasError
from ..survey.layout import MOST_ELL
from ..survey.statistics import AngularWindow, Window

# Decoupled bandpowers sum to 1 within a few tenths. Unnormalised ones sum to the number of multipoles in the band.
_SUMS_NEAR_ONE = (0.5, 1.5)
# Annuli into which a logarithmic top hat is split. That averages θ⁻² over a factor of 3 in θ to 1e-3.
_ANNULI = 16
# A point whose angle lies this many times outside its window is in another unit, or has another point's window.
_WINDOW_REACH = 2.0
# Smallest and largest angles below which a range reads as degrees: surveys reach beyond 100′, or about 2°.
_DEGREE_LIKE_RANGES = ((1.0, 10.0), (0.25, 30.0))
# Smallest and largest angles above which a range reads as arcsec: no survey starts at half a degree and spans 50°.
_ARCSEC_LIKE_RANGE = (30.0, 3000.0)
_UNIT_KEY = re.compile(r"(.*/)?((theta|ang|angle|angular|sep|separation)?[ _-]?units?|units?_(theta|angle)|theta)")


class ScaleReader:
    """Reads the points of one file. `mode` is the option `windows`. Points with equal windows share one object."""

    def __init__(self, mode: str | None, where: str):
        self._mode, self._where = mode, where
        self._by_identity: dict[tuple, Window | AngularWindow] = {}
        self._by_content: dict[bytes, Any] = {}

    def __call__(self, point: Any, tag: str) -> tuple[float, float, float, Window | AngularWindow | None]:
        """The scale, lower edge, upper edge and window. `tag` is `ell` or `theta`; unknown edges are NaN."""
        low, high = (point.tags.get(f"{tag}_{end}") for end in ("min", "max"))
        given, window = point.tags.get("window"), None
        if isinstance(given, sacc.TopHatWindow):
            low, high = given.min, given.max
            window = self._top_hat(given, tag)
        elif given is not None:
            key = (id(given), point.tags.get("window_ind"))
            if key not in self._by_identity:
                self._by_identity[key] = self._tabulated(given, key[1], tag)
            window = self._by_identity[key]
            if isinstance(window, AngularWindow):
                self._require_near(point.tags[tag], window.low)
        return point.tags[tag], np.nan if low is None else low, np.nan if high is None else high, window

    def _require_near(self, theta: float, angles: Array) -> None:
        if not angles.min() / _WINDOW_REACH <= theta <= angles.max() * _WINDOW_REACH:
            raise FisherBiasError(
                f"{self._where}: the point at θ = {theta:.4g} has a window from {angles.min():.4g} to "
                f"{angles.max():.4g}. Give both in arcmin, and each point its own window."
            )

    def _shared(self, kind: type, *columns: Array) -> Any:
        return self._by_content.setdefault(np.concatenate(columns).tobytes(), kind(*columns))

    def _top_hat(self, given: Any, tag: str) -> Window | AngularWindow | None:
        """Constant in the scale, or in its logarithm. Multipoles run over range(min, max)."""
        logarithmic = isinstance(given, sacc.LogTopHatWindow)
        if not 0 <= given.min < given.max <= MOST_ELL or (logarithmic and not given.min):
            raise FisherBiasError(
                f"{self._where}: a {type(given).__name__} runs from {given.min:g} to {given.max:g}. "
                f"Expected rising limits up to {MOST_ELL:g}, and above 0 for a logarithmic one."
            )
        if tag == "ell":
            ell = np.arange(np.ceil(given.min), max(np.ceil(given.max), np.ceil(given.min) + 1), dtype=float)
            weight = 1 / ell if logarithmic else np.ones(len(ell))
            return self._shared(Window, ell, weight / weight.sum())
        if not logarithmic:
            return None  # all pairs in the bin count alike, which the edges alone express
        edges = np.geomspace(float(given.min), float(given.max), _ANNULI + 1)
        return self._shared(AngularWindow, edges[:-1], edges[1:], np.full(_ANNULI, 1 / _ANNULI))

    def _tabulated(self, given: Any, column: Any, tag: str) -> Window | AngularWindow:
        if not isinstance(given, sacc.Window | sacc.BandpowerWindow):
            raise FisherBiasError(f"{self._where}: a point's window is {given!r}, expected one of sacc's windows.")
        values, weight = np.asarray(given.values, float), np.asarray(given.weight, float)
        if weight.ndim == 2:
            column = 0 if column is None and weight.shape[1] == 1 else column
            if column not in range(weight.shape[1]):
                raise FisherBiasError(
                    f"{self._where}: a point has the window_ind {column}, but its window has {weight.shape[1]} bands. "
                    "Tag each point with its band, counted from 0."
                )
            weight = np.take(weight, int(column), axis=1)
        if not (np.isfinite(weight).all() and weight.any() and np.all((values >= 0) & (values <= MOST_ELL))):
            raise FisherBiasError(
                f"{self._where}: a window is empty, or holds NaN or infinite weights or negative scales. Mend it."
            )
        weight = self._normalised(values, weight, is_function=isinstance(given, sacc.Window))
        if tag == "ell":
            return self._shared(Window, values, weight)
        if np.any(weight[values == 0]):
            raise FisherBiasError(f"{self._where}: a window has weight at θ = 0, where there is no model. Remove it.")
        return self._shared(AngularWindow, *(each[weight != 0] for each in (values, values, weight)))

    def _normalised(self, values: Array, weight: Array, *, is_function: bool) -> Array:
        if self._mode is None and not _SUMS_NEAR_ONE[0] < weight.sum() < _SUMS_NEAR_ONE[1]:
            raise FisherBiasError(
                f"{self._where}: the weights of a window sum to {weight.sum():.4g}, not to 1. Set `windows: average` "
                "if each point is their mean, as in Augur, or `windows: as_given` if it is the sum, as in SOLikeT."
            )
        if self._mode != "average":
            return weight
        # A plain Window tabulates a function, so each sample stands for the interval around it.
        if is_function and len(values) > 1:
            weight = weight * np.abs(np.gradient(values))
        if weight.sum() <= 0:
            raise FisherBiasError(f"{self._where}: a window sums to {weight.sum():g}, so `windows: average` fails.")
        return weight / weight.sum()


def require_arcmin(angles: Array, statements: Iterable[tuple[str, Any]], where: str) -> None:
    """Refuse angles that the (key, value) `statements` of a file give another unit, or that cannot be arcmin."""
    fix = "SACC angles must be in arcmin: convert theta, its edges and its windows"
    stated = False
    for key, value in statements:
        if isinstance(value, str) and _UNIT_KEY.fullmatch(key.lower()):
            if re.match(r"deg|rad|arc.?sec|°", value.strip().lower()):
                raise FisherBiasError(f"{where}: its angles are in {value} ({key}). {fix}.")
            stated |= bool(re.match(r"arc.?min", value.strip().lower()))
    too_small = any(angles.min() < low and angles.max() < high for low, high in _DEGREE_LIKE_RANGES)
    too_large = angles.min() > _ARCSEC_LIKE_RANGE[0] and angles.max() > _ARCSEC_LIKE_RANGE[1]
    if not stated and (too_small or too_large):
        unit = "degrees or radians" if too_small else "arcsec"
        raise FisherBiasError(
            f"{where}: its angles run from {angles.min():.3g} to {angles.max():.3g}, which looks like {unit}. "
            f"{fix}. If they are arcmin, say so in the file: `metadata['theta_unit'] = 'arcmin'`."
        )


def window_tags(windows: Sequence[Window | AngularWindow | None]) -> list[dict[str, Any]]:
    """The tags that store each point's window."""
    tags: dict[Any, dict[str, Any]] = {None: {}}
    for window in windows:
        if window is None or window in tags:
            continue
        if isinstance(window, AngularWindow) and window.high[0] > window.low[0]:
            tags[window] = {"window": sacc.LogTopHatWindow(window.low[0], window.high[-1])}
        else:
            values = window.ell if isinstance(window, Window) else window.low
            tags[window] = {"window": sacc.BandpowerWindow(values, window.weight[:, None]), "window_ind": 0}
    return [tags[window] for window in windows]
