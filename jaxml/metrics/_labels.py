"""Metrics of predicted labels."""

from collections.abc import Hashable
from typing import Literal, NamedTuple

import numpy as np
from jax import Array

from jaxml._inputs import checks, coding, indexes, labels
from jaxml._runtime import AnyArray, divide, meshes, xp
from jaxml._runtime.primitives import bincount, totals
from jaxml.metrics._metric import finish, metric, shares
from jaxml.typing import Labels, Vector

Average = Literal["binary", "macro", "micro", "weighted"] | None


class _Tally(NamedTuple):
    """True positives, false negatives and false positives of each class, as shares of weight."""

    hits: AnyArray
    misses: AnyArray
    false_alarms: AnyArray
    classes: labels.Classes
    valid: AnyArray


def _pair(y_true: Vector, prediction: Vector) -> dict[str, AnyArray]:
    y, predicted = labels.as_labels(y_true, "y_true"), labels.as_labels(prediction, "prediction")
    checks.require_rows(predicted, len(y), "prediction")
    return {"y_true": y, "prediction": predicted}


def _tally(
    y_true: Vector, prediction: Vector, sample_weight: Vector | None, classes: Labels | None
) -> _Tally:
    named = _pair(y_true, prediction)
    weights, valid = shares(named["y_true"], sample_weight)
    (y, predicted), classes, known = coding.code(named, classes)
    right = xp.where(y == predicted, weights, 0)
    parts = (y, right), (y, weights - right), (predicted, weights - right)
    hits, misses, false_alarms = (totals(codes, part, len(classes)) for codes, part in parts)
    return _Tally(hits, misses, false_alarms, classes, valid & known)


def positive_index(classes: labels.Classes, positive: Hashable | None) -> int:
    """By default the greater of two, in whichever order they are listed."""
    if positive is not None:
        if positive not in classes:
            raise ValueError(f"positive must be one of the classes {classes}, not {positive!r}.")
        return classes.index(positive)
    if len(classes) != 2:
        raise ValueError(f"The classes are {classes}. Name the positive one with positive=.")
    return classes.index(max(classes))


def _hit_rate(
    tally: _Tally, errors: AnyArray, average: Average, positive: Hashable | None, why: str
) -> Array:
    """hits / (hits + errors), for the positive class or averaged over the classes."""
    hits, tries = tally.hits, tally.hits + errors
    if average is None:
        average = "binary" if len(tally.classes) <= 2 or positive is not None else "macro"
    if average == "binary":
        index = positive_index(tally.classes, positive)
        return finish(divide(hits[index], tries[index], np.nan), tally.valid, why)
    seen = hits + tally.misses + tally.false_alarms > 0
    weights = {"macro": seen, "micro": tries, "weighted": hits + tally.misses}.get(average)
    if weights is None:
        raise ValueError(
            f'average must be "binary", "macro", "micro" or "weighted", not {average!r}.'
        )
    weights = weights.astype(hits.dtype)
    return finish((weights * divide(hits, tries)).sum() / weights.sum(), tally.valid)


@metric("labels", greater=True)
def accuracy(y_true: Vector, prediction: Vector, *, sample_weight: Vector | None = None) -> Array:
    """The weighted share of rows whose label is right.

    Args:
        y_true: The true label of each row.
        prediction: The predicted label of each row.
        sample_weight: A non-negative weight for each row.

    Returns:
        A number from 0 to 1.

    >>> print(accuracy(["a", "b", "b", "c"], ["a", "b", "c", "c"]))
    0.75
    """
    named = _pair(y_true, prediction)
    weights, valid = shares(named["y_true"], sample_weight)
    actual, predicted = labels.comparable(named)
    for name, y in named.items():
        if y.dtype.kind == "f":
            valid &= checks.require(y % 1 == 0, y, name, "hold class labels, not scores")
    right = actual == predicted
    return finish(xp.where(right, weights, 0).sum(), valid)


@indexes.aligned
@meshes.any_axes
def confusion_matrix(
    y_true: Vector,
    prediction: Vector,
    *,
    sample_weight: Vector | None = None,
    classes: Labels | None = None,
) -> Array:
    """The total weight of each true class (rows) and predicted class (columns).

    Both follow `classes`, which by default are sorted.

    Args:
        y_true: The true label of each row.
        prediction: The predicted label of each row.
        sample_weight: A non-negative weight for each row.
        classes: Every possible label. Traced labels without it must be 0/1, -1/+1 or boolean.

    Returns:
        A matrix (classes, classes), of counts if there are no weights.

    >>> print(confusion_matrix([0, 0, 1, 1, 1], [0, 1, 1, 0, 0]))
    [[1. 1.]
     [2. 1.]]
    """
    named = _pair(y_true, prediction)
    weights, valid = shares(named["y_true"], sample_weight)
    given = np.ones(len(weights)) if sample_weight is None else sample_weight
    weights = checks.as_wide(given, "sample_weight").reshape(-1)
    (y, predicted), classes, known = coding.code(named, classes)
    count = len(classes)
    cells = bincount(y * count + predicted, weights, count**2)
    return finish(cells.reshape(count, count), valid & known)


@metric("labels", greater=True)
def balanced_accuracy(
    y_true: Vector,
    prediction: Vector,
    *,
    sample_weight: Vector | None = None,
    classes: Labels | None = None,
) -> Array:
    """The mean recall of the classes that occur in y_true.

    Args:
        y_true: The true label of each row.
        prediction: The predicted label of each row.
        sample_weight: A non-negative weight for each row.
        classes: Every possible label. Traced labels without it must be 0/1, -1/+1 or boolean.

    Returns:
        A number from 0 to 1.

    >>> print(balanced_accuracy([0, 0, 0, 1], [0, 0, 0, 0]))
    0.5
    """
    tally = _tally(y_true, prediction, sample_weight, classes)
    actual = tally.hits + tally.misses
    present = (actual > 0).astype(actual.dtype)
    return finish(divide(tally.hits, actual).sum() / present.sum(), tally.valid)


@metric("labels", greater=True)
def precision(
    y_true: Vector,
    prediction: Vector,
    *,
    sample_weight: Vector | None = None,
    classes: Labels | None = None,
    positive: Hashable | None = None,
    average: Average = None,
) -> Array:
    """The share of predicted positives that are positive, TP / (TP + FP).

    Args:
        y_true: The true label of each row.
        prediction: The predicted label of each row.
        sample_weight: A non-negative weight for each row.
        classes: Every possible label. Traced labels without it must be 0/1, -1/+1 or boolean.
        positive: The positive class. By default the greater of two.
        average: "binary" for the positive class alone, or the "macro", "micro" or "weighted" mean
            over the classes. By default "binary" for two classes or a `positive`, else "macro".

    Returns:
        A number from 0 to 1. For one class, NaN if no row is predicted positive.

    >>> print(f"{precision([0, 0, 1, 1, 1], [0, 1, 1, 0, 0]):.3f}")
    0.500
    """
    tally = _tally(y_true, prediction, sample_weight, classes)
    return _hit_rate(tally, tally.false_alarms, average, positive, "No row is predicted positive")


@metric("labels", greater=True)
def recall(
    y_true: Vector,
    prediction: Vector,
    *,
    sample_weight: Vector | None = None,
    classes: Labels | None = None,
    positive: Hashable | None = None,
    average: Average = None,
) -> Array:
    """The share of positives that are predicted positive, TP / (TP + FN).

    Args:
        y_true: The true label of each row.
        prediction: The predicted label of each row.
        sample_weight: A non-negative weight for each row.
        classes: Every possible label. Traced labels without it must be 0/1, -1/+1 or boolean.
        positive: The positive class. By default the greater of two.
        average: "binary" for the positive class alone, or the "macro", "micro" or "weighted" mean
            over the classes. By default "binary" for two classes or a `positive`, else "macro".

    Returns:
        A number from 0 to 1. For one class, NaN if no row is positive.

    >>> print(f"{recall([0, 0, 1, 1, 1], [0, 1, 1, 0, 0]):.3f}")
    0.333
    """
    tally = _tally(y_true, prediction, sample_weight, classes)
    return _hit_rate(tally, tally.misses, average, positive, "No row is positive")


@metric("labels", greater=True)
def f1(
    y_true: Vector,
    prediction: Vector,
    *,
    sample_weight: Vector | None = None,
    classes: Labels | None = None,
    positive: Hashable | None = None,
    average: Average = None,
) -> Array:
    """TP / (TP + (FP + FN) / 2), the harmonic mean of precision and recall.

    Args:
        y_true: The true label of each row.
        prediction: The predicted label of each row.
        sample_weight: A non-negative weight for each row.
        classes: Every possible label. Traced labels without it must be 0/1, -1/+1 or boolean.
        positive: The positive class. By default the greater of two.
        average: "binary" for the positive class alone, or the "macro", "micro" or "weighted" mean
            over the classes. By default "binary" for two classes or a `positive`, else "macro".

    Returns:
        A number from 0 to 1. For one class, NaN if no row is positive or predicted positive.

    >>> print(f"{f1([0, 0, 1, 1, 1], [0, 1, 1, 0, 0]):.3f}")
    0.400
    """
    tally = _tally(y_true, prediction, sample_weight, classes)
    errors = (tally.misses + tally.false_alarms) / 2
    return _hit_rate(tally, errors, average, positive, "No row is positive or predicted positive")


@metric("labels", greater=False)
def false_positive_rate(
    y_true: Vector,
    prediction: Vector,
    *,
    sample_weight: Vector | None = None,
    classes: Labels | None = None,
    positive: Hashable | None = None,
) -> Array:
    """The share of negatives that are predicted positive, FP / (FP + TN).

    Args:
        y_true: The true label of each row.
        prediction: The predicted label of each row.
        sample_weight: A non-negative weight for each row.
        classes: Every possible label. Traced labels without it must be 0/1, -1/+1 or boolean.
        positive: The positive class. By default the greater of two.

    Returns:
        A number from 0 to 1. NaN if no row is negative.

    >>> print(f"{false_positive_rate([0, 0, 1, 1, 1], [0, 1, 1, 0, 0]):.3f}")
    0.500
    """
    tally = _tally(y_true, prediction, sample_weight, classes)
    index = positive_index(tally.classes, positive)
    negatives = _others(tally.hits + tally.misses)[index]
    rate = divide(tally.false_alarms[index], negatives, np.nan)
    return finish(rate, tally.valid, "No row is negative")


@metric("labels", greater=False)
def false_negative_rate(
    y_true: Vector,
    prediction: Vector,
    *,
    sample_weight: Vector | None = None,
    classes: Labels | None = None,
    positive: Hashable | None = None,
) -> Array:
    """The share of positives that are predicted negative, FN / (FN + TP).

    Args:
        y_true: The true label of each row.
        prediction: The predicted label of each row.
        sample_weight: A non-negative weight for each row.
        classes: Every possible label. Traced labels without it must be 0/1, -1/+1 or boolean.
        positive: The positive class. By default the greater of two.

    Returns:
        A number from 0 to 1. NaN if no row is positive.

    >>> print(f"{false_negative_rate([0, 0, 1, 1, 1], [0, 1, 1, 0, 0]):.3f}")
    0.667
    """
    tally = _tally(y_true, prediction, sample_weight, classes)
    index = positive_index(tally.classes, positive)
    rate = divide(tally.misses, tally.hits + tally.misses, np.nan)[index]
    return finish(rate, tally.valid, "No row is positive")


def _others(totals: AnyArray) -> AnyArray:
    """For each class the sum over the rest, without the cancellation of `sum - totals`."""
    return xp.where(np.eye(len(totals), dtype=bool), 0, totals[None]).sum(axis=1)


@metric("labels", greater=True)
def matthews(
    y_true: Vector,
    prediction: Vector,
    *,
    sample_weight: Vector | None = None,
    classes: Labels | None = None,
) -> Array:
    """The correlation of true and predicted labels. A constant prediction scores 0.

    For two classes it is (TP * TN - FP * FN) / sqrt((TP + FP) (TP + FN) (TN + FP) (TN + FN)).

    Args:
        y_true: The true label of each row.
        prediction: The predicted label of each row.
        sample_weight: A non-negative weight for each row.
        classes: Every possible label. Traced labels without it must be 0/1, -1/+1 or boolean.

    Returns:
        A number from -1 to 1. NaN if y_true has only one class.

    >>> print(f"{matthews([0, 0, 1, 1, 1], [0, 1, 1, 0, 0]):.3f}")
    -0.167
    """
    tally = _tally(y_true, prediction, sample_weight, classes)
    actual, predicted = tally.hits + tally.misses, tally.hits + tally.false_alarms
    covariance = (tally.hits * _others(actual) - actual * tally.false_alarms).sum()
    actual_spread, spread = ((side * _others(side)).sum() ** 0.5 for side in (actual, predicted))
    value = divide(divide(covariance, spread), actual_spread, np.nan)
    return finish(value, tally.valid, "y_true has only one class")
