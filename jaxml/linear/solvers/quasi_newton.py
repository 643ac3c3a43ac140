"""Any smooth loss along a path of strengths, by L-BFGS on all folds at once.

The preconditioner starts as the Gram matrix, which costs one pass for all folds. Where that
proves slow, it is replaced by the Hessian at the current fit.
"""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml._operators.design import Design
from jaxml._runtime import AnyArray, blocks, compiled, divide, epsilon, loop, readable, xp
from jaxml._runtime.linalg import add_diagonal, after, each_matrix
from jaxml._runtime.pytree import evolve, frozen
from jaxml.linear._curvature import floor_of
from jaxml.linear._numerics.lbfgs import Point, Preconditioner, Progress, lbfgs
from jaxml.linear._numerics.limits import Limits
from jaxml.linear._numerics.spectrum import Spectrum, from_gram
from jaxml.linear._objective import Objective, Strengths
from jaxml.linear._problem import Folded, Problem, pad
from jaxml.linear.solvers.iterative import Iterative, Target
from jaxml.linear.solvers.newton import MOST_UNKNOWNS, newton, separated_loss
from jaxml.linear.solvers.path import Descent, along, chunk_size, history, proved_separable
from jaxml.linear.solvers.protocol import can_form_gram

_ROUNDS_BEFORE_NEWTON = 4


@frozen
class _Guide:
    """What one chunk of strengths hands to the next."""

    preconditioner: Preconditioner
    earlier: Point  # (folds, 1, ...) on the path, a little before its last solution
    slow: AnyArray


class _Round(NamedTuple):
    progress: Progress
    guide: _Guide
    number: AnyArray
    going: AnyArray


class QuasiNewton(Iterative):
    """L-BFGS (Liu and Nocedal, 1989), orthant-wise with an L1 term (Andrew and Gao, 2007)."""

    def accepts(self, objective: Objective, X: Design) -> bool:
        return objective.penalty is None

    def uses_gram(self, X: Design) -> bool:
        return can_form_gram(X)

    def descend(self, target: Target) -> Descent:
        problem, gram, _, first, strengths, objective = target

        def solve(
            start: Progress, guide: _Guide, chunk: Strengths
        ) -> tuple[Progress, _Guide, AnyArray]:
            progress, guide = _descend(problem, guide, start, chunk, objective.limits)
            finished, separable = _finish(problem, progress, chunk, objective.limits)
            points = finished.point if size > 1 else start.point
            earlier = loop.take(points, np.s_[:, None, max(size - 2, 0)])
            return finished, evolve(guide, earlier=earlier), separable

        size = chunk_size(len(problem.folds.weights), problem.unknowns[0], len(strengths.l1))
        guide = _first_guide(precondition(problem, gram, 0.0, with_floor=True), first)
        return along(solve, (first, guide), strengths, size, problem, objective.limits)


def solve_chunk(
    problem: Problem, gram: Array | None, start: Progress, strengths: Strengths, limits: Limits
) -> Progress:
    """Solve for a few neighbouring strengths, each from its own start. The problem is part of one
    that has no Gram matrix, so the residual makes no use of this one."""
    guide = _first_guide(precondition(problem, gram), start)
    progress, _ = _descend(problem, guide, start, strengths, limits)
    return _finish(problem, progress, strengths, limits)[0]


def _first_guide(preconditioner: Preconditioner, start: Progress) -> _Guide:
    return _Guide(preconditioner, loop.take(start.point, np.s_[:, :1]), np.False_)


def _has_newton(problem: Problem) -> bool:
    outputs, size = problem.unknowns
    return outputs * size <= MOST_UNKNOWNS


def _descend(
    problem: Problem, guide: _Guide, start: Progress, strengths: Strengths, limits: Limits
) -> tuple[Progress, _Guide]:
    outputs, p = problem.unknowns
    # A new Hessian is worth its price once about that much has been spent on iterations.
    patience = 12 * min(outputs, 4) + p // (2 * len(strengths.l1) * outputs)
    if guide.preconditioner.gram is None:
        patience = 1 << 30
    rounds = _ROUNDS_BEFORE_NEWTON if _has_newton(problem) else blocks.count(1 << 14, patience)

    def one_round(state: _Round) -> _Round:
        progress, guide, number, _ = state
        if guide.preconditioner.gram is not None:
            progress, guide = loop.when(guide.slow, partial(_renew, problem), (progress, guide))
        progress, going = _iterate(problem, guide, progress, strengths, limits, patience=patience)
        going, number = readable(going), number + 1
        return _Round(progress, evolve(guide, slow=going), number, going & (number < rounds))

    first = _Round(start, guide, np.int32(0), np.True_)
    last = loop.repeat(lambda state: state.going, one_round, first)
    return last.progress, evolve(last.guide, slow=last.number > 1)


def _renew(problem: Problem, state: tuple[Progress, _Guide]) -> tuple[Progress, _Guide]:
    progress, guide = state
    gram, curvature = _weighted_gram(problem, progress)
    with_floor = guide.preconditioner.floor is not None
    # A loss with straight parts can have too few curved rows to span the columns.
    renewed = precondition(problem, gram, 1e-4, with_floor=with_floor)
    return evolve(progress, curvature=curvature), evolve(guide, preconditioner=renewed)


def _finish(
    problem: Problem, progress: Progress, strengths: Strengths, limits: Limits
) -> tuple[Progress, AnyArray]:
    residual = xp.asarray(progress.residual)
    if not _has_newton(problem):
        return progress, proved_separable(problem, strengths, progress)
    state = progress, xp.zeros(residual.shape, bool)
    unfinished = (residual > limits.tol).any()
    return loop.when(unfinished, lambda _: newton(problem, strengths, limits, progress), state)


@compiled
def _iterate(
    problem: Problem,
    guide: _Guide,
    start: Progress,
    strengths: Strengths,
    limits: Limits,
    *,
    patience: int,
) -> tuple[Progress, Array]:
    """One run of L-BFGS, and whether another could help."""
    enough = separated_loss(problem, strengths)
    if _has_newton(problem):  # It takes the unpenalised problems whole.
        enough = jnp.where((strengths.l1 + strengths.l2 == 0)[None], jnp.inf, enough)
    steps = jnp.minimum(patience, limits.max_iter - start.iterations.max())
    penalty, memory = problem.penalty(strengths), history(problem.unknowns[1])
    limits, gram, earlier = evolve(limits, max_iter=steps), guide.preconditioner, guide.earlier
    progress = lbfgs(problem.evaluate, start, penalty, gram, limits, enough, memory, earlier)
    unfinished = (progress.residual > limits.tol) & (progress.point.loss > enough)
    return progress, unfinished.any() & (steps == patience)


@compiled
def _weighted_gram(problem: Problem, progress: Progress) -> tuple[Array, Array]:
    """Each fold's Hessian at its hardest candidate, as a Gram matrix times a curvature."""

    def one_fold(by_fold: tuple[Folded, Progress]) -> tuple[Array, Array]:
        fold, reached = by_fold
        single, u = problem.with_fold(fold), reached.point.u[reached.residual.argmax()]
        hessian, held = single.hessian(u, averaged=True)[0, :, 0, :], single.held()[0]
        curvature = divide(hessian.trace(), (1 - held).sum())
        gram = add_diagonal(divide(hessian, curvature), held)
        return gram, jnp.where(curvature > 0, curvature, reached.curvature)

    return loop.over(one_fold, (problem.folds, progress))


@compiled
def precondition(
    problem: Problem, gram: Array | None, damping: float = 0.0, *, with_floor: bool = False
) -> Preconditioner:
    penalty = pad(problem.folds.scale.l2)
    if gram is None:
        diagonal = _diagonal(jnp.where(problem.held() > 0, 0, penalty))
        # A working set has few rare columns left, so it does best halfway to the true diagonal.
        diagonal = jnp.sqrt(diagonal) if problem.has_l1 else diagonal
        return Preconditioner(None, Spectrum(diagonal[:, :0], diagonal, penalty))
    p = gram.shape[-1]

    def one_fold(gram: Array, penalty: Array) -> Spectrum:
        logs = jnp.log(jnp.where(penalty > 0, penalty, 1))
        damped = add_diagonal(gram, (30 + p) * epsilon() * gram.diagonal())
        spectrum = from_gram(damped, penalty, jnp.exp(-logs.mean()))
        return evolve(spectrum, data=jnp.maximum(spectrum.data, epsilon()))

    floor = floor_of(problem, gram) if with_floor else None
    gram = after(floor, gram)
    gram = add_diagonal(gram, jnp.full_like(penalty, damping))
    return Preconditioner(gram, each_matrix(one_fold, gram, penalty), floor)


def _diagonal(penalty: Array) -> Array:
    """A stand-in for the Gram matrix (folds, p + 1), whose own diagonal is all ones.

    Unstandardised, a rare column would then take steps far longer than a common one, although the
    two share their rows. On text, steps that are even in the penalty's units converge twice as
    fast. The bounds keep one column of another unit from slowing the rest.
    """
    variances = divide(1, penalty)
    logs = jnp.mean(jnp.log(variances), axis=1, keepdims=True, where=penalty > 0)
    heavy = divide((variances**2).sum(axis=1), variances.sum(axis=1))[:, None]
    return jnp.clip(penalty * jnp.fmin(heavy, 1e3 * jnp.exp(logs)), 1, 1e4)
