"""Replacing several files of one folder, all or none."""

import fcntl
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from cobaya.output import use_portalocker

from ..errors import FisherBiasError
from ..formats.files import flush_to_disk, write_text, writing


class Staging:
    """New files wait in a hidden folder beside `base`, which one process at a time can hold.

    To install them, the earlier files move into that folder and then the new ones move out. So the two sets are never
    seen mixed, and every step is a rename that can be undone: at once after an error, or by the next run after a kill.
    """

    def __init__(self, base: Path):
        self.base, self.names = base, list[str]()
        self._hidden = base.with_name(f".{base.name}.saving")
        self._lock_file, self._work = self._hidden / "lock", self._hidden / "files"
        self._new, self._earlier = self._work / "new", self._work / "earlier"
        # It lists the new files, and exists only while they are being installed.
        self._journal = self._work / "journal"

    def __enter__(self) -> Staging:
        with writing(self.base):
            self._lock = self._acquire()
            try:
                self._clear()
                self._new.mkdir(parents=True)
                self._earlier.mkdir()
            except BaseException:
                self.__exit__()
                raise
        return self

    def __exit__(self, *exception: object) -> None:
        with suppress(OSError, FisherBiasError):  # what is left is cleared by the next run
            self._clear()
            self._lock_file.unlink()
        os.close(self._lock)
        with suppress(OSError):  # the next run may hold it already
            self._hidden.rmdir()

    def stage(self, name: str, write: Callable[[Path], Any]) -> None:
        """Call `write` with the path at which the file `name` waits."""
        with writing(self.base.with_name(name)):
            write(self._new / name)
            flush_to_disk(self._new / name)
        if name not in self.names:
            self.names.append(name)

    @contextmanager
    def installed(self, remove: Iterable[str] = ()) -> Iterator[None]:
        """Put the staged files in place and take those in `remove` away. If the block fails, all that is undone.

        The file that was staged last is the first to leave and the last to arrive, so it marks a whole set.
        """
        with writing(self.base):
            try:
                write_text(self._journal, json.dumps(self.names))
                for name in [*reversed(self.names), *remove]:
                    if os.path.lexists(path := self.base.with_name(name)):
                        path.replace(self._earlier / name)
                for name in self.names:
                    (self._new / name).replace(self.base.with_name(name))
                yield
                self._journal.unlink()
            except BaseException:
                self._undo()
                raise

    def _undo(self) -> None:
        """Reverse an unfinished installation. It can itself be interrupted and repeated."""
        if not self._journal.exists():
            return
        try:
            names = json.loads(self._journal.read_bytes())
            for name in reversed(names):
                if os.path.lexists(path := self.base.with_name(name)) and not (self._new / name).exists():
                    path.replace(self._new / name)
            for path in sorted(self._earlier.iterdir(), key=lambda path: path.name in names[-1:]):
                path.replace(self.base.with_name(path.name))
            self._journal.unlink()
        except OSError as error:
            raise FisherBiasError(
                f"Saving '{self.base}' stopped half way ({error}). The earlier files are kept in '{self._earlier}', "
                "and the next run on this prefix puts them back."
            ) from None

    def _clear(self) -> None:
        self._undo()
        if self._work.exists():
            shutil.rmtree(self._work)

    def _acquire(self) -> int:
        """An open file with the system's lock on it, which ends with the process however that ends."""
        while True:
            self._hidden.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):  # a run that was just ending has removed it
                lock = os.open(self._lock_file, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
                try:
                    self._lock_exclusively(lock)
                    if os.path.samestat(os.fstat(lock), self._lock_file.stat()):
                        return os.dup(lock)
                finally:
                    os.close(lock)

    def _lock_exclusively(self, lock: int) -> None:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FisherBiasError(
                f"Another run is writing '{self.base}' now. Wait for it to end, or choose another output prefix."
            ) from None
        except OSError as error:
            if use_portalocker() is not False:
                raise FisherBiasError(
                    f"The file system of '{self.base}' has no locks ({error.strerror}). Choose another folder, or set "
                    "COBAYA_USE_FILE_LOCKING=false and give each run a prefix of its own."
                ) from None
