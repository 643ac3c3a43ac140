"""Metrics of predicted values. With several targets, each is the mean over the targets."""

import numpy as np
from jax import Array

from jaxml._inputs import checks, frames
from jaxml._runtime import AnyArray, divide, loop, xp
from jaxml.metrics._metric import finish, metric, shares, weighted_sum
from jaxml.typing import Vector


def _columns(
    y_true: Vector, prediction: Vector, sample_weight: Vector | None
) -> tuple[AnyArray, ...]:
    """Both in one shape, weights that broadcast to it and add up to one, and their validity."""
    prediction = frames.in_order(
        prediction, frames.target_names(y_true), "prediction", "y_true has"
    )
    y, predicted = checks.as_wide(y_true, "y_true"), checks.as_wide(prediction, "prediction")
    weights, valid = shares(y, sample_weight)
    checks.require_finite(y, "y_true")  # Traced NaN reaches the result by itself.
    checks.require_finite(predicted, "prediction")
    if y.ndim > 2 or predicted.shape[:1] != y.shape[:1] or predicted.size != y.size:
        raise ValueError(
            f"y_true and prediction must share a shape (rows,) or (rows, targets), but they have "
            f"{y.shape} and {predicted.shape}."
        )
    return y, predicted.reshape(y.shape), weights.reshape(-1, *[1] * (y.ndim - 1)), valid


def _mean_square(values: AnyArray, weights: AnyArray) -> AnyArray:
    return weighted_sum(values**2, weights)


def _centred(values: AnyArray, weights: AnyArray) -> AnyArray:
    # Starting from a real row keeps the deviations of a constant exactly zero.
    offsets = values - loop.take(values, weights.argmax())[None]
    return offsets - (weights * offsets).sum(axis=0, keepdims=True)


def _unit(deviations: AnyArray, weights: AnyArray) -> AnyArray:
    """A power of two to divide by, so that their squares are in range."""
    largest = xp.where(weights > 0, abs(deviations), 0).max(axis=0, keepdims=True)
    return xp.ldexp(xp.ones_like(largest), xp.frexp(largest)[1] - 1)


@metric("values", greater=False, location=True)
def mean_squared_error(
    y_true: Vector, prediction: Vector, *, sample_weight: Vector | None = None
) -> Array:
    """The weighted mean of (y_true - prediction)^2.

    Args:
        y_true: The true values, (n,) or (n, targets).
        prediction: The predicted values, in the same shape.
        sample_weight: A non-negative weight for each row.

    Returns:
        One number, which for several targets is the mean over them.

    >>> print(f"{mean_squared_error([1, 2, 3, 4], [1, 2, 3, 6]):.3f}")
    1.000
    """
    y, predicted, weights, valid = _columns(y_true, prediction, sample_weight)
    return finish(_mean_square(y - predicted, weights).mean(), valid)


@metric("values", greater=False, location=True)
def mean_absolute_error(
    y_true: Vector, prediction: Vector, *, sample_weight: Vector | None = None
) -> Array:
    """The weighted mean of |y_true - prediction|.

    Args:
        y_true: The true values, (n,) or (n, targets).
        prediction: The predicted values, in the same shape.
        sample_weight: A non-negative weight for each row.

    Returns:
        One number, which for several targets is the mean over them.

    >>> print(f"{mean_absolute_error([1, 2, 3, 4], [1, 2, 3, 6]):.3f}")
    0.500
    """
    y, predicted, weights, valid = _columns(y_true, prediction, sample_weight)
    return finish(weighted_sum(abs(y - predicted), weights).mean(), valid)


@metric("values", greater=True, location=True)
def r2(y_true: Vector, prediction: Vector, *, sample_weight: Vector | None = None) -> Array:
    """1 - mean squared error / variance of y_true. NaN if y_true is constant.

    Args:
        y_true: The true values, (n,) or (n, targets).
        prediction: The predicted values, in the same shape.
        sample_weight: A non-negative weight for each row.

    Returns:
        One number, which for several targets is the mean over them.

    >>> print(f"{r2([1, 2, 3, 4], [1, 2, 3, 6]):.3f}")
    0.200
    """
    y, predicted, weights, valid = _columns(y_true, prediction, sample_weight)
    unit = _unit(deviations := _centred(y, weights), weights)
    error, variance = (_mean_square(a / unit, weights) for a in (y - predicted, deviations))
    return finish(1 - divide(error, variance, np.nan).mean(), valid, "y_true is constant")


@metric("values", greater=True, location=True)
def correlation(
    y_true: Vector, prediction: Vector, *, sample_weight: Vector | None = None
) -> Array:
    """Pearson's correlation. NaN if either argument is constant.

    Args:
        y_true: The true values, (n,) or (n, targets).
        prediction: The predicted values, in the same shape.
        sample_weight: A non-negative weight for each row.

    Returns:
        One number, which for several targets is the mean over them.

    >>> print(f"{correlation([1, 2, 3, 4], [1, 2, 3, 6]):.3f}")
    0.956
    """
    y, predicted, weights, valid = _columns(y_true, prediction, sample_weight)
    a, b = (d / _unit(d, weights) for d in (_centred(y, weights), _centred(predicted, weights)))
    spread = _mean_square(a, weights) ** 0.5 * _mean_square(b, weights) ** 0.5
    value = divide((weights * a * b).sum(axis=0), spread, np.nan).clip(-1, 1).mean()
    return finish(value, valid, "y_true or prediction is constant")
