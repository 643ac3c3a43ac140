"""pandas and polars input, and the steps for categories and missing values."""

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from reference import problem
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import jaxml
from jaxml import Pipeline, evaluation, linear
from jaxml.preprocessing import Impute, OneHot, Standardize

LIBRARIES = pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])


@LIBRARIES
def test_columns_are_matched_and_blamed_by_name(table):
    X, y, _ = problem(40, 3)
    columns = {"a": X[:, 0], "<b>": X[:, 1].astype(int), "$c_1": X[:, 2] > X[:, 2].mean()}
    fit = jaxml.fit(linear.LeastSquares(), table(columns), table({"y": y})["y"])
    plain = np.column_stack([*columns.values()])
    expected = jaxml.predict(jaxml.fit(linear.LeastSquares(), plain, y), plain)
    assert_allclose(
        jaxml.predict(fit, table({"id": ["x"] * 40, **dict(reversed(columns.items()))})),
        expected,
        1e-5,
    )
    html = evaluation.coefficient_table(fit, table(columns), y)._repr_html_()
    assert "&lt;b&gt;" in html and "<b>" not in html and "$c_1" in html
    for broken, message in (
        ({"a": X[:, 0]}, "lacks the columns.*<b>"),
        (columns | {"a": ["text"] * 40}, "column 'a'"),
        (columns | {"a": [1.0, None] * 20}, r"X\['a'\]\[1\] is nan"),
    ):
        with pytest.raises((TypeError, ValueError), match=message):
            jaxml.predict(fit, table(broken))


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


def test_tables_whose_names_match_nothing():
    X, y, _ = problem(40, 3)
    expected = jaxml.fit(linear.LeastSquares(), X, y).coef
    for columns in (None, ["a", "a", "b"]):
        assert_allclose(
            jaxml.fit(linear.LeastSquares(), pd.DataFrame(X, columns=columns), y).coef, expected
        )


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
