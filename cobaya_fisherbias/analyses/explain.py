"""`explain`: which systematic, at what value, explains a tension."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..bridge.analysis import Analysis
from ..bridge.emulation import Emulation
from ..bridge.fingerprint import digest
from ..bridge.inputs import Source
from ..errors import FisherBiasError, choice, listed, number
from ..formats.names import STANDARD
from ..formats.posteriors import Posterior
from ..formats.saved import Output
from ..formats.summaries import read_posteriors
from ..results.explanation import UNANSWERED, Explanation
from ..tension.catalogue import with_feedback_under_params
from ..tension.choosing import choose_systematics, contaminations, refuse_cosmological
from ..tension.framing import Framing, Sides
from ..tension.hypothesis import Hypothesis, emulation_for
from ..tension.problems import DataProblem
from ..tension.search import Findings, search
from ..tension.systematic import Systematic
from .job import Prefix, job


def explain(
    source: Source,
    *,
    observed: Any = None,
    shift: Mapping[str, float] | None = None,
    reference: Any = None,
    on: Sequence[str] | None = None,
    systematic: str | Systematic | Sequence[str | Systematic] | None = None,
    prior: Mapping[str, tuple[float, float]] | None = None,
    candidates: Sequence[Systematic] = (),
    contaminated: Sequence[str | Path] | None = None,
    rename: Mapping[str, str] | None = None,
    burn_in: float | None = None,
    blind: bool = False,
    output: Prefix = None,
    force: bool = False,
) -> Explanation:
    """Compare an observed result with a reference, and find the systematics that would reconcile them.

    Observed is the best fit to the input's own data, or `observed`, or the reference plus `shift`. The reference is
    the fiducial point, or `reference`. Either may be a chain's path, one of our results, GetDist samples, or
    {name: (mean, error)}. `on` picks the parameters compared.

    `systematic` names parameters or catalogue entries to invert for jointly. Without it the whole catalogue is
    ranked, together with your own `candidates` and `contaminated` vectors. `prior` is {name: (mean, σ)}.
    With `blind`, no absolute cosmology is shown or saved. Of real data, only the order of the candidates is.
    """
    sides = _read_sides(observed, shift, reference, listed(on), rename, burn_in)
    with job(source, output, force, prepare=with_feedback_under_params) as run:
        _check_renames(run.analysis, rename or {})
        extra = [*listed(candidates), *contaminations(listed(contaminated))]
        systematics = choose_systematics(run.analysis, listed(systematic), extra, prior or {})
        if sides.reference:
            refuse_cosmological(run.analysis, systematics)
        vectors = [run.analysis.other_vector(t.vector) for s in systematics for t in s.terms if t.vector is not None]
        summaries = [(side.names, side.mean, side.covariance, side.is_best_fit) for side in sides.posteriors]
        settings = [summaries, observed is None, sides.shift, sides.on, [s.terms for s in systematics], vectors, blind]
        read = [file for side in sides.posteriors for file in side.files]
        files = run.output(_stem(sides), settings, inputs=read)
        cache = Output.base_of(run.prefix, "explain.surrogate.npz") if run.prefix else None
        result = explanation(
            emulation_for(run.analysis, systematics),
            sides,
            systematics,
            named=bool(systematic),
            blind=blind,
            cache=None if blind else cache,
        )
        if blind and _is_real(run.analysis, sides):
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


def _check_renames(analysis: Analysis, renames: Mapping[str, str]) -> None:
    """A name that nothing here answers to would leave its column unused."""
    known = [*analysis.names, *analysis.exact.derived_names, *sorted(STANDARD), "weight", "log_weight", "unused"]
    for theirs, ours in renames.items():
        if ours != theirs:
            choice(ours, dict.fromkeys(known), f"--rename {theirs}")


def _is_real(analysis: Analysis, sides: Sides) -> bool:
    """Whether the observed side is a measurement. A mock's truth and a given shift are known to whoever ran it."""
    if sides.observed or sides.shift:
        return sides.observed is not None
    mocks = [name for name, like in analysis.two_points.items() if like.setup.is_mock]
    return len(mocks) < len(analysis.model.likelihood)


def _save(files: Output, result: Explanation, sides: Sides) -> None:
    files.save_result(result)
    files.save_text("md", result.ranking().markdown())
    files.save_text("tex", result.ranking().latex())
    if files.base and not result.withheld:
        from ..report.tension import plot_ranking, plot_tension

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


def explanation(
    emulation: Emulation,
    sides: Sides,
    systematics: Sequence[Systematic],
    *,
    named: bool,
    blind: bool = False,
    cache: Path | None = None,
    trained: bool = False,
) -> Explanation:
    """Run the search, with the surrogate's runs kept in `cache`."""
    saved = (emulation.load(cache) if cache else None) or {}
    is_data = not (sides.observed or sides.shift)
    framing = Framing(
        emulation, sides, own_start=saved.get("own"), trained=trained or ("own" in saved if is_data else bool(saved))
    )
    findings = search(framing, [Hypothesis(emulation, each) for each in systematics], named=named)
    if cache:
        emulation.save(cache, **({} if framing.own_start is None else {"own": framing.own_start}))
    return _result(emulation.analysis, sides, findings, blind=blind)


def _result(analysis: Analysis, sides: Sides, findings: Findings, *, blind: bool) -> Explanation:
    problem = findings.problem
    names, is_data = problem.frame.names, isinstance(problem, DataProblem)

    def named(values: Any) -> dict[str, float]:
        return dict(zip(names, values, strict=True))

    def side(label: str, values: Any, covariance: Any, **absolute: Any) -> dict[str, Any]:
        return {"label": label, "covariance": covariance} | ({} if blind else {"values": named(values), **absolute})

    notices = [*findings.notices, *analysis.notices, *(notice for each in sides.posteriors for notice in each.notices)]
    for each in sides.posteriors:
        if len(names) > 1 and not each.correlated.issuperset(names):
            notices.append(
                f"'{each.label}' gives no correlations of {', '.join(names)}, so they were taken as uncorrelated."
            )
    observed_label = sides.observed.label if sides.observed else "best fit" if is_data else "given shift"
    # What a bound leaves of a posterior is narrow, but its width is no error to divide a shift by.
    alone = named(np.abs(problem.shift) / np.sqrt(problem.covariance.diagonal()))
    return Explanation(
        tension_sigma=problem.tension,
        candidates=findings.candidates,
        compared=names,
        shift=named(problem.shift),
        tension_by_parameter=alone | dict.fromkeys(problem.limits),
        projection=named(problem.projection),
        degrees_of_freedom=float(problem.dof),
        observed=side(
            observed_label,
            problem.reference_values + problem.shift + problem.projection,
            problem.observed_covariance,
            limits=problem.limits,
        ),
        reference=side(
            sides.reference.label if sides.reference else "fiducial",
            problem.reference_values,
            problem.reference_covariance,
        ),
        matched={each.label: {name: each.origins[name] for name in names} for each in sides.posteriors},
        form="data" if is_data else "shift",
        blind=blind,
        labels=analysis.labels,
        notices=list(dict.fromkeys(notices)),
    )
