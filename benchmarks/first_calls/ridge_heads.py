"""Ridge heads for five classes, beside a solve on the rows' Gram matrix."""

import jax.numpy as jnp
import numpy as np
from jax import Array

import jaxml
from benchmarks.first_calls._cost import Costs
from benchmarks.first_calls._heads import ROWS, STRENGTH, Step, head_of


def _by_hand(X: Array, y: Array) -> tuple[Array, Array]:
    Z, level = X - X.mean(axis=0), y.mean(axis=0)
    gram = Z @ Z.T + len(X) * STRENGTH * jnp.eye(len(X))
    coef = Z.T @ jnp.linalg.solve(gram, y - level)
    return coef, level - X.mean(axis=0) @ coef


_STEP = Step("ridge", lambda scores, y: (scores - y) ** 2, np.eye(5)[np.arange(ROWS) % 5], _by_hand)


def ours() -> Costs:
    return _STEP.costs(head_of(jaxml.linear.Ridge(STRENGTH, standardize=False)), check=True)


def peer() -> Costs:
    return _STEP.costs(_by_hand)
