"""Weighted means and scatter of every fold's training rows, from one pass over X.

Each part of the data is centred on its own mean, and a fold merges the parts that it trains on.
Nothing is subtracted from a total, so a held-out outlier cannot reach a fold through rounding.
"""

from typing import Literal

import jax.numpy as jnp
from jax import Array, lax

from jaxml._core import blocks, loop
from jaxml._core.arrays import divide
from jaxml._core.design import Design
from jaxml._core.linalg import einsum, matmul
from jaxml._core.pytree import frozen
from jaxml._core.split import Split

Form = Literal["diagonal", "gram", "root"]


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
    n, p = X.shape
    if weights.ndim == 2:
        apart = lax.map(lambda own: fold_moments(X, y, own, Split.whole(n), form), weights)
        return loop.take(apart, (slice(None), 0))

    q = p + (0 if y is None else y.shape[1])
    zeros = jnp.zeros(q, weights.dtype)
    empty = Moments(zeros[0], zeros, zeros, jnp.zeros((p * (form != "diagonal"), q), zeros.dtype))
    length = blocks.rows(split.capacity, min(q, 512))

    def measure(part: Array) -> Moments:
        def absorb(number: Array, moments: Moments) -> Moments:
            rows, real = split.rows(part, length, number * length)
            points = X.rows(rows) if y is None else jnp.hstack([X.rows(rows), y[rows]])
            return _absorb(moments, points, jnp.where(real, weights[rows], 0), form)

        return lax.fori_loop(0, (split.size(part) + length - 1) // length, absorb, empty)

    numbers = jnp.arange(split.count + 2)
    parts = lax.map(measure, numbers)

    def merge(fit: Array) -> Moments:
        used = split.trains(fit, numbers)
        between = _absorb(empty, parts.mean, jnp.where(used, parts.total, 0), form)
        squares = between.squares + jnp.where(used[:, None], parts.squares, 0).sum(axis=0)
        within = jnp.where(used[:, None, None], parts.matrix, 0)
        if form == "root":
            matrix = _triangle(between.matrix, within.reshape(-1, q))
        else:
            matrix = between.matrix + within.sum(axis=0)
        return Moments(between.total, between.mean, squares, matrix)

    return loop.over(merge, numbers[:-1])


def _absorb(moments: Moments, points: Array, weights: Array, form: Form) -> Moments:
    """Chan's update by a block of points (b, q)."""
    # Starting from a real point keeps the deviations of a constant column exactly zero.
    before = jnp.where(moments.total > 0, moments.mean, points[jnp.argmax(weights)])
    total = moments.total + weights.sum()
    offsets = points - before[None, :]
    step = divide(matmul(weights, offsets), total)
    deviations = (offsets - step[None, :]) * jnp.sqrt(weights)[:, None]
    moved = jnp.sqrt(moments.total) * step
    squares = moments.squares + moved**2 + jnp.sum(deviations**2, axis=0)
    matrix, p = moments.matrix, len(moments.matrix)
    if form == "gram":
        matrix += einsum("bi,bj->ij", deviations[:, :p], deviations) + jnp.outer(moved[:p], moved)
    elif form == "root":
        matrix = _triangle(matrix, jnp.vstack([moved, deviations]))
    return Moments(total, before + step, squares, matrix)


def _triangle(root: Array, rows: Array) -> Array:
    return jnp.linalg.qr(jnp.vstack([root, rows]), mode="r")[: len(root)]
