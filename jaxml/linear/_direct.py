"""Small ridge and logistic problems, by one short solver in float64.

An eager call on CPU runs it in NumPy, so no shape compiles. Under a transformation it is the only
solver in the program, and its derivatives are one more solve with the same matrix.
"""

import itertools
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.custom_derivatives import SymbolicZero

from jaxml import losses
from jaxml._inputs.data import Data
from jaxml._operators.design import Dense
from jaxml._operators.moments import Moments
from jaxml._operators.split import Split
from jaxml._runtime import AnyArray, blocks, either, float64, float_dtype, loop, surely, xp
from jaxml._runtime.linalg import einsum, matmul
from jaxml._runtime.pytree import evolve
from jaxml._runtime.status import Code
from jaxml.linear._cancellation import MOST_LOST
from jaxml.linear._classes import mean_of_present, place_classes
from jaxml.linear._numerics import small_newton
from jaxml.linear._numerics.canonical import Family
from jaxml.linear._numerics.small_newton import Iterate, System
from jaxml.linear._objective import (
    Objective,
    Scaling,
    Strengths,
    penalty_units,
    scaling,
    with_constant_columns,
)
from jaxml.linear._problem import Folded, NullFit, folded, pad
from jaxml.linear._solutions import Solutions, rescale, status_of, unscale
from jaxml.linear.solvers.protocol import sizes, strongest_first
from jaxml.linear.solvers.row_space import free_columns

_FAMILIES: dict[Any, Family] = {
    losses.squared: "squared",
    losses.logistic: "logistic",
    losses.softmax_cross_entropy: "softmax",
}
# In nanoseconds of one core. Past these, the compiled solvers are much quicker once they are warm.
_MOST_FOR_ONE, _MOST_FOR_ALL = 5e6, 1.5e8
_FAINT = 1e-7  # A penalty this small, on columns of unit variance.
_OVERHEAD = 5e5  # What makes a step of the whole batch worth its Python.


class _Cost(NamedTuple):
    """Rough nanoseconds."""

    fold: float
    step: float  # of one problem
    cold: int  # steps from the null model
    warm: int  # steps from a neighbour on the path


def _cost(objective: Objective, data: Data) -> _Cost:
    n, p, outputs = sizes(objective, data)
    side, quadratic = min(n, p) + 1, objective.loss == losses.squared
    unknowns = objective.outputs * side
    step = unknowns**2 * (6 + unknowns / 20) + outputs * n * (30 + p / 5)
    if quadratic:
        return _Cost(n * p * (8 + side / 15), step, 2, 2)
    hessian = outputs**2 * n * side * (1 + side / 15 * (p <= n))
    return _Cost(n * p * (8 + side / 15 * (p > n)), step + hessian, 8, 3)


def has_null_fit(objective: Objective, data: Data) -> bool:
    """Whether `null_fit` serves, whatever the strengths and the L1 ratio."""
    plain = objective.penalty is None and objective.unpenalised == 0 and type(data.X) is Dense
    known = plain and objective.loss in _FAMILIES and float64.available()
    return known and (cost := _cost(objective, data)).fold + cost.step <= _MOST_FOR_ONE


def accepts(objective: Objective, data: Data, split: Split, strengths: Strengths) -> bool:
    if objective.has_l1 or objective.solver is not None or not has_null_fit(objective, data):
        return False
    (n, p), (count, by_target) = data.X.shape, strengths.l2.shape
    fold, step, cold, warm = _cost(objective, data)
    one = fold + cold * step
    study = (split.count + 1) * (one + (count - 1) * warm * step)
    quick = one <= _MOST_FOR_ONE and study <= _MOST_FOR_ALL
    return quick and by_target == 1 and not (p > n and free_columns(objective))


def _posed(
    objective: Objective, data: Data, split: Split, *, fixed: Scaling | None = None
) -> tuple[System, Folded]:
    """In coordinates of its own, or for a derivative in `fixed` ones."""
    X, y, weights = data.X.columns(), data.y, objective.training_weights(data, split)
    # About a training row, a constant stays exactly constant. The clip is for rows with no weight.
    anchor = loop.take(X, weights.argmax(axis=1))
    most = float(np.finfo(X.dtype).max) ** 0.49
    offsets = (X[None] - anchor[:, None]).clip(-most, most)
    mean = matmul(weights[:, None], offsets)
    variance = matmul(weights[:, None], (offsets - mean) ** 2)[:, 0]
    if fixed is None:
        moments = Moments(xp.ones_like(weights[:, 0]), anchor + mean[:, 0], variance, mean[:, :0])
        scale = scaling(objective, moments, data.X.gain)
    else:
        spread = variance if objective.standardize else None
        scale = evolve(fixed, l2=penalty_units(objective, spread, data.X.gain, fixed.inverse)[1])
    folds = folded(data, weights, scale)
    Z = (X[None] - scale.centre[:, None]) * scale.inverse[:, None]
    # A row with no weight matters to a derivative in its weight, and otherwise only by rounding.
    Z = xp.where(folds.weights[..., None] > 0, Z, 0 if fixed is None else Z.clip(-1e4, 1e4))
    if objective.outputs > 1:
        y = y[:, None] == np.arange(objective.outputs, dtype=y.dtype)[None]
    solved = folds.weights.any(axis=1, keepdims=True)
    system = System(
        pad(Z, objective.intercept),
        y.reshape(len(y), -1).T.astype(X.dtype),
        folds.weights,
        pad(scale.l2),
        pad(scale.inverse == 0, not objective.intercept) | ~solved,
        folds.absent,
        _FAMILIES[objective.loss],
    )
    return system, folds


def null_fit(objective: Objective, data: Data) -> NullFit:
    (n, p), targets = data.X.shape, data.y.size // len(data.y)
    shapes = (n,), (p,), (p,), (p,), (targets, p), (targets,)
    return float64.throughout(
        _null_fit, lambda: NullFit._make([*map(_zeros, shapes), None]), objective, data
    )


@loop.staged
def _null_fit(objective: Objective, data: Data) -> NullFit:
    system, folds = _posed(objective, data, Split.whole(len(data.y)))
    x, zero, scale = system.null(), np.zeros(1, system.Z.dtype), loop.take(folds.scale, 0)
    terms = system.terms(x)
    gradient = system.gradient(x, zero, terms.slope)
    pull = abs(gradient)[0, 0, :, :-1]
    pull = pull.max(axis=0, keepdims=True) if objective.outputs > 1 else pull
    curvature = system.measure(x, zero, terms, gradient).curvature[0, 0]
    return NullFit(folds.weights[0], scale.inverse, scale.l1, scale.l2, pull, curvature, None)


def _zeros(shape: tuple[int, ...], dtype: Any = None) -> np.ndarray:
    return np.zeros(shape, dtype or float_dtype())


class _Optimum(NamedTuple):
    """Each leads with (fits, candidates, outputs)."""

    slopes: AnyArray
    level: AnyArray
    duals: AnyArray  # one for each row, if X is wide


class _Ended(NamedTuple):
    status: AnyArray
    residual: AnyArray
    iterations: AnyArray
    lacking: AnyArray


def solve(objective: Objective, data: Data, split: Split, strengths: Strengths) -> Solutions:
    def in_order(strengths: Strengths) -> Solutions:
        inputs = objective, data, split, strengths.l2.reshape(-1)
        optimum, (*ended, lacking) = either(_optimise, _differentiable)(*inputs)
        solutions = Solutions(optimum.slopes, optimum.level, *ended)
        return solutions if data.classes is None else place_classes(objective, solutions, lacking)

    if objective.loss == losses.squared or len(strengths.l2) == 1:
        return in_order(strengths)
    return strongest_first(in_order, data, strengths)


def _like(objective: Objective, data: Data, split: Split, strengths: AnyArray) -> tuple[Any, ...]:
    (n, p, outputs), batch = sizes(objective, data), (split.count + 1, len(strengths))
    optimum = _Optimum(*(_zeros((*batch, outputs, *rest)) for rest in ([p], [], [n * (p > n)])))
    counts, classes = _zeros(batch, np.int32), len(data.classes or [None])
    return optimum, _Ended(counts, _zeros(batch), counts, _zeros((batch[0], classes), bool))


def _optimise(*inputs: Any) -> tuple[_Optimum, _Ended]:
    return float64.throughout(_descend, partial(_like, *inputs), *inputs)


@loop.staged
def _descend(
    objective: Objective, data: Data, split: Split, strengths: AnyArray
) -> tuple[_Optimum, _Ended]:
    system, folds = _posed(objective, data, split)
    size, p, start = len(strengths), data.X.shape[1], None
    if system.family != "squared":  # That takes one step from anywhere.
        start = objective.start and objective.start.unknowns(folds.scale)
        together = int(_OVERHEAD / (split.count + 1) / _cost(objective, data).step)
        size = blocks.even(size, blocks.tuned(min(together, 6), 16))
    end = small_newton.along(system, strengths, size, objective.limits, start)
    u, residual = end.x[..., : p + 1], end.measure.residual.max(axis=2)
    if system.family == "softmax":
        u = u - xp.where(system.absent[:, None, :, None], 0, mean_of_present(u, folds.lacking))
    steps = end.steps.max(axis=2) * int(system.family != "squared")
    optimum = _Optimum(*unscale(u[..., :-1], u[..., -1], folds.scale), end.x[..., p + 1 : -1])
    status = _status(objective, system, folds.scale, strengths, end)
    return optimum, _Ended(status, residual, steps, folds.lacking)


def _status(
    objective: Objective, system: System, scale: Scaling, strengths: AnyArray, end: Iterate
) -> AnyArray:
    (value, curvature, residual), limits = end.measure, objective.limits
    # As in `_cancellation`: what rounding the slopes like X does to the scores and the objective.
    u = end.x[..., : scale.inverse.shape[1]] * limits.noise / 4
    moved = (u**2 * (1 + (scale.centre * scale.inverse)[:, None, None] ** 2)).sum(axis=3)
    unit: AnyArray = 1
    if system.family == "squared":
        null = system.terms(system.null()).slope[:, 0]
        unit = einsum("fn,fkn->fk", system.weights, null**2)[:, None]
    spoilt = (moved > MOST_LOST**2 * unit) & (curvature * moved / 2 > MOST_LOST * value)
    spoilt = spoilt.any(axis=2)
    status = status_of(xp.where(value < np.inf, residual, np.nan).max(axis=2), limits.tol)
    stuck = (status == Code.NOT_CONVERGED.value) & (end.steps.max(axis=2) < limits.max_iter)
    # With no penalty, a classifier that is stuck has been gaining for ever.
    separable = stuck & (strengths[None] == 0) & (system.family != "squared")
    # The rounding of X may have chosen among the solutions, which only the other solvers can tell.
    least = xp.where(system.held, 1e30, system.units)[:, :-1].min(axis=1, keepdims=True)
    faint = strengths[None] * least < _FAINT
    if surely(faint.any()):
        spoilt |= faint & (
            system.is_wide or small_newton.is_nearly_singular(system, end.x, strengths)
        )
    status = xp.where(stuck | spoilt & (status == 0), np.int32(Code.ILL_CONDITIONED), status)
    return xp.where(separable, np.int32(Code.SEPARABLE), status)


_differentiable = jax.custom_jvp(_optimise)


@partial(_differentiable.defjvp, symbolic_zeros=True)
def _optimise_jvp(inputs: Any, tangents: Any) -> tuple[Any, Any]:
    optimum, ended = _differentiable(*inputs)
    moving = [None if type(t) is SymbolicZero else t for t in jax.tree.leaves(tangents)]
    tangent = float64.throughout(_tangent, lambda: _like(*inputs)[0], inputs, moving, optimum)
    still = jax.tree.map(lambda leaf: SymbolicZero(jax.typeof(leaf).to_tangent_aval()), ended)
    return (optimum, ended), (tangent, still)


def _tangent(inputs: Any, tangents: list[Any], optimum: _Optimum) -> _Optimum:
    """By the implicit function theorem. `tangents` has one or None for each leaf of `inputs`."""
    leaves, structure = jax.tree.flatten(inputs)
    places = [place for place, tangent in enumerate(tangents) if tangent is not None]
    scale = with_constant_columns(inputs[0], _posed(*inputs[:3])[1].scale, inputs[3])
    scale, p = jax.lax.stop_gradient(scale), optimum.slopes.shape[3]
    u = rescale(optimum.slopes, optimum.level, scale)
    x = xp.concatenate([u, optimum.duals, u[..., -1:]], 3) if optimum.duals.size else u

    def imbalance(*moved: AnyArray) -> tuple[AnyArray, AnyArray]:
        """The iterate and the equations, as the inputs move and the unknowns do not."""
        given = dict(zip(places, moved, strict=True))
        *problem, strengths = jax.tree.unflatten(
            structure, map(given.get, itertools.count(), leaves)
        )
        system = _posed(*problem, fixed=scale)[0]
        at = x + (system.lifted(unknowns) - lifted)
        return at, system.equations(at, strengths, system.terms(at).slope)

    system, strengths = _posed(*inputs[:3], fixed=scale)[0], inputs[3]
    images = system.images()
    lifted = system.lifted(unknowns := x[..., -images.shape[2] :])
    moved = [leaves[place] for place in places]
    rates = [tangents[place].astype(leaves[place].dtype) for place in places]
    drift, change = jax.jvp(imbalance, moved, rates)[1]
    # No further step refines this one, so it has less damping.
    diagonal = system.diagonal(images, strengths, 1e-13)
    total = drift + system.step(images, diagonal, system.terms(x).bend, change)
    return _Optimum(*unscale(total[..., :p], total[..., p], scale), total[..., p + 1 : -1])
