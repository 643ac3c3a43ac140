"""Weighted medians."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml._runtime import AnyArray, compiled, host, loop, readable
from jaxml._runtime.linalg import matmul


def medians(values: AnyArray, weights: AnyArray) -> AnyArray:
    """Of the columns of `values`, less any NaN."""
    if host.suits(values.size):
        return _by_sorting(*readable((values, weights)))
    return _by_bisection(values, weights)


def _by_sorting(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    columns = np.where(weights[None] > 0, values.T, np.nan)
    order, each = columns.argsort(axis=1), np.arange(len(columns))
    columns = columns[each[:, None], order]
    up_to = np.where(np.isnan(columns), 0, weights[order]).cumsum(axis=1, dtype=float)
    half, slack = up_to[:, -1:] / 2, np.finfo(weights.dtype).eps * up_to[:, -1:]
    lower, upper = (
        columns[each, (up_to >= half + side).argmax(axis=1)] for side in (-slack, slack)
    )
    return np.where(lower == upper, lower, lower / 2 + upper / 2)


@compiled
def _by_bisection(values: Array, weights: Array) -> Array:
    """On the bits of a float, since XLA sorts slowly."""
    bits = jnp.iinfo(f"int{8 * values.dtype.itemsize}")

    def flipped(number: Array) -> Array:
        """Between a float's bits and integers in the floats' order."""
        return jnp.where(number < 0, number ^ bits.max, number)

    def median(column: Array) -> Array:
        counted = jnp.where(jnp.isnan(column), 0, weights)
        ranks = flipped(lax.bitcast_convert_type(lax.stop_gradient(column), bits.dtype))
        half, slack = counted.sum() / 2, jnp.finfo(counted.dtype).eps * counted.sum()

        def up_to(rank: Array) -> Array:
            return matmul(counted, (ranks <= rank).astype(counted.dtype))

        def narrow(_: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:
            low, high = ends
            middle = (low >> 1) + (high >> 1) + (low & high & 1)
            enough = up_to(middle) >= half - slack
            return jnp.where(enough, low, middle + 1), jnp.where(enough, middle, high)

        ends = jnp.array(bits.min, bits.dtype), jnp.array(bits.max, bits.dtype)
        _, rank = lax.fori_loop(0, bits.bits, narrow, ends)
        lower, upper = (
            column.min(initial=jnp.inf, where=(counted > 0) & side)
            for side in (ranks >= rank, ranks > rank)
        )
        middle = jnp.where(up_to(rank) < half + slack, lower / 2 + upper / 2, lower)
        return jnp.where(half > 0, middle, jnp.nan)

    return loop.over(median, values.T)
