"""Penalties on the coefficients of a linear model."""

import jax.numpy as jnp
from jax import Array

from jaxml._runtime.pytree import frozen

__all__ = ["L1", "Penalty"]


class Penalty:
    """A `frozen` pytree that stands for a convex function of the coefficients, which doubles when
    they do: a norm, with or without a constraint on signs. Pass it to `Linear` as `penalty`.

    Its methods get `coef` (columns, outputs) already multiplied by each column's standard deviation
    and `penalty_factor`. There is one output, unless there are three or more classes.

    >>> isinstance(L1(), Penalty)
    True
    """

    def value(self, coef: Array) -> Array:
        """The penalty at unit strength."""
        raise NotImplementedError

    def prox(self, coef: Array, step: Array) -> Array:
        """The z that minimises step * value(z) + |z - coef|^2 / 2."""
        raise NotImplementedError

    def max_strength(self, gradient: Array) -> Array:
        """The least strength at which zero is optimal, if the loss has this gradient there."""
        raise NotImplementedError


@frozen
class L1(Penalty):
    """The sum of absolute values, which is the default. Its `step` may differ between entries.

    >>> print(L1().prox(jnp.array([-3.0, 0.5]), 1.0))
    [-2.  0.]
    """

    def value(self, coef: Array) -> Array:
        return jnp.abs(coef).sum()

    def prox(self, coef: Array, step: Array) -> Array:
        return coef - jnp.clip(coef, -step, step)

    def max_strength(self, gradient: Array) -> Array:
        return jnp.abs(gradient).max()

    def violation(self, coef: Array, gradient: Array, strength: Array) -> Array:
        """The smallest subgradient of the loss and the penalty together: 0 at the optimum."""
        inside = jnp.clip(-gradient, -strength, strength)
        return gradient + jnp.where(coef == 0, inside, strength * jnp.sign(coef))
