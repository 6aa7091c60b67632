"""The files that one run saves under a prefix. They replace those of the earlier run together, or not at all."""

import logging
import os
import re
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import FisherBiasError
from ..formats.files import require_replaceable, same_file
from .records import load_result, read_record, record_text
from .result import GaussianResult, Result
from .staging import Staging

__all__ = ["SAVED_LOG", "Output", "load_result"]

# Gets a debug message for each file that is saved, with its path as the only argument.
SAVED_LOG = logging.getLogger("cobaya_fisherbias.saved")

type Writer = Callable[[Path], Any]

_FORCE = "overwrite it with --force (`force: true` in an input file or a component's options)"
_STUDIES = (
    "probes|bins|scales|non_gaussian|prior_widths|prior_correlations|scale_cuts|tolerances|fits|log_posterior"
    "|covariance_term"
)
_FIGURES, _PANELS = "vector|covariance|fisher|corner", "source|lens|photo_z|lens_photo_z|shear_calibration"
# What follows PREFIX.STEM in each command's files. It tells them from the user's own where no record lists them.
_USUAL_SUFFIXES = {
    "predict": r"png|fits",
    "forecast": r"covmat|png",
    "fit": r"covmat|png|(input|updated)\.yaml",
    "explain": r"md|tex|png|ranking\.png",
    "validate": r"txt|paramnames|properties\.ini|png|scan\.png",
    "explore": rf"({_STUDIES})\.csv|cuts\.yaml|({_STUDIES}|{_FIGURES})(\.({_PANELS}))?\.pdf",
}
# `BestFit` shares these names with Cobaya's `minimize`, which alone also writes each without the ".txt".
_MINIMA = ("minimum.txt", "bestfit.txt")


class Output:
    """The files PREFIX.STEM.*, or none without a prefix. Use it in a `with` block: they appear if that ends well.

    `fingerprint` identifies the inputs. Earlier files from other inputs stop the run before it starts, unless `force`
    is set. The files in `inputs` are never replaced or removed. Without `writes`, as on all MPI ranks but the first,
    nothing is done.
    """

    def __init__(
        self,
        prefix: str | Path | None,
        stem: str,
        fingerprint: Callable[[], str],
        *,
        force: bool,
        inputs: Iterable[Path] = (),
        writes: bool = True,
    ):
        self.base = self.base_of(prefix, stem) if prefix else None
        self._stem, self._fingerprint, self._inputs = stem, fingerprint() if prefix else "", list(inputs)
        self._force, self._writes = force, writes
        self._lead = self.base.name.removesuffix(stem) if self.base else ""  # "PREFIX.", without its folder
        self._held = ExitStack()
        self._staging: Staging | None = None
        self._elsewhere: dict[Path, Staging] = {}
        self._earlier: list[Path] = []
        self._result: Result | None = None

    def __enter__(self) -> Output:
        if self.base and self._writes:
            with ExitStack() as held:
                self._staging = held.enter_context(Staging(self.base))
                self._check_earlier_run()
                self._held = held.pop_all()
        return self

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        with self._held:
            if kind is None:
                self._commit()

    @staticmethod
    def base_of(prefix: str | Path, stem: str) -> Path:
        """PREFIX.STEM, or STEM inside a prefix that can only be a folder: it ends in a slash, or is . or .."""
        is_folder = os.path.basename(prefix) in ("", os.curdir, os.pardir)
        return Path(f"{prefix}{'/' if is_folder else '.'}{stem}").expanduser()

    def path(self, suffix: str) -> Path:
        """The file with this suffix."""
        return self._under_prefix(f"{self._stem}.{suffix}")

    def save(self, suffix: str, write: Writer) -> None:
        """Call `write` with a path aside, which becomes PREFIX.STEM.SUFFIX."""
        if self._staging:
            self._stage(self.path(suffix), write)

    def save_text(self, suffix: str, text: str) -> None:
        self.save(suffix, lambda path: path.write_text(text, encoding="utf-8"))

    def save_result(self, result: Result) -> None:
        """The JSON file and, for a Gaussian result, a `.covmat` that Cobaya's `mcmc` reads."""
        self._result = result
        if isinstance(result, GaussianResult):
            matrix = result.marginal(result.sampled)
            self.save("covmat", lambda path: np.savetxt(path, (matrix + matrix.T) / 2, header=" ".join(result.sampled)))

    def reserve(self, path: Path) -> None:
        """Find out before the work whether `path`, under the prefix, may be written."""
        if not self._staging:
            return
        require_replaceable(path, self._inputs)
        if os.path.lexists(path) and not self._force and path not in self._earlier:
            raise FisherBiasError(
                f"'{path}' exists, and no record of a run lists it. Choose another output prefix, or {_FORCE}."
            )

    def reserve_elsewhere(self, path: Path, *, overwrite: bool) -> None:
        """Let `save_as` write a file that the user has named, which is not the prefix's to overwrite or remove."""
        if not self._writes:
            return
        require_replaceable(path, self._inputs)
        self._elsewhere[path] = self._held.enter_context(Staging(path))
        if os.path.lexists(path) and not overwrite:
            raise FisherBiasError(f"'{path}' exists already. Choose another name, or overwrite it with --force.")

    def save_as(self, path: Path, write: Writer) -> None:
        """Like `save`, for any file under the prefix, or one that was reserved elsewhere."""
        if path in self._elsewhere:
            self._elsewhere[path].stage(path.name, write)
        else:
            self._stage(path, write)

    def _stage(self, path: Path, write: Writer) -> None:
        if self._staging:
            self.reserve(path)
            self._staging.stage(path.name, write)

    def _under_prefix(self, ending: str) -> Path:
        assert self.base is not None
        return self.base.with_name(self._lead + ending)

    def _check_earlier_run(self) -> None:
        record_file = self.path("json")
        self._record = read_record(record_file)
        self._earlier = self._earlier_files()
        require_replaceable(record_file, self._inputs)
        if self._force or self._record.fingerprint == self._fingerprint or not self._earlier:
            return
        if record_file in self._earlier:
            cause = (
                f"'{record_file}' holds a result from other inputs, or from code that cannot be shown to be the same"
            )
        else:
            cause = f"'{self._earlier[0]}' exists without the record '{record_file.name}' of the run that made it"
        raise FisherBiasError(f"{cause}. Choose another output prefix, or {_FORCE}.")

    def _earlier_files(self) -> list[Path]:
        """The existing files of the run that saved this stem before, but for any that this run reads."""
        names = os.listdir(self.path("json").parent)
        endings = {name.removeprefix(self._lead) for name in names if name.startswith(self._lead)}
        if self._record.files is not None:
            own = {*self._record.files, f"{self._stem}.json"}
        else:
            usual = _USUAL_SUFFIXES.get(self._stem.partition("-")[0], "json")
            own = {ending for ending in endings if re.fullmatch(rf"{re.escape(self._stem)}\.(json|{usual})", ending)}
            own |= set(_MINIMA if self._stem == "fit" and self._record.fingerprint else ())
        own -= {ending for ending in _MINIMA if ending.removesuffix(".txt") in endings}
        paths = map(self._under_prefix, sorted(own & endings))
        return [path for path in paths if not path.is_dir() and not same_file(path, self._inputs)]

    def _commit(self) -> None:
        stagings: dict[Staging, list[str]] = {staging: [] for staging in self._elsewhere.values()}
        if self._staging:
            stagings[self._staging] = self._stage_record()
        saved = [staging.base.with_name(name) for staging in stagings for name in staging.names]
        if len({path.parent.resolve() / path.name for path in saved}) < len(saved):
            raise FisherBiasError(f"'{saved[0]}' is also one of the prefix's own files. Choose another name.")
        with ExitStack() as installed:
            for staging, remove in stagings.items():
                installed.enter_context(staging.installed(remove))
        for path in saved:
            SAVED_LOG.debug("Saved %s", path)

    def _stage_record(self) -> list[str]:
        """Stage the JSON file, last of all. Returns the names of the earlier files that nothing replaces."""
        assert self._staging is not None
        if self._result is None:
            return []
        record_file = self.path("json")
        names = [record_file.name, *self._staging.names]
        left = [path.name for path in self._earlier if path.name not in names and not same_file(path, self._elsewhere)]
        # The same result from the same inputs is no reason to delete what an earlier call saved on top, like a mock.
        if not self._force and self._record.content == self._result.to_dict():
            names, left = names + left, []
        endings = [name.removeprefix(self._lead) for name in names]
        self.save_text("json", record_text(self._result, self._fingerprint, endings))
        return left
