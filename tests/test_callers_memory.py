"""Once a call has returned, the caller may write to every NumPy array that it passed."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import stored_cases
from numpy.testing import assert_allclose, assert_array_equal

import jaxml
from jaxml import losses, metrics, optimize, sharding
from jaxml._runtime.arrays import aligned_empty

pytestmark = pytest.mark.lenient


def adoptable(values):
    """In the one layout that JAX takes without a copy."""
    array = aligned_empty(np.shape(values), np.float32)
    array[...] = values
    return array


def assert_independent(result, *arrays):
    leaves = [leaf for leaf in jax.tree.leaves(result) if isinstance(leaf, jax.Array | np.ndarray)]
    assert all(leaf.is_ready() for leaf in leaves if isinstance(leaf, jax.Array))
    before = [np.array(leaf) for leaf in leaves]
    for array in arrays:
        array[...] = -7
    for leaf, kept in zip(leaves, before, strict=True):
        assert_array_equal(leaf, kept)


def test_predictions_survive_overwriting_x():
    def slowly(_, X):
        delay = jax.lax.fori_loop(0, 300_000, lambda _, a: jnp.sin(a), X[0, 0])
        return X[:, (delay > 9).astype(int)]

    X = adoptable(np.ones((50_000, 2)))
    fit = jaxml.fit(jaxml.Custom(lambda X, y, weights: (), slowly), X[:4], np.ones(4))
    for _ in range(3):
        X[...] = 1
        predictions = jaxml.predict(fit, X)
        X[...] = 0
        assert_array_equal(predictions, 1)


CASES = {name: case[0] for name, case in stored_cases.models().items()}
CASES["memory"] = jaxml.Custom(lambda X, y, weights: (X, y, weights), lambda _, X: X[:, 0])
CASES["impute"] = jaxml.preprocessing.Impute()


@pytest.mark.parametrize(
    "name", ["memory", "ridge", "knn_values", "kmeans", "pca", "standardize", "impute"]
)
def test_no_fit_or_output_shares_its_input(name):
    X, y, weights = map(adoptable, (np.sin(stored_cases.X), stored_cases.y, np.ones(48)))
    fit = jaxml.fit(CASES[name], X, y, sample_weight=weights, key=jax.random.key(0))
    call = jaxml.transform if name in ("pca", "standardize", "impute") else jaxml.predict
    assert_independent((fit, call(fit, X)), X, y, weights)


def test_options_are_copied():
    values = adoptable([1, 2])
    loss = losses.Loss(lambda score, y, scales: scales[0] * score).with_options(scales=values)
    model = jaxml.Custom(lambda X, y, w: 0.0, lambda _, X: X, loss, hyper={"scales": values})
    assert_independent(model, values)
    assert_allclose(loss(3.0, 0.0), 3)


def test_optimisers_curves_and_placed_rows_keep_nothing():
    start, scores, X = adoptable([0, 0]), adoptable([0.2, 0.1]), adoptable(np.ones((32, 16)))
    found = optimize.minimize(lambda x: jnp.sum((x * scores) ** 2), start, optax.sgd(0.1))
    placed = sharding.place(jax.sharding.Mesh(np.array(jax.devices()[:2]), ("i",)), X)
    assert_independent((found, metrics.roc_curve([1, 0], scores), placed), start, scores, X)
