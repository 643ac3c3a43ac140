"""Folds as the engines see them: weight vectors over one shared X."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml._core import blocks
from jaxml._core.arrays import AnyArray, gather, namespace
from jaxml._core.kernels import inlined
from jaxml._core.pytree import frozen, static

TRAIN_ONLY = -1
UNUSED = -2


@frozen
class Split:
    """`count` folds with disjoint held-out rows, and one more fit that trains on every row.

    Each row lies in one part. Fold f holds out part f. Part `count` is never held out, and part
    `count + 1` is used by no fold.
    """

    parts: AnyArray  # (n,)
    order: AnyArray  # (n,) the rows, sorted by part
    bounds: AnyArray  # (count + 3,) where each part begins in `order`
    count: int = static()
    capacity: int = static()  # no fold holds out more rows than this
    copies: AnyArray | None = None  # (count + 1, n) if the fits are resamples rather than folds

    @classmethod
    def from_ids(cls, ids: AnyArray, first: AnyArray, count: int, capacity: int) -> "Split":
        """The folds numbered from `first`. Rows that other folds hold out only train."""
        xp = namespace(ids, first)
        parts = xp.where((ids >= first) & (ids < first + count), ids - first, count)
        parts = xp.where(ids == UNUSED, count + 1, parts).astype(np.int16)
        order = xp.argsort(parts, stable=True).astype(np.int32)
        bounds = xp.searchsorted(parts[order], xp.arange(count + 3, dtype=np.int16))
        return cls(parts.astype(np.int32), order, bounds.astype(np.int32), count, capacity)

    @classmethod
    def whole(cls, n: int) -> "Split":
        """No folds: only the fit on every row."""
        bounds = np.array([0, n, n], np.int32)
        return cls(np.zeros(n, np.int32), np.arange(n, dtype=np.int32), bounds, 0, n)

    @classmethod
    def resampled(cls, copies: AnyArray) -> "Split":
        """Fits that hold nothing out, and train on so many `copies` (fits, n) of each row."""
        count, n = len(copies) - 1, copies.shape[1]
        bounds = np.array([0] * (count + 1) + [n, n], np.int32)
        return cls(
            np.full(n, count, np.int32), np.arange(n, dtype=np.int32), bounds, count, n, copies
        )

    def trains(self, fit: AnyArray, parts: AnyArray) -> AnyArray:
        """Whether fit number `fit` trains on `parts`."""
        return (fit == self.count) | ((parts != fit) & (parts <= self.count))

    def training_weights(self, weights: AnyArray) -> AnyArray:
        """(count + 1, n)."""
        if self.copies is not None:
            return self.copies * weights[None]
        trains = self.trains(np.arange(self.count + 1, dtype=np.int32)[:, None], self.parts[None])
        return namespace(trains, weights).where(trains, weights[None], 0)

    def rows(self, start: Array, end: Array, length: int) -> tuple[Array, Array]:
        """order[start:end], cut to `length` or padded with its last, and which are not padding."""
        return _between(self.order, start, end, length=length)


@inlined
def _between(order: Array, start: Array, end: Array, *, length: int) -> tuple[Array, Array]:
    places = start + jnp.arange(length, dtype=jnp.int32)
    return gather(order, jnp.minimum(places, end - 1)), places < end


def gathered(weights: AnyArray) -> tuple[AnyArray, AnyArray]:
    """For weights (folds, n): each fold's rows, repeated to one length, and their weights, which
    are zero for the repeats."""
    xp, members = namespace(weights), weights > 0
    sizes = members.sum(axis=1, keepdims=True)
    length = members.shape[1]
    if xp is np:  # Even folds need next to no padding. Others share a few sizes.
        length = min(sizes.max() if np.ptp(sizes) <= 1 else blocks.bucket(int(sizes.max())), length)
    places = np.arange(length)[None]
    order = xp.argsort(~members, axis=1, stable=True)
    rows = xp.take_along_axis(order, places % xp.maximum(sizes, 1), axis=1)
    return rows, xp.where(places < sizes, xp.take_along_axis(weights, rows, axis=1), 0)
