"""The problem of a shift that is given, or that lies between two summaries. No data are used."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError
from ..inference.gaussian import inverse
from ..inference.importance import ImportanceSampler
from ..inference.least_squares import Minimum, Objective, laplace, minimise
from ..model import Model
from ..systematics.hypothesis import Hypothesis
from .comparison import gradients, quantity_table
from .framing import fit_closely, gradient_of, names_to_compare, noiseless_point, reference_side, require_whole
from .problems import ShiftProblem, Sides, Start
from .shifts import Frame, Shifter
from .ties import PIN, root_precision

# Finds the minimum of an objective from a start.
type Fitter = Callable[[Objective, Array], Minimum]

# The reference point matches the compared parameters to this share of their errors, and the others to their errors.
_MATCH = 0.03
# The point with the observed values may miss them by 1σ plus this share of the shift: the model pulls against its pin.
_PIN_GIVES = 0.02
_EFFECTIVE_SAMPLES = 1500  # they give a posterior's mean to 0.03σ
_NEGLIGIBLE_WEIGHT = 1e-3  # of the mean weight: all such points together move a mean by under 0.01σ
_CHECKED_DRAWS = 3  # from each posterior, at which the model is then checked


@dataclass(frozen=True, eq=False)
class Observation:
    """The `shift` from the `frame`'s reference point, with the `covariance` of the observed side."""

    frame: Frame
    shift: Array
    covariance: Array


def clean_fit(model: Model, point: Array) -> tuple[Minimum, Objective]:
    """The fit to the model's own vector at `point`, and its objective."""
    assumed = Hypothesis(model)
    shifter = Shifter(Frame(assumed, model.names, point, centred=False), assumed)
    objective = shifter.objective(shifter.clean(point), centred=False)
    return minimise(objective, point), objective


def shift_names(model: Model, sides: Sides) -> tuple[str, ...]:
    """The compared parameters."""
    return names_to_compare(model, sides, clean_fit(model, noiseless_point(model, model.centre))[0])


def reference_point(
    model: Model, sides: Sides, names: Sequence[str], start: Array | None, fit: Fitter = fit_closely
) -> Array:
    """The cosmology that has the reference's values, the compared `names` above all, and otherwise the fiducial's."""
    reference, prior = sides.reference, model.prior
    if reference is None:
        return noiseless_point(model, model.centre)
    slopes = gradients(model, model.centre)[1]
    others = [
        n for n in reference.names if n in slopes and slopes[n][model.is_cosmological].any() and reference.constrains(n)
    ]
    matched = list(dict.fromkeys([*names, *others]))
    mean, covariance = reference.marginal(matched)
    sigma = np.sqrt(covariance.diagonal()) * np.where(np.isin(matched, names), _MATCH, 1)

    def residuals(points: Array) -> Array:
        found = quantity_table(matched, model, points, model.evaluate(points, tolerant=True))
        return np.hstack([(found - mean) / sigma, (points - model.centre) / prior.width])

    objective = Objective(residuals, prior.bounds_only(), noisy=model.is_noisy)
    return noiseless_point(model, fit(objective, model.centre if start is None else start).x)


def observe(model: Model, sides: Sides, names: Sequence[str], point: Array, covariance: Array) -> Observation:
    """The observed side against the reference `point`, at which our own posterior has this `covariance`."""
    is_mean = sides.observed is not None and not sides.observed.is_best_fit
    frame = Frame(Hypothesis(model), names, point, centred=is_mean)
    if sides.observed:
        observed, observed_covariance = sides.observed.marginal(names)
        return Observation(frame, observed - reference_side(model, sides, names)[0], observed_covariance)
    gradient = gradient_of(model, names, point)
    return Observation(frame, np.array(list((sides.shift or {}).values())), gradient @ covariance @ gradient.T)


def anchor_of(seen: Observation, clean: Objective, start: Array | None, fit: Fitter = fit_closely) -> Array:
    """The point with the observed values whose model is most like the reference's, which `clean` measures."""
    frame, prior = seen.frame, clean.prior
    target = frame.values(frame.reference[None])[0] + seen.shift
    sigma, root = np.sqrt(seen.covariance.diagonal()), root_precision(inverse(seen.covariance)) / PIN

    def residuals(points: Array) -> Array:
        return np.hstack([clean.residuals(points), (frame.values(points) - target) @ root])

    if start is None:
        shifts = dict(zip(frame.names, seen.shift, strict=True))
        start = np.clip(frame.reference + [shifts.get(name, 0) for name in prior.names], prior.lower, prior.upper)
    anchor = fit(
        replace(clean, residuals=residuals), start if np.isfinite(residuals(start[None])).all() else frame.reference
    ).x
    missed = np.abs(frame.values(anchor[None])[0] - target) / sigma
    if missed.max() > 1 + _PIN_GIVES * np.abs(seen.shift / sigma).max():
        raise FisherBiasError(
            f"The observed {frame.names[int(missed.argmax())]} lies outside what this analysis's priors allow, so no "
            "fit could give it. Widen the priors; --shift takes observed minus reference, not the value itself."
        )
    return anchor


def problem_from_shift(model: Model, sides: Sides, start: Start) -> ShiftProblem:
    """The problem on this model."""
    names = start.names or shift_names(model, sides)
    point = reference_point(model, sides, names, start.reference)
    minimum, clean = clean_fit(model, point)
    mean, covariance = laplace(minimum, model.prior)
    require_whole(model, minimum.x, mean, covariance)
    centre, reference_covariance = reference_side(model, sides, names)
    seen = observe(model, sides, names, point, covariance)
    anchor = anchor_of(seen, clean, start.observed)
    visited, projection, drift = [point, anchor], np.zeros(len(names)), np.zeros(len(names))
    # A posterior's density at the reference has no projection effect; only its mean has.
    if seen.frame.centred and not sides.by_posteriors:
        (here, gap, draws), (_, far_gap, far_draws) = (_mean_gap(seen.frame, place) for place in (point, anchor))
        # A reference as wide as the observed posterior shares its projection effect; a far tighter one has none.
        projection = here * max(0.0, 1 - np.linalg.det(np.linalg.solve(seen.covariance, reference_covariance)))
        visited += [*draws, *far_draws]
        # Within 1σ the direction of the shift is noise, and no drift along it can be told.
        drift = (far_gap - gap) * (
            (seen.shift - projection) @ np.linalg.solve(seen.covariance, seen.shift - projection) > 1
        )
    shift = seen.shift - projection
    return ShiftProblem(
        frame=seen.frame,
        shift=shift,
        limits={},
        observed_covariance=seen.covariance,
        reference_covariance=reference_covariance,
        is_ours=sides.observed is None,
        reference_values=centre,
        projection=projection,
        dof=len(shift),
        before=float(shift @ inverse(seen.covariance + reference_covariance) @ shift),
        floor=0.0,
        visited=np.array(visited),
        start=Start(names, anchor, point),
        anchor=anchor,
        drift=drift,
    )


def _mean_gap(frame: Frame, point: Array) -> tuple[Array, Array, Array]:
    """For the noiseless vector at `point`: posterior mean minus truth, mean minus fit, and a few draws."""
    model, generator, shifter = frame.assumed.model, np.random.default_rng(1), Shifter(frame, frame.assumed)
    if model.is_heavy:
        raise FisherBiasError(
            "Comparing with a chain's mean needs this analysis's posterior, and no surrogate can make that quick. "
            "Pass the best fit's offset with --shift."
        )
    data = shifter.clean(point)
    fitted, objective = shifter.fit(data, point)[1], shifter.objective(data, centred=False)
    sample = ImportanceSampler(objective, [minimise(objective, point)], model.is_cosmological, generator).sample(
        _EFFECTIVE_SAMPLES
    )
    rows = np.flatnonzero(sample.weights > _NEGLIGIBLE_WEIGHT / len(sample.weights))
    values = frame.values(sample.points[rows])
    mean = np.average(values, axis=0, weights=sample.weights[rows])
    return mean - frame.values(point[None])[0], mean - fitted, sample.draw(_CHECKED_DRAWS, generator)
