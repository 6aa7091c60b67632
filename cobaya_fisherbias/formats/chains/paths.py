"""Which files make up the chain that a path names."""

import re
from collections.abc import Sequence
from pathlib import Path

from ...errors import FisherBiasError
from ..tables import reading

_BESIDE = re.compile(r"\.(updated\.yaml|input\.yaml|paramnames|ranges|properties\.ini|margestats|covmat)$")
_NUMBERED = re.compile(r"(.+)([._])\d+\.txt")
_COBAYA = ("updated.yaml", "input.yaml")
MONTEPYTHON_FILE = re.compile(r"\d{4}-\d\d-\d\d_\d+__\d+\.txt")


def beside(root: Path, suffix: str) -> Path:
    """The file ROOT.suffix; or ROOT/suffix, which is what Cobaya writes when its `output` is a folder."""
    return root / suffix if (root / suffix).is_file() else root.parent / f"{root.name}.{suffix}"


def is_cobaya(root: Path) -> bool:
    """Whether Cobaya's record of its input lies beside the chain."""
    return any(beside(root, suffix).is_file() for suffix in _COBAYA)


def chain_root(path: Path) -> Path:
    """The prefix that a chain's file, or the prefix itself, stands for.

    A number in a file's name counts parallel chains only if a file of the shorter prefix describes them:
    `run_0.1.txt` alone may as well be the run with a setting of 0.1.
    """
    if path.name in (*_COBAYA, "log.param") or (re.fullmatch(r"\d+\.txt", path.name) and is_cobaya(path.parent)):
        return path.parent
    if path.suffix != ".txt":
        return path.parent / _BESIDE.sub("", path.name)
    whole = path.with_suffix("")
    if (numbered := _NUMBERED.fullmatch(path.name)) and not _is_described(whole):
        shorter = path.with_name(numbered[1])
        in_set = beside(shorter, "paramnames").is_file() or (numbered[2] == "." and is_cobaya(shorter))
        if in_set or MONTEPYTHON_FILE.fullmatch(path.name):
            return shorter
    return whole


def chain_files(path: Path) -> list[Path]:
    """All sample files of the chain; none if there is no such chain."""
    with reading(path, "chain"):
        root = chain_root(path)
        if path.is_file() and root in (path, path.with_suffix("")) and not _BESIDE.search(path.name):
            return [path]
        sets = _sets_of_files(root)
        if path.is_file() and path.suffix == ".txt":
            return next((files for files in sets if path in files), [path])
        if len(sets) > 1 and not is_cobaya(root):
            raise FisherBiasError(
                f"'{root}' is the prefix of two chains, '{sets[0][0].name}' and '{sets[1][0].name}'. "
                "Name the files that you mean."
            )
        return sets[0] if sets else _files_in_folder(root)


def named_chain(paths: Sequence[Path]) -> tuple[Path, list[Path]]:
    """The prefix and the sample files of the one chain that several paths name, as a shell's pattern lists them."""
    samples = [path for path in dict.fromkeys(paths) if path.suffix == ".txt" and path.is_file()]
    roots = {chain_root(path) for path in paths}
    if len(roots) == 1:
        return roots.pop(), samples if len(samples) > 1 else chain_files(paths[0])
    prefixes = {path.with_name(m[1]) if (m := _NUMBERED.fullmatch(path.name)) else path for path in paths}
    if len(prefixes) > 1 or len(samples) != len(paths) or any(map(_is_described, roots)):
        raise FisherBiasError(f"Got {len(paths)} chains ({', '.join(map(str, paths))}), expected one.")
    return prefixes.pop(), samples


def _is_described(root: Path) -> bool:
    return is_cobaya(root) or beside(root, "paramnames").is_file()


def _matching(folder: Path, pattern: str) -> list[Path]:
    return sorted(file for file in folder.iterdir() if re.fullmatch(pattern, file.name)) if folder.is_dir() else []


def _sets_of_files(root: Path) -> list[list[Path]]:
    """Those that exist of ROOT.N.txt, ROOT_N.txt, ROOT__N.txt and ROOT.txt, without the files of other chains."""
    sets = []
    for ending in (r"\.\d+\.txt", r"_\d+\.txt", r"__\d+\.txt"):
        files = _matching(root.parent, re.escape(root.name) + ending)
        sets.append([file for file in files if not _is_described(file.with_suffix(""))])
    sets.append(_matching(root.parent, re.escape(root.name) + r"\.txt"))
    return [files for files in sets if files]


def _files_in_folder(folder: Path) -> list[Path]:
    """The chains in a folder of MontePython's, or in one that is Cobaya's `output`."""
    if is_cobaya(folder):
        return _matching(folder, r"\d+\.txt")
    return _matching(folder, r".+__\d+\.txt") or _matching(folder, r"chain_(NS|PC)__accepted\.txt")
