"""Filling in missing values, alone and beside coded categories."""

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import LIBRARIES, normal
from numpy.testing import assert_allclose
from reference import problem
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import jaxml
from jaxml import Pipeline, linear
from jaxml.preprocessing import Impute, OneHot, Standardize


@LIBRARIES
@pytest.mark.parametrize("strategy", ["mean", "median"])
def test_coding_and_imputing_in_each_fold(table, strategy):
    X, y, _ = problem(90, 3)
    X[::7, 0], X[::5, 1], X[:, 1] = np.nan, np.nan, X[:, 1] + 1.7e9
    X[::5, 1] = np.nan
    colours = ["rare", None, *np.where(y > 5, "red", "blue")[2:].tolist()]
    columns = {"a": X[:, 0], "colour": colours, "time": X[:, 1]}
    model = Pipeline(OneHot(), Impute(strategy), Standardize(), linear.Ridge(0.1))
    cv = jaxml.cross_validate(model, table(columns), y, folds=jaxml.folds.kfold(90, 3))
    coder = make_column_transformer(
        (SimpleImputer(strategy=strategy), ["a", "time"]),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["colour"]),
    )
    frame, peer = pd.DataFrame(columns), make_pipeline(coder, StandardScaler(), Ridge(6))
    assert_allclose(
        cv.scores[:, 0],
        -cross_val_score(peer, frame, y, cv=3, scoring="neg_mean_squared_error"),
        1e-4,
    )
    assert cv.fit[-1].feature_names[:3] == ("a", "time", "colour=blue")
    new = columns | {"colour": ["green", *colours[1:]]}
    expected = peer.set_params(ridge__alpha=9).fit(frame, y).predict(pd.DataFrame(new))
    assert_allclose(jaxml.predict(cv.fit, table(dict(reversed(new.items())))), expected, atol=1e-4)


def test_arrays_weights_and_a_forgotten_impute():
    fit = jaxml.fit(OneHot(), [[3, "a"], [4, "b"]])
    assert jaxml.transform(fit, [[5, "b"], [6, "c"]]).tolist() == [[5, 0, 1], [6, 0, 0]]
    X, w = np.array([[1.0, np.nan], [2, np.nan], [9, np.nan], [np.nan, 5]]), np.array([1, 1, 2, 0])
    fit = jax.jit(jaxml.fit)(Impute("median"), X, sample_weight=w)
    assert fit.fill.tolist() == [5.5, 0]
    with pytest.raises(ValueError, match=r"X\['a'\]\[0\] is nan"):
        jaxml.fit(
            Pipeline(OneHot(), linear.Ridge(1)),
            pd.DataFrame({"a": [None, 1], "b": ["x", "y"]}),
            [0, 1],
        )


@pytest.mark.filterwarnings("error::UserWarning")
def test_every_kind_of_gap_is_imputed():
    masked = np.ma.masked_equal([[0, 1], [1, -999], [0, 3]], -999)
    objects = np.array([[0, 1], [1, pd.NA], [0, 3]], object)
    for X in (masked, masked.astype(float), objects):
        fit = jaxml.fit(Pipeline(OneHot([0]), Impute()), X)
        assert jaxml.transform(fit, X).tolist() == [[1, 1, 0], [2, 0, 1], [3, 1, 0]]
        assert jaxml.transform(jaxml.fit(Impute(), X), X)[:, 1].tolist() == [1, 2, 3]
    assert masked.data[1, 1] == -999 and objects[1, 1] is pd.NA
    with pytest.raises(ValueError, match="NaN"):
        jaxml.sklearn.Regressor().fit(masked, [1, 2, 3])
    for table in (pd.DataFrame, pl.DataFrame):
        for model in (Impute(), Pipeline(OneHot(), Impute())):
            fit = jaxml.fit(model, table({"c": [1.0, 3.0]}))
            assert jaxml.transform(fit, table({"c": [None]})).tolist() == [[2]]


def test_medians_of_many_rows():
    X = np.where(normal(30_000, 3) > 1, np.nan, normal(30_001, 3)[1:])
    assert_allclose(jaxml.fit(Impute("median"), X).fill, np.nanmedian(X, axis=0), atol=1e-6)
