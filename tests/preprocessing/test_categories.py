"""Categories are the same in whichever type or spelling they arrive."""

import decimal
import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxml
from jaxml import Pipeline, linear
from jaxml.preprocessing import OneHot

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
DAYS = pd.date_range("2020", periods=3)
TENTHS = np.array([0.1, 0.2, 0.3])
SAME = {
    "text as integers": (["1", "2", "3"], [1, 2, 3]),
    "text as floats": (["01", "2.50", "3"], [1.0, 2.5, 3.0]),
    "text as booleans": (["FALSE", "TRUE", "unsure"], [False, True, "unsure"]),
    "text as bytes": (["a", "b", "c"], [b"a", b"b", b"c"]),
    "integers as text": ([1, 2, 3], ["1", "2", "3.0"]),
    "long ids": (
        ["9007199254740992", "9007199254740993", None],
        pd.array([2**53, 2**53 + 1, None]),
    ),
    "narrowed": (TENTHS, TENTHS.astype(np.float32)),
    "halved": (TENTHS, TENTHS.astype(np.float16)),
    "widened": (TENTHS.astype(np.float32), TENTHS),
    "narrowed with a gap": ([0.1, 0.2, None], np.array([0.1, 0.2, np.nan], np.float32)),
    "units of time": (DAYS.as_unit("ns"), DAYS.as_unit("s")),
    "dates as times": (DAYS.date, DAYS),
    "dates as text": (DAYS, DAYS.astype(str)),
    "spellings of a gap": (["a", "b", None], pd.array(["a", "b", pd.NA], object)),
}


@pytest.mark.parametrize(("fitted", "met"), SAME.values(), ids=SAME)
def test_a_category_in_another_type(fitted, met):
    fit = jaxml.fit(OneHot("c"), pd.DataFrame({"c": fitted}))
    assert_array_equal(jaxml.transform(fit, pd.DataFrame({"c": met})), np.eye(3))


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv], ids=["pandas", "polars"])
def test_predictions_are_the_same_in_any_batch(read):
    model = Pipeline(OneHot(), linear.Ridge(1e-6))
    fit = jaxml.fit(model, read(io.StringIO("c\n1\n2\n3\n4a\n")), [1, 2, 3, 4])
    assert_allclose(jaxml.predict(fit, read(io.StringIO("c\n3\n1\n2\n"))), [3, 1, 2], 1e-3)


def test_what_is_not_the_same_category():
    fit = jaxml.fit(OneHot(), pd.DataFrame({"c": ["01", "1", "2"]}))
    with pytest.raises(ValueError, match=r"'c' holds 1.*\['01', '1'\].*dtype=str"):
        jaxml.transform(fit, pd.DataFrame({"c": [1, 2]}))
    assert jaxml.transform(fit, pd.DataFrame({"c": ["02", "2"]})).tolist() == [[0, 0, 0], [0, 0, 1]]
    fit = jaxml.fit(OneHot(), [[2.0**30], [0.5]])
    met = [[2.0**30 + 1], [2.0**30 + 0.5], [0.5001], [0.5]]
    assert jaxml.transform(fit, met).sum(axis=1).tolist() == [0, 0, 0, 1]
    mixed = pd.DataFrame({"c": [1, "1", "4a"]})
    assert jaxml.fit(OneHot(), mixed).categories == {"c": ("1", "4a")}


def test_a_column_with_no_known_category_warns():
    fit = jaxml.fit(OneHot(), pd.DataFrame({"roof": ["tin", "tile"]}))
    with pytest.warns(UserWarning, match="'roof'.*'TIN'"):
        assert not jaxml.transform(fit, pd.DataFrame({"roof": ["TIN", None]})).any()


def test_categories_keep_their_type():
    for kind in (int, bool, float):
        fit = jaxml.fit(OneHot(), np.array([[0], [1]], kind))
        assert [type(value) for value in fit.categories[0]] == [kind, kind]


def test_which_columns_are_coded():
    table = pd.DataFrame(
        {
            "amount": pd.array([1.5, pd.NA, 2], object),
            "money": [decimal.Decimal("0.25"), None, decimal.Decimal(1)],
            "empty": [None] * 3,
            "declared": pd.Categorical([1, 2, 1]),
            "band": pd.cut([1, 5, 1], [0, 2, 10]).astype(object),
        }
    )
    fit = jaxml.fit(OneHot(), table)
    assert list(fit.categories) == ["empty", "declared", "band"]
    expected = [[1.5, 0.25, 1], [np.nan, np.nan, 1], [2, 1, 1]]
    assert_allclose(jaxml.transform(fit, table)[:, :3], expected)
    numbered = pd.DataFrame([[1, 2, 3]], columns=[1, 2, 7])
    assert jaxml.fit(OneHot([1, 7]), numbered).categories == {1: (1,), 7: (3,)}
    with pytest.raises(TypeError, match=r"'c' holds measurements.*to_numeric.*columns=\['c'"):
        jaxml.fit(OneHot(), pd.DataFrame({"c": [1.5, 2.5, "n/a"]}))
    with pytest.raises(TypeError, match="not a mask"):
        OneHot([True, False])


def test_dates_are_coded_only_if_named():
    kinds = DAYS, DAYS.date, DAYS.to_period("D"), DAYS.tz_localize("UTC"), DAYS - DAYS[0]
    tables = [pd.DataFrame({"day": days}) for days in (*kinds, DAYS.insert(1, pd.NaT)[:3])]
    for table in (*tables, pl.DataFrame({"day": [*DAYS.date[:2], None]})):
        with pytest.raises(TypeError, match=r"'day' holds dates.*numbers.*columns=\['day'"):
            jaxml.fit(OneHot(), table)
        assert jaxml.transform(jaxml.fit(OneHot("day"), table), table).sum(0).tolist() == [1] * 3


def test_a_column_of_ids_is_refused_before_it_fills_memory():
    table = pd.DataFrame({"id": np.arange(40_000).astype(str)})
    model = Pipeline(OneHot(), linear.Ridge(1.0))
    for call in (jaxml.fit, jaxml.cross_validate):
        with pytest.raises(ValueError, match=r"'id' has 40,000 categories.*Drop it"):
            call(model, table, np.arange(40_000) % 7)


def test_an_object_array_of_measurements_is_not_coded_unasked():
    X = np.array([[n + 0.5, 1 + n % 2] for n in range(40)], object)
    with pytest.raises(TypeError, match="'x0' holds measurements"):
        jaxml.fit(OneHot(), X)
    assert jaxml.fit(OneHot([1]), X).categories == {1: (1, 2)}


@pytest.mark.parametrize("kind", [str, decimal.Decimal])
def test_measurements_that_one_gap_turned_into_text_are_refused(kind):
    frame = pd.DataFrame({"bill": ["?", *(kind(f"{n / 10:.1f}") for n in range(300, 400))]})
    with pytest.raises(TypeError, match="'bill' holds measurements"):
        jaxml.fit(OneHot(), frame)
    assert len(jaxml.fit(OneHot("bill"), frame).categories["bill"]) == 101


def test_a_categorical_type_is_coded_whatever_it_spells():
    codes = pd.DataFrame({"code": pd.Categorical([f"{250 + i}.1" for i in range(30)])})
    assert len(jaxml.fit(OneHot(), codes).categories["code"]) == 30
