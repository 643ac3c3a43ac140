"""The squared, logistic and softmax losses with their derivatives, for NumPy as well as for JAX.

Scores are (..., outputs, rows), and y is (outputs, rows): values, or ones for each row's class.
"""

from typing import Literal, NamedTuple

import numpy as np

from jaxml._runtime import AnyArray, xp

Family = Literal["squared", "logistic", "softmax"]
ABSENT = -1e4  # The score of a class that a fold's training rows lack, while solving.


class Terms(NamedTuple):
    """Only a softmax ties its outputs together. Then `tied` is their number, and otherwise 1."""

    loss: AnyArray  # (..., outputs / tied, rows)
    slope: AnyArray  # (..., outputs, rows)
    bend: AnyArray  # (..., tied, tied, rows), or axes of length 1 where it is constant


def terms(family: Family, scores: AnyArray, y: AnyArray) -> Terms:
    y = y[None, None]
    if family == "squared":
        error = scores - y
        return Terms(error**2 / 2, error, np.ones((1,) * 5, scores.dtype))
    if family == "logistic":
        # Either side of each choice is the same smooth function, so no derivative has a kink.
        sign = 1 - 2 * y
        against = sign * scores
        wrong = against > 0
        odds = xp.exp(xp.where(wrong, -against, against))
        larger = 1 / (1 + odds)
        smaller = odds * larger
        loss = xp.where(wrong, against, 0) + xp.log1p(odds)
        return Terms(loss, sign * xp.where(wrong, larger, smaller), (smaller * larger)[:, :, None])
    scores = scores - scores.max(axis=2, keepdims=True)
    odds = xp.exp(scores)
    # A class that is nearly certain keeps the digits of its rivals' chances.
    own, rivals = ((odds * side).sum(axis=2, keepdims=True) for side in (y, 1 - y))
    chances = odds / (total := own + rivals)
    against = xp.where(y > 0, rivals / total, 1 - chances)
    same = np.eye(scores.shape[2], dtype=bool)[None, None, :, :, None]
    bend = chances[:, :, None] * xp.where(same, against[:, :, :, None], -chances[:, :, :, None])
    loss = xp.log1p(xp.where(own == 1, rivals, total - 1)) - (y * scores).sum(axis=2, keepdims=True)
    return Terms(loss, xp.where(y > 0, -against, chances), bend)


def link(family: Family, mean: AnyArray) -> AnyArray:
    """The best constant score, given the `mean` of y."""
    if family == "squared":
        return mean
    logs = xp.log(mean + 1e-30)
    return logs if family == "softmax" else logs - xp.log(abs(1 - mean) + 1e-30)
