"""A stranger's model, with `fit` and `scores` alone, goes through everything."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_score

import jaxml
from jaxml import Pipeline, evaluation, extend, linear, preprocessing

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(45, 3)), columns=list("abc"))
y = X.to_numpy() @ [1, 2, 0] + rng.normal(size=45)
GRID = {"alpha": [30.0, 0.3]}
pytestmark = pytest.mark.lenient


@extend.frozen
class Slopes(extend.Fit):
    coef: jax.Array

    def scores(self, X):
        return X @ self.coef


@extend.frozen
class InJax(extend.Model):
    alpha: float = 1.0
    simplifies = "alpha"

    def fit(self, data, key, xp=jnp):
        weighed = data.X.T * data.weights * data.unit
        return Slopes(xp.linalg.solve(weighed @ data.X + self.alpha * xp.eye(3), weighed @ data.y))


@extend.frozen
class OnHost(InJax):
    traceable = False

    def fit(self, data, key):
        assert data.weights.all()
        return InJax.fit(self, data, key, np)


each_model = pytest.mark.parametrize("model", [InJax(), OnHost()], ids=["JAX", "host"])


@each_model
def test_a_study_equals_scikit_learns(model):
    cv = jaxml.cross_validate(model, X, y, grid=GRID, folds=KFold(3), path=True, fold_fits=True)
    options = {"cv": KFold(3), "scoring": "neg_mean_squared_error"}
    peers = [Ridge(alpha, fit_intercept=False) for alpha in GRID["alpha"]]
    assert_allclose(cv.scores.T, [-cross_val_score(p, X, y, **options) for p in peers], rtol=1e-4)
    assert cv.one_se_key == "alpha" and cv.path.coef.shape == (2, 3) and len(cv.fold_fits.coef) == 3
    fit = pickle.loads(pickle.dumps(cv.fit))
    assert_allclose(jaxml.predict(fit, X[list("cab")]), peers[1].fit(X, y).predict(X), atol=1e-4)


@each_model
def test_other_studies_take_it(model):
    rivals = {"own": Pipeline(preprocessing.Standardize(), model), "null": linear.Ridge(1e4)}
    assert evaluation.compare(rivals, X, y, grid={"own": GRID}, folds=3).best == "own"
    key = jax.random.key(0)
    assert evaluation.permutation_test(model, X, y, key=key, permutations=4).p_value == 0.2


def test_traced_bad_input_gives_nan_and_a_host_model_is_refused():
    fit = jax.jit(lambda model, X: jaxml.fit(model, X, y))
    assert np.isnan(fit(InJax(), X.to_numpy() * [1, np.inf, 1]).coef).all()
    with pytest.raises(TypeError, match="runs on the host"):
        fit(OnHost(), X.to_numpy())


def test_mistakes_are_named():
    @extend.frozen
    class Bare(extend.Model):
        def fit(self, data, key):
            return data.y.mean()

    with pytest.raises(TypeError, match=r"must return a jaxml.extend.Fit"):
        jaxml.fit(Bare(), X, y)
    with pytest.raises(ValueError, match=r"'beta', but the model takes \['alpha'\]"):
        jaxml.cross_validate(InJax(), X, y, grid={"beta": [1.0]})
    with pytest.raises(TypeError, match=r"Wrap it in jaxml.sklearn.Estimator"):
        jaxml.cross_validate(Ridge(), X, y)


def test_a_grid_goes_through_a_constructor_that_derives_values():
    @extend.frozen
    class Derived(InJax):
        root: float = 1.0

        def __post_init__(self):
            vars(self).update(alpha=self.root**2)

    cv = jaxml.cross_validate(Derived(), X, y, grid={"root": [1.0, 5.0]})
    assert_allclose(
        cv.mean, jaxml.cross_validate(InJax(), X, y, grid={"alpha": [1.0, 25.0]}).mean, rtol=1e-5
    )


def test_one_score_for_three_classes_is_refused():
    @extend.frozen
    class Binary(extend.Model):
        loss = jaxml.losses.logistic

        def fit(self, data, key):
            return Slopes(jnp.ones(3))

    with pytest.raises(ValueError, match=r"3 classes.*shape \(45, 3\)"):
        jaxml.predict(jaxml.fit(Binary(), X, np.arange(45) % 3), X)
