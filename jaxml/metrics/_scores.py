"""Metrics of scores and probabilities."""

from typing import Any

import numpy as np
from jax import Array

from jaxml._inputs import checks, coding
from jaxml._runtime import AnyArray, xp
from jaxml.metrics._metric import finish, metric, weighted_sum


def scored(
    y_true: Any, prediction: Any, name: str, sample_weight: Any, classes: Any
) -> tuple[AnyArray, ...]:
    """`coding.scored`, where a vector is for two classes and the weights add up to one."""
    codes, values, weights, valid, _ = coding.scored(
        y_true, prediction, name, sample_weight, classes, 2
    )
    return codes, values, weights / weights.sum(), valid


def _chosen(values: AnyArray, codes: AnyArray) -> AnyArray:
    """values[i, codes[i]], as (n, 1)."""
    own = codes[:, None] == np.arange(values.shape[1], dtype=np.int32)[None]
    return xp.where(own, values, 0).sum(axis=1, keepdims=True)


@metric("scores", greater=False)
def log_loss(
    y_true: Any,
    prediction: Any = None,
    *,
    scores: Any = None,
    sample_weight: Any = None,
    classes: Any = None,
) -> Array:
    """The weighted mean of -log(probability of the true class).

    Give either probabilities, (n, classes) or (n,) for the second of two classes, or raw
    `scores=`, which stay exact where probabilities round to 0 or 1. As in scikit-learn, a
    probability is clipped at its dtype's epsilon. Columns follow `classes`, which by default are
    sorted, unless they are those of a DataFrame and name the classes.
    """
    if (prediction is None) == (scores is None):
        raise TypeError("log_loss takes either probabilities or scores=, and not both.")
    if scores is not None:
        codes, values, weights, valid = scored(y_true, scores, "scores", sample_weight, classes)
        if values.ndim == 1:
            losses = xp.logaddexp(0, xp.where(codes == 1, -values, values))
        else:
            top = values.max(axis=1, keepdims=True)
            certain = (values == top) & (top == np.inf)
            shifted = xp.where(certain, 0, values) - xp.where(certain, 0, top)
            losses = xp.log(xp.exp(shifted).sum(axis=1)) - _chosen(shifted, codes)[:, 0]
        return finish(weighted_sum(losses, weights), valid)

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
    y_true: Any,
    prediction: Any = None,
    *,
    k: int = 2,
    scores: Any = None,
    sample_weight: Any = None,
    classes: Any = None,
) -> Array:
    """The weighted share of rows whose class is among the k highest of scores (n, classes).

    A `prediction` (n,) is for the second of two classes. As in scikit-learn, it holds probabilities
    if it lies within [0, 1], and else raw scores. What is passed as `scores=` is always raw.
    Ties are broken at random, in expectation, so that the order of the classes does not matter.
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
    own = _chosen(values, codes)
    above, level = (
        (side).sum(axis=1, dtype=values.dtype) for side in (values > own, values == own)
    )
    return finish(weighted_sum(((k - above) / level).clip(0, 1), weights), valid)
