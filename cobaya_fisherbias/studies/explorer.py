"""Figures of merit of any part of a survey's data, under any choice of priors and fixed parameters."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError, choice
from ..forecasting.linearisation import Linearisation
from ..inference.fisher import change_basis, figure_of_merit
from ..inference.linear_fit import LinearFit
from ..inference.subsets import of_subset
from ..likelihood.measurement import simulation_factor
from ..parameters import standard
from ..survey.covariance import Covariance, total
from ..survey.statistics import PROBES
from .choices import read_choices

type Row = dict[str, Any]


class Explorer:
    """The priors' bounds and walls are left out here, as in the Roman paper. `others` names the likelihoods beside the
    survey, whose information is included unless the survey is asked for `alone`.

    `fom1` is 1/σ² of the first of `on`, and `fom2` det(covariance)^(−1/n) of all n of them. `fom_de` is that of
    (w, wa), where both are sampled.
    """

    def __init__(self, linearisation: Linearisation, on: Sequence[str], choices: Mapping[str, Any]):
        self.linearisation, self.model = linearisation, linearisation.model
        model, size = self.model, len(linearisation.model.names)
        name, self.like = model.joint.only_survey("explore")
        self.rows, self.layout = model.joint.slices[name], self.like.setup.dataset.layout
        self.jacobian = linearisation.parts.raw[self.rows, :size]
        self.others = [other for other in (*model.joint.blocks, *model.joint.opaque) if other != name]
        self.external = self._external_information()
        self.prior_precision = model.prior.quadratic(linearisation.point[:size], broad=True)[0]
        gradients = np.vstack([np.eye(size), linearisation.parts.derived[:, :size]])
        self.gradients = dict(zip((*model.names, *linearisation.derived_names), gradients, strict=True))
        self.on = [choice(each, self.gradients, "on") for each in on]
        self.choices = read_choices(model, self.on, choices)
        self.covariance = self.covariance_with(1.0)

    def covariance_with(self, non_gaussian: float) -> Covariance:
        """Cov_G + λ Cov_NG, with what the likelihood marginalises in its covariance."""
        measurement = self.like.measurement
        parts = [
            part if name in ("gaussian", "file") else part.scaled(non_gaussian)
            for name, part in measurement.parts.items()
        ]
        return total([*parts, *measurement.marginalised]).scaled(measurement.inflation)

    def _external_information(self) -> Array:
        """The Fisher matrix of the other likelihoods."""
        white = self.linearisation.parts.white[self.rows, : len(self.model.names)]
        # The subtraction leaves rounding errors, which must not pass for information on the survey's own parameters.
        reached = self.model.reaches(self.others)
        return (self.linearisation.fisher - white.T @ white) * np.outer(reached, reached)

    def label_of(self, probes: Sequence[str]) -> str:
        """The name of these probes together with the other likelihoods."""
        return "+".join([*probes, *self.others])

    @cached_property
    def subsets(self) -> dict[tuple[str, ...], Array]:
        """Every subset of the probes with its mask, the largest first."""
        probes = [probe for probe in PROBES if probe in self.layout.probe]
        subsets = [subset for size in range(len(probes), 0, -1) for subset in combinations(probes, size)]
        return {subset: np.isin(self.layout.probe, subset) for subset in subsets}

    @cached_property
    def probe_sets(self) -> dict[str, Array]:
        """The same masks, each under a name that includes the other likelihoods."""
        return {self.label_of(subset): mask for subset, mask in self.subsets.items()}

    @property
    def main_sets(self) -> dict[str, Array]:
        """The subsets that the detailed studies follow: all probes, those with lenses, and shear."""
        main = (next(iter(self.subsets)), ("ggl", "clustering"), ("shear",))
        return {self.label_of(subset): mask for subset, mask in self.subsets.items() if subset in main}

    @cached_property
    def watched(self) -> list[str]:
        """The parameters whose bias counts: those of `on`, and all cosmological ones, sampled or derived."""
        model = self.model
        # CAMB's feedback parameters are there to take up a systematic.
        cosmological = model.is_cosmological & [standard(name).family != "baryons" for name in model.names]
        names = [name for name in self.gradients if self.gradients[name][cosmological].any()]
        return list(dict.fromkeys([*self.on, *names]))

    def weight(self, keep: Array) -> float:
        """The factor on the information in the points `keep` when they are fitted without the rest.

        It is 1, except for a covariance from simulations, whose correction depends on the number of points.
        """
        return self.like.measurement.inflation / simulation_factor(self.like.simulations, int(keep.sum()))[0]

    @cached_property
    def fishers(self) -> dict[str, Array]:
        """Each subset's Fisher matrix, bordered by the model vector: the last entry is its (signal-to-noise)²."""
        columns = np.column_stack([self.jacobian, self.linearisation.values.raw[self.rows]])
        return {name: of_subset(self.covariance.blocks, columns, mask) for name, mask in self.probe_sets.items()}

    def marginal(
        self,
        fisher: Array,
        keep: Array,
        label: str,
        names: Sequence[str],
        prior: Array | None = None,
        *,
        alone: bool = False,
    ) -> LinearFit:
        """The covariance of `names` from the points `keep`, and their bias from a score.

        Parameters on which those points do not depend drop out.
        """
        chosen, size = self.choices[label], len(self.model.names)
        gradient = np.array([self.gradients[name] for name in names])
        prior = chosen.priors * (self.prior_precision if prior is None else prior)
        external = np.zeros((size, size)) if alone else self.external
        used = self.depends[keep].any(axis=0) | external.any(axis=0) | (prior.diagonal() > 0) | gradient.any(axis=0)
        precision = self.weight(keep) * fisher[:size, :size] + external + prior
        return LinearFit.from_precision(precision, gradient, names, used & ~chosen.fixed)

    @cached_property
    def depends(self) -> Array:
        """Whether each point depends on each sampled parameter."""
        return self.jacobian != 0

    def merit(self, fisher: Array, keep: Array, label: str, prior: Array | None = None, *, alone: bool = False) -> Row:
        """The figures of merit; where there is none, None and a `note` that says why."""
        wanted = {"fom1": self.on[:1], "fom2": self.on} | (
            {"fom_de": ["w", "wa"]} if {"w", "wa"} <= set(self.gradients) else {}
        )
        row: Row = dict.fromkeys(wanted) | {"note": ""}
        for key, names in wanted.items():
            try:
                covariance = self.marginal(fisher, keep, label, names, prior, alone=alone).covariance
                change_basis(covariance, names)
                row[key] = figure_of_merit(covariance)
            except FisherBiasError as error:
                row["note"] = row["note"] or f"no {key}: {error}"
        return row

    def ratios(self, fisher: Array, keep: Array, probes: str, prior: Array | None = None, **about: Any) -> list[Row]:
        """One row for each of choices B and BC: the figures of merit, and their ratios to those of the whole subset."""
        rows = []
        for label in ("B", "BC"):
            found, whole = self.merit(fisher, keep, label, prior), self._whole[probes, label]
            shares = {f"{key}_ratio": found[key] and whole[key] and found[key] / whole[key] for key in ("fom1", "fom2")}
            rows.append({"probes": probes, "choice": label, **about, **shares, **found})
        return rows

    @cached_property
    def _whole(self) -> dict[tuple[str, str], Row]:
        return {
            (name, label): self.merit(self.fishers[name], mask, label)
            for name, mask in self.main_sets.items()
            for label in ("B", "BC")
        }
