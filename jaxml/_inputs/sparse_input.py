"""The boundary for sparse X: SciPy's formats, and JAX's BCOO and BCSR."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxml._inputs import checks
from jaxml._inputs.offsets import as_origin, bounded, gain_for, spread_rows, typical_offset
from jaxml._operators import segments
from jaxml._operators.compressed import Compressed
from jaxml._operators.design import Dense
from jaxml._operators.segments import Segments
from jaxml._operators.sparse import Joined, Operator, Sparse, plain_frame
from jaxml._runtime import AnyArray, as_float, float_dtype, inlined, readable
from jaxml._runtime.arrays import is_traced


def as_sparse(X: Any, weights: AnyArray | None, centre: bool) -> tuple[Operator, AnyArray]:
    """For fitting, and whether it is valid."""
    if isinstance(X, Operator):  # A pipeline step made it from checked input.
        return X.for_device(), np.True_  # type: ignore[return-value]
    if is_traced(X):
        return as_stored(X)
    _check_shape(X, None)
    matrix, p = as_scipy(X), X.shape[1]
    origin = as_origin(_offset(matrix, weights) if centre else np.zeros(p))
    values = _less(matrix, origin)
    gain = plain_frame(p)[0]
    if len(values) and not 2.0**-16 <= abs(values).min() <= abs(values).max() < 2.0**15:
        sums = (np.bincount(matrix.indices, a, p) for a in (np.frexp(values)[1], values != 0))
        largest = np.zeros(p)
        np.maximum.at(largest, matrix.indices, abs(values))
        gain = bounded(gain_for(*sums), largest)
        values = values * gain[matrix.indices]
    return Sparse(*_store(matrix, values), None, gain, origin), np.True_


def as_stored(
    X: Any, columns: int | None = None, *, signed: bool = True
) -> tuple[Sparse, AnyArray]:
    """With an origin of zero and no gain, and whether it is valid."""
    design, valid = as_rows(X, columns, signed=signed)
    return design.for_device(), valid  # type: ignore[return-value]


def as_rows(
    X: Any, columns: int | None = None, *, signed: bool = True
) -> tuple[Sparse | Compressed, AnyArray]:
    """`as_stored`, but the user's concrete rows stay on the host, and may share their memory."""
    if isinstance(X, Sparse | Compressed):
        return X, np.True_
    _check_shape(X, columns)
    if is_traced(X):
        design = Sparse(*_compress(X), None, *plain_frame(X.shape[1]))
        values = design.by_row.values
        return design, (jnp.isfinite(values) & (signed | _countable(values))).all()
    matrix = as_scipy(X)
    if not signed and not 1e-15 <= matrix.data.min(initial=1) <= matrix.data.max(initial=1) <= 1e15:
        _require(matrix.data >= 0, matrix, "hold counts, which are not negative")
        _require(_countable(matrix.data), matrix, "hold counts from 1e-15 to 1e15")
    return Compressed(matrix.data, matrix.indices, matrix.indptr, X.shape[1]), np.True_


def _countable(values: AnyArray) -> AnyArray:
    """Whether float32 can add up their squares."""
    return (values == 0) | (values >= 1e-15) & (values <= 1e15)


def as_sparse_like(X: Any, origin: AnyArray) -> Operator:
    """About the origin of a fit."""
    if isinstance(X, Operator):  # From the step that the fit was behind, so the origin is zero.
        return X
    _check_shape(X, origin.shape[1])
    if is_traced(X):
        return Sparse(*_compress(X), origin[0] + origin[1], plain_frame(X.shape[1])[0], origin)
    matrix, origin = as_scipy(X), readable(origin)
    values, shift = matrix.data, None
    if is_traced(origin) or origin.any():
        near = as_origin(_offset(matrix, None))
        values, shift = _less(matrix, near), (origin - near).sum(axis=0)
    return Compressed(values, matrix.indices, matrix.indptr, X.shape[1], shift)


def from_dense(values: AnyArray) -> Any:
    import scipy.sparse
    from jax.experimental.sparse import BCOO

    if is_traced(values):
        places = jnp.stack(jnp.divmod(jnp.arange(values.size, dtype=jnp.int32), values.shape[1]), 1)
        return BCOO((values.ravel(), places), shape=values.shape)
    return scipy.sparse.csr_array(np.asarray(values, float))


def as_result(X: Any) -> Any:
    """A step's output for the user: a SciPy CSR array or, if it is traced, a BCOO."""
    import scipy.sparse
    from jax.experimental import sparse

    if isinstance(X, Joined):
        parts = [
            from_dense(checks.in_units(p)) if isinstance(p, Dense) else as_result(p)
            for p in X.parts
        ]
        if not is_traced(parts):
            return scipy.sparse.hstack(parts, format="csr")
        parts = [p if is_traced(p) else sparse.BCOO.from_scipy_sparse(p) for p in parts]
        return sparse.bcoo_concatenate(parts, dimension=1)
    if isinstance(X, Compressed):
        return X.as_scipy()
    if not is_traced(X):
        return X.by_row.as_scipy(X.shape[1])
    matrix = X.by_row
    rows = jnp.repeat(matrix.owners, matrix.values.shape[1])
    return sparse.BCOO(
        (matrix.values.ravel(), jnp.stack([rows, matrix.indices.ravel()], axis=1)), shape=X.shape
    )


def _less(matrix: Any, origin: np.ndarray) -> np.ndarray:
    offset = origin.astype(float).sum(axis=0)
    return matrix.data - offset[matrix.indices] if offset.any() else matrix.data


def _offset(matrix: Any, weights: AnyArray | None) -> np.ndarray:
    """For the columns that have no zero, which an offset leaves as sparse as they were."""
    (n, p), offset = matrix.shape, np.zeros(matrix.shape[1])
    if len(full := np.flatnonzero(np.bincount(matrix.indices, minlength=p) == n)):
        offset[full] = typical_offset(matrix[spread_rows(n, weights)][:, full].toarray())
    return offset


def _check_shape(X: Any, columns: int | None) -> None:
    checks.require_matrix(X.shape, columns)
    if getattr(X, "n_batch", 0) or getattr(X, "n_dense", 0):
        raise ValueError(
            "X must be sparse in both axes. Use X.update_layout(n_batch=0, n_dense=0)."
        )


@inlined
def _entries(X: Any) -> tuple[AnyArray, AnyArray, AnyArray]:
    """The values, rows and columns of a JAX matrix, with its padding made into zeros."""
    X = X.to_bcoo() if hasattr(X, "to_bcoo") else X
    rows, columns = X.indices.astype(jnp.int32).T
    real = (rows < X.shape[0]) & (columns < X.shape[1])
    values = checks.as_numbers(X.data, "X")
    return jnp.where(real, values, 0), jnp.where(real, rows, 0), jnp.where(real, columns, 0)


def as_scipy(X: Any) -> Any:
    """Float64 CSR with distinct indices and no stored zeros. It may be the user's own."""
    import scipy.sparse

    if not scipy.sparse.issparse(X):
        values, rows, columns = map(np.asarray, _entries(X))
        X = scipy.sparse.coo_array((values.astype(float), (rows, columns)), X.shape)
    checks.as_numbers(np.zeros(0, X.dtype), "X")
    matrix = X
    if not (X.format == "csr" and X.has_canonical_format and X.data.all()):
        # Widen first: repeated entries of a narrow type could overflow as they are added up.
        X = X.tocoo()
        matrix = scipy.sparse.csr_array((X.data.astype(np.float64), X.coords), X.shape)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    if type(matrix) is not scipy.sparse.csr_array or matrix.dtype != np.float64:
        parts = matrix.data.astype(np.float64, copy=False), matrix.indices, matrix.indptr
        matrix = scipy.sparse.csr_array(parts, X.shape)
    if max(matrix.nnz, *matrix.shape) >= 2**30:
        raise ValueError("Sparse X is limited to 2^30 stored values, rows and columns.")
    _require(
        abs(matrix.data) <= np.finfo(float_dtype()).max, matrix, f"be finite in {float_dtype()}"
    )
    return matrix


def _require(holds: np.ndarray, matrix: Any, rule: str) -> None:
    if not holds.all():
        entry = np.argmin(holds)
        place = f"X[{np.searchsorted(matrix.indptr, entry, 'right') - 1}, {matrix.indices[entry]}]"
        raise ValueError(f"X must {rule}, but {place} is {matrix.data[entry]}.")


def _store(matrix: Any, values: np.ndarray) -> tuple[Segments, Segments]:
    """Both orientations of `values`, in the pattern of `matrix`."""
    matrix = type(matrix)((as_float(values), matrix.indices, matrix.indptr), matrix.shape)
    return segments.orientations(matrix)


def _compress(X: Any) -> tuple[Segments, Segments]:
    """Both orientations of a traced matrix."""
    values, rows, columns = _entries(X)
    return (
        segments.from_entries(as_float(values), rows, columns, X.shape[0]),
        segments.from_entries(as_float(values), columns, rows, X.shape[1]),
    )
