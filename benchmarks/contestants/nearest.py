"""The loss is each query's total distance to the rows that were found, in float64."""

from typing import Any

import jax
import numpy as np
from sklearn.neighbors import NearestNeighbors

import jaxml
from benchmarks.contestants._common import Call, Inputs, version

VERSION = version


def prepare(inputs: Inputs, option: str) -> Call:
    queries, X = np.split(inputs["X"], [5000])
    if option == "jaxml":
        return lambda: jax.block_until_ready(jaxml.neighbors.nearest(queries, X, 10))
    if option == "sklearn":
        return lambda: NearestNeighbors(n_neighbors=10).fit(X).kneighbors(queries)
    import faiss

    return lambda: faiss.knn(queries, X, 10)


def answer(inputs: Inputs, found: Any) -> Inputs:
    queries, X = np.split(inputs["X"].astype(float), [5000])
    gaps = np.linalg.norm(X[np.asarray(found[1])] - queries[:, None], axis=2)
    return {"loss": gaps.sum(axis=1), "flops": 2.0 * len(queries) * X.size}
