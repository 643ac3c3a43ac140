"""Offsets, units and the range of float32, for every function that takes X."""

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression

import jaxml
from jaxml import Custom, Pipeline, cluster, density, evaluation, linear, metrics, neighbors, text
from jaxml.decomposition import PCA
from jaxml.preprocessing import Impute, Join, OneHot, Polynomial, Standardize

KEY = jax.random.key(0)
RNG = np.random.default_rng(0)
X = RNG.integers(0, 100, (40, 3)).astype(float)
Y = X @ [0.1, -0.05, 0] + RNG.normal(size=40)
RIDGE = linear.Ridge(0.1, standardize=True)


def predicted(*steps, parts=lambda X: X):
    def run(X, w):
        fit = jaxml.fit(Pipeline(*steps), parts(X), Y, sample_weight=w, key=KEY)
        return jaxml.predict(fit, parts(X))

    return run


def with_words(X):
    return X, np.eye(40)[:, :5]


CALLS = {
    "Standardize": predicted(Standardize(), linear.Ridge(0.1, standardize=False)),
    "mean": predicted(Impute(), RIDGE),
    "median": predicted(Impute("median"), RIDGE),
    "OneHot": predicted(OneHot([]), RIDGE),
    "Join": predicted(Join(Impute(), Polynomial(1)), RIDGE, parts=lambda X: (X, X)),
    "Join with words": predicted(Join(Impute(), text.TfIdf()), RIDGE, parts=with_words),
    "Join with words, cross-validated": lambda X, w: (
        jaxml.cross_validate(
            Pipeline(Join(Impute(), text.TfIdf()), RIDGE), with_words(X), Y, sample_weight=w
        ).predictions
    ),
    "PCA": predicted(PCA(2), RIDGE),
    "KMeans": predicted(cluster.KMeans(2), RIDGE),
    "KNN": predicted(neighbors.KNN(2, "regression")),
    "Normal": lambda X, w: np.diff(
        density.log_density(jaxml.fit(density.Normal(), X, sample_weight=w), X)
    ),
    "linkage": lambda X, w: cluster.cut(cluster.linkage(X, "average", sample_weight=w), 3),
    "nearest": lambda X, w: neighbors.nearest(X, X, 2)[1],
    "bootstrap": lambda X, w: (
        evaluation.bootstrap(RIDGE, X, Y, sample_weight=w, key=KEY, draws=3).score.samples
    ),
    "streaming": lambda X, w: jaxml.streaming.cross_validate(RIDGE, X, Y, sample_weight=w).scores,
}
EVERY_CALL = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@EVERY_CALL
def test_types_offsets_units_and_huge_weights_change_nothing(call):
    expected = call(X, None)
    forms = [X.tolist(), X.astype(np.uint8), X.astype(">f8"), pd.DataFrame(X).add_prefix("c")]
    for form in [*forms, X + 1.7e12, X.astype(int) + 10**12, X * 1e30, X * 1e-30]:
        before = np.array(form)
        assert_allclose(call(form, None), expected, rtol=1e-3, atol=1e-3)
        assert_array_equal(np.array(form), before)
    for weight in (1e300, 1e-300):
        assert_allclose(call(X, np.full(40, weight)), expected, rtol=1e-3, atol=1e-3)


@EVERY_CALL
@pytest.mark.parametrize(
    ("unit", "cause"), [(1e100, "float32"), (1e-100, "float32"), (np.inf, "finite")]
)
def test_what_float32_cannot_hold_is_refused(call, unit, cause):
    with pytest.raises(ValueError, match=cause):
        call((X + 1) * unit, None)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array, "traced"])
def test_a_column_of_p_values(form):
    """Most are tiny and a few are not, so the typical one is no guide to their scale."""
    p_values = 10.0 ** -np.where(np.arange(40) % 5, 25 + X[:, 2] / 10, X[:, 2] / 100)
    A, model = np.c_[X[:, :2], p_values], linear.LeastSquares()
    fit = jax.jit(jaxml.fit)(model, A, Y) if form == "traced" else jaxml.fit(model, form(A), Y)
    assert_allclose(fit.coef, LinearRegression().fit(A, Y).coef_, rtol=1e-3)


@pytest.mark.parametrize("unit", [1e-25, 1e25])
def test_a_study_refuses_a_target_whose_squares_are_out_of_range(unit):
    with pytest.raises(ValueError, match="spread of y"):
        jaxml.cross_validate(linear.Ridge(), X, Y * unit)
    traced = jax.jit(lambda y: jaxml.cross_validate(RIDGE, X, y))(Y * unit)
    assert traced.status == "invalid_input"


@pytest.mark.parametrize("metric", [metrics.r2, metrics.correlation])
def test_metrics_without_a_unit_take_any(metric):
    guess = X[:, 0] / 10
    for unit in (1e-25, 1e25):
        assert_allclose(jax.jit(metric)(Y * unit, guess * unit), metric(Y, guess), rtol=1e-4)
        assert_allclose(metric(Y * unit**8, guess * unit**8), metric(Y, guess), rtol=1e-6)


def test_own_functions_are_not_given_timestamps_that_narrowing_ruins():
    model, times = Custom(lambda X, y, w: X.mean(), lambda m, X: X[:, 0] - m), X[:, :1] + 1.7e9
    with pytest.raises(ValueError, match="Standardize"):
        jaxml.fit(model, times, Y)
    fit = jaxml.fit(Pipeline(Standardize(), model), times, Y)
    assert_allclose(
        jaxml.predict(fit, times), (X[:, 0] - X[:, 0].mean()) / X[:, 0].std(), atol=1e-5
    )


def test_tfidf_refuses_counts_whose_squares_are_out_of_range():
    with pytest.raises(ValueError, match="1e-15 to 1e15"):
        jaxml.fit(text.TfIdf(), X * 1e30)
