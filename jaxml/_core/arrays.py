"""Code that serves both concrete and traced arrays.

Bookkeeping (folds, grids, selection) is written once against `xp = namespace(...)`. On concrete
values that is NumPy, which has nothing to compile; under a JAX transformation it is `jax.numpy`.
"""

import math
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from jaxml._core.kernels import inlined, is_eager

AnyArray: TypeAlias = Any
"""A NumPy array, a JAX array or a tracer."""

_ALIGNMENT = 64


def is_traced(*trees: Any) -> bool:
    if is_eager():
        return False
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def is_symbolic(size: Any) -> bool:
    """Whether a dimension is left open, as `jax.export` may leave the rows. `len` refuses those."""
    return not isinstance(size, int | np.integer)


def namespace(*trees: Any) -> Any:
    return jnp if is_traced(*trees) else np


def readable(tree: Any) -> Any:
    """`tree` with its arrays in the namespace that `namespace` picks for it."""
    return jax.tree.map(namespace(tree).asarray, tree)


def on_device(tree: Any) -> Any:
    """`jax.device_put`, whose rule for `vmap` fails on leaves that are batched along other axes."""
    return jax.tree.map(jnp.asarray, tree) if is_traced(tree) else jax.device_put(tree)


def float_dtype() -> np.dtype:
    """float32, or float64 where the user has enabled x64."""
    return jax.dtypes.canonicalize_dtype(np.float64)


def as_float(array: Any) -> AnyArray:
    return namespace(array).asarray(array, dtype=float_dtype())


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """A host buffer that XLA on CPU adopts as it is; its own copy is five times slower."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.empty(size + _ALIGNMENT, np.uint8)
    start = -buffer.ctypes.data % _ALIGNMENT
    return buffer[start : start + size].view(dtype).reshape(shape)


def divide(numerator: AnyArray, denominator: AnyArray, otherwise: float = 0.0) -> AnyArray:
    """The quotient, or `otherwise` where the denominator is zero, with a finite gradient."""
    xp = namespace(numerator, denominator)
    empty = denominator == 0
    return xp.where(empty, otherwise, numerator / xp.where(empty, 1, denominator))


@inlined
def gather(array: AnyArray, index: AnyArray) -> jax.Array:
    """`array[index]` for indices that are not negative, which compiles to less."""
    return jnp.take(array, index, axis=0, mode="clip")


def inverse_order(order: AnyArray) -> AnyArray:
    """The inverse of a permutation, without a sort."""
    if is_traced(order):
        return jnp.zeros_like(order).at[order].set(jnp.arange(len(order), dtype=order.dtype))
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return places
