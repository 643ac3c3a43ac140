"""The boundary for X: from what the user holds to a design operator."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxml._inputs import checks
from jaxml._inputs.frames import column_names, in_order, with_names
from jaxml._inputs.missing import unmasked
from jaxml._inputs.offsets import (
    as_origin,
    bounded,
    gain_for,
    require_digits,
    sample_rows,
    spread_rows,
    typical_offset,
)
from jaxml._inputs.sparse_input import as_sparse, as_sparse_like
from jaxml._operators.applying import over_rows, work
from jaxml._operators.design import Dense, Design, Names
from jaxml._operators.sharded import dense
from jaxml._operators.sparse import Joined
from jaxml._runtime import (
    AnyArray,
    blocks,
    buckets,
    compiled,
    float_dtype,
    host,
    loop,
    meshes,
    on_device,
    readable,
    xp,
)
from jaxml._runtime.arrays import aligned_empty, is_traced
from jaxml._runtime.primitives import exponents
from jaxml._runtime.pytree import evolve

_CACHED_CELLS = 1 << 17


def as_design(
    X: Any,
    weights: AnyArray | None = None,
    *,
    centre: bool = True,
    isotropic: bool = False,
    names: Any = None,
) -> tuple[Design, AnyArray]:
    """X about an origin of its own, for fitting, and whether it is valid. With `isotropic`, all
    columns get the gain of the widest."""
    if isinstance(X, Joined):
        parts, valid = zip(
            *(as_design(part, weights, centre=centre) for part in X.parts), strict=True
        )
        return Joined.of(parts), functools.reduce(operator.and_, valid)
    if checks.is_sparse(X):
        return as_sparse(X, weights, centre)
    if isinstance(X, Dense) and centre:  # From a pipeline step, and about an origin already.
        design, valid = as_design(
            about(X, X.origin).values, weights, isotropic=isotropic, names=X.names
        )
        high, low = xp.asarray(X.origin)
        return evolve(design, origin=xp.stack([high, low + _total(design.origin)])), valid  # type: ignore[type-var]
    names, values = names or column_names(X), _on_host_if_small(as_matrix(X))
    sample = _sample(values, weights)
    offset = typical_offset(sample) if centre else xp.zeros_like(sample[0])
    deviations = sample - offset[None]
    if isotropic:
        deviations = xp.broadcast_to(abs(deviations).max(axis=1, keepdims=True), deviations.shape)
    gain = gain_for(exponents(deviations).sum(axis=0), (deviations != 0).sum(axis=0))

    def bound(gain: AnyArray) -> AnyArray:
        ends = (xp.asarray(end, offset.dtype) for end in _ends(values))
        largest = xp.maximum(*(abs(end - offset) for end in ends))
        return bounded(gain, largest.max(keepdims=True) if isotropic else largest)

    design, valid = _place(
        values, as_origin(offset), loop.when((gain > 1).any(), bound, gain), names
    )
    return evolve(design, values=on_device(design.values)) if design.on_host else design, valid


def _ends(values: AnyArray) -> tuple[AnyArray, AnyArray]:
    if isinstance(values, jax.Array):
        return _ends_on_device(values)
    return values.min(axis=0), values.max(axis=0)


@compiled
def _ends_on_device(values: jax.Array) -> tuple[jax.Array, jax.Array]:
    fixed = jax.lax.stop_gradient(values)
    return fixed.min(axis=0), fixed.max(axis=0)


def as_design_like(X: Any, origin: AnyArray, names: Names | None) -> Design:
    """X about the origin of a fit, with its columns in the fit's order."""
    if isinstance(X, Joined):
        return Joined.of(
            [as_design_like(part, part_origin, None) for part, part_origin in X.beside(origin, 1)]
        )
    if checks.is_sparse(X):
        return as_sparse_like(X, origin)
    if isinstance(X, Dense):
        _require_finite(X.values, X.names)
        return about(X, origin)
    columns = origin.shape[-1]
    return _place(
        _on_host_if_small(as_matrix(X, names, columns)),
        readable(origin),
        np.ones(columns, float_dtype()),
        names,
    )[0]


def by_row(
    stage: Callable[..., AnyArray], X: Any, fit: Any, outputs: int, *arguments: Any
) -> AnyArray:
    """`stage(design, *arguments)`, which gives so many `outputs` for each row of X about the origin
    of `fit`. Where it is compiled and X is copied anyway, near numbers of rows share its code."""
    origin, names = fit.origin, fit.feature_names
    if isinstance(X, Design) or checks.is_sparse(X) or is_traced(origin):
        return stage(as_design_like(X, origin, names), *arguments)
    values, gain = (
        _on_host_if_small(as_matrix(X, names, origin.shape[-1])),
        np.ones(origin.shape[-1], float_dtype()),
    )
    rows = values.shape[0]
    if isinstance(values, np.ndarray) and not host.suits(work(values.size, outputs)):
        # Cutting the padding off would take an accelerator a program or a trip to the host.
        rows = blocks.tuned(buckets.size(rows), rows)
    result = stage(_place(values, readable(origin), gain, names, rows)[0], *arguments)
    return result if rows == values.shape[0] else readable(result)[: len(values)]


def _on_host_if_small(values: AnyArray) -> AnyArray:
    """A small JAX array as NumPy's, which is checked and centred with nothing to compile."""
    small = (
        isinstance(values, jax.Array) and not is_traced(values) and host.suits(work(values.size))
    )
    return np.asarray(values) if small and len(values.sharding.device_set) == 1 else values


@over_rows()
def about(X: Dense, origin: AnyArray) -> Dense:
    moved = X.about(origin)
    return evolve(moved, values=moved.columns(), shift=None)


def _sample(values: AnyArray, weights: AnyArray | None) -> AnyArray:
    if meshes.row_axes(values):
        values = _rows(
            dense(values, None, np.ones(1, values.dtype), None), spread_rows(len(values), weights)
        )
        weights = None
    return sample_rows(values, weights)


@compiled
def _rows(X: Dense, index: AnyArray) -> jax.Array:
    return X.rows(index)


def as_dense_design(X: Any, weights: AnyArray | None) -> tuple[Design, AnyArray]:
    checks.require_dense(X, "X")
    return as_design(X, weights)


def as_floats(X: Any, weights: AnyArray | None = None, gaps: bool = False) -> tuple[Any, AnyArray]:
    """X as a JAX matrix, with nothing centred or scaled, and whether it is valid. With `gaps`, NaN
    is allowed."""
    values = as_matrix(unmasked(X) if gaps else X)
    if isinstance(values, jax.Array):
        valid = np.True_ if gaps else _require_finite(values, None)
        return values.astype(float_dtype()), valid
    floats = copied(values, float_dtype(), None, None, column_names(X), gaps)
    require_digits(
        values.astype(float, copy=False), "X", "Put preprocessing.Standardize first in a Pipeline"
    )
    return on_device(floats), np.True_


def as_matrix(X: Any, names: Names | None = None, columns: int | None = None) -> AnyArray:
    """A checked two-dimensional array, with the columns of a fit if they are given."""
    values = checks.as_numbers(in_order(X, names), "X")
    checks.require_matrix(values.shape, columns)
    if isinstance(values, np.ndarray):
        return values
    placed = is_traced(values) or meshes.row_axes(values)
    return np.asarray(values) if _loses_digits(values) and not placed else values


def _loses_digits(values: AnyArray) -> bool:
    return not _holds(float_dtype(), values.dtype)


@functools.cache
def _holds(wide: np.dtype, dtype: np.dtype) -> bool:
    return dtype.itemsize <= 2 or np.can_cast(dtype, wide)


def _place(
    values: AnyArray, origin: AnyArray, gain: AnyArray, names: Names | None, rows: int = 0
) -> tuple[Dense, AnyArray]:
    """Narrow types stay as they are, and are widened a block at a time. A copy is padded to so
    many `rows`."""
    narrow = values.dtype.itemsize <= 2
    if isinstance(values, jax.Array):
        valid = _require_finite(values, names)
        design = dense(values, _total(origin), gain, origin, names)
        return design if narrow else evolve(design, values=_formed(design), shift=None), valid
    if narrow or (is_traced(origin) and not _loses_digits(values)):
        stored = copied(values, values.dtype.newbyteorder("="), None, None, names, rows=rows)
        return Dense(stored, _total(origin), gain, origin, names), np.True_
    if is_traced(origin):
        # The fit's origin is out of reach, so narrow about one of our own and bridge the two.
        near = as_origin(typical_offset(sample_rows(values, None)))
        stored = copied(values, float_dtype(), near, None, names)
        return Dense(stored, _total(origin - near), gain, origin, names), np.True_
    stored = copied(values, float_dtype(), origin, gain, names, rows=rows)
    return Dense(stored, None, gain, origin, names), np.True_


_formed = compiled(Dense.columns)


def _total(origin: AnyArray) -> AnyArray:
    origin = xp.asarray(origin)
    return origin[0] + origin[1]


def _require_finite(values: jax.Array, names: Names | None) -> AnyArray:
    valid = _all_finite(values)
    if is_traced(valid):
        return valid
    return np.True_ if valid else checks.require_finite(meshes.on_host(values), "X", names)


@host.light(lambda values: work(values.size))
def _all_finite(values: AnyArray) -> AnyArray:
    return xp.isfinite(values).all()


def copied(
    values: np.ndarray,
    dtype: np.dtype,
    origin: Any,
    gain: Any,
    names: Any,
    gaps: bool = False,
    rows: int = 0,
) -> AnyArray:
    """(values - origin) * gain as a new NumPy array, checked block by block while it is in the
    cache. With `gaps`, NaN is allowed. Zeros pad it to so many `rows`."""
    blocks.require_room(
        values.size * np.dtype(dtype).itemsize, "X", "Shard it, or use jaxml.streaming"
    )
    padded = aligned_empty((max(rows, len(values)), values.shape[1]), dtype)
    stored, padded[len(values) :] = padded[: len(values)], 0
    shifts: Any = () if origin is None else np.asarray(origin)
    if len(shifts) and (shifts.dtype == np.float64 or not np.count_nonzero(shifts[1])):
        shifts = [shifts[0] + shifts[1]]  # One number holds their sum, which saves a pass.
    shifts = [shift for shift in shifts if np.count_nonzero(shift)]
    scales = gain is not None and np.count_nonzero(np.asarray(gain) != 1)
    size = max(_CACHED_CELLS // max(values.shape[1], 1), 1)
    with np.errstate(over="ignore", invalid="ignore"):
        for start in range(0, len(values), size):
            block, out = values[start : start + size], stored[start : start + size]
            for shift in shifts:
                block = block - shift
            out[...] = block * gain if scales else block
            if np.isinf(out).any() if gaps else np.count_nonzero(np.isfinite(out)) < out.size:
                if gaps:
                    checks.require(~np.isinf(values), values, "X", "be finite or missing")
                else:
                    checks.require_finite(values, "X", names)
                raise ValueError(f"X has values too large for {dtype}. Rescale it or enable x64.")
    return padded


def as_step_result(result: Any, rows: int, source: str) -> Any:
    """What a function of the user's gave as a step: a matrix, or a vector for one column."""
    if not checks.is_sparse(result) and not column_names(result):
        result = checks.as_numbers(result, "The result of a step")
        result = result[:, None] if result.ndim == 1 else result
    if len(result.shape) != 2 or result.shape[0] != rows:
        raise ValueError(
            f"{source} must give a row for each of {rows}, not the shape {result.shape}."
        )
    return result


def named(values: Any, names: Names | None) -> Any:
    """A step's dense result, with names for its columns."""
    if names and is_traced(values):
        return evolve(Dense.of(values), names=names)
    return (
        with_names(np.asarray(values), names) if names and hasattr(values, "__array__") else values
    )
