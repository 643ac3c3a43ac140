"""Linear models: their options, weights and values."""

import dataclasses
import functools
import pickle

import chex
import jax
import numpy as np
import pytest
from linear_cases import CASES, model_for
from reference import assert_same_fit, problem, refit

import jaxml
from jaxml import linear, losses


def test_squared_hinge_is_liblinear_s_svm_also_for_three_classes():
    for kind in ("binary", "classes"):
        X, y, w = problem(kind=kind)
        X -= X.mean(axis=0)
        model = linear.Linear(losses.squared_hinge, 0.05, intercept=False)
        fit = jaxml.fit(model, X, y, sample_weight=w)
        assert_same_fit(fit, refit("squared_hinge", X, y, w, 0.05, intercept=False), X)
    with pytest.raises(TypeError, match="no class probabilities"):
        jaxml.predict_proba(fit, X)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize(("loss", "kind"), CASES[:4])
def test_integer_weights_equal_repeated_rows(loss, kind, l1_ratio):
    X, y, _ = problem(kind=kind)
    counts = np.resize([0, 1, 2, 3, 0, 0], len(y))
    X[0] = 1e9  # A row of weight zero is gone, whatever it holds.
    model = model_for(loss, 0.02, l1_ratio)
    weighted = jaxml.fit(model, X, y, sample_weight=counts * 1e300)
    assert_same_fit(
        weighted, jaxml.fit(model, X.repeat(counts, 0), y.repeat(counts, 0)), X[1:], 2e-4
    )


@pytest.mark.parametrize("kind", ["binary", "classes"])
def test_class_weights_are_worked_out_in_each_fold(kind):
    X, y, w = problem(kind=kind)
    ids = np.arange(len(y)) // 40
    model = linear.Logistic(0.02, class_weight="balanced")
    cv = jaxml.cross_validate(model, X, y, folds=ids, sample_weight=w, fold_fits=True)
    train = ids != 1
    balanced = w[train] / np.bincount(y[train], w[train])[y[train]]
    second = jax.tree.map(lambda leaf: leaf[1], cv.fold_fits)
    assert_same_fit(second, refit("logistic", X[train], y[train], balanced, 0.02), X)

    fit = jaxml.fit(linear.Logistic(0.02, class_weight={1: 4}), X, y, sample_weight=w)
    assert_same_fit(fit, refit("logistic", X, y, w * np.where(y == 1, 4, 1), 0.02), X)


def test_models_are_values_and_fits_pickle():
    huber = [linear.Linear(functools.partial(losses.huber, delta=2), 0.1) for _ in range(2)]
    assert huber[0] == huber[1] != linear.Linear(losses.huber, 0.1)
    assert jax.tree.structure(linear.Ridge(1)) == jax.tree.structure(linear.Ridge(2))
    assert jax.tree.structure(linear.Ridge(1)) != jax.tree.structure(linear.Lasso(1))
    assert dataclasses.replace(linear.Ridge(1), l1_ratio=1) == linear.Lasso(1)
    X, y, _ = problem(kind="classes")
    fit = jaxml.fit(linear.Logistic(0.02), X, y)
    copy = pickle.loads(pickle.dumps(fit))
    chex.assert_trees_all_equal(jaxml.predict_proba(copy, X), jaxml.predict_proba(fit, X))
