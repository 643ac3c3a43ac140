"""Fits that are used in another precision than they were made in."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import numpy as np

from jaxml._runtime import meshes
from jaxml._runtime.arguments import arrays_in
from jaxml._runtime.arrays import AnyArray, float_dtype, is_traced

Function = TypeVar("Function", bound=Callable[..., Any])

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_NEED_X64 = tuple(map(np.dtype, (np.float64, np.int64, np.uint64, np.complex128)))


def own_precision(function: Function) -> Function:
    """Let `function(fit, ...)` compute in float64 if either JAX or the fit is in float64.

    Without x64 a JAX array cannot keep such a result, so it is NumPy's. Where floats are traced
    without x64, the fit is cast to float32.
    """

    @functools.wraps(function)
    def run(fit: Any, *arguments: Any, **options: Any) -> Any:
        if float_dtype() == _FLOAT64:
            return function(_widened(fit), *arguments, **options)
        if not _holds(fit, _FLOAT64):
            return function(fit, *arguments, **options)
        if _may_be_differentiated((fit, arguments, options)):
            return function(jax.tree.map(_narrowed, fit), *arguments, **options)
        with jax.enable_x64():
            result = function(_widened(fit), *arguments, **options)
            return jax.tree.map(_without_x64, result)

    return cast(Function, run)


def _holds(tree: Any, dtype: np.dtype) -> bool:
    return dtype in {getattr(leaf, "dtype", "") for leaf in jax.tree_util.tree_leaves(tree)}


def _may_be_differentiated(tree: Any) -> bool:
    """JAX transposes after the call has returned, when it has no float64 any more."""
    tracers = filter(is_traced, arrays_in(tree))
    return any(jax.numpy.issubdtype(leaf.dtype, np.floating) for leaf in tracers)


def is_wide(leaf: Any, kind: Any = jax.Array) -> bool:
    return isinstance(leaf, kind) and leaf.dtype in _NEED_X64


def _narrowed(leaf: Any) -> Any:
    if not is_wide(leaf, jax.Array | np.ndarray):
        return leaf
    with np.errstate(over="ignore"):  # The fit itself refuses what overflows.
        return _readable(leaf).astype(f"{leaf.dtype.kind}{leaf.dtype.itemsize // 2}")


def _readable(leaf: AnyArray) -> AnyArray:
    return leaf if is_traced(leaf) else meshes.on_host(leaf)


def _widened(fit: Any) -> Any:
    def widen(leaf: Any) -> Any:
        if not (hasattr(leaf, "dtype") and leaf.dtype == _FLOAT32):
            return leaf
        return _readable(leaf).astype(_FLOAT64)

    def has_params(node: Any) -> bool:
        """The user's own functions chose their types."""
        return hasattr(node, "params")

    return jax.tree.map(widen, fit, is_leaf=has_params) if _holds(fit, _FLOAT32) else fit


def _without_x64(leaf: Any) -> Any:
    if not is_wide(leaf):
        return leaf
    return _narrowed(leaf) if is_traced(leaf) else meshes.on_host(leaf)


def require_unharmed(unharmed: AnyArray) -> AnyArray:
    """Whether a float64 fit that was cast to float32 is still usable. Raises if concrete."""
    if unharmed is not np.True_ and not is_traced(unharmed) and not unharmed:
        raise ValueError(
            "This fit was made in float64 and has since been cast to float32, which cannot hold "
            "it. Load it within `with jax.enable_x64():`, from a float64 template if it is a "
            "checkpoint. To use it under jit, vmap or grad, call those within that block too."
        )
    return unharmed
