"""The product with a sparse matrix, as a JAX primitive.

XLA on CPU has a native kernel for BCSR @ dense, but `vmap` loses it, its transpose is a scatter,
and BCSR cannot be transposed. So a matrix is stored in both orientations, and the rules below keep
every transformation on that kernel.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jaxml._core import blocks
from jaxml._core.arrays import AnyArray


class Rows(NamedTuple):
    """Compressed rows, with no index repeated. Entries past `pointers[-1]` are padding."""

    values: AnyArray
    indices: AnyArray
    pointers: AnyArray

    @property
    def size(self) -> int:
        return self.pointers.shape[-1] - 1

    def row_of_each(self) -> Array:
        """For each entry; `size` for padding."""
        starts = jnp.zeros(len(self.indices), jnp.int32).at[self.pointers[1:]].add(1, mode="drop")
        return jnp.cumsum(starts)


def product(W: Array, matrix: Rows, transposed: Rows) -> Array:
    """W @ matrix.T: (k, columns) to (k, rows)."""
    return _product.bind(W, *matrix, *transposed)


def _compute(W: Array, *arrays: Array) -> Array:
    from jax.experimental import sparse  # It takes a while to import.

    matrix, k = Rows(*arrays[:3]), len(W)
    X = sparse.BCSR(matrix, shape=(matrix.size, W.shape[1]))
    # The kernel takes eight columns at a time, and is slow on any that are left over.
    width = blocks.count(k, 8) * 8 if k > 2 else k
    with jax.default_matmul_precision("highest"):
        return (X @ jnp.pad(W.T, [(0, 0), (0, width - k)])).T[:k]


def _shape(W: Any, *arrays: Any) -> Any:
    return jax.core.ShapedArray((W.shape[0], Rows(*arrays[:3]).size), W.dtype)


def _transpose(cotangent: Any, W: Any, *arrays: Any) -> list[Any]:
    matrix, cotangent = Rows(*arrays[:3]), ad.instantiate_zeros(cotangent)
    if ad.is_undefined_primal(W):
        return [product(cotangent, Rows(*arrays[3:]), matrix), *[None] * 6]
    rows = matrix.row_of_each()

    def add(total: Array, pair: tuple[Array, Array]) -> tuple[Array, None]:
        return total + pair[0].at[rows].get(mode="fill", fill_value=0) * pair[1][
            matrix.indices
        ], None

    return [None, lax.scan(add, jnp.zeros(len(rows), W.dtype), (cotangent, W))[0], *[None] * 5]


def _batch(arguments: Any, axes: Any) -> tuple[Array, int]:
    moved = [
        a if axis is None else jnp.moveaxis(a, axis, 0)
        for a, axis in zip(arguments, axes, strict=True)
    ]
    if all(axis is None for axis in axes[1:]):  # One matrix: the batch is only more rows of W.
        W = moved[0]
        return _product.bind(W.reshape(-1, W.shape[2]), *moved[1:]).reshape(*W.shape[:2], -1), 0

    def one(own: list[Any]) -> Array:
        return _product.bind(
            *(shared if a is None else a for a, shared in zip(own, moved, strict=True))
        )

    return lax.map(
        one, [None if axis is None else a for a, axis in zip(moved, axes, strict=True)]
    ), 0


_product = Primitive("sparse_product")
_product.def_impl(jax.jit(_compute))
_product.def_abstract_eval(_shape)
mlir.register_lowering(_product, mlir.lower_fun(_compute, multiple_results=False))
# It is linear in W and in the values. The transposed copy does not enter the result.
ad.defjvp(
    _product,
    lambda tangent, W, *arrays: _product.bind(tangent, *arrays),
    lambda tangent, W, values, *arrays: _product.bind(W, tangent, *arrays),
    *[None] * 5,
)
ad.primitive_transposes[_product] = _transpose
batching.primitive_batchers[_product] = _batch
