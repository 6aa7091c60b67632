"""Opens the saved files of a run on a Cobaya model, for the commands and the components alike."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from cobaya import mpi
from cobaya.likelihood import LikelihoodExternalFunction
from cobaya.model import Model as CobayaModel

from .errors import FisherBiasError
from .formats.input_files import files_named, files_of_model
from .inputs.code_state import is_installed
from .inputs.fingerprint import digest
from .model import Model
from .output.saved import Output


@contextmanager
def saved_files(
    model: Model, prefix: str | Path | None, stem: str, settings: Any, *, force: bool, inputs: Iterable[Any] = ()
) -> Iterator[Output]:
    """The files PREFIX.STEM.*, which appear if the block ends well. Under MPI only the first rank writes them.

    `settings` are the run's arguments. `inputs` holds the paths of files that it reads beside the model's own.
    """

    def fingerprint() -> str:
        return digest([model.fingerprint, _code_of(model.cobaya), settings, *["exact"] * model.is_exact_only])

    read = [*files_of_model(model.cobaya.info()), *files_named([settings, *inputs])]
    output = Output(prefix, stem, fingerprint, force=force, inputs=read, writes=mpi.is_main_process())
    with ExitStack() as held:
        on_first_rank(lambda: held.enter_context(output))
        yield output


def on_first_rank(action: Callable[[], Any]) -> None:
    """Do `action` on the first MPI rank alone. If it is refused there, every rank stops."""
    refusal = None
    if mpi.is_main_process():
        try:
            action()
        except FisherBiasError as error:
            refusal = error
    if message := mpi.share_mpi(str(refusal or "")):
        raise refusal or FisherBiasError(message)


def _code_of(model: CobayaModel) -> list[Any]:
    """The classes and functions that the input may name by text alone, so that an edit of them counts as a change."""
    components = [*model.likelihood.values(), *model.theory.values()]
    code = [
        each.external_function if isinstance(each, LikelihoodExternalFunction) else type(each) for each in components
    ]
    # Installed code is told by its name, which the input holds already.
    users = [each for each in code if not is_installed(each)]
    return [users, [prior.logp for prior in model.prior.external.values()]]
