"""A two-point data set, whatever file or survey description it came from."""

from dataclasses import dataclass, field, replace

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError
from ..limits import check_limit
from .covariance import Covariance
from .layout import Layout
from .redshifts import RedshiftBin


@dataclass(frozen=True, eq=False)
class Extension:
    """A statistic as a 2pt FITS file stores it, which is how CosmoSIS's cuts name its points.

    `rows` are their places in the data set, and are empty if it is not in use. `pairs`, shape (rows, 2), are their
    bins, counted from 1 in the file's order. `angles` are in the file's unit.
    """

    name: str
    rows: Array
    pairs: Array
    angles: Array

    @classmethod
    def unused(cls, name: str) -> Extension:
        """One that has no points in the data set."""
        return cls(name, np.empty(0, int), np.empty((0, 2), int), np.empty(0))


@dataclass(frozen=True, eq=False)
class Dataset:
    """Points, redshift bins and, unless they are still to be computed, values and covariance parts.

    `origin` names the file in messages; `notices` tell what was set aside in reading it. `extensions` are those of a
    2pt FITS file, until points are cut.
    """

    origin: str
    layout: Layout
    sources: tuple[RedshiftBin, ...]
    lenses: tuple[RedshiftBin, ...]
    data: Array | None = None
    covariance: dict[str, Covariance] = field(default_factory=dict)
    notices: tuple[str, ...] = ()
    extensions: tuple[Extension, ...] = ()

    def __post_init__(self) -> None:
        check_limit("tomographic bins", max(len(self.sources), len(self.lenses)), self.origin)
        for name, part in self.covariance.items():
            if len(part) != len(self.layout):
                raise FisherBiasError(
                    f"{self.origin}: the {name} covariance has {len(part)} rows, but there are "
                    f"{len(self.layout)} data points. The two sizes must agree."
                )

    @property
    def samples(self) -> dict[str, tuple[RedshiftBin, ...]]:
        """The redshift bins of each kind of tracer."""
        return {"source": self.sources, "lens": self.lenses}

    def select(self, keep: Array) -> Dataset:
        """The points where the mask `keep` is true."""
        if not keep.any():
            raise FisherBiasError(
                f"{self.origin}: the probes, mask and cuts leave none of its {len(keep)} points. Loosen them."
            )
        return replace(
            self,
            layout=self.layout.select(keep),
            data=None if self.data is None else self.data[keep],
            covariance={name: part.select(keep) for name, part in self.covariance.items()},
            extensions=(),
        )

    def check(self) -> None:
        """Refuse values that are not numbers, and points whose bins have no n(z)."""
        layout = self.layout
        if self.data is not None and not np.isfinite(self.data).all():
            label = layout.label(int(np.argmin(np.isfinite(self.data))))
            raise FisherBiasError(f"{self.origin}: {label} is NaN or infinite. Cut that point or mend the file.")
        for kind, bins in self.samples.items():
            missing = (layout.kinds == kind) & ((layout.bins < 0) | (layout.bins >= len(bins)))
            if missing.any():
                index, side = np.argwhere(missing)[0].tolist()
                raise FisherBiasError(
                    f"{self.origin}: there is no n(z) for {kind} bin {layout.bins[index, side] + 1}, which "
                    f"{layout.label(index)} needs. Name it with `nz: {{{kind}: FILE}}`."
                )
