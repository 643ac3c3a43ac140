"""A warm start saves iterations, and never moves the optimum."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import assert_same_fit, problem

import jaxml
from jaxml import linear, losses

CASES = {
    "small": (linear.Logistic(0.01), "binary", 120, 6),
    "small and wide": (linear.Logistic(0.01), "classes", 24, 40),
    "lasso": (linear.Lasso(0.003), "targets", 120, 30),
    "quasi-newton": (linear.Linear(losses.poisson, 0.01), "counts", 120, 6),
    "row space": (linear.Linear(losses.poisson, 0.1), "counts", 48, 300),
    "working set": (linear.Lasso(0.05), "regression", 48, 300),
}


@pytest.mark.parametrize(("model", "kind", "n", "p"), CASES.values(), ids=CASES)
def test_the_optimum_is_the_same_from_a_good_start_and_a_bad_one(model, kind, n, p):
    X, y, w = problem(n, p, kind)
    cold = jaxml.fit(model, X, y, sample_weight=w)
    near = jaxml.fit(model, X[::-1], y[::-1], sample_weight=w[::-1] + 1e-5)
    warm = jaxml.fit(model, X, y, sample_weight=w, start=near)
    assert warm.iterations < cold.iterations
    assert_same_fit(warm, cold, X)
    for factor in (-1e6, np.nan):
        bad = jaxml._runtime.pytree.evolve(cold, coef=np.asarray(cold.coef) * np.float32(factor))
        assert_same_fit(jaxml.fit(model, X, y, sample_weight=w, start=bad), cold, X)


def test_a_probe_in_a_scan_has_the_values_and_gradient_of_cold_fits():
    X, y, _ = problem(40, 4, "binary")
    model, y, drifts = linear.Logistic(0.01), y > 0, np.float32([0, 0.01, 0.02])

    def run(X, warm):
        def step(probe, drift):
            probe = jaxml.fit(model, X + drift * X[::-1], y, start=probe if warm else None)
            return probe, probe.iterations

        probe, iterations = jax.lax.scan(step, jaxml.fit(model, np.asarray(X0), y), drifts)
        return probe.coef.sum(), iterations

    X0 = np.float32(X)
    warm, cold = (
        jax.jit(jax.grad(run, has_aux=True), static_argnums=1)(X0, w) for w in (True, False)
    )
    assert_allclose(warm[0], cold[0], atol=1e-4 * abs(cold[0]).max())
    assert 3 * warm[1].sum() < 2 * cold[1].sum()


def test_columns_are_matched_by_name():
    X, y, _ = problem(80, 3, "binary")
    frame, model = pd.DataFrame(X, columns=["a", "b", "c"]), linear.Logistic(0.01)
    with pytest.raises(ValueError, match=r"X\.to_numpy"):
        jaxml.fit(model, frame.add_prefix("x"), y, start=jaxml.fit(model, frame, y))
    assert (
        jaxml.fit(model, frame[["c", "a", "b"]], y, start=jaxml.fit(model, frame, y)).iterations
        == 1
    )


def test_a_start_that_does_not_suit_is_refused():
    X, y, _ = problem(60, 3, "classes")
    model = linear.Logistic(0.1)
    start = jaxml.fit(model, X, y)
    with pytest.raises(ValueError, match=r"classes=start\.classes"):
        jaxml.fit(model, X, y % 2, start=start)
    with pytest.raises(ValueError, match=r"shape \(3, 3\), and this fit \(2, 3\)"):
        jaxml.fit(model, X[:, :2], y, start=start)
    with pytest.raises(TypeError, match="fit of a linear model"):
        jaxml.fit(model, X, y, start=model)
    with pytest.raises(TypeError, match="KNN cannot start"):
        jaxml.fit(jaxml.neighbors.KNN(), X, y, start=start)


@pytest.mark.parametrize("first", [0, 1], ids=["loses a class", "gains one"])
def test_a_class_may_be_missing_on_either_side(first):
    X, y, _ = problem(90, 4, "classes")
    model, weights = linear.Logistic(0.01, classes=range(3)), np.float32([y >= 0, y != 1])
    start, cold = (jaxml.fit(model, X, y, sample_weight=weights[i]) for i in (first, 1 - first))
    warm = jax.jit(lambda w: jaxml.fit(model, X, y, sample_weight=w, start=start))(
        weights[1 - first]
    )
    assert warm.converged and warm.iterations <= cold.iterations + 2
    assert_same_fit(warm, cold, X)
