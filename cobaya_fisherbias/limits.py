"""Sizes past which input is refused, before anything is allocated. All lie well above any planned survey."""

import os
import resource
from collections.abc import Iterator
from contextlib import contextmanager

from .errors import FisherBiasError

LIMITS = {
    "tomographic bins": 64,
    "scale bins": 1000,
    "data points": 100_000,
    "data points with a dense covariance": 20_000,
    "sampled parameters": 500,
}
_LESS_MEMORY = "Use fewer points, with wider bins or `cuts`, or give the run more memory."


def check_limit(what: str, size: int, where: str) -> None:
    """Refuse `size` if it exceeds the limit on `what`."""
    if size > LIMITS[what]:
        raise FisherBiasError(f"{where}: {size} {what}, but the limit is {LIMITS[what]}. Use fewer.")


def check_memory(n_numbers: float, where: str) -> None:
    """Refuse to hold `n_numbers` floats if they exceed the machine's memory, or the cap on this process."""
    allowed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    cap = resource.getrlimit(resource.RLIMIT_AS)[0]
    if cap != resource.RLIM_INFINITY:
        allowed = min(allowed, cap)
    if (needed := 8 * n_numbers) > allowed:
        raise FisherBiasError(
            f"{where} needs {needed / 1e9:.1f} GB of memory, but the limit is {allowed / 1e9:.1f} GB. {_LESS_MEMORY}"
        )


@contextmanager
def within_memory(where: str) -> Iterator[None]:
    """Turn a failed allocation into a refusal."""
    try:
        yield
    except MemoryError as error:
        raise FisherBiasError(f"{where} does not fit in memory. {_LESS_MEMORY}") from error
