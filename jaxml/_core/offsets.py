"""An origin and a gain for each column, so that narrowing keeps its digits."""

import numpy as np
from jax import lax

from jaxml._core.arrays import AnyArray, float_dtype, is_traced, namespace

_SAMPLE_ROWS = 64


def spread_rows(n: int, weights: AnyArray | None) -> np.ndarray:
    """The numbers of a few evenly spread rows that carry weight."""
    rows = np.arange(n) if weights is None or is_traced(weights) else np.flatnonzero(weights)
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), _SAMPLE_ROWS)).astype(int)]


def sample_rows(values: AnyArray, weights: AnyArray | None) -> AnyArray:
    """Those rows, in float64 unless they are traced."""
    sample = values[spread_rows(len(values), weights)]
    if is_traced(sample):
        return lax.stop_gradient(sample).astype(float_dtype())
    sample = np.asarray(sample, np.float64)
    return np.where(abs(sample) <= np.finfo(float_dtype()).max, sample, 0)  # The rest is refused.


def typical_offset(sample: AnyArray) -> AnyArray:
    """The point between the quartiles that is nearest to zero.

    A mean would follow one outlier, and through rounding a held-out row would then reach a fit.
    """
    xp = namespace(sample)
    ordered, quarter = xp.sort(sample, axis=0), len(sample) // 4
    return xp.minimum(xp.maximum(ordered[quarter], 0), ordered[-1 - quarter])


def as_origin(offset: AnyArray) -> AnyArray:
    """(2, p): a high and a low part in JAX's precision."""
    high = offset.astype(float_dtype())
    return namespace(offset).stack([high, (offset - high).astype(float_dtype())])


def gain_for(exponents: AnyArray, counts: AnyArray) -> AnyArray:
    """The power of two that brings a column near one, if it is far off, from the sum of the binary
    exponents of its non-zero deviations and their count."""
    xp = namespace(exponents, counts)
    typical = (exponents // xp.maximum(counts, 1)).astype(np.int32)
    typical = xp.where(abs(typical) < 16, 0, typical)
    limit = np.finfo(float_dtype()).maxexp - 4
    return xp.ldexp(xp.ones(typical.shape, float_dtype()), xp.clip(-typical, -limit, limit))
