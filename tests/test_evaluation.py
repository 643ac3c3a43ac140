"""The studies, against loops written with other libraries and against theory."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal
from reference import problem, refit
from sklearn import model_selection
from sklearn.linear_model import LinearRegression
from sklearn.metrics import log_loss

import jaxml
from jaxml import Pipeline, cross_validate, evaluation, folds, linear, metrics
from jaxml._selection import sampling
from jaxml.linear._search import LinearSearch
from jaxml.preprocessing import Polynomial

KEY = jax.random.key(0)
GRID = {"strength": [3, 0.3, 0.03]}
MEAN = jaxml.Custom(lambda X, y, w: jnp.sum(w * y) / w.sum(), lambda m, X: jnp.full(len(X), m))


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


@pytest.mark.parametrize("kind", ["regression", "binary", "clustered"])
def test_on_noise_p_values_are_uniform(kind):
    rng, model, options = np.random.default_rng(1), linear.Ridge(), {"grid": GRID}
    if kind == "binary":
        model, options = linear.Logistic(0.3), {}
    options["groups"] = groups = np.arange(36) // 3 if kind == "clustered" else None

    def p_value(seed):
        X, y = rng.normal(size=(36, 3)), rng.normal(size=36)
        X, y = (X, y) if groups is None else (X[groups], y[groups])
        y, key = y > np.median(y) if kind == "binary" else y, jax.random.key(seed)
        return evaluation.permutation_test(
            model, X, y, permutations=9, folds=3, key=key, **options
        ).p_value

    ranks = np.rint(10 * np.array([p_value(seed) for seed in range(100)])).astype(int)
    assert scipy.stats.chisquare(np.bincount(ranks, minlength=11)[1:]).pvalue > 0.01


def test_permutations_as_targets_equal_one_study_each(monkeypatch):
    X, y, w = problem()
    options = {"grid": GRID, "sample_weight": w, "key": KEY}
    test = evaluation.permutation_test(linear.Lasso(), X, y, permutations=19, **options)
    assert test.p_value == 1 / 20 and "null mean" in str(test)
    assert_allclose(test.score, cross_validate(linear.Lasso(), X, y, **options).mean.min(), 1e-4)
    monkeypatch.setattr(LinearSearch, "separates_targets", False)
    alone = evaluation.permutation_test(linear.Lasso(), X, y, permutations=19, **options)
    assert_allclose(test.null_scores, alone.null_scores, 1e-4)


def test_shuffling_within_groups_keeps_what_the_groups_explain():
    rng, groups = np.random.default_rng(0), np.arange(120) % 12
    X, y = groups[:, None], groups + rng.normal(size=120) / 10
    options = {"groups": groups, "permutations": 19, "key": KEY}
    within, across = (
        evaluation.permutation_test(linear.Ridge(0.01), X, y, within_groups=flag, **options)
        for flag in (True, False)
    )
    assert_allclose(within.null_scores, within.score, 1e-3)
    assert across.p_value == 1 / 20 and across.null_scores.min() > 100 * across.score


def test_bias_and_variance_of_polynomials_on_a_fixed_design():
    x, points, draws = np.linspace(-1, 1, 20)[:, None], np.linspace(-1, 1, 9)[:, None], 2000

    def curve(x):
        return np.sin(2.5 * x[:, 0]) + x[:, 0] ** 2

    def sampler(key):
        return x, curve(x) + 0.5 * np.asarray(jax.random.normal(key, (20,)))

    model, grid = Pipeline(Polynomial(), linear.LeastSquares()), {"degree": [1, 2, 3]}
    found = evaluation.bias_variance(
        model, points, curve(points), sampler=sampler, noise=0.25, draws=draws, grid=grid, key=KEY
    )
    Y = np.array([sampler(key)[1] for key in jax.random.split(KEY, draws)])
    fresh = curve(points) + 0.5 * np.random.default_rng(0).normal(size=(draws, 9))
    for index, degree in enumerate(grid["degree"]):
        hat = np.vander(points[:, 0], degree + 1) @ np.linalg.pinv(np.vander(x[:, 0], degree + 1))
        assert_allclose(
            np.sqrt(found.points.squared_bias[index]),
            abs(hat @ curve(x) - curve(points)),
            atol=0.025,
        )
        assert_allclose(found.points.variance[index], 0.25 * (hat**2).sum(axis=1), rtol=0.1)
        assert_allclose(found.error[index], np.mean((Y @ hat.T - fresh) ** 2), rtol=0.03)
    assert_allclose(found.noise + found.squared_bias + found.variance, found.error)
    assert "degree" in str(found)


@pytest.mark.parametrize("model", [linear.LeastSquares(), MEAN], ids=["linear", "custom"])
def test_the_bootstrap_equals_refits_on_its_draws(model):
    X, y, w = problem(48, 3)
    groups = np.arange(48) // 2
    options = {"draws": 40, "key": KEY, "sample_weight": w, "groups": groups}
    found, parts = (
        evaluation.bootstrap(model, X, y, **options),
        evaluation.bias_variance(model, X, y, **options),
    )
    errors = np.full((40, 48), np.nan)
    for number, (copies, left) in enumerate(sampling.with_replacement(w, groups, 40, KEY)):
        assert_array_equal(copies[::2], copies[1::2])
        coef, level = refit("squared", X, y, w * copies, 1e12 if model is MEAN else 0)
        errors[number, left] = (X @ coef + level - y)[left]
        assert_allclose(
            found.score.samples[number],
            np.average(errors[number, left] ** 2, weights=w[left]),
            1e-3,
        )
        if model is not MEAN:
            assert_allclose(found.coef.samples[number], coef, rtol=1e-3, atol=1e-5)
    assert_allclose(
        [found.score.lower, found.score.upper], np.quantile(found.score.samples, [0.025, 0.975])
    )
    assert parts.noise is None and "95%" in str(found)
    assert_allclose(parts.variance, np.average(np.nanvar(errors, axis=0), weights=w), 1e-3)
    assert_allclose(
        parts.squared_bias, np.average(np.nanmean(errors, axis=0) ** 2, weights=w), 1e-3
    )


def test_copies_of_a_row_share_a_tuning_fold():
    """Otherwise the weakest penalty would win, by remembering them."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 60)), rng.normal(size=40)
    found = evaluation.bootstrap(
        linear.Ridge(), X, y, grid={"strength": [1e3, 1e-3]}, draws=20, key=KEY
    )
    assert np.mean(abs(found.coef.samples).max(axis=1) < 0.01) > 0.7


def test_the_interval_of_a_metric_is_near_the_binomial_one():
    y = np.arange(400) % 2
    found = evaluation.bootstrap(metrics.accuracy, y, y ^ (np.arange(400) < 80), key=KEY).score
    assert_allclose([found.lower, found.upper], 0.8 + np.array([-1.96, 1.96]) * 0.02, atol=0.006)


def test_bias_and_variance_of_a_classifier_over_its_path():
    X, y, _ = problem(kind="binary")
    found = evaluation.bias_variance(linear.Logistic(), X, y, draws=30, key=KEY)
    assert_allclose(found.error[0], np.var(y), 0.06)
    assert found.variance[-1] > found.variance[0] and found.squared_bias[-1] < found.squared_bias[0]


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
