"""Work spread over local cores or MPI ranks.

Local workers are forked, so each starts with the model already built and nothing is sent but the points. Under
MPI every rank runs the same program, holds the same model, and takes its share of each job.
"""

import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol

from cobaya import mpi
from threadpoolctl import ThreadpoolController

from .errors import FisherBiasError
from .progress import progress

_WAIT = 1.0  # seconds between signs of life while the workers are busy
# The function that a pool's workers hold. They inherit it when they are forked.
_RESIDENT: ContextVar[Callable[[Any], Any]] = ContextVar("resident")
# True inside a job, which must not start workers of its own.
_ALONE = ContextVar("alone", default=False)


class Pool(Protocol):
    """A caller's own workers, such as `multiprocessing.Pool` or an executor of `concurrent.futures`."""

    def map(self, function: Callable[[Any], Any], items: Iterable[Any], /) -> Iterable[Any]: ...


def checked_pool(pool: Any) -> Pool | None:
    """`pool`, if it can be used."""
    if pool is not None and not callable(getattr(pool, "map", None)):
        raise FisherBiasError(f"pool: got {pool!r}, expected an object with a `map`, such as multiprocessing.Pool(4).")
    if pool is not None and mpi.more_than_one_process():
        raise FisherBiasError("pool: under MPI the ranks share the work already. Leave the pool out.")
    return pool


def worker_count() -> int:
    """The MPI ranks if there are several; otherwise FISHERBIAS_WORKERS, or the cores that this process may use."""
    if _ALONE.get() or multiprocessing.current_process().daemon:
        return 1
    if mpi.more_than_one_process():
        return mpi.size()
    if (given := os.environ.get("FISHERBIAS_WORKERS")) is None:
        return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    if not given.isdigit() or not int(given):
        raise FisherBiasError(f"FISHERBIAS_WORKERS is {given!r}, expected a whole number of 1 or more.")
    return int(given)


def is_collective() -> bool:
    """Whether `parallel_map` is now a call that all MPI ranks must make together, with the same items."""
    return mpi.more_than_one_process() and not _ALONE.get()


@contextmanager
def single_threaded_algebra() -> Iterator[None]:
    """Our matrices are small: BLAS threads would only spin on the cores that the workers need."""
    with ThreadpoolController().limit(limits=1, user_api="blas"):
        yield


@contextmanager
def alone() -> Iterator[None]:
    """For work that only this process does, without forked workers or the other MPI ranks."""
    token = _ALONE.set(True)
    try:
        yield
    finally:
        _ALONE.reset(token)


def call_resident(item: Any) -> Any:
    """The function that the workers were started with."""
    return _RESIDENT.get()(item)


def _start_worker(threads: ThreadpoolController) -> None:
    _ALONE.set(True)
    # A forked process has lost its parent's OpenMP threads, and would wait for them forever.
    threads.limit(limits=1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def exit_with_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()


def _in_turn(function: Callable[[Any], Any], items: Sequence[Any], label: str | None) -> list[Any]:
    results = []
    with progress(label, len(items)) as bar:
        for item in items:
            results.append(function(item))
            bar.update()
    return results


class Workers:
    """A pool that holds `resident`, reached through `call_resident`. Under MPI, only the first rank may call `map`,
    while the others `serve`.
    """

    def __init__(self, resident: Callable[[Any], Any], most: int | None = None):
        self._function = resident
        self._executor: ProcessPoolExecutor | None = None
        self._over_mpi = is_collective()
        self.size = worker_count() if self._over_mpi else min(worker_count(), most or sys.maxsize)

    def __enter__(self) -> Workers:
        self._token = _RESIDENT.set(self._function)
        if self.size > 1 and not self._over_mpi:
            context = multiprocessing.get_context("fork")
            self._executor = ProcessPoolExecutor(self.size, context, _start_worker, (ThreadpoolController(),))
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                self._executor.submit(int).result()
        return self

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        _RESIDENT.reset(self._token)
        if self._executor:
            if error is not None:
                self._executor.kill_workers()
            self._executor.shutdown(cancel_futures=True)
        elif self._over_mpi and mpi.is_main_process():
            mpi.get_mpi_comm().bcast(None)

    def map(self, function: Callable[[Any], Any], items: Iterable[Any], label: str | None = None) -> list[Any]:
        """`function` of each item, in order. It must be importable by name."""
        items = list(items)
        if self._over_mpi:
            return self._share(mpi.get_mpi_comm().bcast((function, items)), label)
        if self._executor is None:
            return _in_turn(function, items, label)
        results = []
        try:
            futures = [self._executor.submit(function, item) for item in items]
            with progress(label, len(items)) as bar:
                for future in futures:
                    while wait([future], _WAIT).not_done:
                        bar.update(0)
                    results.append(future.result())
                    bar.update()
        except BrokenProcessPool as error:
            raise FisherBiasError(
                "A worker process died, most likely for lack of memory. Use fewer, as in FISHERBIAS_WORKERS=2."
            ) from error
        return results

    def serve(self) -> list[Any]:
        """Take part in the first rank's jobs until it closes the pool; returns the last job's results."""
        results: list[Any] = []
        while job := mpi.get_mpi_comm().bcast(None):
            results = self._share(job)
        return results

    def _share(self, job: tuple[Callable[[Any], Any], list[Any]], label: str | None = None) -> list[Any]:
        function, items = job
        try:
            with alone():
                mine: Any = _in_turn(function, items[mpi.rank() :: self.size], label)
        except Exception as error:
            mine = FisherBiasError(f"MPI rank {mpi.rank()}: {error}")
        shares = mpi.get_mpi_comm().allgather(mine)
        if failures := [share for share in shares if isinstance(share, Exception)]:
            raise failures[0]
        return [shares[index % self.size][index // self.size] for index in range(len(items))]


def parallel_map(function: Callable[[Any], Any], items: Sequence[Any], label: str | None = None) -> list[Any]:
    """Any `function` of each item, on all cores. Under MPI every rank must call it, and every rank gets the results."""
    if len(items) < 2:
        return _in_turn(function, items, label)
    with Workers(lambda index: function(items[index]), most=len(items)) as workers:
        if _ALONE.get() or mpi.is_main_process():
            return workers.map(call_resident, range(len(items)), label)
        return workers.serve()


def side_by_side(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """`parallel_map` of a few long jobs, unless they would leave cores idle that each could use by itself."""
    if len(items) < worker_count():
        return _in_turn(function, items, None)
    return parallel_map(function, items)
