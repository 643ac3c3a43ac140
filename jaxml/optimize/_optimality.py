"""The measure on which every solver of penalised problems stops."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml._core.arrays import AnyArray, divide, float_dtype
from jaxml._core.pytree import frozen


@frozen
class Limits:
    tol: AnyArray
    max_iter: AnyArray

    def with_margin(self) -> "Limits":
        """For a solver on some columns, so that the check on all agrees with its own."""
        return Limits(self.tol * 0.7, self.max_iter)


def epsilon() -> float:
    return float(np.finfo(float_dtype()).eps)


def root_noise(n: int, p: int) -> float:
    """The share of its norm that rounding leaves in the QR factor of an (n, p) matrix."""
    return epsilon() * (10 + (p + n / 1000) ** 0.5)


def default_tol() -> float:
    return 1e-5 if float_dtype() == np.float32 else 1e-9


def steepest(u: Array, gradient: Array, l1: Array | None) -> Array:
    """The smallest subgradient of a smooth function plus sum(l1 * |u|)."""
    if l1 is None:
        return gradient
    return gradient + jnp.where(u == 0, jnp.clip(-gradient, -l1, l1), l1 * jnp.sign(u))


def yardstick(spread: Array, curvature: Array | float, u: Array) -> Array:
    """What a subgradient is measured against, for problems along the leading axes of `spread`.

    With columns of unit variance, a gradient over the root mean square `spread` of the loss's
    derivative is the correlation of a column with the residuals, which has no units. The second
    term is what rounding u leaves of the gradient, and matters only when the fit is nearly exact.
    """
    size = jnp.sqrt(jnp.sum(u**2, axis=tuple(range(spread.ndim, u.ndim))))
    return spread + 4 * epsilon() / default_tol() * curvature * size


def residual(subgradient: Array, yardstick: Array) -> Array:
    largest = jnp.abs(subgradient).max(axis=tuple(range(yardstick.ndim, subgradient.ndim)))
    return jnp.where(largest == 0, 0, divide(largest, yardstick, jnp.inf))
