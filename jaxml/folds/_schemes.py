"""The usual ways to divide rows into folds."""

import functools
import heapq
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxml._inputs import checks, labels
from jaxml._inputs.indexes import aligned
from jaxml._operators.split import TRAIN_ONLY, UNUSED
from jaxml._runtime import (
    AnyArray,
    as_float,
    blocks,
    inlined,
    loop,
    possibly,
    readable,
    require_known,
    xp,
)
from jaxml._runtime.known import call_on_host, is_known
from jaxml._runtime.primitives import inverse_order, least_by_code, numbered
from jaxml.folds._folds import Folds, from_ids, from_rounds
from jaxml.typing import Vector

RUNS = 3  # that `interleaved` deals to each fold


def _fold_count(count: int, available: int, things: str) -> int:
    count = checks.as_count(count, "The number of folds", 2)
    if count > available:
        raise ValueError(
            f"{count} folds need at least {count} {things}, but there are {available}."
        )
    return count


def _ranks(size: int, key: jax.Array | None) -> AnyArray:
    """Values that sort into the given order, or into a random one with a key."""
    if key is None:
        return np.arange(size)
    checks.require_key(key)
    return readable(_bits(key, size=size))


@inlined
def _bits(key: jax.Array, *, size: int) -> jax.Array:
    return jax.random.bits(key, (size,), np.uint32)


def _weighed(sample_weight: Vector | None, n: int) -> AnyArray:
    """Which rows have weight."""
    if sample_weight is None:
        return np.ones(n, bool)
    return as_float(checks.as_weights(sample_weight, n)[0]) > 0


def _strata(y: Vector, weighed: AnyArray | None = None) -> AnyArray:
    """Each row's class, as the first row with weight that has it, so that renaming a class changes
    nothing."""
    classes = labels.as_labels(y, "y")
    n = len(classes)
    if weighed is not None:
        checks.require_rows(classes, len(weighed), "y")
    if is_known(classes):
        labels.find_classes(classes, "y")
    rows = np.arange(n, dtype=np.int32)
    rows = rows if weighed is None else xp.where(weighed, rows, n)
    return least_by_code(
        classes.astype(np.int32) if classes.dtype == bool and n > 1 else numbered(classes), rows, n
    )


def _deal(strata: AnyArray, count: int, ranks: AnyArray, runs: int = 1) -> Folds:
    """Folds whose sizes differ by at most one, overall and in each stratum, of which each fold
    gets so many `runs` in the order of `ranks`."""
    n = len(strata)
    count = _fold_count(count, n, "rows")
    order = xp.lexsort(readable((ranks, strata)))
    # Dealing the sorted rows like cards gives each run its share of each stratum. Sorting the
    # hands within a stratum then makes them contiguous.
    dealt, strata = readable(
        (np.arange(n, dtype=np.int32) % (count * runs), loop.take(strata, order))
    )
    ids = dealt[xp.lexsort((dealt, strata))][inverse_order(order)] % count
    return Folds(ids[None], count, min(blocks.bucket(blocks.count(n, count)), n))


def interleaved(
    n: int,
    count: int = 5,
    *,
    y: Vector | None = None,
    sample_weight: Vector | None = None,
    key: jax.Array | None = None,
) -> Folds:
    """The default folds: the rows are cut into `3 * count` runs, which are dealt to them in turn.

    One block for each fold misjudges a sorted table, whose ends no fit has seen. Shuffling leaks
    where neighbouring rows are alike. Three runs avoid most of both.

    Args:
        n: The number of rows.
        count: The number of folds.
        y: A classifier's labels. Each class is then cut and dealt by itself.
        sample_weight: Rows of weight zero have no say: the others get the folds that they would
            get without them.
        key: Shuffles the rows, as for `kfold` and `stratified`.

    Returns:
        Folds whose sizes differ by at most one, overall and in each class.

    >>> interleaved(12, 2).ids
    array([[0, 0, 1, 1, 0, 0, 1, 1, 0, 0, 1, 1]], dtype=int32)
    """
    n = checks.as_count(n, "n")
    weighed, ranks = _weighed(sample_weight, n), _ranks(n, key)
    strata = np.zeros(n, np.int32) if y is None else _strata(y, weighed)
    if possibly(~weighed):
        # Those without weight are dealt last, so that the others' folds and all sizes are kept.
        strata = xp.where(weighed, strata, n)
        if key is not None:
            ranks = loop.take(ranks, _places(weighed))
    return _deal(strata, count, ranks, RUNS if key is None else 1)


def _places(kept: AnyArray) -> AnyArray:
    """Each item's number among those that are `kept`. The others come after them."""
    return inverse_order(xp.argsort(~kept, stable=True))


def kfold(n: int, count: int = 5, *, key: jax.Array | None = None) -> Folds:
    """Contiguous blocks of rows, or random ones with a key.

    Args:
        n: The number of rows.
        count: The number of folds.
        key: Shuffles the rows.

    Returns:
        Folds whose sizes differ by at most one.

    >>> print(kfold(7, 3).ids)
    [[0 0 0 1 1 2 2]]
    """
    n = checks.as_count(n, "n")
    return _deal(np.zeros(n, np.int8), count, _ranks(n, key))


def stratified(y: Vector, count: int = 5, *, key: jax.Array | None = None) -> Folds:
    """Folds with the class proportions of `y`: contiguous within each class, or random.

    Args:
        y: A class label for each row.
        count: The number of folds.
        key: Shuffles the rows within each class.

    Returns:
        Folds whose sizes differ by at most one, overall and in each class.

    >>> print(stratified(["a", "a", "a", "a", "b", "b"], 2).ids)
    [[0 0 1 1 0 1]]
    """
    strata = _strata(y)
    return _deal(strata, count, _ranks(len(strata), key))


@aligned
def grouped(
    groups: Vector,
    count: int = 5,
    *,
    y: Vector | None = None,
    sample_weight: Vector | None = None,
    key: jax.Array | None = None,
) -> Folds:
    """Folds of whole groups, as even in size as may be. The largest groups are placed first.

    Args:
        groups: A label for each row. They cannot be traced.
        count: The number of folds.
        y: A class label for each row, to make the folds even in class proportions too.
        sample_weight: Rows of weight zero have no say.
        key: Makes the order in which groups are placed partly random.

    Returns:
        Folds that each hold out all of a group's rows or none.

    >>> print(grouped(["a", "a", "a", "b", "b", "c"], 2).ids)
    [[0 0 0 1 1 1]]
    """
    group_labels = labels.as_labels(groups, "groups")
    require_known(
        group_labels,
        "Grouped folds cannot be built from traced groups. Call jaxml.folds.grouped outside "
        "the transformation and pass the result as folds=.",
    )
    names, members = np.unique(group_labels, return_inverse=True)
    n, count = len(members), _fold_count(count, len(names), "groups")
    if y is not None:
        strata = labels.as_labels(y, "y")
        checks.require_rows(strata, n, "y")
        y = strata if strata.dtype.kind in "biuf" else numbered(strata)
    given = _weighed(sample_weight, n), y, None if key is None else _ranks(len(names), key)
    place = functools.partial(_place_groups, members, count)
    # The placing is sequential and breaks ties in float64. Only the same code gives the same folds.
    ids = call_on_host(place, jax.ShapeDtypeStruct((n,), np.int32), *given)
    return from_rounds(ids[None], count) if is_known(ids) else from_ids(ids, count)


def _place_groups(
    members: np.ndarray, count: int, weighed: AnyArray, y: AnyArray | None, ranks: AnyArray | None
) -> np.ndarray:
    """Each row's fold."""
    weighed = np.asarray(weighed)
    sizes = np.bincount(members, weighed)
    placed = np.flatnonzero(sizes)
    jitter = 1 if ranks is None else np.asarray(ranks)[: len(placed)] / 2.0**32
    order = placed[np.argsort(-sizes[placed] * jitter, kind="stable")]
    if y is None:
        homes = _place_by_size(sizes, order, count)
    else:
        classes, codes = np.unique(np.asarray(y)[weighed], return_inverse=True)
        tallies = np.zeros((len(sizes), len(classes)))
        np.add.at(tallies, (members[weighed], codes), 1)
        homes = _place_by_class(tallies, order, count)
    # Groups without weight go first to the folds that would be empty.
    homes[sizes == 0] = np.arange(len(placed), len(sizes)) % count
    return homes[members]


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


def stratified_grouped(
    y: Vector, groups: Vector, count: int = 5, *, key: jax.Array | None = None
) -> Folds:
    """Folds of whole groups with nearly the class proportions of `y`.

    Args:
        y: A class label for each row.
        groups: A label for each row. They cannot be traced.
        count: The number of folds.
        key: Makes the order in which groups are placed partly random.

    Returns:
        Folds that each hold out all of a group's rows or none.

    >>> print(stratified_grouped([0, 0, 0, 1, 1, 1], ["a", "a", "b", "c", "c", "d"], 2).ids)
    [[0 0 1 1 1 0]]
    """
    return grouped(groups, count, y=y, key=key)


def repeated(scheme: Callable[..., Folds], *arguments: Any, repeats: int, key: jax.Array) -> Folds:
    """`scheme(*arguments, key=...)` with `repeats` different keys.

    Args:
        scheme: A function that takes a `key` and gives folds, such as `kfold`.
        *arguments: Its positional arguments.
        repeats: How many times to call it.
        key: Split into a key for each call.

    Returns:
        The folds of all the repeats, with a round for each.

    >>> len(repeated(kfold, 100, 5, repeats=3, key=jax.random.key(0)))
    15
    """
    if not callable(scheme):
        raise TypeError(f"scheme must be a function, such as folds.stratified, not {scheme!r}.")
    keys = jax.random.split(key, checks.as_count(repeats, "repeats"))
    rounds = [scheme(*arguments, key=key) for key in keys]
    ids = xp.concatenate([folds.ids for folds in rounds])
    return Folds(ids, rounds[0].count, max(folds.capacity for folds in rounds))


def time_series(
    n: int,
    count: int = 5,
    *,
    gap: int = 0,
    test_size: int | None = None,
    max_train_size: int | None = None,
) -> Folds:
    """Consecutive test windows at the end of the rows, each trained on earlier rows only.

    Args:
        n: The number of rows.
        count: The number of windows.
        gap: How many rows before each window are left out.
        test_size: The rows in a window. By default `n // (count + 1)`.
        max_train_size: Train on at most this many rows, the latest. By default on all.

    Returns:
        A round of one fold for each window.

    >>> for train, test in time_series(7, 2, gap=1):
    ...     print(train, test)
    [0 1] [3 4]
    [0 1 2 3] [5 6]
    """
    n, count = checks.as_count(n, "n"), checks.as_count(count, "The number of folds")
    gap = checks.as_count(gap, "gap", 0)
    size = n // (count + 1) if test_size is None else checks.as_count(test_size, "test_size")
    reach = n if max_train_size is None else checks.as_count(max_train_size, "max_train_size")
    if size < 1 or n - count * size - gap < 1:
        raise ValueError(f"{n} rows are too few for {count} test windows after a gap of {gap}.")
    ids = np.full((count, n), UNUSED, np.int32)
    for row, start in zip(ids, range(n - count * size, n, size), strict=True):
        row[max(start - gap - reach, 0) : start - gap] = TRAIN_ONLY
        row[start : start + size] = 0
    return from_rounds(ids, 1)


def leave_one_out(n: int) -> Folds:
    """One fold for each of `n` rows.

    Args:
        n: The number of rows, at least 2.

    Returns:
        Folds of which the i-th holds out row i.

    >>> print(leave_one_out(4).ids)
    [[0 1 2 3]]
    """
    return kfold(checks.as_count(n, "n", 2), n)
