"""A fit predicts the same in another precision than it was made in, or refuses."""

import copy
import functools
import pickle

import jax
import numpy as np
import orbax.checkpoint
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_stored import EXPECTED, PICKLES, stored_cases

import jaxml
from jaxml import Pipeline, density, linear
from jaxml.cluster import KMeans
from jaxml.decomposition import PCA, inverse_transform
from jaxml.neighbors import KNN
from jaxml.preprocessing import Impute, OneHot, Polynomial, Standardize

rng = np.random.default_rng(0)
STEPS = np.arange(100.0)
X = np.c_[1.7e9 + STEPS + rng.random(100), 20 * rng.normal(size=100), STEPS % 3]
y = 0.1 * (X[:, 0] - 1.7e9) + 0.05 * X[:, 1] + 0.02 * rng.normal(size=100)
RIDGE = linear.Ridge(1e-6)
CASES = {
    "ridge": (RIDGE, jaxml.predict),
    "logistic": (linear.Logistic(0.1), jaxml.predict_proba),
    "standardize": (Standardize(), jaxml.transform),
    "impute": (Pipeline(Impute(), RIDGE), jaxml.predict),
    "one hot": (Pipeline(OneHot([2]), RIDGE), jaxml.predict),
    "polynomial": (Pipeline(Standardize(), Polynomial(), RIDGE), jaxml.predict),
    "pca": (PCA(2), jaxml.transform),
    "k-means": (KMeans(2, init=X[[0, -1]]), jaxml.transform),
    "knn": (KNN(3, "regression"), jaxml.predict),
    "normal": (density.Normal(), density.log_density),
}


@functools.cache
def wide(name):
    """A fit under x64, the call that uses it, and what that gives there."""
    model, call = CASES[name]
    with jax.enable_x64():
        fit = jaxml.fit(model, X, y > 5 if name == "logistic" else y)
        return fit, call, np.asarray(call(fit, X))


def cast(fit):
    return jax.tree.map(lambda leaf: jax.numpy.asarray(np.asarray(leaf)), fit)


def assert_near(found, expected):
    assert_allclose(found, expected, atol=1e-5 * abs(expected).max())


@pytest.mark.parametrize("name", CASES)
def test_a_float64_fit_without_x64(name):
    fit, call, expected = wide(name)
    with jax.enable_x64():
        stored = pickle.dumps(fit)
    for own in fit, pickle.loads(stored), copy.copy(fit):
        assert_array_equal(call(own, X), expected)
    assert not jax.config.jax_enable_x64
    assert_near(call(cast(fit), X), expected)


@pytest.mark.parametrize("name", CASES)
def test_a_float32_fit_under_x64(name):
    model, call = CASES[name]
    fit = jaxml.fit(model, X, y > 5 if name == "logistic" else y)
    expected = np.asarray(call(fit, X))
    with jax.enable_x64():
        assert_near(np.asarray(call(fit, X)), expected)
        if name != "one hot":
            assert_near(np.asarray(jax.jit(call)(fit, X)), expected)


def test_timestamps_keep_their_digits_in_a_pickle_a_checkpoint_and_jit(tmp_path):
    times = 1.7e9 + STEPS[:, None]
    line = 0.1 * STEPS + 0.02 * np.random.default_rng(1).normal(size=100)
    with jax.enable_x64(), orbax.checkpoint.StandardCheckpointer() as store:
        fit = jaxml.fit(RIDGE, times, line)
        stored = pickle.dumps(fit)
        store.save(tmp_path / "fit", fit)
        assert isinstance(pickle.loads(stored).coef, jax.Array)
    with orbax.checkpoint.StandardCheckpointer() as store:
        restored = store.restore(tmp_path / "fit", jaxml.fit(RIDGE, [[0], [1]], [0, 1]))
    loaded = pickle.loads(stored)
    found = [
        jaxml.predict(loaded, times),
        jaxml.predict(restored, times),
        jax.jit(lambda fit: jaxml.predict(fit, times))(loaded),
        jax.jit(lambda X: jaxml.predict(loaded, X))(times.astype(np.int32)),
    ]
    assert_allclose(found, [np.polyval(np.polyfit(STEPS, line, 1), STEPS)] * 4, atol=1e-4)


def test_a_float64_fit_is_scored_in_float64():
    split = jaxml.evaluation.holdout(X, y + 1.7e9)
    with jax.enable_x64():
        fit = jaxml.fit(RIDGE, split.train.X, split.train.y)
    errors = jaxml.predict(fit, split.test.X) - split.test.y
    assert abs(errors).max() < 0.1
    assert_allclose(split.score(fit)[0], np.mean(errors**2), rtol=1e-9)


def test_a_float64_fit_has_derivatives_without_x64():
    fit = wide("ridge")[0]
    slopes = jax.jit(jax.grad(lambda X: jaxml.predict(fit, X).sum()))(X)
    assert_allclose(slopes[0], np.asarray(fit.coef), rtol=1e-6)


@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
def test_large_coefficients_that_cancel():
    x = (10 + STEPS[:, None] / 64).astype(np.float32)
    curve = np.sin(3 * x[:, 0].astype(float))
    with jax.enable_x64():
        fit = jaxml.fit(Pipeline(Polynomial(6), linear.LeastSquares()), x, curve)
    fit, expected = (
        pickle.loads(pickle.dumps(fit)),
        np.polynomial.Polynomial.fit(x[:, 0].astype(float), curve, 6),
    )
    assert_allclose(jaxml.predict(fit, x), expected(x[:, 0]), atol=1e-5)
    with pytest.raises(ValueError, match="under jit"):
        jax.jit(lambda x: jaxml.predict(fit, x))(x)
    assert np.isnan(jax.jit(jaxml.predict)(fit, x)).all()
    with pytest.raises(ValueError, match="cast to float32"):
        jaxml.predict(cast(fit), x)


@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
@pytest.mark.parametrize("name", ["ridge", "k-means", "knn", "normal"])
def test_values_beyond_float32(name):
    _, call, expected = wide(name)
    model, tiny = CASES[name][0], X * 2.0**-200
    model = KMeans(2, init=tiny[[0, -1]]) if name == "k-means" else model
    with jax.enable_x64():
        fit = jaxml.fit(model, tiny, y)
    expected = {"k-means": expected * 2.0**-200, "normal": expected + 600 * np.log(2)}.get(
        name, expected
    )
    assert_allclose(call(pickle.loads(pickle.dumps(fit)), tiny), expected, rtol=1e-9)
    with pytest.raises(ValueError, match="cast to float32"):
        call(cast(fit), tiny)


def test_directions_that_float32_cannot_resolve():
    thin = np.c_[X[:, 1], X[:, 1] + 1e-8 * X[:, 2]]
    with jax.enable_x64():
        axes, normal = jaxml.fit(PCA(whiten=True), thin), jaxml.fit(density.Normal(), thin)
    scores = jaxml.transform(axes, thin)
    assert_allclose(np.cov(scores.T), np.eye(2), atol=1e-5)
    assert_allclose(inverse_transform(axes, scores), thin, atol=1e-11)
    assert np.diff(density.sample(normal, 99, key=jax.random.key(0))).std() < 2e-8
    for call, fit in (jaxml.transform, axes), (density.log_density, normal):
        with pytest.raises(ValueError, match="cast to float32"):
            call(cast(fit), thin)


def test_a_float64_pickle_of_the_last_release_keeps_its_digits():
    stored, times = PICKLES["x64"]["ridge"], stored_cases.X + 1e9
    fit, expected = pickle.loads(stored), EXPECTED["x64"]["predict"]
    assert not jax.config.jax_enable_x64
    assert_allclose(jaxml.predict(fit, times), expected, rtol=1e-12)
    assert_near(jaxml.predict(cast(fit), times), expected)
    with jax.enable_x64():
        assert_allclose(jaxml.predict(pickle.loads(stored), times), expected, rtol=1e-12)


def test_a_truncated_pickle_of_the_last_release_leaves_x64_off():
    with pytest.raises((pickle.UnpicklingError, EOFError)):
        pickle.loads(PICKLES["x64"]["ridge"][:-20])
    assert not jax.config.jax_enable_x64


def test_a_float64_study_keeps_its_predictions_in_a_pickle():
    with jax.enable_x64():
        cv = jaxml.cross_validate(RIDGE, X, y + 1e8)
        stored, expected = pickle.dumps(cv), np.asarray(cv.predictions)
    loaded = pickle.loads(stored)
    assert_array_equal(loaded.predictions, expected)
    assert str(loaded) == str(cv)
