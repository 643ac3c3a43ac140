"""Linear models against float64 fits by other libraries."""

import dataclasses
import functools
import itertools
import pickle

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from reference import BY_HAND, assert_same_fit, problem, refit
from sklearn import metrics as sk
from sklearn.preprocessing import PolynomialFeatures

import jaxml
from jaxml import linear, losses


def log_cosh(score, y):
    return jnp.logaddexp(score - y, y - score)


CASES = [
    ("squared", "regression"),
    ("squared", "targets"),
    ("logistic", "binary"),
    ("logistic", "classes"),
    ("squared_hinge", "binary"),
    ("huber", "regression"),
    ("poisson", "counts"),
    ("log_cosh", "regression"),
]


def model_for(loss, *arguments, **options):
    loss = (
        losses.huber.with_options(delta=1) if loss == "huber" else getattr(losses, loss, log_cosh)
    )
    return linear.Linear(loss, *arguments, **options)


def peer_score(loss, kind, scores, y, w):
    if loss == "squared_hinge":
        return np.average(np.maximum(1 - (2 * y - 1) * scores, 0) ** 2, weights=w)
    if loss == "logistic":
        odds = np.exp(np.c_[0 * y, scores] if kind == "binary" else scores)
        return sk.log_loss(y, odds / odds.sum(axis=1, keepdims=True), sample_weight=w)
    return sk.mean_squared_error(
        y, np.exp(scores) if loss == "poisson" else scores, sample_weight=w
    )


def check_folds(loss, kind, X, y, w, strengths, l1_ratio, rtol=2e-4, **options):
    ids = np.arange(len(y)) % 3
    metric = {"logistic": None, "squared_hinge": "loss"}.get(loss, "mean_squared_error")
    model = model_for(loss, l1_ratio=l1_ratio, **options)
    grid = {"strength": strengths}
    cv = jaxml.cross_validate(model, X, y, folds=ids, grid=grid, sample_weight=w, metric=metric)
    for fold, (candidate, strength) in itertools.product(range(3), enumerate(strengths)):
        out = ids == fold
        coef, level = refit(loss, X[~out], y[~out], w[~out], strength, l1_ratio, **options)
        expected = peer_score(loss, kind, X[out] @ coef + level, y[out], w[out])
        assert_allclose(cv.scores[fold, candidate], expected, rtol=rtol)
    return cv


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize(("loss", "kind"), CASES)
def test_every_fold_equals_a_separate_refit(loss, kind, l1_ratio):
    X, y, w = problem(kind=kind)
    strengths = [0.01, 0.2, 0.05]
    cv = check_folds(loss, kind, X, y, w, strengths, l1_ratio)
    assert_same_fit(cv.fit, refit(loss, X, y, w, strengths[cv.best_index], l1_ratio), X)


@pytest.mark.parametrize("l1_ratio", [0, 0.3, 1])
@pytest.mark.parametrize(("loss", "kind"), [*CASES[:3], CASES[5]])
def test_wide_folds_equal_a_separate_refit(loss, kind, l1_ratio):
    X, y, w = problem(48, 300, kind)
    check_folds(loss, kind, X, y, w, [0.05, 0.15], l1_ratio, rtol=1e-3)


def test_wide_softmax_and_an_elastic_net_that_keeps_most_columns():
    X, y, w = problem(48, 300, "classes")
    check_folds("logistic", "classes", X, y, w, [0.05, 1], 0)
    X, y, w = problem(48, 300)
    cv = check_folds("squared", "regression", X, y, w, [0.1, 0.3], 0.001, rtol=1e-3)
    assert np.count_nonzero(cv.fit.coef) > 250


@pytest.mark.parametrize("shape", [(120, 6), (48, 300)])
@pytest.mark.parametrize(
    ("standardize", "intercept"), [(False, True), (True, False), (False, False)]
)
@pytest.mark.parametrize(
    ("loss", "kind", "l1_ratio"), [(*CASES[0], 0), (*CASES[0], 1), (*CASES[2], 0)]
)
def test_without_standardising_or_an_intercept(loss, kind, l1_ratio, standardize, intercept, shape):
    X, y, w = problem(*shape, kind)
    # With larger offsets and no intercept, scikit-learn's lasso stops short of the optimum.
    X = ((X - X.mean(axis=0)) / X.std(axis=0) + 1) * np.linspace(1, 10, shape[1])
    options = {"standardize": standardize, "intercept": intercept}
    model, peer = (
        model_for(loss, 0.1, l1_ratio, **options),
        refit(loss, X, y, w, 0.1, l1_ratio, **options),
    )
    with jax.enable_x64():
        assert_same_fit(jaxml.fit(model, X, y, sample_weight=w), peer, X, atol=1e-5)

    # The wide fits nearly interpolate, so float32 fixes their objective but not their coefficients.
    def objective(coef, level):
        coef, scores = np.array(coef, float), X @ np.asarray(coef, float) + float(level)
        values = (scores - y) ** 2 / 2 if loss == "squared" else BY_HAND[loss](scores, y)[0]
        coef *= np.sqrt(np.cov(X.T, aweights=w, ddof=0).diagonal()) if standardize else 1
        return np.average(values, weights=w) + 0.1 * np.sum(abs(coef) if l1_ratio else coef**2 / 2)

    fit = jaxml.fit(model, X, y, sample_weight=w)
    assert_allclose(objective(fit.coef, fit.intercept), objective(*peer), rtol=1e-5)


def test_squared_hinge_is_liblinear_s_svm_also_for_three_classes():
    for kind in ("binary", "classes"):
        X, y, w = problem(kind=kind)
        X -= X.mean(axis=0)
        model = linear.Linear(losses.squared_hinge, 0.05, intercept=False)
        fit = jaxml.fit(model, X, y, sample_weight=w)
        assert_same_fit(fit, refit("squared_hinge", X, y, w, 0.05, intercept=False), X)
    with pytest.raises(TypeError, match="no class probabilities"):
        jaxml.predict_proba(fit, X)


@pytest.mark.parametrize("shape", [(120, 6), (48, 300)])
@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize(("loss", "kind"), [CASES[0], CASES[2]])
def test_penalty_factors_including_zero(loss, kind, l1_ratio, shape):
    X, y, w = problem(*shape, kind)
    factors = np.resize([0.5, 3, 1, 2], shape[1])
    fit = jaxml.fit(model_for(loss, 0.1, l1_ratio, penalty_factor=factors), X, y, sample_weight=w)
    assert_same_fit(fit, refit(loss, X, y, w, 0.1, l1_ratio, factors=factors), X)

    factors[4] = 0
    fit = jaxml.fit(model_for(loss, 0.1, l1_ratio, penalty_factor=factors), X, y, sample_weight=w)
    assert fit.coef[4] != 0
    assert optimality(fit, X, y, w, 0.1 * factors, l1_ratio) < 1e-4


def optimality(fit, X, y, w, strengths, l1_ratio):
    """The largest violation of the optimality conditions on standardised columns, in float64."""
    w, coef = w / w.sum(), np.asarray(fit.coef, float)
    spread = np.sqrt(w @ (X - w @ X) ** 2)
    scores = (X - np.asarray(fit.origin, float).sum(axis=0)) @ coef + float(fit.level)
    residuals = (1 / (1 + np.exp(-scores)) if fit.classes else scores) - y
    pull = (w * residuals) @ (X - w @ X) / spread + strengths * (1 - l1_ratio) * coef * spread
    l1 = strengths * l1_ratio
    gaps = np.where(coef == 0, np.maximum(abs(pull) - l1, 0), pull + l1 * np.sign(coef))
    rounding = 0 if fit.classes else 0.05 * np.linalg.norm(coef * spread)
    return max(abs(gaps).max(), abs(w @ residuals)) / (np.sqrt(w @ residuals**2) + rounding)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize(("loss", "kind"), [CASES[0], CASES[2]])
def test_reported_convergence_holds_on_collinear_columns(loss, kind, l1_ratio):
    X, y, w = problem(600, 4, kind)
    X = PolynomialFeatures(3, include_bias=False).fit_transform(X / X.std(axis=0) + 3)
    for strength in (1e-2, 1e-4, 1e-5):
        fit = jaxml.fit(model_for(loss, strength, l1_ratio), X, y, sample_weight=w)
        assert fit.converged and fit.residual < 3e-3
        assert optimality(fit, X, y, w, strength, l1_ratio) < 1e-4


@pytest.mark.parametrize("standardize", [True, False])
def test_ridge_at_tiny_strengths_on_collinear_columns(standardize):
    X, y, w = problem(600, 6)
    X[:, 5] = X[:, 0] + 1e-3 * X[:, 0].std() * np.sin(np.arange(600))
    strengths = np.geomspace(100, 1e-9, 12)
    model, grid = linear.Ridge(standardize=standardize), {"strength": strengths}
    path = jaxml.cross_validate(model, X, y, grid=grid, sample_weight=w, path=True).path
    for coef, strength in zip(path.coef, strengths, strict=True):
        expected = refit("squared", X, y, w, strength, standardize=standardize)[0] * X.std(axis=0)
        assert_allclose(coef * X.std(axis=0), expected, atol=2e-3 * abs(expected).max())


def test_wide_least_squares_has_the_smallest_norm_also_with_repeated_rows():
    X, y, _ = problem(48, 300)
    X[1], y[1] = X[0], y[0]
    fit = jaxml.fit(linear.LeastSquares(standardize=False), X, y)
    coef = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-10)[0]
    assert_same_fit(fit, (coef, y.mean() - X.mean(axis=0) @ coef), X)


@pytest.mark.parametrize("shape", [(120, 6), (48, 300)])
def test_many_targets(shape):
    X, y, w = problem(*shape, "targets")
    y = y @ np.random.default_rng(0).normal(size=(3, 12))
    cv = check_folds("squared", "targets", X, y, w, [0.1, 10], 0)
    assert_same_fit(cv.fit, refit("squared", X, y, w, [0.1, 10][cv.best_index]), X)
    assert cv.predictions.shape == y.shape


def test_unpenalised_fits_equal_statsmodels(x64):
    X, y, w = problem(kind="counts")
    fit = jaxml.fit(linear.Linear(losses.poisson, 0), X, y, sample_weight=w)
    peer = sm.GLM(y, sm.add_constant(X), sm.families.Poisson(), freq_weights=w).fit(tol=1e-13)
    assert_allclose(np.r_[fit.intercept, fit.coef], peer.params, rtol=1e-7)
    assert_allclose(jaxml.predict(fit, X), peer.predict(), rtol=1e-7)
    X, y, _ = problem(kind="classes")
    fit = jaxml.fit(linear.Logistic(0), X, y)
    peer = sm.MNLogit(y, sm.add_constant(X)).fit(disp=0, tol=1e-12)
    assert_allclose(jaxml.predict_proba(fit, X), peer.predict(), atol=1e-7)
    assert_allclose(fit.coef.sum(axis=1), 0, atol=1e-6)


@pytest.mark.parametrize(
    ("loss", "kind", "l1_ratio"), [(*CASES[0], 1), (*CASES[2], 0), (*CASES[3], 0.5)]
)
def test_x64_reaches_many_more_digits(x64, loss, kind, l1_ratio):
    X, y, w = problem(kind=kind)
    fit = jaxml.fit(model_for(loss, 0.02, l1_ratio), X, y, sample_weight=w)
    assert fit.coef.dtype == np.float64
    assert_same_fit(fit, refit(loss, X, y, w, 0.02, l1_ratio), X, atol=1e-7)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize(("loss", "kind"), CASES[:4])
def test_integer_weights_equal_repeated_rows(loss, kind, l1_ratio):
    X, y, _ = problem(kind=kind)
    counts = np.resize([0, 1, 2, 3, 0, 0], len(y))
    X[0] = 1e9  # A row of weight zero is gone, whatever it holds.
    model = model_for(loss, 0.02, l1_ratio)
    weighted = jaxml.fit(model, X, y, sample_weight=counts * 1e300)
    assert_same_fit(
        weighted, jaxml.fit(model, X.repeat(counts, 0), y.repeat(counts, 0)), X[1:], 2e-4
    )


@pytest.mark.parametrize("kind", ["binary", "classes"])
def test_class_weights_are_worked_out_in_each_fold(kind):
    X, y, w = problem(kind=kind)
    ids = np.arange(len(y)) // 40
    model = linear.Logistic(0.02, class_weight="balanced")
    cv = jaxml.cross_validate(model, X, y, folds=ids, sample_weight=w, fold_fits=True)
    train = ids != 1
    balanced = w[train] / np.bincount(y[train], w[train])[y[train]]
    second = jax.tree.map(lambda leaf: leaf[1], cv.fold_fits)
    assert_same_fit(second, refit("logistic", X[train], y[train], balanced, 0.02), X)

    fit = jaxml.fit(linear.Logistic(0.02, class_weight={1: 4}), X, y, sample_weight=w)
    assert_same_fit(fit, refit("logistic", X, y, w * np.where(y == 1, 4, 1), 0.02), X)


@pytest.mark.parametrize(
    "coding", [[False, True], [-1, 1], [7, 2**40], ["ham", "spam"], [0.0, 1.0]]
)
def test_labels_come_back_in_the_user_s_coding(coding):
    X, y, _ = problem(kind="binary")
    plain, fit = (jaxml.fit(linear.Logistic(0.02), X, v) for v in (y, [coding[i] for i in y]))
    assert fit.classes == tuple(coding)
    assert jaxml.predict(fit, X).tolist() == [coding[i] for i in jaxml.predict(plain, X)]
    assert jaxml.decision_function(fit, X).shape == y.shape
    assert_allclose(jaxml.predict_proba(fit, X).sum(axis=1), 1, rtol=1e-6)


def test_a_fit_that_stops_early_warns_and_stays_finite():
    X, y, _ = problem(kind="binary")
    for model in (linear.Logistic(1e-3, max_iter=1), linear.Lasso(1e-3, max_iter=1)):
        with pytest.warns(jaxml.ConvergenceWarning, match="max_iter"):
            fit = jaxml.fit(model, X, y)
        assert fit.status == "not_converged" and fit.iterations == 1 and fit.residual > 1e-5
        chex.assert_tree_all_finite((fit.coef, fit.intercept))


def test_models_are_values_and_fits_pickle():
    huber = [linear.Linear(functools.partial(losses.huber, delta=2), 0.1) for _ in range(2)]
    assert huber[0] == huber[1] != linear.Linear(losses.huber, 0.1)
    assert jax.tree.structure(linear.Ridge(1)) == jax.tree.structure(linear.Ridge(2))
    assert jax.tree.structure(linear.Ridge(1)) != jax.tree.structure(linear.Lasso(1))
    assert dataclasses.replace(linear.Ridge(1), l1_ratio=1) == linear.Lasso(1)
    X, y, _ = problem(kind="classes")
    fit = jaxml.fit(linear.Logistic(0.02), X, y)
    copy = pickle.loads(pickle.dumps(fit))
    chex.assert_trees_all_equal(jaxml.predict_proba(copy, X), jaxml.predict_proba(fit, X))
