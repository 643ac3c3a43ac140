"""A least-squares objective with elastic-net penalties, for a batch of candidates."""

import jax.numpy as jnp
from jax import Array

from jaxml._runtime import epsilon
from jaxml._runtime.linalg import matmul
from jaxml._runtime.pytree import frozen
from jaxml.linear._numerics.certificate import Evidence
from jaxml.linear._numerics.limits import Limits


@frozen
class Quadratic:
    """Expanded about `anchor`, so that rounding in the Gram matrix scales with the step from it."""

    gram: Array  # (..., p, p)
    anchor: Array  # (..., c, p)
    gradient: Array  # (..., c, p) of the loss at the anchor
    error: Array  # (..., c) the mean squared error there
    l1: Array  # (..., c, p)
    l2: Array  # (..., c, p)
    floor: Array  # (..., 1, p) a diagonal that the Gram matrix exceeds
    null: Array | None  # (..., 1) y's root mean square, if nothing here was checked against X

    def evidence(self, u: Array) -> Evidence:
        step = u - self.anchor
        gradient = self.gradient + matmul(step, self.gram)
        error = jnp.maximum(self.error + jnp.sum(step * (self.gradient + gradient), axis=-1), 0)
        ones = jnp.ones_like(error)
        return Evidence(u, gradient, self.l1, self.l2, self.floor, error / 2, error**0.5, ones)

    def measure(self, u: Array, limits: Limits) -> tuple[Array, Array]:
        """The gradient of the loss at u, and the residual."""
        evidence = self.evidence(u)
        # The moments' rounding is the same at every step, so the gradient does not show it.
        doubt = None if self.null is None else epsilon() * (evidence.size + self.null)
        return evidence.gradient, evidence.residual(limits, doubt)


@frozen
class Estimate:
    u: Array
    residual: Array
    iterations: Array
