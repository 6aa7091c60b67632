"""A weighted sample in GetDist's own files."""

from collections.abc import Mapping

import numpy as np

from ..arrays import Array
from .labels import latex_label
from .result import GaussianResult
from .saved import Output


def save_chain(
    files: Output, weights: Array, minus_log_posterior: Array, columns: Mapping[str, Array], about: GaussianResult
) -> None:
    """PREFIX.STEM.txt and the files beside it. `about` tells which columns were sampled, their bounds and labels."""
    table = np.column_stack([weights, minus_log_posterior, *columns.values()])
    files.save("txt", lambda path: np.savetxt(path, table, fmt="%.10g"))
    labels = {name: " ".join(latex_label(name, about.labels).split()) for name in columns}
    names = (f"{name}{'*' * (name not in about.sampled)} {label}\n" for name, label in labels.items())
    files.save_text("paramnames", "".join(names))
    ends = {name: ["N" if end is None else repr(float(end)) for end in both] for name, both in about.bounds.items()}
    files.save_text(
        "ranges", "".join(f"{name} {low} {high}\n" for name, (low, high) in ends.items() if name in columns)
    )
    files.save_text("properties.ini", "sampler = nested\nburn_removed = T\n")
