"""The array type used in annotations, and the way from named values to its rows."""

from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]


def values_of(names: Sequence[str]) -> Callable[[Mapping[str, Any]], tuple]:
    """A quick function from a mapping to its values under these names. It runs once for each point of a batch."""
    return itemgetter(*names) if len(names) > 1 else lambda values: tuple(values[name] for name in names)


def read_only(array: Array) -> Array:
    """The same array, locked. For those that are shared, and that a user's code gets to see."""
    array.flags.writeable = False
    return array
