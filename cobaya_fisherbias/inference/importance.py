"""Importance sampling that learns its own proposal, starting from the Gaussians around some minima."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from ..arrays import Array
from ..errors import FisherBiasError
from ..parallel import side_by_side
from .adaptation import refitted, split, with_umbrella
from .draws import NO_SHARING, Draws, Sample, Sharing, Trailing
from .gaussian import inverse
from .least_squares import Minimum, Objective, laplace, unrolled
from .mixture import Mixture
from .prior import Prior
from .proposal import effective_size
from .transport import Transport

NARROWEST = 1.05  # the least factor by which a proposal's scatter is widened, so that it covers its own errors
_FAR_OUT = 1.4  # a scatter so much wider reaches the ends of ridges, and still leaves most draws some weight
_MOST_ROUNDS = 40
_GROUP_WORTH = 4  # the most independent points that a group stands for in learning a proposal
_PATIENCE = 10  # rounds for which a poor proposal is improved, since they cost less than sampling from it would
_SETTLED = 0.08  # a proposal that grows by less than this share in a round has tails that cover the rest
# Effective points, as shares of one round's. With fewer than the first in all, the proposal has not settled, and with
# fewer than the second in the last round it gets more parts.
_POOR, _WORTH_SPLITTING = 0.03, 0.2


class ImportanceSampler:
    """Samples exp(−Q/2) of an objective, and refits its `proposal` on the way. The best of the `minima` comes first.

    The parameters in the mask `curved` lead the proposal. Of the others, those with a Gaussian prior or a tight
    constraint trail: their conditional mode follows from each point's residuals, free of sampling noise.
    """

    def __init__(
        self,
        objective: Objective,
        minima: Sequence[Minimum],
        curved: Array,
        generator: np.random.Generator,
        sharing: Sharing = NO_SHARING,
    ):
        self._sharing = sharing
        given, best = objective.prior, minima[0]
        periodic = np.isin(np.arange(len(best.x)), given.periodic)
        self._objective, self.generator = unrolled(objective, _middle(given, minima)), generator
        prior = self._objective.prior
        minima = [replace(each, x=replace(prior, periods=_periods(prior, given)).wrap(each.x)) for each in minima]
        gaussians = [laplace(each, given) for each in minima]
        means = np.array([mean for mean, _ in gaussians])
        sigma = np.sqrt([covariance.diagonal() for _, covariance in gaussians])
        reach = np.maximum(sigma.max(axis=0), np.ptp(means, axis=0))
        simple = np.isfinite(prior.sigma) | (prior.is_flat & (reach < 0.02 * prior.width))
        free = ~periodic & np.all(np.minimum(means - prior.lower, prior.upper - means) > 5 * sigma, axis=0)
        self._trailing = simple & free & ~curved & curved.any() & (not objective.costs and not prior.costs)
        spread = inverse(best.precision[np.ix_(self._trailing, self._trailing)])
        self.trailing = Trailing(np.flatnonzero(self._trailing), best.jacobian[:, self._trailing], spread)
        # Groups in a round.
        self._size = int(np.clip(200 * np.sum(~self._trailing), 1000, 5000) / min(sharing.group, _GROUP_WORTH))
        starts = np.where(periodic, given.lower, np.nan) if periodic.any() else None
        parts = [self._around(each, *moments, curved, starts) for each, moments in zip(minima, gaussians, strict=True)]
        # A Gaussian can misjudge a mode's mass by far, so the shares start nearer to even.
        ln_masses = [
            np.linalg.slogdet(c)[1] / 2 - each.value / 2 for each, (_, c) in zip(minima, gaussians, strict=True)
        ]
        self.proposal = Mixture(parts, softmax(np.array(ln_masses) / 2) + 0.3 / len(parts))

    def _around(
        self, minimum: Minimum, mean: Array, covariance: Array, curved: Array, starts: Array | None
    ) -> Transport:
        """The map of the Gaussian around one minimum."""
        prior, generator, sigma = self._objective.prior, self.generator, np.sqrt(covariance.diagonal())
        correlation = covariance / np.outer(sigma, sigma)
        points = mean + sigma * generator.multivariate_normal(np.zeros(len(mean)), correlation, 4000, method="eigh")
        inside = np.all((points > prior.lower) & (points < prior.upper), axis=1)
        if inside.mean() < 0.2:
            margin = 0.3 * np.minimum(sigma, prior.width / 4) * generator.random(points.shape)
            points, inside = np.clip(points, prior.lower + margin, prior.upper - margin), np.ones(len(points), bool)
        points, block = points[inside], minimum.precision[np.ix_(self._trailing, self._trailing)]
        points[:, self._trailing] -= (points - minimum.x) @ minimum.precision[:, self._trailing] @ inverse(block)
        # The loosest parameters come first, so that the tightest can bend around them.
        order = np.lexsort((np.linalg.inv(correlation).diagonal(), ~curved))
        leading = order[~self._trailing[order]]
        ends = np.array([prior.lower, prior.upper])
        return Transport(
            points, np.ones(len(points)), prior.lower, prior.upper, leading, self.trailing.spread, starts, ends
        )

    def sample(self, effective: float) -> Sample:
        """At least `effective` independent points.

        The proposal follows the posterior outwards, from widened draws, until it stops growing: samples from one that
        is still too narrow would look fine and miss the tails. Uneven weights are tempered meanwhile.
        """
        widened, calm, leading = 1 + 0.6 / np.sqrt(np.sum(~self._trailing)), 0, ~self._trailing
        self._draws = draws = Draws(self._objective, self.trailing, self._sharing)
        points = self._size * self._sharing.group
        for rounds in range(1, _MOST_ROUNDS + 1):
            unit = self.generator.random((points, self.proposal.dimensions))
            efficiency = effective_size(draws.add(self.proposal, unit, NARROWEST if calm else widened)) / self._size
            modes, marginal = draws.for_refit()
            before, known = self.proposal.moments()[1][leading], effective_size(draws.of_groups(marginal))
            self.proposal = refitted(self.proposal, modes, marginal, points / 6, prune=calm > 0)
            growth = self.proposal.moments()[1][leading] / before - 1
            is_growing = np.any(growth > max(2.5 / np.sqrt(known), _SETTLED))
            calm = 0 if is_growing or known < _POOR * self._size else calm + 1
            is_worth_more = efficiency < _WORTH_SPLITTING and rounds < _PATIENCE
            if calm > 1 and not is_worth_more and (sample := draws.sample()).effective >= effective:
                if len(self.proposal.parts) > 1:
                    self.proposal = with_umbrella(self.proposal, modes, marginal)
                return sample
            if rounds % 3 == 0 and efficiency < _WORTH_SPLITTING:
                self.proposal = split(self.proposal, modes, marginal, points / 3)
        raise FisherBiasError(
            "The posterior is too far from a few curved Gaussians to be mapped. Narrow the priors, or sample it with "
            "Nautilus and `guided: false`."
        )

    def guide(self) -> Mixture:
        """The proposal for a long run, after a `sample`. Such a run reaches tails that the rounds so far have not.

        A lone part can leave a ridge just before it ends at a bound, and one point there then outweighs hundreds. So
        a further round goes far out, and a second part is fitted to weights that favour those places.
        """
        if len(self.proposal.parts) > 1:
            return self.proposal  # it has its umbrella
        unit = self.generator.random((self._size * self._sharing.group, self.proposal.dimensions))
        self._draws.add(self.proposal, unit, _FAR_OUT)
        modes, marginal = self._draws.for_refit()
        return with_umbrella(refitted(self.proposal, modes, marginal, len(unit) / 6, prune=True), modes, marginal)


def sample_all(samplers: Sequence[ImportanceSampler], effective: float) -> list[Sample]:
    """Each one's `sample`, side by side. Each needs a generator of its own."""

    def advanced(sampler: ImportanceSampler) -> tuple[Sample, Mixture, np.random.Generator]:
        return sampler.sample(effective), sampler.proposal, sampler.generator

    samples = []
    for sampler, (sample, *state) in zip(samplers, side_by_side(advanced, samplers), strict=True):
        sampler.proposal, sampler.generator = state
        samples.append(sample)
    return samples


def _middle(prior: Prior, minima: Sequence[Minimum]) -> Array:
    """The best minimum, with each periodic parameter opposite the widest gap between the minima."""
    middle = minima[0].x.copy()
    for index in prior.periodic:
        places, period = np.sort([each.x[index] for each in minima]), prior.upper[index] - prior.lower[index]
        gaps = np.diff(places, append=places[0] + period)
        middle[index] = places[gaps.argmax()] + (gaps.max() - period) / 2
    return middle


def _periods(unrolled_prior: Prior, given: Prior) -> dict[int, tuple[float, float]]:
    return {index: (unrolled_prior.lower[index], unrolled_prior.upper[index]) for index in given.periodic}
