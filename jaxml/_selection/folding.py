"""From whatever the user passed as `folds=` to a `Folds`."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxml import folds as schemes
from jaxml._inputs import checks, labels
from jaxml._inputs.data import Data
from jaxml._inputs.rows import count_rows, has_parts, take_rows
from jaxml._operators.split import UNUSED
from jaxml._runtime import AnyArray, meshes, possibly, xp
from jaxml._runtime.known import is_known
from jaxml._runtime.primitives import bincount
from jaxml._runtime.status import warn
from jaxml.folds import Folds
from jaxml.folds._schemes import RUNS


class Given(NamedTuple):
    """The data as the user passed it, which is how a splitter gets it."""

    X: Any
    y: Any
    groups: Any


def as_folds(folds: Any, data: Data, given: Given, key: Any) -> Folds:
    n, groups = len(data.weights), given.groups
    if groups is not None:
        groups = labels.as_labels(groups, "groups")
        checks.require_rows(groups, n, "groups")
    if np.isscalar(folds) or folds is None or getattr(folds, "ndim", None) == 0:
        return _from_count(checks.as_count(folds, "folds", 2), data, groups, key)
    folds = applied(folds, given)
    if hasattr(folds, "__array__") or isinstance(folds, jax.Array):
        folds = schemes.from_ids(folds)
    elif not isinstance(folds, Folds):
        items = list(folds)
        are_ids = items and (np.isscalar(items[0]) or getattr(items[0], "ndim", None) == 0)
        folds = schemes.from_ids(items) if are_ids else schemes.from_splits(items, n)
    if folds.ids.shape[1] != n:
        raise ValueError(
            f"folds covers {folds.ids.shape[1]} rows, but X has {n}. Build it with n={n}."
        )
    if groups is not None and is_known((folds, groups)):
        _require_whole_groups(folds, groups)
    return folds


def is_splitter(folds: Any) -> bool:
    return hasattr(folds, "split") and not isinstance(folds, str | bytes)


def applied(folds: Any, given: Given, rows: np.ndarray | None = None) -> Any:
    """A splitter's (train, test) pairs, for all rows or some. Any other `folds` stays as it is."""
    if not is_splitter(folds):
        return folds
    X, n = given.X, count_rows(given.X)
    y, groups = (
        meshes.on_host(part) if isinstance(part, jax.Array) and is_known(part) else part
        for part in given[1:]
    )
    if type(folds).__module__.startswith("sklearn."):
        X, y = np.zeros((n, 1)), _for_scikit_learn(y)  # They cannot count the rows of every X.
    if rows is not None:
        X, y, groups, n = take_rows(X, rows), take_rows(y, rows), take_rows(groups, rows), len(rows)
    try:
        pairs = list(folds.split(X, y, groups))
    except jax.errors.JAXTypeError as error:
        raise TypeError(
            "The splitter reads data that is traced. Call its split outside the transformation, "
            "and pass the list of splits as folds=."
        ) from error
    if has_parts(X) and len(X) < n and all(sum(map(len, pair)) <= len(X) for pair in pairs):
        raise ValueError(
            f"The splitter divided the {len(X)} parts of X, not its {n} rows. Have it count the "
            "rows of one part, or of y."
        )
    return pairs


def _for_scikit_learn(y: Any) -> Any:
    """Its splitters stratify on numbers and text alone, so other labels are numbered."""
    if y is None or not is_known(y):
        return y
    values = labels.as_targets(y, "y")
    if values.ndim > 1 or values.dtype.kind in "biufU":
        return values
    values = labels.as_labels(values, "y")
    return values if values.dtype.kind in "biuf" else np.unique(values, return_inverse=True)[1]


def _from_count(count: int, data: Data, groups: Any, key: Any) -> Folds:
    # Traced booleans need no sort to tell which are alike.
    y = None if data.classes is None else data.y > 0 if len(data.classes) == 2 else data.y
    weights = data.weights if possibly(data.weights == 0) else None
    if groups is not None:
        return schemes.grouped(groups, count, y=y, sample_weight=weights, key=key)
    if y is None and key is None and is_known((data.y, weights)):
        _warn_if_sorted(data.y if weights is None else data.y[weights > 0], count)
    return schemes.interleaved(len(data.weights), count, y=y, sample_weight=weights, key=key)


def _warn_if_sorted(y: np.ndarray, count: int) -> None:
    """Only the user knows whether a table was sorted, and may be shuffled, or is a rising series.
    With fewer values than there are runs, every fit sees nearly all of them."""
    steps = np.diff(y, axis=0)
    rises, falls = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
    if np.any((np.minimum(rises, falls) == 0) & (rises + falls >= RUNS * count)):
        warn(
            "y is sorted, so each fold holds out ranges that the others lack, and its score is "
            "pessimistic. Pass key=jax.random.key(0) to shuffle, or "
            "folds=jaxml.folds.time_series(...) to forecast."
        )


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
    ids, bins = xp.asarray(folds.ids), folds.count - UNUSED
    rounds = np.arange(len(ids), dtype=np.int32)[:, None]
    cells = xp.where(xp.asarray(weights)[None] > 0, ids - UNUSED, 0) + bins * rounds
    sizes = bincount(cells.reshape(-1), None, bins * len(ids)).reshape(len(ids), bins)
    held_out, used = sizes[:, 2:], sizes[:, 1:].sum(axis=1, keepdims=True)
    training = (used - held_out).reshape(-1)
    rule = "be positive (check sample_weight)"
    valid = checks.require(training > 0, training, "the weighted training rows of each fold", rule)
    return held_out.reshape(-1) > 0, valid & ((ids >= UNUSED) & (ids < folds.count)).all()
