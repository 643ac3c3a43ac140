"""Losses and their derivatives, against scikit-learn and their formulas."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose
from sklearn import metrics as sk

from jaxml import losses

SCORES = np.array([-30, -2.5, -0.5, 0.25, 1.5, 3, 30])
Y = np.array([1, 0, 1, 1, 0, 1, 0])
MARGIN = (2 * Y - 1) * SCORES
COUNTS = np.array([0, 1, 0, 2, 7, 20, 3])


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        (losses.zero_one, MARGIN < 0),
        (losses.logistic, -scipy.special.log_expit(MARGIN)),
        (losses.hinge, np.maximum(1 - MARGIN, 0)),
        (losses.squared_hinge, np.maximum(1 - MARGIN, 0) ** 2),
        (losses.perceptron, np.maximum(-MARGIN, 0)),
    ],
)
def test_binary_losses_in_any_coding(loss, expected):
    for y in (Y, 2 * Y - 1, Y == 1):
        assert_allclose(jax.jit(loss)(SCORES, y), expected, rtol=1e-6)


def test_other_losses():
    assert_allclose(losses.squared(SCORES, Y), (SCORES - Y) ** 2 / 2)
    assert_allclose(losses.squared(np.int8([100]), np.int8([-100])), [20000])
    assert_allclose(losses.huber(SCORES, Y, delta=2), scipy.special.huber(2, SCORES - Y))
    deviance = [
        sk.mean_poisson_deviance([y], [np.exp(s)]) for s, y in zip(SCORES, COUNTS, strict=True)
    ]
    assert_allclose(2 * losses.poisson(SCORES, COUNTS), deviance, rtol=1e-5, atol=1e-6)
    scores = np.c_[SCORES, -SCORES, 0 * SCORES]
    expected = -scipy.special.log_softmax(scores, axis=1)[np.arange(7), COUNTS % 3]
    assert_allclose(losses.softmax_cross_entropy(scores, COUNTS % 3), expected, atol=1e-6)
    assert np.isnan(losses.softmax_cross_entropy(scores[0], 3))


def test_derivatives_at_awkward_points():
    value, gradient = jax.value_and_grad(losses.softmax_cross_entropy)(
        jnp.array([1, -jnp.inf, 0]), 0
    )
    assert_allclose(value, 0.313262, rtol=1e-5)
    assert_allclose(gradient, [-0.268941, 0, 0.268941], rtol=1e-5)
    confident = jax.grad(losses.softmax_cross_entropy)(jnp.array([30.0, 0, 0]), 0)
    assert_allclose(confident, np.exp(-30) * np.array([-2, 1, 1]), rtol=1e-5)
    assert jax.grad(losses.logistic)(0.0, 1) == -0.5
    assert jax.hessian(losses.logistic)(0.0, 1) == 0.25
    assert jax.grad(losses.perceptron)(0.0, 1) == -1
    assert jax.hessian(losses.huber)(0.0, 0.0) == 1
    assert_allclose(jax.grad(losses.poisson)(1.0, 0), np.e, rtol=1e-6)
