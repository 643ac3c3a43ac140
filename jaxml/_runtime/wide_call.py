"""A function that runs under x64 inside a trace that does not.

JAX reads its x64 setting while it batches, transposes and lowers, as well as while it traces, so a
trace cannot just switch it on for a while. Here the function is one primitive, which is traced when
it is lowered. Its derivatives are further such calls.
"""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jaxml._runtime import loop

Flat = Callable[..., Sequence[Any]]
PLATFORMS = ("cpu", "cuda", "rocm")  # These have float64. Any other runs the function without.


def call(function: Flat, like: Iterable[Any], *arrays: Any) -> list[Any]:
    """`function(*arrays)`, whose results are `like` these. It must close over no array. Under
    `vmap` its members go side by side, unless it has a true attribute `in_turn`."""
    results = tuple(ShapedArray(array.shape, array.dtype) for array in like)
    return _call.bind(*arrays, function=function, results=results)


def _merged(chosen: Sequence[bool], these: Iterable[Any], others: Iterable[Any]) -> list[Any]:
    these, others = iter(these), iter(others)
    return [next(these if flag else others) for flag in chosen]


def _rest(values: Iterable[Any], chosen: Sequence[bool]) -> list[Any]:
    return [value for value, flag in zip(values, chosen, strict=True) if not flag]


@dataclasses.dataclass(frozen=True)
class _Tangents:
    """Takes the function's arguments, and then the tangents of those that are `moving`."""

    function: Flat
    moving: tuple[bool, ...]

    def __call__(self, *arrays: Any) -> Sequence[Any]:
        primals, tangents = arrays[: len(self.moving)], arrays[len(self.moving) :]
        fixed, moving = _rest(primals, self.moving), itertools.compress(primals, self.moving)
        return jax.jvp(
            lambda *moved: self.function(*_merged(self.moving, moved, fixed)), (*moving,), tangents
        )[1]


@dataclasses.dataclass(frozen=True)
class _Transposed:
    """Takes the arguments that the function is not `linear` in, and then the cotangents."""

    function: Flat
    linear: tuple[bool, ...]
    like: tuple[ShapedArray, ...]  # the linear arguments

    def __call__(self, *arrays: Any) -> Sequence[Any]:
        fixed = self.linear.count(False)
        return jax.linear_transpose(
            lambda *linear: (*self.function(*_merged(self.linear, linear, arrays[:fixed])),),
            *self.like,
        )(arrays[fixed:])


@dataclasses.dataclass(frozen=True)
class _Mapped:
    function: Flat
    axes: tuple[int | None, ...]

    def __call__(self, *arrays: Any) -> Sequence[Any]:
        if getattr(self.function, "in_turn", False):
            return loop.map_batched(self.function, arrays, self.axes)
        return jax.vmap(self.function, self.axes)(*arrays)

    @property
    def in_turn(self) -> bool:
        return getattr(self.function, "in_turn", False)


def _jvp(primals: Any, tangents: Any, *, function: Flat, results: Any) -> tuple[Any, Any]:
    moving = tuple(not isinstance(tangent, ad.Zero) for tangent in tangents)
    moved = itertools.compress(tangents, moving)
    return call(function, results, *primals), call(
        _Tangents(function, moving), results, *primals, *moved
    )


def _transpose(cotangents: Any, *arrays: Any, function: Flat, results: Any) -> list[Any]:
    linear = tuple(map(ad.is_undefined_primal, arrays))
    like = tuple(
        ShapedArray(a.aval.shape, a.aval.dtype) for a in itertools.compress(arrays, linear)
    )
    given = *_rest(arrays, linear), *map(ad.instantiate_zeros, cotangents)
    pulled = call(_Transposed(function, linear, like), like, *given)
    return _merged(linear, pulled, itertools.repeat(None))


def _batch(arrays: Any, axes: Any, *, function: Flat, results: Any) -> tuple[Any, list[int]]:
    size = next(a.shape[axis] for a, axis in zip(arrays, axes, strict=True) if axis is not None)
    like = (ShapedArray((size, *result.shape), result.dtype) for result in results)
    return call(_Mapped(function, tuple(axes)), like, *arrays), [0] * len(results)


def _evaluate(*arrays: Any, function: Flat, results: Any) -> Sequence[Any]:
    with jax.enable_x64():
        return jax.device_put(function(*arrays))


def _lower(context: Any, *arrays: Any, function: Flat, results: Any, widen: bool) -> Any:
    with jax.enable_x64() if widen else contextlib.nullcontext():
        return mlir.lower_fun(function)(context, *arrays)


_call = Primitive("in_float64")
_call.multiple_results = True
_call.def_impl(_evaluate)
_call.def_abstract_eval(lambda *arrays, function, results: results)
ad.primitive_jvps[_call] = _jvp
ad.primitive_transposes[_call] = _transpose
batching.primitive_batchers[_call] = _batch
mlir.register_lowering(_call, functools.partial(_lower, widen=False))
for _platform in PLATFORMS:
    mlir.register_lowering(_call, functools.partial(_lower, widen=True), platform=_platform)
