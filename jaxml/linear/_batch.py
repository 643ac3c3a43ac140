"""The fits of a linear model, as a study scores and extracts them."""

import math
from collections.abc import Callable

import numpy as np
from jax import Array

from jaxml._inputs.data import Data
from jaxml._operators.design import Dense, Design
from jaxml._runtime import AnyArray, buckets, compiled, gather, host, loop, readable
from jaxml._runtime.linalg import einsum, matmul
from jaxml._runtime.pytree import evolve, frozen, static
from jaxml._runtime.status import Status
from jaxml.extend import Scorer
from jaxml.extend._search import Stored
from jaxml.linear import _padding
from jaxml.linear._factors import Factors
from jaxml.linear._fit import LinearFit, Settings
from jaxml.linear._narrowing import marked
from jaxml.linear._objective import Objective
from jaxml.linear._solutions import Solutions


def _chosen(array: AnyArray, choices: AnyArray) -> AnyArray:
    """array[choices[..., k], k] for an array (candidates, outputs, ...)."""
    if choices.shape[-1] == 1:
        return array[choices[..., 0]]
    outputs = np.minimum(np.arange(choices.shape[-1]), array.shape[1] - 1)
    return array[choices, np.broadcast_to(outputs, choices.shape)]


@compiled
def _multiply_out(factors: Factors, fit: int, choice: Array) -> tuple[Array, Array]:
    """One fit's slopes, and their product with the centre."""
    weights = _chosen(factors.gains[fit], choice) * factors.projections[fit]
    slopes = einsum("tr,pr->tp", weights, factors.basis[fit])
    return slopes, einsum("tp,p->t", slopes, factors.centre[fit])


@frozen
class _Scorer:
    X: Design
    solutions: Solutions
    flat: bool = static()

    def __call__(self, fit: Array, rows: Array) -> Callable[[Array], Array]:
        slopes, levels = self.solutions.slopes, gather(self.solutions.level, fit)
        if isinstance(slopes, Factors):
            factors = loop.take(slopes, fit)
            rotated = factors.rotated(self.X, rows)
            gains, projections = factors.gains, factors.projections.T

        def scores(choices: Array) -> Array:
            if not isinstance(slopes, Factors):
                weights = _chosen(gather(slopes, fit), choices)
                products = self.X.times(weights.reshape(-1, weights.shape[-1]), rows)
                products = products.reshape(*weights.shape[:2], -1).mT
            elif choices.shape[1] == gains.shape[1] == 1:
                products = einsum(
                    "cmr,rt->cmt", rotated[None] * _chosen(gains, choices), projections
                )
            else:
                weights = _chosen(gains, choices).mT * projections[None]
                products = einsum("mr,crt->cmt", rotated, weights)
            values = products + _chosen(levels, choices)[:, None]
            return values[..., 0] if self.flat else values

        return scores

    def squared_errors(self, data: Data, fit: Array, rows: Array, weights: Array) -> Array | None:
        """Each candidate's mean squared error, if that is cheaper than its scores."""
        slopes = self.solutions.slopes
        if not isinstance(slopes, Factors) or slopes.gains.shape[2] > 1:
            return None
        (_, count, _, rank), shape = slopes.gains.shape, (len(rows), data.y.shape[1])
        if (count - 3) * math.prod(shape) < rank * sum(shape):
            return None
        factors = loop.take(slopes, fit)
        targets = gather(data.y, rows) - self.solutions.level[fit, :1]
        shares = weights / weights.sum()
        return factors.squared_errors(factors.rotated(self.X, rows), targets, shares)


def scorer_of(
    objective: Objective, X: Design, solutions: Solutions, rows: AnyArray, flat: bool
) -> Scorer | None:
    """One that seldom needs a new program, if there is one: the scores themselves where they are
    few, and else one in the shapes of X's bucket."""
    slopes = solutions.slopes
    if isinstance(slopes, Factors):
        return None
    if type(X) is Dense and _values(X, slopes, solutions.level, rows) <= host.LIMIT:
        scores = _scores(X, slopes, solutions.level, rows)
        return Stored(scores[..., 0] if flat else scores)
    if (wider := _padding.design(objective, X)) is X:
        return None
    slopes = buckets.padded(slopes, *slopes.shape[:3], wider.shape[1])
    return _Scorer(wider, evolve(solutions, slopes=slopes), flat)


def _values(X: Dense, slopes: AnyArray, level: AnyArray, rows: AnyArray) -> float:
    return rows.size * (X.shape[1] + math.prod(level.shape[1:])) / 4


@host.light(_values)
def _scores(X: Dense, slopes: AnyArray, level: AnyArray, rows: AnyArray) -> AnyArray:
    """(folds, candidates, rows, outputs)."""
    (folds, length), (_, count, outputs, p) = rows.shape, slopes.shape
    points = evolve(X, values=loop.take(X.values, rows.reshape(-1))).columns()
    products = matmul(slopes[:folds].reshape(folds, -1, p), points.reshape(folds, length, p).mT)
    return (products.reshape(folds, count, outputs, length) + level[:folds, ..., None]).mT


@frozen
class LinearBatch:
    solutions: Solutions
    settings: Settings  # with the strength and the ratio of every candidate
    frame: Dense  # the origin, gain and names of X
    sample: AnyArray | None
    shared_scorer: Scorer | None  # as `scorer_of` gives it
    flat: bool = static()  # there is one output, and it has no axis

    @property
    def status(self) -> AnyArray:
        return self.solutions.status

    def scorer(self, data: Data) -> Scorer:
        return self.shared_scorer or _Scorer(data.X, self.solutions, self.flat)

    def extract(self, data: Data, fit: int, choice: AnyArray) -> LinearFit:
        arrays = self.solutions, self.settings, choice, self.frame.origin, self.frame.gain
        (solutions, settings, choice, origin, gain), y_offset = readable((arrays, data.y_offset))
        level = _chosen(solutions.level[fit], choice) + y_offset
        if isinstance(solutions.slopes, Factors):
            slopes, at_centre = readable(_multiply_out(self.solutions.slopes, fit, choice))
            level = level - at_centre
        else:
            slopes = _chosen(solutions.slopes[fit], choice)
        coef = (slopes * gain[None]).T
        settings = evolve(
            settings, class_weight=marked(settings.class_weight, self.sample, slopes, coef)
        )
        intercept = level - (origin[:, :, None] * coef[None]).sum(axis=(0, 1))
        if self.flat:
            coef, intercept, level = coef[:, 0], intercept[0], level[0]
        status, residual, iterations = (
            array[fit][choice].max()
            for array in (solutions.status, solutions.residual, solutions.iterations)
        )
        strength, ratio = (
            _chosen(a, choice).squeeze() for a in (settings.strength, settings.l1_ratio)
        )
        return LinearFit(
            coef, intercept, Status(status), iterations, residual, origin, level,
            evolve(settings, strength=strength, l1_ratio=ratio), feature_names=self.frame.names,
        )  # fmt: skip
