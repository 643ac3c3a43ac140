"""Compiled stages, with the options under which XLA compiles them soonest."""

import functools
import inspect
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
from jax.extend.core import get_opaque_trace_state

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, dict[str, Any]] = {
    # The older code generator takes 40% less time. With wide vectors, only its scatters run slower.
    "cpu": {"xla_cpu_use_fusion_emitters": False, "xla_cpu_prefer_vector_width": 512},
    # Tuning every kernel of a study takes 30 s or more, and cuBLAS needs none for float32.
    "gpu": {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False},
}
_asking = threading.Lock()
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


def is_eager() -> bool:
    """Whether no transformation is under way."""
    return get_opaque_trace_state() == _EAGER


def compiled(function: Function, **options: Any) -> Function:
    """`jax.jit`, with the keyword-only arguments static. For what runs the user's own code."""
    names = inspect.getfullargspec(function).kwonlyargs
    return cast(Function, jax.jit(function, static_argnames=names, **options))


def kernel(function: Function, *, hot: bool = False) -> Function:
    """`compiled`, with those options. A `hot` function is worth the best code when its input is
    large, as any is whose input is sparse."""
    plain = compiled(function)

    @functools.cache
    def outermost(backend: str) -> Any:
        options = _options(backend)
        return compiled(function, compiler_options=options) if options else plain

    @functools.wraps(function)
    def run(*arguments: Any, **options: Any) -> Any:
        backend = jax.default_backend()
        nested = not is_eager()  # Only the outermost jit may have options.
        if nested or (
            backend == "cpu" and (any(map(_is_sparse, arguments)) or (hot and _is_large(arguments)))
        ):
            return plain(*arguments, **options)
        with _asking:  # Threads must share one function, or each would compile it.
            tuned = outermost(backend)
        return tuned(*arguments, **options)

    return cast(Function, run)


def _is_large(arguments: Any) -> bool:
    return any(getattr(leaf, "size", 0) >= 1 << 18 for leaf in jax.tree.leaves(arguments))


def _is_sparse(argument: Any) -> bool:
    return getattr(getattr(argument, "X", argument), "sparse", False)
