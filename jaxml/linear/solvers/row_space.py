"""L2 penalties on wide dense X.

The penalised coefficients lie in the span of the n training rows, so each fold is the same problem
on n rotated columns, beside any columns that are not penalised.
"""

import dataclasses
import math
from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml import losses
from jaxml._inputs.data import Data
from jaxml._operators.design import Dense, Design
from jaxml._operators.split import Split
from jaxml._runtime import AnyArray, compiled, divide, epsilon, float_dtype, loop
from jaxml._runtime.linalg import einsum, matmul
from jaxml._runtime.pytree import evolve, frozen
from jaxml.extend import Footprint
from jaxml.linear._factors import Factors
from jaxml.linear._objective import Objective, Start, Strengths
from jaxml.linear._problem import Folded, prepare
from jaxml.linear._solutions import Solutions
from jaxml.linear.solvers.protocol import LARGEST_GRAM, Solve, sizes

_MOST_APART = 1 << 22  # Values of X. Each thread holds a scaled copy.


@frozen
class _Rotation:
    X: Dense  # (n, r) the centred columns of the small problem
    mix: Array  # (n, n) from its first n slopes to a weight for each of `rows`
    rows: Array  # (n, p) in which the penalty is uniform
    units: Array  # (p,) from slopes on those to the design's
    free: tuple[Array, Array]  # the columns that the other slopes belong to, and their scales
    evenness: Array  # the least length of the columns that span the rows, over the greatest

    def widen(self, slopes: Array) -> Array:
        """The design's slopes (k, p) from those of the small problem (k, r)."""
        n, (columns, sizes) = len(self.mix), self.free
        wide = matmul(einsum("kr,nr->kn", slopes[:, :n], self.mix), self.rows) * self.units[None]
        return wide.at[:, columns].add(slopes[:, n:] * sizes[None]) if len(columns) else wide


def free_columns(objective: Objective) -> int:
    """Without an intercept, a constant column is one more: its standard deviation is zero."""
    return (objective.unpenalised or 0) + (objective.standardize and not objective.intercept)


@dataclasses.dataclass(frozen=True)
class RowSpace:
    """The reduction of Hastie and Tibshirani (2004)."""

    solve_tall: Solve

    def accepts(self, objective: Objective, X: Design) -> bool:
        rotated = X.shape[0] + free_columns(objective)
        plain = not (objective.has_l1 or X.sparse or X.sharded or objective.unpenalised is None)
        return plain and rotated <= LARGEST_GRAM and X.shape[1] > max(rotated, 256)

    def footprint(self, objective: Objective, data: Data) -> Footprint:
        n, p, outputs = sizes(objective, data)
        factored = objective.factored and objective.loss == losses.squared
        fold = 3 * n + 2 * n * (p + outputs) * objective.factored
        return Footprint(fold, 4 * (p + outputs if factored else p * outputs))

    def solve_path(
        self, objective: Objective, data: Data, split: Split, strengths: Strengths
    ) -> Solutions:
        def one_fold(by_fold: tuple[Folded, Array]) -> Solutions:
            fold, weights = by_fold
            small, rotated, rotation = _reduce(objective, data, fold, weights)
            solutions = self.solve_tall(small, rotated, Split.whole(len(data.y)), strengths)
            return _unrotate(loop.take(solutions, 0), rotation, fold.scale.centre)

        apart = math.prod(data.X.shape) <= _MOST_APART
        return loop.each(one_fold, _folds(objective, data, split), apart=apart)


def reduced(objective: Objective, data: Data) -> tuple[Objective, Data]:
    """The small problem that gives every row of positive weight the same scores."""
    whole = loop.take(_folds(objective, data, Split.whole(len(data.y))), 0)
    return _reduce(objective, data, *whole)[:2]


def _folds(objective: Objective, data: Data, split: Split) -> tuple[Folded, Array]:
    folds, _ = prepare(objective, data, split, with_gram=False)
    return folds, objective.training_weights(data, split)


def _reduce(
    objective: Objective, data: Data, fold: Folded, weights: Array
) -> tuple[Objective, Data, _Rotation]:
    n, free = data.X.shape[0], free_columns(objective)
    small = evolve(
        objective,
        penalty_factor=np.r_[np.ones(n), np.zeros(free)].astype(float_dtype()),
        class_weight=None,
        balanced=False,
        standardize=False,
        unpenalised=free,
        common_scale=True,
    )
    rotate = partial(_rotate, objective, data.X, fold, weights)
    rotation, doubtful = rotate(by_qr=False)
    if objective.limits.final:
        rotation = loop.when(doubtful, lambda _: rotate(by_qr=True)[0], rotation)
    small = evolve(small, limits=evolve(small.limits, noise=small.limits.noise * rotation.evenness))
    if objective.start is not None:
        small = evolve(small, start=_rotated(objective.start, rotation, fold.scale.centre))
    return small, evolve(data, X=rotation.X, weights=weights), rotation


@compiled
def _rotate(
    objective: Objective, X: Dense, fold: Folded, weights: Array, *, by_qr: bool
) -> tuple[_Rotation, AnyArray]:
    """The rotation, and whether the quick way to it has lost too much to rounding."""
    scale, training = fold.scale, weights > 0
    centred = jnp.where(training[:, None], X.columns() - scale.centre[None], 0)
    units = divide(scale.inverse, jnp.sqrt(scale.l2))  # In these, the penalty is uniform.
    Z = centred * units[None]
    if by_qr:
        # Householder reflections stay accurate for columns of any size if the largest go first.
        squares = jnp.sum(Z**2, axis=0)
        order = jnp.argsort(-squares)
        spanning = squares[order[: len(Z)]]
        evenness = jnp.sqrt(spanning.min(where=spanning > 0, initial=jnp.inf) / spanning[0])
        evenness = jnp.fmin(evenness, 1)
        Q, R = jnp.linalg.qr(Z[:, order].T)
        columns, mix, rows = R.T, jnp.eye(len(R), dtype=R.dtype), Q[jnp.argsort(order)].T
        doubtful = False
    else:
        values, vectors = jnp.linalg.eigh(einsum("ip,jp->ij", Z, Z))
        kept = jnp.arange(len(Z))[::-1] < training.sum() - int(objective.intercept)
        lengths = jnp.sqrt(jnp.where(kept, values, 0))[None]
        columns, mix, rows = vectors * lengths, divide(vectors, lengths), Z
        least = jnp.where(kept, values, jnp.inf).min()
        doubtful = ~(epsilon() * values[-1] < 100 * objective.limits.tol * least)
        evenness = jnp.ones_like(least)
        if not objective.limits.final:  # The small problem then fails, and float64 takes over.
            columns = jnp.where(doubtful, jnp.nan, columns)
    free, size = jnp.zeros(0, jnp.int32), units[:0]
    if count := free_columns(objective):
        free = lax.top_k(-scale.l2, count)[1]
        size = jnp.where(scale.l2[free] == 0, scale.inverse[free] * jnp.abs(columns).max(), 0)
        columns = jnp.hstack([columns, centred[:, free] * size[None]])
    return _Rotation(Dense.of(columns), mix, rows, units, (free, size), evenness), doubtful


@compiled
def _rotated(start: Start, rotation: _Rotation, centre: Array) -> Start:
    """The part of it that lies in the span of the rows."""
    (columns, sizes), uniform = rotation.free, divide(start.slopes, rotation.units[None])
    spanned = matmul(einsum("kp,np->kn", uniform, rotation.rows), rotation.mix)
    slopes = jnp.hstack([spanned, divide(start.slopes[:, columns], sizes[None])])
    return Start(slopes, start.level + matmul(start.slopes, centre))


@compiled
def _unrotate(small: Solutions, rotation: _Rotation, centre: Array) -> Solutions:
    slopes = small.slopes
    if isinstance(slopes, Factors):
        # The small problem's columns were centred already, so its own centre is zero.
        basis = rotation.widen(slopes.basis.T).T
        return evolve(small, slopes=evolve(slopes, basis=basis, centre=centre))
    slopes = rotation.widen(slopes.reshape(-1, slopes.shape[2])).reshape(*slopes.shape[:2], -1)
    return evolve(small, slopes=slopes, level=small.level - einsum("ckp,p->ck", slopes, centre))
