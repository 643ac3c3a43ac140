"""Least squares, ridge and the lasso in one pass over rows that do not fit in memory.

Their fits and squared errors depend on a fold's rows only through its mean and scatter. So the pass
keeps those, and the study runs on a few stand-in rows that have the same.
"""

import mmap
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxml import losses, metrics
from jaxml._inputs import checks, features, frames
from jaxml._inputs.indexes import aligned, require_aligned
from jaxml._operators.design import Names
from jaxml._operators.moments import centre
from jaxml._operators.split import TRAIN_ONLY
from jaxml._runtime import AnyArray
from jaxml._runtime.placement import placed
from jaxml._runtime.progress import shown, tracked
from jaxml._runtime.pytree import evolve
from jaxml._selection import cross_validate as in_memory
from jaxml._selection.result import CrossValidation
from jaxml._selection.scoring import as_scoring
from jaxml.extend import Readout
from jaxml.folds import Folds
from jaxml.folds._schemes import RUNS
from jaxml.linear import Linear
from jaxml.typing import GridLike, MetricsLike, Vector

__all__ = ["Chunk", "cross_validate"]

_CELLS = 1 << 20  # that are widened to float64 at once
_MOST_COLUMNS = 2048
_OF_MOMENTS = metrics.mean_squared_error, metrics.r2, metrics.correlation


class Chunk(NamedTuple):
    """Some rows for `streaming.cross_validate`. A plain tuple `(X, y)` will do.

    Attributes:
        X: The rows, with the same columns in every chunk.
        y: Their targets, (rows,) or (rows, targets).
        sample_weight: A non-negative weight for each row.
        folds: For each row, the fold that holds it out, or -1. Without them, the study needs a
            `key`.

    >>> Chunk([[0.0], [1.0]], [1.0, 3.0], folds=[0, 1])
    Chunk(X=[[0.0], [1.0]], y=[1.0, 3.0], sample_weight=None, folds=[0, 1])
    """

    X: Any
    y: Any
    sample_weight: Any = None
    folds: Any = None


class _Part:
    """The moments of one fold's [X, y], in float64, by Chan's update."""

    def __init__(self) -> None:
        self.total: Any = np.zeros(())
        self.mean: Any = None
        self.scatter: Any = 0.0

    def add(self, points: np.ndarray, weights: np.ndarray) -> None:
        before = points[0] if self.mean is None else self.mean
        total, self.mean, deviations = centre(self.total, before, points, weights)
        moved = np.sqrt(self.total) * (self.mean - before)
        self.total, self.scatter = (
            total,
            self.scatter + deviations.T @ deviations + np.outer(moved, moved),
        )

    def stand_ins(self) -> np.ndarray:
        """2q rows of equal weight, on either side of the mean."""
        scale = np.sqrt(self.scatter.diagonal() / self.total)
        unit = np.where(scale > 0, scale, 1)
        values, vectors = np.linalg.eigh(self.scatter / self.total / np.outer(unit, unit))
        values = np.where(values > 1e-14 * values[-1], values, 0)
        root = np.sqrt(values * len(values))[:, None] * vectors.T * scale
        return self.mean + np.vstack([root, -root])


@aligned
@placed
def cross_validate(
    model: Linear,
    X: AnyArray | Iterable[Chunk],
    y: Vector | None = None,
    *,
    folds: int | Folds | AnyArray = 5,
    grid: GridLike | None = None,
    metric: MetricsLike | None = None,
    sample_weight: Vector | None = None,
    key: Array | None = None,
    per_target: bool = False,
    path: bool = False,
    progress: bool = False,
) -> CrossValidation:
    """`jaxml.cross_validate` for squared loss, reading each row once.

    Args:
        model: `LeastSquares`, `Ridge`, `Lasso` or `ElasticNet`.
        X: An array that can be sliced, such as a memory-mapped file; or, with no `y`, an iterable
            of `Chunk`s. It may have up to 2,048 columns, counting those of y.
        y: The targets, if X is an array.
        folds: A count or, for an array, fold ids or one round of `Folds`. With a `key`, each row's
            fold is drawn at random. Without, an array gets `folds.interleaved`, and chunks must
            carry their ids.
        grid: Values to try for each hyper-parameter, as a full product.
        metric: From `mean_squared_error`, `r2` and `correlation`.
        sample_weight: A weight for each row, if X is an array. Chunks carry their own.
        key: Draws the folds of rows that have no ids.
        per_target: For two-dimensional `y`, choose for each target separately.
        path: Whether to fill this field of the result.
        progress: Whether to show a progress bar.

    Returns:
        The scores, the choice and its fit. There are no `predictions`.

    >>> from jaxml import linear
    >>> X = np.arange(12.0)[:, None]
    >>> chunks = (Chunk(rows, 2 * rows[:, 0], folds=[0, 1, 0, 1]) for rows in np.split(X, 3))
    >>> print(cross_validate(linear.LeastSquares(), chunks).fit.coef.round(3))
    [2.]
    """
    if not isinstance(model, Linear) or model.loss != losses.squared:
        raise TypeError("One pass is enough only for LeastSquares, Ridge, Lasso and ElasticNet.")
    for _, scorer in as_scoring(metric, Readout(model.loss, None), False).metrics:
        if scorer not in _OF_MOMENTS:
            raise ValueError(f"One pass cannot give the metric {scorer}. Use one of {_OF_MOMENTS}.")
    if isinstance(folds, Folds):
        if len(folds.ids) > 1:
            raise ValueError("One pass takes one round of folds, not repeats or a time series.")
        folds = folds.ids[0]
    count = checks.as_count(folds, "folds", 2) if np.ndim(folds) == 0 else None
    if y is None and (hasattr(X, "shape") or count is None or sample_weight is not None):
        raise TypeError(
            "Pass arrays X and y, or else chunks that carry their own weights and folds."
        )
    rng = None if key is None else checks.generator(key)
    chunks = (
        X
        if y is None
        else _slices(Chunk(X, y, sample_weight, None if count else folds), None if rng else count)
    )
    with shown(progress):
        with tracked(chunks, None) as chunks:
            parts, layout = _read(chunks, count, rng)
        rows = np.vstack([part.stand_ins() for part in parts.values()])
        per_fold, shape, p = 2 * rows.shape[1], layout.target_shape, layout.columns
        weights = np.repeat([part.total for part in parts.values()], per_fold)
        X = frames.with_names(rows[:, :p], layout.names)
        y = frames.with_names(rows[:, p:].reshape(-1, *shape), layout.target_names)
        cv = in_memory.cross_validate(
            model, X, y, folds=np.repeat(list(parts), per_fold), sample_weight=weights,
            grid=grid, metric=metric, per_target=per_target, path=path,
        )  # fmt: skip
    return evolve(cv, predictions=None)


class _Layout(NamedTuple):
    names: Names | None
    columns: int
    target_shape: tuple[int, ...]
    target_names: Names | None


def _slices(whole: Chunk, count: int | None) -> Iterator[Chunk]:
    """With a `count`, they carry the ids of `folds.interleaved`, which are never held whole."""
    n = len(whole.X)
    checks.require_matrix(np.shape(whole.X), None)
    for name, array in whole._asdict().items():
        if array is not None and len(array) != n:
            raise ValueError(
                f"{name} must have one entry for each of the {n} rows, not {len(array)}."
            )
    size = max(16 * _CELLS // np.shape(whole.X)[1], 1)
    starts, runs, before = range(0, n, size), RUNS * (count or 1), 0

    def weighed(start: int) -> np.ndarray:
        if whole.sample_weight is None:
            return np.ones(min(size, n - start), bool)
        return checks.as_wide(whole.sample_weight[start : start + size], "sample_weight") > 0

    total = sum(weighed(start).sum() for start in starts) if count else 0
    ends = np.cumsum(total // runs + (np.arange(runs) < total % runs))
    for start in starts:
        chunk = Chunk(*(None if a is None else a[start : start + size] for a in whole))
        if count:
            seen = before + np.cumsum(weighed(start))
            chunk, before = chunk._replace(folds=np.searchsorted(ends, seen) % count), seen[-1]
        yield chunk
        _release(whole.X)


def _release(array: object) -> None:
    """Give back the pages of a read-only map, which would otherwise count as this process's."""
    if isinstance(array, np.memmap) and array.mode == "r" and hasattr(mmap, "MADV_DONTNEED"):
        base: Any = array
        while isinstance(base, np.ndarray):
            base = base.base
        if isinstance(base, mmap.mmap):
            base.madvise(mmap.MADV_DONTNEED)


def _read(chunks: Iterable[Any], count: int | None, rng: Any) -> tuple[dict[int, _Part], _Layout]:
    parts: dict[int, _Part] = {}
    layout = None
    for number, given in enumerate(chunks):
        chunk = Chunk(*given)
        if not len(chunk.X):
            continue
        require_aligned(chunk._asdict())
        X = features.as_matrix(chunk.X, *(layout or (None, None))[:2])
        targets = layout.target_names if layout else frames.target_names(chunk.y)
        y = checks.as_wide(frames.in_order(chunk.y, targets, "y", "earlier chunks have"), "y")
        layout = layout or _Layout(frames.column_names(chunk.X), X.shape[1], y.shape[1:], targets)
        n = len(X)
        if y.shape != (n, *layout.target_shape) or X.shape[1] + y.size // n > _MOST_COLUMNS:
            raise ValueError(
                f"Chunk {number} has X {X.shape} and y {y.shape}, which do not match each other "
                f"or earlier chunks, or have over {_MOST_COLUMNS:,} columns."
            )
        if chunk.folds is None and rng is None:
            raise TypeError(
                "The number of rows is unknown. Pass key=, or give each chunk its folds."
            )
        weights = (
            np.ones(n)
            if chunk.sample_weight is None
            else checks.as_wide(chunk.sample_weight, "sample_weight")
        )
        checks.require_rows(weights, n, "sample_weight")
        checks.in_range(weights, "sample_weight")
        ids = np.full(n, TRAIN_ONLY) if chunk.folds is None else np.asarray(chunk.folds)
        checks.require_rows(ids, n, "folds")
        if chunk.folds is None:
            ids[weights > 0] = rng.integers(count, size=np.count_nonzero(weights))
        checks.require(
            (ids >= TRAIN_ONLY) & (ids % 1 == 0), ids, "folds", "be whole and -1 or more"
        )
        checks.require_finite(X, f"chunk {number}'s X", layout.names)
        checks.require_finite(y, f"chunk {number}'s y")
        X, size = np.asarray(X), max(_CELLS // X.shape[1], 2 * X.shape[1])
        for fold in np.unique(ids[weights > 0]).astype(int).tolist():
            rows = np.flatnonzero((ids == fold) & (weights > 0))
            for block in np.split(rows, range(size, len(rows), size)):
                parts.setdefault(fold, _Part()).add(
                    np.column_stack([X[block], y[block]]), weights[block]
                )
    if layout is None or not parts:
        raise ValueError("There are no rows with weight. A generator can be read only once.")
    return dict(sorted(parts.items())), layout
