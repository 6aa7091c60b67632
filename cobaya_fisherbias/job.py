"""What every command does first: read the input, and find out where its results go."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .formats.input_files import files_of_model
from .host.logs import quietly
from .inputs.loading import Info, Source, is_ours, load_input
from .model import Model
from .output.saved import Output
from .parallel import Pool, alone, single_threaded_algebra
from .saving import saved_files

type Prefix = str | Path | bool | None


@dataclass(frozen=True)
class Job:
    """An input and its output prefix. `outputs` holds the open sets of files until the job ends."""

    info: Info
    model: Model
    prefix: str | Path | None
    force: bool
    input_file: Path | None
    outputs: ExitStack

    def output(self, stem: str, settings: Any = None, *, inputs: Iterable[Path] = ()) -> Output:
        """The files of this job, which appear when it ends well.

        `settings` are its arguments, and `inputs` the files that it reads beside those that the input names.
        """
        read = [self.input_file, *files_of_model(self.info), *inputs]
        files = saved_files(self.model, self.prefix, stem, settings, force=self.force, inputs=read)
        return self.outputs.enter_context(files)

    def options_of(self, block: str, kind: str) -> dict[str, Any]:
        """The options that the input gives one of our components."""
        return _options_of(self.info, block, kind)


def _options_of(info: Info, block: str, kind: str) -> dict[str, Any]:
    entries = (info.get(block) or {}).items()
    return next((dict(given or {}) for name, given in entries if is_ours(name, given, kind)), {})


@contextmanager
def job(
    source: Source | Model,
    output: Prefix,
    force: bool,
    pool: Pool | None = None,
    *,
    exact: bool = False,
    component: tuple[str, str] | None = None,
    prepare: Callable[[Info], Info] = lambda info: info,
) -> Iterator[Job]:
    """`output` replaces the input's own prefix; False writes nothing.

    `prepare` rewrites the input first, or returns that very object if nothing needs to change. With a `pool`, or a
    model that has one, no workers are forked. If `exact`, or if the input says so for the
    `component` (block, class) that the command stands for, the job uses no surrogate.
    """
    model = None
    if isinstance(source, Model):
        model = source.for_job(pool)
        pool, source = model.pool, model.input
    with ExitStack() as outputs, single_threaded_algebra(), quietly(), nullcontext() if pool is None else alone():
        info = prepare(given := load_input(source))
        if model is None or info is not given:
            model = Model(info, pool=pool)
        if component:
            exact = exact or _options_of(info, *component).get("exact", False)
        model = model.for_job(None, exact=exact)
        prefix: Any = info.get("output") if output in (None, True) else output
        input_file = Path(source) if isinstance(source, str | Path) else None
        yield Job(info, model, prefix or None, force or bool(info.get("force")), input_file, outputs)
