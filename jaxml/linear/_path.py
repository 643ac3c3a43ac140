"""The automatic path of strengths."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml._inputs.data import Data
from jaxml._operators.split import Split
from jaxml._runtime import AnyArray, as_float, compiled, constant, divide, loop, readable, xp
from jaxml._runtime.pytree import evolve
from jaxml.linear import _certified, _direct, _padding
from jaxml.linear._objective import Objective, Strengths, effective_rows
from jaxml.linear._problem import NullFit, Problem, null_model, prepare
from jaxml.linear._solutions import Solutions

_WIDER = 100.0  # How far one re-span moves an end.
_FLAT = 1e-4  # A curve whose last step gains less than this share of its value has levelled off.
_STRONG = 0.2  # A column counts as strong at this share of the greatest correlation with a target.


class _Scales(NamedTuple):
    largest: Array  # the least L1 strength that zeroes every coefficient
    trace: Array  # of the null model's Hessian, in units of the L2 penalty
    entry: Array  # the L1 strength at which the last strong column of any target would enter
    least_trace: Array  # if every column had the least units of those
    rows: Array  # their effective number


def _geometric(high: AnyArray, low: AnyArray, length: int) -> AnyArray:
    steps = np.linspace(0, 1, length, dtype=high.dtype)[None]
    return high[:, None] * (low / high)[:, None] ** steps


def widened(paths: AnyArray, l1_ratio: AnyArray, losses: AnyArray) -> tuple[AnyArray, AnyArray]:
    """Whether `losses` still fall at an end of any of `paths`, and paths that go further there."""
    curves = losses.reshape(*paths.shape, -1)
    best = curves.min(axis=1)

    def falling(end: AnyArray, before: AnyArray) -> AnyArray:
        return ((end <= best) & (end + _FLAT * abs(end) < before)).any(axis=1)

    with np.errstate(invalid="ignore"):
        lower = falling(curves[:, -1], curves[:, -2])
        # With an L1 term the path already starts where every coefficient is zero.
        higher = falling(curves[:, 0], curves[:, 1]) & (l1_ratio == 0)
    high = xp.where(higher, paths[:, 0] * _WIDER, paths[:, 0])
    low = xp.where(lower, paths[:, -1] / _WIDER, paths[:, -1])
    return (lower | higher).any(), _geometric(high, low, paths.shape[1])


def strength_paths(objective: Objective, data: Data, l1_ratio: AnyArray) -> AnyArray:
    """(ratios, length): a geometric path for each value of `l1_ratio`, strongest first."""
    (n, p), (objective, data) = data.X.shape, constant((objective, data))
    null = (_direct.null_fit if _direct.has_null_fit(objective, data) else _null_fit)(
        objective, data
    )
    null, y, ratio = readable((null, data.y, constant(as_float(l1_ratio))))
    with np.errstate(all="ignore"):
        scales = _scales(null, y.reshape(n, -1))
    largest, trace, entry, least_trace, rows = scales
    # An L2 penalty shrinks everything well above the Hessian's trace. Its optimum is near
    # trace / rows when signal and noise are equally strong.
    high = xp.where(ratio > 0, divide(largest, ratio), trace * xp.maximum(1, 1e3 / rows))
    # Where columns or targets differ in their units, the path must reach the smaller ones too.
    low_l1 = xp.fmin(largest * (1e-4 if n > p else 1e-2), entry * (1e-2 if n > p else 1e-1))
    low_l2 = xp.fmin(trace, 100 * least_trace) / rows
    mixed = xp.minimum(low_l1, divide(low_l2 * 1e-1, 1 - ratio, np.inf))
    low = xp.where(ratio > 0, mixed, low_l2 * 1e-3)
    usable = (low > 0) & (high < np.inf)  # Constant X or y leaves nothing to tune.
    high, low = xp.where(usable, high, 1), xp.where(usable, low, 1e-4)
    return _geometric(high, low, 50 if objective.has_l1 else 30)


def _null_fit(objective: Objective, data: Data) -> NullFit:
    (n, p), (objective, data) = data.X.shape, _padding.problem(objective, data)
    split, free = Split.whole(len(data.y)), None
    folds = prepare(objective, data, split, with_gram=False)[0]
    if objective.has_l1 and objective.unpenalised:
        # The model with no penalised column still has the others.
        objective = evolve(objective, factored=False)
        huge = as_float(np.full((1, 1), 1e25))
        free = _certified.solve(objective, data, split, Strengths(huge, 0 * huge))
    weights, *by_column, curvature, largest = readable(
        _by_target(Problem.of(objective, data.X, data.y, folds), free)
    )
    inverse, l1, l2, pull = (values[..., :p] for values in by_column)
    return NullFit(weights[:n], inverse, l1, l2, pull, curvature, largest)


@compiled
def _by_target(problem: Problem, free: Solutions | None) -> NullFit:
    scale, targets = loop.take(problem.folds.scale, 0), problem.y.reshape(len(problem.y), -1).T

    def one_target(number: Array) -> tuple[Array | None, ...]:
        single = evolve(problem, y=targets[number])
        start = null_model(single)
        point, largest = start.point, None
        if free is not None:
            outputs = number + jnp.arange(single.unknowns[0])
            slopes, level = free.slopes[0, 0, outputs], free.level[0, 0, outputs]
            level += (slopes * scale.centre[None]).sum(axis=1)
            point = single.evaluate(jnp.c_[divide(slopes, scale.inverse[None]), level][None, None])
        gradient = point.gradient[0, 0, :, :-1]
        if problem.norm is not None:
            largest = problem.norm.max_strength(divide(gradient, scale.l1[None]).T)
        return jnp.abs(gradient).max(axis=0), start.curvature[0, 0], largest

    by_target = lax.map(one_target, jnp.arange(len(targets)))
    return NullFit(problem.folds.weights[0], scale.inverse, scale.l1, scale.l2, *by_target)


def _scales(null: NullFit, y: AnyArray) -> _Scales:
    n, p = len(y), len(null.l2)
    variances, entries = (
        xp.where(null.inverse > 0, divide(1, null.l2), 0),
        divide(null.pull, null.l1[None]),
    )
    # The n columns in the largest units are enough to fit every row, which leaves the rest no part.
    leading = null.l2 <= (xp.partition(null.l2, n)[n] if p > n else np.inf)
    # A constant target is correlated with nothing but rounding.
    varies = ((y != y[null.weights.argmax()][None]) & (null.weights > 0)[:, None]).any(axis=0)
    strong = (null.pull >= _STRONG * null.pull.max(axis=1, keepdims=True)) & (entries > 0)
    strong &= ((variances > 0) & leading)[None] & varies[:, None]
    least = xp.where(strong, variances[None], np.inf).min(axis=1)
    return _Scales(
        # The margin keeps rounding from letting one coefficient in.
        (entries if null.largest is None else null.largest).max() * (1 + 1e-6),
        null.curvature.mean() * variances.sum(),
        xp.where(strong, entries, np.inf).min(),
        (null.curvature * least).min() * p,
        effective_rows(null.weights),
    )
