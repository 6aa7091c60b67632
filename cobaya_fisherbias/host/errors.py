"""Our errors, in the form that stops a Cobaya run without a traceback."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

from cobaya import mpi
from cobaya.log import LoggedError, exception_handler

from ..errors import FisherBiasError


class InputError(LoggedError, FisherBiasError):
    """Cobaya would turn any exception but a `LoggedError` into a silent zero likelihood."""


def _without_traceback(kind: Any, error: BaseException, trace: Any) -> None:
    """`cobaya-run` prints a traceback even for errors whose message is in its log already."""
    if not isinstance(error, InputError):
        exception_handler(kind, error, trace)
    elif not mpi.time_out_barrier():
        mpi.abort_if_mpi()


def stops_run(method: Callable[..., Any]) -> Callable[..., Any]:
    """Log a component's `FisherBiasError`, and stop the run."""

    @wraps(method)
    def guarded(self: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return method(self, *args, **kwargs)
        except FisherBiasError as error:
            if sys.excepthook is exception_handler:
                sys.excepthook = _without_traceback
            raise InputError(self.log, "%s", error) from None

    return guarded
