"""Which parameters two results are compared in."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError, suggest
from ..formats.names import our_names, standard_name, with_derived
from ..formats.posteriors import Posterior
from ..inference.differences import jacobian_within
from ..inference.gaussian import SINGULAR_IN_SAMPLES, modes_of
from ..likelihood.pipeline import Outputs
from ..model import Model

# In this order, the first independent ones make a basis in which lensing posteriors are near Gaussian.
_PREFERRED = ("S8", "omegam", "w", "wa", "ns", "H0", "omegab", "mnu", "omk", "sigma8", "ombh2", "omch2", "logA", "As")
# A parameter counts as constrained below this ratio of posterior to prior σ. At 0.4 the data give five sixths of its
# precision. For S8 and Ωm two thirds will do, since they are what lensing is compared in.
_CONSTRAINED = {"S8": 0.6, "omegam": 0.6}
_OTHERS_CONSTRAINED = 0.4
_STEP = 1e-3  # of a prior's width
# A prior may be far wider than the range over which a quantity is linear: about ten times its value, and at least 1.
_LINEAR_FACTOR = 10
_EMULATOR_NOISE = 1e-9  # an emulated constant still moves by this share of itself


def quantities(model: Model, points: Array, outputs: Outputs) -> dict[str, Array]:
    """Everything that can be compared, at a model's points: under the input's names, ours, and derived from them."""
    own = dict(zip(model.sampled, points.T, strict=False)) | dict(
        zip(model.output_names, outputs.derived.T, strict=True)
    )
    ours = _standard_names(tuple(own), tuple(model.centre[: len(model.sampled)]))
    return with_derived(model.structure.constants | dict(zip(ours, own.values(), strict=True)) | own)


@lru_cache(maxsize=8)
def _standard_names(names: tuple[str, ...], fiducial: tuple[float, ...]) -> list[str]:
    """Our name for each of `names`, of which the first have these `fiducial` values."""
    return our_names(names, {}, dict(zip(names, fiducial, strict=False)))


def quantity_table(names: Sequence[str], model: Model, points: Array, outputs: Outputs) -> Array:
    """The named quantities, shape (points, names)."""
    values = quantities(model, points, outputs)
    return np.column_stack([values[name] for name in names])


def gradients(model: Model, point: Array) -> tuple[dict[str, float], dict[str, Array]]:
    """Every quantity's value at a point of the sampled parameters, and the gradients of those that vary."""
    values = {
        name: v[0] for name, v in quantities(model, point[None], model.evaluate(point[None])).items() if np.ndim(v)
    }
    names, prior = [name for name, value in values.items() if np.isfinite(value)], model.prior

    def table(points: Array) -> Array:
        return quantity_table(names, model, points, model.evaluate(points, tolerant=True))

    steps = _STEP * np.minimum(prior.width, _LINEAR_FACTOR * np.abs(point) + 1)
    slopes = jacobian_within(prior.region, table, point, steps, prior.names, order=1, noise=_EMULATOR_NOISE)
    return values, {name: row for name, row in zip(names, slopes, strict=True) if row.any()}


def compared_by_default(model: Model) -> list[str]:
    """The sampled cosmological parameters, or without any all sampled ones, but for those that are periodic."""
    linear = ~np.isin(np.arange(len(model.names)), list(model.prior.periods))
    if not linear.any():
        raise FisherBiasError("Every sampled parameter is periodic, so there is none to compare. Sample another.")
    cosmological = linear & model.is_cosmological
    return np.compress(cosmological if cosmological.any() else linear, model.names).tolist()


def choose_compared(
    requested: Sequence[str] | None,
    sides: Sequence[Posterior],
    slopes: dict[str, Array],
    covariance: Array,
    model: Model,
) -> tuple[str, ...]:
    """The `requested` parameters, checked, or else an independent set of those that every side constrains.

    `slopes` are the gradients of our quantities, and `covariance` is our own posterior's.
    """
    # The difference of two angles is no shift: 0.05 and 6.2 are neighbours.
    periodic = [model.names[index] for index in model.prior.periods]
    if requested:
        names = [name if name in slopes else "H0" if name == "h0" else standard_name(name) for name in requested]
        for name in names:
            if name in periodic:
                raise FisherBiasError(f"{name} is periodic, so it cannot be compared. Choose other parameters.")
            if name not in slopes:
                raise FisherBiasError(
                    f"{name} does not vary in this analysis, so it cannot be compared. {suggest(name, slopes)}"
                )
            for side in sides:
                if name not in side.names:
                    raise FisherBiasError(
                        f"'{side.label}' has no {name}. {suggest(name, side.names)} Use --rename THEIRS={name}."
                    )
                if name in side.at_edge:
                    raise FisherBiasError(
                        f"In '{side.label}' {name} lies at an edge of its prior, so it has a limit and no error. "
                        "Compare in other parameters, or widen that prior and fit again."
                    )
        if not _independent(names, sides, slopes, covariance):
            raise FisherBiasError(f"{', '.join(names)} are not independent: one follows from the others. Leave it out.")
        return tuple(names)
    cosmological = compared_by_default(model)
    if not sides:
        return tuple(cosmological)
    shared = [
        name
        for name in dict.fromkeys([*_PREFERRED, *cosmological])
        if name in slopes and all(name in s.names for s in sides)
    ]
    labels = " and ".join(f"'{side.label}'" for side in sides)
    if not shared:
        theirs = "; ".join(", ".join(side.names[:12]) + ", ..." * (len(side.names) > 12) for side in sides)
        raise FisherBiasError(
            f"{labels} and this analysis have no parameter in common. Theirs: {theirs}. Ours: "
            f"{', '.join(name for name in dict.fromkeys([*_PREFERRED, *cosmological]) if name in slopes)}. "
            "Match one with --rename THEIRS=OURS."
        )
    chosen: list[str] = []
    for name in shared:
        ours = slopes[name] @ covariance @ slopes[name] < _CONSTRAINED.get(name, _OTHERS_CONSTRAINED) ** 2 * np.sum(
            (slopes[name] * model.prior.spread) ** 2
        )
        # Once S8 and Ωm are in, other forms of the amplitude and densities would only add curvature.
        redundant = name in _PREFERRED[_PREFERRED.index("sigma8") :] or name == "As_1e9"
        if redundant and {"S8", "omegam"} <= set(chosen):
            continue
        if ours and all(s.constrains(name) for s in sides) and _independent([*chosen, name], sides, slopes, covariance):
            chosen.append(name)
    if not chosen:
        raise FisherBiasError(
            f"Of {', '.join(shared)}, none is constrained by both {labels} and this analysis. Choose with --on."
        )
    return tuple(chosen)


def _independent(names: Sequence[str], sides: Sequence[Posterior], slopes: dict[str, Array], covariance: Array) -> bool:
    gradient = np.array([slopes[name] for name in names])
    matrices = (gradient @ covariance @ gradient.T, *(side.marginal(names)[1] for side in sides))
    return not any(modes_of(matrix, SINGULAR_IN_SAMPLES).singular.any() for matrix in matrices)


def effective_parameters(gradient: Array, covariance: Array, prior_spread: Array) -> float:
    """How many of the compared parameters the data constrain: n − tr(Σ_prior⁻¹ Σ) (Raveri & Hu 2019), at least 1."""
    prior = (gradient * prior_spread**2) @ gradient.T
    return max(1.0, len(gradient) - float(np.trace(np.linalg.solve(prior, gradient @ covariance @ gradient.T))))
