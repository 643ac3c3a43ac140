"""A step from a pair of functions, against scikit-learn."""

import jax
import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_allclose
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline

import jaxml
from jaxml import CustomStep, Pipeline, cross_validate, evaluation, linear

rng = np.random.default_rng(0)
X = rng.normal(size=(40, 200))
y = 1000 + X[:, 0] + rng.normal(size=40)


def strongest(X, y, weights, hyper):
    shares = weights / weights.sum()
    centred = X - (shares @ X)[None]
    strength = abs((shares * (y - shares @ y)) @ centred) / jnp.sqrt(shares @ centred**2)
    return jax.lax.top_k(strength, hyper["k"])[1]


SCREEN = CustomStep(strongest, lambda columns, X: X[:, columns], hyper={"k": 3})
MODEL = Pipeline(SCREEN, linear.LeastSquares())


def test_screening_equals_scikit_learns_eager_and_under_jit():
    def scores(X):
        return cross_validate(MODEL, X, y, folds=KFold(4), grid={"k": [1, 5]}).scores.T

    peers = (make_pipeline(SelectKBest(f_regression, k=k), LinearRegression()) for k in (1, 5))
    expected = [-cross_val_score(p, X, y, cv=4, scoring="neg_mean_squared_error") for p in peers]
    assert_allclose([scores(X), jax.jit(scores)(X)], [expected] * 2, rtol=1e-3)


def test_it_sees_training_rows_alone_and_may_keep_a_state_of_any_shape():
    seen = []

    def large(X, y, weights):
        seen.append(np.asarray(y))
        return np.flatnonzero(np.asarray(X).mean(axis=0) > 0.3)

    model = Pipeline(CustomStep(large, lambda columns, X: X[:, columns]), linear.Ridge(1.0))
    cv = cross_validate(model, X, y, folds=KFold(2), fold_fits=True)
    assert_allclose(np.concatenate(seen), [*y, *y[20:], *y[:20]], rtol=1e-6)
    assert len(cv.fold_fits[0][0].state) != len(cv.fold_fits[1][0].state)


def test_a_permutation_test_screens_again_for_each_shuffle():
    key, noise = jax.random.key(0), rng.normal(size=40)
    test = evaluation.permutation_test(MODEL, X, noise, key=key, permutations=9, folds=4)
    assert test.null_scores.mean() > noise.var() and test.p_value > 0.1


def test_alone_it_takes_labels():
    step = CustomStep(lambda X, y, weights: y, lambda state, X: X)
    assert jaxml.fit(step, X[:3], ["b", "a", "b"]).state.tolist() == [1, 0, 1]
