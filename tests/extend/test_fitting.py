"""What must hold for every model, whatever the data."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference import problem

import jaxml
from jaxml import Pipeline, density, linear, neighbors
from jaxml.decomposition import PCA
from jaxml.preprocessing import Impute, Standardize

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
