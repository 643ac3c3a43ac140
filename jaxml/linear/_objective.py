"""What the solvers need to know about a linear model, and the coordinates that they work in."""

from typing import Any

import numpy as np
from jax import Array

from jaxml._inputs.data import Data
from jaxml._operators.moments import Moments
from jaxml._operators.split import Split
from jaxml._runtime import AnyArray, divide, loop, readable, xp
from jaxml._runtime.linalg import add_diagonal, matmul
from jaxml._runtime.primitives import totals
from jaxml._runtime.pytree import evolve, frozen, static
from jaxml.linear._numerics.limits import Limits
from jaxml.losses import Loss
from jaxml.optimize._optax import Current

_HUGE = 1e30  # A penalty this large holds a coefficient at zero, and products with it stay finite.


@frozen
class Start:
    """Where a solver begins: scores = design @ slopes.T + level."""

    slopes: AnyArray  # (outputs or targets, p)
    level: AnyArray  # (outputs or targets,)

    def unknowns(self, scale: "Scaling") -> AnyArray:
        """(fits, 1, outputs or targets, p + 1), in solver coordinates."""
        slopes, level, scale = readable((self.slopes, self.level, scale))
        level = level[None] + matmul(scale.centre, slopes.T)
        u = divide(slopes[None], scale.inverse[:, None])
        return xp.concatenate([u, level[..., None]], axis=2)[:, None]


@frozen
class Objective:
    penalty_factor: AnyArray  # (p,)
    class_weight: AnyArray | None  # (classes,)
    limits: Limits
    loss: Loss  # as `Loss.current` gives it
    outputs: int = static()  # scores that one example's loss takes
    has_l1: bool = static()
    intercept: bool = static()
    standardize: bool = static()
    balanced: bool = static()
    unpenalised: int | None = static()  # how many penalty factors are zero, if that is known
    solver: Current | str | None = static()  # the user's optimiser, or "gradient_descent"
    factored: bool = static()  # ridge slopes may stay as `Factors`, which have no derivative
    penalty: Any = None  # the user's, as a `CurrentPenalty`, in place of the L1 term
    start: Start | None = None
    common_scale: bool = static(default=False)  # the columns share a unit: scale all alike

    def row_weights(self, data: Data, split: Split) -> Array:
        """(n,), or (fits, n) where the class weights differ between folds."""
        if not self.balanced:
            by_class = 1 if self.class_weight is None else loop.take(self.class_weight, data.y)
            return data.weights * by_class
        weights = split.training_weights(data.weights)
        return divide(weights, totals(data.y, weights, len(data.classes or ()))[:, data.y])

    def training_weights(self, data: Data, split: Split) -> Array:
        """(fits, n), each row adding up to one."""
        weights = self.row_weights(data, split)
        weights = weights if weights.ndim == 2 else split.training_weights(weights)
        return divide(weights, weights.sum(axis=1, keepdims=True))

    def uncentred(self, moments: Moments) -> AnyArray:
        """The part of the mean that no intercept absorbs."""
        return xp.zeros_like(moments.mean) if self.intercept else moments.mean


def effective_rows(shares: AnyArray) -> AnyArray:
    """Counts copies of the lightest row, so that whole weights are like repeated rows."""
    return xp.minimum(1 / xp.where(shares > 0, shares, 1).min(), 10 / xp.sum(shares**2))


@frozen
class Strengths:
    """The multipliers of the two penalties, with a leading axis of candidates."""

    l1: AnyArray
    l2: AnyArray

    @classmethod
    def of(cls, strength: AnyArray, l1_ratio: AnyArray) -> "Strengths":
        return cls(strength * l1_ratio, strength * (1 - l1_ratio))


@frozen
class Scaling:
    """Each fold's solver coordinates: scores = ((x - centre) * inverse) . u + level.

    Every column has unit variance in them, whether or not the penalty is standardised.
    """

    centre: Array  # (fits, p)
    inverse: Array  # (fits, p) zero for a column that is constant on the training rows
    l1: Array  # (fits, p) the penalty on |u| at unit strength
    l2: Array  # (fits, p) the same on u^2 / 2


def weigh(strength: AnyArray, unit: AnyArray) -> AnyArray:
    """A penalty at some strength."""
    return xp.minimum(strength * unit, _HUGE)


def scaling(objective: Objective, moments: Moments, gain: AnyArray) -> Scaling:
    """`gain` is the design's."""
    p, rest = len(gain), objective.uncentred(moments)
    variance = divide(moments.squares[:, :p], moments.total[:, None])
    about_centre = variance + rest[:, :p] ** 2
    scale = about_centre.max(axis=1, keepdims=True) if objective.common_scale else about_centre
    # An overflow must end in a failed status, not in a column that is quietly left out.
    inverse = xp.where(
        about_centre == 0, 0, xp.where(scale < np.inf, divide(1, xp.sqrt(scale)), np.nan)
    )
    l1, l2 = penalty_units(objective, variance if objective.standardize else None, gain, inverse)
    return Scaling((moments.mean - rest)[:, :p], inverse, l1, l2)


def with_constant_columns(objective: Objective, scale: Scaling, l2: AnyArray) -> Scaling:
    """For a derivative. Under an unstandardised L2 penalty, a slope leaves zero smoothly as its
    column starts to vary."""
    if objective.standardize:
        return scale
    wakes = (scale.inverse == 0) & (objective.penalty_factor[None] > 0) & (l2 > 0).all()
    return evolve(scale, inverse=xp.where(wakes, 1, scale.inverse))


def penalty_units(
    objective: Objective, variance: AnyArray | None, gain: AnyArray, inverse: AnyArray
) -> tuple[AnyArray, AnyArray]:
    """`Scaling.l1` and `Scaling.l2`, standardised by `variance` if it is given."""
    spread = xp.asarray(gain)[None]
    if variance is not None:
        spread = xp.where(variance > 0, xp.sqrt(xp.where(variance > 0, variance, 1)), 0)
    unit = xp.minimum(spread * inverse, _HUGE**0.5)
    l1 = xp.where(inverse == 0, 1, objective.penalty_factor[None] * unit)
    return l1, xp.where(inverse == 0, 1, weigh(l1, unit))


def normal_equations(
    objective: Objective, moments: Moments, scale: Scaling
) -> tuple[AnyArray, AnyArray]:
    """In solver coordinates: Gram matrices (fits, p, p) and products with y (fits, p, targets)."""
    p, products, total = scale.inverse.shape[1], moments.matrix, moments.total[:, None]
    if not objective.intercept:
        products = products + (total * moments.mean)[:, :p, None] * moments.mean[:, None]
    products = products * divide(scale.inverse, total)[:, :, None]
    dead = (scale.inverse == 0).astype(products.dtype)
    return add_diagonal(products[..., :p] * scale.inverse[:, None], dead), products[..., p:]
