"""Walks over the arguments of a public call.

They are not quite pytrees: JAX would sort the keys of a grid, and a list may hold a million values.
"""

from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np

from jaxml._runtime.pytree import CHILDREN

_PLAIN = frozenset((np.ndarray, float, int, bool, str, type(None)))


def _is_leaf(node: Any) -> bool:
    """These are walked here. JAX warns about a generator that is not declared a leaf."""
    return type(node) in (list, dict, type({}.values())) or hasattr(node, "__next__")


def _may_hold_arrays(items: list[Any]) -> bool:
    """A long list is judged by its ends."""
    return len(items) <= 16 or bool(arrays_in((items[0], items[-1])))


def arrays_in(tree: Any) -> list[jax.Array]:
    """The JAX arrays and tracers."""
    arrays: list[jax.Array] = []
    _collect((tree,), arrays)
    return arrays


def _collect(nodes: Iterable[Any], arrays: list[jax.Array]) -> None:
    for node in nodes:
        if (kind := type(node)) in _PLAIN:
            continue
        if isinstance(node, jax.Array):
            arrays.append(node)
        elif kind is tuple or (kind is list and _may_hold_arrays(node)):
            _collect(node, arrays)
        elif kind is dict:
            _collect(node.values(), arrays)
        elif kind in CHILDREN:
            _collect(CHILDREN[kind](node), arrays)
        elif (inner := jax.tree.leaves(node, _is_leaf)) and inner[0] is not node:
            _collect(inner, arrays)


def map_arrays(function: Callable[[jax.Array], Any], tree: Any) -> Any:
    """`tree` with `function` of each of `arrays_in(tree)`."""

    def visit(leaf: Any) -> Any:
        if type(leaf) is dict:
            return {key: map_arrays(function, value) for key, value in leaf.items()}
        if type(leaf) is list and _may_hold_arrays(leaf):
            return list(map_arrays(function, tuple(leaf)))
        return function(leaf) if isinstance(leaf, jax.Array) else leaf

    return jax.tree.map(visit, tree, is_leaf=_is_leaf)


def with_arrays(tree: Any, arrays: Iterable[Any]) -> Any:
    """`tree` with these in place of `arrays_in(tree)`."""
    arrays = iter(arrays)
    return map_arrays(lambda _: next(arrays), tree)
