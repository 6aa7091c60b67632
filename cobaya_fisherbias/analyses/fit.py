"""`fit`: the best fit."""

from collections.abc import Mapping

from ..bridge.emulation import Emulation
from ..bridge.fit_settings import fit_settings
from ..bridge.fitting import best_fit
from ..bridge.inputs import Source
from ..results.fit import Fit
from .job import Prefix, job


def fit(
    source: Source,
    *,
    maximise: str | None = None,
    start: Mapping[str, float] | None = None,
    max_iterations: int | None = None,
    output: Prefix = None,
    force: bool = False,
) -> Fit:
    """Maximise the `posterior` (the default) or the `likelihood`, within the priors' bounds.

    `start` replaces some of the refs as the starting point. Arguments left out come from the input's `BestFit` block.
    """
    with job(source, output, force) as run:
        block = run.options_of("sampler", "BestFit")
        settings = fit_settings(block, maximise=maximise, start=start, max_iterations=max_iterations)
        files = run.output("fit", settings)
        result = best_fit(Emulation(run.analysis), **settings)
        files.save_result(result)
        if files.base:
            from ..report.triangle import plot_triangle, shown_parameters

            names = shown_parameters(result, run.analysis.exact.is_cosmological)
            files.save(
                "png",
                lambda path: plot_triangle(path, names, {"Gaussian at the best fit": result}, best_fit=result.best_fit),
            )
        return result
