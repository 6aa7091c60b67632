"""The figures of `explore`, after those of the Roman Fisher paper."""

import textwrap
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.lines import Line2D

from ..formats.posteriors import Posterior
from ..output.style import COLOURS, as_text, figure
from ..output.triangle import chain_for_getdist, plot_triangle, shown_parameters
from ..prediction.figures import plot_vector
from .explorer import Explorer
from .matrices import plot_covariance, plot_fisher
from .result import Exploration

_MERITS = {"fom1": "FoM1", "fom2": "FoM2"}
_SELECTIONS = {"without": "without this one", "up_to": "up to this one", "from": "from this one on"}


def save_figures(
    save: Callable[[str, Callable[[Path], Any]], None], result: Exploration, explorer: Explorer, chain: Posterior | None
) -> None:
    """`save(suffix, draw)` stores one figure. They are PDF files, fit for a paper."""
    scale = "θ (arcmin)" if explorer.layout.real else "ℓ"
    figures: dict[str, Callable[[Path], Any]] = {
        "vector": partial(plot_vector, explorer=explorer),
        "covariance": partial(plot_covariance, explorer=explorer),
        "fisher": partial(plot_fisher, explorer=explorer),
        "corner": partial(_corner, result=result, explorer=explorer, chain=chain),
    }
    plain: dict[str, Any] = {
        "probes": _probes,
        "log_posterior": _log_posterior,
        "scale_cuts": partial(_cuts, scale=scale, threshold=result.threshold),
    }
    curves = {
        "bins": ("sample", "bin", "tomographic bin", "selection"),
        "scales": (None, "scale", scale, "selection"),
        "non_gaussian": (None, "lambda", "λ in Cov$_G$ + λ Cov$_{NG}$", None),
        "prior_widths": ("group", "factor", "prior width / its own", "scaled"),
        "prior_correlations": ("group", "rho", "correlation ρ", "pairs"),
    }
    for study in result.studies:
        table = result.table(study)
        if study in plain:
            figures[study] = partial(plain[study], table=table)
        elif study in curves:
            split, x, title, lines = curves[study]
            for part, rows in table.groupby(split, sort=False) if split else [(None, table)]:
                suffix = study if part in (None, "all") else f"{study}.{part}"
                figures[suffix] = partial(_ratios, table=rows.dropna(subset="probes"), x=x, title=title, lines=lines)
    for suffix, draw in figures.items():
        save(f"{suffix}.pdf", draw)


def _probes(path: Path, table: Any) -> None:
    sets, choices = list(table["probes"].unique()), list(table["choice"].unique())
    with figure(path, 2, size=(max(5, 1.35 * len(sets)), 5.5), sharex=True) as axes:
        for axis, (key, title) in zip(axes[:, 0], _MERITS.items(), strict=True):
            for index, choice in enumerate(choices):
                heights = table[table["choice"] == choice][key].astype(float)
                places = np.arange(len(sets)) + 0.8 * ((index + 0.5) / len(choices) - 0.5)
                axis.bar(
                    places, heights, 0.8 / len(choices), color=COLOURS[index % len(COLOURS)], label=as_text(choice)
                )
            axis.set(yscale="log", ylabel=title)
        axes[1, 0].set_xticks(range(len(sets)), [as_text(name).replace("+", "\n+ ") for name in sets])
        axes[0, 0].figure.legend(
            *axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=len(choices)
        )


def _ratios(path: Path, table: Any, x: str, title: str, lines: str | None) -> None:
    """Figures of merit over the whole subset's: one column a subset, solid for choice B and dashed for BC."""
    sets, kinds = list(table["probes"].unique()), list(table[lines].unique()) if lines else [None]
    if lines == "scaled":
        kinds = list(dict.fromkeys([*kinds[:2], kinds[-1]]))
    with figure(path, 2, len(sets), size=(1.5 + 3.0 * len(sets), 5.4), sharex=True, sharey="row") as axes:
        for column, name in enumerate(sets):
            for axis, key in zip(axes[:, column], _MERITS, strict=True):
                axis.axhline(1, color="black", lw=0.6)
                for kind, colour in zip(kinds, COLOURS, strict=False):
                    for choice, style in (("B", "-"), ("BC", "--")):
                        rows = table[
                            (table["probes"] == name)
                            & (table["choice"] == choice)
                            & (table[lines] == kind if lines else True)
                        ]
                        axis.plot(rows[x], rows[f"{key}_ratio"].astype(float), style, color=colour, marker=".", ms=4)
                axis.set_xscale("log" if x in ("scale", "factor") else "linear")
            axes[0, column].set_title(as_text(textwrap.fill(name.replace("+", " + "), 30)), fontsize=10)
            axes[1, column].set_xlabel(title)
            if x == "bin":
                axes[1, column].xaxis.get_major_locator().set_params(integer=True)
        for axis, merit in zip(axes[:, 0], _MERITS.values(), strict=True):
            axis.set_ylabel(f"{merit} / benchmark")
        keys = [
            Line2D([], [], color=c, label=as_text(_SELECTIONS.get(k, k)))
            for k, c in zip(kinds, COLOURS, strict=False)
            if k
        ]
        keys += [
            Line2D([], [], color="black", ls=style, label=f"choice {choice}")
            for choice, style in (("B", "-"), ("BC", "--"))
        ]
        axes[0, 0].figure.legend(handles=keys, loc="outside upper center", ncols=len(keys) if len(sets) > 1 else 3)


def _cuts(path: Path, table: Any, scale: str, threshold: float) -> None:
    with figure(path, 2, size=(6.5, 5.5), sharex=True) as axes:
        top, bottom = axes[:, 0]
        top.axhspan(-threshold, threshold, color="0.88", label=f"±{threshold:g}σ")
        for index, column in enumerate(name for name in table if name.startswith("bias_")):
            label = as_text(column.removeprefix("bias_").removesuffix("_sigma"))
            top.plot(table["cut"], table[column], marker=".", color=COLOURS[index % len(COLOURS)], label=label)
        top.set_yscale("symlog", linthresh=1)
        top.set_ylabel("bias / σ")
        top.figure.legend(loc="outside right upper")
        bottom.loglog(table["cut"], table["fom2"].astype(float), marker=".", color="black")
        bottom.set(xlabel=f"last scale kept, {scale}", ylabel="FoM2")


def _log_posterior(path: Path, table: Any) -> None:
    with figure(path, size=(4.8, 4.5)) as axes:
        axes[0, 0].loglog(-table["full"], -table["fisher"], ".", color=COLOURS[0])
        axes[0, 0].axline((1, 1), (10, 10), color="black", ls="--", lw=1)
        span = (0.7 * -table.max().max(), 1.4 * -table.min().min())
        axes[0, 0].set(xlabel="−Δ ln P, full model", ylabel="−Δ ln P, Fisher", xlim=span, ylim=span)


def _corner(path: Path, result: Exploration, explorer: Explorer, chain: Posterior | None) -> None:
    forecast = result.forecast
    names, layers = shown_parameters(forecast, explorer.model.is_cosmological), dict[str, Any]()
    if chain is not None:
        names = [name for name in names if name in chain.names] or [
            name for name in forecast.sigma if name in chain.names
        ][:2]
        layers[chain.label] = chain_for_getdist(chain, names)
    layers["Fisher"] = forecast
    best = {row["parameter"]: row["map"] for row in result.studies.get("fits", ())}
    plot_triangle(
        path,
        names,
        layers,
        truth=forecast.fiducial,
        best_fit=best if set(names) <= set(best) else None,
        dashed=["Fisher"] * bool(chain),
    )
