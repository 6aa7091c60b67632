"""A hash that tells whether two jobs had the same inputs."""

import hashlib
import inspect
import json
import marshal
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np


def digest(value: Any) -> str:
    """A hash of nested options, arrays and functions that is the same in every process."""

    def plain(item: Any) -> Any:
        if isinstance(item, np.ndarray):
            return (
                item.tolist() if item.dtype == object else hashlib.sha256(np.ascontiguousarray(item).data).hexdigest()
            )
        if isinstance(item, np.generic):
            return item.item()
        if is_dataclass(item):
            return [
                getattr(item, field.name) for field in fields(item) if field.name not in ("origin", "hmcode", "setup")
            ]
        if inspect.isfunction(item):
            closure = [cell.cell_contents for cell in item.__closure__ or () if not callable(cell.cell_contents)]
            return [marshal.dumps((item.__code__.co_code, item.__code__.co_consts), 2).hex(), closure]
        return getattr(item, "__qualname__", None) or (
            str(item) if hasattr(item, "__fspath__") else type(item).__qualname__
        )

    return hashlib.sha256(json.dumps(value, default=plain).encode()).hexdigest()[:24]
