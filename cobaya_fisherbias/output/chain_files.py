"""The files of a Nautilus chain under Cobaya's prefix. A finished chain stays until its successor is finished."""

import hashlib
import io
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from cobaya import mpi
from cobaya.collection import SampleCollection
from cobaya.output import Output
from cobaya.yaml import yaml_dump

from ..formats.checkpoint_notes import add_notes, read_notes
from ..formats.files import require_replaceable, written_aside
from ..formats.input_files import files_of_model
from ..host.run_infos import INFO_FILES, divert_infos, file_of, is_diverted, read_infos
from .collection import write_collection
from .staging import Staging

_SAMPLES, _EVIDENCE, _CHECKPOINT = "1.txt", "logZ", "nautilus.hdf5"
_SAMPLES_HASH = "samples_sha256"


class ChainFiles:
    """PREFIX.1.txt, PREFIX.logZ, PREFIX.nautilus.hdf5 and Cobaya's info files.

    The checkpoint holds a copy of the info files, because `--force` deletes them before any of our code runs.
    """

    def __init__(self, output: Output):
        self._output = output
        self._samples, self._final = file_of(output, _SAMPLES), file_of(output, _CHECKPOINT)
        # The checkpoint of a run that is to replace a finished chain.
        self._pending = self._final.with_name(f".{self._final.stem}.unfinished.hdf5")

    @property
    def checkpoint(self) -> Path:
        """Where this run saves its state."""
        return self._pending if is_diverted(self._output) else self._final

    @property
    def resume_from(self) -> Path | None:
        """The checkpoint that this run continues."""
        latest = next((path for path in (self.checkpoint, self._final) if path.exists()), None)
        return latest if self._output.is_resuming() else None

    def restore_infos(self) -> None:
        """Put back the info files that `--force` has deleted, if the checkpoint has those of these very samples."""
        notes = read_notes(self._final)
        if not self._output.force or not self._samples.is_file() or notes.get(_SAMPLES_HASH) != _hash(self._samples):
            return
        for ending in INFO_FILES.keys() & notes.keys():
            with written_aside(file_of(self._output, ending)) as aside:
                aside.write_bytes(notes[ending])

    def protect(self, info: Mapping[str, Any]) -> None:
        """Before a new run of the input `info`: keep Cobaya from touching a finished chain."""
        output, earlier = self._output, None
        if mpi.is_main_process():
            self.restore_infos()
            is_whole = output.find_collections() and Path(output.file_updated).is_file()
            if output.force or not is_whole:
                self._pending.unlink(missing_ok=True)
            if is_whole:
                earlier = (read_notes(self._pending) or read_infos(output)) if output.is_resuming() else {}
        if (earlier := mpi.share_mpi(earlier)) is not None:
            divert_infos(output, earlier)
        inputs = files_of_model(info)
        for path in (*map(Path, output.find_collections()), file_of(output, _EVIDENCE), self._final):
            require_replaceable(path, inputs)

    def save(self, collection: SampleCollection, summary: Mapping[str, float]) -> None:
        """Replace the earlier chain's files, all or none."""
        output, infos = self._output, read_infos(self._output)
        earlier = [*map(Path, output.find_collections()), *(file_of(output, ending) for ending in INFO_FILES)]
        hashes = {}

        def write_samples(path: Path) -> None:
            write_collection(path, collection)
            hashes[_SAMPLES_HASH] = _hash(path)

        def write_checkpoint(path: Path) -> None:
            image = io.BytesIO(self.checkpoint.read_bytes())
            add_notes(image, hashes)
            path.write_bytes(image.getbuffer())

        with Staging(file_of(output, "nautilus")) as staging:
            for ending, content in infos.items():
                staging.stage(file_of(output, ending).name, partial(Path.write_bytes, data=content))
            staging.stage(self._samples.name, write_samples)
            staging.stage(self._final.name, write_checkpoint)
            staging.stage(file_of(output, _EVIDENCE).name, partial(Path.write_text, data=yaml_dump(summary)))
            with staging.installed(remove=[path.name for path in (*earlier, self._pending)]):
                pass


def _hash(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()
