"""Lloyd's iteration and its k-means++ start, on points in their own frame."""

import math
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxml._core import blocks, distances, loop
from jaxml._core.arrays import divide, gather
from jaxml._core.design import Block, Dense
from jaxml._core.linalg import einsum, matmul
from jaxml._core.loop import kernel
from jaxml._core.pytree import frozen


@frozen
class Clustering:
    centres: Array  # (k, p)
    labels: Array  # (n,)
    inertia: Array
    sizes: Array  # (k,)
    iterations: Array
    converged: Array


def _lengths(points: Array) -> Array:
    return jnp.sum(points**2, axis=1)


@kernel
def spread_out(X: Dense, weights: Array, keys: Array, *, k: int, exact: bool) -> Array:
    """Greedy k-means++: each centre is the best of a few rows, drawn in proportion to their squared
    distance from the centres so far. One start (k, p) for each key."""
    points = X.columns()
    lengths, trials = _lengths(points), 2 + int(math.log(k))

    def add(gaps: Array, key: Array) -> tuple[Array, Array]:
        first = jnp.isinf(gaps).all()
        chances = jnp.where(weights > 0, weights * jnp.where(first, 1, gaps), 0)
        totals = jnp.cumsum(jnp.where(chances.any(), chances, weights))
        marks = (1 - jax.random.uniform(key, (trials,), totals.dtype)) * totals[-1]
        rows = jnp.searchsorted(totals, jnp.where(first, marks[0], marks))
        tried = distances.squared(
            gather(points, rows), points, exact, (gather(lengths, rows), lengths)
        )
        tried = jnp.where(weights[None] > 0, tried.clip(0, gaps[None]), 0)
        best = matmul(tried, weights).argmin()
        return tried[best], points[rows[best]]

    far = jnp.full_like(weights, jnp.inf)
    return loop.over(lambda key: lax.scan(add, far, jax.random.split(key, k))[1], keys)


def _assign(
    X: Dense, lengths: Array, centres: Array, exact: bool, last: bool
) -> tuple[Array, Array]:
    """Each row's squared distance to its nearest centre, and that centre."""
    own = _lengths(centres)

    def visit(found: tuple[Array, ...], block: Block) -> tuple[Array, ...]:
        squares = distances.squared(centres, block.values, exact, (own, block.take(lengths)))
        parts = distances.least(squares) if last or exact else distances.nearly_least(squares)
        return tuple(map(block.put, found, parts))

    start: tuple[Array, ...] = jnp.zeros_like(lengths), jnp.zeros_like(lengths, jnp.int32)
    return X.reduce(visit, start, len(centres))  # type: ignore[return-value]


def _totals(
    X: Dense, weights: Array, labels: Array, k: int, about: Array | None
) -> tuple[Array, ...]:
    """Each cluster's weight, and its weighted sum. `about` the centres, also the sum of squares."""

    def visit(totals: tuple[Array, ...], block: Block) -> tuple[Array, ...]:
        own, members = block.weights(weights), block.take(labels)
        rows = block.values if about is None else block.values - gather(about, members)
        if blocks.on_cpu():
            parts = [jax.ops.segment_sum(a, members, k) for a in (own, own[:, None] * rows)]
        else:  # A scatter onto so few rows would queue, and add in no fixed order.
            chosen = jnp.where(members[None] == jnp.arange(k)[:, None], own[None], 0)
            parts = [chosen.sum(axis=1), einsum("kb,bp->kp", chosen, rows)]
        squares = 0 if about is None else jnp.where(own > 0, own * _lengths(rows), 0).sum()
        return tuple(map(jnp.add, totals, (*parts, squares)))

    start = tuple(jnp.zeros(shape, weights.dtype) for shape in ((k,), (k, X.shape[1]), ()))
    return X.reduce(visit, start, max(k, X.shape[1]))


@kernel
def lloyd(
    X: Dense, weights: Array, starts: Array, tol: Array, max_iter: Array, *, exact: bool
) -> tuple[Clustering, Array]:
    """The best of the runs from `starts` (runs, k, p), and whether rounding may have misled it."""
    k, lengths, shares = starts.shape[1], _lengths(X.columns()), weights / weights.sum()
    size = jnp.where(weights > 0, shares * lengths, 0).sum()
    variance = (size - jnp.sum(matmul(shares, X.columns()) ** 2)) / X.shape[1]
    assign = partial(_assign, X, lengths, exact=exact)

    def refill(gaps: Array, sizes: Array, centres: Array) -> Array:
        """The first empty cluster takes the row that is furthest from its centre, if any is off."""
        gaps = jnp.where(
            weights > 0, gaps - (0 if exact else distances.rounding(lengths, X.shape[1])), 0
        )
        row = X.rows(gaps.argmax()[None])[0]
        return jnp.where(gaps.max() > 1e-30, centres.at[sizes.argmin()].set(row), centres)

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        centres, before, steps, _ = state
        gaps, labels = assign(centres, last=False)
        sizes, sums, _ = _totals(X, weights, labels, k, centres if exact else None)
        means = divide(sums, sizes[:, None]) + (centres if exact else 0)
        means = jnp.where(sizes[:, None] > 0, means, centres)
        moved = loop.when((sizes == 0).any(), partial(refill, gaps, sizes), means)
        # Among clusters that lie far apart, a move can be small beside the variance and still matter.
        unit = jnp.minimum(variance, jnp.where(weights > 0, shares * gaps, 0).sum())
        settled = ((labels == before) | (weights == 0)).all() | (
            jnp.sum((moved - centres) ** 2) <= tol * unit
        )
        return moved, labels, steps + 1, settled & (moved == means).all()

    def run(centres: Array) -> Clustering:
        start: tuple[Array, ...] = (
            centres,
            jnp.full_like(weights, -1, jnp.int32),
            jnp.int32(0),
            jnp.array(False),
        )
        centres, _, steps, settled = lax.while_loop(
            lambda s: ~s[3] & (s[2] < max_iter), step, start
        )
        labels = assign(centres, last=True)[1]
        sizes, _, inertia = _totals(X, weights, labels, k, centres)
        return Clustering(centres, labels, inertia, sizes, steps, settled)

    runs = loop.over(run, starts)
    best = loop.take(runs, runs.inertia.argmin())
    return best, distances.rounding(size, X.shape[1]) > 1e-2 * best.inertia / weights.sum()
