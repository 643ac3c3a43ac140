"""One exported program serves any number of rows."""

import chex
import jax
import numpy as np
import pytest
import stored_cases
from jax import export
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from stored_cases import FLAGS, LEVELS, X, fitted, y

import jaxml
from jaxml import Pipeline, cluster, decomposition, density, linear, neighbors, preprocessing, text

CODES = np.unique(LEVELS, return_inverse=True)[1]
STEPS = (
    preprocessing.Impute(),
    preprocessing.Standardize(),
    preprocessing.Polynomial(2),
    decomposition.PCA(4),
    cluster.KMeans(3, restarts=1),
)
CLASSIFIER = jaxml.predict, jaxml.predict_proba, jaxml.decision_function
CASES = {
    "logistic": (linear.Logistic(0.1), CODES, CLASSIFIER),
    "trained": (stored_cases.models()["trained"][0], FLAGS, CLASSIFIER),
    "custom": (stored_cases.models()["custom"][0], y, [jaxml.predict]),
    "knn": (neighbors.KNN(3, weights="distance"), CODES, CLASSIFIER),
    "knn values": (neighbors.KNN(3, "regression", metric="cosine"), y, [jaxml.predict]),
    "steps": (Pipeline(*STEPS), None, [jaxml.predict, jaxml.transform]),
    "normal": (density.Normal(), None, [density.log_density]),
}


def exported(function, *widths):
    rows = export.symbolic_shape("rows")[0]
    shapes = [jax.ShapeDtypeStruct((rows, width), np.float32) for width in widths]
    return export.deserialize(export.export(jax.jit(function))(*shapes).serialize()).call


@pytest.mark.lenient
@pytest.mark.parametrize(("model", "target", "calls"), CASES.values(), ids=CASES)
def test_an_export_equals_the_eager_call(model, target, calls):
    fit = fitted(model, X, target)

    def outputs(rows):
        return [call(fit, rows) for call in calls]

    program = exported(outputs, 3)
    new = np.random.default_rng(0).normal(X.mean(axis=0), X.std(axis=0), (70, 3)).astype("f4")
    expected = outputs(new)
    for count in (1, 70):
        first = [values[:count] for values in map(np.asarray, expected)]
        chex.assert_trees_all_close(program(new[:count]), first, rtol=1e-4, atol=1e-4)


def test_joined_parts():
    parts = X[:, :1].astype("f4"), X[:, 1:].astype("f4")
    step = preprocessing.Join(preprocessing.Polynomial(2), preprocessing.Standardize())
    fit = jaxml.fit(Pipeline(step, linear.Ridge(0.1)), parts, y)
    program = exported(lambda *given: jaxml.predict(fit, given), 1, 2)
    assert_allclose(program(*parts), jaxml.predict(fit, parts), rtol=1e-5)


def test_counts_of_words():
    counts = text.count(stored_cases.DOCUMENTS)[0].toarray().astype("f4")
    fit = jaxml.fit(Pipeline(text.TfIdf(), linear.Ridge(0.1)), counts, y)
    program = exported(lambda rows: jaxml.predict(fit, rows), counts.shape[1])
    assert_allclose(program(counts[:5]), jaxml.predict(fit, counts[:5]), rtol=1e-5)


@pytest.mark.parametrize("diagonal", [False, True])
def test_log_density_under_jit(diagonal):
    fit, covariance = jaxml.fit(density.Normal(diagonal), X), np.cov(X.T, ddof=0)
    peer = multivariate_normal(X.mean(axis=0), np.diag(covariance) if diagonal else covariance)
    for program in (
        lambda rows: density.log_density(fit, rows),
        lambda rows: density.log_density(fit, X),
        lambda rows: jax.jit(density.log_density)(fit, rows),
    ):
        assert_allclose(jax.jit(program)(X), peer.logpdf(X), rtol=1e-4)
