"""From raw text to a cross-validated classifier, against scikit-learn."""

import pickle

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from jax.experimental.sparse import BCOO
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import StandardScaler

import jaxml
from jaxml import Pipeline, cross_validate, folds, linear, metrics, text
from jaxml.preprocessing import Join, Standardize
from jaxml.text import _count

FILTER = Pipeline(text.TfIdf(), linear.Logistic())


@pytest.fixture(scope="module")
def sms(data_path):
    return pd.read_csv(data_path("SMSSpamCollection"), sep="\t", names=["label", "text"], quoting=3)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        ({"ngrams": (1, 3), "binary": True}, {"ngram_range": (1, 3), "binary": True}),
        ({"ngrams": (2, 2), "stop_words": ["to"]}, {"ngram_range": (2, 2), "stop_words": ["to"]}),
        ({"ngrams": (2, 4), "characters": True}, {"ngram_range": (2, 4), "analyzer": "char"}),
        ({"min_df": 3, "max_df": 0.1, "lowercase": False},) * 2,
        ({"max_df": 1},) * 2,
        ({"tokenizer": str.split}, {"tokenizer": str.split, "token_pattern": None}),
    ],
)
def test_counts_equal_scikit_learns(sms, ours, theirs, monkeypatch):
    monkeypatch.setattr(_count, "_BATCH", 20_000)
    train, new = sms["text"][:1500], sms["text"][1500:2000]
    counts, vocabulary = text.count(iter(train), **ours)
    peer = CountVectorizer(**theirs)
    assert (counts != peer.fit_transform(train)).nnz == 0
    assert vocabulary == list(peer.get_feature_names_out())
    vocabulary = pickle.loads(pickle.dumps(vocabulary))
    assert (text.count(new, vocabulary=vocabulary)[0] != peer.transform(new)).nnz == 0


@given(st.lists(st.text("abÉß_1 .-\n", max_size=30), max_size=6), st.integers(1, 3))
def test_any_small_corpus(documents, longest):
    documents = [*documents, "one word"]
    expected = CountVectorizer(ngram_range=(1, longest)).fit_transform(documents)
    assert_array_equal(text.count(documents, ngrams=(1, longest))[0].toarray(), expected.toarray())


@pytest.mark.parametrize(
    ("document", "tokens"),
    [
        ("किताब पानी", ["किताब", "पानी"]),
        ("nai\u0308ve NAÏVE", ["na\u00efve"]),
        ("مَدْرَسَة، می\u200cخواهم", ["مَدْرَسَة", "می\u200cخواهم"]),
        ("\u2764\ufe0fyou 👩\u200d👧ok pri\u00adze", ["ok", "prize", "you"]),
    ],
)
def test_tokens_in_other_scripts(document, tokens):
    assert text.count([document])[1] == tokens


def test_the_size_limit_keeps_the_most_frequent():
    assert text.count(["cc cc cc bb aa", "dd dd"], max_terms=3)[1] == ["aa", "cc", "dd"]


@pytest.mark.parametrize(
    ("documents", "options", "message"),
    [
        ("one string", {}, "not one str"),
        (["ok", b"bytes"], {}, r"documents\[1\].*Decode"),
        (["ok", "ok", None], {}, r"documents\[2\]"),
        (pd.Series(["ok", np.nan]), {}, r"documents\[1\].*nan"),
        (pd.DataFrame({"text": ["ok"]}), {}, "one column"),
        ([], {}, "empty"),
        (["a ."], {}, "no tokens"),
        (["ok"], {"ngrams": (2, 1)}, "at least 2"),
        (["ok"], {"stop_words": "english"}, "not one str"),
        (["ok"], {"vocabulary": ["ok", "ok"]}, "once"),
    ],
)
def test_errors(documents, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        text.count(documents, **options)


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
