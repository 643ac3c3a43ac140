"""Four CPU devices and two processes give what one does."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import chex
import jax
import numpy as np
import pytest
from helpers import _on_cpu  # noqa: F401
from jax.sharding import AxisType, Mesh
from numpy.testing import assert_allclose
from reference import problem

import jaxml
from jaxml import cluster, decomposition, folds, linear, metrics
from jaxml.preprocessing import Standardize
from jaxml.sharding import place

GRID = {"strength": [1, 0.1, 0.03, 0.01, 0.003]}
EXAMPLE = Path(__file__).parents[2] / "examples" / "two_processes.py"


def four(kind=AxisType.Auto):
    return Mesh(np.array(jax.devices("cpu")[:4]), ("rows",), (kind,))


def close(found, expected):
    chex.assert_trees_all_close(*jax.device_get((found, expected)), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("model", "kind", "p", "axis"),
    [
        (linear.Logistic(class_weight="balanced"), "binary", 6, AxisType.Explicit),
        (linear.Lasso(), "regression", 6, AxisType.Auto),
        (
            jaxml.Pipeline(Standardize(), decomposition.PCA(3), linear.Ridge()),
            "targets",
            6,
            AxisType.Explicit,
        ),
        (linear.Ridge(), "regression", 300, AxisType.Auto),
    ],
)
def test_four_devices_equal_one(model, kind, p, axis):
    X, y, w = problem(203, p, kind)
    expected = jaxml.cross_validate(model, X, y, sample_weight=w, grid=GRID)
    A, b, v, _ = place(four(axis), X, y, sample_weight=w)
    with jax.set_mesh(four(axis)):
        cv = jaxml.cross_validate(model, A, b, sample_weight=v, grid=GRID)
        scores = jaxml.decision_function(cv.fit, A)
    assert not scores.is_fully_replicated
    close(cv.scores, expected.scores)
    assert_allclose(np.asarray(scores)[:203], jaxml.decision_function(expected.fit, X), atol=2e-3)


@pytest.mark.parametrize("axis", [AxisType.Auto, AxisType.Explicit])
def test_the_compiled_program_never_gathers_x(axis):
    X, y, w = problem(1003, 7, "binary")
    ids = np.arange(1003) % 3

    def job(X, y, w, ids):
        options = {"sample_weight": w, "folds": folds.from_ids(ids, 3), "grid": {"strength": [0.1]}}
        cv = jaxml.cross_validate(linear.Logistic(), X, y, **options)
        auc = metrics.roc_auc(y, jaxml.decision_function(cv.fit, X), sample_weight=w)
        models = cluster.KMeans(3, restarts=1), decomposition.PCA(2)
        means, axes = (jaxml.fit(m, X, sample_weight=w, key=jax.random.key(0)) for m in models)
        return cv.scores, auc, means.centers, means.inertia, axes.components

    placed = place(four(axis), X, y > 0, sample_weight=w, folds=ids)
    program = jax.jit(job).lower(*placed).compile()
    close(program(*placed), job(X, y > 0, w, ids))
    shapes = {
        tuple(map(int, s.split(","))) for s in re.findall(r"f32\[([\d,]+)\]", program.as_text())
    }
    assert (251, 7) in shapes and not [
        s for s in shapes if {1004, 7} <= set(s) or {4, 251, 7} <= set(s)
    ]


def test_eager_clusters_and_metrics():
    X, y, w = problem(203, 4, "binary")
    A, b, v, _ = place(four(AxisType.Explicit), X, y, sample_weight=w)
    model = cluster.KMeans(3, init=X[:3])
    found, expected = jaxml.fit(model, A, sample_weight=v), jaxml.fit(model, X, sample_weight=w)
    close((found.centers, np.asarray(found.labels)[:203]), (expected.centers, expected.labels))
    close(
        metrics.f1(b, found.labels > 0, sample_weight=v),
        metrics.f1(y, expected.labels > 0, sample_weight=w),
    )
    with pytest.raises(ValueError, match="offset"):
        place(four(), X + 1.7e9)


@pytest.mark.parametrize("grid", [GRID, {"strength": [0.1]}], ids=["candidates", "folds"])
def test_a_study_spreads_over_a_mesh(grid):
    X, y, _ = problem()
    found, expected = (
        jaxml.cross_validate(linear.Ridge(), X, y, grid=grid, mesh=m) for m in (four(), None)
    )
    close(*((cv.scores, cv.predictions, cv.fit.coef) for cv in (found, expected)))


def test_two_processes_equal_one():
    example = runpy.run_path(str(EXAMPLE))
    run = subprocess.run([sys.executable, EXAMPLE], capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr[-3000:]
    X, y, ids = map(np.concatenate, zip(example["load"](0), example["load"](1), strict=True))
    cv = jaxml.cross_validate(
        linear.Logistic(), X, y, folds=ids, grid={"strength": example["STRENGTHS"]}
    )
    assert_allclose(np.array(re.search("Means: (.*)", run.stdout)[1].split(), float), cv.mean, 1e-5)
