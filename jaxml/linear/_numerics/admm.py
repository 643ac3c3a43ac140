"""Over-relaxed ADMM for a batch of elastic-net problems that share one Gram matrix.

The penalty is wholly in the proximal step, so one inverse serves every candidate and an iteration
is one matrix product.
"""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml._runtime import AnyArray, compiled, divide, loop, readable
from jaxml._runtime.linalg import add_diagonal, inverse_root, matmul
from jaxml.linear._numerics.active_set import finish
from jaxml.linear._numerics.limits import Limits
from jaxml.linear._numerics.quadratic import Estimate, Quadratic
from jaxml.penalties import L1

_RELAXATION = 1.6
_STEPS_PER_CHECK = 10
_STEPS_PER_INVERSE = 50
_MOST_STEPS = 400  # Past this the problem is ill conditioned, and the active-set method is quicker.


class _State(NamedTuple):
    estimate: Estimate
    gradient: Array  # of the loss
    dual: Array
    steps: Array


def _coupling(problem: Quadratic, null_gradient: AnyArray) -> AnyArray:
    """A typical rho (..., 1), from how deep the middle candidate lies in the path.

    Deeper down more columns are active, and their Gram matrix has smaller eigenvalues.
    """
    l1 = problem.l1[..., problem.l1.shape[-2] // 2, :]
    depth = divide(1, divide(abs(null_gradient), l1).max(axis=-1, keepdims=True))
    return (2 * depth**0.5).clip(0.03, 1)


@compiled
def _admm(problem: Quadratic, typical: Array, limits: Limits) -> Estimate:
    """Minimise, starting from the anchor. `typical` is what `_coupling` gives."""
    most = jnp.minimum(limits.max_iter, _MOST_STEPS)

    def going(state: _State) -> Array:
        return jnp.any(state.estimate.residual > limits.tol) & (state.steps < most)

    def with_new_inverse(state: _State) -> _State:
        # A coordinate that is settled at zero wants a stiff coupling, and an active one a loose.
        open_ = (state.estimate.residual > limits.tol)[..., None]
        active = jnp.sum(open_ & (state.estimate.u != 0), axis=-2, dtype=typical.dtype)
        share = active / jnp.maximum(jnp.sum(open_, axis=-2, dtype=typical.dtype), 1)
        rho = typical * jnp.where(active.any(), 3 * jnp.exp(-2.7 * share), 1)
        root = inverse_root(add_diagonal(problem.gram, rho))
        advance = partial(_advance, problem, limits, most, matmul(root.mT, root), rho[..., None, :])
        stop = state.steps + _STEPS_PER_INVERSE
        return lax.while_loop(lambda state: going(state) & (state.steps < stop), advance, state)

    start, gradient = problem.anchor, problem.gradient
    dual = jnp.clip(-gradient, -problem.l1, problem.l1) + problem.l2 * start
    unknown = jnp.where(jnp.isnan(problem.error), problem.error, jnp.inf)
    estimate = Estimate(start, unknown, jnp.zeros(unknown.shape, jnp.int32))
    state = _State(estimate, gradient, dual, jnp.int32(0))
    return lax.while_loop(going, with_new_inverse, state).estimate


def _advance(
    problem: Quadratic, limits: Limits, most: Array, inverse: Array, rho: Array, state: _State
) -> _State:
    """A few iterations, then a check. The iterate is rho * u + dual, which holds both."""
    before, gradient, dual, steps = state
    shrink = 1 / (rho + problem.l2)

    def proximal(mixed: Array) -> Array:
        return L1().prox(mixed, problem.l1) * shrink

    def iterate(_: Array, mixed: Array) -> Array:
        u = proximal(mixed)
        moved = u - before.u
        target = matmul(rho * (moved + u) - gradient - mixed, inverse)
        return mixed + _RELAXATION * rho * (target - moved)

    count = jnp.minimum(_STEPS_PER_CHECK, most - steps)
    mixed = lax.fori_loop(0, count, iterate, rho * before.u + dual)
    open_ = before.residual > limits.tol
    u = jnp.where(open_[..., None], proximal(mixed), before.u)
    gradient, residual = problem.measure(u, limits)
    iterations = jnp.where(open_, steps + count, before.iterations)
    return _State(Estimate(u, residual, iterations), gradient, mixed - rho * u, steps + count)


def minimise(problem: Quadratic, null_gradient: AnyArray, limits: Limits) -> Estimate:
    """ADMM, and the active-set method for any candidate that it leaves."""
    estimate = readable(_admm(problem, _coupling(problem, null_gradient), limits))
    if not limits.final and problem.null is not None:  # That needs more digits than these moments.
        return estimate

    # Its idea of rounding comes from the error at its start, so a far start can need a second go.
    def unfinished(state: tuple[Estimate, AnyArray]) -> AnyArray:
        estimate, goes = state
        return (estimate.residual > limits.tol).any() & (goes < (3 if limits.final else 1))

    def improve(state: tuple[Estimate, AnyArray]) -> tuple[Estimate, AnyArray]:
        estimate, goes = state
        return readable(finish(problem, estimate, limits)), goes + 1

    return loop.repeat(unfinished, improve, (estimate, np.int32(0)))[0]
