"""Steps and a model are fitted together, on each fold's training rows alone."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference import problem, refit
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import jaxml
from jaxml import Pipeline, cross_validate, folds, linear, losses, text
from jaxml.cluster import KMeans
from jaxml.decomposition import PCA
from jaxml.preprocessing import Impute, Polynomial, Standardize

GRID = {"strength": [0.3, 0.01]}
KEY = jax.random.key(0)


@given(seed=st.integers(0, 99), degree=st.integers(1, 4), distinct=st.booleans())
def test_steps_equal_scikit_learn_s(seed, degree, distinct):
    X, _, w = problem(20, 3, seed=seed)
    expected = StandardScaler().fit(X, sample_weight=w)
    fit = jaxml.fit(Standardize(), X, sample_weight=w)
    assert_allclose(jaxml.transform(fit, X), expected.transform(X), atol=1e-5)
    assert_allclose([fit.mean, fit.scale], [expected.mean_, expected.scale_], rtol=1e-4)
    expanded = PolynomialFeatures(
        degree, interaction_only=distinct, include_bias=False
    ).fit_transform(X)
    assert_allclose(
        jaxml.transform(jaxml.fit(Polynomial(degree, distinct), X), X), expanded, rtol=1e-6
    )


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "jit"])
def test_standardize_on_hard_columns(wrap):
    X = np.c_[np.full(6, 0.1), 1e5 + np.arange(6), 1e-25 * np.arange(6)].astype(np.float32)
    fit = wrap(jaxml.fit)(Standardize(), X)
    assert_allclose(fit.variance[:2], [0, 2.916667], rtol=1e-6)
    steps = (np.arange(6) - 2.5) / 2.916667**0.5
    assert_allclose(wrap(jaxml.transform)(fit, X), np.c_[0 * steps, steps, steps], rtol=1e-5)
    timestamps = 1.7e9 + np.arange(6.0)[:, None]
    assert_allclose(
        jaxml.transform(jaxml.fit(Standardize(), timestamps), timestamps)[:, 0], steps, rtol=1e-5
    )


def peer_transform(steps, X, train, w):
    for step in steps:
        if isinstance(step, Standardize):
            X = StandardScaler().fit(X[train], sample_weight=w[train]).transform(X)
        else:
            X = PolynomialFeatures(step.degree, include_bias=False).fit_transform(X)
    return X


STEPS = {
    "absorbed": ((Standardize(),), {"standardize": False}),
    "no intercept": ((Standardize(),), {"intercept": False}),
    "shared": ((Polynomial(2),), {}),
    "shared and absorbed": ((Polynomial(2), Standardize()), {"standardize": False}),
    "per fold": ((Standardize(), Polynomial(2)), {"standardize": False}),
    "three": ((Standardize(), Polynomial(2), Standardize()), {"standardize": False}),
}


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "jit"])
@pytest.mark.parametrize(("steps", "options"), STEPS.values(), ids=STEPS)
def test_every_step_is_fitted_in_each_fold(steps, options, wrap):
    X, y, w = problem(60, 3)
    X[:20] *= 1.5  # A step that saw these rows in the first fold would show.
    model, scheme = Pipeline(*steps, linear.Ridge(**options)), folds.kfold(60, 3)
    cv = wrap(lambda X: cross_validate(model, X, y, grid=GRID, folds=scheme, sample_weight=w))(X)
    for fold, (train, test) in enumerate(scheme):
        Z = peer_transform(steps, X, train, w)
        for index, strength in enumerate(GRID["strength"]):
            coef, level = refit("squared", Z[train], y[train], w[train], strength, **options)
            error = np.average((Z[test] @ coef + level - y[test]) ** 2, weights=w[test])
            assert_allclose(cv.scores[fold, index], error, rtol=5e-4)
    Z = peer_transform(steps, X, slice(None), w)
    coef, level = refit("squared", Z, y, w, cv.best_params["strength"], **options)
    assert len(cv.fit.steps) == len(steps) + 1 and cv.fit.converged
    assert_allclose(cv.fit[-1].coef * Z.std(axis=0), coef * Z.std(axis=0), atol=1e-3)
    assert_allclose(jaxml.predict(cv.fit, X), Z @ coef + level, atol=1e-3)
    assert_allclose(jaxml.transform(cv.fit, X), Z, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("steps", [(Polynomial(),), (Standardize(), Polynomial())])
def test_the_degree_is_chosen_with_an_automatic_path(steps):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(200, 2)), columns=["u", "v"])
    y = np.where(frame.u**2 + frame.v**2 + rng.normal(size=200) / 4 > 1.4, "out", "in")
    cv = cross_validate(Pipeline(*steps, linear.Logistic()), frame, y, grid={"degree": [1, 2]})
    assert cv.best_params["degree"] == 2 and cv.scores.shape == (5, 60) and "degree" in str(cv)
    assert np.mean(jaxml.predict(cv.fit, frame[["v", "u"]]) == y) > 0.9


def test_grid_keys():
    X, y, _ = problem(60, 3)
    model = Pipeline(Pipeline(Standardize(), Polynomial(1)), Polynomial(1), linear.Lasso())
    with pytest.raises(ValueError, match=r"\['1.degree', '2.degree'\]"):
        cross_validate(model, X, y, grid={"degree": [1]})
    with pytest.raises(ValueError, match=r"grid has the key '0\.degree'"):
        cross_validate(model, X, y, grid={"0.degree": [1]})
    cv = cross_validate(model, X, y, grid={"3.l1_ratio": [0.5, 1], "2.degree": [1]})
    assert list(cv.grid) == ["3.l1_ratio", "2.degree", "strength"]
    with pytest.raises(TypeError, match="must transform X"):
        Pipeline(linear.Ridge(), Standardize())
    with pytest.raises(TypeError, match="makes no predictions"):
        cross_validate(Pipeline(Standardize()), X, y)
    with pytest.raises(ValueError, match="Use a lower degree"):
        jaxml.fit(Pipeline(Polynomial(50), linear.Ridge(1)), np.ones((2, 500)), [0, 1])


def test_a_pipeline_that_ends_in_a_trained_model():
    X, y, w = problem(60, 3)
    trained = jaxml.Trained(
        lambda key, X: (jnp.zeros(3), 0.0), lambda params, X: X @ params[0] + params[1],
        losses.squared, lambda hyper: optax.sgd(hyper["rate"]), 300,
    )  # fmt: skip
    cv = cross_validate(
        Pipeline(Standardize(), trained), X, y, grid={"rate": [1e-3, 0.5]}, sample_weight=w
    )
    expected = cross_validate(linear.LeastSquares(), X, y, sample_weight=w)
    assert_allclose(cv.scores[:, 1], expected.scores[:, 0], rtol=1e-4)
    assert_allclose(jaxml.predict(cv.fit, X), jaxml.predict(expected.fit, X), atol=1e-4)


def test_a_gradient_passes_through_the_steps(x64):
    X, y, _ = problem(30, 3)
    model = Pipeline(Standardize(), Polynomial(2), linear.Ridge(0.1))

    def score(X):
        return cross_validate(model, X, y, folds=3).mean[0]

    step = 1e-6 * np.random.default_rng(0).normal(size=X.shape)
    assert_allclose(
        np.sum(jax.grad(score)(X) * step), (score(X + step) - score(X - step)) / 2, rtol=1e-5
    )


@pytest.mark.parametrize(
    "step",
    [PCA(2), KMeans(3), Impute("median"), text.TfIdf(min_df=2)],
    ids=lambda s: type(s).__name__,
)
def test_a_held_out_row_does_not_reach_a_step(step):
    X, y, _ = problem(60, 4)
    X, ids = abs(X), np.r_[np.zeros(10, int), np.full(50, -1)]
    model, new = Pipeline(step, linear.Ridge(0.1)), X[20:30].copy()

    def fold_fit():
        fits = jaxml.cross_validate(model, X, y, folds=ids, key=KEY, fold_fits=True).fold_fits
        return jaxml.predict(jax.tree.map(lambda leaf: leaf[0], fits), new)

    before = fold_fit()
    X[0], y[0] = 999_999, -999
    assert_allclose(fold_fit(), before, atol=1e-3)
