"""Three ways to the leading axes of a weighted design."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

from jaxml._operators.design import Block, Design
from jaxml._operators.moments import Form, fold_moments
from jaxml._operators.split import Split
from jaxml._runtime import AnyArray, compiled, epsilon, host, loop, readable, surely, xp
from jaxml._runtime.linalg import einsum, matmul
from jaxml._runtime.primitives import inner, leading_eigen, left_singular, orthonormal
from jaxml._runtime.pytree import frozen

_MOST_PASSES = 100
_GAIN = 1e-5  # Iteration stops when a pass moves no variance by this share of itself.


@frozen
class Axes:
    directions: AnyArray  # (k, p)
    variances: AnyArray  # (k,) whose divisor is the sum of the weights
    total: AnyArray  # the variance in all directions
    mean: AnyArray  # (p,)
    passes: AnyArray
    converged: AnyArray


def _moments(X: Design, weights: AnyArray, form: Form) -> tuple[AnyArray, AnyArray, AnyArray]:
    """The mean, the total variance and the matrix."""
    moments = loop.take(fold_moments(X, None, weights, Split.whole(len(weights)), form), 0)
    divisor = moments.total if form == "gram" else moments.total**0.5
    return moments.mean, moments.squares.sum() / moments.total, moments.matrix / divisor


@loop.staged
def by_covariance(X: Design, weights: AnyArray, *, k: int, by_qr: bool) -> tuple[Axes, AnyArray]:
    """For tall X. Also says whether the least variance is near the rounding of the greatest."""
    mean, total, matrix = _moments(X, weights, "root" if by_qr else "gram")
    directions, variances = readable((_singular if by_qr else _eigen)(matrix, k=k))
    return Axes(directions, variances, total, mean, np.int32(0), np.True_), _doubtful(variances)


def _factorising(matrix: AnyArray, **_: int) -> float:
    """XLA calls the same LAPACK, so it gains only on the passes round that."""
    return matrix.size / 8


@host.light(_factorising)
def _eigen(covariance: Array, *, k: int) -> tuple[Array, Array]:
    return leading_eigen(covariance, k)


@host.light(_factorising)
def _singular(root: Array, *, k: int) -> tuple[Array, Array]:
    directions, values = left_singular(root.T)
    return directions.T[:k], values[:k] ** 2


@host.light(lambda X, weights, **_: math.prod(X.shape) / 4 if X.cells < math.inf else math.inf)
def by_rows(X: Design, weights: Array, *, k: int, by_qr: bool) -> tuple[Axes, Array]:
    """`by_covariance` for wide X, from the products of its rows."""
    shares, rows = (
        weights / weights.sum(),
        X.rows(np.arange(len(weights))) if X.sparse else X.columns(),
    )
    anchor = rows[shares.argmax()]  # From a real row, a constant column stays exactly constant.
    rows = rows - anchor[None]
    rows = rows if surely(shares > 0) else xp.where(shares[:, None] > 0, rows, 0)
    mean = matmul(shares, rows)
    root = (rows - mean[None]) * xp.sqrt(shares)[:, None]
    if by_qr:
        (directions, variances), total = _singular(root, k=k), xp.sum(root**2)
    else:
        products = inner(root, root)
        (mixes, variances), total = _eigen(products, k=k), products.trace()
        directions = orthonormal(matmul(mixes, root).T).T
    axes = Axes(directions, variances, total, anchor + mean, np.int32(0), np.True_)
    return axes, _doubtful(variances)


def _doubtful(variances: AnyArray) -> AnyArray:
    return ~(variances[-1] > 1e3 * epsilon() * variances[0])


def by_iteration(X: Design, weights: AnyArray, key: Array, k: int) -> Axes:
    """Subspace iteration with momentum, from a random start. It only multiplies by X."""
    mean, total, _ = _moments(X, weights, "diagonal")
    directions, variances, passes, converged = _iterate(X, weights, mean, key, k=k)
    return Axes(directions, variances, total, mean, passes, converged)


class _Search(NamedTuple):
    following: Array  # (size, p) spans the next basis
    basis: Array  # (size, p)
    variances: Array  # (k,)
    passes: Array
    converged: Array


@compiled
def _iterate(X: Design, weights: Array, mean: Array, key: Array, *, k: int) -> tuple[Array, ...]:
    size, shares = min(-(-(k + max(k // 2, 10)) // 8) * 8, X.shape[1]), weights / weights.sum()

    def covariance_times(V: Array) -> Array:
        at_mean = matmul(V, mean)[:, None]

        def add(total: Array, block: Block) -> Array:
            row_shares = block.weights(shares)[None]
            scores = jnp.where(row_shares > 0, row_shares * (block.times(V) - at_mean), 0)
            return total + block.combine(scores) - scores.sum(axis=1, keepdims=True) * mean[None]

        return X.reduce(add, jnp.zeros_like(V), size)

    def step(state: _Search) -> _Search:
        Q, R = jnp.linalg.qr(state.following.T)
        V = Q.T
        earlier = jnp.nan_to_num(solve_triangular(R, state.basis, trans=1), posinf=0, neginf=0)
        image = covariance_times(V)
        rotation, values = _eigen(einsum("ip,jp->ij", V, image), k=size)
        # Chebyshev's recurrence damps every variance below the least that the basis holds.
        least = jnp.where(values[-1] > 1e3 * epsilon() * values[0], values[-1], 0)
        following = matmul(rotation, image - least / 2 * V - (least / 4) ** 2 * earlier)
        moved = (
            jnp.abs(values[:k] - state.variances) > _GAIN * values[:k] + 4 * epsilon() * values[0]
        )
        return _Search(following, matmul(rotation, V), values[:k], state.passes + 1, ~moved.any())

    start = jax.random.normal(key, (size, X.shape[1]), mean.dtype)
    unknown = jnp.full(k, -jnp.inf, mean.dtype)
    state = _Search(start, jnp.zeros_like(start), unknown, jnp.int32(0), jnp.array(False))
    state = lax.while_loop(lambda s: ~s.converged & (s.passes < _MOST_PASSES), step, state)
    return state.basis[:k], state.variances, state.passes, state.converged
