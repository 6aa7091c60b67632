"""What all results share: they cannot be changed, they show as tables, and they turn into JSON."""

import html
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, ClassVar

import numpy as np

from ..arrays import Array
from ..errors import choice
from .tables import Table, runs_text


class Frozen(Mapping[str, Any]):
    """A dictionary that cannot be changed."""

    def __init__(self, items: Mapping[str, Any]):
        self._items = {key: freeze(value) for key, value in items.items()}

    def __getitem__(self, key: str) -> Any:
        return self._items[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return repr(self._items)


def freeze(value: Any) -> Any:
    """Mappings as `Frozen`, lists of floats as read-only arrays, and other lists as tuples."""
    if isinstance(value, Mapping):
        return Frozen(value)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, list | tuple):
        items = tuple(freeze(item) for item in value)
        floats = all(isinstance(item, float) for item in items)
        rows = all(isinstance(item, np.ndarray) and item.shape == items[0].shape for item in items)
        return freeze(np.array(items)) if items and (floats or rows) else items
    if isinstance(value, np.ndarray):
        value = value.copy()
        value.flags.writeable = False
    return value


def plain(value: Any) -> Any:
    """The value in JSON's types. What is not a finite number becomes None."""
    if isinstance(value, Result):
        return value.to_dict()
    if is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | list | tuple):
        return [plain(item) for item in (value.tolist() if isinstance(value, np.ndarray) else value)]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Record:
    """A dataclass whose contents are frozen too."""

    def __post_init__(self) -> None:
        for field in fields(self):
            object.__setattr__(self, field.name, freeze(getattr(self, field.name)))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{f.name}={getattr(self, f.name)!r}' for f in fields(self))})"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result(Record):
    """The answer of one command. `notices` are remarks on the input."""

    kind: ClassVar[str]
    notices: Sequence[str] = ()

    @property
    def succeeded(self) -> bool:
        """False for a result that is worth showing and still is no answer, such as a fit that has not converged."""
        return True

    def headline(self) -> str:
        """The answer in a sentence or two."""
        raise NotImplementedError

    def tables(self) -> list[Table]:
        """The details."""
        raise NotImplementedError

    def footnotes(self) -> list[str]:
        """What follows the tables, on how the answer was made."""
        return []

    def to_dict(self) -> dict[str, Any]:
        """Everything, in JSON's types."""
        return {field.name: plain(getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Result:
        """The inverse of `to_dict`."""
        return cls(**saved)

    def __repr__(self) -> str:
        notes = [*self.footnotes(), *(f"Note: {notice}" for notice in self.notices)]
        return "\n\n".join(
            [self.headline(), *(table.text() for table in self.tables()), *["\n".join(notes)] * bool(notes)]
        )

    def _repr_html_(self) -> str:
        paragraphs = [f"<p>{html.escape(text)}</p>" for text in (self.headline(), *self.footnotes(), *self.notices)]
        return "\n".join([paragraphs[0], *(table.html() for table in self.tables()), *paragraphs[1:]])


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GaussianResult(Result):
    """`covariance` holds `names` and `matrix`, for the `sampled` parameters and then the derived ones.

    `camb_check` says what exact CAMB showed of the surrogate, and is None if there was none. Its `runs` changed the
    errors by up to the share `error_change`, and the values by `shift_change` σ. `error_left` and `shift_left` are the
    estimates of what remains, and it has `passed` if those are negligible.
    """

    sigma: Mapping[str, float]
    covariance: Mapping[str, Any]
    sampled: Sequence[str]
    bounds: Mapping[str, Any]
    labels: Mapping[str, str]
    camb_check: Mapping[str, Any] | None = None

    def footnotes(self) -> list[str]:
        if not (check := self.camb_check):
            return []
        text = (
            f"Checked against {runs_text(check['runs'])}, which changed the errors by up to "
            f"{check['error_change']:.1%} and the values by {check['shift_change']:.2f}σ. About "
            f"{check['error_left']:.1%} and {check['shift_left']:.2f}σ are left."
        )
        return [text if check["passed"] else f"{text} That is more than usual: compare with --exact."]

    @property
    def centre(self) -> Mapping[str, float]:
        """Where the Gaussian peaks."""
        raise NotImplementedError

    @property
    def stopped(self) -> Sequence[str]:
        """The parameters that an edge of the prior stops, which have a limit and no error."""
        return ()

    def marginal(self, names: Sequence[str]) -> Array:
        """The covariance of these parameters, with all others marginalised."""
        known = list(self.covariance["names"])
        index = [known.index(choice(name, known, "parameter")) for name in names]
        return self.covariance["matrix"][np.ix_(index, index)]

    def to_getdist(self, names: Sequence[str] | None = None) -> Any:
        """A GetDist `GaussianND` in these independent parameters, by default the sampled ones."""
        from getdist.gaussian_mixtures import GaussianND

        from ..inference.fisher import change_basis
        from .labels import latex_label

        names = list(names or self.sampled)
        change_basis(covariance := self.marginal(names), names)
        labels = [latex_label(name, self.labels) for name in names]
        return GaussianND(
            [self.centre[name] for name in names], covariance, names=names, labels=labels, label=self.kind
        )
