"""Trains the surrogate where a comparison will need it. The solvers themselves know nothing of surrogates."""

from functools import partial

import numpy as np

from ..arrays import Array
from ..inference.importance import ImportanceSampler
from ..inference.least_squares import Minimum, Objective, laplace
from ..surrogate.approach import approach
from ..surrogate.emulation import Emulation
from ..surrogate.refinement import refine
from ..surrogate.training import teach
from ..systematics.emulating import span_systematics
from .framing import fit_closely, names_to_compare, require_constrained
from .from_data import compare, moves_cosmology
from .from_shift import anchor_of, clean_fit, observe, reference_point, shift_names
from .problems import Sides, Start

_ENOUGH = 1.0  # in χ²: once a round of training gains less, the surrogate reaches the minimum
_WIDENED, _POOL = 1.4, 400  # runs are picked from this many points of the posterior, widened by this factor
# Runs for each slow parameter around each end of a shift, within the table's reach and beyond it.
_AROUND_ENDS, _BEYOND_TABLE = 1, 4


class _Trainer:
    """Chooses exact runs. Points are those of the sampled parameters."""

    def __init__(self, emulation: Emulation):
        self.emulation, self.model = emulation, emulation.on_surrogate(emulation.model)
        self._generator = np.random.default_rng(0)

    def fit(self, objective: Objective, start: Array) -> Minimum:
        """Minimise, and train along the way."""
        return fit_closely(objective, approach(self.emulation, objective, start, enough=_ENOUGH).x)

    def settle(self, minimum: Minimum, objective: Objective) -> None:
        """Train until the errors around a minimum, and its place, no longer depend on the surrogate."""
        refine(self.emulation, objective, minimum, partial(fit_closely, objective))

    def surround(self, minimum: Minimum, objective: Objective) -> None:
        """Train on the whole posterior around a minimum."""
        emulation, generator = self.emulation, self._generator
        proposal = ImportanceSampler(objective, [minimum], self.model.is_cosmological, generator).proposal
        runs = (_BEYOND_TABLE if emulation.is_beyond_table else _AROUND_ENDS) * max(1, int(self.model.is_slow.sum()))
        teach(emulation, emulation.padded(proposal.random(_POOL, generator, _WIDENED)), runs + runs % 2, generator)


def train_for(emulation: Emulation, sides: Sides) -> Start:
    """Train an active emulation on the fits of these sides. Returns where they ended."""
    return (_for_data if sides.is_data else _for_shift)(_Trainer(emulation), sides)


def _for_data(trainer: _Trainer, sides: Sides) -> Start:
    model = trainer.model
    own = trainer.fit(of_data := model.objective(), model.centre)
    require_constrained(model, own)
    if sides.reference or sides.on:
        trainer.settle(own, of_data)
    names = names_to_compare(model, sides, own)
    comparison = compare(model, sides, names, own)
    if moves_cosmology(model, comparison.tie):
        joint = trainer.fit(comparison.together, own.x)
    else:
        trainer.settle(*clean_fit(model, model.centre))
        joint = fit_closely(comparison.together, model.centre)
    span_systematics(trainer.emulation, joint.x)
    return Start(names, own.x, joint.x)


def _for_shift(trainer: _Trainer, sides: Sides) -> Start:
    model, emulation, prior = trainer.model, trainer.emulation, trainer.model.prior
    names = shift_names(model, sides)
    point = reference_point(model, sides, names, None, trainer.fit)
    trainer.settle(*clean_fit(model, point))
    span_systematics(emulation, point)
    minimum, clean = clean_fit(model, point)
    covariance = laplace(minimum, prior)[1]
    seen = observe(model, sides, names, point, covariance)
    anchor = anchor_of(seen, clean, None, trainer.fit)
    trainer.settle(*clean_fit(model, anchor))
    # The parameters that are not compared, and a posterior's mean, depend on the whole posterior.
    if (seen.frame.centred and not sides.by_posteriors) or len(names) < model.is_cosmological.sum():
        for place in (point, anchor):
            trainer.surround(*clean_fit(model, place))
    return Start(names, anchor, point)
