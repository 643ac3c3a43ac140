"""Any smooth loss along a path of strengths, by L-BFGS on all folds at once.

The preconditioner starts as the Gram matrix, which costs one pass for all folds. Where that
proves slow, it is replaced by the Hessian at the current fit.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml._core import blocks, loop
from jaxml._core.arrays import AnyArray, divide, namespace, readable
from jaxml._core.linalg import add_diagonal
from jaxml._core.pytree import evolve, frozen
from jaxml.linear._newton import MOST_UNKNOWNS, newton, separated_loss
from jaxml.linear._objective import Strengths
from jaxml.linear._problem import Folded, Problem, pad
from jaxml.optimize import _spectrum
from jaxml.optimize._lbfgs import Preconditioner, Progress, lbfgs
from jaxml.optimize._optimality import Limits, epsilon

import os

_COLUMNS = int(
    os.environ.get("COLS", 32)
)  # Problems in a batch: enough for a matrix product to run at full speed.
_ROUNDS_BEFORE_NEWTON = 4


@frozen
class _Guide:
    """What one chunk of strengths hands to the next."""

    gram: Array | None
    preconditioner: Preconditioner
    slow: AnyArray


def chunk_size(folds: int, outputs: int, candidates: int) -> int:
    columns = _COLUMNS if blocks.on_cpu() else 32 * _COLUMNS
    return blocks.even(candidates, min(columns // (folds * outputs), 8 if blocks.on_cpu() else 64))


def history(p: int) -> int:
    return 10 if p < 10_000 else 5


def spread_out(progress: Progress, size: int) -> Progress:
    """`size` fresh copies of the last candidate."""
    copies = loop.take(progress, (slice(None), np.full(size, -1)))
    return evolve(copies, iterations=np.zeros(copies.iterations.shape, np.int32))


def solve_path(
    problem: Problem, gram: Array | None, null: Progress, strengths: Strengths, limits: Limits
) -> tuple[Progress, AnyArray]:
    """Solve for `strengths` (candidates,), strongest first. Also says which are separable."""
    count = len(strengths.l1)
    size = chunk_size(len(problem.folds.weights), problem.unknowns[0], count)

    def one_chunk(
        carry: tuple[Progress, _Guide], chunk: Strengths
    ) -> tuple[tuple[Progress, _Guide], tuple[Progress, AnyArray]]:
        progress, guide = _descend(problem, carry[1], carry[0], chunk, limits)
        found = _finish(problem, progress, chunk, limits)
        results = jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), readable(found))
        return (spread_out(progress, size), guide), results

    start = spread_out(null, size), _first_guide(problem, gram)
    _, found = loop.scan(one_chunk, start, loop.in_chunks(strengths, size), given=(problem, limits))
    return jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), loop.unchunk(found, count))


def solve_chunk(
    problem: Problem, gram: Array | None, start: Progress, strengths: Strengths, limits: Limits
) -> Progress:
    """Solve for a few neighbouring strengths, each from its own start."""
    progress, _ = _descend(problem, _first_guide(problem, gram), start, strengths, limits)
    return _finish(problem, progress, strengths, limits)[0]


def _first_guide(problem: Problem, gram: Array | None) -> _Guide:
    return _Guide(gram, _precondition(problem, gram, None), np.False_)


def _has_newton(problem: Problem) -> bool:
    return problem.unknowns[0] * problem.unknowns[1] <= MOST_UNKNOWNS


def _descend(
    problem: Problem, guide: _Guide, start: Progress, strengths: Strengths, limits: Limits
) -> tuple[Progress, _Guide]:
    outputs, p = problem.unknowns
    # A new Hessian is worth its price once about that much has been spent on iterations.
    patience = int(os.environ.get("PAT", 12)) * min(outputs, 4) + p // (
        2 * len(strengths.l1) * outputs
    )
    if guide.gram is None:
        patience = 1 << 30
    rounds = _ROUNDS_BEFORE_NEWTON if _has_newton(problem) else blocks.count(1 << 14, patience)

    def one_round(state: tuple[Progress, _Guide, AnyArray, AnyArray]) -> tuple:
        progress, guide, number, _ = state

        if guide.gram is not None:
            gram, curvature = loop.when(
                guide.slow,
                lambda _: _weighted_gram(problem, progress),
                (guide.gram, progress.curvature),
            )
            progress, preconditioner = evolve(progress, curvature=curvature), guide.preconditioner
            if problem.has_l1:
                preconditioner = _precondition(
                    problem, gram, _movable(problem, progress, strengths)
                )
            else:
                preconditioner = loop.when(
                    guide.slow, lambda _: _precondition(problem, gram, None), preconditioner
                )
            guide = _Guide(gram, preconditioner, guide.slow)
        progress, going = _iterate(
            problem, guide.preconditioner, progress, strengths, limits, patience
        )
        going = readable(going)
        return progress, evolve(guide, slow=going), number + 1, going & (number + 1 < rounds)

    state = start, guide, np.int32(0), np.True_
    state = loop.repeat(lambda s: s[3], one_round, state, given=(problem, strengths, limits))
    return state[0], evolve(state[1], slow=state[2] > 1)


def _finish(
    problem: Problem, progress: Progress, strengths: Strengths, limits: Limits
) -> tuple[Progress, AnyArray]:
    xp = namespace(progress, strengths, limits)
    residual = xp.asarray(progress.residual)
    if not _has_newton(problem):
        return progress, _proved_separable(problem, strengths, progress)
    state = progress, xp.zeros(residual.shape, bool)
    unfinished = (residual > limits.tol).any()
    return loop.when(unfinished, lambda _: newton(problem, strengths, limits, progress), state)


@jax.jit
def _proved_separable(problem: Problem, strengths: Strengths, progress: Progress) -> Array:
    return progress.point.loss <= separated_loss(problem, strengths)


@partial(jax.jit, static_argnames="patience")
def _iterate(
    problem: Problem,
    preconditioner: Preconditioner,
    start: Progress,
    strengths: Strengths,
    limits: Limits,
    patience: int,
) -> tuple[Progress, Array]:
    """One run of L-BFGS, and whether another could help."""
    enough = separated_loss(problem, strengths)
    if _has_newton(problem):  # It takes the unpenalised problems whole.
        enough = jnp.where((strengths.l1 + strengths.l2 == 0)[None], jnp.inf, enough)
    steps = jnp.minimum(patience, limits.max_iter - start.iterations.max())
    penalty, memory = problem.penalty(strengths), history(problem.unknowns[1])
    progress = lbfgs(
        problem.evaluate, start, penalty, preconditioner, Limits(limits.tol, steps), enough, memory
    )
    unfinished = (progress.residual > limits.tol) & (progress.point.loss > enough)
    return progress, unfinished.any() & (steps == patience)


@jax.jit
def _movable(problem: Problem, progress: Progress, strengths: Strengths) -> Array:
    """(folds, p + 1): the columns that are in, or would enter, some candidate's model."""
    point = progress.point
    return ((point.u != 0) | (problem.penalty(strengths).steepest(point) != 0)).any(axis=(1, 2))


@jax.jit
def _weighted_gram(problem: Problem, progress: Progress) -> tuple[Array, Array]:
    """Each fold's Hessian at its hardest candidate, as a Gram matrix times a curvature."""

    def one_fold(items: tuple[Folded, Progress]) -> tuple[Array, Array]:
        fold, own = problem.with_fold(items[0]), items[1]
        u = own.point.u[own.residual.argmax()]
        hessian = fold.hessian(u, averaged=True)[0, :, 0, :]
        held = fold.held()[0]
        curvature = divide(hessian.trace(), (1 - held).sum())
        # A loss with straight parts can have too few curved rows to span the columns.
        gram = add_diagonal(divide(hessian, curvature), jnp.maximum(held, 1e-4))
        return gram, jnp.where(curvature > 0, curvature, own.curvature)

    return loop.over(one_fold, (problem.folds, progress))


@jax.jit
def _precondition(problem: Problem, gram: Array | None, movable: Array | None) -> Preconditioner:
    penalty = pad(problem.folds.scale.l2)
    if gram is None:
        ones = jnp.ones_like(penalty)
        return Preconditioner(None, _spectrum.Spectrum(ones[:, :0], ones, penalty))
    p = gram.shape[-1]
    coupled = gram
    if movable is not None:
        kept = movable[:, :, None] & movable[:, None, :] | jnp.eye(p, dtype=bool)[None]
        coupled = jnp.where(kept, gram, 0)

    def one_fold(gram: Array, penalty: Array) -> _spectrum.Spectrum:
        logs = jnp.log(jnp.where(penalty > 0, penalty, 1))
        damped = add_diagonal(gram, (30 + p) * epsilon() * gram.diagonal())
        spectrum = _spectrum.from_gram(damped, penalty, jnp.exp(-logs.mean()))
        return evolve(spectrum, data=jnp.maximum(spectrum.data, epsilon()))

    return Preconditioner(gram, jax.vmap(one_fold)(coupled, penalty))
