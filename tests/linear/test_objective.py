"""Constant columns, offsets and units do not disturb a linear fit in float32."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from linear_cases import (
    RAW,
    each_model,
    each_route,  # noqa: F401
)
from numpy.testing import assert_allclose
from reference import problem

import jaxml
from jaxml import linear, losses

LINE = [1, 3, 5, 7, 9, 11]


@pytest.mark.parametrize("model", [linear.LeastSquares(), linear.Lasso(1e-3), linear.Logistic(0.1)])
@pytest.mark.parametrize("convert", [np.asarray, jnp.asarray])
def test_a_constant_column_gets_zero(model, convert):
    X = np.c_[np.full(7, 0.1), np.arange(7)].astype(np.float32)
    weights = np.linspace(0.3, 1, 7)
    fit = jaxml.fit(model, convert(X), [0, 1, 0, 0, 1, 1, 1], sample_weight=weights)
    assert fit.coef[0] == 0 and fit.coef[1] > 0


@pytest.mark.parametrize(
    "x",
    [
        np.float32(1e5 + np.arange(6)),
        jnp.float32(1e5 + np.arange(6)),
        1.7e9 + np.arange(6.0),
        1_700_000_000_000_123 + np.arange(6),
        jnp.int32(1_700_000_001 + np.arange(6)),
    ],
    ids=["float32", "jax float32", "float64", "int64", "jax int32"],
)
@pytest.mark.parametrize("model", [linear.LeastSquares(**RAW), linear.Linear(losses.huber, 0)])
def test_a_large_offset(model, x):
    X = x[:, None]
    fit = jaxml.fit(model, X, LINE)
    assert_allclose(fit.coef, [2], rtol=1e-5)
    assert_allclose(jaxml.predict(fit, X), LINE, atol=1e-4)
    assert_allclose(jax.jit(lambda fit: jaxml.predict(fit, X))(fit), LINE, atol=1e-4)


def test_a_large_offset_leaves_the_variance_and_works_under_jit():
    X = np.float32(1e5 + np.arange(6))[:, None]
    fit = jax.jit(jaxml.fit)(linear.Ridge(1, **RAW), X, np.array(LINE))
    assert_allclose(fit.coef, [2 * 2.916667 / (2.916667 + 1)], rtol=1e-5)


def test_a_large_offset_in_y():
    X, y, _ = problem()
    plain, moved = (jaxml.cross_validate(linear.Ridge(0.1), X, y + c) for c in (0, 1.7e9))
    assert_allclose(moved.scores, plain.scores, rtol=1e-4)
    assert_allclose(moved.fit.coef, plain.fit.coef, rtol=1e-3)


@each_model
@given(exponents=st.lists(st.integers(-30, 30), min_size=6, max_size=6), seed=st.integers(0, 99))
def test_units_offsets_and_row_order_do_not_matter(model, kind, exponents, seed):
    X, y, w = problem(kind=kind, seed=seed)
    order = np.random.default_rng(seed).permutation(len(y))
    moved = (X + 1e6) * 10.0 ** np.array(exponents)
    plain = jaxml.fit(model, X, y, sample_weight=w)
    other = jaxml.fit(model, moved[order], y[order], sample_weight=w[order])
    assert_allclose(
        jaxml.decision_function(other, moved), jaxml.decision_function(plain, X), atol=5e-4
    )


@pytest.mark.parametrize(
    "model", [linear.LeastSquares(), linear.Lasso(0.1), linear.Linear(losses.huber, 0.1)]
)
def test_one_row_and_a_constant_target(model):
    assert_allclose(jaxml.predict(jaxml.fit(model, [[1.0, 2.0]], [3.0]), [[5, 5]]), [3])
    X, _, _ = problem()
    assert_allclose(jaxml.predict(jaxml.fit(model, X, np.full(len(X), 0.1)), X), 0.1, rtol=1e-6)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_scale_of_y(scale):
    X, y, _ = problem()
    plain, scaled = (jaxml.cross_validate(linear.Lasso(), X, y * c) for c in (1, scale))
    assert_allclose(scaled.mean / scale**2, plain.mean, rtol=1e-4)
    assert_allclose(scaled.standard_error / scale**2, plain.standard_error, rtol=1e-3)
