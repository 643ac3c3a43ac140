"""Penalised fits on wide sparse X."""

import numpy as np
import scipy.sparse
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

import jaxml
from jaxml import linear

SEEDS = st.integers(0, 10**6)


def test_l1_on_a_working_set_of_words(sms):
    X = TfidfVectorizer(ngram_range=(1, 2)).fit_transform(sms["text"][:1000])
    y, strength = sms["label"][:1000] == "spam", 1e-4
    fit = jaxml.fit(linear.Logistic(strength, 1.0), X, y)
    peer = LogisticRegression(
        C=1 / strength / len(y), l1_ratio=1, solver="liblinear", tol=1e-8, intercept_scaling=1e3,
        max_iter=10_000, random_state=0,
    ).fit(X, y)  # fmt: skip

    def objective(coef, intercept):
        coef = np.ravel(coef).astype(float)
        scores = X @ coef + float(np.squeeze(intercept))
        return np.mean(np.logaddexp(0, scores) - y * scores) + strength * abs(coef).sum()

    assert_allclose(
        objective(fit.coef, fit.intercept), objective(peer.coef_, peer.intercept_), 1e-4
    )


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


def test_a_million_columns_are_never_made_dense():
    """Dense, this X would take 80 GB."""
    X = scipy.sparse.random_array((20_000, 1_000_000), density=1e-5, rng=0, format="csr")
    y = X @ np.random.default_rng(0).normal(size=1_000_000) > 0
    fit = jaxml.fit(linear.Logistic(1e-5), X, y)
    assert np.mean(jaxml.predict(fit, X) == y) > 0.95
