"""Predict one row at a time from a fresh fit. The first prediction counts too."""

import jax

import jaxml
from benchmarks.first_calls._cancer import STRENGTH, X, peer_fit, y
from benchmarks.first_calls._cost import Costs, checked, measure_each

_SEEN = 369
_ROWS = X[_SEEN:, None]


def ours() -> Costs:
    fit = jax.block_until_ready(jaxml.fit(jaxml.linear.Logistic(STRENGTH), X[:_SEEN], y[:_SEEN]))
    labels, cost = measure_each(lambda row: jaxml.predict(fit, row), _ROWS)
    return {"stream": checked(cost, labels, peer_fit(_SEEN, 1e-10).predict(X[_SEEN:]))}


def peer() -> Costs:
    return {"stream": measure_each(peer_fit(_SEEN).predict, _ROWS)[1]}
