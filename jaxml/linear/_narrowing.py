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
    # Sparse rows may be too wide to form.
    sample = None if data.X.sparse else (data.X, spread_rows(len(data.weights), data.weights))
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


def loaded_narrow(fields: dict[str, Any]) -> bool:
    """Whether a pickle of 0.3.0 held float64, which JAX narrowed as it loaded. What tells is a
    residual that float32 does not reach."""
    residual, iterations = (np.asarray(fields[name]) for name in ("residual", "iterations"))
    reach = np.where(iterations == 0, 1e-12, 1e-9)
    return residual.dtype == np.float32 and bool(np.any((residual > 0) & (residual <= reach)))


def is_unharmed(fit: Any, scores: AnyArray) -> AnyArray:
    """False if the fit was cast although it needs float64, or lost digits of its origin that matter
    to these `scores`."""
    weights = fit.settings.class_weight
    unharmed = (namespace(weights).asarray(weights) != np.inf).all()
    if not fit.narrowed:
        return unharmed
    origin, coef, level, scores = readable((fit.origin, fit.coef, fit.level, scores))
    rounding = namespace(origin).where(origin[1] == 0, abs(origin[0]) * float(_SINGLE.eps) / 2, 0)
    error = einsum("p,pk->k", rounding, abs(coef).reshape(len(coef), -1)).max()
    ranges = abs(scores - level[None]).max(), abs(level).max() / 10
    return unharmed & ((error <= _TOLERANCE * ranges[0]) | (error <= _TOLERANCE * ranges[1]))
