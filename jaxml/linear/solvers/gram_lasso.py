"""The lasso and elastic net on tall dense X, from each fold's Gram matrix."""

from functools import partial

import jax
import numpy as np

from jaxml import losses
from jaxml._inputs.data import Data
from jaxml._operators.design import Design
from jaxml._operators.moments import fold_moments
from jaxml._operators.split import Split
from jaxml._runtime import AnyArray, blocks, compiled, divide, epsilon, loop, on_device, xp
from jaxml._runtime.linalg import einsum
from jaxml._runtime.pytree import evolve
from jaxml.extend import Footprint
from jaxml.linear._numerics.admm import minimise
from jaxml.linear._numerics.certificate import curvature_floor
from jaxml.linear._numerics.limits import Limits
from jaxml.linear._numerics.quadratic import Estimate, Quadratic
from jaxml.linear._objective import Objective, Strengths, normal_equations, scaling, weigh
from jaxml.linear._solutions import Solutions, status_of, unscale
from jaxml.linear.solvers.protocol import can_form_gram, sizes, strongest_first

_APART = 96  # columns


class GramLasso:
    """ADMM (Boyd, Parikh, Chu, Peleato and Eckstein, 2011), finished by an active-set method."""

    def accepts(self, objective: Objective, X: Design) -> bool:
        return objective.has_l1 and objective.loss == losses.squared and can_form_gram(X)

    def footprint(self, objective: Objective, data: Data) -> Footprint:
        _, p, outputs = sizes(objective, data)
        return Footprint(4 * p * (p + outputs), 4 * outputs * p)

    def solve_path(
        self, objective: Objective, data: Data, split: Split, strengths: Strengths
    ) -> Solutions:
        return strongest_first(partial(_solve, objective, data, split), data, strengths)


def _chunk_size(count: int, p: int) -> int:
    """Neighbouring strengths to solve together, from the solution of those before them."""
    return blocks.even(count, max(25, 1600 // p))


@compiled
def _curvature_floor(gram: AnyArray) -> AnyArray:
    return curvature_floor(gram)[:, None]


def _minimise(problem: Quadratic, products: AnyArray, limits: Limits) -> Estimate:
    """On CPU, a large matrix stays in one core's cache if the folds do not go side by side."""
    if blocks.tuned(problem.gram.shape[1] >= _APART, False):
        return loop.each(
            lambda fold: minimise(fold[0], fold[1], limits), (problem, products), apart=True
        )
    return minimise(problem, products, limits)


@loop.staged
def _solve(objective: Objective, data: Data, split: Split, strengths: Strengths) -> Solutions:
    """`strengths` is (targets, candidates), strongest first."""
    (n, p), count, limits = data.X.shape, strengths.l1.shape[1], objective.limits
    weights = objective.row_weights(data, split)
    moments = fold_moments(data.X, data.y.reshape(n, -1), weights, split, "gram")
    scale, rest = scaling(objective, moments, data.X.gain), objective.uncentred(moments)
    gram, products = normal_equations(objective, moments, scale)
    variances = (divide(moments.squares, moments.total[:, None]) + rest**2)[:, p:]
    size, placed = _chunk_size(count, p), on_device(gram)
    floor = _curvature_floor(placed)

    def one_target(target: tuple[AnyArray, AnyArray, Strengths, AnyArray | None]) -> Estimate:
        product, variance, path, start = target
        first = xp.zeros_like(product)
        if start is not None:  # If its loss is below the null model's.
            gain = (start * (2 * product - einsum("fij,fj->fi", gram, start))).sum(
                axis=1, keepdims=True
            )
            first = xp.where(gain > 0, start, 0)
        null = xp.sqrt(variance)[:, None]

        def one_chunk(u: AnyArray, chunk: Strengths) -> tuple[AnyArray, Estimate]:
            gradient = einsum("fij,fj->fi", gram, u) - product
            error = variance + (u * (gradient - product)).sum(axis=1)
            u, gradient, error = (xp.repeat(a[:, None], size, axis=1) for a in (u, gradient, error))
            l1 = weigh(chunk.l1[None, :, None], scale.l1[:, None])
            l2 = weigh(chunk.l2[None, :, None], scale.l2[:, None])
            problem = Quadratic(placed, u, gradient, error, l1, l2, floor, null)
            estimate = _minimise(problem, product, limits)
            # Past this size, the moments' rounding is all that is left of the error.
            unresolved = epsilon() * (estimate.u**2).sum(axis=2) > 1e-4 * null**2
            estimate = evolve(estimate, residual=xp.where(unresolved, np.inf, estimate.residual))
            last = limits.abandon(estimate.u[:, -1], estimate.residual)
            return last, jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), estimate)

        chunks = loop.in_chunks(path, size)
        return loop.unchunk(loop.scan(one_chunk, first, chunks)[1], count)

    starts = objective.start and objective.start.unknowns(scale)[:, 0, :, :-1].swapaxes(0, 1)
    by_target = products.transpose(2, 0, 1), variances.T, strengths, starts
    ends = loop.each(one_target, by_target)  # (targets, candidates, fits, ...)
    slopes, level = unscale(ends.u.swapaxes(0, 2), (moments.mean - rest)[:, None, p:], scale)
    residual, iterations = ends.residual.max(axis=0).T, ends.iterations.max(axis=0).T
    return Solutions(slopes, level, status_of(residual, limits.tol), residual, iterations)
