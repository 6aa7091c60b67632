"""`explain`: which systematic, at what value, explains a tension."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import FisherBiasError, count, listed
from ..formats.posteriors import Posterior
from ..inputs.fingerprint import digest
from ..inputs.loading import Source
from ..job import Prefix, job
from ..lensing.effect import Effect
from ..model import Model
from ..output.saved import Output
from ..parallel import Pool
from ..systematics.catalogue import with_feedback_under_params
from ..systematics.choosing import choose_systematics, contaminations, identity_of, refuse_cosmological
from ..systematics.emulating import emulation_for
from ..systematics.systematic import Systematic
from .candidate import UNANSWERED
from .explaining import investigate
from .problems import Sides
from .reporting import Findings, report
from .result import Explanation
from .sides import read_sides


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
    best_fits: bool = False,
    seed: int = 0,
    exact: bool = False,
    output: Prefix = None,
    force: bool = False,
    pool: Pool | None = None,
) -> Explanation:
    """Compare an observed result with a reference, and find the systematics that would reconcile them.

    Either side may be a chain's path, one of our results, GetDist samples, {name: (mean, error)}, or "planck2018".
    Against another experiment all numbers come from posteriors, and against the fiducial point from best fits.

    Args:
        source: An input file, a Cobaya dictionary, or a `Model`.
        observed: By default the input's own data.
        shift: Observed minus reference by name, in place of `observed`.
        reference: By default the fiducial point. It may also be a second input, or the file of a Fisher matrix.
        on: The parameters to compare. By default those that both sides constrain.
        systematic: Parameters, catalogue entries, `Systematic`s or `Effect`s to invert for jointly. Without it the
            whole catalogue is ranked.
        prior: {name: (mean, σ)} for systematics.
        candidates: `Systematic`s and `Effect`s of your own, to rank with the catalogue.
        contaminated: Files of contaminated vectors, to rank too.
        rename: {their name: ours}, for the sides' parameters.
        burn_in: The share of each Markov chain's rows to drop.
        blind: Show and save no absolute cosmology. Of real data, only the order of the candidates remains.
        best_fits: Use best fits against another experiment too. That is quick, and rough for a wide posterior.
        seed: Of the sampling.
        exact: Use CAMB alone, without the package's table or a surrogate.
        output: The prefix of the files to save, in place of the input's own. False saves nothing.
        force: Overwrite results from other inputs.
        pool: Runs the theory code in place of forked workers. Any object with a `map` will do.

    Returns:
        `tension_sigma`, and the `candidates` from best to worst. Each has the true `value` that it would need.

    Example:
        >>> explain("kids1000.yaml", reference="planck2018").candidates[0].value  # doctest: +SKIP
    """
    with job(source, output, force, pool, exact=exact, prepare=with_feedback_under_params) as run:
        if not isinstance(best_fits, bool):
            raise FisherBiasError(f"best_fits: got {best_fits!r}, expected true or false.")
        seed = count(seed, "seed", least=0)
        extra = [*listed(candidates), *contaminations(listed(contaminated))]
        systematics = choose_systematics(run.model, listed(systematic), extra, prior or {})
        sides = read_sides(run.model, observed, shift, reference, listed(on), rename=rename, burn_in=burn_in, seed=seed)
        if sides.reference:
            refuse_cosmological(run.model, systematics)
        sides = replace(sides, by_posteriors=bool(sides.reference) and not best_fits)
        summaries = [(side.names, side.mean, side.covariance, side.is_best_fit) for side in sides.posteriors]
        settings = [summaries, observed is None, sides.shift, sides.on, identity_of(run.model, systematics), blind]
        settings += [seed] * sides.by_posteriors
        read = [file for side in sides.posteriors for file in side.files]
        files = run.output(_stem(sides), settings, inputs=read)
        cache = Output.base_of(run.prefix, "explain.surrogate.npz") if run.prefix else None
        emulation = emulation_for(run.model, systematics)
        # Whether pairs were tried would tell a blind analysis that it has a tension.
        findings = investigate(
            emulation,
            sides,
            systematics,
            named=bool(systematic),
            with_pairs=not blind,
            cache=None if blind else cache,
            seed=seed,
        )
        result = report(run.model, sides, findings, blind=blind)
        if blind and sides.is_measured:
            result = result.without_numbers()
        _save(files, result, sides, findings)
    if blind and cache:
        # The surrogate's training points give the cosmology away. They hold only work.
        cache.unlink(missing_ok=True)
    return result


def _save(files: Output, result: Explanation, sides: Sides, findings: Findings) -> None:
    files.save_result(result)
    files.save_text("md", result.markdown())
    files.save_text("tex", result.ranking().latex())
    if files.base and not result.withheld:
        from .figures import plot_ranking, plot_tension

        observed = findings.tension.shown if findings.tension else sides.observed
        files.save("png", lambda path: plot_tension(path, result, observed, sides.reference))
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
