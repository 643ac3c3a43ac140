"""Jobs whose contestants report the loss that they reached."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.datasets import synthetic

Arrays = dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class LossJob:
    title: str
    inputs: Callable[[], Arrays]
    ours: str
    peers: tuple[str, ...]

    def excess(self, inputs: Arrays, ours: Arrays, peer: Arrays) -> float:
        return float(np.max(ours["loss"] / peer["loss"]) - 1)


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


def beside(module: str, title: str, inputs: Callable[[], Arrays], *peers: str) -> LossJob:
    """For a module whose options are jaxml and the packages of its peers."""
    return LossJob(title, inputs, f"{module}:jaxml", tuple(f"{module}:{peer}" for peer in peers))


JOBS = {
    "leave-one-out": beside(
        "leave_one_out",
        "Ridge leave-one-out, 100,000 x 200, 50 strengths",
        _data(100_000, 200, "regression", strengths=np.geomspace(10, 1e-5, 50)),
        "sklearn",
    ),
    "permutation": beside(
        "permutation",
        "Permutation test, ridge 200 x 500, 5 folds, 1,000 draws",
        _data(200, 500, "regression"),
        "sklearn",
    ),
    "nested": beside(
        "nested",
        "Nested logistic, 1,000 x 30 (5 x 5 x 20)",
        _data(1000, 30, "labels", strengths=np.geomspace(1, 1e-5, 20)),
        "sklearn",
    ),
    "auc": beside("auc", "ROC AUC, 1,000,000 scores", _scores, "sklearn"),
    "kmeans": beside(
        "kmeans",
        "k-means, 200,000 x 64, k = 100, 30 passes",
        _data(200_000, 64, "labels"),
        "sklearn",
        "faiss",
    ),
    "nearest": beside(
        "nearest",
        "10 neighbours, 5,000 in 100,000 x 64",
        _data(105_000, 64, "labels"),
        "sklearn",
        "faiss",
    ),
    "ward": beside(
        "ward", "Ward linkage, 10,000 x 32", _data(10_000, 32, "labels"), "fastcluster", "scipy"
    ),
    "pca": beside(
        "pca", "PCA, 100,000 x 256, 10 components", _data(100_000, 256, "labels"), "sklearn"
    ),
    "network": LossJob(
        "Network with Adam, 2,000 x 32, 32 hidden units, 200 steps (5 x 8)",
        _network,
        "network:jaxml",
        ("network:loop", "network:vmap"),
    ),
    "searches": LossJob(
        "100,000 scalar searches",
        _searches,
        "searches:jaxml",
        ("searches:minimize_scalar", "searches:find_minimum"),
    ),
}
