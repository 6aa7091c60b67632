"""Which systematic, at what value, explains a tension: Cobaya components and one function a command."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0.dev0"

# Loaded on first use, so that `fisherbias --help` and Cobaya's class lookup import only what they need.
_EXPORTS = {
    "Model": "model",
    "Effect": "lensing.effect",
    "Parameter": "parameters",
    "TwoPoint": "likelihood.two_point",
    "Fisher": "forecasting.theory",
    "BestFit": "fitting.sampler",
    "Nautilus": "sampling.sampler",
    "Surrogate": "surrogate.theory",
    "init": "inputs.examples",
    "predict": "prediction.command",
    "forecast": "forecasting.command",
    "fit": "fitting.command",
    "sample": "sampling.command",
    "explain": "tension.command",
    "validate": "validation.command",
    "explore": "studies.command",
    "reweight": "validation.reweighting",
    "Systematic": "systematics.systematic",
    "load_result": "output.records",
    "FisherBiasError": "errors",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
