"""`validate`: the linear Fisher bias, the best fit and nested sampling, side by side."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from cobaya import mpi

from ..errors import count, listed
from ..fitting.best_fit import best_fit
from ..forecasting.linearisation import Linearisation
from ..formats.posteriors import Posterior, from_samples
from ..inputs.loading import Source
from ..job import Job, Prefix, job
from ..model import Model
from ..output.getdist_chain import save_chain
from ..output.saved import Output
from ..parallel import Pool
from ..sampling.guides import prepare
from ..sampling.nested import NestedRun
from ..surrogate.emulation import Emulation
from ..systematics.choosing import choose_systematics
from ..systematics.emulating import emulation_for
from ..systematics.hypothesis import Hypothesis
from ..tension.candidate import UNANSWERED
from ..tension.comparison import compared_by_default
from ..tension.explaining import explanation
from ..tension.problems import Sides
from .result import Validation
from .scan import scan_linearity

_SPREAD = 2000  # rows of a chain that show where it lies


def validate(
    source: Source | Model,
    *,
    systematic: Sequence[str] | None = None,
    samples: int = 10000,
    seed: int = 0,
    exact: bool = False,
    output: Prefix = None,
    force: bool = False,
    pool: Pool | None = None,
) -> Validation:
    """Compare the linear bias, the best fit and nested sampling on one input, and invert the shift of each.

    Args:
        source: An input file, a Cobaya dictionary, or a `Model`.
        systematic: What to invert for. By default, what the fit assumes wrongly of a mock's `truth`.
        samples: The number of effective samples.
        seed: Of the sampler and the surrogate.
        exact: Use CAMB alone, without the package's table or a surrogate.
        output: The prefix of the files to save, in place of the input's own. False saves nothing.
        force: Overwrite results from other inputs.
        pool: Runs the theory code in place of forked workers. Any object with a `map` will do.

    Returns:
        `passed`, with the `shifts`, `errors` and `inversions` of each method.

    Example:
        >>> validate("lsst_y1_ia.yaml").passed  # doctest: +SKIP
    """
    with job(source, output, force, pool, exact=exact) as run:
        model, samples = run.model, count(samples, "samples", least=200)
        truth = {name: value for name, value in model.truth[0].items() if name not in model.fiducial}
        inverted_for = listed(systematic) or list(truth)
        systematics = choose_systematics(model, inverted_for, [], {}) if inverted_for else []
        settings = [inverted_for, samples, count(seed, "seed", least=0), run.options_of("theory", "Surrogate")]
        files = run.output("validate", settings)
        forecast = Linearisation(model).forecast()
        emulation, chain, summary = _sample(run, samples, seed)
        fit = best_fit(emulation)
        names = compared_by_default(model)
        mean, covariance = chain.marginal(names)
        centres = {"fisher": forecast.centre, "best_fit": fit.best_fit, "sampler": dict(zip(names, mean, strict=True))}
        errors = {
            "fisher": forecast.sigma,
            "best_fit": fit.sigma,
            "sampler": dict(zip(names, np.sqrt(covariance.diagonal()), strict=True)),
        }
        shifts = {
            method: {name: centre[name] - model.fiducial[name] for name in names} for method, centre in centres.items()
        }
        inversions, scan = _invert(model, systematics, shifts, chain, emulation) if systematics else ({}, [])
        checks = _checks(shifts, errors, inversions.get("sampler"), truth, converged=fit.converged)
        doubts = [f"The {e.kind}: {note}" for e in (forecast, fit) for note in e.notices if note not in model.notices]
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
            notices=[*model.joint.notices, *doubts],
        )
        _save(files, result, chain)
        return result


def _sample(run: Job, samples: int, seed: int) -> tuple[Emulation, Posterior, dict[str, float]]:
    """Nested sampling, on the surrogate wherever there can be one."""
    model, prepared = run.model, prepare(run.model, {"seed": seed, **run.options_of("theory", "Surrogate")})
    emulation, outcome = prepared.emulation, NestedRun(prepared.model, prepared.guide, seed=seed).run(n_eff=samples)
    derived = list(model.cobaya.parameterization.derived_params())
    table = np.hstack([outcome.points, outcome.derived])
    names = [*run.model.names, *derived]
    chain = from_samples("nested sampling", names, table, outcome.weights, {name: name for name in names})
    return emulation, chain, outcome.summary


def _invert(
    model: Model, systematics: Any, shifts: dict[str, dict[str, float]], chain: Posterior, sampled_on: Emulation
) -> tuple[dict[str, Any], list[Any]]:
    emulation, names = emulation_for(model, systematics), list(shifts["best_fit"])
    if emulation.free and emulation.active:
        assert chain.samples is not None
        # A surrogate with further parameters takes over the sampler's runs.
        emulation.recall(emulation.padded(chain.samples[:: 1 + len(chain.samples) // _SPREAD]))
    emulation = emulation if emulation.free else sampled_on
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
    hypothesis, needed = Hypothesis(emulation.on_surrogate(model), systematics[0]), found["best_fit"].value
    if found["best_fit"].status in UNANSWERED:
        return inversions, []
    assumed = hypothesis.by_parameter(np.zeros(len(hypothesis.terms)))
    wanted: dict[str, Any] = {**needed, **({} if hypothesis.offsets else model.truth[0])}
    amplitudes = np.array(
        [wanted[name] - assumed[name] for name in ((t.parameters or (t.name,))[0] for t in hypothesis.terms)]
    )
    return inversions, scan_linearity(emulation, hypothesis, names, model.centre, amplitudes)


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
    from .figures import plot_methods, plot_scan

    assert chain.samples is not None and chain.weights is not None
    columns = dict(zip(chain.names, chain.samples.T, strict=True))
    save_chain(files, chain.weights, 0 * chain.weights, columns, result.fit)
    files.save("png", lambda path: plot_methods(path, result, chain))
    if result.scan:
        files.save("scan.png", lambda path: plot_scan(path, result))
