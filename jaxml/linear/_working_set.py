"""L1 penalties on wide X: solve on the columns that matter, and check the rest with one product."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml import losses
from jaxml._core import blocks, loop
from jaxml._core.arrays import AnyArray, readable
from jaxml._core.linalg import add_diagonal, einsum
from jaxml._core.pytree import evolve
from jaxml.linear import _lasso, _smooth
from jaxml.linear._objective import Strengths
from jaxml.linear._problem import Folded, Problem, pad
from jaxml.optimize._active_set import finish
from jaxml.optimize._admm import admm
from jaxml.optimize._lbfgs import Point, Progress
from jaxml.optimize._optimality import Limits
from jaxml.optimize._quadratic import Outcome, Quadratic

_CHUNK = 10
_LARGEST_SET = 2048
_MOST_ROUNDS = 30


def set_sizes(n: int, p: int) -> list[int]:
    """Each size costs a compilation, so there are few. One is just enough for any lasso fit."""
    sizes = [
        16 * round(min(1.3 * n + 32, _LARGEST_SET) * 2.0**power / 16) for power in range(-4, 5)
    ]
    return [size for size in sizes if 64 <= size <= min(p, _LARGEST_SET)]


def solve_path(problem: Problem, null: Progress, strengths: Strengths, limits: Limits) -> Progress:
    """Solve for `strengths` (candidates,), strongest first, one fold at a time."""
    count = len(strengths.l1)
    size = blocks.even(count, _CHUNK)
    chunks, given = loop.in_chunks(strengths, size), (problem, limits)

    def one_fold(items: tuple[Folded, Progress]) -> Progress:
        fold, first = problem.with_fold(items[0]), loop.take(items[1], None)

        def one_chunk(start: Progress, chunk: Strengths) -> tuple[Progress, Progress]:
            progress = _solve_chunk(fold, first, start, chunk, limits)
            return _smooth.spread_out(progress, size), loop.take(progress, 0)

        _, found = loop.scan(one_chunk, _smooth.spread_out(first, size), chunks, given=given)
        return loop.unchunk(found, count)

    return loop.each(one_fold, (problem.folds, null), given=(given, strengths))


def _solve_chunk(
    problem: Problem, null: Progress, start: Progress, strengths: Strengths, limits: Limits
) -> Progress:
    sizes = set_sizes(*problem.X.shape)
    # A margin, so that the check on all columns agrees with the solver's own.
    inner = Limits(limits.tol * np.float32(0.7), limits.max_iter)

    def on_set(progress: Progress, priority: Array, size: int) -> Progress:
        index, part, gram, begun = _restrict(problem, progress, priority, size)
        if problem.loss == losses.squared:
            quadratic, outcome = _by_admm(part, gram, begun, null, index, strengths, inner)
            unfinished = (readable(outcome.residual) > limits.tol).any()
            outcome = loop.when(unfinished, partial(_finish, quadratic, limits=inner), outcome)
            return _widen_quadratic(problem, progress, index, outcome)
        return _widen(problem, index, _smooth.solve_chunk(part, gram, begun, strengths, inner))

    def one_round(state: tuple[Progress, Array, AnyArray, AnyArray]) -> tuple:
        progress, priority, wanted, number = state
        branches = [partial(on_set, progress, priority, size) for size in sizes]
        branches.append(partial(_smooth.solve_chunk, problem, None, progress, strengths, inner))
        progress = loop.switch((wanted > np.array(sizes)).sum(), branches)
        progress, priority, wanted = _screen(problem, progress, strengths, limits)
        return progress, priority, readable(wanted), number + 1

    def going(state: tuple[Progress, Array, AnyArray, AnyArray]) -> AnyArray:
        return (state[2] > 0) & (state[3] < _MOST_ROUNDS)

    progress, priority, wanted = _screen(problem, start, strengths, limits)
    state = progress, priority, readable(wanted), np.int32(0)
    return loop.repeat(going, one_round, state, given=(problem, null))[0]


@jax.jit
def _screen(
    problem: Problem, progress: Progress, strengths: Strengths, limits: Limits
) -> tuple[Progress, Array, Array]:
    """The residuals, each column's claim to the working set, and its size: 0 when all is done."""
    point, penalty = progress.point, problem.penalty(strengths)
    assert penalty.l1 is not None
    residual = penalty.residual(point, progress.curvature)
    claims = jnp.where(point.u != 0, jnp.inf, jnp.abs(point.gradient) / (penalty.l1 + 1e-30))
    priority = claims.max(axis=(0, 1, 2))[:-1]
    active, entering = jnp.isinf(priority).sum(), (jnp.isfinite(priority) & (priority > 1)).sum()
    wanted = active + jnp.minimum(entering, active // 4 + 32)
    going = ((residual > limits.tol) & (progress.iterations < limits.max_iter)).any()
    return evolve(progress, residual=residual), priority, jnp.where(going, wanted + 1, 0)


@partial(jax.jit, static_argnames="size")
def _restrict(
    problem: Problem, progress: Progress, priority: Array, size: int
) -> tuple[Array, Problem, Array, Progress]:
    """The set (with the intercept last), the problem on it, its Gram matrix and its start."""
    columns = lax.top_k(priority, size)[1]
    part, index = problem.on_columns(columns), pad(columns, len(priority))
    scale, weights = part.folds.scale, part.folds.weights
    rows = pad((part.X.columns() - scale.centre) * scale.inverse, problem.intercept)
    rows = jnp.where(weights.T > 0, rows * jnp.sqrt(weights.T), 0)
    gram = add_diagonal(einsum("ni,nj->ij", rows, rows), part.held()[0])
    point = progress.point
    point = evolve(point, u=point.u[..., index], gradient=point.gradient[..., index])
    return index, part, gram[None], evolve(progress, point=point)


@jax.jit
def _by_admm(
    part: Problem,
    gram: Array,
    start: Progress,
    null: Progress,
    index: Array,
    strengths: Strengths,
    limits: Limits,
) -> tuple[Quadratic, Outcome]:
    point, penalty = start.point, part.penalty(strengths)
    u, gradient, l1, l2 = loop.take(
        (point.u, point.gradient, penalty.l1, penalty.l2), np.s_[0, :, 0]
    )
    quadratic = Quadratic(gram[0], u, gradient, point.spread[0] ** 2, l1, l2)
    depth = _lasso.depth(quadratic, null.point.gradient[0, 0, 0, index])
    budget = Limits(limits.tol, limits.max_iter - start.iterations.max())
    return quadratic, admm(quadratic, u, depth, budget)


_finish = jax.jit(finish)


def _evaluate_wide(problem: Problem, index: Array, u: Array) -> Point:
    wide = jnp.zeros((*u.shape[:-1], problem.unknowns[1]), u.dtype)
    return problem.evaluate(wide.at[..., index].set(u, unique_indices=True))


@jax.jit
def _widen(problem: Problem, index: Array, progress: Progress) -> Progress:
    return evolve(progress, point=_evaluate_wide(problem, index, progress.point.u))


@jax.jit
def _widen_quadratic(
    problem: Problem, before: Progress, index: Array, outcome: Outcome
) -> Progress:
    point = _evaluate_wide(problem, index, outcome.u[None, :, None])
    return evolve(before, point=point, iterations=before.iterations + outcome.iterations[None])
