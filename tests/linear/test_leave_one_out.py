"""Leave-one-out from one fit, against refits."""

import jax
import numpy as np
import pytest
from linear_cases import TECATOR
from numpy.testing import assert_allclose
from reference import problem, refit
from sklearn.metrics import r2_score

import jaxml
from jaxml import cross_validate, folds, linear, metrics
from jaxml._runtime import blocks


def by_refits(X, y, w, strength, **options):
    def without(row):
        coef, level = refit(
            "squared", X, y, w * (np.arange(len(y)) != row), strength, standardize=False, **options
        )
        return X[row] @ coef + level

    return np.array([without(row) for row in range(len(y))])


@pytest.mark.parametrize(
    ("n", "p", "weighted", "intercept"),
    [
        (60, 5, False, True),
        (60, 5, True, False),
        (30, 28, True, True),
        (20, 50, False, True),
        (20, 400, True, True),
    ],
)
def test_ridge_is_exact(n, p, weighted, intercept):
    rng = np.random.default_rng(0)
    X, y, w = rng.normal(size=(n, p)) + 1, rng.normal(size=n) + 3, np.ones(n)
    if weighted:
        w = np.r_[0, rng.uniform(0.2, 3, n - 1)]
        X[:, 0] = np.arange(n) == 5  # A row of leverage 1.
    model, strengths = linear.Ridge(standardize=False, intercept=intercept), [1, 1e-3, 1e-9]
    options = {"grid": {"strength": strengths}, "sample_weight": w}
    cv = cross_validate(model, X, y, folds=folds.leave_one_out(n), **options)
    expected = np.stack([by_refits(X, y, w, s, intercept=intercept) for s in strengths], axis=1)
    assert_allclose(
        np.sqrt(cv.scores)[w > 0], abs(expected - y[:, None])[w > 0], rtol=2e-3, atol=2e-3
    )
    assert_allclose(cv.predictions, expected[:, cv.best_index], atol=2e-3)


def test_each_target_in_tiles_and_pooled(monkeypatch):
    X, Y, _ = problem(60, 5, "targets")
    model, grid = linear.Ridge(standardize=False), {"strength": [30, 0.3, 0.003]}
    monkeypatch.setattr(blocks, "working_bytes", lambda: 8000)
    cv = cross_validate(
        model, X, Y, folds=folds.leave_one_out(60), grid=grid, per_target=True, metric=metrics.r2
    )
    for target, y in enumerate(Y.T):
        expected = by_refits(X, y, np.ones(60), float(cv.best_params["strength"][target]))
        assert_allclose(cv.predictions[:, target], expected, atol=1e-3)
        assert_allclose(cv.mean[:, target].max(), r2_score(y, expected), atol=1e-4)


def test_jit_and_grad():
    X, y, w = problem(30, 3)

    def error(strength):
        model = linear.Ridge(strength, standardize=False)
        return cross_validate(model, X, y, folds=folds.leave_one_out(30), sample_weight=w).mean[0]

    low, middle, high = (np.mean((by_refits(X, y, w, s) - y) ** 2) for s in (0.499, 0.5, 0.501))
    assert_allclose(jax.jit(jax.value_and_grad(error))(0.5), [middle, (high - low) / 0.002], 2e-3)


@pytest.mark.parametrize(
    ("model", "kind", "p"),
    [
        (linear.Ridge(0.1), "regression", 6),
        (linear.Lasso(0.05), "regression", 6),
        (linear.Logistic(0.02), "binary", 6),
        (linear.Logistic(0.02), "classes", 6),
        (linear.Logistic(3.0), "binary", 300),
    ],
)
def test_the_approximation_closes_most_of_the_gap_to_refits(model, kind, p):
    X, y, w = problem(96, p, kind)
    options = {"folds": folds.leave_one_out(96), "sample_weight": w}
    exact, near = (cross_validate(model, X, y, approximate=a, **options) for a in (False, True))
    fitted = X @ np.asarray(exact.fit.coef) + np.asarray(exact.fit.intercept)
    assert (
        abs(near.predictions - exact.predictions).mean()
        < 0.2 * abs(fitted - exact.predictions).mean()
    )


def test_too_many_refits_are_refused():
    X, y, _ = problem(6000)
    with pytest.raises(ValueError, match="approximate=True"):
        cross_validate(linear.Ridge(1.0), X, y, folds=folds.leave_one_out(6000))
    with pytest.raises(ValueError, match="leave_one_out"):
        cross_validate(linear.Ridge(1.0), X, y, approximate=True)


def test_leave_one_out_of_a_ridge_that_nearly_interpolates():
    X, model = [[1, 0, 2, 0], [0, 3, 1, 1], [2, 1, 0, 4]], linear.Ridge(1e-7, standardize=False)
    cv = jaxml.cross_validate(model, X, [1, 2, 4], folds=folds.leave_one_out(3))
    assert_allclose(cv.predictions, [2.444444, 2.090909, 1.666667], rtol=1e-5)


def test_approximate_leave_one_out_on_spectra_is_that_of_x64():
    def predictions():
        y, options = TECATOR.y > 15, {"folds": folds.leave_one_out(215), "approximate": True}
        return jaxml.cross_validate(linear.Logistic(1e-7), TECATOR.X, y, **options).predictions

    found = np.asarray(predictions())
    with jax.enable_x64():
        assert_allclose(found, predictions(), rtol=1e-2, atol=1e-2)
