"""Array operations that NumPy and JAX spell differently, or that each does best in its own way."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxml._runtime import blocks
from jaxml._runtime.arrays import AnyArray, as_float, float_dtype, gather, is_traced
from jaxml._runtime.linalg import cholesky, each_matrix, einsum

_NUMPY = np.ndarray, np.generic
_SERIAL = 1 << 18  # The multiplications that OpenBLAS makes on one thread.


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


def totals_by_row(codes: AnyArray, weights: AnyArray, count: int) -> AnyArray:
    """`bincount` for each row of `codes` and of `weights`, (n, k)."""
    if not _in_numpy(codes, weights):
        return jax.vmap(functools.partial(jnp.bincount, length=count))(codes, weights)
    cells = codes + count * np.arange(len(codes))[:, None]
    sums = np.bincount(cells.ravel(), weights.ravel(), len(codes) * count)
    return sums.reshape(-1, count).astype(weights.dtype)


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


def order_statistics(sample: AnyArray, ranks: tuple[int, ...]) -> AnyArray:
    """`sort(sample, axis=0)[ranks]` for a few rows. XLA counts far sooner than it sorts."""
    if not is_traced(sample):
        return np.sort(sample, axis=0)[list(ranks)]
    # A longer sum would be split, and its terms stored.
    parts = (sample[start : start + 32] for start in range(0, len(sample), 32))
    below = sum((part[:, None] < sample[None]).sum(axis=0, dtype=np.int32) for part in parts)
    wanted = np.reshape(ranks, (-1, *[1] * sample.ndim)).astype(np.int32)
    return jnp.where(wanted >= jnp.expand_dims(below, 0), sample[None], -np.inf).max(axis=1)


def exponents(values: AnyArray) -> AnyArray:
    """Those of `frexp`, in a few operations. XLA takes subnormal values for zero."""
    if not is_traced(values):
        return np.frexp(values)[1]
    kind = np.finfo(values.dtype)
    bits = lax.bitcast_convert_type(abs(values), f"int{kind.bits}") >> kind.nmant
    return jnp.where(bits == 0, 0, bits + kind.minexp).astype(np.int32)


def powers_of_two(exponents: AnyArray) -> AnyArray:
    """In JAX's precision, whose normal range they must be in."""
    kind = np.finfo(float_dtype())
    if not is_traced(exponents):
        return np.ldexp(kind.dtype.type(1), exponents)
    bits = (exponents.astype(f"int{kind.bits}") + 1 - kind.minexp) << kind.nmant
    return lax.bitcast_convert_type(bits, kind.dtype)


def least_ahead(values: AnyArray) -> AnyArray:
    """For each value, the least from there to the end."""
    if is_traced(values):
        return lax.cummin(values, reverse=True)
    return np.minimum.accumulate(values[::-1])[::-1]


def selected_sums(values: AnyArray, chosen: AnyArray) -> AnyArray:
    """For each row of `chosen` (m, k), the sum of those `values` (k, ...). Others may be NaN."""
    masks = chosen.reshape(chosen.shape + (1,) * (values.ndim - 1))
    if not is_traced(values, chosen):
        if np.isfinite(values).all():  # Then a zero times a value is exactly nothing.
            return np.tensordot(chosen.astype(values.dtype), values, 1)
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


def _in_numpy(*arrays: AnyArray) -> bool:
    """Whether they are all NumPy's, as in a `host.light` stage."""
    return all([isinstance(array, _NUMPY) for array in arrays])


def pick(array: AnyArray, index: AnyArray) -> AnyArray:
    """`gather`, which leaves NumPy's arrays in NumPy."""
    return array.take(index, 0, mode="clip") if _in_numpy(array, index) else gather(array, index)


def inner(a: AnyArray, b: AnyArray) -> AnyArray:
    """a @ b.T."""
    if not _in_numpy(a, b):
        return einsum("kp,bp->kb", a, b)
    # OpenBLAS would wake its threads for a larger product, and on a busy machine wait 10 ms.
    size = max(_SERIAL // max(a.size, 1), 1)
    if not size < len(b) <= 16 * size:
        return a @ b.T
    return np.hstack([a @ b[start : start + size].T for start in range(0, len(b), size)])


def row_sums(weights: AnyArray, values: AnyArray) -> AnyArray:
    """Of values (..., n, p) with weights (..., n). NumPy adds row by row, so it takes float64."""
    if not _in_numpy(weights, values):
        return einsum("...n,...np->...p", weights, values)
    sums = weights.astype(float)[..., None, :] @ values.astype(float, copy=False)
    return sums[..., 0, :].astype(weights.dtype)


def unfolded(values: AnyArray) -> AnyArray:
    """The same values. If they are constant, XLA will not work with them as it compiles."""
    return values if _in_numpy(values) else lax.optimization_barrier(values)


def exp(values: AnyArray) -> AnyArray:
    return np.exp(values) if _in_numpy(values) else jnp.exp(values)


def sigmoid(values: AnyArray) -> AnyArray:
    if not _in_numpy(values):
        return jax.nn.sigmoid(values)
    with np.errstate(over="ignore"):
        return np.reciprocal(1 + np.exp(-values))


def softmax(values: AnyArray) -> AnyArray:
    """Along the last axis."""
    if not _in_numpy(values):
        return jax.nn.softmax(values, axis=-1)
    values = np.asfortranarray(values)  # NumPy is slow to reduce short rows.
    odds = np.exp(values - values.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def leading_eigen(matrix: AnyArray, k: int) -> tuple[AnyArray, AnyArray]:
    """The k greatest eigenvalues of a symmetric matrix, falling, and before them the vectors."""
    if not _in_numpy(matrix):
        values, vectors = jnp.linalg.eigh(matrix)
    elif not np.isfinite(matrix).all():
        values, vectors = matrix[0] * np.nan, matrix * np.nan
    elif len(matrix) > max(4 * k, 32):
        import scipy.linalg

        last = len(matrix) - k, len(matrix) - 1
        values, vectors = scipy.linalg.eigh(matrix, subset_by_index=last, check_finite=False)
        if len(values) < k:  # LAPACK may miscount equal ones.
            values, vectors = np.linalg.eigh(matrix)
    else:
        values, vectors = np.linalg.eigh(matrix)
    return vectors.T[::-1][:k], values[::-1][:k]


def left_singular(matrix: AnyArray) -> tuple[AnyArray, AnyArray]:
    """The left singular vectors, as columns, and the singular values."""
    if _in_numpy(matrix) and not np.isfinite(matrix).all():
        return matrix[:, : min(matrix.shape)] * np.nan, matrix.diagonal() * np.nan
    return (np if _in_numpy(matrix) else jnp).linalg.svd(matrix, full_matrices=False)[:2]


def orthonormal(columns: AnyArray) -> AnyArray:
    """Q of the QR decomposition."""
    return (np if _in_numpy(columns) else jnp).linalg.qr(columns)[0]


def upper_root(matrix: AnyArray) -> AnyArray:
    """The triangular R with R'R = `matrix`, if that is positive definite. Else NaN."""
    if not _in_numpy(matrix):
        return cholesky(matrix).T
    root, failed = _lapack("potrf", matrix.dtype)(matrix.T)
    return root * np.nan if failed else root


def upper_inverse(root: AnyArray) -> AnyArray:
    """Of an upper triangular matrix. It is not finite if that is singular."""
    if not _in_numpy(root):
        return lax.linalg.triangular_solve(root, jnp.eye(len(root), dtype=root.dtype))
    inverse, failed = _lapack("trtri", root.dtype)(root)
    return inverse * np.nan if failed else inverse


@functools.cache
def _lapack(name: str, dtype: np.dtype) -> Callable[..., Any]:
    """SciPy's checks take ten times as long as a small factorisation."""
    import scipy.linalg

    return scipy.linalg.get_lapack_funcs(name, dtype=dtype)
