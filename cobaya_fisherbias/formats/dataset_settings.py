"""The settings of a CosmoLike `.dataset` file, which CoCoA reads with GetDist's `IniFile`."""

import contextlib
import difflib
import io
import re
from pathlib import Path
from typing import Any

from getdist.inifile import IniError, IniFile

from ..errors import FisherBiasError, number
from .tables import read_text

_KEYS = (
    *("data_file", "cov_file", "mask_file", "nz_source_file", "nz_lens_file", "source_ntomo", "lens_ntomo"),
    *("n_theta", "theta_min_arcmin", "theta_max_arcmin", "n_cl", "l_min", "l_max", "l_max_shear"),
)
# How alike, by difflib's ratio, a key must be to a missing one to be its misspelling. mask_flie has 0.89.
_LIKENESS = 0.75
# Likewise for a key that another file supplies, which a misspelt one would fail to replace.
_CLOSE_LIKENESS = 0.85


class _CheckedIni(IniFile):
    """Checks each file, the included ones too, for what `IniFile` would pass over or fail on."""

    def __init__(self, path: Path):
        self.folders: list[Path] = []
        self._open: list[Path] = []
        super().__init__(str(path))

    def readFile(self, filename: str, *arguments: Any, **options: Any) -> Any:
        path = Path(filename)
        if path.resolve() in self._open:
            raise FisherBiasError(f"{path}: it includes itself. Remove that INCLUDE or DEFAULT line.")
        for line in read_text(path, f"{self._open[-1]}: INCLUDE or DEFAULT" if self._open else "data").splitlines():
            _check_line(line.strip(), path)
        self.folders.append(path.parent)
        self._open.append(path.resolve())
        settings = super().readFile(filename, *arguments, **options)
        self._open.pop()
        return settings


def _check_line(line: str, path: Path) -> None:
    if "=" in line or line.startswith("#") or re.match(r"(INCLUDE|DEFAULT)\(.+\)", line):
        return
    word = re.split(r"\W", line.lstrip("%").lower())[0]
    if word in (*_KEYS, "include", "default") or word.startswith("mask"):
        raise FisherBiasError(
            f"{path}: cannot read the line {line[:80]!r}. Expected `key = value`, INCLUDE(file) or DEFAULT(file)."
        )


class Settings:
    """The values by key, in lower case, with `INCLUDE(...)` and `DEFAULT(...)` followed."""

    def __init__(self, path: Path):
        self.path = path
        try:
            # GetDist prints the name of a faulty file, and standard output is reserved for results.
            with contextlib.redirect_stdout(io.StringIO()):
                ini = _CheckedIni(path)
        except (IniError, ValueError, IndexError) as error:
            raise FisherBiasError(
                f"{path}: {error}. Give each key once; to replace those of another file, name it in DEFAULT(...)."
            ) from error
        self._folders = ini.folders
        self.values: dict[str, str] = {}
        for key, text in ini.params.items():
            value = text.split("#")[0].strip().strip("\"'")
            if value and "#" not in key and self.values.setdefault(key.lower(), value) != value:
                raise FisherBiasError(f"{path}: {key.lower()} is given twice, in different case. Keep one.")
        if not self.values.keys() & {"source_ntomo", "nz_source_file", "n_theta", "n_cl"}:
            raise FisherBiasError(
                f"{path}: it is not a CosmoLike data set, which has the keys source_ntomo and n_theta or n_cl. "
                "Cobaya's own .dataset files are read by their likelihoods, such as des_y1.shear."
            )
        self._check_spelling()

    def _check_spelling(self) -> None:
        missing = [key for key in _KEYS if key not in self.values]
        for key in self.foreign_keys():
            close = difflib.get_close_matches(key, missing, n=1, cutoff=_LIKENESS)
            meant = "mask_file" if "mask" in key and "mask_file" in missing else close[0] if close else None
            # The other keys are required, so their absence is reported where they are needed.
            candidates = [meant] if meant in ("mask_file", "l_max_shear") else []
            if len(self._folders) > 1:
                candidates += difflib.get_close_matches(key, _KEYS, n=1, cutoff=_CLOSE_LIKENESS)
            if candidates:
                raise FisherBiasError(f"{self.path}: the key '{key}' is not known. Did you mean '{candidates[0]}'?")

    def foreign_keys(self) -> list[str]:
        """The keys that mean nothing here."""
        return [key for key in self.values if key not in _KEYS]

    def text(self, key: str) -> str:
        """The value of a required key."""
        if key not in self.values:
            close = difflib.get_close_matches(key, self.foreign_keys(), n=1, cutoff=_LIKENESS)
            fix = f"Is '{close[0]}' misspelt?" if close else "Add it."
            raise FisherBiasError(f"{self.path}: the line `{key} = ...` is missing. {fix}")
        return self.values[key]

    def number(self, key: str, above: float = 0) -> float:
        """The value of a required key, as a number."""
        try:
            return number(float(self.text(key)), f"{self.path}: {key}", above=above, most=1e6)
        except ValueError as error:
            raise FisherBiasError(f"{self.path}: {key} is {self.text(key)!r}, expected a number.") from error

    def file(self, key: str) -> tuple[Path, str]:
        """The file that a key names, and the key's name in messages. It lies beside this file or an included one."""
        candidates = [folder / self.text(key) for folder in self._folders]
        found = list({path.resolve(): path for path in candidates if path.is_file()}.values())
        if len(found) > 1:
            raise FisherBiasError(f"{self.path}: {key} may be '{found[0]}' or '{found[1]}'. Give its absolute path.")
        return (found or candidates)[0], f"{self.path}: {key}"
