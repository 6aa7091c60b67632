"""Studies that compare the Fisher matrix with the full model, and so need further CAMB runs."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from ..arrays import Array
from ..errors import FisherBiasError
from ..fitting.best_fit import find_minimum
from ..inference.differences import jacobian_within
from ..inference.gaussian import covariance_of
from ..inference.least_squares import Minimum, laplace, pressed_walls
from ..inference.prior import Prior
from ..lensing.gaussian import gaussian_covariance
from ..surrogate.emulation import Emulation
from .explorer import Explorer, Row

_COSMOLOGIES, _DRAWS_EACH = 24, 8
# A parameter with less than this share of a wall's normal runs along that wall, within rounding.
_ALONG_WALL = 1e-3


def both_fits(explorer: Explorer) -> tuple[Minimum, Minimum]:
    """Maximum likelihood and maximum posterior."""
    emulation, prior = Emulation(explorer.model), explorer.model.prior
    posterior = find_minimum(emulation, prior, emulation.exact.centre).best
    return find_minimum(emulation, prior.bounds_only(), posterior.x, starts=1).best, posterior


def fits(explorer: Explorer, likelihood: Minimum, posterior: Minimum) -> list[Row]:
    """ML, MAP, and Eq. B1's prediction of the MAP from the ML: (F + Π)⁻¹(F θ_ML + Π μ) (Table 4).

    A value at a bound or wall has no error bar. The prediction needs a likelihood that peaks inside them.
    """
    prior = explorer.model.prior
    if not (likelihood.converged and posterior.converged):
        raise FisherBiasError("a fit did not converge; run `fisherbias fit` to see where it stops")
    precision, pull = prior.quadratic(likelihood.x)
    predicted = likelihood.x + covariance_of(likelihood.precision + precision, prior.names) @ pull
    stuck = [_held_back(minimum, prior) for minimum in (likelihood, posterior)]
    errors = [
        np.where(at_bound, np.nan, np.sqrt(laplace(minimum, prior)[1].diagonal()))
        for minimum, at_bound in zip((likelihood, posterior), stuck, strict=True)
    ]
    columns = {
        "parameter": prior.names,
        "fiducial": explorer.linearisation.point[: len(prior.names)],
        "ml": likelihood.x,
        "ml_sigma": errors[0],
        "map": posterior.x,
        "map_sigma": errors[1],
        "map_from_ml": np.where(stuck[0].any(), np.nan, predicted),
        "note": ["at a bound or wall" if at_bound else "" for at_bound in stuck[0] | stuck[1]],
    }
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def _held_back(minimum: Minimum, prior: Prior) -> Array:
    """The mask of the parameters that a bound or a wall stops."""
    prior = prior.unrolled(minimum.x)
    clearance = np.minimum(minimum.x - prior.lower, prior.upper - minimum.x)
    normals = pressed_walls(minimum, prior) * prior.width
    on_wall = ~np.isclose(normals / np.linalg.norm(normals, axis=1, keepdims=True), 0, atol=_ALONG_WALL)
    return np.isclose(clearance / prior.width, 0) | on_wall.any(axis=0)


def log_posterior(explorer: Explorer, posterior: Minimum) -> list[Row]:
    """ln P of the Fisher Gaussian and of the full model, at points drawn evenly within ±3σ of the MAP (Figure 20)."""
    model, prior, generator = explorer.model, explorer.model.prior, np.random.default_rng(0)
    reach = 3 * np.sqrt(laplace(posterior, prior)[1].diagonal())
    low, high = np.maximum(posterior.x - reach, prior.lower), np.minimum(posterior.x + reach, prior.upper)
    points = generator.uniform(low, high, (_COSMOLOGIES * _DRAWS_EACH, len(reach)))
    points[:, model.is_slow] = points[::_DRAWS_EACH, model.is_slow].repeat(_DRAWS_EACH, axis=0)
    steps = points - posterior.x
    gaussian = 2 * steps @ posterior.gradient + np.sum(steps @ posterior.precision * steps, axis=1)
    full = model.objective().evaluate(points)[1] - posterior.value
    return [{"full": -a / 2, "fisher": -b / 2} for a, b in zip(full, gaussian, strict=True) if np.isfinite(a)]


def _spectra_and_slopes(explorer: Explorer) -> tuple[Array, Array]:
    """The spectra of every two bins, shape (bins, bins, ℓ), and their derivative in each sampled parameter."""
    linearisation, name = explorer.linearisation, explorer.like.get_name()
    model, point, survey = linearisation.extended, linearisation.point, linearisation.extended.surveys[name]

    def spectra(points: Array) -> Array:
        solutions = model.evaluate(points, with_solutions=True, label="Covariance derivatives").solutions
        found = [
            s and survey.model.all_spectra(s.cosmologies[name], survey.values(model.inputs(x)))
            for x, s in zip(points, solutions, strict=True)
        ]
        return np.array([np.full_like(found[0], np.nan) if each is None else each for each in found])

    here, sampled = spectra(point[None])[0], np.arange(len(explorer.model.names))
    slopes = jacobian_within(
        model.prior.region,
        lambda points: spectra(points).reshape(len(points), -1),
        point,
        linearisation.derivatives.steps,
        model.names,
        columns=sampled,
    )
    return here, slopes.T.reshape(-1, *here.shape)


def covariance_term(explorer: Explorer) -> list[Row]:
    """Errors with and without ½ tr(C⁻¹ C,α C⁻¹ C,β), from the Gaussian part of the covariance (Eq. D1).

    Two-point estimators are not Gaussian variables with a free covariance, so the term counts information twice
    (Carron 2013, arXiv:1204.4724). It is never part of a forecast.
    """
    linearisation, model, setup = explorer.linearisation, explorer.model, explorer.like.setup
    if setup.covariance_kind == "file":
        raise FisherBiasError("it needs a computed covariance: `covariance: gaussian` or `full`")
    size, spectra, slopes = len(model.names), *_spectra_and_slopes(explorer)
    factors = [(rows, cholesky(block, lower=True)) for rows, block in explorer.covariance.blocks]
    whitened = []
    for change, step in zip(slopes, linearisation.derivatives.steps, strict=False):
        # The covariance is quadratic in the spectra, so this difference is its exact slope.
        up, down = (
            gaussian_covariance(setup.model.transform, spectra + h * change, setup.noise) for h in (step, -step)
        )
        slope = (up.dense() - down.dense()) / (2 * step)
        halves = ((factor, solve_triangular(factor, slope[np.ix_(rows, rows)], lower=True)) for rows, factor in factors)
        whitened.append(
            np.concatenate([solve_triangular(f, half.T, lower=True).ravel() for f, half in halves]).astype(np.float32)
        )
    term = np.zeros((size, size))
    for start in range(0, len(whitened[0]), 100_000):
        piece = np.array([each[start : start + 100_000] for each in whitened], float)
        term += piece @ piece.T / 2
    names, everything = list(explorer.gradients), np.ones(len(explorer.layout), bool)
    fisher = next(iter(explorer.fishers.values()))[:size, :size]
    before, after = (
        np.sqrt(explorer.marginal(f, everything, "B", names).covariance.diagonal()) for f in (fisher, fisher + term)
    )
    return [
        {"parameter": n, "sigma": b, "sigma_with_term": a, "change": a / b - 1}
        for n, b, a in zip(names, before, after, strict=True)
        if b
    ]
