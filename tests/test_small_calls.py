"""Small eager calls run in NumPy: they compile nothing, and agree with the compiled stages."""

import chex
import jax
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from closure_cases import no_compiling
from scipy.spatial.distance import pdist

import jaxml
from jaxml import Pipeline, cluster, density, linear, neighbors, text
from jaxml._runtime import host, primitives
from jaxml.decomposition import PCA
from jaxml.preprocessing import Impute, Join, OneHot, Standardize

rng = np.random.default_rng(0)
X = rng.normal(size=(40, 3)) * [1, 2, 5] + [0, 1e3, -50]
y = X[:, 0] + rng.normal(size=40)
GAPPY = np.where(rng.random(X.shape) < 0.2, np.nan, X.round())
COUNTS = scipy.sparse.csr_array(rng.poisson(0.1, size=(40, 60)) * (np.arange(40) != 1)[:, None])
WEIGHTS = rng.integers(3, size=40)


def dense(result):
    return result.toarray() if scipy.sparse.issparse(result) else result


def assert_routes_agree(call, caplog, monkeypatch):
    with no_compiling(caplog):
        found = call()
    monkeypatch.setattr(host, "LIMIT", 0)
    expected = call()
    assert jax.tree.map(type, found) == jax.tree.map(type, expected)
    found, expected = jax.tree.map(dense, (found, expected))
    chex.assert_trees_all_equal_shapes_and_dtypes(found, expected)
    chex.assert_trees_all_close(found, expected, rtol=2e-5, atol=2e-5)


UNSUPERVISED = {
    "standardize": (Standardize(), X),
    "mean": (Impute(), GAPPY),
    "median": (Impute("median"), GAPPY),
    "pca": (PCA(2, whiten=True), X),
    "wide pca": (PCA(2), COUNTS.toarray()),
    "sparse pca": (PCA(2), COUNTS),
    "tfidf": (text.TfIdf(sublinear=True), COUNTS),
    "textbook": (text.TfIdf("textbook", max_terms=20), COUNTS),
    "steps": (Pipeline(Impute(), Standardize(), PCA(2)), GAPPY),
    "normal": (density.Normal(), X),
    "ridged": (density.Normal(ridge=0.5), X),
    "diagonal": (density.Normal(diagonal=True), X),
}


@pytest.mark.parametrize(("model", "rows"), UNSUPERVISED.values(), ids=UNSUPERVISED)
def test_a_small_fit_and_its_use(model, rows, caplog, monkeypatch):
    use = density.log_density if isinstance(model, density.Normal) else jaxml.transform

    def call():
        fit = jaxml.fit(model, rows, sample_weight=WEIGHTS)
        return jax.tree.leaves(fit), use(fit, rows[:7])

    assert_routes_agree(call, caplog, monkeypatch)


PREDICTIONS = {
    "ridge": (linear.Ridge(0.1), y, [jaxml.predict]),
    "poisson": (linear.Linear(jaxml.losses.poisson, 0.1), abs(y), [jaxml.predict]),
    "binary": (linear.Logistic(0.1), y > 0, [jaxml.predict, jaxml.predict_proba]),
    "softmax": (linear.Logistic(0.1), WEIGHTS, [jaxml.decision_function, jaxml.predict_proba]),
    "knn": (neighbors.KNN(3, weights="distance"), WEIGHTS, [jaxml.predict_proba]),
    "cosine": (neighbors.KNN(3, "regression", metric="cosine"), y, [jaxml.predict]),
    "kmeans": (cluster.KMeans(2, init=X[:2]), None, [jaxml.predict, jaxml.transform]),
}


@pytest.mark.parametrize(("model", "target", "uses"), PREDICTIONS.values(), ids=PREDICTIONS)
def test_a_few_predictions(model, target, uses, caplog, monkeypatch):
    fit, new = jaxml.fit(model, X, target), X[:9] + 0.25
    forms = new, pd.DataFrame(new), jax.device_put(new), jax.device_put(new.astype(np.int16))
    assert_routes_agree(lambda: [f(fit, x) for f in uses for x in forms], caplog, monkeypatch)


@pytest.mark.parametrize("joined", [False, True])
def test_no_sparse_rows_compile(joined, caplog):
    def rows(chosen):
        return (COUNTS[chosen], X[chosen]) if joined else COUNTS[chosen]

    step = Join(text.TfIdf(), Standardize()) if joined else text.TfIdf()
    fit = jaxml.fit(Pipeline(step, linear.Ridge(0.1)), rows(np.s_[:]), y)
    expected = np.asarray(jax.jit(lambda fit: jaxml.predict(fit, rows(np.s_[:])))(fit))
    with no_compiling(caplog):
        for chosen in np.s_[:1, 1:2, :3, :]:  # The second row is empty.
            found = jaxml.predict(fit, rows(chosen))
            assert isinstance(found, jax.Array)
            np.testing.assert_allclose(found, expected[chosen], atol=1e-5)


def test_near_numbers_of_many_rows_share_code(caplog, monkeypatch):
    line, means = jaxml.fit(linear.Ridge(0.1), X, y), jaxml.fit(cluster.KMeans(2, init=X[:2]), X)
    expected = [np.asarray(jaxml.predict(fit, X)) for fit in (line, means)]
    monkeypatch.setattr(host, "LIMIT", 54)
    for fit, values, rows in zip((line, means), expected, (39, 35), strict=True):
        jaxml.predict(fit, X[: rows - 2])
        with no_compiling(caplog):
            np.testing.assert_allclose(jaxml.predict(fit, X[:rows]), values[:rows], atol=1e-5)


def test_a_product_in_pieces_is_the_whole_one():
    a, b = rng.normal(size=(10, 300)), rng.normal(size=(200, 300))
    np.testing.assert_allclose(primitives.inner(a, b), a @ b.T, atol=1e-12)


def test_equally_near_rows_are_those_of_the_compiled_search(caplog, monkeypatch):
    grid = rng.integers(3, size=(40, 2))
    assert_routes_agree(lambda: neighbors.nearest(grid, grid, 6), caplog, monkeypatch)


@pytest.mark.parametrize("name", ["standardize", "mean", "tfidf"])
def test_nothing_is_shared_with_the_callers_data(name):
    model, rows = UNSUPERVISED[name]
    given = rows.astype(np.float32)
    fit = jaxml.fit(model, given)
    result = jaxml.transform(fit, given)
    np.testing.assert_array_equal(dense(given), dense(rows).astype(np.float32))
    before = jax.tree.map(lambda leaf: np.array(dense(leaf)), (fit, result))
    for array in (given.data, given.indices) if name == "tfidf" else (given,):
        array[...] = 0
    chex.assert_trees_all_equal(jax.tree.map(dense, (fit, result)), before)


@pytest.mark.parametrize("method", ["single", "ward"])
def test_a_small_tree(method, caplog, monkeypatch):
    def call():
        return cluster.linkage(X * 1e9, method), cluster.linkage(pdist(X), method)

    assert_routes_agree(call, caplog, monkeypatch)


def test_a_status_is_compared_without_compiling(caplog):
    status = jaxml.Status(jax.device_put(np.int32([0, 3, 0, 1, 0, 0, 0])))
    with no_compiling(caplog):
        same, other = status == "separable", status != status
    assert isinstance(same, jax.Array) and np.flatnonzero(same).tolist() == [1]
    assert not np.asarray(other).any()


def test_a_study_is_printed_without_compiling(caplog):
    cv = jaxml.cross_validate(linear.Ridge(), X, y, folds=7, grid={"strength": [5, 10, 20]})
    with no_compiling(caplog):
        assert "at an end of its grid" in str(cv)


@pytest.mark.parametrize("noise", [1, 1e-3], ids=["by Cholesky", "by QR"])
def test_both_routes_draw_the_same_samples(noise, monkeypatch):
    def draw():
        fit = jaxml.fit(density.Normal(), np.c_[y, y + noise * X[:, 0], X[:, 2] + 50])
        return density.sample(fit, 4, key=jax.random.key(0))

    found = draw()
    monkeypatch.setattr(host, "LIMIT", 0)
    np.testing.assert_allclose(found, draw(), atol=1e-2)


def test_one_hot_compiles_for_no_number_of_rows(caplog, monkeypatch):
    table = np.c_[np.arange(len(y)) % 3, X[:, 0]]

    def predictions():
        fit = jaxml.fit(Pipeline(OneHot([0]), linear.Ridge(0.1)), table[1:], y[1:])
        return jaxml.predict(fit, table[:7])

    assert_routes_agree(predictions, caplog, monkeypatch)
