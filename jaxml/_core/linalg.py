"""Products at full precision. JAX's float32 default is TF32 on GPU and bfloat16 on TPU."""

import jax
import jax.numpy as jnp
from jax import Array, lax


def einsum(subscripts: str, *operands: Array) -> Array:
    return jnp.einsum(subscripts, *operands, precision=lax.Precision.HIGHEST)


def matmul(a: Array, b: Array) -> Array:
    return jnp.matmul(a, b, precision=lax.Precision.HIGHEST)


def cholesky(matrix: Array) -> Array:
    """The lower factor L of a positive definite matrix; NaN for any other matrix."""
    return lax.linalg.cholesky(matrix, symmetrize_input=False)


def inverse_root(matrix: Array) -> Array:
    """L^-1 for `matrix` = L L', so that the inverse of `matrix` is L^-T L^-1."""
    identity = jnp.eye(len(matrix), dtype=matrix.dtype)
    return jax.scipy.linalg.solve_triangular(cholesky(matrix), identity, lower=True)


def add_diagonal(matrix: Array, diagonal: Array) -> Array:
    on_diagonal = jnp.eye(len(matrix), dtype=bool)
    return jnp.where(on_diagonal, matrix + diagonal[None, :], matrix)
