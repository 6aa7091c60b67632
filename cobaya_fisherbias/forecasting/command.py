"""`forecast`: Fisher errors and biases."""

from collections.abc import Mapping
from typing import Any

from ..formats.input_files import files_named
from ..inputs.loading import Source
from ..job import Prefix, job
from ..model import Model
from ..parallel import Pool
from .linearisation import Linearisation
from .result import Forecast
from .settings import forecast_inputs, forecast_settings


def forecast(
    source: Source | Model,
    *,
    true_values: Mapping[str, float] | None = None,
    contaminated: Any = None,
    systematic: Any = None,
    step_scale: float | None = None,
    exact: bool = False,
    output: Prefix = None,
    force: bool = False,
    pool: Pool | None = None,
) -> Forecast:
    """Errors and biases at the fiducial point. Arguments left out come from the input's `Fisher` block.

    The bias is fitted minus true. It comes from a mock's `truth`, from `true_values`, or from a `contaminated` vector.
    With real data it is the linear shift that they ask for.

    Args:
        source: An input file, a Cobaya dictionary, or a `Model`.
        true_values: True values of parameters that the fit assumes wrongly, by name.
        contaminated: A contaminated data vector, as a file or an array (points,).
        systematic: Catalogue entries, parameters, `Systematic`s or `Effect`s to marginalise over, each under its own
            prior. An amplitude that `true_values` names is not fitted, and gives a bias instead.
        step_scale: Multiplies the automatic steps of the derivatives.
        exact: Use CAMB alone, without the package's table or a surrogate.
        output: The prefix of the files to save, in place of the input's own. False saves nothing.
        force: Overwrite results from other inputs.
        pool: Runs the theory code in place of forked workers. Any object with a `map` will do.

    Returns:
        `sigma` and `bias` by name, with `covariance` and the `fisher` matrix.

    Example:
        >>> forecast("lsst_y1_ia.yaml", systematic="photo_z_shift").sigma["omegam"]  # doctest: +SKIP
    """
    with job(source, output, force, pool, exact=exact, component=("theory", "Fisher")) as run:
        settings = forecast_settings(
            run, true_values=true_values, contaminated=contaminated, step_scale=step_scale, systematic=systematic
        )
        files = run.output("forecast", forecast_inputs(run.model, **settings), inputs=files_named(contaminated))
        linearisation = Linearisation(run.model, **settings)
        result = linearisation.forecast()
        files.save_result(result)
        if files.base:
            from ..output.triangle import plot_triangle, shown_parameters

            names = shown_parameters(result, linearisation.model.is_cosmological)
            files.save(
                "png", lambda path: plot_triangle(path, names, {"Fisher forecast": result}, truth=result.fiducial)
            )
        return result
