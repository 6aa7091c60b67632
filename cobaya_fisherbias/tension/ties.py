"""The reference, as a term in the fit to our own data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array
from ..formats.posteriors import Posterior
from ..inference.gaussian import inverse
from ..inference.gaussian_mixture import GaussianMixture
from ..inference.least_squares import Objective
from ..inference.prior import Prior
from ..inference.proposal import effective_size
from ..model import Model
from ..systematics.hypothesis import Hypothesis
from .centring import edge_terms
from .densities import Side
from .shifts import Frame

PIN = 0.01  # a pinned derived parameter is held to this share of its error
# Taking a shared prior out can leave the reference with no information in some direction. This share stays.
RESIDUAL_PRECISION = 1e-3
_SAMPLING_ERRORS = 3.0  # what is left of a chain's precision or pull is information beyond so many of its errors


def root_precision(precision: Array) -> Array:
    """W with |v W|² = vᵀ precision v."""
    scale = np.sqrt(np.abs(precision.diagonal())) + 1e-300
    values, vectors = np.linalg.eigh(precision / np.outer(scale, scale))
    return scale[:, None] * vectors * np.sqrt(np.maximum(values, 0))


@dataclass(frozen=True, eq=False)
class Tie:
    """The reference as it acts on our fit: a Gaussian in the compared parameters, and `prior` with any pinned.

    Fits under a tie that is `centred` avoid the edges of flat priors.
    """

    centre: Array
    root: Array
    prior: Prior
    centred: bool = False

    def untied(self, prior: Prior) -> Tie:
        """The fit of our data alone, under this `prior`."""
        return replace(self, root=0 * self.root, prior=prior)

    def objective(self, frame: Frame, hypothesis: Hypothesis, data: Array, amplitudes: Prior) -> Objective:
        """Q over θ and the amplitudes, for the whitened `data`."""

        def residuals(points: Array) -> Array:
            white, compared = frame.compared(points, hypothesis)
            edges = edge_terms(self.prior, points[:, : len(self.prior.names)]) if self.centred else points[:, :0]
            return np.hstack([white - data, (compared - self.centre) @ self.root, edges])

        return Objective(
            residuals, self.prior.extended(amplitudes), hypothesis.costs, noisy=hypothesis.extended.is_noisy
        )


def tie_to_fiducial(model: Model, names: Sequence[str], centre: Array, own_covariance: Array) -> Tie:
    """Holds the compared `names` at the fiducial point, where they have the values `centre`."""
    prior = model.prior
    pinned, derived = np.isin(prior.names, names), ~np.isin(names, prior.names)
    held = replace(
        prior, lower=np.where(pinned, model.centre, prior.lower), upper=np.where(pinned, model.centre, prior.upper)
    )
    return Tie(centre, np.diag(derived / (PIN * np.sqrt(own_covariance.diagonal()))), held)


def gaussians_of(prior: Prior) -> dict[str, tuple[float, float]]:
    """The mean and σ of each Gaussian prior."""
    rows = zip(prior.names, prior.mean, prior.sigma, strict=True)
    return {name: (mean, sigma) for name, mean, sigma in rows if sigma < np.inf}


def shared_priors(prior: Prior, names: Sequence[str], reference: Posterior) -> Array:
    """The mask of the `names` on which both analyses have the same Gaussian prior."""
    ours = gaussians_of(prior)
    return np.array(
        [name in ours and np.allclose(reference.priors.get(name, np.nan), ours[name], atol=0) for name in names]
    )


def tie_to_posterior(prior: Prior, names: Sequence[str], reference: Posterior) -> Tie:
    """Another experiment's Gaussian in the compared `names`.

    A Gaussian prior that both analyses use is in ours already, so it is taken out of theirs.
    """
    centre, covariance = reference.marginal(names)
    ours, shared = gaussians_of(prior), shared_priors(prior, names, reference)
    precision, pull = inverse(covariance), np.zeros(len(names))
    for index in np.flatnonzero(shared).tolist():
        mean, sigma = ours[names[index]]
        precision[index, index] -= sigma**-2
        pull[index] = (centre[index] - mean) / sigma**2
    if not shared.any():
        return Tie(centre, root_precision(precision), prior)
    noise = 0.0 if reference.weights is None else np.sqrt(2 / effective_size(reference.weights))
    least = max(_SAMPLING_ERRORS * noise, RESIDUAL_PRECISION)
    # Weak data that lie far off show in the chain's mean, long before they show in its width.
    whole = inverse(covariance).diagonal()
    is_measured = (precision.diagonal() > least * whole) | (np.abs(pull) > least * np.sqrt(whole))
    precision, lower = precision * np.outer(is_measured, is_measured), np.linalg.cholesky(covariance)
    # Along these axes the reference is a unit Gaussian, of whose precision the `shares` are its own data's.
    shares, axes = np.linalg.eigh(lower.T @ precision @ lower)
    axes = lower @ axes
    pulls = (pull * is_measured) @ axes
    is_known, shares = (shares > least) | (np.abs(pulls) > least), np.maximum(shares, least / _SAMPLING_ERRORS)
    moved = axes @ (is_known * pulls / shares)
    return Tie(centre + moved, np.linalg.inv(axes).T * np.sqrt(shares * is_known), prior)


def reference_likelihood(prior: Prior, names: Sequence[str], given: Posterior) -> Side:
    """The reference as a density. Without a prior that ours holds already, it is the Gaussian of the tie."""
    side = Side.of(given, names)
    if not shared_priors(prior, names, given).any():
        return side
    tie = tie_to_posterior(prior, names, given)
    precision = tie.root @ tie.root.T + RESIDUAL_PRECISION * inverse(given.marginal(names)[1])
    return Side(GaussianMixture.single(tie.centre, inverse(precision)), side.effective)
