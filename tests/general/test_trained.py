"""Trained, Custom and the general route of cross_validate."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import problem
from sklearn import svm

import jaxml
from jaxml import Custom, Trained, cross_validate, folds, linear, losses, metrics
from jaxml._runtime import blocks

KEY = jax.random.key(0)


def scaled(kind="regression", n=120):
    X, y, w = problem(n, kind=kind)
    return (X - X.mean(axis=0)) / X.std(axis=0), y, w


def zeros(key, X):
    return {"coef": jnp.zeros(X.shape[1]), "intercept": 0.0}


def affine(params, X):
    return X @ params["coef"] + params["intercept"]


def l2(params, hyper):
    return hyper["strength"] / 2 * jnp.sum(params["coef"] ** 2)


def by_normal_equations(X, y, weights, hyper):
    w = weights / weights.sum()
    Z = X - w[None] @ X
    coef = jnp.linalg.solve(Z.T * w[None] @ Z + hyper["strength"] * jnp.eye(X.shape[1]), w * y @ Z)
    return {"coef": coef, "intercept": w @ (y - X @ coef)}


LOGISTIC = Trained(zeros, affine, losses.logistic, optax.sgd(1.0, 0.8), 300, penalty=l2)
PAIRS = {
    "trained": (LOGISTIC, linear.Logistic(standardize=False), "binary"),
    "custom": (Custom(by_normal_equations, affine), linear.Ridge(standardize=False), "regression"),
}
GRID = {"strength": [0.1, 0.003, 0.02]}


@pytest.mark.parametrize("how", ["eager", "jit", "tiles", "uneven folds"])
@pytest.mark.parametrize(("general", "fast", "kind"), PAIRS.values(), ids=PAIRS)
def test_the_general_and_fast_routes_agree(general, fast, kind, how, monkeypatch):
    X, y, w = scaled(kind, 121)
    scheme = folds.time_series(121, 3) if how == "uneven folds" else 5
    options = {"train_scores": True, "path": True, "fold_fits": True}

    def run(model, X):
        return cross_validate(model, X, y, grid=GRID, sample_weight=w, folds=scheme, **options)

    expected = run(fast, X)
    if how == "tiles":
        monkeypatch.setattr(blocks, "working_bytes", lambda: 10_000)
    found = (jax.jit(run) if how == "jit" else run)(general, X)
    assert (found.best_index, found.one_se_index) == (expected.best_index, expected.one_se_index)
    for name in ("scores", "train_scores", "predictions"):
        assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-3)
    for name in ("fit", "one_se_fit", "path", "fold_fits"):
        assert_allclose(
            getattr(found, name).params["coef"], getattr(expected, name).coef, atol=1e-3
        )
    assert_allclose(jaxml.predict(found.fit, X), jaxml.predict(expected.fit, X), atol=1e-3)


def network(loss=losses.softmax_cross_entropy, outputs=3, **options):
    def init(key, X, hyper):
        first, second = jax.random.split(key)
        shapes = (X.shape[1], hyper["width"]), (hyper["width"], outputs)
        return jax.random.normal(first, shapes[0]) / 3, jax.random.normal(second, shapes[1]) / 3

    def apply(params, X):
        return jnp.tanh(X @ params[0]) @ params[1]

    return Trained(init, apply, loss, lambda hyper: optax.adam(hyper["rate"]), 30, **options)


@pytest.mark.parametrize("batch_size", [None, 16])
@pytest.mark.lenient
def test_a_mixed_grid_equals_separate_fits(batch_size):
    X, y, w = scaled("classes", 121)
    model, scheme = network(batch_size=batch_size), folds.kfold(121, 3)
    grid = {"rate": [0.01, 0.05], "width": [2, 5]}
    cv = cross_validate(model, X, y, grid=grid, folds=scheme, key=KEY, sample_weight=w)
    assert cv.grid["width"].tolist() == [2, 5, 2, 5]
    assert cv.fit.params[0].shape == (6, cv.best_params["width"])
    train, test = next(iter(scheme))
    for index in range(4):
        alone = network(batch_size=batch_size, hyper=cv.params(index))
        fit = jaxml.fit(alone, X[train], y[train], sample_weight=w[train], key=KEY)
        expected = metrics.log_loss(
            y[test], jaxml.predict_proba(fit, X[test]), sample_weight=w[test]
        )
        assert_allclose(cv.scores[0, index], expected, rtol=1e-4)


def test_a_study_traces_once_for_each_static_value():
    widths = []

    def init(key, X, hyper):
        widths.append((hyper["width"], len(X)))
        return zeros(key, X)

    model = Trained(init, affine, losses.squared, lambda hyper: optax.sgd(hyper["rate"]), 5)
    X, y, _ = scaled()
    for rates in ([0.1, 0.2, 0.3], [0.05, 0.01, 0.02]):
        widths.clear()
        cv = cross_validate(model, X, y, grid={"width": [1, 2], "rate": rates})
        assert widths == [(1, 96), (2, 96), (cv.best_params["width"], 120)]


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "jit"])
def test_user_code_never_sees_a_held_out_row(wrap):
    def init(key, X):
        return {"largest": X["row"].max()}

    def train_apply(params, state, X, key):
        return 0 * X["pair"][0][:, 0], jnp.maximum(state, X["row"].max())

    model = Trained(
        lambda key, X: (init(key, X), 0.0), lambda params, X: 0 * X["row"], losses.squared,
        optax.sgd(0.0), 2, train_apply=train_apply,
    )  # fmt: skip
    X = {"row": np.arange(20.0), "pair": (np.ones((20, 2)), np.ones(20))}
    ids = np.r_[np.zeros(3, int), np.ones(8, int), np.full(9, 2)]

    def run(X, ids):
        return cross_validate(model, X, X["row"] % 2, folds=folds.from_ids(ids, 3), fold_fits=True)

    fits = wrap(run)(X, ids).fold_fits
    assert fits.params["largest"].tolist() == fits.state.tolist() == [19, 19, 10]
    fit = wrap(lambda w: jaxml.fit(model, X, X["row"], sample_weight=w))(np.arange(20) < 5)
    assert fit.params["largest"] == 4


@pytest.mark.parametrize("batch_size", [None, 8])
@pytest.mark.lenient
def test_integer_weights_equal_repeated_rows(batch_size):
    X, y, _ = scaled("classes")
    counts, model = (
        np.arange(120) % 3,
        network(hyper={"width": 3, "rate": 0.02}, batch_size=batch_size),
    )
    weighted = jaxml.fit(model, X, y, sample_weight=counts, key=KEY)
    repeated = jaxml.fit(model, X.repeat(counts, 0), y.repeat(counts), key=KEY)
    chex.assert_trees_all_close(weighted.params, repeated.params, atol=1e-4)


@pytest.mark.lenient
def test_a_perceptron_separates_and_a_hinge_loss_is_libsvm_s():
    X, y, _ = scaled("binary")
    wide = np.abs(X[:, 0]) > 0.2
    fit = jaxml.fit(
        Trained(zeros, affine, losses.perceptron, optax.sgd(1.0), 500), X[wide], X[wide, 0] > 0
    )
    assert fit.loss == 0 and (jaxml.predict(fit, X[wide]) == (X[wide, 0] > 0)).all()
    rate = optax.cosine_decay_schedule(0.5, 3000)
    model = Trained(
        zeros, affine, losses.hinge, optax.sgd(rate), 3000, penalty=l2, hyper={"strength": 0.05}
    )
    peer = svm.SVC(kernel="linear", C=1 / (0.05 * len(y)), tol=1e-8).fit(X, y)
    assert_allclose(jaxml.fit(model, X, y).params["coef"], peer.coef_[0], atol=2e-3)


def test_a_line_search_and_named_columns():
    X, y, _ = scaled()
    frame = pd.DataFrame(X, columns=list("abcdef"))
    optimizer = optax.lbfgs(linesearch=jaxml.optimize.scale_by_golden_section())
    fit = jaxml.fit(Trained(zeros, affine, losses.squared, optimizer, 30), frame, y)
    expected = jaxml.predict(jaxml.fit(linear.LeastSquares(), X, y), X)
    assert_allclose(jaxml.predict(fit, frame[list("fedcba")]), expected, atol=2e-3)


def test_a_diverging_candidate_never_wins():
    X, y, _ = scaled()
    model = Trained(zeros, affine, losses.squared, lambda hyper: optax.sgd(hyper["rate"]), 100)
    with pytest.warns(jaxml.ConvergenceWarning, match="1 of 2"):
        cv = cross_validate(model, X, y, grid={"rate": [50.0, 0.1]}, path=True)
    assert cv.best_index == 1 and cv.path.status.name == ["diverged", "converged"]
    chex.assert_tree_all_finite(cv.path.params)


def test_a_gradient_passes_through_training(x64):
    X, y, _ = scaled()
    model = Trained(zeros, affine, losses.squared, lambda hyper: optax.sgd(hyper["rate"]), 5)

    def score(rate):
        return cross_validate(model, X, y, grid={"rate": jnp.stack([rate])}).mean[0]

    assert_allclose(jax.grad(score)(0.1), (score(0.1 + 1e-6) - score(0.1 - 1e-6)) / 2e-6, rtol=1e-6)


@pytest.mark.lenient
def test_mistakes_are_named():
    X, y, _ = scaled("classes")
    hyper = {"width": 2, "rate": 0.1}
    with pytest.raises(TypeError, match="Pass key="):
        jaxml.fit(network(hyper=hyper), X, y)
    with pytest.raises(KeyError, match="hyper has no 'rate'"):
        jaxml.fit(network(hyper={"width": 2}), X, y, key=KEY)
    with pytest.raises(ValueError, match=r"shape \(120, 3\), but it gave \(120, 2\)"):
        jaxml.fit(network(outputs=2, hyper=hyper), X, y, key=KEY)
    with pytest.raises(ValueError, match="Every array in X"):
        jaxml.fit(LOGISTIC, (X, X[1:]), y)
    with pytest.warns(UserWarning, match=r"No function reads \['rat'\]"):
        cross_validate(network(hyper=hyper), X, y, grid={"rat": [0.1, 0.2]}, key=KEY)
    failed = jax.jit(lambda X: jaxml.fit(network(hyper=hyper), X, y, key=KEY))(X * np.nan)
    assert failed.status == "invalid_input" and np.isnan(failed.params[0]).all()
