"""`converged` means near the float64 optimum, and float32 alone is no reason to fail."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from linear_cases import (
    CASES,
    TECATOR,
    assert_optimal,
    each_route,  # noqa: F401
    model_for,
    optimality,
)
from numpy.testing import assert_allclose
from reference import problem
from sklearn.linear_model import LassoLars
from sklearn.preprocessing import PolynomialFeatures

import jaxml
from benchmarks.convergence import check, tables
from jaxml import linear
from jaxml.linear._numerics.certificate import Evidence, curvature_floor
from jaxml.linear._numerics.limits import Limits


@pytest.mark.parametrize("strength", [3e-4, 1e-4])
def test_the_lasso_on_spectra_has_the_objective_of_lars(strength):
    X, y = TECATOR.X, TECATOR.y
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    fit, peer = (
        jaxml.fit(linear.Lasso(strength), X, y),
        LassoLars(strength, max_iter=9999).fit(Z, y),
    )
    ours, theirs = (
        np.mean((y - y.mean() - Z @ coef) ** 2) / 2 + strength * abs(coef).sum()
        for coef in (np.asarray(fit.coef, float) * X.std(axis=0), peer.coef_)
    )
    assert fit.converged
    assert_allclose(ours, theirs, rtol=1e-4)


def test_the_default_lasso_study_of_spectra_loses_no_candidate():
    cv = jaxml.cross_validate(linear.Lasso(), TECATOR.X, TECATOR.y)
    assert cv.converged.all() and not cv.at_edge["strength"]


def test_float64_takes_over_under_jit_and_vmap_for_those_that_need_it():
    case, strengths = check.Case(TECATOR, "lasso"), jnp.array([1.0, 1e-4])
    fits = jax.jit(jax.vmap(lambda s: jaxml.fit(linear.Lasso(s), TECATOR.X, TECATOR.y)))(strengths)
    for number in range(2):
        assert_optimal(case, jax.tree.map(lambda leaf, at=number: leaf[at], fits))
    assert fits.coef.dtype == np.float32 and not jax.config.jax_enable_x64


@pytest.mark.parametrize("kind", ["lasso", "ridge"])
def test_sparse_columns_in_mixed_units(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 300)) * (rng.random((60, 300)) < 0.1) * 10 ** rng.uniform(0, 6, 300)
    case = check.Case(tables.Table("", X, rng.normal(size=60), True), kind, standardize=False)
    model = (linear.Lasso if kind == "lasso" else linear.Ridge)(0.01)
    assert_optimal(case, jaxml.fit(model, scipy.sparse.csr_array(X), case.y))


@pytest.mark.parametrize("kind", ["ridge", "logistic"])
def test_an_optimum_that_float32_cannot_hold_fails(kind):
    case = check.Case(tables.generated(200, 20, 1e12, 0), kind)
    with pytest.warns(jaxml.ConvergenceWarning):
        assert not jaxml.fit(case.model(0), case.table.X, case.y).converged


def test_an_outlier_does_not_hide_the_rest_of_its_column():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 20))
    y = X[:, 0] + rng.normal(size=200)
    X[y.argmax(), 0] = 1e7
    case = check.Case(tables.Table("", X, y), "logistic", standardize=False)
    assert_optimal(case, jaxml.fit(case.model(0.01), X, case.y))


@pytest.mark.parametrize("kind", ["ridge", "lasso", "logistic", "L1 logistic"])
@pytest.mark.parametrize("shape", [(200, 20), (60, 257)], ids=["tall", "wide"])
def test_a_seeded_part_of_the_sweep(kind, shape):
    tally = check.Tally()
    check.study(check.Case(tables.generated(*shape, 1e12, 6), kind, standardize=False), tally)
    assert not tally.faults and tally.counts["fits converged and checked"] == 7
    assert not [name for name, count in tally.counts.items() if "lost" in name and count]


@given(st.integers(0, 1000), st.floats(0, 1), st.floats(-4, 0))
def test_the_gap_bounds_what_is_left_to_gain(seed, l1_ratio, log_distance):
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(30, 6)) + rng.normal(size=(30, 1)) * 3
    Z, y = (Z / Z.std(axis=0)).astype(np.float32), rng.normal(size=30).astype(np.float32)
    l1, l2 = np.full(6, 0.05 * l1_ratio, np.float32), np.full(6, 0.05 * (1 - l1_ratio), np.float32)
    objective = check.Objective("squared", Z.astype(float), y, l1.astype(float), l2.astype(float))
    best = objective.minimum(np.zeros((6, 1)))
    u = (best[:, 0] + 10**log_distance * rng.normal(size=6) * (best[:, 0] != 0)).astype(np.float32)
    errors, floor = Z @ u - y, curvature_floor(jnp.asarray(Z.T @ Z / 30))
    loss = jnp.mean(errors**2) / 2
    evidence = Evidence(u, errors @ Z / 30, l1, l2, floor, loss, (2 * loss) ** 0.5, jnp.ones(()))
    left = 1 - objective(best) / objective(u[:, None].astype(float))
    assert left <= 2 * evidence.gap(Limits(1e-5, 1)) + 1e-7


def test_a_study_says_when_its_best_is_next_to_a_failure():
    x = np.linspace(-1, 1, 40)[:, None]
    grid = {"strength": [1.0, 0.1, 1e-3, 0.0]}
    with pytest.warns(jaxml.ConvergenceWarning, match="1 of 4.*next to one that failed"):
        cv = jaxml.cross_validate(linear.Logistic(), x, x[:, 0] > 0, grid=grid)
    assert cv.best_index == 2 and cv.at_edge["strength"]
    assert "next to one that failed" in str(cv)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize(("loss", "kind"), [CASES[0], CASES[2]])
def test_reported_convergence_holds_on_collinear_columns(loss, kind, l1_ratio):
    X, y, w = problem(600, 4, kind)
    X = PolynomialFeatures(3, include_bias=False).fit_transform(X / X.std(axis=0) + 3)
    for strength in (1e-2, 1e-4, 1e-5):
        fit = jaxml.fit(model_for(loss, strength, l1_ratio), X, y, sample_weight=w)
        assert fit.converged and fit.residual < 3e-3
        assert optimality(fit, X, y, w, strength, l1_ratio) < 1e-4
