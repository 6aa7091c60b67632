"""A systematic bound to a model: the model as a function of the sampled parameters and the systematic's amplitudes."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError
from ..inference.curvature import Cost
from ..inference.prior import Prior
from ..likelihood.pipeline import Outputs
from ..likelihood.terms import Term
from ..model import Model
from .systematic import Systematic

_RETREATS = 0.9 ** np.arange(30)  # the shares of a range that are tried in turn, down to 5%
_LEEWAY = 3  # in σ of its prior: how far a fit may take a nuisance parameter
_AMPLITUDE_REACH = 100  # in σ, or in units without a prior: a vector or a function has no natural limit
_UNCHANGED = 1e-6  # in σ: a model that differs by less is the same but for rounding
_PRIOR_REACH = 5.0  # in σ: nothing of a prior lies beyond


class Hypothesis:
    """Points hold the sampled parameters of `model`, then one amplitude a term: the change from the assumed value.

    `extended` is the model with those terms. Without a systematic it is the assumed model itself. `search` is the
    range of amplitudes that is tried, and `prior` the same with the terms' Gaussians, or None if one lacks it.
    """

    def __init__(self, model: Model, systematic: Systematic | None = None):
        self.model, self.systematic = model, systematic
        given = systematic.terms if systematic else ()
        named = [name for term in given for name in (*term.parameters, *term.replaces)]
        if twice := [name for name in named if named.count(name) > 1]:
            raise FisherBiasError(f"{twice[0]} is part of two of the systematics named. Leave one out.")
        # An offset on a parameter that is sampled under a flat prior changes nothing that the fit does not undo.
        flat = {name for name, is_flat in zip(model.names, model.prior.is_flat, strict=True) if is_flat}
        self.absorbed = [term for term in given if term.parameters and flat.issuperset(term.parameters)]
        self.terms = [term for term in given if term not in self.absorbed]
        self.nested = all(term.is_nested for term in self.terms)
        self.extended = model.extended(self.terms) if self.terms else model
        before = model.structure.with_effects([term.effects for term in self.terms])
        self._assumed = {name: before.assumed_value(name) for term in self.terms for name in term.parameters}
        self._origin = np.append(np.zeros(len(model.names)), self.extended.centre[len(model.names) :])

    def coordinates(self, points: Array) -> Array:
        """Points as those of `extended`."""
        return points + self._origin

    def __call__(self, points: Array) -> Outputs:
        """The outputs at points; NaN where the model cannot go."""
        return self.extended.evaluate(self.coordinates(points), tolerant=True)

    def prepare(self) -> None:
        """Run CAMB now for any feedback that is added, so that each worker need not."""
        if not self.nested:
            self.extended.evaluate(self.extended.centre[None], tolerant=True)

    def require_neutral(self) -> None:
        """Refuse an added effect that changes the model even at its neutral values."""
        if added := [effect.name for term in self.terms for effect in term.effects.values()]:
            self.extended.require(self.extended.centre, f"the neutral values of {added[0]}")
            vectors = [model.evaluate(model.centre[None]).vectors[0] for model in (self.extended, self.model)]
            if self.nested and np.linalg.norm(self.model.whiten(vectors[0] - vectors[1])) > _UNCHANGED:
                raise FisherBiasError(
                    f"{added[0]} changes the model even at its neutral values. As a candidate it must do nothing "
                    "there. Change them, or put the effect under `effects`."
                )

    @cached_property
    def term_priors(self) -> Prior:
        """The amplitudes' ranges, with the Gaussians of the terms that have one."""
        rows = [self._term_prior(term) for term in self.terms]
        scale, lower, upper, mean, sigma = np.array(rows, float).reshape(len(rows), 5).T
        ours = {name for survey in self.extended.surveys.values() for name in survey.names.neutral}
        for index, term in enumerate(self.terms):
            if not ours.isdisjoint(term.parameters):
                lower[index], upper[index] = (self._workable(index, ends[index]) for ends in (lower, upper))
        return Prior(tuple(term.name for term in self.terms), lower, upper, mean, sigma, scale)

    def _workable(self, index: int, end: float) -> float:
        """`end` of an amplitude's range, or less where our model stops before it, as when n(z) leaves its grid.

        A fit converges at a bound, but not at a place where the model merely fails.
        """
        prior, refs = self.model.prior, self.model.centre
        # Fitted photo-z shifts move the place of failure, so the model must work wherever their priors let them go.
        leeway = np.where(np.isfinite(prior.sigma) & ~self.model.is_cosmological, _LEEWAY * prior.sigma, 0)
        points = np.zeros((2, len(refs) + len(self.terms)))
        points[:, : len(refs)] = np.clip([refs - leeway, refs + leeway], prior.lower, prior.upper)
        for inner in end * _RETREATS:
            points[:, len(refs) + index] = inner
            if np.isfinite(self(points).vectors).all():
                return inner
        return end  # it fails whatever the amplitude, which the search will report

    def _term_prior(self, term: Term) -> tuple[float, ...]:
        """Typical size, range, and the Gaussian prior's mean and σ, all as changes from the assumed value."""
        sigma = term.sigma or np.inf
        if not term.parameters:
            size = term.sigma or 1.0
            return size, -_AMPLITUDE_REACH * size, _AMPLITUDE_REACH * size, term.mean or 0.0, sigma
        name = term.parameters[0]
        parameter, at_refs = self.extended.parameter(name), self.extended.inputs(self.extended.centre)[name]
        low, high = parameter.changes(at_refs)
        assumed = self._assumed[name]
        is_centred = term.mean is None or (assumed is None and not term.mean_is_offset)
        mean = 0.0 if is_centred else (term.mean or 0.0) - (assumed or 0.0)
        if term.sigma and parameter.range is None and parameter.reach is None:
            # A range that is only a guess must not cut the prior that was asked for.
            low, high = min(low, mean - _PRIOR_REACH * sigma), max(high, mean + _PRIOR_REACH * sigma)
        # Steps and first guesses go by this size, so a prior wider than the range must not set it.
        return min(term.sigma or parameter.size(at_refs), (high - low) / 4), low, high, mean, sigma

    @cached_property
    def search(self) -> Prior:
        return replace(self.term_priors.without_gaussians(), mean=np.zeros(len(self.terms)))

    @property
    def prior(self) -> Prior | None:
        return self.term_priors if np.isfinite(self.term_priors.sigma).all() else None

    @property
    def weakest(self) -> Array:
        """The amplitudes that come nearest to the assumed model: zero, or the lowest for a term that is not nested."""
        return np.where([term.is_nested for term in self.terms], 0.0, self.search.lower)

    @property
    def start(self) -> Array:
        return np.array([term.start for term in self.terms])

    @cached_property
    def costs(self) -> tuple[Cost, ...]:
        """−2 ln L of the likelihoods without a vector."""
        return tuple(cost.seen_through(self.coordinates) for cost in self.extended.opaque_costs())

    def by_parameter(self, amplitudes: Array | None, *, is_error: bool = False) -> dict[str, float | None]:
        """True values by parameter name, or offsets for those in `offsets`; None for what has no response."""
        values: dict[str, float | None] = {name: None for term in self.absorbed for name in term.parameters}
        for index, term in enumerate(self.terms):
            for name in term.parameters or (term.name,):
                assumed = 0.0 if is_error else self._assumed.get(name) or 0.0
                values[name] = None if amplitudes is None else float(assumed + amplitudes[index])
        return values

    @property
    def offsets(self) -> list[str]:
        """The parameters whose value is an additive offset, because the input samples or computes them."""
        absorbed = [name for term in self.absorbed for name in term.parameters]
        return absorbed + [name for name, value in self._assumed.items() if value is None]
