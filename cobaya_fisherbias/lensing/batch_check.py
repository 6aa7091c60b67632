"""The check that a user's effects treat the points of a batch apart."""

from collections.abc import Callable, Sequence

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError
from ..parameters import Parameter
from .effect import EffectError

_NUDGE = 0.3  # of a parameter's typical change: enough to switch its effect on
_SAME = 1e-6  # a batch and single points differ by rounding, which sums over multipoles raise to 1e-10


def check_batches(
    vectors: Callable[[Array], Array], point: Array, columns: Sequence[int], records: Sequence[Parameter], names: str
) -> None:
    """Refuse the effects called `names` if `vectors` of a batch near `point` are not those of its points one by one.

    `columns` are the places of the parameters to vary, and `records` what is known of each.
    """
    nudges = np.zeros(len(point))
    for column, record in zip(columns, records, strict=True):
        down, up = record.changes(point[column])
        nudges[column] = _NUDGE * min(record.size(point[column]), max(up, -down)) * (1 if up >= -down else -1)
    # Two points differ in all values, and two more in the first or the last alone, as those of a derivative do.
    batch = point + nudges * np.array([1, 0.5, 1, 1])[:, None]
    batch[2, columns[0]], batch[3, columns[-1]] = batch[1, columns[0]], batch[1, columns[-1]]
    try:
        together, apart = vectors(batch), np.vstack([vectors(row[None]) for row in batch])
    except EffectError:
        raise
    except FisherBiasError:
        return  # the model refuses these values, which says nothing of its batches
    if not np.allclose(together, apart, rtol=_SAME, atol=0, equal_nan=True):
        raise EffectError(
            f"With {names}, a point gets another model in a batch than alone. Each row of an effect's arrays is a "
            "point of its own: sum with `axis=1`, pick bins by `bins.number` and not by index, and keep no state."
        )
