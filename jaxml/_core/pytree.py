"""Frozen dataclasses that are JAX pytrees."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, dataclass_transform

import jax

from jaxml._core.typed import Typed

T = TypeVar("T")


def static(**options: Any) -> Any:
    """A field that is compared by value and compiled in, rather than traced."""
    return dataclasses.field(metadata={"static": True}, **options)


def static_if(has_no_leaves: Callable[[Any], bool], **options: Any) -> Any:
    """A child only if it has leaves, as a checkpoint records an empty one too. One to a class."""
    return dataclasses.field(metadata={"static_if": has_no_leaves}, **options)


def build(cls: type[T], fields: Iterable[tuple[str, Any]]) -> T:
    """Without `__post_init__`, which would reject the placeholders that JAX builds trees of."""
    instance = object.__new__(cls)
    vars(instance).update(fields)
    return instance


def evolve(instance: T, **changes: Any) -> T:
    """`dataclasses.replace` without the constructor's checks and conversions."""
    return build(type(instance), (vars(instance) | changes).items())


@dataclass_transform(frozen_default=True, field_specifiers=(static, static_if, dataclasses.field))
def frozen(cls: type[T]) -> type[T]:
    """Make `cls` a frozen dataclass whose fields are pytree children unless marked `static`."""
    fields = dataclasses.fields(dataclasses.dataclass(frozen=True)(cls))  # type: ignore[arg-type]
    always = tuple(field.name for field in fields if field.metadata.get("static"))
    others = tuple(field.name for field in fields if field.name not in always)
    varying = next((field for field in fields if "static_if" in field.metadata), None)
    layouts = [(always, others)]  # the names of the static fields and of the children
    if varying:
        layouts.append(((*always, varying.name), tuple(n for n in others if n != varying.name)))

    def flatten(instance: T) -> tuple[list[Any], tuple[Any, ...]]:
        empty = varying and varying.metadata["static_if"](getattr(instance, varying.name))
        fixed, traced = layouts[1 if empty else 0]
        children = [getattr(instance, name) for name in traced]
        values = [getattr(instance, name) for name in fixed]
        return children, tuple([Typed(v) if type(v) is tuple else v for v in values])

    def flatten_with_keys(instance: T) -> tuple[list[Any], tuple[Any, ...]]:
        children, metadata = flatten(instance)
        keys = map(jax.tree_util.GetAttrKey, layouts[len(metadata) - len(always)][1])
        return list(zip(keys, children, strict=True)), metadata

    def unflatten(metadata: tuple[Any, ...], children: Iterable[Any]) -> T:
        fixed, traced = layouts[len(metadata) - len(always)]
        values = [v.values if type(v) is Typed else v for v in metadata]
        return build(cls, zip(fixed + traced, (*values, *children), strict=True))

    jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)
    return cls
