"""Three ways to the leading axes of a weighted design."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml._core import loop
from jaxml._core.arrays import AnyArray, readable
from jaxml._core.design import Block, Design
from jaxml._core.kernels import kernel
from jaxml._core.linalg import einsum, matmul
from jaxml._core.moments import fold_moments
from jaxml._core.pytree import frozen
from jaxml._core.split import Split
from jaxml.optimize._optimality import epsilon

_MOST_PASSES = 100
_GAIN = 1e-5  # Iteration stops when a pass raises no variance by this share of itself.


@frozen
class Axes:
    directions: AnyArray  # (k, p)
    variances: AnyArray  # (k,) whose divisor is the sum of the weights
    total: AnyArray  # the variance in all directions
    mean: AnyArray  # (p,)
    passes: AnyArray
    converged: AnyArray


def _moments(X: Design, weights: AnyArray, form: str) -> tuple[AnyArray, AnyArray, AnyArray]:
    """The mean, the total variance and the matrix."""
    found = loop.take(fold_moments(X, None, weights, Split.whole(len(weights)), form), 0)  # type: ignore[arg-type]
    divisor = found.total if form == "gram" else found.total**0.5
    return found.mean, found.squares.sum() / found.total, found.matrix / divisor


@loop.staged
def by_covariance(X: Design, weights: AnyArray, *, k: int, by_qr: bool) -> tuple[Axes, AnyArray]:
    """For tall X. Also says whether the least variance is near the rounding of the greatest."""
    mean, total, matrix = _moments(X, weights, "root" if by_qr else "gram")
    directions, variances = readable((_singular if by_qr else _eigen)(matrix, k=k))
    doubtful = ~(variances[-1] > 1e3 * epsilon() * variances[0])
    return Axes(directions, variances, total, mean, np.int32(0), np.True_), doubtful


@kernel
def _eigen(covariance: Array, *, k: int) -> tuple[Array, Array]:
    values, vectors = jnp.linalg.eigh(covariance)
    return vectors.T[::-1][:k], values[::-1][:k]


@kernel
def _singular(root: Array, *, k: int) -> tuple[Array, Array]:
    directions, values, _ = jnp.linalg.svd(root.T, full_matrices=False)
    return directions.T[:k], values[:k] ** 2


@kernel
def by_rows(X: Design, weights: Array, *, k: int) -> Axes:
    """For wide dense X."""
    shares, rows = weights / weights.sum(), X.rows(jnp.arange(len(weights)))
    anchor = rows[shares.argmax()]  # From a real row, a constant column stays exactly constant.
    rows = jnp.where(shares[:, None] > 0, rows - anchor[None], 0)
    mean = matmul(shares, rows)
    root = (rows - mean[None]) * jnp.sqrt(shares)[:, None]
    return Axes(
        *_singular(root, k=k), jnp.sum(root**2), anchor + mean, jnp.int32(0), jnp.array(True)
    )


def by_iteration(X: Design, weights: AnyArray, key: Array, k: int) -> Axes:
    """Subspace iteration from a random start. It only multiplies by X."""
    mean, total, _ = _moments(X, weights, "diagonal")
    directions, variances, passes, converged = _iterate(X, weights, mean, key, k=k)
    return Axes(directions, variances, total, mean, passes, converged)


@kernel
def _iterate(X: Design, weights: Array, mean: Array, key: Array, *, k: int) -> tuple[Array, ...]:
    size, shares = min(-(-(k + max(k // 2, 10)) // 8) * 8, X.shape[1]), weights / weights.sum()

    def covariance_times(V: Array) -> Array:
        at_mean = matmul(V, mean)[:, None]

        def add(total: Array, block: Block) -> Array:
            own = block.weights(shares)[None]
            scores = jnp.where(own > 0, own * (block.times(V) - at_mean), 0)
            return total + block.combine(scores) - scores.sum(axis=1, keepdims=True) * mean[None]

        return X.reduce(add, jnp.zeros_like(V), size)

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        V = jnp.linalg.qr(state[0].T)[0].T
        image = covariance_times(V)
        rotation, values = _eigen(einsum("ip,jp->ij", V, image), k=size)
        gained = values[:k] - state[2] > _GAIN * values[:k] + 4 * epsilon() * values[0]
        return (
            matmul(rotation, image),
            matmul(rotation[:k], V),
            values[:k],
            state[3] + 1,
            ~gained.any(),
        )

    start = jax.random.normal(key, (size, X.shape[1]), mean.dtype)
    state: tuple[Array, ...] = (
        start,
        start[:k],
        jnp.full(k, -jnp.inf, mean.dtype),
        jnp.int32(0),
        jnp.array(False),
    )
    return lax.while_loop(lambda s: ~s[4] & (s[3] < _MOST_PASSES), step, state)[1:]
