"""One linear fit, with no grid."""

from collections.abc import Iterator
from typing import Any

import celer
import glum
import jax
import numpy as np
import pandas as pd
import skglm
from sklearn import linear_model as lm
from sklearn.svm import LinearSVC

import jaxml
from benchmarks.calls._case import Call, Case, classes, fit, sample, scaled, words
from jaxml import linear, losses


def _in_x64(call: Call) -> Call:
    def run(*arguments: Any) -> Any:
        with jax.enable_x64():
            return call(*arguments)

    return run


def _scaled(**peers: Any) -> dict[str, Call]:
    return {name: scaled(peer).fit for name, peer in peers.items()}


def _lassos(strength: float) -> dict[str, Any]:
    return {
        "sklearn": lm.Lasso(strength),
        "celer": celer.Lasso(strength),
        "skglm": skglm.Lasso(strength),
    }


def _glm(family: str, strength: float, l1_ratio: float = 0) -> Any:
    return glum.GeneralizedLinearRegressor(family=family, alpha=strength, l1_ratio=l1_ratio)


def _tall(n: int, p: int) -> Iterator[Case]:
    Z, X, y, rare = sample(n, p)
    frame, counts = pd.DataFrame(X).add_prefix("c"), np.random.default_rng(0).poisson(2 ** (y / 9))
    yield Case(
        "least squares", (X, y), fit(linear.LeastSquares()), {"sklearn": lm.LinearRegression().fit}
    )
    yield Case("ridge", (X, y), fit(linear.Ridge(0.1)), _scaled(sklearn=lm.Ridge(0.1 * n)))
    yield Case(
        "lasso, DataFrame", (frame, y), fit(linear.Lasso(0.01)), _scaled(**_lassos(0.01)), False
    )
    peers = _scaled(sklearn=lm.LogisticRegression(C=1e3 / n), glum=_glm("binomial", 1e-3))
    yield Case("logistic, rare class", (X, rare), fit(linear.Logistic(1e-3)), peers)
    yield Case("logistic, x64", (X, rare), _in_x64(fit(linear.Logistic(1e-3))), peers, False)
    peers = _scaled(sklearn=lm.LogisticRegression(C=np.inf), glum=_glm("binomial", 0))
    yield Case("logistic, no penalty", (X, y > 0), fit(linear.Logistic(0)), peers)
    peers = _scaled(glum=_glm("binomial", 1e-3, 1), skglm=skglm.SparseLogisticRegression(1e-3))
    yield Case("L1 logistic", (X, y > 0), fit(linear.Logistic(1e-3, 1)), peers)
    peers = _scaled(sklearn=lm.PoissonRegressor(alpha=1e-3), glum=_glm("poisson", 1e-3))
    yield Case("Poisson", (X, counts), fit(linear.Linear(losses.poisson, 1e-3)), peers)
    peers = _scaled(sklearn=LinearSVC(C=1e3 / n))
    yield Case("squared hinge", (X, y > 0), fit(linear.Linear(losses.squared_hinge, 1e-3)), peers)
    few = min(n, 5003)
    peers = _scaled(sklearn=lm.LogisticRegression(C=1e3 / few))
    model = linear.Logistic(1e-3, classes=range(100))
    yield Case("100 classes", (X[:few], classes(Z[:few], 100)), fit(model), peers)
    ours, theirs = (
        jaxml.fit(linear.Logistic(1e-3), X, rare),
        scaled(lm.LogisticRegression()).fit(X, rare),
    )
    for name in ("predict", "predict_proba"):
        call = jax.tree_util.Partial(getattr(jaxml, name), ours)
        yield Case(name, (X,), call, {"sklearn": getattr(theirs, name)})


def _wide(n: int, p: int) -> Iterator[Case]:
    _, X, y, _ = sample(n, p)
    yield Case("wide ridge", (X, y), fit(linear.Ridge(1)), _scaled(sklearn=lm.Ridge(n)))
    yield Case("wide lasso", (X, y), fit(linear.Lasso(0.1)), _scaled(**_lassos(0.1)))
    peers = _scaled(sklearn=lm.LogisticRegression(C=10 / n))
    yield Case("wide logistic", (X, y > 0), fit(linear.Logistic(0.1)), peers)
    peers = _scaled(skglm=skglm.SparseLogisticRegression(0.02))
    yield Case("wide L1 logistic", (X, y > 0), fit(linear.Logistic(0.02, 1)), peers)


def _sparse(n: int, p: int) -> Iterator[Case]:
    X, y = words(n, p)
    peers = {"sklearn": lm.Ridge(1e-3 * n).fit}
    yield Case("sparse ridge", (X, y), fit(linear.Ridge(1e-3)), peers, False)
    peers = {name: peer.fit for name, peer in _lassos(1e-3).items()}
    yield Case("sparse lasso", (X, y), fit(linear.Lasso(1e-3)), peers, False)
    peers = {"sklearn": lm.LogisticRegression(C=1e4 / n, max_iter=1000).fit}
    yield Case("sparse logistic", (X, y > np.median(y)), fit(linear.Logistic(1e-4)), peers, False)


def cases(large: bool) -> Iterator[Case]:
    yield from _tall(100_003, 61) if large else _tall(211, 13)
    yield from _wide(1009, 20_011) if large else _wide(53, 307)
    yield from _sparse(50_021, 100_003) if large else _sparse(211, 1009)
