"""What Cobaya's `.updated.yaml` and `.input.yaml` say about a chain."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from ...errors import FisherBiasError
from ..tables import read_text
from .paths import beside
from .record import Order, Record, order_of

_POST = ".post."


def with_cobaya_settings(record: Record, root: Path) -> Record:
    """The record with its sampler, temperature, burn-in and priors.

    The output of `post` names the sampler and `skip` only in its `.input.yaml`, and that of a second `post` has lost
    the sampler. So the chains that it came from are consulted too.
    """
    own = _descriptions(root)
    files = [*own, *(file for parent in _parents(root) for file in _descriptions(parent))]
    try:
        # The base loader makes only strings, lists and dictionaries, whatever tags the file holds.
        infos = [yaml.load(read_text(file, "chain"), yaml.BaseLoader) for file in files]
        sampler, options = _sampler(infos)
        posts = [_block(info, "post") for info in infos]
        skipped = any(_number(post, "skip", 0) > 0 for post in posts)
        is_post = _POST in root.name or any(posts)
        # `post` cools a tempered chain.
        temperature = 1.0 if is_post else _number(options, "temperature", 1)
        params = {**_block(infos[0], "params"), **_block(_block(posts[0], "add"), "params")}
        priors = _gaussian_priors(params)
        from_class = any("classy" in name for name in _block(infos[0], "theory"))
    except (yaml.YAMLError, AttributeError, TypeError, ValueError, RecursionError) as error:
        names = " or ".join(f"'{file}'" for file in files)
        raise FisherBiasError(f"{names} is not a Cobaya input file. Mend or remove it.") from error
    order = order_of(sampler, record.label)
    if skipped and order is Order.NESTED:
        raise FisherBiasError(
            f"'{record.label}' is a nested sample whose first rows, the posterior's tails, were cut by `skip` in "
            "`post`. Run `post` again without `skip`."
        )
    return replace(
        record,
        order=Order.SETTLED if skipped else record.order if order is Order.UNKNOWN else order,
        temperature=temperature,
        parameters=frozenset(params),
        from_class=from_class or record.from_class,
        priors=priors,
        files=(*record.files, *files),
    )


def _descriptions(root: Path) -> list[Path]:
    return [file for suffix in ("updated.yaml", "input.yaml") if (file := beside(root, suffix)).is_file()]


def _parents(root: Path) -> list[Path]:
    """The prefixes that `post` started from, the latest first."""
    steps = root.name.split(_POST)
    return [root.parent / _POST.join(steps[:count]) for count in range(len(steps) - 1, 0, -1)]


def _block(info: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    return info[key] if isinstance(info.get(key), Mapping) else {}


def _number(block: Mapping[str, Any], key: str, default: float) -> float:
    return default if block.get(key, "") in ("", "null", "~") else float(block[key])


def _sampler(infos: list[Any]) -> tuple[str | None, Mapping[str, Any]]:
    """The type or name of the first sampler that is named, and its options."""
    for info in infos:
        for name in (samplers := _block(info, "sampler")):
            options = _block(samplers, name)
            kind = options.get("sampler_type")
            # Cobaya gives `evaluate` the type of a Markov chain.
            return kind if kind in ("mcmc", "nested") and name != "evaluate" else name, options
    return None, {}


def _gaussian_priors(params: Mapping[str, Any]) -> dict[str, tuple[float, float]]:
    priors = {name: _block(_block(params, name), "prior") for name in params}
    return {
        name: (_number(prior, "loc", 0), _number(prior, "scale", 1))
        for name, prior in priors.items()
        if prior.get("dist") == "norm"
    }
