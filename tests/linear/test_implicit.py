"""Implicit derivatives against central differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import problem

import jaxml
from jaxml import linear, losses

CASES = {
    "ridge": (losses.squared, "regression", 0, (40, 4), {}),
    "raw ridge": (losses.squared, "targets", 0, (40, 4), {"standardize": False}),
    "lasso": (losses.squared, "regression", 1, (40, 6), {}),
    "no intercept": (losses.squared, "regression", 0.5, (40, 4), {"intercept": False}),
    "wide lasso": (losses.squared, "regression", 1, (20, 260), {}),
    "logistic": (losses.logistic, "binary", 0, (40, 4), {"class_weight": "balanced"}),
    "softmax": (losses.logistic, "classes", 0.5, (60, 4), {}),
    "poisson": (losses.poisson, "counts", 0, (40, 4), {}),
}


def inputs_for(kind, shape):
    X, y, w = problem(*shape, kind)
    X = X / X.std(axis=0) / (1 + np.abs(X.mean(axis=0) / X.std(axis=0)) / 10)
    inputs = {"strength": 0.1, "factors": np.linspace(0.5, 2, shape[1]), "w": w, "X": X}
    return (inputs, y) if kind in ("binary", "classes") else (inputs | {"y": y + 0.5}, None)


def check(function, inputs, rtol=1e-4):
    gradient = jax.grad(function)(inputs)
    for name, value in inputs.items():
        direction = np.random.default_rng(0).normal(size=np.shape(value))
        ahead, behind = (function(inputs | {name: value + h * direction}) for h in (1e-5, -1e-5))
        expected = (ahead - behind) / 2e-5
        assert abs(expected) > 1e-5
        assert_allclose(np.sum(gradient[name] * direction), expected, rtol=rtol, err_msg=name)


@pytest.mark.parametrize(
    ("loss", "kind", "l1_ratio", "shape", "options"), CASES.values(), ids=CASES
)
def test_a_fit_and_its_cross_validation(x64, loss, kind, l1_ratio, shape, options):
    inputs, labels = inputs_for(kind, shape)

    def function(v):
        model = linear.Linear(
            loss, v["strength"], l1_ratio, penalty_factor=v["factors"], tol=1e-12, **options
        )
        cv = jaxml.cross_validate(model, v["X"], v.get("y", labels), sample_weight=v["w"], folds=3)
        return cv.mean[0] + jnp.sin(cv.fit.coef).sum() + jnp.sin(cv.fit.intercept / 10).sum()

    check(function, inputs)


def test_float32_jit_vmap_and_forward_mode():
    X, y, _ = problem(kind="binary")

    def coef(strength):
        return jaxml.fit(linear.Logistic(strength, 0.5), X, y).coef * X.std(axis=0)

    strengths = np.array([0.01, 0.1])
    with jax.enable_x64():
        expected = [
            np.asarray((coef(s * 1.0001) - coef(s * 0.9999)) / (2e-4 * s)) for s in strengths
        ]
    for differentiate in (jax.jacfwd, jax.jacrev):
        assert_allclose(
            jax.jit(jax.vmap(differentiate(coef)))(strengths), expected, rtol=1e-3, atol=1e-3
        )


def test_a_grid_and_an_automatic_path(x64):
    X, y, w = problem(40, 4)

    def on_grid(v):
        cv = jaxml.cross_validate(linear.Ridge(), X, y, grid={"strength": v["grid"]})
        return cv.mean @ jnp.arange(1.0, 4)

    check(on_grid, {"grid": np.array([0.1, 1, 0.01])})

    def best(w, **options):
        return jaxml.cross_validate(linear.Ridge(), X, y, sample_weight=w, **options).mean.min()

    path = jaxml.cross_validate(linear.Ridge(), X, y, sample_weight=w).grid
    assert_allclose(jax.grad(best)(w), jax.grad(best)(w, grid=path), rtol=1e-6)


def test_a_row_of_weight_zero_has_a_derivative(x64):
    X, y, w = problem(40, 4)
    w[0] = 0

    def slope(w):
        return jaxml.fit(linear.Ridge(0.1), X, y, sample_weight=w).coef[0]

    expected = (slope(w + 1e-6 * (np.arange(40) == 0)) - slope(w)) / 1e-6
    assert_allclose(jax.grad(slope)(w)[0], expected, rtol=1e-4)
