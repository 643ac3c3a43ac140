"""Clusters, neighbours and densities."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import faiss
import fastcluster
import numpy as np
from scipy import spatial, stats
from scipy.cluster import hierarchy
from sklearn.cluster import KMeans
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

import jaxml
from benchmarks.calls._case import KEY, Case, fit, sample
from jaxml import cluster, density, neighbors


def _searches(points: np.ndarray, queries: np.ndarray) -> Case:
    peers = {
        "sklearn": lambda X, Q: NearestNeighbors(n_neighbors=7).fit(X).kneighbors(Q),
        "faiss": lambda X, Q: faiss.knn(Q, X, 7),
    }
    if points.shape[1] < 10:
        peers["scipy"] = lambda X, Q: spatial.KDTree(X).query(Q, 7, workers=-1)
    return Case("nearest", (points, queries), lambda X, Q: neighbors.nearest(Q, X, 7), peers)


def _knn(X: np.ndarray, y: np.ndarray, new: np.ndarray) -> Any:
    return jaxml.predict(jaxml.fit(neighbors.KNN(), X, y), new)


def _log_density(X: np.ndarray) -> Any:
    return density.log_density(jaxml.fit(density.Normal(), X), X)


def cases(large: bool) -> Iterator[Case]:
    Z, X, y, _ = sample(100_003, 61) if large else sample(211, 13)
    few, new = X[:5003], Z[:5003] * 1.01
    peers = {"sklearn": KMeans(7, n_init=4, random_state=0).fit}
    yield Case("k-means", (X,), fit(cluster.KMeans(7)), peers)
    for method in ("single", "average", "ward"):
        peers = {
            "scipy": partial(hierarchy.linkage, method=method),
            "fastcluster": partial(fastcluster.linkage, method=method),
        }
        yield Case(f"{method} linkage", (few,), partial(cluster.linkage, method=method), peers)
    peers = {"scipy": lambda tree: hierarchy.fcluster(tree, 7, "maxclust")}
    yield Case("cut", (fastcluster.linkage(few, "ward"),), partial(cluster.cut, k=7), peers)
    yield _searches(Z, new)
    yield _searches(Z[:, :3].copy(), Z[:20_011, :3] * 1.01)
    peers = {"sklearn": lambda X, y, new: KNeighborsClassifier().fit(X, y).predict(new)}
    yield Case("KNN", (Z, y > 0, new), _knn, peers)
    peers = {"scipy": lambda X: stats.multivariate_normal(X.mean(0), np.cov(X.T), True).logpdf(X)}
    yield Case("normal density", (X,), _log_density, peers)
    ours, theirs = jaxml.fit(density.Normal(), Z), stats.multivariate_normal(Z.mean(0), np.cov(Z.T))
    peers = {"scipy": lambda Z: theirs.rvs(len(Z))}
    yield Case("normal sample", (Z,), lambda Z: density.sample(ours, len(Z), key=KEY), peers)
