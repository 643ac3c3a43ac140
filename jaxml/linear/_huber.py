"""Huber's loss with no `delta`, which then follows the scale of the residuals.

Each fold and target has its own, from its training rows alone, and is solved in turn.
"""

import numpy as np
from jax import Array

from jaxml import losses
from jaxml._inputs.data import Data
from jaxml._operators.design import Design
from jaxml._operators.medians import medians
from jaxml._operators.split import Split
from jaxml._runtime import AnyArray, as_float, compiled, constant, divide, loop, readable, xp
from jaxml._runtime.pytree import evolve
from jaxml.linear import _certified
from jaxml.linear._objective import Objective, Strengths, effective_rows
from jaxml.linear._solutions import Solutions, join_targets
from jaxml.linear.solvers.protocol import Solve

_EFFICIENT = 1.345 * 1.4826  # median absolute deviations: 95% efficient for normal errors
_ROUNDS = 3


def is_automatic(loss: losses.Loss) -> bool:
    return loss.function is losses.huber.function and not loss.options


def solve(
    solver: Solve, objective: Objective, data: Data, split: Split, strengths: Strengths
) -> Solutions:
    """`solver`, with a delta for each fold and target."""
    whole, targets = Split.whole(len(data.y)), readable(data.y).reshape(len(data.y), -1).T

    def one_target(number: AnyArray) -> Solutions:
        column = xp.minimum(number, strengths.l1.shape[1] - 1)
        y, path = loop.take(targets, number), loop.take(strengths, np.s_[:, column, None])

        def one_fold(fold: tuple[AnyArray, AnyArray]) -> Solutions:
            fit, weights = fold
            rows = evolve(data, X=data.X.of_fold(fit), y=y, weights=weights)
            alone = evolve(objective, start=loop.take(objective.start, number[None]))
            fixed = _with_delta(alone, _delta(solver, alone, rows))
            return loop.take(solver(fixed, rows, whole, path), 0)

        folds = np.arange(split.count + 1), split.training_weights(data.weights)
        return loop.each(one_fold, folds)

    return join_targets(loop.each(one_target, np.arange(len(targets))))


def settled(objective: Objective, data: Data) -> Objective:
    """With any automatic delta fixed at that of all rows, or at the mean of several targets'."""
    if not is_automatic(objective.loss):
        return objective
    return _with_delta(objective, deltas(*constant((objective, data))).mean())


def deltas(objective: Objective, data: Data) -> AnyArray:
    """(targets,) on all rows."""
    targets = readable(data.y).reshape(len(data.y), -1).T
    return loop.each(lambda y: _delta(_certified.solve, objective, evolve(data, y=y)), targets)


def _with_delta(objective: Objective, delta: AnyArray) -> Objective:
    return evolve(objective, loss=objective.loss.with_options(delta=as_float(delta)))


def _delta(solver: Solve, objective: Objective, data: Data) -> AnyArray:
    """From the residuals of a lightly penalised Huber fit, whose own delta began with those of y.

    It is the same for every candidate. The penalty keeps a wide fit from leaving no residuals.
    """
    p, whole = data.X.shape[1], Split.whole(len(data.y))
    pilot = evolve(
        objective,
        penalty_factor=as_float(np.ones(p)),
        has_l1=False,
        standardize=True,
        unpenalised=0,
        solver=None,
        penalty=None,
    )
    width = p / effective_rows(data.weights / data.weights.sum())
    strength = as_float(width * xp.minimum(width, 1)).reshape(1, 1)
    first = readable(_scale(data.y, data.weights))
    first = xp.where(first > 0, first, 1)

    def refit(delta: AnyArray, _: AnyArray) -> tuple[AnyArray, None]:
        fit = solver(_with_delta(pilot, delta), data, whole, Strengths(0 * strength, strength))
        scale = readable(_scale(_residuals(data.X, data.y, fit), data.weights))
        # An exact fit leaves only rounding.
        return xp.fmax(scale, 1e-5 * first), None

    return loop.scan(refit, first, np.arange(_ROUNDS))[0]


@compiled
def _residuals(X: Design, y: Array, solutions: Solutions) -> Array:
    return y - X.times(solutions.slopes[0, 0])[0] - solutions.level[0, 0, 0]


@compiled
def _scale(residuals: Array, weights: Array) -> Array:
    sizes = xp.where(weights > 0, abs(residuals - medians(residuals[:, None], weights)), 0)
    median = medians(sizes[:, None], weights)[0]
    # Over half of the values may be the same.
    return _EFFICIENT * xp.where(median > 0, median, divide((weights * sizes).sum(), weights.sum()))
