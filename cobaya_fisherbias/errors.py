"""The package's error class, and the checks on options that raise it."""

import difflib
import math
from collections.abc import Collection, Iterable, Mapping
from numbers import Real
from typing import Any


class FisherBiasError(Exception):
    """A fault in the input, or an answer that cannot be trusted. The message says what to change.

    Example:
        >>> try:
        ...     number("ten", "points")
        ... except FisherBiasError as error:
        ...     print(error)
        points: got 'ten', expected a finite number.
    """


def suggest(name: object, known: Iterable[str]) -> str:
    """The closest known name as a question, followed by the choices."""
    choices = list(known)
    by_lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(str(name).lower(), by_lower, n=1)
    guess = f"Did you mean '{by_lower[close[0]]}'? " if close else ""
    return f"{guess}Choose from: {', '.join(choices[:40])}{', ...' if len(choices) > 40 else ''}."


def choice(value: Any, known: Collection[str], where: str) -> str:
    """`value`, if it is one of `known`."""
    if not isinstance(value, str) or value not in known:
        raise FisherBiasError(f"{where}: {value!r} is not known. {suggest(value, known)}")
    return value


def options(value: Any, known: Collection[str], where: str, required: Collection[str] = ()) -> dict[str, Any]:
    """A copy of the mapping `value` (empty for None), with no unknown key and all required ones."""
    value = {} if value is None else value
    if not isinstance(value, Mapping):
        raise FisherBiasError(f"{where}: got {value!r}, expected a mapping with keys among: {', '.join(known)}.")
    for key in value:
        choice(key, known, where)
    if missing := [key for key in required if value.get(key) is None]:
        raise FisherBiasError(f"{where}: got {dict(value)!r}, which lacks {', '.join(missing)}. Add it.")
    return dict(value)


def number(value: Any, where: str, *, above: float = -math.inf, most: float = math.inf) -> float:
    """`value` as a finite float in (above, most]."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise FisherBiasError(f"{where}: got {value!r}, expected a finite number.")
    if not above < float(value) <= most:
        limit = f"above {above:g}" if float(value) <= above else f"of at most {most:g}"
        raise FisherBiasError(f"{where}: got {value!r}, expected a number {limit}.")
    return float(value)


def count(value: Any, where: str, *, least: int = 1, most: float = math.inf) -> int:
    """`value` as a whole number in [least, most]."""
    if number(value, where, above=least - 1, most=most) % 1:
        raise FisherBiasError(f"{where}: got {value!r}, expected a whole number.")
    return int(value)


def listed(value: Any) -> list[Any]:
    """None as no item, a list or tuple as its items, anything else as one item."""
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def describe_failure(error: Exception) -> str:
    """What a component or one of the user's functions raised, on one line and without a full stop."""
    kind = "" if isinstance(error, FisherBiasError) else f"{type(error).__name__}: "
    hint = ". A lambda in an input file knows only `np` and `stats`" if isinstance(error, NameError) else ""
    return " ".join(f"{kind}{error}".split()).removesuffix(".") + hint
