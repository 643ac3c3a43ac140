"""PCA and the normal distribution, against scikit-learn and SciPy."""

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
from numpy.testing import assert_allclose
from reference import problem
from sklearn import decomposition as peer
from sklearn.datasets import load_wine
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jaxml
from jaxml import density, linear
from jaxml.decomposition import PCA, inverse_transform
from jaxml.preprocessing import Standardize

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


def test_k_is_tuned_from_one_decomposition_in_each_fold(monkeypatch):
    X, y, _ = problem()
    calls, real = [], PCA._fit
    monkeypatch.setattr(
        PCA, "_fit", lambda *a: calls.append(isinstance(a[1].weights, np.ndarray)) or real(*a)
    )
    model = jaxml.Pipeline(Standardize(), PCA(), linear.Ridge(0.5))
    cv = jaxml.cross_validate(
        model, X, y, folds=jaxml.folds.kfold(len(y), 3), grid={"k": [1, 3, 5]}
    )
    assert sum(calls) == 4  # Three folds, and all rows.
    for index, k in enumerate([1, 3, 5]):
        steps = make_pipeline(StandardScaler(), peer.PCA(k), Ridge(0.5 * 80))
        expected = -cross_val_score(steps, X, y, cv=3, scoring="neg_mean_squared_error")
        assert_allclose(cv.scores[:, index], expected, 1e-4)


@pytest.mark.parametrize("diagonal", [False, True])
def test_normal(diagonal):
    w, X = np.arange(len(WINE)) % 3, WINE + 1e7
    fit = jaxml.fit(density.Normal(diagonal), X, sample_weight=w)
    covariance = np.cov(WINE.T, fweights=w, ddof=0)
    covariance = np.diag(covariance) if diagonal else covariance
    assert_allclose(fit.covariance, covariance, rtol=1e-3, atol=1e-6)
    expected = scipy.stats.multivariate_normal(np.average(X, axis=0, weights=w), covariance).logpdf(
        X
    )
    assert_allclose(density.log_density(fit, X), expected, 1e-4)
    fit = jax.jit(jaxml.fit)(density.Normal(diagonal), WINE)
    drawn = np.asarray(density.sample(fit, 50_000, key=KEY), float)
    assert_allclose(drawn.std(axis=0), WINE.std(axis=0), 0.02)
    assert_allclose(
        np.corrcoef(drawn.T), np.eye(13) if diagonal else np.corrcoef(WINE.T), atol=0.02
    )


def test_a_singular_covariance_is_named_or_mended():
    X = np.c_[WINE[:, :2], WINE[:, :2].sum(axis=1)]
    with pytest.warns(jaxml.ConvergenceWarning, match="singular"):
        fit = jaxml.fit(density.Normal(), X)
    drawn = density.sample(fit, 9, key=KEY)
    assert_allclose(drawn[:, :2].sum(axis=1), drawn[:, 2], 1e-5)
    with pytest.raises(ValueError, match="singular"):
        density.log_density(fit, X)
    expected = scipy.stats.multivariate_normal(
        X.mean(axis=0), np.cov(X.T, ddof=0) + 0.01 * np.eye(3)
    )
    assert_allclose(
        density.log_density(jaxml.fit(density.Normal(ridge=0.01), X), X),
        expected.logpdf(X),
        atol=1e-4,
    )
