"""`explain`: which systematic, at what value, explains a tension."""

import re
from collections.abc import Mapping, Sequence
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any

import numpy as np

from ..bridge.analysis import Analysis
from ..bridge.emulation import Emulation
from ..bridge.fingerprint import digest
from ..bridge.inputs import Source
from ..errors import FisherBiasError, choice, listed, number
from ..formats.posteriors import Posterior
from ..formats.saved import Output
from ..formats.summaries import read_posterior
from ..inference.gaussian import significance
from ..results.explanation import Candidate, Explanation
from ..tension.catalogue import Systematic, default_catalogue
from ..tension.framing import Framing, Sides
from ..tension.hypothesis import Hypothesis, emulation_for
from ..tension.problems import DataProblem, Problem
from ..tension.search import search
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
    With `blind`, no absolute cosmology is shown or saved.
    """
    if observed is not None and shift:
        raise FisherBiasError("Got both --observed and --shift. They are two ways to say the same; keep one.")
    if shift and on and not set(listed(on)) <= set(shift):
        raise FisherBiasError(f"--on names {', '.join(listed(on))}, but --shift gives only {', '.join(shift)}.")
    read: dict[str, Any] = {"renames": rename, "burn_in": burn_in}
    sides = Sides(
        None if observed is None else read_posterior(observed, **read),
        {
            name: number(value, f"shift: {name}")
            for name, value in (shift or {}).items()
            if not on or name in listed(on)
        },
        None if reference is None else read_posterior(reference, **read),
        listed(on),
    )
    with job(source, output, force) as run:
        extra = [
            *listed(candidates),
            *(Systematic(Path(path).stem, vector=path, sigma=1.0) for path in listed(contaminated)),
        ]
        systematics = choose_systematics(run.analysis, listed(systematic), extra, prior or {})
        vectors = [run.analysis.other_vector(t.vector) for s in systematics for t in s.terms if t.vector is not None]
        summaries = [(side.names, side.mean, side.covariance, side.is_best_fit) for side in sides.posteriors]
        settings = [summaries, observed is None, sides.shift, sides.on, [s.terms for s in systematics], vectors, blind]
        files = run.output(_stem(sides), settings)
        # The surrogate's training points would give the cosmology away.
        cache = None if blind or not run.prefix else Output.base_of(run.prefix, "explain.surrogate.npz")
        result = explanation(
            emulation_for(run.analysis, systematics),
            sides,
            systematics,
            named=bool(systematic),
            blind=blind,
            cache=cache,
        )
        files.save_result(result)
        if files.base:
            from ..report.tension import plot_ranking, plot_tension

            files.save_text("md", f"{result.ranking().markdown()}")
            files.save_text("tex", result.ranking().latex())
            files.save("png", lambda path: plot_tension(path, result, sides.observed, sides.reference))
            if len(result.candidates) > 1:
                files.save("ranking.png", lambda path: plot_ranking(path, result))
        return result


def _stem(sides: Sides) -> str:
    """Each comparison has files of its own, so that one prefix serves many."""

    def label(side: Posterior) -> str:
        if side.label == "typed":
            return f"typed_{digest([side.names, side.mean, side.covariance])[:4]}"
        return re.sub(r"[^\w+-]", "_", side.label)

    labels = [label(side) if side else "" for side in (sides.observed, sides.reference)]
    parts = [labels[0] or ("shift" if sides.shift else None), labels[1] and f"vs_{labels[1]}"]
    return "-".join(["explain", *filter(None, parts)])


def choose_systematics(
    analysis: Analysis, named: Sequence[str | Systematic], extra: Sequence[Systematic], priors: Mapping[str, Any]
) -> list[Systematic]:
    """The one joint systematic that was `named`, or else the catalogue and the `extra` ones."""
    catalogue = {entry.name: entry for entry in (*default_catalogue(analysis), *extra)}
    parameters = list(dict.fromkeys([*analysis.model.parameterization.input_params(), *analysis.neutral]))

    def resolve(name: str | Systematic) -> Systematic:
        if isinstance(name, Systematic):
            return name
        if name in analysis.derived_names and name not in parameters:
            raise FisherBiasError(
                f"systematic: {name} is a derived parameter, so it cannot be set. Name one of the inputs."
            )
        if choice(name, [*catalogue, *parameters], "systematic") in catalogue:
            return catalogue[name]
        feedback = catalogue.get("baryonic_feedback")
        if feedback and feedback.terms[0].adds_feedback and name == feedback.terms[0].name:
            return Systematic(name, terms=[feedback.terms[0].without_prior()], family="baryons")
        return Systematic(name, parameters=name)

    chosen = [reduce(add, map(resolve, named))] if named else list(catalogue.values())
    if not chosen:
        raise FisherBiasError(
            "The catalogue is for the TwoPoint likelihood. For others, name parameters with --systematic."
        )
    known = {name for entry in chosen for name in (entry.name, *(term.name for term in entry.terms))}
    checked = {}
    for name, given in priors.items():
        if len(listed(given)) != 2:
            raise FisherBiasError(f"prior: {name}: got {given!r}, expected (mean, sigma).")
        checked[choice(name, sorted(known), "prior")] = (
            number(given[0], f"prior: {name}"),
            number(given[1], f"prior: {name}", above=0),
        )
    chosen = [entry.with_priors(checked) for entry in chosen]
    if not named and (bare := [entry.name for entry in chosen if any(term.sigma is None for term in entry.terms)]):
        raise FisherBiasError(f"Ranking by evidence needs a prior, and {bare[0]} has none. Give it a `sigma`.")
    return chosen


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
    problem, candidates = search(framing, [Hypothesis(emulation, each) for each in systematics], named=named)
    if cache:
        emulation.save(cache, **({} if framing.own_start is None else {"own": framing.own_start}))
    return _result(emulation.analysis, sides, problem, candidates, blind=blind)


def _result(
    analysis: Analysis, sides: Sides, problem: Problem, candidates: list[Candidate], *, blind: bool
) -> Explanation:
    names, is_data = problem.frame.names, isinstance(problem, DataProblem)

    def named(values: Any) -> dict[str, float]:
        return dict(zip(names, values, strict=True))

    def side(label: str, values: Any, covariance: Any) -> dict[str, Any]:
        return {"label": label, "covariance": covariance} | ({} if blind else {"values": named(values)})

    notices = [*analysis.notices, *(notice for each in sides.posteriors for notice in each.notices)]
    for each in sides.posteriors:
        if len(names) > 1 and not each.correlated.issuperset(names):
            notices.append(
                f"'{each.label}' gives no correlations of {', '.join(names)}, so they were taken as uncorrelated."
            )
    observed_label = sides.observed.label if sides.observed else "best fit" if is_data else "given shift"
    return Explanation(
        tension_sigma=significance(problem.before - problem.floor, problem.dof),
        candidates=candidates,
        compared=names,
        shift=named(problem.shift),
        tension_by_parameter=named(np.abs(problem.shift) / np.sqrt(problem.covariance.diagonal())),
        projection=named(problem.projection),
        degrees_of_freedom=float(problem.dof),
        observed=side(
            observed_label, problem.reference_values + problem.shift + problem.projection, problem.observed_covariance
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
