"""Unpenalised fits: their optimum, separable classes and weak directions."""

import numpy as np
import pytest
import scipy.special
import statsmodels.api as sm
from linear_cases import (
    RAW,
    each_route,  # noqa: F401
)
from numpy.testing import assert_allclose
from reference import problem

import jaxml
from jaxml import linear, losses


def test_unpenalised_fits_equal_statsmodels(x64):
    X, y, w = problem(kind="counts")
    fit = jaxml.fit(linear.Linear(losses.poisson, 0), X, y, sample_weight=w)
    peer = sm.GLM(y, sm.add_constant(X), sm.families.Poisson(), freq_weights=w).fit(tol=1e-13)
    assert_allclose(np.r_[fit.intercept, fit.coef], peer.params, rtol=1e-7)
    assert_allclose(jaxml.predict(fit, X), peer.predict(), rtol=1e-7)
    X, y, _ = problem(kind="classes")
    fit = jaxml.fit(linear.Logistic(0), X, y)
    peer = sm.MNLogit(y, sm.add_constant(X)).fit(disp=0, tol=1e-12)
    assert_allclose(jaxml.predict_proba(fit, X), peer.predict(), atol=1e-7)
    assert_allclose(fit.coef.sum(axis=1), 0, atol=1e-6)


def test_perfect_separation():
    X, y = [[-3], [-1], [1], [3]], [0, 0, 1, 1]
    with pytest.warns(jaxml.ConvergenceWarning, match="separation"):
        fit = jaxml.fit(linear.Logistic(0, **RAW), X, y)
    assert fit.status == "separable" and not fit.converged
    assert np.isfinite(fit.coef) and jaxml.predict(fit, X).tolist() == y
    assert_allclose(jaxml.fit(linear.Logistic(0.01, **RAW), X, y).coef, [2.826524], rtol=1e-5)


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (linear.Logistic(0), "binary"),
        (linear.Logistic(0), "classes"),
        (linear.Linear(losses.poisson, 0), "counts"),
        (linear.Logistic(0.1, penalty_factor=[1] * 6 + [0]), "binary"),
    ],
)
def test_a_dummy_that_separates_a_few_rows(model, kind):
    X, y, _ = problem(kind=kind)
    dummy = np.isin(np.arange(len(y)), np.flatnonzero(y == 0)[:3])
    with pytest.warns(jaxml.ConvergenceWarning, match="separation"):
        assert jaxml.fit(model, np.c_[X, dummy], y).status == "separable"


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_wide_unpenalised_classes_are_separable(l1_ratio):
    X, y, _ = problem(40, 300, "binary")
    model, grid = linear.Logistic(l1_ratio=l1_ratio), {"strength": [0, 0.1]}
    with pytest.warns(jaxml.ConvergenceWarning, match="separation"):
        cv = jaxml.cross_validate(model, X, y, grid=grid)
    assert cv.best_index == 1 and not cv.converged[:, 0].any()


def test_indicators_that_add_up_to_one_beside_a_squared_year():
    rng = np.random.default_rng(0)
    years, levels = rng.integers(1980, 2000, 300), np.eye(3)[rng.integers(3, size=300)]
    y = rng.random(300) < 0.3 + 0.02 * (years - 1980)
    X = np.c_[years, years**2, levels]
    peer = sm.Logit(y, np.c_[years - 1990, (years - 1990) ** 2, levels]).fit(disp=False)
    fit = jaxml.fit(linear.Logistic(0), X, y)
    assert_allclose(jaxml.predict_proba(fit, X)[:, 1], peer.predict(), atol=1e-3)


def test_an_exact_dependence_beside_a_weak_direction_converges():
    rng = np.random.default_rng(0)
    year, age, y = rng.integers(1990, 2020, 300), rng.integers(20, 60, 300), rng.random(300) < 0.5
    X = np.c_[year, year**2, age, year - age]
    fit = jaxml.fit(linear.Logistic(0), X, y)
    peer = sm.Logit(y, sm.add_constant(np.c_[year - 2005, (year - 2005) ** 2, age])).fit(disp=0)
    assert fit.converged
    assert_allclose(jaxml.predict_proba(fit, X)[:, 1], peer.predict(), atol=1e-3)


def test_an_exact_dependence_does_not_hide_a_direction_that_newton_cannot_resolve(x64):
    rng = np.random.default_rng(1)
    year = rng.integers(1990, 2020, 300).astype(float)
    y = rng.random(300) < scipy.special.expit(2 * np.cos((year - 2005) / 3))
    X = np.c_[year[:, None] ** np.arange(1, 5), np.eye(3)[rng.integers(3, size=300)]]
    with pytest.warns(jaxml.ConvergenceWarning, match="collinear"):
        assert not jaxml.fit(linear.Logistic(0), X, y).converged
