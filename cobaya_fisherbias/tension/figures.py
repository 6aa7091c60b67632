"""The figures of `explain`."""

from pathlib import Path

import numpy as np
from matplotlib.patches import Patch

from ..formats.posteriors import Posterior
from ..output.labels import latex_label
from ..output.style import COLOURS, as_text, figure
from ..output.triangle import chain_for_getdist, triangle
from .result import TENSION_THRESHOLD, UNANSWERED, Explanation

_MOST_PARAMETERS, _MOST_TRACKS = 5, 6
_STATUS = {
    "explains": ("could explain it", COLOURS[2]),
    "noticed": ("would have been noticed", COLOURS[3]),
    "implausible": ("implausible value", COLOURS[4]),
    "partial": ("helps", COLOURS[1]),
    "fails": ("cannot explain it", COLOURS[6]),
    "not_needed": ("not needed", COLOURS[5]),
}


def plot_tension(path: Path, result: Explanation, observed: Posterior | None, reference: Posterior | None) -> None:
    """The two sides, and the path from the reference along which each family's best systematic moves the fit."""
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
    by_family = {c.family: c for c in reversed(result.candidates) if c.track is not None}
    shown = [candidate for candidate in result.candidates if candidate in by_family.values()][:_MOST_TRACKS]
    origin = start + [result.projection[name] for name in names]
    with triangle(path, names, labels, layers) as plot:
        plot.include(np.array([start, end]))
        for candidate, colour, dashes in zip(
            shown, (*COLOURS[2:5], COLOURS[7], *COLOURS[5:7]), ("-", "--", "-.") * 2, strict=False
        ):
            track = origin + np.asarray(candidate.track)[:, columns]
            plot.path(track, candidate.name, color=colour, ls=dashes, lw=1.8, marker="o", markevery=[-1], markersize=5)
        if reference is None:
            plot.path(start, "truth (fiducial)", marker="+", color="black", ls="", markersize=10, markeredgewidth=1.8)
        if observed is None:
            plot.path(
                end, result.observed["label"], marker="x", color="#D55E00", ls="", markersize=9, markeredgewidth=1.8
            )


def plot_ranking(path: Path, result: Explanation) -> None:
    """Evidence, tension left and distance from the prior, for each candidate that has an answer."""
    found = [candidate for candidate in result.candidates if candidate.status not in UNANSWERED]
    rows, colours = np.arange(len(found)), [_STATUS[candidate.status][1] for candidate in found]
    columns = {
        "ln_evidence": "ln B against no systematic",
        "tension_left_sigma": "tension left (σ)",
        "prior_distance_sigma": "distance from prior (σ)",
    }
    with figure(path, 1, 3, size=(9.5, 1.5 + 0.28 * len(found)), sharey=True) as axes:
        for axis, (key, title) in zip(axes[0], columns.items(), strict=True):
            axis.barh(rows, [getattr(candidate, key) or 0 for candidate in found], color=colours)
            axis.set_xlabel(title)
            axis.axvline(0, color="black", lw=0.8)
        axes[0, 0].set_yticks(rows, [as_text(candidate.name) for candidate in found])
        axes[0, 0].invert_yaxis()
        before = axes[0, 1].axvline(
            result.tension_sigma, color="black", ls="--", lw=1, label="tension without a systematic"
        )
        axes[0, 1].axvline(TENSION_THRESHOLD, color="black", ls=":", lw=1)
        keys = [
            Patch(color=colour, label=words)
            for status, (words, colour) in _STATUS.items()
            if any(c.status == status for c in found)
        ]
        axes[0, 0].figure.legend(handles=[*keys, before], loc="outside upper center", ncols=len(keys) + 1)
