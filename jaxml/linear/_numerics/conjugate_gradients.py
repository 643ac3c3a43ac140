"""Preconditioned conjugate gradients on a batch of systems, each with unknowns (outputs, p)."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxml._runtime import divide
from jaxml.linear._numerics.limits import default_tol


def dot(a: Array, b: Array) -> Array:
    return jnp.sum(a * b, axis=(-2, -1))


def each(value: Array) -> Array:
    """One number for each system, shaped to multiply its unknowns."""
    return value[..., None, None]


def conjugate_gradients(
    times: Callable[[Array], Array],
    precondition: Callable[[Array], Array],
    b: Array,
    tol: float,
    most: int,
) -> tuple[Array, Array]:
    """x with times(x) = b, and each system's remaining share of the preconditioned residual."""

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        x, r, direction, size, count = state
        image = times(direction)
        length = each(jnp.where(size > tol**2 * first, divide(size, dot(direction, image)), 0))
        r -= length * image
        z = precondition(r)
        following = dot(r, z)
        turned = z + each(divide(following, size)) * direction
        return x + length * direction, r, turned, following, count + 1

    def going(state: tuple[Array, ...]) -> Array:
        *_, size, count = state
        return jnp.any(size > tol**2 * first) & (count < most)

    z = precondition(b)
    first = dot(b, z)
    start: tuple[Array, ...] = jnp.zeros_like(b), b, z, first, jnp.int32(0)
    x, _, _, size, _ = lax.while_loop(going, step, start)
    return x, jnp.sqrt(divide(size, first))


def solve_symmetric(
    times: Callable[[Array], Array], precondition: Callable[[Array], Array], b: Array
) -> Array:
    """x with times(x) = b, for a derivative: it has its own, and is NaN if it is not accurate."""

    def invert(times: Callable[[Array], Array], b: Array) -> Array:
        size = jnp.abs(b).max(axis=(2, 3), keepdims=True)
        tol = default_tol()
        x, left = conjugate_gradients(times, precondition, divide(b, size), tol / 10, 2000)
        return jnp.where(each(left) < tol**0.5, x * size, jnp.nan)

    return lax.custom_linear_solve(times, b, invert, symmetric=True)
