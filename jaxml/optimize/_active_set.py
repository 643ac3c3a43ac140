"""An exact method for one quadratic with an L1 term. Its steps are dear, but do not multiply as
the conditioning worsens, so it finishes what the batched solvers leave."""

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import cho_solve

from jaxml._core import loop
from jaxml._core.kernels import kernel
from jaxml._core.linalg import add_diagonal, cholesky, matmul
from jaxml.optimize import _optimality
from jaxml.optimize._quadratic import Estimate, Quadratic


def active_set(
    hessian: Array, gradient: Array, l1: Array, start: Array, slack: Array, most: Array
) -> tuple[Array, Array]:
    """Minimise g . (u - start) + (u - start)' H (u - start) / 2 + l1 . |u|, and count the steps.

    Each step is Newton's for the current signs, cut short where a coordinate reaches zero. It stops
    when no subgradient exceeds `slack`.
    """
    p = len(start)
    # With dependent columns, damping sends the step along the null direction to the nearest zero.
    damping = (10 + p / 4) * _optimality.epsilon() * hessian.diagonal()

    def slope(u: Array) -> Array:
        return _optimality.steepest(u, gradient + matmul(hessian, u - start), l1)

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        u, steepest, settled, steps, boost = state
        active = (u != 0) | (l1 == 0)
        outside = jnp.where(active, 0, jnp.abs(steepest))
        enters = settled & (jnp.arange(p) == outside.argmax()) & (outside > slack)
        free = active | enters
        face = jnp.where(free[:, None] & free[None, :], hessian, 0)
        factor = cholesky(add_diagonal(face, jnp.where(free & (damping > 0), boost * damping, 1)))
        direction = -cho_solve((factor, True), jnp.where(free, steepest, 0))
        sign = jnp.where(enters, -jnp.sign(steepest), jnp.sign(u))
        reach = jnp.where((l1 > 0) & (sign * direction < 0), -u / direction, jnp.inf)
        length = jnp.minimum(reach.min(), 1)
        moved = jnp.where(reach <= length, 0, u + length * direction)
        sound = jnp.isfinite(moved).all()
        u = jnp.where(sound, moved, u)
        # Rounding can leave a singular face indefinite. Then try again with more damping.
        return u, slope(u), sound & (length == 1), steps + 1, jnp.where(sound, boost, 10 * boost)

    def going(state: tuple[Array, ...]) -> Array:
        return (
            (jnp.abs(state[1]).max() > slack)
            & (state[4] < 1e6)
            & (state[3] < jnp.minimum(most, 10 * p + 100))
        )

    state: tuple[Array, ...] = (
        start,
        slope(start),
        jnp.array(False),
        jnp.int32(0),
        jnp.ones_like(slack),
    )
    state = lax.while_loop(going, step, state)
    return state[0], state[3]


@kernel
def finish(problem: Quadratic, estimate: Estimate, limits: _optimality.Limits) -> Estimate:
    """Bring each unconverged candidate of `estimate` to its optimum."""
    if problem.gram.ndim > 2:
        return loop.over(lambda pair: finish(pair[0], pair[1], limits), (problem, estimate))
    gradient, yardstick, _ = problem.measure(estimate.u)
    slack = jnp.where(estimate.residual > limits.tol, limits.tol * yardstick / 2, jnp.inf)

    def one(items: tuple[Array, ...]) -> tuple[Array, Array]:
        u, gradient, l1, l2, slack, spent = items
        hessian = add_diagonal(problem.gram, l2)
        return active_set(hessian, gradient + l2 * u, l1, u, slack, limits.max_iter - spent)

    items = estimate.u, gradient, problem.l1, problem.l2, slack, estimate.iterations
    u, steps = lax.map(one, items)
    residual = jnp.where(steps > 0, problem.measure(u)[2], estimate.residual)
    return Estimate(u, residual, estimate.iterations + steps)
