"""`forecast`: Fisher errors and biases."""

from collections.abc import Mapping
from typing import Any

from ..bridge.forecasting import Linearisation, forecast_inputs
from ..bridge.input_files import files_named
from ..bridge.inputs import Source
from ..errors import options
from ..results.forecast import Forecast
from .job import Job, Prefix, job


def forecast_settings(run: Job, **given: Any) -> dict[str, Any]:
    """The arguments given, or else the options of the input's `Fisher` block, or else their defaults."""
    defaults = {"true_values": None, "contaminated": None, "step_scale": 1.0}
    block = options(
        run.options_of("theory", "Fisher"), [*defaults, "output", "force", "speed", "class", "external"], "Fisher"
    )
    return {key: block.get(key, default) if given.get(key) is None else given[key] for key, default in defaults.items()}


def forecast(
    source: Source,
    *,
    true_values: Mapping[str, float] | None = None,
    contaminated: Any = None,
    step_scale: float | None = None,
    output: Prefix = None,
    force: bool = False,
) -> Forecast:
    """Errors and biases at the fiducial point of an input file or Cobaya dictionary.

    The bias comes from a mock's `truth`, from further `true_values` of parameters that the fit assumes wrongly, or
    from a `contaminated` vector (a file or an array). With real data it is the linear shift that they ask for.
    """
    with job(source, output, force) as run:
        settings = forecast_settings(run, true_values=true_values, contaminated=contaminated, step_scale=step_scale)
        files = run.output("forecast", forecast_inputs(run.analysis, **settings), inputs=files_named(contaminated))
        result = Linearisation(run.analysis, **settings).forecast()
        files.save_result(result)
        if files.base:
            from ..report.triangle import plot_triangle, shown_parameters

            names = shown_parameters(result, run.analysis.exact.is_cosmological)
            files.save(
                "png", lambda path: plot_triangle(path, names, {"Fisher forecast": result}, truth=result.fiducial)
            )
        return result
