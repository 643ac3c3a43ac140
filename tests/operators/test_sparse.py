"""Sparse X gives what dense X gives."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from jax.experimental.sparse import BCOO, BCSR
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_same_fit, refit
from sklearn.feature_extraction.text import TfidfVectorizer

import jaxml
from jaxml import cross_validate, linear, losses
from jaxml.preprocessing import Standardize

GRID = {"strength": [0.1, 0.02]}


def problem(n, p, classes=0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.poisson(0.5 / (1 + np.arange(p) / 20), (n, p)) * rng.uniform(0.5, 2, p)
    X[0], X[:, 3] = 0, 0
    y = X[:, :6] @ rng.normal(size=6) + rng.normal(size=n)
    y = np.digitize(y, np.quantile(y, np.arange(1, classes) / classes)) if classes else y
    return X, y, rng.uniform(0.5, 2, n)


@pytest.mark.parametrize("shape", [(200, 12), (100, 400)], ids=["narrow", "wide"])
@pytest.mark.parametrize(
    ("loss", "classes", "l1_ratio", "standardize"),
    [
        (losses.squared, 0, 0, True),
        (losses.squared, 0, 1, None),
        (losses.logistic, 2, 0.5, True),
        (losses.logistic, 3, 0, None),
    ],
)
def test_sparse_equals_dense(loss, classes, l1_ratio, standardize, shape):
    X, y, w = problem(*shape, classes)
    sparse, dense = (
        cross_validate(
            linear.Linear(loss, None, l1_ratio, standardize=s), A, y, grid=GRID, sample_weight=w
        )
        for A, s in ((scipy.sparse.csr_array(X), standardize), (X, bool(standardize)))
    )
    assert_allclose(sparse.scores, dense.scores, rtol=1e-3)
    assert_same_fit(sparse.fit, dense.fit, X)
    scores = [jaxml.decision_function(sparse.fit, A) for A in (scipy.sparse.csc_array(X), X)]
    assert_allclose(*scores, atol=1e-5)


def untidy(X):
    """Shuffled entries, each stored as two halves, and a stored zero."""
    rows, columns = np.nonzero(X)
    order = np.random.default_rng(0).permutation(np.tile(np.arange(len(rows)), 2))
    rows, columns = np.r_[rows[order], 0], np.r_[columns[order], 0]
    return scipy.sparse.coo_array((X[rows, columns] / 2, (rows, columns)), X.shape)


@pytest.mark.parametrize("shape", [(60, 8), (40, 300)], ids=["narrow", "wide"])
def test_every_format(shape):
    X, y, _ = problem(*shape)
    model, messy = linear.Ridge(0.1), untidy(X)
    expected = refit("squared", X, y, np.ones(len(y)), 0.1, standardize=False)
    before = messy.data.copy()
    padded = BCOO.fromdense(jnp.asarray(X), nse=np.count_nonzero(X) + 5)
    in_jax = [BCOO.from_scipy_sparse(messy), padded, BCSR.from_scipy_sparse(messy.tocsr())]
    for A in [messy, scipy.sparse.lil_matrix(X), scipy.sparse.dok_array(X), *in_jax]:
        assert_same_fit(jaxml.fit(model, A, y), expected, X)
    assert_array_equal(messy.data, before)
    for A in in_jax:
        fit = jax.jit(jaxml.fit)(model, A, y)
        assert_same_fit(fit, expected, X)
        assert_allclose(jax.jit(jaxml.predict)(fit, A), X @ expected[0] + expected[1], atol=1e-3)


def test_a_timestamp_and_a_tiny_unit_among_sparse_columns():
    X, y, _ = problem(100, 400)
    X[:, 0], X[:, 1] = 1.7e9 + y, 1e-25 * X[:, 1]
    model, A = linear.Ridge(0.1, standardize=True), scipy.sparse.csr_array(X)
    fit, expected = jaxml.fit(model, A, y), jaxml.predict(jaxml.fit(model, X, y), X)
    assert_allclose(jaxml.predict(fit, A), expected, atol=1e-3)
    assert_allclose(jax.jit(lambda fit: jaxml.predict(fit, A))(fit), expected, atol=1e-3)


def test_vmap_and_grad(x64):
    X, y, w = problem(40, 300, 2)
    A = BCOO.fromdense(jnp.asarray(X))

    def score(values, w, dense=False):
        X = BCOO((values, A.indices), shape=A.shape)
        model = linear.Logistic(0.1, standardize=True)
        return cross_validate(
            model, X.todense() if dense else X, y > 0, sample_weight=w, folds=2
        ).mean[0]

    for found, expected in zip(
        *(jax.grad(score, (0, 1))(A.data, w, d) for d in (False, True)), strict=True
    ):
        assert_allclose(found, expected, atol=1e-7)
    values, weights = jnp.stack([A.data, A.data**2]), jnp.stack([w, w[::-1]])
    assert_allclose(jax.vmap(score, (0, None))(values, w)[1], score(values[1], w), rtol=1e-7)
    assert_allclose(
        jax.vmap(score, (None, 0))(A.data, weights)[1], score(A.data, weights[1]), rtol=1e-7
    )


def test_the_sms_spam_figures(data_path):
    """Computed with scikit-learn: TF-IDF and logistic regression with C = 100."""
    frame = pd.read_csv(
        data_path("SMSSpamCollection"), sep="\t", names=["label", "text"], quoting=3
    )
    train, test = frame[:1674], frame[1674:]
    words = TfidfVectorizer().fit(train["text"])
    fit = jaxml.fit(linear.Logistic(1 / 167_400), words.transform(train["text"]), train["label"])
    predicted = jaxml.predict(fit, words.transform(test["text"]))
    assert jaxml.metrics.confusion_matrix(test["label"], predicted).tolist() == [
        [3384, 7],
        [68, 441],
    ]


def test_errors():
    X = scipy.sparse.csr_array([[0, 1.0], [np.nan, 0]])
    with pytest.raises(ValueError, match=r"X\[1, 0\] is nan"):
        jaxml.fit(linear.Ridge(1), X, [0, 1])
    with pytest.raises(TypeError, match="must be dense here"):
        jaxml.fit(jaxml.Pipeline(Standardize(), linear.Ridge(1)), X, [0, 1])
