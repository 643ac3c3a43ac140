"""Optima whose coefficients cancel so far that, rounded like X, they no longer give its scores."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml._inputs.data import Data
from jaxml._operators.split import Split
from jaxml._runtime import AnyArray, compiled, divide, loop, readable
from jaxml._runtime.linalg import einsum, matmul
from jaxml._runtime.pytree import evolve
from jaxml.linear._factors import Factors
from jaxml.linear._numerics.canonical import ABSENT
from jaxml.linear._objective import Objective, Strengths
from jaxml.linear._problem import Folded, Problem, prepare
from jaxml.linear._solutions import Solutions

MOST_LOST = 3e-5  # of the objective, or of y's spread in each score


def is_spoilt(
    objective: Objective, data: Data, split: Split, strengths: Strengths, solutions: Solutions
) -> AnyArray:
    """(fits, candidates)."""
    folds = prepare(objective, data, split, with_gram=False)[0]
    inputs = objective, data, folds, strengths, solutions
    suspect = readable(_by_target(*inputs, measure=False))
    return readable(loop.when(suspect.any(), lambda _: _by_target(*inputs, measure=True), suspect))


@compiled
def _by_target(
    objective: Objective,
    data: Data,
    folds: Folded,
    strengths: Strengths,
    solutions: Solutions,
    *,
    measure: bool,
) -> Array:
    """Whether rounding moves the scores noticeably and, with `measure`, the objective too."""
    targets, loss = data.y.reshape(len(data.y), -1).T, objective.loss
    rounding = objective.limits.noise / 4

    def one_target(number: Array) -> Array:
        u, y = _unknowns(solutions, folds, number, objective.outputs), targets[number]
        error = rounding * jnp.sqrt(jnp.sum(u[..., :-1] ** 2, axis=(2, 3)))
        unit: float | Array = 1
        if loss.task == "regression" and loss.inverse_link is None:
            centred = y[None] - float(objective.intercept) * matmul(folds.weights, y)[:, None]
            squares = jnp.where(folds.weights > 0, folds.weights * centred**2, 0)
            unit = jnp.sqrt(squares.sum(axis=1, keepdims=True))
        moved = error > MOST_LOST * unit
        if not measure:
            return moved
        problem = Problem.of(objective, data.X, y, folds)
        path = loop.take(strengths, np.s_[:, jnp.minimum(number, strengths.l1.shape[1] - 1)])
        value, growth = lax.map(partial(_sensitivity, problem), u.swapaxes(0, 1))
        # A penalty of the user's is left out, which errs on the safe side.
        smooth = evolve(problem, has_l1=problem.has_l1 and problem.norm is None)
        value = jnp.abs(value.T) + smooth.penalty(path).change(0 * u, u)
        return moved & ~(rounding**2 * growth.T <= MOST_LOST * value)

    return lax.map(one_target, jnp.arange(len(targets))).any(axis=0)


def _sensitivity(problem: Problem, u: Array) -> tuple[Array, Array]:
    """The loss at u (fits, outputs, p + 1), and its mean rise when every term of a score has an
    independent relative error of variance one. Rows where the loss is flat count for nothing."""
    scale, weights, n = problem.folds.scale, problem.folds.weights, len(problem.y)
    slopes = u[..., :-1] * scale.inverse[:, None]
    level = u[..., -1] - einsum("fkp,fp->fk", slopes, scale.centre)
    level = jnp.where(problem.folds.absent, ABSENT, level)
    scores = problem.X.times(slopes.reshape(-1, slopes.shape[2])).reshape(len(u), -1, n)
    scores += level[..., None]
    loss = problem.by_row(problem.loss.example, scores, problem.y)
    second = problem.by_row(jax.hessian(problem.loss.example), scores, problem.y)
    bends = jnp.where(weights > 0, weights * jnp.trace(second, axis1=1, axis2=2), 0)
    total = bends.sum(axis=1, keepdims=True)
    mean, variance = problem.X.moments(divide(bends, total), jnp.zeros_like(scale.centre))
    growth = total * (slopes**2).mean(axis=1) * (variance + mean**2)
    return jnp.where(weights > 0, weights * loss, 0).sum(axis=1), growth.sum(axis=1) / 2


def _unknowns(solutions: Solutions, folds: Folded, target: Array, outputs: int) -> Array:
    """One target's solutions in solver coordinates."""
    slopes, level = solutions.slopes, lax.dynamic_slice_in_dim(solutions.level, target, outputs, 2)
    if isinstance(slopes, Factors):
        gains = slopes.gains[:, :, jnp.minimum(target, slopes.gains.shape[2] - 1)]
        weights = gains * slopes.projections[:, None, target]
        slopes = einsum("fcr,fpr->fcp", weights, slopes.basis)[:, :, None]
    else:
        slopes = lax.dynamic_slice_in_dim(slopes, target, outputs, 2)
        level = level + einsum("fckp,fp->fck", slopes, folds.scale.centre)
    u = divide(slopes, folds.scale.inverse[:, None, None])
    return jnp.concatenate([u, level[..., None]], axis=-1)
