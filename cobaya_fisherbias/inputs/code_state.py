"""Everything that decides what a user's function or object does, as a hash.

That is its code and all that the code can reach: closures, globals, defaults, attributes, the user's own modules and
classes, files named by a path, and the environment if it reads that. Installed libraries are told by name and version.
"""

import copyreg
import dis
import hashlib
import os
import pickle
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np

PACKAGE = __name__.partition(".")[0]
_INSTALLED = tuple(
    os.path.join(folder, "")
    for folder in (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
)
# Python's own entries of a class or module, which decide nothing that it does.
_BOOKKEEPING = frozenset({"_abc_impl", "__annotate__", "__annotate_func__"})
# Code that uses one of these reaches values that cannot be found without running it.
_DYNAMIC_GLOBALS = frozenset({"eval", "exec", "globals", "__import__"})
_DYNAMIC_NAME = "import_module"
_ENVIRONMENT_NAMES = frozenset({"environ", "getenv"})
# NumPy seeds this generator anew in each process. Every SciPy distribution holds it, also where nothing is drawn.
_SHARED_GENERATOR = np.random.random.__self__  # type: ignore[attr-defined]


class OpaqueError(Exception):
    """The behaviour of an object depends on something that cannot be seen."""


def is_installed(item: Any) -> bool:
    """Whether a module, or the one that defines a class or function, is this package's or an installed library's."""
    name = item.__name__ if isinstance(item, ModuleType) else _module_of(item)
    top = name.partition(".")[0]
    if top == PACKAGE or top in sys.builtin_module_names:
        return True
    module = item if isinstance(item, ModuleType) else sys.modules.get(name)
    places = [module.__file__] if module and vars(module).get("__file__") else list(getattr(module, "__path__", ()))
    return name != "__main__" and bool(places) and all(str(place).startswith(_INSTALLED) for place in places)


def _module_of(item: Any) -> str:
    # Compiled functions, such as SciPy's special ones, do not always say where they are from.
    search = pickle.whichmodule  # type: ignore[attr-defined]
    with suppress(pickle.PicklingError):
        return getattr(item, "__module__", None) or search(item, getattr(item, "__name__", ""))
    return "__main__"


class CodeState:
    """Hashes objects, each one once, so that shared parts cost nothing and cycles end."""

    def __init__(self) -> None:
        # The objects are kept, or their ids could be used again.
        self._seen: dict[int, tuple[Any, str]] = {}

    def hash_of(self, item: Any) -> str:
        """Raises an exception if `item` cannot be seen through."""
        if item is None or type(item) in (bool, int, float, complex, bytes):
            return repr(item)
        if type(item) is str or isinstance(item, PurePath):
            return repr(item) + _file_hash(item)
        if id(item) not in self._seen:
            self._seen[id(item)] = item, f"cycle to {len(self._seen)}"
            hashes = [self.hash_of(part) for part in _parts(item)]
            state = [type(item).__qualname__, sorted(hashes) if type(item) in (set, frozenset) else hashes]
            self._seen[id(item)] = item, hashlib.sha256(repr(state).encode()).hexdigest()
        return self._seen[id(item)][1]


def _file_hash(path: str | PurePath) -> str:
    if not os.path.isfile(path):
        return ""
    with Path(path).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _parts(item: Any) -> list[Any]:
    """What `item` is made of."""
    if type(item) in (list, tuple, set, frozenset):
        return list(item)
    if type(item) in (dict, MappingProxyType, np.lib.npyio.NpzFile):
        return list(item.items())
    if item is _SHARED_GENERATOR:
        return _library_name(np.random.__name__)
    if type(item) is np.ndarray and not item.dtype.hasobject:
        return [repr(item.dtype), item.shape, hashlib.sha256(np.ascontiguousarray(item).data).digest()]
    if isinstance(item, ModuleType):
        return _library_name(item.__name__) if is_installed(item) else _attributes(vars(item))
    if isinstance(item, type):
        if is_installed(item) and "<locals>" not in item.__qualname__:
            return [*_library_name(item.__module__), item.__qualname__]
        return [item.__qualname__, item.__bases__, *_attributes(vars(item))]
    if isinstance(item, FunctionType):
        return _function_parts(item)
    if isinstance(item, CodeType):
        signature = (item.co_argcount, item.co_kwonlyargcount, item.co_varnames)
        return [item.co_code, item.co_consts, item.co_names, item.co_exceptiontable, signature]
    if isinstance(item, MethodType):
        return [item.__func__, item.__self__]
    if isinstance(item, staticmethod | classmethod):
        return [item.__func__]
    if isinstance(item, property):
        return [item.fget, item.fset]
    if isinstance(item, cached_property):
        return [item.func]
    return _pickled_parts(item)


def _library_name(module: str) -> list[Any]:
    top = sys.modules[module.partition(".")[0]]
    return [module.encode(), str(vars(top).get("__version__")).encode()]


def _attributes(namespace: Mapping[str, Any]) -> list[Any]:
    """The entries of a module or class, without those that Python keeps for itself."""
    return [
        (name, value)
        for name, value in namespace.items()
        if name not in _BOOKKEEPING and (not name.startswith("__") or isinstance(value, FunctionType | staticmethod))
    ]


def _function_parts(function: FunctionType) -> list[Any]:
    # A decorator's wrapper carries the wrapped function's module, but has the globals of its own.
    home = sys.modules.get(function.__globals__.get("__name__", ""))
    in_library = home is not None and is_installed(home) and not function.__code__.co_filename.startswith("<string")
    if in_library and is_installed(function):
        with suppress(pickle.PicklingError, AttributeError):  # those that cannot be imported by name
            return [*_library_name(function.__module__), pickle.dumps(function, protocol=4)]
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    reached = [] if in_library else list(_reached(function.__code__, function.__globals__))
    return [function.__code__, function.__defaults__, function.__kwdefaults__, vars(function), closure, reached]


def _reached(code: CodeType, namespace: Mapping[str, Any]) -> Iterator[Any]:
    """The globals that `code` reads and the modules that it imports, also in the functions defined inside it."""
    if _DYNAMIC_NAME in code.co_names:
        raise OpaqueError(_DYNAMIC_NAME)
    if _ENVIRONMENT_NAMES.intersection(code.co_names):
        yield sorted(os.environ.items())
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for index, step in enumerate(steps):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            if step.argval in _DYNAMIC_GLOBALS:
                raise OpaqueError(step.argval)
            yield step.argval, namespace.get(step.argval)
        elif step.opname == "IMPORT_NAME":
            dots, members = "." * steps[index - 2].argval, steps[index - 1].argval
            yield _imported(resolve_name(dots + step.argval, namespace.get("__package__")), members)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _reached(constant, namespace)


def _imported(name: str, members: tuple[str, ...] | None) -> ModuleType | None:
    """The module of an import statement. Of a library only the top is loaded, which has its version."""
    try:
        top = import_module(name.partition(".")[0])
        return top if is_installed(top) else __import__(name, fromlist=members or ())
    except ImportError:
        return None


def _pickled_parts(item: Any) -> list[Any]:
    """The state of any other object, as `pickle` would ask for it."""
    reducer: Any = copyreg.dispatch_table.get(type(item))
    reduced = reducer(item) if reducer else item.__reduce_ex__(4)
    if not isinstance(reduced, str):
        parts = [list(part) if isinstance(part, Iterator) else part for part in reduced]
        if len(parts) > 2 and type(parts[2]) is dict:  # the attributes, whose order may differ between processes
            parts[2] = sorted(parts[2].items(), key=lambda entry: str(entry[0]))
        # A user's class may leave attributes out of its pickles.
        return parts if is_installed(type(item)) else [*parts, type(item), getattr(item, "__dict__", None)]
    # It is pickled by its name alone: a compiled function, or a wrapper such as `functools.cache`.
    if is_installed(item):
        with suppress(pickle.PicklingError):
            return [pickle.dumps(item, protocol=4)]
    return [item.__wrapped__]
