"""Solutions whose status can be trusted: what float32 cannot certify is solved again in float64."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml._core import blocks, float64, loop
from jaxml._core.arrays import AnyArray, as_float, divide, float_dtype, namespace, readable
from jaxml._core.data import Data
from jaxml._core.design import Dense, Design
from jaxml._core.kernels import kernel
from jaxml._core.linalg import einsum, matmul
from jaxml._core.pytree import evolve
from jaxml._core.sparse import ByFold
from jaxml._core.split import Split
from jaxml._core.status import Code
from jaxml.linear import _routes
from jaxml.linear._factors import Factors
from jaxml.linear._objective import Objective, Strengths
from jaxml.linear._problem import Folded, Problem, prepare
from jaxml.linear._solutions import Solutions
from jaxml.optimize._optimality import epsilon

_MOST_LOST = 3e-5  # To narrowing: of the objective, or of y's spread in each score.


def solve(objective: Objective, data: Data, split: Split, strengths: Strengths) -> Solutions:
    """`strengths` is (candidates, 1 or targets)."""
    if float_dtype() == np.float64 and not _is_better_dense(data.X):
        return _routes.solve(objective, data, split, strengths)
    first = _routes.solve(provisional(objective), data, split, strengths)
    status = readable(first.status)
    failed = (status != Code.CONVERGED.value) & (status != Code.SEPARABLE.value)
    needed = failed.any() & data.valid
    return float64.again(needed, first, _solve_finally, objective, data, split, strengths)


def provisional(objective: Objective) -> Objective:
    return evolve(objective, limits=evolve(objective.limits, final=False))


def _solve_finally(
    objective: Objective, data: Data, split: Split, strengths: Strengths
) -> Solutions:
    limits = objective.limits
    xp = namespace(limits)
    # What was hard is ill conditioned, so its scores need a closer optimum to be as accurate.
    closer = (limits.noise > 100 * epsilon()) & (objective.solver is None)
    aim = evolve(limits, tol=as_float(xp.where(closer, limits.tol / 100, limits.tol)))
    solved = evolve(data, X=_dense(data.X)) if _is_better_dense(data.X) else data
    found = _routes.solve(evolve(objective, limits=aim), solved, split, strengths)

    status, residual = readable((found.status, found.residual))
    xp = namespace(status)
    status = xp.where((status == Code.NOT_CONVERGED.value) & (residual <= limits.tol), 0, status)
    spoilt = (status == 0) & _spoilt_by_narrowing(objective, solved, split, strengths, found)
    return evolve(found, status=xp.where(spoilt, Code.ILL_CONDITIONED.value, status).astype("i4"))


def _is_better_dense(X: Design) -> bool:
    """The direct solvers for dense X do not slow down as the conditioning worsens."""
    small = 8 * math.prod(X.shape) <= blocks.working_bytes() // 8
    return X.sparse and small and not _routes.has_gram(X) and not isinstance(X, ByFold)


@kernel
def _dense(X: Design) -> Dense:
    return Dense(X.rows(jnp.arange(X.shape[0])), None, X.gain, X.origin)


def _spoilt_by_narrowing(
    objective: Objective, data: Data, split: Split, strengths: Strengths, found: Solutions
) -> AnyArray:
    """(fits, candidates): whether the coefficients cancel so far that, once they are rounded like
    X, they no longer give the optimum's scores."""
    folds = prepare(objective, data, split, with_gram=False)[0]
    given = objective, data, folds, strengths, found
    suspect = readable(_by_target(*given, measure=False))
    return readable(loop.when(suspect.any(), lambda _: _by_target(*given, measure=True), suspect))


@kernel
def _by_target(
    objective: Objective,
    data: Data,
    folds: Folded,
    strengths: Strengths,
    found: Solutions,
    *,
    measure: bool,
) -> Array:
    """Whether rounding moves the scores noticeably and, with `measure`, the objective too."""
    targets, loss = data.y.reshape(len(data.y), -1).T, objective.loss

    def one_target(number: Array) -> Array:
        u, y = _unknowns(found, folds, number, objective.outputs), targets[number]
        error = objective.limits.noise / 4 * jnp.sqrt(jnp.sum(u[..., :-1] ** 2, axis=(2, 3)))
        unit: Any = 1
        if loss.task == "regression" and loss.inverse_link is None:
            centred = y[None] - float(objective.intercept) * matmul(folds.weights, y)[:, None]
            squares = jnp.where(folds.weights > 0, folds.weights * centred**2, 0)
            unit = jnp.sqrt(squares.sum(axis=1, keepdims=True))
        moved = error > _MOST_LOST * unit
        if not measure:
            return moved
        problem = Problem.of(objective, data.X, y, folds)
        own = loop.take(strengths, np.s_[:, jnp.minimum(number, strengths.l1.shape[1] - 1)])
        point = problem.evaluate(u)
        value = jnp.abs(point.loss) + problem.penalty(own).change(0 * u, u)
        return moved & ~(point.rough_curvature() * error**2 / 2 <= _MOST_LOST * value)

    return lax.map(one_target, jnp.arange(len(targets))).any(axis=0)


def _unknowns(found: Solutions, folds: Folded, target: Array, outputs: int) -> Array:
    """One target's solutions in solver coordinates."""
    slopes, level = found.slopes, lax.dynamic_slice_in_dim(found.level, target, outputs, 2)
    if isinstance(slopes, Factors):
        gains = slopes.gains[:, :, jnp.minimum(target, slopes.gains.shape[2] - 1)]
        weights = gains * slopes.projections[:, None, target]
        slopes = einsum("fcr,fpr->fcp", weights, slopes.basis)[:, :, None]
    else:
        slopes = lax.dynamic_slice_in_dim(slopes, target, outputs, 2)
        level = level + einsum("fckp,fp->fck", slopes, folds.scale.centre)
    u = divide(slopes, folds.scale.inverse[:, None, None])
    return jnp.concatenate([u, level[..., None]], axis=-1)
