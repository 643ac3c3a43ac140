"""Each fold of a linear model is fitted on its training rows, whatever they lack."""

import jax
import numpy as np
import pytest
from helpers import normal
from linear_cases import (
    RAW,
    each_model,
    each_route,  # noqa: F401
)
from numpy.testing import assert_allclose
from reference import assert_same_fit, problem
from sklearn import linear_model

import jaxml
from jaxml import folds, linear


def test_a_column_that_is_zero_in_a_training_fold():
    X, y = np.c_[np.arange(6), [0, 0, 0, 0, 0, 1]], [0, 1, 2, 3, 4, 9]
    split = folds.from_indices([0, 1, 2, 3], [4, 5])
    cv = jaxml.cross_validate(linear.Lasso(0.1, **RAW), X, y, folds=split, fold_fits=True)
    assert_allclose(cv.fold_fits.coef, [[0.92, 0]], rtol=1e-5)
    assert_allclose(cv.predictions, [np.nan] * 4 + [3.8, 4.72], rtol=1e-5)


def first_fold(model, X, y):
    """The fit that holds out the first fifth of the rows."""
    split = folds.kfold(len(y), 5)
    data = model.prepare(X, y)
    batch = model.search(data, {}, None).solve(
        jaxml.extend.Split.from_ids(split.ids[0], 0, 5, split.capacity), {}
    )
    assert batch.status[0, 0] == 0
    return batch.extract(data, 0, np.zeros(1, int))


@each_model
@pytest.mark.parametrize("shape", [(100, 3), (40, 300)])
@pytest.mark.parametrize("change", ["one cell", "overflow", "everything"])
def test_held_out_rows_do_not_reach_the_fit(model, kind, shape, change):
    X, y, _ = problem(*shape, kind)
    other_X, other_y, held = X.copy(), y.copy(), len(y) // 5
    if change == "everything":
        other_X[:held] = 1e4 * X[:held] + 1e6
        other_y[:held] = 1 - y[:held] if kind == "binary" else 1000 * y[:held]
    else:
        other_X[0, 1] = 999999 if change == "one cell" else 1e30
    assert_same_fit(first_fold(model, other_X, other_y), first_fold(model, X, y), X, atol=1e-4)


def test_a_held_out_outlier_through_the_public_interface():
    X, y, _ = problem(100, 3)
    spoiled = X.copy()
    spoiled[3, 1] = 999999
    fits = [
        jaxml.cross_validate(linear.LeastSquares(**RAW), A, y, fold_fits=True) for A in (X, spoiled)
    ]
    assert_allclose(fits[1].fold_fits.coef[0], fits[0].fold_fits.coef[0], rtol=1e-4)


def test_a_class_missing_from_a_training_fold():
    X, y = np.arange(6.0)[:, None], np.array([0, 0, 1, 1, 2, 2])
    cv = jaxml.cross_validate(linear.Logistic(0.1, **RAW), X, y, folds=y, fold_fits=True)
    probabilities = jax.vmap(jaxml.predict_proba, (0, None))(cv.fold_fits, X)
    assert probabilities.shape == (3, 6, 3) and np.isfinite(cv.scores).all()
    for fold in range(3):
        assert (probabilities[fold, :, fold] > 0).all() and (
            probabilities[fold, :, fold] < 2e-9
        ).all()
        pair = jaxml.fit(linear.Logistic(0.05, **RAW), X[y != fold], y[y != fold])
        assert_allclose(
            np.delete(probabilities[fold], fold, 1), jaxml.predict_proba(pair, X), atol=1e-4
        )


def test_one_class_left_in_a_training_fold():
    X, y = np.arange(6.0)[:, None], np.array([0, 0, 0, 0, 1, 1])
    cv = jaxml.cross_validate(linear.Logistic(0.1), X, y, folds=[0, 1, 0, 1, 2, 2])
    assert_allclose(cv.scores[2], 20, rtol=1e-6)


@pytest.mark.parametrize("noise", [1, 1e-3])
def test_many_targets_are_scored_without_their_predictions(noise):
    X, w = normal(200, 12), 1 + np.arange(200) % 3
    Y, strengths = X @ normal(12, 40) + noise * normal(200, 40), np.geomspace(10, 1e-6, 15)

    def scores(metric=None):
        options = {"sample_weight": w, "grid": {"strength": strengths}, "metric": metric}
        options["folds"] = jaxml.folds.kfold(200, 2)
        cv = jaxml.cross_validate(linear.Ridge(standardize=False), X, Y, **options)
        return np.asarray(cv.scores[1])

    # A second metric needs the predictions. The same float32 fits then differ in scoring alone.
    assert_allclose(scores(), scores(["mean_squared_error", "r2"]), rtol=2e-4)
    with jax.enable_x64():
        precise = scores()
    for strength, score in zip(strengths, precise, strict=True):
        peer = linear_model.Ridge(strength * w[:100].sum()).fit(X[:100], Y[:100], w[:100])
        errors = np.mean((peer.predict(X[100:]) - Y[100:]) ** 2, axis=1)
        assert_allclose(score, np.average(errors, weights=w[100:]), rtol=1e-7)


def test_a_faint_penalty_does_not_fit_the_rounding_of_dependent_columns():
    X, y, _ = problem(100, 3, "binary")
    X = np.c_[X, X.sum(axis=1)]
    assert_same_fit(*(jaxml.fit(linear.Ridge(s), X, y) for s in (1e-11, 1e-6)), X)
    # Iterations stop at the objective's tolerance, which leaves the shares a little open.
    faint, firm = (jaxml.fit(linear.Logistic(s), X, y).coef * X.std(axis=0) for s in (1e-11, 1e-6))
    assert np.linalg.norm(faint) < 1.01 * np.linalg.norm(firm)


def test_a_dummy_on_one_row_separates_however_well_that_row_is_predicted():
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    X, y = np.c_[x, np.arange(2000) == abs(x - 0.2).argmin()], 40 * x + rng.logistic(size=2000) > 0
    with pytest.warns(jaxml.ConvergenceWarning, match="separable"):
        jaxml.fit(linear.Logistic(0.0), X, y)


def test_the_derivative_in_a_constant_column_is_that_of_the_formula(x64):
    X, y, _ = problem(12, 3)
    X[:, 1] = 2

    def by_hand(X):
        Z = X - X.mean(axis=0, keepdims=True)
        return jax.numpy.linalg.solve(Z.T @ Z + 12 * np.eye(3), y @ Z).sum()

    ours = jax.grad(lambda X: jaxml.fit(linear.Ridge(1.0, standardize=False), X, y).coef.sum())
    assert_allclose(jax.jit(ours)(X), jax.grad(by_hand)(X), atol=1e-7)
