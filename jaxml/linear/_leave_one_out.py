"""Ridge's leave-one-out scores from one decomposition.

Row i's held-out residual is its residual over 1 - leverage_i. Without row i the weights add up to
1 - w_i, so both are taken at the strength times 1 - w_i.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml._inputs.data import Data
from jaxml._operators.design import Block, Design
from jaxml._operators.moments import fold_moments
from jaxml._operators.split import Split
from jaxml._runtime import AnyArray, blocks, compiled, divide, either, loop, readable, surely
from jaxml._runtime.linalg import einsum, matmul, root_noise
from jaxml._runtime.pytree import evolve
from jaxml.linear import _certified, _implicit, solvers
from jaxml.linear._numerics.spectrum import from_gram, from_root, gains_at
from jaxml.linear._objective import Objective, Scaling, Strengths, normal_equations, scaling
from jaxml.linear._problem import pad
from jaxml.linear.solvers import ridge, row_space
from jaxml.linear.solvers.row_space import RowSpace

_Inputs = tuple[Objective, Data, Array]


def exact(objective: Objective, data: Data, strengths: Array) -> Array:
    """(candidates, n, targets) for `strengths` (candidates, 1 or targets). A row of weight zero is
    left to the caller."""
    solve = either(_exact, _differentiable)
    return solve(evolve(objective, factored=False), data, strengths)


def _exact(objective: Objective, data: Data, strengths: Array) -> Array:
    return _certified.scores(_attempt, objective, data, strengths)


def _attempt(objective: Objective, data: Data, strengths: Array) -> tuple[AnyArray, AnyArray]:
    """The scores, and whether rounding may have spoilt those from the Gram matrix."""
    (n, p), weights, limits = data.X.shape, readable(data.weights), objective.limits
    y, even = data.y.reshape(n, -1), surely((weights == 0) | (weights == weights.max()))
    if n <= 2 * p and not limits.final:  # Leverages are near one.
        return np.zeros((len(strengths), *y.shape), y.dtype), np.True_
    if isinstance(solvers.choose(objective, data.X), RowSpace):
        objective, data = row_space.reduced(objective, data)
    moments = fold_moments(data.X, y, weights, Split.whole(n), "gram")
    scale = scaling(objective, moments, data.X.gain)
    level = moments.mean - objective.uncentred(moments)
    shared = data.X, y, weights / weights.sum(), loop.take(scale, 0), strengths
    intercept, even = objective.intercept, bool(even)
    careful = partial(_by_projection, *shared, limits.noise, intercept=intercept, even=even)
    if n <= 2 * p:
        return careful(), np.False_
    gram, products = loop.take(normal_equations(objective, moments, scale), 0)
    scores, error = _by_gram(*shared, gram, products, level[0, p:], intercept=intercept, even=even)
    doubtful = ~(readable(error) <= 100 * limits.tol)
    return loop.when(doubtful, lambda _: careful(), scores) if limits.final else scores, doubtful


_differentiable = jax.custom_jvp(_exact)


@_differentiable.defjvp
def _by_refits(primals: _Inputs, tangents: _Inputs) -> tuple[Array, Array]:
    """A decomposition has no derivative where its values repeat, so this does refit."""

    def refits(objective: Objective, data: Data, strengths: Array) -> Array:
        rows, penalty = jnp.arange(len(data.y)), Strengths(0 * strengths, strengths)

        def without(row: Array) -> Array:
            rest = evolve(data, weights=jnp.where(rows == row, 0, data.weights))
            fit = _implicit.solve(objective, rest, Split.whole(len(rows)), penalty)
            return einsum("ctp,p->ct", fit.slopes[0], data.X.rows(row[None])[0]) + fit.level[0]

        return lax.map(without, rows).swapaxes(0, 1)

    return _differentiable(*primals), jax.jvp(refits, primals, tangents)[1]


def _filtered(
    U: Array,
    projections: Array,
    factors: Callable[[Array], Array],
    strengths: Array,
    weights: Array,
    even: bool,
) -> tuple[Array, Array]:
    """U diag(f) projections and the diagonal of U diag(f) U', (candidates, rows, targets), where f
    is `factors` of each row's own strength."""
    if even:
        f = factors(strengths * (1 - weights.max()))
        return einsum("ctr,br->cbt", f * projections[None], U), einsum("ctr,br->cbt", f, U**2)

    def one_candidate(strength: Array) -> tuple[Array, Array]:
        f = factors(strength[None] * (1 - weights[:, None])) * U[:, None]
        return (f * projections[None]).sum(axis=2), (f * U[:, None]).sum(axis=2)

    return lax.map(one_candidate, strengths)


@compiled
def _by_gram(
    X: Design,
    y: Array,
    weights: Array,
    scale: Scaling,
    strengths: Array,
    gram: Array,
    products: Array,
    level: Array,
    *,
    intercept: bool,
    even: bool,
) -> tuple[Array, Array]:
    """The scores, and an estimate of their relative rounding error."""
    spectrum = from_gram(gram, scale.l2, strengths.max())
    gains, basis = partial(gains_at, spectrum), spectrum.basis * scale.inverse[:, None]
    projections = einsum("it,ir->tr", products, spectrum.basis)

    def visit(state: tuple[Array, Array], block: Block) -> tuple[Array, Array]:
        all_scores, least_gap = state
        shares, targets = block.take(weights), block.take(y.T).T[None]
        U = matmul(block.values - scale.centre[None], basis)
        fitted, spread = _filtered(U, projections, gains, strengths, shares, even)
        shares = shares[None, :, None]
        gap = 1 - jnp.where(shares > 0, shares * (spread + float(intercept)), 0)
        scores = targets - (targets - level[None, None] - fitted) / gap
        placed = lax.dynamic_update_slice_in_dim(all_scores, scores, block.start, 1)
        return placed, jnp.minimum(least_gap, gap.min())

    start = jnp.zeros((len(strengths), *y.shape), y.dtype), jnp.ones((), y.dtype)
    scores, gap = X.reduce_dense(visit, start, blocks.rows(len(y), max(len(gram), 256, y.shape[1])))
    error = ridge.rounding_error(spectrum, strengths, gains(strengths), gram).max()
    return scores, divide(10 * error, jnp.maximum(gap, 0), jnp.inf)


@compiled
def _by_projection(
    X: Design,
    y: Array,
    weights: Array,
    scale: Scaling,
    strengths: Array,
    noise: Array,
    *,
    intercept: bool,
    even: bool,
) -> Array:
    """Writes 1 - leverage as a sum of positive parts, since the difference cancels near 0."""
    (n, p), roots = X.shape, jnp.sqrt(weights)[:, None]
    rows = pad((X.rows(jnp.arange(n)) - scale.centre[None]) * scale.inverse[None], intercept)
    rounding = root_noise(n, p)
    spectrum, images, _ = from_root(
        jnp.where(roots > 0, roots * rows, 0), pad(scale.l2), strengths.max(), rounding, noise
    )
    U, targets = divide(images, jnp.sqrt(spectrum.data)[None]), roots * y
    projections = einsum("nt,nr->tr", targets, U)

    # What no strength can fit. For a row of high leverage, take it from the projection's own row,
    # where rounding enters squared.
    left, gap = targets - einsum("nr,tr->nt", U, projections), 1 - jnp.sum(U**2, axis=1)
    high = lax.top_k(-gap, min(n, 2 * p + 2))[1]
    identity = (high[:, None] == jnp.arange(n, dtype=high.dtype)[None]).astype(U.dtype)
    outside = identity - einsum("mr,nr->mn", U[high], U)
    outside -= einsum("mr,nr->mn", matmul(outside, U), U)
    lengths = jnp.sum(outside**2, axis=1)
    real = lengths > jnp.maximum(30 * rounding, noise) ** 2
    gap = gap.at[high].set(jnp.where(real, lengths, 0))
    left = left.at[high].set(jnp.where(real[:, None], matmul(outside, left), 0))

    def shrinkage(strength: Array) -> Array:
        # The floor gives a strength of zero its limit.
        penalty = jnp.maximum(strength, 1e-20)[..., None] * spectrum.penalty[None, None]
        return divide(penalty, spectrum.data[None, None] + penalty)

    residuals, gaps = _filtered(U, projections, shrinkage, strengths, weights, even)
    return y[None] - (left[None] + residuals) / ((gap[None, :, None] + gaps) * roots[None])
