"""Eager, jitted and first calls beside scikit-learn or SciPy, on shapes that nothing was tuned on.

X is float64 with correlated, badly scaled columns and a prime number of rows. Pass words to run
only the cases whose titles hold them.
"""

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
import pandas as pd
import scipy.cluster.hierarchy
import scipy.stats
from sklearn import cluster, decomposition, linear_model, metrics, model_selection, neighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jaxml
from jaxml import linear

Case = tuple[str, Callable[..., Any], Callable[..., Any], tuple[Any, ...], bool]
KEY = jax.random.key(0)


def _seconds(call: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[float, float]:
    """The first call and the quickest."""
    seconds: list[float] = []
    while len(seconds) < 2 or sum(seconds[1:]) < 0.1:
        start = time.perf_counter()
        jax.block_until_ready(call(*arguments))
        seconds.append(time.perf_counter() - start)
    return seconds[0], min(seconds)


def _scaled(model: Any) -> Callable[..., Any]:
    return make_pipeline(StandardScaler(), model).fit


def _fit(model: Any) -> Callable[..., Any]:
    return lambda *data: jaxml.fit(model, *data, key=KEY)


def _wide(call: Callable[..., Any]) -> Callable[..., Any]:
    def run(*arguments: Any) -> Any:
        with jax.enable_x64():
            return call(*arguments)

    return run


def cases(n: int, p: int) -> Iterator[Case]:
    """A title, our call, the peer's, their arguments, and whether to jit ours too."""
    rng = np.random.default_rng(n)
    Z = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    X, y = Z * 10 ** rng.uniform(-2, 3, p) + 50, Z[:, :5].sum(axis=1) + 3 * rng.normal(size=n)
    rare, few = y > np.quantile(y, 0.97), slice(min(n, 5003))
    many = (
        np.argsort(np.argsort(y[few])) % 100
        if n < 1000
        else (Z[few, :20] @ rng.normal(size=(20, 100)) + rng.gumbel(size=(5003, 100))).argmax(
            axis=1
        )
    )
    frame, scores = pd.DataFrame(X).add_prefix("c"), y + rng.normal(size=n)
    peer_logistic = _scaled(linear_model.LogisticRegression(C=1e3 / n))
    yield (
        "least squares",
        _fit(linear.LeastSquares()),
        linear_model.LinearRegression().fit,
        (X, y),
        False,
    )
    yield "ridge", _fit(linear.Ridge(0.1)), _scaled(linear_model.Ridge(0.1 * n)), (X, y), True
    yield (
        "lasso, DataFrame",
        _fit(linear.Lasso(0.01)),
        _scaled(linear_model.Lasso(0.01)),
        (frame, y),
        False,
    )
    yield "logistic, rare class", _fit(linear.Logistic(1e-3)), peer_logistic, (X, rare), True
    yield "logistic, x64", _wide(_fit(linear.Logistic(1e-3))), peer_logistic, (X, rare), False
    yield (
        "100 classes",
        _fit(linear.Logistic(1e-3)),
        _scaled(linear_model.LogisticRegression(C=1e3 / len(many))),
        (X[few], many),
        False,
    )
    ours, theirs = jaxml.fit(linear.Logistic(1e-3), X, rare), peer_logistic(X, rare)
    yield "predict_proba", lambda X: jaxml.predict_proba(ours, X), theirs.predict_proba, (X,), True
    yield (
        "Standardize",
        lambda X: jaxml.transform(jaxml.fit(jaxml.preprocessing.Standardize(), X), X),
        StandardScaler().fit_transform,
        (X,),
        True,
    )
    yield "PCA", _fit(jaxml.decomposition.PCA(5)), decomposition.PCA(5).fit, (X,), True
    yield (
        "k-means",
        _fit(jaxml.cluster.KMeans(7)),
        cluster.KMeans(7, n_init=4, random_state=0).fit,
        (X,),
        False,
    )
    yield (
        "normal",
        lambda X: jaxml.density.log_density(jaxml.fit(jaxml.density.Normal(), X), X),
        lambda X: scipy.stats.multivariate_normal(X.mean(axis=0), np.cov(X.T), True).logpdf(X),
        (X,),
        False,
    )
    yield (
        "average linkage",
        lambda X: jaxml.cluster.linkage(X, "average"),
        lambda X: scipy.cluster.hierarchy.linkage(X, "average"),
        (X[few],),
        False,
    )
    search = model_selection.GridSearchCV(
        neighbors.KNeighborsClassifier(), {"n_neighbors": [1, 5, 25]}
    )
    yield (
        "KNN, 3 values of k",
        lambda X, y: jaxml.cross_validate(jaxml.neighbors.KNN(), X, y, grid={"k": [1, 5, 25]}),
        search.fit,
        (Z[few], y[few] > 0),
        False,
    )
    yield "f1", jaxml.metrics.f1, metrics.f1_score, (rare, scores > 5), True
    yield (
        "average precision",
        jaxml.metrics.average_precision,
        metrics.average_precision_score,
        (rare, scores),
        True,
    )


def main(words: list[str]) -> None:
    warnings.simplefilter("ignore")
    print("| Call | Size | Peer | Eager | Ratio | Jitted | First |\n|---|---|--:|--:|--:|--:|--:|")
    for size in ((211, 13), (100_003, 61)):
        for title, ours, theirs, arguments, jit in cases(*size):
            if words and not any(word in title for word in words):
                continue
            first, eager = _seconds(ours, arguments)
            jitted = f"{_seconds(jax.jit(ours), arguments)[1] * 1e3:.3g}" if jit else ""
            peer = _seconds(theirs, arguments)[1]
            time.sleep(0.2)  # Its threads go on spinning.
            shape = " x ".join(f"{length:,}" for length in arguments[0].shape)
            times = f"{peer * 1e3:.3g} | {eager * 1e3:.3g} | {peer / eager:.2g}x | {jitted}"
            print(f"| {title} | {shape} | {times} | {first * 1e3:,.0f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
