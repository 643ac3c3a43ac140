"""Compiled stages, with the options under which XLA compiles them soonest."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
from jax.extend.core import find_top_trace

from jaxml._runtime import blocks, programs
from jaxml._runtime.programs import Program

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, dict[str, Any]] = {
    # The older code generator takes 40% less time. With wide vectors, only its scatters run slower.
    "cpu": {"xla_cpu_use_fusion_emitters": False, "xla_cpu_prefer_vector_width": 512},
    # Tuning every kernel of a study takes 30 s or more, and cuBLAS needs none for float32.
    "gpu": {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False},
}
with jax.core.eval_context():
    _EAGER = find_top_trace(())


@functools.cache
def _options(backend: str) -> dict[str, Any] | None:
    """XLA's options come and go between releases, so ask it about each."""
    wanted, nothing = _OPTIONS.get(backend, {}), jax.jit(lambda x: x).lower(0)

    def takes(options: dict[str, Any]) -> bool:
        try:
            nothing.compile(options)
        except jax.errors.JaxRuntimeError:
            return False
        return True

    return (wanted if takes(wanted) else {k: v for k, v in wanted.items() if takes({k: v})}) or None


def is_eager() -> bool:
    """Whether no transformation is under way."""
    return find_top_trace(()) is _EAGER


def jitted(function: Function, **options: Any) -> Function:
    """`jax.jit`, with the keyword-only arguments static and the programs in the bounded store. For
    what runs the user's own code. It has `eval_shape`, and `lower`, whose program takes the
    leaves of the arguments."""
    return _stored(function, lambda arguments: options)


def compiled(function: Function, *, hot: bool = False) -> Function:
    """`jitted`, with those options. A `hot` function is worth the best code when its input is
    large, as any is whose input is sparse."""

    def options(arguments: tuple[Any, ...]) -> dict[str, Any]:
        backend = blocks.backend()
        nested = not is_eager()  # Only the outermost jit may have options.
        if nested or (
            backend == "cpu" and (any(map(_is_sparse, arguments)) or (hot and _is_large(arguments)))
        ):
            return {}
        return {"compiler_options": _options(backend)}

    return _stored(function, options)


def inlined(function: Function) -> Function:
    """`compiled` when eager, and otherwise a plain call. For a few operations that eager code needs
    too: each would be a program of JAX's, which is never dropped."""
    stored = compiled(function)

    @functools.wraps(function)
    def run(*arguments: Any, **named: Any) -> Any:
        return (stored if is_eager() else function)(*arguments, **named)

    return cast(Function, run)


def _stored(function: Function, options: Callable[[tuple[Any, ...]], dict[str, Any]]) -> Function:
    """`options(arguments)` are those of `jax.jit`, asked once for each program."""
    static_names = frozenset(inspect.getfullargspec(function).kwonlyargs)

    def find(arguments: tuple[Any, ...], named: dict[str, Any]) -> tuple[Program, list[Any]]:
        static = {name: named.pop(name) for name in static_names.intersection(named)}
        # Flattening is most of a call's cost, so the program takes the leaves.
        leaves, structure = jax.tree_util.tree_flatten((arguments, named))
        key = (
            options,  # It stands for this function.
            is_eager() and blocks.backend(),
            structure,
            tuple([getattr(leaf, "shape", ()) for leaf in leaves]),
            frozenset([(name, type(value), value) for name, value in static.items()]),
        )

        def flat(*leaves: Any) -> Any:
            arguments, named = jax.tree.unflatten(structure, leaves)
            return function(*arguments, **named, **static)

        def make() -> Program:
            return Program(flat, getattr(function, "__name__", "compiled"), **options(arguments))

        return programs.find(key, make), leaves

    @functools.wraps(function)
    def run(*arguments: Any, **named: Any) -> Any:
        program, leaves = find(arguments, named)
        return program.run(leaves)

    def ask(method: str, /, *arguments: Any, **named: Any) -> Any:
        program, leaves = find(arguments, named)
        return program.run(leaves, getattr(program.jitted, method))

    vars(run).update({name: functools.partial(ask, name) for name in ("lower", "eval_shape")})
    return cast(Function, run)


def _is_large(arguments: Any) -> bool:
    return any(getattr(leaf, "size", 0) >= 1 << 18 for leaf in jax.tree.leaves(arguments))


def _is_sparse(argument: Any) -> bool:
    return getattr(getattr(argument, "X", argument), "sparse", False)
