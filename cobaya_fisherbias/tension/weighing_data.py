"""A candidate's posteriors with the input's own data. Each is sampled from the moved map of one without it."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Array
from ..inference.draws import Sample
from ..inference.following import Follower
from ..inference.least_squares import Minimum, holding, minimise
from ..inference.prior import Prior
from .bases import Base, ln_at_zero, ln_integral
from .densities import Side, shift_between
from .estimates import Estimate
from .own_posteriors import OwnPosteriors
from .problems import ROUGH_GAIN
from .shifts import Shifter
from .solving import solve
from .weighing import Freed, Needed, Weighing, ln_norm

# So many times more samples give the value needed. From 200, its interval can be 10% too wide.
_FOR_AN_INTERVAL = 2


class DataWeigher:
    """The `Weigher` of up to four posteriors: of both sides, with the amplitudes free and under their prior; and of the
    data alone, with them under their prior and fixed. `found` holds the centred fits of the first two.
    """

    def __init__(self, bases: OwnPosteriors, shifter: Shifter, found: Estimate, seed: int):
        self._bases, self._shifter, self._seed, hypothesis = bases, shifter, seed, shifter.hypothesis
        self._freed = list[Follower]()
        if prior := hypothesis.prior:
            alone = solve(bases.alone.centred, shifter, prior)
            self._freed = [
                self._follower(bases.joint, prior, found.under_prior),
                self._follower(bases.alone, prior, alone),
            ]
        self._more = 1 if found.uses_prior else _FOR_AN_INTERVAL
        self._range = hypothesis.term_priors if found.uses_prior else hypothesis.search
        self._needed = self._freed[0] if found.uses_prior else self._follower(bases.joint, self._range, found.free)

    def _follower(self, base: Base, amplitudes: Prior, minima: Sequence[Minimum]) -> Follower:
        hypothesis = self._shifter.hypothesis
        objective = base.target.objective(hypothesis, amplitudes)
        return base.follower(objective, base.target.recording(hypothesis), minima, hypothesis.extended, self._seed)

    def _fixed_at(self, amplitudes: Array) -> Follower:
        base, hypothesis = self._bases.alone, self._shifter.hypothesis
        prior, recording = hypothesis.model.prior, base.target.recording(hypothesis)
        centred = holding(base.centred.objective(self._shifter, hypothesis.search), prior, amplitudes)
        starts = np.array([base.centred.lead, self._bases.joint.centred.lead])
        # The base's own fit is the nearer relative, but the model may fail there with these amplitudes.
        start = starts[int(np.isinf(centred.evaluate(starts)[1][0]))]
        return base.follower(
            holding(base.target.objective(hypothesis, hypothesis.search), prior, amplitudes),
            lambda points: recording(np.hstack([points, np.tile(amplitudes, (len(points), 1))])),
            [minimise(centred, start, tolerance=ROUGH_GAIN)],
            hypothesis.extended,
            self._seed,
        )

    def __call__(self, effective: float) -> Weighing:
        bases, generator = self._bases, np.random.default_rng(self._seed)
        reference, before = bases.tension.reference, bases.tension.observed.density.moments()[0]
        needed = Needed.of(sample := self._needed.sample(self._more * effective), self._range)
        fixed, freed = self._fixed_at(needed.amplitudes).sample(effective), [f.sample(effective) for f in self._freed]
        observed = Side.of_records(fixed)
        visited = [each.draw(1, generator)[0] for each in (sample, *freed[1:])]
        return Weighing(
            needed=needed,
            freed=self._marginalised(*freed) if freed else None,
            left=shift_between(observed, reference, ln_at_zero(needed.ln_likelihood, ln_integral(fixed), reference)),
            misfit=2 * (bases.alone.sample.ln_integral - fixed.ln_integral),
            shift=before - observed.density.moments()[0],
            effective=min(each.effective for each in (sample, fixed, *freed)),
            visited=[*visited, np.append(fixed.draw(1, generator)[0], needed.amplitudes)],
            fitted=[],
        )

    def _marginalised(self, joint: Sample, alone: Sample) -> Freed:
        bases, norm = self._bases, ln_norm(self._shifter.hypothesis.term_priors)
        reference, observed = bases.tension.reference, Side.of_records(alone)
        return Freed(
            shift_between(observed, reference, ln_at_zero(ln_integral(joint), ln_integral(alone), reference)),
            ln_integral(joint).minus(norm).minus(ln_integral(bases.joint.sample)),
            ln_integral(alone).minus(norm).minus(ln_integral(bases.alone.sample)),
        )
