"""From raw text to a cross-validated classifier, against scikit-learn."""

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from jax.experimental.sparse import BCOO
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import StandardScaler

import jaxml
from jaxml import Pipeline, cross_validate, folds, linear, metrics, text
from jaxml.preprocessing import Join, Standardize

FILTER = Pipeline(text.TfIdf(), linear.Logistic())


def test_the_textbook_weighting_eager_and_jitted():
    counts = np.array([[2, 1, 0, 0], [1, 0, 3, 0], [0, 0, 0, 0]])
    fit = jaxml.fit(text.TfIdf("textbook"), counts)
    new, expected = np.array([[1.0, 3, 0, 9]]), [[np.log(3 / 2) / 4, 3 * np.log(3) / 4, 0, 0]]
    assert_allclose(jaxml.transform(fit, new).toarray(), expected, rtol=1e-6)
    assert_allclose(jax.jit(jaxml.transform)(fit, BCOO.fromdense(new)).todense(), expected, 1e-6)
    with pytest.raises(ValueError, match="not negative"):
        jaxml.transform(fit, -new)
    with pytest.raises(TypeError, match=r"text\.count"):
        jaxml.fit(text.TfIdf(), ["a document"])


@pytest.mark.parametrize("joined", [False, True])
def test_fold_scores_equal_a_pipeline_refitted_from_raw_text(sms, joined):
    frame = sms[:1200].assign(length=sms["text"].str.len(), hour=1.7e9 + sms.index.to_series() % 24)
    y, split, strengths = frame["label"], folds.stratified(frame["label"], 3), [1e-3, 1e-5]
    X, model = text.count(frame["text"])[0], FILTER
    steps = [(TfidfVectorizer(), "text")]
    if joined:
        X = X, frame[["length", "hour"]]
        words = text.TfIdf(sublinear=True, min_df=2)
        model = Pipeline(Join(words, Standardize()), linear.Logistic())
        steps = [(TfidfVectorizer(sublinear_tf=True, min_df=2), "text")]
        steps.append((StandardScaler(), ["length", "hour"]))
    cv = cross_validate(model, X, y, folds=split, grid={"strength": strengths})
    peer = make_column_transformer(*steps)
    for fold, (train, test) in enumerate(split):
        A, B = peer.fit_transform(frame.iloc[train]), peer.transform(frame.iloc[test])
        for index, strength in enumerate(strengths):
            fit = LogisticRegression(C=1 / strength / len(train), tol=1e-10, solver="newton-cg")
            expected = log_loss(y[test], fit.fit(A, y[train]).predict_proba(B))
            assert_allclose(cv.scores[fold, index], expected, rtol=3e-4)
    whole, features = peer.fit_transform(frame), jaxml.transform(cv.fit, X)
    assert scipy.sparse.issparse(features)
    assert_allclose((features**2).sum(axis=1), np.ravel(whole.power(2).sum(axis=1)), rtol=1e-4)
    scores = features @ np.asarray(cv.fit[-1].coef) + float(cv.fit[-1].intercept)
    assert_allclose(jaxml.decision_function(cv.fit, X), scores, atol=1e-4)


@pytest.mark.parametrize("name", ["SMSSpamCollection", "spam.csv"])
def test_the_defaults_beat_the_published_filter(sms, data_path, name):
    """Almeida, Gómez Hidalgo and Yamakami (2011) report a Matthews correlation of 0.893."""
    if name == "spam.csv":
        sms = pd.read_csv(data_path(name), encoding="latin-1")
    y, messages = sms.iloc[:, 0], sms.iloc[:, 1]
    counts, vocabulary = text.count(messages[:1674])
    fit = cross_validate(FILTER, counts, y[:1674]).fit
    predicted = jaxml.predict(fit, text.count(messages[1674:], vocabulary=vocabulary)[0])
    assert metrics.matthews(y[1674:], predicted) > 0.893
    top = text.top_terms(fit, vocabulary, 10)
    assert top.coef[0] == fit[-1].coef.max() and top.coef[10] == fit[-1].coef.min()
    assert top.towards[0] == "spam" and "txt" in top.terms[:10] and "txt" in str(top)
