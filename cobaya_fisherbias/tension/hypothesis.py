"""A systematic bound to an analysis: the model as a function of the sampled parameters and its amplitudes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Array
from ..bridge.analysis import Analysis
from ..bridge.emulation import Emulation
from ..bridge.pipeline import Outputs, Pipeline
from ..errors import FisherBiasError
from ..inference.curvature import Cost
from ..inference.prior import Prior
from ..lensing.nuisance import needs_one_loop
from .systematic import Systematic, Term, describe

_RETREATS = 0.9 ** np.arange(30)  # the shares of a range that are tried in turn, down to 5%


class Hypothesis:
    """Points hold the sampled parameters, then one amplitude a term: the change from the assumed value.

    Without a systematic it is the assumed model itself. `search` is the range of amplitudes that is tried, and `prior`
    the same with the terms' Gaussians, or None if one lacks it.
    """

    def __init__(self, emulation: Emulation, systematic: Systematic | None = None):
        self.emulation, self.analysis, self.systematic = emulation, emulation.analysis, systematic
        analysis = self.analysis
        given = systematic.terms if systematic else ()
        named = [name for term in given for name in (*term.parameters, *term.replaces)]
        if twice := [name for name in named if named.count(name) > 1]:
            raise FisherBiasError(f"{twice[0]} is part of two of the systematics named. Leave one out.")
        # An offset on a parameter that is sampled under a flat prior changes nothing that the fit does not undo.
        flat = {name for name, is_flat in zip(analysis.names, analysis.prior.is_flat, strict=True) if is_flat}
        self.absorbed = [term for term in given if term.parameters and flat.issuperset(term.parameters)]
        self.terms = [term for term in given if term not in self.absorbed]
        self.parameters = [name for term in self.terms for name in term.parameters]
        self._replaced = {name: value for term in self.terms for name, value in term.replaces.items()}
        self._free = [*self.parameters, *self._replaced]
        self.nested = not any(term.adds_feedback for term in self.terms)
        self._spread = np.array([[name in term.parameters for name in self.parameters] for term in self.terms], float)
        self._spread = self._spread.reshape(len(self.terms), len(self.parameters))

    @cached_property
    def pipeline(self) -> Pipeline:
        if self.systematic is None:
            return self.emulation.pipeline()
        options = {
            name: {"baryons": {**(like.baryons or {}), "model": "hmcode"}} for name, like in self._with_feedback.items()
        }
        return self.emulation.pipeline(self._free, options)

    @property
    def _with_feedback(self) -> dict[str, Any]:
        """The likelihoods to which this hypothesis adds feedback."""
        return {name: self.analysis.two_points[name] for term in self.terms for name in term.adds_feedback}

    def tabulate_feedback(self) -> None:
        """Run CAMB now for any feedback that is added, so that each worker need not in each round."""
        for like in self._with_feedback.values():
            like.shared_state().hmcode()

    @cached_property
    def _priors(self) -> tuple[Prior, Prior | None]:
        rows = [self._term_prior(term) for term in self.terms]
        scale, lower, upper, mean, sigma = np.array(rows, float).reshape(len(rows), 5).T
        for index, term in enumerate(self.terms):
            if any(name in like.neutral for name in term.parameters for like in self.analysis.two_points.values()):
                lower[index], upper[index] = (self._workable(index, ends[index]) for ends in (lower, upper))
        names = tuple(term.name for term in self.terms)
        search = Prior(names, lower, upper, np.zeros(len(rows)), np.full(len(rows), np.inf), scale)
        return search, replace(search, mean=mean, sigma=sigma) if np.isfinite(sigma).all() else None

    def _workable(self, index: int, end: float) -> float:
        """`end` of an amplitude's range, or less where our model stops before it, as when n(z) leaves its grid.

        A fit converges at a bound, but not at a place where the model merely fails.
        """
        prior, refs = self.analysis.prior, np.array(list(self.analysis.fiducial.values()))
        # Fitted photo-z shifts move the place of failure, so the model must work wherever their priors let them go.
        leeway = np.where(np.isfinite(prior.sigma) & ~self.analysis.exact.is_cosmological, 3 * prior.sigma, 0)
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
            return size, -100 * size, 100 * size, term.mean or 0.0, sigma
        index = self.parameters.index(term.parameters[0])
        at_refs = self.pipeline.inputs(self.pipeline.centre)[term.parameters[0]]
        _, size, (low, high) = describe(self.analysis.plain_name(term.parameters[0]), at_refs)
        # Steps and first guesses go by this size, so a prior wider than the range must not set it.
        size = min(term.sigma or size, (high - low) / 4)
        centred = term.mean is None or (self.pipeline.is_offset[index] and not term.mean_is_offset)
        return size, low, high, 0.0 if centred else term.mean - self.pipeline.assumed[index], sigma  # type: ignore[operator]

    @property
    def search(self) -> Prior:
        return self._priors[0]

    @property
    def prior(self) -> Prior | None:
        return self._priors[1]

    @property
    def start(self) -> Array:
        return np.array([term.start for term in self.terms])

    def _pipeline_points(self, points: Array) -> Array:
        size = len(self.analysis.names)
        own = np.hstack([points[:, :size], np.tile(self.pipeline.assumed, (len(points), 1))])
        own[:, size : size + len(self.parameters)] += points[:, size:] @ self._spread
        for column, (name, value) in enumerate(self._replaced.items(), size + len(self.parameters)):
            # The input may sample or compute this parameter, so the way to `value` differs from point to point.
            own[:, column] += value - np.array([self.pipeline.inputs(point)[name] for point in own])
        return own

    def emulation_points(self, points: Array) -> Array:
        """The points at which the surrogate is used, as its own training points."""
        own, size = self._pipeline_points(points), len(self.analysis.names)
        free = np.tile(self.emulation.exact.assumed, (len(points), 1))
        reaching = _may_reach_camb(self.terms)
        for column, name in enumerate(self.emulation.free):
            if name in reaching:
                free[:, column] = own[:, size + self._free.index(name)]
        return np.hstack([own[:, :size], free])

    @cached_property
    def _templates(self) -> dict[Term, Array]:
        given = [term for term in self.terms if term.vector is not None]
        clean = self.emulation.fiducial_vector
        return {term: self.analysis.other_vector(term.vector, clean) - clean for term in given}

    def __call__(self, points: Array) -> Outputs:
        """The outputs at points; NaN where the model cannot go."""
        outputs = self.pipeline(self._pipeline_points(points), tolerant=True)
        vectors = outputs.vectors
        for term, amplitudes in zip(self.terms, points[:, len(self.analysis.names) :].T, strict=True):
            if term.vector is not None:
                vectors = vectors + amplitudes[:, None] * self._templates[term]
            elif term.function is not None:
                vectors = np.array([self._apply(term, *each) for each in zip(vectors, amplitudes, strict=True)])
        return replace(outputs, vectors=vectors)

    def _apply(self, term: Term, vector: Array, amplitude: float) -> Array:
        assert term.function is not None
        changed: Array = np.asarray(term.function(vector.copy(), self.analysis.points, amplitude), np.float64)
        if changed.shape != vector.shape:
            raise FisherBiasError(
                f"The function of '{term.name}' returned shape {changed.shape}; expected {vector.shape}."
            )
        return changed

    @cached_property
    def costs(self) -> tuple[Cost, ...]:
        """−2 ln L of the likelihoods without a vector."""
        size, found = len(self.analysis.names), []
        for cost in self.analysis.opaque_costs(self.pipeline, self):
            reached = np.isin(np.arange(size + len(self.parameters)), cost.indices)
            found.append(
                replace(cost, indices=np.flatnonzero(np.append(reached[:size], self._spread @ reached[size:])))
            )
        return tuple(found)

    def by_parameter(self, amplitudes: Array | None, *, is_error: bool = False) -> dict[str, float | None]:
        """True values by parameter name, or offsets for those in `offsets`; None for what has no response."""
        values: dict[str, float | None] = {name: None for term in self.absorbed for name in term.parameters}
        for index, term in enumerate(self.terms):
            for name in term.parameters or (term.name,):
                if amplitudes is None:
                    values[name] = None
                else:
                    assumed = (
                        self.pipeline.assumed[self.parameters.index(name)] if term.parameters and not is_error else 0
                    )
                    values[name] = float(assumed + amplitudes[index])
        return values

    @property
    def offsets(self) -> list[str]:
        """The parameters whose value is an additive offset, because the input samples or computes them."""
        moved = self.pipeline.is_offset[: len(self.parameters)] if self.parameters else np.zeros(0, bool)
        absorbed = [name for term in self.absorbed for name in term.parameters]
        return absorbed + np.compress(moved, self.parameters).tolist()


def _may_reach_camb(terms: Sequence[Term]) -> list[str]:
    """The parameters that these terms set, but for added feedback, which is a factor on CAMB's power."""
    return [name for term in terms for name in (term.replaces if term.adds_feedback else term.parameters)]


def emulation_for(analysis: Analysis, systematics: Sequence[Systematic]) -> Emulation:
    """One surrogate for all candidates: it also varies those of their parameters that reach CAMB."""
    terms = [term for systematic in systematics for term in systematic.terms]
    names = list(dict.fromkeys(_may_reach_camb(terms)))
    replaced = {name for term in terms for name in term.replaces}
    fitted = set(np.compress(analysis.prior.is_flat, analysis.names)) - replaced
    # Our likelihood's own parameters need no test, which saves building a model for them.
    own = {name for like in analysis.two_points.values() for name in like.neutral}
    others = [name for name in names if name not in own | fitted]
    reaching = analysis.pipeline(others).is_cosmological[len(analysis.names) :] if others else np.zeros(0, bool)
    return Emulation(analysis, np.compress(reaching, others).tolist(), linear=any(map(needs_one_loop, names)))
