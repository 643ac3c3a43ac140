"""A step from one function."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import jaxml
from jaxml import Pipeline, cross_validate, linear
from jaxml.preprocessing import Impute, Map, Standardize

rng = np.random.default_rng(0)
X = rng.lognormal(size=(50, 3))
y = np.log1p(X) @ [1, 2, 3] + 0.1 * rng.normal(size=50)
TABLE = pd.DataFrame(X, columns=list("abc"))


@pytest.mark.parametrize("function", [jnp.log1p, np.log1p], ids=["JAX", "NumPy"])
def test_it_equals_mapping_first_and_keeps_the_names(function):
    cv = cross_validate(Pipeline(Map(function), linear.Ridge()), TABLE, y)
    assert_allclose(cv.scores, cross_validate(linear.Ridge(), np.log1p(X), y).scores, rtol=1e-3)
    assert cv.fit[-1].feature_names == ("a", "b", "c")
    assert_allclose(jaxml.predict(cv.fit, TABLE[list("cba")]), y, atol=0.5)


def test_under_jit_and_grad_behind_a_step_that_learns():
    def error(power):
        model = Pipeline(Standardize(), Map(lambda X: jnp.tanh(power * X)), linear.Ridge(0.1))
        return cross_validate(model, X, y, folds=2).mean[0]

    value, slope = jax.jit(jax.value_and_grad(error))(0.5)
    assert_allclose([value, slope], [error(0.5), (error(0.51) - error(0.49)) / 0.02], rtol=1e-2)


def test_gaps_sparse_input_and_the_callers_array():
    gappy = np.where(X > 3, np.nan, X)
    before = gappy.copy()
    fit = jaxml.fit(Pipeline(Map(lambda X: np.log(X, out=X)), Impute()), gappy)
    assert_allclose(fit[1].fill, np.nanmean(np.log(before), axis=0), rtol=1e-5)
    assert_allclose(gappy, before)
    counts = scipy.sparse.csr_array(X.round())
    mapped = jaxml.transform(jaxml.fit(Map(np.log1p), counts), counts)
    assert_allclose(mapped.toarray(), np.log1p(X.round()))


@pytest.mark.parametrize("columns", ["ab", "abc"])
def test_columns_that_move_lose_their_names(columns):
    model = Pipeline(Map(lambda X: np.roll(X, 1, axis=1)), linear.Ridge(0.1))
    assert jaxml.fit(model, TABLE[list(columns)], y)[-1].feature_names is None


MIXERS = {
    "mean": lambda X: X - X.mean(axis=0),
    "least": lambda X: X - X.min(),
    "running": lambda X: X.cumsum(axis=0),
    "lag": lambda X: np.vstack([X[:1], X[:-1]]),
}


@pytest.mark.parametrize("name", MIXERS)
def test_a_function_that_mixes_rows_is_refused(name):
    with pytest.raises(ValueError, match="CustomStep"):
        jaxml.fit(Map(MIXERS[name]), X)


@pytest.mark.parametrize("n", [10, 11, 1000])
@pytest.mark.parametrize("row", [4, 5])
def test_one_row_that_the_others_read_is_found_wherever_it_is(n, row):
    peak, gappy = np.ones((n, 2)), rng.normal(size=(n, 2))
    peak[row], gappy[row, 0] = [np.nan, 9], np.nan
    for function, table in (
        (lambda X: X / np.nanmax(X), peak),
        (lambda X: np.where(np.isnan(X), np.nanmean(X, axis=0), X), gappy),
    ):
        with pytest.raises(ValueError, match="CustomStep"):
            jaxml.fit(Map(function), table)


def test_so_are_mean_imputation_a_traced_mixer_and_lost_rows():
    gappy = rng.normal(size=(3000, 2))
    gappy[1234, 0] = np.nan
    with pytest.raises(ValueError, match="CustomStep"):
        jaxml.fit(Map(lambda X: np.where(np.isnan(X), np.nanmean(X, axis=0), X)), gappy)
    with pytest.raises(ValueError, match="CustomStep"):
        jax.jit(lambda X: jaxml.fit(Map(MIXERS["mean"]), X))(X)
    with pytest.raises(ValueError, match="a row for each"):
        jaxml.fit(Map(lambda X: X[:1]), X)
