"""Metrics of labels, values and scores, against scikit-learn."""

import functools
import pickle

import jax
import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import metrics as sk
from statsmodels.stats.weightstats import DescrStatsW

from jaxml import metrics

seeds = st.integers(0, 10_000)


@functools.cache
def jitted(metric, **options):
    return jax.jit(lambda y, p, w: metric(y, p, sample_weight=w, **options))


def check(metric, y, prediction, w, expected, **options):
    assert_allclose(
        metric(y, prediction, sample_weight=w, **options), expected, rtol=1e-6, atol=1e-7
    )
    assert_allclose(jitted(metric, **options)(y, prediction, w), expected, rtol=1e-5, atol=1e-6)


def draw_labels(seed, count):
    rng = np.random.default_rng(seed)
    y, prediction = (np.r_[:count, rng.integers(0, count, 30)] for _ in range(2))
    return y, prediction, np.r_[np.ones(count), rng.integers(0, 4, 30) / 2]


@given(seed=seeds, count=st.sampled_from([2, 4]))
def test_label_metrics(seed, count):
    y, p, w = draw_labels(seed, count)
    classes = {"classes": tuple(range(count))} if count > 2 else {}
    check(metrics.accuracy, y, p, w, sk.accuracy_score(y, p, sample_weight=w))
    for ours, peer in [
        (metrics.balanced_accuracy, sk.balanced_accuracy_score),
        (metrics.matthews, sk.matthews_corrcoef),
        (metrics.confusion_matrix, sk.confusion_matrix),
    ]:
        check(ours, y, p, w, peer(y, p, sample_weight=w), **classes)
    for average in ["macro", "micro", "weighted"] + ["binary"] * (count == 2):
        expected = sk.precision_recall_fscore_support(y, p, sample_weight=w, average=average)
        for ours, value in zip(
            (metrics.precision, metrics.recall, metrics.f1), expected, strict=False
        ):
            check(ours, y, p, w, value, average=average, **classes)
    tn, fp, fn, tp = sk.confusion_matrix(y == 1, p == 1, sample_weight=w).ravel()
    check(metrics.false_positive_rate, y, p, w, fp / (fp + tn), positive=1, **classes)
    check(metrics.false_negative_rate, y, p, w, fn / (fn + tp), positive=1, **classes)


@given(seed=seeds, shape=st.sampled_from([(30,), (30, 3)]))
def test_regression_metrics(seed, shape):
    rng = np.random.default_rng(seed)
    y, p, w = rng.normal(size=shape), rng.normal(size=shape), rng.integers(0, 4, 30)
    check(metrics.mean_squared_error, y, p, w, sk.mean_squared_error(y, p, sample_weight=w))
    check(metrics.mean_absolute_error, y, p, w, sk.mean_absolute_error(y, p, sample_weight=w))
    check(metrics.r2, y, p, w, sk.r2_score(y, p, sample_weight=w))
    matrix = DescrStatsW(np.c_[y, p], weights=w).corrcoef
    check(metrics.correlation, y, p, w, matrix.diagonal(len(matrix) // 2).mean())


@given(seed=seeds)
def test_score_metrics(seed):
    y, _, w = draw_labels(seed, 4)
    scores = np.random.default_rng(seed).normal(size=(len(y), 4))
    probabilities = scipy.special.softmax(scores, axis=1)
    expected = sk.log_loss(y, probabilities, sample_weight=w)
    check(metrics.log_loss, y, probabilities, w, expected)
    assert_allclose(metrics.log_loss(y, scores=scores, sample_weight=w), expected, rtol=1e-6)
    second = probabilities[:, 0]
    check(metrics.log_loss, y > 1, second, w, sk.log_loss(y > 1, second, sample_weight=w))
    check(metrics.top_k_accuracy, y, scores, w, sk.top_k_accuracy_score(y, scores, sample_weight=w))


def test_tied_scores_share_their_credit():
    assert metrics.top_k_accuracy([0, 3], np.zeros((2, 4)), k=1) == 0.25


def test_hard_inputs():
    y, scores = np.array([0, 1, 0, 1]), np.array([20.0, 25, 30, 35])
    for run in (lambda f: f, jax.jit):
        assert_allclose(run(metrics.log_loss)(y, scores=scores), 12.5, rtol=1e-6)
        many = np.repeat([0, 1], 60000)
        assert_allclose(
            run(metrics.matthews)(many, many ^ (np.arange(120000) % 4 == 0)), 0.5, rtol=1e-5
        )
        values = np.float32([4096, 4097, 4098, 4099])
        assert_allclose(
            run(metrics.r2)(values, values + np.array([0.5, -0.5, 0.5, -0.5])), 0.8, rtol=1e-6
        )
        assert run(metrics.mean_absolute_error)(np.uint8([3]), np.uint8([5])) == 2
    assert (
        metrics.mean_squared_error(1.7e9 + values.astype(float), 1.7e9 + 1 + values.astype(float))
        == 1
    )
    assert metrics.mean_squared_error([[1], [2]], [1, 2]) == 0


def test_codings():
    assert metrics.recall(["spam", "ham", "spam"], ["spam", "ham", "ham"]) == 0.5
    assert metrics.recall(["spam", "ham", "spam"], ["spam", "ham", "ham"], positive="ham") == 1
    assert jax.jit(metrics.recall)(np.array([1, -1, 1]), np.array([1, -1, -1])) == 0.5
    assert metrics.recall([1, 1], [1, 1]) == 1
    assert np.isnan(jax.jit(metrics.recall)(np.array([1, 2, 1]), np.array([1, 2, 2])))
    assert (
        pickle.loads(pickle.dumps(metrics.f1.with_options(average="micro"))).function
        is metrics.f1.function
    )


@pytest.mark.parametrize(
    ("metric", "y", "prediction"),
    [
        (metrics.precision, [0, 1], [0, 0]),
        (metrics.recall, [0, 0], [0, 1]),
        (metrics.matthews, [1, 1], [0, 1]),
        (metrics.r2, [0.1] * 7, [0.2] * 7),
        (metrics.correlation, [1, 2, 3], [0.1] * 3),
    ],
)
def test_an_undefined_metric_is_nan(metric, y, prediction):
    with pytest.warns(UserWarning, match="NaN"):
        assert np.isnan(metric(y, prediction))
    assert np.isnan(jax.jit(metric)(np.array(y), np.array(prediction)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.accuracy([0, 1], [0.2, 0.9]), "not scores"),
        (lambda: metrics.accuracy([0, 1], ["0", "1"]), "both hold text"),
        (lambda: metrics.accuracy([0, 1], [0]), "one entry for each"),
        (lambda: metrics.accuracy([], []), "at least one row"),
        (lambda: metrics.log_loss([0, 1], [-2.0, 3.0]), "scores="),
        (lambda: metrics.log_loss(["a", "b"], np.full((2, 3), 1 / 3)), "Pass classes="),
        (lambda: metrics.r2([1, 2], [1, np.nan]), r"prediction\[1\] is nan"),
        (lambda: metrics.f1([0, 1], [0, 1], average="mean"), "average must be"),
    ],
)
def test_errors(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_certain_scores_and_unsigned_labels():
    assert metrics.log_loss([0], scores=[[np.inf, 0, 0]]) == 0
    assert np.isnan(jax.jit(metrics.f1)(np.uint8([255, 1]), np.uint8([255, 1])))
