"""The lasso and elastic net on tall dense X, from each fold's Gram matrix."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxml._core import blocks, loop
from jaxml._core.arrays import divide, readable
from jaxml._core.data import Data
from jaxml._core.moments import Moments, fold_moments
from jaxml._core.pytree import frozen
from jaxml._core.split import Split
from jaxml.linear._objective import (
    Objective,
    Scaling,
    Strengths,
    normal_equations,
    scaling,
    uncentred,
    weigh,
)
from jaxml.linear._solutions import Solutions, status_of, unscale
from jaxml.optimize._active_set import finish
from jaxml.optimize._admm import admm
from jaxml.optimize._optimality import Limits
from jaxml.optimize._quadratic import Outcome, Quadratic

_CHUNK = 20  # Neighbouring strengths solved together, from the solution of those before them.


@frozen
class _Fold:
    scale: Scaling
    gram: Array  # (p, p)
    products: Array  # (targets, p)
    variance: Array  # (targets,)
    level: Array  # (targets,)

    def quadratic(self, target: Array, strengths: Strengths) -> Quadratic:
        gradient = -self.products[target][None]
        l1 = weigh(strengths.l1[:, None], self.scale.l1[None])
        l2 = weigh(strengths.l2[:, None], self.scale.l2[None])
        error = self.variance[target][None]
        return Quadratic(self.gram, jnp.zeros_like(gradient), gradient, error, l1, l2)


def solve(objective: Objective, data: Data, split: Split, strengths: Strengths) -> Solutions:
    """`strengths` is (targets, candidates), strongest first."""
    limits = objective.limits
    folds, outcome = _by_admm(objective, data, split, strengths)
    unfinished = (readable(outcome.residual) > limits.tol).any()
    outcome = readable(loop.when(unfinished, partial(_finish, folds, strengths, limits), outcome))
    level = readable(folds.level)[:, None]
    slopes, level = unscale(outcome.u.swapaxes(1, 2), level, folds.scale)
    residual = outcome.residual.max(axis=1)
    status = status_of(residual, limits.tol)
    return Solutions(slopes, level, status, residual, outcome.iterations.max(axis=1))


def depth(problem: Quadratic, null_gradient: Array) -> Array:
    """The middle candidate's strength over the least at which every coefficient is zero."""
    l1 = problem.l1[len(problem.l1) // 2]
    return divide(1, divide(jnp.abs(null_gradient), l1).max())


@jax.jit
def _by_admm(
    objective: Objective, data: Data, split: Split, strengths: Strengths
) -> tuple[_Fold, Outcome]:
    n, p = data.X.shape
    targets, count = strengths.l1.shape
    size = blocks.even(count, _CHUNK)

    def one_fold(moments: Moments) -> tuple[_Fold, Outcome]:
        scale, rest = scaling(objective, moments, data.X.gain), uncentred(objective, moments)
        variance = (divide(moments.squares, moments.total) + rest**2)[p:]
        gram, products = normal_equations(objective, moments, scale)
        fold = _Fold(scale, gram, products, variance, (moments.mean - rest)[p:])

        def one_target(items: tuple[Array, Strengths]) -> Outcome:
            def one_chunk(start: Array, chunk: Strengths) -> tuple[Array, Outcome]:
                problem = fold.quadratic(items[0], chunk)
                start = jnp.broadcast_to(start, (size, p))
                outcome = admm(
                    problem, start, depth(problem, problem.gradient[0]), objective.limits
                )
                return outcome.u[-1], outcome

            chunks = loop.in_chunks(items[1], size)
            return loop.unchunk(lax.scan(one_chunk, jnp.zeros_like(gram[0]), chunks)[1], count)

        return fold, loop.over(one_target, (jnp.arange(targets), strengths))

    weights = objective.row_weights(data, split)
    return loop.over(one_fold, fold_moments(data.X, data.y.reshape(n, -1), weights, split, "gram"))


@jax.jit
def _finish(folds: _Fold, strengths: Strengths, limits: Limits, outcome: Outcome) -> Outcome:
    def one_fold(items: tuple[_Fold, Outcome]) -> Outcome:
        each = jnp.arange(len(strengths.l1)), strengths, items[1]
        return loop.over(lambda t: finish(items[0].quadratic(t[0], t[1]), t[2], limits), each)

    return loop.over(one_fold, (folds, outcome))
