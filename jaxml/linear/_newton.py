"""Newton's method with the exact Hessian, one problem at a time.

It fits unpenalised models, where it can tell separation from a distant optimum, and finishes the
problems that L-BFGS found too ill conditioned.
"""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxml._core import loop
from jaxml._core.design import Block
from jaxml._core.kernels import kernel
from jaxml._core.linalg import add_diagonal, matmul
from jaxml.linear._objective import Strengths
from jaxml.linear._problem import Folded, Problem
from jaxml.optimize._active_set import active_set
from jaxml.optimize._lbfgs import Penalty, Point, Progress, choose
from jaxml.optimize._optimality import Limits, epsilon, yardstick

MOST_UNKNOWNS = 2048
_MOST_STEPS = 100
_FAR = 30.0  # A change of score that takes any probability to the limit of the precision.


def separated_loss(problem: Problem, strengths: Strengths) -> Array:
    """(folds, candidates). An unpenalised loss this small proves that every row is on its side."""
    weights = problem.folds.weights
    least = jnp.where(weights > 0, weights, 1).min(axis=1, keepdims=True)
    provable = problem.loss.separable and problem.loss.task != "regression"
    unpenalised = ((strengths.l1 + strengths.l2 == 0) & provable)[None]
    return jnp.where(unpenalised & weights.any(axis=1, keepdims=True), least / 2, -jnp.inf)


@kernel
def newton(
    problem: Problem, strengths: Strengths, limits: Limits, progress: Progress
) -> tuple[Progress, Array]:
    """Continue every unconverged problem. Also says which are separable, (folds, candidates)."""

    def one_fold(items: tuple[Folded, Progress]) -> tuple[Progress, Array]:
        def one(pair: tuple[Strengths, Progress]) -> tuple[Progress, Array]:
            strength, start = loop.take(pair[0], None), loop.take(pair[1], (None, None))
            return loop.take(_descend(problem.with_fold(items[0]), strength, limits, start), (0, 0))

        return lax.map(one, (strengths, items[1]))

    return lax.map(one_fold, (problem.folds, progress))


def _descend(
    problem: Problem, strengths: Strengths, limits: Limits, start: Progress
) -> tuple[Progress, Array]:
    penalty, enough = problem.penalty(strengths), separated_loss(problem, strengths)
    suspect = (strengths.l1 + strengths.l2 == 0)[None] & problem.loss.separable
    most = jnp.minimum(start.iterations + _MOST_STEPS, limits.max_iter)

    def iterate(state: tuple[Progress, Array, Array]) -> tuple[Progress, Array, Array]:
        progress = state[0]
        point = progress.point
        slack = limits.tol * yardstick(point.spread, progress.curvature, point.u)[0, 0] / 10
        step, curvature = _step(problem, penalty, point, slack)
        separable = jnp.zeros_like(suspect)
        if problem.loss.separable:
            flat = (suspect & (progress.residual < 1e-3))[0, 0]
            separable |= loop.when(flat, lambda _: _recedes(problem, point.u, step), flat)
        point, stalled = _line_search(problem, penalty, point, step)
        separable |= point.loss <= enough
        residual = penalty.residual(point, curvature)
        # A small gradient alone does not rule out separation. The step must have shrunk too.
        checked = ~suspect | (progress.residual < 1e-3) & (jnp.abs(step).max() < 1e-2)
        checked |= progress.residual <= limits.tol
        done = separable | stalled | ~(residual > limits.tol) & checked
        return Progress(point, curvature, residual, progress.iterations + 1), separable, done

    def going(state: tuple[Progress, Array, Array]) -> Array:
        return (~state[2] & (state[0].iterations < most))[0, 0]

    state = start, jnp.zeros_like(suspect), ~(start.residual > limits.tol)
    return lax.while_loop(going, iterate, state)[:2]


def _step(problem: Problem, penalty: Penalty, point: Point, slack: Array) -> tuple[Array, Array]:
    """The minimiser of the local quadratic model, less u, and the mean curvature of the loss."""
    shape, u = point.u.shape, point.u.ravel()
    hessian = problem.hessian(point.u[0, 0], averaged=False).reshape(len(u), len(u))
    curvature = hessian.diagonal().mean()[None, None]
    l2 = jnp.broadcast_to(penalty.l2, shape).ravel()
    hessian, gradient = add_diagonal(hessian, l2), point.gradient.ravel() + l2 * u

    def smooth(_: Array) -> Array:
        # Dependent columns and the softmax both leave null directions. Stay out of them.
        lengths = jnp.sqrt(curvature[0] + l2)
        values, vectors = jnp.linalg.eigh(hessian / jnp.outer(lengths, lengths))
        gains = jnp.where(values > 2 * epsilon() * values[-1], 1 / values, 0)
        return -matmul(vectors, gains * matmul(gradient / lengths, vectors)) / lengths

    if penalty.l1 is None:
        return smooth(u).reshape(shape), curvature
    l1 = jnp.broadcast_to(penalty.l1, shape).ravel()
    # Rounding can leave a null direction curving down, where the model would have no minimum.
    convex = add_diagonal(hessian, 16 * epsilon() * (hessian.diagonal() + curvature[0]))
    target, _ = active_set(convex, gradient, l1, u, slack, jnp.where(l1.any(), 10_000, 0))
    return loop.when(~l1.any(), smooth, target - u).reshape(shape), curvature


def _line_search(
    problem: Problem, penalty: Penalty, point: Point, step: Array
) -> tuple[Point, Array]:
    """Halve the step until it is accepted. Also says whether none was."""

    def shorten(state: tuple[Point, Array, Array]) -> tuple[Point, Array, Array]:
        trial = problem.evaluate(point.u + state[1] * step)
        return trial, state[1] / 2, penalty.accepts(point, trial)

    start = point, jnp.ones((), step.dtype), jnp.zeros((1, 1), bool)
    trial, _, accepted = lax.while_loop(lambda s: ~s[2][0, 0] & (s[1] > 1e-9), shorten, start)
    return choose(accepted, trial, point), ~accepted


def _recedes(problem: Problem, u: Array, step: Array) -> Array:
    """Whether the step is still large, and going far along it would raise no row's loss."""
    here, there = problem.scorer(u), problem.scorer(u + step)

    def largest(measure: Callable[[Block], Array]) -> Array:
        def add(most: Array, block: Block) -> Array:
            used = block.weights(problem.folds.weights)[0] > 0
            return jnp.maximum(most, jnp.where(used, measure(block), 0).max())

        return problem.X.reduce(add, jnp.zeros((), u.dtype), u.shape[2], "max")

    reach = largest(lambda block: jnp.abs(there(block) - here(block))[0, 0].max(axis=0))
    far = problem.scorer(u + step * _FAR / reach)

    def rise(block: Block) -> Array:
        scores = jnp.concatenate([far(block)[0], here(block)[0]])
        after, before = problem.by_row(problem.loss.example, scores, block.take(problem.y))
        return after - before

    return (reach > 0.1) & (largest(rise) < 0.05)
