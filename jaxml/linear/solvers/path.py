"""The walk along a path of strengths, a chunk at a time."""

from collections.abc import Callable
from typing import TypeVar

import jax
import numpy as np
from jax import Array

from jaxml._runtime import AnyArray, blocks, compiled, loop, readable, xp
from jaxml._runtime.pytree import evolve, frozen
from jaxml.linear._numerics.lbfgs import Progress
from jaxml.linear._numerics.limits import Limits
from jaxml.linear._objective import Strengths
from jaxml.linear._problem import Problem
from jaxml.linear.solvers.newton import separated_loss

Handed = TypeVar("Handed")
_COLUMNS = 32  # Problems in a batch: enough for a matrix product to run at full speed.


@frozen
class Descent:
    """The end of every problem of a path. Each field leads with (folds, candidates)."""

    u: AnyArray
    residual: AnyArray
    iterations: AnyArray
    separable: AnyArray


def chunk_size(folds: int, outputs: int, candidates: int) -> int:
    columns, most = blocks.tuned((_COLUMNS, 8), (32 * _COLUMNS, 64))
    return blocks.even(candidates, min(columns // (folds * outputs), most))


def history(p: int) -> int:
    return 10 if p < 10_000 else 5


def along(
    solve: Callable[[Progress, Handed, Strengths], tuple[Progress, Handed, AnyArray]],
    start: tuple[Progress, Handed],
    strengths: Strengths,
    size: int,
    problem: Problem,
    limits: Limits,
) -> Descent:
    """Walk the path in chunks of `size`, each from the last solution of the one before it.

    `solve(start, handed, chunk)` gives its progress, what it hands to the next chunk, and which of
    its problems are separable.
    """

    def one_chunk(carry: tuple[Progress, Handed], chunk: Strengths) -> tuple[tuple, Descent]:
        previous, handed = carry
        copies = loop.take(previous, (slice(None), np.zeros(size, np.int32)))
        copies = evolve(copies, iterations=np.zeros(copies.iterations.shape, np.int32))
        progress, handed, separable = solve(copies, handed, chunk)
        ends = Descent(progress.point.u, progress.residual, progress.iterations, separable)
        ends, last = readable(ends), loop.take(progress, np.s_[:, -1:])
        residual = xp.where(ends.separable, 0, ends.residual)
        point = evolve(last.point, loss=limits.abandon(last.point.loss, residual))
        return (evolve(last, point=point), handed), _swap(ends)

    chunks = loop.in_chunks(strengths, size)
    _, ends = loop.scan(one_chunk, start, chunks)
    return _swap(loop.unchunk(ends, len(strengths.l1)))


def _swap(ends: Descent) -> Descent:
    return jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), ends)


@compiled
def proved_separable(problem: Problem, strengths: Strengths, progress: Progress) -> Array:
    return progress.point.loss <= separated_loss(problem, strengths)
