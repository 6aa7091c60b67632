"""Writing files so that an interruption never damages an earlier one."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import FisherBiasError


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report a failure of the file system as one to write `path`, whichever file aside it happened to."""
    try:
        yield
    except (OSError, FisherBiasError) as error:
        cause = error if isinstance(error, OSError) else error.__cause__
        if not isinstance(cause, OSError):
            raise
        raise FisherBiasError(
            f"Could not write '{path}': {cause.strerror or cause}. Earlier results are intact."
        ) from cause


def flush_to_disk(path: Path) -> None:
    """A network file system may report a full disk only now."""
    with path.open("rb") as stream:
        os.fsync(stream.fileno())


@contextmanager
def written_aside(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which replaces `path` once it is complete."""
    aside = path.with_name(f".{secrets.token_hex(4)}.{path.name}")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield aside
            flush_to_disk(aside)
            aside.replace(path)
        finally:
            aside.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text aside, then rename."""
    with written_aside(path) as aside:
        aside.write_text(text, encoding="utf-8")


def same_file(path: Path, others: Iterable[Path]) -> Path | None:
    """The one of `others` that is the existing file `path`, under any spelling or link."""
    if not os.path.exists(path):
        return None
    return next((other for other in others if os.path.exists(other) and path.samefile(other)), None)


def require_replaceable(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse to put a file in the place of an input, a folder or a device. No option overrides this."""
    if source := same_file(path, inputs):
        spelling = "" if source == path else f" ('{source}')"
        raise FisherBiasError(
            f"'{path}' is an input of this run{spelling}, and is never overwritten. Choose another name or prefix."
        )
    if os.path.exists(path) and not path.is_file():
        raise FisherBiasError(f"'{path}' exists and is not a regular file. Choose another name or prefix.")
