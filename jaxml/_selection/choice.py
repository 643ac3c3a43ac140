"""Choosing among candidates. Arrays end in an axis that is 1 long, or runs over the targets."""

import numpy as np

from jaxml._runtime import AnyArray, divide, float_dtype, loop, xp
from jaxml.extend import Grid
from jaxml.metrics import Metric


def summarise(scores: AnyArray, counted: AnyArray, per_round: int) -> tuple[AnyArray, AnyArray]:
    """The mean and its standard error over the `counted` folds, from scores (folds, ...).

    Repeating the folds brings no new rows, so it does not shrink the error.
    """
    counted = counted.reshape(*counted.shape, *[1] * (scores.ndim - counted.ndim))
    count = counted.sum(axis=0).astype(scores.dtype)
    with np.errstate(invalid="ignore", over="ignore"):
        mean = divide(xp.where(counted, scores, 0).sum(axis=0), count, np.nan)
        deviations = xp.where(counted, scores - mean[None], 0)
        unit = abs(deviations).max(axis=0, keepdims=True)  # Their squares may be out of range.
        squares = (divide(deviations, unit) ** 2).sum(axis=0)
        independent = count if per_round == 1 else xp.minimum(count, per_round)
        return mean, unit[0] * xp.sqrt(divide(squares, (count - 1) * independent, np.nan))


def as_losses(mean: AnyArray, converged: AnyArray, metric: Metric) -> AnyArray:
    """Means to minimise, infinite for the candidates that may not win."""
    eligible = converged[:, None] & xp.isfinite(mean)
    return xp.where(eligible, -mean if metric.greater_is_better else mean, np.inf)


def _simplest(allowed: AnyArray, simplicity: AnyArray | None) -> AnyArray:
    rank = 0 if simplicity is None else simplicity[:, None]
    return xp.where(allowed, rank, -np.inf).argmax(axis=0).astype(np.int32)


def _at(values: AnyArray, index: AnyArray) -> AnyArray:
    """values[index[t], t] as (1, targets)."""
    return xp.take_along_axis(xp.broadcast_to(values, (len(values), len(index))), index[None], 0)


def best(losses: AnyArray, simplicity: AnyArray | None, metric: Metric) -> AnyArray:
    """The least loss. Ties go to the greatest `simplicity`, then to the first."""
    least = losses.min(axis=0, keepdims=True)
    # Equal counts of labels can differ in the last digit, with the order of the sum.
    if metric.needs == "labels":
        least = least + 4 * np.finfo(losses.dtype).eps * abs(least)
    return _simplest(losses <= least, simplicity)


def one_standard_error(
    losses: AnyArray, error: AnyArray, simplicity: AnyArray, line: AnyArray, best: AnyArray
) -> AnyArray:
    """The greatest value on `line` whose loss is within one standard error of the best."""
    margin = xp.nan_to_num(_at(error, best))
    return _simplest(line & (losses <= _at(losses, best) + margin), simplicity)


def line_through(best: AnyArray, name: str, positions: Grid) -> AnyArray:
    """The candidates that differ from the best in `name` alone."""
    line = np.ones((len(positions[name]), 1), bool)
    for other, position in positions.items():
        if other != name:
            line = line & (position[:, None] == _at(position[:, None], best))
    return line


def at_edge(values: AnyArray, line: AnyArray, best: AnyArray) -> AnyArray:
    """Whether the best value is the least or the greatest on a line that has more than one."""
    values = values[:, None]
    chosen = _at(values, best)
    return xp.any(line & (values < chosen), axis=0) != xp.any(line & (values > chosen), axis=0)


def beside_failure(values: AnyArray, line: AnyArray, failed: AnyArray, best: AnyArray) -> AnyArray:
    """Whether the nearest value on `line`, above the best or below it, is one that `failed`."""
    values = values[:, None]
    chosen, beside = _at(values, best), np.False_
    for side, sign in ((values < chosen, -1), (values > chosen, 1)):
        nearest = xp.where(line & side, sign * values.astype(float_dtype()), np.inf).argmin(axis=0)
        beside = beside | (line & side).any(axis=0) & loop.take(failed, nearest)
    return beside
