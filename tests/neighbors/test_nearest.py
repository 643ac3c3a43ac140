"""The search for neighbours, against brute force in float64 and scikit-learn."""

import jax
import numpy as np
import pytest
from helpers import normal
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import model_selection
from sklearn.neighbors import KNeighborsRegressor, NearestNeighbors

import jaxml
from jaxml import neighbors
from jaxml.neighbors import nearest


@pytest.mark.parametrize(
    ("n", "p", "k", "metric"),
    [(7, 1, 7, "euclidean"), (1009, 40, 3, "cosine"), (20_011, 5, 10, "euclidean")],
)
def test_nearest_equals_brute_force(n, p, k, metric):
    rng = np.random.default_rng(0)
    X, queries = rng.normal(size=(n, p)) + 1, rng.normal(size=(301, p))
    distances, rows = nearest(queries, X, k, metric=metric)
    expected = cdist(queries, X, metric)
    assert_array_equal(rows, expected.argsort(axis=1)[:, :k])
    assert_allclose(distances, np.sort(expected, axis=1)[:, :k], rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit])
def test_far_from_the_origin_and_in_far_apart_clumps(wrap):
    X = np.array([[3000, 3000], [3000.5, 3000], [3000, 3000.25]])
    distances, rows = wrap(lambda X: nearest(X[:1], X, 3))(X)
    assert (distances**2).tolist() == [[0, 0.0625, 0.25]] and rows.tolist() == [[0, 2, 1]]
    X = np.random.default_rng(0).integers(256, size=(3000, 3)) / 64
    X[::2] += 1e4
    expected = np.sort(cdist(X[:50], X), axis=1)[:, :4]
    assert_allclose(wrap(lambda X: nearest(X[:50], X, 4))(X)[0], expected, atol=1e-6)


def test_extreme_units_zero_rows_and_gradients():
    X = np.array([[0, 0], [3, 4], [0, 1.0]])
    for unit in (1e-25, 1e25):
        assert_allclose(nearest(X[:1] * unit, X * unit, 3)[0], [[0, unit, 5 * unit]], 1e-6)
    assert_allclose(nearest(X[:2], X, 3, metric="cosine")[0], [[1, 1, 1], [0, 0.2, 1]], atol=1e-6)
    assert_allclose(jax.grad(lambda q: nearest(q, X, 3)[0].sum())(X[:1]), [[-0.6, -1.8]], 1e-6)


def test_few_columns_are_searched_by_a_tree():
    X, queries = normal(3000, 2), normal(600, 2)
    expected = NearestNeighbors(n_neighbors=4, algorithm="brute").fit(X).kneighbors(queries)
    distances, rows = neighbors.nearest(queries, X, 4)
    assert_allclose(distances, expected[0], atol=1e-6)
    assert_array_equal(rows, expected[1])
    y = X[:, 0] + normal(3000)
    cv = jaxml.cross_validate(neighbors.KNN(3, "regression"), X, y, folds=jaxml.folds.kfold(len(y)))
    expected = model_selection.cross_val_predict(KNeighborsRegressor(3), X, y)
    assert_allclose(cv.predictions, expected, atol=1e-5)
