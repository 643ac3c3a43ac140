"""Squared Euclidean distances, and the search for the least of them.

|a|² + |b|² - 2 a.b is a matrix product, but it cancels for points that are near each other and far
from the origin. So the boundary moves the origin among the points, and wherever rounding could
still decide an answer, the differences are taken one by one.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml._runtime import (
    AnyArray,
    blocks,
    buckets,
    compiled,
    either,
    gather,
    host,
    loop,
    on_device,
    readable,
    threads,
)
from jaxml._runtime.arrays import is_symbolic
from jaxml._runtime.linalg import einsum

_Neighbours = tuple[AnyArray, AnyArray]  # squared distances and rows, each (queries, k)
UNROLLED = 32  # Columns in one fused loop.
_EXPORTED = 64  # Queries in a block, where their count is symbolic.
_SPARE = 2  # Groups that are searched beyond the k that must be.


def by_differences(A: Array, B: Array) -> Array:
    """(a, b) for points as columns, (p, a) and (p, b)."""
    size = blocks.even(len(A), UNROLLED)

    def add(number: int | Array, total: Array) -> Array:
        start = jnp.minimum(number * size, len(A) - size)
        a, b = (lax.dynamic_slice_in_dim(M, start, size) for M in (A, B))
        gaps = [a[j][:, None] - b[j][None] for j in range(size)]
        for j in range(-len(A) % size):  # The last columns overlap those before them.
            gaps[j] = jnp.where(start + j >= number * size, gaps[j], 0)
        return sum((gap**2 for gap in gaps), total)

    zeros = jnp.zeros((A.shape[1], B.shape[1]), A.dtype)
    if size == len(A):
        return add(0, zeros)
    return lax.fori_loop(0, blocks.count(len(A), size), add, zeros)


def squared(A: Array, B: Array, exact: bool, lengths: tuple[Array, Array]) -> Array:
    """(a, b) for points as rows. `lengths` are squared norms, infinite to rule out a row of A."""
    of_A, of_B = lengths
    if exact:
        return jnp.where(jnp.isinf(of_A)[:, None], jnp.inf, by_differences(A.T, B.T))
    return einsum("ap,bp->ab", -2 * A, B) + of_A[:, None] + of_B[None]


def rounding(lengths: Array, p: int) -> Array:
    """The error of `squared` by products, between near points of these squared norms."""
    return jnp.finfo(lengths.dtype).eps * (4 + p**0.5) * lengths


def least(values: Array) -> tuple[Array, Array]:
    """The least along the first axis and its place, much sooner than `argmin` on CPU."""
    smallest = values.min(axis=0)
    dtype = jnp.float32 if len(values) < 1 << 24 else jnp.int32
    places = jnp.where(
        values == smallest[None], lax.broadcasted_iota(dtype, values.shape, 0), len(values) - 1
    )
    return smallest, places.min(axis=0).astype(jnp.int32)


def nearly_least(values: Array) -> tuple[Array, Array]:
    """`least` in one pass, to 3 parts in 100,000: each value's last bits carry its place."""
    if len(values) > 256 or values.dtype != jnp.float32:
        return least(values)
    mask = (1 << (len(values) - 1).bit_length()) - 1
    bits = lax.bitcast_convert_type(values.clip(1e-30, 1e38), jnp.int32) & ~mask
    marked = lax.bitcast_convert_type(
        bits | lax.broadcasted_iota(jnp.int32, bits.shape, 0), values.dtype
    )
    smallest = marked.min(axis=0)
    return smallest, lax.bitcast_convert_type(smallest, jnp.int32) & mask


def nearest(queries: Array, X: Array, k: int, allowed: AnyArray | None = None) -> _Neighbours:
    """The squared distances (queries, k) to the nearest `allowed` rows, ascending, and the rows."""
    if is_symbolic(queries.shape[0]):
        return _for_any_count(partial(nearest, X=X, k=k, allowed=allowed), queries)
    if host.suits(work(queries, X)):
        return _by_sorting(readable(queries), readable(X), k, allowed)
    return either(blocks.tuned(_in_buckets, _searched), _searched)(queries, X, k, allowed)


def work(A: AnyArray, B: AnyArray) -> float:
    """For `host.light`, of all distances between two sets of rows."""
    return len(A) * len(B) * (A.shape[1] + 8) / 16


def _by_sorting(
    queries: np.ndarray, X: np.ndarray, k: int, allowed: AnyArray | None
) -> _Neighbours:
    """From all distances, in float64. Each one's last bits carry its row, so that of equally
    distant rows the first are taken, as in the compiled search."""
    squares, mask = between_rows(queries, X), (1 << len(X).bit_length()) - 1
    marked = squares.view(np.int64) & (np.iinfo(np.int64).max - mask)
    if allowed is not None:
        marked[:, ~np.asarray(allowed)] = np.iinfo(np.int64).max - mask
    marked |= np.arange(len(X))
    marked.partition(k - 1, axis=1)
    rows = np.sort(marked[:, :k], axis=1) & mask
    squares = np.maximum.accumulate(squares[np.arange(len(rows))[:, None], rows], axis=1)
    with np.errstate(over="ignore"):
        return squares.astype(X.dtype), rows.astype(np.int32)


def between_rows(A: AnyArray, B: AnyArray) -> AnyArray:
    """`by_differences` for points as rows. NumPy's arrays give float64."""
    if not (isinstance(A, np.ndarray) and isinstance(B, np.ndarray)):
        return by_differences(A.T, B.T)
    from scipy.spatial.distance import cdist

    return cdist(A, B, "sqeuclidean")


def _in_buckets(queries: Array, X: Array, k: int, allowed: AnyArray | None) -> _Neighbours:
    """With copies of the last query, so that near counts of them share compiled code."""
    count = len(queries)
    if (size := blocks.bucket(count, 3 if count < 1024 else 6)) > count:
        queries = loop.take(queries, buckets.repeating(count, size))
    return loop.take(_searched(on_device(queries), X, k, allowed), slice(count))


def _searched(queries: Array, X: Array, k: int, allowed: AnyArray | None) -> _Neighbours:
    on_host = blocks.tuned(_by_tree, _by_products) if _suits_tree(queries, X) else _by_products
    rows = either(on_host, _by_products)(queries, X, k, allowed)
    size = blocks.rows(len(queries), k * X.shape[1])
    return readable(_measure(queries, X, rows, size=size)), rows


def _for_any_count(search: Callable[[Array], _Neighbours], queries: Array) -> _Neighbours:
    """The search sizes its blocks by the count of queries, so give it a fixed count at a time."""
    count = queries.shape[0]
    places = jnp.arange((count + _EXPORTED - 1) // _EXPORTED * _EXPORTED).reshape(-1, _EXPORTED)
    blocked = lax.map(lambda block: search(gather(queries, block)), places)
    return jax.tree.map(lambda a: gather(a.reshape(-1, a.shape[2]), jnp.arange(count)), blocked)


def _suits_tree(queries: Array, X: Array) -> bool:
    """With few columns, a k-d tree visits a tiny share of the rows."""
    return len(queries) >= 512 and len(X) >> 8 >> X.shape[1] > 0


def _by_tree(queries: Array, X: Array, k: int, allowed: AnyArray | None) -> np.ndarray:
    from scipy.spatial import KDTree

    rows = np.arange(len(X)) if allowed is None else np.flatnonzero(allowed)
    tree = KDTree(np.asarray(X)[rows], 24, compact_nodes=False, balanced_tree=False)
    places = tree.query(np.asarray(queries), k, workers=threads.cores())[1]
    return rows.astype(np.int32)[places.reshape(-1, k)]


def _by_products(queries: Array, X: Array, k: int, allowed: AnyArray | None) -> AnyArray:
    n, p = X.shape
    # The minima of a block of queries, and their candidates' coordinates, must fit in memory.
    per_query = max(n // _group(n, k), (k + _SPARE) * _group(n, k) * p)
    cells, most = blocks.tuned((1 << 22, max(256, (1 << 20) // n)), (1 << 28, 1 << 16))
    size = blocks.even(len(queries), min(max(cells // per_query, 16), most))
    queries, X = lax.stop_gradient((queries, X))
    points, lengths = _in_blocks(X, allowed, k=k, queries=size)

    def one_block(start: AnyArray) -> AnyArray:
        search = partial(_search, queries, start, points, lengths, k=k, size=size)
        rows, doubtful = search(exact=False)
        return loop.when(doubtful, lambda _: search(exact=True)[0], rows)

    rows = loop.each(one_block, np.arange(0, len(queries), size), apart=True)
    return loop.unchunk(rows, len(queries))


def _group(n: int, k: int) -> int:
    """Rows that are judged together by the least of their distances, as `top_k` is slow."""
    return 16 if n > 512 * (k + _SPARE) else 4 if n > 16 * (k + _SPARE) else 1


@compiled
def _in_blocks(X: Array, allowed: Array | None, *, k: int, queries: int) -> tuple[Array, Array]:
    n, group = len(X), _group(len(X), k)
    cells = blocks.tuned(1 << 19, 1 << 28)
    size = group * blocks.even(blocks.count(n, group), cells // queries // group)
    lengths = jnp.sum(X**2, axis=1)
    if allowed is not None:
        X, lengths = jnp.where(allowed[:, None], X, 0), jnp.where(allowed, lengths, jnp.inf)
    points = jnp.pad(X, [(0, -n % size), (0, 0)]).reshape(-1, size, X.shape[1])
    return points, jnp.pad(lengths, (0, -n % size), constant_values=jnp.inf).reshape(-1, size)


@compiled
def _search(
    queries: Array, start: Array, points: Array, lengths: Array, *, k: int, size: int, exact: bool
) -> tuple[Array, Array]:
    """The rows for `size` queries, and whether rounding may have hidden a nearer one."""
    queries, p = gather(queries, start + jnp.arange(size)), queries.shape[1]
    norms, group = jnp.sum(queries**2, axis=1), _group(lengths.size, k)
    group = group if points.shape[1] % group == 0 else 1

    def minima(block: tuple[Array, Array]) -> Array:
        A, lengths = block
        return squared(A, queries, exact, (lengths, norms)).reshape(-1, group, size).min(axis=1)

    levels = [lax.map(minima, (points, lengths)).reshape(-1, size)]
    kept = min(k + _SPARE, len(levels[0]))
    while len(levels[-1]) > 32 * kept:
        levels[-1] = jnp.pad(
            levels[-1], [(0, -len(levels[-1]) % 16), (0, 0)], constant_values=jnp.inf
        )
        levels.append(levels[-1].reshape(-1, 16, size).min(axis=1))

    def members(groups: Array, width: int) -> Array:
        offsets = jnp.arange(width, dtype=groups.dtype)[None, None]
        return (groups[..., None] * width + offsets).reshape(size, -1)

    floor, chosen = lax.top_k(-levels[-1].T, kept)
    for level in levels[-2::-1]:
        inside = members(chosen, 16)
        floor, places = lax.top_k(-jnp.take_along_axis(level.T, inside, 1, mode="clip"), kept)
        chosen = jnp.take_along_axis(inside, places, 1, mode="clip")

    rows = members(chosen, group)
    gaps = gather(points.reshape(-1, group, p), chosen).reshape(size, -1, p) - queries[:, None]
    values = jnp.where(jnp.isinf(gather(lengths.ravel(), rows)), jnp.inf, jnp.sum(gaps**2, axis=2))
    values, places = lax.top_k(-values, k)
    # A slice of top_k's result would make XLA sort instead.
    last, floor = -values.min(axis=1), -floor.min(axis=1)
    clear = floor - rounding(norms + last, p) >= last * (1 - 1e-4)
    sure = clear | (last == 0) | (kept == len(levels[0]))
    return jnp.take_along_axis(rows, places, 1, mode="clip"), ~sure.all()


@compiled
def _measure(queries: Array, X: Array, rows: AnyArray, *, size: int) -> Array:
    def one(pair: tuple[Array, Array]) -> Array:
        query, neighbours = pair
        return jnp.sum((gather(X, neighbours) - query[None]) ** 2, axis=1)

    return lax.cummax(lax.map(one, (queries, rows), batch_size=size), axis=1)
