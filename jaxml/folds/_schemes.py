"""The usual ways to divide rows into folds."""

import heapq
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxml._core import blocks, inputs, labels
from jaxml._core.arrays import AnyArray, inverse_order, is_traced, namespace, readable
from jaxml._core.split import TRAIN_ONLY, UNUSED
from jaxml.folds._folds import Folds, from_rounds


def _fold_count(count: int, available: int, things: str) -> int:
    count = inputs.as_count(count, "The number of folds", 2)
    if count > available:
        raise ValueError(
            f"{count} folds need at least {count} {things}, but there are {available}."
        )
    return count


def _ranks(size: int, key: Any) -> AnyArray:
    """Values that sort into the given order, or into a random one with a key."""
    if key is None:
        return np.arange(size)
    inputs.require_key(key)
    return readable(jax.random.bits(key, (size,), np.uint32))


def _deal(strata: AnyArray, count: int, key: Any) -> Folds:
    """Folds whose sizes differ by at most one, overall and in each stratum."""
    n = len(strata)
    count = _fold_count(count, n, "rows")
    ranks = _ranks(n, key)
    xp = namespace(strata, ranks)
    order = xp.lexsort((xp.asarray(ranks), xp.asarray(strata)))
    # Dealing the sorted rows like cards gives each fold its share of each stratum. Sorting the
    # hands within a stratum then makes them contiguous.
    dealt = xp.arange(n, dtype=np.int32) % count
    ids = dealt[xp.lexsort((dealt, xp.asarray(strata)[order]))][inverse_order(order)]
    return Folds(ids[None], count, min(blocks.bucket(blocks.count(n, count)), n))


def kfold(n: int, count: int = 5, *, key: Any = None) -> Folds:
    """`count` contiguous blocks of `n` rows, or random ones with a key."""
    return _deal(np.zeros(inputs.as_count(n, "n"), np.int8), count, key)


def stratified(y: Any, count: int = 5, *, key: Any = None) -> Folds:
    """Folds with the class proportions of `y`: contiguous within each class, or random."""
    y = labels.as_labels(y, "y")
    if is_traced(y):
        _, first, codes = jax.numpy.unique(y, return_index=True, return_inverse=True, size=len(y))
    else:
        labels.find_classes(y, "y")
        _, first, codes = np.unique(y, return_index=True, return_inverse=True)
    return _deal(first[codes], count, key)  # By first appearance: renaming a class changes nothing.


def grouped(groups: Any, count: int = 5, *, y: Any = None, key: Any = None) -> Folds:
    """Folds of whole groups, as even in size as may be, and also in class proportions given `y`.

    The largest groups are placed first. With a key, the order is partly random.
    """
    if is_traced(groups, y, key):
        raise TypeError(
            "Grouped folds cannot be built from traced values. Call jaxml.folds.grouped outside "
            "the transformation and pass the result as folds=."
        )
    names, members = np.unique(labels.as_labels(groups, "groups"), return_inverse=True)
    count = _fold_count(count, len(names), "groups")
    sizes = np.bincount(members).astype(float)
    jitter = 1 if key is None else _ranks(len(names), key) / 2.0**32
    order = np.argsort(-sizes * jitter, kind="stable")
    if y is None:
        homes = _place_by_size(sizes, order, count)
    else:
        y = labels.as_labels(y, "y")
        inputs.require_rows(y, len(members), "y")
        codes = np.unique(y, return_inverse=True)[1]
        tallies = np.zeros((len(names), codes.max() + 1))
        np.add.at(tallies, (members, codes), 1)
        homes = _place_by_class(tallies, order, count)
    return from_rounds(homes[members][None], count)


def _place_by_size(sizes: np.ndarray, order: np.ndarray, count: int) -> np.ndarray:
    loads, homes = [(0.0, fold) for fold in range(count)], np.empty(len(sizes), np.int32)
    for group, size in zip(order.tolist(), sizes[order].tolist(), strict=True):
        load, homes[group] = loads[0]
        heapq.heapreplace(loads, (load + size, loads[0][1]))
    return homes


def _place_by_class(tallies: np.ndarray, order: np.ndarray, count: int) -> np.ndarray:
    """Put each group where it adds least to the chi-squared distance from even folds."""
    shares = tallies / tallies.sum(axis=0)
    loads, homes = np.zeros((count, tallies.shape[1])), np.empty(len(tallies), np.int32)
    for group in order:
        # Size breaks ties, so no fold stays empty.
        homes[group] = fold = np.argmin(loads @ (shares[group] + 1e-12))
        loads[fold] += tallies[group]
    return homes


def stratified_grouped(y: Any, groups: Any, count: int = 5, *, key: Any = None) -> Folds:
    """Folds of whole groups with nearly the class proportions of `y`."""
    return grouped(groups, count, y=y, key=key)


def repeated(scheme: Callable[..., Folds], *arguments: Any, repeats: int, key: Any) -> Folds:
    """`scheme(*arguments, key=...)` with `repeats` different keys.

    >>> len(repeated(kfold, 100, 5, repeats=3, key=jax.random.key(0)))
    15
    """
    if not callable(scheme):
        raise TypeError(f"scheme must be a function, such as folds.stratified, not {scheme!r}.")
    keys = jax.random.split(key, inputs.as_count(repeats, "repeats"))
    rounds = [scheme(*arguments, key=key) for key in keys]
    ids = namespace(rounds).concatenate([folds.ids for folds in rounds])
    return Folds(ids, rounds[0].count, max(folds.capacity for folds in rounds))


def time_series(
    n: int,
    count: int = 5,
    *,
    gap: int = 0,
    test_size: int | None = None,
    max_train_size: int | None = None,
) -> Folds:
    """`count` consecutive test windows at the end of `n` rows, each trained on earlier rows only.

    `gap` rows before each window are left out. A window has `n // (count + 1)` rows by default.
    """
    n, count = inputs.as_count(n, "n"), inputs.as_count(count, "The number of folds")
    gap = inputs.as_count(gap, "gap", 0)
    size = n // (count + 1) if test_size is None else inputs.as_count(test_size, "test_size")
    reach = n if max_train_size is None else inputs.as_count(max_train_size, "max_train_size")
    if size < 1 or n - count * size - gap < 1:
        raise ValueError(f"{n} rows are too few for {count} test windows after a gap of {gap}.")
    ids = np.full((count, n), UNUSED, np.int32)
    for row, start in zip(ids, range(n - count * size, n, size), strict=True):
        row[max(start - gap - reach, 0) : start - gap] = TRAIN_ONLY
        row[start : start + size] = 0
    return from_rounds(ids, 1)


def leave_one_out(n: int) -> Folds:
    """One fold for each of `n` rows."""
    return kfold(inputs.as_count(n, "n", 2), n)
