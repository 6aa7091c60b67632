"""`init`: a commented input file to start from."""

from importlib.resources import files
from pathlib import Path

from ..errors import FisherBiasError, choice
from ..formats.files import require_replaceable, write_text


def examples() -> dict[str, str]:
    """The text of each example input, by name."""
    entries = sorted((files("cobaya_fisherbias") / "examples").iterdir(), key=lambda entry: entry.name)
    return {entry.name.removesuffix(".yaml"): entry.read_text(encoding="utf-8") for entry in entries}


def init(name: str, *, output: str | Path | None = None, force: bool = False) -> Path:
    """Write the example `name` to `output`, by default NAME.yaml in the current folder, and return that path."""
    known = examples()
    name = choice(name.removesuffix(".yaml"), known, "example")
    path = Path(output or name).expanduser()
    if path.is_dir():
        path /= name
    if path.suffix not in (".yaml", ".yml"):
        path = path.with_name(f"{path.name}.yaml")
    require_replaceable(path, ())
    if path.exists() and not force:
        raise FisherBiasError(f"'{path}' exists already. Choose another name with -o, or overwrite it with --force.")
    write_text(path, known[name])
    return path
