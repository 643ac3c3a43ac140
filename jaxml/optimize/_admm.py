"""Over-relaxed ADMM for a batch of elastic-net problems that share one Gram matrix.

The penalty is wholly in the proximal step, so one inverse serves every candidate and an iteration
is one matrix product.
"""

import jax.numpy as jnp
from jax import Array, lax

from jaxml._core.linalg import add_diagonal, einsum, inverse_root, matmul
from jaxml.optimize._optimality import Limits
from jaxml.optimize._quadratic import Outcome, Quadratic

_RELAXATION = 1.6
_STEPS_PER_CHECK = 10
_STEPS_PER_INVERSE = 50
_MOST_STEPS = 400  # Past this the problem is ill conditioned, and the active-set method is quicker.


def admm(problem: Quadratic, start: Array, depth: Array, limits: Limits) -> Outcome:
    """Minimise from `start` (c, p). `depth` is the typical strength over the largest useful one."""
    most = jnp.minimum(limits.max_iter, _MOST_STEPS)
    # Deeper in the path more columns are active, and their Gram matrix has smaller eigenvalues.
    typical = jnp.clip(2 * jnp.sqrt(depth), 0.03, 1.0)

    State = tuple[Outcome, Array, Array, Array]  # With the loss's gradient, the dual and the count.

    def going(state: State) -> Array:
        return jnp.any(state[0].residual > limits.tol) & (state[3] < most)

    def with_new_inverse(state: State) -> State:
        # A coordinate that is settled at zero wants a stiff coupling, and an active one a loose.
        open_ = (state[0].residual > limits.tol)[:, None]
        active = jnp.sum(open_ & (state[0].u != 0), axis=0, dtype=start.dtype)
        share = active / jnp.sum(open_, dtype=start.dtype)
        rho = typical * jnp.where(active.any(), 3 * 15.0**-share, 1)
        root = inverse_root(add_diagonal(problem.gram, rho))
        inverse, rho, stop = (
            einsum("ki,kj->ij", root, root),
            rho[None],
            state[3] + _STEPS_PER_INVERSE,
        )

        def advance(state: State) -> State:
            before, gradient, dual, steps = state

            def separate(mixed: Array) -> tuple[Array, Array]:
                """u and the dual from rho * u + dual: the proximal step."""
                u = (mixed - jnp.clip(mixed, -problem.l1, problem.l1)) / (rho + problem.l2)
                return u, mixed - rho * u

            def iterate(_: Array, mixed: Array) -> Array:
                u, dual = separate(mixed)
                moved = u - before.u
                target = matmul(rho * moved - gradient - dual, inverse)
                return mixed + _RELAXATION * rho * (target - moved)

            count = jnp.minimum(_STEPS_PER_CHECK, most - steps)
            u, dual = separate(lax.fori_loop(0, count, iterate, rho * before.u + dual))
            open_ = before.residual > limits.tol
            u = jnp.where(open_[:, None], u, before.u)
            gradient, _, residual = problem.measure(u)
            iterations = jnp.where(open_, steps + count, before.iterations)
            return Outcome(u, residual, iterations), gradient, dual, steps + count

        return lax.while_loop(lambda state: going(state) & (state[3] < stop), advance, state)

    gradient = problem.gradient + matmul(start - problem.anchor, problem.gram)
    dual = jnp.clip(-gradient, -problem.l1, problem.l1) + problem.l2 * start
    unknown = Outcome(start, jnp.full(len(start), jnp.inf), jnp.zeros(len(start), jnp.int32))
    return lax.while_loop(going, with_new_inverse, (unknown, gradient, dual, jnp.int32(0)))[0]
