"""A linear model with any smooth loss, as a function of its coefficients in solver coordinates.

Unknowns are u (folds, candidates, outputs, p + 1), with the intercept last.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxml._core import loop
from jaxml._core.arrays import divide
from jaxml._core.data import Data
from jaxml._core.design import Block, Dense, Design
from jaxml._core.linalg import add_diagonal, einsum
from jaxml._core.moments import fold_moments
from jaxml._core.pytree import evolve, frozen, static
from jaxml._core.split import Split
from jaxml.linear._objective import (
    Objective,
    Scaling,
    Strengths,
    class_totals,
    normal_equations,
    scaling,
    weigh,
)
from jaxml.losses import Loss
from jaxml.optimize._lbfgs import Penalty, Point, Progress

_ABSENT = -1e4  # The score of a class that a fold's training rows lack, while solving.


def pad(array: Array, value: float = 0) -> Array:
    """One more entry on the last axis, for the intercept."""
    return jnp.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, 1)], constant_values=value)


@frozen
class Folded:
    """The parts of a problem that differ between folds, each with a leading axis of folds."""

    weights: Array  # (n,) adding up to one
    scale: Scaling
    lacking: Array  # (classes,) those that the training rows do not have

    @property
    def absent(self) -> Array:
        """(outputs,) the scores that are left out of the solve."""
        return self.lacking if self.lacking.shape[-1] > 2 else self.lacking[..., :1] & False


@frozen
class Problem:
    X: Design
    y: Array  # (n,)
    folds: Folded
    loss: Loss = static()
    has_l1: bool = static()
    intercept: bool = static()

    @classmethod
    def of(cls, objective: Objective, X: Design, y: Array, folds: Folded) -> "Problem":
        return cls(X, y, folds, objective.loss, objective.has_l1, objective.intercept)

    @property
    def unknowns(self) -> tuple[int, int]:
        classes = self.folds.lacking.shape[-1]
        return classes if classes > 2 else 1, self.X.shape[1] + 1

    def with_fold(self, fold: Folded) -> "Problem":
        """The problem of one fold alone."""
        return evolve(self, folds=jax.tree.map(lambda leaf: leaf[None], fold))

    def on_columns(self, index: Array) -> "Problem":
        scale = jax.tree.map(lambda leaf: leaf[:, index], self.folds.scale)
        return evolve(
            self, X=Dense.of(self.X.columns(index)), folds=evolve(self.folds, scale=scale)
        )

    def penalty(self, strengths: Strengths) -> Penalty:
        def at(strength: Array, unit: Array) -> Array:
            return weigh(strength[None, :, None, None], pad(unit)[:, None, None, :])

        l1 = at(strengths.l1, self.folds.scale.l1) if self.has_l1 else None
        return Penalty(l1, at(strengths.l2, self.folds.scale.l2), strengths.l2[None, :])

    def example(self, scores: Array, y: Array) -> Array:
        """The loss of one example's scores (outputs,)."""
        value = self.loss(scores if self.loss.task == "multiclass" else scores[0], y)
        if jnp.size(value) != 1:
            raise ValueError(f"The loss must give one number for one example, not {value.shape}.")
        return jnp.reshape(value, ()).astype(scores.dtype)

    def by_row(self, function: Callable[[Array, Array], Any], scores: Array, y: Array) -> Any:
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
        level = jnp.where(self.folds.absent[:, None], _ABSENT, level)
        return lambda block: block.times(slopes) + level[..., None]

    def evaluate(self, u: Array) -> Point:
        scores, scale = self.scorer(u), self.folds.scale

        def add(totals: tuple[Array, ...], block: Block) -> tuple[Array, ...]:
            weights = block.weights(self.folds.weights)[:, None]
            loss, slope = self.by_row(
                jax.value_and_grad(self.example), scores(block), block.take(self.y)
            )
            # Selecting, not multiplying: a held-out row may have overflowed.
            loss = jnp.where(weights > 0, weights * loss, 0)
            weights = weights[:, :, None]
            pull = jnp.where(weights > 0, weights * slope, 0)
            squares = pull * pull * divide(1, weights)
            parts = loss.sum(-1), squares.sum(-1), pull.sum(-1), block.combine(pull)
            return tuple(map(jnp.add, totals, parts))

        zeros = jnp.zeros_like(u[..., 0])
        start = zeros[..., 0], zeros, zeros, jnp.zeros_like(u[..., :-1])
        loss, squares, total, products = self.X.reduce(add, start, zeros.size)
        total = total[..., None]
        slopes = (products - total * scale.centre[:, None, None]) * scale.inverse[:, None, None]
        gradient = jnp.concatenate([slopes, total * float(self.intercept)], axis=-1)
        return Point(u, loss, gradient, jnp.sqrt(squares.mean(axis=-1)))

    def hessian(self, u: Array, *, averaged: bool) -> Array:
        """For a single fold, at u (outputs, p + 1): the Hessian (outputs, p + 1, outputs, p + 1),
        or the mean (1, p + 1, 1, p + 1) of its diagonal blocks."""
        scores, scale = self.scorer(u[None, None]), self.folds.scale
        outputs, size = self.unknowns

        def add(total: Array, block: Block) -> Array:
            weights = block.weights(self.folds.weights)[None]
            second = self.by_row(jax.hessian(self.example), scores(block)[0, 0], block.take(self.y))
            second = jnp.where(weights > 0, weights * second, 0)
            if averaged:
                second = jnp.trace(second)[None, None] / outputs
            rows = pad((block.values - scale.centre) * scale.inverse, self.intercept)
            return total + einsum("klbi,bj->kilj", second[..., None] * rows[None, None], rows)

        shape = (1 if averaged else outputs, size)
        width = outputs**2 + shape[0] ** 2 * size
        return self.X.reduce(add, jnp.zeros(shape * 2, u.dtype), width)

    def held(self) -> Array:
        """(folds, p + 1): 1 for the coordinates that no score depends on."""
        return pad(self.folds.scale.inverse == 0, not self.intercept).astype(
            self.folds.weights.dtype
        )


@partial(jax.jit, static_argnames="with_gram")
def prepare(
    objective: Objective, data: Data, split: Split, with_gram: bool
) -> tuple[Folded, Array | None]:
    """The folds, and if asked their Gram matrices (folds, p + 1, p + 1)."""
    form: Any = "gram" if with_gram else "diagonal"
    moments = fold_moments(data.X, None, objective.row_weights(data, split), split, form)
    scale = jax.vmap(scaling, (None, 0, None))(objective, moments, data.X.gain)
    weights = objective.training_weights(data, split)
    lacking = jnp.zeros((len(weights), 1), bool)
    if data.classes is not None:
        lacking = class_totals(weights, data) == 0
        # With one class left there is nothing to solve.
        weights = jnp.where((~lacking).sum(axis=1, keepdims=True) > 1, weights, 0)
    folds = Folded(weights, scale, lacking)
    if not with_gram:
        return folds, None

    def gram(items: Any) -> Array:
        padded = jnp.pad(normal_equations(objective, *items)[0], (0, 1))
        return add_diagonal(padded, pad(jnp.zeros(len(padded) - 1), 1))

    return folds, loop.over(gram, (moments, scale))


@jax.jit
def null_model(problem: Problem) -> Progress:
    """The best fit with no columns, as a batch of one candidate."""
    outputs, size = problem.unknowns
    weights = problem.folds.weights
    level = jax.vmap(partial(_best_constant, problem))(weights)
    level = jnp.where(problem.folds.absent | (weights.sum(axis=1, keepdims=True) == 0), 0, level)
    u = jnp.zeros((len(weights), 1, outputs, size), weights.dtype).at[:, 0, :, -1].set(level)

    def second(scores: Array, y: Array) -> Array:
        return jnp.trace(jax.hessian(problem.example)(scores, y)) / outputs

    scores = jnp.where(problem.folds.absent, _ABSENT, level)[:, :, None]
    seconds = problem.by_row(second, jnp.repeat(scores, len(problem.y), axis=2), problem.y)
    curvature = jnp.where(weights > 0, weights * seconds, 0).sum(axis=1, keepdims=True)
    curvature = jnp.where(curvature > 0, curvature, 1)
    unknown = jnp.full_like(curvature, jnp.inf)
    return Progress(problem.evaluate(u), curvature, unknown, jnp.zeros(unknown.shape, jnp.int32))


def _best_constant(problem: Problem, weights: Array) -> Array:
    """(outputs,). It is only a start, so a few digits are enough."""
    outputs, loss, y = problem.unknowns[0], problem.loss, problem.y
    if problem.intercept and loss.link is not None:
        values = y[None] == jnp.arange(outputs)[:, None] if outputs > 1 else y[None]
        level = loss.link((values.astype(weights.dtype) * weights[None]).sum(axis=1))
        return jnp.nan_to_num(level, posinf=30, neginf=-30)
    if not problem.intercept or outputs > 1:
        return jnp.zeros(outputs, weights.dtype)

    def bisect(state: tuple[Array, ...]) -> tuple[Array, ...]:
        level, low, high, _, steps = state
        slopes = problem.by_row(jax.grad(problem.example), jnp.full((1, len(y)), level), y)[0]
        slopes = jnp.where(weights > 0, weights * slopes, 0)
        rising = jnp.where(jnp.isnan(slopes.sum()), level > 0, slopes.sum() > 0)
        low, high = jnp.where(rising, low, level), jnp.where(rising, level, high)
        further = level + jnp.where(rising, -1, 1) * (3 * jnp.abs(level) + 1)
        following = jnp.where(jnp.isfinite(high - low), (low + high) / 2, further)
        close = jnp.abs(slopes.sum()) < 1e-3 * jnp.abs(slopes).sum()
        close |= ~slopes.any()
        return jnp.where(close, level, following), low, high, close, steps + 1

    zero = jnp.zeros((), weights.dtype)
    start = zero, zero - jnp.inf, zero + jnp.inf, jnp.array(False), jnp.int32(0)
    return lax.while_loop(lambda s: ~s[3] & (s[4] < 60), bisect, start)[0][None]
