"""A linear model solved by gradient descent or by the user's optax optimiser."""

import jax.numpy as jnp
from jax import Array, lax

from jaxml._operators.design import Design
from jaxml._runtime import compiled, epsilon, loop, readable
from jaxml.linear._curvature import floor_of
from jaxml.linear._numerics.lbfgs import Point, Progress
from jaxml.linear._numerics.limits import Limits
from jaxml.linear._objective import Objective, Strengths
from jaxml.linear._problem import Folded, Problem
from jaxml.linear.solvers.iterative import Iterative, Target
from jaxml.linear.solvers.newton import separated_loss
from jaxml.linear.solvers.path import Descent
from jaxml.linear.solvers.protocol import has_gram
from jaxml.optimize import _descent
from jaxml.optimize._optax import Current, Optimizer

_MOST_ANCHORS = 6


class External(Iterative):
    """Steepest descent with Kiefer's (1953) golden-section search, or an optimiser from optax."""

    def accepts(self, objective: Objective, X: Design) -> bool:
        return objective.solver is not None

    def uses_gram(self, X: Design) -> bool:
        return has_gram(X)

    def descend(self, target: Target) -> Descent:
        problem, gram, _, start, strengths, objective = target
        limits, solver = objective.limits, objective.solver
        return readable(_solve_path(problem, gram, start, strengths, limits, solver=solver))


@compiled
def _solve_path(
    problem: Problem,
    gram: Array | None,
    null: Progress,
    strengths: Strengths,
    limits: Limits,
    *,
    solver: Current | str | None,
) -> Descent:
    """Each problem on its own, from the null model, to the same tolerance as any other solver."""
    optimizer = solver if isinstance(solver, Current) else _descent.steepest_descent()

    def one_fold(by_fold: tuple[Folded, Progress, Array | None]) -> Descent:
        fold, start, floor = by_fold
        single, (start, floor) = problem.with_fold(fold), loop.take((start, floor), None)
        return loop.over(
            lambda s: _solve(single, start, floor, loop.take(s, None), limits, optimizer), strengths
        )

    return loop.over(one_fold, (problem.folds, null, floor_of(problem, gram)))


def _solve(
    problem: Problem,
    null: Progress,
    floor: Array | None,
    strengths: Strengths,
    limits: Limits,
    optimizer: Optimizer | Current,
) -> Descent:
    penalty, enough = problem.penalty(strengths), separated_loss(problem, strengths)
    # A column with a heavy penalty would otherwise set the step size for all the rest.
    stretch = lax.rsqrt(1 + penalty.l2 / null.curvature[..., None, None])

    def residual(point: Point) -> Array:
        curvature = jnp.minimum(null.curvature, point.rough_curvature())  # No step measures it.
        return penalty.evidence(point, curvature, floor).residual(limits)

    def unfinished(point: Point) -> Array:
        far = residual(point) > limits.tol
        return (far & (point.loss > enough))[0, 0]

    def from_anchor(state: tuple[Point, Array, Array, Array]) -> tuple[Point, Array, Array, Array]:
        """Near the optimum, rounding hides changes in the loss from a line search. The trapezoid
        rule on the gradient still sees them, measured from a point nearby."""
        anchor, _, spent, anchors = state

        def measure(step: Array) -> tuple[Array, Array]:
            point = problem.evaluate(anchor.u + stretch * step)
            change = point.loss - anchor.loss + penalty.change(anchor.u, point.u)
            slope = stretch * penalty.steepest(point)
            trapezoid = jnp.sum((stretch * penalty.steepest(anchor) + slope) * step) / 2
            hidden = jnp.abs(change - trapezoid) < 8 * epsilon() * jnp.abs(anchor.loss)
            return jnp.where(hidden, trapezoid, change)[0, 0], slope

        def loss(step: Array) -> Array:
            value, slope = measure(fixed := lax.stop_gradient(step))
            return value + jnp.sum(slope * (step - fixed))

        def settled(before: _descent.Iterate, after: _descent.Iterate) -> Array:
            stuck = (after.value == before.value) & (after.iterations > 1)
            return stuck | ~unfinished(problem.evaluate(anchor.u + stretch * after.params))

        start = _descent.begin(loss, jnp.zeros_like(anchor.u), optimizer)
        end = _descent.descend(loss, start, optimizer, settled, limits.max_iter - spent)[0]
        point = problem.evaluate(anchor.u + stretch * end.params)
        return point, end.finite, spent + end.iterations, anchors + 1

    def going(state: tuple[Point, Array, Array, Array]) -> Array:
        point, finite, spent, anchors = state
        return unfinished(point) & finite & (spent < limits.max_iter) & (anchors < _MOST_ANCHORS)

    state = null.point, jnp.array(True), jnp.int32(0), jnp.int32(0)
    point, finite, spent, _ = lax.while_loop(going, from_anchor, state)
    reached = jnp.where(finite, residual(point)[0, 0], jnp.nan)
    return Descent(point.u[0, 0], reached, spent, (point.loss <= enough)[0, 0])
