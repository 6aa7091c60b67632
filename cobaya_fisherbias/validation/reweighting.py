"""`reweight`: a chain from the surrogate, checked against exact CAMB."""

from pathlib import Path

import numpy as np

from ..errors import FisherBiasError, count
from ..formats.chains import chain_files, read_chain
from ..inputs.loading import Source
from ..job import Prefix, job
from ..model import Model
from ..parallel import Pool
from .result import Reweighting

SCATTER_LIMIT, SHIFT_LIMIT = 0.1, 0.05


def reweight(
    source: Source | Model,
    chain: str | Path,
    *,
    points: int = 50,
    seed: int = 0,
    exact: bool = False,
    output: Prefix = None,
    force: bool = False,
    pool: Pool | None = None,
) -> Reweighting:
    """Run exact CAMB at some rows of a Cobaya chain, drawn by their weights, and reweight them by exp(Δχ²/2).

    It passes if the error in χ² has a scatter of at most 0.1 and no mean moves by more than 0.05σ.

    Args:
        source: An input file, a Cobaya dictionary, or a `Model`.
        chain: The prefix of the chain's files.
        points: The number of exact runs.
        seed: Of the choice of rows.
        exact: This command always uses CAMB alone.
        output: The prefix of the files to save, in place of the input's own. False saves nothing.
        force: Overwrite results from other inputs.
        pool: Runs the theory code in place of forked workers. Any object with a `map` will do.

    Returns:
        `passed`, the `scatter` in χ², and `shift_sigma` by name.

    Example:
        >>> reweight("run.yaml", "chains/run").passed  # doctest: +SKIP
    """
    if not chain_files(Path(chain).expanduser()):
        raise FisherBiasError(f"There is no chain '{chain}'. Give the prefix of its files, as under `output:`.")
    samples = read_chain(Path(chain).expanduser())
    size = count(points, "points", least=5, most=int(np.count_nonzero(samples.weights)))
    with job(source, output, force, pool, exact=exact) as run:
        model = run.model
        if samples.chi2 is None or (missing := [name for name in model.names if name not in samples.names]):
            lacks = "chi2" if samples.chi2 is None else ", ".join(missing)
            raise FisherBiasError(f"The chain '{chain}' has no column {lacks}. Is it a Cobaya chain of this input?")
        settings = [samples.names, samples.samples, samples.weights, samples.chi2, size, seed]
        files = run.output("reweight", settings, inputs=chain_files(Path(chain).expanduser()))
        weights = samples.weights / samples.weights.sum()
        rows = np.random.default_rng(count(seed, "seed", least=0)).choice(len(weights), size, replace=False, p=weights)
        sampled = samples.samples[rows][:, [samples.names.index(name) for name in model.names]]
        errors = samples.chi2[rows] - model.chi2_by_likelihood(model.evaluate(sampled, label="CAMB")).sum(axis=1)
        if np.isnan(errors).any():
            raise FisherBiasError(
                f"The exact model fails at {np.isnan(errors).sum()} of {size} rows of '{chain}'. Narrow the priors."
            )
        mean = weights @ samples.samples
        sigma = np.sqrt(weights @ (samples.samples - mean) ** 2)
        drawn = samples.samples[rows]
        moved = np.average(drawn, axis=0, weights=np.exp((errors - errors.max()) / 2)) - drawn.mean(axis=0)
        varying = [(index, name) for index, name in enumerate(samples.names) if sigma[index] > 1e-9 * abs(mean[index])]
        shifts = {name: moved[index] / sigma[index] for index, name in varying}
        result = Reweighting(
            passed=bool(errors.std(ddof=1) <= SCATTER_LIMIT and max(map(abs, shifts.values())) <= SHIFT_LIMIT),
            points=size,
            scatter=errors.std(ddof=1),
            chi2_errors=errors,
            mean={name: mean[index] + moved[index] for index, name in varying},
            sigma={name: sigma[index] for index, name in varying},
            shift_sigma=shifts,
            notices=samples.notices,
        )
        files.save_result(result)
        return result
