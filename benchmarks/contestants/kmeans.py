"""Lloyd's iteration from the same start. The loss is the inertia, in float64."""

import warnings
from typing import Any

import jax
import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin_min

import jaxml
from benchmarks.contestants._common import Call, Inputs, version

VERSION = version
_K, _PASSES = 100, 30


def prepare(inputs: Inputs, option: str) -> Call:
    X, start = inputs["X"], inputs["X"][:_K]
    warnings.simplefilter("ignore")  # The passes run out before anyone converges.
    if option == "jaxml":
        model = jaxml.cluster.KMeans(_K, init=start, max_iter=_PASSES, tol=0)
        return lambda: jax.block_until_ready(jaxml.fit(model, X)).centers
    if option == "sklearn":
        return lambda: KMeans(_K, init=start, max_iter=_PASSES, tol=0).fit(X).cluster_centers_
    import faiss

    def train() -> np.ndarray:
        model = faiss.Kmeans(X.shape[1], _K, niter=_PASSES, max_points_per_centroid=len(X))
        model.train(X, init_centroids=start)
        return model.centroids

    return train


def answer(inputs: Inputs, centres: Any) -> Inputs:
    gaps = pairwise_distances_argmin_min(inputs["X"].astype(float), np.asarray(centres, float))[1]
    return {"loss": np.sum(gaps**2), "flops": 2.0 * inputs["X"].size * _K * (_PASSES + 1)}
