"""The largest systematics that a survey tolerates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.optimize import brentq

from ..arrays import Array
from ..inference.differences import jacobian_within
from ..model import Model
from ..parallel import parallel_map
from ..systematics.hypothesis import Hypothesis
from .explorer import Explorer, Row

_ABSORBED = "the fit absorbs it"
# The data set a parameter, rather than its prior, if the fit follows more than this share of a change in its truth.
_SET_BY_DATA = 0.5
# Rounds in which the fitted nuisance parameters are corrected for the model's curvature along their move.
_ROUNDS = 2
# A share of a move, or of a prior's width, over which the model is linear.
_SMALL = 1e-3
# Halvings of the way to an amplitude at which the model fails, in search of a crossing before it.
_RETREATS = 5


@dataclass(frozen=True, eq=False)
class _Response:
    """The linear fit to a whitened change δ of the joint vector.

    The sampled parameters move by `to_move` δ, and the watched ones by `gain` δ, in units of their errors. `gradient`
    turns a move into the same units, and `white` (points, sampled) is the whitened Jacobian.
    """

    to_move: Array
    gain: Array
    gradient: Array
    white: Array

    @classmethod
    def of(cls, explorer: Explorer) -> _Response:
        names, everything = explorer.model.names, np.ones(len(explorer.layout), bool)
        white, fisher = explorer.linearisation.parts.white[:, : len(names)], next(iter(explorer.fishers.values()))
        watched = explorer.marginal(fisher, everything, "B", explorer.watched)
        to_move, sigma = explorer.marginal(fisher, everything, "B", names).bias(white.T), watched.sigma[:, None]
        gradient = np.array([explorer.gradients[name] for name in explorer.watched])
        return cls(to_move, watched.bias(white.T) / sigma, gradient / sigma, white)


def tolerances(explorer: Explorer, hypotheses: Sequence[Hypothesis], threshold: float) -> list[Row]:
    """The range of each amplitude, alone, over which no cosmological parameter is biased by more than the threshold.

    A row's `kind` says what the range is of. For an `assumed` value it is the true value. For a parameter that the fit
    samples under a `prior`, it is the offset of the truth from that prior's centre. One that is `absorbed` has none.
    """
    of_one = partial(_rows, explorer, _Response.of(explorer), threshold)
    return [row for rows in parallel_map(of_one, hypotheses, "Tolerances") for row in rows]


def _rows(explorer: Explorer, response: _Response, threshold: float, hypothesis: Hypothesis) -> list[Row]:
    assert hypothesis.systematic is not None
    absorbed = {"kind": "absorbed", "recovered": 1.0, "note": f"{_ABSORBED}, up to the bounds of its flat prior"}
    rows: list[Row] = [{"parameter": term.name, **absorbed} for term in hypothesis.absorbed]
    # Evolution needs the amplitude that another entry covers.
    if not hypothesis.start.any():
        rows += [_Amplitude(explorer, response, hypothesis, i).row(threshold) for i in range(len(hypothesis.terms))]
    return [{"systematic": hypothesis.systematic.name, "family": hypothesis.systematic.family, **row} for row in rows]


class _Amplitude:
    """One term of a hypothesis, with all others at their assumed values."""

    def __init__(self, explorer: Explorer, response: _Response, hypothesis: Hypothesis, index: int):
        self._explorer, self._response, self._hypothesis, self._index = explorer, response, hypothesis, index
        self._term, self._unit = hypothesis.terms[index], np.eye(len(hypothesis.terms))[index]
        self._name = (self._term.parameters or (self._term.name,))[0]
        self._is_offset = self._name in hypothesis.offsets
        self._fiducial = explorer.model.centre
        assumed = hypothesis if hypothesis.nested else Hypothesis(hypothesis.model)
        self._clean = assumed(np.append(self._fiducial, np.zeros(len(assumed.terms)))[None]).vectors[0]
        self._direction = _equivalent_move(explorer.model, self._term.parameters) if self._is_offset else None

    def _change(self, move: Array | float = 0.0, amplitude: float = 0.0) -> Array:
        """The whitened change of the model when the sampled parameters move, and the term has this amplitude."""
        point = np.append(self._fiducial + move, amplitude * self._unit)
        return self._explorer.model.whiten(self._hypothesis(point[None]).vectors[0] - self._clean)

    def bias(self, amplitude: float) -> float:
        """The largest bias of a watched parameter, in σ; NaN where the model fails."""
        response, change = self._response, self._change(amplitude=amplitude)
        if self._direction is None:
            return float(np.abs(response.gain @ change).max())
        # The fit follows such an offset, so the curvature of the model along it is no residual that could bias.
        follows, linear = ~self._explorer.model.is_cosmological | (self._direction != 0), change
        for _ in range(_ROUNDS):
            if not np.isfinite(move := follows * (response.to_move @ linear)).all():
                return np.nan
            curvature = self._change(move) - self._change(_SMALL * move) / _SMALL
            linear = change - curvature
        return float(np.abs(response.gain @ linear - amplitude * response.gradient @ self._direction).max())

    def row(self, threshold: float) -> Row:
        row: Row = {"parameter": self._term.name, "offset": self._is_offset, "kind": "assumed"}
        remarks = []
        if self._direction is not None:
            recovered, pull = self._against_prior(self._direction)
            row |= {"kind": "prior", "recovered": recovered}
            if recovered > _SET_BY_DATA and pull < threshold:
                note = f"{_ABSORBED}: the data set it, and a truth at 1σ of its prior biases by {pull:.2f}σ"
                return row | {"kind": "absorbed", "note": note}
            remarks.append(f"truth minus the prior's centre; the fit recovers {recovered:.0%} of it")
        hypothesis, search = self._hypothesis, self._hypothesis.search
        start = 0.0 if hypothesis.nested else search.lower[self._index]
        if not hypothesis.nested and (weakest := self.bias(start)) > threshold:
            return row | {"note": f"even the weakest feedback biases by {weakest:.1f}σ"}
        row["assumed"] = self._value(0.0) if hypothesis.nested else None
        for key, side, ends in (("lowest", "down", search.lower), ("highest", "up", search.upper)):
            reached, crosses = _crossing(self.bias, start, ends[self._index], search.spread[self._index], threshold)
            row[key] = self._value(reached) if crosses else None
            if not crosses and ends[self._index] != start:
                remarks.append(f"tolerated {side} to {self._value(reached):.3g}, the last value tried")
        return row | {"note": "; ".join(remarks)}

    def _value(self, amplitude: float) -> float | None:
        return self._hypothesis.by_parameter(amplitude * self._unit)[self._name]

    def _against_prior(self, direction: Array) -> tuple[float, float]:
        """For a truth that moves along `direction`, to first order: the share of the move that the fit recovers, and
        the largest bias in σ when each of the term's parameters is one σ of its prior from the centre.
        """
        response, held = self._response, self._explorer.prior_precision @ direction
        if (stiffness := float(direction @ held)) <= 0:
            return 1.0, 0.0
        missed = direction - response.to_move @ (response.white @ direction)
        width = np.sqrt(np.count_nonzero(direction) / stiffness)
        return 1 - float(missed @ held) / stiffness, float(width * np.abs(response.gradient @ missed).max())


def _equivalent_move(model: Model, parameters: Sequence[str]) -> Array | None:
    """The move of the sampled parameters that adds 1 to each of `parameters`, and changes no other input of a theory
    or a likelihood; None if there is no such move, so that the fit cannot follow an offset.
    """
    structure, prior = model.structure, model.prior
    names = [name for name in model.inputs(model.centre) if name in structure.read or name in parameters]

    def inputs(points: Array) -> Array:
        return np.array([[each[name] for name in names] for each in structure.coordinates.inputs(points)])

    slopes = jacobian_within(prior.region, inputs, model.centre, _SMALL * prior.width, prior.names, order=1)
    wanted = np.isin(names, parameters)
    if wanted.sum() < len(parameters):
        return None
    feeding = slopes[wanted].any(axis=0) & ~slopes[~wanted].any(axis=0)
    move = np.zeros(len(model.names))
    move[feeding] = np.linalg.lstsq(slopes[np.ix_(wanted, feeding)], np.ones(wanted.sum()))[0]
    return move if np.allclose(slopes[wanted] @ move, 1, atol=_SMALL) else None


def _crossing(
    bias: Callable[[float], float], start: float, end: float, size: float, threshold: float
) -> tuple[float, bool]:
    """The first amplitude from `start` towards `end` at which `bias` passes the threshold, and True; or the last one
    that could be tried, and False. `size` is a typical amplitude.
    """
    inside, step, retreats = start, min(0.01 * size, abs(end - start)), 0
    while inside != end and retreats <= _RETREATS:
        trial = start + np.sign(end - start) * step if step < abs(end - start) else end
        if not np.isfinite(value := bias(trial)):
            end, retreats = (inside + trial) / 2, retreats + 1
        elif value > threshold:
            return brentq(lambda amplitude: bias(amplitude) - threshold, inside, trial, rtol=3e-3), True
        else:
            # The bias is about linear, so the next trial lands just past the crossing.
            inside, step = trial, step * float(np.clip(1.1 * threshold / max(value, 1e-12), 1.3, 30))
    return inside, False
