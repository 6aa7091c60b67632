"""The option `effects`: a user's own models, by dotted path, as classes or as objects."""

import sys
from collections.abc import Mapping
from importlib import import_module, invalidate_caches
from pathlib import Path
from typing import Any

from ..errors import FisherBiasError, describe_failure, listed, suggest
from ..lensing.effect import Effect


def read_effects(given: Any, where: str = "effects") -> list[Effect]:
    """Each entry as an object. One may also be {class: PATH, ...}, whose other keys are the class's arguments."""
    return [_read_effect(entry, where) for entry in listed(given)]


def is_effect(given: Any) -> bool:
    """Whether this is an effect, or the class of one."""
    return isinstance(given, Effect) or (isinstance(given, type) and issubclass(given, Effect))


def _read_effect(entry: Any, where: str) -> Effect:
    arguments = dict(entry) if isinstance(entry, Mapping) and "class" in entry else {"class": entry}
    found = arguments.pop("class")
    found = _imported(found, where) if isinstance(found, str) else found
    if not is_effect(found):
        raise FisherBiasError(
            f"{where}: got {entry!r}, expected a subclass of `cobaya_fisherbias.Effect`, as in my_module.MyEffect."
        )
    if isinstance(found, Effect):
        if arguments:
            raise FisherBiasError(f"{where}: {found.name} is an object already, and takes no {', '.join(arguments)}.")
        return found
    try:
        return found(**arguments)
    except Exception as error:  # the class is the user's
        raise FisherBiasError(f"{where}: {found.__name__} could not be made: {describe_failure(error)}.") from error


def _imported(path: str, where: str) -> Any:
    """What MODULE.NAME stands for. The module is installed, or lies in the current folder."""
    module, _, name = path.rpartition(".")
    if not all(part.isidentifier() for part in path.split(".")) or not module or name == "py":
        raise FisherBiasError(
            f"{where}: got {path!r}, expected MODULE.CLASS, as in my_module.MyEffect for my_module.py."
        )
    # A console script, unlike `python`, does not look in the current folder.
    folder, before = str(Path.cwd()), list(sys.path)
    sys.path.append(folder)
    invalidate_caches()
    try:
        namespace = vars(import_module(module))
    except Exception as error:  # the module is the user's
        is_absent = isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}.")
        cause = f"it is neither installed nor in '{folder}'" if is_absent else f"{type(error).__name__}: {error}"
        raise FisherBiasError(f"{where}: the module {module} could not be imported: {cause}.") from error
    finally:
        sys.path[:] = before
    if name not in namespace:
        effects = [key for key, value in namespace.items() if is_effect(value) and value is not Effect]
        raise FisherBiasError(f"{where}: {module} has no {name}. {suggest(name, effects) if effects else ''}".strip())
    return namespace[name]
