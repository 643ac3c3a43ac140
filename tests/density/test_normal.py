"""The normal distribution, against SciPy."""

import jax
import numpy as np
import pytest
import scipy.stats
from helpers import normal
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn.datasets import load_wine
from stored_cases import X

import jaxml
from jaxml import density

KEY = jax.random.key(0)
WINE = load_wine().data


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


@pytest.mark.parametrize("apart", [1, 1e-3])
def test_the_density_of_correlated_columns(apart):
    X = normal(500, 1) + apart * normal(500, 4)
    expected = scipy.stats.multivariate_normal(X.mean(axis=0), np.cov(X.T, ddof=0)).logpdf(X)
    assert_allclose(density.log_density(jaxml.fit(density.Normal(), X), X), expected, atol=5e-3)


@pytest.mark.parametrize("diagonal", [False, True])
def test_log_density_under_jit(diagonal):
    fit, covariance = jaxml.fit(density.Normal(diagonal), X), np.cov(X.T, ddof=0)
    peer = multivariate_normal(X.mean(axis=0), np.diag(covariance) if diagonal else covariance)
    for program in (
        lambda rows: density.log_density(fit, rows),
        lambda rows: density.log_density(fit, X),
        lambda rows: jax.jit(density.log_density)(fit, rows),
    ):
        assert_allclose(jax.jit(program)(X), peer.logpdf(X), rtol=1e-4)
