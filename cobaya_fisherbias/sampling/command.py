"""`sample`: the posterior."""

from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError, count, number, options
from ..host.components import periodic_parameters
from ..inputs.loading import Source
from ..job import Job, Prefix, job
from ..model import Model
from ..output.getdist_chain import save_chain
from ..parallel import Pool
from .guides import Prepared, prepare
from .nested import NestedRun, Outcome
from .result import Samples
from .sampler import Nautilus

_SAMPLES = 5000  # effective ones give means to 0.015σ, errors to 1%, and smooth 95% contours


def sample(
    source: Source | Model,
    *,
    samples: int | None = None,
    seed: int | None = None,
    guided: bool | None = None,
    exact: bool = False,
    output: Prefix = None,
    force: bool = False,
    pool: Pool | None = None,
) -> Samples:
    """Sample the posterior with Nautilus. Arguments left out come from the input's `Nautilus` block.

    Args:
        source: An input file, a Cobaya dictionary, or a `Model`.
        samples: The number of effective samples, by default 5000.
        seed: Of the sampler and the surrogate, by default 0.
        guided: Start from a map of the modes that fits have found, which is the default wherever the model is quick.
            If false, start from the whole prior, which takes several times as long.
        exact: Use CAMB alone, without the package's table or a surrogate.
        output: The prefix of the files to save, in place of the input's own. False saves nothing.
        force: Overwrite results from other inputs.
        pool: Runs the theory code in place of forked workers. Any object with a `map` will do.

    Returns:
        `mean` and `sigma` by name, with `ln_evidence`, `effective_samples`, and the chain's `points` and `weights`.

    Example:
        >>> sample("kids1000.yaml").mean["S8"]  # doctest: +SKIP
    """
    with job(source, output, force, pool, exact=exact) as run:
        model, settings = run.model, _settings(run, n_eff=samples, seed=seed, guided=guided)
        surrogate = {"seed": settings["seed"], **run.options_of("theory", "Surrogate")}
        surrogate |= {} if seed is None else {"seed": settings["seed"]}
        files = run.output("sample", [settings, surrogate])
        prepared = prepare(model, surrogate, guided=settings["guided"])
        nested = NestedRun(prepared.model, prepared.guide, **{k: settings[k] for k in ("seed", "n_live", "n_networks")})
        outcome = nested.run(**{key: settings[key] for key in ("n_eff", "f_live", "n_like_max")})
        result = _result(model, prepared, outcome)
        files.save_result(result)
        if files.base:
            from ..output.triangle import plot_triangle, shown_parameters

            columns = dict(zip(result.mean, np.asarray(result.points).T, strict=True))
            chi2 = -2 * outcome.ln_likelihoods.sum(axis=1)
            minus_log_posterior = chi2 / 2 - outcome.ln_priors.sum(axis=1)
            save_chain(files, outcome.weights, minus_log_posterior, columns | {"chi2": chi2}, result)
            names = shown_parameters(result, model.is_cosmological)
            files.save("png", lambda path: plot_triangle(path, names, {"Posterior": result}))
        return result


def _settings(run: Job, **given: Any) -> dict[str, Any]:
    """Those `given`, or else the options of the input's `Nautilus` block, or else the defaults."""
    defaults = {**Nautilus.get_defaults(), "n_eff": _SAMPLES}
    block = options(run.options_of("sampler", "Nautilus"), defaults, "Nautilus")
    if "checkpoint_every" in block:
        raise FisherBiasError(
            "Nautilus: `sample` keeps no checkpoint, so checkpoint_every would have no effect. Remove it, or use "
            "cobaya-run."
        )
    chosen = defaults | {key: value for key, value in (*block.items(), *given.items()) if value is not None}
    if not isinstance(chosen["guided"], bool | None):
        raise FisherBiasError(f"guided: got {chosen['guided']!r}, expected true or false.")
    return {
        "n_eff": count(chosen["n_eff"], "samples", least=200),
        "seed": count(chosen["seed"] or 0, "seed", least=0),
        "guided": chosen["guided"],
        "n_live": count(chosen["n_live"], "n_live", least=50),
        "n_networks": count(chosen["n_networks"], "n_networks", least=0),
        "f_live": None if chosen["f_live"] is None else number(chosen["f_live"], "f_live", above=0, most=1),
        "n_like_max": limit if (limit := chosen["n_like_max"]) == np.inf else count(limit, "n_like_max"),
    }


def _result(model: Model, prepared: Prepared, outcome: Outcome) -> Samples:
    derived = dict(zip(model.cobaya.parameterization.derived_params(), outcome.derived.T, strict=True))
    names = (*model.names, *model.derived_names)
    table = np.column_stack([outcome.points, *(derived[name] for name in model.derived_names)])
    weights, unrolled = outcome.weights / outcome.weights.sum(), _in_one_piece(model, table, outcome.weights)
    mean = weights @ unrolled
    spread = np.where(np.ptp(unrolled, axis=0) > 0, unrolled - mean, 0)
    covariance = spread.T @ (spread * weights[:, None])
    ends = [np.quantile(column, [0.025, 0.975], weights=weights, method="inverted_cdf") for column in unrolled.T]
    summary, training = outcome.summary, prepared.training
    return Samples(
        mean=dict(zip(names, mean, strict=True)),
        sigma=dict(zip(names, np.sqrt(covariance.diagonal()), strict=True)),
        interval={name: end.tolist() for name, end in zip(names, ends, strict=True)},
        covariance={"names": names, "matrix": covariance},
        ln_evidence=summary["logZ"],
        ln_evidence_error=summary["logZstd"],
        effective_samples=summary["effective_samples"],
        evaluations=int(summary["evaluations"]),
        rejected_share=summary["rejected_share"],
        guided=prepared.guide is not None,
        camb_check={"runs": training.transfers, "scatter": training.scatter} if training else None,
        sampled=model.names,
        bounds=model.prior.bounds,
        labels=model.labels,
        notices=model.joint.notices,
        points=table,
        weights=weights,
    )


def _in_one_piece(model: Model, table: Array, weights: Array) -> Array:
    """The samples with each periodic parameter within half a period of its circular mean."""
    table, prior = table.copy(), model.prior
    for index in periodic_parameters(model.cobaya):
        low, period = prior.lower[index], prior.upper[index] - prior.lower[index]
        turn = np.angle(weights @ np.exp(2j * np.pi * (table[:, index] - low) / period)) / (2 * np.pi) % 1
        start = low + (turn - 0.5) * period
        table[:, index] = start + (table[:, index] - start) % period
    return table
