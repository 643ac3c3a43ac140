"""What a Gram matrix says about the least curvature of a loss."""

import jax.numpy as jnp
from jax import Array

from jaxml import losses
from jaxml._inputs.offsets import spread_rows
from jaxml._runtime import divide
from jaxml.linear._numerics.certificate import curvature_floor
from jaxml.linear._problem import Problem, pad


def floor_of(problem: Problem, gram: Array | None) -> Array | None:
    """(folds, 1, 1, p + 1), in units of the loss's mean curvature."""
    if gram is None:
        return None
    floor = curvature_floor(gram)
    if problem.loss != losses.squared:
        # A few rows far out can make a column's variance, and the loss may be flat at those.
        variance = jnp.diagonal(gram, axis1=1, axis2=2)
        floor *= jnp.minimum(divide(pad(_typical_steps(problem), jnp.inf) ** 2, variance), 1)
    return floor[:, None, None]


def _typical_steps(problem: Problem) -> Array:
    """(folds, p): the geometric mean of the differences between some training rows, or infinity
    where there is none."""
    rows = spread_rows(len(problem.y), None)
    steps = jnp.abs(jnp.diff(problem.X.rows(jnp.asarray(rows)), axis=0))[None]
    trains = problem.folds.weights[:, rows] > 0
    counted = (trains[:, 1:] & trains[:, :-1])[..., None] & (steps > 0)
    logs = jnp.where(counted, jnp.log(steps), 0).sum(axis=1)
    typical = jnp.exp(divide(logs, counted.sum(axis=1, dtype=logs.dtype)))
    return jnp.where(counted.any(axis=1), typical * problem.folds.scale.inverse, jnp.inf)
