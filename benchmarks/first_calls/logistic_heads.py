"""Logistic heads for two classes, beside six Newton steps on the rows' Gram matrix."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jaxml
from benchmarks.first_calls._cost import Costs
from benchmarks.first_calls._heads import ROWS, STRENGTH, Step, head_of


def _by_hand(X: Array, y: Array) -> tuple[Array, Array]:
    """Iteratively reweighted ridge, with coef = X.T @ dual."""
    gram = X @ X.T

    def newton(_: int, fit: tuple[Array, Array]) -> tuple[Array, Array]:
        scores = gram @ fit[0] + fit[1]
        p = jax.nn.sigmoid(scores)
        variance = p * (1 - p)
        sides = jnp.stack([scores + (y - p) / variance, jnp.ones(len(X))], axis=1)
        target, ones = jnp.linalg.solve(gram + jnp.diag(len(X) * STRENGTH / variance), sides).T
        intercept = target.sum() / ones.sum()
        return target - intercept * ones, intercept

    dual, intercept = jax.lax.fori_loop(0, 6, newton, (jnp.zeros(len(X)), jnp.zeros(())))
    return dual @ X, intercept


_STEP = Step(
    "logistic",
    lambda scores, y: jax.nn.softplus(scores) - y * scores,
    np.arange(ROWS) % 2 == 0,
    _by_hand,
)


def ours() -> Costs:
    return _STEP.costs(head_of(jaxml.linear.Logistic(STRENGTH, standardize=False)), check=True)


def peer() -> Costs:
    return _STEP.costs(_by_hand)
