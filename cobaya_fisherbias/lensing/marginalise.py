"""Templates whose amplitudes are marginalised by adding them to the covariance."""

from collections.abc import Mapping

import numpy as np

from ..arrays import Array
from ..cosmology.tables import Cosmology
from ..survey.covariance import Covariance, Whitener
from ..survey.statistics import AngularWindow
from .model import TwoPointModel

# Each amplitude's prior is this many times its own error: flat in effect, yet well conditioned.
_PRIOR_WIDTH = 1e3


def point_mass_templates(model: TwoPointModel, cosmology: Cosmology, values: Mapping[str, float]) -> Array:
    """γt of a point mass at each lens bin, up to a factor, shape (lenses, points) (MacCrann et al. 2020).

    It is ∫ n_l W_κ,s/f_K² dχ over θ², so one amplitude serves all source bins of a lens.
    """
    geometry, layout = model.geometry(cosmology), model.layout
    kernels = model.kernels(cosmology, values)
    sources, lenses = kernels["source"].shares, kernels["lens"].shares
    # A point mass has no meaning for a lens on top of the observer, where the integrand diverges.
    strength = (lenses * (model.grid.z > 0.01) / geometry.distance**2) @ geometry.convergence(sources).T
    profile = np.array([_mean_inverse_square(window) for window in layout.windows()])
    points = np.flatnonzero(layout.statistic == "gamma_t")
    templates = np.zeros((len(lenses), len(layout)))
    templates[layout.first[points], points] = strength[layout.first[points], layout.second[points]] * profile[points]
    return templates[templates.any(axis=1)]


def _mean_inverse_square(window: AngularWindow) -> float:
    """θ⁻² averaged over a point's annuli, in 1/arcmin²."""
    low, high = window.low, window.high
    if np.all(low == high):
        return float(window.weight @ low**-2.0)
    # The average diverges for a bin that starts at zero, whose mean angle stands in for it.
    if low[0] == 0:
        return float((2 / 3 * high[0]) ** -2)
    return float(window.weight @ (2 * np.log(high / low) / (high**2 - low**2)))


def principal_components(differences: Array, whiten: Whitener, count: int) -> Array:
    """The `count` leading modes of `differences` (scenarios, points) in the metric of χ² (Eifler et al. 2015)."""
    mixtures = np.linalg.svd(whiten(differences), full_matrices=False)[0]
    return mixtures[:, :count].T @ differences


def marginalising_covariance(templates: Array, whiten: Whitener) -> Covariance:
    """The term Σ σ² t tᵀ that frees the amplitude of each template t."""
    scaled = _PRIOR_WIDTH * templates / np.linalg.norm(whiten(templates), axis=1, keepdims=True)
    return Covariance.from_dense(scaled.T @ scaled)
