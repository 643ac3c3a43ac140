"""Float64 fits that a cast to float32 ruins.

`jit` without x64 casts its arguments, and Orbax casts to its template. Neither tells the fit.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml._core.arrays import AnyArray, float_dtype, namespace, readable
from jaxml._core.data import Data
from jaxml._core.kernels import kernel
from jaxml._core.linalg import einsum
from jaxml._core.offsets import spread_rows

_SINGLE = np.finfo(np.float32)
_TOLERANCE = 1e-3  # of the range of the scores
_BEYOND_FLOAT32 = 2.0**130


def marked(class_weight: AnyArray, data: Data, slopes: AnyArray, coef: AnyArray) -> AnyArray:
    """`class_weight`, scaled to overflow in float32 if the fit needs float64.

    Only the values of a fit pass through a cast, and only the ratios of these have a meaning.
    """
    if float_dtype() == np.float32:
        return class_weight
    # Sparse rows may be too wide to form, and a pipeline's study has kept none.
    has_rows = not data.X.sparse and data.X.shape[0] > 0
    sample = (data.X, spread_rows(len(data.weights), data.weights)) if has_rows else None
    needs = readable(_needs_float64(sample, slopes, coef))
    return class_weight * namespace(needs).where(needs, _BEYOND_FLOAT32, 1.0)


@kernel
def _needs_float64(sample: Any, slopes: Array, coef: Array) -> Array:
    """Whether a coefficient is out of float32's range, or large terms cancel on some rows."""
    beyond = (abs(coef) > float(_SINGLE.max)) | (coef != 0) & (abs(coef) < float(_SINGLE.tiny))
    if sample is None:
        return beyond.any()
    rows = sample[0].rows(sample[1])
    terms = einsum("np,kp->nk", abs(rows), abs(slopes)).max(axis=0)
    spread = jnp.ptp(einsum("np,kp->nk", rows, slopes), axis=0)
    return beyond.any() | ((spread > 0) & (float(_SINGLE.eps) * terms > _TOLERANCE * spread)).any()


def is_unharmed(class_weight: AnyArray) -> AnyArray:
    """False if the fit was cast although it needs float64."""
    return (namespace(class_weight).asarray(class_weight) != np.inf).all()
