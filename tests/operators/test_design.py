"""Products and moments of dense X."""

import jax
import jax.numpy as jnp
import numpy as np
from helpers import normal
from numpy.testing import assert_allclose, assert_array_equal
from reference import problem
from sklearn import linear_model

import jaxml
from jaxml import density, linear
from jaxml._operators.design import Dense


def test_the_operator_multiplies_at_full_precision():
    X, identity = jnp.full((256, 256), 1 + 2**-12), jnp.eye(256)
    assert_array_equal(Dense.of(X).times(identity), X)
    X, y, _ = problem(kind="binary")
    for model in (linear.Logistic(0.1, 0.5), linear.Ridge(0.1), linear.Lasso(0.1)):
        program = jax.jit(jaxml.cross_validate).trace(model, X, y > 0).lower().as_text()
        products = [line for line in program.splitlines() if "dot_general" in line]
        assert products and all("HIGHEST" in line for line in products)


def test_large_moments_are_measured_in_threads_and_merged_on_the_device():
    X = normal(7001, 300) + 5
    Y = X[:, :3] @ normal(3, 1500) + normal(7001, 1500)
    cv = jaxml.cross_validate(linear.Ridge(0.1, standardize=False), X, Y, folds=2)
    assert_allclose(cv.fit.coef, linear_model.Ridge(700.1).fit(X, Y).coef_.T, atol=1e-4)
    assert_allclose(jaxml.fit(density.Normal(), X).covariance, np.cov(X.T, ddof=0), atol=1e-5)
