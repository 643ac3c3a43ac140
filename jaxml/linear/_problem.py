"""A linear model with any smooth loss, as a function of its coefficients in solver coordinates.

Unknowns are u (folds, candidates, outputs, p + 1), with the intercept last.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml._inputs.data import Data
from jaxml._operators.design import Block, Design
from jaxml._operators.moments import Form, fold_moments
from jaxml._operators.split import Split
from jaxml._runtime import AnyArray, blocks, compiled, loop, on_device, readable, xp
from jaxml._runtime.linalg import add_diagonal, einsum
from jaxml._runtime.primitives import totals
from jaxml._runtime.pytree import evolve, frozen, static
from jaxml.linear._numerics.canonical import ABSENT
from jaxml.linear._numerics.lbfgs import PenaltyTerms, Point, Progress
from jaxml.linear._objective import Objective, Scaling, Strengths, normal_equations, scaling, weigh
from jaxml.losses import Loss

Result = TypeVar("Result")


def pad(array: AnyArray, value: float = 0) -> AnyArray:
    """One more entry on the last axis, for the intercept."""
    return xp.concatenate([array, xp.full_like(array[..., :1], value)], axis=-1)


@frozen
class Folded:
    """The parts of a problem that differ between folds, each with a leading axis of folds."""

    weights: Array  # (n,) adding up to one
    scale: Scaling
    lacking: Array  # (classes,) those that the training rows do not have
    number: AnyArray  # ()

    @property
    def absent(self) -> Array:
        """(outputs,) the scores that are left out of the solve."""
        return self.lacking if self.lacking.shape[-1] > 2 else self.lacking[..., :1] & False


@frozen
class Problem:
    X: Design
    y: Array  # (n,)
    folds: Folded
    loss: Loss
    has_l1: bool = static()
    intercept: bool = static()
    norm: Any = None  # `Objective.penalty`

    @classmethod
    def of(cls, objective: Objective, X: Design, y: Array, folds: Folded) -> "Problem":
        return cls(
            X, y, folds, objective.loss, objective.has_l1, objective.intercept, objective.penalty
        )

    @property
    def unknowns(self) -> tuple[int, int]:
        classes = self.folds.lacking.shape[-1]
        return classes if classes > 2 else 1, self.X.shape[1] + 1

    def with_fold(self, fold: Folded) -> "Problem":
        """The problem of one fold alone."""
        folds = jax.tree.map(lambda leaf: leaf[None], evolve(fold, number=0 * fold.number))
        return evolve(self, X=self.X.of_fold(fold.number), folds=folds)

    def on_columns(self, index: Array) -> "Problem":
        scale = loop.take(self.folds.scale, np.s_[:, index])
        return evolve(self, X=self.X.subset(index), folds=evolve(self.folds, scale=scale))

    def penalty(self, strengths: Strengths) -> PenaltyTerms:
        def at(strength: Array, unit: Array) -> Array:
            return weigh(strength[None, :, None, None], pad(unit)[:, None, None, :])

        l1 = at(strengths.l1, self.folds.scale.l1) if self.has_l1 else None
        return PenaltyTerms(l1, at(strengths.l2, self.folds.scale.l2), strengths.l2[None, :])

    def by_row(self, function: Callable[[Array, Array], Result], scores: Array, y: Array) -> Result:
        """`function` of each example, for scores (..., outputs, rows). Rows stay the last axis."""
        mapped = jax.vmap(function, in_axes=(1, 0), out_axes=-1)
        for _ in range(scores.ndim - 2):
            mapped = jax.vmap(mapped, in_axes=(0, None))
        return mapped(scores, y if self.loss.task == "multiclass" else y.astype(scores.dtype))

    def scorer(self, u: Array) -> Callable[[Block], Array]:
        """From a block of rows to its scores (folds, candidates, outputs, rows)."""
        scale = self.folds.scale
        slopes = u[..., :-1] * scale.inverse[:, None, None]
        level = u[..., -1] - einsum("fckp,fp->fck", slopes, scale.centre)
        level = jnp.where(self.folds.absent[:, None], ABSENT, level)
        return lambda block: block.times(slopes) + level[..., None]

    def evaluate(self, u: Array) -> Point:
        scores, scale = self.scorer(u), self.folds.scale

        def add(totals: tuple[Array, ...], block: Block) -> tuple[Array, ...]:
            weights = block.weights(self.folds.weights)[:, None]
            loss, slope = self.by_row(
                jax.value_and_grad(self.loss.example), scores(block), block.take(self.y)
            )
            # Selecting, not multiplying: a held-out row may have overflowed.
            loss = jnp.where(weights > 0, weights * loss, 0)
            weights = weights[:, :, None]
            pull = weights * jnp.where((weights > 0) | jnp.isfinite(slope), slope, 0)
            squares = jnp.where(weights > 0, weights * slope**2, 0)
            parts = loss.sum(-1), squares.sum(-1), pull.sum(-1), block.combine(pull)
            return tuple(map(jnp.add, totals, parts))

        zeros = jnp.zeros_like(u[..., 0])
        start: tuple[Array, ...] = zeros[..., 0], zeros, zeros, jnp.zeros_like(u[..., :-1])
        loss, squares, total, products = self.X.reduce(add, start, zeros.size)
        total = total[..., None]
        slopes = (products - total * scale.centre[:, None, None]) * scale.inverse[:, None, None]
        gradient = jnp.concatenate([slopes, total * float(self.intercept)], axis=-1)
        return Point(u, loss, gradient, jnp.sqrt(squares.mean(axis=-1)))

    def hessian(self, u: Array, *, averaged: bool, damping: Array | None = None) -> Array:
        """For a single fold, at u (outputs, p + 1): the Hessian (outputs, p + 1, outputs, p + 1),
        or the mean (1, p + 1, 1, p + 1) of its diagonal blocks. Each row's second derivative
        gains `damping` times the square of its first."""
        scores, scale = self.scorer(u[None, None]), self.folds.scale
        outputs, size = self.unknowns

        def add(total: Array, block: Block) -> Array:
            weights = block.weights(self.folds.weights)[None]
            example = scores(block)[0, 0], block.take(self.y)
            second = self.by_row(jax.hessian(self.loss.example), *example)
            if damping is not None:
                slope = self.by_row(jax.grad(self.loss.example), *example)
                second += damping * slope[:, None] * slope[None]
            second = jnp.where(weights > 0, weights * second, 0)
            if averaged:
                second = jnp.trace(second)[None, None] / outputs
            rows = pad((block.values - scale.centre) * scale.inverse, self.intercept)
            return total + einsum("klbi,bj->kilj", second[..., None] * rows[None, None], rows)

        shape = (1 if averaged else outputs, size)
        width = outputs**2 + shape[0] ** 2 * size
        return self.X.reduce_dense(
            add, jnp.zeros(shape * 2, u.dtype), blocks.rows(len(self.y), width)
        )

    def held(self) -> Array:
        """(folds, p + 1): 1 for the coordinates that no score depends on."""
        dead = pad(self.folds.scale.inverse == 0, not self.intercept)
        return dead.astype(self.folds.weights.dtype)


evaluate = compiled(Problem.evaluate)


@loop.staged
def prepare(
    objective: Objective, data: Data, split: Split, *, with_gram: bool
) -> tuple[Folded, Array | None]:
    """The folds, and if asked their Gram matrices (folds, p + 1, p + 1)."""
    form: Form = "gram" if with_gram else "diagonal"
    moments = fold_moments(data.X, None, objective.row_weights(data, split), split, form)
    scale = scaling(objective, moments, data.X.gain)
    gram = None
    if with_gram:
        gram = xp.pad(normal_equations(objective, moments, scale)[0], [(0, 0), (0, 1), (0, 1)])
        gram = add_diagonal(gram, pad(xp.zeros_like(scale.l2), 1))
    return on_device((folded(data, objective.training_weights(data, split), scale), gram))


def folded(data: Data, weights: AnyArray, scale: Scaling) -> Folded:
    lacking = xp.zeros((len(weights), 1), bool)
    if data.classes is not None:
        lacking = totals(data.y, weights, len(data.classes)) == 0
        # With one class left there is nothing to solve.
        weights = xp.where((~lacking).sum(axis=1, keepdims=True) > 1, weights, 0)
    return Folded(weights, scale, lacking, np.arange(len(weights), dtype=np.int32))


class NullFit(NamedTuple):
    """The model with no penalised column, on all rows. An automatic path is spanned from it."""

    weights: AnyArray  # (n,)
    inverse: AnyArray  # (p,) as in `Scaling`, like the next two
    l1: AnyArray
    l2: AnyArray
    pull: AnyArray  # (targets, p) the size of the gradient, or its greatest over the classes
    curvature: AnyArray  # (targets,)
    largest: AnyArray | None  # (targets,) `max_strength`, for a penalty of the user's


@loop.staged
def null_model(problem: Problem) -> Progress:
    """The best fit with no columns, as a batch of one candidate."""
    folds, y = readable((problem.folds, problem.y))
    (outputs, size), link = problem.unknowns, problem.loss.link
    if not problem.intercept or (link is None and outputs > 1):
        level = xp.zeros(folds.absent.shape, folds.weights.dtype)
    elif link is None:
        level = readable(_best_constants(problem))
    else:
        values = y[None] == np.arange(outputs, dtype=y.dtype)[:, None] if outputs > 1 else y[None]
        mean = einsum("fn,kn->fk", folds.weights, values.astype(folds.weights.dtype))
        level = xp.nan_to_num(link(mean), nan=0, posinf=30, neginf=-30)
    level = xp.where(folds.absent | ~folds.weights.any(axis=1, keepdims=True), 0, level)
    u = xp.where(np.arange(size)[None, None, None] == size - 1, level[:, None, :, None], 0)
    point = readable(evaluate(problem, u))
    curvature = point.rough_curvature()
    unknown = xp.where(xp.isfinite(point.loss), xp.full_like(curvature, np.inf), np.nan)
    return Progress(point, curvature, unknown, xp.zeros(unknown.shape, np.int32))


@compiled
def _best_constants(problem: Problem) -> Array:
    return jax.vmap(partial(_best_constant, problem))(problem.folds.weights)


def _best_constant(problem: Problem, weights: Array) -> Array:
    """By bisection on the derivative. It is only a start, so a few digits are enough."""
    y = problem.y

    def bisect(state: tuple[Array, ...]) -> tuple[Array, ...]:
        level, low, high, _, steps = state
        slopes = problem.by_row(jax.grad(problem.loss.example), jnp.full((1, len(y)), level), y)[0]
        slopes = jnp.where(weights > 0, weights * slopes, 0)
        rising = jnp.where(jnp.isnan(slopes.sum()), level > 0, slopes.sum() > 0)
        low, high = jnp.where(rising, low, level), jnp.where(rising, level, high)
        further = level + jnp.where(rising, -1, 1) * (3 * jnp.abs(level) + 1)
        following = jnp.where(jnp.isfinite(high - low), (low + high) / 2, further)
        close = jnp.abs(slopes.sum()) < 1e-3 * jnp.abs(slopes).sum()
        close |= ~slopes.any()
        return jnp.where(close, level, following), low, high, close, steps + 1

    def going(state: tuple[Array, ...]) -> Array:
        *_, close, steps = state
        return ~close & (steps < 60)

    zero = jnp.zeros((), weights.dtype)
    start: tuple[Array, ...] = zero, zero - jnp.inf, zero + jnp.inf, jnp.array(False), jnp.int32(0)
    return lax.while_loop(going, bisect, start)[0][None]
