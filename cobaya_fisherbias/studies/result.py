"""The result of `explore`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import yaml

from ..errors import choice
from ..forecasting.result import Forecast
from ..output.result import Result, plain
from ..output.tables import Table


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Exploration(Result):
    """`studies` holds one tidy table a study, as a sequence of rows; `table` gives it to pandas.

    `fom1` is 1/σ² of the first parameter in `on`, and `fom2` det(covariance)^(−1/n) of all n. `cuts` are the input's
    own followed by the proposed ones, and `with_cuts` the bias and figures of merit that they give. `others` names the
    likelihoods beside the survey; `signal_to_noise` is the survey's alone. `choices` holds each marginalisation's
    `fixed` parameters, and whether it has the Gaussian `priors`.
    """

    kind = "explore"
    on: Sequence[str]
    signal_to_noise: float
    studies: Mapping[str, Sequence[Mapping[str, Any]]]
    forecast: Forecast
    threshold: float
    cuts: Sequence[Mapping[str, Any]] | None = None
    with_cuts: Mapping[str, Any] | None = None
    others: Sequence[str] = ()
    choices: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Exploration:
        return cls(**{**saved, "forecast": Forecast.from_dict(saved["forecast"])})

    def table(self, study: str) -> Any:
        """One study as a pandas DataFrame."""
        import pandas as pd

        return pd.DataFrame(plain(self.studies[choice(study, self.studies, "study")]))

    def to_getdist(self, names: Sequence[str] | None = None) -> Any:
        """The forecast as a GetDist Gaussian."""
        return self.forecast.to_getdist(names)

    def cuts_yaml(self) -> str:
        """The block that replaces the likelihood's `cuts`."""
        # Each entry is written as a list of one, since a bare file name would be a YAML document of its own.
        lists = [
            yaml.safe_dump([entry], default_flow_style=True, sort_keys=False, width=math.inf)
            for entry in plain(self.cuts or ())
        ]
        return "cuts:\n" + "".join(f"  - {text.strip()[1:-1]}\n" for text in lists) if lists else "cuts: []\n"

    def headline(self) -> str:
        text = (
            f"Signal-to-noise {self.signal_to_noise:.0f}. FoM1 is 1/σ² of {self.on[0]}, and FoM2 is that of "
            f"({', '.join(self.on)}), both without the priors' bounds and walls. Studies: {', '.join(self.studies)}."
        )
        if self.others:
            text += (
                f"\n\nThe signal-to-noise and the numbers of points are the survey's alone. All other numbers include "
                f"{', '.join(self.others)}, except in rows whose `probes` name the survey's alone."
            )
        if self.with_cuts:
            kept = self.with_cuts
            text += (
                f"\n\nIn place of the input's, these cuts keep {kept['points']} points and FoM2 = {kept['fom2']:.3g}, "
                f"with a largest bias of {kept['largest_bias_sigma']:.2f}σ:\n{self.cuts_yaml().rstrip()}"
            )
        return text

    def tables(self) -> list[Table]:
        tables, rows = [], self.studies.get("probes", ())
        choices = list(dict.fromkeys(row["choice"] for row in rows))
        for key, title in (("fom1", "FoM1"), ("fom2", "FoM2"), ("fom_de", "Dark-energy figure of merit")):
            if rows and key in rows[0]:
                sets = {row["probes"]: row["signal_to_noise"] for row in rows}
                cells = [
                    [name, ratio, *(row[key] for row in rows if row["probes"] == name)] for name, ratio in sets.items()
                ]
                tables.append(Table(title, ["probes", "S/N", *choices], cells))
        if rows and self.choices:
            cells = [
                [label, "on" if each["priors"] else "off", ", ".join(each["fixed"]) or "nothing"]
                for label, each in self.choices.items()
            ]
            tables.append(Table("Choices", ["choice", "Gaussian priors", "fixed"], cells))
        shown = {
            "scale_cuts": (
                "Bias against one cut for all points",
                ["cut", "points", "largest_bias_sigma", "fom1", "fom2"],
            ),
            "tolerances": (
                f"Values that bias by less than {self.threshold:g}σ",
                ["parameter", "offset", "assumed", "lowest", "highest", "note"],
            ),
            "fits": (
                "Best fits",
                ["parameter", "fiducial", "ml", "ml_sigma", "map", "map_sigma", "map_from_ml", "note"],
            ),
            "covariance_term": (
                "A parameter-dependent covariance",
                ["parameter", "sigma", "sigma_with_term", "change"],
            ),
        }
        for study, (title, columns) in shown.items():
            if study in self.studies:
                # Each bin's own tolerance is in the saved table.
                brief = [row for row in self.studies[study] if not row.get("systematic", "").endswith("_per_bin")]
                tables.append(Table(title, columns, [[row.get(column) for column in columns] for row in brief]))
        return tables
