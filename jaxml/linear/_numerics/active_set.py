"""An exact method for one quadratic with an L1 term. Its steps are dear, but do not multiply as
the conditioning worsens, so it finishes what the batched solvers leave."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import cho_solve

from jaxml._runtime import compiled, epsilon, loop
from jaxml._runtime.linalg import add_diagonal, cholesky, matmul
from jaxml.linear._numerics.limits import Limits, steepest
from jaxml.linear._numerics.quadratic import Estimate, Quadratic

_MOST_REFINEMENTS = 8


class _State(NamedTuple):
    u: Array
    steepest: Array
    settled: Array  # whole steps in a row on the same face
    steps: Array
    boost: Array  # of the damping


def active_set(
    hessian: Array,
    gradient: Array,
    l1: Array,
    start: Array,
    slack: Array,
    curvature: Array | float,
    most: Array,
) -> tuple[Array, Array]:
    """Minimise g . (u - start) + (u - start)' H (u - start) / 2 + l1 . |u|, and count the steps.

    Each step is Newton's for the current signs, cut short where a coordinate reaches zero. It stops
    when no subgradient exceeds `slack` by more than rounding, for a loss of this `curvature`.
    """
    p = len(start)
    # With dependent columns, damping sends the step along the null direction to the nearest zero.
    damping = (10 + p / 4) * epsilon() * hessian.diagonal()

    def slope(u: Array) -> Array:
        return steepest(u, gradient + matmul(hessian, u - start), l1)

    def allowed(u: Array) -> Array:
        size = jnp.linalg.norm(u) + 4 * jnp.linalg.norm(u - start)
        return slack + epsilon() * curvature * size / 2

    def step(state: _State) -> _State:
        u, steepest = state.u, state.steepest
        active = (u != 0) | (l1 == 0)
        outside = jnp.where(active, 0, jnp.abs(steepest))
        enters = (state.settled > 0) & (jnp.arange(p) == outside.argmax()) & (outside > allowed(u))
        free = active | enters
        face = jnp.where(free[:, None] & free[None, :], hessian, 0)
        diagonal = jnp.where(free & (damping > 0), state.boost * damping, 1)
        factor = cholesky(add_diagonal(face, diagonal))
        direction = -cho_solve((factor, True), jnp.where(free, steepest, 0))
        sign = jnp.where(enters, -jnp.sign(steepest), jnp.sign(u))
        reach = jnp.where((l1 > 0) & (sign * direction < 0), -u / direction, jnp.inf)
        length = jnp.minimum(reach.min(), 1)
        moved = jnp.where(reach <= length, 0, u + length * direction)
        sound = jnp.isfinite(moved).all()
        u = jnp.where(sound, moved, u)
        settled = jnp.where(sound & (length == 1), jnp.where(enters.any(), 1, state.settled + 1), 0)
        # Rounding can leave a singular face indefinite. Then try again with more damping.
        boost = jnp.where(sound, state.boost, 10 * state.boost)
        return _State(u, slope(u), settled, state.steps + 1, boost)

    def going(state: _State) -> Array:
        return (
            (jnp.abs(state.steepest).max() > allowed(state.u))
            & (state.boost < 1e6)
            & (state.settled < _MOST_REFINEMENTS)
            & (state.steps < jnp.minimum(most, 10 * p + 100))
        )

    zero = jnp.int32(0)
    end = lax.while_loop(going, step, _State(start, slope(start), zero, zero, jnp.ones_like(slack)))
    return end.u, end.steps


@compiled
def finish(problem: Quadratic, estimate: Estimate, limits: Limits) -> Estimate:
    """Bring each unconverged candidate of `estimate` to its optimum."""
    if problem.gram.ndim > 2:
        return loop.over(lambda pair: finish(pair[0], pair[1], limits), (problem, estimate))
    evidence = problem.evidence(estimate.u)
    gradient, noise = evidence.gradient, (limits.blur / 2 + epsilon()) * evidence.spread
    slack = jnp.where(estimate.residual > limits.tol, noise, jnp.inf)

    def one_candidate(candidate: tuple[Array, ...]) -> tuple[Array, Array]:
        u, gradient, l1, l2, slack, spent = candidate
        hessian = add_diagonal(problem.gram, l2)
        return active_set(hessian, gradient + l2 * u, l1, u, slack, 1.0, limits.max_iter - spent)

    candidates = estimate.u, gradient, problem.l1, problem.l2, slack, estimate.iterations
    u, steps = lax.map(one_candidate, candidates)
    residual = jnp.where(steps > 0, problem.measure(u, limits)[1], estimate.residual)
    return Estimate(u, residual, estimate.iterations + steps)
