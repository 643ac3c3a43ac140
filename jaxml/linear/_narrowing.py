"""Float64 fits that a cast to float32 ruins.

`jit` without x64 casts its arguments, and Orbax casts to its template. Neither tells the fit.
"""

import numpy as np
from jax import Array

from jaxml._inputs.data import Data
from jaxml._inputs.offsets import spread_rows
from jaxml._operators.design import Dense
from jaxml._runtime import AnyArray, float_dtype, host, loop, readable, xp
from jaxml._runtime.linalg import einsum
from jaxml._runtime.pytree import evolve

_SINGLE = np.finfo(np.float32)
_TOLERANCE = 1e-3  # of the range of the scores
_BEYOND_FLOAT32 = 2.0**130


def sample_of(data: Data) -> AnyArray | None:
    """The rows on which `marked` judges a float64 fit. Sparse ones may be too wide to form."""
    if float_dtype() == np.float32 or data.X.sparse:
        return None
    n = len(data.weights)
    return _rows(data.X, np.resize(spread_rows(n, data.weights), min(n, 64)))


@host.light(lambda X, index: np.inf if X.sharded else len(index) * X.shape[1])
def _rows(X: Dense, index: AnyArray) -> AnyArray:
    return X.rows(index) if X.sharded else evolve(X, values=loop.take(X.values, index)).columns()


def marked(
    class_weight: AnyArray, sample: AnyArray | None, slopes: AnyArray, coef: AnyArray
) -> AnyArray:
    """`class_weight`, scaled to overflow in float32 if the fit needs float64.

    Only the values of a fit pass through a cast, and only the ratios of these have a meaning.
    """
    if float_dtype() == np.float32:
        return class_weight
    needs = readable(_needs_float64(sample, slopes, coef))
    return class_weight * xp.where(needs, _BEYOND_FLOAT32, 1.0)


@host.light(lambda sample, slopes, coef: slopes.size * 8)
def _needs_float64(sample: Array | None, slopes: Array, coef: Array) -> Array:
    """Whether a coefficient is out of float32's range, or large terms cancel on some rows."""
    beyond = (abs(coef) > float(_SINGLE.max)) | (coef != 0) & (abs(coef) < float(_SINGLE.tiny))
    if sample is None:
        return beyond.any()
    terms = einsum("np,kp->nk", abs(sample), abs(slopes)).max(axis=0)
    spread = xp.ptp(einsum("np,kp->nk", sample, slopes), axis=0)
    return beyond.any() | ((spread > 0) & (float(_SINGLE.eps) * terms > _TOLERANCE * spread)).any()


def is_unharmed(class_weight: AnyArray) -> AnyArray:
    """False if the fit was cast although it needs float64."""
    return (xp.asarray(class_weight) != np.inf).all()
