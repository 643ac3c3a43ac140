"""What the solvers need to know about a linear model, and the coordinates that they work in."""

import jax.numpy as jnp
from jax import Array

from jaxml._core.arrays import AnyArray, divide
from jaxml._core.data import Data
from jaxml._core.linalg import add_diagonal
from jaxml._core.moments import Moments
from jaxml._core.pytree import frozen, static
from jaxml._core.split import Split
from jaxml.losses import Loss
from jaxml.optimize._optimality import Limits

_HUGE = 1e30  # A penalty this large holds a coefficient at zero, and products with it stay finite.


@frozen
class Objective:
    penalty_factor: AnyArray  # (p,)
    class_weight: AnyArray | None  # (classes,)
    limits: Limits
    loss: Loss = static()
    outputs: int = static()  # scores that one example's loss takes
    has_l1: bool = static()
    intercept: bool = static()
    standardize: bool = static()
    balanced: bool = static()
    unpenalised: int | None = static()  # how many penalty factors are zero, if that is known
    common_scale: bool = static(default=False)  # the columns share a unit: scale all alike

    def row_weights(self, data: Data, split: Split) -> Array:
        """(n,), or (fits, n) where the class weights differ between folds."""
        if not self.balanced:
            by_class = 1 if self.class_weight is None else self.class_weight[data.y]
            return data.weights * by_class
        weights = split.training_weights(data.weights)
        return divide(weights, class_totals(weights, data)[:, data.y])

    def training_weights(self, data: Data, split: Split) -> Array:
        """(fits, n), each row adding up to one."""
        weights = self.row_weights(data, split)
        weights = weights if weights.ndim == 2 else split.training_weights(weights)
        return divide(weights, weights.sum(axis=1, keepdims=True))


def class_totals(weights: Array, data: Data) -> Array:
    """(fits, classes) from weights (fits, n)."""
    members = data.y[None, :] == jnp.arange(len(data.classes or ()))[:, None]
    return jnp.where(members[None], weights[:, None], 0).sum(axis=-1)


@frozen
class Strengths:
    """The multipliers of the two penalties, with a leading axis of candidates."""

    l1: AnyArray
    l2: AnyArray


@frozen
class Scaling:
    """One fold's solver coordinates: scores = ((x - centre) * inverse) . u + level.

    Every column has unit variance in them, whether or not the penalty is standardised.
    """

    centre: Array  # (p,)
    inverse: Array  # (p,) zero for a column that is constant on the training rows
    l1: Array  # (p,) the penalty on |u| at unit strength
    l2: Array  # (p,) the same on u^2 / 2


def weigh(strength: Array, unit: Array) -> Array:
    """A penalty at some strength."""
    return jnp.minimum(strength * unit, _HUGE)


def scaling(objective: Objective, moments: Moments, gain: Array) -> Scaling:
    """From one fold's moments. `gain` is the design's."""
    p = len(gain)
    variance = divide(moments.squares[:p], moments.total)
    about_centre = variance + uncentred(objective, moments)[:p] ** 2
    scale = jnp.sqrt(about_centre.max() if objective.common_scale else about_centre)
    inverse = jnp.where(about_centre == 0, 0, 1 / scale)
    unit = jnp.minimum((jnp.sqrt(variance) if objective.standardize else gain) * inverse, 1e15)
    l1 = jnp.where(inverse == 0, 1, objective.penalty_factor * unit)
    l2 = jnp.where(inverse == 0, 1, weigh(l1, unit))
    return Scaling((moments.mean - uncentred(objective, moments))[:p], inverse, l1, l2)


def uncentred(objective: Objective, moments: Moments) -> Array:
    """The part of the mean that no intercept absorbs."""
    return jnp.zeros_like(moments.mean) if objective.intercept else moments.mean


def normal_equations(objective: Objective, moments: Moments, scale: Scaling) -> tuple[Array, Array]:
    """The Gram matrix (p, p) and the products with y (targets, p), in solver coordinates."""
    p, rest = len(scale.inverse), uncentred(objective, moments)
    products = divide(moments.matrix, moments.total)
    products = products if objective.intercept else products + jnp.outer(rest[:p], rest)
    products *= scale.inverse[:, None]
    dead = (scale.inverse == 0).astype(products.dtype)
    return add_diagonal(products[:, :p] * scale.inverse[None, :], dead), products[:, p:].T
