"""Steps that are not fitted fold by fold give what separate fits give."""

import jax
import numpy as np
import pytest
import scipy.sparse
from helpers import normal
from numpy.testing import assert_allclose
from reference import problem
from sklearn import decomposition as peer
from sklearn import linear_model
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jaxml
from jaxml import Pipeline, linear, text
from jaxml.decomposition import PCA
from jaxml.preprocessing import Standardize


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


def test_k_is_tuned_from_one_decomposition_in_each_fold(monkeypatch):
    X, y, _ = problem()
    calls, real = [], PCA.fit
    monkeypatch.setattr(
        PCA, "fit", lambda *a: calls.append(isinstance(a[1].weights, np.ndarray)) or real(*a)
    )
    model = jaxml.Pipeline(Standardize(), PCA(), linear.Ridge(0.5))
    cv = jaxml.cross_validate(
        model, X, y, folds=jaxml.folds.kfold(len(y), 3), grid={"k": [1, 3, 5]}
    )
    assert sum(calls) == 4  # Three folds, and all rows.
    for index, k in enumerate([1, 3, 5]):
        steps = make_pipeline(StandardScaler(), peer.PCA(k), Ridge(0.5 * 80))
        expected = -cross_val_score(steps, X, y, cv=3, scoring="neg_mean_squared_error")
        assert_allclose(cv.scores[:, index], expected, 1e-4)
