"""Labels and groups keep their types, and are not taken for something else."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from label_cases import CODES, KINDS, LOGISTIC, X
from numpy.testing import assert_allclose, assert_array_equal
from reference import problem
from sklearn import linear_model
from sklearn import metrics as sk
from sklearn.model_selection import StratifiedKFold

import jaxml
from jaxml import evaluation, folds, linear, losses, metrics
from jaxml.neighbors import KNN


def start(key, X):
    return jnp.zeros(X.shape[1])


def mean_difference(X, y, weights):
    return (weights * (2 * y - 1)) @ X


def product(coef, X):
    return X @ coef


CUSTOM = jaxml.Custom(mean_difference, product, losses.logistic)
TRAINED = jaxml.Trained(start, product, losses.logistic, optax.sgd(1), 3)
FITTED = {
    "Trained": lambda y: jaxml.fit(TRAINED, X, y),
    "Custom": lambda y: jaxml.fit(CUSTOM, X, y),
    "Logistic": lambda y: jaxml.fit(LOGISTIC, X, y),
    "KNN": lambda y: jaxml.fit(KNN(1), X, y),
    "study": lambda y: jaxml.cross_validate(CUSTOM, X, y, folds=2).fit,
    "jit": lambda y: jax.jit(jaxml.fit)(dataclasses.replace(CUSTOM, classes=np.unique(y)), X, y),
}


@pytest.mark.lenient
@pytest.mark.parametrize("fitted", FITTED.values(), ids=FITTED)
def test_labels_keep_their_type(fitted):
    for kind in (int, bool, float):
        fit = fitted(y := (X[:, 0] > 0).astype(kind))
        assert [type(label) for label in fit.classes] == [kind, kind]
        assert jaxml.predict(fit, X).dtype.kind == y.dtype.kind
        assert jax.jit(jaxml.predict)(fit, X).dtype.kind == y.dtype.kind


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_labels_and_groups_of_any_kind(kind):
    def take(codes):
        return [kind[i] for i in codes] if isinstance(kind, list) else kind[codes]

    y, peer = take(CODES), linear_model.LogisticRegression(tol=1e-9).fit(X, CODES)
    for classes in (None, take(np.array([2, 0, 1]))):
        guess = jaxml.predict(jaxml.fit(LOGISTIC, X, y, classes=classes), X)
        assert list(guess) == list(take(peer.predict(X)))
    assert_allclose(metrics.accuracy(y, guess), peer.score(X, CODES), 1e-6)
    assert_array_equal(
        metrics.confusion_matrix(y, guess), sk.confusion_matrix(CODES, peer.predict(X))
    )
    assert_array_equal(folds.grouped(y, 3).ids, folds.grouped(CODES, 3).ids)
    assert_array_equal(folds.stratified(y, 3).ids, folds.stratified(CODES, 3).ids)
    assert_array_equal(evaluation.holdout(X, y).test.rows, evaluation.holdout(X, CODES).test.rows)
    study = jaxml.cross_validate(linear.Ridge(1.0), X, X[:, 0], groups=y, folds=3)
    expected = jaxml.cross_validate(linear.Ridge(1.0), X, X[:, 0], groups=CODES, folds=3)
    assert_array_equal(study.scores, expected.scores)


@pytest.mark.parametrize("kind", [k for name, k in KINDS.items() if name != "days"])
def test_a_missing_group_is_refused(kind):
    if isinstance(kind, pd.Series):
        groups = kind.reindex(range(4))
    elif isinstance(kind, np.ndarray):
        groups = np.array([*kind, None], kind.dtype)
    else:
        groups = [*kind, ("a", None) if isinstance(kind[0], tuple) else None]
    with pytest.raises(ValueError, match=r"missing, but groups\[3\]"):
        folds.grouped(groups, 2)


def test_tuples_of_numbers_are_targets_where_no_task_says_otherwise():
    targets = list(zip(X[:, 0], X[:, 1], strict=True))
    assert_array_equal(
        evaluation.holdout(X, targets).test.rows, evaluation.holdout(X, X[:, :2]).test.rows
    )
    placed = jaxml.sharding.place(jax.make_mesh((1,), ("rows",)), X, targets)
    assert placed.y.shape == (len(X), 2)
    options = {"key": jax.random.key(0), "draws": 5}
    found, expected = (
        evaluation.bootstrap(metrics.mean_squared_error, given, 0 * X[:, :2], **options).score
        for given in (targets, X[:, :2])
    )
    assert found.upper == expected.upper


def test_a_scikit_learn_splitter_stratifies_on_any_labels():
    model, flags = KNN(3), X[:, 0] > 0
    expected = jaxml.cross_validate(model, X, flags, folds=StratifiedKFold(3)).scores
    for y in pd.Series(flags, dtype=object), np.where(flags, b"b", b"a"):
        assert_array_equal(
            jaxml.cross_validate(model, X, y, folds=StratifiedKFold(3)).scores, expected
        )


@pytest.mark.parametrize(
    "coding", [[False, True], [-1, 1], [7, 2**40], ["ham", "spam"], [0.0, 1.0]]
)
def test_labels_come_back_in_the_user_s_coding(coding):
    X, y, _ = problem(kind="binary")
    plain, fit = (jaxml.fit(linear.Logistic(0.02), X, v) for v in (y, [coding[i] for i in y]))
    assert fit.classes == tuple(coding)
    assert jaxml.predict(fit, X).tolist() == [coding[i] for i in jaxml.predict(plain, X)]
    assert jaxml.decision_function(fit, X).shape == y.shape
    assert_allclose(jaxml.predict_proba(fit, X).sum(axis=1), 1, rtol=1e-6)
