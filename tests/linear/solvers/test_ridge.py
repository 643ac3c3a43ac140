"""Least squares and ridge on collinear and dependent columns."""

import numpy as np
import pytest
from linear_cases import (
    RAW,
    each_route,  # noqa: F401
)
from numpy.testing import assert_allclose
from reference import problem, refit
from sklearn.linear_model import LogisticRegression, Ridge

import jaxml
from jaxml import linear


@pytest.mark.parametrize("standardize", [True, False])
def test_ridge_at_tiny_strengths_on_collinear_columns(standardize):
    X, y, w = problem(600, 6)
    X[:, 5] = X[:, 0] + 1e-3 * X[:, 0].std() * np.sin(np.arange(600))
    strengths = np.geomspace(100, 1e-9, 12)
    model, grid = linear.Ridge(standardize=standardize), {"strength": strengths}
    path = jaxml.cross_validate(model, X, y, grid=grid, sample_weight=w, path=True).path
    for coef, strength in zip(path.coef, strengths, strict=True):
        expected = refit("squared", X, y, w, strength, standardize=standardize)[0] * X.std(axis=0)
        assert_allclose(coef * X.std(axis=0), expected, atol=2e-3 * abs(expected).max())


def test_no_rank_cut_off_drops_a_real_column():
    t = np.arange(20000)
    X = np.c_[1000 * np.cos(t), np.sin(t)]
    assert_allclose(
        jaxml.fit(linear.LeastSquares(**RAW), X, X @ [0.001, 1]).coef, [0.001, 1], rtol=1e-5
    )


def test_duplicate_columns_share_their_coefficient():
    x = np.array([0, 1, 2, 4])
    fit = jaxml.fit(linear.LeastSquares(**RAW), np.c_[x, x], 3 * x + 1)
    assert_allclose(np.r_[fit.coef, fit.intercept], [1.5, 1.5, 1], rtol=1e-5)
    X, y, _ = problem(kind="binary")
    single = jaxml.fit(linear.Logistic(0), X, y)
    double = jaxml.fit(linear.Logistic(0), np.c_[X, X[:, 0]], y)
    assert_allclose(double.coef[::6], single.coef[0] / 2, rtol=1e-3)


def test_dependent_columns_get_the_limit_of_small_strengths():
    x = np.array([0, 1, 2, 4])
    fit = jaxml.fit(linear.LeastSquares(standardize=False), np.c_[x, 10 * x], 101 * x)
    assert_allclose(fit.coef, [1, 10], rtol=1e-5)

    x, y = np.linspace(-1, 2, 40), np.arange(40) % 3 + np.arange(40) / 20 > 2
    slope = LogisticRegression(C=np.inf, tol=1e-10).fit(x[:, None], y).coef_[0, 0]
    fit = jaxml.fit(linear.Logistic(0, standardize=False), np.c_[x, 10 * x], y)
    assert_allclose(fit.coef, slope * np.array([1, 10]) / 101, rtol=1e-3)


def test_columns_that_depend_only_up_to_rounding_are_dependent():
    rng = np.random.default_rng(0)
    X = rng.dirichlet(np.ones(4), 100)
    y = X @ [1, 2, 3, 4] + rng.normal(size=100)
    expected = Ridge(1e-9).fit(X, y).coef_
    assert_allclose(jaxml.fit(linear.LeastSquares(standardize=False), X, y).coef, expected, 1e-3)


def test_a_cubic_in_the_year_is_not_taken_for_dependent_columns():
    years, y = np.arange(1990.0, 2000), np.sin(np.arange(10) / 2)
    with pytest.warns(jaxml.ConvergenceWarning, match="collinear"):
        jaxml.fit(linear.LeastSquares(), np.c_[years, years**2, years**3], y)
