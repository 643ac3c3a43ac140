"""L1 penalties on wide sparse X: all folds descend together on the columns that any one needs."""

from functools import partial

import numpy as np

from jaxml._core import blocks, loop
from jaxml._core.arrays import AnyArray, namespace, readable
from jaxml._core.pytree import evolve
from jaxml.linear import _smooth
from jaxml.linear._objective import Strengths
from jaxml.linear._problem import Problem, evaluate, pad
from jaxml.linear._working_set import in_rounds, scatter
from jaxml.optimize._lbfgs import Progress
from jaxml.optimize._optimality import Limits

_LEAST = 2048  # Below this, the products cost more than all that depends on the set's size.


def solve_path(
    problem: Problem, null: Progress, strengths: Strengths, limits: Limits
) -> _smooth.Descent:
    """Solve for `strengths` (candidates,), strongest first."""
    p = problem.X.shape[1]
    sizes = [size for size in _LEAST * 4 ** np.arange(3) if 2 * size < p]
    inner = limits.with_margin()

    def on_set(chunk: Strengths, progress: Progress, priority: AnyArray, size: int) -> Progress:
        index, part = _restrict(problem, priority, size)
        point, index = progress.point, readable(index)
        u, gradient = loop.take((point.u, point.gradient), (..., index))
        start = evolve(progress, point=evolve(point, u=u, gradient=gradient))
        end = _smooth.solve_chunk(part, None, start, chunk, inner)
        return evolve(end, point=evaluate(problem, scatter(readable(end.point.u), index, p + 1)))

    def improve(chunk: Strengths, progress: Progress, by_fold: AnyArray, _: AnyArray) -> Progress:
        priority = by_fold.max(axis=0)
        active = namespace(priority).isinf(priority).sum()
        branches = [partial(on_set, chunk, progress, priority, int(size)) for size in sizes]
        branches.append(partial(_smooth.solve_chunk, problem, None, progress, chunk, inner))
        return loop.switch((active + active // 3 > np.array(sizes, int)).sum(), branches)

    size = blocks.even(
        len(strengths.l1), blocks.lanes() // (len(problem.folds.weights) * problem.unknowns[0])
    )
    return in_rounds(improve, problem, null, strengths, limits, size)


def _restrict(problem: Problem, priority: AnyArray, size: int) -> tuple[AnyArray, Problem]:
    """The set, with the intercept last, and the problem on it."""
    xp = namespace(priority)
    columns = xp.sort(xp.argsort(-priority)[:size])
    return pad(columns, len(priority)), problem.on_columns(columns)
