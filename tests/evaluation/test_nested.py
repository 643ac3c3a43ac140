"""Nested cross-validation, and the studies that compare, hold out or vary the training rows."""

import pickle

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.stats
from helpers import MEAN
from numpy.testing import assert_allclose, assert_array_equal
from reference import problem
from sklearn import model_selection
from sklearn.linear_model import LinearRegression
from sklearn.metrics import log_loss

import jaxml
from jaxml import cross_validate, evaluation, folds, linear, metrics

KEY = jax.random.key(0)
GRID = {"strength": [3, 0.3, 0.03]}


@pytest.mark.parametrize("grid", [GRID, None])
def test_nested_equals_a_loop_of_studies_with_whole_groups(grid):
    X, y, w = problem(96, kind="binary")
    groups, model = np.arange(96) // 4, linear.Logistic()
    options = {"grid": grid, "folds": 3}
    nested = evaluation.nested_cross_validate(
        model, X, y, inner_folds=3, groups=groups, sample_weight=w, **options
    )
    for fold, (train, test) in enumerate(folds.grouped(groups, 3, y=y)):
        cv = cross_validate(
            model, X[train], y[train], groups=groups[train], sample_weight=w[train], **options
        )
        assert_allclose(nested.best_params["strength"][fold], cv.best_params["strength"], 1e-4)
        chances = np.asarray(jaxml.predict_proba(cv.fit, X[test]))
        assert_allclose(
            nested.scores[fold], log_loss(y[test], chances, sample_weight=w[test]), 1e-4
        )
    assert "Mean" in str(pickle.loads(pickle.dumps(nested)))


def test_on_noise_nested_scores_are_at_chance_and_inner_scores_are_not():
    rng, grid = np.random.default_rng(0), {"strength": np.geomspace(10, 1e-3, 8)}
    studies = [
        evaluation.nested_cross_validate(
            linear.Logistic(),
            rng.normal(size=(60, 10)),
            np.arange(60) % 2,
            grid=grid,
            metric="roc_auc",
            key=KEY,
        )
        for _ in range(40)
    ]
    outer = [study.mean for study in studies]
    assert abs(np.mean(outer) - 0.5) < 3 * scipy.stats.sem(outer)
    assert np.mean([study.inner_scores for study in studies]) > np.mean(outer) + 0.01


def test_learning_curve_equals_scikit_learns():
    X, y, _ = problem()
    found = evaluation.learning_curve(
        linear.LeastSquares(), X, y, sizes=[20, 50, 96], folds=folds.kfold(120)
    )
    sizes, train, test = model_selection.learning_curve(
        LinearRegression(), X, y, train_sizes=[20, 50, 96], scoring="neg_mean_squared_error"
    )
    assert_array_equal(found.sizes, sizes)
    assert_allclose([found.train_scores, found.scores], [-train.T, -test.T], 1e-3)
    assert list(found.to_frame()["rows"]) == [20, 50, 96]


def test_compare():
    X, y, _ = problem()
    split = folds.repeated(folds.kfold, 120, 4, repeats=2, key=KEY)
    models = {"mean": MEAN, "ridge": linear.Ridge(), "heavy": linear.Lasso(0.5)}
    found = evaluation.compare(models, X, y, folds=split, grid={"ridge": GRID})
    assert found.best == "ridge" and "ridge" in str(found)
    assert_allclose(found.scores[:, 0], cross_validate(MEAN, X, y, folds=split).scores[:, 0], 1e-5)
    assert_allclose(found.fit.coef, cross_validate(linear.Ridge(), X, y, grid=GRID).fit.coef, 1e-4)
    plain = scipy.stats.ttest_rel(found.scores[:, 0], found.scores[:, 1]).statistic
    assert_allclose(found.p_value[0], 2 * scipy.stats.t.sf(plain / np.sqrt(1 + 8 / 3), 7), 1e-4)


def test_holdout():
    X, y, _ = problem(200, kind="binary")
    X, y, groups = pd.DataFrame(X, columns=list("abcdef")), pd.Series(y), np.arange(200) // 4
    split = evaluation.holdout(X, y, key=KEY)
    parts = split.train, split.validation, split.test
    assert [len(part.X) for part in parts] == [120, 40, 40]
    assert_allclose([part.y.mean() for part in parts], y.mean(), atol=0.03)
    grouped = evaluation.holdout(X, y, groups=groups, key=KEY)
    assert not set(grouped.test.groups) & set(grouped.development.groups)
    assert not set(grouped.train.groups) & set(grouped.validation.groups)
    fit = cross_validate(
        linear.Logistic(), *split.development[:2], folds=split.folds, grid=GRID
    ).fit
    for _ in range(3):
        assert not split.stale
        score, split = split.score(fit)
    assert_allclose(score, log_loss(split.test.y, jaxml.predict_proba(fit, split.test.X)), 1e-5)
    assert "stale" in str(split)
    with pytest.warns(UserWarning, match="stale"):
        split.score(fit, metrics.accuracy)


def test_outer_test_rows_do_not_reach_the_automatic_path():
    X, y, _ = problem()
    ids = np.r_[np.zeros(20, int), np.full(100, -1)]
    before = evaluation.nested_cross_validate(linear.Lasso(), X, y, folds=ids)
    y[:20] = 1000 * X[:20, 4]
    after = evaluation.nested_cross_validate(linear.Lasso(), X, y, folds=ids)
    assert_allclose(after.best_params["strength"], before.best_params["strength"], 1e-4)
