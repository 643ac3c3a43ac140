"""Compiled stages, with the options under which XLA compiles them soonest."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
from jax.extend.core import get_opaque_trace_state

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, dict[str, Any]] = {
    # The older code generator takes about 40% less time, and only its scatters are slower.
    "cpu": {"xla_cpu_use_fusion_emitters": False},
    # Tuning every kernel of a study takes a minute, and cuBLAS needs none for float32 products.
    "gpu": {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False},
}
with jax.core.eval_context():
    _EAGER = get_opaque_trace_state()


@functools.cache
def _options(backend: str) -> dict[str, Any] | None:
    """XLA's options come and go between releases, so ask it."""
    try:
        jax.jit(lambda x: x).lower(0).compile(_OPTIONS.get(backend))
    except jax.errors.JaxRuntimeError:
        return None
    return _OPTIONS.get(backend)


def kernel(function: Function, *, scatters: bool = False) -> Function:
    """`jax.jit`, with the keyword-only arguments static. `scatters` marks a function that spends
    its time on them, as any does that is given sparse X."""
    names = inspect.getfullargspec(function).kwonlyargs
    plain = jax.jit(function, static_argnames=names)

    @functools.cache
    def outermost(backend: str) -> Any:
        options = _options(backend)
        return (
            jax.jit(function, static_argnames=names, compiler_options=options) if options else plain
        )

    @functools.wraps(function)
    def run(*arguments: Any, **options: Any) -> Any:
        backend = jax.default_backend()
        nested = get_opaque_trace_state() != _EAGER  # Only the outermost jit may have options.
        if nested or (backend == "cpu" and (scatters or any(map(_is_sparse, arguments)))):
            return plain(*arguments, **options)
        return outermost(backend)(*arguments, **options)

    return cast(Function, run)


def _is_sparse(argument: Any) -> bool:
    return getattr(getattr(argument, "X", argument), "sparse", False)
