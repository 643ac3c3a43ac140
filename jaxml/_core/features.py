"""The boundary for X: from what the user holds to a design operator."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxml._core import inputs
from jaxml._core.arrays import AnyArray, aligned_empty, float_dtype, is_traced, namespace
from jaxml._core.design import Dense, Design
from jaxml._core.pytree import evolve

_SAMPLE_ROWS = 64
_CACHED_CELLS = 1 << 17


def as_design(
    X: Any, weights: AnyArray | None = None, *, centre: bool = True
) -> tuple[Design, AnyArray]:
    """X about an origin of its own, for fitting, and whether it is valid."""
    names, values = column_names(X), as_matrix(X)
    sample = sample_rows(values, weights)
    xp = namespace(sample)
    offset = typical_offset(sample) if centre else xp.zeros_like(sample[0])
    return _place(values, _origin(offset), _gain(sample - offset[None]), names)


def as_design_like(X: Any, origin: AnyArray, names: tuple[str, ...] | None) -> Design:
    """X about the origin of a fit, with its columns in the fit's order."""
    if isinstance(X, Design):
        return _about(X, origin)
    columns = origin.shape[-1]
    return _place(as_matrix(X, names, columns), origin, np.ones(columns, float_dtype()), names)[0]


_about = jax.jit(Dense.about)


def in_order(X: Any, names: tuple[str, ...] | None) -> Any:
    """A table with the columns that a fit was trained on, in their order. Else X as it is."""
    given = column_names(X)
    if not names or not given or given == names:
        return X
    if missing := [name for name in names if name not in given]:
        raise ValueError(f"X lacks the columns {missing}, which the fit was trained on.")
    return X[list(names)]


def row_count(X: Any) -> int:
    return (X.shape if hasattr(X, "shape") and len(X.shape) == 2 else as_matrix(X).shape)[0]


def sample_rows(values: AnyArray, weights: AnyArray | None) -> AnyArray:
    """A few evenly spread rows that carry weight, in float64 unless they are traced."""
    rows = np.arange(len(values))
    if weights is not None and not is_traced(weights):
        rows = np.flatnonzero(weights)
    sample = values[rows[np.linspace(0, len(rows) - 1, min(len(rows), _SAMPLE_ROWS)).astype(int)]]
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


def _gain(deviations: AnyArray) -> AnyArray:
    """The power of two that brings the typical non-zero deviation near one, if it is far off."""
    xp = namespace(deviations)
    exponents = xp.frexp(deviations)[1].sum(axis=0)
    typical = exponents // xp.maximum((deviations != 0).sum(axis=0), 1)
    typical = xp.where(abs(typical) < 16, 0, typical)
    limit = np.finfo(float_dtype()).maxexp - 4
    return xp.ldexp(xp.ones(typical.shape, float_dtype()), xp.clip(-typical, -limit, limit))


def column_names(X: Any) -> tuple[str, ...] | None:
    names = tuple(X.columns) if hasattr(X, "columns") and hasattr(X, "__array__") else ()
    usable = names and all(isinstance(name, str) for name in names)
    return names if usable and len(set(names)) == len(names) else None


def as_matrix(X: Any, names: tuple[str, ...] | None = None, columns: int | None = None) -> AnyArray:
    """A checked two-dimensional array, with the columns of a fit if they are given."""
    values = inputs.as_numbers(in_order(X, names), "X")
    if values.ndim != 2:
        raise ValueError(
            f"X must have shape (rows, columns), but its shape is {values.shape}. Use "
            "X.reshape(-1, 1) for one column or X.reshape(1, -1) for one row."
        )
    if 0 in values.shape:
        raise ValueError(f"X is empty: its shape is {values.shape}.")
    if columns not in (None, values.shape[1]):
        raise ValueError(f"X has {values.shape[1]} columns, but the fit was trained on {columns}.")
    return np.asarray(values) if _loses_digits(values) and not is_traced(values) else values


def _loses_digits(values: AnyArray) -> bool:
    exact = values.dtype.itemsize <= 2 or np.can_cast(values.dtype, float_dtype())
    return not exact


def _place(
    values: AnyArray, origin: AnyArray, gain: AnyArray, names: tuple[str, ...] | None
) -> tuple[Design, AnyArray]:
    """Narrow types stay as they are, and are widened a block at a time."""
    narrow = values.dtype.itemsize <= 2
    if isinstance(values, jax.Array):
        valid = _all_finite(values)
        if not is_traced(valid) and not valid:
            inputs.require_finite(np.asarray(values), "X")
        design = Dense(values, _total(origin), gain, origin, names)
        return design if narrow else evolve(design, values=_formed(design), shift=None), valid
    if narrow or (is_traced(origin) and not _loses_digits(values)):
        stored = _copy(values, values.dtype.newbyteorder("="), None, None)
        return Dense(stored, _total(origin), gain, origin, names), np.True_
    if is_traced(origin):
        # The fit's origin is out of reach, so narrow about one of our own and bridge the two.
        own = _origin(typical_offset(sample_rows(values, None)))
        stored = _copy(values, float_dtype(), own, None)
        return Dense(stored, _total(origin - own), gain, origin, names), np.True_
    return Dense(_copy(values, float_dtype(), origin, gain), None, gain, origin, names), np.True_


_formed = jax.jit(Dense.columns)


def _origin(offset: AnyArray) -> AnyArray:
    high = offset.astype(float_dtype())
    return namespace(offset).stack([high, (offset - high).astype(float_dtype())])


def _total(origin: AnyArray) -> AnyArray:
    origin = namespace(origin).asarray(origin)
    return origin[0] + origin[1]


@jax.jit
def _all_finite(values: jax.Array) -> jax.Array:
    return jnp.isfinite(values).all()


def _copy(values: np.ndarray, dtype: np.dtype, origin: Any, gain: Any) -> jax.Array:
    """(values - origin) * gain on the device, checked block by block while it is in the cache."""
    stored = aligned_empty(values.shape, dtype)
    shifts = [] if origin is None else [part for part in np.asarray(origin) if part.any()]
    scales = gain is not None and (gain != 1).any()
    size = max(_CACHED_CELLS // values.shape[1], 1)
    with np.errstate(over="ignore", invalid="ignore"):
        for start in range(0, len(values), size):
            block, out = values[start : start + size], stored[start : start + size]
            for shift in shifts:
                block = block - shift
            out[...] = block * gain if scales else block
            if not np.isfinite(out).all():
                inputs.require_finite(values, "X")
                raise ValueError(f"X has values too large for {dtype}. Rescale it or enable x64.")
    return jax.device_put(stored)
