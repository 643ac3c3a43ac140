"""What a solver gives for every fold and candidate."""

import jax.numpy as jnp
import numpy as np

from jaxml._runtime import AnyArray, divide, readable, surely, xp
from jaxml._runtime.linalg import einsum
from jaxml._runtime.pytree import evolve, frozen
from jaxml._runtime.status import Code
from jaxml.linear._objective import Scaling


@frozen
class Solutions:
    """scores = design @ slopes + level. Every array leads with (fits, candidates)."""

    slopes: AnyArray  # (fits, candidates, outputs, p), or Factors
    level: AnyArray  # (fits, candidates, outputs)
    status: AnyArray
    residual: AnyArray
    iterations: AnyArray


def join_targets(stacked: Solutions) -> Solutions:
    """From solutions that lead with an axis of targets."""
    slopes, level = (xp.concatenate(list(part), axis=2) for part in (stacked.slopes, stacked.level))
    worst = (array.max(axis=0) for array in (stacked.status, stacked.residual, stacked.iterations))
    return Solutions(slopes, level, *worst)


def status_of(residual: AnyArray, tol: AnyArray) -> AnyArray:
    failure = xp.where(xp.isnan(residual), int(Code.DIVERGED), int(Code.NOT_CONVERGED))
    return xp.where(residual <= tol, int(Code.CONVERGED), failure).astype(np.int32)


def unscale(u: AnyArray, level: AnyArray, scale: Scaling) -> tuple[AnyArray, AnyArray]:
    """Slopes and level on the design, from solver coordinates u (fits, candidates, outputs, p)."""
    u, level, scale = readable((u, level, scale))
    slopes = u * scale.inverse[:, None, None]
    return slopes, level - einsum("fckp,fp->fck", slopes, scale.centre)


def rescale(slopes: AnyArray, level: AnyArray, scale: Scaling) -> AnyArray:
    """The inverse of `unscale`, with the level as the last entry of u."""
    level = level + einsum("fckp,fp->fck", slopes, scale.centre)
    return xp.concatenate([divide(slopes, scale.inverse[:, None, None]), level[..., None]], -1)


def invalidate(solutions: Solutions, valid: AnyArray) -> Solutions:
    """A failed status and NaN for the candidates (candidates,) whose traced input broke a rule."""
    if surely(valid):
        return solutions
    valid = valid[None, :]
    return evolve(
        solutions,
        slopes=jnp.where(valid[..., None, None], solutions.slopes, jnp.nan),
        level=jnp.where(valid[..., None], solutions.level, jnp.nan),
        residual=jnp.where(valid, solutions.residual, jnp.nan),
        status=jnp.where(valid, solutions.status, int(Code.INVALID_INPUT)),
    )
