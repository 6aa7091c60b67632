"""The curvature that Gauss-Newton steps leave out, estimated from the Jacobians that a fit has already taken."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import eigh

from ..arrays import Array

MEMORY = 8  # earlier Jacobians kept; by then the weight of the oldest has faded to that of no estimate
_FADING = 0.3  # the weight of each Jacobian against the next, since the model is quadratic only nearby
_UNEXPLORED = 1e-4  # directions that hold less of the steps' weight than this get no estimate
_FLATTEST = 0.05  # of the Gauss-Newton curvature, so that no step is over 20 times the Gauss-Newton one


def second_order_term(visited: Sequence[tuple[Array, Array]], residuals: Array, scale: Array) -> Array:
    """S = Σ rᵢ ∇²rᵢ at the last of the `visited` pairs of a point and its Jacobian, where the residuals are r.

    Each earlier pair gives a secant condition S (xₖ − x) = (Jₖ − J)ᵀ r, which is exact for a quadratic model. S is the
    symmetric matrix that meets them best by least squares, with each parameter in units of its `scale`.
    """
    x, jacobian = visited[-1]
    earlier = [pair for pair in reversed(visited) if np.any(pair[0] != x)]
    steps = np.reshape([point - x for point, _ in earlier], (-1, len(x))) / scale
    changes = (np.reshape([residuals @ other for _, other in earlier], steps.shape) - residuals @ jacobian) * scale
    weights = _FADING ** np.arange(len(earlier)) / np.sum(steps**2, axis=1)
    # The normal equations are S A + A S = B + Bᵀ, which are diagonal in the eigenvectors of A.
    values, vectors = np.linalg.eigh((steps.T * weights) @ steps)
    crossed = vectors.T @ (changes.T * weights) @ steps @ vectors
    term = (crossed + crossed.T) / (values[:, None] + values + _UNEXPLORED)
    return vectors @ term @ vectors.T / np.outer(scale, scale)


def corrected_curvature(precision: Array, term: Array, pinned: Array) -> Array:
    """The positive definite `precision` plus as much of the symmetric `term` as leaves it so.

    The parameters in the mask `pinned` press against a bound. They are decoupled, since Q may curve downwards along
    them, which must not flatten the directions that are still free.
    """
    curvature, free = np.diag(precision.diagonal()), np.ix_(~pinned, ~pinned)
    if not pinned.all():
        definite = (precision + 1e-12 * curvature)[free]
        values, vectors = eigh(term[free], definite)
        directions = definite @ vectors
        curvature[free] = definite + (directions * np.maximum(values, _FLATTEST - 1)) @ directions.T
    return curvature
