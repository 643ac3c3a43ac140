"""Frozen dataclasses that are JAX pytrees."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar, dataclass_transform

import jax

from jaxml._runtime.typed import Typed

T = TypeVar("T")
CHILDREN: dict[type, Callable[[Any], Sequence[Any]]] = {}
"""For each `frozen` class, what reads the fields that may hold leaves."""


def static(**options: Any) -> Any:
    """A field of a `frozen` class that is compared by value and compiled in, rather than traced.

    Args:
        **options: Those of `dataclasses.field`, such as `default`.

    Returns:
        The field.

    >>> @frozen
    ... class Power:
    ...     degree: int = static(default=2)
    >>> jax.tree.leaves(Power())
    []
    """
    return dataclasses.field(metadata={"static": True}, **options)


def static_if(has_no_leaves: Callable[[Any], bool], **options: Any) -> Any:
    """A child only if it has leaves, as a checkpoint records an empty one too."""
    return dataclasses.field(metadata={"static_if": has_no_leaves}, **options)


def is_none(value: Any) -> bool:
    return value is None


def build(cls: type[T], fields: Iterable[tuple[str, Any]]) -> T:
    """Without `__post_init__`, which would reject the placeholders that JAX builds trees of."""
    instance = object.__new__(cls)
    vars(instance).update(fields)
    return instance


def evolve(instance: T, **changes: Any) -> T:
    """`dataclasses.replace` without the constructor's checks and conversions."""
    return build(type(instance), (vars(instance) | changes).items())


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """`jax.tree.map` for one tree, in less time."""
    leaves, structure = jax.tree_util.tree_flatten(tree)
    return jax.tree_util.tree_unflatten(structure, map(function, leaves))


def _reader(names: tuple[str, ...]) -> Callable[[Any], Sequence[Any]]:
    """From an instance to those attributes. `attrgetter` gives a tuple only for several."""
    if len(names) > 1:
        return operator.attrgetter(*names)
    return lambda instance: [getattr(instance, name) for name in names]


@dataclass_transform(frozen_default=True, field_specifiers=(static, static_if, dataclasses.field))
def frozen(cls: type[T]) -> type[T]:
    """Make a class a frozen dataclass whose fields are pytree children unless marked `static`.

    Args:
        cls: A class with annotated fields.

    Returns:
        The same class.

    >>> @frozen
    ... class Line:
    ...     slope: float
    >>> jax.tree.map(lambda leaf: 2 * leaf, Line(1.5))
    Line(slope=3.0)
    """
    fields = dataclasses.fields(dataclasses.dataclass(frozen=True)(cls))  # type: ignore[arg-type]
    varying = {f.name: f.metadata["static_if"] for f in fields if "static_if" in f.metadata}

    @functools.cache
    def layout(empty: tuple[str, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The names of the static fields and of the children."""
        fixed = tuple(f.name for f in fields if f.metadata.get("static") or f.name in empty)
        return fixed, tuple(field.name for field in fields if field.name not in fixed)

    readers = functools.cache(lambda empty: tuple(map(_reader, layout(empty))))

    def flatten(instance: T) -> tuple[Sequence[Any], tuple[Any, ...]]:
        empty: tuple[str, ...] = ()
        for name, test in varying.items():
            empty += (name,) if test(getattr(instance, name)) else ()
        fixed, traced = readers(empty)
        values = fixed(instance)
        if tuple in map(type, values):
            values = [Typed(value) if type(value) is tuple else value for value in values]
        return traced(instance), (empty, *values)

    def flatten_with_keys(instance: T) -> tuple[list[Any], tuple[Any, ...]]:
        children, metadata = flatten(instance)
        keys = map(jax.tree_util.GetAttrKey, layout(metadata[0])[1])
        return list(zip(keys, children, strict=True)), metadata

    def unflatten(metadata: tuple[Any, ...], children: Iterable[Any]) -> T:
        fixed, traced = layout(metadata[0])
        values = [v.values if type(v) is Typed else v for v in metadata[1:]]
        return build(cls, zip(fixed + traced, (*values, *children), strict=True))

    CHILDREN[cls] = readers(())[1]
    jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)
    return cls
