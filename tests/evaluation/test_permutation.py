"""Permutation tests, against theory and one study for each shuffle."""

import jax
import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose
from reference import problem

from jaxml import cross_validate, evaluation, linear
from jaxml.linear._search import LinearSearch

KEY = jax.random.key(0)
GRID = {"strength": [3, 0.3, 0.03]}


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
