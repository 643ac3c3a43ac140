"""When a solver stops, and what rounding allows it."""

import numpy as np
from jax import Array

from jaxml._runtime import AnyArray, epsilon, float_dtype, xp
from jaxml._runtime.pytree import evolve, frozen, static
from jaxml.penalties import L1


@frozen
class Limits:
    tol: AnyArray
    max_iter: AnyArray
    noise: AnyArray = 0.0  # the most that rounding X has left of a null direction of its columns
    blur: AnyArray = 0.0  # the correlation of a column with the residuals that this leaves open
    final: bool = static(default=True)  # Otherwise float64 takes over, so give up early.

    @classmethod
    def on_rows(cls, tol: float | None, max_iter: int, n: int) -> "Limits":
        """For `n` rows of X in JAX's precision."""
        numbers = tol or default_tol(), 2 * epsilon(), 2 * epsilon() / n**0.5
        tol, noise, blur = map(float_dtype().type, numbers)
        return cls(tol, np.int32(min(max_iter, 1 << 30)), noise, blur)

    def with_margin(self) -> "Limits":
        """For a solver on some columns, so that the check on all agrees with its own."""
        return evolve(self, tol=self.tol * 0.7)

    def abandon(self, start: AnyArray, residual: AnyArray) -> AnyArray:
        """The next `start` on a path, or NaN once it is clear that float64 will solve it all again.
        No solver takes a step from there."""
        if self.final:
            return start
        return xp.where((residual <= self.tol).all(), start, np.nan)


def default_tol() -> float:
    return 1e-5 if float_dtype() == np.float32 else 1e-9


def steepest(u: Array, gradient: Array, l1: Array | None) -> Array:
    """The smallest subgradient of a smooth function plus sum(l1 * |u|)."""
    if l1 is None:
        return gradient
    return L1().violation(u, gradient, l1)
