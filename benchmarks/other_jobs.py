"""Evaluation, unsupervised models and optimisers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.accuracy import Arrays
from benchmarks.datasets import synthetic
from benchmarks.job import beside


def _network() -> Arrays:
    X, y = synthetic(2000, 32, "labels")
    return {"X": X, "y": y, "ids": np.arange(2000) % 5, "rates": np.geomspace(3e-4, 3e-2, 8)}


def _searches() -> Arrays:
    return {"slopes": np.random.default_rng(0).uniform(0.5, 20, 100_000)}


def _data(n: int, p: int, kind: str, **others: Any) -> Callable[[], Arrays]:
    return lambda: dict(zip(("X", "y"), synthetic(n, p, kind), strict=True)) | others


def _scores() -> Arrays:
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1_000_000)
    return {"y": y, "scores": y + rng.normal(size=len(y))}


JOBS = {
    "leave-one-out": beside(
        "leave_one_out",
        "Ridge leave-one-out, 100,000 x 200, 50 strengths",
        _data(100_000, 200, "regression", strengths=np.geomspace(10, 1e-5, 50)),
        "numpy eigh by hand",
        "sklearn RidgeCV",
    ),
    "permutation": beside(
        "permutation",
        "Permutation test, ridge 200 x 500, 5 folds, 1,000 draws",
        _data(200, 500, "regression"),
        "sklearn cross_val_predict",
        "sklearn permutation_test_score",
        null=0.02,  # Each side draws its own shuffles.
    ),
    "nested": beside(
        "nested",
        "Nested logistic, 1,000 x 30 (5 x 5 x 20)",
        _data(1000, 30, "labels", strengths=np.geomspace(1, 1e-5, 20), model="logistic"),
        "sklearn newton-cholesky",
        "sklearn lbfgs",
    ),
    "auc": beside("auc", "ROC AUC, 1,000,000 scores", _scores, "sklearnex", "sklearn"),
    "kmeans": beside(
        "kmeans",
        "k-means, 200,000 x 64, k = 100, 30 passes",
        _data(200_000, 64, "labels"),
        "sklearnex",
        "sklearn",
        "faiss",
        values=1e-4,  # Rounding moves rows between centres, and the runs drift apart.
    ),
    "nearest": beside(
        "nearest",
        "10 neighbours, 5,000 in 100,000 x 64",
        _data(105_000, 64, "labels"),
        "sklearnex",
        "sklearn",
        "faiss",
    ),
    **{
        f"ward-{p}": beside(
            "ward",
            f"Ward linkage, 10,000 x {p}",
            _data(10_000, p, "labels"),
            "fastcluster linkage",
            "fastcluster linkage_vector",
            "scipy",
        )
        for p in (40, 64)
    },
    "pca": beside(
        "pca",
        "PCA, 100,000 x 256, 10 components",
        _data(100_000, 256, "labels"),
        "sklearnex",
        "sklearn",
    ),
    "network": beside(
        "network",
        "Network with Adam, 2,000 x 32, 32 hidden units, 200 steps (5 x 8)",
        _network,
        "vmap",
        "loop",
    ),
    "searches": beside(
        "searches",
        "100,000 scalar searches",
        _searches,
        "find_minimum",
        "minimize_scalar",
        values=1e-3,  # the tolerance that is asked for
    ),
}
