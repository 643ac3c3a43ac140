"""The classes that the columns of scores and the arguments of a metric are coded in."""

import datetime
import enum

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from label_cases import CODES, DAYS, KINDS, LOGISTIC, X
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn import metrics as sk

import jaxml
from jaxml import linear, metrics

LEVELS = ["low", "mid", "high"]
P = np.array([[0.7, 0.2, 0.1], [0.3, 0.6, 0.1], [0.1, 0.4, 0.5]])


def test_the_columns_of_a_metric_follow_classes():
    even = 0.1 + 0.7 * np.eye(3)
    assert_allclose(metrics.log_loss(LEVELS, even, classes=LEVELS), 0.223144, 1e-5)
    assert metrics.roc_auc(LEVELS, even, classes=LEVELS) == 1
    assert metrics.top_k_accuracy(LEVELS, even, k=1, classes=LEVELS) == 1
    traced = jax.jit(lambda y: metrics.log_loss(y, even, classes=[7, 3, 5]))(np.array([7, 3, 5]))
    assert_allclose(traced, 0.223144, 1e-5)
    y, guess = np.take(LEVELS, CODES), np.take(LEVELS, CODES[::-1])
    expected = sk.confusion_matrix(y, guess, labels=LEVELS)
    assert_array_equal(metrics.confusion_matrix(y, guess, classes=LEVELS), expected)
    as_set = metrics.confusion_matrix(y, guess, classes=set(LEVELS))
    assert_array_equal(as_set, sk.confusion_matrix(y, guess))
    with pytest.raises(ValueError, match="lists a label twice"):
        metrics.log_loss(LEVELS, even, classes=[*LEVELS, "low"])


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])
def test_columns_that_name_the_classes(table):
    expected = -np.log(P.diagonal())
    for labels in (LEVELS, [30, 10, 20]):
        named = table(
            {str(k) if table is pl.DataFrame else k: p for k, p in zip(labels, P.T, strict=True)}
        )
        for classes in (None, labels, labels[::-1]):
            assert_allclose(metrics.log_loss(labels, named, classes=classes), expected.mean(), 1e-6)
    named = table(dict(zip(LEVELS, P[:2].T, strict=True)))
    assert_allclose(metrics.log_loss(LEVELS[:2], named), expected[:2].mean(), 1e-6)
    with pytest.raises(ValueError, match=r"lacks the columns \['middle'\]"):
        metrics.log_loss(["low", "middle"], named, classes=["low", "middle", "high"])
    unnamed = table(dict(zip("pqr", P.T, strict=True)))
    assert_allclose(metrics.log_loss(LEVELS, unnamed, classes=LEVELS), expected.mean(), 1e-6)


def test_column_names_that_spell_the_classes():
    days = pd.Series(pd.to_datetime(["2020-01-01", "2020-01-02"]))
    for y, names in (
        ([False, True], ["true", "false"]),
        ([0.0, 1.0], ["1", "0"]),
        (days, ["2020-01-02", "2020-01-01"]),
        (days, days[::-1]),
    ):
        table = pd.DataFrame([[0.1, 0.9], [0.9, 0.1]], columns=names)
        assert_allclose(metrics.log_loss(y, table), -np.log(0.9), 1e-6)
        assert_allclose(metrics.log_loss(y[:1], table[:1]), -np.log(0.9), 1e-6)


def test_numbered_columns_beside_numbered_classes():
    expected = -np.log(P.diagonal()).mean()
    assert_allclose(metrics.log_loss([1, 2, 3], pd.DataFrame(P), classes=[1, 2, 3]), expected, 1e-6)
    assert_allclose(metrics.log_loss([0, 1, 2], pd.DataFrame(P)[[2, 0, 1]]), expected, 1e-6)
    with pytest.raises(ValueError, match="labels or places"):
        metrics.log_loss([0, 1, 2], pd.DataFrame(P), classes=[2, 1, 0])


@pytest.mark.parametrize("classes", [LEVELS, ["yes", "no"]])
def test_the_columns_of_a_fit_follow_classes(classes):
    y = np.take(classes, CODES, mode="clip")
    peer = linear_model.LogisticRegression(tol=1e-9, class_weight={classes[0]: 2}).fit(X, y)
    weights = pd.Series({classes[0]: 2})
    strength = 1 / (60 + np.sum(CODES == 0))
    model = linear.Logistic(strength, standardize=False, class_weight=weights, classes=classes)
    fit, expected = jaxml.fit(model, X, y), peer.predict_proba(X)
    assert fit.classes == tuple(classes)
    order = np.searchsorted(peer.classes_, classes)
    assert_allclose(jaxml.predict_proba(fit, X), expected[:, order], atol=1e-4)
    assert_array_equal(jaxml.predict(fit, X), peer.predict(X))
    adapter = jaxml.sklearn.Classifier(model).fit(X, y)  # Its metrics need them sorted.
    assert_allclose(adapter.predict_proba(X), expected, atol=1e-4)


def test_two_classes_with_the_greater_first():
    y, classes = np.where(CODES > 0, "yes", "no"), ["yes", "no"]
    fit = jaxml.fit(LOGISTIC, X, y, classes=classes)
    scores, guess = jaxml.decision_function(fit, X), jaxml.predict(fit, X)
    both = np.asarray(jaxml.predict_proba(fit, X))
    assert_array_equal(scores > 0, guess == "no")
    for ranking in (scores, both, both[:, 1]):
        found = metrics.roc_auc(y, ranking, classes=classes)
        assert_allclose(found, sk.roc_auc_score(y, both[:, 0]), 1e-6)
    assert_allclose(metrics.f1(y, guess, classes=classes), sk.f1_score(y, guess, pos_label="yes"))
    expected = sk.average_precision_score(y, both[:, 0], pos_label="yes")
    assert_allclose(metrics.average_precision(y, both, classes=classes), expected, 1e-6)
    with pytest.raises(ValueError, match=r"positive='no'.*positive='yes'"):
        metrics.average_precision(y, scores, classes=classes)

    names = ["recall", "average_precision", "roc_auc", metrics.top_k_accuracy.with_options(k=1)]
    given, usual = (
        jaxml.cross_validate(LOGISTIC, X, y, metric=names, classes=own) for own in (classes, None)
    )
    for name, values in usual.metrics.items():
        assert_allclose(given.metrics[name], values, 1e-5)


def test_top_k_of_one_column():
    y = [0, 0, 1, 1]
    assert metrics.top_k_accuracy(y, [0.1, 0.2, 0.8, 0.9], k=1) == 1
    assert metrics.top_k_accuracy(y, [-0.1, -0.2, 0.1, 0.3], k=1) == 1
    assert metrics.top_k_accuracy(y, scores=[0.1, 0.2, 0.8, 0.9], k=1) == 0.5
    assert jax.jit(lambda p: metrics.top_k_accuracy(y, p, k=1))(np.array([0.1, 0.2, 0.8, 0.9])) == 1
    # With this penalty every raw score is just above zero.
    chosen = [metrics.top_k_accuracy.with_options(k=1), "accuracy"]
    cv = jaxml.cross_validate(linear.Logistic(100.0), X, CODES > 0, metric=chosen)
    assert_allclose(*cv.metrics.values(), 1e-6)


def test_labels_of_different_kinds():
    answer = enum.Enum("Answer", {"NO": "no", "YES": "yes"}, type=str)
    assert metrics.accuracy([answer.NO, answer.YES], ["no", "no"]) == 0.5
    for other in (["no"], [0], [datetime.date(2020, 1, 1)]):
        for metric in (metrics.accuracy, metrics.f1):
            with pytest.raises(TypeError, match="bytes cannot match"):
                metric([b"no"], other)
    assert metrics.accuracy(pd.Series(DAYS.as_unit("ns")), list(DAYS.date)) == 1
    with pytest.raises(TypeError, match="dates cannot match zoned"):
        metrics.accuracy(DAYS, KINDS["zoned"])
