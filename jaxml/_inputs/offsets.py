"""An origin and a gain for each column, so that narrowing keeps its digits."""

import functools

import jax
import numpy as np
from jax import lax

from jaxml._inputs import checks
from jaxml._runtime import AnyArray, float_dtype, gather, surely, xp
from jaxml._runtime.arrays import is_traced
from jaxml._runtime.primitives import exponents, order_statistics, powers_of_two

_SAMPLE_ROWS = 64
_HEADROOM = 40  # A gain takes no value past this power of two, so that squares can be added up.


def spread_rows(n: int, weights: AnyArray | None) -> np.ndarray:
    """The numbers of a few evenly spread rows that carry weight."""
    if weights is not None:
        checks.require_rows(weights, n, "sample_weight")
    rows = np.arange(n) if weights is None or is_traced(weights) else np.flatnonzero(weights)
    return rows[_spread(len(rows))]


@functools.lru_cache(maxsize=64)
def _spread(n: int) -> np.ndarray:
    return np.linspace(0, n - 1, min(n, _SAMPLE_ROWS)).astype(int)


def sample_rows(values: AnyArray, weights: AnyArray | None) -> AnyArray:
    """Those rows, in float64 unless they are traced."""
    rows = spread_rows(len(values), weights)
    sample = values
    if len(rows) < len(values):
        sample = gather(values, rows) if isinstance(values, jax.Array) else values[rows]
    if is_traced(sample):
        return lax.stop_gradient(sample).astype(float_dtype())
    sample = np.asarray(sample, np.float64)
    return np.where(abs(sample) <= np.finfo(float_dtype()).max, sample, 0)  # The rest is refused.


def typical_offset(sample: AnyArray) -> AnyArray:
    """The point between the quartiles that is nearest to zero.

    A mean would follow one outlier, and through rounding a held-out row would then reach a fit.
    """
    quarter = len(sample) // 4
    low, high = order_statistics(sample, (quarter, len(sample) - 1 - quarter))
    return xp.minimum(xp.maximum(low, 0), high)


def as_origin(offset: AnyArray) -> AnyArray:
    """(2, p): a high and a low part in JAX's precision. Float32 holds the high part exactly, so the
    sum keeps its digits even if a float64 fit is cast."""
    high = offset.astype(float_dtype())
    if high.dtype == np.float64:
        high = xp.where(abs(high) <= float(np.finfo(np.float32).max), high, 0)
        high = (
            lax.reduce_precision(high, 8, 23)
            if is_traced(high)
            else high.astype(np.float32).astype(float)
        )
    return xp.asarray([high, (offset - high).astype(float_dtype())])


def gain_for(totals: AnyArray, counts: AnyArray) -> AnyArray:
    """The power of two that brings a column near one, if it is far off, from the sum of the binary
    exponents of its non-zero deviations and their count."""
    typical = (totals // xp.maximum(counts, 1)).astype(np.int32)
    if surely(near := abs(typical) < 16):
        return np.ones(typical.shape, float_dtype())
    typical = xp.where(near, 0, typical)
    limit = np.finfo(float_dtype()).maxexp - 4
    return powers_of_two(xp.clip(-typical, -limit, limit))


def bounded(gain: AnyArray, largest: AnyArray) -> AnyArray:
    """`gain`, given each column's `largest` deviation. In a column such as a p-value, it can be
    any number of times the typical one."""
    if not is_traced(largest):
        require_range(largest)
    room = xp.clip(_HEADROOM - exponents(largest), 0, np.finfo(float_dtype()).maxexp - 4)
    return xp.minimum(gain, powers_of_two(room))


def require_range(largest: np.ndarray) -> None:
    """Refuse a column whose `largest` deviation would narrow to zero or to infinity."""
    limits = np.finfo(float_dtype())
    beyond = (largest > 0) & (largest < limits.tiny) | (largest > limits.max) & (largest < np.inf)
    if beyond.any():
        raise ValueError(
            f"Column {beyond.argmax()} of X varies by {largest[beyond][0]:.1e}, which is out of "
            f"the range of {limits.dtype}. Rescale it or enable x64."
        )


def require_digits(values: np.ndarray, name: str, remedy: str) -> None:
    """For values that are narrowed as they are, with no origin to keep an offset in."""
    dtype = jax.dtypes.canonicalize_dtype(values.dtype)
    if dtype == values.dtype:
        return
    low, high = values.min(axis=0).astype(float), values.max(axis=0).astype(float)
    size = np.maximum(-low, high)
    lost = (low < high) & (high - low < 100 * np.finfo(float_dtype()).eps * size)
    if (lost | (size > (np.iinfo if dtype.kind in "iu" else np.finfo)(dtype).max)).any():
        raise ValueError(f"{name} would lose its digits in {dtype}. {remedy}, or enable x64.")
