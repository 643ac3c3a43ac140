"""The values that are checked are the distances to the rows that were found, in float64."""

from typing import Any

import jax
import numpy as np

import jaxml
from benchmarks.contestants._common import Call, Inputs, sklearn_module, version

VERSION = version


def prepare(inputs: Inputs, option: str) -> Call:
    queries, X = np.split(inputs["X"], [5000])
    if option == "jaxml":
        return lambda: jax.block_until_ready(jaxml.neighbors.nearest(queries, X, 10))
    if option != "faiss":
        peer = sklearn_module(option, "neighbors").NearestNeighbors(
            n_neighbors=10, algorithm="brute"
        )
        return lambda: peer.fit(X).kneighbors(queries)
    import faiss

    return lambda: faiss.knn(queries, X, 10)


def answer(inputs: Inputs, found: Any) -> Inputs:
    queries, X = np.split(inputs["X"].astype(float), [5000])
    gaps = np.linalg.norm(X[np.asarray(found[1])] - queries[:, None], axis=2)
    return {"values": gaps, "flops": 2.0 * len(queries) * X.size}
