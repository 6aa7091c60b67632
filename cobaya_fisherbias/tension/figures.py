"""The figures of `explain`."""

from pathlib import Path

import numpy as np
from matplotlib.patches import Patch

from ..formats.posteriors import Posterior
from ..output.labels import latex_label
from ..output.style import COLOURS, as_text, figure
from ..output.triangle import chain_for_getdist, triangle
from .candidate import TENSION_THRESHOLD, UNANSWERED, Candidate
from .result import Explanation

_MOST_PARAMETERS, _MOST_TRACKS = 5, 5
_TRACK_COLOURS = (COLOURS[7], COLOURS[4], COLOURS[2], COLOURS[3], "#882255")
_STATUS = {
    "explains": ("could explain it", COLOURS[2]),
    "noticed": ("would have been noticed", COLOURS[3]),
    "implausible": ("implausible value", COLOURS[4]),
    "partial": ("helps", COLOURS[1]),
    "fails": ("cannot explain it", COLOURS[6]),
    "not_needed": ("not needed", COLOURS[5]),
}


def plot_tension(path: Path, result: Explanation, observed: Posterior | None, reference: Posterior | None) -> None:
    """The two sides, and the path along which a correction for each family's best systematic moves the observed one."""
    # A one-sided limit has no ellipse, so such a parameter is drawn only if there is no other.
    two_sided = [name for name in result.compared if result.tension_by_parameter[name] is not None]
    names = list(two_sided or result.compared)[:_MOST_PARAMETERS]
    columns = [result.compared.index(name) for name in names]
    labels = [r"\Delta " * result.blind + latex_label(name, result.labels) for name in names]
    start, end = (result.centre(side)[columns] for side in ("reference", "observed"))
    layers = {}
    for side, chain, centre in (("observed", observed, end), ("reference", reference, start)):
        label = f"{side}: {getattr(result, side)['label']}"
        if chain is not None:
            layers[label] = chain_for_getdist(chain, names, chain.marginal(names)[0] - centre)
        elif side == "observed":
            layers[label] = (
                result.to_getdist(side).marginalizedMixture(names)
                if len(names) < len(result.compared)
                else result.to_getdist(side)
            )
    # Pairs count as one family, so that single causes keep their place in the figure.
    tracked = [c for c in reversed(result.candidates) if c.track is not None and len(c.track) > 2]
    by_family = {"+" if "+" in c.name else c.kin: c for c in tracked}
    shown = [candidate for candidate in result.candidates if candidate in by_family.values()][:_MOST_TRACKS]
    tracks = [end - np.asarray(candidate.track)[:, columns] for candidate in shown]
    with triangle(path, names, labels, layers) as plot:
        plot.include(np.vstack([start, end, *tracks]))
        for place, (candidate, track) in enumerate(zip(shown, tracks, strict=True)):
            style = {"color": _TRACK_COLOURS[place], "ls": ("-", "--", "-.")[place % 3], "lw": 1.5}
            plot.arrow(track, _marks(candidate), 0.8 - 0.12 * place, **style)
        if reference is None:
            plot.path(start, "truth (fiducial)", marker="+", color="black", ls="", markersize=10, markeredgewidth=1.8)
        if observed is None:
            plot.path(
                end, result.observed["label"], marker="x", color="#D55E00", ls="", markersize=9, markeredgewidth=1.8
            )


def _marks(candidate: Candidate) -> str:
    """The candidate's name, and its amplitude at each mark of its track and at the head."""
    steps = [[value for value in step.values() if value is not None] for step in candidate.track_values[1:]]
    if not candidate.coherent or len(set(steps[-1])) > 1:
        return f"{candidate.name}\nin quarters of the values needed"
    stem = candidate.value_text().split()[0]
    digits = max(1 - int(np.floor(np.log10(abs(steps[-1][0] - steps[-2][0]) or 1))), 0)
    values = ", ".join(f"{step[0]:.{digits}f}" for step in steps).replace("-", "−")
    title = f"{candidate.name}\n" * (candidate.name != stem)
    return f"{title}{stem} {'+=' if candidate.offsets else '='} {values}"


def plot_ranking(path: Path, result: Explanation) -> None:
    """The numbers of the ranking, for each candidate that has an answer."""
    found = [candidate for candidate in result.candidates if candidate.status not in UNANSWERED]
    rows, colours = np.arange(len(found)), [_STATUS[candidate.status][1] for candidate in found]
    columns = {
        "ln_evidence": "ln B against no systematic",
        "tension_left_sigma": "tension if fixed (σ)",
        "prior_distance_sigma": "distance from its prior (σ)",
    }
    if result.method == "posterior":
        columns |= {"tension_marginalised_sigma": "tension if freed (σ)", "relief": "relief (change in ln R)"}
    with figure(path, 1, len(columns), size=(2.9 + 2.2 * len(columns), 1.5 + 0.28 * len(found)), sharey=True) as axes:
        for axis, (key, title) in zip(axes[0], columns.items(), strict=True):
            axis.barh(rows, [getattr(candidate, key) or 0 for candidate in found], color=colours)
            axis.set_xlabel(title)
            axis.axvline(0, color="black", lw=0.8)
            if key.startswith("tension"):
                before = axis.axvline(result.tension_sigma, color="black", ls="--", lw=1, label="without a systematic")
                line = axis.axvline(TENSION_THRESHOLD, color="black", ls=":", lw=1, label="2σ")
        axes[0, 0].set_yticks(rows, [as_text(candidate.name) for candidate in found])
        axes[0, 0].invert_yaxis()
        keys = [
            Patch(color=colour, label=words)
            for status, (words, colour) in _STATUS.items()
            if any(c.status == status for c in found)
        ]
        axes[0, 0].figure.legend(handles=[*keys, before, line], loc="outside upper center", ncols=len(keys) + 2)
