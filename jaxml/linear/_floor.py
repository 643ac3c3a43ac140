"""Targets whose training rows all lie at the least value of their loss, as counts of zero do."""

from jaxml._inputs.data import Data
from jaxml._runtime import AnyArray, xp
from jaxml._runtime.pytree import evolve
from jaxml.linear._classes import ABSENT_GAP
from jaxml.linear._objective import Objective
from jaxml.linear._problem import Folded


def without_floor(
    objective: Objective, data: Data, folds: Folded, y: AnyArray
) -> tuple[Folded, AnyArray]:
    """The folds for one of several targets, and what to add to their levels (fits, 1, 1).

    With only such rows the intercept would fall for ever, and fail the other targets with it. As
    for a class that the rows lack, there is nothing to solve, and the score is far below zero.
    """
    loss = objective.loss
    if loss.lowest is None or not (loss.separable and objective.intercept and data.y.ndim == 2):
        return folds, 0
    weights = xp.asarray(folds.weights)
    varies = ((weights > 0) & (y > loss.lowest)[None]).any(axis=1, keepdims=True)
    level = xp.where(varies, 0, -ABSENT_GAP).astype(weights.dtype)
    return evolve(folds, weights=xp.where(varies, weights, 0)), level[..., None]
