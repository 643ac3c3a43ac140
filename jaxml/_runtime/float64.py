"""A second attempt at one stage of a float32 computation, in float64 where the device has it.

JAX reads its x64 setting while it batches and lowers, as well as while it traces, so a trace cannot
just switch it on for a while. There the stage is one primitive, traced when it is lowered.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from jaxml._runtime import blocks, loop
from jaxml._runtime.arrays import AnyArray, float_dtype, is_traced, on_device
from jaxml._runtime.stages import compiled, is_eager

Result = TypeVar("Result")
_PLATFORMS = ("cpu", "cuda", "rocm")  # These have float64.


def again(needed: AnyArray, first: Result, stage: Callable[..., Result], *operands: Any) -> Result:
    """`stage(*operands)` in float64, narrowed like `first`, if it is `needed`. Otherwise `first`.

    A device without float64 runs the stage in float32. The stage must close over nothing. Its
    result has the derivative of `first`.
    """
    if not is_traced(needed) and not needed:
        return first
    if is_eager():
        return _run(stage, operands, blocks.backend() in ("gpu", *_PLATFORMS))
    return _traced(stage, needed, first, operands)


def _run(stage: Callable[..., Result], operands: Any, widen: bool) -> Result:
    narrow = float_dtype()
    with jax.enable_x64() if widen else contextlib.nullcontext():
        result = stage(*_cast(operands, float_dtype()))
        with np.errstate(over="ignore"):
            return _cast(result, narrow)


def _cast(tree: Result, dtype: np.dtype) -> Result:
    """With every float as `dtype`, but for dense X, which widens a block at a time. One program
    serves all that is on the device."""
    leaves, structure = jax.tree.flatten(tree)
    nodes = jax.tree.leaves(tree, lambda node: hasattr(node, "widens"))
    kept = {id(node.values) for node in nodes if hasattr(node, "widens")}
    wrong = {
        number: leaf
        for number, leaf in enumerate(leaves)
        if getattr(leaf, "dtype", dtype) in {np.dtype("f4"), np.dtype("f8")} - {dtype}
        and id(leaf) not in kept
    }
    placed = {number: leaf for number, leaf in wrong.items() if isinstance(leaf, jax.Array)}
    cast = _cast_placed(placed, dtype=dtype) if placed else {}
    cast |= {number: leaf.astype(dtype) for number, leaf in wrong.items() if number not in placed}
    return jax.tree.unflatten(structure, (cast.get(i, leaf) for i, leaf in enumerate(leaves)))


@compiled
def _cast_placed(arrays: Any, *, dtype: np.dtype) -> Any:
    return jax.tree.map(lambda array: array.astype(dtype), arrays)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _traced(stage: Callable[..., Result], needed: AnyArray, first: Result, operands: Any) -> Result:
    def attempt(first: Result) -> Result:
        leaves, structure = jax.tree.flatten((needed, first, operands))
        count = len(jax.tree.leaves(first))
        results = _again.bind(*leaves, stage=stage, structure=structure, count=count)
        return jax.tree.unflatten(jax.tree.structure(first), results)

    # Under vmap, the primitive visits each member. This skips them all if none is in need.
    return loop.when(needed, attempt, first)


_traced.defjvp(lambda stage, primals, tangents: (_traced(stage, *primals), tangents[1]))


def _compute(*leaves: Any, stage: Any, structure: Any, count: int) -> list[Any]:
    needed, first, operands = structure.unflatten(leaves)

    def attempt() -> Any:
        result = stage(*_cast(operands, float_dtype()))
        return jax.tree.map(
            lambda new, old: lax.convert_element_type(new, old.dtype), result, first
        )

    return jax.tree.leaves(lax.cond(needed, attempt, lambda: first))


def _evaluate(*leaves: Any, stage: Any, structure: Any, count: int) -> list[Any]:
    needed, first, operands = structure.unflatten(leaves)
    return jax.tree.leaves(on_device(again(needed, first, stage, *operands)))


def _lower(context: Any, *arguments: Any, widen: bool, **parameters: Any) -> Any:
    with jax.enable_x64() if widen else contextlib.nullcontext():
        return mlir.lower_fun(functools.partial(_compute, **parameters))(context, *arguments)


def _batch(arguments: Any, axes: Any, **parameters: Any) -> tuple[Any, list[int]]:
    results = loop.map_batched(functools.partial(_again.bind, **parameters), arguments, axes)
    return results, [0] * len(results)


_again = Primitive("again_in_float64")
_again.multiple_results = True
_again.def_impl(_evaluate)
_again.def_abstract_eval(lambda needed, *leaves, count, **_: leaves[:count])
batching.primitive_batchers[_again] = _batch
mlir.register_lowering(_again, functools.partial(_lower, widen=False))
for _platform in _PLATFORMS:
    mlir.register_lowering(_again, functools.partial(_lower, widen=True), platform=_platform)
