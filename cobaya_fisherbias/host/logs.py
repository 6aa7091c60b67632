"""Which log messages reach the user while a job builds and evaluates its many Cobaya models."""

import hashlib
import logging
import mmap
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from cobaya.log import LoggedError

from ..errors import FisherBiasError

# Our own warnings are among a result's notices, and the other two speak only of our figures.
_SILENT_PACKAGES = ("cobaya_fisherbias", "getdist", "matplotlib")
_ROUTINE = "External prior "  # Cobaya says of every one that it might not be normalised
_REMEMBERED = 4096  # distinct messages; any beyond these are shown each time


def _folder_of(package: str) -> Path:
    spec = find_spec(package)
    assert spec is not None and spec.origin is not None
    return Path(spec.origin).parent


class _EachWarningOnce(logging.StreamHandler):
    """Writes each distinct warning to standard error once. Its memory is shared with forked workers."""

    def __init__(self) -> None:
        super().__init__(sys.stderr)
        self.setLevel(logging.WARNING)
        self.setFormatter(logging.Formatter("[%(name)s] %(levelname)s: %(message)s"))
        # Anonymous memory needs no file, so a full disk cannot stop it. A race would only show a warning twice.
        self._seen = memoryview(mmap.mmap(-1, 8 * _REMEMBERED)).cast("Q")
        self._silent, self._cobaya = [_folder_of(name) for name in _SILENT_PACKAGES], _folder_of("cobaya")

    def filter(self, record: logging.LogRecord) -> bool:
        origin = Path(record.pathname)
        # Cobaya logs an error only to raise it, and whoever catches that reports it.
        is_raised = record.levelno >= logging.ERROR and origin.is_relative_to(self._cobaya)
        is_routine = origin.is_relative_to(self._cobaya) and record.getMessage().startswith(_ROUTINE)
        if is_raised or is_routine or any(origin.is_relative_to(folder) for folder in self._silent):
            return False
        return self._is_new(f"{record.name}: {record.getMessage()}")

    def _is_new(self, message: str) -> bool:
        key = int.from_bytes(hashlib.sha256(message.encode(errors="replace")).digest()[:8])
        for slot, earlier in enumerate(self._seen):
            if earlier == key:
                return False
            if earlier == 0:
                self._seen[slot] = key
                break
        return True


@contextmanager
def quietly(*, is_repeat: bool = False) -> Iterator[None]:
    """Show each distinct warning once, on standard error, and nothing else. Cobaya's errors are raised as ours.

    `is_repeat` marks work whose warnings a Cobaya run has shown already. Inside another `quietly`, that one decides.
    """
    handlers = logging.root.handlers
    if not any(isinstance(handler, _EachWarningOnce) for handler in handlers):
        logging.root.handlers = [logging.NullHandler() if is_repeat else _EachWarningOnce()]
    try:
        yield
    except LoggedError as error:
        raise FisherBiasError(str(error)) from error
    finally:
        logging.root.handlers = handlers
