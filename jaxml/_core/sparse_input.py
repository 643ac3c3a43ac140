"""The boundary for sparse X: SciPy's formats, and JAX's BCOO and BCSR."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxml._core import blocks, inputs
from jaxml._core.arrays import AnyArray, as_float, float_dtype, is_traced, readable
from jaxml._core.csr import Rows
from jaxml._core.offsets import as_origin, gain_for, spread_rows, typical_offset
from jaxml._core.sparse import Sparse


def as_sparse(X: Any, weights: AnyArray | None, centre: bool) -> tuple[Sparse, AnyArray]:
    """For fitting, and whether it is valid."""
    _check_shape(X, None)
    p = X.shape[1]
    if is_traced(X):
        by_row, by_column = _compress(X)
        design = Sparse(by_row, by_column, None, as_float(np.ones(p)), as_float(np.zeros((2, p))))
        return design, jnp.isfinite(by_row.values).all()
    matrix = _canonical(X)
    origin = as_origin(_offset(matrix, weights) if centre else np.zeros(p))
    values = matrix.data - np.asarray(origin, float).sum(axis=0)[matrix.indices]
    gain = gain_for(
        *(np.bincount(matrix.indices, a, p) for a in (np.frexp(values)[1], values != 0))
    )
    return Sparse(*_store(matrix, values * gain[matrix.indices]), None, gain, origin), np.True_


def as_sparse_like(X: Any, origin: AnyArray) -> Sparse:
    """About the origin of a fit."""
    _check_shape(X, origin.shape[1])
    gain = as_float(np.ones(X.shape[1]))
    if is_traced(X):
        return Sparse(*_compress(X), origin[0] + origin[1], gain, origin)
    matrix = _canonical(X)
    own = as_origin(_offset(matrix, None))
    values = matrix.data - own.astype(float).sum(axis=0)[matrix.indices]
    return Sparse(*_store(matrix, values), (readable(origin) - own).sum(axis=0), gain, origin)


def _offset(matrix: Any, weights: AnyArray | None) -> np.ndarray:
    """For the columns that have no zero, which an offset leaves as sparse as they were."""
    (n, p), offset = matrix.shape, np.zeros(matrix.shape[1])
    if len(full := np.flatnonzero(np.bincount(matrix.indices, minlength=p) == n)):
        offset[full] = typical_offset(matrix[spread_rows(n, weights)][:, full].toarray())
    return offset


def _check_shape(X: Any, columns: int | None) -> None:
    inputs.require_matrix(X.shape, columns)
    if getattr(X, "n_batch", 0) or getattr(X, "n_dense", 0):
        raise ValueError(
            "X must be sparse in both axes. Use X.update_layout(n_batch=0, n_dense=0)."
        )


def _entries(X: Any) -> tuple[AnyArray, AnyArray, AnyArray]:
    """The values, rows and columns of a JAX matrix, with its padding made into zeros."""
    X = X.to_bcoo() if hasattr(X, "to_bcoo") else X
    rows, columns = X.indices.astype(jnp.int32).T
    real = (rows < X.shape[0]) & (columns < X.shape[1])
    values = inputs.as_numbers(X.data, "X")
    return jnp.where(real, values, 0), jnp.where(real, rows, 0), jnp.where(real, columns, 0)


def _canonical(X: Any) -> Any:
    """A float64 CSR copy with sorted, distinct indices and no stored zeros."""
    import scipy.sparse

    if not scipy.sparse.issparse(X):
        values, rows, columns = map(np.asarray, _entries(X))
        X = scipy.sparse.coo_array((values.astype(float), (rows, columns)), X.shape)
    inputs.as_numbers(np.zeros(0, X.dtype), "X")
    # Widen first: repeated entries of a narrow type could overflow as they are added up.
    X = X.tocoo()
    matrix = scipy.sparse.csr_array((X.data.astype(np.float64), X.coords), X.shape)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if matrix.nnz >= 2**31 or max(matrix.shape) >= 2**31:
        raise ValueError("Sparse X is limited to 2^31 - 1 stored values, rows and columns.")
    if not (fits := np.abs(matrix.data) <= np.finfo(float_dtype()).max).all():
        entry = np.argmin(fits)
        place = f"X[{np.searchsorted(matrix.indptr, entry, 'right') - 1}, {matrix.indices[entry]}]"
        raise ValueError(
            f"X must be finite in {float_dtype()}, but {place} is {matrix.data[entry]}."
        )
    return matrix


def _store(matrix: Any, values: np.ndarray) -> tuple[Rows, Rows]:
    """`values` in the pattern of `matrix`, padded so that near sizes share compiled code."""
    matrix = type(matrix)((as_float(values), matrix.indices, matrix.indptr), matrix.shape)
    padding = 0, blocks.bucket(max(matrix.nnz, 1)) - matrix.nnz
    by_row, by_column = (
        Rows(
            np.pad(m.data, padding),
            np.pad(m.indices.astype(np.int32), padding),
            m.indptr.astype(np.int32),
        )
        for m in (matrix, matrix.tocsc())
    )
    return jax.device_put((by_row, by_column))


def _compress(X: Any) -> tuple[Rows, Rows]:
    """Both orientations of a traced matrix."""
    values, rows, columns = _entries(X)

    def by(major: AnyArray, minor: AnyArray, count: int) -> Rows:
        order = jnp.lexsort((minor, major))
        major, minor = major[order], minor[order]
        new = jnp.r_[True, (major[1:] != major[:-1]) | (minor[1:] != minor[:-1])]
        slots = jnp.cumsum(new, dtype=jnp.int32) - 1
        summed = jax.ops.segment_sum(as_float(values)[order], slots, len(slots))
        majors = jnp.full_like(major, count).at[slots].set(major)
        pointers = jnp.searchsorted(majors, jnp.arange(count + 1, dtype=jnp.int32)).astype(
            jnp.int32
        )
        return Rows(summed, jnp.zeros_like(minor).at[slots].set(minor), pointers)

    return by(rows, columns, X.shape[0]), by(columns, rows, X.shape[1])
