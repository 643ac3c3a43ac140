"""Which rows a draw takes. Groups stay whole."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxml._inputs import checks, labels
from jaxml._operators.split import UNUSED
from jaxml._runtime.known import require_eager
from jaxml.folds import Folds


class Draw(NamedTuple):
    training: np.ndarray  # (n,) how many copies of each row
    testing: np.ndarray  # (n,) which rows are scored


def require_concrete() -> None:
    require_eager("The studies in jaxml.evaluation must be called outside jit, vmap and grad.")


def as_groups(groups: Any, n: int) -> np.ndarray | None:
    """The groups, numbered from 0."""
    if groups is None:
        return None
    groups = labels.as_labels(groups, "groups")
    checks.require_rows(groups, n, "groups")
    return np.unique(groups, return_inverse=True)[1]


def of_folds(folds: Folds) -> Iterator[Draw]:
    for ids in np.asarray(folds.ids):
        for fold in range(folds.count):
            yield Draw((ids != fold) & (ids != UNUSED), ids == fold)


def drawn_units(weighed: np.ndarray, groups: Any) -> tuple[np.ndarray, np.ndarray]:
    """The rows or groups that a bootstrap draws from, and each `weighed` row's place in them."""
    units = np.arange(len(weighed)) if groups is None else groups
    pool, places = np.unique(units[weighed], return_inverse=True)
    if len(pool) < 2:
        raise ValueError("The bootstrap needs at least two rows or groups with weight.")
    return pool, places


def with_replacement(weights: Any, groups: Any, count: int, key: Any) -> Iterator[Draw]:
    """Bootstrap draws of the rows or groups that have weight, tested on those left out."""
    weighed, rng = np.asarray(weights) > 0, checks.generator(key)
    pool, places = drawn_units(weighed, groups)
    for _ in range(count):
        copies = np.bincount(rng.integers(len(pool), size=len(pool)), minlength=len(pool))
        if groups is not None or len(pool) < len(weighed):
            copies, drawn = np.zeros(len(weighed), int), copies
            copies[weighed] = drawn[places]
        yield Draw(copies, (copies == 0) & weighed)


def queue(n: int, strata: Any, groups: Any, rng: np.random.Generator | None) -> np.ndarray:
    """For each row, the share of all rows that is taken by the time that it is. Every start of the
    queue has whole groups and nearly the proportions of `strata`. Without `rng` it is in order."""
    units = np.arange(n) if groups is None else groups
    _, first, members, sizes = np.unique(units, True, True, True)
    ranks = first if rng is None else rng.permutation(len(first))
    kinds = (
        np.zeros(len(first), int) if strata is None else np.unique(strata[first], False, True)[1]
    )
    order = np.lexsort((ranks, kinds))
    totals = np.bincount(kinds, sizes)
    before = np.cumsum(sizes[order]) - sizes[order] - (np.cumsum(totals) - totals)[kinds[order]]
    order = order[np.argsort(before / totals[kinds[order]], kind="stable")]
    shares = np.empty(len(first))
    shares[order] = (np.cumsum(sizes[order]) - sizes[order] / 2) / n
    return shares[members]
