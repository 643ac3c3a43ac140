"""PCA, against scikit-learn."""

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from helpers import normal
from numpy.testing import assert_allclose
from sklearn import decomposition
from sklearn import decomposition as peer
from sklearn.datasets import load_wine

import jaxml
from jaxml.decomposition import PCA, inverse_transform

KEY = jax.random.key(0)
WINE = load_wine().data


def test_golub(data_path):
    X = pd.read_csv(data_path("golub_leukemia.csv.gz")).iloc[:, 3:]
    for solver in ("exact", "randomized"):
        ratios = jaxml.fit(PCA(5, solver=solver), X, key=KEY).explained_variance_ratio
        assert_allclose(ratios, [0.1743, 0.1034, 0.0769, 0.0585, 0.0578], atol=5e-5)


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit])
def test_badly_scaled_columns_with_weights_and_whitening(wrap):
    w = np.arange(len(WINE)) % 3
    fit = wrap(lambda X, w: jaxml.fit(PCA(whiten=True), X, sample_weight=w))(WINE, w)
    expected = peer.PCA(whiten=True, svd_solver="full").fit(WINE.repeat(w, axis=0))
    assert_allclose(fit.explained_variance, expected.explained_variance_, 1e-3)
    assert_allclose(fit.components, expected.components_, atol=1e-3)
    scores = jaxml.transform(fit, WINE)
    assert_allclose(scores, expected.transform(WINE), atol=5e-3)
    assert_allclose(inverse_transform(fit, scores), WINE, rtol=1e-3)


def test_signs_and_a_null_direction():
    X = np.outer([0, 1, 2, 5], [3, -4])
    fit = jaxml.fit(PCA(2), X)
    assert_allclose(fit.components[0], [-0.6, 0.8], 1e-6)
    assert_allclose(jaxml.transform(fit, X)[:, 0], [10, 5, 0, -15], atol=1e-5)
    assert_allclose(fit.explained_variance, [116.666667, 0], 1e-6)
    assert not jaxml.transform(jaxml.fit(PCA(2, whiten=True), X), X)[:, 1].any()


@pytest.mark.parametrize("p", [30, 3000])
def test_sparse(p):
    rng = np.random.default_rng(0)
    X = rng.poisson(rng.gamma(0.3, size=(200, 4)) @ rng.gamma(0.05, size=(4, p)))
    fit, expected = (
        jaxml.fit(PCA(3), scipy.sparse.csr_array(X), key=KEY),
        peer.PCA(3, svd_solver="full").fit(X),
    )
    assert_allclose(fit.explained_variance_ratio, expected.explained_variance_ratio_, 1e-4)
    assert_allclose(
        jaxml.transform(fit, scipy.sparse.coo_array(X)), expected.transform(X), atol=0.02
    )


@pytest.mark.parametrize("solver", ["exact", "randomized"])
@pytest.mark.parametrize("rank", [2, 60])
def test_leading_components_of_wide_x(solver, rank):
    X = normal(60, rank) @ np.linalg.qr(normal(200, rank))[0].T
    fit, peer = jaxml.fit(PCA(3, solver=solver), X, key=KEY), decomposition.PCA(3).fit(X)
    assert_allclose(fit.explained_variance, peer.explained_variance_, rtol=1e-4, atol=1e-9)
    assert_allclose(np.asarray(fit.components) @ np.asarray(fit.components).T, np.eye(3), atol=1e-5)
