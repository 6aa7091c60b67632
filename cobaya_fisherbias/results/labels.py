"""LaTeX labels of parameters."""

import re
from collections.abc import Mapping

_LABELS = {
    "omegam": r"\Omega_\mathrm{m}",
    "omegab": r"\Omega_\mathrm{b}",
    "omch2": r"\Omega_\mathrm{c} h^2",
    "ombh2": r"\Omega_\mathrm{b} h^2",
    "omk": r"\Omega_k",
    "As": r"A_\mathrm{s}",
    "As_1e9": r"10^9 A_\mathrm{s}",
    "logA": r"\ln(10^{10} A_\mathrm{s})",
    "ns": r"n_\mathrm{s}",
    "H0": "H_0",
    "w": "w_0",
    "wa": "w_a",
    "mnu": r"\Sigma m_\nu",
    "sigma8": r"\sigma_8",
    "S8": "S_8",
    "A_IA": r"A_\mathrm{IA}",
    "eta_IA": r"\eta_\mathrm{IA}",
    "HMCode_logT_AGN": r"\log T_\mathrm{AGN}",
}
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
    return next(filter(_can_be_drawn, (own, translated, _our_label(name), upright)), "?")


def _our_label(name: str) -> str:
    if match := re.fullmatch(r"(dz|m|b)_(\d+)", name):
        symbol = r"\Delta z" if match[1] == "dz" else match[1]
        return f"{symbol}_{{{match[2]}}}"
    return _LABELS.get(name, "")


def _can_be_drawn(label: str) -> bool:
    from matplotlib.mathtext import MathTextParser

    try:
        MathTextParser("path").parse(f"${label}$")
    except (ValueError, RecursionError):
        return False
    return bool(label.strip())
