"""Folds as the engines see them: weight vectors over one shared X."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml._runtime import AnyArray, blocks, buckets, gather, inlined, loop, surely, xp
from jaxml._runtime.known import is_known
from jaxml._runtime.primitives import inverse_order
from jaxml._runtime.pytree import evolve, frozen, static

TRAIN_ONLY = -1
UNUSED = -2


@frozen
class Split:
    """`count` folds with disjoint held-out rows, and one more fit that trains on every row.

    Each row lies in one part. Fold f holds out part f. Part `count` is never held out, and part
    `count + 1` is used by no fold. A model needs only `training_weights` and `rows`.

    Attributes:
        rows: (folds, length) the rows that each fit is scored on, padded with repeats. None if no
            fit is scored.
        held_out: How much each of those counts as held out.

    >>> split = Split.from_ids(np.array([0, 0, 1]), 0, count=2, capacity=2)
    >>> split.training_weights(np.ones(3))
    array([[0., 0., 1.],
           [1., 1., 0.],
           [1., 1., 1.]])
    """

    parts: AnyArray  # (n,)
    order: AnyArray  # (n,) the rows, sorted by part
    bounds: AnyArray  # (count + 3,) where each part begins in `order`
    count: int = static()
    capacity: int = static()  # no fold holds out more rows than this
    copies: AnyArray | None = None  # (count + 1, n) if the fits are resamples rather than folds
    rows: AnyArray = None
    held_out: AnyArray = None
    in_order: bool = static(default=False)  # `rows` are all of them

    @classmethod
    def from_ids(cls, ids: AnyArray, first: AnyArray, count: int, capacity: int) -> "Split":
        """The folds numbered from `first`. Rows that other folds hold out only train."""
        parts = xp.where((ids >= first) & (ids < first + count), ids - first, count)
        parts = xp.where(ids == UNUSED, count + 1, parts).astype(np.int16)
        order = xp.argsort(parts, stable=True).astype(np.int32)
        bounds = xp.searchsorted(parts[order], xp.arange(count + 3, dtype=np.int16))
        bounds = bounds.astype(np.int32)
        places, ends = (
            bounds[:count, None] + np.arange(capacity, dtype=np.int32)[None],
            bounds[1:-2, None],
        )
        rows = order[xp.minimum(places, ends - 1)]
        return cls(
            parts.astype(np.int32), order, bounds, count, capacity, None, rows, places < ends
        )

    @classmethod
    def whole(cls, n: int) -> "Split":
        """No folds: only the fit on every row."""
        bounds = np.array([0, n, n], np.int32)
        return cls(np.zeros(n, np.int32), np.arange(n, dtype=np.int32), bounds, 0, n)

    @classmethod
    def resampled(cls, copies: AnyArray, tested: AnyArray, all_rows: bool = False) -> "Split":
        """Fits that train on so many `copies` (fits, n) of each row, and score those `tested`."""
        count, n = len(copies) - 1, copies.shape[1]
        bounds = np.array([0] * (count + 1) + [n, n], np.int32)
        parts, order = np.full(n, count, np.int32), np.arange(n, dtype=np.int32)
        scored = (np.broadcast_to(order, copies.shape), tested) if all_rows else gathered(tested)
        return cls(parts, order, bounds, count, n, copies, *scored)

    @property
    def needed(self) -> int:
        """The number of fits, less that on all rows if it comes after folds."""
        return 1 if self.rows is None else len(self.rows)

    def of_fit(self, number: AnyArray) -> "Split":
        """No folds, and the rows that one fit is scored on."""
        whole = Split.whole(len(self.parts))
        if self.rows is None or surely(number >= self.needed):
            return whole
        rows, held_out = loop.take((self.rows, self.held_out), xp.minimum(number, self.needed - 1))
        return evolve(whole, rows=rows[None], held_out=held_out[None])

    def on_all_rows(self) -> "Split":
        """With each fit scored on every row, so that it has a score on its training rows too."""
        numbers, n = np.arange(self.needed, dtype=np.int32)[:, None], len(self.parts)
        rows = np.broadcast_to(np.arange(n, dtype=np.int32), (self.needed, n))
        return evolve(self, rows=rows, held_out=self.parts[None] == numbers, in_order=True)

    def by_row(self, scores: AnyArray) -> AnyArray:
        """From scores (folds, length, ...) of `rows`: each row's in the fold that holds it out."""
        n = len(self.parts)
        places = (
            np.arange(n) if self.in_order else inverse_order(self.order) - self.bounds[self.parts]
        )
        tested, folds = self.parts < self.needed, xp.minimum(self.parts, self.needed - 1)
        chosen = loop.take(scores, (folds, xp.where(tested, places, 0)))
        return xp.where(tested.reshape(-1, *[1] * (scores.ndim - 2)), chosen, 0)

    def padded(self, n: int) -> "Split":
        """Unscored, and for `n` rows of which the new ones have no weight."""
        order = np.append(self.order, np.arange(len(self.order), n, dtype=np.int32))
        copies = None if self.copies is None else buckets.padded(self.copies, len(self.copies), n)
        parts = buckets.padded(self.parts, n, value=self.count + 1)
        capacity = min(buckets.rows(self.capacity), n)
        return Split(parts, order, self.bounds, self.count, capacity, copies)

    def unscored(self) -> "Split":
        return evolve(self, rows=None, held_out=None, in_order=False)

    def trains(self, fit: AnyArray, parts: AnyArray) -> AnyArray:
        """Whether fit number `fit` trains on `parts`."""
        return (fit == self.count) | ((parts != fit) & (parts <= self.count))

    def training_weights(self, weights: AnyArray) -> AnyArray:
        """(count + 1, n): `weights` as each fit sees them, with zeros for what it holds out."""
        if self.copies is not None:
            return self.copies * weights[None]
        trains = self.trains(np.arange(self.count + 1, dtype=np.int32)[:, None], self.parts[None])
        return xp.where(trains, weights[None], 0)

    def between(self, start: Array, end: Array, length: int) -> tuple[Array, Array]:
        """order[start:end], cut to `length` or padded with its last, and which are not padding."""
        return _between(self.order, start, end, length=length)


@inlined
def _between(order: Array, start: Array, end: Array, *, length: int) -> tuple[Array, Array]:
    places = start + jnp.arange(length, dtype=jnp.int32)
    return gather(order, jnp.minimum(places, end - 1)), places < end


def gathered(weights: AnyArray) -> tuple[AnyArray, AnyArray]:
    """For weights (folds, n): each fold's rows, repeated to one length, and their weights, which
    are zero for the repeats."""
    members = weights > 0
    sizes = members.sum(axis=1, keepdims=True)
    length = members.shape[1]
    if is_known(sizes):  # Even folds need next to no padding. Others share sizes.
        length = min(sizes.max() if np.ptp(sizes) <= 1 else blocks.bucket(int(sizes.max())), length)
    places = np.arange(length)[None]
    order = xp.argsort(~members, axis=1, stable=True)
    rows = xp.take_along_axis(order, places % xp.maximum(sizes, 1), axis=1)
    return rows, xp.where(places < sizes, xp.take_along_axis(weights, rows, axis=1), 0)
