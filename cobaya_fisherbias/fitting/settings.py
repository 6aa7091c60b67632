"""The settings of a fit, for the command `fit` and the sampler `BestFit`."""

from collections.abc import Mapping
from typing import Any

from ..errors import count, options
from ..inference.modes import MOST_STARTS

_DEFAULTS = {"maximise": "posterior", "start": None, "max_iterations": 50, "starts": None}


def fit_settings(block: Mapping[str, Any], **given: Any) -> dict[str, Any]:
    """The arguments of `best_fit`: those `given`, or else the options of a `BestFit` block, or else the defaults."""
    block = options(block, [*_DEFAULTS, "exact", "force"], "BestFit")
    settings = {
        key: block.get(key, value) if given.get(key) is None else given[key] for key, value in _DEFAULTS.items()
    }
    if settings["starts"] is not None:
        settings["starts"] = count(settings["starts"], "starts", most=MOST_STARTS)
    return settings | {"max_iterations": count(settings["max_iterations"], "max_iterations")}
