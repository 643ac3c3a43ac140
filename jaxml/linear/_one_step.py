"""Approximate leave-one-out scores: one Newton step from the fit on all rows, for each row."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml._inputs.data import Data
from jaxml._operators.design import Block
from jaxml._operators.split import Split
from jaxml._runtime import AnyArray, blocks, compiled, divide, epsilon, loop, readable, xp
from jaxml._runtime.linalg import add_diagonal, einsum, inverse_root, matmul
from jaxml._runtime.pytree import evolve
from jaxml.linear import _certified, solvers
from jaxml.linear._objective import Objective, Strengths
from jaxml.linear._problem import Problem, pad, prepare
from jaxml.linear._solutions import Solutions, rescale
from jaxml.linear.solvers import row_space
from jaxml.linear.solvers.newton import MOST_UNKNOWNS
from jaxml.linear.solvers.row_space import RowSpace

_LARGEST_ERROR = 1e-2


def approximate(objective: Objective, data: Data, strengths: Strengths, fit: Solutions) -> Array:
    """(candidates, n, outputs). The columns' scales and the non-zero set are those of all rows."""
    return _certified.scores(_attempt, objective, data, strengths, fit)


def _attempt(
    objective: Objective, data: Data, strengths: Strengths, solutions: Solutions
) -> tuple[Array, AnyArray]:
    """The scores, and whether rounding may have spoilt some candidate's steps."""
    split, chosen = Split.whole(len(data.y)), solvers.choose(objective, data.X)
    if isinstance(chosen, RowSpace):
        objective, data = row_space.reduced(objective, data)
        solutions = solvers.solve(objective, data, split, strengths)
        failed, level = readable((solutions.status, solutions.level))
        solutions = evolve(solutions, level=xp.where(failed[..., None] > 0, np.nan, level))
    n, p = data.X.shape
    size = min(p, 2 * n) if objective.has_l1 else p
    if objective.outputs * size > 2 * MOST_UNKNOWNS or data.y.ndim == 2:
        raise ValueError(
            f"approximate=True takes one target and at most {2 * MOST_UNKNOWNS:,} coefficients, or "
            "that many rows of dense X. Use a count of folds."
        )
    folds, _ = prepare(objective, data, split, with_gram=False)
    problem = Problem.of(objective, data.X, data.y, folds)
    scores, errors = _step_all(problem, solutions, strengths, objective.limits.noise, size=size)
    return scores, ~(readable(errors) <= _LARGEST_ERROR).all()


@compiled
def _step_all(
    problem: Problem, solutions: Solutions, strengths: Strengths, noise: Array, *, size: int
) -> tuple[Array, Array]:
    u = rescale(solutions.slopes[:1], solutions.level[:1], problem.folds.scale)[0]

    def one_candidate(candidate: tuple[Array, Strengths]) -> tuple[Array, Array]:
        u, strength = candidate
        if size == problem.X.shape[1]:
            return _step(problem, u, strength, noise)
        heights, columns = lax.top_k(jnp.abs(u[:, :-1]).max(axis=0), size + 1)
        part, kept = problem.on_columns(columns[:-1]), u[:, pad(columns[:-1], -1)]
        scores, error = _step(part, kept, strength, noise)
        return jnp.where(heights[-1] > 0, jnp.nan, scores), error

    return lax.map(one_candidate, (u, strengths))


def _step(problem: Problem, u: Array, strength: Strengths, noise: Array) -> tuple[Array, Array]:
    (outputs, size), scale = u.shape, problem.folds.scale
    penalty = loop.take(problem.penalty(strength), 0)
    l2, l1 = penalty.l2[0], 0 if penalty.l1 is None else penalty.l1[0]
    free = (((u != 0) | (l1 == 0)) & (problem.held() == 0)).ravel()
    hessian = problem.hessian(u, averaged=False).reshape(u.size, u.size)
    # The damping fills the directions that no score depends on.
    damping = jnp.maximum(16 * epsilon(), 10 * noise**2) * hessian.diagonal().max()
    diagonal = jnp.broadcast_to(l2, u.shape).ravel() + damping
    hessian = add_diagonal(
        jnp.where(free[:, None] & free[None], hessian, 0), jnp.where(free, diagonal, 1)
    )
    root = jnp.where(free[None], inverse_root(hessian), 0)
    pull, scorer = matmul(root, (l2 * u + l1 * jnp.sign(u)).ravel()), problem.scorer(u[None, None])

    def visit(state: tuple[Array, Array], block: Block) -> tuple[Array, Array]:
        all_scores, least_gap = state
        scores, y = scorer(block)[0, 0], block.take(problem.y)
        weights = block.take(problem.folds.weights)[0]
        slope = problem.by_row(jax.grad(problem.loss.example), scores, y)
        second = problem.by_row(jax.hessian(problem.loss.example), scores, y)
        rows = pad((block.values - scale.centre) * scale.inverse, problem.intercept)
        Z = einsum("bj,mkj->bkm", rows, root.reshape(-1, outputs, size))
        reach = weights[:, None, None] * einsum("bkm,blm->bkl", Z, Z)
        push = einsum("bkl,lb->bk", reach, slope) + weights[:, None] * matmul(Z, pull)
        system = jnp.eye(outputs, dtype=u.dtype)[None] - einsum("bkl,lmb->bkm", reach, second)
        if outputs == 1:
            step = push / system[..., 0]
        else:
            step = jnp.linalg.solve(system, push[..., None])[..., 0]
        placed = lax.dynamic_update_slice_in_dim(all_scores, scores.T + step, block.start, 0)
        return placed, jnp.minimum(least_gap, jnp.diagonal(system, axis1=1, axis2=2).min())

    n = len(problem.y)
    start = jnp.zeros((n, outputs), u.dtype), jnp.ones((), u.dtype)
    scores, gap = problem.X.reduce_dense(visit, start, blocks.rows(n, outputs * u.size))
    # The damping is as large as the Hessian's rounding, and 1 - leverage magnifies both.
    inflation = jnp.sum(root**2, axis=0).reshape(u.shape)[:, :-1].max()
    return scores, divide(damping * inflation, jnp.maximum(gap, 0), jnp.inf)
