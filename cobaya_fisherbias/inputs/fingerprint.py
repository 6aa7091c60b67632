"""A hash that tells whether two jobs had the same inputs."""

import hashlib
import json
import secrets
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from pathlib import PurePath
from typing import Any

import numpy as np

from ..lensing.effects.baryons import HMcodeFeedback
from .code_state import PACKAGE, CodeState

# Fields of our own dataclasses that say where data came from.
_NOT_INPUTS = ("origin",)


def digest(value: Any) -> str:
    """A hash of nested options, arrays and functions that is the same in every process.

    If anything in `value` cannot be seen through, the hash is random, so that it matches no other.
    """
    try:
        text = json.dumps(_plain(value, CodeState()))
    except Exception:  # taking a user's object apart runs its code, which may raise anything
        return secrets.token_hex(12)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def _plain(item: Any, code: CodeState) -> Any:
    """`item` in JSON's types. Options are told by their values alone, and anything else by its whole state."""
    if item is None or type(item) in (bool, int, float, str):
        return item
    if isinstance(item, np.generic):
        return _plain(item.item(), code)
    if isinstance(item, PurePath):
        return str(item)
    if type(item) in (list, tuple):
        return [_plain(each, code) for each in item]
    if type(item) is np.ndarray and item.dtype == object:
        return _plain(item.tolist(), code)
    if type(item) is np.ndarray and item.dtype == float and item.shape in ((item.size,), item.shape[:1] * 2):
        return hashlib.sha256(np.ascontiguousarray(item).data).hexdigest()
    if isinstance(item, Mapping) and not callable(item):
        return {repr(_plain(key, code)): _plain(each, code) for key, each in item.items()}
    if isinstance(item, HMcodeFeedback):
        return item.name  # its table follows from the other inputs
    if is_dataclass(item) and type(item).__module__.startswith(f"{PACKAGE}."):
        return [_plain(getattr(item, field.name), code) for field in fields(item) if field.name not in _NOT_INPUTS]
    return code.hash_of(item)
