"""The figures of `validate`."""

from pathlib import Path

from getdist.gaussian_mixtures import GaussianND

from ..formats.posteriors import Posterior
from ..output.labels import latex_label
from ..output.style import COLOURS, figure
from ..output.triangle import chain_for_getdist, plot_triangle
from .result import LINEAR_TOLERANCE, Validation


def plot_methods(path: Path, result: Validation, chain: Posterior) -> None:
    """The Fisher ellipses at the truth and moved by the linear bias, and the posterior (the paper's Figures 3, 4)."""
    names, forecast = list(result.compared[:6]), result.forecast
    layers = {
        "Fisher, biased": forecast,
        "Fisher, no systematic": GaussianND(
            [forecast.fiducial[name] for name in names], forecast.marginal(names), names=names
        ),
        "nested sampling": chain_for_getdist(chain, names),
    }
    plot_triangle(
        path, names, layers, truth=forecast.fiducial, best_fit=result.fit.best_fit, dashed=["nested sampling"]
    )


def plot_scan(path: Path, result: Validation) -> None:
    """Exact and linear shifts, and the linear inversion, against the size of the systematic."""
    rows, name = result.scan, next(iter(result.scan[0]["value"]))
    truth, label = [row["value"][name] for row in rows], f"${latex_label(name, result.forecast.labels)}$"
    with figure(path, 1, 3, size=(11, 3.5)) as axes:
        shifts, errors, inverted = axes[0]
        for parameter, colour in zip(result.compared, COLOURS, strict=False):
            exact, linear = (
                [row[key][parameter] / row["sigma"][parameter] for row in rows] for key in ("exact", "linear")
            )
            shifts.plot(
                truth, exact, "o-", ms=3, color=colour, label=f"${latex_label(parameter, result.forecast.labels)}$"
            )
            shifts.plot(truth, linear, "--", color=colour)
            errors.plot(truth, [b - a for a, b in zip(exact, linear, strict=True)], "o-", ms=3, color=colour)
        shifts.legend()
        shifts.set(ylabel="shift / σ", title="exact (solid) and linear (dashed)")
        errors.axhspan(-LINEAR_TOLERANCE, LINEAR_TOLERANCE, color="0.88")
        errors.set(ylabel="(linear − exact) / σ", title=f"error of the linear bias, and ±{LINEAR_TOLERANCE}σ")
        inverted.plot(truth, truth, color="black", lw=1, label="exact")
        inverted.plot(truth, [row["linear_value"][name] for row in rows], "o--", ms=3, color=COLOURS[4], label="linear")
        inverted.set(ylabel=f"inferred {label}", title="the shift, inverted")
        inverted.legend()
        for axis in axes[0]:
            axis.set_xlabel(f"true {label}")
            axis.title.set_fontsize(10)
