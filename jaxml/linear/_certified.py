"""Solutions whose status can be trusted: what float32 cannot certify is solved again in float64."""

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from jaxml._inputs.data import Data
from jaxml._operators.design import Dense, Design
from jaxml._operators.sparse import ByFold
from jaxml._operators.split import Split
from jaxml._runtime import (
    AnyArray,
    as_float,
    blocks,
    compiled,
    epsilon,
    float64,
    float_dtype,
    readable,
    xp,
)
from jaxml._runtime.pytree import evolve
from jaxml._runtime.status import Code
from jaxml.linear import solvers
from jaxml.linear._cancellation import is_spoilt
from jaxml.linear._objective import Objective, Strengths
from jaxml.linear._solutions import Solutions
from jaxml.linear.solvers.protocol import has_gram

Attempt = Callable[..., tuple[Array, AnyArray]]


def solve(objective: Objective, data: Data, split: Split, strengths: Strengths) -> Solutions:
    """`strengths` is (candidates, 1 or targets)."""
    if float_dtype() == np.float64 and not _is_better_dense(data.X):
        return solvers.solve(objective, data, split, strengths)
    first = solvers.solve(_provisional(objective), data, split, strengths)
    status = readable(first.status)
    failed = (status != Code.CONVERGED.value) & (status != Code.SEPARABLE.value)
    needed = failed.any() & data.valid
    return float64.again(needed, first, _solve_finally, objective, data, split, strengths)


def scores(attempt: Attempt, objective: Objective, data: Data, *rest: object) -> Array:
    """`attempt(objective, data, *rest)` gives scores, and whether rounding may have spoilt them.
    Those are worked out again."""
    operands: tuple[Any, ...] = Partial(attempt), objective, data, *rest
    if float_dtype() == np.float64:
        return _scores_finally(*operands)
    first, doubtful = attempt(_provisional(objective), data, *rest)
    return float64.again(doubtful & data.valid, first, _scores_finally, *operands)


def _scores_finally(attempt: Attempt, *operands: object) -> Array:
    return attempt(*operands)[0]


def _provisional(objective: Objective) -> Objective:
    return evolve(objective, limits=evolve(objective.limits, final=False))


def _solve_finally(
    objective: Objective, data: Data, split: Split, strengths: Strengths
) -> Solutions:
    limits = objective.limits
    # What was hard is ill conditioned, so its scores need a closer optimum to be as accurate.
    closer = (limits.noise > 100 * epsilon()) & (objective.solver is None)
    aim = evolve(limits, tol=as_float(xp.where(closer, limits.tol / 100, limits.tol)))
    solved = evolve(data, X=_dense(data.X)) if _is_better_dense(data.X) else data
    last = solvers.solve(evolve(objective, limits=aim), solved, split, strengths)

    status, residual = readable((last.status, last.residual))
    status = xp.where((status == Code.NOT_CONVERGED.value) & (residual <= limits.tol), 0, status)
    spoilt = (status == 0) & is_spoilt(objective, solved, split, strengths, last)
    return evolve(last, status=xp.where(spoilt, Code.ILL_CONDITIONED.value, status).astype("i4"))


def _is_better_dense(X: Design) -> bool:
    """The direct solvers for dense X do not slow down as the conditioning worsens."""
    small = 8 * math.prod(X.shape) <= blocks.working_bytes() // 8
    return X.sparse and small and not has_gram(X) and not isinstance(X, ByFold)


@compiled
def _dense(X: Design) -> Dense:
    return Dense(X.rows(jnp.arange(X.shape[0])), None, X.gain, X.origin)
