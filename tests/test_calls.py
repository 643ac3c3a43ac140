"""One exported program serves any number of rows, and a study survives storage."""

import pickle

import chex
import jax
import numpy as np
import orbax.checkpoint
import pytest
import stored_cases
from jax import export
from numpy.testing import assert_allclose
from reference import problem
from stored_cases import FLAGS, LEVELS, X, fitted, y

import jaxml
from jaxml import Pipeline, cluster, decomposition, density, linear, neighbors, preprocessing, text
from jaxml.decomposition import PCA
from jaxml.preprocessing import Standardize

CODES = np.unique(LEVELS, return_inverse=True)[1]
CLASSIFIER = jaxml.predict, jaxml.predict_proba, jaxml.decision_function
STEPS = (
    preprocessing.Impute(),
    preprocessing.Standardize(),
    preprocessing.Polynomial(2),
    decomposition.PCA(4),
    cluster.KMeans(3, restarts=1),
)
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


@pytest.mark.parametrize(
    "model",
    [Pipeline(Standardize(), PCA(3), linear.Logistic(0.1)), neighbors.KNN()],
    ids=["pipeline", "knn"],
)
def test_a_study_survives_pickle_orbax_and_export(model, tmp_path):
    X, y, _ = problem(kind="binary")
    cv = jaxml.cross_validate(model, X, y)
    with orbax.checkpoint.StandardCheckpointer() as store:
        store.save(tmp_path / "study", cv)
        store.wait_until_finished()
        restored = store.restore(tmp_path / "study", jax.eval_shape(lambda: cv))
    expected = jaxml.predict_proba(cv.fit, X)
    for copy in (restored, pickle.loads(pickle.dumps(cv))):
        chex.assert_trees_all_equal(copy, cv)
        assert_allclose(jaxml.predict_proba(copy.fit, X), expected)
    rows = 120 if isinstance(model, neighbors.KNN) else jax.export.symbolic_shape("rows")[0]
    shape = jax.ShapeDtypeStruct((rows, 6), np.float32)
    blob = jax.export.export(jax.jit(lambda X: jaxml.predict_proba(cv.fit, X)))(shape).serialize()
    assert_allclose(jax.export.deserialize(blob).call(X), expected, atol=1e-5)
