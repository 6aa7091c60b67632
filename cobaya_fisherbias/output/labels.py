"""LaTeX labels of parameters."""

import re
from collections.abc import Mapping

from ..lensing.effects import known_parameter

# LaTeX's commands for fonts and sizes that Matplotlib lacks, and the nearest that it has.
_DIALECT = {
    **dict.fromkeys((r"\textrm", r"\textnormal", r"\textup", r"\textsc", r"\mbox", r"\hbox"), r"\mathrm"),
    **dict.fromkeys((r"\ensuremath", r"\displaystyle", r"\textstyle", r"\scriptstyle", r"\scriptscriptstyle"), ""),
    r"\textit": r"\mathit",
    r"\textbf": r"\mathbf",
    r"\textsf": r"\mathsf",
    r"\texttt": r"\mathtt",
    r"\bm": r"\boldsymbol",
    r"\tfrac": r"\frac",
}


def latex_label(name: str, given: Mapping[str, str]) -> str:
    """A label that Matplotlib can draw, without dollar signs.

    It is the first that will do of the input's own `latex`, that in Matplotlib's dialect, our label, and the name.
    """
    own = str(given.get(name) or "").strip().strip("$")
    translated = re.sub(r"\\[A-Za-z]+", lambda command: _DIALECT.get(command[0], command[0]), own)
    upright = r"\mathrm{" + re.sub(r"[\W_]", r"\\_", name) + "}"
    return next(filter(_can_be_drawn, (own, translated, known_parameter(name).label_of(name), upright)), "?")


def _can_be_drawn(label: str) -> bool:
    from matplotlib.mathtext import MathTextParser

    try:
        MathTextParser("path").parse(f"${label}$")
    except ValueError, RecursionError:
        return False
    return bool(label.strip())
