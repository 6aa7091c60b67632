"""What every command does first: read the input, and find out where its results go."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..bridge.analysis import Analysis
from ..bridge.input_files import files_of_model
from ..bridge.inputs import Info, Source, is_ours, load_input, quietly
from ..bridge.saving import saved_files
from ..bridge.workers import single_threaded_algebra
from ..formats.saved import Output

Prefix = str | Path | bool | None


@dataclass(frozen=True)
class Job:
    """An input and its output prefix. `outputs` holds the open sets of files until the job ends."""

    info: Info
    analysis: Analysis
    prefix: str | Path | None
    force: bool
    input_file: Path | None
    outputs: ExitStack

    def output(self, stem: str, settings: Any = None, *, inputs: Iterable[Path] = ()) -> Output:
        """The files of this job, which appear when it ends well.

        `settings` are its arguments, and `inputs` the files that it reads beside those that the input names.
        """
        read = [self.input_file, *files_of_model(self.info), *inputs]
        files = saved_files(self.analysis, self.prefix, stem, settings, force=self.force, inputs=read)
        return self.outputs.enter_context(files)

    def options_of(self, block: str, kind: str) -> dict[str, Any]:
        """The options that the input gives one of our components."""
        entries = (self.info.get(block) or {}).items()
        return next((dict(given or {}) for name, given in entries if is_ours(name, given, kind)), {})


@contextmanager
def job(source: Source, output: Prefix, force: bool, *, prepare: Callable[[Info], Info] = dict) -> Iterator[Job]:
    """`output` replaces the input's own prefix; False writes nothing. `prepare` rewrites the input first."""
    with ExitStack() as outputs, single_threaded_algebra(), quietly():
        info = prepare(load_input(source))
        prefix: Any = info.get("output") if output in (None, True) else output
        input_file = Path(source) if isinstance(source, str | Path) else None
        force = force or bool(info.get("force"))
        yield Job(info, Analysis.from_input(info), prefix or None, force, input_file, outputs)
