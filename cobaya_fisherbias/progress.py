"""Progress on standard error: a bar on a terminal, and elsewhere a plain line now and then.

Only labels and counts are shown, never a parameter's value, so a blind analysis may show them too.
"""

import multiprocessing
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from time import monotonic

from cobaya import mpi
from tqdm import tqdm

# In seconds: soon enough that nobody takes the silence for a hang, and seldom enough for a batch job's log.
_INTERVAL = 15.0
# A bar for anything quicker would only flicker.
_BAR_DELAY = 0.5


@dataclass(eq=False)
class Progress:
    """One step of the work, which has done `n` of `total` items. A step without a `label` only shows signs of life."""

    label: str | None
    total: int | None
    reporter: Reporter
    bar: tqdm | None = None
    n: int = 0

    def update(self, n: int = 1) -> None:
        """Count `n` more items as done; 0 says that the work goes on."""
        self.n += n
        if self.bar is not None:
            self.bar.update(n)
        self.reporter.report_if_due()

    def __str__(self) -> str:
        return f"{self.label} {self.n}" + (f"/{self.total}" if self.total else "")


class Reporter:
    """Times a stretch of work across all its steps, since a long job may be made of short ones.

    A stretch ends when no step has been open for `interval`. `clock` gives the time, and both are in seconds.
    """

    def __init__(self, clock: Callable[[], float] = monotonic, interval: float = _INTERVAL):
        self._clock, self._interval = clock, interval
        self._open: list[Progress] = []
        self._started = self._reported = self._last_closed = -float("inf")

    @contextmanager
    def step(self, label: str | None, total: int | None) -> Iterator[Progress]:
        """A step, which may lie within another."""
        now = self._clock()
        if not self._open and now - self._last_closed > self._interval:
            self._started = self._reported = now
        step = Progress(label, total, self)
        if label and _is_main_process() and _on_terminal():
            is_long = now - self._started > self._interval
            step.bar = tqdm(desc=label, total=total, leave=False, delay=0 if is_long else _BAR_DELAY)
        self._open.append(step)
        try:
            yield step
        finally:
            self._open.remove(step)
            self._last_closed = self._clock()
            if step.bar is not None:
                step.bar.close()

    def report_if_due(self) -> None:
        """Write one line on the open steps, if the last one is older than the interval and no bar can be shown."""
        now = self._clock()
        if now - self._reported < self._interval:
            return
        self._reported = now
        if _is_main_process() and not _on_terminal():
            steps = ", ".join(str(step) for step in self._open if step.label) or "Working"
            elapsed = timedelta(seconds=round(now - self._started))
            # A log that can no longer be written is no reason to lose the work.
            with suppress(OSError):
                print(f"fisherbias: {steps} ({elapsed} elapsed)", file=sys.stderr, flush=True)


def _is_main_process() -> bool:
    return multiprocessing.parent_process() is None and mpi.is_main_process()


def _on_terminal() -> bool:
    return sys.stderr.isatty()


# There is one standard error, so all steps of a thread share one throttle for it.
_REPORTER: ContextVar[Reporter | None] = ContextVar("reporter", default=None)


@contextmanager
def reporting_to(reporter: Reporter) -> Iterator[None]:
    """Send the progress of the work inside the block to this reporter."""
    token = _REPORTER.set(reporter)
    try:
        yield
    finally:
        _REPORTER.reset(token)


def progress(label: str | None, total: int | None = None) -> AbstractContextManager[Progress]:
    """A step of `total` items, if that is known, to `update` as they are done."""
    if (reporter := _REPORTER.get()) is None:
        _REPORTER.set(reporter := Reporter())
    return reporter.step(label, total)
