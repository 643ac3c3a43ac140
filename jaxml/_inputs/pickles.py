"""Pickles that name public paths only, carry a version and keep float64."""

import dataclasses
import pickle
import pkgutil
import types
from typing import Any

import jax
import numpy as np

from jaxml._runtime import float_dtype, meshes
from jaxml._runtime.precision import is_wide
from jaxml._runtime.pytree import build

VERSION = 2
PATHS: dict[Any, str] = {}
"""The public path of each of jaxml's classes and functions that a pickle may hold."""


@dataclasses.dataclass
class _Reference:
    path: str

    def __reduce__(self) -> tuple[Any, ...]:
        return find, (self.path,)


def _public(value: Any) -> Any:
    if isinstance(value, type | types.FunctionType) and value in PATHS:
        return _Reference(PATHS[value])
    for module in (jax.numpy, jax.nn) if callable(value) else ():  # Some of theirs do not pickle.
        if getattr(module, name := getattr(value, "__name__", ""), None) is value:
            return _Reference(f"{module.__name__}.{name}")
    return value


def _resolved(value: Any) -> Any:
    """`copy.copy` hands a reference back as it is."""
    return find(value.path) if isinstance(value, _Reference) else value


def reduce(instance: Any) -> tuple[Any, ...]:
    """JAX narrows its own arrays as they load without x64, so 64-bit ones go as NumPy's."""
    wide = any(map(is_wide, jax.tree.leaves(instance)))
    instance = on_host_if_wide(instance) if wide else instance
    fields = {name: _public(value) for name, value in getattr(instance, "__dict__", {}).items()}
    items = list(instance) if isinstance(instance, list | tuple) else None
    return restore, (VERSION, _public(type(instance)), fields, items, wide)


def on_host_if_wide(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: meshes.on_host(leaf) if is_wide(leaf) else leaf, tree)


def find(path: str) -> Any:
    """Pickles call this for a class or a function.

    Args:
        path: Its public path, such as "jaxml.linear.LinearFit".

    Returns:
        What has that path.

    >>> find("jaxml.Status").__name__
    'Status'
    """
    return pkgutil.resolve_name(path.replace(".", ":", 1))


def restore(
    version: int, kind: type, fields: dict[str, Any], items: list[Any] | None, wide: bool
) -> Any:
    """Pickles call this for an instance.

    Args:
        version: Of the format that it was stored in.
        kind, fields: Its class and its attributes.
        items: Its contents, if it is a list or a tuple.
        wide: Whether it held 64-bit JAX arrays, which it gets back under x64.

    Returns:
        The instance.

    >>> print(restore(VERSION, find("jaxml.Status"), {"code": 0}, None, False))
    converged
    """
    if version > VERSION:
        raise pickle.UnpicklingError(
            f"This pickle has format {version}, and this jaxml reads up to {VERSION}. Upgrade it."
        )

    def place(leaf: Any) -> Any:
        return jax.device_put(leaf) if is_wide(leaf, np.ndarray) else leaf

    kind, fields = _resolved(kind), {name: _resolved(value) for name, value in fields.items()}
    instance: Any = build(kind, ()) if items is None else getattr(kind, "_make", kind)(items)
    getattr(instance, "__dict__", {}).update(fields)
    return jax.tree.map(place, instance) if wide and float_dtype() == np.float64 else instance


find.__module__ = restore.__module__ = "jaxml.stored"
