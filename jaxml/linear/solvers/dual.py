"""L2 penalties on wide sparse X, by conjugate gradients with one unknown for each row.

The slopes are S X'a, where S undoes the penalty's units, so the scores are K a with K = X S X'.
Only the product with K touches anything as long as a row of X, and a line search needs none.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml._operators.design import Design
from jaxml._runtime import AnyArray, blocks, compiled, divide, epsilon, loop, readable
from jaxml._runtime.pytree import evolve, frozen
from jaxml.linear._numerics import certificate
from jaxml.linear._numerics.canonical import ABSENT
from jaxml.linear._numerics.conjugate_gradients import dot, each
from jaxml.linear._numerics.lbfgs import Progress, choose
from jaxml.linear._numerics.limits import Limits
from jaxml.linear._objective import Objective, Strengths
from jaxml.linear._problem import Folded, Problem
from jaxml.linear.solvers import quasi_newton
from jaxml.linear.solvers.iterative import Iterative, Target
from jaxml.linear.solvers.newton import separated_loss
from jaxml.linear.solvers.path import Descent, along, proved_separable
from jaxml.linear.solvers.protocol import has_gram

_SAMPLED = 4096
_MOST_STEPS = 300  # What is slower than this has columns in uneven units, which L-BFGS evens out.


@frozen
class _Dual:
    """A point or a direction. Each field leads with (folds, candidates, outputs)."""

    a: AnyArray  # (n,)
    image: AnyArray  # (n,) K a
    level: AnyArray  # (1,) the intercept

    def plus(self, other: "_Dual", length: Array) -> "_Dual":
        return jax.tree.map(lambda here, step: here + each(length) * step, self, other)


_Pair = tuple[_Dual, _Dual]  # the last solution on the path, and the way that led to it


@frozen
class _State:
    point: _Dual
    direction: _Dual
    steepest: Array  # the last gradient, less its factor K
    size: Array  # (folds, candidates) its squared length
    going: Array  # (folds, candidates)
    steps: Array


class DualGradients(Iterative):
    """Conjugate gradients (Polak and Ribière, 1969) in the kernel's metric (Chapelle, 2007)."""

    def accepts(self, objective: Objective, X: Design) -> bool:
        wide = X.sparse and not has_gram(X) and 2 * X.shape[1] > X.shape[0]
        return wide and not objective.has_l1 and objective.unpenalised == 0

    def workspace(self, n: int, p: int, outputs: int) -> int:
        return outputs * (16 * n + 8 * p)

    def descend(self, target: Target) -> Descent:
        problem, _, null, _, strengths, objective = target
        limits = objective.limits

        def solve(_: Progress, duals: _Pair, chunk: Strengths) -> tuple[Progress, _Pair, AnyArray]:
            progress, duals = _descend(problem, *duals, chunk, limits)

            def finish(by_fold: tuple[Folded, Progress]) -> Progress:
                fold, reached = by_fold
                single, start = problem.with_fold(fold), loop.take(reached, None)
                return loop.take(quasi_newton.solve_chunk(single, None, start, chunk, limits), 0)

            # K a drifts by rounding, so the residual is measured afresh on the slopes themselves.
            unfinished = (readable(progress.residual) > limits.tol).any()
            progress = loop.when(
                unfinished, lambda reached: loop.each(finish, (problem.folds, reached)), progress
            )
            return progress, duals, proved_separable(problem, chunk, progress)

        level = readable(null.point.u)[..., -1:]
        zeros = np.zeros((*level.shape[:-1], len(problem.y)), level.dtype)
        duals = _Dual(zeros, zeros, level), _Dual(zeros, zeros, np.zeros(level.shape, level.dtype))
        size = blocks.even(len(strengths.l2), blocks.lanes() // level.size)
        return along(solve, (null, duals), strengths, size, problem, limits)


@compiled
def _descend(
    problem: Problem, start: _Dual, trend: _Dual, strengths: Strengths, limits: Limits
) -> tuple[Progress, _Pair]:
    """From the last solution on the path and the way that led to it, which it also passes on."""
    X: Any = problem.X
    scale, weights = problem.folds.scale, problem.folds.weights[:, None, None]
    shape = (len(weights), len(strengths.l2), problem.unknowns[0])
    strength, enough = strengths.l2[None], separated_loss(problem, strengths)

    def by_column(values: Array) -> Array:
        """From (folds, p) to one column for each problem."""
        return jnp.repeat(values.T, shape[1] * shape[2], axis=1)

    inverse, units = by_column(scale.inverse), by_column(divide(scale.inverse**2, scale.l2))
    inverse, units = lax.optimization_barrier((inverse, units))

    def backward(r: Array) -> Array:
        """The centred X, transposed, times r."""
        r = r - weights * r.sum(axis=-1, keepdims=True) if problem.intercept else r
        return X.backward(r.reshape(-1, r.shape[-1]).T)

    def forward(slopes: Array) -> Array:
        scores = jnp.where(weights > 0, X.forward(slopes).T.reshape(*shape, -1), 0)
        return scores - (weights * scores).sum(axis=-1, keepdims=True) * float(problem.intercept)

    def scores(point: _Dual) -> Array:
        return point.image + jnp.where(problem.folds.absent[:, None, :, None], ABSENT, point.level)

    def loss(point: _Dual) -> Array:
        values = problem.by_row(problem.loss.example, scores(point), problem.y)
        return jnp.where(weights[:, 0] > 0, weights[:, 0] * values, 0).sum(axis=-1)

    def slope(scores: Array) -> Array:
        slopes = problem.by_row(jax.grad(problem.loss.example), scores, problem.y)
        return jnp.where(weights > 0, slopes, 0)

    def search(point: _Dual, way: _Dual, going: Array) -> tuple[_Dual, Array, Array]:
        """A Newton step in the plane of `way` and the intercept's own descent, cut until it helps.
        Also gives the loss, and whether there was such a step."""
        slopes, curved = jax.linearize(slope, scores(point))
        total = (weights * slopes).sum(axis=-1, keepdims=True) * float(problem.intercept)
        shift = divide(-total, (weights * slopes**2).sum(axis=-1, keepdims=True))
        shift = divide(shift, jnp.abs(shift).max(axis=2, keepdims=True))
        bent, lifted = (
            weights * curved(jnp.broadcast_to(v, slopes.shape)) for v in (way.image, shift)
        )
        linear, square = strength * dot(point.a, way.image), strength * dot(way.a, way.image)
        g0, g1 = dot(weights * slopes, way.image) + linear, dot(total, shift)
        h00, h01, h11 = dot(bent, way.image) + square, dot(bent, shift), dot(lifted, shift)
        t = -divide(g0 - divide(h01 * g1, h11), h00 - divide(h01**2, h11))
        step = _Dual(each(t) * way.a, each(t) * way.image, each(-divide(g1 + h01 * t, h11)) * shift)

        def attempt(state: tuple[Array, ...]) -> tuple[Array, ...]:
            length, _, helps = state
            length = jnp.where(helps, length, length / 3)
            after = loss(point.plus(step, length))
            change = after - before + length * t * (linear + length * t * square / 2)
            return length, after, ~going | (change <= 64 * epsilon() * jnp.abs(before))

        def searching(state: tuple[Array, ...]) -> Array:
            length, _, helps = state
            return (~helps & (length > 1e-6)).any()

        before = loss(point)
        first: tuple[Array, ...] = jnp.full_like(t, 3), before, jnp.zeros_like(going)
        length, after, moved = lax.while_loop(searching, attempt, first)
        return choose(going & moved, point.plus(step, length), point), after, moved

    def iterate(state: _State) -> _State:
        point, value, moved = search(state.point, state.direction, state.going)
        slopes = slope(scores(point))
        steepest = weights * slopes + each(strength) * point.a
        gradient = backward(steepest)
        image = forward(units * gradient)

        spread = jnp.sqrt(dot(weights * slopes, slopes) / shape[2])
        curvature = divide(spread**2, 2 * jnp.abs(value))
        reach = jnp.sqrt(dot(weights * point.image, point.image))
        yardstick = certificate.yardstick(spread, curvature, reach)
        # The margin is for rounding.
        bound = jnp.repeat(limits.tol / 2 * yardstick[..., None], shape[2], axis=2)

        def beyond_every(step: int) -> Array:
            pulls = jnp.abs(gradient[::step] * inverse[::step])
            steep = (pulls > bound.reshape(1, -1)).any(axis=0).reshape(shape)
            steep |= problem.intercept & (jnp.abs((weights * slopes).sum(axis=-1)) > bound)
            return steep.any(axis=2)

        # Until the last few steps, a sample of the columns shows that there is more to do.
        beyond = beyond_every(blocks.count(len(inverse), _SAMPLED))
        beyond = loop.when((state.going & ~beyond).any(), lambda _: beyond_every(1), beyond)
        size = dot(steepest, image)
        # The duality gap is size / (2 strength).
        objective = jnp.abs(value) + strength * dot(point.a, point.image) / 2
        beyond |= size > certificate.GAP_PER_TOL * limits.tol * objective * strength
        going = beyond & (value > enough)
        # Polak and Ribiere's choice.
        turn = jnp.maximum(divide(size - dot(state.steepest, image), state.size), 0)
        direction = _Dual(-steepest, -image, state.direction.level).plus(state.direction, turn)
        going &= state.going & moved
        return _State(point, direction, steepest, size, going, state.steps + going.astype(np.int32))

    def going(state: _State) -> Array:
        return state.going.any() & (state.steps.max() < jnp.minimum(limits.max_iter, _MOST_STEPS))

    start, trend = jax.tree.map(lambda leaf: jnp.repeat(leaf, shape[1], axis=1), (start, trend))
    zeros = jnp.zeros(shape[:2], start.a.dtype)
    direction = evolve(trend, level=0 * trend.level)
    state = _State(start, direction, 0 * start.a, zeros, zeros == 0, zeros.astype(np.int32))
    state = lax.while_loop(going, iterate, state)

    end = state.point
    u = divide(units * backward(end.a), inverse).T.reshape(*shape, -1)
    point = problem.evaluate(jnp.concatenate([u, end.level], axis=-1))
    curvature = point.rough_curvature()
    residual = problem.penalty(strengths).evidence(point, curvature).residual(limits)
    last = loop.take(end, np.s_[:, -1:])
    earlier = loop.take(end, np.s_[:, -2:-1]) if shape[1] > 1 else start
    trend = last.plus(earlier, -jnp.ones_like(zeros[:, :1]))
    return Progress(point, curvature, residual, state.steps), (last, trend)
