"""Concrete bad input raises an error that names it. Traced bad input gives a failed status."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import problem

import jaxml
from jaxml import cross_validate, fit, folds, linear, losses, metrics

X, y, w = problem(30, 3)
labels, ridge, logistic = y > np.median(y), linear.Ridge(1), linear.Logistic(1)


def spoiled(array, value):
    array = np.array(array, float)
    array.flat[4] = value
    return array


BAD = {
    r"X must be finite.*X\[1, 1\] is nan": lambda: fit(ridge, spoiled(X, np.nan), y),
    r"X\[1, 1\] is inf": lambda: fit(ridge, jnp.asarray(spoiled(X, np.inf)), y),
    "X has values too large for float32": lambda: fit(ridge, spoiled(X, 1e100), y),
    r"X must have shape \(rows, columns\)": lambda: fit(ridge, X[:, 0], y),
    "X is empty": lambda: fit(ridge, X[:0], y[:0]),
    "X must hold real numbers, not <U1": lambda: fit(ridge, [["a"], ["b"]], [1, 2]),
    "X must hold real numbers, not complex": lambda: fit(ridge, X * 1j, y),
    "X must be a rectangular array": lambda: fit(ridge, [[1, 2], [3]], [1, 2]),
    "X has masked entries": lambda: fit(ridge, np.ma.masked_greater(X, 0), y),
    "X has 2 columns, but the fit was trained on 3": lambda: jaxml.predict(
        fit(ridge, X, y), X[:, :2]
    ),
    "y is required": lambda: fit(ridge, X),
    r"y\[4\] is nan": lambda: fit(ridge, X, spoiled(y, np.nan)),
    "y must have one entry for each of the 30 rows": lambda: fit(ridge, X, y[1:]),
    "y has only one class": lambda: fit(logistic, X, np.ones(30)),
    "one class among the rows with weight": lambda: fit(logistic, X, labels, sample_weight=labels),
    "not continuous values": lambda: fit(logistic, X, y),
    "none missing": lambda: fit(logistic, X[:3], ["a", float("nan"), "b"]),
    r"y must be one of \(0, 1\)": lambda: fit(logistic, X, np.arange(30) % 3, classes=[0, 1]),
    "y must be at least 0": lambda: fit(linear.Linear(losses.poisson, 1), X, -y),
    "Pass classes=": lambda: jax.jit(fit)(logistic, X, labels * 1),
    r"sample_weight\[4\] is -1": lambda: fit(ridge, X, y, sample_weight=spoiled(w, -1)),
    "largest sample_weight must be positive": lambda: fit(ridge, X, y, sample_weight=0 * w),
    "has no strength": lambda: fit(linear.Ridge(), X, y),
    "model must be a jaxml model": lambda: fit(linear.Ridge, X, y),
    "Expected a fit": lambda: jaxml.predict(ridge, X),
    "strength must be finite and at least 0": lambda: linear.Ridge(-1),
    "strength must be one number": lambda: linear.Ridge([1, 2]),
    "l1_ratio must be in": lambda: linear.ElasticNet(1, 2),
    "penalty_factor must have one entry": lambda: fit(linear.Ridge(1, penalty_factor=[1]), X, y),
    "needs a smooth loss": lambda: linear.Linear(losses.hinge),
    "are for classifiers": lambda: linear.Ridge(class_weight="balanced"),
    "class_weight names": lambda: fit(linear.Logistic(1, class_weight={"a": 2}), X, labels),
    "folds must be at least 2": lambda: cross_validate(ridge, X, y, folds=1),
    "31 folds need at least 31 rows": lambda: cross_validate(ridge, X, y, folds=31),
    "folds covers 20 rows": lambda: cross_validate(ridge, X, y, folds=folds.kfold(20)),
    "trains on none": lambda: cross_validate(ridge, X, y, folds=[0] * 30),
    "weighted training rows": lambda: cross_validate(
        ridge, X, y, sample_weight=np.arange(30) < 3, folds=folds.kfold(30)
    ),
    "on both sides": lambda: cross_validate(ridge, X, y, folds=folds.kfold(30), groups=labels),
    "key must be a JAX key": lambda: cross_validate(ridge, X, y, key=0),
    "grid has the key 'alpha'": lambda: cross_validate(ridge, X, y, grid={"alpha": [1]}),
    "grid must be a dict": lambda: cross_validate(ridge, X, y, grid=[1]),
    "must be a sequence": lambda: cross_validate(ridge, X, y, grid={"strength": 1}),
    "is empty": lambda: cross_validate(ridge, X, y, grid={"strength": []}),
    r"strength\[1\] is nan": lambda: cross_validate(ridge, X, y, grid={"strength": [1, np.nan]}),
    "cannot score regression": lambda: cross_validate(ridge, X, y, metric=metrics.accuracy),
    "its direction": lambda: cross_validate(ridge, X, y, metric=lambda y, p: 0),
    "No candidate has a r2": lambda: cross_validate(
        ridge, X, y, folds=30, metric=metrics.r2, pooled=False
    ),
    "No candidate converged.*separable": lambda: cross_validate(
        linear.Logistic(0), y[:, None], labels
    ),
    "per_target needs": lambda: cross_validate(ridge, X, y, per_target=True),
}


@pytest.mark.parametrize("message", BAD)
def test_concrete(message):
    with pytest.raises((ValueError, TypeError), match=message):
        BAD[message]()


@pytest.mark.parametrize("model", [linear.Ridge, linear.Lasso, linear.Logistic])
def test_traced(model):
    target = labels * 1.0
    classes = [0, 1] if model is linear.Logistic else None

    @jax.jit
    def run(strength, X, y, w):
        return fit(model(strength), X, y, sample_weight=w, classes=classes)

    assert run(0.1, X, target, w).converged
    for arguments in [
        (-0.1, X, target, w),
        (0.1, spoiled(X, np.nan), target, w),
        (0.1, X, spoiled(target, np.inf), w),
        (0.1, X, target, spoiled(w, -1)),
        (0.1, X, target, 0 * w),
    ]:
        failed = run(*arguments)
        assert failed.status == "invalid_input" and np.isnan(failed.coef).all()


def test_traced_cross_validation():
    @jax.jit
    def run(X, ids):
        return cross_validate(ridge, X, y, folds=folds.from_ids(ids, 3), metric=metrics.r2)

    ids = np.arange(30) % 3
    assert run(X, ids).status == "converged"
    for cv, status in [
        (run(spoiled(X, np.nan), ids), "invalid_input"),
        (run(X, ids + 1), "invalid_input"),
        (run(X, np.minimum(np.arange(30), 2)), "no_eligible_candidate"),
    ]:
        assert cv.status == status and cv.fit.status == status
        assert np.isnan(cv.fit.coef).all() and np.isnan(cv.predictions).all()
