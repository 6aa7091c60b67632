"""How the figures of merit depend on the photo-z and shear calibration priors."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Array
from ..errors import FisherBiasError, number
from .choices import setting
from .explorer import Explorer, Row

FACTORS = (0.1, 0.2, 0.33, 0.5, 1.0, 2.0, 3.0, 5.0, 10.0)
_GROUPS = {"photo_z": "dz", "lens_photo_z": "dz_lens", "shear_calibration": "m"}
_CORRELATIONS = {"all": np.arange(-1, 10) / 10, "adjacent": np.arange(-5, 6) / 10}


def _groups(explorer: Explorer) -> dict[str, Array]:
    """The sampled parameters with Gaussian priors that are, or that feed, each kind of nuisance parameter."""
    model = explorer.model
    gaussian = explorer.prior_precision.diagonal() > 0
    found = {kind: np.flatnonzero(gaussian & setting(model, stem)) for kind, stem in _GROUPS.items()}
    if not any(map(len, found.values())):
        raise FisherBiasError("it needs dz_i or m_i sampled under Gaussian priors")
    # Neighbours in redshift, whatever the order in the input.
    return {
        kind: np.array(sorted(rows, key=lambda i: (len(model.names[i]), model.names[i])))
        for kind, rows in found.items()
        if len(rows)
    }


def _rows(explorer: Explorer, prior: Array, **about: object) -> list[Row]:
    sets = explorer.main_sets.items()
    return [row for name, mask in sets for row in explorer.ratios(explorer.fishers[name], mask, name, prior, **about)]


def prior_widths(explorer: Explorer) -> list[Row]:
    """The priors' widths rescaled, together and one bin at a time (Figures 11 and 13)."""
    rows, names = [], explorer.model.names
    for kind, group in _groups(explorer).items():
        for label, chosen in (("all", group), *((names[index], np.array([index])) for index in group)):
            for factor in FACTORS:
                widths = np.where(np.isin(np.arange(len(names)), chosen), factor, 1.0)
                rows += _rows(
                    explorer,
                    explorer.prior_precision / np.outer(widths, widths),
                    group=kind,
                    scaled=label,
                    factor=factor,
                )
    return rows


def correlation_matrix(form: str, rho: float, size: int) -> Array:
    """Eq. 11 (`all` pairs of bins) or Eq. 12 (`adjacent` ones), if it is positive definite."""
    distance = np.abs(np.subtract.outer(np.arange(size), np.arange(size)))
    pattern = (distance > 0) * 1.0 if form == "all" else (distance == 1) * 1.0
    spectrum = np.linalg.eigvalsh(pattern)
    low, high = -1 / spectrum[-1], -1 / spectrum[0]
    if not low + 1e-9 < rho < high - 1e-9:
        raise FisherBiasError(
            f"A correlation of {rho:g} between {form} pairs of {size} bins is not positive definite; it must lie "
            f"between {low:.3f} and {high:.3f}."
        )
    return np.eye(size) + rho * pattern


def prior_correlations(explorer: Explorer, correlations: Sequence[float] = ()) -> list[Row]:
    """The priors correlated between bins, at their own widths (Figures 12 and 14)."""
    rows: list[Row] = []
    for kind, group in _groups(explorer).items():
        block = np.ix_(group, group)
        sigma = np.sqrt(np.linalg.inv(explorer.prior_precision[block]).diagonal())
        for form, default in _CORRELATIONS.items() if len(group) > 1 else ():
            for rho in [number(each, "correlation") for each in correlations] or default.tolist():
                about, prior = {"group": kind, "pairs": form, "rho": rho}, explorer.prior_precision.copy()
                try:
                    prior[block] = np.linalg.inv(correlation_matrix(form, rho, len(group))) / np.outer(sigma, sigma)
                except FisherBiasError as error:
                    rows += [{**about, "note": str(error)}] * bool(correlations)
                else:
                    rows += _rows(explorer, prior, **about)
    return rows
