"""Which solver a linear model gets, and what it costs in memory."""

import enum

import jax
import numpy as np
from jax import Array, lax

from jaxml import losses
from jaxml._core import loop
from jaxml._core.arrays import float_dtype, namespace, readable
from jaxml._core.data import Data
from jaxml._core.design import Dense, Design
from jaxml._core.kernels import kernel
from jaxml._core.pytree import evolve
from jaxml._core.split import Split
from jaxml._core.status import Code
from jaxml.linear import (
    _external,
    _kernel,
    _lasso,
    _ridge,
    _row_space,
    _shared_set,
    _smooth,
    _working_set,
)
from jaxml.linear._classes import mean_of_present, place_classes
from jaxml.linear._floor import without_floor
from jaxml.linear._objective import Objective, Strengths
from jaxml.linear._problem import Problem, null_model, pad, prepare
from jaxml.linear._solutions import Solutions, join_targets, status_of, unscale

LARGEST_GRAM = 4096


class Route(enum.Enum):
    RIDGE = enum.auto()
    LASSO = enum.auto()
    GRAM = enum.auto()  # L-BFGS with a Gram matrix as preconditioner
    DIAGONAL = enum.auto()  # L-BFGS without
    WORKING_SET = enum.auto()
    ROW_SPACE = enum.auto()
    KERNEL = enum.auto()  # wide sparse X with L2: one unknown for each row
    SHARED_SET = enum.auto()  # wide sparse or sharded X with L1
    EXTERNAL = enum.auto()  # the user's choice of solver


_WIDE = {Route.WORKING_SET: _working_set, Route.SHARED_SET: _shared_set, Route.KERNEL: _kernel}


def has_gram(X: Design) -> bool:
    """Whether its Gram matrix is worth forming. A narrow sparse X gives one a block at a time."""
    n, p = X.shape
    return p <= max(min(n, 512 if X.sparse else LARGEST_GRAM), 256)


def route(objective: Objective, data: Data) -> Route:
    (n, p), squared = data.X.shape, objective.loss == losses.squared
    if objective.solver is not None:
        return Route.EXTERNAL
    if data.X.sparse and not has_gram(data.X):
        if objective.has_l1:
            return Route.SHARED_SET
        return Route.KERNEL if objective.unpenalised == 0 and 2 * p > n else Route.DIAGONAL
    if objective.has_l1:
        if p > max(min(n, LARGEST_GRAM // 2), 256):
            return Route.SHARED_SET if data.X.sharded else Route.WORKING_SET
        return Route.LASSO if squared else Route.GRAM
    rotated = n + _row_space.free_columns(objective)
    can_rotate = (
        rotated <= LARGEST_GRAM and objective.unpenalised is not None and not data.X.sharded
    )
    if p > max(rotated, 256) and can_rotate:
        return Route.ROW_SPACE
    if p > LARGEST_GRAM:
        return Route.DIAGONAL
    return Route.RIDGE if squared else Route.GRAM


def footprint(objective: Objective, data: Data) -> tuple[int, int]:
    """Bytes for each fold, and for each candidate of each fold."""
    (n, p), chosen = data.X.shape, route(objective, data)
    outputs = data.y.shape[1] if data.y.ndim == 2 else objective.outputs
    each = 4 * outputs * p
    search = (2 * _smooth.history(p) + 10) * objective.outputs * p
    fold = {
        Route.RIDGE: 4 * p * (p + outputs),
        Route.LASSO: 4 * p * (p + outputs),
        Route.GRAM: 8 * p * p + 3 * n + search,
        Route.EXTERNAL: 3 * n + search,
        Route.DIAGONAL: 3 * n + search,
        Route.KERNEL: objective.outputs * (16 * n + 8 * p),
        Route.SHARED_SET: 3 * n + search,
        Route.WORKING_SET: 3 * n + search * 3,
        Route.ROW_SPACE: 3 * n + 2 * n * (p + outputs) * objective.factored,
    }[chosen]
    ridge = chosen in (Route.RIDGE, Route.ROW_SPACE) and objective.loss == losses.squared
    if ridge and objective.factored:
        each = 4 * (p + outputs)
    return fold * float_dtype().itemsize, each * float_dtype().itemsize


def solve(objective: Objective, data: Data, split: Split, strengths: Strengths) -> Solutions:
    """`strengths` is (candidates, 1 or targets)."""
    chosen = route(objective, data)
    if objective.unpenalised == data.X.shape[1]:
        strengths = Strengths(0 * strengths.l1, 0 * strengths.l2)
    if chosen is Route.ROW_SPACE:
        solve_tall = jax.tree_util.Partial(solve, strengths=strengths)
        return _row_space.solve(objective, data, split, solve_tall)
    if chosen is Route.RIDGE:
        return _ridge.solve(objective, data, split, strengths.l2)

    # Each solve starts from the one before it, so go from the simplest model to the richest.
    xp = namespace(strengths)
    total = (strengths.l1 + strengths.l2)[:, 0]
    mix = xp.round(strengths.l1[:, 0] / xp.maximum(total, 1e-30), 4)
    order = xp.lexsort((-total, xp.where(total > 0, -mix, 1)))
    targets = data.y.shape[1] if data.y.ndim == 2 else 1
    path = jax.tree.map(lambda s: xp.broadcast_to(s[order].T, (targets, len(order))), strengths)
    if chosen is Route.LASSO:
        found = _lasso.solve(objective, data, split, path)
    else:
        found = _by_descent(objective, data, split, path, chosen)
    return loop.take(found, (slice(None), xp.argsort(order)))


def _by_descent(
    objective: Objective, data: Data, split: Split, path: Strengths, chosen: Route
) -> Solutions:
    """`path` is (targets, candidates). Targets are solved in turn."""
    with_gram = chosen is Route.GRAM or (chosen is Route.EXTERNAL and has_gram(data.X))
    folds, gram = prepare(objective, data, split, with_gram=with_gram)
    limits = objective.limits

    def one_target(items: tuple[Array, Strengths]) -> Solutions:
        own, floor = without_floor(objective, data, folds, items[0])
        problem, strengths = Problem.of(objective, data.X, items[0], own), items[1]
        null = null_model(problem)
        if chosen in _WIDE:
            end = _WIDE[chosen].solve_path(problem, null, strengths, limits)
        elif chosen is Route.EXTERNAL:
            solver = objective.solver
            end = readable(
                _external.solve_path(problem, gram, null, strengths, limits, solver=solver)
            )
        else:
            end = _smooth.solve_path(problem, gram, null, strengths, limits)
        u = end.u
        if objective.loss == losses.softmax_cross_entropy:
            # It ignores what all classes share, so without an L1 term the optimum leaves that open.
            l1 = strengths.l1[None, :, None, None] * pad(readable(folds.scale.l1))[:, None, None]
            u = u - namespace(u, l1).where(l1 == 0, mean_of_present(u, readable(folds.lacking)), 0)
        slopes, level = unscale(u[..., :-1], u[..., -1], problem.folds.scale)
        status = status_of(end.residual, limits.tol)
        xp, stuck = namespace(end), (end.residual == np.inf) & (end.iterations < limits.max_iter)
        status = xp.where(stuck, np.int32(Code.ILL_CONDITIONED), status)
        status = xp.where(end.separable, np.int32(Code.SEPARABLE), status)
        return Solutions(slopes, level + floor, status, end.residual, end.iterations)

    targets = readable(data.y).reshape(len(data.y), -1).T
    found = join_targets(loop.each(one_target, (targets, path), given=(folds, limits)))
    if objective.loss.separable and 0 < (objective.unpenalised or 0) < data.X.shape[1]:
        found = _check_unpenalised(objective, data, split, found)
    return found if data.classes is None else place_classes(objective, found, folds.lacking)


def _check_unpenalised(
    objective: Objective, data: Data, split: Split, found: Solutions
) -> Solutions:
    """A fold is separable at every strength if its unpenalised columns alone separate it."""
    count = objective.unpenalised or 0
    alone = evolve(
        objective, penalty_factor=np.zeros(count, float_dtype()), has_l1=False, solver=None
    )
    columns = _least_penalised(data.X, objective.penalty_factor, count=count)
    zero = np.zeros((1, 1), float_dtype())
    status = readable(solve(alone, evolve(data, X=columns), split, Strengths(zero, zero)).status)
    xp = namespace(status, found)
    return evolve(found, status=xp.where(status == Code.SEPARABLE.value, status, found.status))


@kernel
def _least_penalised(X: Design, penalty_factor: Array, *, count: int) -> Design:
    index = lax.top_k(-penalty_factor, count)[1]
    return X.subset(index) if X.sharded else Dense.of(X.columns(index))
