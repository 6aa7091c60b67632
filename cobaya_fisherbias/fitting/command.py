"""`fit`: the best fit."""

from collections.abc import Mapping

from ..inputs.loading import Source
from ..job import Prefix, job
from ..model import Model
from ..parallel import Pool
from ..surrogate.emulation import Emulation
from .best_fit import best_fit
from .result import Fit
from .settings import fit_settings


def fit(
    source: Source | Model,
    *,
    maximise: str | None = None,
    start: Mapping[str, float] | None = None,
    max_iterations: int | None = None,
    starts: int | None = None,
    exact: bool = False,
    output: Prefix = None,
    force: bool = False,
    pool: Pool | None = None,
) -> Fit:
    """Find the best fit within the priors' bounds. Arguments left out come from the input's `BestFit` block.

    Args:
        source: An input file, a Cobaya dictionary, or a `Model`.
        maximise: `posterior` (the default) or `likelihood`.
        start: Values that replace some of the refs as the starting point.
        max_iterations: By default 50.
        starts: The number of starting points. By default there are more until no further mode is likely.
        exact: Use CAMB alone, without the package's table or a surrogate.
        output: The prefix of the files to save, in place of the input's own. False saves nothing.
        force: Overwrite results from other inputs.
        pool: Runs the theory code in place of forked workers. Any object with a `map` will do.

    Returns:
        `best_fit` and `sigma` by name, with `covariance`, `chi2`, `converged` and the `rivals`.

    Example:
        >>> fit("kids1000.yaml").best_fit["S8"]  # doctest: +SKIP
    """
    with job(source, output, force, pool, exact=exact, component=("sampler", "BestFit")) as run:
        block = run.options_of("sampler", "BestFit")
        settings = fit_settings(block, maximise=maximise, start=start, max_iterations=max_iterations, starts=starts)
        files = run.output("fit", settings)
        result = best_fit(Emulation(run.model), **settings)
        files.save_result(result)
        if files.base:
            from ..output.triangle import plot_triangle, shown_parameters

            names = shown_parameters(result, run.model.is_cosmological)
            files.save(
                "png",
                lambda path: plot_triangle(path, names, {"Gaussian at the best fit": result}, best_fit=result.best_fit),
            )
        return result
