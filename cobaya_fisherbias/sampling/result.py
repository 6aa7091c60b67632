"""The result of `sample`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError, choice
from ..output.result import GaussianResult, plain
from ..output.tables import Table, cell_text, runs_text, with_error


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Samples(GaussianResult):
    """A posterior's `mean` and `sigma` by name, and the `interval` that holds its central 95%.

    `ln_evidence` ± `ln_evidence_error` is under the normalised prior. `camb_check` holds the number of exact `runs`,
    and the rms error in χ² at the last fresh ones, `scatter`. `rejected_share` is that of the space explored in which
    the theory or a likelihood failed.

    `points` (rows, names) and `weights` are the chain, in the order of `mean`. They are saved beside the JSON, and not
    in it.
    """

    kind = "sample"
    mean: Mapping[str, float]
    interval: Mapping[str, Sequence[float]]
    ln_evidence: float
    ln_evidence_error: float
    effective_samples: float
    evaluations: int
    rejected_share: float
    guided: bool
    points: Array | None = None
    weights: Array | None = None

    @property
    def centre(self) -> Mapping[str, float]:
        return self.mean

    def to_dict(self) -> dict[str, Any]:
        summary = {name: value for name, value in vars(self).items() if name not in ("points", "weights")}
        return plain(summary)

    def to_getdist(self, names: Sequence[str] | None = None) -> Any:
        """GetDist's `MCSamples` of these parameters, by default all that vary, with the priors' bounds."""
        from ..output.labels import latex_label
        from ..output.triangle import samples_for_getdist

        if self.points is None:
            raise FisherBiasError(
                "The JSON of a sample holds no points. They are beside it: getdist.loadMCSamples('PREFIX.sample')."
            )
        known = list(self.mean)
        names = [choice(name, known, "parameter") for name in names or [n for n in known if self.sigma[n] > 0]]
        return samples_for_getdist(
            np.array(self.points[:, [known.index(name) for name in names]]),
            np.array(self.weights),
            names,
            labels=[latex_label(name, self.labels) for name in names],
            ranges={name: list(self.bounds[name]) for name in names if name in self.bounds},
        )

    def headline(self) -> str:
        return (
            f"Posterior of {len(self.sampled)} parameters, from {self.effective_samples:.0f} effective samples. "
            f"ln Z = {with_error(self.ln_evidence, self.ln_evidence_error)}."
        )

    def tables(self) -> list[Table]:
        rows = [
            [name, with_error(mean, self.sigma[name]), " to ".join(map(cell_text, self.interval[name]))]
            for name, mean in self.mean.items()
        ]
        return [Table("Posterior", ["parameter", "mean", "central 95%"], rows)]

    def footnotes(self) -> list[str]:
        notes = []
        if check := self.camb_check:
            notes.append(
                f"Checked against {runs_text(check['runs'])}. At fresh ones from the posterior, χ² was off by "
                f"{check['scatter']:.3f} (rms)."
            )
        if self.rejected_share > 0:
            notes.append(f"The theory or a likelihood rejected {100 * self.rejected_share:.2g}% of the space explored.")
        return notes
