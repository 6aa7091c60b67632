"""What the options of `TwoPoint` ask of the reader of a data file."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from ..survey.redshifts import RedshiftBin


@dataclass(frozen=True, eq=False)
class Request:
    """How to read a data file.

    `nz` replaces the file's bins, by `source` and `lens`. Empty `statistics` mean all that are modelled. `windows` is
    `average`, `as_given` or None. `ggl_exclude` holds (lens, source) pairs, counted from 0. A file that only supplies
    another vector needs neither its n(z) nor its covariance.
    """

    nz: Mapping[str, tuple[RedshiftBin, ...]] = field(default_factory=dict)
    statistics: tuple[str, ...] = ()
    windows: str | None = None
    ggl_exclude: Collection[tuple[int, int]] = ()
    with_nz: bool = True
    with_covariance: bool = True
