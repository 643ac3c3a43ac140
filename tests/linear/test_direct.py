"""The short solver of small ridge and logistic problems, in NumPy and under transformations."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from linear_cases import compilations
from numpy.testing import assert_allclose
from reference import assert_same_fit, problem, refit
from sklearn.datasets import load_breast_cancer, load_wine

import jaxml
from jaxml import linear
from jaxml.linear import _certified

KINDS = {"targets": "squared", "binary": "logistic", "classes": "logistic"}
TALL, WIDE = (40, 5), (18, 40)


@pytest.fixture(autouse=True)
def _alone(monkeypatch):
    monkeypatch.delattr(_certified.solvers, "solve")


def model_of(kind, strength, **options):
    if kind == "targets":
        return linear.Ridge(strength, **options)
    return linear.Logistic(strength, classes=range(2 + (kind == "classes")), **options)


@given(
    st.sampled_from(sorted(KINDS)),
    st.integers(25, 60),
    st.integers(3, 70),
    st.floats(-3, 1),
    st.booleans(),
    st.integers(0, 99),
)
def test_any_shape_equals_scikit_learn_and_compiles_nothing(kind, n, p, power, standardize, seed):
    X, y, w = problem(n, p, kind, seed)
    X = X if standardize else (X - X.mean(axis=0)) / X.std(axis=0) + 3
    y[:3] = y[:3] if kind == "targets" else np.arange(3) % (2 + (kind == "classes"))
    with compilations() as compiled:
        fit = jaxml.fit(model_of(kind, 10**power, standardize=standardize), X, y, sample_weight=w)
    assert not compiled
    assert_same_fit(fit, refit(KINDS[kind], X, y, w, 10**power, standardize=standardize), X)


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
def test_a_default_study_of_real_data_compiles_nothing_and_holds_in_float64(load):
    X, y = load(return_X_y=True)
    with compilations() as compiled:
        cv = jaxml.cross_validate(linear.Logistic(), X[1:], y[1:], path=True)
        jaxml.predict(cv.fit, X[:5]), str(cv)
    assert not compiled and np.all(cv.converged)
    for index in (0, 15, 22):
        peer = refit(
            "logistic", X[1:], y[1:], np.ones(len(y) - 1), float(cv.grid["strength"][index])
        )
        assert_same_fit(jax.tree.map(lambda leaf, i=index: leaf[i], cv.path), peer, X)


@pytest.mark.parametrize(
    ("kind", "shape"), [("targets", WIDE), ("binary", TALL), ("classes", WIDE)]
)
def test_vmapped_heads_equal_eager_fits_and_finite_differences(kind, shape):
    X, y, w = problem(*shape, kind)
    tasks = np.float32([X, X[::-1]]), np.float32([0.05, 0.5]), np.float32([w, w * (w > 0.6)])

    def head(X, strength, w):
        fit = jaxml.fit(model_of(kind, strength), X, y, sample_weight=w)
        return jnp.sin(jaxml.decision_function(fit, 0.9 * X[:4])).sum()

    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(head, (0, 1, 2))))(*tasks)
    rng = np.random.default_rng(0)
    with jax.enable_x64():
        for task, at in enumerate(zip(*jax.tree.map(np.float64, tasks), strict=True)):
            assert_allclose(values[task], float(head(*at)), atol=1e-4)
            for place, value in enumerate(at):
                # A weight of zero can only rise, and its derivative is wanted too.
                way = rng.random(np.shape(value)) * (value if place < 2 else 1)
                ahead = [
                    head(*at[:place], value + h * way, *at[place + 1 :]) for h in (0, 1e-5, 2e-5)
                ]
                expected = np.dot([-3, 4, -1], np.array(ahead)) / 2e-5
                assert_allclose(np.vdot(slopes[place][task], way), expected, rtol=2e-3, atol=1e-4)


def test_third_derivatives_of_a_wide_ridge_head_are_those_of_its_formula(x64):
    X, y, _ = problem(6, 9)
    X = (X - X.mean(axis=0)) / X.std(axis=0)

    def ours(t):
        return jaxml.fit(linear.Ridge(t, standardize=False), X * t, y).coef[0]

    def by_hand(t):
        return (t * X.T @ jnp.linalg.solve(t**2 * X @ X.T + 6 * t * np.eye(6), y - y.mean()))[0]

    third = (jax.jit(jax.grad(jax.jacfwd(jax.grad(f))))(0.7) for f in (ours, by_hand))
    assert_allclose(*third, rtol=1e-8)


def test_wide_columns_in_units_a_million_apart_under_jit():
    X, y, w = problem(30, 90)
    X = np.float32(X / X.std(axis=0) * np.r_[[1e6] * 3, np.ones(87)])
    fit = jax.jit(jaxml.fit)(linear.Ridge(0.1, standardize=False), X, y, sample_weight=w)
    assert fit.converged
    assert_same_fit(fit, refit("squared", np.float64(X), y, w, 0.1, standardize=False), X)


def test_a_traced_strength_of_zero_is_solved_or_fails_by_name():
    X, y, w = problem(40, 3, "binary")
    X = np.float32((10 * X / X.std(axis=0)).round())
    tables = np.stack([np.c_[X, X[:, 0] ** 2], np.c_[X, 2 * X[:, 0]], np.c_[X, y]])
    fits = jax.jit(jax.vmap(lambda X, s: jaxml.fit(model_of("binary", s), X, y)))(
        tables, np.zeros(3)
    )
    assert fits.status.name == ["converged", "converged", "separable"]
    coef, _ = refit("logistic", np.float64(X), y, 1 + 0 * w, 1e-12)
    assert_allclose(fits.coef[1], np.r_[coef[0] / 2, coef[1:], coef[0] / 4], rtol=1e-3)


def test_rounded_dependence_is_never_certified_at_a_traced_zero():
    X, y, _ = problem(50, 3)
    X = np.float32(np.c_[X, X[:, 0] * np.pi + X[:, 1] / 7])
    assert jax.jit(lambda s: jaxml.fit(linear.Ridge(s), X, y))(0.0).status == "ill_conditioned"


def test_derivatives_at_a_traced_zero_are_not_damped(x64):
    X, y, _ = problem(20, 3)
    Z = (X - X.mean(axis=0)) / X.std(axis=0) * [1, 1e3, 1]

    def ours(strength):
        return jaxml.fit(linear.Ridge(strength, standardize=False), Z, y).coef[0]

    def by_hand(strength):
        return jnp.linalg.solve(Z.T @ Z + 20 * strength * np.eye(3), Z.T @ y)[0]

    both = (jax.jit(jax.value_and_grad(jax.grad(f)))(0.0) for f in (ours, by_hand))
    assert_allclose(*both, rtol=1e-4)


def test_a_softmax_of_nearly_certain_classes_is_certified():
    X = 1e4 * np.random.default_rng(0).normal(size=(4, 10, 200))
    model = linear.Logistic(1e-3, standardize=False)
    assert jax.vmap(lambda X: jaxml.fit(model, X, np.arange(10) % 5))(X).converged.all()


def test_a_jitted_study_holds_no_other_solver_and_equals_an_eager_one():
    X, y, w = problem(45, 4, "classes")
    ids = np.where(y == 2, 0, np.arange(45) % 3)  # One fold lacks a class.

    def study(X, w):
        return jaxml.cross_validate(model_of("classes", None), X, y, folds=ids, sample_weight=w)

    eager, jitted = study(X, w), jax.jit(study)(X, w)
    assert_allclose(jitted.scores, eager.scores, rtol=1e-3)
    chex.assert_trees_all_close(jitted.fit.coef, eager.fit.coef, rtol=1e-3)
