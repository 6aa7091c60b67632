"""Trains the surrogate where a comparison will need it. The solvers themselves know nothing of surrogates."""

from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..inference.importance import ImportanceSampler
from ..inference.least_squares import Minimum, Objective, laplace
from ..surrogate.approach import approach
from ..surrogate.emulation import Emulation
from ..surrogate.training import teach
from ..systematics.emulating import span_systematics
from .framing import fit_closely, names_to_compare, require_constrained
from .from_data import compare, moves_cosmology
from .from_shift import anchor_of, clean_fit, observe, reference_point, shift_names
from .problems import Sides, Start

_ENOUGH = 1.0  # in χ²: once a round of training gains less, the surrogate reaches the minimum
_WIDENED, _POOL = 1.4, 400  # runs are picked from this many points of the posterior, widened by this factor
# Runs for each slow parameter: around the fit whose errors count, around one whose minimum alone counts, and around
# each end of a shift.
_AROUND_OWN, _AROUND_JOINT, _AROUND_ENDS = 6, 2, 4
_FIRST_STEP, _LONGEST_STEP = 0.01, 0.05  # of a prior's width, in stencils


class _Trainer:
    """Chooses exact runs. Points are those of the sampled parameters."""

    def __init__(self, emulation: Emulation):
        self.emulation, self.model = emulation, emulation.on_surrogate(emulation.model)
        self._generator = np.random.default_rng(0)

    def fit(self, objective: Objective, start: Array) -> Minimum:
        """Minimise, and train along the way."""
        return fit_closely(objective, approach(self.emulation, objective, start, enough=_ENOUGH).x)

    def surround(self, minimum: Minimum, objective: Objective, runs_per_slow: int) -> None:
        """Train on the posterior around a minimum."""
        proposal = ImportanceSampler(objective, [minimum], self.model.is_cosmological, self._generator).proposal
        pool = proposal.random(_POOL, self._generator, _WIDENED)
        runs = runs_per_slow * max(1, int(self.emulation.exact.is_slow.sum()))
        teach(self.emulation, self.emulation.padded(pool), runs + runs % 2, self._generator)

    def stencil(self, point: Array, covariance: Array) -> None:
        """Train on central differences, for derivatives at a point."""
        prior = self.model.prior
        steps = np.diag(np.minimum(np.sqrt(covariance.diagonal()), _LONGEST_STEP * prior.width))[
            self.model.is_cosmological
        ]
        points = np.clip(np.vstack([point, point + steps, point - steps]), prior.lower, prior.upper)
        self.emulation.learn(self.emulation.padded(points))


def train_for(emulation: Emulation, sides: Sides) -> Start:
    """Train an active emulation on the fits of these sides. Returns where they ended."""
    return (_for_data if sides.is_data else _for_shift)(_Trainer(emulation), sides)


def _for_data(trainer: _Trainer, sides: Sides) -> Start:
    model = trainer.model
    own = trainer.fit(of_data := model.objective(), model.centre)
    require_constrained(model, own)
    if sides.reference or sides.on:
        trainer.surround(own, of_data, _AROUND_OWN)
    names = names_to_compare(model, sides, own)
    comparison = compare(model, sides, names, own)
    if moves_cosmology(model, comparison.tie):
        joint = trainer.fit(comparison.together, own.x)
        trainer.surround(
            joint, replace(comparison.together, prior=model.prior) if sides.reference else of_data, _AROUND_JOINT
        )
    else:
        trainer.stencil(model.centre, comparison.covariance)
        joint = fit_closely(comparison.together, model.centre)
    span_systematics(trainer.emulation, joint.x)
    return Start(names, own.x, joint.x)


def _for_shift(trainer: _Trainer, sides: Sides) -> Start:
    model, emulation, prior = trainer.model, trainer.emulation, trainer.model.prior
    steps = _FIRST_STEP * prior.width
    steps = np.diag(np.where(model.centre + steps < prior.upper, steps, -steps))[model.is_cosmological]
    emulation.learn(emulation.padded(model.centre + steps))
    names = shift_names(model, sides)
    point = reference_point(model, sides, names, None, trainer.fit)
    trainer.stencil(point, laplace(clean_fit(model, point)[0], prior)[1])
    span_systematics(emulation, point)
    minimum, clean = clean_fit(model, point)
    covariance = laplace(minimum, prior)[1]
    seen = observe(model, sides, names, point, covariance)
    anchor = anchor_of(seen, clean, None, trainer.fit)
    trainer.stencil(anchor, covariance)
    # The parameters that are not compared, and a posterior's mean, depend on the whole posterior.
    if seen.frame.centred or len(names) < model.is_cosmological.sum():
        for place in (point, anchor):
            trainer.surround(*clean_fit(model, place), _AROUND_ENDS)
    return Start(names, anchor, point)
