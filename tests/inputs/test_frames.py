"""pandas and polars input, and lists of their rows."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from helpers import LIBRARIES
from name_cases import TABLE, y
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_same_fit, problem

import jaxml
from jaxml import evaluation, linear, metrics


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


def test_tables_whose_names_match_nothing():
    X, y, _ = problem(40, 3)
    expected = jaxml.fit(linear.LeastSquares(), X, y).coef
    for columns in (None, ["a", "a", "b"]):
        assert_allclose(
            jaxml.fit(linear.LeastSquares(), pd.DataFrame(X, columns=columns), y).coef, expected
        )


def test_a_list_of_rows_is_matched_by_name():
    fit = jaxml.fit(linear.Ridge(0.1), TABLE, y)
    rows = [TABLE.iloc[0, ::-1], TABLE.iloc[1]]
    assert_allclose(jaxml.predict(fit, rows), jaxml.predict(fit, TABLE)[:2], rtol=1e-6)


def test_a_list_of_pandas_rows_is_fitted_by_name():
    y = TABLE.to_numpy() @ np.arange(1, TABLE.shape[1] + 1)
    rows = [TABLE.iloc[i, :: 1 - 2 * (i % 2)] for i in range(len(TABLE))]
    fit = jaxml.fit(linear.LeastSquares(), rows, y)
    assert fit.feature_names == tuple(TABLE.columns)
    assert_allclose(jaxml.predict(fit, TABLE.iloc[:, ::-1]), y, atol=1e-4)
    assert_allclose(jaxml.predict(fit, tuple(rows[1::2])), y[1::2], atol=1e-4)
    errors = evaluation.bootstrap(
        metrics.mean_squared_error, rows, TABLE, key=jax.random.key(0), draws=2
    )
    assert errors.score.mean == 0


def test_the_windows_of_a_series_are_no_rows_of_a_table():
    series = pd.Series(np.sin(np.arange(24.0)), pd.date_range("2020", periods=24))
    windows = [series.iloc[i : i + 4] for i in range(20)]
    fit = jaxml.fit(linear.Ridge(1e-6), windows, series.to_numpy()[4:])
    assert_allclose(jaxml.predict(fit, windows[-2:]), series.iloc[-2:], atol=1e-3)


@pytest.mark.parametrize("model", [linear.Ridge(0.05), linear.Logistic(0.05)])
def test_input_as_users_hold_it(model):
    rng = np.random.default_rng(0)
    X, y = rng.integers(-120, 120, (60, 3)), rng.integers(0, 2, 60)
    clean = jaxml.fit(model, X.astype(np.float32), y)
    frame = pd.DataFrame(X, columns=list("abc"))
    forms = [X.tolist(), X, np.asfortranarray(X), X.astype(">f8"), frame, frame.convert_dtypes()]
    forms += [X.astype(np.int8), X.astype(np.float16), jnp.asarray(X, jnp.bfloat16), jnp.int8(X)]
    for form in forms:
        before = np.array(form)
        fit = jaxml.fit(model, form, pd.Series(y), sample_weight=[True] * 60)
        assert_same_fit(fit, clean, X, atol=1e-4)
        assert_allclose(
            jaxml.decision_function(fit, form), jaxml.decision_function(clean, X), atol=1e-4
        )
        assert_array_equal(np.array(form), before)
    flags = X > 0
    assert_same_fit(jaxml.fit(model, flags, y), jaxml.fit(model, flags * 1.0, y), flags, atol=1e-4)


def test_columns_are_matched_by_name():
    X, y, _ = problem(p=3)
    frame = pd.DataFrame(X, columns=list("abc"))
    fit = jaxml.fit(linear.Ridge(0.1), frame, y)
    assert_array_equal(jaxml.predict(fit, frame[["c", "a", "b"]]), jaxml.predict(fit, X))
    with pytest.raises(ValueError, match=r"lacks the columns \['b'\]"):
        jaxml.predict(fit, frame[["a", "c"]])
