"""Slopes of noisy functions along the posterior's weakest axes, against analytic ones."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cobaya_fisherbias.inference.derivatives import ERROR_TOLERANCE, Noise, differentiate
from cobaya_fisherbias.inference.prior import Prior
from cobaya_fisherbias.inference.weak_axes import weak_axes

PRIOR = Prior.flat(("a", "b"), [-10, -10], [10, 10])
# a + b is known to 0.007, and a − b to 1.4.
SLOPES = np.array([[100.0, 100.0], [100.0, 100.0], [0.7, -0.7]])
COVARIANCE = np.linalg.inv(SLOPES.T @ SLOPES)


def errors(jacobian):
    return np.sqrt(np.linalg.inv(jacobian.T @ jacobian).diagonal())


def differentiated(function, noise=0.01):
    def summary(jacobian):
        return errors(jacobian), np.zeros(2)

    known = Noise(np.full(2, noise), lambda jacobian: np.linalg.inv(jacobian.T @ jacobian))
    return differentiate(function, np.zeros(2), PRIOR, errors, summary, 0.1, noise=known).jacobian


@given(st.floats(0, 1))
def test_a_sawtooth_does_not_reach_the_errors(phase):
    def noisy(points):
        # Between its jumps it has a slope of its own, which short steps agree on.
        return points @ SLOPES.T + 0.01 * ((points[:, :1] * 3.7 + phase) % 1)

    assert errors(differentiated(noisy)) == pytest.approx(errors(SLOPES), rel=ERROR_TOLERANCE)


def test_steps_are_shortened_where_a_cubic_does_not_hold():
    def bent(points):
        return points @ SLOPES.T + [0, 0, 0.02] * points[:, :1] ** 5

    assert errors(differentiated(bent)) == pytest.approx(errors(SLOPES), rel=ERROR_TOLERANCE)


def test_a_jump_within_the_long_steps_leaves_the_short_ones_standing():
    def broken(points):
        return points @ SLOPES.T + 3 * (points[:, :1] > 0.2)

    assert errors(differentiated(broken)) == pytest.approx(errors(SLOPES), rel=1e-6)


def test_no_point_leaves_the_prior_and_a_failure_changes_nothing():
    seen, prior = [], Prior.flat(("a", "b"), [-0.8, -10], [10, 10])

    def failing(points):
        seen.append(points)
        return np.where(points[:, :1] > 0.7, np.nan, 2 * points @ SLOPES.T)

    axes = weak_axes(failing, np.zeros(2), prior, COVARIANCE, np.full(2, 0.01), np.full(2, 0.02))
    assert np.vstack(seen)[:, 0].min() == pytest.approx(-0.8)
    assert np.array_equal(axes.corrected(SLOPES), SLOPES)


def test_steps_that_are_long_enough_cost_no_further_points():
    sizes = []
    weak_axes(
        lambda x: sizes.append(len(x)) or x @ SLOPES.T, np.zeros(2), PRIOR, COVARIANCE, np.ones(2), np.full(2, 1e-3)
    )
    assert sizes == [1]
