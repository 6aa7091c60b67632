"""Which systematic, at what value, explains a tension: Cobaya components and one function a command."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0.dev0"

# Loaded on first use, so that `fisherbias --help` and Cobaya's class lookup import only what they need.
_EXPORTS = {
    "TwoPoint": "components.two_point",
    "Fisher": "components.fisher",
    "BestFit": "components.best_fit",
    "Nautilus": "components.nautilus",
    "Surrogate": "components.surrogate",
    "init": "analyses.init",
    "predict": "analyses.predict",
    "forecast": "analyses.forecast",
    "fit": "analyses.fit",
    "explain": "analyses.explain",
    "validate": "analyses.validate",
    "explore": "analyses.explore",
    "reweight": "analyses.reweight",
    "Systematic": "tension.systematic",
    "load_result": "formats.saved",
    "FisherBiasError": "errors",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
