"""The amplitudes that a candidate needs according to fits, and whether the data can fix them at all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError
from ..inference.gaussian import inverse
from ..inference.least_squares import Minimum
from ..inference.prior import Prior
from ..systematics.hypothesis import Hypothesis
from .problems import Problem, ShiftProblem
from .shifts import Shifter
from .solving import amplitude_precision, profile_interval, solve

_UNMEASURED = 50.0  # an amplitude whose error is this many times its typical size has no response
AT_EDGE = 1e-3  # an amplitude this near to an end of its range, in its typical size, has stopped there
_RIVAL_CHI2 = 4.0  # a second minimum within 2σ of the first cannot be ruled out, and one that near to it is the same
_NOTICED_GAIN = 0.5  # in χ²: an amplitude that gains this much has a response, whatever its local slope
_RANGE_IN_ERRORS = 8  # with a range of fewer errors, its ends shape a posterior more than the data do


class Unanswerable(FisherBiasError):
    """The question is at fault, and not the search: the amplitudes have no effect, or nothing tells them apart."""


@dataclass(frozen=True, eq=False)
class Solutions:
    """Where a candidate's fits to the data ended: without its prior, under it, and without the reference."""

    free: Sequence[Array] = ()
    under_prior: Sequence[Array] = ()
    refit: Array | None = None


@dataclass(frozen=True, eq=False)
class Estimate:
    """The amplitudes needed: the minimum `best`, and their `covariance`.

    `free` holds all minima that were found without the amplitudes' prior, and `under_prior` those with it, if they
    have one. `best` is the first of the latter if the estimate `uses_prior`. Only `profiled` gives an `interval`.
    """

    best: Minimum
    amplitudes: Array
    covariance: Array
    free: list[Minimum]
    under_prior: list[Minimum]
    uses_prior: bool
    interval: tuple[float, float] | None = None

    @property
    def rivals(self) -> list[Array]:
        """Other amplitudes that fit about as well."""
        apart, others = np.sqrt(_RIVAL_CHI2 * self.covariance.diagonal()), [] if self.uses_prior else self.free[1:]
        near = (other.x[-len(apart) :] for other in others if other.value < self.best.value + _RIVAL_CHI2)
        return [amplitudes for amplitudes in near if np.any(np.abs(amplitudes - self.amplitudes) > apart)]


def is_underdetermined(problem: Problem, hypothesis: Hypothesis) -> bool:
    """Whether there are more amplitudes than numbers to find them from."""
    return isinstance(problem, ShiftProblem) and len(hypothesis.terms) > len(problem.shift)


def estimate(problem: Problem, shifter: Shifter, starts: Solutions, *, for_posterior: bool = False) -> Estimate | None:
    """The amplitudes without their prior or, where the data cannot fix them all, under it. None if they fix none.

    `for_posterior`, several amplitudes count as fixed only if each is so well within its range.
    """
    hypothesis, lead = shifter.hypothesis, len(problem.lead)
    search, prior = hypothesis.search, hypothesis.prior
    objective, units = problem.objective(shifter, search), np.outer(search.spread, search.spread)
    under_prior, free, is_loose = [], list[Minimum](), is_underdetermined(problem, hypothesis)
    if prior:
        under_prior = solve(problem, shifter, prior, starts.under_prior)
        with_prior = amplitude_precision(under_prior[0], objective, lead)
        precision = with_prior - np.diag(prior.sigma**-2.0)
        is_loose = is_loose or (for_posterior and len(units) > 1 and _fills_range(precision, search))
    if not is_loose:
        free = solve(problem, shifter, search, starts.free)
        precision = amplitude_precision(free[0], objective, lead)
    measured = np.linalg.eigvalsh(precision * units) > _UNMEASURED**-2
    if len(measured) == 1 and not measured[0] and abs(problem.before - free[0].value) > _NOTICED_GAIN:
        # The shift has a turning point here. The profile will give the error.
        precision, measured = 1 / units, np.array([True])
    if not measured.any():
        return None
    if free and measured.all():
        return Estimate(free[0], free[0].x[lead:], inverse(precision), free, under_prior, uses_prior=False)
    if not under_prior:
        raise Unanswerable(
            f"{', '.join(search.names)} shift the fit in the same direction, so there is no unique answer. Name "
            "fewer, or give each a prior with --prior NAME=MEAN+-SIGMA."
        )
    # Not `precision`: along a curved degeneracy the minimum without the prior may lie far from this one.
    return Estimate(under_prior[0], under_prior[0].x[lead:], inverse(with_prior), free, under_prior, uses_prior=True)


def _fills_range(precision: Array, search: Prior) -> bool:
    errors = (search.upper - search.lower) / _RANGE_IN_ERRORS
    return bool(np.linalg.eigvalsh(precision * np.outer(errors, errors)).min() < 1)


def profiled(problem: Problem, shifter: Shifter, found: Estimate) -> Estimate:
    """The estimate of a single amplitude, with the interval and the error that its profile gives."""
    search = shifter.hypothesis.search
    if found.uses_prior or len(search.names) > 1 or not found.best.converged:
        return found
    low, high = profile_interval(problem.objective(shifter, search), found.best, found.covariance[0, 0] ** 0.5)
    # At an end of the range only the inner side of the profile exists.
    sides = 1 if edges(search, found.amplitudes).any() else 2
    return replace(found, interval=(low, high), covariance=np.array([[((high - low) / sides) ** 2]]))


def edges(search: Prior, amplitudes: Array) -> Array:
    """−1 where an amplitude has stopped at the lower end of its range, +1 at the upper end, and otherwise 0."""
    near = AT_EDGE * search.spread
    return 1 * (search.upper - amplitudes < near) - 1 * (amplitudes - search.lower < near)
