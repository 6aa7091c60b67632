"""The array type used in annotations, and the way from named values to its rows."""

from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]

_LARGEST_REUSED = 30_000_000  # bytes; glibc's own limit is 32 MiB


def keep_freed_memory() -> None:
    """Make the allocator reuse a batch's temporary arrays, which saves some 50 page faults for each cosmology.

    glibc gives freed blocks back to the system until it has once seen a larger one freed. Elsewhere this does nothing.
    """
    np.empty(_LARGEST_REUSED, np.uint8)


def values_of(names: Sequence[str]) -> Callable[[Mapping[str, Any]], tuple]:
    """A quick function from a mapping to its values under these names. It runs once for each point of a batch."""
    return itemgetter(*names) if len(names) > 1 else lambda values: tuple(values[name] for name in names)


def read_only(array: Array) -> Array:
    """The same array, locked. For those that are shared, and that a user's code gets to see."""
    array.flags.writeable = False
    return array
