"""The value that describes a set of folds, and ways to build one from indices."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from jaxml._inputs import checks
from jaxml._operators.split import TRAIN_ONLY, UNUSED
from jaxml._runtime import AnyArray, blocks, either, meshes, require_known
from jaxml._runtime.pytree import frozen, static


@frozen
class Folds:
    """Rounds of `count` folds each. Within a round, no row is held out twice.

    Iterating gives (train, test) index arrays, so scikit-learn accepts it as `cv=`.

    Attributes:
        ids: (rounds, n). The fold that holds each row out; -1 for a row that only trains, and -2
            for one that the round does not use.
        count: Folds in each round.
        capacity: A bound on the rows that one fold holds out. It fixes compiled shapes.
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


def from_ids(ids: Any, count: int | None = None) -> Folds:
    """Folds from the number of the fold that holds each row out; -1 keeps a row in training.

    Concrete ids may be any integers. Traced ids must be below `count`, which is then required.
    """
    ids = checks.as_vector(checks.as_numbers(ids, "fold ids"), "fold ids")
    if ids.dtype.kind not in "iu":
        raise TypeError(f"fold ids must be integers, not {ids.dtype}.")
    if count is None:
        require_known(ids, "The fold ids are traced. Pass folds=jaxml.folds.from_ids(ids, count).")
    return either(_from_known_ids, _from_traced_ids)(ids, count)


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


def from_indices(train: Any, test: Any, *, n: int | None = None) -> Folds:
    """One fixed validation split. Pass the number of rows `n` if the last row is in neither."""
    if n is None:
        masks = [len(rows) for rows in (train, test) if np.asarray(rows).dtype == bool]
        n = masks[0] if masks else 1 + int(max(np.max(train, initial=0), np.max(test, initial=0)))
    return from_splits([(train, test)], n)


def from_splits(splits: Iterable[tuple[Any, Any]], n: int) -> Folds:
    """Folds from (train, test) pairs of row numbers or boolean masks."""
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


def _one_split(train: Any, test: Any, n: int) -> np.ndarray:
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
