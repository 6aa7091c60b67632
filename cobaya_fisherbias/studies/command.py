"""`explore`: where a survey's information comes from."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..errors import FisherBiasError, choice, listed, number
from ..forecasting.linearisation import Linearisation
from ..forecasting.settings import forecast_inputs, forecast_settings
from ..formats.posteriors import Posterior
from ..inputs.loading import Source
from ..job import Job, Prefix, job
from ..model import Model
from ..output.saved import Output
from ..output.summaries import read_posterior
from ..parallel import Pool
from ..systematics.catalogue import with_feedback_under_params
from .explorer import Explorer
from .result import Exploration
from .runner import Request, Runner

DEFAULT_STUDIES = (
    "probes",
    "bins",
    "scales",
    "non_gaussian",
    "prior_widths",
    "prior_correlations",
    "scale_cuts",
    "tolerances",
)
STUDIES = (*DEFAULT_STUDIES, "fits", "log_posterior", "covariance_term")
_THRESHOLD = 0.3  # in σ: such a bias adds less than a tenth to the mean square error
# The studies on which each option acts.
_ACTS_ON = {
    "--choice": ("probes",),
    "--correlation": ("prior_correlations",),
    "--true": ("scale_cuts",),
    "--contaminated": ("scale_cuts",),
    "--threshold": ("scale_cuts", "tolerances"),
}


def explore(
    source: Source | Model,
    *,
    on: Sequence[str] | None = None,
    studies: Sequence[str] | None = None,
    choices: Mapping[str, Any] | None = None,
    true_values: Mapping[str, float] | None = None,
    contaminated: Any = None,
    threshold: float = _THRESHOLD,
    correlations: Sequence[float] | None = None,
    chain: Any = None,
    exact: bool = False,
    output: Prefix = None,
    force: bool = False,
    pool: Pool | None = None,
) -> Exploration:
    """Run the studies of the Roman Fisher paper, and ours on biases, from one set of derivatives.

    Args:
        source: An input file, a Cobaya dictionary, or a `Model`.
        on: The parameters of the figures of merit. By default sigma8 and omegam.
        studies: Some of `STUDIES`, or "all". By default all that apply and need no further CAMB run.
        choices: Further marginalisations, as {label: names or patterns to fix}.
        true_values: The systematic for the scale cuts, beside a mock's `truth`. It changes no figure of merit.
        contaminated: The same as a vector, from a file or an array (points,).
        threshold: The bias that is tolerated, in σ.
        correlations: Correlations between the bins' priors to try.
        chain: A chain to draw in the corner plot.
        exact: Use CAMB alone, without the package's table or a surrogate.
        output: The prefix of the files to save, in place of the input's own. False saves nothing.
        force: Overwrite results from other inputs.
        pool: Runs the theory code in place of forked workers. Any object with a `map` will do.

    Returns:
        One table a study, which `table(name)` gives as a pandas DataFrame.

    Example:
        >>> explore("roman_fourier.yaml").table("probes")  # doctest: +SKIP
    """
    threshold, on = number(threshold, "threshold", above=0), listed(on) or ["sigma8", "omegam"]
    correlations = [number(each, "correlation") for each in listed(correlations)]
    given = {
        "--choice": bool(choices),
        "--correlation": bool(correlations),
        "--true": bool(true_values),
        "--contaminated": contaminated is not None,
        "--threshold": threshold != _THRESHOLD,
    }
    names, required = _studies_to_run(listed(studies), [option for option in given if given[option]])
    posterior = None if chain is None else read_posterior(chain)
    with job(
        source, output, force, pool, exact=exact, component=("theory", "Fisher"), prepare=with_feedback_under_params
    ) as run:
        run = _fit_for_subsets(run)
        _check_true_values(run.model, true_values)
        _check_chain(run, posterior, on)
        settings = forecast_settings(run, true_values=true_values, contaminated=contaminated)
        if settings["systematic"]:
            raise FisherBiasError(
                "explore does not apply the option `systematic` of `Fisher`. Sample those parameters."
            )
        inputs = [forecast_inputs(run.model, **settings), on, names, choices, threshold, correlations]
        files = run.output(
            "explore", [*inputs, posterior and posterior.mean], inputs=posterior.files if posterior else ()
        )
        # A forecast takes its derivatives at the true values, which must not move the figures of merit.
        without_true: dict[str, Any] = settings | {"true_values": None}
        unbiased = Linearisation(run.model, also=on, **without_true)
        explorer = Explorer(unbiased, on, choices or {})
        request = Request(
            biased=Linearisation(run.model, also=on, **settings) if settings["true_values"] else unbiased,
            contaminated=settings["contaminated"],
            threshold=threshold,
            correlations=correlations,
            with_cuts=lambda cuts: _with_options(run, cuts=cuts),
        )
        result = Runner(explorer, request).run(names, required)
        _save(files, result)
        if files.base:
            from .figures import save_figures

            save_figures(files.save, result, explorer, posterior)
        return result


def _studies_to_run(asked: Sequence[str], options: Sequence[str]) -> tuple[list[str], set[str]]:
    """The studies, and those that must succeed: any that were named, and any on which a given option depends."""
    named = [] if asked == ["all"] else list(dict.fromkeys(choice(name, STUDIES, "study") for name in asked))
    names = named or list(STUDIES if asked else DEFAULT_STUDIES)
    required = set(named)
    for option in options:
        served = [name for name in _ACTS_ON[option] if name in names]
        if not served:
            raise FisherBiasError(
                f"{option} acts only on the study {' or '.join(_ACTS_ON[option])}, and you chose {', '.join(names)}. "
                "Add that study to --study, or drop the option."
            )
        required.add(served[-1])
    return names, required


def _check_true_values(model: Model, true_values: Any) -> None:
    for name in true_values if isinstance(true_values, Mapping) else ():
        if name in model.names:
            raise FisherBiasError(
                f"--true {name}: the input samples {name}, so it assumes no value that could be wrong. The study "
                "tolerances says how far a truth may lie from its prior's centre. To move the fiducial, set `ref`."
            )


def _check_chain(run: Job, posterior: Posterior | None, on: Sequence[str]) -> None:
    if posterior is None:
        return
    if run.prefix is None:
        raise FisherBiasError("--chain is drawn in the corner plot, which needs an output prefix. Add -o PREFIX.")
    ours = list(dict.fromkeys([*run.model.names, *run.model.derived_names, *on]))
    if set(ours).isdisjoint(posterior.names):
        raise FisherBiasError(
            f"--chain: {posterior.label} holds none of {', '.join(ours)}, so nothing of it can be drawn. Leave it out."
        )


def _fit_for_subsets(run: Job) -> Job:
    """The job with twice the reach in k: its shear is also studied alone, which feels far smaller errors."""
    like = run.model.joint.only_survey("explore")[1]
    probes = set(like.setup.dataset.layout.probe)
    if like.k_max is not None or "shear" not in probes or len(probes) == 1:
        return run
    return replace(run, model=_with_options(run, k_max=2 * like.setup.k_max))


def _with_options(run: Job, **options: Any) -> Model:
    """The analysis of the job's input, with options of its survey replaced."""
    name = run.model.joint.only_survey("explore")[0]
    likelihoods = run.info["likelihood"] | {name: {**run.info["likelihood"][name], **options}}
    return Model(run.info | {"likelihood": likelihoods}, pool=run.model.pool).for_job(
        None, exact=run.model.is_exact_only
    )


def _save(files: Output, result: Exploration) -> None:
    files.save_result(result)
    for study in result.studies if files.base else ():
        # A spreadsheet would run a label that starts like a formula.
        table = result.table(study).map(
            lambda cell: re.sub(r"^(?=[-=+@\t\r])", "'", cell) if isinstance(cell, str) else cell
        )
        files.save_text(f"{study}.csv", table.to_csv(index=False))
    if result.cuts is not None:
        files.save_text("cuts.yaml", result.cuts_yaml())
