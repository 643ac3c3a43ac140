"""One stage of a float32 computation in float64, where the device has it.

A stage must close over nothing. It gets its floats widened, and its result is narrowed.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax import lax

from jaxml._runtime import blocks, loop, wide_call
from jaxml._runtime.arrays import AnyArray, float_dtype, is_traced, readable
from jaxml._runtime.stages import compiled, is_eager

Result = TypeVar("Result")
_FLOATS = frozenset(map(np.dtype, ("f4", "f8")))


def available() -> bool:
    return blocks.backend() in ("gpu", *wide_call.PLATFORMS)


def again(needed: AnyArray, first: Result, stage: Callable[..., Result], *operands: Any) -> Result:
    """`stage(*operands)`, which is like `first`, if it is `needed`. Otherwise `first`.

    A device without float64 runs the stage in float32. Its result has the derivative of `first`.
    """
    if not is_traced(needed) and not needed:
        return first
    return _run(stage, operands) if is_eager() else _again(stage, needed, first, operands)


def throughout(stage: Callable[..., Result], like: Callable[[], Result], *operands: Any) -> Result:
    """`stage(*operands)`, for a small stage that is `loop.staged`. Under a transformation, `like()`
    tells the shapes and dtypes of its result."""
    if is_eager():
        return _run(stage, readable(operands) if blocks.on_cpu() else operands)
    return _traced(like(), operands, stage=stage)


def _run(stage: Callable[..., Result], operands: Any) -> Result:
    narrow = float_dtype()
    with jax.enable_x64() if available() else contextlib.nullcontext():
        result = stage(*_cast(operands, float_dtype()))
        with np.errstate(over="ignore"):
            return _cast(result, narrow)


def _cast(tree: Result, dtype: np.dtype) -> Result:
    """With every float as `dtype`, but for dense X, which widens a block at a time. One program
    serves all that is on the device."""
    leaves, structure = jax.tree.flatten(tree)
    nodes = jax.tree.leaves(tree, lambda node: hasattr(node, "widens"))
    kept, others = {id(node.values) for node in nodes if hasattr(node, "widens")}, _FLOATS - {dtype}
    wrong = {
        number: leaf
        for number, leaf in enumerate(leaves)
        if getattr(leaf, "dtype", dtype) in others and id(leaf) not in kept
    }
    placed = {
        n: a for n, a in wrong.items() if type(a) is not np.ndarray and isinstance(a, jax.Array)
    }
    cast = _cast_placed(placed, dtype=dtype) if placed else {}
    cast |= {number: leaf.astype(dtype) for number, leaf in wrong.items() if number not in placed}
    return jax.tree.unflatten(structure, [cast.get(i, leaf) for i, leaf in enumerate(leaves)])


@compiled
def _cast_placed(arrays: Any, *, dtype: np.dtype) -> Any:
    return jax.tree.map(lambda array: array.astype(dtype), arrays)


@dataclasses.dataclass(frozen=True)
class _OnLeaves:
    stage: Callable[..., Any]
    operands: Any  # their tree structure
    dtypes: tuple[np.dtype, ...]  # of the results

    @property
    def in_turn(self) -> bool:
        """Side by side, every member would make the attempt that one of them needs."""
        return isinstance(self.stage, _IfNeeded)

    def __call__(self, *leaves: Any) -> list[Any]:
        result = self.stage(*_cast(self.operands.unflatten(leaves), float_dtype()))
        return list(map(lax.convert_element_type, jax.tree.leaves(result), self.dtypes))


@compiled
def _traced(like: Result, operands: Any, *, stage: Callable[..., Result]) -> Result:
    (results, structure), (leaves, given) = jax.tree.flatten(like), jax.tree.flatten(operands)
    function = _OnLeaves(stage, given, tuple(result.dtype for result in results))
    return jax.tree.unflatten(structure, wide_call.call(function, results, *leaves))


@dataclasses.dataclass(frozen=True)
class _IfNeeded:
    stage: Callable[..., Any]

    def __call__(self, needed: AnyArray, first: Any, operands: Any) -> Any:
        def attempt() -> Any:
            result = self.stage(*operands)
            return jax.tree.map(lambda a, b: lax.convert_element_type(a, b.dtype), result, first)

        return lax.cond(needed, attempt, lambda: first)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _again(stage: Callable[..., Result], needed: AnyArray, first: Result, operands: Any) -> Result:
    # Under vmap, the primitive visits each member. This skips them all if none is in need.
    return loop.when(
        needed,
        lambda first: _traced(first, (needed, first, operands), stage=_IfNeeded(stage)),
        first,
    )


_again.defjvp(lambda stage, primals, tangents: (_again(stage, *primals), tangents[1]))
