"""An expanding window: fit on all the rows so far, and predict the next ten."""

from functools import partial

import jax
import numpy as np

import jaxml
from benchmarks.first_calls._cancer import STRENGTH, X, peer_fit, y
from benchmarks.first_calls._cost import Costs, checked, measure_each

_STEP = 10
_FIRST, *_ENDS = range(300, 560, _STEP)


def _step(end: int) -> jax.Array:
    fit = jaxml.fit(jaxml.linear.Logistic(STRENGTH), X[:end], y[:end])
    return jaxml.predict_proba(fit, X[end : end + _STEP])


def _peer_step(end: int, tol: float = 1e-4) -> np.ndarray:
    return peer_fit(end, tol).predict_proba(X[end : end + _STEP])


def ours() -> Costs:
    jax.block_until_ready(_step(_FIRST))
    probabilities, cost = measure_each(_step, _ENDS)
    expected = np.concatenate([*map(partial(_peer_step, tol=1e-10), _ENDS)])
    return {"window": checked(cost, probabilities, expected)}


def peer() -> Costs:
    _peer_step(_FIRST)
    return {"window": measure_each(_peer_step, _ENDS)[1]}
