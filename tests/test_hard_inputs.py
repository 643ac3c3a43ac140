"""Small inputs on which numerical libraries have gone wrong, in float32."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_same_fit, problem

import jaxml
from jaxml import folds, linear, losses
from jaxml._operators.design import Dense

RAW = {"standardize": False}
LINE = [1, 3, 5, 7, 9, 11]
MODELS = {
    "ridge": (linear.Ridge(0.05), "regression"),
    "lasso": (linear.Lasso(0.05), "regression"),
    "logistic": (linear.Logistic(0.05), "binary"),
    "l1 logistic": (linear.Logistic(0.02, 1), "binary"),
    "poisson": (linear.Linear(losses.poisson, 0.05), "counts"),
}
each_model = pytest.mark.parametrize(("model", "kind"), MODELS.values(), ids=MODELS)


@pytest.mark.parametrize("model", [linear.LeastSquares(), linear.Lasso(1e-3), linear.Logistic(0.1)])
@pytest.mark.parametrize("convert", [np.asarray, jnp.asarray])
def test_a_constant_column_gets_zero(model, convert):
    X = np.c_[np.full(7, 0.1), np.arange(7)].astype(np.float32)
    weights = np.linspace(0.3, 1, 7)
    fit = jaxml.fit(model, convert(X), [0, 1, 0, 0, 1, 1, 1], sample_weight=weights)
    assert fit.coef[0] == 0 and fit.coef[1] > 0


@pytest.mark.parametrize(
    "x",
    [
        np.float32(1e5 + np.arange(6)),
        jnp.float32(1e5 + np.arange(6)),
        1.7e9 + np.arange(6.0),
        1_700_000_000_000_123 + np.arange(6),
        jnp.int32(1_700_000_001 + np.arange(6)),
    ],
    ids=["float32", "jax float32", "float64", "int64", "jax int32"],
)
@pytest.mark.parametrize("model", [linear.LeastSquares(**RAW), linear.Linear(losses.huber, 0)])
def test_a_large_offset(model, x):
    X = x[:, None]
    fit = jaxml.fit(model, X, LINE)
    assert_allclose(fit.coef, [2], rtol=1e-5)
    assert_allclose(jaxml.predict(fit, X), LINE, atol=1e-4)
    assert_allclose(jax.jit(lambda fit: jaxml.predict(fit, X))(fit), LINE, atol=1e-4)


def test_a_large_offset_leaves_the_variance_and_works_under_jit():
    X = np.float32(1e5 + np.arange(6))[:, None]
    fit = jax.jit(jaxml.fit)(linear.Ridge(1, **RAW), X, np.array(LINE))
    assert_allclose(fit.coef, [2 * 2.916667 / (2.916667 + 1)], rtol=1e-5)


def test_a_large_offset_in_y():
    X, y, _ = problem()
    plain, moved = (jaxml.cross_validate(linear.Ridge(0.1), X, y + c) for c in (0, 1.7e9))
    assert_allclose(moved.scores, plain.scores, rtol=1e-4)
    assert_allclose(moved.fit.coef, plain.fit.coef, rtol=1e-3)


def test_no_rank_cut_off_drops_a_real_column():
    t = np.arange(20000)
    X = np.c_[1000 * np.cos(t), np.sin(t)]
    assert_allclose(
        jaxml.fit(linear.LeastSquares(**RAW), X, X @ [0.001, 1]).coef, [0.001, 1], rtol=1e-5
    )


def test_duplicate_columns_share_their_coefficient():
    x = np.array([0, 1, 2, 4])
    fit = jaxml.fit(linear.LeastSquares(**RAW), np.c_[x, x], 3 * x + 1)
    assert_allclose(np.r_[fit.coef, fit.intercept], [1.5, 1.5, 1], rtol=1e-5)
    X, y, _ = problem(kind="binary")
    single = jaxml.fit(linear.Logistic(0), X, y)
    double = jaxml.fit(linear.Logistic(0), np.c_[X, X[:, 0]], y)
    assert_allclose(double.coef[::6], single.coef[0] / 2, rtol=1e-3)


def test_the_path_respects_weights():
    X, y, w = [[0, 1], [1, 0], [2, 2], [4, 1]], [1, 0, 3, 5], [3, 0, 1, 2]
    cv = jaxml.cross_validate(
        linear.Lasso(**RAW), X, y, folds=[0, 1, 0, 1], sample_weight=w, path=True
    )
    assert_allclose(cv.grid["strength"][0], 3.222222, rtol=1e-5)
    assert not cv.path.coef[0].any() and cv.path.coef[1].any()
    fit = jaxml.fit(linear.Lasso(0.5, **RAW), X, y, sample_weight=w)
    assert_allclose(np.r_[fit.coef, fit.intercept], [0.844828, 0, 1.258621], rtol=2e-5)


def test_a_column_that_is_zero_in_a_training_fold():
    X, y = np.c_[np.arange(6), [0, 0, 0, 0, 0, 1]], [0, 1, 2, 3, 4, 9]
    split = folds.from_indices([0, 1, 2, 3], [4, 5])
    cv = jaxml.cross_validate(linear.Lasso(0.1, **RAW), X, y, folds=split, fold_fits=True)
    assert_allclose(cv.fold_fits.coef, [[0.92, 0]], rtol=1e-5)
    assert_allclose(cv.predictions, [np.nan] * 4 + [3.8, 4.72], rtol=1e-5)


def first_fold(model, X, y):
    """The fit that holds out the first fifth of the rows."""
    split = folds.kfold(len(y), 5)
    data = model.prepare(X, y)
    batch = model.search(data, {}, None).solve(
        jaxml.extend.Split.from_ids(split.ids[0], 0, 5, split.capacity), {}
    )
    assert batch.status[0, 0] == 0
    return batch.extract(data, 0, np.zeros(1, int))


@each_model
@pytest.mark.parametrize("shape", [(100, 3), (40, 300)])
@pytest.mark.parametrize("change", ["one cell", "overflow", "everything"])
def test_held_out_rows_do_not_reach_the_fit(model, kind, shape, change):
    X, y, _ = problem(*shape, kind)
    other_X, other_y, held = X.copy(), y.copy(), len(y) // 5
    if change == "everything":
        other_X[:held] = 1e4 * X[:held] + 1e6
        other_y[:held] = 1 - y[:held] if kind == "binary" else 1000 * y[:held]
    else:
        other_X[0, 1] = 999999 if change == "one cell" else 1e30
    assert_same_fit(first_fold(model, other_X, other_y), first_fold(model, X, y), X, atol=1e-4)


def test_a_held_out_outlier_through_the_public_interface():
    X, y, _ = problem(100, 3)
    spoiled = X.copy()
    spoiled[3, 1] = 999999
    fits = [
        jaxml.cross_validate(linear.LeastSquares(**RAW), A, y, fold_fits=True) for A in (X, spoiled)
    ]
    assert_allclose(fits[1].fold_fits.coef[0], fits[0].fold_fits.coef[0], rtol=1e-4)


def test_perfect_separation():
    X, y = [[-3], [-1], [1], [3]], [0, 0, 1, 1]
    with pytest.warns(jaxml.ConvergenceWarning, match="separation"):
        fit = jaxml.fit(linear.Logistic(0, **RAW), X, y)
    assert fit.status == "separable" and not fit.converged
    assert np.isfinite(fit.coef) and jaxml.predict(fit, X).tolist() == y
    assert_allclose(jaxml.fit(linear.Logistic(0.01, **RAW), X, y).coef, [2.826524], rtol=1e-5)


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (linear.Logistic(0), "binary"),
        (linear.Logistic(0), "classes"),
        (linear.Linear(losses.poisson, 0), "counts"),
        (linear.Logistic(0.1, penalty_factor=[1] * 6 + [0]), "binary"),
    ],
)
def test_a_dummy_that_separates_a_few_rows(model, kind):
    X, y, _ = problem(kind=kind)
    dummy = np.isin(np.arange(len(y)), np.flatnonzero(y == 0)[:3])
    with pytest.warns(jaxml.ConvergenceWarning, match="separation"):
        assert jaxml.fit(model, np.c_[X, dummy], y).status == "separable"


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_wide_unpenalised_classes_are_separable(l1_ratio):
    X, y, _ = problem(40, 300, "binary")
    model, grid = linear.Logistic(l1_ratio=l1_ratio), {"strength": [0, 0.1]}
    with pytest.warns(jaxml.ConvergenceWarning, match="separation"):
        cv = jaxml.cross_validate(model, X, y, grid=grid)
    assert cv.best_index == 1 and not cv.converged[:, 0].any()


def test_a_class_missing_from_a_training_fold():
    X, y = np.arange(6.0)[:, None], np.array([0, 0, 1, 1, 2, 2])
    cv = jaxml.cross_validate(linear.Logistic(0.1, **RAW), X, y, folds=y, fold_fits=True)
    probabilities = jax.vmap(jaxml.predict_proba, (0, None))(cv.fold_fits, X)
    assert probabilities.shape == (3, 6, 3) and np.isfinite(cv.scores).all()
    for fold in range(3):
        assert (probabilities[fold, :, fold] > 0).all() and (
            probabilities[fold, :, fold] < 2e-9
        ).all()
        pair = jaxml.fit(linear.Logistic(0.05, **RAW), X[y != fold], y[y != fold])
        assert_allclose(
            np.delete(probabilities[fold], fold, 1), jaxml.predict_proba(pair, X), atol=1e-4
        )


def test_one_class_left_in_a_training_fold():
    X, y = np.arange(6.0)[:, None], np.array([0, 0, 0, 0, 1, 1])
    cv = jaxml.cross_validate(linear.Logistic(0.1), X, y, folds=[0, 1, 0, 1, 2, 2])
    assert_allclose(cv.scores[2], 20, rtol=1e-6)


def test_the_operator_multiplies_at_full_precision():
    X, identity = jnp.full((256, 256), 1 + 2**-12), jnp.eye(256)
    assert_array_equal(Dense.of(X).times(identity), X)
    X, y, _ = problem(kind="binary")
    for model in (linear.Logistic(0.1, 0.5), linear.Ridge(0.1), linear.Lasso(0.1)):
        program = jax.jit(jaxml.cross_validate).trace(model, X, y > 0).lower().as_text()
        products = [line for line in program.splitlines() if "dot_general" in line]
        assert products and all("HIGHEST" in line for line in products)


@each_model
@given(exponents=st.lists(st.integers(-30, 30), min_size=6, max_size=6), seed=st.integers(0, 99))
def test_units_offsets_and_row_order_do_not_matter(model, kind, exponents, seed):
    X, y, w = problem(kind=kind, seed=seed)
    order = np.random.default_rng(seed).permutation(len(y))
    moved = (X + 1e6) * 10.0 ** np.array(exponents)
    plain = jaxml.fit(model, X, y, sample_weight=w)
    other = jaxml.fit(model, moved[order], y[order], sample_weight=w[order])
    assert_allclose(
        jaxml.decision_function(other, moved), jaxml.decision_function(plain, X), atol=5e-4
    )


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


@pytest.mark.parametrize(
    "model", [linear.LeastSquares(), linear.Lasso(0.1), linear.Linear(losses.huber, 0.1)]
)
def test_one_row_and_a_constant_target(model):
    assert_allclose(jaxml.predict(jaxml.fit(model, [[1.0, 2.0]], [3.0]), [[5, 5]]), [3])
    X, _, _ = problem()
    assert_allclose(jaxml.predict(jaxml.fit(model, X, np.full(len(X), 0.1)), X), 0.1, rtol=1e-6)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_scale_of_y(scale):
    X, y, _ = problem()
    plain, scaled = (jaxml.cross_validate(linear.Lasso(), X, y * c) for c in (1, scale))
    assert_allclose(scaled.mean / scale**2, plain.mean, rtol=1e-4)
    assert_allclose(scaled.standard_error / scale**2, plain.standard_error, rtol=1e-3)
