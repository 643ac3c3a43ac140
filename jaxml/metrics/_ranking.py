"""Metrics of the order of scores. Tied rows cross a threshold together."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxml._inputs import checks, coding, indexes
from jaxml._runtime import AnyArray, divide, loop, meshes, possibly, readable, surely, xp
from jaxml._runtime.primitives import descending, least_ahead
from jaxml.metrics._labels import Average, positive_index
from jaxml.metrics._metric import finish, metric
from jaxml.typing import Labels, Scalar, Vector

_ONE_CLASS = "A class has no positive or no negative rows"


class RocCurve(NamedTuple):
    """The result of `roc_curve`. Each field is (n + 1,).

    Attributes:
        false_positive_rate: The share of negatives that score at least the threshold.
        true_positive_rate: The share of positives that do.
        thresholds: Infinity, then the scores from the highest down. They stay in NumPy's float64 if
            JAX's precision would round them.

    >>> print(roc_curve([0, 1], [1.0, 2.0]).thresholds)
    [inf  2.  1.]
    """

    false_positive_rate: Array
    true_positive_rate: Array
    thresholds: Array


class PrecisionRecallCurve(NamedTuple):
    """The result of `precision_recall_curve`.

    Attributes:
        precision: (n + 1,). The share of positives among the rows that score at least the
            threshold, and last a 1.
        recall: (n + 1,). The share of all positives that are among those rows, and last a 0.
        thresholds: (n,). The scores from the lowest up. They stay in NumPy's float64 if JAX's
            precision would round them.

    >>> print(precision_recall_curve([0, 1], [1.0, 2.0]).precision)
    [0.5 1.  1. ]
    """

    precision: Array
    recall: Array
    thresholds: Array


class Threshold(NamedTuple):
    """The result of `choose_threshold`: a threshold, and what it achieved on the rows given.

    Attributes:
        threshold: Predict the positive class where `score >= threshold`.
        false_positive_rate: FP / (FP + TN).
        recall: TP / (TP + FN).
        precision: TP / (TP + FP).
        f1: The harmonic mean of precision and recall.

    >>> chosen = choose_threshold([0, 1], [1.0, 2.0])
    >>> print(chosen.threshold, chosen.f1)
    1.5 1.0
    """

    threshold: Scalar
    false_positive_rate: Array
    recall: Array
    precision: Array
    f1: Array


class _Sweep(NamedTuple):
    """The weight at or above each threshold. Each field is (n + 1,), and starts above all rows."""

    hits: AnyArray
    false_alarms: AnyArray
    thresholds: AnyArray

    @property
    def recall(self) -> AnyArray:
        return divide(self.hits, self.hits[-1], np.nan)

    @property
    def false_positive_rate(self) -> AnyArray:
        return divide(self.false_alarms, self.false_alarms[-1], np.nan)

    @property
    def precision(self) -> AnyArray:
        return divide(self.hits, self.hits + self.false_alarms, 1)


def _sweep(positive: AnyArray, scores: AnyArray, weights: AnyArray) -> _Sweep:
    signed = (2 * positive.astype(weights.dtype) - 1) * weights
    scores, signed = descending(scores, signed)
    inside = xp.concatenate([np.zeros(1, bool), scores[1:] == scores[:-1], np.zeros(1, bool)])

    def running(part: AnyArray) -> AnyArray:
        totals = xp.concatenate([xp.zeros_like(part[:1]), xp.cumsum(part)])
        # The totals only grow, so this gives a row the total at the end of its tie.
        return least_ahead(xp.where(inside, np.inf, totals)) if possibly(inside) else totals

    thresholds = xp.concatenate([xp.full_like(scores[:1], np.inf), scores])
    return _Sweep(running(xp.maximum(signed, 0)), running(xp.maximum(-signed, 0)), thresholds)


def _ranked(
    y_true: Vector,
    prediction: Vector,
    sample_weight: Vector | None,
    classes: Labels | None,
    positive: Hashable | None,
    symmetric: bool = False,
) -> tuple[AnyArray, ...]:
    """Which rows are positive and their scores, (n,) or (n, classes); weights; and validity.

    A `symmetric` metric is the same whichever of two classes is positive.
    """
    codes, scores, weights, valid, classes = coding.scored(
        y_true, prediction, "prediction", sample_weight, classes
    )
    count = scores.shape[1] if scores.ndim == 2 else None
    codes, scores, weights = readable((codes, scores, weights))
    if (count or 2) > 2 and positive is None:
        return (
            codes[:, None] == np.arange(len(classes), dtype=np.int32)[None],
            scores,
            weights,
            valid,
        )
    index = positive_index(classes, positive) if len(classes) > 1 else 0
    if count is None and positive is None and len(classes) == 2 and index == 0:
        # One score is for the second class, and that is not the one that is positive by default.
        if not symmetric:
            raise ValueError(
                f"With classes={classes}, either could be the positive one. Pass "
                f"positive={classes[1]!r} if the scores rise with it, as a fit's with these "
                f"classes do, or else positive={classes[0]!r}."
            )
        index = 1
    return codes == index, scores[:, index] if count else scores, weights, valid


def _one_sweep(*arguments: Any) -> tuple[_Sweep, AnyArray]:
    positive, scores, weights, valid = _ranked(*arguments)
    if scores.ndim == 2:
        raise ValueError("A curve is for one class against the rest. Name it with positive=.")
    return _sweep(positive, scores, weights), valid


def _unrounded(thresholds: AnyArray, valid: AnyArray) -> AnyArray:
    """They stay in float64 on the host if narrowing would move one past its own score."""
    narrowed = finish(thresholds, valid)
    return thresholds if surely(xp.not_equal(narrowed, thresholds).any()) else narrowed


def _averaged(area: Callable[[_Sweep], AnyArray], average: Average, *arguments: Any) -> Array:
    if average not in (None, "binary", "macro", "micro", "weighted"):
        raise ValueError(f'average must be "macro", "micro" or "weighted", not {average!r}.')
    positive, scores, weights, valid = _ranked(*arguments, symmetric=area is _under_roc)  # type: ignore[misc]
    if scores.ndim == 1 or average == "micro":
        weights = xp.repeat(weights, scores.size // len(weights)) if scores.ndim == 2 else weights
        return finish(area(_sweep(positive.ravel(), scores.ravel(), weights)), valid, _ONE_CLASS)
    if average == "binary":
        raise ValueError("There are more than two classes. Name the positive one with positive=.")

    def one_class(pair: tuple[AnyArray, AnyArray]) -> AnyArray:
        return area(_sweep(*pair, weights))

    areas = loop.each(one_class, (positive.T, scores.T))
    if average != "weighted":
        return finish(areas.mean(), valid, _ONE_CLASS)
    shares = xp.where(positive, weights[:, None], 0).sum(axis=0) / weights.sum()
    return finish(xp.where(shares > 0, shares * areas, 0).sum(), valid, _ONE_CLASS)


def _under_roc(sweep: _Sweep) -> AnyArray:
    steps = sweep.false_alarms[1:] - sweep.false_alarms[:-1]
    area = divide((steps * (sweep.hits[1:] + sweep.hits[:-1])).sum(), sweep.hits[-1], np.nan)
    return divide(area, 2 * sweep.false_alarms[-1], np.nan)


def _under_precision(sweep: _Sweep) -> AnyArray:
    gains = sweep.hits[1:] - sweep.hits[:-1]
    area = divide((gains * sweep.precision[1:]).sum(), sweep.hits[-1], np.nan)
    return xp.where(sweep.false_alarms[-1] > 0, area, np.nan)


@metric("ranking", greater=True)
def roc_auc(
    y_true: Vector,
    prediction: Vector,
    *,
    sample_weight: Vector | None = None,
    classes: Labels | None = None,
    positive: Hashable | None = None,
    average: Average = None,
) -> Array:
    """The chance that a positive row outscores a negative one, with a tie as a half.

    Args:
        y_true: The true label of each row.
        prediction: Scores (n,), higher for `positive` or else for the second of two `classes`; or
            (n, classes), in the order of `classes`, and each class is set against the rest.
        sample_weight: A non-negative weight for each row.
        classes: Every possible label. Traced labels without it must be 0/1, -1/+1 or boolean.
        positive: The positive class. By default the greater of two.
        average: For more than two classes, the "macro" (default), "micro" or "weighted" mean over
            them.

    Returns:
        The area under the ROC curve. NaN if a class has no positive or no negative rows.

    >>> print(roc_auc([0, 0, 1, 1], [-2.0, 0.4, 0.3, 5.0]))
    0.75
    """
    return _averaged(_under_roc, average, y_true, prediction, sample_weight, classes, positive)


@metric("ranking", greater=True)
def average_precision(
    y_true: Vector,
    prediction: Vector,
    *,
    sample_weight: Vector | None = None,
    classes: Labels | None = None,
    positive: Hashable | None = None,
    average: Average = None,
) -> Array:
    """The mean over the positive rows of the precision at their score.

    Args:
        y_true: The true label of each row.
        prediction: Scores, as for `roc_auc`.
        sample_weight: A non-negative weight for each row.
        classes: Every possible label. Traced labels without it must be 0/1, -1/+1 or boolean.
        positive: The positive class. By default the greater of two.
        average: For more than two classes, the "macro" (default), "micro" or "weighted" mean over
            them.

    Returns:
        A number from 0 to 1. NaN if a class has no positive or no negative rows.

    >>> print(f"{average_precision([0, 0, 1, 1], [1.0, 3.0, 2.0, 4.0]):.3f}")
    0.833
    """
    arguments = y_true, prediction, sample_weight, classes, positive
    return _averaged(_under_precision, average, *arguments)


@indexes.aligned
@meshes.any_axes
def roc_curve(
    y_true: Vector,
    prediction: Vector,
    *,
    sample_weight: Vector | None = None,
    classes: Labels | None = None,
    positive: Hashable | None = None,
) -> RocCurve:
    """The rates where `score >= threshold`, from an infinite threshold down.

    Args:
        y_true: The true label of each row.
        prediction: Scores, as for `roc_auc`.
        sample_weight: A non-negative weight for each row.
        classes: Every possible label. Traced labels without it must be 0/1, -1/+1 or boolean.
        positive: The positive class. By default the greater of two; required if there are more.

    Returns:
        The curve. There are always n + 1 points, as tied rows repeat one.

    >>> curve = roc_curve([0, 0, 1, 1], [1.0, 3.0, 2.0, 4.0])
    >>> print(curve.false_positive_rate, curve.true_positive_rate)
    [0.  0.  0.5 0.5 1. ] [0.  0.5 0.5 1.  1. ]
    """
    sweep, valid = _one_sweep(y_true, prediction, sample_weight, classes, positive)
    rates = (finish(a, valid, _ONE_CLASS) for a in (sweep.false_positive_rate, sweep.recall))
    return RocCurve._make([*rates, _unrounded(sweep.thresholds, valid)])


@indexes.aligned
@meshes.any_axes
def precision_recall_curve(
    y_true: Vector,
    prediction: Vector,
    *,
    sample_weight: Vector | None = None,
    classes: Labels | None = None,
    positive: Hashable | None = None,
) -> PrecisionRecallCurve:
    """The precision and the recall where `score >= threshold`, for each row's score.

    Args:
        y_true: The true label of each row.
        prediction: Scores, as for `roc_auc`.
        sample_weight: A non-negative weight for each row.
        classes: Every possible label. Traced labels without it must be 0/1, -1/+1 or boolean.
        positive: The positive class. By default the greater of two; required if there are more.

    Returns:
        As in scikit-learn, n rising thresholds, and a last point of precision 1 and recall 0. Tied
            rows repeat a point.

    >>> curve = precision_recall_curve([0, 0, 1, 1], [1.0, 3.0, 2.0, 4.0])
    >>> print(curve.thresholds, curve.recall)
    [1. 2. 3. 4.] [1.  1.  0.5 0.5 0. ]
    """
    sweep, valid = _one_sweep(y_true, prediction, sample_weight, classes, positive)
    rates = (finish(a[::-1], valid, _ONE_CLASS) for a in (sweep.precision, sweep.recall))
    return PrecisionRecallCurve._make([*rates, _unrounded(sweep.thresholds[:0:-1], valid)])


@indexes.aligned
@meshes.any_axes
def choose_threshold(
    y_true: Vector,
    prediction: Vector,
    *,
    false_positive_rate: Scalar | None = None,
    sample_weight: Vector | None = None,
    classes: Labels | None = None,
    positive: Hashable | None = None,
) -> Threshold:
    """The threshold with the most recall within a `false_positive_rate`, or else the best F1.

    Args:
        y_true: The true label of each row.
        prediction: Out-of-fold scores, such as `cv.predictions`, shaped as for `roc_auc`.
        false_positive_rate: The highest rate to allow, from 0 to 1.
        sample_weight: A non-negative weight for each row.
        classes: Every possible label. Traced labels without it must be 0/1, -1/+1 or boolean.
        positive: The positive class. By default the greater of two; required if there are more.

    Returns:
        The threshold, which lies midway between two scores, and what it achieves.

    >>> chosen = choose_threshold([0, 0, 1, 1], [1.0, 3.0, 2.0, 4.0], false_positive_rate=0.1)
    >>> print(chosen.threshold, chosen.recall)
    3.5 0.5
    """
    sweep, valid = _one_sweep(y_true, prediction, sample_weight, classes, positive)
    rates = sweep.false_positive_rate
    f1 = divide(2 * sweep.hits, sweep.hits + sweep.false_alarms + sweep.hits[-1])
    merit = f1
    if false_positive_rate is not None:
        most = checks.as_scalar(false_positive_rate, "false_positive_rate")
        valid &= checks.in_range(most, "false_positive_rate", 1)
        merit = xp.where(rates <= most * (1 + 2 * np.finfo(rates.dtype).eps), sweep.hits, -1)
    best = merit.argmax()
    weighed = xp.concatenate([np.zeros(1, bool), xp.diff(sweep.hits + sweep.false_alarms) > 0])
    least = sweep.thresholds[best]
    below = xp.where(weighed & (sweep.thresholds < least), sweep.thresholds, -np.inf).max()
    with np.errstate(invalid="ignore"):
        middle = least / 2 + below / 2
    threshold = xp.where(middle > below, middle, least)
    threshold = xp.where(
        valid & (sweep.hits[-1] > 0) & (sweep.false_alarms[-1] > 0), threshold, np.nan
    )
    columns = rates, sweep.recall, sweep.precision, f1
    return Threshold(threshold[()], *(finish(a[best], valid, _ONE_CLASS) for a in columns))
