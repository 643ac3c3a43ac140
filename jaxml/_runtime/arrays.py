"""Code that serves both concrete and traced arrays.

Bookkeeping (folds, grids, selection) is written once against `xp`. On concrete values that is
NumPy, which has nothing to compile; on traced ones it is `jax.numpy`.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from jaxml._runtime.pytree import map_leaves
from jaxml._runtime.stages import inlined, is_eager
from jaxml._runtime.upload import upload

AnyArray: TypeAlias = Any
"""A NumPy array, a JAX array or a tracer."""

_ALIGNMENT = 64
_ARRAYS = np.ndarray, jax.Array


def is_traced(*trees: Any) -> bool:
    if is_eager():
        return False
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def is_symbolic(size: Any) -> bool:
    """Whether a dimension is left open, as `jax.export` may leave the rows. `len` refuses those."""
    return not isinstance(size, int | np.integer)


class _Namespace:
    """The functions that NumPy and `jax.numpy` share. Each call goes to the one that suits it."""

    def __getattr__(self, name: str) -> Callable[..., AnyArray]:
        on_host, traced = getattr(np, name), getattr(jnp, name)

        def function(*arguments: Any, **options: Any) -> AnyArray:
            known = is_eager() or not is_traced(arguments, options)
            return (on_host if known else traced)(*arguments, **options)

        return vars(self).setdefault(name, function)


xp = _Namespace()


def readable(tree: Any) -> Any:
    """`tree` with all its arrays NumPy's or, if any is traced, all JAX's."""
    if tree is None:
        return None
    convert: Any = jnp.asarray if is_traced(tree) else np.asarray
    if isinstance(tree, _ARRAYS):
        return convert(tree)
    return map_leaves(convert, tree)


def on_device(tree: Any) -> Any:
    """`jax.device_put`, whose rule for `vmap` fails on leaves that are batched along other axes."""
    return jax.tree.map(jnp.asarray, tree) if is_traced(tree) else upload(tree)


def float_dtype() -> np.dtype:
    """float32, or float64 where the user has enabled x64."""
    return jax.dtypes.canonicalize_dtype(np.float64)


def as_float(array: Any) -> AnyArray:
    return xp.asarray(array, dtype=float_dtype())


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """A host buffer that XLA on CPU adopts as it is; its own copy is five times slower."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < 1 << 14:  # It is copied sooner than its address is read.
        return np.empty(shape, dtype)
    buffer = np.empty(size + _ALIGNMENT, np.uint8)
    start = -buffer.ctypes.data % _ALIGNMENT
    return buffer[start : start + size].view(dtype).reshape(shape)


def divide(numerator: AnyArray, denominator: AnyArray, otherwise: float = 0.0) -> AnyArray:
    """The quotient, or `otherwise` where the denominator is zero, with a finite gradient."""
    empty = denominator == 0
    return xp.where(empty, otherwise, numerator / xp.where(empty, 1, denominator))


@inlined
def gather(array: AnyArray, index: AnyArray) -> jax.Array:
    """`array[index]` for indices that are not negative, which compiles to less."""
    return jnp.take(array, index, axis=0, mode="clip")


def epsilon() -> float:
    return float(np.finfo(float_dtype()).eps)
