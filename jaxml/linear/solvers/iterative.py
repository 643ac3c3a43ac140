"""What the solvers of any smooth loss share: each target in turn, from the null model."""

import dataclasses
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml import losses
from jaxml._inputs.data import Data
from jaxml._operators.design import Dense, Design
from jaxml._operators.split import Split
from jaxml._runtime import compiled, float_dtype, loop, readable, xp
from jaxml._runtime.pytree import evolve
from jaxml._runtime.status import Code
from jaxml.extend import Footprint
from jaxml.linear._classes import mean_of_present, place_classes
from jaxml.linear._floor import without_floor
from jaxml.linear._numerics.lbfgs import Progress, choose
from jaxml.linear._numerics.limits import Limits
from jaxml.linear._objective import Objective, Strengths
from jaxml.linear._problem import Problem, null_model, pad, prepare
from jaxml.linear._solutions import Solutions, join_targets, status_of, unscale
from jaxml.linear.solvers.path import Descent, history
from jaxml.linear.solvers.protocol import Solve, sizes, strongest_first


class Target(NamedTuple):
    """One target on all folds."""

    problem: Problem
    gram: Array | None
    null: Progress  # the model with no columns
    start: Progress  # that, or a better point
    strengths: Strengths  # (candidates,), strongest first
    objective: Objective


@dataclasses.dataclass(frozen=True)
class Iterative:
    solve_part: Solve  # for a problem on some of the columns

    def uses_gram(self, X: Design) -> bool:
        return False

    def descend(self, target: Target) -> Descent:
        raise NotImplementedError

    def workspace(self, n: int, p: int, outputs: int) -> int:
        """The floats that `descend` takes for each fold, besides any Gram matrix."""
        return 3 * n + (2 * history(p) + 10) * outputs * p

    def footprint(self, objective: Objective, data: Data) -> Footprint:
        n, p, outputs = sizes(objective, data)
        gram = 8 * p * p * self.uses_gram(data.X)
        return Footprint(gram + self.workspace(n, p, objective.outputs), 4 * outputs * p)

    def solve_path(
        self, objective: Objective, data: Data, split: Split, strengths: Strengths
    ) -> Solutions:
        folds, gram = prepare(objective, data, split, with_gram=self.uses_gram(data.X))
        targets = readable(data.y).reshape(len(data.y), -1).T

        starts = None
        if objective.start is not None:
            starts = objective.start.unknowns(folds.scale)
            starts = xp.moveaxis(
                starts.reshape(len(starts), 1, len(targets), objective.outputs, -1), 2, 0
            )

        def one_target(target: tuple[Array, Strengths, Array | None]) -> Solutions:
            y, path, u = target
            above, floor = without_floor(objective, data, folds, y)
            problem = Problem.of(objective, data.X, y, above)
            null = null_model(problem)
            start = (
                null
                if u is None
                else readable(_better(problem, null, u, loop.take(path, np.s_[:1])))
            )
            end = self.descend(Target(problem, gram, null, start, path, objective))
            solutions = _as_solutions(problem, end, path, objective.limits)
            return evolve(solutions, level=solutions.level + floor)

        solutions = strongest_first(
            lambda paths: join_targets(loop.each(one_target, (targets, paths, starts))),
            data,
            strengths,
        )
        if objective.loss.separable and 0 < (objective.unpenalised or 0) < data.X.shape[1]:
            solutions = _check_unpenalised(self.solve_part, objective, data, split, solutions)
        if data.classes is None:
            return solutions
        return place_classes(objective, solutions, folds.lacking)


@compiled
def _better(problem: Problem, null: Progress, u: Array, strengths: Strengths) -> Progress:
    """At u, for the folds where that beats the null model."""
    left_out = (problem.held()[:, None, None] > 0) | problem.folds.absent[:, None, :, None]
    point = problem.evaluate(jnp.where(left_out, 0, u))
    gain = null.point.loss - point.loss - problem.penalty(strengths).change(null.point.u, point.u)
    return choose(gain > 0, evolve(null, point=point, curvature=point.rough_curvature()), null)


def _as_solutions(problem: Problem, end: Descent, path: Strengths, limits: Limits) -> Solutions:
    u, folds = end.u, problem.folds
    if problem.loss == losses.softmax_cross_entropy:
        # It ignores what all classes share, so without an L1 term the optimum leaves that open.
        l1 = path.l1[None, :, None, None] * pad(readable(folds.scale.l1))[:, None, None]
        u = u - xp.where(l1 == 0, mean_of_present(u, readable(folds.lacking)), 0)
    stuck = (end.residual == np.inf) & (end.iterations < limits.max_iter)
    status = xp.where(stuck, np.int32(Code.ILL_CONDITIONED), status_of(end.residual, limits.tol))
    status = xp.where(end.separable, np.int32(Code.SEPARABLE), status)
    slopes, level = unscale(u[..., :-1], u[..., -1], folds.scale)
    return Solutions(slopes, level, status, end.residual, end.iterations)


def _check_unpenalised(
    solve: Solve, objective: Objective, data: Data, split: Split, solutions: Solutions
) -> Solutions:
    """A fold is separable at every strength if its unpenalised columns alone separate it."""
    count = objective.unpenalised or 0
    zeros = np.zeros(count, float_dtype())
    alone = evolve(
        objective, penalty_factor=zeros, has_l1=False, solver=None, penalty=None, start=None
    )
    columns = _least_penalised(data.X, objective.penalty_factor, count=count)
    zero = np.zeros((1, 1), float_dtype())
    status = readable(solve(alone, evolve(data, X=columns), split, Strengths(zero, zero)).status)
    status = xp.where(status == Code.SEPARABLE.value, status, solutions.status)
    return evolve(solutions, status=status)


@compiled
def _least_penalised(X: Design, penalty_factor: Array, *, count: int) -> Design:
    index = lax.top_k(-penalty_factor, count)[1]
    return X.subset(index) if X.sharded else Dense.of(X.columns(index))
