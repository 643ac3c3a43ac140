"""Routes that only some shapes take, each against a reference or the route that it replaces."""

import jax
import numpy as np
import pytest
import scipy.cluster.hierarchy
import scipy.sparse
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import decomposition, linear_model, model_selection
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.neighbors import KNeighborsRegressor, NearestNeighbors

import jaxml
from jaxml import Pipeline, cluster, density, linear, neighbors, text
from jaxml._runtime import threads
from jaxml._runtime.arrays import float_dtype
from jaxml.decomposition import PCA
from jaxml.preprocessing import Impute

KEY = jax.random.key(0)


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


@pytest.mark.parametrize(
    ("step", "model"),
    [
        (text.TfIdf(min_df=2), linear.Logistic()),
        (text.TfIdf("textbook", sublinear=True), linear.Logistic(l1_ratio=0.5)),
    ],
    ids=["L2", "L1"],
)
def test_folds_that_share_one_matrix_of_counts_equal_separate_fits(step, model):
    counts = scipy.sparse.csr_array(np.random.default_rng(0).poisson(0.05, (90, 600)))
    y, ids = counts[:, :40].sum(axis=1) > 2, np.arange(90) % 3
    pipeline, grid = Pipeline(step, model), {"strength": [3e-3, 3e-4]}
    cv = jaxml.cross_validate(pipeline, counts, y, folds=ids, grid=grid)
    best = pipeline.replace(**cv.best_params)
    for fold in range(3):
        fit = jaxml.fit(best, counts, y, sample_weight=ids != fold)
        scores = jaxml.decision_function(fit, counts)
        assert_allclose(np.asarray(cv.predictions)[ids == fold], scores[ids == fold], atol=3e-3)
    assert_allclose(
        jaxml.predict_proba(cv.fit, counts),
        jaxml.predict_proba(jaxml.fit(best, counts, y), counts),
        atol=1e-3,
    )


def test_shared_counts_under_jit_and_grad_match_scikit_learn():
    counts = scipy.sparse.csr_array(np.random.default_rng(0).poisson(0.05, (60, 300)))
    y, ids = counts[:, :40].sum(axis=1) + normal(60), np.arange(60) % 2

    def error(strength):
        model = Pipeline(text.TfIdf(), linear.Ridge(strength))
        return jaxml.cross_validate(model, counts, y, folds=ids).mean[0]

    def reference(strength):
        errors = []
        for test in (ids == 0, ids == 1):
            own = counts[:, counts[~test].sum(axis=0) > 0]
            Z = TfidfTransformer().fit(own[~test]).transform(own).toarray()
            peer = linear_model.Ridge(30 * strength).fit(Z[~test], y[~test])
            errors.append(np.mean((peer.predict(Z[test]) - y[test]) ** 2))
        return np.mean(errors)

    value, slope = jax.jit(jax.value_and_grad(error))(0.02)
    assert_allclose(value, reference(0.02), rtol=1e-4)
    assert_allclose(slope, (reference(0.0201) - reference(0.0199)) / 2e-4, rtol=5e-3)


@pytest.mark.parametrize("noise", [1, 1e-3])
def test_many_targets_are_scored_without_their_predictions(noise):
    X, w = normal(200, 12), 1 + np.arange(200) % 3
    Y, strengths = X @ normal(12, 40) + noise * normal(200, 40), np.geomspace(10, 1e-6, 15)

    def scores(metric=None):
        options = {"sample_weight": w, "grid": {"strength": strengths}, "metric": metric}
        options["folds"] = jaxml.folds.kfold(200, 2)
        cv = jaxml.cross_validate(linear.Ridge(standardize=False), X, Y, **options)
        return np.asarray(cv.scores[1])

    # A second metric needs the predictions. The same float32 fits then differ in scoring alone.
    assert_allclose(scores(), scores(["mean_squared_error", "r2"]), rtol=2e-4)
    with jax.enable_x64():
        precise = scores()
    for strength, score in zip(strengths, precise, strict=True):
        peer = linear_model.Ridge(strength * w[:100].sum()).fit(X[:100], Y[:100], w[:100])
        errors = np.mean((peer.predict(X[100:]) - Y[100:]) ** 2, axis=1)
        assert_allclose(score, np.average(errors, weights=w[100:]), rtol=1e-7)


def test_large_moments_are_measured_in_threads_and_merged_on_the_device():
    X = normal(7001, 300) + 5
    Y = X[:, :3] @ normal(3, 1500) + normal(7001, 1500)
    cv = jaxml.cross_validate(linear.Ridge(0.1, standardize=False), X, Y, folds=2)
    assert_allclose(cv.fit.coef, linear_model.Ridge(700.1).fit(X, Y).coef_.T, atol=1e-4)
    assert_allclose(jaxml.fit(density.Normal(), X).covariance, np.cov(X.T, ddof=0), atol=1e-5)


def test_threads_get_the_caller_s_settings_and_pass_on_errors(x64):
    assert threads.spread(lambda _: float_dtype(), range(4)) == [np.float64] * 4
    with pytest.raises(ZeroDivisionError):
        threads.spread(lambda number: 1 / number, range(4))


def test_few_columns_are_searched_by_a_tree():
    X, queries = normal(3000, 2), normal(600, 2)
    expected = NearestNeighbors(n_neighbors=4, algorithm="brute").fit(X).kneighbors(queries)
    distances, rows = neighbors.nearest(queries, X, 4)
    assert_allclose(distances, expected[0], atol=1e-6)
    assert_array_equal(rows, expected[1])
    y = X[:, 0] + normal(3000)
    cv = jaxml.cross_validate(neighbors.KNN(3, "regression"), X, y, folds=jaxml.folds.kfold(len(y)))
    expected = model_selection.cross_val_predict(KNeighborsRegressor(3), X, y)
    assert_allclose(cv.predictions, expected, atol=1e-5)


@pytest.mark.parametrize("budget", [2**20, 2**30])
def test_ward_with_many_columns(budget):
    X = normal(400, 45)
    with jaxml.memory_budget(budget):
        assert_allclose(cluster.linkage(X), scipy.cluster.hierarchy.linkage(X, "ward"), rtol=1e-5)


@pytest.mark.parametrize("solver", ["exact", "randomized"])
@pytest.mark.parametrize("rank", [2, 60])
def test_leading_components_of_wide_x(solver, rank):
    X = normal(60, rank) @ np.linalg.qr(normal(200, rank))[0].T
    fit, peer = jaxml.fit(PCA(3, solver=solver), X, key=KEY), decomposition.PCA(3).fit(X)
    assert_allclose(fit.explained_variance, peer.explained_variance_, rtol=1e-4, atol=1e-9)
    assert_allclose(np.asarray(fit.components) @ np.asarray(fit.components).T, np.eye(3), atol=1e-5)


@pytest.mark.parametrize("apart", [1, 1e-3])
def test_the_density_of_correlated_columns(apart):
    X = normal(500, 1) + apart * normal(500, 4)
    expected = scipy.stats.multivariate_normal(X.mean(axis=0), np.cov(X.T, ddof=0)).logpdf(X)
    assert_allclose(density.log_density(jaxml.fit(density.Normal(), X), X), expected, atol=5e-3)


def test_medians_of_many_rows():
    X = np.where(normal(30_000, 3) > 1, np.nan, normal(30_001, 3)[1:])
    assert_allclose(jaxml.fit(Impute("median"), X).fill, np.nanmedian(X, axis=0), atol=1e-6)


def test_fits_that_call_lapack_do_not_run_side_by_side(monkeypatch):
    """Batched calls from as many threads as XLA has would deadlock."""
    monkeypatch.delattr(threads, "spread")
    model = jaxml.Custom(lambda X, y, w: jax.numpy.linalg.solve(X.T @ X, y @ X), lambda c, X: X @ c)
    X = normal(40, 3)
    assert jaxml.cross_validate(model, X, X[:, 0], folds=2).mean[0] < 1e-9
