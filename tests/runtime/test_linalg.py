"""Programs lowered for GPU and TPU multiply at full precision, and call nothing back."""

import re

import jax
import numpy as np
import optax
import pytest
from helpers import _on_cpu  # noqa: F401
from jax.experimental.sparse import BCOO

import jaxml
from jaxml import cluster, decomposition, density, folds, linear, metrics, neighbors, text
from jaxml._runtime import blocks
from jaxml.preprocessing import Standardize


def study(model, **options):
    return lambda X, y, key: jaxml.cross_validate(model, X, y, key=key, **options)


def fitted(model, use):
    return lambda X, y, key: use(jaxml.fit(model, X, key=key), X)


def sparse(function):
    return lambda X, y, key: function(BCOO.fromdense(X, nse=500), y, key)


def every_metric(X, y, key):
    score, found = X[:, 0], []
    for name in set(filter(str.islower, metrics.__all__)) - {"log_loss"}:
        of_labels = getattr(getattr(metrics, name), "needs", name) in ("labels", "confusion_matrix")
        found.append(getattr(metrics, name)(y, score > 0 if of_labels else score))
    return found, metrics.log_loss(y, scores=score)


def optimisers(X, y, key):
    def loss(w):
        return jaxml.losses.logistic((X * w[None]).sum(axis=1), y).mean()

    search = jaxml.optimize.golden_section(lambda t: loss(t * X[0]), 0, 1)
    return (
        search,
        jaxml.optimize.gradient_descent(loss, X[0]),
        jaxml.optimize.minimize(loss, X[0], optax.sgd(0.1)),
    )


NETWORK = jaxml.Trained(
    lambda key, X: X[0],
    lambda w, X: (X * w[None]).sum(axis=1),
    jaxml.losses.logistic,
    optax.sgd(0.1),
    3,
)
PROGRAMS = {
    "logistic": (8, study(linear.Logistic(l1_ratio=0.5), metric="roc_auc")),
    "lasso": (8, study(linear.Lasso())),
    "wide ridge": (300, study(linear.Ridge())),
    "wide lasso": (300, study(linear.Lasso(0.1))),
    "gradient": (8, jax.grad(lambda *a: study(linear.Logistic(0.1))(*a).mean[0])),
    "leave-one-out": (
        8,
        study(linear.Ridge(1.0, standardize=False), folds=folds.leave_one_out(40)),
    ),
    "approximate": (
        8,
        study(linear.Logistic(1.0), folds=folds.leave_one_out(40), approximate=True),
    ),
    "text": (600, sparse(study(jaxml.Pipeline(text.TfIdf(), linear.Logistic(0.1))))),
    "sparse lasso": (600, sparse(study(linear.Lasso(0.1)))),
    "trained": (8, study(jaxml.Pipeline(Standardize(), jaxml.preprocessing.Polynomial(), NETWORK))),
    "knn": (8, study(neighbors.KNN(), grid={"k": [1, 3]})),
    "k-means": (8, fitted(cluster.KMeans(3), jaxml.predict)),
    "pca": (8, fitted(decomposition.PCA(2), jaxml.transform)),
    "randomised pca": (8, fitted(decomposition.PCA(2, solver="randomized"), jaxml.transform)),
    "normal": (8, fitted(density.Normal(), density.log_density)),
    "linkage": (
        8,
        lambda X, y, key: [cluster.cut(cluster.linkage(X, m), 2) for m in ("ward", "average")],
    ),
    "metrics": (8, every_metric),
    "optimisers": (8, optimisers),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_lowering_for_accelerators(name, monkeypatch):
    monkeypatch.setattr(blocks, "on_cpu", lambda: False)
    jax.clear_caches()
    columns, function = PROGRAMS[name]
    arguments = np.zeros((40, columns)), np.zeros(40, bool), jax.random.key(0)
    with (
        jax.numpy_dtype_promotion("strict"),
        jax.numpy_rank_promotion("raise"),
        jax.checking_leaks(),
    ):
        traced = jax.jit(function).trace(*arguments)
    for platform in ("cuda", "tpu"):
        program = traced.lower(lowering_platforms=(platform,)).as_text()
        products = re.findall(r".*stablehlo\.(?:dot_general|convolution).*", program)
        assert not [line for line in products if "precision = [HIGHEST, HIGHEST]" not in line]
        assert "callback" not in program and (platform == "cuda" or "f64>" not in program)
    jax.clear_caches()
