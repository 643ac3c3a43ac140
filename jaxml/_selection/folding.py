"""From whatever the user passed as `folds=` to a `Folds`."""

from typing import Any

import numpy as np

from jaxml import folds as schemes
from jaxml._core import inputs, labels
from jaxml._core.arrays import AnyArray, is_traced, namespace
from jaxml._core.data import Data
from jaxml._core.pytree import evolve
from jaxml._core.split import UNUSED
from jaxml._core.status import warn
from jaxml.folds import Folds


def as_folds(folds: Any, data: Data, groups: Any, key: Any) -> Folds:
    n = len(data.weights)
    if groups is not None:
        groups = labels.as_labels(groups, "groups")
        inputs.require_rows(groups, n, "groups")
    if np.isscalar(folds) or folds is None or getattr(folds, "ndim", None) == 0:
        return _from_count(inputs.as_count(folds, "folds", 2), data, groups, key)
    if hasattr(folds, "split"):
        y = None if is_traced(data.y) else data.y + (0 if data.classes else data.y_offset)
        folds = schemes.from_splits(folds.split(np.empty((n, 1)), y, groups), n)
    elif hasattr(folds, "__array__") or (is_traced(folds) and not isinstance(folds, Folds)):
        folds = schemes.from_ids(folds)
    elif not isinstance(folds, Folds):
        items = list(folds)
        are_ids = items and np.isscalar(items[0])
        folds = schemes.from_ids(items) if are_ids else schemes.from_splits(items, n)
    if folds.ids.shape[1] != n:
        raise ValueError(
            f"folds covers {folds.ids.shape[1]} rows, but X has {n}. Build it with n={n}."
        )
    if groups is not None and not is_traced(folds, groups):
        _require_whole_groups(folds, groups)
    return folds


def _from_count(count: int, data: Data, groups: Any, key: Any) -> Folds:
    """A row of weight zero has no say. It joins the fold of its group, or of the row before it."""
    if is_traced(data.weights, data.y, groups, key) or (weighed := data.weights > 0).all():
        return _deal(count, data, groups, key)
    if (weighed.sum() if groups is None else len(np.unique(groups[weighed]))) < count:
        return _deal(count, data, groups, key)  # Some folds will hold out no weight.
    own = evolve(data, y=data.y[weighed], weights=data.weights[weighed])
    ids = _deal(count, own, None if groups is None else groups[weighed], key).ids[0]
    if groups is None:
        return schemes.from_ids(ids[np.maximum(np.cumsum(weighed) - 1, 0)], count)
    names, members = np.unique(groups, return_inverse=True)
    homes = np.arange(len(names)) % count
    homes[members[weighed]] = ids
    return schemes.from_ids(homes[members], count)


def _deal(count: int, data: Data, groups: Any, key: Any) -> Folds:
    if groups is not None:
        balance = data.classes is not None and not is_traced(data.y)
        return schemes.grouped(groups, count, y=data.y if balance else None, key=key)
    if data.classes is not None:
        return schemes.stratified(data.y, count, key=key)
    if key is None and not is_traced(data.y) and _is_sorted(data.y):
        warn(
            "y is sorted, so contiguous folds each hold out a range that the others lack. Pass "
            "key=jax.random.key(0) to shuffle, or folds=jaxml.folds.time_series(...) to forecast."
        )
    return schemes.kfold(len(data.weights), count, key=key)


def _is_sorted(y: np.ndarray) -> bool:
    steps = np.diff(y, axis=0)
    return bool(np.any((steps > 0).any(axis=0) != (steps < 0).any(axis=0)))


def _require_whole_groups(folds: Folds, groups: np.ndarray) -> None:
    for ids in np.asarray(folds.ids):
        ids, used = ids[ids != UNUSED], groups[ids != UNUSED]
        _, first, members = np.unique(used, return_index=True, return_inverse=True)
        if (torn := ids != ids[first][members]).any():
            raise ValueError(
                f"folds puts rows of group {used[torn][0]} on both sides of a split. Pass a "
                "number of folds, or leave groups out."
            )


def weighted_folds(folds: Folds, weights: AnyArray) -> tuple[AnyArray, AnyArray]:
    """Which folds hold out any weight, and whether all are sound and have weight to train on."""
    xp = namespace(folds, weights)
    ids, bins = xp.asarray(folds.ids), folds.count - UNUSED
    rounds = np.arange(len(ids), dtype=np.int32)[:, None]
    cells = xp.where(xp.asarray(weights)[None] > 0, ids - UNUSED, 0) + bins * rounds
    length = {"minlength" if xp is np else "length": bins * len(ids)}
    sizes = xp.bincount(cells.reshape(-1), **length).reshape(len(ids), bins)
    held_out, used = sizes[:, 2:], sizes[:, 1:].sum(axis=1, keepdims=True)
    training = (used - held_out).reshape(-1)
    rule = "be positive (check sample_weight)"
    valid = inputs.require(training > 0, training, "the weighted training rows of each fold", rule)
    return held_out.reshape(-1) > 0, valid & ((ids >= UNUSED) & (ids < folds.count)).all()
