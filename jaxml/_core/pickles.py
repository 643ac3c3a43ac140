"""Pickles that keep float64. JAX narrows its own arrays as they load without x64."""

import contextlib
import weakref
from typing import Any, Self

import jax
import numpy as np

from jaxml._core import meshes
from jaxml._core.arrays import float_dtype
from jaxml._core.offsets import as_origin
from jaxml._core.precision import is_wide
from jaxml._core.pytree import build

_loading: dict[int, weakref.finalize] = {}  # By the id of an instance, what ends its x64.


class KeepsFloat64:
    """A pytree whose 64-bit leaves are pickled as NumPy's arrays.

    Version 0.3.0 pickled JAX's. Such a pickle makes an empty instance, loads the arrays and then
    sets the state, so x64 is on in this thread from the first step to the last.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        wide = any(map(is_wide, jax.tree.leaves(self)))
        return _restored, (type(self), dict(vars(_on_host(self) if wide else self)), wide)

    def __new__(cls, *arguments: Any, **fields: Any) -> Self:
        instance = super().__new__(cls)
        if not (arguments or fields) and float_dtype() == np.float32:
            stack = contextlib.ExitStack()
            stack.enter_context(jax.enable_x64())
            # A pickle that fails half way drops its instance, which ends x64 too.
            _loading[id(instance)] = weakref.finalize(instance, stack.close)
        return instance

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields)
        vars(self).update(vars(jax.tree.map_with_path(_split_origin, self)))
        if (finish := _loading.pop(id(self), None)) and finish.alive:
            vars(self).update(vars(_on_host(self)))
            finish()


def _on_host(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: meshes.on_host(leaf) if is_wide(leaf) else leaf, tree)


def _split_origin(path: Any, leaf: Any) -> Any:
    """In 0.3.0, a float64 origin had all its digits in the high part, where a cast loses them."""
    if not (is_wide(leaf) and getattr(path[-1], "name", None) == "origin"):
        return leaf
    parts = as_origin(meshes.on_host(leaf).sum(axis=-2))
    return jax.device_put(np.moveaxis(parts, 0, -2))


def _restored(kind: type, fields: dict[str, Any], wide: bool) -> Any:
    """Pickles name this function."""

    def place(leaf: Any) -> Any:
        return jax.device_put(leaf) if is_wide(leaf, np.ndarray) else leaf

    instance: Any = build(kind, fields.items())
    return jax.tree.map(place, instance) if wide and float_dtype() == np.float64 else instance
