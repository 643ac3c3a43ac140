"""The README's study under `jit`."""

import jax

import jaxml
from benchmarks.first_calls._cancer import X, checked_study, y
from benchmarks.first_calls._cost import Costs, measure


def ours() -> Costs:
    study = jax.jit(lambda X, y: jaxml.cross_validate(jaxml.linear.Logistic(), X, y))
    cv, cost = measure(lambda: study(X, y == 1))
    return {"jitted": checked_study(cost, cv, X, y)}
