"""A least-squares objective with elastic-net penalties, for a batch of candidates."""

import jax.numpy as jnp
from jax import Array

from jaxml._core.linalg import matmul
from jaxml._core.pytree import frozen
from jaxml.optimize import _optimality


@frozen
class Quadratic:
    """Expanded about `anchor`, so that rounding in the Gram matrix scales with the step from it."""

    gram: Array  # (..., p, p)
    anchor: Array  # (..., c, p)
    gradient: Array  # (..., c, p) of the loss at the anchor
    error: Array  # (..., c) the mean squared error there
    l1: Array  # (..., c, p)
    l2: Array  # (..., c, p)

    def measure(self, u: Array) -> tuple[Array, Array, Array]:
        """The gradient of the loss at u, the yardstick and the optimality residual."""
        step = u - self.anchor
        gradient = self.gradient + matmul(step, self.gram)
        error = self.error + jnp.sum(step * (self.gradient + gradient), axis=-1)
        yardstick = _optimality.yardstick(jnp.sqrt(jnp.maximum(error, 0)), 1.0, u)
        steepest = _optimality.steepest(u, gradient + self.l2 * u, self.l1)
        return gradient, yardstick, _optimality.residual(steepest, yardstick)


@frozen
class Estimate:
    u: Array
    residual: Array
    iterations: Array
