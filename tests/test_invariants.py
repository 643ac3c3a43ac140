"""What must hold for every model, whatever the data."""

import jax
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference import problem

import jaxml
from jaxml import Pipeline, density, evaluation, linear, neighbors, text
from jaxml.cluster import KMeans
from jaxml.decomposition import PCA
from jaxml.preprocessing import Impute, Standardize

KEY = jax.random.key(0)
SEEDS = st.integers(0, 10**6)
# A model, its kind of y, what to read from its fit, and whether each column's unit is free.
MODELS = {
    "lasso": (linear.Lasso(0.05), "regression", jaxml.predict, True),
    "softmax": (linear.Logistic(0.05, classes=[0, 1, 2]), "classes", jaxml.predict_proba, True),
    "pipeline": (
        Pipeline(Impute(), Standardize(), PCA(2), linear.Ridge(0.1)),
        "regression",
        jaxml.predict,
        True,
    ),
    "knn": (neighbors.KNN(3, "regression", "distance"), "regression", jaxml.predict, False),
    "pca": (PCA(2, whiten=True), None, jaxml.transform, False),
    "normal": (density.Normal(), None, lambda fit, X: np.diff(density.log_density(fit, X)), True),
}
EVERY_MODEL = pytest.mark.parametrize("name", MODELS)


def outcome(name, X, y, w, new):
    model, kind, read, _ = MODELS[name]
    return read(jaxml.fit(model, X, y if kind else None, sample_weight=w), new)


def data(name, seed):
    X, y, w = problem(60, 4, MODELS[name][1] or "regression", seed)
    return X, y, np.ceil(w), X[:9] * 1.01


@EVERY_MODEL
@settings(max_examples=8)
@given(SEEDS, st.sampled_from([1e-20, 1e-3, 1e6, 1e20]))
def test_row_order_units_and_shifts_do_not_matter(name, seed, unit):
    X, y, w, new = data(name, seed)
    rng = np.random.default_rng(seed)
    order, shift = rng.permutation(60), rng.normal(size=4) * 1e7
    units = unit * (10 ** rng.uniform(-3, 3, 4) if MODELS[name][3] else 1)
    found = outcome(name, (X[order] + shift) * units, y[order], w[order], (new + shift) * units)
    assert_allclose(found, outcome(name, X, y, w, new), atol=2e-3)


@EVERY_MODEL
@settings(max_examples=8)
@given(SEEDS)
def test_a_row_of_weight_zero_is_a_removed_row(name, seed):
    X, y, w, new = data(name, seed)
    expected = outcome(name, X[10:], y[10:], w[10:], new)
    X[:10], w[:10] = 1e12, 0
    assert_allclose(outcome(name, X, y, w, new), expected, atol=1e-3)


@pytest.mark.parametrize("name", ["pipeline", "knn", "pca"])
def test_jitted_and_vmapped_equal_a_loop(name):
    draws = [data(name, seed) for seed in range(3)]
    stacked = [np.stack(parts) for parts in zip(*draws, strict=True)]
    found = jax.jit(jax.vmap(lambda *draw: outcome(name, *draw)))(*stacked)
    assert_allclose(found, [outcome(name, *draw) for draw in draws], atol=2e-3)


def test_rows_of_weight_zero_do_not_move_the_folds():
    X, y, w = problem(kind="binary")
    w[::3] = 0
    model = linear.Logistic(0.1)
    found = jaxml.cross_validate(model, X, y, sample_weight=w, key=KEY)
    expected = jaxml.cross_validate(model, X[w > 0], y[w > 0], sample_weight=w[w > 0], key=KEY)
    assert_allclose(found.scores, expected.scores, 1e-4)


@settings(max_examples=5)
@given(SEEDS)
def test_convergence_on_wide_sparse_x_holds_in_float64(seed):
    rng = np.random.default_rng(seed)
    X = scipy.sparse.random_array((80, 700), density=0.03, rng=rng).toarray()
    y, strength = rng.random(80) < 0.3, 10 ** rng.uniform(-6, -1)
    fit = jaxml.fit(linear.Logistic(strength), scipy.sparse.csr_array(X), y)
    coef = np.asarray(fit.coef, float)
    residuals = scipy.special.expit(X @ coef + float(fit.intercept)) - y
    gradient = residuals @ (X - X.mean(axis=0)) / 80 + strength * coef
    assert (abs(gradient) <= 1e-4 * X.std(axis=0) * np.sqrt(np.mean(residuals**2))).all()


@pytest.mark.parametrize(
    "step",
    [PCA(2), KMeans(3), Impute("median"), text.TfIdf(min_df=2)],
    ids=lambda s: type(s).__name__,
)
def test_a_held_out_row_does_not_reach_a_step(step):
    X, y, _ = problem(60, 4)
    X, ids = abs(X), np.r_[np.zeros(10, int), np.full(50, -1)]
    model, new = Pipeline(step, linear.Ridge(0.1)), X[20:30].copy()

    def fold_fit():
        fits = jaxml.cross_validate(model, X, y, folds=ids, key=KEY, fold_fits=True).fold_fits
        return jaxml.predict(jax.tree.map(lambda leaf: leaf[0], fits), new)

    before = fold_fit()
    X[0], y[0] = 999_999, -999
    assert_allclose(fold_fit(), before, atol=1e-3)


def test_outer_test_rows_do_not_reach_the_automatic_path():
    X, y, _ = problem()
    ids = np.r_[np.zeros(20, int), np.full(100, -1)]
    before = evaluation.nested_cross_validate(linear.Lasso(), X, y, folds=ids)
    y[:20] = 1000 * X[:20, 4]
    after = evaluation.nested_cross_validate(linear.Lasso(), X, y, folds=ids)
    assert_allclose(after.best_params["strength"], before.best_params["strength"], 1e-4)
