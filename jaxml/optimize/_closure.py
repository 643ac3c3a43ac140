"""Compiling around a function of the user's."""

import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxml._core.arrays import is_traced
from jaxml._core.kernels import Function, is_eager


def unless_leaking(jitted: Function, function: Callable[[Any], Any], example: Any) -> Function:
    """`jax.closure_convert` leaves tracers that are not floats in `function`, and the cache of
    `jitted` would keep them alive. If there are any, this gives it without its jit."""
    constants = [] if is_eager() else jax.make_jaxpr(function)(example).consts
    leaks = any(is_traced(c) and not jnp.issubdtype(c.dtype, jnp.inexact) for c in constants)
    return inspect.unwrap(jitted) if leaks else jitted
