"""Lloyd's iteration from the same start. The value that is checked is the inertia, in float64."""

from typing import Any

import jax
import numpy as np
from sklearn.metrics import pairwise_distances_argmin_min

import jaxml
from benchmarks.contestants._common import Call, Inputs, sklearn_module, version

VERSION = version
_K, _PASSES = 100, 30


def prepare(inputs: Inputs, option: str) -> Call:
    X, start = inputs["X"], inputs["X"][:_K]
    if option == "jaxml":
        model = jaxml.cluster.KMeans(_K, init=start, max_iter=_PASSES, tol=0)
        return lambda: jax.block_until_ready(jaxml.fit(model, X)).centers
    if option != "faiss":
        peer = sklearn_module(option, "cluster").KMeans(_K, init=start, max_iter=_PASSES, tol=0)
        return lambda: peer.fit(X).cluster_centers_
    import faiss

    def train() -> np.ndarray:
        model = faiss.Kmeans(X.shape[1], _K, niter=_PASSES, max_points_per_centroid=len(X))
        model.train(X, init_centroids=start)
        return model.centroids

    return train


def answer(inputs: Inputs, centres: Any) -> Inputs:
    gaps = pairwise_distances_argmin_min(inputs["X"].astype(float), np.asarray(centres, float))[1]
    return {"values": np.sum(gaps**2), "flops": 2.0 * inputs["X"].size * _K * (_PASSES + 1)}
