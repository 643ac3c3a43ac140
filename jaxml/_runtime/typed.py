"""Equality that heeds types, for labels and names that are compiled in.

Python has `(0, 1) == (False, True) == (0.0, 1.0)`. A program that was compiled for one of these
would otherwise answer for the others, with the labels that it was compiled for.
"""

from typing import Any


def same_typed(first: Any, second: Any) -> bool:
    """Whether two values, or nested tuples of them, are equal and of the same types."""
    return first is second or (first == second and _same_types(first, second))


def _same_types(first: Any, second: Any) -> bool:
    if type(first) is not type(second):
        return False
    if isinstance(first, tuple):
        return set(map(type, first)) == {str} or all(map(_same_types, first, second))
    # Equal times may differ in their unit or their zone.
    return all(getattr(first, a, None) == getattr(second, a, None) for a in ("dtype", "tzinfo"))


class Typed:
    """A tuple in the structure of a pytree, compared by `same_typed`."""

    __slots__ = ("values",)

    def __init__(self, values: tuple[Any, ...]) -> None:
        self.values = values

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Typed) and same_typed(self.values, other.values)

    def __hash__(self) -> int:
        return hash(self.values)

    def __repr__(self) -> str:
        return repr(self.values)
