"""The automatic path of strengths."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml._core import loop
from jaxml._core.arrays import AnyArray, as_float, divide, namespace, readable
from jaxml._core.data import Data
from jaxml._core.kernels import kernel
from jaxml._core.pytree import evolve, frozen, static
from jaxml._core.split import Split
from jaxml._model import Grid
from jaxml.linear import _certified
from jaxml.linear._objective import Objective, Strengths, effective_rows
from jaxml.linear._problem import Problem, null_model, prepare
from jaxml.linear._solutions import Solutions

_WIDER = 100.0  # How far one re-span moves an end.
_FLAT = 1e-4  # A curve whose last step gains less than this share of its value has levelled off.


@frozen
class StrengthPath:
    """One geometric path, strongest first, for each value of l1_ratio."""

    high: AnyArray  # (ratios,)
    low: AnyArray
    l1_ratio: AnyArray
    length: int = static()
    sets_ratio: bool = static()  # l1_ratio is a key of the grid

    def grid(self) -> Grid:
        xp = namespace(self)
        steps = np.linspace(0, 1, self.length, dtype=self.high.dtype)[None]
        strength = (self.high[:, None] * (self.low / self.high)[:, None] ** steps).reshape(-1)
        ratios = {"l1_ratio": xp.repeat(self.l1_ratio, self.length)} if self.sets_ratio else {}
        return ratios | {"strength": strength}

    def respan(self, losses: AnyArray) -> tuple[AnyArray, "StrengthPath"]:
        xp = namespace(self, losses)
        curves = losses.reshape(len(self.high), self.length, -1)
        best = curves.min(axis=1)

        def falling(end: AnyArray, before: AnyArray) -> AnyArray:
            return ((end <= best) & (end + _FLAT * abs(end) < before)).any(axis=1)

        with np.errstate(invalid="ignore"):
            lower = falling(curves[:, -1], curves[:, -2])
            # With an L1 term the path already starts where every coefficient is zero.
            higher = falling(curves[:, 0], curves[:, 1]) & (self.l1_ratio == 0)
        high = xp.where(higher, self.high * _WIDER, self.high)
        low = xp.where(lower, self.low / _WIDER, self.low)
        return (lower | higher).any(), evolve(self, high=high, low=low)


def strength_path(
    objective: Objective, data: Data, l1_ratio: AnyArray, given: bool
) -> StrengthPath:
    (n, p), (objective, data) = data.X.shape, lax.stop_gradient((objective, data))
    split = Split.whole(n)
    folds = prepare(objective, data, split, with_gram=False)[0]
    null = None
    if objective.has_l1 and objective.unpenalised:
        # The model with no penalised column still has the others.
        objective = evolve(objective, factored=False)
        huge = as_float(np.full((1, 1), 1e25))
        null = _certified.solve(objective, data, split, Strengths(huge, 0 * huge))
    problem = Problem.of(objective, data.X, data.y, folds)
    largest, trace, rows, ratio = readable((*_scales(problem, null), as_float(l1_ratio)))
    xp = namespace(largest, ratio)
    # An L2 penalty shrinks everything well above the Hessian's trace. Its optimum is near
    # trace / rows when signal and noise are equally strong.
    high = xp.where(ratio > 0, divide(largest, ratio), trace * xp.maximum(1, 1e3 / rows))
    low = xp.where(ratio > 0, largest * (1e-4 if n > p else 1e-2), trace / rows * 1e-3)
    low = xp.where(ratio > 0, xp.minimum(low, divide(trace / rows * 1e-1, 1 - ratio, np.inf)), low)
    usable = (low > 0) & (high < np.inf)  # Constant X or y leaves nothing to tune.
    high, low = xp.where(usable, high, 1), xp.where(usable, low, 1e-4)
    return StrengthPath(high, low, ratio, 50 if objective.has_l1 else 30, given)


@kernel
def _scales(problem: Problem, null: Solutions | None) -> tuple[Array, Array, Array]:
    """The least L1 strength that zeroes every coefficient; the trace of the null model's Hessian in
    units of the L2 penalty; and the effective number of rows."""
    scale, weights = loop.take(problem.folds.scale, 0), problem.folds.weights
    targets = problem.y.reshape(len(problem.y), -1).T

    def one_target(number: Array) -> tuple[Array, Array]:
        own = evolve(problem, y=targets[number])
        start = null_model(own)
        point = start.point
        if null is not None:
            outputs = number + jnp.arange(own.unknowns[0])
            slopes, level = null.slopes[0, 0, outputs], null.level[0, 0, outputs]
            level += (slopes * scale.centre[None]).sum(axis=1)
            point = own.evaluate(jnp.c_[divide(slopes, scale.inverse[None]), level][None, None])
        pull = jnp.abs(point.gradient[0, 0, :, :-1]).max(axis=0)
        return divide(pull, scale.l1).max(), start.curvature[0, 0]

    largest, curvature = lax.map(one_target, jnp.arange(len(targets)))
    variances = jnp.where(scale.inverse > 0, divide(1, scale.l2), 0)
    rows = effective_rows(weights)
    # The margin keeps rounding from letting one coefficient in.
    return largest.max() * (1 + 1e-6), curvature.mean() * variances.sum(), rows
