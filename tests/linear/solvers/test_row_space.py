"""Fits on wide dense X, against float64 references."""

import numpy as np
import pytest
from linear_cases import (
    CASES,
    assert_optimal,
    check_folds,
    each_route,  # noqa: F401
)
from reference import assert_same_fit, problem

import jaxml
from benchmarks.convergence import check, tables
from jaxml import linear


@pytest.mark.parametrize("l1_ratio", [0, 0.3, 1])
@pytest.mark.parametrize(("loss", "kind"), [*CASES[:3], CASES[5]])
def test_wide_folds_equal_a_separate_refit(loss, kind, l1_ratio):
    X, y, w = problem(48, 300, kind)
    check_folds(loss, kind, X, y, w, [0.05, 0.15], l1_ratio, rtol=1e-3)


def test_wide_softmax_and_an_elastic_net_that_keeps_most_columns():
    X, y, w = problem(48, 300, "classes")
    check_folds("logistic", "classes", X, y, w, [0.05, 1], 0)
    X, y, w = problem(48, 300)
    cv = check_folds("squared", "regression", X, y, w, [0.1, 0.3], 0.001, rtol=1e-3)
    assert np.count_nonzero(cv.fit.coef) > 250


def test_wide_least_squares_has_the_smallest_norm_also_with_repeated_rows():
    X, y, _ = problem(48, 300)
    X[1], y[1] = X[0], y[0]
    fit = jaxml.fit(linear.LeastSquares(standardize=False), X, y)
    coef = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-10)[0]
    assert_same_fit(fit, (coef, y.mean() - X.mean(axis=0) @ coef), X)


def test_wide_ridge_with_huge_and_unpenalised_columns():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 257)) * np.where(np.isin(np.arange(257), [5, 6, 7]), 1e6, 1)
    case = check.Case(tables.Table("", X, rng.normal(size=60)), "ridge", standardize=False, free=2)
    assert_optimal(case, jaxml.fit(case.model(1.0), X, case.y))


@pytest.mark.parametrize("p", [256, 257])
def test_a_faint_penalty_still_chooses_among_exact_fits(p):
    table, tally = tables.generated(60, p, 1e2, 6), check.Tally()
    check.leave_one_out(table, (1e-6, 1e-8), tally)
    check.fits(check.Case(table, "ridge", False, free=2), (1e-6,), tally)
    assert not tally.faults and not tally.notes
