"""Sparse rows cut into segments of one width, and their product as a JAX primitive.

With a fixed width the product is a fused gather, which XLA compiles well for every device. Its
transpose would be a scatter of every entry, so a matrix is stored in both orientations, and the
rules below keep `grad` and `vmap` on the fast kernel.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jaxml._runtime import AnyArray, blocks, buckets, float_dtype, gather, loop, on_device
from jaxml._runtime.arrays import aligned_empty, is_symbolic
from jaxml._runtime.primitives import pick
from jaxml._runtime.pytree import evolve, frozen
from jaxml._runtime.stages import jitted

if TYPE_CHECKING:
    from scipy.sparse import csr_array, sparray

_WIDTHS = (2, 4, 8, 16)
_OVERHEAD = 6  # Adding a segment to its row costs about as much as this many entries.
_CELLS = 1 << 22  # Sums of segments that a CPU holds at once; more would page-fault.


@frozen
class Segments:
    """No index is repeated within a row, except by padding, whose value is zero."""

    values: AnyArray  # (segments, width)
    indices: AnyArray  # (segments, width)
    owners: AnyArray  # (segments,) the row of each, or `size` if it is unused
    pointers: AnyArray  # (size + 1,) the first segment of each row

    @property
    def size(self) -> int:
        return self.pointers.shape[-1] - 1

    def with_size(self, size: int) -> "Segments":
        """With empty rows at the end. The first gets the unused segments, whose values are zero."""
        last = np.asarray(self.pointers)[-1]
        return evolve(self, pointers=on_device(buckets.padded(self.pointers, size + 1, value=last)))

    def as_scipy(self, columns: int, rows: np.ndarray | None = None) -> "csr_array":
        """Concrete rows, by default all, as a CSR array."""
        import scipy.sparse

        values, indices, pointers = map(np.asarray, (self.values, self.indices, self.pointers))
        rows = np.arange(self.size) if rows is None else rows
        counts = np.diff(pointers)[rows]
        starts = np.r_[0, np.cumsum(counts)]
        chosen = np.arange(starts[-1]) + np.repeat(pointers[rows] - starts[:-1], counts)
        parts = values[chosen].ravel(), indices[chosen].ravel(), starts * values.shape[1]
        matrix = scipy.sparse.csr_array(parts, (len(rows), columns))
        matrix.eliminate_zeros()
        return matrix

    def scaled(self, by_owner: Array, by_index: Array) -> "Segments":
        factors = pick(by_owner, self.owners)[:, None] * pick(by_index, self.indices)
        return evolve(self, values=self.values * factors)


def orientations(matrix: "sparray", coarse: bool = False) -> tuple[Segments, Segments]:
    """By row and by column, from a SciPy matrix in JAX's precision. Padding lets near sizes share
    compiled code, and `coarse` padding lets more do so."""
    by_row, by_column = (
        _cut(m.data, m.indices, m.indptr, coarse) for m in (matrix.tocsr(), matrix.tocsc())
    )
    return by_row, by_column


def _cut(values: np.ndarray, indices: np.ndarray, pointers: np.ndarray, coarse: bool) -> Segments:
    lengths = (pointers[1:] - pointers[:-1]).astype(np.int32)
    width = min(_WIDTHS, key=lambda w: int(((lengths + (w - 1)) // w).sum()) * (w + _OVERHEAD))
    width = _WIDTHS[-1] if coarse else width
    counts, starts = np.zeros((2, len(pointers)), np.int32)
    counts[:-1] = (lengths + (width - 1)) // width
    counts[:-1].cumsum(out=starts[1:])
    total = blocks.bucket(max(int(starts[-1]), 1), 2 if coarse else 4)
    counts[-1] = total - starts[-1]
    owners = np.arange(len(starts), dtype=np.int32).repeat(counts)
    filled = np.concatenate([lengths, [0]])[owners] - (np.arange(total) - starts[owners]) * width
    real = np.arange(width, dtype=np.int8)[None] < filled.clip(0, width).astype(np.int8)[:, None]
    stored = [aligned_empty(real.shape, dtype) for dtype in (float_dtype(), np.int32)]
    for out, source in zip(stored, (values, indices), strict=True):
        out[...] = 0
        out[real] = source
    return on_device(Segments(stored[0], stored[1], owners, starts))


def from_entries(values: Array, major: Array, minor: Array, size: int) -> Segments:
    """From traced entries in any order. Repeated ones are added up."""
    count, width = values.shape[0], _WIDTHS[0]
    if not (is_symbolic(count) or is_symbolic(size)):
        width = max(w for w in _WIDTHS if w == width or w * size <= count)
    total = count // width + jax.core.min_dim(size, count) + 1
    order = jnp.lexsort((minor, major))
    values, major, minor = values[order], major[order], minor[order]
    new = (major != jnp.roll(major, 1)) | (minor != jnp.roll(minor, 1))
    new = new.at[:1].set(True).astype(jnp.int32)
    lengths = jax.ops.segment_sum(new, major, size)
    starts = jnp.cumulative_sum(-(-lengths // width), include_initial=True, dtype=jnp.int32)
    rank = jnp.cumsum(new) - 1 - (jnp.cumsum(lengths) - lengths)[major]
    place = starts[major] + rank // width, rank % width
    return Segments(
        jnp.zeros((total, width), values.dtype).at[place].add(values),
        jnp.zeros((total, width), jnp.int32).at[place].set(minor),
        jnp.full(total, size, jnp.int32).at[place[0]].set(major),
        starts,
    )


def product(matrix: Segments, transposed: Segments, W: Array) -> Array:
    """matrix @ W: (columns, k) to (rows, k)."""
    if isinstance(matrix.values, np.ndarray) and isinstance(W, np.ndarray):
        sums = (matrix.values[:, None] @ W.take(matrix.indices, axis=0))[:, 0]
        return sums_between(sums, matrix.pointers).astype(W.dtype)
    return _product.bind(W, *jax.tree.leaves((matrix, transposed)))


def sums_between(terms: np.ndarray, pointers: np.ndarray) -> AnyArray:
    """In float64, the sum of the terms from each pointer up to the next."""
    filled = pointers[:-1] < pointers[1:]
    sums = np.zeros((len(filled), *terms.shape[1:]))
    sums[filled] = np.add.reduceat(terms[: pointers[-1]], pointers[:-1][filled], dtype=float)
    return sums


def _compute(W: Array, *arrays: Array) -> Array:
    matrix, k = Segments(*arrays[:4]), W.shape[1]
    # The entries of a row of W share one vector instruction, if they fill it. The spare row keeps
    # XLA from working W out afresh inside every gather, which a barrier alone does not.
    W = lax.optimization_barrier(jnp.pad(W, [(0, 1), (0, -k % 8 if k > 2 else 0)]))
    count, width = matrix.values.shape
    most = blocks.tuned(_CELLS, 32 * _CELLS) // W.shape[1]
    size = count if is_symbolic(count) else blocks.even(count, most)

    def add(number: int | Array, totals: Array) -> Array:
        start = jnp.minimum(number * size, count - size)
        values, indices, owners = (lax.dynamic_slice_in_dim(a, start, size) for a in arrays[:3])
        owners = jnp.where(start + jnp.arange(size) >= number * size, owners, matrix.size)
        sums = sum(values[:, j, None] * gather(W, indices[:, j]) for j in range(width))
        # Fused into the scatter, the gathers would run on one thread.
        sums = lax.optimization_barrier(sums)
        return totals.at[owners].add(sums, mode="drop", wrap_negative_indices=False)

    totals = jnp.zeros((matrix.size, W.shape[1]), W.dtype)
    if size == count:
        return add(0, totals)[:, :k]
    return lax.fori_loop(0, blocks.count(count, size), add, totals)[:, :k]


def _shape(W: ShapedArray, *arrays: ShapedArray) -> ShapedArray:
    return ShapedArray((Segments(*arrays[:4]).size, W.shape[1]), W.dtype)


def _jvp(primals: Sequence[Array], tangents: Sequence[AnyArray]) -> tuple[Array, Array | ad.Zero]:
    """The product is linear in W and in the values. The transposed copy does not enter it, but must
    stay the transpose: a second derivative multiplies by it."""
    (W, *arrays), (d_W, d_values), d_transposed = primals, tangents[:2], tangents[5]
    result, terms = _product.bind(*primals), []
    if not isinstance(d_W, ad.Zero):
        terms.append(_product.bind(d_W, *arrays))
    if not isinstance(d_values, ad.Zero):
        d_transposed = ad.instantiate_zeros(d_transposed)
        terms.append(_product.bind(W, d_values, *arrays[1:4], d_transposed, *arrays[5:]))
    return result, sum(terms[1:], terms[0]) if terms else ad.Zero(jax.typeof(result))


def _transpose(cotangent: Array, W: Array, *arrays: Array) -> list[Array | None]:
    cotangent = ad.instantiate_zeros(cotangent)
    if ad.is_undefined_primal(W):
        return [_product.bind(cotangent, *arrays[4:], *arrays[:4]), *[None] * 8]
    _, indices, owners, _ = arrays[:4]

    def add(total: Array, pair: tuple[Array, Array]) -> tuple[Array, None]:
        by_owner, by_index = pair
        outer = by_owner.at[owners].get(mode="fill", fill_value=0)
        return total + outer[:, None] * gather(by_index, indices), None

    total = lax.scan(add, jnp.zeros(indices.shape, W.dtype), (cotangent.T, W.T))[0]
    return [None, total, *[None] * 7]


def _batch(arguments: Sequence[Array], axes: Sequence[int | None]) -> tuple[Array, int]:
    (W, *arrays), (axis, *matrix_axes) = arguments, axes
    if axis is not None and set(matrix_axes) == {None}:  # The batch is only more columns of W.
        W = jnp.moveaxis(W, axis, 1)
        products = _product.bind(W.reshape(len(W), -1), *arrays)
        return products.reshape(-1, *W.shape[1:]), 1
    return loop.map_batched(_product.bind, arguments, axes), 0


_product = Primitive("sparse_product")
_product.def_impl(jitted(_compute))
_product.def_abstract_eval(_shape)
mlir.register_lowering(_product, mlir.lower_fun(_compute, multiple_results=False))
ad.primitive_jvps[_product] = _jvp
ad.primitive_transposes[_product] = _transpose
batching.primitive_batchers[_product] = _batch
