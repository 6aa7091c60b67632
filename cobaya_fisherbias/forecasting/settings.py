"""The settings of a forecast, for the commands and the theory `Fisher`."""

from typing import Any

from ..errors import listed, number, options
from ..job import Job
from ..model import Model
from ..systematics.choosing import choose_systematics, identity_of


def forecast_settings(run: Job, **given: Any) -> dict[str, Any]:
    """The arguments given, or else the options of the input's `Fisher` block, or else their defaults."""
    defaults = {"true_values": None, "contaminated": None, "step_scale": 1.0, "systematic": None}
    block = options(
        run.options_of("theory", "Fisher"),
        [*defaults, "exact", "output", "force", "speed", "class", "external"],
        "Fisher",
    )
    return {key: block.get(key, default) if given.get(key) is None else given[key] for key, default in defaults.items()}


def forecast_inputs(
    model: Model, *, true_values: Any, contaminated: Any, step_scale: Any, systematic: Any
) -> list[Any]:
    """What a forecast depends on beside the model itself."""
    chosen = choose_systematics(model, listed(systematic), [], {}) if systematic else []
    return [
        true_values or None,
        None if contaminated is None else model.joint.other_vector(contaminated),
        number(step_scale, "step_scale"),
        *identity_of(model, chosen),
    ]
