"""With `per_target`, a target that cannot be tuned is named, and does not disturb the others."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import PoissonRegressor

import jaxml
from jaxml import cross_validate, folds, linear, losses

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 4))
COUNTS = rng.poisson(np.exp(X[:, :2] / 2)).astype(float)
GRID = {"strength": [0.01, 10, 0.1]}
POISSON = linear.Linear(losses.poisson, standardize=False)
ODD = {"constant": np.full(120, 3.0), "zero": np.zeros(120), "rare": 2.0 * (np.arange(120) == 3)}


def beside(odd):
    return pd.DataFrame({"a": COUNTS[:, 0], "odd": odd, "b": COUNTS[:, 1]})


@pytest.mark.parametrize("odd", ODD.values(), ids=ODD)
@pytest.mark.parametrize(
    ("model", "metric"),
    [
        (linear.Ridge(), None),
        (linear.Ridge(), "r2"),
        (linear.Lasso(), "correlation"),
        (POISSON, None),
    ],
)
def test_the_others_are_fitted_and_that_one_is_named(model, metric, odd):
    with pytest.warns(UserWarning, match="Target 'odd' is constant") as caught:
        cv = cross_validate(model, X, beside(odd), grid=GRID, metric=metric, per_target=True)
    assert len(caught) == 1 and cv.status == "converged" and "nan" not in str(cv)
    predicted = jaxml.predict(cv.fit, X)
    for target, y in zip((0, 2), COUNTS.T, strict=True):
        alone = cross_validate(model, X, y, grid=GRID, metric=metric)
        assert cv.best_index[target] == alone.best_index
        assert_allclose(cv.mean[:, target], alone.mean, rtol=1e-4)
        assert_allclose(predicted[:, target], jaxml.predict(alone.fit, X), atol=1e-4)
    assert_allclose(predicted[:, 1].mean(), odd.mean(), atol=1e-5)
    assert_allclose(cv.predictions[3, 1], odd[0], atol=1e-5)


def test_counts_of_zero_with_the_automatic_path():
    with pytest.warns(UserWarning, match="Target 1 is constant"):
        cv = cross_validate(POISSON, X, beside(ODD["zero"]).to_numpy(), per_target=True)
    strength = float(cv.best_params["strength"][0])
    peer = PoissonRegressor(alpha=strength, solver="newton-cholesky").fit(X, COUNTS[:, 0])
    assert cv.converged.all() and not cv.fit.coef[:, 1].any()
    assert_allclose(cv.fit.coef[:, 0], peer.coef_, atol=1e-4)


def test_a_target_is_tuned_on_the_folds_where_it_has_a_score():
    def study(Y):
        options = {"grid": GRID, "metric": "r2", "folds": folds.kfold(120)}
        return cross_validate(linear.Ridge(), X, Y, per_target=True, **options)

    Y = np.c_[beside(X[:, 0] * (np.arange(120) >= 24)), ODD["constant"]]
    with pytest.warns(UserWarning, match="Target 1 has no r2 in some folds.*Target 3 has no r2,"):
        cv = study(Y)
    assert_allclose(cv.mean[:, 1], cv.scores[1:, :, 1].mean(axis=0), rtol=1e-5)
    assert cv.best_index[1] == cv.mean[:, 1].argmax() and cv.best_params["strength"][3] == 10
    traced = jax.jit(study)(Y)
    assert traced.status == "converged"
    assert_allclose(traced.fit.coef, cv.fit.coef, atol=1e-5)


def test_folds_too_small_for_every_target_are_refused():
    with pytest.raises(ValueError, match="No candidate has a r2"):
        cross_validate(
            linear.Ridge(1.0),
            X,
            COUNTS,
            folds=np.minimum(np.arange(120), 1),
            metric="r2",
            per_target=True,
        )
