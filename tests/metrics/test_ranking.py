"""Ranking metrics, against scikit-learn."""

import chex
import jax
import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import problem
from sklearn import metrics as peer

import jaxml
from jaxml import cross_validate, folds, linear, metrics

AREAS = [
    (metrics.roc_auc, peer.roc_auc_score),
    (metrics.average_precision, peer.average_precision_score),
]
JITTED = {metric: jax.jit(metric, static_argnames="average") for metric, _ in AREAS}


def tied(seed, classes=2):
    rng = np.random.default_rng(seed)
    y = np.r_[np.arange(classes), rng.integers(classes, size=30 - classes)]
    weights = np.r_[np.ones(classes), rng.integers(4, size=30 - classes) / 3]
    return y, rng.integers(6, size=30 if classes == 2 else (30, classes)) / 4, weights


def test_the_four_rates():
    y, predicted = np.repeat([1, 1, 0, 0], [9, 3, 4, 9]), np.repeat([1, 0, 1, 0], [9, 3, 4, 9])
    rates = (
        metrics.false_negative_rate,
        metrics.false_positive_rate,
        metrics.recall,
        metrics.precision,
    )
    assert_allclose([rate(y, predicted) for rate in rates], [3 / 12, 4 / 13, 9 / 12, 9 / 13], 1e-6)


@given(st.integers(0, 10**6), st.sampled_from([None, "macro", "micro", "weighted"]))
def test_areas_with_ties_and_weights(seed, average):
    y, scores, w = tied(seed, 3 if average else 2)
    for ours, theirs in AREAS:
        expected = theirs(np.eye(3)[y] if average else y, scores, sample_weight=w, average=average)
        for metric in (ours, JITTED[ours]):
            assert_allclose(metric(y, scores, sample_weight=w, average=average), expected, 1e-5)


@given(st.integers(0, 10**6))
def test_curves_with_ties_and_weights(seed):
    y, scores, w = tied(seed)

    def points(first, second, _):
        return np.unique(np.round(np.c_[first, second].astype(float) + 1e-6, 4), axis=0)

    for name in ("roc_curve", "precision_recall_curve"):
        ours = getattr(metrics, name)(y, scores, sample_weight=w)
        expected = getattr(peer, name)(y, scores, sample_weight=w, drop_intermediate=False)
        assert_allclose(points(*ours), points(*expected), atol=2e-4)
        jitted = jax.jit(getattr(metrics, name))(y, scores, sample_weight=w)
        chex.assert_trees_all_close(jitted, ours, atol=1e-6)


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit])
def test_hard_inputs(wrap):
    y, scores = np.array([1, 0, 1, 0, 0, 1]), np.array([0.3, 0.7, 0.7, 0.3, 0.1, 0.7])
    auc = wrap(metrics.roc_auc)
    for order in np.random.default_rng(0).permuted(np.tile(np.arange(6), (5, 1)), axis=1):
        assert_allclose(auc(y[order], scores[order]), 0.722222, atol=1e-6)
        assert_allclose(
            wrap(metrics.average_precision)(y[order], scores[order]), 0.644444, atol=1e-6
        )
    assert auc(np.array([0, 1, 0, 1]), np.array([20, 25, 30, 35])) == 0.75
    y = np.repeat([0, 1], 60_000)
    assert_allclose(auc(y, y ^ (np.arange(len(y)) % 4 == 0)), 0.75, atol=1e-6)


def test_random_scores_lie_on_the_diagonal():
    rng = np.random.default_rng(0)
    curve = metrics.roc_curve(rng.random(40_000) < 0.3, rng.random(40_000))
    assert abs(curve.true_positive_rate - curve.false_positive_rate).max() < 0.02


def test_an_undefined_area_is_never_a_silent_number():
    for metric, _ in AREAS:
        with pytest.warns(UserWarning, match="no positive or no negative"):
            assert np.isnan(metric([1, 1], [0.2, 0.4]))
    X, y, _ = problem(40, kind="binary")
    with pytest.raises(ValueError, match="pooled=True"):
        cross_validate(
            linear.Logistic(1.0), X, y, folds=2 * y + np.arange(40) % 2, metric="roc_auc"
        )


def test_thresholds():
    y, scores, w = tied(3)
    y = np.where(y, "spam", "ham")

    def achieved(metric):
        cuts = np.r_[np.unique(scores), np.inf]
        return np.array([metric(y == "spam", scores >= cut, sample_weight=w) for cut in cuts])

    best = metrics.choose_threshold(y, scores, sample_weight=w)
    assert_allclose(best.f1, achieved(peer.f1_score).max(), 1e-6)
    assert_allclose(
        peer.f1_score(y == "spam", scores >= best.threshold, sample_weight=w), best.f1, 1e-6
    )
    safe = metrics.choose_threshold(y, scores, sample_weight=w, false_positive_rate=0.4)
    allowed = achieved(metrics.false_positive_rate) <= 0.4
    assert_allclose(safe.recall, achieved(peer.recall_score)[allowed].max(), 1e-6)
    assert (
        metrics.false_positive_rate(y == "spam", scores >= safe.threshold, sample_weight=w) <= 0.4
    )


@pytest.mark.parametrize("kind", ["binary", "classes"])
def test_selecting_by_auc_fold_by_fold_and_pooled(kind):
    X, y, w = problem(kind=kind)
    options = {"grid": {"strength": [1, 0.01]}, "metric": metrics.roc_auc, "sample_weight": w}
    split = folds.stratified(y, 3)

    def expected(cv, rows):
        scores = np.asarray(cv.predictions, float)[rows]
        scores = scipy.special.softmax(scores, axis=1) if scores.ndim == 2 else scores
        return peer.roc_auc_score(y[rows], scores, sample_weight=w[rows], multi_class="ovr")

    cv = cross_validate(linear.Logistic(), X, y, folds=split, **options)
    assert_allclose(cv.scores[:, cv.best_index], [expected(cv, rows) for _, rows in split], 1e-5)
    cv = cross_validate(linear.Logistic(), X, y, folds=split, pooled=True, **options)
    assert cv.scores.shape == (1, 2) and isinstance(cv, jaxml.CrossValidation)
    assert_allclose(cv.mean[cv.best_index], expected(cv, slice(None)), 1e-5)


def test_a_curve_s_thresholds_are_the_scores():
    scores = 1.7e9 + np.arange(4)
    assert_array_equal(metrics.roc_curve([0, 1, 0, 1], scores).thresholds[1:], scores[::-1])
    assert_array_equal(metrics.precision_recall_curve([0, 1, 0, 1], scores).thresholds, scores)
