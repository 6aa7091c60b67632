"""Small files that are kept inside an HDF5 checkpoint."""

from collections.abc import Mapping
from io import BytesIO
from pathlib import Path

import h5py
import numpy as np

_GROUP = "fisherbias_notes"


def add_notes(checkpoint: BytesIO, notes: Mapping[str, bytes]) -> None:
    """Add these notes, by name, to a checkpoint in memory."""
    with h5py.File(checkpoint, "r+") as file:
        file.require_group(_GROUP).update({name: np.frombuffer(note, np.uint8) for name, note in notes.items()})


def read_notes(checkpoint: Path) -> dict[str, bytes]:
    """The notes of a checkpoint; none if it is missing or damaged."""
    try:
        with h5py.File(checkpoint) as file:
            return {name: note[()].tobytes() for name, note in file[_GROUP].items()}
    except OSError, KeyError:
        return {}
