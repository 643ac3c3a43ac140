"""Columns, targets and options are matched by their names, and rows heed their index."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from name_cases import KEY, TABLE, X, Y, rng, y
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn import metrics as sk

import jaxml
from jaxml import Pipeline, cluster, evaluation, folds, linear, metrics, neighbors, streaming
from jaxml.decomposition import PCA
from jaxml.preprocessing import Impute, Join, OneHot, Polynomial, Standardize

RIDGE = linear.Ridge(0.1, standardize=False)
PEER = linear_model.Ridge(3.0).fit(X, y)
NAMES = {
    "default": pd.RangeIndex(3),
    "permuted": [2, 0, 1],
    "years": [2021, 2022, 2023],
    "floats": [0.5, np.nan, 1.5],
    "dates": pd.date_range("2020", periods=3),
    "mixed": ["a", 1, 2.5],
    "levels": pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)]),
}


def test_columns_named_by_years():
    table = pd.DataFrame({2021: [1, 0, 0], 2022: [0, 1, 0]})
    fit = jaxml.fit(linear.LeastSquares(), table, [10, 1, 0])
    assert fit.feature_names == (2021, 2022)
    as_text = pl.DataFrame({"2022": [0, 1, 0], "2021": [1, 0, 0]})
    for new in (table[[2022, 2021]], as_text, pd.DataFrame(table.to_numpy())):
        assert_allclose(jaxml.predict(fit, new), [10, 1, 0], atol=1e-4)
    with pytest.raises(ValueError, match=r"lacks the columns \[2021\].*to_numpy"):
        jaxml.predict(fit, table.set_axis([2022, 2023], axis=1))


@pytest.mark.parametrize("names", NAMES.values(), ids=NAMES)
def test_columns_of_any_name_type(names):
    table = pd.DataFrame(X, columns=names)
    swapped = table.iloc[:, [2, 0, 1]]
    for model in (RIDGE, Pipeline(OneHot(), Impute(), RIDGE), Pipeline(Polynomial(1), RIDGE)):
        fit = pickle.loads(pickle.dumps(jaxml.fit(model, table, y)))
        assert_allclose(jaxml.predict(fit, swapped), PEER.predict(X), atol=1e-4)
    assert_array_equal(neighbors.nearest(swapped, table, 1)[1][:, 0], np.arange(30))
    assert metrics.mean_squared_error(table, swapped) == 0
    if len(set(map(type, table.columns))) == 1:  # scikit-learn refuses a mixture.
        adapter = jaxml.sklearn.Regressor(RIDGE).fit(table, y)
        assert_allclose(adapter.predict(swapped), PEER.predict(X), atol=1e-8)


def test_numbered_columns_are_places_beside_other_names():
    for fitted, met in ((TABLE, pd.DataFrame(X)), (pd.DataFrame(X), TABLE)):
        assert_allclose(jaxml.predict(jaxml.fit(RIDGE, fitted, y), met), PEER.predict(X), atol=1e-4)
    fit = jaxml.fit(linear.LeastSquares(), pd.DataFrame(X), y)
    assert evaluation.coefficient_table(fit, X, y).names == ("intercept", "x0", "x1", "x2")


def test_repeated_names_are_refused_only_where_they_decide():
    twice = TABLE.set_axis(["a", "a", "b"], axis=1)
    fit, plain = jaxml.fit(RIDGE, twice, y), jaxml.fit(RIDGE, TABLE, y)
    assert_allclose(jaxml.predict(fit, twice), PEER.predict(X), atol=1e-4)
    others = pd.concat([twice.add_suffix("!"), TABLE], axis=1)
    assert_allclose(jaxml.predict(plain, others), PEER.predict(X), atol=1e-4)
    for own, new in ((fit, twice.iloc[:, ::-1]), (fit, TABLE), (plain, TABLE[list("aabc")])):
        with pytest.raises(ValueError, match=r"\['a'\] name several.*to_numpy"):
            jaxml.predict(own, new)


@pytest.mark.lenient
def test_the_parts_of_x_keep_their_names():
    left, right = TABLE[["a", "b"]], TABLE[["c"]]
    fit = jaxml.fit(Pipeline(Join(Polynomial(1), Impute()), RIDGE), (left, right), y)
    assert_allclose(jaxml.predict(fit, (left[["b", "a"]], right)), PEER.predict(X), atol=1e-4)
    first = jaxml.Custom(lambda X, y, w: jnp.zeros(()), lambda _, X: X["left"][:, 0])
    fit = jaxml.fit(first, {"left": left, "right": right}, y)
    assert_allclose(jaxml.predict(fit, {"right": right, "left": TABLE[["b", "a"]]}), X[:, 0], 1e-6)
    with pytest.raises(ValueError, match=r"X\['right'\] and X\['left'\] have the same index"):
        jaxml.predict(fit, {"right": right[::-1], "left": left})


def test_starting_centres_by_name():
    fit = jaxml.fit(cluster.KMeans(3, init=TABLE.iloc[:3, ::-1]), TABLE)
    assert_array_equal(fit.labels, jaxml.fit(cluster.KMeans(3, init=X[:3]), X).labels)


def test_targets_by_name():
    targets = pd.DataFrame(Y, columns=["u", "v"])
    swapped, noisy = targets[["v", "u"]], (targets + X[:, :2])[["v", "u"]]
    expected = sk.r2_score(Y, Y + X[:, :2])
    assert_allclose(metrics.r2(targets, noisy), expected, 1e-5)
    assert_allclose(metrics.r2(pl.from_pandas(targets), pl.from_pandas(noisy)), expected, 1e-5)
    draws = evaluation.bootstrap(metrics.mean_squared_error, targets, swapped, key=KEY, draws=3)
    assert draws.score.upper == 0
    with pytest.raises(ValueError, match=r"prediction lacks the columns \['v'\]"):
        metrics.r2(targets, targets.set_axis(["u", "w"], axis=1))

    peer = linear_model.LinearRegression().fit(X, Y)
    fit = jaxml.fit(linear.LeastSquares(), TABLE, targets)
    table = evaluation.coefficient_table(fit, TABLE, swapped)
    assert table.names[2:4] == ("a [u]", "a [v]")
    assert_allclose(table.estimate[1:], peer.coef_.T, 1e-3)
    score = evaluation.holdout(TABLE, swapped).score(fit)[0]
    assert_allclose(score, sk.mean_squared_error(Y[24:], peer.predict(X[24:])), 1e-4)
    chunks = [(TABLE[:15], targets[:15]), (TABLE.iloc[15:, ::-1], swapped[15:])]
    streamed = streaming.cross_validate(linear.LeastSquares(), chunks, key=KEY, folds=2).fit
    assert_allclose(streamed.coef, peer.coef_.T, 1e-3)


def ridge_with_factors(X, y, factors):
    centred = X - X.mean(axis=0)
    return np.linalg.solve(centred.T @ centred + 30 * np.diag(factors), centred.T @ y)


@pytest.mark.parametrize("form", [dict, pd.Series])
def test_penalty_factors_by_name(form):
    factors, expected = form({"c": 5, "a": 0}), ridge_with_factors(X, y, [0, 1, 5])
    model = linear.Ridge(1.0, penalty_factor=factors, standardize=False)
    grid = {"penalty_factor": [factors, form({"a": 1e4, "b": 1e4, "c": 1e4})]}
    for fit in (
        jaxml.fit(pickle.loads(pickle.dumps(model)), TABLE, y),
        jaxml.fit(model, pl.from_pandas(TABLE), y),
        jaxml.fit(Pipeline(Join(Impute(), Impute()), model), (TABLE[["a"]], TABLE[["b", "c"]]), y)[
            1
        ],
        jaxml.cross_validate(model, TABLE, y, grid=grid).fit,
        streaming.cross_validate(model, TABLE, y).fit,
        jaxml.sklearn.Regressor(model).fit(TABLE, y).fit_,
        jax.jit(lambda model: jaxml.fit(model, TABLE, y))(model),
    ):
        assert_allclose(fit.coef, expected, 1e-3)
    for unnamed in (lambda: (model, X), lambda: (Pipeline(PCA(3), model), TABLE)):
        with pytest.raises(ValueError, match=r"no names here.*pass an array"):
            jaxml.fit(*unnamed(), y)
    with pytest.raises(ValueError, match=r"names the columns \['c'\]"):
        jaxml.fit(model, TABLE[["a", "b"]], y)


def test_penalty_factors_by_place_and_behind_steps():
    for factors in (pd.Series([0, 1, 5]), {2: 5, 0: 0}):
        model = linear.Ridge(1.0, penalty_factor=factors, standardize=False)
        assert_allclose(jaxml.fit(model, X, y).coef, ridge_with_factors(X, y, [0, 1, 5]), 1e-3)
    fit = jaxml.fit(linear.Ridge(1.0, penalty_factor=pd.Series([0, 1, 5])), TABLE, y)
    assert fit.settings.penalty_factor.tolist() == [0, 1, 5]
    with pytest.raises(ValueError, match="1 values, but X has 3"):
        jaxml.fit(linear.Ridge(1.0, penalty_factor=pd.Series([0])), TABLE.to_numpy(), y)
    table = pd.DataFrame({"roof": ["tin", "tile", "reed"] * 10, "a": X[:, 0]})
    model = linear.Ridge(1.0, penalty_factor={"roof=tin": 3, "roof": 0})
    fit = jaxml.cross_validate(Pipeline(OneHot(), Standardize(), model), table, y).fit[-1]
    assert fit.converged and fit.settings.penalty_factor.tolist() == [1, 0, 0, 3]


SORTED, SERIES = TABLE.sort_values("a"), pd.Series(y)
IDS, FLAGS = pd.Series(np.arange(30) % 3), SERIES > 0
IN_STEP = SERIES.loc[SORTED.index]
MISALIGNED = {
    "fit": lambda: jaxml.fit(RIDGE, SORTED, SERIES),
    "weights": lambda: jaxml.fit(RIDGE, X, IN_STEP, sample_weight=IDS),
    "parts": lambda: jaxml.fit(Join(Impute(), Impute()), (TABLE, SORTED)),
    "groups": lambda: jaxml.cross_validate(RIDGE, SORTED, IN_STEP, groups=IDS),
    "fold ids": lambda: jaxml.cross_validate(RIDGE, SORTED, IN_STEP, folds=IDS),
    "grouped": lambda: folds.stratified_grouped(FLAGS[::-1], IDS, 2),
    "metric": lambda: metrics.r2(SERIES, IN_STEP),
    "scores": lambda: metrics.log_loss(FLAGS, scores=IN_STEP),
    "curve": lambda: metrics.roc_curve(FLAGS, IN_STEP),
    "confusion": lambda: metrics.confusion_matrix(FLAGS, FLAGS[::-1]),
    "nested": lambda: evaluation.nested_cross_validate(RIDGE, SORTED, SERIES),
    "compare": lambda: evaluation.compare([RIDGE, RIDGE], SORTED, SERIES),
    "learning curve": lambda: evaluation.learning_curve(RIDGE, SORTED, SERIES),
    "permutations": lambda: evaluation.permutation_test(RIDGE, SORTED, SERIES, key=KEY),
    "bootstrap": lambda: evaluation.bootstrap(RIDGE, SORTED, SERIES, key=KEY),
    "bias": lambda: evaluation.bias_variance(RIDGE, SORTED, SERIES, key=KEY),
    "holdout": lambda: evaluation.holdout(SORTED, SERIES),
    "table": lambda: evaluation.coefficient_table(jaxml.fit(RIDGE, X, y), SORTED, SERIES),
    "stream": lambda: streaming.cross_validate(RIDGE, SORTED, SERIES),
    "chunks": lambda: streaming.cross_validate(RIDGE, [(SORTED, SERIES)], key=KEY),
    "place": lambda: jaxml.sharding.place(jax.make_mesh((1,), ("rows",)), SORTED, SERIES),
    "linkage": lambda: cluster.linkage(SORTED, sample_weight=IDS + 1),
    "regressor": lambda: jaxml.sklearn.Regressor().fit(SORTED, SERIES),
    "classifier": lambda: jaxml.sklearn.Classifier().fit(SORTED, FLAGS),
    "score": lambda: jaxml.sklearn.Regressor().score(SORTED, SERIES),
    "repeated labels": lambda: metrics.r2(SERIES.set_axis(IDS), SERIES.set_axis(IDS[::-1])),
}


@pytest.mark.parametrize("call", MISALIGNED.values(), ids=MISALIGNED)
def test_one_index_in_two_orders_is_refused(call):
    with pytest.raises(ValueError, match=r"same index in different orders.*\.loc\[.*to_numpy"):
        call()


def test_indexes_that_can_only_be_meant_by_position():
    days, order = pd.date_range("2020", periods=31), rng.permutation(30)
    levels = pd.MultiIndex.from_product([range(10), list("abc")])
    for first, second in (
        (range(30), rng.permutation(60)[:30]),  # reset, and filtered
        (days[:-1], days[1:]),  # a lag
        (order, pd.Index(order, dtype="Int64")),
        (order, pd.CategoricalIndex(order)),
        (levels, range(30)),
        (levels, levels.swaplevel()),
        (days[1:], days[1:].tz_localize("UTC")),
    ):
        fit = jaxml.fit(RIDGE, TABLE.set_axis(first), SERIES.set_axis(second))
        assert_allclose(fit.coef, PEER.coef_, 1e-4)


def test_huber_delta_refuses_an_index_in_another_order():
    with pytest.raises(ValueError, match="index"):
        linear.huber_delta(TABLE.iloc[::-1], pd.Series(y, TABLE.index))
