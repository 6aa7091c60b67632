"""From two sides and some systematics to an `Explanation`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..model import Model
from ..surrogate.emulation import Emulation
from ..systematics.systematic import Systematic
from .problems import DataProblem, Sides, Start
from .result import Explanation
from .search import Findings, search
from .training import train_for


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
    """Train the surrogate, unless it is `trained` already or its runs are kept in `cache`, and search."""
    saved = (emulation.load(cache) if cache else None) or {}
    is_trained = trained or not emulation.active or ("own" in saved if sides.is_data else bool(saved))
    start = Start(observed=saved.get("own") if sides.is_data else None) if is_trained else train_for(emulation, sides)
    findings = search(emulation, sides, systematics, start, named=named)
    if cache:
        own = findings.problem.start.observed if sides.is_data else saved.get("own")
        emulation.save(cache, **({} if own is None else {"own": own}))
    return _result(emulation.model, sides, findings, blind=blind)


def _result(model: Model, sides: Sides, findings: Findings, *, blind: bool) -> Explanation:
    problem = findings.problem
    names, is_data = problem.frame.names, isinstance(problem, DataProblem)

    def named(values: Any) -> dict[str, float]:
        return dict(zip(names, values, strict=True))

    def side(label: str, values: Any, covariance: Any, **absolute: Any) -> dict[str, Any]:
        return {"label": label, "covariance": covariance} | ({} if blind else {"values": named(values), **absolute})

    notices = [
        *findings.notices,
        *model.joint.notices,
        *(notice for each in sides.posteriors for notice in each.notices),
    ]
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
        labels=model.labels,
        notices=list(dict.fromkeys(notices)),
    )
