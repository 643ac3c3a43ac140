"""The value that describes a set of folds, and ways to build one from indices."""

from collections.abc import Iterable, Iterator

import numpy as np

from jaxml._inputs import checks
from jaxml._operators.split import TRAIN_ONLY, UNUSED
from jaxml._runtime import AnyArray, blocks, either, meshes, require_known
from jaxml._runtime.pytree import frozen, static
from jaxml.typing import Vector


@frozen
class Folds:
    """Rounds of `count` folds each. Within a round, no row is held out twice.

    Iterating gives (train, test) index arrays, so scikit-learn accepts it as `cv=`.

    Attributes:
        ids: (rounds, n). The fold that holds each row out; -1 for a row that only trains, and -2
            for one that the round does not use.
        count: Folds in each round.
        capacity: A bound on the rows that one fold holds out. It fixes compiled shapes.

    >>> for train, test in from_ids([0, 0, 1, -1]):
    ...     print(train, test)
    [2 3] [0 1]
    [0 1 3] [2]
    """

    ids: AnyArray
    count: int = static()
    capacity: int = static()

    def __len__(self) -> int:
        return len(self.ids) * self.count

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for ids in np.asarray(self.ids):
            for fold in range(self.count):
                yield np.flatnonzero((ids != fold) & (ids != UNUSED)), np.flatnonzero(ids == fold)


def from_rounds(ids: np.ndarray, count: int) -> Folds:
    """From concrete ids (rounds, n), checked for folds with nothing to train or test on."""
    sizes = np.stack([np.bincount(row - UNUSED, minlength=count + 2) for row in ids])
    held_out, used = sizes[:, 2:], sizes[:, 1:].sum(axis=1, keepdims=True)
    for empty, what in ((held_out == 0, "holds out no rows"), (held_out == used, "trains on none")):
        if empty.any():
            raise ValueError(f"folds: fold {np.argmax(empty)} {what}.")
    capacity = min(blocks.bucket(int(held_out.max())), ids.shape[1])
    return Folds(ids.astype(np.int32), count, capacity)


def from_ids(ids: Vector, count: int | None = None) -> Folds:
    """Folds from the number of the fold that holds each row out.

    Args:
        ids: An integer for each row; -1 keeps a row in training. Concrete ids without a `count` may
            be any other non-negative integers, and are renumbered in order.
        count: The number of folds, which every id must be below. Required if the ids are traced.

    Returns:
        One round of folds.

    >>> print(from_ids([2020, 2020, 2024, -1]).ids)
    [[ 0  0  1 -1]]
    """
    numbers = checks.as_vector(checks.as_numbers(ids, "fold ids"), "fold ids")
    if numbers.dtype.kind not in "iu":
        raise TypeError(f"fold ids must be integers, not {numbers.dtype}.")
    if count is None:
        require_known(
            numbers, "The fold ids are traced. Pass folds=jaxml.folds.from_ids(ids, count)."
        )
    return either(_from_known_ids, _from_traced_ids)(numbers, count)


def _from_traced_ids(ids: AnyArray, count: int) -> Folds:
    return Folds(ids[None].astype(np.int32), checks.as_count(count, "count"), len(ids))


def _from_known_ids(ids: AnyArray, count: int | None) -> Folds:
    ids = meshes.on_host(ids).astype(np.int64)
    checks.require(ids >= TRAIN_ONLY, ids, "fold ids", "be -1 or more")
    if count is None:
        numbers = np.unique(ids[ids >= 0])
        ids, count = np.where(ids < 0, ids, np.searchsorted(numbers, ids)), max(len(numbers), 1)
    checks.require(ids < checks.as_count(count, "count"), ids, "fold ids", f"be below {count}")
    return from_rounds(ids[None], count)


def from_indices(train: Vector, test: Vector, *, n: int | None = None) -> Folds:
    """One fixed validation split.

    Args:
        train: The rows to fit on, as row numbers or a boolean mask.
        test: The rows to hold out, likewise.
        n: The number of rows. Pass it if the last row is in neither.

    Returns:
        One fold. Rows on neither side are not used.

    >>> print(from_indices([0, 1], [2], n=4).ids)
    [[-1 -1  0 -2]]
    """
    if n is None:
        sides = np.asarray(train), np.asarray(test)
        masks = [len(rows) for rows in sides if rows.dtype == bool]
        n = masks[0] if masks else 1 + int(max(rows.max(initial=0) for rows in sides))
    return from_splits([(train, test)], n)


def from_splits(splits: Iterable[tuple[Vector, Vector]], n: int) -> Folds:
    """Folds from (train, test) pairs of row numbers or boolean masks.

    Args:
        splits: The pairs. A pair must not list a row twice, or on both sides.
        n: The number of rows.

    Returns:
        A fold for each pair, in the same order.

    >>> print(from_splits([([2, 3], [0, 1]), ([0, 1], [2, 3])], 4).ids)
    [[0 0 1 1]]
    """
    # Consecutive folds that use the same rows and hold out different ones share a round.
    rounds: list[np.ndarray] = []
    counts: list[int] = []
    for train, test in splits:
        ids = _one_split(train, test, n)
        held_out = ids == 0
        joins = rounds and np.array_equal(ids == UNUSED, rounds[-1] == UNUSED)
        if joins and (rounds[-1][held_out] == TRAIN_ONLY).all():
            rounds[-1][held_out] = counts[-1]
            counts[-1] += 1
        else:
            rounds.append(ids)
            counts.append(1)
    if not rounds:
        raise ValueError("folds holds no splits.")
    if len(set(counts)) == 1:
        return from_rounds(np.stack(rounds), counts[0])
    apart = [
        np.where(ids == fold, 0, np.minimum(ids, TRAIN_ONLY))
        for ids, count in zip(rounds, counts, strict=True)
        for fold in range(count)
    ]
    return from_rounds(np.stack(apart), 1)


def _one_split(train: Vector, test: Vector, n: int) -> np.ndarray:
    ids = np.full(n, UNUSED, np.int32)
    listed = 0
    for name, given, mark in (("train", train, TRAIN_ONLY), ("test", test, 0)):
        rows = checks.as_vector(np.asarray(given), name)
        if rows.dtype == bool:
            checks.require_rows(rows, n, name)
            rows = np.flatnonzero(rows)
        if rows.size and rows.dtype.kind not in "iu":
            raise TypeError(f"{name} must hold row numbers or booleans, not {rows.dtype}.")
        checks.require((rows >= 0) & (rows < n), rows, name, f"hold row numbers below {n}")
        ids[rows.astype(int)] = mark
        listed += len(rows)
    if listed != np.sum(ids != UNUSED):
        raise ValueError("A split lists a row twice, or in both train and test, which would leak.")
    return ids
