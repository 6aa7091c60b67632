"""`explain`: which systematic, at what value, explains a tension."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..errors import FisherBiasError, choice, listed, number
from ..formats.names import COMPARABLE
from ..formats.posteriors import Posterior
from ..inputs.fingerprint import digest
from ..inputs.loading import Source
from ..job import Prefix, job
from ..lensing.effect import Effect
from ..model import Model
from ..output.saved import Output
from ..output.summaries import read_posteriors
from ..parallel import Pool
from ..systematics.catalogue import with_feedback_under_params
from ..systematics.choosing import choose_systematics, contaminations, identity_of, refuse_cosmological
from ..systematics.emulating import emulation_for
from ..systematics.systematic import Systematic
from .explaining import explanation
from .problems import Sides
from .result import UNANSWERED, Explanation


def explain(
    source: Source | Model,
    *,
    observed: Any = None,
    shift: Mapping[str, float] | None = None,
    reference: Any = None,
    on: Sequence[str] | None = None,
    systematic: Any = None,
    prior: Mapping[str, tuple[float, float]] | None = None,
    candidates: Sequence[Systematic | Effect | type[Effect]] = (),
    contaminated: Sequence[str | Path] | None = None,
    rename: Mapping[str, str] | None = None,
    burn_in: float | None = None,
    blind: bool = False,
    exact: bool = False,
    output: Prefix = None,
    force: bool = False,
    pool: Pool | None = None,
) -> Explanation:
    """Compare an observed result with a reference, and find the systematics that would reconcile them.

    Either side may be a chain's path, one of our results, GetDist samples, or {name: (mean, error)}.

    Args:
        source: An input file, a Cobaya dictionary, or a `Model`.
        observed: By default the best fit to the input's own data.
        shift: Observed minus reference by name, in place of `observed`.
        reference: By default the fiducial point.
        on: The parameters to compare. By default those that both sides constrain.
        systematic: Parameters, catalogue entries, `Systematic`s or `Effect`s to invert for jointly. Without it the
            whole catalogue is ranked.
        prior: {name: (mean, σ)} for systematics.
        candidates: `Systematic`s and `Effect`s of your own, to rank with the catalogue.
        contaminated: Files of contaminated vectors, to rank too.
        rename: {their name: ours}, for the sides' parameters.
        burn_in: The share of each Markov chain's rows to drop.
        blind: Show and save no absolute cosmology. Of real data, only the order of the candidates remains.
        exact: Use CAMB alone, without the package's table or a surrogate.
        output: The prefix of the files to save, in place of the input's own. False saves nothing.
        force: Overwrite results from other inputs.
        pool: Runs the theory code in place of forked workers. Any object with a `map` will do.

    Returns:
        `tension_sigma`, and the `candidates` from best to worst. Each has the true `value` that it would need.

    Example:
        >>> explain("kids1000.yaml", reference={"S8": (0.832, 0.013)}).candidates[0].value  # doctest: +SKIP
    """
    sides = _read_sides(observed, shift, reference, listed(on), rename, burn_in)
    with job(source, output, force, pool, exact=exact, prepare=with_feedback_under_params) as run:
        _check_renames(run.model, rename or {})
        extra = [*listed(candidates), *contaminations(listed(contaminated))]
        systematics = choose_systematics(run.model, listed(systematic), extra, prior or {})
        if sides.reference:
            refuse_cosmological(run.model, systematics)
        summaries = [(side.names, side.mean, side.covariance, side.is_best_fit) for side in sides.posteriors]
        settings = [summaries, observed is None, sides.shift, sides.on, identity_of(run.model, systematics), blind]
        read = [file for side in sides.posteriors for file in side.files]
        files = run.output(_stem(sides), settings, inputs=read)
        cache = Output.base_of(run.prefix, "explain.surrogate.npz") if run.prefix else None
        result = explanation(
            emulation_for(run.model, systematics),
            sides,
            systematics,
            named=bool(systematic),
            blind=blind,
            cache=None if blind else cache,
        )
        if blind and _is_real(run.model, sides):
            result = result.without_numbers()
        _save(files, result, sides)
    if blind and cache:
        # The surrogate's training points give the cosmology away. They hold only work.
        cache.unlink(missing_ok=True)
    return result


def _read_sides(
    observed: Any, shift: Mapping[str, float] | None, reference: Any, on: list[str], rename: Any, burn_in: float | None
) -> Sides:
    if observed is not None and shift:
        raise FisherBiasError("Got both --observed and --shift. They are two ways to say the same; keep one.")
    if shift and on and not set(on) <= set(shift):
        raise FisherBiasError(f"--on names {', '.join(on)}, but --shift gives only {', '.join(shift)}.")
    given = {name: side for name, side in (("observed", observed), ("reference", reference)) if side is not None}
    posteriors = dict(zip(given, read_posteriors(list(given.values()), renames=rename, burn_in=burn_in), strict=True))
    shifts = {name: number(value, f"shift: {name}") for name, value in (shift or {}).items() if not on or name in on}
    return Sides(posteriors.get("observed"), shifts, posteriors.get("reference"), on)


def _check_renames(model: Model, renames: Mapping[str, str]) -> None:
    """A name that nothing here answers to would leave its column unused."""
    known = [*model.names, *model.output_names, *sorted(COMPARABLE), "weight", "log_weight", "unused"]
    for theirs, ours in renames.items():
        if ours != theirs:
            choice(ours, dict.fromkeys(known), f"--rename {theirs}")


def _is_real(model: Model, sides: Sides) -> bool:
    """Whether the observed side is a measurement. A mock's truth and a given shift are known to whoever ran it."""
    if sides.observed or sides.shift:
        return sides.observed is not None
    return len(model.joint.mocks) < len(model.joint.names)


def _save(files: Output, result: Explanation, sides: Sides) -> None:
    files.save_result(result)
    files.save_text("md", result.ranking().markdown())
    files.save_text("tex", result.ranking().latex())
    if files.base and not result.withheld:
        from .figures import plot_ranking, plot_tension

        files.save("png", lambda path: plot_tension(path, result, sides.observed, sides.reference))
        if sum(candidate.status not in UNANSWERED for candidate in result.candidates) > 1:
            files.save("ranking.png", lambda path: plot_ranking(path, result))


def _stem(sides: Sides) -> str:
    """Each comparison has files of its own, so that one prefix serves many."""

    def label(side: Posterior) -> str:
        if side.label == "typed":
            return f"typed_{digest([side.names, side.mean, side.covariance])[:4]}"
        return re.sub(r"[^\w+-]", "_", side.label)

    labels = [label(side) if side else "" for side in (sides.observed, sides.reference)]
    parts = [labels[0] or ("shift" if sides.shift else None), labels[1] and f"vs_{labels[1]}"]
    return "-".join(["explain", *filter(None, parts)])
