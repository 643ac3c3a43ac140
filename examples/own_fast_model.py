"""A model with a fast route: nearest shrunken centroids (Tibshirani and others, 2002).

`fit` and `scores` alone would make it work everywhere. With `search`, each fold finds its class
means once, and every threshold shares them.
"""

import jax
import jax.numpy as jnp
from sklearn.datasets import load_digits

import jaxml
from jaxml import extend, losses


@extend.frozen
class CentroidsFit(extend.Fit):
    mean: jax.Array  # (p,)
    offsets: jax.Array  # (classes, p) from it to each class

    def scores(self, X: jax.Array) -> jax.Array:
        return (X - self.mean[None]) @ self.offsets.T - jnp.sum(self.offsets**2, axis=1)[None] / 2


def centroids(data: extend.Data, weights: jax.Array) -> CentroidsFit:
    members = jax.nn.one_hot(data.y, len(data.classes), axis=0) * weights[None]
    mean = weights @ data.X / weights.sum()
    sizes = jnp.maximum(members.sum(axis=1, keepdims=True), 1e-30)
    return CentroidsFit(mean, members @ data.X / sizes - mean[None])


def shrunk(fit: CentroidsFit, threshold: jax.Array) -> CentroidsFit:
    return CentroidsFit(fit.mean, fit.offsets - jnp.clip(fit.offsets, -threshold, threshold))


@extend.frozen
class Centroids(extend.Model):
    threshold: float = 0.5
    loss = losses.softmax_cross_entropy
    simplifies = "threshold"

    def fit(self, data: extend.Data, key: jax.Array | None) -> CentroidsFit:
        return shrunk(centroids(data, data.weights), self.threshold)

    def search(self, data: extend.Data, axes: extend.Grid, key: jax.Array | None) -> extend.Search:
        return CentroidsSearch(data, extend.product(axes), self.threshold)


@extend.frozen
class CentroidsSearch(extend.Search):
    data: extend.Data
    candidates: extend.Grid
    threshold: float  # for a grid that has none

    def solve(self, split: extend.Split, candidates: extend.Grid) -> extend.Batch:
        thresholds = candidates.get("threshold", jnp.array([self.threshold]))
        fits = solve_all(self.data, split.training_weights(self.data.weights), thresholds)
        return extend.Stacked.of(fits, self.data, split)


@jax.jit
def solve_all(data: extend.Data, weights: jax.Array, thresholds: jax.Array) -> CentroidsFit:
    def one_fold(weights: jax.Array) -> CentroidsFit:
        return jax.vmap(shrunk, (None, 0))(centroids(data, weights), thresholds)

    return jax.vmap(one_fold)(weights)


X, y = load_digits(return_X_y=True)
extend.check_model(Centroids(), X[:300], y[:300])
grid = {"threshold": jnp.linspace(0, 5, 21)}
cv = jaxml.cross_validate(Centroids(), X, y, grid=grid, metric="accuracy")
print(cv)
