"""Array operations that NumPy and JAX spell differently, or that each does best in its own way."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxml._runtime import blocks
from jaxml._runtime.arrays import AnyArray, as_float, is_traced
from jaxml._runtime.linalg import each_matrix


def inverse_order(order: AnyArray) -> AnyArray:
    """The inverse of a permutation, without a sort."""
    return scatter(np.arange(len(order), dtype=order.dtype), order, len(order))


def scatter(values: AnyArray, index: AnyArray, size: int) -> AnyArray:
    """Zeros whose last axis is `size` long, with `values` at the distinct places `index`."""
    shape = (*values.shape[:-1], size)
    if is_traced(values, index):
        return jnp.zeros(shape, values.dtype).at[..., index].set(values, unique_indices=True)
    wide = np.zeros(shape, values.dtype)
    wide[..., index] = values
    return wide


def bincount(codes: AnyArray, weights: AnyArray | None, count: int) -> AnyArray:
    if is_traced(codes, weights):
        return jnp.bincount(codes, None if weights is None else as_float(weights), length=count)
    return np.bincount(codes, weights, count)


def totals(codes: AnyArray, weights: AnyArray, count: int) -> AnyArray:
    """`bincount` for few codes, and for each row of `weights` (..., n)."""
    if not is_traced(codes, weights):
        each = [np.bincount(codes, row, count) for row in weights.reshape(-1, len(codes))]
        return np.array(each, weights.dtype).reshape(*weights.shape[:-1], count)
    # A scatter would add one row at a time, which is slow and drifts in float32.
    members = codes[None] == np.arange(count, dtype=np.int32)[:, None]
    members = jnp.expand_dims(members, range(weights.ndim - 1))
    return jnp.where(members, as_float(weights)[..., None, :], 0).sum(axis=-1)


def least_by_code(codes: AnyArray, values: AnyArray, initial: int) -> AnyArray:
    """For each item, the least of the values that share its code, which is below len(codes)."""
    least = np.full(len(codes), initial, values.dtype)
    if is_traced(codes, values):
        return jnp.asarray(least).at[codes].min(values)[codes]
    np.minimum.at(least, codes, values)
    return least[codes]


def numbered(values: AnyArray) -> AnyArray:
    """Each value's place among the distinct ones, sorted."""
    if is_traced(values):
        return jnp.unique(values, return_inverse=True, size=len(values))[1]
    return np.unique(values, return_inverse=True)[1]


def descending(keys: AnyArray, values: AnyArray) -> tuple[AnyArray, AnyArray]:
    """Both, from the greatest key to the least."""
    if is_traced(keys, values):
        keys, values = lax.sort((keys, values), num_keys=1, is_stable=False)
        return keys[::-1], values[::-1]
    order = np.argsort(keys)[::-1]
    return keys[order], values[order]


def least_ahead(values: AnyArray) -> AnyArray:
    """For each value, the least from there to the end."""
    if is_traced(values):
        return lax.cummin(values, reverse=True)
    return np.minimum.accumulate(values[::-1])[::-1]


def selected_sums(values: AnyArray, chosen: AnyArray) -> AnyArray:
    """For each row of `chosen` (m, k), the sum of those `values` (k, ...). Others may be NaN."""
    masks = chosen.reshape(chosen.shape + (1,) * (values.ndim - 1))
    if not is_traced(values, chosen):
        return np.broadcast_to(values, (len(chosen), *values.shape)).sum(axis=1, where=masks)

    def add(number: jax.Array, total: jax.Array) -> jax.Array:
        return total + jnp.where(jnp.asarray(masks)[:, number], values[number][None], 0)

    zeros = jnp.zeros((len(chosen), *values.shape[1:]), values.dtype)
    return lax.fori_loop(0, len(values), add, zeros, unroll=8)


def triangle(rows: AnyArray) -> AnyArray:
    """R of the QR decomposition, for one matrix or several."""
    if not is_traced(rows):
        return np.linalg.qr(rows, mode="r")
    return each_matrix(triangle, rows) if rows.ndim > 2 else jnp.linalg.qr(rows, mode="r")


def rowwise(function: Callable[[AnyArray], AnyArray], rows: AnyArray, width: int) -> AnyArray:
    """A function that gives `width` floats for each row, on the host a cached block at a time."""
    if is_traced(rows):
        return function(rows)
    result, size = np.empty((len(rows), width)), blocks.count(1 << 15, width)
    for start in range(0, len(rows), size):
        result[start : start + size] = function(rows[start : start + size])
    return result
