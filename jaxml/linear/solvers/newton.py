"""Newton's method with the exact Hessian, one problem at a time.

It fits unpenalised models, where it can tell separation from a distant optimum, and finishes the
problems that L-BFGS found too ill conditioned.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxml import losses
from jaxml._operators.design import Block
from jaxml._runtime import blocks, compiled, divide, epsilon, loop
from jaxml._runtime.linalg import add_diagonal, after, matmul
from jaxml.linear._numerics.active_set import active_set
from jaxml.linear._numerics.certificate import curvature_floor
from jaxml.linear._numerics.conjugate_gradients import dot
from jaxml.linear._numerics.lbfgs import PenaltyTerms, Point, Progress, choose
from jaxml.linear._numerics.limits import Limits
from jaxml.linear._numerics.spectrum import is_unclear, least_penalised
from jaxml.linear._objective import Strengths
from jaxml.linear._problem import Folded, Problem, pad

MOST_UNKNOWNS = 2048
_MOST_STEPS = 100
_FIRST_STEPS = 40  # before float64 takes over
_MOST_IDLE = 10
_DAMPING = 1e-2  # The share of its rough curvature that a loss is given at first where it has none.
_FAR = 30.0  # A change of score that takes any probability to the limit of the precision.


class _State(NamedTuple):
    progress: Progress
    separable: Array
    idle: Array
    done: Array


class _Model(NamedTuple):
    """The objective's curvature at one point."""

    hessian: Array
    curvature: Array  # (1, 1) the mean of the loss's part of its diagonal
    floor: Array  # in units of that
    units: Array  # the L2 penalty at unit strength


def separated_loss(problem: Problem, strengths: Strengths) -> Array:
    """(folds, candidates). An unpenalised loss this small proves that every row is on its side."""
    weights = problem.folds.weights
    least = jnp.where(weights > 0, weights, 1).min(axis=1, keepdims=True)
    provable = problem.loss.separable and problem.loss.task != "regression"
    unpenalised = ((strengths.l1 + strengths.l2 == 0) & provable)[None]
    return jnp.where(unpenalised & weights.any(axis=1, keepdims=True), least / 2, -jnp.inf)


@compiled
def newton(
    problem: Problem, strengths: Strengths, limits: Limits, progress: Progress
) -> tuple[Progress, Array]:
    """Continue every unconverged problem. Also says which are separable, (folds, candidates)."""

    def one_fold(by_fold: tuple[Folded, Progress]) -> tuple[Progress, Array]:
        fold, starts = by_fold

        def one_candidate(candidate: tuple[Strengths, Progress]) -> tuple[Progress, Array]:
            strength, start = loop.take(candidate, None)
            end = _descend(problem.with_fold(fold), strength, limits, loop.take(start, None))
            return loop.take(end, (0, 0))

        return lax.map(one_candidate, (strengths, starts))

    return lax.map(one_fold, (problem.folds, progress))


def _descend(
    problem: Problem, strengths: Strengths, limits: Limits, start: Progress
) -> tuple[Progress, Array]:
    penalty, enough = problem.penalty(strengths), separated_loss(problem, strengths)
    suspect = (strengths.l1 + strengths.l2 == 0)[None] & problem.loss.separable
    # A loss with straight parts may bend only one more row with each step.
    steps = _MOST_STEPS + 10 * start.point.u.size if limits.final else _FIRST_STEPS
    most = jnp.minimum(start.iterations + steps, limits.max_iter)

    def iterate(state: _State) -> _State:
        progress = state.progress
        before = penalty.evidence(progress.point, progress.curvature).stationarity()
        model = _model(problem, penalty, progress.point, _DAMPING * jnp.minimum(before[0, 0], 1))
        step, unclear = _step(problem, model, penalty, progress.point, limits)
        separable = jnp.zeros_like(suspect)
        if problem.loss.separable:
            flat = (suspect & (before < 1e-3))[0, 0]
            separable |= loop.when(flat, lambda _: _recedes(problem, progress.point.u, step), flat)
        point, stalled = _line_search(problem, penalty, progress.point, step)
        separable |= point.loss <= enough
        evidence = penalty.evidence(point, model.curvature, model.floor)
        residual = jnp.where(unclear, jnp.inf, evidence.residual(limits))
        # A small gradient alone does not rule out separation. The step must have shrunk too.
        checked = ~suspect | (before < 1e-3) & (jnp.abs(step).max() < 1e-2)
        checked |= progress.residual <= limits.tol
        # Where rounding keeps the gap open, the residual only wanders.
        idle = (before <= limits.tol) & ~(residual < 0.9 * progress.residual)
        idle = state.idle + idle.astype(jnp.int32)
        done = separable | stalled | ~(residual > limits.tol) & checked
        done |= idle > (_MOST_IDLE if limits.final else 1)
        after = Progress(point, model.curvature, residual, progress.iterations + 1)
        return _State(after, separable, idle, done)

    def going(state: _State) -> Array:
        return (~state.done & (state.progress.iterations < most))[0, 0]

    done = ~(start.residual > limits.tol)
    end = lax.while_loop(going, iterate, _State(start, done & False, 0 * most, done))
    return end.progress, end.separable


def _model(problem: Problem, penalty: PenaltyTerms, point: Point, damping: Array) -> _Model:
    shape, size = point.u.shape, point.u.size
    share = damping * point.rough_curvature()[0, 0] * divide(1, point.spread[0, 0] ** 2)
    hessian = problem.hessian(point.u[0, 0], averaged=False, damping=share).reshape(size, size)
    curvature = hessian.diagonal().mean()
    curvature = jnp.where(curvature > 0, curvature, 1)
    hessian = add_diagonal(hessian, jnp.broadcast_to(penalty.l2, shape).ravel())

    # No score depends on these directions, so they get a curvature that keeps steps out of them.
    absent = problem.folds.absent[0]
    held = jnp.maximum(problem.held()[0][None], absent[:, None].astype(hessian.dtype))
    hessian = add_diagonal(hessian, curvature * held.ravel())
    if problem.loss == losses.softmax_cross_entropy:
        present = (~absent).astype(hessian.dtype)
        free = (penalty.l2 if penalty.l1 is None else penalty.l1 + penalty.l2)[0, 0, 0] == 0
        shifts = jnp.outer(present, present) / present.sum()
        hessian += jnp.kron(shifts, jnp.diag(jnp.where(free, curvature, 0)))
    floor = curvature_floor(hessian).reshape(shape) / curvature
    units = jnp.broadcast_to(pad(problem.folds.scale.l2), shape[2:]).ravel()
    return _Model(after(floor, hessian), curvature[None, None], floor, units)


def _variances(problem: Problem, directions: Array) -> Array:
    """Of the scores along each column of `directions`. A Gram matrix would lose half the digits."""
    u = directions.T.reshape(1, -1, *problem.unknowns)
    scores, n = problem.scorer(u), len(problem.y)

    def add(total: Array, block: Block) -> Array:
        weights = block.weights(problem.folds.weights)[None]
        counted = (weights > 0) & ~problem.folds.absent[..., None]
        return total + jnp.where(counted, weights * scores(block)[0] ** 2, 0).sum(axis=(1, 2))

    size = blocks.rows(n, u.shape[1] * u.shape[2])
    return problem.X.reduce_dense(add, jnp.zeros(u.shape[1], u.dtype), size)


def _step(
    problem: Problem, model: _Model, penalty: PenaltyTerms, point: Point, limits: Limits
) -> tuple[Array, Array]:
    """The minimiser of the local quadratic model, less u, and whether its rank is in doubt."""
    shape, u, curvature = point.u.shape, point.u.ravel(), model.curvature[0, 0]
    l2 = jnp.broadcast_to(penalty.l2, shape).ravel()
    hessian, gradient = model.hessian, point.gradient.ravel() + l2 * u

    def smooth(_: object) -> tuple[Array, Array]:
        # Dependent columns leave null directions. Stay out of them.
        lengths = jnp.sqrt(curvature + l2)
        values, vectors = jnp.linalg.eigh(hessian / jnp.outer(lengths, lengths))
        resolved = 2 * epsilon() * values[-1]
        least, spans = jnp.maximum(resolved, limits.noise**2), values
        if limits.final:  # The loss may be flat along a direction in which the columns do vary.
            directions = vectors * (jnp.sqrt(curvature) / lengths)[:, None]
            spans = loop.when(values[0] <= least, lambda _: _variances(problem, directions), values)
            spans = jnp.where(values <= least, spans, values)
        gains = jnp.where((spans > least) & (values > resolved), 1 / values, 0)
        step = -matmul(vectors, gains * matmul(gradient / lengths, vectors))
        if not limits.final:
            return step / lengths, jnp.array(False)
        null = (spans <= least) & ~l2.any()
        step = least_penalised(step[:, None], vectors, null, model.units, jnp.sqrt(least))[:, 0]
        # Weak directions among other columns say nothing about these.
        related = matmul(jnp.linalg.norm(jnp.where(null[None], vectors, 0), axis=1), abs(vectors))
        # An exact dependence leaves only what the rounding of its direction takes from others.
        singular = jnp.sqrt(jnp.abs(spans))
        inexact = singular > epsilon() * lax.rsqrt(values.min(initial=1, where=values > resolved))
        hidden = null & inexact & (singular > 100 * limits.noise)
        singular = jnp.where((related > 0.1) & inexact, singular, jnp.inf)
        return step / lengths, hidden.any() | is_unclear(singular, limits.noise)

    if penalty.l1 is None:
        step, unclear = smooth(None)
        return step.reshape(shape), unclear
    l1 = jnp.broadcast_to(penalty.l1, shape).ravel()
    # Rounding can leave a null direction curving down, where the model would have no minimum.
    convex = add_diagonal(hessian, 16 * epsilon() * (hessian.diagonal() + curvature))
    slack = (limits.blur / 2 + epsilon()) * point.spread[0, 0]
    most = jnp.where(l1.any(), 10_000, 0)
    target, _ = active_set(convex, gradient, l1, u, slack, curvature, most)
    step, unclear = loop.when(~l1.any(), smooth, (target - u, jnp.array(False)))
    return step.reshape(shape), unclear


class _Search(NamedTuple):
    best: Point
    improved: Array  # whether that is better than the start
    length: Array
    low: Array  # The least value lies between these lengths.
    high: Array
    done: Array


def _line_search(
    problem: Problem, penalty: PenaltyTerms, point: Point, step: Array
) -> tuple[Point, Array]:
    """The whole step if it will do, and else the least value along it, which a loss with straight
    parts needs if it is to find its next bend. Also says whether there was none."""
    first = dot(penalty.steepest(point), step)[0, 0]

    def probe(search: _Search) -> _Search:
        trial, length = problem.evaluate(point.u + search.length * step), search.length
        accepted, slope = penalty.accepts(point, trial), dot(penalty.steepest(trial), step)[0, 0]
        falling = accepted[0, 0] & (slope < 0)
        low, high = jnp.where(falling, length, search.low), jnp.where(falling, search.high, length)
        level = jnp.abs(slope) <= -first * jnp.where(length == 1, 0.5, 0.01)
        done = accepted[0, 0] & level | ~(high - low > 16 * epsilon() * high) | (high < 1e-20)
        following = jnp.where(low > 0, (low + high) / 2, high / 4)
        best = choose(accepted, trial, search.best)
        return _Search(best, search.improved | accepted, following, low, high, done)

    one = jnp.ones((), step.dtype)
    start = _Search(point, jnp.zeros((1, 1), bool), one, 0 * one, one, ~(first < 0))
    end = lax.while_loop(lambda search: ~search.done, probe, start)
    return end.best, ~end.improved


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
