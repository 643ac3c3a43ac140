"""The boundary for numbers: conversion, shape checks, and errors that name the cause.

A check on concrete input raises. The same check on traced input returns a flag, which ends up in
a failed status.
"""

import functools
import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxml._inputs import frames
from jaxml._inputs.missing import where_missing
from jaxml._operators.applying import over_rows
from jaxml._operators.design import Dense, Names
from jaxml._runtime import AnyArray, as_float, meshes, on_device, readable, surely, xp
from jaxml._runtime.arrays import is_traced
from jaxml._runtime.pytree import evolve


def is_sparse(value: Any) -> bool:
    """Whether it is one of SciPy's, JAX's or our own sparse types, without importing them."""
    return _is_sparse_type(type(value))  # type: ignore[arg-type]


@functools.lru_cache(maxsize=256)
def _is_sparse_type(kind: type) -> bool:
    modules = ("scipy.sparse", "jax.experimental.sparse", "jaxml._operators.sparse")
    return any(base.__module__.startswith(modules) for base in kind.__mro__)


def require_dense(value: Any, name: str) -> None:
    if is_sparse(value):
        raise TypeError(
            f"{name} must be dense here: only linear models, TfIdf and PCA take sparse X."
        )


def in_units(X: Dense) -> AnyArray:
    """What a pipeline step gave, as an array: float64 if that keeps the digits of an offset."""
    origin = readable(X.origin)
    if is_traced(X) or not origin.any():
        return on_device(narrowed(X))
    return np.asarray(narrowed(evolve(X, origin=0 * origin)), float) + origin[1:] + origin[:1]


@over_rows()
def narrowed(X: Dense) -> AnyArray:
    """What a pipeline step gave, in JAX's precision."""
    return X.columns() / X.gain[None] + X.origin[1:] + X.origin[:1]


def as_array(value: Any, name: str) -> AnyArray:
    """A JAX array as it is, and anything else as a NumPy array."""
    if type(value) is np.ndarray or isinstance(value, jax.Array):
        return value
    if isinstance(value, Dense):
        return in_units(value)
    require_dense(value, name)
    if value is None:
        raise TypeError(f"{name} is required, but it is None.")
    if isinstance(value, list | tuple) and value and is_traced(value[0], value[-1]):
        return jnp.asarray(value)
    if np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries. Drop or impute them.")
    try:
        return np.asarray(frames.from_rows(value))
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array: {error}") from None


def as_numbers(value: Any, name: str) -> AnyArray:
    """`as_array`, holding real numbers or booleans."""
    if type(value) is np.ndarray and value.dtype.kind in "biuf":
        return value
    if (plain := frames.plain_numbers(value)) is not None:
        return plain
    table = frames.wrap(value)
    array = as_array(value, name) if table is None else frames.as_numbers(table, name)
    if array.dtype == object:
        try:
            array = _as_floats(array)
        except (TypeError, ValueError) as error:
            raise TypeError(
                f"{name} must hold only numbers ({error}). Encode text and fill missing values."
            ) from None
    if not _is_real(array.dtype):
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}. Convert it first.")
    return array


@functools.cache
def _is_real(dtype: Any) -> bool:
    kinds = jnp.floating, jnp.integer, bool
    return any(jnp.issubdtype(dtype, kind) for kind in kinds) and dtype.kind != "m"


def _as_floats(objects: np.ndarray) -> np.ndarray:
    try:
        return objects.astype(np.float64)
    except TypeError:  # NumPy reads None as NaN, but not pandas' NA.
        return np.where(where_missing(objects), np.nan, objects).astype(np.float64)


def as_wide(value: Any, name: str) -> AnyArray:
    """Numbers as float64 on the host if they are concrete, else in JAX's precision."""
    array = as_numbers(value, name)
    return (
        as_float(array)
        if is_traced(array)
        else meshes.on_host(array).astype(np.float64, copy=False)
    )


def as_count(value: Any, name: str, least: int = 1) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be a concrete integer, not {value!r}.") from None
    if number < least:
        raise ValueError(f"{name} must be at least {least}, not {number}.")
    return number


def require_key(key: Any) -> None:
    if not hasattr(key, "dtype") or (key.ndim == 0 and jnp.issubdtype(key.dtype, np.number)):
        raise TypeError(f"key must be a JAX key, such as jax.random.key(0), not {key!r}.")


def generator(key: Any) -> np.random.Generator:
    """A host generator that the key alone decides."""
    require_key(key)
    return np.random.default_rng(np.asarray(jax.random.key_data(key)).ravel())


def require(holds: AnyArray, values: AnyArray, name: str, rule: str) -> AnyArray:
    """Whether `holds` is true everywhere. Raises, naming the first offender, if it is concrete."""
    if surely(holds):
        return np.True_
    if is_traced(holds):
        return holds.all()
    where = tuple(int(i) for i in np.unravel_index(np.argmin(holds), np.shape(holds)))
    place = f"{name}[{', '.join(map(str, where))}]" if where else "it"
    raise ValueError(f"{name} must {rule}, but {place} is {np.asarray(values)[where]}.")


def require_finite(values: AnyArray, name: str, columns: Names | None = None) -> AnyArray:
    finite, rule = xp.isfinite(values), "be finite (drop or impute missing values)"
    if columns and not is_traced(finite) and not finite.all():
        first = np.argmin(finite.all(axis=0))
        require(finite[:, first], values[:, first], f"{name}[{columns[first]!r}]", rule)
    return require(finite, values, name, rule)


def require_rows(array: AnyArray, rows: int, name: str) -> None:
    if array.ndim == 0 or array.shape[0] != rows:
        raise ValueError(
            f"{name} must have one entry for each of the {rows} rows, but its shape is "
            f"{array.shape}."
        )


def require_matrix(shape: tuple[int, ...], columns: int | None) -> None:
    """The shape of X. `columns` is what a fit was trained on."""
    if len(shape) != 2:
        raise ValueError(
            f"X must have shape (rows, columns), but its shape is {shape}. Use "
            "X.reshape(-1, 1) for one column or X.reshape(1, -1) for one row."
        )
    if 0 in shape:
        raise ValueError(f"X is empty: its shape is {shape}.")
    if columns not in (None, shape[1]):
        raise ValueError(f"X has {shape[1]} columns, but the fit was trained on {columns}.")


def as_vector(array: AnyArray, name: str) -> AnyArray:
    """(n,) from (n,) or from a single column."""
    if array.ndim == 2 and array.shape[1] == 1:
        return array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, but its shape is {array.shape}.")
    return array


def as_weights(sample_weight: Any, rows: int | None) -> tuple[AnyArray, AnyArray]:
    """Weights scaled to a maximum of one, so that no sum overflows, and whether they are valid."""
    if sample_weight is None:
        return np.ones(rows or 0), np.True_
    name = "sample_weight"
    weights = as_vector(as_wide(sample_weight, name), name)
    require_rows(weights, rows or max(len(weights), 1), name)
    largest = weights.max()
    plain = not is_traced(weights) and weights.min() >= 0 and largest < np.inf
    valid = np.True_ if plain else in_range(weights, name).all()
    valid &= require(largest > 0, largest, "the largest sample_weight", "be positive")
    return weights / largest, valid


def weight_unit(sample_weight: Any) -> AnyArray:
    """What `as_weights` divided by, up to a bound that keeps sums of weights finite."""
    largest = 1 if sample_weight is None else as_wide(sample_weight, "sample_weight").max()
    return as_float(xp.minimum(largest, 1e30))


def as_scalar(value: Any, name: str) -> Any:
    """A Python float, or a tracer."""
    array = as_wide(value, name)
    if array.ndim:
        raise ValueError(
            f"{name} must be one number, but its shape is {array.shape}. For several, use a grid "
            "in cross_validate, or jax.vmap."
        )
    return array if is_traced(array) else float(array)


def in_range(values: AnyArray, name: str, most: float = np.inf) -> AnyArray:
    """For each value, whether it is finite and in [0, most]. Raises if one is concrete and not."""
    holds = (values >= 0) & (values <= most) & (values < np.inf)
    require(
        holds, values, name, "be finite and at least 0" if most == np.inf else f"be in [0, {most}]"
    )
    return xp.asarray(holds)
