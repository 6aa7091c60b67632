"""Runs the studies of one `explore`, and gathers their tables and remarks."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import FisherBiasError, listed
from ..forecasting.linearisation import Linearisation
from ..forecasting.result import Forecast
from ..inference.least_squares import Minimum
from ..model import Model
from ..progress import progress
from ..systematics.catalogue import default_catalogue
from ..systematics.emulating import emulation_for, span_systematics
from ..systematics.hypothesis import Hypothesis
from . import data, exact, priors, scale_cuts
from .contamination import Contamination, contamination_of
from .explorer import Explorer, Row
from .result import Exploration
from .tolerances import tolerances

# Bounds that change an error by more than this share are worth a remark; derivatives are good to a fifth of it.
_NOTICEABLE = 0.05


@dataclass(frozen=True, eq=False)
class Request:
    """What the studies need beside the explorer.

    `biased` holds the systematic of the scale cuts, with the vector or file `contaminated` if there is one.
    `with_cuts` builds the analysis of the input with its `cuts` replaced.
    """

    biased: Linearisation
    contaminated: Any
    threshold: float
    correlations: Sequence[float]
    with_cuts: Callable[[list[Any]], Model]


class Runner:
    """The studies of one survey. `run` is called once."""

    def __init__(self, explorer: Explorer, request: Request):
        self._explorer, self._request = explorer, request
        self._notices = list(explorer.model.joint.notices)
        self._proposal: dict[str, Any] = {}

    def run(self, names: Sequence[str], required: Collection[str]) -> Exploration:
        """A study that does not apply is an error if it is `required`, and otherwise a notice."""
        explorer, tables = self._explorer, {}
        every, mask = next(iter(explorer.probe_sets.items()))
        if (whole := explorer.merit(explorer.fishers[every], mask, "B"))["fom2"] is None:
            raise FisherBiasError(
                f"There is no figure of merit in {', '.join(explorer.on)} ({whole['note']}). Choose others with --on."
            )
        forecast = self._request.biased.forecast()
        self._notices += _on_bounds(forecast, explorer.on)
        if forecast.camb_check and not forecast.camb_check["passed"]:
            self._notices += forecast.footnotes()
        with progress("Studies", len(names)) as bar:
            for name in names:
                try:
                    tables[name] = self._study(name)
                except FisherBiasError as error:
                    cause = str(error).removesuffix(".")
                    if name in required:
                        raise FisherBiasError(f"The study '{name}' cannot run: {cause}.") from error
                    self._notices.append(f"The study '{name}' was left out: {cause}.")
                bar.update()
        choices = {
            label: {"fixed": np.compress(each.fixed, explorer.model.names).tolist(), "priors": each.priors}
            for label, each in explorer.choices.items()
        }
        return Exploration(
            on=explorer.on,
            signal_to_noise=float(explorer.fishers[every][-1, -1] ** 0.5),
            studies=tables,
            forecast=forecast,
            threshold=self._request.threshold,
            others=explorer.others,
            choices=choices,
            notices=list(dict.fromkeys(self._notices)),
            **self._proposal,
        )

    def _study(self, name: str) -> list[Row]:
        explorer = self._explorer
        runners: dict[str, Callable[[], list[Row]]] = {
            "probes": self._probes,
            "bins": lambda: data.bins(explorer),
            "scales": lambda: data.scales(explorer),
            "non_gaussian": lambda: data.non_gaussian(explorer),
            "prior_widths": lambda: priors.prior_widths(explorer),
            "prior_correlations": self._prior_correlations,
            "scale_cuts": self._scale_cuts,
            "tolerances": self._tolerances,
            "fits": lambda: exact.fits(explorer, *self._both_fits),
            "log_posterior": lambda: exact.log_posterior(explorer, self._both_fits[1]),
            "covariance_term": lambda: exact.covariance_term(explorer),
        }
        if not (rows := runners[name]()):
            raise FisherBiasError("it has nothing to compare, as with a single bin")
        return rows

    @cached_property
    def _both_fits(self) -> tuple[Minimum, Minimum]:
        return exact.both_fits(self._explorer)

    def _probes(self) -> list[Row]:
        rows = data.probes(self._explorer)
        self._notices += [f"{row['probes']}, choice {row['choice']}: {row['note']}." for row in rows if row["note"]]
        return rows

    def _prior_correlations(self) -> list[Row]:
        rows = priors.prior_correlations(self._explorer, self._request.correlations)
        refused = [row for row in rows if "probes" not in row]
        possible = {row["rho"] for row in rows if "probes" in row}
        if impossible := [row for row in refused if row["rho"] not in possible]:
            raise FisherBiasError(impossible[0]["note"])
        self._notices += [row["note"] for row in refused]
        return rows

    def _tolerances(self) -> list[Row]:
        catalogue = default_catalogue(self._explorer.model)
        emulation = emulation_for(self._explorer.model, catalogue)
        span_systematics(emulation, emulation.model.centre)
        hypotheses = [Hypothesis(emulation.on_surrogate(emulation.model), entry) for entry in catalogue]
        return tolerances(self._explorer, hypotheses, self._request.threshold)

    def _scale_cuts(self) -> list[Row]:
        explorer, request = self._explorer, self._request
        contamination = contamination_of(explorer, request.biased, request.contaminated)
        try:
            proposal = scale_cuts.best_cuts(explorer, contamination, request.threshold)
        except FisherBiasError as error:
            self._notices.append(f"No cuts are proposed: {error}.")
        else:
            self._propose(proposal, contamination)
        return scale_cuts.bias_against_cut(explorer, contamination)

    def _propose(self, proposal: scale_cuts.Proposal, contamination: Contamination) -> None:
        explorer, row = self._explorer, proposal.row
        own = [str(entry) if isinstance(entry, Path) else entry for entry in listed(explorer.like.cuts)]
        cuts, baryons = own + proposal.rules, explorer.like.baryon_models
        if idle := scale_cuts.left_without_data(explorer, proposal.keep):
            self._notices.append(
                f"The proposed cuts leave no data for {', '.join(idle)}. With them, take each out of the input."
            )
        elif baryons.components < len(baryons.scenarios):
            # The leading modes of the baryonic scenarios are those of the points in use, so they change with the cuts.
            block = self._request.with_cuts(cuts).joint.blocks[explorer.like.get_name()]
            row = scale_cuts.row_with(explorer, contamination, proposal.keep, block)
            if row["largest_bias_sigma"] > self._request.threshold:
                self._notices.append("The proposed cuts miss the threshold, since they change the baryonic modes.")
        self._proposal = {"cuts": cuts, "with_cuts": row}


def _on_bounds(forecast: Forecast, on: Sequence[str]) -> list[str]:
    """A remark if the priors' bounds and walls, which the studies leave out, change the errors of `on`."""
    free, bounded = forecast.unbounded["sigma"], forecast.sigma
    changes = [
        f"σ({name}) is {free[name]:.3g} without them and {bounded[name]:.3g} with them"
        for name in on
        if abs(bounded[name] - free[name]) > _NOTICEABLE * free[name]
    ]
    lead = "The studies leave out the priors' bounds and walls, which `forecast` applies"
    return [f"{lead}: {'; '.join(changes)}."] if changes else []
