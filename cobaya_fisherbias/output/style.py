"""What all figures share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay distinct under colour blindness.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#7F7F7F", "#000000")
_STYLE = {"font.size": 10, "axes.spines.top": True, "legend.frameon": False, "text.usetex": False, "savefig.dpi": 160}


def as_text(words: str) -> str:
    """Users' words, safe from being read as mathematics."""
    return words.replace("$", r"\$")


@contextmanager
def figure(path: Path, rows: int = 1, columns: int = 1, *, size: tuple[float, float], **shared: Any) -> Iterator[Any]:
    """Axes of shape (rows, columns), saved to `path` on leaving. No window opens and no global state changes."""
    with mpl.rc_context(_STYLE):  # type: ignore[arg-type]
        canvas = Figure(figsize=size, layout="constrained")
        yield canvas.subplots(rows, columns, squeeze=False, **shared)
        canvas.savefig(path)
