"""Products at full precision. JAX's float32 default is TF32 on GPU and bfloat16 on TPU."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap

from jaxml._runtime import blocks
from jaxml._runtime.arrays import AnyArray, epsilon


def einsum(subscripts: str, *operands: AnyArray) -> AnyArray:
    if all(isinstance(operand, np.ndarray) for operand in operands):
        # This calls no BLAS, whose threads would go on spinning and starve XLA's.
        return np.einsum(subscripts, *operands)
    return jnp.einsum(subscripts, *operands, precision=lax.Precision.HIGHEST)


def matmul(a: AnyArray, b: AnyArray) -> AnyArray:
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return a @ b
    return jnp.matmul(a, b, precision=lax.Precision.HIGHEST)


def each_matrix(function: Callable[..., Any], *arrays: Array) -> Any:
    """Map a factorisation over the first axis.

    On CPU, a batched LAPACK call blocks one of XLA's threads until the others have done its work.
    If every device makes one at once, no thread is left, so several devices take them in turn.
    """
    if blocks.on_cpu() and jax.local_device_count() > 1:
        return lax.map(lambda matrices: function(*matrices), arrays)
    return jax.vmap(function)(*arrays)


def after(result: Array | None, matrix: Array) -> Array:
    """`matrix`, once a finite `result` is ready. Two batched LAPACK calls at once deadlock too."""
    return matrix if result is None else matrix + 0 * result.max()


def cholesky(matrix: Array) -> Array:
    """The lower factor L of a positive definite matrix; NaN for any other matrix."""
    return lax.linalg.cholesky(matrix, symmetrize_input=False)


def inverse_root(matrix: Array) -> Array:
    """L^-1 for `matrix` = L L', so that the inverse of `matrix` is L^-T L^-1."""
    if matrix.ndim > 2:
        return each_matrix(inverse_root, matrix)
    identity = jnp.eye(len(matrix), dtype=matrix.dtype)
    return lax.linalg.triangular_solve(cholesky(matrix), identity, lower=True)


def solve(matrix: AnyArray, columns: AnyArray) -> AnyArray:
    """For general matrices (..., p, p) and (..., p, k). Not finite where one is singular."""
    if isinstance(matrix, np.ndarray) and isinstance(columns, np.ndarray):
        try:
            return np.linalg.solve(matrix, columns)
        except np.linalg.LinAlgError:
            return np.full_like(columns, np.nan)
    return lax.custom_linear_solve(
        functools.partial(matmul, matrix),
        columns,
        lambda _, columns: _solve(matrix, columns),
        lambda _, columns: _solve(matrix.mT, columns),
    )


def _solve(matrix: Array, columns: Array) -> Array:
    flat = (a.reshape(-1, *a.shape[-2:]) for a in (matrix, columns))
    return (_solve_in_turn if blocks.on_cpu() else jnp.linalg.solve)(*flat).reshape(columns.shape)


@custom_vmap
def _solve_in_turn(matrices: Array, columns: Array) -> Array:
    """No batch reaches LAPACK, not even the user's, for the reason that `each_matrix` gives."""
    factors, swaps = lax.map(lambda matrix: lax.linalg.lu(matrix)[:2], matrices)

    def undo(order: AnyArray, swap: tuple[AnyArray, AnyArray]) -> tuple[AnyArray, None]:
        row, other = swap[0], swap[1][:, None]
        return jnp.where(order == row, other, jnp.where(order == other, row, order)), None

    # One loop serves all matrices. JAX's own, for each, would take longer than the factors.
    rows = np.arange(matrices.shape[1], dtype=swaps.dtype)
    order = lax.scan(undo, np.broadcast_to(rows, swaps.shape), (rows, swaps.T), reverse=True)[0]

    def substitute(pair: tuple[Array, Array]) -> Array:
        side = functools.partial(lax.linalg.triangular_solve, pair[0], left_side=True)
        return side(side(pair[1], lower=True, unit_diagonal=True))

    ordered = jnp.take_along_axis(columns, order[..., None], axis=1, mode="clip")
    return lax.map(substitute, (factors, ordered))


@_solve_in_turn.def_vmap
def _as_one_batch(size: int, batched: list[bool], *arrays: Array) -> tuple[Array, bool]:
    pairs = zip(arrays, batched, strict=True)
    return _solve(*(a if has else jnp.broadcast_to(a, (size, *a.shape)) for a, has in pairs)), True


def add_diagonal(matrix: AnyArray, diagonal: AnyArray) -> AnyArray:
    """For matrices (..., p, p) and diagonals (..., p)."""
    if isinstance(matrix, np.ndarray) and isinstance(diagonal, np.ndarray):
        total = matrix.copy()
        np.einsum("...ii->...i", total)[...] += diagonal
        return total
    row, column = (lax.broadcasted_iota(int, matrix.shape, matrix.ndim - axis) for axis in (2, 1))
    return jnp.where(row == column, matrix + diagonal[..., None, :], matrix)


def root_noise(n: int, p: int) -> float:
    """The share of its norm that rounding leaves in the QR factor of an (n, p) matrix."""
    return epsilon() * (10 + (p + n / 1000) ** 0.5)
