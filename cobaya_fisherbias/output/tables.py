"""Tables as text, HTML, Markdown, LaTeX and CSV. Users' words stay text in each."""

import html
import math
import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tabulate import tabulate

_LATEX = {
    "σ": r"$\sigma$",
    "χ²": r"$\chi^2$",
    "Δ": r"$\Delta$",
    "±": r"$\pm$",
    "°": r"$^\circ$",
    "−": "$-$",
    "′": "$'$",
}
_LATEX |= {"≤": r"$\le$", "≥": r"$\ge$", "λ": r"$\lambda$", "ℓ": r"$\ell$", "θ": r"$\theta$", "|": r"\textbar{}"}


@dataclass(frozen=True)
class Table:
    """Cells are text, numbers, or None for no value."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]

    def _render(self, style: str, escape: Any = str) -> str:
        cells = [[escape(cell_text(cell)) for cell in row] for row in self.rows]
        return tabulate(cells, [escape(name) for name in self.header], tablefmt=style, disable_numparse=True)

    def text(self) -> str:
        def wrap(text: str) -> str:
            printable = "".join(char if char.isprintable() or char == "\n" else " " for char in text)
            return "\n".join(textwrap.fill(line, 100) for line in printable.split("\n"))

        return f"{self.title}\n{self._render('simple', wrap)}"

    def html(self) -> str:
        return f"<p><b>{html.escape(self.title)}</b></p>\n{self._render('html')}"

    def markdown(self) -> str:
        return f"**{as_markdown(self.title)}**\n\n{self._render('pipe', as_markdown)}\n"

    def latex(self) -> str:
        text = self._render("latex", lambda cell: cell.replace("\n", "; "))
        body = re.sub("|".join(map(re.escape, _LATEX)), lambda match: _LATEX[match[0]], text)
        return body + "\n"


def as_markdown(text: str) -> str:
    """Text on one line, in which nothing counts as markup."""
    return re.sub(r"([\\`*_\[\]|])", r"\\\1", html.escape(text, quote=False)).replace("\n", "; ")


def cell_text(cell: Any) -> str:
    """Four significant digits for a number, and a dash for no value."""
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return "-"
    return f"{cell:.4g}" if isinstance(cell, float) else str(cell)


def with_error(value: float | None, error: float | None) -> str:
    """`value ± error`, to two significant digits of the error."""
    if value is None or error is None or not 0 < error < math.inf:
        return cell_text(value)
    places = 1 - math.floor(math.log10(error))
    if places > 6:
        return f"{value:.4e} ± {error:.1e}"
    return f"{round(value, max(places, 0)) + 0.0:.{max(places, 0)}f} ± {error:.{max(places, 0)}f}"


def as_limit(limit: Mapping[str, float], error: float) -> str:
    """`< upper (95%)` or `> lower (95%)`, to two significant digits of the posterior's width `error`."""
    sign, value = ("<", limit["upper"]) if "upper" in limit else (">", limit["lower"])
    return f"{sign} {with_error(value, error).split(' ± ')[0]} ({limit['level']:.0%})"


def in_sigma(value: float | None, sigma: float | None = 1.0, sign: str = "+") -> str:
    """`value` as a number of σ."""
    if value is None or not sigma or not math.isfinite(value):
        return "-"
    return f"{round(value / sigma, 2) + 0.0:{sign}.2f}σ"


def chi2_text(chi2: Mapping[str, float], points: int, without_points: Sequence[str]) -> str:
    """χ² of the likelihoods that have `points`, and apart from it −2 ln L of those that have none."""
    apart = without_points if points else list(chi2)
    counted = sum(value for name, value in chi2.items() if name not in apart)
    parts = [f"χ² = {counted:.3f} for {points} points"] if points else []
    if apart:
        parts.append(f"−2 ln L = {sum(chi2[name] for name in apart):.3f} for {', '.join(apart)}")
    return " and ".join(parts)


def runs_text(transfers: int) -> str:
    """A number of CAMB's transfer functions. Each may serve several primordial and non-linear parameters."""
    return f"{transfers} run{'s' * (transfers != 1)} of CAMB"
