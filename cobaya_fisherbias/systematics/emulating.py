"""One surrogate for many systematics, some of which are parameters of CAMB itself."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Array
from ..model import Model
from ..surrogate.emulation import Emulation
from .hypothesis import Hypothesis
from .systematic import Systematic

# Changes of such a parameter at which to train, in its typical size: within the table's reach, and beyond it.
_CHANGES, _BEYOND_TABLE = (-2, 2), (-2, -1, 1, 2)


def emulation_for(model: Model, systematics: Sequence[Systematic]) -> Emulation:
    """A surrogate that also varies the candidates' parameters that reach CAMB, and has all the spectra they need."""
    # Binding them to the exact model makes it ask CAMB for those spectra.
    names = dict.fromkeys(name for each in systematics for name in _changed_by(Hypothesis(model, each)))
    given, theories = model.solver.parameterisation, model.solver.theories
    return Emulation(model, [name for name in names if given.moved_by([name]) & theories.names])


def _changed_by(hypothesis: Hypothesis) -> list[str]:
    return [name for term in hypothesis.terms for name in (*term.parameters, *term.replaces)]


def training_points(emulation: Emulation, hypothesis: Hypothesis, points: Array) -> Array:
    """The emulation's own points at which CAMB has the inputs that it has at these points of a hypothesis."""
    found, changed = emulation.padded(points), _changed_by(hypothesis)
    for column, name in enumerate(emulation.free, len(emulation.model.names)):
        for own, theirs in zip(found, hypothesis.coordinates(points), strict=True) if name in changed else ():
            own[column] += hypothesis.extended.inputs(theirs)[name] - emulation.exact.inputs(own)[name]
    return found


def span_systematics(emulation: Emulation, point: Array) -> None:
    """Train on the `free` parameters, over a few times their typical size, at a point of the sampled ones."""
    if not emulation.active:
        return
    exact, points = emulation.exact, []
    base = emulation.padded(point[None])[0]
    at_base = exact.inputs(base)
    for index, name in enumerate(emulation.free, len(emulation.model.names)):
        parameter, changes = exact.parameter(name), _BEYOND_TABLE if emulation.is_beyond_table else _CHANGES
        moves = np.clip(np.multiply(changes, parameter.size(at_base[name])), *parameter.changes(at_base[name]))
        points += list(base + np.outer(moves, np.eye(len(base))[index]))
    if points:
        emulation.learn(np.array(points))
