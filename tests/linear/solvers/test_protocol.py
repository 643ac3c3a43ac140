"""Every solver reaches the optimum that other libraries find in float64."""

import chex
import jax
import numpy as np
import pytest
from linear_cases import (
    CASES,
    check_folds,
    each_route,  # noqa: F401
    model_for,
    optimality,
)
from numpy.testing import assert_allclose
from reference import BY_HAND, assert_same_fit, problem, refit

import jaxml
from jaxml import linear


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize(("loss", "kind"), CASES)
def test_every_fold_equals_a_separate_refit(loss, kind, l1_ratio):
    X, y, w = problem(kind=kind)
    strengths = [0.01, 0.2, 0.05]
    cv = check_folds(loss, kind, X, y, w, strengths, l1_ratio)
    assert_same_fit(cv.fit, refit(loss, X, y, w, strengths[cv.best_index], l1_ratio), X)


@pytest.mark.parametrize("shape", [(120, 6), (48, 300)])
@pytest.mark.parametrize(
    ("standardize", "intercept"), [(False, True), (True, False), (False, False)]
)
@pytest.mark.parametrize(
    ("loss", "kind", "l1_ratio"), [(*CASES[0], 0), (*CASES[0], 1), (*CASES[2], 0)]
)
def test_without_standardising_or_an_intercept(loss, kind, l1_ratio, standardize, intercept, shape):
    X, y, w = problem(*shape, kind)
    # With larger offsets and no intercept, scikit-learn's lasso stops short of the optimum.
    X = ((X - X.mean(axis=0)) / X.std(axis=0) + 1) * np.linspace(1, 10, shape[1])
    options = {"standardize": standardize, "intercept": intercept}
    model, peer = (
        model_for(loss, 0.1, l1_ratio, **options),
        refit(loss, X, y, w, 0.1, l1_ratio, **options),
    )
    with jax.enable_x64():
        assert_same_fit(jaxml.fit(model, X, y, sample_weight=w), peer, X, atol=1e-5)

    # The wide fits nearly interpolate, so float32 fixes their objective but not their coefficients.
    def objective(coef, level):
        coef, scores = np.array(coef, float), X @ np.asarray(coef, float) + float(level)
        values = (scores - y) ** 2 / 2 if loss == "squared" else BY_HAND[loss](scores, y)[0]
        coef *= np.sqrt(np.cov(X.T, aweights=w, ddof=0).diagonal()) if standardize else 1
        return np.average(values, weights=w) + 0.1 * np.sum(abs(coef) if l1_ratio else coef**2 / 2)

    fit = jaxml.fit(model, X, y, sample_weight=w)
    assert_allclose(objective(fit.coef, fit.intercept), objective(*peer), rtol=1e-5)


@pytest.mark.parametrize("shape", [(120, 6), (48, 300)])
@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize(("loss", "kind"), [CASES[0], CASES[2]])
def test_penalty_factors_including_zero(loss, kind, l1_ratio, shape):
    X, y, w = problem(*shape, kind)
    factors = np.resize([0.5, 3, 1, 2], shape[1])
    fit = jaxml.fit(model_for(loss, 0.1, l1_ratio, penalty_factor=factors), X, y, sample_weight=w)
    assert_same_fit(fit, refit(loss, X, y, w, 0.1, l1_ratio, factors=factors), X)

    factors[4] = 0
    fit = jaxml.fit(model_for(loss, 0.1, l1_ratio, penalty_factor=factors), X, y, sample_weight=w)
    assert fit.coef[4] != 0
    assert optimality(fit, X, y, w, 0.1 * factors, l1_ratio) < 1e-4


@pytest.mark.parametrize("shape", [(120, 6), (48, 300)])
def test_many_targets(shape):
    X, y, w = problem(*shape, "targets")
    y = y @ np.random.default_rng(0).normal(size=(3, 12))
    cv = check_folds("squared", "targets", X, y, w, [0.1, 10], 0)
    assert_same_fit(cv.fit, refit("squared", X, y, w, [0.1, 10][cv.best_index]), X)
    assert cv.predictions.shape == y.shape


@pytest.mark.parametrize(
    ("loss", "kind", "l1_ratio"), [(*CASES[0], 1), (*CASES[2], 0), (*CASES[3], 0.5)]
)
def test_x64_reaches_many_more_digits(x64, loss, kind, l1_ratio):
    X, y, w = problem(kind=kind)
    fit = jaxml.fit(model_for(loss, 0.02, l1_ratio), X, y, sample_weight=w)
    assert fit.coef.dtype == np.float64
    assert_same_fit(fit, refit(loss, X, y, w, 0.02, l1_ratio), X, atol=1e-7)


def test_a_fit_that_stops_early_warns_and_stays_finite():
    X, y, _ = problem(kind="binary")
    for model in (linear.Logistic(1e-3, max_iter=1), linear.Lasso(1e-3, max_iter=1)):
        with pytest.warns(jaxml.ConvergenceWarning, match="max_iter"):
            fit = jaxml.fit(model, X, y)
        assert fit.status == "not_converged" and fit.iterations == 1 and fit.residual > 1e-5
        chex.assert_tree_all_finite((fit.coef, fit.intercept))
