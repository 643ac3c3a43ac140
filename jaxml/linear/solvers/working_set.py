"""L1 penalties on wide X: solve on the columns that matter, and check the rest with one product.

Each fold of dense X has a set of its own, with its Gram matrix. A product with sparse or sharded X
costs the same for a few problems as for one, so there all folds share the columns that any needs.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml import losses
from jaxml._operators.design import Design
from jaxml._runtime import AnyArray, blocks, compiled, loop, readable, xp
from jaxml._runtime.linalg import add_diagonal, einsum
from jaxml._runtime.primitives import scatter
from jaxml._runtime.pytree import evolve
from jaxml.linear._numerics.admm import minimise
from jaxml.linear._numerics.certificate import assumed_floor
from jaxml.linear._numerics.lbfgs import Point, Progress
from jaxml.linear._numerics.limits import Limits
from jaxml.linear._numerics.quadratic import Quadratic
from jaxml.linear._objective import Objective, Scaling, Strengths, weigh
from jaxml.linear._problem import Problem, evaluate, pad
from jaxml.linear.solvers.iterative import Iterative, Target
from jaxml.linear.solvers.newton import separated_loss
from jaxml.linear.solvers.path import Descent, along, proved_separable
from jaxml.linear.solvers.protocol import has_gram
from jaxml.linear.solvers.quasi_newton import solve_chunk

_CHUNK = 10
_LARGEST_SET = 2048
_LEAST_SHARED = 2048  # Below this, the products cost more than all that depends on the set's size.
_MOST_ROUNDS = 30
_FIRST_ROUNDS = 12  # before float64 takes over


def _own_sizes(n: int, p: int) -> list[int]:
    """Each size costs a compilation, so there are few. One is just enough for any lasso fit."""
    sizes = [16 * round(min(n + 48, _LARGEST_SET) * 2.0**power / 16) for power in range(-4, 5)]
    sizes[4] = min(sizes[4], p)
    return [size for size in sizes if 96 <= size <= min(p, _LARGEST_SET)]


class _Moved(NamedTuple):
    """Each field leads with (folds, candidates)."""

    u: AnyArray
    curvature: AnyArray
    iterations: AnyArray

    @classmethod
    def of(cls, progress: Progress) -> "_Moved":
        return cls(*readable((progress.point.u, progress.curvature, progress.iterations)))


class WorkingSet(Iterative):
    """Working sets as in Blitz (Johnson and Guestrin, 2015), solved by ADMM or L-BFGS."""

    def accepts(self, objective: Objective, X: Design) -> bool:
        n, p = X.shape
        wide = not has_gram(X) if X.sparse else p > max(min(n, _LARGEST_SET), 256)
        return objective.has_l1 and wide

    def workspace(self, n: int, p: int, outputs: int) -> int:
        return 3 * super().workspace(n, p, outputs)

    def descend(self, target: Target) -> Descent:
        problem, _, null, first, strengths, objective = target
        limits, together = objective.limits, _shares_set(problem.X)
        improve = partial(_improve_together if together else _improve_each, problem, null)

        def one_chunk(
            start: Progress, _: None, chunk: Strengths
        ) -> tuple[Progress, None, AnyArray]:
            def one_round(state: _Round) -> _Round:
                progress = improve(chunk, limits.with_margin(), state)
                return _Round(*_screen(problem, progress, chunk, limits), state.number + 1)

            def going(state: _Round) -> AnyArray:
                most = _MOST_ROUNDS if limits.final else _FIRST_ROUNDS
                return state.wanted.any() & (state.number < most)

            state = _Round(*_screen(problem, start, chunk, limits), np.int32(0))
            progress = loop.repeat(going, one_round, state).progress
            return progress, None, proved_separable(problem, chunk, progress)

        problems = len(problem.folds.weights) * problem.unknowns[0]
        size = blocks.even(len(strengths.l1), blocks.lanes() // problems if together else _CHUNK)
        return along(one_chunk, (first, None), strengths, size, problem, limits)


class _Round(NamedTuple):
    progress: Progress
    priority: AnyArray  # (folds, p) each column's claim to a place in the set
    wanted: AnyArray  # (folds,) the size that the set needs, or 0 once the fold is done
    number: AnyArray


def _shares_set(X: Design) -> bool:
    return X.sparse or X.sharded


def _improve_together(
    problem: Problem, null: Progress, strengths: Strengths, limits: Limits, state: _Round
) -> Progress:
    priority, p = state.priority.max(axis=0), problem.X.shape[1]
    sizes = [int(size) for size in _LEAST_SHARED * 4 ** np.arange(3) if 2 * size < p]
    active = xp.isinf(priority).sum()
    given = problem, null, state.progress, strengths, limits, priority
    return _evaluated(problem, state.progress, _improve(*given, active + active // 3 + 1, sizes))


def _improve_each(
    problem: Problem, null: Progress, strengths: Strengths, limits: Limits, state: _Round
) -> Progress:
    def one_fold(items: tuple[Any, ...]) -> _Moved:
        fold, priority, wanted, *starts = items
        alone, (first, start) = problem.with_fold(fold), loop.take(starts, None)
        sizes = _own_sizes(*problem.X.shape)
        return loop.take(
            _improve(alone, first, start, strengths, limits, priority, wanted, sizes), 0
        )

    items = problem.folds, state.priority, state.wanted, null, state.progress
    return _evaluated(problem, state.progress, loop.each(one_fold, items, apart=True))


def _evaluated(problem: Problem, before: Progress, moved: _Moved) -> Progress:
    return Progress(evaluate(problem, moved.u), moved.curvature, before.residual, moved.iterations)


def _improve(
    problem: Problem,
    null: Progress,
    progress: Progress,
    strengths: Strengths,
    limits: Limits,
    priority: AnyArray,
    wanted: AnyArray,
    sizes: list[int],
) -> _Moved:
    """Solve on the least of the sets that has the `wanted` size, or else on all columns."""

    def on_set(size: int) -> _Moved:
        index, part, gram = (_shared_set if _shares_set(problem.X) else _own_set)(
            problem, priority, size=size
        )
        index, point = readable(index), progress.point
        u, gradient = loop.take((point.u, point.gradient), (..., index))
        start = evolve(progress, point=evolve(point, u=u, gradient=gradient))
        if gram is not None and problem.loss == losses.squared:
            quadratic = _quadratic(readable(part.folds.scale), gram, start.point, strengths)
            budget = evolve(limits, max_iter=limits.max_iter - start.iterations.max())
            end = minimise(quadratic, loop.take(null.point.gradient, (0, 0, 0, index)), budget)
            moved = _Moved(
                end.u[None, :, None], start.curvature, start.iterations + end.iterations[None]
            )
        else:
            moved = _Moved.of(solve_chunk(part, loop.take(gram, None), start, strengths, limits))
        return moved._replace(u=scatter(moved.u, index, problem.unknowns[1]))

    branches: list[Callable[[], _Moved]] = [
        partial(_Moved.of, progress),
        *(partial(on_set, size) for size in sizes),
        lambda: _Moved.of(solve_chunk(problem, None, progress, strengths, limits)),
    ]
    return loop.switch((wanted > np.array([0, *sizes])).sum(), branches)


def _shared_set(
    problem: Problem, priority: AnyArray, *, size: int
) -> tuple[AnyArray, Problem, None]:
    columns = xp.sort(xp.argsort(-priority)[:size])
    return pad(columns, len(priority)), problem.on_columns(columns), None


def _screen(
    problem: Problem, progress: Progress, strengths: Strengths, limits: Limits
) -> tuple[Progress, AnyArray, AnyArray]:
    """The first fields of a `_Round`."""
    residual, priority, wanted = _claims(problem, progress, strengths, limits)
    return readable((evolve(progress, residual=residual), priority, wanted))


@compiled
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


@compiled
def _own_set(problem: Problem, priority: Array, *, size: int) -> tuple[Array, Problem, Array]:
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
