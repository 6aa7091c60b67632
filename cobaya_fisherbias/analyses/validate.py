"""`validate`: the linear Fisher bias, the best fit and nested sampling, side by side."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from cobaya import mpi

from ..bridge.analysis import Analysis
from ..bridge.boltzmann import camb_of
from ..bridge.emulation import Emulation
from ..bridge.fitting import best_fit
from ..bridge.forecasting import Linearisation
from ..bridge.inputs import Source, build_model, with_exact_camb, without_fisher
from ..bridge.nested import NestedRun, guide_for
from ..errors import count, listed
from ..formats.posteriors import Posterior, from_samples
from ..formats.saved import Output
from ..results.explanation import UNANSWERED
from ..results.validation import Validation
from ..tension.choosing import choose_systematics
from ..tension.comparison import compared_by_default
from ..tension.framing import Sides
from ..tension.hypothesis import Hypothesis, emulation_for
from ..tension.scan import scan_linearity
from .explain import explanation
from .job import Job, Prefix, job


def validate(
    source: Source,
    *,
    systematic: Sequence[str] | None = None,
    samples: int = 10000,
    seed: int = 0,
    output: Prefix = None,
    force: bool = False,
) -> Validation:
    """Compare the three methods on one input, and invert the shift that each of them finds.

    `systematic` names what to invert for; by default, what the fit assumes wrongly of a mock's `truth`.
    `samples` is the number of effective samples.
    """
    with job(source, output, force) as run:
        analysis, samples = run.analysis, count(samples, "samples", least=200)
        truth = {name: value for name, value in analysis.truth[0].items() if name not in analysis.fiducial}
        inverted_for = listed(systematic) or list(truth)
        systematics = choose_systematics(analysis, inverted_for, [], {}) if inverted_for else []
        settings = [inverted_for, samples, count(seed, "seed", least=0), run.options_of("theory", "Surrogate")]
        files = run.output("validate", settings)
        forecast = Linearisation(analysis).forecast()
        emulation, chain, summary = _sample(run, samples, seed)
        fit = best_fit(emulation)
        names = compared_by_default(analysis)
        mean, covariance = chain.marginal(names)
        centres = {"fisher": forecast.centre, "best_fit": fit.best_fit, "sampler": dict(zip(names, mean, strict=True))}
        errors = {
            "fisher": forecast.sigma,
            "best_fit": fit.sigma,
            "sampler": dict(zip(names, np.sqrt(covariance.diagonal()), strict=True)),
        }
        shifts = {
            method: {name: centre[name] - analysis.fiducial[name] for name in names}
            for method, centre in centres.items()
        }
        inversions, scan = _invert(analysis, systematics, shifts, chain, emulation) if systematics else ({}, [])
        checks = _checks(shifts, errors, inversions.get("sampler"), truth, converged=fit.converged)
        result = Validation(
            passed=all(check["passed"] for check in checks),
            checks=checks,
            compared=names,
            shifts=shifts,
            errors={method: {name: sigma[name] for name in names} for method, sigma in errors.items()},
            inversions=inversions,
            true_values=truth,
            scan=scan,
            sampler={"mean": centres["sampler"], "covariance": covariance, **summary},
            forecast=forecast,
            fit=fit,
            notices=analysis.notices,
        )
        _save(files, result, chain)
        return result


def _sample(run: Job, samples: int, seed: int) -> tuple[Emulation, Posterior, dict[str, float]]:
    """Nested sampling, on the surrogate wherever there can be one."""
    emulation, model = Emulation(run.analysis), run.analysis.model
    if emulation.active:
        info = with_exact_camb(without_fisher(run.info))
        settings = {**(next(iter(info["theory"].values())) or {}), **run.options_of("theory", "Surrogate")}
        model = build_model({**info, "theory": {"cobaya_fisherbias.Surrogate": {"seed": seed, **settings}}})
        emulation = camb_of(model).emulation
    nested = NestedRun(model, guide_for(model, emulation.active or not emulation.exact.is_heavy), seed=seed)
    outcome = nested.run(n_eff=samples)
    derived = list(model.parameterization.derived_params())
    table = np.hstack([outcome.points, outcome.blobs[:, outcome.blobs.shape[1] - len(derived) :]])
    names = [*run.analysis.names, *derived]
    chain = from_samples("nested sampling", names, table, outcome.weights, {name: name for name in names})
    return emulation, chain, outcome.summary


def _invert(
    analysis: Analysis, systematics: Any, shifts: dict[str, dict[str, float]], chain: Posterior, sampled_on: Emulation
) -> tuple[dict[str, Any], list[Any]]:
    emulation, names = emulation_for(analysis, systematics), list(shifts["best_fit"])
    if emulation.standin and sampled_on.standin:
        emulation.standin.adopt(sampled_on.standin)
    sides = {
        "best_fit": Sides(shift=shifts["best_fit"]),
        "fisher": Sides(shift=shifts["fisher"]),
        "sampler": Sides(chain, on=names),
    }
    found = {
        method: explanation(emulation, side, systematics, named=True, trained=method != "best_fit").candidates[0]
        for method, side in sides.items()
    }
    inversions = {
        method: {key: getattr(found[method], key) for key in ("value", "error", "linear_value")} for method in shifts
    }
    hypothesis, needed = Hypothesis(emulation, systematics[0]), found["best_fit"].value
    if found["best_fit"].status in UNANSWERED:
        return inversions, []
    assumed = hypothesis.by_parameter(np.zeros(len(hypothesis.terms)))
    wanted: dict[str, Any] = {**needed, **({} if hypothesis.offsets else analysis.truth[0])}
    amplitudes = np.array(
        [wanted[name] - assumed[name] for name in ((t.parameters or (t.name,))[0] for t in hypothesis.terms)]
    )
    return inversions, scan_linearity(hypothesis, names, analysis.exact.centre, amplitudes)


def _checks(
    shifts: Any, errors: Any, inversion: Any, truth: dict[str, float], *, converged: bool
) -> list[dict[str, Any]]:
    sampled = shifts["sampler"]

    def gap(method: str) -> float:
        return max(abs(shifts[method][p] - sampled[p]) / max(errors[method][p], errors["sampler"][p]) for p in sampled)

    found = [
        ("linear bias against the sampler's mean, in σ", gap("fisher"), 1.0),
        ("best fit against the sampler's mean, in σ", gap("best_fit") if converged else np.inf, 0.5),
        (
            "Fisher errors at the best fit against the sampler's",
            max(abs(errors["best_fit"][p] / errors["sampler"][p] - 1) for p in sampled),
            0.2,
        ),
    ]
    if known := [name for name in truth if inversion and name in inversion["value"]]:
        value, error = inversion["value"], inversion["error"]
        # An inversion that ends without an error bar has not found the truth.
        missed = max(abs(value[name] - truth[name]) / error[name] if error[name] else np.inf for name in known)
        found.append(("the sampler's shift, inverted, against the truth, in σ", missed, 1.0))
    return [
        {"name": name, "value": value, "limit": limit, "passed": bool(value <= limit)} for name, value, limit in found
    ]


def _save(files: Output, result: Validation, chain: Posterior) -> None:
    files.save_result(result)
    if not files.base or not mpi.is_main_process():
        return
    from ..report.validation import plot_methods, plot_scan

    assert chain.samples is not None and chain.weights is not None
    table = np.column_stack([chain.weights, 0 * chain.weights, chain.samples])
    files.save("txt", lambda path: np.savetxt(path, table, fmt="%.8g"))
    files.save_text("paramnames", "".join(f"{name}\n" for name in chain.names))
    files.save_text("properties.ini", "sampler = nested\nburn_removed = T\n")
    files.save("png", lambda path: plot_methods(path, result, chain))
    if result.scan:
        files.save("scan.png", lambda path: plot_scan(path, result))
