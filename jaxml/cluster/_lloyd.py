"""Lloyd's iteration and its k-means++ start, on points in their own frame."""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxml._operators import distances
from jaxml._operators.design import Block, Dense
from jaxml._runtime import AnyArray, blocks, compiled, divide, gather, loop
from jaxml._runtime.linalg import einsum, matmul
from jaxml._runtime.pytree import frozen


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


@compiled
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
        chosen = X.rows(rows)
        tried = distances.squared(chosen, points, exact, (_lengths(chosen), lengths))
        tried = jnp.where(weights[None] > 0, tried.clip(0, gaps[None]), 0)
        best = matmul(tried, weights).argmin()
        return tried[best], chosen[best]

    far = jnp.full_like(weights, jnp.inf)
    return loop.over(lambda key: lax.scan(add, far, jax.random.split(key, k))[1], keys)


class _Pass(NamedTuple):
    gaps: Array  # (n,) each row's squared distance to its nearest centre
    labels: Array  # (n,) that centre
    sizes: Array  # (k,)
    sums: Array  # (k, p) of the weighted rows, which an exact pass takes about their centres


def _visit(
    X: Dense,
    weights: Array,
    lengths: Array,
    centres: Array,
    *,
    exact: bool,
    plain: bool,
    last: bool,
) -> _Pass:
    """`plain` says that every weight is 0 or 1. The `last` pass has exact labels and gaps."""
    k, norms = len(centres), _lengths(centres)

    def visit(so_far: _Pass, block: Block) -> _Pass:
        squares = distances.squared(centres, block.values, exact, (norms, block.take(lengths)))
        gaps, labels = (
            distances.least(squares) if last or exact else distances.nearly_least(squares)
        )
        rows, shares = block.values, block.weights(weights)
        if last or exact:
            rows = rows - gather(centres, labels)
            gaps = _lengths(rows)
        if blocks.tuned(cpu=True, accelerator=False):
            members = jnp.where(shares > 0, labels, k)
            parts = shares, rows if plain else shares[:, None] * rows
            sizes, sums = (jax.ops.segment_sum(part, members, k) for part in parts)
        else:  # A scatter onto so few rows would queue, and add in no fixed order.
            chosen = jnp.where(labels[None] == jnp.arange(k)[:, None], shares[None], 0)
            sizes, sums = chosen.sum(axis=1), einsum("kb,bp->kp", chosen, rows)
        placed = block.put(so_far.gaps, gaps), block.put(so_far.labels, labels)
        return _Pass(*placed, so_far.sizes + sizes, so_far.sums + sums)

    zeros = (jnp.zeros_like(a) for a in (lengths, lengths.astype(jnp.int32), norms, centres))
    return X.reduce(visit, _Pass(*zeros), max(k, X.shape[1]), _Pass("rows", "rows", "sum", "sum"))  # type: ignore[arg-type]


class _State(NamedTuple):
    centres: Array
    labels: Array
    steps: Array
    settled: Array


@partial(compiled, hot=True)
def lloyd(
    X: Dense,
    weights: Array,
    starts: Array,
    tol: AnyArray,
    max_iter: AnyArray,
    *,
    exact: bool,
    plain: bool,
) -> tuple[Clustering, Array]:
    """The best of the runs from `starts` (runs, k, p), and whether rounding may have misled it."""
    lengths, shares = _lengths(X.columns()), weights / weights.sum()
    size = jnp.where(weights > 0, shares * lengths, 0).sum()
    variance = (size - jnp.sum(matmul(shares, X.columns()) ** 2)) / X.shape[1]
    visit = partial(_visit, X, weights, lengths, exact=exact, plain=plain)

    def refill(gaps: Array, sizes: Array, centres: Array) -> Array:
        """The first empty cluster takes the row that is furthest from its centre, if any is off."""
        gaps = jnp.where(
            weights > 0, gaps - (0 if exact else distances.rounding(lengths, X.shape[1])), 0
        )
        row = X.rows(gaps.argmax()[None])[0]
        return jnp.where(gaps.max() > 1e-30, centres.at[sizes.argmin()].set(row), centres)

    def step(state: _State) -> _State:
        centres, before, steps, _ = state
        gaps, labels, sizes, sums = visit(centres, last=False)
        means = divide(sums, sizes[:, None]) + (centres if exact else 0)
        means = jnp.where(sizes[:, None] > 0, means, centres)
        moved = loop.when((sizes == 0).any(), partial(refill, gaps, sizes), means)
        # If clusters lie far apart, a move can be small beside the variance and still matter.
        unit = jnp.minimum(variance, jnp.where(weights > 0, shares * gaps, 0).sum())
        settled = ((labels == before) | (weights == 0)).all() | (
            jnp.sum((moved - centres) ** 2) <= tol * unit
        )
        return _State(moved, labels, steps + 1, settled & (moved == means).all())

    def run(centres: Array) -> Clustering:
        unassigned = jnp.full_like(weights, -1, jnp.int32)
        start = _State(centres, unassigned, jnp.int32(0), jnp.array(False))
        end = lax.while_loop(lambda s: ~s.settled & (s.steps < max_iter), step, start)
        gaps, labels, sizes, _ = visit(end.centres, last=True)
        inertia = jnp.where(weights > 0, weights * gaps, 0).sum()
        return Clustering(end.centres, labels, inertia, sizes, end.steps, end.settled)

    runs = loop.over(run, starts)
    best = loop.take(runs, runs.inertia.argmin())
    return best, distances.rounding(size, X.shape[1]) > 1e-2 * best.inertia / weights.sum()
