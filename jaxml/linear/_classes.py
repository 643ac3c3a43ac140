"""Scores for the classes that a fold's training rows lack."""

from jaxml._runtime import AnyArray, divide, possibly, xp
from jaxml._runtime.pytree import evolve
from jaxml.linear._objective import Objective
from jaxml.linear._solutions import Solutions

ABSENT_GAP = 20.0


def place_classes(objective: Objective, solutions: Solutions, lacking: AnyArray) -> Solutions:
    """Score the classes that a fold lacks `ABSENT_GAP` below the mean of the rest."""
    lacking, slopes, level = xp.asarray(lacking)[:, None], solutions.slopes, solutions.level
    if objective.outputs == 1:
        level = xp.where(
            lacking[..., :1], ABSENT_GAP, xp.where(lacking[..., 1:], -ABSENT_GAP, level)
        )
        return evolve(solutions, level=level)
    if not possibly(lacking):
        return solutions
    level = xp.where(lacking, mean_of_present(level, lacking[:, 0]) - ABSENT_GAP, level)
    slopes = xp.where(lacking[..., None], mean_of_present(slopes, lacking[:, 0]), slopes)
    return evolve(solutions, slopes=slopes, level=level)


def mean_of_present(values: AnyArray, lacking: AnyArray) -> AnyArray:
    """Over the classes of values (fits, candidates, classes, ...), keeping that axis."""
    present = (~lacking).astype(values.dtype).reshape(len(values), 1, -1, *[1] * (values.ndim - 3))
    return divide((present * values).sum(2, keepdims=True), present.sum(2, keepdims=True))
