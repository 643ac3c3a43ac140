"""Weighted means and scatter of every fold's training rows, from one pass over X.

Each part of the data is centred on its own mean, and a fold merges the parts that it trains on.
Nothing is subtracted from a total, so a held-out outlier cannot reach a fold through rounding.
"""

import contextlib
import math
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml._operators.design import Dense, Design
from jaxml._operators.sharded import Sharded
from jaxml._operators.split import Split
from jaxml._runtime import (
    AnyArray,
    blocks,
    compiled,
    divide,
    gather,
    host,
    loop,
    on_device,
    readable,
    threads,
    xp,
)
from jaxml._runtime.linalg import einsum, matmul
from jaxml._runtime.primitives import selected_sums, triangle
from jaxml._runtime.pytree import evolve, frozen

Form = Literal["diagonal", "gram", "root"]
_CACHED = 1 << 17  # Values in a block that NumPy passes over several times.
_WIDE = 48  # Columns from which the product costs more than NumPy's passes over a block.
_LARGE = 1 << 21  # Values of X that are worth a thread for each part.


@frozen
class Moments:
    """Of the q columns of [X, y]. `fold_moments` adds a leading axis of fits to every field."""

    total: Array  # () the sum of the weights
    mean: Array  # (q,)
    squares: Array  # (q,) weighted sums of squared deviations
    matrix: Array  # (p, q) the first p rows of D'D ("gram") or of R in D = QR ("root"), where D
    # holds the weighted deviations; (0, q) for "diagonal"


def fold_moments(X: Design, y: Array | None, weights: Array, split: Split, form: Form) -> Moments:
    """`y` is (n, targets). `weights` is (n,), or (fits, n) where they differ between folds."""
    n, q = X.shape[0], X.shape[1] + (0 if y is None else y.shape[1])
    values = (split.count + 1) * q * (n if form == "diagonal" else max(n, X.shape[1]))
    if type(X) is Dense and host.suits(values / 4):
        return _on_host(readable(X), readable(y), readable(weights), readable(split), form)
    if split.copies is not None and weights.ndim == 1:
        weights = split.training_weights(weights)
    if X.sparse and form == "diagonal":
        weights = weights if weights.ndim == 2 else split.training_weights(weights)
        return readable(_of_sparse(X, weights))
    if weights.ndim == 2 and X.sharded:
        whole = Split.whole(X.shape[0])
        by_fit = loop.each(lambda w: fold_moments(X, y, w, whole, form), weights)
        return loop.take(by_fit, (slice(None), 0))
    if weights.ndim == 2:
        return readable(_apart(X, y, weights, form=form))

    by_blas = type(X) is Dense and form == "gram" and q <= 1.1 * X.shape[1] + 1 and host.suits(0)
    by_blas &= q >= _WIDE or n * q < _LARGE
    y, weights, placed = (readable if by_blas else on_device)((y, weights, split))
    X = readable(X) if by_blas else X
    ends, owners = (split.bounds[:-1], split.bounds[1:]), np.arange(split.count + 2, dtype=np.int32)
    measure: Any = _measure_by_blas if by_blas else _measure_shards if X.sharded else _measure
    apart = math.prod(X.shape) >= _LARGE and (form == "diagonal" or X.shape[1] <= 2048)
    if apart and split.count == 0 and not X.sharded:  # A part for each core.
        cuts = np.linspace(0, X.shape[0], threads.cores() + 1).astype(np.int32)
        ends, owners = (cuts[:-1], cuts[1:]), np.zeros(len(cuts) - 1, np.int32)
    with threads.serial_lapack(0) if by_blas and apart else contextlib.nullcontext():
        parts = loop.each(
            lambda part: measure(X, y, weights, placed, *part, form=form), ends, apart=apart
        )
    if X.sharded:  # What each device has of a part is a part of its own.
        owners = np.repeat(owners, parts.total.shape[1])
        parts = loop.unchunk(parts, parts.total.size)
    used = split.trains(np.arange(split.count + 1, dtype=np.int32)[:, None], owners[None])
    large = parts.matrix.size >= _LARGE and not X.sharded
    return readable((_compiled_merge if large else _merge)(parts, used, form=form))


def _on_host(X: Dense, y: AnyArray, weights: AnyArray, split: Split, form: Form) -> Moments:
    """Every fit at once, and in float64, as NumPy adds up the rows one by one."""
    weights, p = weights if weights.ndim == 2 else split.training_weights(weights), X.shape[1]
    with np.errstate(all="ignore"):
        points = np.hstack([X.columns()] + [y] * (y is not None), dtype=float)
        before = points[weights.argmax(axis=1)]
        total, mean, deviations = centre(0, before, points[None], weights.astype(float))
        matrix = np.zeros((len(total), p * (form != "diagonal"), points.shape[1]))
        if form == "gram":
            matrix = deviations[..., :p].mT @ deviations
        elif form == "root":
            matrix = triangle(np.concatenate([matrix, deviations], axis=1))[:, :p]
        fields: tuple[AnyArray, ...] = (
            total,
            mean,
            einsum("fnq,fnq->fq", deviations, deviations),
            matrix,
        )
        return Moments(*(field.astype(weights.dtype) for field in fields))


def _merge(parts: Moments, used: AnyArray, *, form: Form) -> Moments:
    """For each fit, the moments of the parts that it has `used` (fits, parts)."""
    totals = xp.where(used, parts.total[None], 0)
    _, mean, between = centre(0, parts.mean[totals.argmax(axis=1)], parts.mean[None], totals)

    p, q = parts.matrix.shape[1:]
    if form == "root":
        roots = xp.where(used[..., None, None], parts.matrix[None], 0).reshape(len(used), -1, q)
        matrix = triangle(xp.concatenate([between, roots], axis=1))[..., :p, :]
    else:
        matrix = selected_sums(parts.matrix, used) + matmul(between[..., :p].mT, between)
    return Moments(
        totals.sum(axis=1), mean, selected_sums(parts.squares, used) + (between**2).sum(1), matrix
    )


_compiled_merge = compiled(_merge)


@compiled
def _apart(X: Design, y: Array | None, weights: Array, *, form: Form) -> Moments:
    whole = Split.whole(X.shape[0])
    return loop.over(lambda w: _measure(X, y, w, whole, *whole.bounds[:2], form=form), weights)


@compiled
def _of_sparse(X: Design, weights: Array) -> Moments:
    """Products with each fold's weights, which cost no more than the stored values."""
    total = weights.sum(axis=1, keepdims=True)
    mean, variance = X.moments(divide(weights, total), jnp.zeros_like(total))
    return Moments(total[:, 0], mean, variance * total, mean[:, None][:, :0])


@compiled
def _measure_shards(
    X: Sharded,
    y: Array | None,
    weights: Array,
    split: Split,
    start: Array,
    end: Array,
    *,
    form: Form,
) -> Moments:
    """`_measure` on each device. A part's rows are in order, so each device has one run of them."""
    places = jnp.arange(X.shape[0], dtype=start.dtype)

    def measure(shard: Design, first: Array) -> Moments:
        def before(row: Array) -> Array:
            earlier = (places >= start) & (places < end) & (split.order < row)
            return start + jnp.sum(earlier, dtype=start.dtype)

        run = before(first), before(first + shard.shape[0])
        moments = _measure(shard, y, weights, split, *run, first, form=form)
        return jax.tree.map(lambda leaf: lax.all_gather(leaf, X.axes), moments)

    return X.locally(measure)


@compiled
def _measure(
    X: Design,
    y: Array | None,
    weights: Array,
    split: Split,
    start: Array,
    end: Array,
    first: int | Array = 0,
    *,
    form: Form,
) -> Moments:
    """The moments of one part, by Chan's update with a block of rows at a time. X starts at row
    `first`."""
    p = X.shape[1]
    q = p + (0 if y is None else y.shape[1])
    length = blocks.rows(min(split.capacity, X.shape[0]), q if form == "diagonal" else min(q, 512))

    def absorb(state: tuple[Array, Moments]) -> tuple[Array, Moments]:
        place, moments = state
        rows, real = split.between(place, end, length)
        points = X.rows(rows - first)
        points = points if y is None else jnp.hstack([points, gather(y, rows)])
        w = jnp.where(real, gather(weights, rows), 0)
        before = jnp.where(moments.total > 0, moments.mean, gather(points, w.argmax()))
        total, mean, deviations = centre(moments.total, before, points, w)
        moved = jnp.sqrt(moments.total) * (mean - before)
        squares = moments.squares + moved**2 + matmul(jnp.ones_like(w), deviations**2)
        matrix = moments.matrix
        if form == "gram":
            # A few spare rows cost less than a copy of the block without y.
            left = deviations if q < 1.1 * p else deviations[:, :p]
            matrix += einsum("bi,bj->ij", left, deviations)[:p] + jnp.outer(moved[:p], moved)
        elif form == "root":
            matrix = triangle(jnp.vstack([matrix, moved, deviations]))[..., :p, :]
        return place + length, Moments(total, mean, squares, matrix)

    shapes = (), (q,), (q,), (p * (form != "diagonal"), q)
    empty = Moments(*(jnp.zeros(shape, weights.dtype) for shape in shapes))
    return lax.while_loop(lambda state: state[0] < end, absorb, (start, empty))[1]


def _measure_by_blas(
    X: Dense, y: AnyArray, weights: AnyArray, split: Split, start: int, end: int, *, form: Form
) -> Moments:
    """`_measure` on the host. BLAS has a symmetric product, which XLA lacks, at half the work."""
    p, rows = X.shape[1], split.order[start:end]
    q, rows = p + (0 if y is None else y.shape[1]), rows[weights[rows] > 0]
    size = blocks.even(max(len(rows), 1), max(_CACHED // q, 512))
    matrix: AnyArray = np.zeros((q, q), weights.dtype)
    totals, means = (
        np.zeros((blocks.count(len(rows), size), *each), weights.dtype) for each in ([], [q])
    )
    with np.errstate(all="ignore"):
        for number, place in enumerate(range(0, len(rows), size)):
            block = rows[place : place + size]
            points: AnyArray = evolve(X, values=X.values[block]).columns()
            points, w = points if y is None else np.hstack([points, y[block]]), weights[block]
            points -= (first := points[0].copy())
            points -= (step := w @ points / w.sum())
            if (w != 1).any():
                points *= np.sqrt(w)[:, None]
            matrix += points.T @ points
            totals[number], means[number] = w.sum(), first + step
        total, mean, between = centre(0, means[0], means, totals)
        matrix += between.T @ between
    return Moments(total, mean, matrix.diagonal(), matrix[:p])


def centre(
    total: AnyArray, before: AnyArray, points: AnyArray, weights: AnyArray
) -> tuple[AnyArray, AnyArray, AnyArray]:
    """Add points (..., b, q) to a `total` weight at the mean `before`: the new total and mean, and
    the points' weighted deviations from it.

    With no weight yet, `before` must be one of the points. Then a constant stays exactly constant.
    """
    total = total + weights.sum(axis=-1)
    offsets = points - before[..., None, :]
    step = divide(einsum("...b,...bq->...q", weights, offsets), total[..., None])
    roots = xp.sqrt(weights)[..., None]
    return total, before + step, (offsets - step[..., None, :]) * roots
