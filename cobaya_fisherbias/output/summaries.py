"""Opens whatever a user has of a result: a chain, GetDist's summaries, a saved result, or typed numbers."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import FisherBiasError, listed, number, suggest
from ..formats import planck
from ..formats.chains import Order, Record, chain_files, named_chain, read_record, weighted_samples
from ..formats.chains.montepython_files import has_scale, label_scale
from ..formats.chains.paths import beside
from ..formats.chains.record import not_a_posterior
from ..formats.names import our_names, standard_name, with_derived
from ..formats.physical import require_physical_mean, require_physical_samples
from ..formats.posteriors import Posterior, from_gaussian, from_samples
from ..formats.tables import read_table, read_text, reading
from .records import load_result
from .result import GaussianResult

_TYPED = re.compile(r"([^=\s]+)\s*=\s*(\S+?)\s*(?:\+/?-|±)\s*(\S+)")
# Below this share of the largest weight a row is a nested sampler's draw from the prior, where anything may occur.
_NEGLIGIBLE_WEIGHT = 1e-6


@dataclass(frozen=True, eq=False)
class _Side:
    """A posterior, all names that it came with, and for a chain the `order` of its rows."""

    posterior: Posterior
    names: Sequence[str]
    order: Order | None = None


def read_posteriors(
    givens: Sequence[Any], *, renames: Mapping[str, str] | None = None, burn_in: float | None = None
) -> list[Posterior]:
    """The sides of a comparison, each in a form that `read_posterior` takes.

    `renames` maps their names to ours, or to `weight` or `log_weight`. `burn_in` is the share of rows to drop from
    each chain that is not a nested sample. Each must take effect on at least one side.
    """
    renames = checked_renames(renames)
    if burn_in is not None:
        number(burn_in, "burn-in", above=-1e-12, most=0.95)
    sides = [_read_side(given, renames, burn_in) for given in givens]
    names = list(dict.fromkeys(name for side in sides for name in side.names))
    for theirs, ours in renames.items():
        if theirs not in names:
            hint = suggest(theirs, names) if names else "It applies to --observed and --reference; remove it."
            raise FisherBiasError(f"--rename {theirs}={ours}: no side has a parameter '{theirs}'. {hint}")
        if ours in ("weight", "log_weight") and not any(side.order and theirs in side.names for side in sides):
            raise FisherBiasError(f"--rename {theirs}={ours}: only a chain has weights. Remove it.")
    if burn_in is not None:
        _require_chain(sides, burn_in)
    return [side.posterior for side in sides]


def read_posterior(given: Any, *, renames: Mapping[str, str] | None = None, burn_in: float | None = None) -> Posterior:
    """From a path, NAME=MEAN+-ERROR words, {name: (mean, error)}, one of our results, or samples in memory.

    Those are GetDist's `MCSamples`, Cobaya's `SampleCollection`s, or pandas's `DataFrame`s.
    """
    return read_posteriors([given], renames=renames, burn_in=burn_in)[0]


def checked_renames(renames: Any) -> dict[str, str]:
    """The option `rename` as a dictionary."""
    renames = renames or {}
    if not isinstance(renames, Mapping) or not all(isinstance(n, str) and n for pair in renames.items() for n in pair):
        raise FisherBiasError(f"rename: got {renames!r}, expected a mapping of their names to ours.")
    return dict(renames)


def _require_chain(sides: Sequence[_Side], burn_in: float) -> None:
    chains = [side for side in sides if side.order]
    if not chains:
        raise FisherBiasError(f"--burn-in {burn_in:g} applies to a chain, and no side is one. Remove it.")
    if burn_in > 0 and all(side.order is Order.NESTED for side in chains):
        raise FisherBiasError(
            f"--burn-in {burn_in:g} cannot apply: '{chains[0].posterior.label}' is a nested sample, whose first rows "
            "are the posterior's tails. Remove the option."
        )


def _read_side(given: Any, renames: Mapping[str, str], burn_in: float | None) -> _Side:
    if isinstance(given, Posterior):
        return _Side(given, list(given.origins.values()))
    if isinstance(given, GaussianResult) and given.kind == "sample":
        given = given.to_getdist()
    if isinstance(given, GaussianResult):
        return _from_result(given, given.kind, renames)
    if isinstance(given, Mapping):
        return _from_typed(list(given.items()), renames)
    if not (items := listed(given)):
        raise FisherBiasError("Got no result. Expected a chain, or numbers, as in S8=0.83+-0.013.")
    if not all(isinstance(item, str | os.PathLike) for item in items):
        # Imported here, since GetDist and pandas are slow to load and files need neither.
        from ..formats.chains.objects import object_record

        return _from_record(object_record(items), renames, burn_in)
    words = [os.fspath(item) for item in items]
    paths = [Path(word).expanduser() for word in words]
    with reading(words[0], "chain"):
        if [word.lower() for word in words] == [planck.NAME] and not chain_files(paths[0]):
            return _read_side(planck.planck2018(renames), renames, burn_in)
        is_typed = "=" in words[0] and ("=" in paths[0].name or _TYPED.fullmatch(words[0]))
        if is_typed and not paths[0].exists() and not chain_files(paths[0]):
            return _from_typed([_parse_typed(word) for word in words], renames)
        return _from_paths(paths, renames, burn_in)


def _from_paths(paths: Sequence[Path], renames: Mapping[str, str], burn_in: float | None) -> _Side:
    path, (root, files) = paths[0], named_chain(paths)
    if path.suffix == ".json":
        if (result := load_result(path)).kind == "sample":
            return _from_paths([path.with_suffix("")], renames, burn_in)  # its chain lies beside it
        return _from_result(result, path.stem, renames, (path,))
    if files and path.suffix not in (".margestats", ".covmat"):
        return _from_record(read_record(root, files), renames, burn_in)
    if beside(root, "margestats").is_file():
        return _from_margestats(root, renames)
    if path.suffix == ".covmat" and path.is_file():
        raise FisherBiasError(f"'{path}' holds no means. Put '{root.name}.margestats' beside it, or name the chain.")
    if any(beside(root, ending).is_file() for ending in ("minimum.txt", "bestfit.txt")):
        raise not_a_posterior(root.name, "minimize")
    raise FisherBiasError(
        f"There is no chain '{path}'. Expected a file, a folder of MontePython's, or the prefix of {root.name}.1.txt, "
        f"{root.name}_1.txt or {root.name}.margestats; or numbers, as in S8=0.83+-0.013; or {planck.NAME}."
    )


def _from_record(record: Record, renames: Mapping[str, str], burn_in: float | None) -> _Side:
    chain = weighted_samples(record, renames, burn_in)
    posterior = from_samples(
        record.label,
        chain.names,
        chain.samples,
        chain.weights,
        renames,
        from_class=record.from_class,
        notices=chain.notices,
        files=record.files,
    )
    posterior = replace(posterior, priors=_under_our_names(record.priors, posterior))
    return _Side(_physical(posterior), record.columns, record.order)


def _under_our_names(values: Mapping[str, Any], posterior: Posterior) -> dict[str, Any]:
    return {ours: values[theirs] for ours, theirs in posterior.origins.items() if theirs in values}


def _physical(posterior: Posterior) -> Posterior:
    """The posterior, if each standard parameter that it came with is within its physical range."""
    for index, name in enumerate(posterior.names):
        if (theirs := posterior.origins[name]) == "derived":
            continue
        require_physical_mean(posterior.label, name, theirs, posterior.mean[index])
        if posterior.samples is not None and posterior.weights is not None:
            column = posterior.samples[posterior.weights > _NEGLIGIBLE_WEIGHT * posterior.weights.max(), index]
            require_physical_samples(posterior.label, name, theirs, column.min(), column.max())
    return posterior


def _parse_typed(word: str) -> tuple[str, tuple[float, float]]:
    match = _TYPED.fullmatch(word.replace("−", "-").strip())
    try:
        return match[1], (float(match[2]), float(match[3]))  # type: ignore[index]
    except (TypeError, ValueError) as error:
        raise FisherBiasError(f"Got '{word}', expected NAME=MEAN+-ERROR, as in S8=0.83+-0.013.") from error


def _from_typed(pairs: Sequence[tuple[str, Any]], renames: Mapping[str, str]) -> _Side:
    for name, pair in pairs:
        if not isinstance(name, str) or len(listed(pair)) != 2:
            raise FisherBiasError(f"{name}: got {pair!r}, expected a name with (mean, error).")
    names = [name for name, _ in pairs]
    mean = np.array([number(pair[0], f"The mean of {name}") for name, pair in pairs])
    sigma = np.array([number(pair[1], f"The error of {name}", above=0) for name, pair in pairs])
    _require_distinct(names, mean.tolist(), renames)
    return _Side(_physical(from_gaussian("typed", names, mean, np.diag(sigma**2), renames, ())), names)


def _require_distinct(names: Sequence[str], means: Sequence[float], renames: Mapping[str, str]) -> None:
    """Refuses a quantity that is typed twice, under any spelling, or in two forms such as h and H0."""
    given_as: dict[str, str] = {}
    matched = our_names(names, renames, dict(zip(names, means, strict=True)))
    for name, mean, ours in zip(names, means, matched, strict=True):
        # A name that lost its claim to another was left as it is.
        claim = renames.get(name) or standard_name(ours.rstrip("'"), typical=mean)
        for form in with_derived({claim: 1.0}, combine=False):
            if form in given_as:
                raise FisherBiasError(f"Got {form} twice, as {given_as[form]} and as {name}. Keep one.")
            given_as[form] = name


def _from_result(result: Any, label: str, renames: Mapping[str, str], files: tuple[Path, ...] = ()) -> _Side:
    if not isinstance(result, GaussianResult):
        raise FisherBiasError(
            f"'{label}' is a result of `{result.kind}`; expected one of `fit`, `forecast` or `sample`."
        )
    names = result.covariance["names"]
    ranges = {name: (low, high) for name, (low, high) in result.bounds.items() if low is not None and high is not None}
    mean = np.array([result.centre[name] for name in names])
    posterior = from_gaussian(
        label, names, mean, result.covariance["matrix"], renames, names, is_best_fit=True, files=files
    )
    stopped = dict.fromkeys(result.stopped)
    at_edge = frozenset(_under_our_names(stopped, posterior))
    return _Side(replace(posterior, ranges=_under_our_names(ranges, posterior), at_edge=at_edge), names)


def _from_margestats(root: Path, renames: Mapping[str, str]) -> _Side:
    """Means and errors from `.margestats`, and correlations from the `.covmat` beside it, where it has them."""
    path = beside(root, "margestats")
    text = read_text(path, "margestats")
    rows = [line.split() for line in text.splitlines() if line.strip()]
    start = next((i + 1 for i, row in enumerate(rows) if row[0].lower() == "parameter"), len(rows))
    try:
        stats = {row[0].rstrip("*"): (float(row[1]), float(row[2])) for row in rows[start:]}
    except IndexError, ValueError:
        stats = {}
    if not stats or (not text.endswith("\n") and len(rows[-1]) < 4):
        raise FisherBiasError(f"'{path}' is cut off, or is not GetDist's table of parameter, mean and sddev.")
    names, (mean, sigma) = list(stats), np.transpose(list(stats.values()))
    labels = {row[0].rstrip("*"): _margestats_label(row) for row in rows[start:]}
    scales = [label_scale(name, labels[name], stats[name][0]) for name in names]
    mean, sigma = mean * scales, sigma * scales
    correlation, correlated, files = np.eye(len(names)), [], [path]
    if (covmat := beside(root, "covmat")).is_file():
        table = read_table(covmat, "covmat")
        if table.values.shape != (len(table.names),) * 2 or not np.all(table.values.diagonal() > 0):
            raise FisherBiasError(f"'{covmat}' must be a square covariance under a header line of parameter names.")
        correlated = [name for name in table.names if name in stats]
        theirs, ours = [table.names.index(n) for n in correlated], [names.index(n) for n in correlated]
        scale = np.sqrt(table.values.diagonal())
        correlation[np.ix_(ours, ours)] = (table.values / np.outer(scale, scale))[np.ix_(theirs, theirs)]
        files.append(covmat)
    covariance, from_class = correlation * np.outer(sigma, sigma), any(map(has_scale, labels.values()))
    posterior = from_gaussian(
        root.name, names, mean, covariance, renames, correlated, from_class=from_class, files=tuple(files)
    )
    return _Side(_physical(posterior), names)


def _margestats_label(row: Sequence[str]) -> str:
    """The words after the last limit, which ends with its type."""
    types = [index for index, word in enumerate(row) if word in ("two", "<", ">", "none")]
    return " ".join(row[types[-1] + 1 :]) if types else ""
