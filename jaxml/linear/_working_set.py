"""L1 penalties on wide X: solve on the columns that matter, and check the rest with one product."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml import losses
from jaxml._core import blocks, loop
from jaxml._core.arrays import AnyArray, is_traced, namespace, readable
from jaxml._core.kernels import kernel
from jaxml._core.linalg import add_diagonal, einsum
from jaxml._core.pytree import evolve
from jaxml.linear import _smooth
from jaxml.linear._newton import separated_loss
from jaxml.linear._objective import Scaling, Strengths, weigh
from jaxml.linear._problem import Folded, Problem, evaluate, pad
from jaxml.optimize._admm import minimise
from jaxml.optimize._certificate import assumed_floor
from jaxml.optimize._lbfgs import Point, Progress
from jaxml.optimize._optimality import Limits
from jaxml.optimize._quadratic import Quadratic

_CHUNK = 10
_LARGEST_SET = 2048
_MOST_ROUNDS = 30
_FIRST_ROUNDS = 12  # before float64 takes over


def set_sizes(n: int, p: int) -> list[int]:
    """Each size costs a compilation, so there are few. One is just enough for any lasso fit."""
    sizes = [16 * round(min(n + 48, _LARGEST_SET) * 2.0**power / 16) for power in range(-4, 5)]
    sizes[4] = min(sizes[4], p)
    return [size for size in sizes if 96 <= size <= min(p, _LARGEST_SET)]


def solve_path(
    problem: Problem, null: Progress, strengths: Strengths, limits: Limits
) -> _smooth.Descent:
    """Solve for `strengths` (candidates,), strongest first."""
    pull = readable(null.point.gradient)[:, 0, 0]

    def improve(chunk: Strengths, progress: Progress, *claims: AnyArray) -> Progress:
        items = (problem.folds, pull, progress, *claims)
        each = partial(_improve, problem, chunk, limits)
        u, curvature, iterations = loop.each(
            lambda own: each(*own), items, given=(problem, limits), apart=True
        )
        return Progress(evaluate(problem, u), curvature, progress.residual, iterations)

    size = blocks.even(len(strengths.l1), _CHUNK)
    return in_rounds(improve, problem, null, strengths, limits, size)


def in_rounds(
    improve: Callable[[Strengths, Progress, AnyArray, AnyArray], Progress],
    problem: Problem,
    null: Progress,
    strengths: Strengths,
    limits: Limits,
    size: int,
) -> _smooth.Descent:
    """Walk the path in chunks of `size`. Each alternates the check on all columns with
    `improve(chunk, progress, priority, wanted)`, which is given what `_screen` found."""
    given = problem, limits

    def one_chunk(start: Progress, _: None, chunk: Strengths) -> tuple[Progress, None, AnyArray]:
        def one_round(state: tuple[Progress, AnyArray, AnyArray, AnyArray]) -> tuple:
            return *_screen(problem, improve(chunk, *state[:3]), chunk, limits), state[3] + 1

        def going(state: tuple[Progress, AnyArray, AnyArray, AnyArray]) -> AnyArray:
            return state[2].any() & (state[3] < (_MOST_ROUNDS if limits.final else _FIRST_ROUNDS))

        state = *_screen(problem, start, chunk, limits), np.int32(0)
        progress = loop.repeat(going, one_round, state, given=given)[0]
        return progress, None, _smooth.proved_separable(problem, chunk, progress)

    return _smooth.along(one_chunk, (null, None), strengths, size, problem, limits)


def _improve(
    problem: Problem,
    strengths: Strengths,
    limits: Limits,
    fold: Folded,
    null_gradient: AnyArray,
    progress: Progress,
    priority: AnyArray,
    wanted: AnyArray,
) -> tuple[AnyArray, AnyArray, AnyArray]:
    """Solve one fold on its working set: the new u, curvature and iteration count."""
    problem, sizes = problem.with_fold(fold), set_sizes(*problem.X.shape)
    limits = limits.with_margin()
    progress = loop.take(progress, None)

    def results(progress: Progress) -> tuple[AnyArray, AnyArray, AnyArray]:
        return loop.take((progress.point.u, progress.curvature, progress.iterations), 0)

    def on_all() -> tuple[AnyArray, AnyArray, AnyArray]:
        return results(_smooth.solve_chunk(problem, None, progress, strengths, limits))

    def on_set(size: int) -> tuple[AnyArray, AnyArray, AnyArray]:
        index, part, gram = _restrict(problem, priority, size=size)
        u, gradient = loop.take((progress.point.u, progress.point.gradient), (..., readable(index)))
        start = evolve(progress, point=evolve(progress.point, u=u, gradient=gradient))
        if problem.loss == losses.squared:
            quadratic = _quadratic(readable(part.folds.scale), gram, start.point, strengths)
            budget = evolve(limits, max_iter=limits.max_iter - start.iterations.max())
            found = minimise(quadratic, loop.take(null_gradient, readable(index)), budget)
            u, curvature, iterations = results(start)
            u, iterations = found.u[:, None], iterations + found.iterations
        else:
            gram = loop.take(gram, None)
            u, curvature, iterations = results(
                _smooth.solve_chunk(part, gram, start, strengths, limits)
            )
        return scatter(u, readable(index), problem.unknowns[1]), curvature, iterations

    branches: list[Callable[[], Any]] = [
        partial(results, progress),
        *(partial(on_set, size) for size in sizes),
        on_all,
    ]
    return loop.switch((wanted > np.array([0, *sizes])).sum(), branches)


def _screen(
    problem: Problem, progress: Progress, strengths: Strengths, limits: Limits
) -> tuple[Progress, AnyArray, AnyArray]:
    """Add the residuals, each column's claim to its fold's set, and the size that the set needs:
    0 once the fold is done."""
    residual, priority, wanted = _claims(problem, progress, strengths, limits)
    return readable((evolve(progress, residual=residual), priority, wanted))


@kernel
def _claims(
    problem: Problem, progress: Progress, strengths: Strengths, limits: Limits
) -> tuple[Array, Array, Array]:
    point, penalty = progress.point, problem.penalty(strengths)
    assert penalty.l1 is not None
    residual = penalty.evidence(point, progress.curvature).residual(limits)
    claims = jnp.where(point.u != 0, jnp.inf, jnp.abs(point.gradient) / (penalty.l1 + 1e-30))
    priority = claims.max(axis=(1, 2))[:, :-1]
    active = jnp.isinf(priority).sum(axis=1)
    wanted = active + jnp.minimum((priority > 1).sum(axis=1) - active, active // 4 + 32)
    wanted = jnp.minimum(wanted, jnp.maximum(len(problem.y) + 32, active + active // 16 + 8))
    unfinished = (residual > limits.tol) & (point.loss > separated_loss(problem, strengths))
    going = (unfinished & (progress.iterations < limits.max_iter)).any(axis=1)
    return residual, priority, jnp.where(going, jnp.minimum(wanted + 1, priority.shape[1]), 0)


@kernel
def _restrict(problem: Problem, priority: Array, *, size: int) -> tuple[Array, Problem, Array]:
    """The set, with the intercept last, and the problem and Gram matrix on it."""
    columns = lax.top_k(priority, size)[1]
    part, index = problem.on_columns(columns), pad(columns, len(priority))
    scale, weights = part.folds.scale, part.folds.weights
    rows = pad((part.X.columns() - scale.centre) * scale.inverse, problem.intercept)
    rows = jnp.where(weights.T > 0, rows * jnp.sqrt(weights.T), 0)
    gram = add_diagonal(einsum("ni,nj->ij", rows, rows), part.held()[0])
    return index, part, gram


def _quadratic(scale: Scaling, gram: Array, point: Point, strengths: Strengths) -> Quadratic:
    l1 = weigh(strengths.l1[:, None], pad(scale.l1))
    l2 = weigh(strengths.l2[:, None], pad(scale.l2))
    u, gradient = point.u[0, :, 0], point.gradient[0, :, 0]
    floor = assumed_floor(l1, l2)
    return Quadratic(gram, u, gradient, point.spread[0] ** 2, l1, l2, floor, None)


def scatter(values: AnyArray, index: AnyArray, size: int) -> AnyArray:
    wide = namespace(values).zeros((*values.shape[:-1], size), values.dtype)
    if is_traced(values):
        return wide.at[..., index].set(values, unique_indices=True)
    wide[..., index] = values
    return wide
