"""Metrics of scores and probabilities."""

import numpy as np
from jax import Array

from jaxml._inputs import checks, coding
from jaxml._runtime import AnyArray, xp
from jaxml.metrics._metric import finish, metric, weighted_sum
from jaxml.typing import Labels, Vector


def scored(
    y_true: Vector,
    prediction: Vector | None,
    name: str,
    sample_weight: Vector | None,
    classes: Labels | None,
) -> tuple[AnyArray, ...]:
    """`coding.scored`, where a vector is for two classes and the weights add up to one."""
    codes, values, weights, valid, _ = coding.scored(
        y_true, prediction, name, sample_weight, classes, 2
    )
    return codes, values, weights / weights.sum(), valid


def _chosen(values: AnyArray, codes: AnyArray) -> AnyArray:
    """values[..., i, codes[..., i]], as (..., n, 1)."""
    numbers = np.arange(values.shape[-1], dtype=np.int32).reshape(*[1] * codes.ndim, -1)
    return xp.where(codes[..., None] == numbers, values, 0).sum(axis=-1, keepdims=True)


def surprises(codes: AnyArray, scores: AnyArray) -> AnyArray:
    """-log(probability of the true class) for each row. Scores may end in an axis of classes."""
    if scores.ndim == codes.ndim:
        return xp.logaddexp(0, xp.where(codes == 1, -scores, scores))
    top = scores.max(axis=-1, keepdims=True)
    certain = (scores == top) & (top == np.inf)
    shifted = xp.where(certain, 0, scores) - xp.where(certain, 0, top)
    return xp.log(xp.exp(shifted).sum(axis=-1)) - _chosen(shifted, codes)[..., 0]


@metric("scores", greater=False)
def log_loss(
    y_true: Vector,
    prediction: Vector | None = None,
    *,
    scores: Vector | None = None,
    sample_weight: Vector | None = None,
    classes: Labels | None = None,
) -> Array:
    """The weighted mean of -log(probability of the true class).

    Give either `prediction` or `scores`.

    Args:
        y_true: The true label of each row.
        prediction: Probabilities, (n, classes) or (n,) for the second of two classes. As in
            scikit-learn, a probability is clipped at its dtype's epsilon.
        scores: Raw scores in the same shape, which stay exact where probabilities round to 0 or 1.
        sample_weight: A non-negative weight for each row.
        classes: Every possible label, in the order of the columns. By default they are sorted. The
            columns of a DataFrame that name the classes may be in any order.

    Returns:
        The loss, in nats.

    >>> print(f"{log_loss([0, 1], [0.2, 0.5]):.3f} {log_loss([0, 1], scores=[0, -200]):.1f}")
    0.458 100.3
    """
    if (prediction is None) == (scores is None):
        raise TypeError("log_loss takes either probabilities or scores=, and not both.")
    if scores is not None:
        codes, values, weights, valid = scored(y_true, scores, "scores", sample_weight, classes)
        return finish(weighted_sum(surprises(codes, values), weights), valid)

    dtype = checks.as_numbers(prediction, "prediction").dtype
    codes, values, weights, valid = scored(y_true, prediction, "prediction", sample_weight, classes)
    rule = "hold probabilities (pass raw scores as scores=)"
    valid &= checks.require((values >= 0) & (values <= 1), values, "prediction", rule)
    if values.ndim == 1:
        values = xp.stack([1 - values, values], axis=1)
    totals = values.sum(axis=1)
    valid &= checks.require(abs(totals - 1) < 0.02, totals, "row sums of prediction", "be 1")
    floor = float(np.finfo(dtype if dtype.kind == "f" else values.dtype).eps)
    return finish(
        weighted_sum(-xp.log(xp.maximum(_chosen(values, codes)[:, 0], floor)), weights), valid
    )


@metric("scores", greater=True)
def top_k_accuracy(
    y_true: Vector,
    prediction: Vector | None = None,
    *,
    k: int = 2,
    scores: Vector | None = None,
    sample_weight: Vector | None = None,
    classes: Labels | None = None,
) -> Array:
    """The weighted share of rows whose class is among the k that score highest.

    Ties are broken at random, in expectation, so that the order of the classes does not matter.

    Args:
        y_true: The true label of each row.
        prediction: Scores (n, classes), or (n,) for the second of two classes. As in scikit-learn,
            a vector holds probabilities if it lies within [0, 1], and else raw scores.
        k: How many of the highest scores count as right.
        scores: In place of `prediction`, scores that are always taken as raw.
        sample_weight: A non-negative weight for each row.
        classes: Every possible label, in the order of the columns. By default they are sorted.

    Returns:
        A number from 0 to 1.

    >>> print(top_k_accuracy([1, 2], [[0.5, 0.3, 0.2], [0.6, 0.3, 0.1]], k=2))
    0.5
    """
    k, name = checks.as_count(k, "k"), "prediction" if scores is None else "scores"
    if (prediction is None) == (scores is None):
        raise TypeError("top_k_accuracy takes either a prediction or scores=, and not both.")
    given = prediction if scores is None else scores
    codes, values, weights, valid = scored(y_true, given, name, sample_weight, classes)
    if values.ndim == 1:
        if scores is None:
            are_probabilities = ((values >= 0) & (values <= 1) | (weights == 0)).all()
            values = xp.where(are_probabilities, values - 0.5, values)
        values = xp.stack([-values, values], axis=1)
    true_score = _chosen(values, codes)
    sides = values > true_score, values == true_score
    above, tied = (side.sum(axis=1, dtype=values.dtype) for side in sides)
    return finish(weighted_sum(((k - above) / tied).clip(0, 1), weights), valid)
